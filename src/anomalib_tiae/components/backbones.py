"""Frozen timm networks that turn a working picture into feature maps on one grid."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from anomalib_tiae.components.geometry import CELL, tile_spans
from anomalib_tiae.components.resize import resize
from anomalib_tiae.errors import InputError


def neighbourhood_mean(features: Tensor, side: int = 3) -> Tensor:
    return functional.avg_pool2d(features, side, stride=1, padding=side // 2, count_include_pad=False)


class Backbone(nn.Module):
    """Loads the network, and feeds it pictures in the size and range that it expects."""

    network: Any
    channels: list[int]

    def __init__(self, name: str, input_size: tuple[int, int], **options: Any) -> None:
        super().__init__()
        self.name, self.options, self.input_size = name, options, input_size
        self.network = timm.create_model(name, **options)
        self.network.requires_grad_(False).eval().to(memory_format=torch.channels_last)
        for statistic in ("mean", "std"):
            self.register_buffer(statistic, torch.tensor(self.network.pretrained_cfg[statistic]).view(3, 1, 1))

    def load_pretrained(self, file: str | None) -> None:
        """The published weights, or those in a local file."""
        if file and not Path(file).is_file():
            raise InputError(f"backbone_weights names {file}, which does not exist.")
        source = {"file": file} if file else None
        try:
            loaded = timm.create_model(self.name, pretrained=True, pretrained_cfg_overlay=source, **self.options)
        except Exception as error:  # the hub client, safetensors and torch each raise their own kinds
            if file:
                raise InputError(f"{file} does not hold weights for {self.name}.") from error
            raise InputError(
                f"The weights of {self.name} are not on this machine and could not be downloaded. Run once with a "
                f"network connection, or fetch model.safetensors from huggingface.co/timm/{self.name} elsewhere and "
                "name the file in backbone_weights, or set backbone=null to learn from pixels."
            ) from error
        self.network.load_state_dict(loaded.state_dict())

    def normalise(self, pictures: Tensor) -> Tensor:
        return (resize(pictures, self.input_size) - self.get_buffer("mean")) / self.get_buffer("std")


class PyramidBackbone(Backbone):
    """A network whose maps shrink stage by stage, such as a ResNet. Gives those at 1/8 and 1/16 of the picture."""

    def __init__(self, name: str, grid: tuple[int, int], outline: Any) -> None:
        strides = outline.feature_info.reduction()
        stages = sorted({min(range(len(strides)), key=lambda i: abs(strides[i] - want)) for want in (8, 16)})
        config = outline.pretrained_cfg
        size = tuple(config["input_size"][1:]) if config.get("fixed_input_size") else (grid[0] * CELL, grid[1] * CELL)
        super().__init__(name, size, features_only=True, out_indices=stages)
        self.grid = grid
        self.channels = self.network.feature_info.channels()

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = self.network(self.normalise(pictures))
        if getattr(self.network, "output_fmt", None) == "NHWC":
            maps = [features.permute(0, 3, 1, 2) for features in maps]
        return [resize(features, self.grid) for features in (*map(neighbourhood_mean, maps[:-1]), maps[-1])]


class TransformerBackbone(Backbone):
    """A network that keeps one grid throughout, such as a ViT. Gives the map at half its depth."""

    def __init__(self, name: str, grid: tuple[int, int], outline: Any) -> None:
        self.patch = outline.feature_info.reduction()[0]
        self.rows, self.columns = tile_spans(grid)
        tile_size = (self.rows[0].length * self.patch, self.columns[0].length * self.patch)
        block = max(0, len(outline.feature_info.info) // 2 - 1)
        options = {"features_only": True, "out_indices": [block], **_size_option(outline, tile_size)}
        super().__init__(name, (grid[0] * self.patch, grid[1] * self.patch), **options)
        self.channels = self.network.feature_info.channels()

    def forward(self, pictures: Tensor) -> list[Tensor]:
        pictures = self.normalise(pictures)
        tiles = [
            pictures.narrow(2, row.start * self.patch, row.length * self.patch).narrow(
                3, column.start * self.patch, column.length * self.patch
            )
            for row in self.rows
            for column in self.columns
        ]
        maps = self.network(torch.cat(tiles))[0].unflatten(0, (len(self.rows), len(self.columns), -1))
        strips = [
            torch.cat([maps[r, c, :, :, row.used, column.used] for c, column in enumerate(self.columns)], 3)
            for r, row in enumerate(self.rows)
        ]
        patches = torch.cat(strips, 2).permute(0, 2, 3, 1)
        return [functional.layer_norm(patches, self.channels).permute(0, 3, 1, 2)]


class EmbeddingBackbone(Backbone):
    """Gives the final embedding of the whole picture, and a transformer's mean token, as maps of one patch."""

    def __init__(self, name: str, grid: tuple[int, int], outline: Any) -> None:
        patch = outline.feature_info.reduction()[0] if _keeps_one_grid(outline) else CELL
        size = (grid[0] * patch, grid[1] * patch)
        super().__init__(name, size, num_classes=0, **_size_option(outline, size))
        self.has_tokens = hasattr(self.network, "num_prefix_tokens")
        self.channels = [self.network.head_hidden_size] + [self.network.num_features] * self.has_tokens

    def forward(self, pictures: Tensor) -> list[Tensor]:
        features = self.network.forward_features(self.normalise(pictures))
        embeddings = [self.network.forward_head(features, pre_logits=True)]
        if self.has_tokens:
            embeddings.append(features.mean(1))
        return [functional.layer_norm(one, one.shape[1:])[..., None, None] for one in embeddings]


def create_backbone(name: str, grid: tuple[int, int], level: str) -> Backbone:
    """With random weights, until `load_pretrained` or a checkpoint replaces them."""
    try:
        with torch.device("meta"):
            outline = timm.create_model(name, features_only=True)
    except RuntimeError as error:
        raise InputError(f"backbone is {name!r}; use a name from timm, such as resnet18.tv_in1k. ({error})") from None
    if level == "image":
        return EmbeddingBackbone(name, grid, outline)
    return (TransformerBackbone if _keeps_one_grid(outline) else PyramidBackbone)(name, grid, outline)


def _keeps_one_grid(outline: Any) -> bool:
    return len(set(outline.feature_info.reduction())) == 1


def _size_option(outline: Any, size: tuple[int, int]) -> dict[str, Any]:
    return {"img_size": size} if outline.pretrained_cfg.get("fixed_input_size") else {}
