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
            name = repr((backbone.name, backbone.input_size, backbone.options))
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
    KCenterGreedy.select_coreset_idxs = _select_coreset


def _select_coreset(self: KCenterGreedy) -> list[int]:
    """Patchcore's greedy choice, updating all distances only once a point off the shortlist could be the farthest."""
    self.model.fit(self.embedding)
    points = self.model.transform(self.embedding).contiguous()
    squares = points.square().sum(1)
    nearest = torch.full_like(squares, torch.inf)  # squared distances to the coreset
    chosen, fresh = [], torch.randint(len(points), (1,)).tolist()
    while len(chosen := chosen + fresh) < self.coreset_size:
        centres = points[fresh].T
        for part, own, best in zip(*(column.split(2048) for column in (points, squares, nearest)), strict=True):
            best.clamp_(max=squares[fresh].addmm(part, centres, alpha=-2).amin(1) + own)
        nearest[fresh] = -torch.inf
        distances, shortlist = nearest.topk(min(2048, len(points)))
        floor, candidates, fresh = distances[-1].item(), points[shortlist], []
        while distances.max() >= floor and len(chosen) + len(fresh) < self.coreset_size:
            farthest = distances.argmax()
            fresh.append(shortlist[farthest].item())
            distances.clamp_(max=(candidates - candidates[farthest]).square().sum(1))
            distances[farthest] = -torch.inf
    return chosen
