"""Products, windows, factorizations and Fourier transforms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from .drawing import FLOATS, WIDE, Call, Draw, Operand
from .table import row


def product(name: str, sizes: Callable[[Draw], Sequence[int]], dtypes: Sequence[str] = FLOATS) -> None:
    """The sizes are those of the batch if there is one, then rows, depth and columns."""

    @row("products", name)
    def _(draw: Draw) -> Call:
        *batch, m, k, n = sizes(draw)
        a = draw.array(dtypes, [*batch, m, k])
        return Call(
            "a.matMul(b)", "a @ b", "a @ b" * (a.dtype in WIDE), [a, draw.array([a.dtype], [*batch, k, n])]
        )


def side(draw: Draw) -> int:
    return draw.width(*draw.by_size((2, 16), (48, 300), (400, 1100))) * draw.on_gpu(2, 1)


def long_side(draw: Draw) -> int:
    return draw.width(*draw.by_size((4, 32), (128, 500), (1000, 3000))) * draw.on_gpu(2, 1)


def many_small(draw: Draw) -> list[int]:
    size = draw.between(2, 16)
    return [max(2, draw.count // size**2), size, size, draw.choice([size, size, 1])]


product("matMul", lambda draw: [side(draw) for _ in range(3)], WIDE)
product("square_matMul", lambda draw: [side(draw)] * 3, ["float32", "float32", "bfloat16"])
product("few_rows", lambda draw: [draw.between(2, 24), long_side(draw), long_side(draw)])
product("few_columns", lambda draw: [long_side(draw), long_side(draw), draw.between(2, 24)])
product("one_row", lambda draw: [1, long_side(draw), long_side(draw)])
product("one_column", lambda draw: [long_side(draw), long_side(draw), 1])
product("deep", lambda draw: [size := draw.between(2, 64), max(8, draw.count // size), size], WIDE)
product("shallow", lambda draw: [long_side(draw) // 2, draw.between(2, 16), long_side(draw)], WIDE)
product("many_small", many_small, WIDE)
product(
    "heads", lambda draw: [draw.between(2, 48), *(draw.width(2, side(draw) / 5 + 2) for _ in range(3))], WIDE
)


@row("products")
def linear(draw: Draw) -> Call:
    dtype, (rows, inputs, outputs) = draw.choice([*WIDE, "bfloat16"]), (side(draw) for _ in range(3))
    operands = [Operand(dtype, shape) for shape in ((rows, inputs), (outputs, inputs), (outputs,))]
    return Call("Ops.linear(a, b, c)", "F.linear(a, b, c)", "", operands)


@row("products")
def dot(draw: Draw) -> Call:
    return Call("a.dot(b)", "a.dot(b)", "a.dot(b)", [draw.array(WIDE, [draw.count])] * 2)


@row("products")
def outer(draw: Draw) -> Call:
    dtype = draw.choice(FLOATS)
    return Call(
        "Ops.outer(a, b)", "a.outer(b)", "np.outer(a, b)", [Operand(dtype, (n,)) for n in draw.rows()]
    )


@row("products")
def einsum(draw: Draw) -> Call:
    equation, a = (
        draw.choice(["bij,bkj->bik", "bij,bij->bi"]),
        draw.array(WIDE, [4, side(draw), side(draw) // 4 + 1]),
    )
    return Call(*(f'{owner}.einsum("{equation}", a, b)' for owner in ("Ops", "torch", "np")), [a, a])


@row("products")
def attention(draw: Draw) -> Call:
    tokens, is_causal = draw.width(*draw.by_size((2, 8), (16, 128), (200, 600))), draw.random() < 0.5
    shape = (draw.between(1, draw.on_gpu(32, 3)), draw.between(2, 12), tokens, draw.choice([32, 64]))
    java = f"Ops.attention(a, b, c, AttentionOptions.DEFAULT{'.withCausal(true)' * is_causal})"
    torch = f"F.scaled_dot_product_attention(a, b, c, is_causal={is_causal})"
    return Call(
        java, torch, "", [Operand(draw.on_gpu(draw.choice(["float32", "bfloat16"]), "float32"), shape)] * 3
    )


def convolution(name: str, sizes: Sequence[int], strides: Sequence[int] = (1,), **how: int) -> None:
    """`how` has the `axes`, `dilation` and `channels`, or the channels in each `group`."""

    @row("convolution", name)
    def _(draw: Draw) -> Call:
        axes, dilation, group = how.get("axes", 2), how.get("dilation", 1), how.get("group", 0)
        size, stride = draw.choice(sizes), draw.choice(strides)
        batch, channels, *plane = draw.images(draw.count // (1 if group else 4) + 1)
        channels = how.get("channels", math.ceil(channels / group) * group if group else channels)
        plane = [[math.prod(plane)], plane, [round(math.prod(plane) ** (1 / 3)) + 1] * 3][axes - 1]
        filters = channels if group else draw.width(*draw.by_size((2, 8), (8, 96), (24, 192)))
        groups, padding = channels // group if group else 1, size // 2 * dilation
        dtypes = ["float32"] * 8 + draw.on_gpu(["bfloat16"] * 4, ["float64"])
        a = Operand(draw.choice(dtypes), (batch, channels, *plane))
        weight = Operand(a.dtype, (filters, channels // groups, *[size] * axes))
        options = (
            f"withStride({stride}).withPadding({padding}).withKernelDilation({dilation}).withGroups({groups})"
        )
        java = f"Ops.conv{axes}d(a, b, c, ConvolutionOptions.DEFAULT.{options})"
        torch = f"F.conv{axes}d(a, b, c, {stride}, {padding}, {dilation}, {groups})"
        return Call(
            java, torch, "", [draw.laid_out(a) if axes == 2 else a, weight, Operand(a.dtype, (filters,))]
        )


convolution("conv3x3", [3])
convolution("conv1x1", [1], [1, 1, 2])
convolution("conv5x5", [5, 7])
convolution("strided", [3, 5], [2])
convolution("stem", [3, 7], [2], channels=3)
convolution("dilated", [3], dilation=2)
convolution("depthwise", [3], [1, 2], group=1)
convolution("wide_depthwise", [5, 7], [1, 1, 2], group=1)
convolution("grouped", [3], group=8)
convolution("narrow_groups", [3], [1, 2], group=4)
convolution("conv1d", [3, 5, 9], [1, 2], axes=1)
convolution("depthwise1d", [3, 15, 31], axes=1, group=1)
convolution("conv3d", [3], axes=3)


@row("convolution")
def transposed(draw: Draw) -> Call:
    a, size = draw.array(["float32"], draw.images(draw.count // 8 + 1)), draw.choice([2, 3, 4])
    pair, weight = "new Shape({0}, {0})".format, Operand("float32", (a.shape[1], a.shape[1], size, size))
    java = (
        f"Conv2dTranspose.conv2dTranspose(a, b, null, {pair(2)}, {pair(size // 3)}, {pair(0)}, {pair(1)}, 1)"
    )
    return Call(java, f"F.conv_transpose2d(a, b.transpose(0, 1), None, 2, {size // 3})", "", [a, weight])


def pooling(name: str) -> None:
    @row("pooling", f"{name}Pool")
    def _(draw: Draw) -> Call:
        sizes = draw.choice([(2, 2, 0), (3, 2, 1), (3, 1, 1)])
        shapes = ", ".join(f"new Shape({each}, {each})" for each in sizes)
        java = f"Pool.{name}Pool2d(a, {shapes}, false{', true' * (name == 'avg')})"
        return Call(java, f"F.{name}_pool2d(a, *{sizes})", "", [draw.array(WIDE, draw.images())])

    @row("pooling", f"global{name.title()}Pool")
    def _(draw: Draw) -> Call:
        peer = "a.mean((2, 3))" if name == "avg" else "a.amax((2, 3))"
        java = f"Pool.global{name.title()}Pool2d(a)"
        return Call(java, peer, peer.replace("amax", "max"), [draw.array(FLOATS, draw.images())])


pooling("max")
pooling("avg")


def resizing(mode: str) -> None:
    @row("images", f"resize_{mode}")
    def _(draw: Draw) -> Call:
        length = round(math.sqrt(draw.count / 3)) + 2
        a = Operand(draw.choice(["float32", "float32", "uint8"]), (length, length + length // 3, 3), 0, 255)
        a = replace(a, dtype="float32") if mode == "area" else a
        to = max(2, round(length * draw.choice([0.25, 0.4, 0.7, 1.5])))
        java = f"NDImageUtils.resize(a, {to}, {to}, Image.Interpolation.{mode.upper()})"
        options = f"({to}, {to}), mode='{mode}', antialias={mode.startswith('bi')}"
        torch = f"F.interpolate(a.permute(2, 0, 1)[None], {options})[0].permute(1, 2, 0)"
        return Call(java, torch, "", [a], False, a.is_float and mode != "nearest")


for name in ("nearest", "bilinear", "area", "bicubic"):
    resizing(name)


@row("images")
def upsample(draw: Draw) -> Call:
    a, mode = Operand("float32", draw.images(draw.count // 4 + 1)), draw.randrange(2)
    height, width = (2 * each for each in a.shape[2:])
    java = f"a.getNDArrayInternal().interpolation(new long[] {{{height}, {width}}}, {mode}, false)"
    return Call(
        java, f"F.interpolate(a, ({height}, {width}), mode='{('nearest', 'bilinear')[mode]}')", "", [a]
    )


@row("images")
def to_tensor(draw: Draw) -> Call:
    a = Operand("uint8", (*[round(math.sqrt(draw.count / 3)) + 1] * 2, 3), 0, 255)
    return Call(
        "NDImageUtils.toTensor(a)", "a.permute(2, 0, 1) / 255", "a.transpose(2, 0, 1) / np.float32(255)", [a]
    )


def recurrent(name: str, gates: int) -> None:
    @row("recurrent", name)
    def _(draw: Draw) -> Call:
        steps, batch, inputs, size = (
            draw.width(*draw.by_size(*ranges))
            for ranges in (
                [(2, 8), (10, 50), (30, 100)],
                [(1, 2), (1, 16), (8, 64)],
                *[[(4, 16), (32, 128), (128, 400)]] * 2,
            )
        )
        shapes = [(gates * size, inputs), (gates * size, size), (gates * size,), (1, batch, size)]
        operands = [
            Operand("float32", (steps, batch, inputs)),
            *(Operand("float32", s, -0.1, 0.1) for s in shapes),
        ]
        state, pair = ("new NDList(e, e)", "(e, e)") if name == "lstm" else ("e", "e")
        arguments = f"a, {state}, new NDList(b, c, d, d), true, 1, 0, true, false, false"
        java = f"a.getNDArrayInternal().{name}({arguments})"
        torch = f"torch.{name}(a, {pair}, (b, c, d, d), True, 1, 0.0, a.requires_grad, False, False)[0]"
        return Call(java, torch, "", operands)


recurrent("lstm", 4)
recurrent("gru", 3)


def factorization(name: str, java: str, peer: str, **flags: bool) -> None:
    def call(draw: Draw, shape: tuple[int, ...]) -> Call:
        a = Operand(draw.choice(WIDE), shape, is_dominant=name not in ("svd", "eigh", "qr", "det"))
        operands = (
            [a, Operand(a.dtype, (*shape[:-1], draw.between(1, shape[-1])))] if name == "solve" else [a]
        )
        return Call(java, f"torch.linalg.{peer}", f"np.linalg.{peer}", operands, **flags)

    @row("linear algebra", name)
    def _(draw: Draw) -> Call:
        size = draw.width(*draw.by_size((2, 8), (24, 128), (200, 500)))
        return call(draw, (size, size))

    @row("linear algebra", f"many_{name}")
    def _(draw: Draw) -> Call:
        size = draw.between(2, 12)
        return call(draw, (max(2, draw.count // 16 // size**2), size, size))


SIGNED = {"has_gradient": False, "is_checked": False}
factorization("solve", "Ops.solve(a, b)", "solve(a, b)")
factorization("inverse", "a.inverse()", "inv(a)")
factorization("det", "Ops.det(a)", "det(a)", **SIGNED)
factorization("cholesky", "Ops.cholesky(a, false)", "cholesky(a)", has_gradient=False)
factorization("qr", "Ops.qr(a)", "qr(a)[0]", **SIGNED)
factorization("svd", "Ops.svd(a, false)", "svd(a, False)[0]", **SIGNED)
factorization("eigh", "Ops.eigh(a, false)", "eigh(a)[0]", has_gradient=False)


def fourier(name: str) -> None:
    @row("fourier", name)
    def _(draw: Draw) -> Call:
        length = draw.choice([2 ** draw.randint(3, 12), 400, draw.between(8, 3000)])
        length = draw.choice([length, length, 2 ** int(math.log2(draw.count))])
        length = min(length, draw.count)
        a = Operand("float32", (max(1, draw.count // length), length))
        return Call(
            f"a.{name}({length}, -1)",
            f"torch.fft.{name}(a, {length})",
            f"np.fft.{name}(a, {length})",
            [a],
            False,
        )


for name in ("fft", "ifft", "rfft", "irfft"):
    fourier(name)


@row("fourier")
def fft2(draw: Draw) -> Call:
    size = draw.choice([2 ** int(math.log2(draw.count) / 2), round(math.sqrt(draw.count))])
    java = f"a.fft2(new long[] {{{size}, {size}}}, new long[] {{0, 1}})"
    return Call(java, "torch.fft.fft2(a)", "np.fft.fft2(a)", [Operand("float32", (size, size))], False)


@row("fourier")
def stft(draw: Draw) -> Call:
    length = draw.by_size(8, 400, 512)
    operands = [Operand("float32", (draw.count // 4 + length,)), Operand("float32", (length,))]
    torch = f"a.stft({length}, {length // 4}, window=b, return_complex=True)"
    return Call(f"a.stft({length}, {length // 4}, true, b, true)", torch, "", operands, False)
