"""The part of a Lightning module that owns the torch model: building it, running it, storing and exporting it."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from anomalib import LearningType
from anomalib.data import ImageBatch, InferenceBatch
from anomalib.metrics import Evaluator
from torch import Tensor
from torch.nn import functional

from anomalib_tiae.calibration import Calibration, to_score
from anomalib_tiae.components.detector import Detector
from anomalib_tiae.components.evaluation import SafeVisualizer, default_evaluator
from anomalib_tiae.components.post_processor import CalibratedPostProcessor
from anomalib_tiae.components.record import TrainingRecord
from anomalib_tiae.data.reader import WhiteLevels
from anomalib_tiae.deploy.card import CARD_KEY, ModelCard
from anomalib_tiae.errors import InputError
from anomalib_tiae.settings import Settings, resolve_settings

_RECORD_KEY = "anomalib_tiae_training"
_PIXELS_PER_PASS = 400_000


class StoredModel:
    """A mixin, because anomalib lists only direct subclasses of `AnomalibModule` as models."""

    name: str
    model_class: type[Detector]
    model: Detector
    post_processor: CalibratedPostProcessor
    hparams: Any
    device: torch.device

    def _read_settings(self) -> None:
        """Called by the constructor, which runs again on every load and so builds nothing."""
        self.settings = resolve_settings(self.name.lower(), self.hparams)
        self.white_levels = WhiteLevels()
        self.record = TrainingRecord()

    def _build(self, settings: Settings, size: list[int]) -> None:
        self.settings = settings
        self.model = self.model_class(settings, size).to(self.device)

    @property
    def learning_type(self) -> LearningType:
        return LearningType.ONE_CLASS

    @property
    def input_size(self) -> tuple[int, ...] | None:
        return tuple(self.model.size) if hasattr(self, "model") else None

    @property
    def calibration(self) -> Calibration:
        return self.post_processor.require_calibration()

    @property
    def training_scores(self) -> dict[str, float]:
        """By path, the score that each training picture gets without having been learned."""
        threshold, scores = self.calibration.threshold, dict.fromkeys(self.record.paths, 0.0)
        for path, error in zip(self.record.paths, self.record.errors, strict=True):
            scores[path] = max(scores[path], to_score(error, threshold))  # a recording has several windows
        return scores

    @property
    def card(self) -> ModelCard:
        calibration = self.post_processor.calibration
        return ModelCard(self.name, asdict(self.settings), self.model.size, self.white_levels, calibration)

    @staticmethod
    def configure_post_processor() -> CalibratedPostProcessor:
        return CalibratedPostProcessor()

    @staticmethod
    def configure_evaluator() -> Evaluator:
        return default_evaluator()

    @classmethod
    def configure_visualizer(cls) -> SafeVisualizer:
        return SafeVisualizer()

    def forward(self, pictures: Tensor) -> InferenceBatch:
        """RGB pictures in [0, 1], of any size, to scores, labels, and maps and masks of that size."""
        self.post_processor.require_calibration()
        return self.post_processor(self.model(pictures), pictures.shape[-2:], self.model.region)

    def on_predict_start(self) -> None:
        self.post_processor.require_calibration()

    on_test_start = on_predict_start

    def predict_step(self, batch: ImageBatch, *_: Any) -> ImageBatch:
        # The threshold was set in float32, whatever precision training used.
        with torch.autocast(self.device.type, enabled=False):
            per_pass = max(1, _PIXELS_PER_PASS // (self.model.size[0] * self.model.size[1]))
            parts = map(self.forward, batch.image.as_subclass(Tensor).split(per_pass))
            batch.update(**InferenceBatch(*map(torch.cat, zip(*parts, strict=True)))._asdict())
        return batch.finish() if hasattr(batch, "finish") else batch

    def test_step(self, batch: ImageBatch, *_: Any) -> ImageBatch:
        """Pixel metrics keep every value, so maps and masks larger than the working size are brought down to it."""
        self.predict_step(batch)
        if batch.gt_mask is not None and batch.gt_mask[0].numel() > self.model.size[0] * self.model.size[1]:
            for key in ("gt_mask", "anomaly_map", "pred_mask"):
                small = functional.interpolate(batch[key][:, None].float(), self.model.size, mode="nearest-exact")
                setattr(batch, key, small)
        return batch

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)  # type: ignore[misc]
        # Arguments may have come as OmegaConf lists, which `weights_only=True` would refuse.
        settings = asdict(self.settings)
        checkpoint["hyper_parameters"] = {name: settings[name] for name in self.hparams}
        checkpoint["hyper_parameters"]["backbone"] = settings["backbone"] or None
        checkpoint[CARD_KEY] = self.card.to_builtins()
        checkpoint[_RECORD_KEY] = asdict(self.record)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """The checkpoint decides what the model is. Only rates given to the constructor override it."""
        card = ModelCard.from_builtins(checkpoint.get(CARD_KEY))
        if card.model != self.name:
            raise InputError(f"The checkpoint holds a {card.model} model; use --model {card.model.lower()}.")
        given = {name: self.hparams[name] for name in ("false_alarm_rate", "review_rate")}
        rates = {name: rate for name, rate in given.items() if rate not in (None, card.settings[name])}
        self._build(replace(Settings(**card.settings), **rates), card.working_size)
        self.white_levels = card.white_levels
        self.record = TrainingRecord(**checkpoint[_RECORD_KEY])
        self.post_processor.calibrate(card.calibration and card.calibration.with_rates(**rates))

    def to_torch(self, export_root: Path | str, model_file_name: str = "model") -> Path:
        from anomalib_tiae.deploy.export import export_torch

        return export_torch(self, Path(export_root) / "weights" / "torch" / f"{model_file_name}.pt")

    def to_onnx(
        self, export_root: Path | str, model_file_name: str = "model", input_size: Any = None, **options: Any
    ) -> Path:
        from anomalib_tiae.deploy.export import export_onnx

        path = Path(export_root) / "weights" / "onnx" / f"{model_file_name}.onnx"
        return export_onnx(self, path, input_size, **options)

    def to_openvino(
        self,
        export_root: Path | str,
        model_file_name: str = "model",
        input_size: Any = None,
        compression_type: Any = None,
        datamodule: Any = None,
        ov_kwargs: dict[str, Any] | None = None,
        onnx_kwargs: dict[str, Any] | None = None,
        **_: Any,
    ) -> Path:
        from anomalib_tiae.deploy.export import export_openvino

        path = Path(export_root) / "weights" / "openvino" / f"{model_file_name}.xml"
        return export_openvino(self, path, input_size, compression_type, datamodule, ov_kwargs, onnx_kwargs)
