"""Where the models reach into Lightning's trainer. Its private data sources are touched nowhere else."""

import copy
import math
from dataclasses import dataclass
from typing import Any

from anomalib.data import AnomalibDataModule
from lightning.pytorch import Trainer
from lightning.pytorch.trainer.connectors.data_connector import _DataLoaderSource
from lightning_utilities import apply_to_collection
from torch.utils.data import DataLoader

from anomalib_tiae.data.adoption import adopt_dataset, adopt_loader, sampled
from anomalib_tiae.errors import InputError


def training_datasets(trainer: Trainer) -> tuple[Any, Any | None]:
    """The training pictures as inspection will see them, and with the user's augmentations if there are any."""
    source = trainer.fit_loop._data_source
    loader = source.dataloader()
    if not isinstance(loader, DataLoader):
        raise InputError(f"Training needs one DataLoader, not {type(loader).__name__}.")
    dataset = adopt_dataset(sampled(loader))
    if not hasattr(dataset, "augmentations"):
        return dataset, dataset  # it may augment in a way of its own
    if dataset.augmentations is None:
        return dataset, None
    plain = copy.copy(dataset)
    if isinstance(source.instance, AnomalibDataModule):
        plain.augmentations = source.instance.test_augmentations
    return plain, dataset


def replace_training_loader(trainer: Trainer, loader: DataLoader) -> None:
    """Epochs run over indices into the cache, so that no picture is decoded twice."""
    trainer.fit_loop._data_source.instance = loader


@dataclass
class _AdoptingSource(_DataLoaderSource):
    """Adopts the loaders only when Lightning asks for them, because by then a checkpoint has set the white levels."""

    trainer: Trainer

    def dataloader(self) -> Any:
        loaders = super().dataloader()
        white_levels: Any = getattr(self.trainer.lightning_module, "white_levels", None)
        if white_levels is None:  # the trainer has moved on to a stock model
            return loaders
        return apply_to_collection(loaders, DataLoader, adopt_loader, white_levels)


def adopt_evaluation_loaders(trainer: Trainer) -> None:
    for loop in (trainer.fit_loop.epoch_loop.val_loop, trainer.validate_loop, trainer.test_loop, trainer.predict_loop):
        loop._data_source = _AdoptingSource(loop._data_source.instance, loop._data_source.name, trainer)


def has_validation_data(trainer: Trainer) -> bool:
    source = trainer.fit_loop.epoch_loop.val_loop._data_source
    return (
        hasattr(source.instance, "val_data") if isinstance(source.instance, AnomalibDataModule) else source.is_defined()
    )


def validation_was_asked_for(trainer: Trainer, evaluator: Any) -> bool:
    """Whether there is something to measure, or a validation flag is not at Lightning's default."""
    if not has_validation_data(trainer):
        return False
    flags = (trainer.check_val_every_n_epoch, trainer.val_check_interval, trainer.limit_val_batches)
    return bool(evaluator and len(evaluator.val_metrics)) or repr(flags) != repr((1, 1.0, 1.0))


def skip_validation(trainer: Trainer) -> None:
    """For this run only: changing a flag would outlast it."""
    trainer.fit_loop.epoch_loop.val_loop._data_source.instance = []


def has_no_steps_left(trainer: Trainer) -> bool:
    return 0 <= (trainer.max_epochs or 0) <= trainer.current_epoch or 0 <= trainer.max_steps <= trainer.global_step


def planned_epochs(trainer: Trainer, default: int) -> int:
    limits = [trainer.max_epochs or 0, math.ceil(trainer.max_steps / trainer.num_training_batches)]
    return min((limit for limit in limits if limit > 0), default=default)
