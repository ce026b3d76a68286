"""Products, linear algebra and Fourier transforms."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np
import torch

from .reduction import top
from .table import ALL, FLOATS, INEXACT, NUMBERS, ORDERED, REAL, X, case, inexact, magnitude, same


def in_mlx(function: Callable[..., mx.array]) -> Callable[..., np.ndarray]:
    return lambda *args: np.array(function(*(mx.array(a) if isinstance(a, np.ndarray) else a for a in args)))


def pairs(method: str, reference: Callable[..., Any], shapes: list, *rest: Any) -> None:
    for number, (left, right) in enumerate(shapes):
        case(method, reference, X(left), X(right), *rest, dtypes=["float32", "int64"] if number else ALL)


MATRICES = [
    ((2, 3), (3, 4)),
    ((17,), (17,)),
    ((2, 15), (15,)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3, 17)),
    ((2, 3), (2, 3, 2)),
    ((2, 0), (0, 3)),
    ((0, 2), (2, 3)),
]
pairs("NDArray.matMul", np.matmul, [*MATRICES, ((2, 1, 2, 3), (3, 3, 2))])
pairs("NDArray.dot", np.dot, [*MATRICES, ((), (3,)), ((2, 2, 3), (2, 3, 2))])
pairs("NDArray.batchDot", np.matmul, [((2, 2, 3), (2, 3, 2))])
pairs("NDArray.batchMatMul", np.matmul, [((2, 2, 3), (2, 3, 2))])
pairs("Ops.inner", np.inner, [((2, 3), (2, 2, 3)), ((), (3,)), ((17,), (17,))])
pairs("Ops.outer", np.outer, [((2, 2), (3,)), ((), (0,))])
pairs("Ops.tensorDot", np.tensordot, [((2, 3, 2), (3, 2, 4)), ((2, 0), (2, 0))], 2)
pairs(
    "Ops.tensorDot", lambda a, b, *axes: np.tensordot(a, b, axes), [((2, 3, 4), (4, 1, 2))], (0, -1), (2, 0)
)
case(
    "Ops.addMm",
    lambda c, a, b, p, q: p * (a @ b) + q * c,
    X((4,), 0),
    X((2, 3), 0),
    X((3, 4), 0),
    2.0,
    1.0,
    dtypes=NUMBERS,
)
case(
    "Ops.addMm",
    lambda c, a, b, p, q: p * (a @ b) + q * c,
    X(()),
    X((2, 3)),
    X((3, 4)),
    0.5,
    -1.5,
    dtypes=NUMBERS,
    gives=inexact,
)

for number, (equation, *shapes) in enumerate(
    [
        ("bij,bjk->bki", (2, 2, 3), (2, 3, 2)),
        ("ii", (3, 3)),
        ("iji->ij", (3, 2, 3)),
        ("ba", (2, 3)),
        ("ij->", (2, 0)),
        ("...ij, ...j -> i...", (2, 1, 2, 3), (4, 3)),
        ("a...,a...", (2, 3), (1, 3)),
        ("ab,cd,bc,d->a", (2, 3), (4, 2), (3, 4), (2,)),
        ("i,Jk,->Ji", (3,), (2, 2), ()),
    ]
):
    case(
        "Ops.einsum",
        lambda e, xs: np.einsum(e, *xs),
        equation,
        [X(shape) for shape in shapes],
        dtypes=["float32", "int64"] if number else ALL,
    )

LEFT, RIGHT = np.array([[3], [0]], "uint32"), np.array([1, 0, 1], "uint32")
case(
    "Ops.gatherMm",
    lambda a, b, i, j: a.reshape(4, 2, 3)[i] @ b[j],
    X((2, 2, 2, 3)),
    X((2, 3, 2)),
    LEFT,
    RIGHT,
)
case("Ops.gatherMm", in_mlx(mx.gather_mm), X((3, 1, 17)), X((2, 17, 3)), None, RIGHT, dtypes=FLOATS)
for block, kind, dtypes in [(32, "bool", FLOATS), (32, "float32", FLOATS[:1]), (64, "bool", FLOATS[:1])]:
    a, b, blocks = (
        X((2, block + 1, 2 * block + 1), -1, 1),
        X((2 * block + 1, 3), -1, 1),
        [(2, 2, 1), (2, 3), (3, 1)],
    )
    masks = [X(shape, -1, 2, kind) for shape in blocks]
    case("Ops.blockMaskedMm", in_mlx(mx.block_masked_mm), a, b, block, *masks, dtypes=dtypes)
case(
    "Ops.blockMaskedMm",
    in_mlx(mx.block_masked_mm),
    X((2, 33)),
    X((33, 35)),
    32,
    np.array([[False, True]]),
    None,
    None,
    dtypes=["float32"],
)


def hadamard(x: np.ndarray) -> np.ndarray:
    """By MLX's matrix, as its transform has no float64."""
    size = x.shape[-1]
    return x @ np.array(mx.hadamard_transform(mx.eye(size), 1.0), float) / np.sqrt(size)


case(
    "Ops.hadamardTransform",
    hadamard,
    X(),
    dtypes=REAL,
    shapes=[(2, 8), (1,), (12,), (40,), (2, 56), (128,)],
    gives=inexact,
)
case("Ops.hadamardTransform", in_mlx(mx.hadamard_transform), X((24,)), 2.0, dtypes=["float32"])
for left, right in [((2, 3), (3, 9)), ((3,), (2, 3, 9)), ((0, 3), (3, 4))]:
    case(
        "Ops.matMulTopK",
        lambda a, b, k, large: top(a @ b, k, -1, large),
        X(left, -2, 2),
        X(right, -2, 2),
        3,
        len(left) == 2,
        dtypes=REAL,
        gives=[same, "int64"],
    )

# Well conditioned, with distinct eigenvalues, so that every factor is defined up to its signs.
SQUARES = [(2, 3, 3), (1, 1), (5, 5), (0, 2, 2), (0, 0)]
DOMINANT = X(low=-2, high=2, adjust=lambda x: x + 12 * np.eye(x.shape[-1]))
SPREAD = X(low=-1, high=1, adjust=lambda x: x + np.eye(*x.shape[-2:]) * 8 * np.arange(1, 1 + x.shape[-1]))
case("NDArray.inverse", np.linalg.inv, DOMINANT, dtypes=NUMBERS, shapes=SQUARES, gives=inexact)
case(
    "Ops.det",
    np.linalg.det,
    X(low=-2, high=2, adjust=lambda x: np.flip(x + 5 * np.eye(x.shape[-1]), -1)),
    dtypes=NUMBERS,
    shapes=SQUARES,
    gives=inexact,
)
case("Ops.det", np.linalg.det, np.array([[0, 1, 2], [0, 2, 4], [0, 3, 5]], "float32"), dtypes=["float32"])
for right in [(3,), (2, 1, 3, 2)]:
    case("Ops.solve", np.linalg.solve, DOMINANT, X(right), dtypes=NUMBERS, shapes=SQUARES[:1], gives=inexact)
for upper in [False, True]:
    for method, reference, gives in [
        ("Ops.cholesky", lambda x, u: np.linalg.cholesky(x, upper=u), inexact),
        ("Ops.eigh", lambda x, u: np.linalg.eigh(x, "U" if u else "L"), [magnitude, inexact]),
    ]:
        case(
            method,
            reference,
            SPREAD,
            upper,
            dtypes=NUMBERS,
            shapes=SQUARES,
            gives=gives,
            unsigned=method == "Ops.eigh",
        )
    case(
        "Ops.svd",
        np.linalg.svd,
        SPREAD,
        upper,
        dtypes=NUMBERS,
        shapes=[(2, 3, 4), (4, 3), (1, 1), (0, 2)],
        gives=[inexact, magnitude, inexact],
        unsigned=True,
    )
case(
    "Ops.qr",
    np.linalg.qr,
    SPREAD,
    dtypes=NUMBERS,
    shapes=[(2, 3, 4), (5, 2), (1, 1), (0, 2)],
    gives=inexact,
    unsigned=True,
)

SIGNALS = [(2, 6), (1, 1), (0, 4), (1, 17)]
for length, axis in [(6, -1), (9, 1), (1, 1), (4, 0)]:
    shapes = SIGNALS if axis else SIGNALS[:2]
    for name, dtypes, gives in [
        ("fft", ALL, "complex64"),
        ("ifft", ALL, "complex64"),
        ("rfft", ORDERED, "complex64"),
        ("irfft", ALL, "float32"),
    ]:
        case(
            f"NDArray.{name}",
            getattr(np.fft, name),
            X(),
            length,
            axis,
            dtypes=dtypes if length == 6 else dtypes[:1],
            shapes=shapes,
            gives=gives,
        )
for name in ["fft2", "ifft2"]:
    case(f"NDArray.{name}", getattr(np.fft, name), X((2, 3, 4)), (3, 2), (0, -1), gives="complex64")


def stft(
    x: np.ndarray, size: int, hop: int, center: bool, window: np.ndarray, normalize: bool, whole: bool
) -> np.ndarray:
    options = {
        "window": torch.tensor(window),
        "center": center,
        "normalized": normalize,
        "return_complex": True,
    }
    spectra = torch.stft(torch.tensor(x), size, hop, len(window), **options)
    return (spectra if whole else torch.view_as_real(spectra)).numpy()


WINDOW = X((5,), 0, 1, "float32")
case("NDArray.stft", stft, X((2, 17)), 8, 5, True, WINDOW, False, True, dtypes=INEXACT, gives="complex64")
case("NDArray.stft", stft, X((17,)), 5, 3, False, WINDOW, True, False, dtypes=INEXACT, gives="float32")
