"""A few operations together, as programs write them: on slices, across broadcast axes, and in losses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from .axes import positions
from .drawing import FLOATS, NUMBERS, WIDE, Call, Draw, Operand
from .table import row

Operands = Callable[[Draw], Sequence[Operand]]
BYTES = ["uint8", "int8"]


def case(family: str, name: str, texts: str, operands: Operands, **flags: bool) -> None:
    """`texts` has the three expressions, between bars. Java's intermediates are closed with a scope."""
    java, torch, numpy = texts.split("|")
    scoped = f"SweepTimer.scoped(() -> {java})"
    row(family, name)(lambda draw: Call(scoped, torch, numpy, operands(draw), **flags))


idiom = partial(case, "idioms")


def rows(dtypes: Sequence[str] = FLOATS, count: int = 1, low: float = -1) -> Operands:
    return lambda draw: [draw.array(dtypes, draw.rows(), low)] * count


def images(dtypes: Sequence[str] = FLOATS, count: int = 1) -> Operands:
    return lambda draw: [draw.array(dtypes, draw.images())] * count


def tokens(draw: Draw, dtypes: Sequence[str] = FLOATS) -> Operand:
    """A batch of sequences, whose width has four heads of an even size."""
    width = 8 * draw.between(1, draw.by_size(2, 32, 96))
    batch = draw.between(1, draw.by_size(2, 8, 32))
    return Operand(draw.choice(dtypes), (batch, max(2, draw.count // batch // width), width))


def points(draw: Draw) -> list[Operand]:
    width = draw.choice([2, 3, 4, 16, 64])
    return [Operand(draw.choice(WIDE), (round(math.sqrt(draw.count / width)) + 1, width))] * 2


def labelled(draw: Draw) -> list[Operand]:
    scores = Operand(draw.choice(WIDE), draw.rows(), -4, 4)
    return [scores, positions([scores.shape[0], 1], scores.shape[1])]


def masked(draw: Draw) -> list[Operand]:
    a = tokens(draw)
    return [a, Operand("bool", (*a.shape[:2], 1))]


def pixels(draw: Draw) -> list[Operand]:
    side = round(math.sqrt(draw.count / 3)) + 2
    return [Operand("uint8", (side, side, 3), 0, 255), *[Operand("float32", (3,), 1, 2)] * 2]


def small_integers(draw: Draw) -> list[Operand]:
    return [draw.laid_out(Operand(draw.choice(BYTES), draw.rows(), 0, 60))] * 2


def scores(draw: Draw) -> list[Operand]:
    side = draw.width(2, math.sqrt(draw.count / 4))
    a = Operand(draw.choice(FLOATS), (max(1, draw.count // 4 // side**2), 4, side, side))
    return [a, Operand("bool", (a.shape[0], 1, 1, side), -0.2)]


def counted(draw: Draw) -> list[Operand]:
    bins = draw.between(2, draw.count)
    return [
        Operand("int64", (bins,), 0, 9),
        positions([draw.count], bins),
        Operand("int64", (draw.count,), 0, 9),
    ]


def sequences(dtypes: Sequence[str] = FLOATS, count: int = 1) -> Operands:
    return lambda draw: [tokens(draw, dtypes)] * count


PLAIN = {"has_gradient": False}
HEADS = "reshape(a.size(0), a.size(1), 4, -1)"
NUMPY_HEADS = "reshape(*a.shape[:2], 4, -1)"

idiom("every_other", 'a.get(":, ::2").mul(2)|a[:, ::2] * 2|a[:, ::2] * 2', rows(NUMBERS))
idiom("every_other_row", 'a.get("::2").exp()|a[::2].exp()|np.exp(a[::2])', rows())
idiom(
    "neighbours",
    'a.get(":, 1:").sub(a.get(":, :-1"))|a[:, 1:] - a[:, :-1]|a[:, 1:] - a[:, :-1]',
    rows(NUMBERS),
)
idiom("column", 'a.get(":, 1").sum()|a[:, 1].sum()|a[:, 1].sum()', rows(NUMBERS))
idiom("crop", 'a.get(":, :, 1:-1, 1:-1").mul(2)|a[:, :, 1:-1, 1:-1] * 2|a[:, :, 1:-1, 1:-1] * 2', images())
idiom("subsample", 'a.get(":, :, ::2, ::2").add(1)|a[:, :, ::2, ::2] + 1|a[:, :, ::2, ::2] + 1', images())
idiom("mirror", "a.flip(3).add(b)|a.flip(3) + b|a[..., ::-1] + b", images(count=2))
idiom("crop_sum", 'a.get(":, 1:").sum(new int[] {1})|a[:, 1:].sum(1)|a[:, 1:].sum(1)', rows())
idiom(
    "add_transposed",
    "a.add(b.transpose())|a + b.T|a + b.T",
    lambda draw: [Operand(draw.choice(NUMBERS), (round(draw.count**0.5),) * 2)] * 2,
)
idiom(
    "split_heads",
    f"a.{HEADS}.swapAxes(1, 2).flatten()|"
    f"a.{HEADS}.transpose(1, 2).flatten()|a.{NUMPY_HEADS}.swapaxes(1, 2).flatten()",
    sequences(),
)
idiom(
    "split_keys",
    f"a.{HEADS}.transpose(0, 2, 3, 1).flatten()|"
    f"a.{HEADS}.permute(0, 2, 3, 1).flatten()|a.{NUMPY_HEADS}.transpose(0, 2, 3, 1).flatten()",
    sequences(),
)
idiom(
    "reverse_axes", "a.transpose().flatten()|a.permute(3, 2, 1, 0).flatten()|a.T.flatten()", images(NUMBERS)
)
idiom(
    "to_pixels",
    "a.transpose(0, 2, 3, 1).flatten()|a.permute(0, 2, 3, 1).flatten()|a.transpose(0, 2, 3, 1).flatten()",
    lambda draw: [Operand(draw.choice([*FLOATS, "uint8"]), draw.images())],
)
idiom(
    "halves",
    "a.split(2, 2).get(0).mul(a.split(2, 2).get(1))|a.chunk(2, 2)[0] * a.chunk(2, 2)[1]|",
    sequences(),
)
idiom(
    "many_pieces",
    "NDArrays.stack(a.split(8, 2), 0)|torch.stack(a.chunk(8, 2))|np.stack(np.split(a, 8, 2))",
    sequences(NUMBERS),
)
idiom("add_positions", 'a.add(b.get("0"))|a + b[0]|a + b[0]', sequences(count=2))
idiom("add_per_example", 'a.add(b.get(":, :1"))|a + b[:, :1]|a + b[:, :1]', sequences(count=2))
idiom("centre", "a.sub(a.mean(new int[] {1}, true))|a - a.mean(1, True)|a - a.mean(1, keepdims=True)", rows())
idiom(
    "standardize",
    "a.sub(a.mean(new int[] {0})).div(Ops.std(a, new int[] {0}, false, 0))|"
    "(a - a.mean(0)) / a.std(0, correction=0)|(a - a.mean(0)) / a.std(0)",
    rows(WIDE),
)
idiom("channel_means", "a.mean(new int[] {0, 2, 3})|a.mean((0, 2, 3))|a.mean((0, 2, 3))", images())
idiom(
    "plane_variances",
    "Ops.var(a, new int[] {2, 3}, true, 0)|"
    "a.var((2, 3), correction=0, keepdim=True)|a.var((2, 3), keepdims=True)",
    images(),
)
idiom("odd_axes", "a.max(new int[] {1, 3})|a.amax((1, 3))|a.max((1, 3))", images(NUMBERS))
idiom(
    "excite",
    "a.mul(Activation.sigmoid(a.mean(new int[] {2, 3}, true)))|a * a.mean((2, 3), True).sigmoid()|",
    images(),
)
idiom(
    "distances",
    "a.expandDims(1).sub(b).square().sum(new int[] {2})|"
    "(a[:, None] - b).square().sum(2)|np.square(a[:, None] - b).sum(2)",
    points,
)
idiom("overlaps", "a.expandDims(1).maximum(b)|a[:, None].maximum(b)|np.maximum(a[:, None], b)", points)
idiom("nearest", "a.matMul(b.transpose()).argMax(1)|(a @ b.T).argmax(1)|(a @ b.T).argmax(1)", points, **PLAIN)
idiom(
    "gram",
    "a.transpose().matMul(a)|a.T @ a|a.T @ a",
    lambda draw: [
        Operand(
            draw.choice(WIDE),
            (max(2, draw.count // (width := draw.width(2, draw.by_size(8, 128, 400)))), width),
        )
    ],
)
idiom(
    "cosines",
    "a.normalize(2, 1).mul(b.normalize(2, 1)).sum(new int[] {1})|F.cosine_similarity(a, b)|",
    rows(count=2),
)
idiom("cross_entropy", "a.logSoftmax(1).gather(b, 1).mean().neg()|F.cross_entropy(a, b[:, 0])|", labelled)
idiom(
    "accuracy",
    "a.argMax(1).eq(b.squeeze(1)).sum()|(a.argmax(1) == b[:, 0]).sum()|(a.argmax(1) == b[:, 0]).sum()",
    labelled,
    **PLAIN,
)
idiom("squared_error", "a.sub(b).square().mean()|F.mse_loss(a, b)|np.square(a - b).mean()", rows(WIDE, 2))
idiom("absolute_error", "a.sub(b).abs().mean()|F.l1_loss(a, b)|np.abs(a - b).mean()", rows(WIDE, 2))
idiom("mean_pooling", "a.mul(b).sum(new int[] {1})|(a * b).sum(1)|(a * b).sum(1)", masked)
idiom("max_pooling", "a.max(new int[] {1})|a.amax(1)|a.max(1)", sequences())
idiom(
    "masked_softmax",
    "Ops.where(b, a, a.getManager().create(-9f).toType(a.getDataType(), false)).softmax(3)|"
    "a.where(b, -9).softmax(3)|",
    scores,
)
idiom(
    "threshold",
    "a.gt(0.5).toType(DataType.FLOAT32, false)|(a > 0.5).float()|(a > 0.5).astype(np.float32)",
    rows(),
    **PLAIN,
)
idiom("keep_positive", "a.get(a.gt(0))|a[a > 0]|a[a > 0]", rows(NUMBERS))
idiom(
    "zero_negative",
    "Ops.at(a, new NDIndex().addBooleanIndex(a.lt(0))).set(0)|a.masked_fill(a < 0, 0)|np.where(a < 0, 0, a)",
    rows(NUMBERS),
    **PLAIN,
)
idiom(
    "set_column",
    'Ops.at(a, new NDIndex(":, 1")).set(b.get(":, 0"))|a.select_scatter(b[:, 0], 1, 1)|',
    rows(NUMBERS, 2),
)
idiom("in_place", "a.add(1).muli(b).subi(2)|(a + 1).mul_(b).sub_(2)|", rows(NUMBERS, 2), **PLAIN)
idiom(
    "pick_pairs",
    'a.get("{}, {}", a.getManager().arange(0, (int) a.size(0), 1, DataType.INT64), b.squeeze(1))|'
    "a[torch.arange(len(a)), b[:, 0]]|a[np.arange(len(a)), b[:, 0]]",
    labelled,
)
idiom("histogram", 'Ops.at(a, new NDIndex("{}", b)).add(c)|a.index_add(0, b, c)|added_at(a, b, c)', counted)
idiom(
    "prepare_picture",
    "a.toType(DataType.FLOAT32, false).sub(b).div(c).transpose(2, 0, 1).flatten()|"
    "((a.float() - b) / c).permute(2, 0, 1).flatten()|"
    "((a.astype(np.float32) - b) / c).transpose(2, 0, 1).flatten()",
    pixels,
)
idiom("grey", "a.toType(DataType.FLOAT32, false).matMul(b)|a.float() @ b|a.astype(np.float32) @ b", pixels)
idiom("add_bytes", "a.add(b)|a + b|a + b", small_integers)
idiom("compare_bytes", "a.gt(20)|a > 20|a > 20", small_integers)
idiom("largest_byte", "a.max(new int[] {0})|a.amax(0)|a.max(0)", small_integers)
idiom(
    "mixed_types",
    "a.mul(b)|a * b|",
    lambda draw: [
        a := Operand("float32", draw.rows()),
        replace(a, dtype=draw.choice(["int64", "bool", "float64", "float16"])),
    ],
)
idiom(
    "are_close", "Ops.isClose(a, b, 1e-5, 1e-8, false)|a.isclose(b)|np.isclose(a, b)", rows(WIDE, 2), **PLAIN
)
idiom(
    "reflect",
    "Ops.pad(a, new long[][] {{0, 0}, {0, 0}, {2, 2}, {2, 2}}, PadMode.REFLECT)|"
    "F.pad(a, (2, 2, 2, 2), 'reflect')|",
    images(WIDE),
)
idiom("polynomial", "a.mul(3).add(2).mul(a).add(1)|(a * 3 + 2) * a + 1|(a * 3 + 2) * a + 1", rows(NUMBERS))
idiom(
    "entropy", "a.mul(a.log()).sum(new int[] {1})|(a * a.log()).sum(1)|(a * np.log(a)).sum(1)", rows(low=0.1)
)
idiom(
    "integer_product",
    "a.matMul(b.transpose())|a @ b.T|a @ b.T",
    lambda draw: [Operand(draw.choice(["int32", "int64"]), (round(draw.count**0.4) + 1,) * 2, -9, 9)] * 2,
)


def filters(dtype: str, size: int) -> Operands:
    def operands(draw: Draw) -> list[Operand]:
        a = draw.array([dtype], draw.images(draw.count // 4 + 1))
        return [a, Operand(dtype, (draw.width(1, 96), a.shape[1], size, size))]

    return operands


def heads(dtype: str) -> Operands:
    def operands(draw: Draw) -> list[Operand]:
        count = draw.width(*draw.by_size((2, 8), (16, 128), (200, 600)))
        keys = Operand(dtype, (2, 4, count, draw.choice([16, 40, 64, 128])))
        return [replace(keys, shape=(2, 4, draw.choice([1, 5, count, count]), keys.shape[3])), keys, keys]

    return operands


def projected(draw: Draw) -> list[Operand]:
    a = tokens(draw)
    return [a, Operand(a.dtype, (a.shape[2], draw.width(2, 300)))]


def columns(draw: Draw) -> list[Operand]:
    a = draw.array(NUMBERS, draw.rows())
    return [a, positions([a.shape[1] // 2], a.shape[1])]


def bags(draw: Draw) -> list[Operand]:
    width = draw.width(4, 128)
    return [Operand("float32", (1000, width)), positions([max(1, draw.count // width // 10), 10], 1000)]


def subpixels(draw: Draw) -> list[Operand]:
    return [Operand("float32", (3, 2, 2, *[round(math.sqrt(draw.count / 12)) + 1] * 2))]


idiom(
    "narrow_conv",
    "Ops.conv2d(a, b, null, ConvolutionOptions.DEFAULT.withPadding(1))|F.conv2d(a, b, None, 1, 1)|",
    filters("bfloat16", 3),
)
idiom(
    "patches",
    "Ops.conv2d(a, b, null, ConvolutionOptions.DEFAULT.withStride(4))|F.conv2d(a, b, None, 4)|",
    filters("float32", 4),
)
idiom(
    "narrow_attention",
    "Ops.attention(a, b, c, AttentionOptions.DEFAULT)|F.scaled_dot_product_attention(a, b, c)|",
    heads("bfloat16"),
)
idiom(
    "attention_in_steps",
    "a.matMul(b.swapAxes(2, 3)).softmax(3).matMul(c)|(a @ b.mT).softmax(3) @ c|",
    heads("float32"),
)
idiom("narrow_scores", "a.matMul(b.swapAxes(2, 3))|a @ b.mT|", lambda draw: heads("bfloat16")(draw)[:2])
idiom("project", "a.matMul(b)|a @ b|", projected)
idiom(
    "pool_line",
    "Pool.maxPool1d(a, new Shape(2), new Shape(2), new Shape(0), false)|F.max_pool1d(a, 2)|",
    sequences(WIDE),
)
idiom("label_pixels", "a.softmax(1).argMax(1)|a.softmax(1).argmax(1)|", images(WIDE), **PLAIN)
idiom("repeat_heads", "a.repeat(1, 4)|a.repeat_interleave(4, 1)|a.repeat(4, 1)", images())
idiom(
    "shuffle_pixels",
    "a.transpose(0, 3, 1, 4, 2).flatten()|"
    "a.permute(0, 3, 1, 4, 2).flatten()|a.transpose(0, 3, 1, 4, 2).flatten()",
    subpixels,
)
idiom(
    "keep_diagonal",
    "a.mul(a.getManager().eye((int) a.size(0), (int) a.size(1), 0))|"
    "a * torch.eye(*a.shape)|a * np.eye(*a.shape, dtype=a.dtype)",
    rows(["float32"]),
)
idiom(
    "complex_product",
    "a.complex().mul(b.complex())|torch.view_as_complex(a) * torch.view_as_complex(b)|",
    lambda draw: [Operand("float32", (draw.count, 2))] * 2,
    **PLAIN,
)
idiom("take_columns", 'a.get(":, {}", b)|a[:, b]|a[:, b]', columns)
idiom(
    "bag",
    "Embedding.embedding(b, a, SparseFormat.DENSE).head().mean(new int[] {1})|F.embedding(b, a).mean(1)|",
    bags,
)
idiom(
    "largest_of_bins", "Ops.at(a, new NDIndex(\"{}\", b)).max(c)|a.scatter_reduce(0, b, c, 'amax')|", counted
)
idiom(
    "to_bytes",
    "a.mul(255).clip(0, 255).toType(DataType.UINT8, false)|"
    "(a * 255).clamp(0, 255).byte()|(a * 255).clip(0, 255).astype(np.uint8)",
    images(["float32"]),
    **PLAIN,
)
