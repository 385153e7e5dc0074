"""One training run: review every picture, decide what to learn next, and calibrate."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from tqdm.auto import tqdm

from anomalib_tiae.calibration import Calibration
from anomalib_tiae.components import ranks
from anomalib_tiae.components.copies import distances
from anomalib_tiae.components.detector import UNJUDGED, Detector, Lesson
from anomalib_tiae.components.pacing import LAST_DEVIATIONS, Pace, few_pictures_slack
from anomalib_tiae.components.training_set import TrainingSet
from anomalib_tiae.errors import InputError

_VALUES_PER_PASS = 800_000


@contextmanager
def seeded(*parts: int) -> Iterator[None]:
    """Draw random numbers that depend on `parts` alone, and leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(hash(parts) % 2**32)
        yield


class Curriculum:
    def __init__(self, model: Detector, pictures: TrainingSet, augmented: Any | None, show_progress: bool) -> None:
        self.model = model
        self.pictures = pictures
        self.augmented = augmented  # the dataset, if it draws a new version of a picture each time
        self.show_progress = show_progress
        self.pace = Pace()
        self.keep = self._allowed(torch.ones_like(pictures.usable)[:, None, None])
        # From the latest review:
        self.errors: Tensor | None = None  # [N, T, h, w]
        self.error_maps = torch.empty(0)  # [N, h, w]
        self.picture_errors = torch.empty(0)  # [N]

    @property
    def set_aside(self) -> Tensor:
        """[N]: the pictures of which self-pacing withholds all or part."""
        return self.pictures.learnable & ~self.keep.flatten(1).all(1)

    def begin_epoch(self, progress: float) -> None:
        """Rare good patches are told from defects only by recurring, so the bound is lenient until the last epoch."""
        settings, tolerated = self.model.settings, self.keep
        if settings.most_bad and progress > settings.warm_up_share and self.errors is not None:
            self.keep = tolerated = self._pace(progress, settings.pacing_deviations)
            if progress == 1:
                self.keep = self._pace(progress, min(settings.pacing_deviations, LAST_DEVIATIONS))
        self.model.begin_epoch(self.keep, tolerated, progress)

    def _pace(self, progress: float, deviations: float) -> Tensor:
        errors = self._one_per_group(self.pictures.learnable)
        settings = self.model.settings
        # Only errors that leave a picture out are high for every rare part.
        slack = few_pictures_slack(len(errors)) if self.model.can_leave_out and settings.level == "patch" else 1
        self.pace = Pace.for_epoch(errors, progress, settings, deviations, slack)
        return self._allowed(self.pace.keep(self.picture_errors, self.error_maps))

    def lesson(self, indices: Tensor) -> Lesson:
        confirmed = self.pictures.confirmed_good[indices]
        if self.augmented is None:
            errors = None if self.errors is None else self.errors[indices]
            return Lesson(indices, self.pictures.views_of(indices), self.keep[indices], errors, confirmed, False)
        with torch.no_grad():
            drawn = (self.augmented[self.pictures.dataset_indices[index]].image for index in indices.tolist())
            per_picture = [self.model.space(self.model.frame(picture[None].to(indices.device))) for picture in drawn]
            views = [torch.cat(view).float() for view in zip(*per_picture, strict=True)]
            errors = self.model.errors(views, self._copies_of(indices)) if self.model.can_leave_out else None
        # The augmentation may have moved the defect, so a picture that is set aside is withheld whole.
        keep = self.keep[indices].flatten(1).all(1)[:, None, None].expand(-1, *self.keep.shape[1:])
        return Lesson(indices, views, keep, errors, confirmed, True)

    @torch.no_grad()
    def review(self) -> None:
        """Score every picture with the model as it is now."""
        model, pictures = self.model, self.pictures
        was_training = model.training
        ranks.agree_on_buffers(model.eval())
        own = torch.tensor(ranks.own_share(len(pictures.paths)), device=pictures.usable.device)
        per_pass = max(1, _VALUES_PER_PASS // model.values_per_picture)
        parts = tqdm(own.split(min(per_pass, 128)), "Scoring", disable=not self.show_progress, leave=False)
        with torch.autocast(own.device.type, enabled=False):
            model.consolidate(pictures.groups)
            (errors,) = ranks.gather(
                [torch.cat([model.errors(pictures.views_of(part), self._copies_of(part)) for part in parts])]
            )
        model.train(was_training)
        if not errors[pictures.usable].isfinite().all():
            raise InputError("Training diverged: the errors are no longer numbers. Lower learning_rate.")
        model.settle_usual_errors(errors[pictures.distinct])
        self.errors = errors
        self.error_maps = torch.where(pictures.blank[:, None, None], UNJUDGED, model.error_map(errors))
        self.picture_errors = model.picture_error(self.error_maps)

    @property
    def calibrating(self) -> Tensor:
        """[N]: the pictures whose errors are not flattered by training."""
        return self.pictures.usable if self.model.can_leave_out else self.pictures.held_out

    def calibration(self) -> Calibration:
        errors = self._one_per_group(self.calibrating)
        return Calibration.from_errors(errors.cpu().numpy(), self.model.settings.most_bad)

    def unflattered_maps(self) -> Tensor:
        """[N, h, w]: the error maps, those of pictures that a network learned raised to the held-out ones' level."""
        pictures = self.pictures
        if self.model.can_leave_out:
            return self.error_maps
        flattery = self.picture_errors[pictures.held_out].median() / self.picture_errors[pictures.learnable].median()
        learned = self.keep.flatten(1).any(1)
        return self.error_maps * torch.where(learned, flattery.clamp(min=1), 1.0)[:, None, None]

    def _allowed(self, paced: Tensor) -> Tensor:
        pictures = self.pictures
        keep = (paced | pictures.confirmed_good[:, None, None]) & pictures.learnable[:, None, None]
        return keep.expand(-1, *self.model.space.grid)

    def _copies_of(self, indices: Tensor) -> Tensor | None:
        if not self.model.can_leave_out:
            return None
        pictures = self.pictures
        near = distances(pictures.thumbs[indices], pictures.thumbs) < pictures.copy_radius
        return near.to(indices.device) | (pictures.groups[indices, None] == pictures.groups)

    def _one_per_group(self, chosen: Tensor) -> Tensor:
        """The worst error of each group of copies, so that a repeated picture counts once."""
        numbers, members = self.pictures.groups[chosen].unique(return_inverse=True)
        errors = self.picture_errors[chosen]
        return errors.new_zeros(len(numbers)).scatter_reduce(0, members, errors, "amax")
