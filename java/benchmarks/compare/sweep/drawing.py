"""Draws the operands of a case."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

T = TypeVar("T")

# The range of elements that each size class stands for. The last is for GPUs.
SIZES = {
    "tiny": (8, 256),
    "cached": (16_000, 200_000),
    "large": (1_000_000, 4_000_000),
    "huge": (5_000_000, 20_000_000),
}

WIDE = ["float32"] * 5 + ["float64"] * 2
FLOATS = [*WIDE, *WIDE, "float16", "bfloat16", "bfloat16"]
INTEGERS = ["int32", "int64"]
NUMBERS = [*FLOATS, *INTEGERS, *INTEGERS]


@dataclass(frozen=True)
class Operand:
    dtype: str
    shape: tuple[int, ...]
    low: float = -1
    high: float = 1
    stored_axes: tuple[int, ...] = ()
    """From the outermost in memory. Empty if it is row-major."""
    is_dominant: bool = False
    """Whether the diagonal outweighs the rest of each matrix."""

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def order(self) -> list[int]:
        """The permutation that turns the stored array into the operand."""
        return np.argsort(self.stored_axes or range(len(self.shape))).tolist()

    def stored(self, rng: np.random.Generator) -> np.ndarray:
        """Sixteen-bit floats come as float32."""
        values = rng.random(self.shape, np.float32) * (self.high - self.low) + self.low
        if self.is_dominant:
            values += self.shape[-1] * np.eye(self.shape[-1], dtype=np.float32)
        values = values if self.is_float else values > 0 if self.dtype == "bool" else np.floor(values)
        values = np.transpose(values, self.stored_axes or None) if self.stored_axes else values
        return np.array(values, "float32" if self.dtype.endswith("float16") else self.dtype, order="C")

    def __str__(self) -> str:
        is_last = len(self.shape) > 2 and self.stored_axes[-1:] == (1,) and self.stored_axes[1] == 2
        layout = "" if not self.stored_axes else " channels-last" if is_last else " transposed"
        return f"{self.dtype} {'×'.join(map(str, self.shape))}{layout}"


@dataclass(frozen=True)
class Call:
    """One expression for each side, in the operands `a` to `f`. A peer that lacks the operation has none."""

    java: str
    torch: str
    numpy: str
    operands: Sequence[Operand]
    has_gradient: bool = True
    is_checked: bool = True
    """False where results may rightly differ, as random ones and the signs of factors do."""


class Draw(random.Random):
    def __init__(self, seed: str, size: str) -> None:
        super().__init__(seed)
        self.size, self.count = size, self.between(*SIZES[size])

    def between(self, low: float, high: float) -> int:
        """Evenly on a logarithmic scale."""
        return round(math.exp(self.uniform(math.log(low), math.log(max(low, high)))))

    def by_size(self, tiny: T, cached: T, large: T) -> T:
        return {"tiny": tiny, "cached": cached, "large": large, "huge": large}[self.size]

    def on_gpu(self, own: T, usual: T) -> T:
        return own if self.size == "huge" else usual

    @property
    def device(self) -> str:
        """For a call of PyTorch's that has no operand. On the CPU, naming one would only cost it time."""
        return self.on_gpu(", device='cuda'", "")

    def width(self, low: float, high: float) -> int:
        """Half of all widths are multiples of 16, as those of layers are."""
        width = self.between(low, high)
        return width // 16 * 16 if width >= 32 and self.random() < 0.5 else width

    def rows(self) -> tuple[int, int]:
        """With a short last axis, or a long one."""
        last = self.between(2, 16) if self.random() < 0.35 else self.width(24, min(self.count / 2, 8192))
        return max(2, self.count // last), last

    def images(self, count: int | None = None) -> tuple[int, int, int, int]:
        count = count or self.count
        channels = self.width(*self.by_size((2, 4), (3, 64), (16, 256)))
        batch = self.between(1, self.by_size(1, 4, 16))
        side = max(4, round(math.sqrt(count / channels / batch)))
        return batch, channels, side, side + self.choice([0, 0, 3])

    def shape(self) -> tuple[int, ...]:
        return self.choice([lambda: (self.count,), self.rows, self.rows, self.images])()

    def laid_out(self, x: Operand) -> Operand:
        """Dense, or else transposed or channels-last."""
        if len(x.shape) < 2 or self.random() < 0.7:
            return x
        last = len(x.shape) - 1
        return replace(x, stored_axes=(0, 2, 3, 1) if last == 3 else (*range(last - 1), last, last - 1))

    def array(
        self, dtypes: Sequence[str] = FLOATS, shape: Sequence[int] = (), low: float = -1, high: float = 1
    ) -> Operand:
        dtype = self.choice(dtypes)
        if dtype in INTEGERS:
            low, high = (1 if low > 0 else 1000 * low), 1000 * high
        return self.laid_out(Operand(dtype, tuple(shape or self.shape()), low, high))

    def partner(self, x: Operand) -> Operand:
        """Of the same shape, or one that broadcasts to it."""
        kind = self.random()
        if kind < 0.6 or len(x.shape) < 2:
            return x if self.random() < 0.8 else replace(x, stored_axes=())
        channels = (x.shape[1], 1, 1) if len(x.shape) == 4 else (x.shape[0], 1)
        return replace(x, shape=x.shape[-1:] if kind < 0.8 else channels, stored_axes=())

    def axis(self, x: Operand) -> int:
        return self.choice([len(x.shape) - 1, self.randrange(len(x.shape))])
