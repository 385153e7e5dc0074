"""Decoders and encoders. Latents are [B, Z, h, w]: one position for a picture, or one for each patch."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional


def _plan(size: Sequence[int], width: int) -> tuple[list[int], tuple[int, int]]:
    """The widths from fine to coarse, and the coarsest grid, which is about 4x4."""
    halvings = max(1, round(math.log2(math.sqrt(size[0] * size[1]) / 4)))
    grid = (math.ceil(size[0] / 2**halvings), math.ceil(size[1] / 2**halvings))
    return [width * min(2**level, 8) for level in range(halvings)], grid


class DcganDecoder(nn.Module):
    def __init__(self, latent_size: int, size: Sequence[int], width: int) -> None:
        super().__init__()
        widths, grid = _plan(size, width)
        self.size = size
        layers: list[nn.Module] = [nn.Flatten(), nn.Linear(latent_size, widths[-1] * grid[0] * grid[1])]
        layers.append(nn.Unflatten(1, (widths[-1], *grid)))
        for inputs, outputs in pairwise([*widths[::-1], 3]):
            layers += [nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
        self.layers = nn.Sequential(*layers, nn.Tanh())

    def forward(self, latents: Tensor) -> Tensor:
        return self.layers(latents * latents.shape[1] ** 0.5)[:, :, : self.size[0], : self.size[1]]


class DcganEncoder(nn.Module):
    def __init__(self, latent_size: int, size: Sequence[int], width: int) -> None:
        super().__init__()
        widths, grid = _plan(size, width)
        self.padding = (0, grid[1] * 2 ** len(widths) - size[1], 0, grid[0] * 2 ** len(widths) - size[0])
        layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(0.2)]
        for inputs, outputs in pairwise(widths):
            layers += [nn.Conv2d(inputs, outputs, 4, 2, 1, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2)]
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(widths[-1] * grid[0] * grid[1], latent_size))

    def forward(self, pictures: Tensor) -> Tensor:
        return functional.normalize(self.layers(functional.pad(pictures, self.padding)))[..., None, None]


class PatchNetwork(nn.Module):
    """The same small network for every patch: a linear map, which can start as the PCA, plus a learned correction."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        last = nn.Linear(width, outputs)
        nn.init.zeros_(last.weight)
        self.correction = nn.Sequential(nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU(), last)

    def forward(self, features: Tensor) -> Tensor:
        patches = features.permute(0, 2, 3, 1)
        return (self.linear(patches) + self.correction(patches)).permute(0, 3, 1, 2)


class PatchDecoder(PatchNetwork):
    def forward(self, latents: Tensor) -> Tensor:
        return super().forward(latents * latents.shape[1] ** 0.5)


class PatchEncoder(PatchNetwork):
    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(super().forward(features))
