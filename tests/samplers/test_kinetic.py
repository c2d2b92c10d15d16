"""The kinetic sampler's schedule, on densities in NumPy whose answers are known."""

import math
from functools import partial

import numpy as np
import pytest
from scipy import integrate

from learnbounds.samplers.kinetic.kernel import Block
from learnbounds.samplers.kinetic.schedule import Schedule
from learnbounds.samplers.kinetic.trace import Estimate, estimate, limit_of


class Separable:
    """A `Target` and its `Arrays`. `loss` maps weights to each one's loss and slope.

    Each row adds its own slope to that, and these sum to 0.
    """

    array = numpy = staticmethod(np.asarray)
    join = staticmethod(np.concatenate)
    dots = staticmethod(np.vecdot)
    chains = 4

    def __init__(self, loss, dim, seed=0, row_slopes=None):
        self.loss, self.dim, self.arrays, self.rng = loss, dim, self, np.random.default_rng(seed)
        self.row_slopes = np.zeros((2, dim)) if row_slopes is None else row_slopes
        self.n_rows, self.batch_sizes = len(self.row_slopes), []

    def normal(self, shape):
        return self.rng.normal(size=shape)

    def add_product(self, array, left, right):
        return array + left * right

    def compile(self, function):
        return partial(function, self)

    def rows_for(self, wanted):
        return min(max(8, math.ceil(wanted)), self.n_rows)

    def draw_rows(self, count):
        self.batch_sizes.append(count)
        starts = self.rng.integers(self.n_rows, size=(self.chains, 1))
        return None if count == self.n_rows else (starts + np.arange(count)) % self.n_rows

    def gradient(self, x, nbeta, rows):
        values, slopes = self.loss(x)
        noise = 0 if rows is None else self.row_slopes[rows].mean(1)
        return nbeta * (values + noise * x).sum(1), nbeta * (slopes + noise)

    def schedule(self, precision=0.015, rounding=0):
        return Schedule(self, 1.0, precision, rounding, lambda text: None)


def quadratic(curvatures, **options):
    return Separable(lambda x: (curvatures * x * x / 2, curvatures * x), len(curvatures), **options)


def gaussian_llc(curvatures, nbeta):
    return (nbeta * curvatures / (nbeta * curvatures + 1)).sum() / 2


def test_the_standard_error_covers_the_truth():
    curvatures = np.geomspace(1e-3, 1, 30)
    results = [quadratic(curvatures, seed=s).schedule(0.05).at([100]).result for s in range(60)]
    scores = np.array([(r.llc - gaussian_llc(curvatures, 100)) / r.se for r in results])
    assert not any(result.fault for result in results)
    assert abs(scores.mean()) < 3 / math.sqrt(60)
    assert abs(scores.std() - 1) < 3 / math.sqrt(2 * 60)


def test_a_kink_is_sampled_right():
    target = Separable(lambda x: (abs(x), np.sign(x)), 100)
    result = target.schedule().at([30]).result
    moments = [
        integrate.quad(lambda x, k=k: (30 * x) ** k * math.exp(-30 * x - x * x / 2), 0, 2)[0]
        for k in (0, 1)
    ]
    assert not result.fault
    assert result.llc == pytest.approx(100 * moments[1] / moments[0], abs=3 * result.se)


def test_minibatches_grow_until_their_heat_is_small_and_it_is_subtracted():
    curvatures = np.geomspace(0.2, 1, 60)
    slopes = np.random.default_rng(1).normal(size=(4000, 60)) * np.sqrt(curvatures)
    target = quadratic(curvatures, row_slopes=slopes - slopes.mean(0))
    result = target.schedule(0.01).at([50]).result
    assert not result.fault
    assert result.llc == pytest.approx(gaussian_llc(curvatures, 50), abs=3 * result.se)
    assert 100 < max(target.batch_sizes) < 2000


def test_flat_directions_that_cannot_be_crossed_pass_only_on_a_flat_curve():
    regular = quadratic(np.linspace(0.5, 1, 200)).schedule().at([1e10])
    assert regular.near_limit
    assert not regular.result.fault
    assert regular.result.llc == pytest.approx(100, abs=3 * regular.result.se)
    sloppy = quadratic(np.geomspace(1e-12, 1, 200)).schedule(0.1).at([1e10])
    assert not sloppy.near_limit
    assert "cannot cross" in sloppy.result.fault


def test_a_curve_that_keeps_rising_has_no_limit():
    curve = quadratic(np.geomspace(1e-12, 1, 200)).schedule().to_limit()
    assert not curve.near_limit
    assert "not flat" in curve.result.fault


def test_rounding_errors_are_flagged():
    assert "float64" in quadratic(np.ones(20)).schedule(0.1, 1e-3).at([100]).result.fault


def test_a_loss_that_is_nan_nearby_is_flagged():
    target = Separable(lambda x: (np.where(abs(x) < 1e-9, 0, np.nan), x * np.nan), 3)
    assert "diverges" in target.schedule().at([10]).result.fault


@pytest.mark.parametrize(
    ("offsets", "drift", "virial", "fault"),
    [(0, 0, 500, ""), (8, 0, 500, "disagree"), (0, 10, 500, "drift"), (0, 0, 450, "virial")],
)
def test_each_check_fails_on_its_own_fault(offsets, drift, virial, fault):
    noise = np.random.default_rng(0).normal(size=(40, 2, 4, 10)) * 10
    means = 100 + offsets * np.array([[-1], [1], [-1], [1]])
    blocks = [Block(means + drift * i / 40 + a, virial + b, 0) for i, (a, b) in enumerate(noise)]
    found = estimate(blocks, 500, brief=False).fault
    assert fault in found
    assert bool(found) == bool(fault)


def test_a_result_that_moves_with_the_step_is_flagged_and_a_small_move_widens_its_error():
    fine = Estimate(100, 0.1, 100)
    assert "moves with the step" in fine.checked_by(Estimate(105, 0.1, 105)).fault
    slight = fine.checked_by(Estimate(102, 0.1, 102))
    assert not slight.fault
    assert slight.se == pytest.approx(2 / 3, rel=0.02)


def test_a_power_law_is_followed_to_its_end_and_a_fall_is_not():
    limit = limit_of([Estimate(100 - 30 * 0.6**k, 0.1, 100) for k in range(4)])
    assert abs(limit.llc - 100) < limit.se < 30 * 0.6**3 / 2
    assert limit_of([Estimate(value, 0.1, 100) for value in (97, 100, 100, 97)]).fault
