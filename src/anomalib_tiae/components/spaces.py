"""Where restoring happens. A space turns working pictures into views: [B, C, h, w] maps that share one grid."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor, nn

from anomalib_tiae.components.backbones import Backbone, create_backbone, neighbourhood_mean
from anomalib_tiae.components.geometry import patch_grid
from anomalib_tiae.settings import Settings


class PixelSpace(nn.Module):
    def __init__(self, size: Sequence[int]) -> None:
        super().__init__()
        self.grid = (size[0], size[1])
        self.channels = [3]

    def load_pretrained(self) -> None:
        """Pixels need no weights."""

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return [pictures * 2 - 1]


class FeatureSpace(nn.Module):
    """The maps of each backbone; at patch level also the last one averaged, which shows wide and faint defects."""

    def __init__(self, settings: Settings, size: Sequence[int]) -> None:
        super().__init__()
        self.weights_files = settings.backbone_weights
        backbones = [create_backbone(name, patch_grid(size), settings.level) for name in settings.backbone]
        self.backbones = nn.ModuleList(backbones)
        self.with_context = settings.level == "patch"
        self.grid = patch_grid(size) if self.with_context else (1, 1)
        self.channels = [channels for backbone in backbones for channels in backbone.channels]
        if self.with_context:
            self.channels.append(self.channels[-1])

    def load_pretrained(self) -> None:
        """Only new training needs this; a checkpoint holds the backbones' weights."""
        for index, backbone in enumerate(self.backbones):
            assert isinstance(backbone, Backbone)
            backbone.load_pretrained(self.weights_files[index] if self.weights_files else None)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        views = [view for backbone in self.backbones for view in backbone(pictures)]
        return [*views, neighbourhood_mean(views[-1])] if self.with_context else views
