import numpy as np
import pytest

from learnbounds.families.backwards.studies.learners.crossings import crossing_with_limits

SIZES = np.array([10.0, 100, 1000, 10_000])


def crossing(curve, error=0.0, fits=10, target=0.02):
    return crossing_with_limits(*np.broadcast_arrays(np.log10(SIZES), curve, error, fits, target))


def test_a_power_law_is_interpolated_exactly():
    assert crossing(3 / SIZES)[0] == pytest.approx(np.log10(150))


@pytest.mark.parametrize("target", [1, 1e-5])
def test_nothing_is_extrapolated(target):
    assert np.isnan(crossing(3 / SIZES, target=target)).all()


def test_the_last_crossing_counts_and_a_negative_excess_can_end_it():
    assert crossing([0.1, 0.01, 0.03, -0.01])[0] == pytest.approx(3.25)


def test_a_limit_off_the_grid_is_nan():
    need, _, low, high = crossing(3 / SIZES, error=0.02)
    assert low < need
    assert np.isnan(high)


@pytest.mark.parametrize("shared", [True, False])
def test_the_interval_covers_and_the_error_is_the_spread(shared):
    runs, trials = 2000, 20
    noise = np.random.default_rng(0).gamma(8, 1 / 8, (runs, trials, 1 if shared else 4))
    values = noise * 3 / SIZES
    error = values.std(axis=1, ddof=1) / np.sqrt(trials)
    need, need_se, low, high = crossing(values.mean(axis=1), error, trials)
    covered = (low <= np.log10(150)) & (np.log10(150) <= high)
    assert covered.mean() > 0.95 - 4 * np.sqrt(0.05 * 0.95 / runs)
    # Exact for sample sizes that share their noise, and cautious for independent ones.
    assert 0.9 < need_se.mean() / need.std() < (1.1 if shared else np.sqrt(2))
