"""What became of each training picture. It is in the checkpoint, and stays out of exports."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Self

from torch import Tensor

from anomalib_tiae.components.curriculum import Curriculum


@dataclass
class TrainingRecord:
    paths: list[str] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)  # raw, and not flattered by training
    set_aside: list[str] = field(default_factory=list)  # withheld by self-pacing, whole or in part
    learned: list[str] = field(default_factory=list)  # learned whole
    calibrating: list[str] = field(default_factory=list)  # those on which an export can be calibrated again

    @classmethod
    def of(cls, curriculum: Curriculum) -> Self:
        pictures = curriculum.pictures

        def paths(chosen: Tensor) -> list[str]:
            return list(compress(pictures.paths, chosen.tolist()))

        return cls(
            pictures.paths,
            curriculum.model.picture_error(curriculum.unflattered_maps()).tolist(),
            paths(curriculum.set_aside),
            paths(pictures.learnable & ~curriculum.set_aside),
            paths(curriculum.calibrating & pictures.distinct & ~pictures.confirmed_good),
        )
