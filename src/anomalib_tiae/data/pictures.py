"""A dataset of picture files that goes through this package's reader."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from anomalib.data import ImageBatch, ImageItem
from torch.utils.data import Dataset
from torchvision.tv_tensors import Image, Mask

from anomalib_tiae.data.reader import WhiteLevels, read_pixels
from anomalib_tiae.errors import InputError

logger = logging.getLogger(__name__)


def make_item(image: torch.Tensor, path: str, label: int | None = None, **fields: object) -> ImageItem:
    item = ImageItem(image=Image(image), gt_label=label, **fields)
    vars(item)["image_path"] = path  # anomalib's setter refuses names that are not ASCII, and resolves links
    return item


@dataclass(repr=False, eq=False)
class Pictures(Dataset):
    """A file that cannot be read yields a black picture, which the models never learn and always reject."""

    paths: list[str]
    labels: list[int | None] | None = None
    mask_paths: list[str | None] | None = None  # None for a good picture, or altogether where there are no masks
    augmentations: Callable | None = None
    confirmed: dict[int, bool] = field(default_factory=dict)  # by index; True for good
    white_levels: WhiteLevels = field(default_factory=WhiteLevels)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> ImageItem:
        path, problem = self.paths[index], ""
        try:
            image = torch.from_numpy(self.white_levels.to_unit_rgb(read_pixels(Path(path))))
        except InputError as error:
            logger.warning("%s: %s", path, error)
            image, problem = torch.zeros(3, 32, 32), str(error)
        mask = self._mask(index, image)
        if self.augmentations and not problem:
            if mask is None:
                image = self.augmentations(Image(image))
            else:
                image, mask = self.augmentations(Image(image), mask)
        return make_item(image, path, self.labels[index] if self.labels else None, gt_mask=mask, explanation=problem)

    def _mask(self, index: int, image: torch.Tensor) -> Mask | None:
        if self.mask_paths is None:
            return None
        if (path := self.mask_paths[index]) is None:
            return Mask(torch.zeros(image.shape[1:], dtype=torch.uint8))
        try:
            marked = torch.atleast_3d(torch.from_numpy(read_pixels(Path(path)) > 0)).any(2)
        except InputError as error:
            raise InputError(f"{path}: {error}.") from None
        return Mask(torch.nn.functional.interpolate(marked[None, None].byte(), image.shape[1:])[0, 0])

    @property
    def collate_fn(self) -> Callable:
        return collate


def collate(items: list[ImageItem]) -> ImageBatch:
    batch = ImageBatch.collate(items)
    if not any(batch.explanation or ()):
        batch.explanation = None
    return batch
