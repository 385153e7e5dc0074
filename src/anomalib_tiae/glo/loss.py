"""GLO's losses."""

import torch
from torch import Tensor
from torch.nn import functional

_LEVELS = 3


def blur(pictures: Tensor) -> Tensor:
    taps = pictures.new_tensor([1, 4, 6, 4, 1]) / 16
    kernel = torch.outer(taps, taps).expand(pictures.shape[1], 1, 5, 5)
    return functional.conv2d(functional.pad(pictures, (2, 2, 2, 2), mode="replicate"), kernel, groups=len(kernel))


def laplacian_pyramid(pictures: Tensor) -> list[Tensor]:
    """From fine to coarse: what each blurring and halving of [B, C, H, W] removes, and last what remains."""
    levels = []
    for _ in range(_LEVELS):
        blurred = blur(pictures)
        levels.append(pictures - blurred)
        pictures = blurred[:, :, ::2, ::2]
    return [*levels, pictures]


def laplacian_loss(decoded: Tensor, original: Tensor, keep: Tensor) -> Tensor:
    """The sum over levels j of 4^j times the L1 norm, per kept value. `keep` is [B, H, W]."""
    # The pyramid is linear, so that of the difference is the difference of the two.
    levels = laplacian_pyramid((decoded - original) * keep[:, None])
    total = torch.stack([4**j * level.abs().sum() for j, level in enumerate(levels)]).sum()
    return total / (keep.sum().clamp(min=1) * original.shape[1])


def distance_loss(found: Tensor, wanted: Tensor, weights: Tensor) -> Tensor:
    """The mean Euclidean distance of [B, C, h, w] maps, with [B, h, w] weights. For latents, and for features."""
    return ((found - wanted).norm(dim=1) * weights).sum() / (weights.sum() + 1e-20)
