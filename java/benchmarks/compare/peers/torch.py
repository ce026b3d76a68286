import torch
from torch import nn
from torch.nn import functional

from .networks import TRAINED
from .serve import THREADS, Operand, Task, serve

EXPRESSIONS = {
    "add": "a + b",
    "exp": "a.exp()",
    "gelu": "functional.gelu(a)",
    "softmax": "a.softmax(-1)",
    "layerNorm": "functional.layer_norm(a, b.shape, b, c)",
    "sum": "a.sum()",
    "sumColumns": "a.sum(0)",
    "argMax": "a.argmax(-1)",
    "transpose": "a.T.contiguous()",
    "matmul": "a @ b",
    "top10": "a.topk(10).values",
    "sort": "a.sort().values",
    "argSort": "a.argsort()",
    "cumSum": "a.cumsum(0)",
    "conv": "functional.conv2d(a, b, padding='same')",
}


def training(model: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> Task:
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    def step() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return Task("step()", {"step": step}, None)


def prepare(operation: str, operands: list[Operand]) -> Task | None:
    stored = [torch.tensor(each.stored) for each in operands]
    arrays = [x.T if each.is_transposed else x for x, each in zip(stored, operands, strict=True)]
    if model := TRAINED.get(operation):
        return training(model(), *arrays)
    if operation == "bfloat16Matmul":
        return Task("a @ b", {"a": arrays[0].bfloat16(), "b": arrays[1].bfloat16()}, torch.Tensor.float)
    names = {"functional": functional} | dict(zip("abc", arrays, strict=False))
    return Task(EXPRESSIONS[operation], names) if operation in EXPRESSIONS else None


torch.set_num_threads(THREADS)
serve(f"PyTorch {torch.__version__.split('+')[0]}", prepare)
