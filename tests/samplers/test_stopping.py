"""Each stopping rule, on a made-up run that it must object to and on one that it must not."""

from types import SimpleNamespace

import numpy as np
import pytest

from learnbounds.samplers.general import stopping
from learnbounds.samplers.general.annealing import EnergyCurve, Rung
from learnbounds.samplers.general.target import Particles, Prior
from learnbounds.samplers.general.verdict import Outcome

PRIOR = Prior.normal(np.zeros(2), 1.0)
DRAWS = np.random.default_rng(0).standard_normal((32, 2))
SIGNS = np.tile([1.0, -1.0], 8)
GO_ON = Outcome.NOT_FLAT


def linear(scales=(1, 1), floor=0.0):
    """r = (scales·w, floor)."""
    slopes = np.hstack([np.diag(scales), np.zeros((2, 1))])
    return SimpleNamespace(
        values=lambda w: w @ slopes + [0, 0, floor],
        slopes=lambda w: np.tile(slopes, (len(w), 1, 1)),
    )


def ladder(energy=lambda log_t: 1.0, model=None, weights=lambda log_t: DRAWS * np.exp(-log_t / 2)):
    for log_t in np.arange(0.5, 400):
        rung = Rung(np.exp(log_t), energy(log_t) + 0 * SIGNS, np.ones(16), np.zeros(16))
        yield rung, Particles(model or linear(), weights(log_t))


def run_to(log_t, steps, run=None):
    run = run or stopping.AnnealingRun(PRIOR)
    while not run.rungs or run.log_t < log_t:
        run.rungs.append(next(steps)[0])
        rung, particles = next(steps)
        run.rungs.append(rung)
        run.add_checkpoint(particles)
    return run


@pytest.mark.parametrize(
    ("stuck", "log_t", "outcome"),
    [(0, 20, None), (3, 5, GO_ON), (3, 20, Outcome.DISAGREEMENT), (12, 20, GO_ON)],
)
def test_stuck_populations(stuck, log_t, outcome):
    run = run_to(log_t, ladder(lambda _: np.where(np.arange(16) < stuck, 1e3, 1)))
    assert stopping.Stuck(share=0)(run) is outcome
    assert stopping.Stuck(share=1)(run) is None


def test_all_stuck_means_no_zero():
    assert stopping.Stuck(share=1)(run_to(3, ladder(lambda _: 1e3))) is Outcome.NO_ZERO


@np.errstate(all="ignore")
def test_roughness_begins_where_rounding_does():
    model = linear()
    rounded = SimpleNamespace(values=lambda w: model.values(w).round(6), slopes=model.slopes)
    assert stopping.Roughness()(run_to(10, ladder(model=rounded))) is None
    assert stopping.Roughness()(run_to(26, ladder(model=rounded))) is Outcome.ROUNDING
    assert stopping.Roughness()(run_to(26, ladder(model=model))) is None


def test_disagreement():
    # The standard error is spread/√15, and the tolerance 0.04.
    close, apart = (run_to(20, ladder(lambda _, s=s: 1 + s * SIGNS)) for s in (0.05, 0.055))
    assert stopping.PopulationsDisagree()(close) is None
    assert stopping.PopulationsDisagree()(apart) is Outcome.DISAGREEMENT
    assert stopping.PopulationsDisagree(tolerances=3)(apart) is None
    assert stopping.PopulationsDisagree(from_share=0.6)(apart) is None


@pytest.mark.parametrize(("rlct", "t"), [(0.5, 1e17), (1, 1e17), (100, 1e9)])
def test_too_early(rlct, t):
    assert stopping.too_early(run_to(np.log(t) - 3, ladder(lambda _: rlct))) is GO_ON
    assert stopping.too_early(run_to(np.log(t), ladder(lambda _: rlct))) is None


def test_escape():
    def outward(log_t):
        return DRAWS * 0 + np.sqrt(log_t)

    assert stopping.Escape()(run_to(40, ladder())) is None
    assert stopping.Escape()(run_to(40, ladder(weights=outward))) is GO_ON
    assert stopping.Escape()(run_to(80, ladder(weights=outward))) is Outcome.NO_ZERO


def test_a_weak_direction_is_confirmed_and_then_awaited():
    assert stopping.WeakDirection()(run_to(30, ladder())) is None
    rule, steps = stopping.WeakDirection(), ladder(model=linear((1, 1e-10)))
    run = run_to(30, steps)
    assert (rule(run), run.start_log_t) == (GO_ON, 0)
    assert rule(run_to(37, steps, run)) is GO_ON
    assert run.start_log_t == pytest.approx(np.log(1e20) + 3)


def test_a_floor_is_awaited():
    assert stopping.Floor()(run_to(20, ladder())) is None
    run = run_to(20, ladder(model=linear(floor=1e-9)))
    assert stopping.Floor()(run) is GO_ON
    assert run.start_log_t == pytest.approx(np.log(1e18) + 3)


@pytest.mark.parametrize(
    ("rate", "slope", "creep"),
    [(0, None, None), (0.002, None, GO_ON), (0.005, GO_ON, GO_ON), (-0.005, GO_ON, None)],
)
def test_slope_and_creep(rate, slope, creep):
    run = run_to(40, ladder(lambda log_t: 1 + rate * log_t))
    assert (stopping.Slope()(run), stopping.Creep()(run)) == (slope, creep)


def test_a_converged_result_outlives_a_failed_attempt_to_better_it():
    def fails_late(run):
        return Outcome.ROUNDING if run.log_t > 10 else None

    rules = stopping.StoppingRules([fails_late], optional=[lambda _: GO_ON])
    result = stopping.run_until_stopped(
        ladder(), stopping.AnnealingRun(PRIOR), rules, lambda _: None
    )
    assert result.outcome is Outcome.CONVERGED
    assert 7 < result.curve.log_t[-1] <= 10


def test_pooling_weights_populations_by_their_evidence():
    # Half the populations are caught where the energy is 0.1 higher, and lose evidence by it.
    energy = np.tile([1.0, 1.1], 8)
    rungs = [Rung(np.exp(k), energy, energy, -energy * (k + 0.5)) for k in range(30)]
    segment = EnergyCurve(rungs).read(20)
    weights = np.exp(-7.5 * energy)
    assert segment.mean == pytest.approx(np.average(energy, weights=weights), abs=0.003)
    assert segment.se > energy.std() / 4 * 0.8
    assert segment.rise == pytest.approx(0)
