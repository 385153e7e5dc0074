"""Run an exported model."""

import json
import threading
from pathlib import Path

import numpy as np
import openvino as ov

from anomalib_tiae.deploy.card import CARD_KEY, ModelCard
from anomalib_tiae.errors import InputError

_FIRST_CALL = threading.Lock()


def compile_model(model: ov.Model, device: str = "CPU", threads: int | None = None) -> ov.CompiledModel:
    # Left to itself, OpenVINO computes in bfloat16 where it can, and the scores move.
    config: dict = {"INFERENCE_PRECISION_HINT": "f32"} | ({"INFERENCE_NUM_THREADS": threads} if threads else {})
    core = ov.Core()
    try:
        return core.compile_model(model, device.upper(), config)
    except RuntimeError as error:
        devices = ", ".join(core.available_devices)
        raise InputError(f"OpenVINO cannot run the model on {device}. Its devices here: {devices}.") from error


class OpenVinoRuntime:
    def __init__(self, path: Path, device: str, threads: int | None) -> None:
        try:
            model = ov.Core().read_model(path)
        except RuntimeError as error:
            raise InputError(f"{path} is not an OpenVINO model, or its .bin file is missing or damaged.") from error
        stored = json.loads(model.get_rt_info(CARD_KEY).astype(str)) if model.has_rt_info(CARD_KEY) else None
        self.card = ModelCard.from_builtins(stored)
        # The mask is slow to compute here, and holds only for the stored threshold.
        model.remove_result(model.get_results()[model.get_result_index(model.output("pred_mask"))])
        self._shape = model.input(0).get_partial_shape()
        self._shape[0] = 1  # with a fixed batch, all after the resize has fixed shapes
        model.reshape(self._shape)
        self._request = compile_model(model, device, threads).create_infer_request()
        # One request at a time already uses every core, and OpenVINO's Python binding can deadlock when two threads
        # make their first call together.
        self._lock = threading.Lock()
        with _FIRST_CALL:
            self._request.infer(np.zeros([size.get_length() if size.is_static else 32 for size in self._shape], "f4"))

    def __call__(self, picture: np.ndarray) -> tuple[float, np.ndarray]:
        """The score and the [H, W] map of a [3, H, W] picture."""
        if not self._shape.compatible(ov.PartialShape([1, *picture.shape])):
            raise InputError(f"the model was exported for pictures of {self._shape[3]}x{self._shape[2]} only")
        with self._lock:
            outputs = self._request.infer(picture[None])
        return outputs["pred_score"].item(), outputs["anomaly_map"][0, 0]
