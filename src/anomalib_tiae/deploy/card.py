"""What a stored model says about itself, in a checkpoint and in an export alike."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from anomalib_tiae.calibration import Calibration
from anomalib_tiae.data.reader import WhiteLevels
from anomalib_tiae.errors import InputError

CARD_KEY = "anomalib_tiae"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ModelCard:
    model: str
    settings: dict[str, Any]
    working_size: list[int]
    white_levels: WhiteLevels
    calibration: Calibration | None  # None until an epoch of training has ended

    def to_builtins(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | asdict(self)

    @classmethod
    def from_builtins(cls, stored: dict[str, Any] | None) -> Self:
        if not stored:
            raise InputError("The model file was not made by anomalib-tiae.")
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"The model file has format version {stored['format_version']}, and this anomalib-tiae reads up to "
                f"{FORMAT_VERSION}. Upgrade anomalib-tiae."
            )
        calibration = Calibration(**stored["calibration"]) if stored["calibration"] else None
        white_levels = WhiteLevels(**stored["white_levels"])
        return cls(stored["model"], stored["settings"], stored["working_size"], white_levels, calibration)
