"""Inspect files and camera frames from Python."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from anomalib_tiae.calibration import to_score
from anomalib_tiae.data.reader import read_pixels
from anomalib_tiae.deploy.result import Result
from anomalib_tiae.errors import InputError


class Inspector:
    """Gives verdicts from a `model.xml` (without torch) or a `model.ckpt`. Several threads may call one inspector.

    The rates, when given, replace those that the model was trained with.
    """

    def __init__(
        self,
        model: str | PathLike[str],
        device: str = "CPU",
        threads: int | None = None,
        false_alarm_rate: float | None = None,
        review_rate: float | None = None,
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}; use 1 or more.")
        self._runtime = _open_runtime(Path(model), device, threads)
        self.card = self._runtime.card
        if self.card.calibration is None:
            raise InputError(f"{model} has not been trained.")
        self.calibration = self.card.calibration.with_rates(false_alarm_rate, review_rate)
        self._threshold_ratio = self.calibration.threshold / self.card.calibration.threshold

    def inspect(self, picture: str | PathLike[str] | np.ndarray) -> Result:
        """Judge a file, or a grey, RGB or RGBA array. What cannot be judged gets the verdict `error`."""
        try:
            pixels = picture if isinstance(picture, np.ndarray) else read_pixels(Path(picture))
            score, anomaly_map = self._runtime(self.card.white_levels.to_unit_rgb(pixels))
        except InputError as error:
            return Result("error", str(error))
        if self._threshold_ratio != 1:
            score, anomaly_map = self._rescore(score), self._rescore(anomaly_map)
        return Result.judge(score, anomaly_map, self.calibration)

    __call__ = inspect

    def _rescore(self, score: Any) -> Any:
        # The error is to the stored threshold as `score` is to `1 - score`.
        return to_score(score, (1 - score) * self._threshold_ratio)


def _open_runtime(path: Path, device: str, threads: int | None) -> Any:
    if not path.is_file():
        raise InputError(f"There is no model file at {path}.")
    if path.suffix.lower() == ".xml":
        from anomalib_tiae.deploy.openvino_runtime import OpenVinoRuntime

        return OpenVinoRuntime(path, device, threads)
    if path.suffix.lower() == ".ckpt":
        from anomalib_tiae.deploy.torch_runtime import TorchRuntime

        return TorchRuntime(path, device, threads)
    raise InputError(f"{path} is not a model file; use model.xml or model.ckpt.")
