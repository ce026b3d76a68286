"""Kinds of network that people write for themselves, which timm and transformers lack."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional


class Step(nn.Module):
    """A function of an input and some layers."""

    def __init__(self, function: Callable[..., Tensor], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return self.function(x, *self.layers)


def residual(*layers: nn.Module) -> nn.Module:
    return Step(lambda x, body: x + body(x), nn.Sequential(*layers))


def conv(channels: int, filters: int, size: int = 3, stride: int = 1, **more: object) -> nn.Module:
    return nn.Conv2d(channels, filters, size, stride, size // 2 * more.get("dilation", 1), **more)


def detector() -> nn.Module:
    """Stages that split their channels, a pyramid of poolings, and boxes from bins."""

    def unit(*sizes: int) -> nn.Module:
        return nn.Sequential(conv(*sizes), nn.SiLU())

    def split(x: Tensor, first: nn.Module, middle: nn.Module, last: nn.Module) -> Tensor:
        kept, passed = first(x).chunk(2, 1)
        return last(torch.cat([kept, passed, middle(passed)], 1))

    def stage(channels: int, width: int) -> nn.Module:
        middle = residual(unit(width // 2, width // 2), unit(width // 2, width // 2))
        return Step(split, unit(channels, width, 1), middle, unit(3 * width // 2, width, 1))

    def top(x: Tensor, down: nn.Module, merge: nn.Module, head: nn.Module) -> Tensor:
        levels = [down(x)]
        for _ in range(3):
            levels.append(functional.max_pool2d(levels[-1], 5, 1, 2))
        raised = functional.interpolate(torch.cat(levels, 1), scale_factor=2)
        bins, classes = head(merge(torch.cat([raised, x], 1))).flatten(2).split([64, 80], 1)
        boxes = (bins.unflatten(1, (4, 16)).softmax(2) * torch.arange(16.0)[:, None]).sum(2)
        return torch.cat([boxes, classes.sigmoid()], 1)

    stages = [nn.Sequential(unit(width // 2, width, 3, 2), stage(width, width)) for width in (32, 64, 128)]
    last = Step(top, unit(128, 64, 3, 2), stage(384, 128), conv(128, 144, 1))
    return nn.Sequential(unit(3, 16, 3, 2), *stages, last)


def u_net(axes: int = 2, width: int = 16) -> nn.Module:
    plain, raising = getattr(nn, f"Conv{axes}d"), getattr(nn, f"ConvTranspose{axes}d")

    def unit(channels: int, filters: int, stride: int = 1) -> nn.Module:
        norm = getattr(nn, f"InstanceNorm{axes}d")(filters, affine=True)
        return nn.Sequential(plain(channels, filters, 3, stride, 1), norm, nn.LeakyReLU())

    inner: nn.Module = nn.Identity()
    for own in (4 * width, 2 * width, width):
        below = nn.Sequential(unit(own, 2 * own, 2), inner, raising(2 * own, own, 2, 2))
        inner = Step(lambda x, below, merge: merge(torch.cat([x, below(x)], 1)), below, unit(2 * own, own))
    return nn.Sequential(unit(3, width), inner, plain(width, 4, 1), nn.Softmax(1))


def upscaler() -> nn.Module:
    def dense(x: Tensor, *layers: nn.Module) -> Tensor:
        seen = x
        for layer in layers[:-1]:
            seen = torch.cat([seen, functional.leaky_relu(layer(seen), 0.2)], 1)
        return x + 0.2 * layers[-1](seen)

    blocks = [Step(dense, conv(32, 16), conv(48, 16), conv(64, 32)) for _ in range(2)]
    return nn.Sequential(conv(3, 32), *blocks, conv(32, 128), nn.PixelShuffle(2), nn.PReLU(32), conv(32, 3))


def painter() -> nn.Module:
    def unit(*sizes: int) -> nn.Module:
        mirrored = conv(*sizes, padding_mode="reflect")
        return nn.Sequential(mirrored, nn.InstanceNorm2d(sizes[1], affine=True), nn.ReLU())

    body = [unit(3, 16, 9), unit(16, 48, 3, 2), residual(unit(48, 48)), residual(unit(48, 48))]
    return nn.Sequential(*body, nn.Upsample(scale_factor=2), unit(48, 16), conv(16, 3, 9))


def denoiser() -> nn.Module:
    def unit(channels: int, filters: int) -> nn.Module:
        return nn.Sequential(nn.GroupNorm(16, channels), nn.SiLU(), conv(channels, filters))

    body = [conv(3, 64), residual(unit(64, 64), unit(64, 64)), nn.Upsample(scale_factor=2), conv(64, 32)]
    return nn.Sequential(*body, residual(unit(32, 32), unit(32, 32)), unit(32, 3))


def segmenter() -> nn.Module:
    def pyramid(x: Tensor, *branches: nn.Module) -> Tensor:
        whole = x.mean((2, 3), keepdim=True).expand_as(x)
        return torch.cat([whole, *(branch(x).relu() for branch in branches)], 1)

    down = [each for sizes in ((3, 24), (24, 48), (48, 96)) for each in (conv(*sizes, 3, 2), nn.ReLU())]
    spread = Step(pyramid, *(conv(96, 48, dilation=rate) for rate in (2, 4, 6)))
    return nn.Sequential(*down, spread, conv(240, 21, 1), nn.Upsample(scale_factor=8, mode="bilinear"))


def faces() -> nn.Module:
    def stage(channels: int, width: int) -> nn.Module:
        inner = [conv(width, 2 * width, 1), nn.PReLU(2 * width), conv(2 * width, 2 * width, groups=2 * width)]
        block = residual(nn.BatchNorm2d(width), *inner, nn.PReLU(2 * width), conv(2 * width, width, 1))
        return nn.Sequential(conv(channels, width, 3, 2), nn.PReLU(width), block)

    stages = [stage(*sizes) for sizes in ((3, 32), (32, 64), (64, 128))]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), Step(functional.normalize))


def shuffler() -> nn.Module:
    def shuffle(x: Tensor, branch: nn.Module) -> Tensor:
        kept, passed = x.chunk(2, 1)
        return torch.cat([kept, branch(passed)], 1).unflatten(1, (2, -1)).transpose(1, 2).flatten(1, 2)

    def block(half: int) -> nn.Module:
        layers = [conv(half, half, 1), nn.ReLU(), conv(half, half, groups=half), conv(half, half, 1)]
        return Step(shuffle, nn.Sequential(*layers, nn.ReLU()))

    first = [conv(3, 24, 3, 2), nn.MaxPool2d(3, 2, 1), conv(24, 116, 1, 2), *(block(58) for _ in range(4))]
    second = [conv(116, 232, 1, 2), *(block(116) for _ in range(4))]
    return nn.Sequential(*first, *second, nn.AdaptiveAvgPool2d(1))


def reader() -> nn.Module:
    """Reads a line of text from a picture."""
    down = [each for sizes in ((3, 32), (32, 96)) for each in (conv(*sizes), nn.ReLU(), nn.MaxPool2d(2))]
    lines = Step(lambda x, rnn: rnn(x.mean(2).permute(2, 0, 1))[0], nn.LSTM(96, 128, 2, bidirectional=True))
    return nn.Sequential(*down, lines, nn.Linear(256, 97), nn.LogSoftmax(2))


def listener() -> nn.Module:
    """Gated and depthwise convolutions along time, before a GRU."""

    def block() -> nn.Module:
        gated = [nn.Conv1d(144, 288, 1), nn.GLU(1), nn.Conv1d(144, 144, 31, padding=15, groups=144)]
        turn = Step(lambda x: x.transpose(1, 2))
        return residual(turn, nn.LayerNorm(144), turn, *gated, nn.SiLU(), nn.Conv1d(144, 144, 1))

    steps = Step(lambda x, rnn: rnn(x.permute(2, 0, 1))[0], nn.GRU(144, 64))
    return nn.Sequential(nn.Conv1d(3, 144, 5, 2), *(block() for _ in range(4)), steps)
