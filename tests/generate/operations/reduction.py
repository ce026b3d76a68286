"""Reductions, scans and order."""

import mlx.core as mx
import numpy as np
import scipy.special as special

from .table import (
    ALL,
    CUBES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    ORDERED,
    REAL,
    SHAPES,
    X,
    accumulated,
    case,
    inexact,
    magnitude,
    same,
)

FILLED = [shape for shape in SHAPES if 0 not in shape]
VECTORS = [shape for shape in SHAPES if shape]
GENTLE, WILD = X(low=-1.5, high=1.5), X(special=True)
AXES = [((1,), False), ((-1, 0), True), ((), False)]

for name, x, dtypes, gives, shapes in [
    ("sum", X(), ALL, accumulated, SHAPES),
    ("prod", GENTLE, ALL, accumulated, SHAPES),
    ("mean", X(), ALL, inexact, SHAPES),
    ("max", WILD, ORDERED, same, FILLED),
    ("min", WILD, ORDERED, same, FILLED),
]:
    function = getattr(np, name)
    case(f"NDArray.{name}", function, x, dtypes=dtypes, shapes=shapes, gives=gives)
    for axes, keep in AXES:
        cubes = CUBES if shapes is SHAPES else CUBES[:-1]
        case(
            f"NDArray.{name}",
            lambda x, a, k, f=function: f(x, a, keepdims=k),
            x,
            axes,
            keep,
            dtypes=dtypes,
            shapes=cubes,
            gives=gives,
        )

for name, function in [("all", np.all), ("any", np.any), ("none", lambda x: ~np.any(x))]:
    case(f"NDArray.{name}", function, X(low=0, high=1), shapes=SHAPES, gives="bool")
case("NDArray.countNonzero", lambda x: np.int64(np.count_nonzero(x)), X(), shapes=SHAPES, gives="int64")
case("NDArray.countNonzero", np.count_nonzero, X(), 1, shapes=CUBES, gives="int64")

for axes, keep in [*AXES[:2], (None, False)]:
    for name in ["all", "any"]:
        function = getattr(np, name)
        case(
            f"Ops.{name}",
            lambda x, a, k, f=function: f(x, a, keepdims=k),
            X(low=0, high=1),
            axes,
            keep,
            shapes=CUBES,
            gives="bool",
        )
    for name in ["var", "std"]:
        function = getattr(np, name)
        case(
            f"Ops.{name}",
            lambda x, a, k, d, f=function: f(x, a, keepdims=k, ddof=d),
            X(),
            axes,
            keep,
            int(keep),
            shapes=CUBES,
            gives=magnitude,
        )
    case(
        "Ops.logSumExp",
        lambda x, a, k: np.logaddexp.reduce(x + np.float64(0), a, keepdims=k),
        WILD,
        axes,
        keep,
        dtypes=ORDERED,
        shapes=CUBES,
        gives=inexact,
    )
    case(
        "Ops.softmax",
        lambda x, a: special.softmax(x + np.float64(0), a),
        X(),
        axes,
        dtypes=ORDERED,
        shapes=CUBES[:-1],
        gives=inexact,
    )
    case(
        "NDArray.norm",
        lambda x, a, k: np.linalg.vector_norm(x, axis=a, keepdims=k),
        X(),
        axes,
        keep,
        shapes=CUBES[:-1],
        gives=magnitude,
    )
for order in [0, 1, 2, 3, -1]:
    case(
        "NDArray.norm",
        np.linalg.norm,
        X(nonzero=True),
        order,
        (1,),
        True,
        dtypes=NUMBERS,
        shapes=CUBES[:-1],
        gives=magnitude,
    )
for order in [1, 2, -1, -2]:
    case(
        "NDArray.norm",
        np.linalg.norm,
        X((2, 3, 4)),
        order,
        (2, 0),
        order > 0,
        dtypes=NUMBERS,
        gives=magnitude,
    )
case("NDArray.norm", np.linalg.vector_norm, X(), shapes=SHAPES, gives=magnitude)
case(
    "NDArray.normalize",
    lambda x, p, a, e: x / np.maximum(np.linalg.norm(x, p, a, True), e),
    X(),
    2.0,
    1,
    0.5,
    shapes=CUBES,
    gives=inexact,
)
for axis in [0, -1]:
    for name, function in [("softmax", special.softmax), ("logSoftmax", special.log_softmax)]:
        case(
            f"NDArray.{name}",
            lambda x, a, f=function: f(x + np.float64(0), a),
            X(),
            axis,
            dtypes=ORDERED,
            shapes=CUBES[:-1],
            gives=inexact,
        )
case("NDArray.trace", np.trace, X(), 1, 2, 1, shapes=CUBES, gives=accumulated)
for inverted in [False, True]:
    case(
        "Ops.numberOfElements",
        lambda x, a, other, _: np.int64(x.shape[1] if other else x.shape[0] * x.shape[2]),
        X(),
        [0, -1],
        inverted,
        "int32",
        dtypes=["int32"],
        shapes=CUBES,
    )


def scan(name: str, x: np.ndarray, axis: int, reverse: bool, inclusive: bool) -> np.ndarray:
    """By MLX, which has the options."""
    widest = x.astype("int64") if name in ["Sum", "Prod"] and x.dtype.kind in "biu" else x
    with mx.stream(mx.cpu):
        given = mx.array(widest, mx.float64) if x.dtype == "float64" else mx.array(widest)
        return np.array(getattr(mx, "cum" + name.lower())(given, axis, reverse=reverse, inclusive=inclusive))


for name, dtypes, gives in [
    ("Sum", ALL, accumulated),
    ("Prod", ALL, accumulated),
    ("Max", REAL, same),
    ("Min", REAL, same),
]:
    for options in [(1, False, True), (-1, True, False), (0, False, False), (1, True, True)]:
        case(
            f"Ops.cum{name}",
            lambda *args, n=name: scan(n, *args),
            GENTLE,
            *options,
            dtypes=dtypes,
            shapes=CUBES[:-1],
            gives=gives,
        )
case(
    "Ops.cumMax",
    lambda x, *_: np.maximum.accumulate(x, 0),
    WILD,
    0,
    False,
    True,
    dtypes=ORDERED,
    shapes=VECTORS,
)
case("NDArray.cumSum", np.cumsum, X(), shapes=SHAPES, gives=accumulated)
case("NDArray.cumSum", np.cumsum, X(), 1, shapes=CUBES, gives=accumulated)
case("NDArray.cumProd", np.cumprod, GENTLE, -1, shapes=CUBES, gives=accumulated)
case("NDArray.cumProd", np.cumprod, X((2, 3)), 1, "int32", dtypes=REAL, gives="int32")
case("NDArray.diff", np.diff, X(), 2, 1, shapes=CUBES)

LARGE = np.array([2**62 + 3, 2**62 + 1, -7, 2**62 + 2, -(2**62)])
for name, function in [
    ("sort", np.sort),
    ("argSort", np.argsort),
    ("argMax", np.argmax),
    ("max", np.max),
    ("sum", np.sum),
    ("cumSum", np.cumsum),
]:
    case(f"NDArray.{name}", function, LARGE, dtypes=["int64"])


def falling(x: np.ndarray, axis: int) -> np.ndarray:
    """Positions from the largest value down, with ties going to the lowest."""
    return np.flip(x.shape[axis] - 1 - np.argsort(np.flip(x, axis), axis, stable=True), axis)


def top(x: np.ndarray, k: int, axis: int, largest: bool, *_: bool) -> tuple[np.ndarray, np.ndarray]:
    positions = np.take(falling(x, axis) if largest else np.argsort(x, axis, stable=True), range(k), axis)
    return np.take_along_axis(x, positions, axis), positions


case("NDArray.sort", np.sort, WILD, dtypes=ORDERED, shapes=VECTORS)
for axis in [1, -1]:
    case("NDArray.sort", np.sort, WILD, axis, dtypes=ORDERED, shapes=CUBES)
    case(
        "NDArray.argSort",
        lambda x, a, _: np.argsort(x, a, stable=True),
        WILD,
        axis,
        True,
        dtypes=ORDERED,
        shapes=CUBES,
        gives="int64",
    )
    case(
        "NDArray.argSort",
        lambda x, a, _: falling(x, a),
        WILD,
        axis,
        False,
        dtypes=ORDERED,
        shapes=CUBES,
        gives="int64",
    )
    case(
        "NDArray.topK",
        top,
        WILD,
        2,
        axis,
        axis < 0,
        True,
        dtypes=ORDERED,
        shapes=[(2, 3, 4), (1, 33, 17), (0, 3, 4)],
        gives=[same, "int64"],
    )
for name, function in [("argMax", np.argmax), ("argMin", np.argmin)]:
    for x in [X(), WILD]:
        case(f"NDArray.{name}", function, x, dtypes=ORDERED, shapes=[*FILLED, (100,)], gives="int64")
        case(f"NDArray.{name}", function, x, 1, dtypes=ORDERED, shapes=CUBES, gives="int64")
# Around the middle of three, a partition is fully sorted.
case(
    "Ops.partition",
    lambda x, _, a: np.sort(x, a),
    X(),
    1,
    0,
    dtypes=ORDERED,
    shapes=[(3, 4), (3, 0), (3, 17)],
)
case(
    "Ops.argPartition",
    lambda x, _, a: np.argsort(x, a, stable=True),
    X(),
    -2,
    -1,
    dtypes=ORDERED,
    shapes=[(4, 3), (0, 3)],
    gives="int64",
)

case("NDArray.median", np.median, X(), dtypes=REAL, shapes=FILLED, gives=inexact)
case(
    "NDArray.median",
    np.median,
    X(special=True),
    (0, 2),
    dtypes=FLOATS + INTEGERS,
    shapes=[(3, 3, 3)],
    gives=inexact,
)
for percent in [0, 37.5, 100]:
    case("NDArray.percentile", np.percentile, X(), percent, dtypes=REAL, shapes=FILLED, gives=inexact)
    case(
        "NDArray.percentile",
        np.percentile,
        X(),
        percent,
        (-1, 1),
        dtypes=REAL,
        shapes=CUBES[:-1],
        gives=inexact,
    )
for axis, shapes in [(None, SHAPES), (0, [(9, 2), (1, 1)]), (-1, [(2, 1, 9)])]:
    x = X(low=0, high=1.0 if axis is None else 0.25)
    case(
        "NDArray.unique",
        lambda x, a, *_: np.unique(x, False, True, True, a),
        x,
        axis,
        True,
        True,
        True,
        shapes=shapes,
        gives=[same, "int64", "int64"],
    )

# As in PyTorch, a scalar accepts axis 0 or -1.
for name in ["sum", "max", "mean", "squeeze", "flip"]:
    case(f"NDArray.{name}", lambda x, _: x, X(()), (-1,), dtypes=FLOATS)
case("NDArray.softmax", lambda x, _: np.ones_like(x), X(()), 0, dtypes=FLOATS)
