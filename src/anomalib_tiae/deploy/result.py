"""What an inspection found in one picture."""

from dataclasses import dataclass, field
from typing import Self

import cv2
import numpy as np

from anomalib_tiae.calibration import Calibration, defect_mask

BLANK_SCORE = 1.0  # no finite error scores this; the model gives it to frames that it cannot judge
BLANK_REASON = "the frame is blank"
_REASONS = {"pass": "", "review": "near the reject threshold", "reject": "above the reject threshold"}


@dataclass(frozen=True)
class Result:
    verdict: str  # pass, review, reject or error
    reason: str
    score: float = float("nan")
    box: tuple[int, int, int, int] | None = None  # x, y, width and height around the mask, in the picture's pixels
    area: int = 0
    anomaly_map: np.ndarray | None = field(default=None, repr=False)
    mask: np.ndarray | None = field(default=None, repr=False)

    @classmethod
    def judge(cls, score: float, anomaly_map: np.ndarray, calibration: Calibration) -> Self:
        verdict = calibration.verdict(score)
        if verdict != "reject":
            return cls(verdict, _REASONS[verdict], score, None, 0, anomaly_map, np.zeros(anomaly_map.shape, bool))
        mask = defect_mask(anomaly_map, anomaly_map.max(), True)
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        reason = BLANK_REASON if score == BLANK_SCORE else _REASONS[verdict]
        return cls(verdict, reason, score, (x, y, width, height), int(np.count_nonzero(mask)), anomaly_map, mask)
