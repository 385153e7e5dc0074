"""Where restoring happens. A space turns working pictures into views: [B, C, h, w] maps."""

from collections.abc import Sequence
from typing import Self

from torch import Tensor, nn

from anomalib_tiae.components.backbones import Backbone, create_backbone, neighbourhood_mean
from anomalib_tiae.components.geometry import patch_grid
from anomalib_tiae.settings import Settings

_WIDE_SCALE = 2 / 3


class PixelSpace(nn.Module):
    has_wide_view = False

    def __init__(self, size: Sequence[int]) -> None:
        super().__init__()
        self.grid = (size[0], size[1])
        self.channels, self.grids = [3], [self.grid]

    def load_pretrained(self) -> None:
        """Pixels need no weights."""

    def forward(self, pictures: Tensor) -> list[Tensor]:
        return [pictures * 2 - 1]


class FeatureSpace(nn.Module):
    """The maps of each backbone. At patch level the last view is a wide one: averaged, it shows faint defects.

    Of several backbones, the last gives only the wide view, for which a smaller picture is enough.
    """

    def __init__(self, settings: Settings, size: Sequence[int]) -> None:
        super().__init__()
        self.weights_files = settings.backbone_weights
        self.has_wide_view = settings.level == "patch"
        grids = [patch_grid(size)] * len(settings.backbone)
        self.detailed_count = max(1, len(grids) - self.has_wide_view)
        if self.detailed_count < len(grids):
            grids[-1] = patch_grid([_WIDE_SCALE * length for length in size])
        backbones = [create_backbone(*pair, settings.level) for pair in zip(settings.backbone, grids, strict=True)]
        self.backbones = nn.ModuleList(backbones)
        self.grid = patch_grid(size) if self.has_wide_view else (1, 1)
        self.channels = [channels for backbone in backbones[: self.detailed_count] for channels in backbone.channels]
        self.grids = [self.grid] * len(self.channels)
        if self.has_wide_view:
            self.channels.append(backbones[-1].channels[-1])
            self.grids.append(grids[-1])

    def load_pretrained(self) -> None:
        """Only new training needs this; a checkpoint holds the backbones' weights."""
        for index, backbone in enumerate(self.backbones):
            assert isinstance(backbone, Backbone)
            backbone.load_pretrained(self.weights_files[index] if self.weights_files else None)

    def train(self, mode: bool = True) -> Self:
        return super().train(False)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = [backbone(pictures) for backbone in self.backbones]
        views = [view for of_backbone in maps[: self.detailed_count] for view in of_backbone]
        return [*views, neighbourhood_mean(maps[-1][-1])] if self.has_wide_view else views
