"""Savings for trials that measure accuracy only. Neither changes what a model computes."""

import hashlib
from pathlib import Path

import torch
from anomalib.models.components.sampling import KCenterGreedy

from anomalib_tiae.components.backbones import EmbeddingBackbone, PyramidBackbone, TransformerBackbone


def remember_backbone_outputs(folder: Path) -> None:
    """Across trials, each picture goes through each backbone once."""
    folder.mkdir(exist_ok=True)

    def remembering(forward):
        def of_one(backbone, picture):
            name = "timm/" + backbone.name + " whole" * isinstance(backbone, EmbeddingBackbone)
            file = folder / hashlib.sha256(name.encode() + picture.numpy().tobytes()).hexdigest()
            if not file.exists():
                torch.save([view.clone() for view in forward(backbone, picture[None])], file)
            return torch.load(file)

        def of_batch(backbone, pictures):
            return [torch.cat(views) for views in zip(*(of_one(backbone, one) for one in pictures), strict=True)]

        return of_batch

    for backbone in (EmbeddingBackbone, PyramidBackbone, TransformerBackbone):
        backbone.forward = remembering(backbone.forward)


def quicken_coreset() -> None:
    """Patchcore's coreset distances from one matrix-vector product, rather than a copy of all features per step."""

    def update_distances(self, cluster_center):
        if self.min_distances is None:
            self.squares = self.features.square().sum(1)
            self.columns = self.features.T.contiguous().numpy()
        products = torch.from_numpy(self.features[cluster_center].numpy() @ self.columns)
        squared = self.squares - 2 * products + self.squares[cluster_center]
        distances = squared.clamp(min=0).sqrt()[:, None]
        self.min_distances = distances if self.min_distances is None else self.min_distances.minimum(distances)

    KCenterGreedy.update_distances = update_distances
