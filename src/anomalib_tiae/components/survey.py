"""A first look at the training pictures, which settles what the model's shape depends on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from anomalib_tiae.components.resize import resize
from anomalib_tiae.data.pictures import Pictures
from anomalib_tiae.data.reader import WhiteLevels, read_pixels
from anomalib_tiae.errors import InputError
from anomalib_tiae.threads import map_ahead

_SAMPLE = 32


@dataclass(frozen=True)
class Survey:
    sizes: list[tuple[int, int]]
    is_grey: bool
    white_levels: WhiteLevels

    @classmethod
    def of(cls, dataset: Any, white_level: float | None) -> Self:
        """Also sets the white levels of a `Pictures` dataset."""
        if not len(dataset):
            raise InputError("The training set is empty.")
        sample = np.unique(np.linspace(0, len(dataset) - 1, _SAMPLE).astype(int)).tolist()
        white_levels = WhiteLevels(white_level, white_level) if white_level else WhiteLevels()
        if isinstance(dataset, Pictures):
            if not white_level:
                white_levels = WhiteLevels.settle(map_ahead(_pixels_or_black, (dataset.paths[i] for i in sample)))
            dataset.white_levels = white_levels
        items = (dataset[index] for index in sample)
        looks = [(tuple(item.image.shape[1:]), _is_grey(item.image)) for item in items if not item.explanation]
        if not looks:
            first = dataset[sample[0]]
            raise InputError(f"The training pictures cannot be used. {first.image_path}: {first.explanation}.")
        return cls([size for size, _ in looks], all(grey for _, grey in looks), white_levels)


def _is_grey(picture: torch.Tensor) -> bool:
    return bool((picture[0] == picture[1]).all() and (picture[0] == picture[2]).all())


def _pixels_or_black(path: str) -> np.ndarray:
    try:
        return read_pixels(Path(path))
    except InputError:
        return np.zeros((1, 1), np.uint8)


def read_region(path: str, size: list[int]) -> torch.Tensor:
    """[1, 1, *size]: 1 where the mask picture is bright, which is where the model looks."""
    try:
        pixels = np.atleast_3d(read_pixels(Path(path))).max(2)
    except InputError as error:
        raise InputError(f"region_mask {path}: {error}.") from None
    region = resize(torch.from_numpy(pixels > pixels.max() / 2).float()[None, None], size) > 0.25
    if not region.any():
        raise InputError(f"region_mask {path} is all black. Paint white what is to be inspected.")
    return region.float()
