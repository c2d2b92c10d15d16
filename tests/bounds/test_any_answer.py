"""`any_answer_error` bounds estimators whose answers need not be members."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from scipy.special import ndtr

from learnbounds import BackwardsNetwork, HardClass, class_bounds
from learnbounds.bounds.distances import metric_violation

LOWER_BOUNDS = ("fano", "information_fano", "le_cam", "bayes")
KINDS = [lambda mean: BackwardsNetwork(mean, []), stats.multivariate_normal]


def bounds_at(means, make, sizes, radius, metric="euclidean", trials=2000):
    near = {"distance": cdist(means, means, metric), "radius": radius}
    return class_bounds(list(map(make, means)), sizes, trials=trials, representatives=[], **near)


@pytest.mark.parametrize("make", KINDS)
def test_the_origin_never_fails_for_the_unit_vectors(make):
    bounds = bounds_at(np.eye(20), make, 1, 1.1, trials=300)
    assert bounds.bayes_error > 0.7
    assert bounds.any_answer_error.item() == pytest.approx(0, abs=1e-6)
    for name in (*LOWER_BOUNDS, "any_answer", "worst"):
        for variable in (f"{name}_error", f"n_{name}"):
            assert ("that are members" in bounds[variable].long_name) == (name in LOWER_BOUNDS)


def test_bounds_are_limited_to_members_only_where_a_near_answer_will_do():
    exact, near = (class_bounds(HardClass(2, 1, 1), 1, excess, 10) for excess in (None, 0.1))
    assert "members" not in exact.bayes_error.long_name
    assert "that are members" in near.bayes_error.long_name
    assert "any_answer_error" not in exact


@pytest.mark.parametrize("make", KINDS)
def test_on_a_line_it_is_the_better_of_two_bounds_and_no_estimator_beats_it(make):
    means, sizes, radius = np.arange(15.0)[:, None] / 10, np.array([1, 100]), 0.16
    bounds = bounds_at(means, make, sizes, radius)
    # By quadrature over the sample mean. An interval of ±0.16 holds four members, and the ball of
    # twice that radius around a member holds seven.
    grid, step = np.linspace(-8, 10, 9001, retstep=True)
    density = stats.norm.pdf(grid, means[:, :, None], sizes[:, None] ** -0.5) / len(means)

    def least_error(held):
        windows = np.lib.stride_tricks.sliding_window_view(density, held, axis=0)
        return 1 - windows.sum(axis=-1).max(axis=0).sum(axis=-1) * step

    two_point = ndtr(-0.4 * np.sqrt(sizes) / 2)
    expected = np.maximum(least_error(7), two_point)
    assert (abs(bounds.any_answer_error - expected) <= 4 * bounds.any_answer_error_se + 1e-6).all()
    assert (expected < least_error(4)).all()


def test_a_small_radius_gives_the_bound_for_exact_recovery():
    bounds = bounds_at(np.eye(20), KINDS[0], [1, 16], 0.7)
    assert (bounds.any_answer_error == bounds.bayes_error).all()
    assert bounds.n_any_answer == bounds.n_bayes


def test_two_points_count_even_if_a_third_is_near_both():
    bounds = bounds_at(np.array([[0.0], [1], [2]]), KINDS[0], 1, 0.6)
    assert bounds.any_answer_error.item() == pytest.approx(ndtr(-1))
    assert bounds.any_answer_error_se == 0


def test_a_squared_distance_gives_nan_and_leaves_the_other_bounds(caplog):
    # A midpoint serves two neighbours, though no member is within twice the radius of another.
    means = np.arange(4.0)[:, None]
    squared = bounds_at(means, KINDS[0], 1, 0.3, "sqeuclidean")
    assert squared.any_answer_error.isnull()
    assert "from networks[0] to networks[2] is further than by way of networks[1]" in caplog.text
    assert squared.bayes_error == bounds_at(means, KINDS[0], 1, 0.3**0.5).bayes_error


@pytest.mark.parametrize("size", [30, 700])
def test_metrics_are_told_from_other_distances(size):
    points = np.random.default_rng(0).random((size, 3))
    line = cdist(points[:, :1], points[:, :1])
    twins = cdist(points.round(), points.round(), "cityblock")
    apart = np.where(twins == 0, line, np.inf)
    for metric in (line, line.astype(np.float32), twins.astype(np.uint8), twins > 0, apart):
        assert metric_violation(metric, 0.1) is None
    for other in (cdist(points, points, "sqeuclidean"), cdist(points, points, "cosine"), twins**2):
        assert "by way of" in metric_violation(other, 0.1)
    assert "further than back" in metric_violation(line * (1 + points[:, :1]), 0.1)
