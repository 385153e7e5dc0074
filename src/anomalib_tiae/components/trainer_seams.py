"""Where the models reach into Lightning's trainer. Its private data sources are touched nowhere else."""

import copy
import math
from typing import Any

from anomalib.data import AnomalibDataModule
from lightning.pytorch import LightningDataModule, Trainer
from torch.utils.data import DataLoader

from anomalib_tiae.data.adoption import adopt_dataset, adopt_loader
from anomalib_tiae.errors import InputError


def training_datasets(trainer: Trainer) -> tuple[Any, Any | None]:
    """The training pictures as inspection will see them, and with the user's augmentations if there are any."""
    loader = trainer.fit_loop._data_source.dataloader()
    if not isinstance(loader, DataLoader):
        raise InputError(f"Training needs one DataLoader, not {type(loader).__name__}.")
    dataset = adopt_dataset(loader.dataset)
    if not hasattr(dataset, "augmentations"):
        return dataset, dataset  # it may augment in a way of its own
    if dataset.augmentations is None:
        return dataset, None
    plain = copy.copy(dataset)
    datamodule = trainer.datamodule  # type: ignore[attr-defined]
    if isinstance(datamodule, AnomalibDataModule):
        plain.augmentations = datamodule.test_augmentations
    return plain, dataset


def replace_training_loader(trainer: Trainer, loader: DataLoader) -> None:
    """Epochs run over indices into the cache, so that no picture is decoded twice."""
    trainer.fit_loop._data_source.instance = loader


class _AdoptedLoaders(LightningDataModule):
    """Builds the loaders when Lightning asks, because by then a checkpoint has supplied the white levels."""

    def __init__(self, source: Any, module: Any) -> None:
        super().__init__()
        self.source, self.module, self.trainer = source, module, module.trainer

    def test_dataloader(self) -> Any:
        loaders = self.source.dataloader()
        if isinstance(loaders, DataLoader):
            return adopt_loader(loaders, self.module.white_levels)
        return [adopt_loader(loader, self.module.white_levels) for loader in loaders]

    val_dataloader = predict_dataloader = test_dataloader


def adopt_evaluation_loaders(trainer: Trainer, module: Any, stage: str) -> None:
    loop: Any = trainer.fit_loop.epoch_loop.val_loop if stage == "fit" else getattr(trainer, f"{stage}_loop")
    if loop._data_source.is_defined():
        loop._data_source.instance = _AdoptedLoaders(copy.copy(loop._data_source), module)


def validation_was_asked_for(trainer: Trainer, evaluator: Any) -> bool:
    """Whether there is something to measure, or a validation flag is not at Lightning's default."""
    datamodule = trainer.datamodule  # type: ignore[attr-defined]
    if isinstance(datamodule, AnomalibDataModule) and not hasattr(datamodule, "val_data"):
        return False
    flags = (trainer.check_val_every_n_epoch, trainer.val_check_interval, trainer.limit_val_batches)
    return bool(evaluator and len(evaluator.val_metrics)) or repr(flags) != repr((1, 1.0, 1.0))


def planned_epochs(trainer: Trainer, default: int) -> int:
    limits = [trainer.max_epochs or 0, math.ceil(trainer.max_steps / trainer.num_training_batches)]
    return min((limit for limit in limits if limit > 0), default=default)
