"""Operations along an axis, and those that move elements."""

from collections.abc import Sequence
from dataclasses import replace

from .drawing import FLOATS, INTEGERS, NUMBERS, WIDE, Call, Draw, Operand
from .table import row


def along(
    family: str, name: str, texts: str, dtypes: Sequence[str] = NUMBERS, low: float = -1, **flags: bool
) -> None:
    """In the three expressions, `#` stands for the axis and `@` for a Java array of it."""

    @row(family, name)
    def _(draw: Draw) -> Call:
        a = draw.array(dtypes, (), low, 1 if low < 0 else 1.001)
        filled = texts.replace("@", "new int[] {#}").replace("#", str(draw.axis(a)))
        return Call(*filled.split("|"), [a], **flags)


PLAIN = {"has_gradient": False}
UNSTABLE = {"has_gradient": False, "is_checked": False}

along("reductions", "sum", "a.sum(@)|a.sum(#)|a.sum(#)")
along("reductions", "total", "a.sum()|a.sum()|a.sum()")
along("reductions", "mean", "a.mean(@)|a.mean(#)|a.mean(#)", FLOATS)
along("reductions", "max", "a.max(@)|a.amax(#)|a.max(#)")
along("reductions", "min", "a.min(@)|a.amin(#)|a.min(#)")
along("reductions", "prod", "a.prod(@)|a.prod(#)|a.prod(#)", WIDE, 0.999, is_checked=False)
along("reductions", "var", "Ops.var(a, @, false, 1)|a.var(#)|a.var(#, ddof=1)", FLOATS)
along("reductions", "std", "Ops.std(a, @, false, 1)|a.std(#)|a.std(#, ddof=1)", FLOATS)
along("reductions", "norm", "a.norm(@)|torch.linalg.vector_norm(a, dim=#)|np.linalg.norm(a, axis=#)", FLOATS)
along("reductions", "logSumExp", "Ops.logSumExp(a, @, false)|a.logsumexp(#)|", FLOATS)
along("reductions", "any", "Ops.any(a, @, false)|a.any(#)|a.any(#)", ["bool"])
along("reductions", "countNonzero", "a.countNonzero(#)|a.count_nonzero(#)|np.count_nonzero(a, #)", **PLAIN)
along("reductions", "argMax", "a.argMax(#)|a.argmax(#)|a.argmax(#)", **PLAIN)
along("reductions", "argMin", "a.argMin(#)|a.argmin(#)|a.argmin(#)", **PLAIN)

along("scans", "cumSum", "a.cumSum(#)|a.cumsum(#)|a.cumsum(#)", [*WIDE, *INTEGERS])
along("scans", "cumProd", "a.cumProd(#)|a.cumprod(#)|a.cumprod(#)", WIDE, 0.999, is_checked=False)
along(
    "scans", "cumMax", "Ops.cumMax(a, #, false, true)|a.cummax(#).values|np.maximum.accumulate(a, #)", **PLAIN
)
along("scans", "diff", "a.diff(1, #)|a.diff(1, #)|np.diff(a, 1, #)")

along("normalization", "softmax", "a.softmax(#)|a.softmax(#)|special.softmax(a, #)", FLOATS)
along("normalization", "logSoftmax", "a.logSoftmax(#)|a.log_softmax(#)|special.log_softmax(a, #)", FLOATS)
along("normalization", "normalize", "a.normalize(2, #)|F.normalize(a, dim=#)|", FLOATS)

along("order", "sort", "a.sort(#)|a.sort(#).values|np.sort(a, #)", **PLAIN)
along("order", "argSort", "a.argSort(#)|a.argsort(#)|a.argsort(#)", **UNSTABLE)
along("order", "partition", "Ops.partition(a, 0, #)||np.partition(a, 0, #)", **UNSTABLE)
along("order", "median", "a.median(@)||np.median(a, #)", WIDE)
along("order", "percentile", "a.percentile(90, @)||np.percentile(a, 90, #)", WIDE)
along(
    "order",
    "unique",
    "a.unique(true, true, true)|a.unique(True, True, True)[0]|np.unique(a, False, True, True)[0]",
    [*WIDE, *INTEGERS * 4],
    **PLAIN,
)
along("order", "distinct", "a.unique()|a.unique()|np.unique(a)", [*WIDE, *INTEGERS * 4], **PLAIN)


@row("order")
def top_k(draw: Draw) -> Call:
    a = draw.array(FLOATS, draw.rows())
    k = draw.between(1, min(a.shape[1], 50))
    return Call(f"a.topK({k}, 1)", f"a.topk({k}).values", "", [a], False)


@row("normalization")
def layer_norm(draw: Draw) -> Call:
    a = draw.array(FLOATS, draw.rows())
    scale = Operand(a.dtype, a.shape[-1:])
    return Call("Ops.layerNorm(a, b, c, 1e-5)", "F.layer_norm(a, b.shape, b, c)", "", [a, scale, scale])


@row("normalization")
def rms_norm(draw: Draw) -> Call:
    a = draw.array(FLOATS, draw.rows())
    return Call(
        "Ops.rmsNorm(a, b, 1e-5)", "F.rms_norm(a, b.shape, b, 1e-5)", "", [a, Operand(a.dtype, a.shape[-1:])]
    )


def batch_norm(draw: Draw, is_training: bool) -> Call:
    a = draw.array(WIDE, draw.choice([draw.images, draw.images, draw.rows])())
    each = Operand(a.dtype, a.shape[1:2], 0.5, 1)
    java = f"BatchNorm.batchNorm(a, d, e, b, c, 1, 0.9f, 1e-5f, {str(is_training).lower()})"
    return Call(java, f"F.batch_norm(a, d, e, b, c, {is_training})", "", [a, *[each] * 4])


row("normalization", "batch_norm")(lambda draw: batch_norm(draw, False))
row("normalization", "batch_norm_training")(lambda draw: batch_norm(draw, True))


def positions(shape: Sequence[int], bound: int) -> Operand:
    return Operand("int64", tuple(shape), 0, bound * (1 - 1e-6))


@row("indexing")
def take(draw: Draw) -> Call:
    a = draw.array(NUMBERS)
    axis = draw.axis(a)
    operands = [a, positions([a.shape[axis]], a.shape[axis])]
    return Call(f"Ops.take(a, b, {axis})", f"a.index_select({axis}, b)", f"a.take(b, {axis})", operands)


@row("indexing")
def embedding(draw: Draw) -> Call:
    count, width = draw.rows()
    table = Operand(draw.choice(FLOATS), (draw.between(count / 4 + 2, 2 * count), width))
    java = "Embedding.embedding(b, a, SparseFormat.DENSE)"
    return Call(java, "F.embedding(b, a)", "a.take(b, 0)", [table, positions([count], table.shape[0])])


@row("indexing")
def gather(draw: Draw) -> Call:
    a = draw.array(NUMBERS)
    axis = draw.axis(a)
    operands = [a, positions(a.shape, a.shape[axis])]
    return Call(f"a.gather(b, {axis})", f"a.gather({axis}, b)", f"np.take_along_axis(a, b, {axis})", operands)


@row("indexing")
def scatter(draw: Draw) -> Call:
    a = draw.array(NUMBERS)
    axis = draw.axis(a)
    operands = [a, positions(a.shape, a.shape[axis]), a]
    return Call(f"a.scatter(b, c, {axis})", f"a.scatter({axis}, b, c)", "", operands, False)


@row("indexing")
def scatter_add(draw: Draw) -> Call:
    shape = draw.choice([draw.rows(), (draw.count,)])
    values = Operand(draw.choice([*WIDE, *INTEGERS]), shape, -9, 9)
    a = replace(values, shape=(draw.between(2, shape[0]), *shape[1:]))
    java = 'Ops.at(a, new NDIndex("{}", b)).add(c)'
    return Call(
        java, "a.index_add(0, b, c)", "added_at(a, b, c)", [a, positions(shape[:1], a.shape[0]), values]
    )


@row("indexing")
def boolean_mask(draw: Draw) -> Call:
    a = draw.array(NUMBERS)
    mask = Operand("bool", draw.choice([a.shape, a.shape, a.shape[:1]]), -draw.uniform(0.1, 4))
    return Call("a.booleanMask(b)", "a[b]", "a[b]", [a, mask])


@row("indexing")
def nonzero(draw: Draw) -> Call:
    return Call(
        "a.nonzero()", "a.nonzero()", "np.argwhere(a)", [draw.array(["bool"], (), -draw.uniform(0.1, 9))]
    )


@row("indexing")
def one_hot(draw: Draw) -> Call:
    count, depth = draw.rows()
    return Call(
        f"a.oneHot({depth}, DataType.INT64)", f"F.one_hot(a, {depth})", "", [positions([count], depth)]
    )


def joined(name: str, peer: str) -> None:
    @row("arrangement", name)
    def _(draw: Draw) -> Call:
        a = draw.array(NUMBERS)
        arguments = f"((a, b), {draw.axis(a)})"
        return Call(
            f"a.{name}(b, {arguments[9:]}", f"torch.{peer}{arguments}", f"np.{peer}{arguments}", [a, a]
        )


joined("concat", "concat")
joined("stack", "stack")
along("arrangement", "repeat", "a.repeat(#, 2)|a.repeat_interleave(2, #)|a.repeat(2, #)")
along("arrangement", "roll", "Ops.roll(a, new long[] {1}, @)|a.roll(1, #)|np.roll(a, 1, #)")


def of_rows(name: str, texts: str, family: str = "arrangement") -> None:
    row(family, name)(lambda draw: Call(*texts.split("|"), [draw.array(NUMBERS, draw.rows())]))


of_rows("tile", "a.tile(new long[] {1, 2})|a.tile(1, 2)|np.tile(a, (1, 2))")
of_rows("pad", "Ops.pad(a, new long[][] {{1, 2}, {1, 2}}, 0)|F.pad(a, (1, 2, 1, 2))|np.pad(a, (1, 2))")
of_rows("triu", "Ops.triu(a, 0)|a.triu()|np.triu(a)")
of_rows("trace", "a.trace()|a.trace()|a.trace()")
of_rows("transpose", "a.transpose()|a.T|a.T", "views")
of_rows(
    "slice",
    "Ops.slice(a, new long[] {1, 0}, new long[] {2, 2}, new long[] {1, 1})|a[1:2, 0:2]|a[1:2, 0:2]",
    "views",
)
of_rows("expandDims", "a.expandDims(1)|a.unsqueeze(1)|np.expand_dims(a, 1)", "views")
of_rows("flip", "a.flip(1)|a.flip(1)|np.flip(a, 1)", "views")


@row("arrangement")
def flatten(draw: Draw) -> Call:
    shape = draw.choice([draw.rows, draw.images])()
    a = Operand(draw.choice(NUMBERS), shape, -99, 99, (1, 0) if len(shape) == 2 else (0, 2, 3, 1))
    return Call("a.flatten()", "a.flatten()", "a.flatten()", [a])


@row("arrangement")
def ones(draw: Draw) -> Call:
    return Call("a.onesLike()", "torch.ones_like(a)", "np.ones_like(a)", [draw.array(NUMBERS)], False)


@row("arrangement")
def arange(draw: Draw) -> Call:
    java, a = (
        f"Ops.arange(a.getManager(), 0, {draw.count}, 1, a.getDataType())",
        draw.array([*WIDE, *INTEGERS], [1]),
    )
    sizes = f"{draw.count}, dtype=a.dtype"
    return Call(java, f"torch.arange({sizes}{draw.device})", f"np.arange({sizes})", [a], False)
