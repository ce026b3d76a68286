"""Turns a description of a call into cases: one per dtype, per shape, and with a broadcast input.

A reference gets floats as float64 and other dtypes as they are. Its result is converted to the dtype that
docs/operations.md promises.
"""

import gzip
import json
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (gives NumPy bfloat16)
import numpy as np

warnings.simplefilter("ignore")

SIGNED = ["int32", "int8", "int16", "int64"]
INTEGERS = [*SIGNED, "uint8", "uint16", "uint32", "uint64"]
FLOATS = ["float32", "float64", "float16", "bfloat16"]
INEXACT = [*FLOATS, "complex64"]
REAL = FLOATS + INTEGERS
NUMBERS = [*REAL, "complex64"]
ORDERED = [*REAL, "bool"]
ALL = [*NUMBERS, "bool"]

# Rank 0, empty, and lengths around the vector widths.
SHAPES = [(2, 5), (), (0, 3), (1,), (15,), (17,), (33,)]
CUBES = [(2, 3, 4), (1, 1, 1), (3, 1, 17), (2, 33, 1), (0, 3, 4)]


def same(dtype: str) -> str:
    return dtype


def inexact(dtype: str) -> str:
    return dtype if dtype in INEXACT else "float32"


def accumulated(dtype: str) -> str:
    return dtype if dtype in [*INEXACT, "uint64"] else "int64"


def magnitude(dtype: str) -> str:
    return "float32" if dtype == "complex64" else inexact(dtype)


Rule = Callable[[str], str] | str


@dataclass
class X:
    """An input of the case's shape and dtype unless it has its own. Its values are multiples of a quarter."""

    shape: tuple[int, ...] | None = None
    low: float = -4
    high: float = 4
    dtype: str | None = None
    nonzero: bool = False
    special: bool = False
    adjust: Callable[[np.ndarray], np.ndarray] | None = None

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], dtype: str) -> np.ndarray:
        def part() -> np.ndarray:
            return rng.integers(4 * self.low, 4 * self.high, shape, endpoint=True) / 4

        values = np.array(part() + 1j * part() if dtype == "complex64" else part())
        if dtype not in INEXACT:
            values = values > 0 if dtype == "bool" else np.trunc(abs(values) if dtype[0] == "u" else values)
        if self.nonzero:
            values = np.where(values == 0, 1, values)
        if self.special and dtype in FLOATS and values.size > 8:
            values.flat[rng.choice(values.size, 3, replace=False)] = np.nan, np.inf, -np.inf
        return np.asarray(self.adjust(values) if self.adjust else values).astype(dtype)


@dataclass
class Index:
    """An NDIndex, which a reference gets as NumPy's. Each {} takes the next array."""

    text: str
    arrays: Sequence[np.ndarray] = ()

    def in_numpy(self) -> Any:
        source = self.text.replace("null", "None").format(*(f"a[{at}]" for at in range(len(self.arrays))))
        return eval(f"s[{source}]", {"s": np.s_, "a": self.arrays})


class Options(dict):
    """The `with` methods to call on a class's DEFAULT, and their arguments."""


MANAGER = "manager"
arrays: dict[str, int] = {}
cases: list[str] = []


def encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        is_broadcast = value.ndim > 0 and value.shape[0] > 1 and value.strides[0] == 0 and value.size > 0
        stored = value[0] if is_broadcast else value
        line = json.dumps([value.dtype.name, stored.shape, stored.tobytes().hex()])
        return {"array": arrays.setdefault(line, len(arrays))} | (
            {"shape": value.shape} if is_broadcast else {}
        )
    if isinstance(value, Index):
        return {"index": value.text, "arrays": encode(value.arrays)}
    if isinstance(value, Options):
        return {"options": {name: encode(arguments) for name, arguments in value.items()}}
    return [encode(each) for each in value] if isinstance(value, list | tuple) else value


def each_input(value: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(value, Options):
        return Options({name: each_input(arguments, convert) for name, arguments in value.items()})
    return (
        type(value)(each_input(each, convert) for each in value)
        if isinstance(value, list | tuple)
        else convert(value)
    )


def widened(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        name = value.dtype.name
        return value.astype("float64" if name in FLOATS else "complex128" if name == "complex64" else name)
    return value.in_numpy() if isinstance(value, Index) else value


def case(
    method: str,
    reference: Callable[..., Any],
    *arguments: Any,
    dtypes: Sequence[str] = ALL,
    shapes: Sequence[tuple[int, ...]] = ((),),
    gives: Rule | list[Rule] = same,
    unsigned: bool = False,
) -> None:
    """Adds calls of a method such as "Ops.tril", whose receiver is the first argument.

    `unsigned` compares sizes only, for factors whose signs are free.
    """
    rng = np.random.default_rng(zlib.crc32(method.encode()))
    variants = [(dtype, shapes[0], False) for dtype in dtypes] + [
        (dtypes[0], shape, False) for shape in shapes[1:]
    ]
    for dtype, shape, broadcast in dict.fromkeys([*variants, (dtypes[0], shapes[0], True)]):

        def draw(
            value: Any, dtype: str = dtype, shape: tuple[int, ...] = shape, broadcast: bool = broadcast
        ) -> Any:
            if not isinstance(value, X):
                return dtype if value is same else value
            own = shape if value.shape is None else value.shape
            if broadcast and own and not value.adjust and not unsigned:
                return np.broadcast_to(value.draw(rng, own[1:], value.dtype or dtype), own)
            return value.draw(rng, own, value.dtype or dtype)

        inputs = each_input(arguments, draw)
        try:
            result = reference(*each_input(inputs, widened))
        except Exception as error:
            raise RuntimeError(f"the reference of {method} failed on {dtype} {shape}") from error
        if not isinstance(result, str | bool):
            results = list(result) if isinstance(result, list | tuple) else [result]
            rules = gives if isinstance(gives, list) else [gives] * len(results)
            result = [
                np.array(each).astype(rule if isinstance(rule, str) else rule(dtype))
                for each, rule in zip(results, rules, strict=True)
            ]
        cases.append(json.dumps([method, encode(inputs), encode(result), unsigned]))


def write(path: Path) -> None:
    """The first line counts the arrays. They follow, and then the cases."""
    lines = [str(len(arrays)), *arrays, *dict.fromkeys(cases)]
    path.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
    print(len(lines) - len(arrays) - 1, "cases")
