"""Quantized matrices, as MLX makes and multiplies them."""

import itertools

import mlx.core as mx
import numpy as np

from .products import in_mlx
from .table import X, case, same

rng = np.random.default_rng(7)
FORMS = list(itertools.product([32, 64, 128], [2, 4, 8]))


def quantize(weight: np.ndarray, group: int, bits: int) -> list[np.ndarray]:
    return [np.array(part) for part in mx.quantize(mx.array(weight), group, bits)]


def weight(*shape: int) -> np.ndarray:
    return rng.normal(0, 0.3, shape).astype("float32")


def quantize_rows(x: np.ndarray) -> list[np.ndarray]:
    scales = abs(x).max(-1) / 127
    return [np.rint(x / scales[..., None]), scales]


def int8_linear(
    x: np.ndarray, codes: np.ndarray, scales: np.ndarray, bias: np.ndarray, _: str, residual: np.ndarray
) -> np.ndarray:
    low, high = x.min(-1, keepdims=True, initial=0), x.max(-1, keepdims=True, initial=0)
    step = (high - low) / 255
    zero = np.rint(-low / step)
    rounded = (np.clip(np.rint(x / step) + zero, 0, 255) - zero) * step
    return np.maximum(rounded @ codes.T * scales + bias, 0) + residual


ONE = {"dtypes": ["float32"]}
case("Ops.quantizeRows", quantize_rows, weight(2, 3, 17), gives=["int8", "float32"], **ONE)

# Groups that are zero, constant, or on one side of zero.
LOPSIDED = np.stack([np.zeros(32), np.full(32, -2.5), 5 + weight(32), weight(32) - 5]).astype("float32")
case("Ops.quantize", quantize, LOPSIDED, 32, 4, gives=["uint32", same, same], **ONE)

for group, bits in FORMS:
    case("Ops.quantize", quantize, weight(2, 2, 2 * group), group, bits, gives=["uint32", same, same], **ONE)
    parts = quantize(weight(3, 2 * group), group, bits)
    case("Ops.dequantize", in_mlx(mx.dequantize), *parts, group, bits, **ONE)
    for rows, transpose in itertools.product([1, 7], [True, False]):
        x = X((rows, 2 * group if transpose else 3), -1, 1)
        case("Ops.quantizedMatMul", in_mlx(mx.quantized_matmul), x, *parts, transpose, group, bits, **ONE)

STACK = quantize(weight(3, 5, 32), 32, 4)
for shape in [(3, 2, 32), (2, 1, 6, 32)]:
    case("Ops.quantizedMatMul", in_mlx(mx.quantized_matmul), X(shape, -1, 1), *STACK, True, 32, 4, **ONE)

LEFT, RIGHT = np.array([[1], [0]], "uint32"), np.array([2, 0, 2], "uint32")
for shape, left, transpose in [((2, 1, 32), LEFT, True), ((2, 6, 5), LEFT, False), ((3, 6, 32), None, True)]:
    case(
        "Ops.gatherQmm", in_mlx(mx.gather_qmm), X(shape, -1, 1), *STACK, left, RIGHT, transpose, 32, 4, **ONE
    )

CODES, SCALES = quantize_rows(weight(5, 19))
for rows in [(), (2, 4)]:
    layer = CODES.astype("int8"), SCALES, X((5,), -1, 1), "RELU", X((*rows, 5))
    case("Ops.int8Linear", int8_linear, weight(*rows, 19), *layer, **ONE)
