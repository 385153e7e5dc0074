"""Draw results over their pictures."""

from pathlib import Path

import cv2
import numpy as np

from anomalib_tiae.calibration import REJECT_SCORE, Calibration
from anomalib_tiae.data.reader import WhiteLevels


def shrunk(array: np.ndarray, longest: int) -> np.ndarray:
    scale = min(1, longest / max(array.shape[:2]))
    size = (max(1, round(array.shape[1] * scale)), max(1, round(array.shape[0] * scale)))
    return cv2.resize(array, size, interpolation=cv2.INTER_AREA)


def displayable(pixels: np.ndarray, white_levels: WhiteLevels) -> np.ndarray:
    """8-bit BGR, which is what OpenCV encodes."""
    return cv2.convertScaleAbs(white_levels.to_unit_rgb(pixels)[::-1].transpose(1, 2, 0).clip(0), alpha=255)


def overlay(picture: np.ndarray, anomaly_map: np.ndarray, calibration: Calibration) -> np.ndarray:
    """One colour scale for all pictures: clear up to a usual good part's score, red from the reject threshold."""
    usual = min(calibration.score_exceeded_by(0.5), REJECT_SCORE - 0.01)
    heat = (cv2.resize(anomaly_map, picture.shape[1::-1]) - usual) / (REJECT_SCORE - usual)
    colours = cv2.applyColorMap((255 * (1 - heat.clip(0, 1))).astype(np.uint8), cv2.COLORMAP_AUTUMN)
    opacity = 0.65 * (2 * heat).clip(0, 1).astype(np.float32)
    return cv2.blendLinear(picture, colours, 1 - opacity, opacity)


def write_png(path: Path, picture: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", picture)[1].tobytes())  # `imwrite` fails on many names under Windows
