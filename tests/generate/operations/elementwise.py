"""Arithmetic, comparisons, conversions and activations."""

import numpy as np
import scipy.special as special
import torch
import torch.nn.functional as nn
from ml_dtypes import finfo

from .table import (
    ALL,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    ORDERED,
    REAL,
    SHAPES,
    SIGNED,
    X,
    case,
    inexact,
    same,
)


def wide(x: np.ndarray) -> np.ndarray:
    """NumPy would compute a small integer's function in half precision."""
    return x + np.float64(0)


for method, function, dtypes, gives in [
    ("NDArray.neg", np.negative, NUMBERS, same),
    ("NDArray.negi", np.negative, NUMBERS, same),
    ("NDArray.abs", np.abs, ALL, lambda dtype: dtype.replace("complex64", "float32")),
    ("NDArray.sign", np.sign, NUMBERS, same),
    ("NDArray.signi", np.sign, NUMBERS, same),
    ("NDArray.square", np.square, ALL, same),
    ("NDArray.conj", np.conj, ALL, same),
    ("NDArray.floor", np.floor, ORDERED, same),
    ("NDArray.ceil", np.ceil, ORDERED, same),
    ("NDArray.trunc", np.trunc, ORDERED, same),
    ("NDArray.round", np.round, NUMBERS, same),
    ("NDArray.isNaN", np.isnan, ALL, "bool"),
    ("NDArray.isInfinite", np.isinf, ALL, "bool"),
    ("NDArray.logicalNot", np.logical_not, ALL, "bool"),
    ("NDArray.zerosLike", np.zeros_like, ALL, same),
    ("NDArray.onesLike", np.ones_like, ALL, same),
    ("NDArray.duplicate", np.copy, ALL, same),
    ("NDArray.stopGradient", np.copy, ALL, same),
    ("NDArray.toDense", np.copy, ALL, same),
    ("Ops.isPosInf", np.isposinf, ORDERED, "bool"),
    ("Ops.isNegInf", np.isneginf, ORDERED, "bool"),
    ("NDArrayEx.relu", lambda x: np.maximum(x, 0), ORDERED, same),
]:
    case(method, function, X(special=True), dtypes=dtypes, shapes=SHAPES, gives=gives)

for method, function, dtypes in [
    *(
        (f"NDArray.{name}", getattr(np, name), ALL)
        for name in "sqrt exp log log2 log10 sin cos tan sinh cosh tanh".split()
    ),
    *(
        (f"NDArray.a{name}", getattr(np, "arc" + name), ORDERED)
        for name in "sin cos tan sinh cosh tanh".split()
    ),
    ("NDArray.cbrt", np.cbrt, ORDERED),
    ("NDArray.erf", special.erf, ORDERED),
    ("NDArray.toDegrees", np.degrees, REAL),
    ("NDArray.toRadians", np.radians, REAL),
    ("Ops.expm1", np.expm1, ALL),
    ("Ops.log1p", np.log1p, ALL),
    ("Ops.reciprocal", np.reciprocal, ALL),
    ("Ops.rsqrt", lambda x: 1 / np.sqrt(x), ALL),
    ("Ops.sigmoid", special.expit, ORDERED),
    ("NDArrayEx.sigmoid", special.expit, ORDERED),
    ("NDArrayEx.tanh", np.tanh, ORDERED),
    ("NDArrayEx.softPlus", lambda x: np.logaddexp(x, 0), ORDERED),
    ("NDArrayEx.selu", lambda x: nn.selu(torch.tensor(x)).numpy(), ORDERED),
]:
    x = X(special=True, nonzero=True)
    case(method, lambda x, f=function: f(wide(x)), x, dtypes=dtypes, shapes=SHAPES, gives=inexact)

# Off the branch cuts, where only the sign of a zero would decide.
for name in "sin cos tan sinh cosh tanh".split():
    case(f"NDArray.a{name}", getattr(np, "arc" + name), X((9,), low=0.25), dtypes=["complex64"])

for method, function, x, extra in [
    ("NDArray.erfinv", special.erfinv, X(low=-1.25, high=1.25), []),
    ("NDArray.gammaln", special.gammaln, X(low=0, high=30), []),
    ("NDArrayEx.gelu", lambda x: nn.gelu(torch.tensor(x)).numpy(), X(), []),
    ("Ops.hardSwish", lambda x: nn.hardswish(torch.tensor(x)).numpy(), X(), []),
    ("NDArrayEx.softSign", lambda x: nn.softsign(torch.tensor(x)).numpy(), X(), []),
    ("NDArrayEx.mish", lambda x: x * np.tanh(np.log2(1 + np.exp(x))), X(), []),
    ("NDArrayEx.swish", lambda x: x * special.expit(1.5 * x), X(), [1.5]),
    ("NDArrayEx.elu", lambda x: nn.elu(torch.tensor(x), 0.5).numpy(), X(), [0.5]),
    ("NDArrayEx.leakyRelu", lambda x: nn.leaky_relu(torch.tensor(x), 0.25).numpy(), X(), [0.25]),
]:
    case(method, lambda x, *_, f=function: f(wide(x)), x, *extra, dtypes=REAL, shapes=SHAPES, gives=inexact)

ANY, NONZERO, SMALL = X(special=True), X(nonzero=True), X(low=0, high=3)
BITS = [*INTEGERS, "bool"]
for method, function, right, dtypes, gives, with_numbers in [
    ("NDArray.add", np.add, ANY, ALL, same, True),
    ("NDArray.sub", np.subtract, ANY, NUMBERS, same, True),
    ("NDArray.mul", np.multiply, ANY, ALL, same, True),
    ("NDArray.div", np.divide, NONZERO, ALL, inexact, True),
    ("NDArray.mod", np.mod, NONZERO, REAL, same, True),
    ("NDArray.pow", np.power, SMALL, REAL, same, True),
    ("NDArray.addi", np.add, ANY, ALL, same, True),
    ("NDArray.subi", np.subtract, ANY, NUMBERS, same, True),
    ("NDArray.muli", np.multiply, ANY, ALL, same, True),
    ("NDArray.divi", np.divide, NONZERO, INEXACT, same, True),
    ("NDArray.modi", np.mod, NONZERO, REAL, same, True),
    ("NDArray.powi", np.power, SMALL, REAL, same, True),
    ("NDArray.maximum", np.maximum, ANY, ORDERED, same, True),
    ("NDArray.minimum", np.minimum, ANY, ORDERED, same, True),
    ("NDArray.eq", np.equal, ANY, ALL, "bool", True),
    ("NDArray.neq", np.not_equal, ANY, ALL, "bool", True),
    ("NDArray.gt", np.greater, ANY, ORDERED, "bool", True),
    ("NDArray.gte", np.greater_equal, ANY, ORDERED, "bool", True),
    ("NDArray.lt", np.less, ANY, ORDERED, "bool", True),
    ("NDArray.lte", np.less_equal, ANY, ORDERED, "bool", True),
    ("NDArray.logicalAnd", np.logical_and, ANY, ALL, "bool", False),
    ("NDArray.logicalOr", np.logical_or, ANY, ALL, "bool", False),
    ("NDArray.logicalXor", np.logical_xor, ANY, ALL, "bool", False),
    ("NDArray.atan2", lambda a, b: np.arctan2(wide(a), b), NONZERO, ORDERED, inexact, False),
    ("NDArray.xlogy", lambda a, b: special.xlogy(wide(a), b), SMALL, ORDERED, inexact, False),
    ("Ops.floorDivide", np.floor_divide, NONZERO, REAL, same, True),
    ("Ops.divMod", np.divmod, NONZERO, REAL, same, False),
    ("Ops.logAddExp", lambda a, b: np.logaddexp(wide(a), b), ANY, ORDERED, inexact, True),
    ("Ops.bitwiseAnd", np.bitwise_and, X(), BITS, same, True),
    ("Ops.bitwiseOr", np.bitwise_or, X(), BITS, same, True),
    ("Ops.bitwiseXor", np.bitwise_xor, X(), BITS, same, True),
    ("Ops.leftShift", np.left_shift, X(low=0, high=70), INTEGERS, same, True),
    ("Ops.rightShift", np.right_shift, X(low=0, high=70), INTEGERS, same, True),
]:
    case(method, function, X(), right, dtypes=dtypes, shapes=SHAPES, gives=gives)
    case(method, function, X((2, 1, 3)), X((1, 3), 1, 3), dtypes=dtypes[:1], gives=gives)
    if with_numbers:
        case(method, function, X((3,)), 2, dtypes=[each for each in dtypes if each != "bool"], gives=gives)

case("NDArray.pow", np.power, X((5,), nonzero=True), X((5,), -1, 1), dtypes=["complex64"])
for name, function in [("sub", np.subtract), ("div", np.divide), ("mod", np.mod), ("pow", np.power)]:
    for suffix in ["", "i"]:
        for other in [3] if name == "pow" else [3, X((4,))]:
            case(
                f"NDArrayEx.r{name}{suffix}",
                lambda a, b, f=function: f(b, a),
                X((2, 4), 1),
                other,
                dtypes=FLOATS,
            )

# Promotion, against PyTorch for the dtypes that it has.
TORCH = [each for each in ALL if each not in ["uint16", "uint32", "uint64", "complex64"]]
for other in TORCH:

    def promoted(dtype: str, other: str = other) -> str:
        return str(torch.promote_types(getattr(torch, dtype), getattr(torch, other))).removeprefix("torch.")

    case("NDArray.mul", np.multiply, X((3,)), X((3,), dtype=other), dtypes=TORCH, gives=promoted)
case("NDArray.mul", np.multiply, X((3,)), 0.5, gives=inexact)

for target in ALL:
    case("NDArray.toType", lambda x, *_: x, X((4,), 0, 100), target, True, gives=target)

# Values that float64 cannot tell apart.
LARGE = np.array([2**62 + 1, 2**62 + 3, -(2**62) - 5])
for method, function in [("add", np.add), ("mod", np.mod), ("maximum", np.maximum), ("mul", np.multiply)]:
    case(f"NDArray.{method}", function, LARGE, 2**61 + 1, dtypes=["int64"])
case("NDArray.eq", np.equal, LARGE, 2**62 + 1, dtypes=["bool"])
case("Ops.isClose", lambda a, b, *_: a == b, LARGE, LARGE + [0, 1, -1], 0.0, 0.5, False, dtypes=["bool"])
case("Ops.round", lambda *_: np.array([round(int(each), -1) for each in LARGE]), LARGE, -1, dtypes=["int64"])

case("NDArray.clip", np.clip, ANY, 1, 3, dtypes=REAL, shapes=SHAPES)
case("NDArray.clip", np.clip, X((6,)), -0.5, 2.5, dtypes=REAL, gives=inexact)
case("Ops.clip", np.clip, X((2, 3)), X((3,), -4, 0), X((2, 1), 0, 4), dtypes=SIGNED + FLOATS)
case("Ops.clip", np.clip, ANY, None, X(), dtypes=ORDERED, shapes=SHAPES)
case("Ops.where", np.where, X(dtype="bool"), X(), X(), shapes=SHAPES)
case("Ops.where", np.where, X((3,)), X((3, 3)), X(()))
case("NDArrayEx.where", lambda a, c, b: np.where(c, a, b), X(), X(dtype="bool"), X(), shapes=SHAPES)
case(
    "NDArrayEx.where", lambda a, c, b: np.where(c[:, None], a, b), X((3, 2)), X((3,), dtype="bool"), X((3, 2))
)
for decimals in [1, -1]:
    case(
        "Ops.round",
        np.round,
        X(low=-60, high=60),
        decimals,
        dtypes=["float32", "float64", "complex64", *INTEGERS],
        shapes=SHAPES,
    )
case("Ops.nanToNum", lambda x, *to: np.nan_to_num(x, True, *to), ANY, 1.0, 2.0, -3.0, shapes=SHAPES)
for dtype in FLOATS:
    limit = float(finfo(dtype).max)
    case(
        "Ops.nanToNum",
        lambda x, nan, top=limit: np.nan_to_num(x, True, nan, top, -top),
        X((9,), special=True),
        0.0,
        dtypes=[dtype],
    )

for equal_nan in [False, True]:
    pair = np.array([1, np.nan, np.inf], "float32"), np.array([1, np.nan, np.inf])
    case(
        "Ops.isClose",
        lambda a, b, *how: np.isclose(wide(a), wide(b), *how),
        ANY,
        ANY,
        0.5,
        1.0,
        equal_nan,
        shapes=SHAPES,
        gives="bool",
    )
    case("Ops.allClose", np.allclose, *pair, 0.0, 0.0, equal_nan)
    case("Ops.arrayEqual", np.array_equal, *pair, equal_nan)
for slack in [0.25, 12.0]:
    case(
        "NDArray.allClose",
        lambda a, b, *how: np.allclose(wide(a), wide(b), *how),
        X(),
        X(),
        0.0,
        slack,
        False,
        shapes=SHAPES,
    )
case("NDArray.contentEquals", np.array_equal, X(low=0, high=0.25), X(low=0, high=0.25), shapes=SHAPES)
case(
    "NDArray.contentEquals",
    lambda x, n: bool((x == n).all()),
    X(low=1, high=1.25),
    1,
    dtypes=NUMBERS,
    shapes=SHAPES,
)

UNSIGNED = np.array([2**63 - 1, 2**53 + 1, 2**64 - 1, 5], "uint64")
for name, function in [("eq", np.equal), ("gt", np.greater)]:
    signed = np.array([2**63 - 2, 2**53, -1, 5])
    case(f"NDArray.{name}", function, UNSIGNED, signed, dtypes=["bool"])
    case(f"NDArray.{name}", function, signed, UNSIGNED, dtypes=["bool"])
