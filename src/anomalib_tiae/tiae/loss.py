"""TIAE's loss and its error."""

from torch import Tensor


def restoration_loss(restored: Tensor, original: Tensor, keep: Tensor) -> Tensor:
    """The mean squared error of [B, C, h, w] maps over the [B, h, w] patches that self-pacing keeps."""
    return masked_mean((restored - original).square().mean(1), keep)


def masked_mean(values: Tensor, keep: Tensor) -> Tensor:
    return (values * keep).sum() / keep.sum().clamp(min=1)


def restoration_error(restored: Tensor, original: Tensor) -> Tensor:
    """[B, h, w]: the L1 error, averaged over channels."""
    return (restored - original).abs().mean(1)
