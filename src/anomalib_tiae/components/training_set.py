"""The training pictures after their one pass through the space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor
from tqdm.auto import tqdm

from anomalib_tiae.components import ranks
from anomalib_tiae.components.copies import CopyFinder, copy_radius, group_copies, thumbnails
from anomalib_tiae.components.detector import Detector
from anomalib_tiae.errors import InputError
from anomalib_tiae.threads import map_ahead

_CACHE_BYTES = 1.6e9
_MOST_PICTURES = 16_384
_PIXELS_PER_PASS = 400_000
_FEWEST_DISTINCT = 4
_BLANK_CONTRAST_SHARE = 0.1
_MOST_HELD_OUT = 200


@dataclass
class TrainingSet:
    """Each tensor has one row per picture."""

    dataset_indices: list[int]
    paths: list[str]
    views: list[Tensor]  # float16
    thumbs: Tensor
    copy_radius: float
    groups: Tensor  # pictures with one number are copies
    blank: Tensor  # or unreadable
    confirmed_good: Tensor
    usable: Tensor  # neither blank nor confirmed bad
    held_out: Tensor  # usable, but kept from learning so that their errors can set the threshold

    @property
    def learnable(self) -> Tensor:
        return self.usable & ~self.held_out

    @property
    def distinct(self) -> Tensor:
        """The usable pictures that are no copy of an earlier one."""
        return self.usable & (self.groups == torch.arange(len(self.groups), device=self.groups.device))

    def views_of(self, indices: Tensor) -> list[Tensor]:
        return [view[indices].float() for view in self.views]

    def random_patches(self, count: int, grid: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The pictures and flat positions of up to `count` different patches that may be learned."""
        candidates, per_picture = self.learnable.nonzero()[:, 0], math.prod(grid)
        drawn = torch.randperm(len(candidates) * per_picture)[:count].to(candidates.device)
        return candidates[drawn // per_picture], drawn % per_picture

    @classmethod
    def read(cls, dataset: Any, model: Detector, show_progress: bool) -> Self:
        """Also settles the model's `least_contrast`."""
        confirmed: dict[int, bool] = getattr(dataset, "confirmed", {})
        indices = _sample(len(dataset), confirmed, model)
        paths, (thumbs, contrast, *views) = _run_space(dataset, indices, model, show_progress)

        readable = contrast[contrast > 1e-4]
        model.least_contrast.fill_(_BLANK_CONTRAST_SHARE * readable.median() if len(readable) else 1.0)
        blank = ~(contrast > model.least_contrast)
        if blank.all():
            raise InputError("Every training picture is blank. Check the camera, white_level and region_mask.")
        radius = copy_radius(thumbs[~blank])
        groups = group_copies(thumbs, paths, radius)

        good, bad = (torch.tensor([confirmed.get(i) is wanted for i in indices]).to(blank) for wanted in (True, False))
        # What a person says of a picture holds for its copies, unless they were judged themselves.
        usable = ~blank & (good | ~torch.isin(groups, groups[bad]))
        distinct = len(groups[usable].unique())
        if distinct < _FEWEST_DISTINCT:
            raise InputError(
                f"Only {distinct} of the {len(paths)} training pictures are distinct and usable; the others are "
                "copies, blank, unreadable or confirmed bad. Add more pictures."
            )
        held_out = torch.zeros_like(usable)
        if not model.can_leave_out:
            held_out = usable & ~good & _held_out_groups(groups, usable, good, model.settings.seed)
        return cls(indices, paths, views, thumbs, radius, groups, blank, good & usable, usable, held_out)


def _sample(total: int, confirmed: dict[int, bool], model: Detector) -> list[int]:
    """As many pictures as fit in the cache, the confirmed ones first."""
    picture_bytes = 2 * model.values_per_picture
    most = CopyFinder.CAPACITY if model.can_leave_out else _MOST_PICTURES
    room = min(most, max(16, int(_CACHE_BYTES / picture_bytes)))
    if sum(confirmed.values()) > room:
        raise InputError(f"{sum(confirmed.values())} pictures are confirmed good, but at most {room} can be learned.")
    shuffled = _shuffled(total, model.settings.seed).tolist()
    return sorted(sorted(shuffled, key=lambda index: (not confirmed.get(index), index not in confirmed))[:room])


@torch.no_grad()
def _run_space(dataset: Any, indices: list[int], model: Detector, show: bool) -> tuple[list[str], list[Tensor]]:
    """The paths, and the thumbnails, contrasts and views."""
    device = model.least_contrast.device

    def load(index: int) -> tuple[str, Tensor]:
        item = dataset[index]
        return item.image_path or f"picture {index}", model.frame(item.image[None].to(device))

    own = [indices[position] for position in ranks.own_share(len(indices))]
    per_pass = max(1, _PIXELS_PER_PASS // math.prod(model.size)) * (8 if device.type == "cuda" else 1)
    # Random augmentations share one generator, so they must run in order.
    threads = 1 if getattr(dataset, "augmentations", None) else 2
    loaded = iter(tqdm(map_ahead(load, own, threads), "Reading pictures", len(own), disable=not show, leave=False))
    paths: list[str] = []
    columns: list[Tensor] = []
    for start in range(0, len(own), per_pass):
        names, frames = zip(*(next(loaded) for _ in own[start : start + per_pass]), strict=True)
        working = torch.cat(frames)
        parts = [thumbnails(working), model.contrast(working), *(view.half() for view in model.space(working))]
        columns = columns or [_room_for(len(own), part) for part in parts]
        for column, part in zip(columns, parts, strict=True):
            column[start : start + per_pass] = part.nan_to_num()
        paths += names
    next(loaded, None)  # lets the progress bar and the threads finish
    return [path for share in ranks.gather_objects(paths) for path in share], ranks.gather(columns)


def _room_for(count: int, part: Tensor) -> Tensor:
    layout = torch.channels_last if part.ndim == 4 else torch.contiguous_format
    return torch.empty(count, *part.shape[1:], dtype=part.dtype, device=part.device, memory_format=layout)


def _held_out_groups(groups: Tensor, usable: Tensor, good: Tensor, seed: int) -> Tensor:
    distinct = len(groups[usable].unique())
    candidates = groups[usable & ~torch.isin(groups, groups[good])].unique()
    count = min(max(distinct // 5, min(10, distinct // 2)), _MOST_HELD_OUT)
    if len(candidates) < 2:
        raise InputError("This model sets its threshold on pictures that it does not learn; leave some unconfirmed.")
    return torch.isin(groups, candidates[_shuffled(len(candidates), seed)[:count]])


def _shuffled(count: int, seed: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(seed))
