"""anomalib's metrics and visualiser, made safe for unlabelled folders and for any file name."""

import hashlib
from pathlib import Path
from typing import Any

import torch
from anomalib import metrics
from anomalib.data import ImageBatch, ImageItem
from anomalib.visualization import ImageVisualizer
from lightning.pytorch import Trainer

from anomalib_tiae.data.files import make_results_folder


class AUROC(metrics.AUROC):
    """NaN rather than 0 when the labels hold one class only."""

    def _compute(self) -> tuple[torch.Tensor, torch.Tensor]:
        false_rate, true_rate = super()._compute()
        return false_rate, true_rate if false_rate.any() and true_rate.any() else true_rate * torch.nan


def default_evaluator() -> metrics.Evaluator:
    return metrics.Evaluator(
        test_metrics=[
            AUROC(fields=["pred_score", "gt_label"], prefix="image_", strict=False),
            metrics.F1Score(fields=["pred_label", "gt_label"], prefix="image_", strict=False),
            AUROC(fields=["anomaly_map", "gt_mask"], prefix="pixel_", strict=False),
            metrics.F1Score(fields=["pred_mask", "gt_mask"], prefix="pixel_", strict=False),
        ]
    )


class SafeVisualizer(ImageVisualizer):
    """Draws the pixels that the model saw, under a name that no source picture and no other result has."""

    def on_test_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: ImageBatch, *_: Any) -> None:
        root = Path(self.output_dir or Path(trainer.default_root_dir) / "images")
        make_results_folder(root)
        for index, name in enumerate(batch.image_path or []):
            fields = {key: batch[key] for key in ("image", "gt_mask", "anomaly_map", "pred_mask")}
            item = ImageItem(**{key: value[index] for key, value in fields.items() if value is not None})
            item.image = item.image.clamp(0, 1)
            source = Path(name)
            digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
            (root / source.parent.name).mkdir(exist_ok=True)
            self.visualize(item).save(root / source.parent.name / f"{source.stem}-{digest}.png", compress_level=1)
