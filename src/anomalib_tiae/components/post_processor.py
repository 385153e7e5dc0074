"""From raw errors to anomalib's scores, labels, maps and masks."""

from collections.abc import Sequence

import torch
from anomalib.data import InferenceBatch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.calibration import REJECT_SCORE, Calibration, defect_mask, to_score
from anomalib_tiae.components.resize import stretch
from anomalib_tiae.errors import InputError


class CalibratedPostProcessor(nn.Module):
    """Unlike anomalib's post-processor it never clamps, and validation data does not move its threshold."""

    threshold: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.calibration: Calibration | None = None
        self.register_buffer("threshold", torch.ones(1), persistent=False)

    def calibrate(self, calibration: Calibration | None) -> None:
        self.calibration = calibration
        if calibration:
            self.threshold = torch.tensor([calibration.threshold], device=self.threshold.device)

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            raise InputError("The model has not been trained. Train it first, or give a checkpoint with ckpt_path.")
        return self.calibration

    def forward(self, errors: InferenceBatch, size: Sequence[int], region: Tensor | None = None) -> InferenceBatch:
        """The map and mask come out at `size`."""
        self.require_calibration()
        score = self._score(errors.pred_score)
        anomaly_map = stretch(self._score(errors.anomaly_map), size)
        if region is not None:
            anomaly_map = anomaly_map * functional.interpolate(region, tuple(size), mode="nearest")
        rejected = score > REJECT_SCORE
        mask = defect_mask(anomaly_map, anomaly_map.amax((2, 3), keepdim=True), rejected[:, None, None, None])
        return InferenceBatch(pred_score=score, pred_label=rejected, anomaly_map=anomaly_map, pred_mask=mask)

    def _score(self, error: Tensor) -> Tensor:
        score = to_score(error, self.threshold)
        return torch.where(score.isnan(), 1.0, score)
