"""The operations, by family. Each row draws a call."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from .drawing import Call, Draw

Row = Callable[[Draw], Call]
ROWS: dict[str, tuple[str, Row]] = {}


def row(family: str, name: str = "") -> Callable[[Row], Row]:
    def add(draw: Row) -> Row:
        ROWS[name or draw.__name__] = family, draw
        return draw

    return add


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    size: str
    call: Call
    is_backward: bool

    @staticmethod
    def drawn(seed: int, name: str, size: str) -> "Case":
        """The same whichever other cases are drawn."""
        (family, draw_call), draw = ROWS[name], Draw(f"{seed} {name} {size}", size)
        call = draw_call(draw)
        can_go_back = call.has_gradient and bool(call.torch) and call.operands[0].is_float
        return Case(family, name, size, call, can_go_back and draw.random() < 0.25)

    @property
    def is_wanted(self) -> bool:
        return bool(re.search(os.environ.get("CASES", ""), f"{self.family}: {self.name} {self.size}", re.I))

    def store_operands(self, seed: Sequence[int], file: Path) -> None:
        rng = np.random.default_rng(seed)
        save_file({str(at): each.stored(rng) for at, each in enumerate(self.call.operands)}, file)

    def __str__(self) -> str:
        operands = ", ".join(map(str, self.call.operands))
        return f"{'backward of ' * self.is_backward}`{self.call.java}` on {operands}"


def cases(seed: int, sizes: Sequence[str]) -> list[Case]:
    return [Case.drawn(seed, name, size) for name in ROWS for size in sizes]
