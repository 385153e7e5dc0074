"""TIAE's loss and its error."""

from torch import Tensor


def restoration_loss(missed: Tensor, keep: Tensor) -> Tensor:
    """The mean square of the [B, C, h, w] restoration minus original, over the [B, h, w] patches that are kept."""
    return masked_mean(missed.square().mean(1), keep)


def masked_mean(values: Tensor, keep: Tensor) -> Tensor:
    return (values * keep).sum() / keep.sum().clamp(min=1)


def restoration_error(missed: Tensor) -> Tensor:
    """[B, h, w]: the L1 error, averaged over channels."""
    return missed.abs().mean(1)
