"""Indexed reads and writes."""

from collections.abc import Callable

import numpy as np
import torch

from .table import ALL, CUBES, INEXACT, ORDERED, REAL, SHAPES, Index, X, case

ROWS, COLUMNS = np.array([[1], [-2]]), np.array([2, 0, 2], "int32")
MASK, GRID = np.array([True, False, True]), np.arange(12).reshape(3, 4) % 3 == 0
INDICES = [
    Index("-1"),
    Index("1, 2, -4"),
    Index(":, 1:9, ::-2"),
    Index("..., 3:1"),
    Index("null, 1, ..., null, -3:-1"),
    Index("{}", [ROWS]),
    Index("{}, {}", [ROWS, COLUMNS]),
    Index(":, {}, {}", [ROWS, COLUMNS]),
    Index("{}, :, {}", [ROWS, COLUMNS]),
    Index("0, ::-1, {}", [COLUMNS]),
    Index("..., {}, null, 1", [COLUMNS]),
    Index(":, {}", [MASK]),
    Index(":, {}", [GRID]),
    Index("{}, {}, 1:", [ROWS, MASK]),
    Index("{}", [np.array([], "int64")]),
    Index(":, {}", [np.array(1)]),
]


def assigned(x: np.ndarray, index: tuple, values: np.ndarray | int) -> np.ndarray:
    x[index] = values
    return x


def folded(function: np.ufunc) -> Callable[..., np.ndarray]:
    def update(x: np.ndarray, index: tuple, values: np.ndarray | int) -> np.ndarray:
        function.at(x, index, np.array(values, x.dtype))
        return x

    return update


for number, index in enumerate(INDICES):
    dtypes = ALL if number in [2, 8, 12] else ["float32", "uint8"]
    x, values = X((2, 3, 4)), X(np.zeros((2, 3, 4))[index.in_numpy()].shape, nonzero=True)
    case("NDArray.get", lambda x, i: x[i], x, index, dtypes=dtypes)
    for given in [values, 1]:
        case("NDArray.set", assigned, x, index, given, dtypes=dtypes)
        for name, update, allowed in [
            ("set", assigned, ALL),
            ("add", folded(np.add), ALL),
            ("multiply", folded(np.multiply), ALL),
            ("divide", folded(np.divide), INEXACT),
            ("min", folded(np.minimum), ORDERED),
            ("max", folded(np.maximum), ORDERED),
        ]:
            if number in [2, 8, 12] or name == "add":
                case(
                    f"IndexedUpdate.{name}",
                    update,
                    x,
                    index,
                    given,
                    dtypes=[each for each in dtypes if each in allowed],
                )

case("NDArray.get", lambda x, m: x[m], X(), X(dtype="bool"), shapes=SHAPES)
case("NDArray.get", lambda x, i: x[i.astype(int)], X((5, 2)), X((4,), 0, 4), dtypes=REAL)
case("NDArray.set", assigned, X(), X(dtype="bool"), 1, shapes=SHAPES)
case("NDArray.booleanMask", lambda x, m, a: np.compress(m, x, a), X((2, 3, 2)), MASK, 1)
case(
    "NDArray.nonzero",
    lambda x: np.argwhere(np.atleast_1d(x)),
    X(low=-1, high=1),
    shapes=SHAPES,
    gives="int64",
)
for method in ["NDArray.take", "Ops.take"]:
    case(method, np.take, X(), ROWS, shapes=[(2, 5), (17,)])
case("Ops.take", np.take, X(), ROWS, -1, shapes=[(2, 3, 4), (0, 2), (17,)])
case("Ops.takeAlongAxis", np.take_along_axis, X((2, 3, 4)), X((1, 5, 4), -3, 2, "int32"), 1)
case("NDArray.gatherNd", lambda x, i: x[tuple(i)], X((3, 4, 2)), X((2, 2, 3), 0, 2, "int64"))
case(
    "NDArray.put",
    lambda x, i, v: assigned(x.ravel(), i, v).reshape(x.shape),
    X((2, 3)),
    np.array([4, -6, 1]),
    X((3,)),
)
case(
    "NDArray.oneHot",
    lambda x, n, on, off, _: np.where(x[..., None].astype(int) == np.arange(n), on, off),
    X(low=-1),
    4,
    2.0,
    -1.0,
    "int8",
    dtypes=REAL,
    shapes=SHAPES,
    gives="int8",
)
case(
    "NDArray.sequenceMask",
    lambda x, n, v: np.where((np.arange(x.shape[1]) < n[:, None])[..., None], x, v),
    X(),
    np.array([1, 3], "float32"),
    1.0,
    shapes=CUBES[::3],
)
case(
    "NDArrayEx.embedding",
    lambda i, w, _: w[i],
    X(low=0, dtype="int32"),
    X((5, 3)),
    "dense",
    shapes=SHAPES[:3],
)

ALONG = np.array([[2, 0], [0, 1], [1, 2]])
POSITIONS = torch.arange(12).reshape(3, 4)
for axis in [0, 1]:
    gathered = torch.gather(POSITIONS, axis, torch.tensor(ALONG)).numpy()
    case("NDArray.gather", lambda x, *_, at=gathered: x.ravel()[at], X((3, 4)), ALONG, axis)
    scattered = torch.scatter(
        POSITIONS, axis, torch.tensor(ALONG), 12 + torch.arange(9).reshape(3, 3)
    ).numpy()
    case(
        "NDArray.scatter",
        lambda x, _, v, a, at=scattered: np.append(x, v)[at],
        X((3, 4)),
        ALONG,
        X((3, 3)),
        axis,
    )


def slices(x: np.ndarray, starts: list[np.ndarray], axes: tuple[int, ...], sizes: tuple[int, ...]) -> tuple:
    """The NumPy index of MLX's gather and scatter, which its Python package does not expose."""
    index = list(np.indices(sizes, sparse=True))
    for axis, start in zip(axes, starts, strict=True):
        index[axis] = index[axis] + (start % x.shape[axis]).reshape(start.shape + (1,) * x.ndim)
    return tuple(index)


for starts, axes, sizes in [([COLUMNS], (0,), (1, 4, 2)), ([ROWS, COLUMNS], (1, 0), (1, 2, 1))]:
    x, updates = X((3, 4, 2)), X(np.broadcast(*starts).shape + sizes, -1.5, 1.5)
    case("Ops.gather", lambda x, *how: x[slices(x, *how)], x, starts, axes, sizes)
    for name, update, dtypes in [
        ("", assigned, ALL),
        ("Add", folded(np.add), ALL),
        ("Prod", folded(np.multiply), ALL),
        ("Max", folded(np.maximum), ORDERED),
        ("Min", folded(np.minimum), ORDERED),
    ]:
        case(
            f"Ops.scatter{name}",
            lambda x, i, u, a, f=update: f(x, slices(x, i, a, u.shape[-3:]), u),
            x,
            starts,
            updates,
            axes,
            dtypes=dtypes,
        )
