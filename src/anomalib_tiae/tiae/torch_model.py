"""TIAE's torch module: a restorer for each view of the space."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.components.copies import CopyFinder
from anomalib_tiae.components.detector import Detector, Lesson
from anomalib_tiae.components.linear import patches_at
from anomalib_tiae.components.resize import resize
from anomalib_tiae.components.training_set import TrainingSet
from anomalib_tiae.settings import Settings
from anomalib_tiae.tiae.memory import MemoryRestorer
from anomalib_tiae.tiae.network_restorer import NetworkRestorer
from anomalib_tiae.tiae.restorer import Restorer

_PATCHES_TO_PREPARE = 20_000


class TiaeModel(Detector):
    def __init__(self, settings: Settings, size: Sequence[int]) -> None:
        super().__init__(settings, size)
        names = settings.transformations or []
        self.can_leave_out = settings.restorer == "memory"
        space = self.space
        wide_view = len(space.channels) - 1 if space.has_wide_view else None
        self.per_view = nn.ModuleList(
            MemoryRestorer(channels, names, settings, hash((settings.seed, view)), is_wide=view == wide_view)
            if self.can_leave_out
            else NetworkRestorer(channels, names, space.grids[view], settings)
            for view, channels in enumerate(space.channels)
        )
        self.copies = CopyFinder() if self.can_leave_out else None
        self.register_buffer("mean_errors", torch.ones(len(self.per_view) * len(names)))

    @property
    def restorers(self) -> list[Restorer]:
        return list(self.per_view)  # type: ignore[arg-type]

    def recognise(self, thumbs: Tensor) -> Tensor | None:
        """A bad picture that slipped into the memory must not pass on its own evidence."""
        return None if self.copies is None else self.copies(thumbs)

    def errors(self, views: list[Tensor], left_out: Tensor | None) -> Tensor:
        pairs = zip(self.restorers, views, strict=True)
        per_view = (torch.stack(list(restorer.errors(view, left_out)), 1) for restorer, view in pairs)
        return torch.cat([resize(errors, self.space.grid) for errors in per_view], 1)

    def prepare(self, pictures: TrainingSet) -> None:
        for restorer, view in zip(self.restorers, pictures.views, strict=True):
            owners, positions = pictures.random_patches(_PATCHES_TO_PREPARE, view.shape[2:])
            restorer.prepare(patches_at(view, owners, positions), owners, positions)
        if self.copies is not None:
            self.copies.remember(pictures.thumbs, pictures.copy_radius, exempt=pictures.confirmed_good)

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        for restorer, grid in zip(self.restorers, self.space.grids, strict=True):
            restorer.begin_epoch(_on_grid(keep, grid), _on_grid(tolerated, grid), progress)

    def loss(self, lesson: Lesson) -> Tensor:
        losses = []
        for index, (restorer, view) in enumerate(zip(self.restorers, lesson.views, strict=True)):
            grid, errors = view.shape[2:], lesson.errors
            errors = None if errors is None else resize(errors.chunk(len(lesson.views), 1)[index], grid)
            losses.append(restorer.loss(view, errors, replace(lesson, keep=_on_grid(lesson.keep, grid))))
        return torch.stack(losses).mean()

    def consolidate(self, groups: Tensor) -> None:
        for restorer in self.restorers:
            restorer.consolidate(groups)


def _on_grid(keep: Tensor, grid: Sequence[int]) -> Tensor:
    """A coarser patch is kept only if all that it covers is."""
    return functional.adaptive_max_pool2d((~keep).float(), (grid[0], grid[1])) == 0
