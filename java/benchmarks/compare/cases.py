"""What is timed.

A task is an operation and its operands. An operand is `kind:shape`, and `:T` after it asks for a transposed
view. `peers/serve.py` and `Operands.java` make the same values from that.
An operation may end in `/precision`.
"""

from dataclasses import dataclass, replace

from .sides import WARM_UP_SECONDS

LIBRARIES = ("NumPy", "PyTorch", "JAX", "ONNX Runtime", "DJL PyTorch")


@dataclass(frozen=True)
class Case:
    title: str
    task: str
    limit: str = ""
    """The machine's task that bounds this one: `arithmetic <flops>` or `read <bytes>`."""
    peers: tuple[str, ...] = LIBRARIES
    baseline: str = ""
    """Another task for Corten, to compare with."""
    warm_up: float = WARM_UP_SECONDS
    tolerance: float = 1e-3
    """How far the peers' results may be from Corten's, as a share of the largest."""


def read(elements: int) -> str:
    return f"read {4 * elements}"


def product(m: int, k: int, n: int) -> str:
    return f"arithmetic {2 * m * k * n}"


K, M = 1 << 10, 1 << 20

KERNELS = [
    # The first case also warms up the JVM.
    Case("add, 16 elements", "add f32:16 f32:16", warm_up=4),
    Case("add, 64K", f"add f32:{64 * K} f32:{64 * K}", read(3 * 64 * K)),
    Case("add, 16M", f"add f32:{16 * M} f32:{16 * M}", read(3 * 16 * M)),
    Case("(1024,1024) + row", "add f32:1024x1024 f32:1024", read(2 * M)),
    Case("exp, 1M", f"exp f32:{M}", read(2 * M)),
    Case("gelu, 1M", f"gelu f32:{M}", read(2 * M)),
    Case("softmax (1024,1024)", "softmax f32:1024x1024", read(2 * M)),
    Case("layer norm (2048,384)", "layerNorm f32:2048x384 f32:384 f32:384", read(2 * 2048 * 384)),
    Case("sum, 16M", f"sum f32:{16 * M}", read(16 * M)),
    Case("sum axis 0 (2048,2048)", "sumColumns f32:2048x2048", read(4 * M)),
    Case("argMax rows (1024,1024)", "argMax f32:1024x1024", read(M)),
    Case("transpose and copy 2048²", "transpose f32:2048x2048", read(8 * M)),
    Case("matmul 64²", "matmul f32:64x64 f32:64x64", product(64, 64, 64)),
    Case("matmul 256²", "matmul f32:256x256 f32:256x256", product(256, 256, 256)),
    Case("matmul 1024²", "matmul f32:1024x1024 f32:1024x1024", product(K, K, K)),
    Case("(128,384)×(384,1536)", "matmul f32:128x384 f32:384x1536", product(128, 384, 1536)),
    Case("(1,4096)×(4096,4096)", "matmul f32:1x4096 f32:4096x4096", read(16 * M)),
    Case("96 × (128,32)×(32,128)", "matmul f32:96x128x32 f32:96x32x128", product(96 * 128, 32, 128)),
    Case("top 10 of (64,100000)", "top10 f32:64x100000", read(6_400_000)),
    Case("sort, 1M", f"sort f32:{M}"),
    Case("argSort, 1M", f"argSort f32:{M}"),
    Case("cumSum, 4M", f"cumSum f32:{4 * M}", read(8 * M)),
    Case("conv 3×3, 64→64, 56×56", "conv f32:1x64x56x56 f32:64x64x3x3"),
]

NEIGHBOURS = [
    Case("add, 65,531", "add f32:65531 f32:65531"),
    Case("add, 64K float64", f"add f64:{64 * K} f64:{64 * K}"),
    Case("add, 64K int32", f"add i32:{64 * K} i32:{64 * K}"),
    Case("(1021,1027) + row", "add f32:1021x1027 f32:1027"),
    Case("(1024,1024) + column", "add f32:1024x1024 f32:1024x1"),
    Case("(1024,1024) + transposed", "add f32:1024x1024 f32:1024x1024:T"),
    Case("exp, 1M float64", f"exp f64:{M}"),
    Case("exp, transposed (1024,1024)", "exp f32:1024x1024:T"),
    Case("gelu, 1M float64", f"gelu f64:{M}"),
    Case("softmax (1021,1027)", "softmax f32:1021x1027"),
    Case("softmax (1024,1024) float64", "softmax f64:1024x1024"),
    Case("softmax, transposed (1024,1024)", "softmax f32:1024x1024:T"),
    Case("layer norm (2047,385)", "layerNorm f32:2047x385 f32:385 f32:385"),
    Case("sum, 16M int32", f"sum i32:{16 * M}"),
    Case("sum axis 0 (2047,2049) float64", "sumColumns f64:2047x2049"),
    Case("argMax rows (1021,1027) int32", "argMax i32:1021x1027"),
    Case("argMax rows, transposed (1024,1024)", "argMax f32:1024x1024:T"),
    Case("transpose and copy (2047,2049)", "transpose f32:2047x2049"),
    Case("matmul 65²", "matmul f32:65x65 f32:65x65"),
    Case("matmul 1023²", "matmul f32:1023x1023 f32:1023x1023"),
    Case("matmul 256², left transposed", "matmul f32:256x256:T f32:256x256"),
    Case("matmul 256², right transposed", "matmul f32:256x256 f32:256x256:T"),
    Case("matmul 512² float64", "matmul f64:512x512 f64:512x512"),
    Case("matmul 256² int32", "matmul i32:256x256 i32:256x256"),
    Case("sort, 1M float64", f"sort f64:{M}"),
    Case("sort, 1M int32", f"sort i32:{M}"),
    Case("sort rows (1021,1027)", "sort f32:1021x1027"),
    Case("argSort, 1M float64", f"argSort f64:{M}"),
    Case("cumSum, 4M float64", f"cumSum f64:{4 * M}"),
    Case("conv 3×3, 63→65, 55×57", "conv f32:1x63x55x57 f32:65x63x3x3"),
    Case("conv 5×5, 32→32, 8×28×28", "conv f32:8x32x28x28 f32:32x32x5x5"),
    Case("conv 1×1, 256→64, 56×56", "conv f32:1x256x56x56 f32:64x256x1x1"),
]

TENFOLD = [
    Case("add, 160M", f"add f32:{160 * M} f32:{160 * M}", baseline=KERNELS[2].task),
    Case("softmax (10240,1024)", "softmax f32:10240x1024", baseline=KERNELS[6].task),
    Case("sum, 160M", f"sum f32:{160 * M}", baseline=KERNELS[8].task),
    Case("(10240,1024)×1024²", "matmul f32:10240x1024 f32:1024x1024", baseline=KERNELS[14].task),
    Case("top 10 of (64,1000000)", "top10 f32:64x1000000", baseline=KERNELS[18].task),
    Case("sort, 10M", f"sort f32:{10 * M}", baseline=KERNELS[19].task),
    Case("cumSum, 40M", f"cumSum f32:{40 * M}", baseline=KERNELS[21].task),
    Case("conv, batch of 10", "conv f32:10x64x56x56 f32:64x64x3x3", baseline=KERNELS[22].task),
]

ONNX, TORCH = ("ONNX Runtime",), ("PyTorch", "DJL PyTorch")
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
IMAGES = "f32:8x3x224x224 labels:8"
MINILM = "ids:32x128 ones:32x128"
BATCH = f"miniLm {MINILM}"
CHAIN = f"f32:{4 * M} f32:{4 * M}"
PERCEPTRON = "f32:16x32 f32:32 f32:256x16 f32:256"

PROGRAMS = [
    Case("add and close, 16 elements", KERNELS[0].task, peers=("NumPy",)),
    Case("the same on two threads", "addOnTwoThreads f32:16", peers=(), baseline=KERNELS[0].task),
    Case("MiniLM, 32 × 128 tokens", BATCH, peers=ONNX),
    Case("MiniLM, 1 × 16 tokens", "miniLm ids:1x16 ones:1x16", peers=ONNX),
    Case("MiniLM, 32 × 128, 40% real", "miniLm ids:32x128 ragged:32x128", peers=ONNX),
    Case("training step, perceptron", "trainPerceptron f32:64x784 labels:64", peers=TORCH),
    Case("training step, convolutions", "trainConvolutions f32:32x3x32x32 labels:32", peers=TORCH),
    Case("training step, ResNet-18", f"trainResNet {IMAGES}", peers=TORCH[:1]),
    Case("training step, MobileNetV2", f"trainMobileNet {IMAGES}", peers=TORCH[:1]),
    Case("training step, MiniLM", "trainMiniLm ids:16x128 labels:16", peers=TORCH[:1]),
    Case("compiled chain, 4M", f"chain {CHAIN}", peers=("JAX",)),
    Case("compiled chain, 4M, to eager", f"chain {CHAIN}", peers=(), baseline=f"eagerChain {CHAIN}"),
    Case(
        "vmap of grad, to a loop",
        f"mappedGradients {PERCEPTRON}",
        peers=(),
        baseline=f"loopedGradients {PERCEPTRON}",
    ),
]

# Long enough for the JIT compiler to finish with a whole model.
PROGRAMS = [replace(case, warm_up=6) for case in PROGRAMS]

LOW_PRECISION = [
    Case(
        "MiniLM in bfloat16, to float32",
        f"miniLm/bfloat16 {MINILM}",
        peers=ONNX,
        warm_up=4,
        tolerance=0.05,
    ),
    Case("MiniLM in int8, to int8", f"miniLm/int8 {MINILM}", peers=ONNX, warm_up=4, tolerance=0.4),
    Case(
        "4-bit (1,4096)×(4096,4096), to float32",
        "fourBitMatmul f32:1x4096 f32:4096x4096",
        peers=(),
        baseline=KERNELS[16].task,
    ),
    Case(
        "bfloat16 matmul 1024²",
        "bfloat16Matmul f32:1024x1024 f32:1024x1024",
        peers=("PyTorch",),
        tolerance=0.01,
    ),
]

PRECISIONS = ["bfloat16", "float16", "int8", "q8", "q4"]

ROWS = "f32:384x1000000:T"

BOUNDED = [
    Case("matmul 2048²", "matmul f32:2048x2048 f32:2048x2048", product(2 * K, 2 * K, 2 * K), ()),
    Case("matMulTopK, 1 query", f"matMulTop10 f32:1x384 {ROWS}", read(384 * 10**6), ()),
    Case("matMulTopK, 256 queries", f"matMulTop10 f32:256x384 {ROWS}", product(256, 384, 10**6), ()),
]

NETWORKS_FOLDER = "target/onnx/networks"
NETWORKS = ["minilm", "minilm-quantized", "resnet50", "mobilenetv3", "vit", "detr", "whisper-encoder"]
NETWORKS += ["whisper-decoder", "gpt2", "piper", "forest", "boosting"]


def network(name: str, run: int) -> Case:
    """`tests/generate/graphs/networks.py` writes the model and the inputs of its runs."""
    task, tolerance = f"network {NETWORKS_FOLDER}/{name} {run}", 0.4 if "quantized" in name else 2e-3
    return Case(f"{name}, batch {[1, 8][run]}", task, peers=ONNX, warm_up=2, tolerance=tolerance)


def loading(name: str) -> Case:
    return Case(name, f"loadNetwork {NETWORKS_FOLDER}/{name}", peers=ONNX)


WORKING_SETS = [64 * K, 768 * K, 4 * M, 16 * M, 64 * M, 1024 * M]

BRAIN = ("BrainPy",)

EVENTS = [
    *(
        Case(f"100,000², {law} weights", f"{law}Events f32:100000", peers=BRAIN, tolerance=0.02)
        for law in ("constant", "uniform", "normal")
    ),
    Case("1 s of 4,000 neurons", "balancedNetwork f32:4000", peers=BRAIN, warm_up=4, tolerance=0.15),
]
