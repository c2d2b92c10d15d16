"""The kinetic sampler, on densities in NumPy whose answers are known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate

from kinetic_targets import Separable, gaussian_llc, quadratic
from learnbounds.samplers.kinetic import warmup
from learnbounds.samplers.kinetic.curve import curve_at, curve_to_limit
from learnbounds.samplers.kinetic.judgement import Precision, check_errors, compare_steps, judge
from learnbounds.samplers.kinetic.limit import extrapolate
from learnbounds.samplers.kinetic.outcome import LlcEstimate, LlcOutcome
from learnbounds.samplers.kinetic.run import run
from learnbounds.samplers.kinetic.step import ChainState, build_kernel, momentum_refresh
from learnbounds.samplers.kinetic.target import LocalPosterior
from learnbounds.samplers.kinetic.thresholds import RUN, STEP
from learnbounds.samplers.kinetic.trace import DrawBlock, make_trace


def started(target):
    return warmup.start(target, localization=1.0, show=lambda text: None)


def measured(target, nbeta, precision=0.015, rounding=0):
    return curve_at(started(target), [nbeta], Precision(precision), rounding)


@pytest.mark.parametrize("friction", [1, 0.1])
def test_the_step_alone_samples_a_normal_without_bias_at_a_long_step(friction):
    arrays = quadratic(np.ones(1))
    # With the localization, the curvature is 4. So the step is 1 radian.
    step = build_kernel(
        arrays, gamma=1.0, step_sizes=0.5, refresh=momentum_refresh(arrays, friction)
    )
    state = ChainState(np.zeros((40_000, 1)), arrays.normal((40_000, 1)))
    for _ in range(100):
        state, virial = step(state, 3 * state.position)
    assert state.position.var() == pytest.approx(1 / 4, rel=4 * math.sqrt(2 / 40_000))
    assert virial.mean() == pytest.approx(1, rel=4 * math.sqrt(2 / 40_000))


def test_a_run_gives_a_labelled_trace_from_which_its_estimate_follows():
    curvatures = np.geomspace(0.2, 1, 20)
    slopes = np.random.default_rng(1).normal(size=(1000, 20))
    target = quadratic(curvatures, row_slopes=slopes - slopes.mean(0))
    target.loss = 3.0
    sampler = started(target)
    warmup.climb(sampler, 20)
    found = run(sampler, STEP.coarse_step, Precision(0.03))
    trace = found.trace
    assert trace.loss.dims == ("chain", "draw")
    assert trace.attrs == {"nbeta": 20, "localization": 1, "trained_loss": 3, "n_weights": 20}
    assert (trace.step.diff("draw") == 1).all()
    assert trace.step[-1] == sampler.steps_taken - 1
    assert ((trace.minibatch_bias > 0) & (trace.batch_size < 1000)).all()
    by_hand = 20 * (trace.loss.mean() - 3) - trace.minibatch_bias.mean()
    assert found.estimate.llc == pytest.approx(by_hand.item(), rel=1e-12)
    # The judgement needs nothing but the trace, however that is laid out.
    assert judge(trace.transpose().copy(deep=True)) == found.estimate


@pytest.mark.calibration
def test_the_standard_error_covers_the_truth():
    curvatures = np.geomspace(1e-3, 1, 30)
    results = [measured(quadratic(curvatures, seed=seed), 100, 0.05).result for seed in range(60)]
    scores = np.array([(r.llc - gaussian_llc(curvatures, 100)) / r.se for r in results])
    assert all(result.converged for result in results)
    assert abs(scores.mean()) < 3 / math.sqrt(60)
    assert abs(scores.std() - 1) < 3 / math.sqrt(2 * 60)


def test_a_kink_is_sampled_right():
    result = measured(Separable(lambda x: (abs(x), np.sign(x)), 100), 30).result

    def density(x):
        return math.exp(-30 * x - x * x / 2)

    mass, _ = integrate.quad(density, 0, 2)
    energy, _ = integrate.quad(lambda x: 30 * x * density(x), 0, 2)
    assert result.converged
    assert result.llc == pytest.approx(100 * energy / mass, abs=3 * result.se)


def test_minibatches_grow_until_their_bias_is_small_and_it_is_subtracted():
    curvatures = np.geomspace(0.2, 1, 60)
    slopes = np.random.default_rng(1).normal(size=(4000, 60)) * np.sqrt(curvatures)
    target = quadratic(curvatures, row_slopes=slopes - slopes.mean(0))
    result = measured(target, 50, precision=0.01).result
    assert result.converged
    assert result.llc == pytest.approx(gaussian_llc(curvatures, 50), abs=3 * result.se)
    assert 100 < max(target.batch_sizes) < 2000


def test_flat_directions_that_cannot_be_crossed_pass_on_a_flat_curve():
    curve = measured(quadratic(np.linspace(0.5, 1, 200)), 1e10)
    assert curve.near_limit
    assert curve.result.converged
    assert curve.result.llc == pytest.approx(100, abs=3 * curve.result.se)


def test_flat_directions_that_cannot_be_crossed_are_flagged_on_a_rising_curve(monkeypatch):
    # These chains never settle, so each run would take all the steps that it may.
    monkeypatch.setattr("learnbounds.samplers.kinetic.run.RUN", replace(RUN, max_steps=500))
    curve = measured(quadratic(np.geomspace(1e-12, 1, 200)), 1e10, precision=0.1)
    assert not curve.near_limit
    assert curve.result.verdict.outcome is LlcOutcome.FROZEN


@pytest.mark.parametrize(
    ("target", "rounding", "outcome"),
    [
        (quadratic(np.geomspace(1e-12, 1, 200)), 0, LlcOutcome.NOT_FLAT_WITHIN_REACH),
        (quadratic(np.ones(20)), 1e-4, LlcOutcome.NOT_FLAT_BEFORE_ROUNDING),
        (Separable(lambda x: (x * x / 2 + x, x + 1), 5), 0, LlcOutcome.CURVE_BELOW_ZERO),
        (Separable(lambda x: (x * np.nan, x * np.nan), 3), 0, LlcOutcome.DIVERGED),
    ],
)
def test_a_curve_with_no_limit_says_why(target, rounding, outcome):
    curve = curve_to_limit(started(target), 0.015, rounding)
    assert not curve.near_limit
    assert curve.result.verdict.outcome is outcome


def test_rounding_errors_are_flagged():
    curve = measured(quadratic(np.ones(20)), 100, precision=0.1, rounding=1e-3)
    assert curve.result.verdict.outcome is LlcOutcome.ROUNDING


def test_a_loss_that_is_nan_nearby_is_flagged_and_leaves_no_draws():
    curve = measured(Separable(lambda x: (np.where(abs(x) < 1e-9, 0, np.nan), x * np.nan), 3), 10)
    assert curve.result.verdict.outcome is LlcOutcome.DIVERGED
    assert dict(curve.trace.sizes) == {"chain": 4, "draw": 0}


@pytest.mark.parametrize(
    ("offset", "drift", "virial", "outcome"),
    [
        (0, 0, 500, LlcOutcome.CONVERGED),
        (8, 0, 500, LlcOutcome.CHAINS_DISAGREE),
        (0, 10, 500, LlcOutcome.DRIFTING),
        (0, 0, 450, LlcOutcome.VIRIAL_TOO_LOW),
        (0, 0, 550, LlcOutcome.VIRIAL_TOO_HIGH),
    ],
)
def test_each_check_fails_on_its_own_fault(offset, drift, virial, outcome):
    noise = np.random.default_rng(0).normal(size=(40, 2, 4, 10)) * 10
    means = 100 + offset * np.array([-1, 1, -1, 1])
    blocks = [
        DrawBlock(means + drift * index / 40 + energy_noise.T, virial + virial_noise.T, 0, 2, 0)
        for index, (energy_noise, virial_noise) in enumerate(noise)
    ]
    trace = make_trace(blocks, LocalPosterior(quadratic(np.ones(500)), 1, nbeta=1))
    assert judge(trace).verdict.outcome is outcome


def test_a_result_that_moves_with_the_step_is_flagged_and_a_small_move_widens_its_error():
    fine = LlcEstimate(100, 0.1, 100)
    moved = compare_steps(fine, LlcEstimate(105, 0.1, 105))
    assert moved.verdict.outcome is LlcOutcome.DEPENDS_ON_STEP
    slight = compare_steps(fine, LlcEstimate(102, 0.1, 102))
    assert slight.converged
    assert slight.se == pytest.approx(2 / 3, rel=0.02)


def test_a_large_standard_error_is_flagged_unless_it_was_asked_for():
    estimate = LlcEstimate(100, 8, 100)
    assert check_errors(estimate, Precision(0.01), 0).verdict.outcome is LlcOutcome.ERROR_TOO_LARGE
    assert check_errors(estimate, Precision(0.1), 0).converged


def test_a_power_law_is_followed_to_its_end_and_a_fall_is_not():
    limit = extrapolate([LlcEstimate(100 - 30 * 0.6**k, 0.1, 100) for k in range(4)])
    assert abs(limit.llc - 100) < limit.se < 30 * 0.6**3 / 2
    fall = extrapolate([LlcEstimate(value, 0.1, 100) for value in (97, 100, 100, 97)])
    assert fall.verdict.outcome is LlcOutcome.NOT_FLAT
