"""Recognise copies of a picture, such as the frames of a stopped belt, so that none vouches for another."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from anomalib_tiae.components.resize import resize

_SIDE = 16
_RADIUS_SHARE = 0.2  # of the usual distance to a similar picture; sensor noise and JPEG stay well inside
_MOST_CHANGE = 0.04  # of a thumbnail's size; where poses vary, two parts in one pose are close, yet no copies
_SMALLEST_RADIUS = 1e-3


def thumbnails(pictures: Tensor) -> Tensor:
    """[B, 3, H, W] to [B, 256]: grey, tiny and without their mean, so that noise and flicker hardly move them."""
    small = resize(pictures.mean(1, keepdim=True), (_SIDE, _SIDE)).flatten(1)
    return small - small.mean(1, keepdim=True)


def distances(some: Tensor, others: Tensor) -> Tensor:
    """In float64, because float32 cannot tell zero from the smallest radius; so on the CPU, which always has it."""
    return torch.cdist(some.cpu().double(), others.cpu().double())


def copy_radius(thumbs: Tensor) -> float:
    """A share of the usual distance to a similar picture, measured so that copies do not shrink it."""
    sample = thumbs[:: 1 + len(thumbs) // CopyFinder.CAPACITY]
    between = distances(sample, sample)
    distinct = ~(between < _SMALLEST_RADIUS).tril(-1).any(1)
    between = between[distinct][:, distinct]
    # Counting past the nearest few allows for a few copies of every picture.
    similar = between.kthvalue(min(max(8, len(between) // 20), len(between) - 1) + 1).values
    # The second term allows for many copies of one, up to 70% of the folder. More than that are the product itself.
    usual = max(similar.median().item(), similar.quantile(0.7).item() / 2)
    return max(min(_RADIUS_SHARE * usual, _MOST_CHANGE * sample.norm(dim=1).median().item()), _SMALLEST_RADIUS)


def group_copies(thumbs: Tensor, paths: Sequence[str], radius: float) -> Tensor:
    """For each picture, the index of the first that it copies or shares its file with. Groups do not chain."""
    near = torch.cat([distances(part, thumbs) < radius for part in thumbs.split(512)])
    groups = torch.full((len(thumbs),), -1)
    first_of_file: dict[str, int] = {}
    for index, path in enumerate(paths):
        first = first_of_file.setdefault(path, index)
        if first != index:
            groups[index] = groups[first]
        elif groups[index] < 0:
            groups[near[index] & (groups < 0)] = index
            groups[index] = index
    return groups.to(thumbs.device)


class CopyFinder(nn.Module):
    """A fixed-size table of the training pictures' thumbnails."""

    CAPACITY = 2048
    _NOWHERE = 100.0
    table: Tensor
    radius: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("table", torch.full((self.CAPACITY, _SIDE**2), self._NOWHERE))
        self.register_buffer("radius", torch.zeros(()))

    def remember(self, thumbs: Tensor, radius: float, exempt: Tensor) -> None:
        """The `exempt` pictures are never recognised, so they do vouch for themselves."""
        self.table[: len(thumbs)] = torch.where(exempt[:, None], self._NOWHERE, thumbs)
        self.radius.fill_(radius)

    def forward(self, thumbs: Tensor) -> Tensor:
        """[B, CAPACITY]: which training pictures each of `thumbs` is a copy of."""
        return (thumbs[:, None] - self.table).square().sum(2) < self.radius.square()
