"""The part of a Lightning module that trains: Lightning's hooks, driving a `Curriculum`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from anomalib.data import ImageBatch
from anomalib.metrics import F1AdaptiveThreshold
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_info
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from anomalib_tiae.components import ranks
from anomalib_tiae.components.curriculum import Curriculum, seeded
from anomalib_tiae.components.geometry import working_size
from anomalib_tiae.components.record import TrainingRecord
from anomalib_tiae.components.stored_model import StoredModel
from anomalib_tiae.components.survey import Survey, read_region
from anomalib_tiae.components.trainer_seams import (
    adopt_evaluation_loaders,
    has_no_steps_left,
    has_validation_data,
    planned_epochs,
    replace_training_loader,
    skip_validation,
    training_datasets,
    validation_was_asked_for,
)
from anomalib_tiae.components.training_set import TrainingSet
from anomalib_tiae.data.pictures import Pictures
from anomalib_tiae.errors import InputError
from anomalib_tiae.settings import Settings


class SelfPaced(StoredModel):
    curriculum: Curriculum | None = None
    current_epoch: int
    log_dict: Any
    evaluator: Any
    training_maps: Tensor | None = None
    _datasets: tuple[Any, Any] = (None, None)
    _length_is_ours = False

    def complete_settings(self, survey: Survey) -> Settings:
        """The settings, with those filled in that depend on the pictures."""
        return self.settings

    @property
    def trainer_arguments(self) -> dict[str, Any]:
        """None, because anomalib would let them override the user's flags."""
        return {}

    @property
    def trainer(self) -> Trainer:
        return LightningModule.trainer.fget(self)  # type: ignore[attr-defined]

    @trainer.setter
    def trainer(self, trainer: Trainer | None) -> None:
        # This is the last moment at which an unset `max_epochs` can be told from Lightning's 1,000.
        self._length_is_ours &= trainer is getattr(self, "_trainer", None)
        LightningModule.trainer.fset(self, trainer)  # type: ignore[attr-defined]
        if trainer is not None and trainer.max_epochs is None and trainer.max_steps == -1:
            self._length_is_ours = True
            trainer.fit_loop.max_epochs = self.settings.epochs

    def setup(self, stage: str) -> None:
        """Builds a new model. If training resumes, Lightning then loads the checkpoint, which replaces it."""
        trainer = self.trainer
        adopt_evaluation_loaders(trainer)
        if stage != "fit":
            return
        # Fitting again with a trainer that has finished runs no epoch, so it must not discard the model.
        is_finished = self.post_processor.calibration is not None and has_no_steps_left(trainer)
        if not is_finished:
            self._read_settings()
        if self.settings.threshold_from == "validation" and not has_validation_data(trainer):
            raise InputError("threshold_from is 'validation', but there are no validation pictures.")
        self._datasets = training_datasets(trainer)
        if not is_finished:
            self._build_for_training_set()

    def _build_for_training_set(self) -> None:
        with seeded(self.settings.seed):
            survey = Survey.of(self._datasets[0], self.settings.white_level)
            settings = self.complete_settings(survey)
            keep_detail = bool(settings.backbone) and settings.level == "patch"
            size = settings.image_size or working_size(survey.sizes, settings.side, keep_detail)
            region = read_region(settings.region_mask, size) if settings.region_mask else None
            self._build(settings, size)
        self.model.region = region  # type: ignore[assignment]
        self.white_levels = survey.white_levels
        self.post_processor.calibrate(None)

    def on_fit_start(self) -> None:
        trainer = self.trainer
        if self._length_is_ours:
            trainer.fit_loop.max_epochs = self.settings.epochs
        if self.settings.threshold_from == "training" and not validation_was_asked_for(trainer, self.evaluator):
            skip_validation(trainer)
        trainer.num_sanity_val_steps = 0  # there is no threshold yet
        self.curriculum = self._start_curriculum(*self._datasets)
        self._epoch_begun = -1

        count, (rank, processes) = len(self.curriculum.pictures.paths), ranks.rank_and_count()
        passes = math.ceil(self.settings.least_steps * self.settings.batch_size / (self.settings.epochs * count))
        indices: Any = list(range(count)) * max(1, passes)
        sampler: Any = DistributedSampler(indices, processes, rank, seed=self.settings.seed)
        replace_training_loader(trainer, DataLoader(indices, batch_size=self.settings.batch_size, sampler=sampler))

    def _start_curriculum(self, plain: Any, augmented: Any | None) -> Curriculum:
        for dataset in (plain, augmented):
            if isinstance(dataset, Pictures):
                dataset.white_levels = self.white_levels
        bar = self.trainer.progress_bar_callback
        show_progress = self.trainer.is_global_zero and bar is not None and bar.is_enabled  # type: ignore[attr-defined]
        if show_progress:
            print("Working size: {1}x{0} pixels".format(*self.model.size))
        resuming = bool(self.record.paths)
        if not resuming:
            self.model.space.load_pretrained()
        with seeded(self.settings.seed):
            pictures = TrainingSet.read(plain, self.model, show_progress)
        if not resuming:
            with seeded(self.settings.seed):
                self.model.prepare(pictures)
        if resuming and [Path(path).name for path in pictures.paths] != [Path(path).name for path in self.record.paths]:
            raise InputError("The training pictures are not those of the checkpoint, so training cannot resume.")
        if not resuming:
            self.record = TrainingRecord(pictures.paths, [math.nan] * len(pictures.paths))
        curriculum = Curriculum(self.model, pictures, augmented, show_progress)
        if resuming or self.model.can_leave_out:
            curriculum.review()
        return curriculum

    def configure_optimizers(self) -> Any:
        parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        if self.settings.optimizer == "sgd":
            return torch.optim.SGD(parameters, self.settings.learning_rate)
        return torch.optim.AdamW(parameters, self.settings.learning_rate, fused=True)

    def learning_rate_share(self, done: float) -> float:
        """The share of `learning_rate` to use when the share `done` of training is over."""
        if self.settings.optimizer == "sgd":
            return 1.0
        return min(0.1 + done / 0.1, 0.02 + (1 + math.cos(math.pi * done)) / 2)

    def training_step(self, indices: Tensor, batch_index: int) -> Tensor:
        curriculum, trainer = self._running(), self.trainer
        epochs = planned_epochs(trainer, self.settings.epochs)
        # Here rather than at the start of the epoch, a hook that Lightning skips when it resumes in the middle of one.
        if self._epoch_begun != self.current_epoch:
            self._epoch_begun = self.current_epoch
            curriculum.begin_epoch(min(1, (self.current_epoch + 1) / epochs))
        done = min(1, (self.current_epoch + batch_index / trainer.num_training_batches) / epochs)
        if not trainer.lr_scheduler_configs and "configure_optimizers" not in vars(self):  # not the user's own
            for group in trainer.optimizers[0].param_groups:
                group["lr"] = self.settings.learning_rate * self.learning_rate_share(done)
        self.post_processor.calibrate(None)  # a threshold holds only for the model that was reviewed
        with seeded(self.settings.seed, self.current_epoch, batch_index, trainer.global_rank):
            loss = self.model.loss(curriculum.lesson(indices))
        self.log_dict({"train_loss": loss}, True, on_step=False, on_epoch=True, batch_size=len(indices), sync_dist=True)
        return loss

    def on_after_backward(self) -> None:
        self.model.end_step()

    def on_train_epoch_end(self) -> None:
        self._review()
        curriculum = self._running()
        kept = curriculum.keep[curriculum.pictures.learnable].flatten(1).float()
        pace = {"pacing_bound": curriculum.pace.bound, "share_kept": kept.amin(1).mean(), "patches_kept": kept.mean()}
        self.log_dict(pace, True, sync_dist=True)

    def _review(self) -> None:
        """Leaves a complete model behind, so that any epoch's checkpoint can be used."""
        if self.post_processor.calibration:
            return
        curriculum = self._running()
        curriculum.review()
        rates = self.settings.false_alarm_rate, self.settings.review_rate
        self.post_processor.calibrate(curriculum.calibration().with_rates(*rates))
        self.record = TrainingRecord.of(curriculum)

    def on_train_end(self) -> None:
        calibration = self.post_processor.calibration
        if calibration and calibration.rate_notice:
            rank_zero_info(calibration.rate_notice)
        if self.settings.threshold_from == "validation" and not (calibration and calibration.labelled_threshold):
            raise InputError("threshold_from is 'validation', but no validation ran after the last epoch.")

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == "fit":
            self._review()
        self._labelled_threshold = F1AdaptiveThreshold(fields=["pred_score", "gt_label"])

    def validation_step(self, batch: ImageBatch, *_: Any) -> ImageBatch:
        self.test_step(batch)
        if self.settings.threshold_from == "validation":
            self._labelled_threshold.update(batch)
        return batch

    def on_validation_epoch_end(self) -> None:
        if self.settings.threshold_from != "validation":
            return
        if len(torch.cat(self._labelled_threshold.target).unique()) < 2:
            raise InputError("threshold_from is 'validation', which needs both good and defective validation pictures.")
        # The metric returns the lowest score to be rejected, and the threshold must lie just below that.
        score = min(self._labelled_threshold.compute().item(), 0.999) - 1e-5
        threshold = self.calibration.threshold * score / (1 - score)
        self.post_processor.calibrate(replace(self.calibration, labelled_threshold=threshold))

    def teardown(self, stage: str) -> None:
        """Frees the feature cache, and keeps the little that a report on the training pictures needs."""
        if self.curriculum is not None and self.curriculum.errors is not None:
            self.training_maps = self.curriculum.unflattered_maps().cpu()
        self.curriculum = None
        self._datasets = (None, None)

    def _running(self) -> Curriculum:
        if self.curriculum is None:
            raise RuntimeError("The model is not being trained.")
        return self.curriculum
