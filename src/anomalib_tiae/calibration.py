"""From raw errors to scores and verdicts. No torch: training, the export and `inspect` all share this."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from anomalib_tiae.errors import InputError

REJECT_SCORE = 0.5
DEFAULT_FALSE_ALARM_RATE = 0.01
DEFAULT_REVIEW_RATE = 0.04
_LEVELS = np.linspace(0, 1, 1001)
_SMALLEST_ERROR = 1e-12
_SHORTNESS = 0.1  # of the tail; Gumbel's law, at 0, takes many mild defects for good parts


def to_score(error: Any, threshold: Any) -> Any:
    """Rises strictly with the error, and is 0.5 at the threshold. For numbers, arrays and tensors."""
    return error / (error + threshold)


def defect_mask(anomaly_map: Any, peak: Any, rejected: Any) -> Any:
    """Empty unless rejected, and then at least the map's peak. For arrays and tensors."""
    return rejected & ((anomaly_map > REJECT_SCORE) | (anomaly_map >= peak))


def check_rates(false_alarm_rate: float | None, review_rate: float | None) -> None:
    if false_alarm_rate is not None and not 0 < false_alarm_rate <= 0.5:
        raise InputError(f"false_alarm_rate is {false_alarm_rate}; use a share above 0 and up to 0.5, such as 0.01.")
    if review_rate is not None and not 0 <= review_rate <= 0.5:
        raise InputError(f"review_rate is {review_rate}; use a share from 0 to 0.5, such as 0.04.")


def good_quantiles(errors: np.ndarray, most_bad: float) -> tuple[np.ndarray, int]:
    """The quantiles of the good pictures' log errors, and their number, when up to the share `most_bad` is bad.

    A picture's error is the worst of many patches, so good parts roughly follow an extreme-value law. It is fitted to
    the lower errors, where bad parts are rare. Errors far out in its tail are dropped, and it caps the quantiles of the
    rest, which mild defects would otherwise push up.
    """
    errors = np.sort(errors)
    fewest = len(errors) - int(most_bad * len(errors))
    good_count, fitted_levels = len(errors), np.linspace(0.05, 0.7, 14)
    for _ in range(20):
        scale, location = np.polyfit(_law(fitted_levels), np.quantile(errors[:good_count], fitted_levels), 1)
        below = np.searchsorted(errors, location + scale * _law(0.95), side="right")
        # Left to shrink further, the fit could settle on a tight cluster among the good parts.
        good_count = int(np.clip(round(below / 0.95), max(fewest, 0.75 * len(errors)), len(errors)))

    def ceiling(level: Any) -> Any:
        # Real tails can be longer than the law's, and few pictures give a rough fit: allow for both.
        reduced = _law(level) + np.maximum(-np.log(-np.log(level)) - 3, 0) ** 2 / 2
        return location + scale * (reduced + np.abs(reduced) * 10 / len(errors))

    plausible = errors[: max(fewest, int(np.searchsorted(errors, ceiling(0.995), side="right")))]
    capped = np.minimum(_quantiles(plausible), ceiling(np.clip(_LEVELS, 1e-3, 1 - 1e-3)))
    return np.maximum(capped, _quantiles(errors[:fewest])), len(plausible)


def _quantiles(errors: np.ndarray) -> np.ndarray:
    # Weibull positions: a new good part exceeds the k-th largest of n with probability k / (n + 1).
    return np.quantile(errors, _LEVELS, method="weibull")


def _law(level: Any) -> Any:
    """The quantiles of the extreme-value law, before scaling."""
    return (1 - (-np.log(level)) ** _SHORTNESS) / _SHORTNESS


@dataclass(frozen=True)
class Calibration:
    """The distribution of good parts' raw errors, and the rates at which it is cut."""

    quantiles: list[float]  # at 0, 0.1%, ... 100%
    picture_count: int
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE
    review_rate: float = DEFAULT_REVIEW_RATE
    labelled_threshold: float | None = None  # replaces the false alarm rate, when asked for

    @classmethod
    def from_errors(cls, errors: np.ndarray, most_bad: float) -> Self:
        """`errors` are of distinct pictures, and were not lowered by learning those pictures."""
        quantiles, count = good_quantiles(np.log(np.maximum(errors.astype(float), _SMALLEST_ERROR)), most_bad)
        return cls(np.exp(quantiles).tolist(), count)

    def with_rates(self, false_alarm_rate: float | None = None, review_rate: float | None = None) -> Self:
        """A copy with the rates that are given replaced."""
        check_rates(false_alarm_rate, review_rate)
        changed = self if review_rate is None else replace(self, review_rate=review_rate)
        if false_alarm_rate is None:
            return changed
        return replace(changed, false_alarm_rate=false_alarm_rate, labelled_threshold=None)

    @property
    def supported_rate(self) -> float:
        """The false alarm rate in force: the wanted one, or the lowest that so few pictures can vouch for."""
        return max(self.false_alarm_rate, 1 / (self.picture_count + 1))

    @property
    def rate_notice(self) -> str | None:
        if self.labelled_threshold or self.supported_rate == self.false_alarm_rate:
            return None
        return (
            f"{self.picture_count} distinct good pictures support a false alarm rate of {self.supported_rate:.1%}, "
            f"not {self.false_alarm_rate:.1%}, which needs {np.ceil(1 / self.false_alarm_rate) - 1:.0f}."
        )

    def error_exceeded_by(self, share: float) -> float:
        return float(np.interp(1 - share, _LEVELS, self.quantiles))

    @property
    def threshold(self) -> float:
        """The raw error above which a part is rejected."""
        return self.labelled_threshold or self.error_exceeded_by(self.supported_rate)

    def score_exceeded_by(self, share: float) -> float:
        return to_score(self.error_exceeded_by(share), self.threshold)

    @property
    def review_score(self) -> float:
        return min(self.score_exceeded_by(self.supported_rate + self.review_rate), REJECT_SCORE)

    def verdict(self, score: float) -> str:
        # Asked this way round, NaN is rejected.
        if score <= self.review_score:
            return "pass"
        return "review" if score <= REJECT_SCORE else "reject"

    def shift_notice(self, scores: np.ndarray) -> str | None:
        """Says so when the middle of a batch lies where only a tenth of the training pictures did."""
        if len(scores) < 10:
            return None
        middle = np.median(scores)
        if self.score_exceeded_by(0.9) <= middle <= self.score_exceeded_by(0.1):
            return None
        usual = self.score_exceeded_by(0.5)
        return (
            f"The whole batch's scores have shifted {'up' if middle > usual else 'down'} from training "
            f"(median {middle:.2f}, was {usual:.2f}). Check lighting, focus and part type before trusting the verdicts."
        )
