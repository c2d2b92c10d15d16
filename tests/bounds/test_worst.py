"""`worst_error` and `n_worst` hold within their errors, or are NaN."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import ndtr

from learnbounds import BackwardsNetwork, HardClass, class_bounds
from learnbounds.bounds.result import bounds_dataset
from learnbounds.bounds.worst import WorstSearch

# The middle members of a row of unit normals, 0.8 apart, fail on either side.
ROW_ERROR = 2 * ndtr(-0.4)


def pairs_and_a_row(pairs):
    """Each pair is closer than any two of the row, so that the closest members mislead."""
    return np.append(np.add.outer(20.0 * np.arange(pairs), [0, 0.5]), -20 - 0.8 * np.arange(5))


def networks(means):
    return [BackwardsNetwork([mean], []) for mean in means]


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("make", "pairs", "trials"), [(networks, 1000, 10_000), (stats.norm, 200, 2000)]
)
def test_a_hard_row_is_found_among_many_easier_pairs(make, pairs, trials):
    bounds = class_bounds(make(pairs_and_a_row(pairs)), 1, trials=trials).squeeze()
    assert bounds.worst_member - 2 * pairs in (1, 2, 3)
    assert abs(bounds.worst_error - ROW_ERROR) <= 4 * bounds.worst_error_se
    # The row alone forces its own Bayes error, which is four fifths of that.
    assert bounds.worst_error - 2 * bounds.worst_error_se > 0.8 * ROW_ERROR


@pytest.mark.calibration
@pytest.mark.parametrize(
    ("size", "common", "worst", "trials"),
    [(2, 0.4, 0.42, 2000), (50, 0.4, 0.45, 1000), (300, 0.4, 0.6, 1000), (300, 0, 0.05, 1000)],
)
def test_two_errors_cover_a_worst_member_that_is_hard_to_find(size, common, worst, trials):
    rng, rates, repeats = np.random.default_rng(0), np.full(size, float(common)), 100
    rates[-1] = worst

    def count_failures(truths, draws, points):
        return rng.binomial(draws, rates[truths], (len(points), len(truths)))

    search = WorstSearch(np.arange(size), trials, always_affordable=0)
    results = [search.run(count_failures, 1) for _ in range(repeats)]
    misses = sum(r["worst_error"][0] + 2 * r["worst_error_se"][0] < worst for r in results)
    assert misses <= stats.binom.isf(0.001, repeats, ndtr(-2))


def test_too_few_trials_give_nan_and_name_the_number_that_is_enough(caplog):
    members = stats.norm(pairs_and_a_row(60))
    bounds = class_bounds(members, [1, 100], trials=399, level=0.2)
    for name in ("worst_error", "worst_error_se", "worst_member", "n_worst", "n_worst_se"):
        assert bounds[name].isnull().all()
    assert bounds.n_bayes > 1
    assert "give trials of 400" in caplog.text
    assert class_bounds(members, 1, trials=400).worst_error > 0


def test_a_symmetric_class_is_as_precise_as_one_member(caplog):
    hard, trials = HardClass(6, 1, 2), 1000
    one_members = 0.51 / np.sqrt(trials)
    known = class_bounds(hard, 500, 0, trials)
    told = class_bounds(list(hard), 500, 0, trials, representatives=[77])
    searched = class_bounds(list(hard), 500, 0, trials)
    assert max(known.worst_error_se, told.worst_error_se) < one_members < searched.worst_error_se
    assert told.worst_member == 77
    assert abs(known.worst_error - told.worst_error) < 4 * np.sqrt(2) * one_members
    assert class_bounds(hard, 500, 0, trials, representatives=[]).worst_error.isnull()
    assert not caplog.text


def test_another_distance_breaks_the_symmetry_of_the_hard_class():
    # Every answer serves every truth but the last, and the one that serves that serves no other.
    is_last = np.arange(8) == 7
    distance = is_last[:, None] != is_last
    bounds = class_bounds(HardClass(3, 1, 1), 1, trials=200, distance=distance, radius=0)
    assert bounds.worst_member == 7
    assert bounds.worst_error > 0.8


@pytest.mark.parametrize("last", [0.1, 0.49])
def test_a_sufficient_size_allows_for_a_curve_that_flattens_just_under_the_level(last):
    sizes, errors = np.array([1.0, 4, 100, 400]), np.full(4, 0.02)
    curves = {"worst_error": np.array([0.9, 0.49, 0.49, last]), "worst_error_se": errors}
    curves |= {"mutual_information": sizes, "mutual_information_se": errors}
    scalars = {"class_size": 2, "largest_neighborhood": 1, "mean_kl": 1}
    bounds = bounds_dataset(sizes, curves, scalars, {"level": 0.5})
    # The true rate may well be above one half at n = 100, and in the second case at 400 too.
    if last == 0.1:
        assert bounds.n_worst < 4 < 100 < bounds.n_worst + 2 * bounds.n_worst_se < 400
    else:
        assert bounds.n_worst.isnull()
