"""GLO as an anomalib model."""

from typing import Any

from anomalib.metrics import Evaluator
from anomalib.models.components import AnomalibModule
from anomalib.visualization import Visualizer

from anomalib_tiae.components.self_paced import SelfPaced
from anomalib_tiae.glo.torch_model import GloModel
from anomalib_tiae.settings import AUTO

_LATENTS_KEY = "anomalib_tiae_latents"


class Glo(SelfPaced, AnomalibModule):
    """A decoder of learned latents and an encoder of its output, trained without an adversary.

    An argument left at None comes from the preset or the defaults; see docs/settings.md.
    """

    name = "Glo"
    model_class = GloModel
    model: GloModel

    def __init__(
        self,
        backbone: str | list[str] | None = AUTO,
        image_size: int | tuple[int, int] | None = None,
        level: str | None = None,
        contamination: float | str | None = None,
        false_alarm_rate: float | None = None,
        review_rate: float | None = None,
        white_level: float | None = None,
        seed: int | None = None,
        preset: str | None = None,
        backbone_weights: str | list[str] | None = None,
        region_mask: str | None = None,
        threshold_from: str | None = None,
        pacing: str | None = None,
        pacing_deviations: float | None = None,
        epochs: int | None = None,
        least_steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        width: int | None = None,
        latent_size: int | None = None,
        initialisation: str | None = None,
        evaluator: Evaluator | bool = True,
        visualizer: Visualizer | bool = True,
    ) -> None:
        super().__init__(pre_processor=False, evaluator=evaluator, visualizer=visualizer)
        self._read_settings()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint[_LATENTS_KEY] = self.model.latents.table

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.model.latents.table = checkpoint[_LATENTS_KEY]
