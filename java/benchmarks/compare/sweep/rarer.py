"""Operations that programs need less often, and common ones on unusual operands."""

from collections.abc import Sequence
from dataclasses import replace

from .axes import PLAIN, UNSTABLE, positions
from .drawing import FLOATS, NUMBERS, WIDE, Draw, Operand
from .idioms import Operands, case, images, rows, sequences, tokens
from .layers import product, side


def vectors(dtypes: Sequence[str], count: int = 1, low: float = -1) -> Operands:
    return lambda draw: [draw.array(dtypes, [draw.count], low)] * count


def edges(count: int = 1) -> Operands:
    """Vectors as long as the side of a square."""
    return lambda draw: [draw.array(WIDE, [round(draw.count**0.5) + 1])] * count


def alike(draw: Draw) -> list[Operand]:
    return [Operand(draw.choice(WIDE), (draw.count,), 1, 1)] * 2


def picture(draw: Draw) -> list[Operand]:
    length = round((draw.count / 3) ** 0.5) + 2
    return [Operand(draw.choice(["uint8", "float32"]), (length, length + length // 3, 3), 0, 255)]


def volume(draw: Draw) -> list[Operand]:
    return [Operand("float32", (2, 8, *[max(2, round((draw.count / 16) ** (1 / 3)))] * 3))]


def tall(draw: Draw) -> list[Operand]:
    width = draw.between(2, draw.by_size(4, 64, 64))
    return [Operand(draw.choice(WIDE), (draw.count // width // 4 + width, width))]


def factors(draw: Draw) -> list[Operand]:
    dtype, (m, k, n) = draw.choice(WIDE), (side(draw) for _ in range(3))
    return [draw.array([dtype], shape) for shape in ((m, k), (k, n), (m, n))]


def pairs(draw: Draw) -> list[Operand]:
    a = draw.array(NUMBERS, draw.rows())
    return [a, *(positions([draw.count], bound) for bound in a.shape)]


def picked_tokens(draw: Draw) -> list[Operand]:
    a = tokens(draw)
    return [a, positions([*a.shape[:2], 1], a.shape[1])]


def sloped(draw: Draw) -> list[Operand]:
    a = draw.array(FLOATS, draw.images())
    return [a, Operand(a.dtype, (1,))]


def narrow_channels(draw: Draw) -> list[Operand]:
    a = draw.array(["bfloat16"], draw.images())
    return [a, *[Operand(a.dtype, a.shape[1:2], 0.5, 1)] * 4]


def filtered(window: tuple[int, int], dtype: str = "float32") -> Operands:
    def operands(draw: Draw) -> list[Operand]:
        a = draw.array([dtype], draw.images(draw.count // 4 + 1))
        return [a, Operand(dtype, (draw.width(8, 96), a.shape[1], *window))]

    return operands


def byte_pairs(draw: Draw) -> list[Operand]:
    a = Operand("uint8", draw.rows(), 1, 255)
    return [a, draw.choice([a, replace(a, shape=(1,))])]


case(
    "arrangement",
    "linspace",
    "Ops.linspace(a.getManager(), 0, 1, a.size(), true, a.getDataType())|"
    "torch.linspace(0, 1, len(a), dtype=a.dtype)|np.linspace(0, 1, len(a), dtype=a.dtype)",
    vectors(WIDE),
    **PLAIN,
)
case("arrangement", "diag", "Ops.diag(a, 0)|a.diag()|np.diag(a)", edges())
case(
    "arrangement",
    "meshgrid",
    "NDArrays.stack(Ops.meshgrid(new NDList(a, b), true, false), 2)|"
    "torch.stack(torch.meshgrid(a, b, indexing='ij'), 2)|np.stack(np.meshgrid(a, b, indexing='ij'), 2)",
    edges(2),
)
case(
    "arrangement",
    "rotate90",
    "a.rotate90(1, new int[] {2, 3}).flatten()|a.rot90(1, (2, 3)).flatten()|np.rot90(a, 1, (2, 3)).flatten()",
    images(),
)
case(
    "arrangement",
    "pad_with_edges",
    "Ops.pad(a, new long[][] {{0, 0}, {0, 0}, {1, 1}, {1, 1}}, PadMode.EDGE)|F.pad(a, [1] * 4, 'replicate')|",
    images(WIDE),
)
case("images", "flip_picture", "a.flip(1).flatten()|a.flip(1).flatten()|a[:, ::-1].flatten()", picture)
case("images", "swap_colours", "a.flip(2).flatten()|a.flip(2).flatten()|a[..., ::-1].flatten()", picture)

case(
    "logic",
    "allClose",
    "a.getManager().create(a.allClose(b))|torch.tensor(a.allclose(b))|np.array(np.allclose(a, b))",
    alike,
    **PLAIN,
)
case(
    "logic",
    "contentEquals",
    "a.getManager().create(a.contentEquals(b))|torch.tensor(a.equal(b))|np.array(np.array_equal(a, b))",
    alike,
    **PLAIN,
)
case("logic", "logicalNot", "a.logicalNot()|~a|~a", rows(["bool"]))
case("arithmetic", "divide_bytes", "Ops.floorDivide(a, b)|a // b|a // b", byte_pairs)
case("functions", "rpow", "NDArrays.pow(2, a)|2**a|2**a", rows())
case("activations", "prelu", "Prelu.prelu(a, b).head()|F.prelu(a, b)|", sloped)
for name in ("abs", "exp", "log", "sqrt"):
    case(
        "functions",
        f"complex_{name}",
        f"a.complex().{name}()|torch.view_as_complex(a).{name}()|",
        lambda draw: [Operand("float32", (draw.count, 2))],
        **PLAIN,
    )

case("reductions", "all", "Ops.all(a, new int[] {0}, false)|a.all(0)|a.all(0)", rows(["bool"]))
case(
    "reductions",
    "l1_norm",
    "a.norm(1, new int[] {1}, false)|torch.linalg.vector_norm(a, 1, 1)|np.linalg.norm(a, 1, 1)",
    rows(),
)
case(
    "order", "argPartition", "Ops.argPartition(a, 1, 1)||np.argpartition(a, 1, 1)", rows(NUMBERS), **UNSTABLE
)
case("indexing", "take_pairs", 'a.get("{}, {}", b, c)|a[b, c]|a[b, c]', pairs)
case(
    "indexing",
    "takeAlongAxis",
    "Ops.takeAlongAxis(a, b, 1)|a.take_along_dim(b, 1)|np.take_along_axis(a, b, 1)",
    picked_tokens,
)

product("narrow_matMul", lambda draw: [side(draw) for _ in range(3)], ["bfloat16"])
case("products", "addMm", "Ops.addMm(c, a, b, 0.5, 2)|torch.addmm(c, a, b, alpha=0.5, beta=2)|", factors)
case(
    "products",
    "tensorDot",
    "Ops.tensorDot(a, b, new int[] {0, 1}, new int[] {0, 1})|"
    "torch.tensordot(a, b, ([0, 1], [0, 1]))|np.tensordot(a, b, ([0, 1], [0, 1]))",
    sequences(WIDE, 2),
)
for name, window in {"conv1x7": (1, 7), "conv7x1": (7, 1)}.items():
    down, across = (each // 2 for each in window)
    case(
        "convolution",
        name,
        f"Conv2d.conv2d(a, b, null, new Shape(1, 1), new Shape({down}, {across})).head()|"
        f"F.conv2d(a, b, None, 1, ({down}, {across}))|",
        filtered(window),
    )
case(
    "convolution",
    "narrow_1x1",
    "Ops.conv2d(a, b, null, ConvolutionOptions.DEFAULT)|F.conv2d(a, b)|",
    filtered((1, 1), "bfloat16"),
)
case(
    "normalization",
    "narrow_batch_norm",
    "BatchNorm.batchNorm(a, d, e, b, c, 1, 0.9f, 1e-5f, true).head()|F.batch_norm(a, d, e, b, c, True)|",
    narrow_channels,
)
case(
    "pooling",
    "maxPool3d",
    "Pool.maxPool3d(a, new Shape(2, 2, 2), new Shape(2, 2, 2), new Shape(0, 0, 0), false)|"
    "F.max_pool3d(a, 2)|",
    volume,
)
case(
    "pooling",
    "lpPool",
    "Pool.lpPool2d(a, 2, new Shape(2, 2), new Shape(2, 2), new Shape(0, 0), false)|F.lp_pool2d(a, 2, 2)|",
    images(WIDE),
)
for name, java, peer in [("qr", "Ops.qr(a)", "qr(a)"), ("svd", "Ops.svd(a, false)", "svd(a, False)")]:
    texts = f"{java}.head()|torch.linalg.{peer}[0]|np.linalg.{peer}[0]"
    case("linear algebra", f"tall_{name}", texts, tall, **UNSTABLE)

for name, texts in {
    "truncatedNormal": "truncatedNormal(a.getShape())|torch.nn.init.trunc_normal_(torch.empty_like(a))|",
    "poisson": "samplePoisson(a.mul(20))|torch.poisson(a * 20)|rng.poisson(a * 20)",
    "gamma": "sampleGamma(a.mul(3), b)|torch._standard_gamma(a * 3) * b|rng.gamma(a * 3, b)",
}.items():
    case("random", name, f"a.getManager().{texts}", vectors(["float32"], 2, 0.1), **UNSTABLE)
