"""TIAE as an anomalib model."""

from dataclasses import replace

from anomalib.metrics import Evaluator
from anomalib.models.components import AnomalibModule
from anomalib.visualization import Visualizer

from anomalib_tiae.components.self_paced import SelfPaced
from anomalib_tiae.components.survey import Survey
from anomalib_tiae.errors import InputError
from anomalib_tiae.settings import AUTO, Settings
from anomalib_tiae.tiae.torch_model import TiaeModel
from anomalib_tiae.tiae.transformations import TURNS


class Tiae(SelfPaced, AnomalibModule):
    """A self-paced restoring autoencoder that learns from unlabelled pictures with bad ones among them.

    An argument left at None comes from the preset or the defaults; see docs/settings.md.
    """

    name = "Tiae"
    model_class = TiaeModel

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
        restorer: str | None = None,
        transformations: list[str] | None = None,
        memory_size: int | None = None,
        flip_and_shift: bool | None = None,
        evaluator: Evaluator | bool = True,
        visualizer: Visualizer | bool = True,
    ) -> None:
        super().__init__(pre_processor=False, evaluator=evaluator, visualizer=visualizer)
        self._read_settings()
        if self.settings.restorer == "memory" and not self.settings.backbone:
            raise InputError("The memory restorer needs a backbone; on pixels use restorer=unet.")
        if self.settings.transformations == []:
            raise InputError("transformations is empty; use [identity] to erase nothing.")

    def learning_rate_share(self, done: float) -> float:
        """The paper halves the rate after each tenth of its epochs."""
        return 0.5 ** int(10 * done) if self.settings.as_published else super().learning_rate_share(done)

    def complete_settings(self, survey: Survey) -> Settings:
        settings = self.settings
        colour_pixels = not settings.backbone and not survey.is_grey
        if settings.flip_and_shift is None:  # a mirrored or shifted part may well be a bad one
            settings = replace(settings, flip_and_shift=colour_pixels and settings.level == "image")
        if not settings.transformations:
            return replace(settings, transformations=_usual_transformations(settings, colour_pixels))
        if settings.restorer == "chooser" and not self.hparams["restorer"]:
            return replace(settings, restorer="unet")  # it can restore from whatever the user erases
        return settings


def _usual_transformations(settings: Settings, colour_pixels: bool) -> list[str]:
    if settings.restorer == "chooser":
        # Rolling leaves a seam that gives itself away, unless the background is plain, as it is in the grey sets.
        return TURNS if colour_pixels else [f"{roll}{turn}" for roll in ("", "down+", "right+") for turn in TURNS]
    if settings.backbone:
        return ["principal"]
    return [f"grey+{turn}" for turn in TURNS] if colour_pixels else TURNS  # as published
