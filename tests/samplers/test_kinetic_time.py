"""Deadlines and the status line of the kinetic sampler, on a clock that each gradient advances."""

import math
import re
import time

import numpy as np
import pytest

from kinetic_targets import gaussian_llc, quadratic
from learnbounds.samplers.kinetic import deadline, status, warmup
from learnbounds.samplers.kinetic.curve import curve_at, curve_to_limit
from learnbounds.samplers.kinetic.deadline import Deadline
from learnbounds.samplers.kinetic.judgement import Precision
from learnbounds.samplers.kinetic.outcome import LlcOutcome

CURVATURES = np.geomspace(1e-2, 1, 60)


class Timed:
    """A sampler for which a gradient takes one second, and nothing else takes any time."""

    def __init__(self, monkeypatch, seconds=math.inf, curvatures=CURVATURES):
        self.now = 0
        self.lines = []
        for module in (deadline, status):
            monkeypatch.setattr(module, "time", self)
        target = quadratic(curvatures)
        self._gradient = target.gradient
        target.gradient = self.gradient
        self.sampler = warmup.start(target, 1.0, self.show, Deadline.after(seconds))

    def monotonic(self):
        return self.now

    def gradient(self, *arguments):
        self.now += 1
        return self._gradient(*arguments)

    def show(self, text):
        self.lines.append((self.now, text))

    def at(self, *nbetas, precision=0.01):
        return curve_at(self.sampler, nbetas, Precision(precision), rounding=0)


def test_a_deadline_that_is_not_reached_changes_nothing(monkeypatch):
    free = Timed(monkeypatch)
    expected = free.at(100).result
    assert expected.converged
    assert Timed(monkeypatch, 3 * free.now).at(100).result == expected


@pytest.mark.parametrize(
    ("seconds", "outcome"),
    [
        (120, LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS),
        (400, LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS),
        (3000, LlcOutcome.OUT_OF_TIME_BEFORE_PRECISION),
    ],
)
def test_a_deadline_gives_the_answer_so_far_with_an_error_that_covers_it(
    monkeypatch, seconds, outcome
):
    timed = Timed(monkeypatch, seconds)
    curve = timed.at(100, precision=0.001)
    assert timed.now == seconds
    assert curve.result.verdict.outcome is outcome
    assert curve.result.llc == pytest.approx(gaussian_llc(CURVATURES, 100), abs=3 * curve.result.se)
    assert curve.result.llc == pytest.approx(curve.trace.energy.mean().item())
    assert curve.result.se < 0.15 * curve.result.llc


def test_wherever_the_deadline_falls_the_call_ends_and_has_not_converged(monkeypatch):
    for seconds in range(8, 900, 37):
        timed = Timed(monkeypatch, seconds)
        curve = timed.at(1e4, precision=0.001)
        # Measuring the curvature takes seven gradients, and is not interrupted.
        assert timed.now <= seconds + 7
        assert curve.result.verdict.outcome.name.startswith("OUT_OF_TIME")
        assert not curve.near_limit
        assert math.isfinite(curve.result.llc + curve.result.se) or seconds < 100


def test_each_nbeta_of_a_list_gets_its_share_of_the_time(monkeypatch):
    curve = Timed(monkeypatch, 3000).at(10, 30, 100, precision=0.001)
    for nbeta, point in curve.points.items():
        assert point.llc == pytest.approx(gaussian_llc(CURVATURES, nbeta), abs=3 * point.se)
        assert not point.converged


def test_a_limit_that_is_cut_short_gives_the_curve_so_far(monkeypatch):
    curve = curve_to_limit(Timed(monkeypatch, 1500).sampler, 0.015, rounding=0)
    assert curve.result.verdict.outcome is LlcOutcome.OUT_OF_TIME_BEFORE_LIMIT
    assert not curve.near_limit
    expected = gaussian_llc(CURVATURES, max(curve.points))
    assert curve.result.llc == pytest.approx(expected, abs=4 * curve.result.se)
    nothing = curve_to_limit(Timed(monkeypatch, 20).sampler, 0.015, rounding=0)
    assert nothing.result.verdict.outcome is LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS


def test_the_time_that_is_said_to_be_left_is_about_right(monkeypatch):
    timed = Timed(monkeypatch)
    timed.at(100, precision=0.004)
    ratios = {"at least": [], "about": []}
    for now, text in timed.lines:
        kind, clock = re.match(r"(at least|about) ([\d:]+) left, nβ = ", text).groups()
        said = np.polyval([int(part) for part in clock.split(":")], 60)
        if now < 0.7 * timed.now:
            ratios[kind].append(said / (timed.now - now))
    assert 0 < min(ratios["at least"]) <= max(ratios["at least"]) < 1
    assert 0.5 < np.median(ratios["about"]) < 2


def test_the_time_that_is_said_to_be_left_keeps_to_the_deadline(monkeypatch):
    timed = Timed(monkeypatch, 1000)
    timed.at(100, precision=0.001)
    now, text = timed.lines[-20]
    assert text.startswith(f"at most {time.strftime('%M:%S', time.gmtime(1000 - now))} left")


def test_a_coefficient_near_zero_stops_at_an_absolute_error(monkeypatch):
    # The slope makes the energy swing far more than its mean of about −0.02.
    def measured(precision):
        timed = Timed(monkeypatch, curvatures=np.zeros(4))
        timed.sampler.posterior.target.function = lambda x: (x / 14, np.full_like(x, 1 / 14))
        return curve_at(timed.sampler, [1], precision, rounding=0).result, timed.now

    _, slow = measured(Precision(0.01))
    result, quick = measured(Precision(0.01, least_scale=1))
    assert result.converged
    assert result.llc == pytest.approx(-4 / 14**2, abs=3 * result.se)
    assert result.se < 0.015
    assert quick < slow / 3
