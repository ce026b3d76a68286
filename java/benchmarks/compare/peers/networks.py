"""The networks whose training is timed, as in Networks.java. Each has ten classes."""

from torch import Tensor, nn

from ..cases import ENCODER

CLASSES = 10
# MobileNetV2's stages: the expansion, the width, the number of blocks and the first stride.
STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


class Sum(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        return self[0](x) + self[1](x)


class FirstToken(nn.Module):
    def forward(self, states: dict[str, Tensor]) -> Tensor:
        return states["last_hidden_state"][:, 0]


def normalized(channels: int, filters: int, size: int, stride: int = 1, groups: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, filters, size, stride, size // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters))


def pooled(layers: list[nn.Module], width: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, CLASSES))


def perceptron() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, CLASSES)
    )


def convolutions() -> nn.Module:
    blocks = (
        nn.Sequential(normalized(*each, 3), nn.ReLU(True), nn.MaxPool2d(2)) for each in ((3, 32), (32, 64))
    )
    return nn.Sequential(*blocks, nn.Flatten(), nn.Linear(64 * 8 * 8, CLASSES))


def res_net_18() -> nn.Module:
    layers = [normalized(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    for at in range(8):
        width, stride = 64 << at // 2, 2 if at > 0 and at % 2 == 0 else 1
        body = nn.Sequential(
            normalized(width // stride, width, 3, stride), nn.ReLU(True), normalized(width, width, 3)
        )
        layers += [
            Sum([body, nn.Identity() if stride == 1 else normalized(width // 2, width, 1, 2)]),
            nn.ReLU(True),
        ]
    return pooled(layers, 512)


def mobile_net_v2() -> nn.Module:
    layers, channels = [normalized(3, 32, 3, 2), nn.ReLU6(True)], 32
    for expansion, width, blocks, stride in STAGES:
        for at in range(blocks):
            wide = expansion * channels
            body = [normalized(channels, wide, 1), nn.ReLU6(True)] if expansion > 1 else []
            body += [
                normalized(wide, wide, 3, 1 if at else stride, wide),
                nn.ReLU6(True),
                normalized(wide, width, 1),
            ]
            layers.append(Sum([nn.Sequential(*body), nn.Identity()]) if at else nn.Sequential(*body))
            channels = width
    return pooled([*layers, normalized(channels, 1280, 1), nn.ReLU6(True)], 1280)


def mini_lm() -> nn.Module:
    # Imported late, since only this case needs it.
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    encoder = transformers.AutoModel.from_pretrained(ENCODER, add_pooling_layer=False)
    return nn.Sequential(encoder, FirstToken(), nn.Linear(encoder.config.hidden_size, CLASSES)).train()


TRAINED = {
    "trainPerceptron": perceptron,
    "trainConvolutions": convolutions,
    "trainResNet": res_net_18,
    "trainMobileNet": mobile_net_v2,
    "trainMiniLm": mini_lm,
}
