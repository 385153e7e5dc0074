"""Transformations: each erases something that good pictures have in common."""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import torch
from torch import Tensor, nn

from anomalib_tiae.components.linear import principal_axes
from anomalib_tiae.errors import InputError

TURNS = ["turn0", "turn90", "turn180", "turn270"]


class Transformation(nn.Module):
    """Maps [B, C, h, w] to [B, C', h', w']. Subclass it, and name the subclass by its import path."""

    # True if each patch is treated alone and stays in place, which the memory restorer needs.
    is_patchwise = False

    def __init__(self, channels: int) -> None:
        super().__init__()

    def fit(self, patches: Tensor) -> None:
        """Called once before training, with [n, C] training patches."""

    def undo(self, features: Tensor) -> Tensor:
        """Move patches back to where they were. Only the chooser asks for this."""
        return features


class Identity(Transformation):
    """Erases nothing: the ablation."""

    is_patchwise = True

    def forward(self, features: Tensor) -> Tensor:
        return features


class Grey(Transformation):
    """Erases colour."""

    is_patchwise = True

    def forward(self, features: Tensor) -> Tensor:
        return features.mean(1, keepdim=True).expand_as(features)


class Turn(Transformation):
    """Erases orientation."""

    def __init__(self, channels: int, quarters: int) -> None:
        super().__init__(channels)
        self.quarters = quarters

    def forward(self, features: Tensor) -> Tensor:
        return features.rot90(self.quarters, (2, 3))

    def undo(self, features: Tensor) -> Tensor:
        return features.rot90(-self.quarters % 4, (2, 3))


class Roll(Transformation):
    """Erases position, by rolling the picture a quarter of the way along one axis."""

    def __init__(self, channels: int, axis: int) -> None:
        super().__init__(channels)
        self.axis = axis

    def forward(self, features: Tensor) -> Tensor:
        return features.roll(features.shape[self.axis] // 4, self.axis)

    def undo(self, features: Tensor) -> Tensor:
        return features.roll(-(features.shape[self.axis] // 4), self.axis)


class Principal(Transformation):
    """Erases all but the leading principal components: at most 32, and at most a quarter of the channels."""

    is_patchwise = True
    mean: Tensor
    axes: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("axes", torch.zeros(channels, max(1, min(32, channels // 4))))

    def fit(self, patches: Tensor) -> None:
        self.mean.copy_(patches.mean(0))
        self.axes.copy_(principal_axes(patches, self.axes.shape[1]))

    def forward(self, features: Tensor) -> Tensor:
        return ((features.permute(0, 2, 3, 1) - self.mean) @ self.axes).permute(0, 3, 1, 2)


class Chain(Transformation):
    """The transformations in a name such as `grey+turn90`, one after the other."""

    def __init__(self, name: str, channels: int) -> None:
        super().__init__(channels)
        steps = []
        for step_name in name.split("+"):
            steps.append(_create(step_name, channels))
            channels = steps[-1](torch.zeros(1, channels, 16, 16)).shape[1]
        self.steps = nn.Sequential(*steps)
        self.channels = channels
        self.is_patchwise = all(step.is_patchwise for step in steps)

    def fit(self, patches: Tensor) -> None:
        for step in self.steps:
            assert isinstance(step, Transformation)
            step.fit(patches)
            if step.is_patchwise:
                patches = step(patches[..., None, None]).flatten(1)

    def forward(self, features: Tensor) -> Tensor:
        return self.steps(features)

    def undo(self, features: Tensor) -> Tensor:
        for step in reversed(list(self.steps)):
            assert isinstance(step, Transformation)
            features = step.undo(features)
        return features


_NAMED: dict[str, Callable[[int], Transformation]] = {
    "identity": Identity,
    "grey": Grey,
    "principal": Principal,
    "down": partial(Roll, axis=2),
    "right": partial(Roll, axis=3),
    **{name: partial(Turn, quarters=quarters) for quarters, name in enumerate(TURNS)},
}


def _create(name: str, channels: int) -> Transformation:
    if name in _NAMED:
        return _NAMED[name](channels)
    module, _, class_name = name.rpartition(".")
    try:
        custom = getattr(import_module(module), class_name)
    except (ImportError, AttributeError, ValueError):
        custom = None
    if not (isinstance(custom, type) and issubclass(custom, Transformation)):
        names = ", ".join(_NAMED)
        raise InputError(f"No transformation {name!r}; use {names}, or the import path of a Transformation subclass.")
    return custom(channels)
