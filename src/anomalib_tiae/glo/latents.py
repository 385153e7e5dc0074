"""The training pictures' latents."""

import torch
from torch import Tensor
from torch.nn import functional

from anomalib_tiae.components import ranks


class Latents:
    """An [N, Z, h, w] table of points on the unit sphere, one for each picture or each patch.

    Not a module: it is no part of the trained model, and an optimiser would touch every row at every step.
    """

    def __init__(self) -> None:
        self.table = torch.empty(0)
        self._lent: tuple[Tensor, Tensor] | None = None

    def lend(self, indices: Tensor) -> Tensor:
        """The latents of these pictures, ready to receive a gradient."""
        self.table = self.table.to(indices.device)
        latents = self.table[indices].requires_grad_()
        self._lent = indices, latents
        return latents

    @torch.no_grad()
    def descend(self, angle: float) -> None:
        """Move the lent latents along the sphere. A latent gets one step an epoch, so the step has a fixed length."""
        assert self._lent is not None
        (indices, latents), self._lent = self._lent, None
        gradient = torch.zeros_like(latents) if latents.grad is None else latents.grad.nan_to_num(0, 0, 0)
        tangent = gradient - latents * (gradient * latents).sum(1, keepdim=True)
        moved = functional.normalize(latents - angle * functional.normalize(tangent, eps=1e-20))
        indices, moved = ranks.gather([indices, moved])
        self.table[indices] = moved
