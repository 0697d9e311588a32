"""Halflit's networks in PyTorch, with their parameters in the same order."""

import torch
import torch.nn.functional as F
from torch import nn


def conv(cin: int, cout: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    return nn.Conv2d(cin, cout, kernel, stride, kernel // 2, bias=False)


class Block(nn.Module):
    def __init__(self, cin: int, cout: int, stride: int, shortcut_reads_activation: bool) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(cin), conv(cin, cout, stride=stride)
        self.bn2, self.conv2 = nn.BatchNorm2d(cout), conv(cout, cout)
        self.shortcut = conv(cin, cout, 1, stride) if cin != cout else nn.Identity()
        self.shortcut_reads_activation = shortcut_reads_activation

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        a = F.leaky_relu(self.bn1(x), 0.1, inplace=True)
        y = self.conv2(F.leaky_relu(self.bn2(self.conv1(a)), 0.1, inplace=True))
        return y + self.shortcut(a if self.shortcut_reads_activation else x)


def head(width: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, classes)]


def wide_resnet(depth: int, k: int, classes: int) -> nn.Sequential:
    layers, cin = [conv(3, 16)], 16
    for stage, cout in enumerate([16 * k, 32 * k, 64 * k]):
        for i in range((depth - 4) // 6):
            layers.append(Block(cin, cout, 2 if stage and not i else 1, not stage and cin != cout))
            cin = cout
    return nn.Sequential(*layers, nn.BatchNorm2d(cin), nn.LeakyReLU(0.1), *head(cin, classes))


def small_cnn(width: int, classes: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    cin = 3
    for stage in range(3):
        cout = width << stage
        layers += [nn.MaxPool2d(2)] if stage else []
        for _ in range(2):
            layers += [conv(cin, cout), nn.BatchNorm2d(cout), nn.ReLU(inplace=True)]
            cin = cout
    return nn.Sequential(*layers, *head(cin, classes))


class Residual(nn.Sequential):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x + super().forward(x)


def build_conv_block(cin: int, cout: int, pool: bool = False) -> nn.Sequential:
    return nn.Sequential(conv(cin, cout), *[nn.MaxPool2d(2)] * pool, nn.BatchNorm2d(cout), nn.ReLU())


def build_resnet9(width: int, classes: int) -> nn.Sequential:
    """Each of the three stages pools before its batch norm. The first and the last end in a residual block."""
    layers = [build_conv_block(3, width)]
    for stage in range(3):
        channels = width << (stage + 1)
        layers.append(build_conv_block(channels // 2, channels, pool=True))
        if stage != 1:
            layers.append(Residual(build_conv_block(channels, channels), build_conv_block(channels, channels)))
    return nn.Sequential(*layers, *head(8 * width, classes))


def mlp(inputs: int, width: int, classes: int) -> nn.Sequential:
    hidden = [nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.Linear(width, width), nn.ReLU(inplace=True)]
    return nn.Sequential(*hidden, nn.Linear(width, classes))


def build(name: str, classes: int = 10, features: int = 0) -> nn.Sequential:
    """Takes the names of `--model`. The MLP takes rows of `features` numbers, the others RGB images."""
    family, *sizes = name.split("-")
    if family == "wrn":
        return wide_resnet(int(sizes[0]), int(sizes[1]), classes)
    if family == "cnn":
        return small_cnn(int(sizes[0]) if sizes else 32, classes)
    if family == "resnet9":
        return build_resnet9(int(sizes[0]), classes)
    if family == "mlp":
        return mlp(features, int(sizes[0]) if sizes else 128, classes)
    raise ValueError(f"unknown network {name}")
