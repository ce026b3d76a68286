"""A peer's side. The arguments are its name, the seed, the operands' file and the device.

A task is a case's name and size.
"""

import sys
import timeit
import warnings
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from ..peers.serve import THREADS, Task, serve_tasks
from . import axes, elements, idioms, layers, rarer  # noqa: F401 (they fill the table)
from .table import Case

PEER, SEED, OPERANDS, DEVICE = sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4]


def stored(case: Case) -> list[np.ndarray]:
    arrays = load_file(OPERANDS)
    return [arrays[str(at)] for at in range(len(case.call.operands))]


def added_at(totals: np.ndarray, positions: np.ndarray, values: np.ndarray) -> np.ndarray:
    totals = totals.copy()
    np.add.at(totals, positions, values)
    return totals


def in_numpy(case: Case) -> Task | None:
    from scipy import special

    operands = case.call.operands
    if not case.call.numpy or case.is_backward or any(each.dtype == "bfloat16" for each in operands):
        return None
    arrays = [
        x.astype(each.dtype).transpose(each.order) for x, each in zip(stored(case), operands, strict=True)
    ]
    names = {"np": np, "special": special, "rng": np.random.default_rng(), "added_at": added_at}
    return Task(case.call.numpy, names | dict(zip("abcdef", arrays, strict=False)), np.real)


def in_torch(case: Case) -> Task | None:
    import torch

    if not case.call.torch:
        return None
    torch.set_num_threads(THREADS)
    # By default its convolutions round float32 to TF32.
    torch.backends.cudnn.allow_tf32 = False
    arrays = [
        torch.tensor(x).to(DEVICE, getattr(torch, each.dtype)).permute(each.order)
        for x, each in zip(stored(case), case.call.operands, strict=True)
    ]
    names: dict[str, Any] = {"torch": torch, "F": torch.nn.functional} | dict(
        zip("abcdef", arrays, strict=False)
    )
    expression = case.call.torch
    try:
        result = eval(expression, names)
    except NotImplementedError:
        return None
    if case.is_backward:
        names["wanted"] = [x.requires_grad_() for x in arrays[:3] if x.is_floating_point()]
        names["g"] = result if result.is_complex() else result.abs()
        expression = f"torch.autograd.grad({expression}, wanted, g)[0]"
    timer = timeit.Timer(expression, globals=names)
    wait = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    return Task(
        expression,
        names,
        lambda result: result.detach().real.double().cpu(),
        lambda calls: timer.timeit(calls) + timeit.timeit(wait, number=1),
    )


warnings.simplefilter("ignore")
serve_tasks(
    PEER, lambda name, size: (in_torch if PEER == "PyTorch" else in_numpy)(Case.drawn(SEED, name, size))
)
