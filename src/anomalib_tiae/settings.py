"""A model's settings: defaults, presets and checks."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from omegaconf import OmegaConf

from anomalib_tiae.calibration import check_rates
from anomalib_tiae.errors import InputError

AUTO = "auto"
_CHOICES = {
    "level": ("patch", "image"),
    "pacing": ("robust", "paper", "program"),
    "threshold_from": ("training", "validation"),
    "optimizer": ("adamw", "sgd"),
    "restorer": ("memory", "chooser", "unet", "autoencoder"),
    "initialisation": ("pca", "normal"),
}
_POSITIVE = ("epochs", "batch_size", "width", "memory_size", "latent_size", "learning_rate", "white_level")
_LARGEST_SIDE = 8192


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Every setting with its value filled in. `docs/settings.md` explains those that are arguments."""

    backbone: list[str]
    level: str
    epochs: int
    batch_size: int
    side: int  # of the square whose area the working size has, unless `image_size` is given
    preset: str | None = None
    backbone_weights: list[str] | None = None
    image_size: list[int] | None = None
    contamination: float | str = AUTO
    pacing: str = "robust"
    pacing_deviations: float = 6.0
    warm_up_share: float = 0.0
    false_alarm_rate: float | None = None
    review_rate: float | None = None
    threshold_from: str = "training"
    white_level: float | None = None
    region_mask: str | None = None
    seed: int = 0
    optimizer: str = "adamw"
    learning_rate: float = 1e-3
    width: int = 16
    least_steps: int = 0  # of the whole training; a small set is gone through several times in an epoch
    as_published: bool = False  # none of this project's changes to the networks, their training or their score
    # TIAE
    restorer: str = "memory"
    transformations: list[str] | None = None
    memory_size: int = 8192
    hardness: float = 4  # the memory draws patches in proportion to this power of their error
    flip_and_shift: bool | None = None
    # GLO
    latent_size: int = 32
    initialisation: str = "pca"

    @property
    def most_bad(self) -> float:
        """The largest share of the pictures that may be taken for bad."""
        return 0.5 if self.contamination == AUTO else float(self.contamination)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in choices:
                raise InputError(f"{name} is {getattr(self, name)!r}; use one of {', '.join(choices)}.")
        for name in _POSITIVE:
            if (value := getattr(self, name)) is not None and not 0 < value < float("inf"):
                raise InputError(f"{name} is {value}; use a number above 0.")
        check_rates(self.false_alarm_rate, self.review_rate)
        if self.contamination != AUTO and (isinstance(self.contamination, str) or not 0 <= self.contamination <= 0.5):
            raise InputError(f"contamination is {self.contamination!r}; use auto, or a share from 0 to 0.5.")
        size = self.image_size
        if size is not None and (len(size) != 2 or not 16 <= min(size) <= max(size) <= _LARGEST_SIDE):
            raise InputError(f"image_size is {size}; use [height, width], each from 16 to {_LARGEST_SIDE}.")
        if self.backbone_weights and len(self.backbone_weights) != len(self.backbone):
            raise InputError(f"backbone_weights needs one file for each backbone, and those are {self.backbone}.")


def resolve_settings(model: str, arguments: Mapping[str, Any]) -> Settings:
    """The user's `arguments`, over their preset, over the defaults for that model, space and level."""
    catalogue: Any = OmegaConf.to_container(OmegaConf.create((files(__package__) / "presets.yaml").read_text()))
    presets, defaults = catalogue[model]["presets"], catalogue[model]["defaults"]
    given = {name: value for name, value in arguments.items() if value is not None}
    if arguments.get("backbone", AUTO) is None:
        given["backbone"] = []
    elif given.get("backbone") == AUTO:
        del given["backbone"]
    if "preset" in given:
        if given["preset"] not in presets:
            raise InputError(f"preset is {given['preset']!r}; use one of {', '.join(presets)}.")
        given = presets[given["preset"]] | given

    space = "pixels" if given.get("backbone") == [] else "features"
    level = "image" if given.get("level") == "image" else "patch"
    values = {"level": level} | defaults[space] | defaults[f"{space}_{level}"] | given
    for name in ("backbone", "backbone_weights", "transformations"):
        if name in values:
            values[name] = [str(entry) for entry in _as_list(values[name])]
    if "image_size" in values:
        size = _as_list(values["image_size"])
        values["image_size"] = size * 2 if len(size) == 1 else size
    if "region_mask" in values:
        values["region_mask"] = str(values["region_mask"])
    return Settings(**values)


def _as_list(value: Any) -> list:
    return list(value) if hasattr(value, "__iter__") and not isinstance(value, str) else [value]
