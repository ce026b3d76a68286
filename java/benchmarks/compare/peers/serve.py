"""A peer's side of the commands in `sides.py`."""

import gc
import math
import os
import sys
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Some peers count physical cores, and would get fewer threads than the others.
THREADS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
BLOCK = 1 << 20
SAMPLES = 64
# A prime, so that samples fall in different rows and columns.
SPACING = 1_000_003


@dataclass
class Operand:
    stored: np.ndarray
    is_transposed: bool


@dataclass
class Task:
    """A statement, so that the smallest cases do not pay for a function call."""

    expression: str
    names: dict[str, Any]
    checked: Callable[[Any], Any] | None = lambda result: result
    seconds: Callable[[int], float] | None = None
    """For a peer that times a number of calls itself."""


def hashed(seed: int, start: int, stop: int) -> np.ndarray:
    """24 well-mixed bits for each position."""
    x = (np.arange(start, stop, dtype=np.uint64) + np.uint64(seed << 40)) * np.uint64(0x9E3779B97F4A7C15)
    return ((x ^ x >> np.uint64(32)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(40)).astype(np.int32)


KINDS: dict[str, tuple[type, Callable[[np.ndarray], Any]]] = {
    "f32": (np.float32, lambda bits: bits / 2**23 - 1),
    "f64": (np.float64, lambda bits: bits / 2**23 - 1),
    "i32": (np.int32, lambda bits: (bits >> 8) - 2**15),
    "ids": (np.int64, lambda bits: 1000 + bits % 29000),
    "labels": (np.int64, lambda bits: bits % 10),
    "ones": (np.int64, lambda _: 1),
}


def operand(seed: int, text: str) -> Operand:
    kind, sizes, *flags = text.split(":")
    shape = [int(size) for size in sizes.split("x")][:: -1 if flags else 1]
    if kind == "ragged":
        lengths = [shape[1] if row == 0 else 8 + row * 37 % 83 for row in range(shape[0])]
        return Operand(np.greater.outer(lengths, np.arange(shape[1])).astype(np.int64), False)
    dtype, convert = KINDS[kind]
    values = np.empty(math.prod(shape), dtype)
    for start in range(0, values.size, BLOCK):
        values[start : start + BLOCK] = convert(hashed(seed, start, min(start + BLOCK, values.size)))
    return Operand(values.reshape(shape), bool(flags))


def samples(result: Any) -> list[float]:
    values = np.asarray(result)
    return [float(values.flat[at * SPACING % values.size]) for at in range(SAMPLES if values.size else 0)]


def serve(description: str, prepare: Callable[[str, list[Operand]], Task | None]) -> None:
    """For tasks that are an operation and its operands."""
    serve_tasks(
        description, lambda name, *texts: prepare(name, [operand(*each) for each in enumerate(texts)])
    )


def serve_tasks(description: str, prepare: Callable[..., Task | None]) -> None:
    """`prepare` gets the words of a task."""
    print(description, flush=True)
    timers: list[Callable[[int], float]] = []

    def add(*words: str) -> list[float] | str:
        task = prepare(*words)
        if task is None:
            return "none"
        timers.append(task.seconds or timeit.Timer(task.expression, globals=task.names).timeit)
        result = eval(task.expression, task.names)
        return samples(task.checked(result)) if task.checked else []

    for line in sys.stdin:
        match line.split():
            case ["prepare", *task]:
                print(add(*task), flush=True)
            case ["run", number, calls]:
                print(timers[int(number)](int(calls)), flush=True)
            case ["clear"]:
                timers.clear()
                print(gc.collect(0), flush=True)
