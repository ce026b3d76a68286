"""The operators and the settings that ONNX's node cases leave out."""

import numpy as np

from .builder import Builder, floats, integers


def fused(g: Builder) -> None:
    x, image = g.input(floats(2, 3, 8)), g.input(floats(1, 2, 5, 5))
    g.check("ms.Gelu", x)
    g.check("ms.BiasGelu", x, floats(8))
    g.check("ms.FastGelu", x, floats(8))
    g.check("ms.QuickGelu", x)
    g.check("ms.FusedMatMul", x, floats(4, 8), transB=1, alpha=0.5)
    matrix = g.input(floats(3, 8))
    g.check("ms.FusedGemm", matrix, floats(8, 4), floats(4), activation="LeakyRelu", activation_alpha=0.2)
    g.check("ms.FusedConv", image, floats(3, 2, 3, 3), floats(3), floats(1, 3, 3, 3), activation="Relu")
    g.check("ms.FusedConv", image, floats(3, 2, 1, 1), activation="Clip", activation_params=[0.0, 1.0])
    g.check("SimplifiedLayerNormalization", x, floats(8), epsilon=1e-3)
    g.check("ms.SkipLayerNormalization", x, floats(2, 3, 8), floats(8), floats(8), floats(8))
    g.check("ms.SkipSimplifiedLayerNormalization", x, floats(2, 3, 8), floats(8))
    ids, mask = g.input(integers(np.int32, 0, 5, 2, 3)), np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    tables = floats(5, 8), floats(6, 8), floats(2, 8)
    types = integers(np.int32, 0, 2, 2, 3)
    g.check("ms.EmbedLayerNormalization", ids, types, *tables, floats(8), floats(8), mask, count=2)


def attention(g: Builder) -> None:
    x, weight, bias = g.input(floats(2, 3, 8)), floats(8, 24) / 3, floats(24)
    flags = np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    for mask in [None, flags, np.array([2, 3], np.int32), np.array([3, 3, 1, 0], np.int32)]:
        g.check("ms.Attention", x, weight, bias, mask, num_heads=2)
    g.check(
        "ms.Attention", x, weight, bias, None, floats(2, 2, 2, 4, 4), num_heads=2, unidirectional=1, count=2
    )
    g.check("ms.Attention", x, weight, bias, flags, None, floats(2, 2, 3, 3), num_heads=2, scale=0.3)
    g.check("ms.Attention", x, weight, bias, num_heads=2, qkv_hidden_sizes=[4, 4, 16])
    keys, values = floats(2, 5, 8), floats(2, 5, 8)
    g.check("ms.MultiHeadAttention", x, keys, values, bias, np.array([4, 5], np.int32), num_heads=2)
    g.check("ms.MultiHeadAttention", x, floats(2, 2, 5, 4), floats(2, 2, 5, 4), num_heads=2)
    past = None, None, None, floats(2, 2, 4, 4), floats(2, 2, 4, 4)
    g.check("ms.MultiHeadAttention", x, x, x, *past, num_heads=2, unidirectional=1, count=3)
    waves = floats(9, 2), floats(9, 2)
    g.check("ms.RotaryEmbedding", x, integers(np.int64, 0, 9, 2, 3), *waves)
    g.check("ms.RotaryEmbedding", x, np.array([2]), *waves, interleaved=1)


def groups(g: Builder) -> None:
    heads, waves = {"num_heads": 2, "kv_num_heads": 1, "count": 3}, (floats(9, 8), floats(9, 8))
    for tokens, past in [(4, 0), (1, 5), (2, 3)]:
        all_three = [g.input(floats(1, tokens, width)) for width in (32, 16, 16)]
        lengths = np.array([past + tokens - 1], np.int32), np.array(past + tokens, np.int32)
        rest = g.input(floats(1, 1, past, 16)), g.input(floats(1, 1, past, 16)), *lengths
        g.check("ms.GroupQueryAttention", *all_three, *rest, **heads)
        g.check("ms.GroupQueryAttention", *all_three, *rest, local_window_size=2, softcap=2.0, **heads)
        packed = g.input(floats(1, tokens, 64))
        g.check("ms.GroupQueryAttention", packed, None, None, *rest, *waves, do_rotary=1, **heads)


def weights(*shape: int) -> np.ndarray:
    """Of 7 bits, since ONNX Runtime's sums saturate on some CPUs."""
    return integers(np.int8, -64, 64, *shape)


def quantized(g: Builder) -> None:
    x, image = g.input(floats(2, 3, 32)), g.input(integers(np.uint8, 0, 256, 1, 4, 5, 5))
    levels, scale, zero = g.several(3, "DynamicQuantizeLinear", x)
    scales = abs(floats(6)) / 50
    for weight, own in [(weights(32, 6), np.int8(0)), (integers(np.uint8, 0, 256, 32, 6), np.uint8(120))]:
        sums = g("Cast", g("MatMulInteger", levels, weight, zero, own), to=1)
        g.check("Relu", g("Add", g("Mul", sums, g("Mul", scale, scales)), floats(6)))
        g.check("ms.DynamicQuantizeMatMul", x, weight, 0.01, own, floats(6))
        g.check("ms.MatMulIntegerToFloat", levels, weight, scale, 0.01, zero, own)
    g.check("MatMul", x, g("DequantizeLinear", weights(32, 6), scales, np.zeros(6, np.int8)))
    g.check("ms.QAttention", levels, weights(32, 12), floats(12), scale, 0.003, None, zero, num_heads=2)
    given, wanted = (image, 0.021, np.uint8(110)), (0.053, np.uint8(90))
    filters = weights(6, 2, 3, 3), scales / 3, np.zeros(6, np.int8)
    g.check("QLinearConv", *given, *filters, *wanted, integers(np.int32, -999, 999, 6), group=2, pads=[1] * 4)
    g.check("ConvInteger", image, integers(np.uint8, 0, 256, 3, 4, 2, 2), np.uint8(9), np.uint8(130))
    for op in ["Add", "Mul"]:
        g.check(f"ms.QLinear{op}", *given, image, 0.0137, np.uint8(7), *wanted)
    for op in ["Sigmoid", "LeakyRelu", "GlobalAveragePool"]:
        g.check(f"ms.QLinear{op}", *given, *wanted)
    g.check("ms.QLinearAveragePool", *given, *wanted, kernel_shape=[2, 2])
    g.check("ms.QLinearConcat", *wanted, *given, *given, axis=1)
    matrix = g.input(integers(np.uint8, 0, 256, 3, 32)), *given[1:]
    g.check("ms.QGemm", *matrix, weights(6, 32), 0.01, np.int8(0), integers(np.int32, -99, 99, 6), transB=1)


def blocks(g: Builder) -> None:
    for bits, block, depth in [(4, 32, 64), (4, 16, 40), (8, 32, 96), (4, 256, 256)]:
        count, x = -(-depth // block), g.input(floats(3, depth))
        codes, scales = integers(np.uint8, 0, 256, 5, count, block * bits // 8), floats(5 * count) / 20
        for zeros in [None, integers(np.uint8, 0, 256, 5 * -(-count * bits // 8))]:
            g.check("ms.MatMulNBits", x, codes, scales, zeros, K=depth, N=5, bits=bits, block_size=block)


def rounded_blocks(g: Builder) -> None:
    """Rounding to bytes changes no such input, and float16 holds all but the last of the scales."""
    for bits, block, depth, unit in [
        (4, 32, 64, 2**-9),
        (4, 64, 100, 2**-9),
        (8, 32, 96, 2**-9),
        (4, 32, 32, 2**-27),
    ]:
        count, x = -(-depth // block), integers(np.float32, -127, 128, 2, 3, depth)
        x[..., ::32] = 127
        x = g.input(x / np.float32(2**16 * unit))
        codes, scales = (
            integers(np.uint8, 0, 256, 19, count, block * bits // 8),
            integers(np.float32, 1, 9, 19 * count),
        )
        for zeros in [None, integers(np.uint8, 0, 256, 19 * -(-count * bits // 8))]:
            sizes = {"K": depth, "N": 19, "bits": bits, "block_size": block}
            g.check("ms.MatMulNBits", x, codes, scales * np.float32(unit), zeros, accuracy_level=4, **sizes)


def windows(g: Builder) -> None:
    image, line = g.input(floats(1, 16, 7, 6)), g.input(floats(2, 4, 9))
    pixels = g("Conv", image, floats(16, 16, 1, 1) / 4)
    for x in [image, pixels]:
        for counts in [0, 1]:
            rounded = {"ceil_mode": 1, "count_include_pad": counts, "strides": [2, 2]}
            g.check("AveragePool", x, kernel_shape=[3, 3], pads=[1, 0, 0, 1], **rounded)
        g.check("AveragePool", x, kernel_shape=[2, 2], dilations=[2, 2], strides=[2, 2], ceil_mode=1)
        g.check("MaxPool", x, kernel_shape=[3, 4], strides=[2, 3], auto_pad="SAME_LOWER")
        g.check("InstanceNormalization", x, floats(16), floats(16))
        g.check("Resize", x, None, np.array([1, 1, 2, 0.5], np.float32))
        g.check("Resize", x, None, None, [1, 16, 3, 8], mode="linear")
        g.check("ConvTranspose", x, floats(16, 3, 4, 3), floats(3), strides=[2, 3], pads=[1, 0, 1, 2])
        g.check("Relu", g("BatchNormalization", x, floats(16), floats(16), floats(16), abs(floats(16))))
        g.check("ConvTranspose", x, floats(16, 1, 3, 2), group=2, strides=[2, 1], pads=[1, 0, 0, 1])
    g.check("Conv", line, floats(6, 2, 3), floats(6), group=2, dilations=[2], auto_pad="NOTSET", pads=[3, 1])
    g.check("ConvTranspose", line, floats(4, 3, 8), floats(3), strides=[4], pads=[2, 2])


def rewritten(g: Builder) -> None:
    """Patterns that the rewrites find, on operands that their kernels do not take."""
    x, image = g.input(floats(2, 4, 4)), g.input(floats(1, 3, 4, 4))
    g.check("Add", g("Relu", g("MatMul", x, floats(4, 4))), floats(3, 1, 4, 1))
    g.check("Mul", g("Add", g("MatMul", x, floats(4, 4)), floats(4, 1)), floats(4, 1))
    convolved = g("Conv", g("Pad", image, [0, 0, 1, 0, 0, 0, 1, 2]), floats(4, 3, 3, 3))
    normalized = g("BatchNormalization", convolved, floats(4), floats(4), floats(4), abs(floats(4)))
    g.check("Clip", g("Add", normalized, floats(4)), 0.0, 6.0)
    centred = g("Sub", image, g("ReduceMean", image, [1]))
    deviation = g("Sqrt", g("Add", g("ReduceMean", g("Pow", centred, 2.0), [1]), 1e-3))
    g.check("Add", g("Mul", g("Div", centred, deviation), floats(3, 1, 1)), floats(4))
    lowest = np.finfo(np.float32).min
    # Every score of a row that is all padding rounds to the same number.
    masks = [
        np.float32([[[0, 0, lowest, lowest]], [[lowest] * 4]]),
        floats(3, 1, 1, 4),
        np.float32([0, -1e4, 0, 0]),
    ]
    for mask, axis in zip(masks, [-1, -1, 1], strict=True):
        scores = g("Add", g("Div", g("MatMul", x, g.input(floats(2, 4, 4))), 2.0), g.input(mask))
        g.check("MatMul", g("Softmax", scores, axis=axis), x)


def spelled(g: Builder) -> None:
    """Hard swish and batch norm as arithmetic, and a spectrogram as a convolution."""
    image = g.input(floats(2, 3, 4, 4))
    for factor, shift, bias in [
        (1.5, 0.5, floats(4)),
        (floats(4, 1, 1), floats(1, 4, 1, 1), None),
        (floats(4), floats(4, 1), floats(4)),
        (floats(1, 4, 1, 1), floats(2, 1, 1, 1), floats(4)),
    ]:
        x = g("Add", shift, g("Mul", g("Conv", image, floats(4, 3, 1, 1), bias), factor))
        g.check("Div", g("Mul", x, g("Clip", g("Add", x, 3.0), 0.0, 6.0)), 6.0)
    gate = g("Clip", g("Add", 3.0, image), 0.0, 6.0)
    g.check("Mul", g("Mul", gate, 1 / 6), image)
    g.check("Mul", gate, g("Div", image, 6.0))
    g.check("Mul", g("Mul", gate, g("Neg", image)), 1 / 6)
    sound = g.input(floats(2, 1, 70))
    for settings in [{"strides": [16]}, {"strides": [16], "pads": [16, 9]}, {"dilations": [2]}]:
        g.check("Conv", sound, floats(33, 1, 32), floats(33), **settings)


def suppressed(g: Builder) -> None:
    """Several images and classes, of which some or all have no box left, and no boxes at all."""
    for count, least in [(9, 1.0), (9, 99.0), (0, 0.0)]:
        given = g.input(floats(2, count, 4)), g.input(floats(2, 3, count))
        g.check("NonMaxSuppression", *given, [4], np.float32([0.2]), np.float32([least]))


def ragged(g: Builder) -> None:
    """Sequences that end at different steps, at the same, and before the first."""
    x, lengths = g.input(floats(7, 5, 3)), g.input(np.int32([3, 6, 0, 3, 1]))
    for op, gates, settings in [("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1}), ("GRU", 3, {})]:
        stored = floats(2, 2 * gates, 3), floats(2, 2 * gates, 2), floats(2, 4 * gates)
        settings |= {"hidden_size": 2, "direction": "bidirectional"}
        g.check(op, x, *stored, lengths, g.input(floats(2, 5, 2)), count=gates - 1, **settings)


def margins(g: Builder) -> None:
    """Widths that are known only at run time."""
    image = g.input(floats(2, 3, 5, 6))
    for widths, channels in [
        ([0, 0, 0, 1, 0, 0, 1, 2], 3),
        ([0, 0, -1, 1, 0, 0, 2, 0], 3),
        ([1, 0, 0, 0, 0, 1, 0, 1], 4),
    ]:
        padded = g("Pad", image, g.input(np.int64(widths)))
        convolved = g("Conv", padded, floats(4, channels, 3, 3), strides=[2, 1], pads=[1, 0, 0, 1])
        g.check("Relu", g("Add", convolved, floats(4, 1, 1)))


def corners(g: Builder) -> None:
    x, keys = g.input(np.float32([[[1, 2], [np.nan, 1], [3, 0]]])), g.input(floats(1, 2, 3))
    scores = g("MatMul", x, keys)
    weights = g("Softmax", scores)
    g.check("MatMul", g("Where", g("IsNaN", weights), 0.0, weights), g.input(floats(1, 3, 2)))
    blind = g("Add", g("MatMul", g.input(floats(1, 3, 2)), keys), g.input(np.float32([[0], [-np.inf], [0]])))
    g.check("MatMul", g("Softmax", blind), g.input(floats(1, 3, 2)))
    g.check("Resize", g.input(floats(1, 40)), None, None, [1, 84])
    lengths, state = np.int32([0, 2]), floats(1, 2, 3)
    g.check(
        "GRU",
        g.input(floats(3, 2, 2)),
        floats(1, 9, 2),
        floats(1, 9, 3),
        None,
        lengths,
        state,
        hidden_size=3,
        count=2,
    )
    for metric in ["sqeuclidean", "euclidean"]:
        g.check("ms.CDist", g.input(floats(3, 4)), floats(5, 4), metric=metric)
    ids = g.input(integers(np.int32, 0, 5, 2, 3))
    for zeros in [None, integers(np.uint8, 0, 256, 5, 1)]:
        g.check(
            "ms.GatherBlockQuantized",
            integers(np.uint8, 0, 256, 5, 16),
            ids,
            floats(5, 2),
            zeros,
            block_size=16,
        )
    tables = [integers(np.uint8, 0, 256, *shape) for shape in [(5, 8), (6, 8), (5, 8), (8,), (8,)]]
    settings = [0.01, 0.02, 0.03, 0.04, 0.05, *np.uint8([120, 121, 122, 123, 124])]
    g.check("ms.QEmbedLayerNormalization", ids, ids, *tables, None, *settings, count=2)
    # Inputs that lie on their levels, and one step from a state of zeros, leave nothing to round.
    x, scales = g.input(np.float32([[[0, 255], [17, 80]]]) / 256), abs(floats(2, 12)) / 40
    weights = integers(np.int8, -64, 64, 2, 2, 12), integers(np.int8, -64, 64, 2, 3, 12), floats(2, 24)
    rest = [None] * 4 + [scales, np.zeros((2, 12), np.int8)] * 2
    g.check("ms.DynamicQuantizeLSTM", x, *weights, *rest, hidden_size=3, direction="bidirectional", count=3)


def pieces(g: Builder) -> None:
    """Batches that are large enough to be taken apart, unless something mixes their examples."""
    image = g("Tile", g.input(floats(5, 2, 3, 3)), [1, 1, 64, 64])
    endings = [
        ("Mul", floats(4, 1, 1)),
        ("Mul", floats(5, 1, 1, 1)),
        ("ReduceMean", [-4]),
        ("ReduceMean", [-1]),
    ]
    for ending, operand in endings:
        x = g("Conv", g("Mul", image, g.input(floats(1))), floats(4, 2, 3, 3) / 4, strides=[32, 32])
        for _ in range(6):
            x = g("Add", x, g("Tanh", g("Conv", x, floats(4, 4, 1, 1))))
        g.check(ending, x, operand)
    x = g("Conv", g("Mul", image, g.input(floats(1))), floats(4, 2, 3, 3) / 4, strides=[32, 32])
    for _ in range(6):
        x = g("Mul", x, g("Sigmoid", g("Conv", g("GlobalAveragePool", x), floats(4, 4, 1, 1))))
    g.check("Conv", g("Relu", g("Conv", g("GlobalAveragePool", x), floats(4, 4, 1, 1))), floats(3, 4, 1, 1))


def levels(g: Builder) -> None:
    """The scales are powers of two and the zero points even, so that every order of steps rounds alike."""

    def rounded(x: str, scale: float, zero: np.integer) -> str:
        return g("DequantizeLinear", g("QuantizeLinear", x, scale, zero), scale, zero)

    def stored(*shape: int) -> tuple[np.ndarray, ...]:
        return (
            weights(*shape),
            np.float32(2.0 ** integers(np.int8, -9, -7, shape[0])),
            np.zeros(shape[0], np.int8),
        )

    image, grid = g.input(floats(2, 3, 8, 8)), (1 / 32, np.uint8(100))
    x = g("Conv", rounded(image, *grid), g("DequantizeLinear", *stored(16, 3, 3, 3), axis=0), pads=[1] * 4)
    x = rounded(g("Relu", x), 1 / 128, np.uint8(0))
    y = rounded(g("Conv", x, g("DequantizeLinear", *stored(16, 16, 1, 1), axis=0)), 1 / 64, np.int8(-4))
    g.check("Neg", rounded(g("Add", x, y), *grid))
    g.check("DequantizeLinear", g("QuantizeLinear", image, *grid), 1 / 32, np.uint8(98))
    holed = g("QuantizeLinear", g.input(np.float32([[[[np.nan, 1], [-1, 0.5]]]])), *grid)
    g.check("DequantizeLinear", holed, *grid)
    g.check("MaxPool", holed, kernel_shape=[2, 2])
    codes, scale, zero = g.several(3, "DynamicQuantizeLinear", image)
    sums = g("ConvInteger", codes, integers(np.uint8, 0, 256, 5, 3, 3, 3), zero, np.uint8(130), pads=[1] * 4)
    g.check("Add", g("Mul", g("Cast", sums, to=1), g("Mul", scale, 0.01)), floats(5, 1, 1))
    x, other = g("QuantizeLinear", image, *grid), (1 / 16, np.uint8(120))
    x = g(
        "QLinearConv", x, *grid, *stored(16, 3, 3, 3), *other, integers(np.int32, -999, 999, 16), pads=[1] * 4
    )
    x = g("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = g("QLinearConv", x, *other, *stored(16, 1, 3, 3), *grid, group=16, pads=[1] * 4)
    y = g(
        "ms.QLinearConcat", *other, g("ms.QLinearAdd", x, *other, y, *grid, *other), *other, y, *grid, axis=1
    )
    for scales in [1 / 256, np.float32(2.0 ** integers(np.int8, -9, -7, 5))]:
        weight = g("DequantizeLinear", weights(8, 5), scales, np.zeros(np.shape(scales), np.int8))
        g.check("Neg", rounded(g("MatMul", rounded(image, *grid), weight), *other))
    g.check("Neg", rounded(g.input(np.float32([143.5])), 41.0, np.uint8(0)))
    g.check("ms.QLinearGlobalAveragePool", y, *other, *grid)
    g.check("ms.QLinearMul", x, *other, g("ms.QLinearLeakyRelu", x, *other, *grid, alpha=0.25), *grid, *other)


def wide_levels(g: Builder) -> None:
    """Layers that are deep enough to run in integers. Their scales round alike, as those of `levels` do."""

    def rounded(x: str, scale: float, zero: np.integer) -> str:
        return g("DequantizeLinear", g("QuantizeLinear", x, scale, zero), scale, zero)

    def stored(*shape: int) -> str:
        scales = np.float32(2.0 ** integers(np.int8, -11, -9, shape[0]))
        return g("DequantizeLinear", weights(*shape), scales, np.zeros(shape[0], np.int8), axis=0)

    grid = (1 / 32, np.uint8(100))
    x = rounded(
        g("Conv", rounded(g.input(floats(2, 3, 13, 11)), *grid), stored(24, 3, 5, 5), strides=[2, 1]), *grid
    )
    pooled = rounded(g("MaxPool", x, kernel_shape=[2, 2]), *grid)
    y = g("Conv", g("Pad", pooled, np.int64([0, 0, 1, 2, 0, 0, 1, 0])), stored(24, 24, 3, 3))
    y = rounded(g("Add", rounded(y, 1 / 64, np.int8(-4)), pooled), *grid)
    g.check("Neg", rounded(g("Conv", y, stored(70, 24, 1, 1)), *grid))
    g.check("Neg", rounded(g("MaxPool", y, kernel_shape=[2, 2]), 1 / 8, np.uint8(100)))
    unsigned = g("DequantizeLinear", integers(np.uint8, 0, 256, 9, 24, 2, 2), 1 / 1024, np.uint8(40))
    g.check("Conv", y, unsigned, dilations=[2, 3])
    rows = rounded(g("Flatten", y), *grid)
    g.check(
        "Neg", rounded(g("Gemm", rows, stored(10, 24 * 4 * 6), np.float32(range(10)) / 8, transB=1), *grid)
    )


def dynamic(g: Builder) -> None:
    """Integer sums with a bias before their scale, and weights that are unsigned or looked up in a table."""
    codes, scale, zero = g.several(3, "DynamicQuantizeLinear", g.input(floats(2, 3, 5, 8)))

    def scaled(sums: str) -> str:
        return g("Mul", g("Cast", sums, to=1), g("Mul", scale, 0.01))

    sums = g("ConvInteger", codes, integers(np.uint8, 0, 256, 5, 3, 3, 3), zero, np.uint8(130))
    g.check("Relu", scaled(g("Add", sums, integers(np.int32, -9999, 9999, 1, 5, 1, 1))))
    for weight, weight_zero in [(weights(8, 70), None), (integers(np.uint8, 0, 256, 8, 70), np.uint8(99))]:
        sums = g("MatMulInteger", codes, weight, zero, weight_zero)
        y = scaled(g("Add", integers(np.int32, -9999, 9999, 70), sums))
        g.check("Slice", g("Relu", g("Add", y, floats(70))), [60], [70], [3])
    for kind, depth, outputs in [(0, 32, 5), (1, 32, 5), (1, 21, 3)]:
        size, x = depth * outputs, g.input(floats(2, 3, depth))
        stored = integers(np.uint8, 0, 256, -(-size // 2)), floats(-(-size // 16))
        g.check("ms.MatMulBnb4", x, *stored, K=depth, N=outputs, block_size=16, quant_type=kind)


def halves(g: Builder) -> None:
    """Small whole numbers, so that it does not matter where they are rounded."""

    def small(*shape: int) -> np.ndarray:
        return integers(np.float16, -1, 2, *shape)

    x = g("Relu", g("Conv", g.input(small(2, 3, 6, 6)), small(16, 3, 3, 3), small(16), pads=[1] * 4))
    other = g.input(small(2, 16, 6, 6))
    y = g("Clip", g("Add", g("Conv", x, small(16, 16, 1, 1)), other), np.float16(-8), np.float16(8))
    first, second = g.several(2, "Split", g("Concat", other, y, x, axis=1), axis=1, num_outputs=2)
    g.outputs.append(y)
    g.check("MaxPool", g("Mul", first, second), kernel_shape=[2, 2], strides=[2, 2])
    g.check("MaxPool", x, kernel_shape=[3, 3], strides=[3, 3], count=2)
    g.check("MatMul", g("Flatten", first, axis=3), small(6, 2))
    g.check("Cast", g("Reshape", second, g("Shape", first)), to=1)
    g.check("Pow", g.input(np.float32([2])), g("Slice", y, [0, 0], [1, 1]))
    g.check("Where", g("Less", x, y), x, other)
    # 2,051 rounds to 2,052, for both operands or for neither.
    large = g("Conv", g.input(np.float16([[[2048, 3]]])), np.float16([[[1, 1]]]))
    g.check("Sub", large, g("Floor", g("Abs", large)))


def norms(g: Builder) -> None:
    """On pixels as they lie, unless the mean is large or a group splits a channel."""
    for batch, channels, offset in [(1, 16, 1), (2, 20, 1), (1, 4, 1), (1, 16, 30)]:
        x = g("Conv", g.input(floats(batch, 3, 4, 6)), floats(channels, 3, 1, 1), floats(channels) + offset)
        g.check("DepthToSpace", x, blocksize=2, mode="CRD" if batch > 1 else "DCR")
        normalized = g("InstanceNormalization", x, floats(channels), floats(channels))
        g.check("Add", g("Relu", normalized), g("Neg", g("Sigmoid", x)))
        for groups, shape in [(2, g("Shape", x)), (3, g("Shape", x)), (4, [batch, channels, -1])]:
            split = g(
                "InstanceNormalization", g("Reshape", x, [0, groups, -1]), floats(groups), floats(groups)
            )
            g.check("Tanh", g("Mul", g("Reshape", split, shape), floats(channels, *[1] * (1 + (groups < 4)))))
        line = g("Conv", g.input(floats(batch, 3, 9)), floats(channels, 3, 1), floats(channels) + offset)
        centred = g("Sub", line, g("ReduceMean", line, [2]))
        spread = g("Sqrt", g("Add", g("ReduceMean", g("Mul", centred, centred), [2]), 1e-5))
        g.check("Mul", g("Div", centred, spread), floats(channels, 1))


def chains(g: Builder) -> None:
    """On arrays that are large enough to be compiled for, in layouts that disagree, and on small ones."""
    for copies in [1, 64]:
        x = g("Tile", g.input(floats(3, 4)), [copies, copies])
        turned = g("Transpose", g("Tile", g.input(floats(4, 3)), [copies, copies]))
        shared = g("Sub", g("Mul", x, floats(4 * copies)), turned)
        twice = g("Tanh", g("Pow", shared, 2.0))
        joined = g("Clip", g("Add", g("Mul", twice, twice), g("PRelu", shared, floats(1))), -1.0, 1.5)
        for each in [joined, shared]:
            g.check("Slice", each, [-3, -5], [999, 999])


def old(g: Builder) -> None:
    g.versions[""] = 7
    x = g.input(floats(1, 2, 3, 4))
    g.check("Softmax", x, axis=2)
    g.check("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")
    g.check("Slice", x, starts=[1], ends=[-1], axes=[3])
    g.check("Pad", x, pads=[0, 0, 1, 0, 0, 0, 0, 2], mode="reflect")
    g.check("Clip", g("Dropout", x, ratio=0.3), min=-0.5)
    g.check("Squeeze", g("ReduceSum", x, axes=[2]), axes=[0])
    g.check("Split", x, axis=3, split=[1, 3], count=2)
    g.check("TopK", x, k=2, count=2)


ALL = [
    fused,
    attention,
    groups,
    quantized,
    blocks,
    rounded_blocks,
    windows,
    rewritten,
    spelled,
    suppressed,
    ragged,
    margins,
    corners,
    pieces,
    levels,
    wide_levels,
    dynamic,
    halves,
    norms,
    chains,
    old,
]
