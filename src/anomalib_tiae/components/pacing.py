"""Self-pacing: which pictures and patches are easy enough to be learned."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from anomalib_tiae.settings import Settings

# Clean folders have up to a tenth of their pictures beyond three deviations: rare good parts, worth learning.
# Many more than that are a sign of defects, and the bound then closes in.
_STRICT_DEVIATIONS = 3.0
_CLEAN_TAIL = 0.13
_ENOUGH_PICTURES = 200
LAST_DEVIATIONS = 2.0  # by the last epoch, the rare good patches that recur are known


def paper_bound(errors: Tensor, progress: float) -> Tensor:
    return errors.mean() + progress * errors.std()


def program_bound(errors: Tensor, progress: float) -> Tensor:
    return errors.mean() - (1 - progress) * errors.std()


def few_pictures_slack(count: int) -> float:
    """In a small folder, a rare good part has no like to vouch for it, so the bound must lie further out."""
    return min(2.0, max(1.0, (_ENOUGH_PICTURES / count) ** 0.5))


def robust_bound(errors: Tensor, deviations: float, slack: float = 1.0) -> Tensor:
    """Median plus `deviations` of the log error. The spread is that of the lower half, which defects do not reach."""
    logs = errors.clamp(min=1e-12).log()
    centre = logs.median()
    spread = slack * (centre - logs.quantile(0.16))
    if (logs > centre + _STRICT_DEVIATIONS * spread).float().mean() > _CLEAN_TAIL:
        deviations = min(deviations, _STRICT_DEVIATIONS)
    return (centre + deviations * spread).exp()


@dataclass(frozen=True)
class Pace:
    """A picture whose error is above `bound` is set aside, except for its patches that are below `patch_bound`."""

    bound: float = float("inf")
    patch_bound: float = 0.0

    @classmethod
    def for_epoch(
        cls, errors: Tensor, progress: float, settings: Settings, deviations: float, slack: float = 1
    ) -> Self:
        """`errors` has one entry for each distinct picture."""
        if settings.pacing == "robust":
            bound = robust_bound(errors, deviations, slack)
        else:
            bound = (paper_bound if settings.pacing == "paper" else program_bound)(errors, progress)
        # The published bounds begin by setting most pictures aside, which only a stated share should prevent.
        most_set_aside = 0.9 if settings.contamination == "auto" else settings.most_bad
        bound = torch.maximum(bound, errors.quantile(1 - most_set_aside, interpolation="higher"))
        return cls(bound.item(), errors.median().item() if settings.level == "patch" else 0.0)

    def keep(self, errors: Tensor, error_maps: Tensor) -> Tensor:
        """[B, h, w], from [B] picture errors and their maps."""
        # A defect also tints the patches around it.
        hot = functional.max_pool2d(error_maps[:, None], 3, stride=1, padding=1)[:, 0] >= self.patch_bound
        return ~(hot & (errors > self.bound)[:, None, None])
