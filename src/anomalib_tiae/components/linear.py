"""Patches as rows of a matrix, and their principal components."""

import torch
from torch import Tensor


def principal_axes(rows: Tensor, count: int) -> Tensor:
    """[D, count]: the directions in which the centred [N, D] `rows` vary most. Zero where they have too few."""
    centred = (rows - rows.mean(0)).cpu().double()
    few_rows = len(rows) < rows.shape[1]
    variances, vectors = torch.linalg.eigh(centred @ centred.T if few_rows else centred.T @ centred)
    variances, vectors = variances.flip(0)[:count], vectors.flip(1)[:, :count]
    axes = torch.nn.functional.normalize(centred.T @ vectors, dim=0) if few_rows else vectors
    axes = axes * (variances > 1e-10 * variances[0])
    return torch.nn.functional.pad(axes, (0, count - axes.shape[1])).to(rows)


def patches_at(features: Tensor, pictures: Tensor, positions: Tensor) -> Tensor:
    """[n, C] from [B, C, h, w], given n pictures and n flat positions."""
    return features.flatten(2)[pictures, :, positions].float()
