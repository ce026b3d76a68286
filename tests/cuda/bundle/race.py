"""Times Corten beside PyTorch on one GPU. The arguments are the command that starts Java.

With TRIAL=1 the sizes are tiny and PyTorch stays on the CPU, which only shows that this script works.
"""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable

import torch
from compare.peers.networks import mobile_net_v2, res_net_18
from torch.nn import functional

IS_TRIAL = os.environ.get("TRIAL") == "1"
DEVICE = "cpu" if IS_TRIAL else "cuda"
SIZES = (32, 1 << 10, 2, 2, 8) if IS_TRIAL else (8192, 1 << 27, 32, 128, 224)
SIDE, LARGE, BATCH, TOKENS, IMAGE = SIZES
ROUNDS = 5
WARM_UP_SECONDS = 1

Work = Callable[[], object]


def seconds(work: Work, calls: int) -> float:
    """As GpuTimer.java does it."""

    def one_round() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        if not IS_TRIAL:
            torch.cuda.synchronize()
        return time.perf_counter() - start

    work()
    spent = 0.0
    while spent < WARM_UP_SECONDS:
        spent += one_round()
    return statistics.median(one_round() for _ in range(ROUNDS)) / calls


def chain(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return torch.maximum(0.5 * (((x * y + 1).tanh() * x - y).square() + 0.5).sqrt(), y)


class Encoder(torch.nn.Sequential):
    """Of MiniLM's size. In inference it takes PyTorch's own fused path."""

    def __init__(self) -> None:
        super().__init__()
        layer = torch.nn.TransformerEncoderLayer(384, 12, 1536, activation="gelu", batch_first=True)
        self.extend([torch.nn.Embedding(30522, 384), torch.nn.LayerNorm(384)])
        self.append(torch.nn.TransformerEncoder(layer, 6))


class FirstToken(torch.nn.Linear):
    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return super().forward(states[:, 0])


def forward(model: torch.nn.Module, inputs: torch.Tensor) -> Work:
    model.to(DEVICE).eval()
    return lambda: model(inputs)


@torch.inference_mode(False)
def training(make: Callable[[], torch.nn.Module], given: torch.Tensor) -> Work:
    model, inputs, labels = make().to(DEVICE), given.clone(), torch.randint(10, (BATCH,), device=DEVICE)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)

    @torch.inference_mode(False)
    @torch.enable_grad()
    def step() -> None:
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs), labels).backward()
        optimizer.step()

    return step


def networks() -> dict[str, tuple[Work, int]]:
    ids = torch.randint(30522, (BATCH, TOKENS), device=DEVICE)
    images = torch.rand(BATCH, 3, IMAGE, IMAGE, device=DEVICE)
    cases = {
        "encoder": forward(Encoder(), ids),
        "encoder on one query": forward(Encoder(), ids[:1, :16]),
        "bfloat16 encoder": forward(Encoder().bfloat16(), ids),
        "training the encoder": training(lambda: Encoder().append(FirstToken(384, 10)), ids),
    }
    for name, make in {"ResNet-18": res_net_18, "MobileNetV2": mobile_net_v2}.items():
        cases |= {name: forward(make(), images), f"training {name}": training(make, images)}
    return {name: (work, 0) for name, work in cases.items()}


def convolution(channels: int, filters: int, size: int, stride: int, groups: int, side: int) -> Work:
    images = torch.rand(BATCH, channels, side, side, device=DEVICE)
    weights = torch.rand(filters, channels // groups, size, size, device=DEVICE)
    return lambda: functional.conv2d(images, weights, stride=stride, padding=size // 2, groups=groups)


def layers(x: torch.Tensor) -> dict[str, tuple[Work, int]]:
    rows, scale = x.view(-1, SIDE // 8), x[: SIDE // 8]
    square = torch.rand(SIDE // 2, SIDE // 2, device=DEVICE)
    ids = torch.randint(len(rows), (len(rows),), device=DEVICE)
    heads = torch.rand(4, 16, SIDE // 4, 64, device=DEVICE, dtype=torch.bfloat16)
    long_rows, long_scale = x.view(-1, SIDE * 4), x[: SIDE * 4]
    return {
        "float32 matmul": (lambda: square @ square, 0),
        "softmax": (lambda: rows.softmax(1), 2),
        "layer norm": (lambda: functional.layer_norm(rows, scale.shape, scale, scale), 2),
        "softmax of long rows": (lambda: long_rows.softmax(1), 2),
        "layer norm of long rows": (
            lambda: functional.layer_norm(long_rows, long_scale.shape, long_scale, long_scale),
            2,
        ),
        "column sums": (lambda: rows.sum(0), 1),
        "broadcast add": (lambda: rows + scale, 2),
        "lookup of rows": (lambda: functional.embedding(ids, rows), 2),
        "bfloat16 attention": (
            lambda: functional.scaled_dot_product_attention(heads, heads, heads, is_causal=True),
            0,
        ),
        "3x3 convolution": (convolution(64, 64, 3, 1, 1, 57), 0),
        "deep 3x3 convolution": (convolution(256, 256, 3, 1, 1, 14), 0),
        "strided 7x7 convolution": (convolution(3, 64, 7, 2, 1, 224), 0),
        "1x1 convolution": (convolution(64, 256, 1, 1, 1, 56), 0),
        "grouped convolution": (convolution(256, 256, 3, 1, 32, 28), 0),
        "depthwise convolution": (convolution(144, 144, 3, 1, 144, 56), 0),
    }


@torch.inference_mode()
def main() -> None:
    command = [*sys.argv[1:], "dev.corten.benchmarks.GpuTimer", *map(str, SIZES)]
    timer = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    matrix = torch.rand(SIDE, SIDE, device=DEVICE, dtype=torch.bfloat16)
    x, y = torch.rand(LARGE, device=DEVICE), torch.rand(LARGE, device=DEVICE)
    small, middling = x[:16], [x[: LARGE // 32], y[: LARGE // 32]]
    # By default PyTorch's convolutions round float32 to TF32.
    torch.backends.cudnn.allow_tf32 = False
    # Each case has its peer, and for a share of bandwidth the arrays that it moves.
    cases: dict[str, tuple[Work, int]] = {
        "bfloat16 matmul": (lambda: matrix @ matrix, 0),
        "large add": (lambda: x + y, 3),
        "large exp": (x.exp, 2),
        "large sum": (x.sum, 1),
        "small add": (lambda: small + small, 0),
        "compiled chain": (lambda: chain(*middling), 0),
        **networks(),
        **layers(x),
    }
    per_array = seconds(lambda: y.copy_(x), 20) / 2
    print(f"{'A trial' if IS_TRIAL else torch.cuda.get_device_name()}, PyTorch {torch.__version__}.\n")
    print("| Case | Corten, µs | PyTorch, µs | Speed-up | Of copy bandwidth |\n" + "|---" * 5 + "|")
    for name, calls, own in (line.split("\t") for line in timer.stdout.splitlines()):
        (work, arrays), ours = cases[name], float(own)
        theirs = seconds(work, int(calls))
        share = f"{arrays * per_array / ours:.0%}" if arrays else ""
        print(f"| {name} | {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.2f}× | {share} |")
    timer.check_returncode()


main()
