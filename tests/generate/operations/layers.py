"""The layers of neural networks, and images."""

from collections.abc import Callable
from typing import Any

import mlx.core as mx
import numpy as np
import torch
import torch.nn.functional as nn

from .products import in_mlx
from .table import FLOATS, NUMBERS, REAL, Options, X, case, each_input, inexact

torch.set_grad_enabled(False)


def in_torch(function: Callable[..., Any]) -> Callable[..., Any]:
    def convert(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return value
        return torch.tensor(value if value.dtype == bool else value + np.float64(0))

    def run(*arguments: Any) -> Any:
        return each_input(function(*each_input(arguments, convert)), lambda result: result.numpy())

    return run


def small(*shape: int) -> X:
    return X(shape, -1, 1)


BATCHES = [(2, 3, 4), (4,), (0, 4), (17, 4)]
case("NDArrayEx.linear", lambda x, w, b: x @ w.T + b, X(), X((5, 4)), X((5,)), dtypes=NUMBERS, shapes=BATCHES)
for name, function in [
    ("none", torch.clone),
    ("relu", nn.relu),
    ("gelu", nn.gelu),
    ("gelu_tanh", lambda x: nn.gelu(x, approximate="tanh")),
    ("silu", nn.silu),
    ("sigmoid", nn.sigmoid),
    ("tanh", nn.tanh),
    ("hard_swish", nn.hardswish),
]:
    case(
        "Ops.linear",
        in_torch(lambda x, w, b, _, r, f=function: f(nn.linear(x, w, b)) + r),
        X(),
        small(5, 4),
        X((5,)),
        name,
        X((5,)),
        dtypes=FLOATS,
        shapes=BATCHES,
    )
case(
    "Ops.layerNorm",
    in_torch(lambda x, *a: nn.layer_norm(x, (4,), *a)),
    X(),
    X((4,)),
    None,
    0.5,
    dtypes=REAL,
    shapes=BATCHES,
    gives=inexact,
)
case(
    "NDArrayEx.layerNorm",
    in_torch(nn.layer_norm),
    X((2, 3, 4)),
    (3, 4),
    X((3, 4)),
    X((3, 4)),
    0.5,
    dtypes=FLOATS,
)
case(
    "Ops.rmsNorm",
    in_torch(lambda x, *a: nn.rms_norm(x, (4,), *a)),
    X(),
    X((4,)),
    0.5,
    dtypes=REAL,
    shapes=BATCHES,
    gives=inexact,
)
for slopes in [(), (3,)]:
    case(
        "NDArrayEx.prelu",
        in_torch(lambda x, a: nn.prelu(x, a.reshape(-1))),
        X((2, 3, 4)),
        X(slopes),
        dtypes=FLOATS,
    )
case("NDArrayEx.dropout", lambda x, *_: x, X((2, 3)), 0.5, False)
for axis, training in [(1, False), (1, True), (-1, True)]:
    case(
        "NDArrayEx.batchNorm",
        in_torch(
            lambda x, m, v, g, b, a, mo, e, t: nn.batch_norm(
                x.movedim(a, 1), m, v, g, b, t, 1 - mo, e
            ).movedim(1, a)
        ),
        X((2, 3, 3)),
        X((3,)),
        X((3,), 0),
        X((3,)),
        X((3,)),
        axis,
        0.75,
        0.5,
        training,
        dtypes=FLOATS,
    )


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, options: Options) -> torch.Tensor:
    given = {name: values[0] for name, values in options.items()}
    mask, scale = given.get("withMask"), given.get("withScale")
    if "withSequenceLengths" in given:
        mask = torch.block_diag(*(torch.ones(n, n, dtype=torch.bool) for n in given["withSequenceLengths"]))
    return nn.scaled_dot_product_attention(
        q, k, v, mask, is_causal="withCausal" in given, scale=scale, enable_gqa=True
    )


for options in [
    {},
    {"withScale": [0.25], "withCausal": [True]},
    {"withMask": [X((4, 1, 5))]},
    {"withMask": [np.tri(5, k=1, dtype=bool)]},
    {"withSequenceLengths": [(2, 3)]},
]:
    case(
        "Ops.attention",
        in_torch(attention),
        small(1, 4, 5, 3),
        X((1, 2, 5, 3)),
        X((1, 2, 5, 2)),
        Options(options),
        dtypes=FLOATS,
    )

for traditional in [False, True]:
    for dims, base, offset in [
        (6, 100.0, 3),
        (4, 100.0, np.array([0, 5], "int32")),
        (4, np.array([1, 8], "float32"), np.array(2, "int32")),
    ]:

        def rope(x: mx.array, dims: int, traditional: bool, base: Any, scale: float, offset: Any) -> mx.array:
            spans = {"base": base} if isinstance(base, float) else {"base": None, "freqs": base}
            return mx.fast.rope(x, dims, traditional=traditional, scale=scale, offset=offset, **spans)

        # MLX has no float64 here.
        case(
            "Ops.rope",
            in_mlx(rope),
            X((2, 2, 3, 6)),
            dims,
            traditional,
            base,
            0.5,
            offset,
            dtypes=[FLOATS[0], *FLOATS[2:]],
        )

for axes, space in [(1, (17,)), (2, (5, 4)), (3, (3, 4, 3))]:
    convolve, deconvolve = getattr(nn, f"conv{axes}d"), getattr(nn, f"conv_transpose{axes}d")
    x, weight, bias = X((2, 4, *space), 0, 2), X((2, 2, *[2] * axes), 0, 2), X((2,))
    stride, padding, dilation, extra = (2, 1, 2)[:axes], (1, 0, 1)[:axes], (1, 2, 1)[:axes], (1, 0, 0)[:axes]
    dtypes = NUMBERS if axes == 1 else FLOATS[:2]
    case(
        "NDArrayEx.convolution",
        in_torch(convolve),
        x,
        weight,
        bias,
        stride,
        padding,
        dilation,
        2,
        dtypes=dtypes,
    )
    case(
        f"Ops.conv{axes}d",
        in_torch(lambda x, w, b, _, f=convolve: f(x, w, b, 2, 1, groups=2)),
        x,
        weight,
        None,
        Options(withStride=[(2,)], withPadding=[(1,)], withGroups=[2]),
        dtypes=dtypes,
    )

    def transposed(
        x: torch.Tensor, w: torch.Tensor, b: torch.Tensor, *how: Any, f: Callable = deconvolve
    ) -> torch.Tensor:
        """PyTorch's weight is (in, out / groups, ...)."""
        return f(x, w.unflatten(0, (2, -1)).transpose(1, 2).flatten(0, 1), b, *how[:3], 2, how[3])

    case(
        "NDArrayEx.deconvolution",
        in_torch(transposed),
        X((1, 4, *[3] * axes)),
        small(6, 2, *[2] * axes),
        X((6,)),
        stride,
        padding,
        extra,
        dilation,
        2,
        dtypes=FLOATS,
    )

    pools = {name: getattr(nn, f"{name}_pool{axes}d") for name in ["max", "avg", "lp"]}
    x, kernel, stride, padding = X((1, 2, *space)), (3, 2, 2)[:axes], (3, 2, 2)[:axes], (1, 1, 0)[:axes]
    for ceil in [False, True]:
        case(
            "NDArrayEx.maxPool",
            in_torch(lambda x, k, s, p, c, f=pools["max"]: f(x, k, s, p, ceil_mode=c)),
            x,
            kernel,
            stride,
            padding,
            ceil,
            dtypes=REAL,
        )
        for counted in [False, True]:
            case(
                "NDArrayEx.avgPool",
                in_torch(pools["avg"]),
                x,
                kernel,
                stride,
                padding,
                ceil,
                counted,
                dtypes=REAL if axes == 1 else FLOATS[:1],
                gives=inexact,
            )
    case(
        "NDArrayEx.lpPool",
        in_torch(lambda x, p, k, s, *_, f=pools["lp"]: f(x, p, k if len(k) > 1 else k[0], s)),
        x,
        2.0,
        kernel,
        stride,
        (0,) * axes,
        False,
        dtypes=FLOATS,
    )
    flat = X((2, 2, *space[:2]))
    case("NDArrayEx.globalMaxPool", lambda x: x.reshape(2, 2, -1).max(-1), flat, dtypes=REAL)
    case("NDArrayEx.globalAvgPool", lambda x: x.reshape(2, 2, -1).mean(-1), flat, dtypes=REAL, gives=inexact)
    case(
        "NDArrayEx.globalLpPool",
        lambda x, p: np.linalg.norm(x.reshape(2, 2, -1), p, -1),
        flat,
        3.0,
        dtypes=REAL,
        gives=inexact,
    )
case(
    "NDArrayEx.convolution",
    in_torch(nn.conv1d),
    X((0, 2, 5)),
    X((3, 2, 2)),
    None,
    (1,),
    (0,),
    (1,),
    1,
    dtypes=["float32"],
)


def general(x: mx.array, weight: mx.array, *_: Any) -> mx.array:
    """MLX has the channels last."""
    x, weight = (mx.moveaxis(each, 1, -1) for each in [x, weight])
    return mx.moveaxis(mx.conv_general(x, weight, (2, 1), ([1, 0], [2, 1]), (1, 2), (2, 3), flip=True), -1, 1)


GENERAL = Options(
    withStride=[(2, 1)],
    withPadding=[(1, 0), (2, 1)],
    withKernelDilation=[(1, 2)],
    withInputDilation=[(2, 3)],
    withFlip=[True],
)
case("Ops.convGeneral", in_mlx(general), X((1, 2, 3, 3)), X((2, 2, 2, 3)), None, GENERAL, dtypes=FLOATS)


def recurrent(kind: str, biases: bool, both_ways: bool, batch_first: bool, *activation: str) -> None:
    options = {"bias": biases, "bidirectional": both_ways, "batch_first": batch_first}
    layer = getattr(torch.nn, kind.upper())(3, 2, 2, *activation, **options).double()
    names = [
        f"{role}_{source}_l{level}{direction}"
        for level in range(2)
        for role in ["weight", "bias"][: 1 + biases]
        for direction in ["", "_reverse"][: 1 + both_ways]
        for source in ["ih", "hh"]
    ]

    def run(x: torch.Tensor, state: Any, parameters: list[torch.Tensor], *_: Any) -> list[torch.Tensor]:
        layer.load_state_dict(dict(zip(names, parameters, strict=True)))
        output, final = layer(x, state)
        return [output, *final] if kind == "lstm" else [output, final]

    state, parameters = small(2 + 2 * both_ways, 2, 2), [small(*getattr(layer, name).shape) for name in names]
    x, states = small(2, 3, 3) if batch_first else small(3, 2, 3), [state, state] if kind == "lstm" else state
    case(
        f"NDArrayEx.{kind}",
        in_torch(run),
        x,
        states,
        parameters,
        biases,
        2,
        *activation,
        0.5,
        False,
        both_ways,
        batch_first,
        dtypes=FLOATS,
    )


for flags in [(True, True, True), (False, False, False)]:
    recurrent("rnn", *flags, "relu" if flags[0] else "tanh")
    recurrent("gru", *flags)
    recurrent("lstm", *flags)

MODES = ["nearest", "bilinear", "area", "bicubic"]


def resize(image: torch.Tensor, width: int, height: int, mode: int) -> torch.Tensor:
    batch = image.reshape(-1, *image.shape[-3:]).movedim(-1, 1)
    return (
        nn.interpolate(batch, (height, width), mode=MODES[mode], antialias=mode % 2 == 1)
        .movedim(1, -1)
        .reshape(*image.shape[:-3], height, width, -1)
    )


def interpolate(x: torch.Tensor, size: tuple[int, ...], mode: int, align: bool) -> torch.Tensor:
    antialias = mode % 2 == 1 and not align
    return nn.interpolate(x, size, mode=MODES[mode], align_corners=align or None, antialias=antialias)


for mode in range(len(MODES)):
    case(
        "NDArrayEx.resize",
        in_torch(resize),
        X(),
        7,
        3,
        mode,
        dtypes=FLOATS,
        shapes=[(5, 4, 2), (2, 1, 17, 1)],
    )
    for width, height in [(2, 1), (5, 13), (20, 4)]:
        case("NDArrayEx.resize", in_torch(resize), X((13, 11, 1)), width, height, mode, dtypes=["float32"])
    for align in [False, True][: 1 + mode % 2]:
        case(
            "NDArrayEx.interpolation",
            in_torch(interpolate),
            X((1, 2, 3, 5)),
            (4, 2),
            mode,
            align,
            dtypes=FLOATS,
        )
case(
    "NDArrayEx.resize",
    in_torch(lambda *a: resize(*a).round().clamp(0, 255)),
    X((3, 3, 1), 0, 255),
    6,
    6,
    3,
    dtypes=["uint8"],
)
IMAGES = [(2, 4, 3), (2, 1, 2, 3), (0, 2, 2, 3)]
case(
    "NDArrayEx.toTensor",
    lambda x: np.moveaxis(x, -1, -3) / 255,
    X(low=0, high=100),
    dtypes=REAL,
    shapes=IMAGES,
    gives="float32",
)
case("NDArrayEx.crop", lambda x, *_: x[..., 0:1, 1:3, :], X(), 1, 0, 2, 1, shapes=IMAGES)
case(
    "NDArrayEx.normalize",
    lambda x, m, s: ((x.T - m) / s).T,
    X((3, 2, 2)),
    (1.0, 2.0, 0.5),
    (2.0, 4.0, 0.5),
    dtypes=["float32", "uint8"],
    gives="float32",
)
