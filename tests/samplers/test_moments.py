"""Moments in constant memory, and the runs that record them."""

import math
import tracemalloc
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

from kinetic_targets import Separable, quadratic
from learnbounds.samplers.kinetic import deadline, warmup
from learnbounds.samplers.kinetic.moment_run import MomentQuery, record_moments
from learnbounds.samplers.kinetic.moments import SegmentedMoments, bytes_for, noise_share
from learnbounds.samplers.kinetic.outcome import LlcOutcome


@pytest.mark.parametrize("chains", [2, 4, 16])
def test_sums_in_any_pieces_give_numpys_moments(chains):
    rng = np.random.default_rng(0)
    draws = 1000 + rng.normal(size=(333, chains, 5)) @ rng.normal(size=(5, 5))
    moments = SegmentedMoments(chains)
    for piece in np.split(draws, [1, 2, 50, 57, 300]):
        moments.add(piece[..., :2], piece[..., 2:])
    flat = draws.reshape(-1, 5)
    covariances = moments.covariances().means.value
    np.testing.assert_allclose(covariances, np.cov(flat.T)[:2, 2:], atol=1e-4)
    correlations = covariances / moments.sd_products()
    np.testing.assert_allclose(correlations, np.corrcoef(flat.T)[:2, 2:], atol=1e-5)
    products = (flat[:, :2] - 990).T @ (flat[:, 2:] - [1, 2, 3]) / len(flat)
    np.testing.assert_allclose(moments.mean_products(990, np.arange(1, 4)).means.value, products)


@pytest.mark.parametrize("memory", [0, 0.9, 0.98])
def test_intervals_cover_although_the_draws_are_correlated(memory):
    """At 0.98 a segment is about as short as the products' memory."""
    noise = np.random.default_rng(0).normal(size=(1000 + 400, 4, 120))
    draws = lfilter([1], [1, -memory], noise, axis=0)[1000:]
    moments = SegmentedMoments(4)
    moments.add(draws[..., :60], draws[..., 60:])
    found = moments.covariances().means
    assert 0.92 < np.mean(abs(found.value) < 1.96 * found.se) < 0.98
    assert noise_share(found) == pytest.approx(1, abs=0.15)


def test_chains_that_are_stuck_apart_show_as_correlated_segments():
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(400, 4, 20)) + 3 * rng.normal(size=(4, 20))
    moments = SegmentedMoments(4)
    moments.add(draws[..., :10], draws[..., 10:])
    assert moments.covariances().segment_correlation > 0.8


def test_memory_stays_within_what_is_promised_however_long_the_run():
    piece = np.random.default_rng(0).normal(size=(5, 4, 200))
    tracemalloc.start()
    moments = SegmentedMoments(4)
    for _ in range(200):
        moments.add(piece, piece)
    moments.covariances()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert bytes_for(200, 200) / 2 < peak < bytes_for(200, 200)


def covariances_of(target, nbeta, observe=np.transpose, precision=0.05, seconds=math.inf):
    indices = np.arange(target.dim)
    query = MomentQuery(observe, indices, indices, 1, SegmentedMoments.covariances, precision)
    sampler = warmup.start(target, 1.0, lambda text: None, deadline.Deadline.after(seconds))
    return record_moments(sampler, nbeta, 0, query)


def test_a_run_reaches_its_precision_and_the_exact_covariance():
    curvatures = np.logspace(-2, 0, 6)
    found = covariances_of(quadratic(curvatures), nbeta=30)
    measured = found.moments.covariances().means
    assert found.verdict.converged
    assert 0.03 < noise_share(measured) <= 0.05
    assert (abs(measured.value - np.diag(1 / (30 * curvatures + 1))) < 4 * measured.se).all()


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        (15, LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS),
        (200, LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS),
        (5000, LlcOutcome.OUT_OF_TIME_BEFORE_PRECISION),
    ],
)
def test_a_deadline_gives_the_moments_so_far(monkeypatch, steps, outcome):
    """Each reading of the clock takes a second, and each step reads it."""
    monkeypatch.setattr(deadline, "time", SimpleNamespace(monotonic=count().__next__))
    found = covariances_of(quadratic(np.ones(6)), nbeta=9, precision=0.001, seconds=steps)
    assert found.verdict.outcome is outcome
    if outcome is not LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS:
        measured = found.moments.covariances().means
        assert np.median(abs(measured.value - np.eye(6) / 10) / measured.se) < 1.5


def test_a_loss_that_is_not_finite_is_flagged():
    found = covariances_of(quadratic(np.ones(2)), 10, lambda x: np.where(x > 0, x, math.nan).T)
    assert found.verdict.outcome is LlcOutcome.NOT_FINITE


def test_a_false_gradient_fails_the_checks_of_the_energy():
    """The chains then sample no density, and drift for ever."""
    target = Separable(lambda x: (x * x / 2, -x / 9.99), dim=3)
    assert not covariances_of(target, nbeta=10).verdict.converged
