"""Train and measure one case of a protocol."""

import logging
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from anomalib.data import ImageBatch
from anomalib.engine import Engine
from anomalib.metrics import AUPR, AUROC
from lightning.pytorch import Callback, Trainer

from anomalib_tiae.quiet import quietly


def ranking_metrics(scores: torch.Tensor, is_outlier: torch.Tensor) -> dict[str, float]:
    """In per cent. AUPR-in takes the inliers as the positive class, and AUPR-out the outliers."""
    outliers_first = ImageBatch(torch.zeros(len(scores), 3, 1, 1), gt_label=is_outlier, pred_score=scores)
    inliers_first = replace(outliers_first, gt_label=~is_outlier, pred_score=1 - scores)
    cases = {"auroc": (AUROC, outliers_first), "aupr_in": (AUPR, inliers_first), "aupr_out": (AUPR, outliers_first)}
    measured = {}
    for name, (metric_class, batch) in cases.items():
        metric = metric_class(fields=["pred_score", "gt_label"])
        metric.update(batch)
        measured[name] = 100 * metric.compute().item()
    return measured


class History(Callback):
    """The loss of each epoch and, where the training set is also the test set, its AUROC. Only for the figures."""

    def __init__(self) -> None:
        self.losses: list[float] = []
        self.scores: list[dict[str, float]] = []

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        if trainer.current_epoch:  # the review of the epoch before has ended by now
            self.on_train_end(trainer, module)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.losses.append(trainer.callback_metrics["train_loss"].item())
        self.scores.append(module.training_scores)


def run_case(model: Any, data: Any, trainer_flags: dict[str, Any], scratch: Path) -> dict[str, Any]:
    """The metrics of the last epoch."""
    history, start = History(), time.process_time()
    defaults = {"devices": 1, "enable_model_summary": False, "enable_progress_bar": False}
    with quietly(logging.WARNING):
        engine = Engine(default_root_dir=scratch, callbacks=[history], **defaults | trainer_flags)
        engine.fit(model, datamodule=data)
        cpu_seconds = time.process_time() - start
        batches = engine.predict(model, datamodule=data)
    scores, labels = (torch.cat([batch[key] for batch in batches]) for key in ("pred_score", "gt_label"))
    label_of = dict(zip((path for batch in batches for path in batch.image_path), labels.tolist(), strict=True))
    curve = [
        ranking_metrics(torch.tensor(list(epoch.values())), torch.tensor([label_of[path] for path in epoch]))["auroc"]
        for epoch in history.scores
        if epoch.keys() <= label_of.keys()
    ]
    return ranking_metrics(scores, labels) | {"cpu_seconds": cpu_seconds, "losses": history.losses, "curve": curve}
