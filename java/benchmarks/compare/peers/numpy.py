import numpy as np
from scipy import special

from .serve import Operand, Task, serve


def layer_norm(x: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(-1, keepdims=True) + 1e-5) * scale + shift


def top10(x: np.ndarray) -> np.ndarray:
    return np.sort(np.take_along_axis(x, np.argpartition(x, -10)[:, -10:], -1))[:, ::-1]


EXPRESSIONS = {
    "add": "a + b",
    "exp": "np.exp(a)",
    "gelu": "a * special.ndtr(a)",
    "softmax": "special.softmax(a, -1)",
    "layerNorm": "layer_norm(a, b, c)",
    "sum": "a.sum()",
    "sumColumns": "a.sum(0)",
    "argMax": "a.argmax(-1)",
    "transpose": "a.T.copy()",
    "matmul": "a @ b",
    "top10": "top10(a)",
    "sort": "np.sort(a)",
    "argSort": "a.argsort()",
    "cumSum": "a.cumsum()",
}


def prepare(operation: str, operands: list[Operand]) -> Task | None:
    arrays = [each.stored.T if each.is_transposed else each.stored for each in operands]
    names = {"np": np, "special": special, "layer_norm": layer_norm, "top10": top10}
    names |= zip("abc", arrays, strict=False)
    return Task(EXPRESSIONS[operation], names) if operation in EXPRESSIONS else None


serve(f"NumPy {np.__version__}", prepare)
