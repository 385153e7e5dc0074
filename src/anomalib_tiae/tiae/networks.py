"""The networks that restore."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.settings import Settings

_STRIDE = 16


def _convolutions(*widths: int, stride: int = 1) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        convolution = nn.Conv2d(inputs, outputs, 3, 1 if layers else stride, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class GlobalMixing(nn.Module):
    """Lets every position see every other. Undoing a turn moves content further than convolutions reach."""

    def __init__(self, channels: int, positions: int) -> None:
        super().__init__()
        size = channels * positions
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(size, 256), nn.ReLU(), nn.Linear(256, size))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layers(features).view(features.shape)


class UNet(nn.Module):
    """As published: four encoder and four decoder blocks, each a pooling or upsampling and two convolutions.

    The tuned form folds 2x2 pixels into channels in place of the first block, which is four times cheaper, and mixes
    all positions at the bottom. The plain autoencoder has one convolution a block and no skips.
    """

    def __init__(self, inputs: int, outputs: int, grid: Sequence[int], settings: Settings) -> None:
        super().__init__()
        self.skips = settings.restorer == "unet"
        depth = 2 if self.skips else 1
        fold = 1 if settings.as_published else 2
        widths = [settings.width * factor for factor in ((1, 2, 4, 8, 8) if fold == 1 else (1, 2, 4, 4))]
        self.padding = (0, -grid[1] % _STRIDE, 0, -grid[0] % _STRIDE)
        self.stem = nn.Sequential(nn.PixelUnshuffle(fold), _convolutions(inputs * fold**2, *[widths[0]] * depth))
        self.encoder = nn.ModuleList(_convolutions(wide, *[wider] * depth) for wide, wider in pairwise(widths))
        positions = (grid[0] + self.padding[3]) * (grid[1] + self.padding[1]) // _STRIDE**2
        self.bottom = nn.Identity() if settings.as_published else GlobalMixing(widths[-1], positions)
        self.decoder = nn.ModuleList(
            _convolutions(wider + wide * self.skips, *[wide] * depth) for wider, wide in pairwise(widths[::-1])
        )
        self.head = nn.Sequential(nn.Conv2d(widths[0], outputs * fold**2, 1), nn.PixelShuffle(fold))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, erased: Tensor) -> Tensor:
        levels = [self.stem(functional.pad(erased, self.padding).contiguous(memory_format=torch.channels_last))]
        for block in self.encoder:
            levels.append(block(functional.max_pool2d(levels[-1], 2)))
        features = self.bottom(levels.pop())
        for block in self.decoder:
            features = functional.interpolate(features, scale_factor=2.0)
            features = block(torch.cat([features, levels.pop()], 1) if self.skips else features)
        return self.head(features)[:, :, : erased.shape[2], : erased.shape[3]]


class Chooser(nn.Sequential):
    """Gives each transformation a logit: how likely it is to be the one that must be undone."""

    def __init__(self, channels: int, choices: int, width: int) -> None:
        super().__init__(
            _convolutions(channels, width, stride=2),
            _convolutions(width, 2 * width, 2 * width, stride=2),
            _convolutions(2 * width, 4 * width, 4 * width, stride=2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(4 * width, choices),
        )
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
