"""Creation, views and pieces."""

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided

from .table import ALL, CUBES, INEXACT, MANAGER, NUMBERS, ORDERED, REAL, SHAPES, SIGNED, X, case, same

case("Ops.arange", lambda _, *a: np.arange(*a[:3]), MANAGER, 9, 1, -3, same, dtypes=NUMBERS)
case("Ops.arange", lambda _, *a: np.arange(*a[:3]), MANAGER, 0.5, 2, 0.3, same, dtypes=INEXACT)
case("Ops.arange", lambda _, *a: 2**62 + np.arange(3), MANAGER, 2**62, 2**62 + 3, 1, same, dtypes=["int64"])
case(
    "NDManager.arange", lambda _, *a: np.arange(*a[:3]), MANAGER, 2**24, 2**24 + 3, 1, same, dtypes=["int32"]
)
for count, endpoint in [(7, True), (4, False), (1, True), (0, True)]:
    case(
        "Ops.linspace",
        lambda _, a, b, n, e, t: np.linspace(a, b, n, e, dtype=t if t in SIGNED else None),
        MANAGER,
        -2.0,
        5.0,
        count,
        endpoint,
        same,
        dtypes=INEXACT + SIGNED,
    )
    case(
        "NDManager.linspace",
        lambda _, *a: np.linspace(*a),
        MANAGER,
        -2.5,
        5.0,
        count,
        endpoint,
        dtypes=["float32"],
    )
for shape in SHAPES[:3]:
    case("Ops.full", lambda _, s, v, t: np.full(s, v), MANAGER, shape, 3, same)
    case("NDManager.zeros", lambda _, s, t: np.zeros(s), MANAGER, shape, same)
    case("NDManager.ones", lambda _, s, t: np.ones(s), MANAGER, shape, same)
case("Ops.identity", lambda _, n, t: np.identity(n), MANAGER, 3, same)
for offset in [0, 1, -2, 9]:
    case("NDManager.eye", lambda _, *a: np.eye(*a[:3]), MANAGER, 3, 4, offset, same)
    case("Ops.tri", lambda _, *a: np.tri(*a[:3]), MANAGER, 3, 4, offset, same)
    case("Ops.tril", np.tril, X(special=True), offset, shapes=CUBES)
    case("Ops.triu", np.triu, X(special=True), offset, shapes=CUBES)
    case("Ops.diag", np.diag, X(), offset, shapes=[(2,), (3, 4), (0,)])
    case("NDArray.diagonal", np.diagonal, X(), offset, -1, 1, shapes=CUBES)
for matrix, sparse in [(True, False), (False, False), (False, True)]:
    case(
        "Ops.meshgrid",
        lambda xs, m, s: np.meshgrid(*xs, indexing="ij" if m else "xy", sparse=s),
        [X((2,)), X((3,)), X((1,))],
        matrix,
        sparse,
    )

case("NDArray.reshape", np.reshape, X(), (4, -1), shapes=[(2, 3, 4), (4, 17), (2, 2)])
case("NDArray.flatten", np.ravel, X(), shapes=SHAPES)
case("NDArray.flatten", lambda x, *a: x.reshape(len(x), x.shape[1] * x.shape[2]), X(), 1, -1, shapes=CUBES)
case("NDArray.squeeze", np.squeeze, X(), shapes=CUBES)
case("NDArray.squeeze", np.squeeze, X((1, 3, 1)), (-1,))
case("NDArray.expandDims", np.expand_dims, X(), -1, shapes=SHAPES)
case("Ops.expandDims", np.expand_dims, X(), (0, -1), shapes=SHAPES)
case("NDArray.transpose", np.transpose, X(), shapes=SHAPES)
case("NDArray.transpose", np.transpose, X(), (1, -1, 0), shapes=CUBES)
case("NDArray.swapAxes", np.swapaxes, X(), 0, -1, shapes=CUBES)
case("NDArray.flip", np.flip, X(), (0, -1), shapes=CUBES)
case("Ops.moveAxis", np.moveaxis, X(), 0, -1, shapes=CUBES)
for method in ["NDArray.broadcast", "Ops.broadcastTo"]:
    case(method, np.broadcast_to, X(), (2, 3, 2), shapes=[(3, 1), (), (2,)])
case("Ops.broadcastArrays", lambda xs: np.broadcast_arrays(*xs), [X((2, 1)), X((3,)), X(())])
for rank in [1, 2, 3]:
    case(f"Ops.atLeast{rank}d", getattr(np, f"atleast_{rank}d"), X(), shapes=SHAPES)
for times in [1, 2, -1]:
    case("NDArray.rotate90", np.rot90, X(), times, (2, 0), shapes=CUBES)
case(
    "Ops.asStrided",
    lambda x, s, strides, o: as_strided(x.ravel()[o:], s, np.multiply(strides, x.itemsize)),
    X((3, 4)),
    (3, 2, 2),
    (-2, 0, 3),
    5,
)
for target in ["uint8", "int16", "uint64"]:
    for dtype in ALL:
        x = np.arange(16).reshape(2, 8).astype(dtype)
        case("Ops.view", lambda _, t, x=x: x.view(t), x, target, dtypes=[target])
case(
    "NDArray.complex",
    lambda x: x[..., 0] + 1j * x[..., 1],
    X(),
    dtypes=ORDERED,
    shapes=[(3, 2), (2,), (0, 2), (17, 2)],
    gives="complex64",
)
case(
    "NDArray.real",
    lambda x: np.stack([x.real, x.imag], -1),
    X(),
    dtypes=["complex64"],
    shapes=SHAPES,
    gives="float32",
)

SLICES = (1, -1, 0), (9, -(2**63), 4), (1, -2, 3)
REGION = tuple(map(slice, *SLICES))


def with_region(x: np.ndarray, values: np.ndarray, *_: tuple[int, ...]) -> np.ndarray:
    x[REGION] = values
    return x


case("Ops.slice", lambda x, *_: x[REGION], X(), *SLICES, shapes=CUBES)
case("Ops.sliceUpdate", with_region, X(), X((1,)), *SLICES, shapes=CUBES)
case(
    "Ops.embedSlice",
    lambda x, shape, *_: with_region(np.zeros(shape, x.dtype), x),
    X((1, 2, 2)),
    (2, 3, 4),
    *SLICES,
)
case("Ops.fill", np.full_like, X(), 1, shapes=SHAPES)
case("NDArray.split", np.split, X(), 2, -1, shapes=[(3, 4), (0, 2), (34,)])
case("NDArray.split", np.split, X(), (1, 3), 1, shapes=CUBES)
case("Ops.split", np.split, X(), (0, 2), -1, shapes=CUBES)
case("Ops.splitSizes", lambda x, n, a: np.split(x, np.cumsum(n)[:-1], a), X((2, 5)), (1, 0, 4), 1)
for axis in [0, -1]:
    case("NDArrays.concat", np.concatenate, [X(), X(), X()], axis, shapes=CUBES[::2])
    case("NDArrays.stack", np.stack, [X(), X()], axis, shapes=SHAPES)
    case("NDArray.repeat", lambda x, a, n: np.repeat(x, n, a), X(), axis, 2, shapes=CUBES[::2])
    case("NDArray.tile", lambda x, a, n: np.concatenate([x] * n, a), X(), axis, 2, shapes=CUBES[::2])
case("NDArray.tile", np.tile, X(), (2, 1, 2), shapes=SHAPES[:4])
case("NDArray.tile", lambda x, n: np.tile(x, (n, n)), X((2, 3)), 2)
case("NDArray.repeat", lambda x, n: x.repeat(n[0], 0).repeat(n[1], 1), X((2, 3)), (2, 0))
case("Ops.repeat", np.repeat, X(), np.array([2, 0, 1]), 1, shapes=[(2, 3), (0, 3)])
case("Ops.roll", np.roll, X(), (-7,), None, shapes=SHAPES)
case("Ops.roll", np.roll, X(), (1, -5), (0, 2), shapes=CUBES)
case("NDArray.roll", np.roll, X(), (2,), (1, 2), shapes=CUBES)
case(
    "Ops.pad",
    lambda x, w, v: np.pad(x, w, constant_values=v),
    X(),
    ((1, 0), (2, 1)),
    1,
    shapes=[(2, 3), (0, 3), (1, 17)],
)
for mode in ["edge", "reflect", "symmetric", "wrap"]:
    case("Ops.pad", np.pad, X(), ((0, 1), (7, 2)), mode, shapes=[(2, 3), (1, 1)])
case(
    "NDArray.pad",
    lambda x, w, v: torch.nn.functional.pad(torch.tensor(x + 0.0), w, value=v).numpy(),
    X((2, 3, 2)),
    (1, 2, -1, 1),
    2.0,
    dtypes=REAL,
)
case("Ops.pad", np.pad, X((2, 2)), ((1, 2),), "wrap")
case("Ops.roll", np.roll, X((3,)), (1,), ())
