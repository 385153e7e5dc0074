"""The path from pixels to raw errors that every model follows. A model adds how it restores and how it learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from anomalib.data import InferenceBatch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.components.backbones import neighbourhood_mean
from anomalib_tiae.components.copies import thumbnails
from anomalib_tiae.components.resize import resize
from anomalib_tiae.components.spaces import FeatureSpace, PixelSpace
from anomalib_tiae.settings import Settings

if TYPE_CHECKING:
    from anomalib_tiae.components.training_set import TrainingSet

UNJUDGED = 1e30  # the error of a blank frame; its score rounds to 1
_WORST_PATCHES = 16
_POSITION_POWER = 0.6


@dataclass
class Lesson:
    """One batch to learn from."""

    indices: Tensor  # [B], into the training set
    views: list[Tensor]
    keep: Tensor  # [B, h, w]: the patches that may be learned
    errors: Tensor | None  # [B, T, h, w], held out; known from the first review on
    confirmed: Tensor  # [B]: a person has called the picture good
    augmented: bool

    def rows_to_learn(self) -> Tensor:
        """The rows with anything kept. Never fewer than two: batch normalisation and DDP need a step regardless."""
        rows = self.keep.flatten(1).any(1).nonzero()[:, 0]
        return rows if len(rows) > 1 else torch.cat([rows, rows.new_tensor([0, len(self.keep) - 1])])[:2]


class Detector(nn.Module):
    """Subclasses provide `errors`, `prepare` and `loss`."""

    # True if `errors` can leave out what given pictures taught. Otherwise some pictures are held out of training.
    can_leave_out = False
    region: Tensor
    mean_errors: Tensor  # [T]
    usual_errors: Tensor  # [h, w]
    least_contrast: Tensor

    def __init__(self, settings: Settings, size: Sequence[int]) -> None:
        super().__init__()
        self.settings = settings
        self.size = list(size)
        self.space = FeatureSpace(settings, size) if settings.backbone else PixelSpace(size)
        self.register_buffer("region", torch.ones(1, 1, *size) if settings.region_mask else None)
        self.register_buffer("least_contrast", torch.zeros(()))
        self.register_buffer("usual_errors", torch.ones(self.space.grid))

    @property
    def values_per_picture(self) -> int:
        return sum(count * h * w for count, (h, w) in zip(self.space.channels, self.space.grids, strict=True))

    def errors(self, views: list[Tensor], left_out: Tensor | None) -> Tensor:
        """[B, T, h, w]: a map for each of the model's T restorations. `left_out` is [B, training pictures]."""
        raise NotImplementedError

    def prepare(self, pictures: "TrainingSet") -> None:
        """Initialise from the training set, before the first epoch."""
        raise NotImplementedError

    def loss(self, lesson: Lesson) -> Tensor:
        raise NotImplementedError

    def begin_epoch(self, keep: Tensor, tolerated: Tensor, progress: float) -> None:
        """`progress` is the share of training that will be done after this epoch.

        `keep` is [N, h, w]: what may be learned. What else is `tolerated` may stay learned, if other pictures need it.
        """

    def end_step(self) -> None:
        """Called once the gradients of `loss` are known."""

    def consolidate(self, groups: Tensor) -> None:
        """Called before each review. Training pictures with one number in `groups` are copies."""

    def recognise(self, thumbs: Tensor) -> Tensor | None:
        """The `left_out` for pictures with these thumbnails."""
        return None

    def frame(self, pictures: Tensor) -> Tensor:
        """Pictures of any size in [0, 1], at the working size, with what lies outside the region painted grey."""
        working = resize(pictures, self.size)
        return working if self.region is None else (working - 0.5) * self.region + 0.5

    def contrast(self, working: Tensor) -> Tensor:
        """[B]: the mean absolute deviation within the region."""
        region = torch.ones_like(working[:1, :1]) if self.region is None else self.region
        mean = (working * region).mean((2, 3), keepdim=True) / region.mean()
        return ((working - mean).abs() * region).mean((1, 2, 3)) / region.mean()

    def watched_patches(self) -> Tensor | None:
        """[1, h, w]: the patches that touch the region."""
        return None if self.region is None else functional.adaptive_max_pool2d(self.region, self.space.grid)[0]

    def settle_usual_errors(self, errors: Tensor) -> None:
        """From the [N, T, h, w] errors of distinct pictures. Where good parts always err more, an error means less."""
        self.mean_errors.copy_(errors.mean((0, 2, 3)).clamp(min=1e-12))
        if self.settings.level == "patch":
            self.usual_errors.fill_(1)
            trust = _POSITION_POWER * len(errors) / (len(errors) + 10)  # the median of few pictures is rough
            usual = self.error_map(errors).median(0).values
            self.usual_errors.copy_((usual / usual[usual > 0].median()).nan_to_num(1).clamp(min=1) ** trust)

    def error_map(self, errors: Tensor) -> Tensor:
        """[B, h, w]: each restoration's error relative to its mean, averaged, and relative to what is usual there."""
        relative = (errors / self.mean_errors[:, None, None]).mean(1)
        if self.settings.level == "patch" and not self.settings.backbone:
            relative = neighbourhood_mean(relative[:, None], 5)[:, 0]
        relative = relative / self.usual_errors
        return relative if (watched := self.watched_patches()) is None else relative * watched

    def picture_error(self, error_map: Tensor) -> Tensor:
        """[B]: the mean at image level; else the worst patches, weighted so that a small defect is not diluted."""
        patches = error_map.flatten(1)
        if self.settings.level == "image":
            return patches.mean(1)
        worst = patches.topk(min(_WORST_PATCHES, patches.shape[1])).values
        weights = 1 / (torch.arange(worst.shape[1], device=worst.device) + 3)
        return (worst * weights).sum(1) / weights.sum()

    def forward(self, pictures: Tensor) -> InferenceBatch:
        working = self.frame(pictures)
        error_map = self.error_map(self.errors(self.space(working), self.recognise(thumbnails(working))))
        # A blank frame is easy to restore, so its error says nothing. NaN fails this comparison too.
        judged = self.contrast(working) > self.least_contrast
        error_map = torch.where(judged[:, None, None], error_map, UNJUDGED)
        return InferenceBatch(pred_score=self.picture_error(error_map), anomaly_map=error_map[:, None])
