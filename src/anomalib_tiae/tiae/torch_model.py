"""TIAE's torch module: a restorer for each view of the space."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from anomalib_tiae.components.copies import CopyFinder
from anomalib_tiae.components.detector import Detector, Lesson
from anomalib_tiae.components.linear import patches_at
from anomalib_tiae.components.training_set import TrainingSet
from anomalib_tiae.settings import Settings
from anomalib_tiae.tiae.memory import MemoryRestorer
from anomalib_tiae.tiae.restorer import Restorer
from anomalib_tiae.tiae.unet import NetworkRestorer

_PATCHES_TO_PREPARE = 20_000


class TiaeModel(Detector):
    def __init__(self, settings: Settings, size: Sequence[int]) -> None:
        super().__init__(settings, size)
        names = settings.transformations or []
        self.can_leave_out = settings.restorer == "memory"
        self.per_view = nn.ModuleList(
            MemoryRestorer(channels, names, settings, hash((settings.seed, view)))
            if self.can_leave_out
            else NetworkRestorer(channels, names, self.space.grid, settings)
            for view, channels in enumerate(self.space.channels)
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
        return torch.stack([error for restorer, view in pairs for error in restorer.errors(view, left_out)], 1)

    def prepare(self, pictures: TrainingSet) -> None:
        for restorer, view in zip(self.restorers, pictures.views, strict=True):
            owners, positions = pictures.random_patches(_PATCHES_TO_PREPARE)
            restorer.prepare(patches_at(view, owners, positions), owners, positions)
        if self.copies is not None:
            self.copies.remember(pictures.thumbs, pictures.copy_radius, exempt=pictures.confirmed_good)

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        for restorer in self.restorers:
            restorer.begin_epoch(keep, tolerated, progress)

    def loss(self, lesson: Lesson) -> Tensor:
        count = len(self.restorers)
        errors = [None] * count if lesson.errors is None else lesson.errors.chunk(count, 1)
        parts = zip(self.restorers, lesson.views, errors, strict=True)
        return torch.stack([restorer.loss(view, error, lesson) for restorer, view, error in parts]).mean()

    def consolidate(self, groups: Tensor) -> None:
        for restorer in self.restorers:
            restorer.consolidate(groups)
