import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anomalib_tiae.calibration import Calibration, defect_mask, to_score

seeded = settings(derandomize=True, deadline=None, database=None)
positive = st.floats(1e-3, 1e3)


def good_errors(random, count):
    return 5 + 0.4 * random.gumbel(size=count)


@pytest.mark.parametrize("bad_share", [0, 0.1, 0.2])
@pytest.mark.parametrize("rate", [0.01, 0.05])
def test_the_rate_is_the_share_of_new_good_parts_that_is_rejected(bad_share, rate):
    random = np.random.default_rng(0)
    new_parts, rejected, suspect = good_errors(random, 50_000), [], []
    for _ in range(40):
        errors = np.append(good_errors(random, 400), random.uniform(8.5, 20, round(400 * bad_share / (1 - bad_share))))
        calibration = Calibration.from_errors(errors, 0.5).with_rates(rate, 0.04)
        scores = to_score(new_parts, calibration.threshold)
        rejected.append(np.mean(scores > 0.5))
        suspect.append(np.mean(scores > calibration.review_score))
    assert np.mean(rejected) == pytest.approx(rate, rel=0.4)
    assert np.mean(suspect) == pytest.approx(rate + 0.04, rel=0.25)


def test_clean_data_keeps_its_whole_tail():
    errors = np.append(np.linspace(1, 2, 98), 50)
    assert Calibration.from_errors(errors, 0).threshold == pytest.approx(50)
    assert Calibration.from_errors(errors, 0.5).threshold <= 2


def test_few_pictures_say_which_rate_they_support():
    calibration = Calibration.from_errors(np.linspace(1, 2, 19), 0.5)
    assert "19 distinct good pictures support a false alarm rate of 5.0%, not 1.0%" in calibration.rate_notice
    assert calibration.threshold == pytest.approx(2) and calibration.review_score < 0.5
    assert calibration.with_rates(0.05, None).rate_notice is None


def test_verdicts():
    calibration = Calibration.from_errors(np.linspace(1, 2, 999), 0)
    verdicts = [calibration.verdict(to_score(error, calibration.threshold)) for error in (1.94, 1.96, 1.995, np.nan)]
    assert verdicts == ["pass", "review", "reject", "reject"]


def test_a_shifted_batch_is_noticed_and_a_few_defects_are_not():
    random = np.random.default_rng(0)
    calibration = Calibration.from_errors(good_errors(random, 300), 0.5)

    def notice(errors):
        return calibration.shift_notice(to_score(errors, calibration.threshold))

    assert notice(np.append(good_errors(random, 30), [30] * 8)) is None
    assert "shifted up" in notice(good_errors(random, 30) * 1.3)
    assert "shifted down" in notice(good_errors(random, 30) * 0.8)


@seeded
@given(positive, st.floats(1.001, 100), positive)
def test_the_score_rises_strictly_and_is_a_half_at_the_threshold(error, factor, threshold):
    assert 0 < to_score(error, threshold) < to_score(error * factor, threshold) < 1
    assert to_score(threshold, threshold) == 0.5


@seeded
@given(st.lists(positive, min_size=2, max_size=200), st.floats(0.001, 0.25), st.sampled_from([0, 0.1, 0.5]))
def test_a_higher_rate_never_raises_a_threshold(errors, rate, most_bad):
    calibration = Calibration.from_errors(np.array(errors), most_bad).with_rates(rate, None)
    slack = 1 + 1e-9
    assert min(errors) / slack <= calibration.with_rates(2 * rate, None).threshold <= calibration.threshold * slack
    assert calibration.threshold <= max(errors) * slack and calibration.review_score <= 0.5


def test_a_mask_is_empty_unless_rejected_and_then_holds_the_peak():
    assert defect_mask(np.array([0.2, 0.45]), 0.45, True).tolist() == [False, True]
    assert not defect_mask(np.array([0.2, 0.7]), 0.7, False).any()
