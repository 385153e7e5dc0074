"""Restorers that are convolutional networks."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.components.detector import Lesson
from anomalib_tiae.errors import InputError
from anomalib_tiae.settings import Settings
from anomalib_tiae.tiae.loss import restoration_error, restoration_loss
from anomalib_tiae.tiae.restorer import Restorer

_STRIDE = 16


def _convolutions(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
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
        fold = 1 if settings.published_network else 2
        widths = [settings.width * factor for factor in ((1, 2, 4, 8, 8) if fold == 1 else (1, 2, 4, 4))]
        self.padding = (0, -grid[1] % _STRIDE, 0, -grid[0] % _STRIDE)
        self.stem = nn.Sequential(nn.PixelUnshuffle(fold), _convolutions(inputs * fold**2, *[widths[0]] * depth))
        self.encoder = nn.ModuleList(_convolutions(wide, *[wider] * depth) for wide, wider in pairwise(widths))
        positions = (grid[0] + self.padding[3]) * (grid[1] + self.padding[1]) // _STRIDE**2
        self.bottom = nn.Identity() if settings.published_network else GlobalMixing(widths[-1], positions)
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


class NetworkRestorer(Restorer):
    """One network restores the view from any of the transformations, without being told which."""

    def __init__(self, channels: int, names: list[str], grid: Sequence[int], settings: Settings) -> None:
        super().__init__(channels, names)
        inputs = {transformation.channels for transformation in self.transformations}
        if len(inputs) > 1:
            raise InputError(f"The transformations {names} must leave equally many channels to share a network.")
        self.settings = settings
        self.network = UNet(inputs.pop(), channels, grid, settings)

    def errors(self, view: Tensor, left_out: Tensor | None) -> Iterator[Tensor]:
        for index in range(len(self.chains)):
            yield restoration_error(self.network(self.erase(view, index)), view)

    def loss(self, view: Tensor, errors: Tensor | None, lesson: Lesson) -> Tensor:
        rows = lesson.rows_to_learn()
        view, keep = view[rows], lesson.keep[rows]
        if self.settings.flip_and_shift:
            view, keep = flip_and_shift(view, keep)
        count = len(self.chains)
        if self.settings.published_network:
            erased = torch.cat([self.erase(view, index) for index in range(count)])
            view, keep = view.repeat(count, 1, 1, 1), keep.repeat(count, 1, 1)
        else:  # one transformation a picture estimates the same mean, in more and cheaper steps
            first = int(torch.randint(count, ()))
            parts = enumerate(view.tensor_split(min(count, len(view))), first)
            erased = torch.cat([self.erase(part, index % count) for index, part in parts])
        return restoration_loss(self.network(erased), view, keep)

    def erase(self, view: Tensor, index: int) -> Tensor:
        erased = self.chains[index](view)
        same_shape = erased.shape[2:] == view.shape[2:]
        return erased if same_shape else functional.interpolate(erased, view.shape[2:], mode="bilinear")


def flip_and_shift(view: Tensor, keep: Tensor) -> tuple[Tensor, Tensor]:
    """Mirror half of the pictures, and shift the batch by up to an eighth. What is kept moves along."""
    both = torch.cat([view, keep[:, None].to(view.dtype)], 1)
    both = torch.where((torch.rand(len(both)) < 0.5).to(both.device)[:, None, None, None], both.flip(3), both)
    height, width = both.shape[2:]
    top, left = int(torch.randint(2 * (height // 8) + 1, ())), int(torch.randint(2 * (width // 8) + 1, ()))
    padded = functional.pad(both, (width // 8, width // 8, height // 8, height // 8), mode="reflect")
    both = padded[:, :, top : top + height, left : left + width]
    return both[:, :-1], both[:, -1] > 0
