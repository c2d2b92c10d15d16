"""Chooses the valley move's steps, and favours the kinds that have lately moved particles furthest.

Two things must mix. The energy tK/2 is what is averaged. The width of the valley is what tells a
more singular place from a less singular one, and it changes far more slowly. So each kind of step
has a score for each. A particle's step is drawn without looking at that particle, which keeps the
move valid. The constants were chosen by trial.
"""

import math
from enum import IntEnum
from itertools import product
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.general.target import TINY, Particles, Prior
from learnbounds.samplers.general.valley_kernels import Charts
from learnbounds.support.arrays import Floats, Ints


class ChartKind(IntEnum):
    """A step is straight, or it is relative to each weight's distance from an anchor."""

    STRAIGHT = 0
    FROM_CENTER = 1  # The prior's center
    FROM_MEDIAN = 2  # The median of the particles
    FROM_LOW_BOUND = 3
    FROM_HIGH_BOUND = 4


# Each kind of chart comes in this many lengths, each half of the one before. A straight step may
# have to be as short as the valley is narrow, while a relative step scales itself.
_STRAIGHT_LENGTHS = 350
_RELATIVE_LENGTHS = 6
# A straight step that is shorter than the valley is wide gains nothing, and is not tried. This
# many of the longest are tried in any case.
_LENGTHS_ALWAYS_TRIED = 4
# The valley's width is measured at about this many particles.
_PROBED_PARTICLES = 32
# A step draws the residuals afresh in full, or in part.
_NOISE_LEVELS = (1.0, 0.7)

# The counts and gains of earlier moves are multiplied by this after every move.
_DECAY = 0.9
# A score is a kind's total gain over its tries plus this number, so that a few lucky tries do not
# make it the favourite.
_PRIOR_TRIES = 3
# One step's gain in energy counts up to this size, and its change in log width up to 1.
_MAX_ENERGY_GAIN = 100
# A kind is drawn in proportion to these powers of its scores for energy and for width.
_ENERGY_POWER = 4
_WIDTH_POWER = 3
# Up to this share of the steps are chosen for width. That share is reached when some kind's score
# for width is `_FULL_WIDTH_SCORE`.
_MAX_WIDTH_SHARE = 0.65
_FULL_WIDTH_SCORE = 0.05
# This share of the steps are drawn evenly from all the useful kinds.
_EXPLORING_SHARE = 0.05


class _StepKinds(NamedTuple):
    """A table with a row for every kind of step."""

    chart: Ints
    halvings: Ints
    noise: Floats


def _list_kinds() -> _StepKinds:
    rows = []
    for chart in ChartKind:
        lengths = _STRAIGHT_LENGTHS if chart is ChartKind.STRAIGHT else _RELATIVE_LENGTHS
        for halvings, noise in product(range(lengths), _NOISE_LEVELS):
            rows.append((chart.value, halvings, noise))
    return _StepKinds._make(np.array(column) for column in zip(*rows, strict=True))


class StepSizes:
    """The scores of every kind of step. A kind is known by its number."""

    def __init__(self, prior: Prior) -> None:
        kinds = _list_kinds()
        self._chart = kinds.chart
        self._noise = kinds.noise
        self._relative = kinds.chart != ChartKind.STRAIGHT
        self._lengths = np.where(self._relative, 1, prior.sd) * 0.5**kinds.halvings
        self._always_useful = self._relative | (kinds.halvings < _LENGTHS_ALWAYS_TRIED)

        anchors = np.full((len(ChartKind), len(prior.center)), prior.center, dtype=np.float64)
        anchors[ChartKind.FROM_LOW_BOUND] = prior.low
        anchors[ChartKind.FROM_HIGH_BOUND] = prior.high
        self._anchors = np.where(np.isfinite(anchors), anchors, prior.center)
        # A chart that is relative to a bound is of no use if no weight has that bound.
        self._has_anchor = np.asarray(np.isfinite(anchors).any(axis=1))[kinds.chart]

        count = len(kinds.chart)
        self._tries = np.zeros(count)
        self._gains = np.zeros((2, count))  # For the energy, and for the width
        self._useful = np.arange(count)

    def prepare(self, particles: Particles, t: float) -> None:
        """Find the kinds of step that are of use to particles like these."""
        self._anchors[ChartKind.FROM_MEDIAN] = np.median(particles.weights, axis=0)
        slopes = particles.slopes[:: max(1, len(particles.slopes) // _PROBED_PARTICLES)]
        inverse_width = math.sqrt(t * np.median(np.einsum("ijk,ijk->i", slopes, slopes)))
        useful = self._always_useful | (self._lengths * inverse_width > 1)
        self._useful = np.flatnonzero(useful & self._has_anchor)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Ints, Charts]:
        """Draw a kind of step for each of `count` particles. Return their numbers and charts."""
        kinds = rng.choice(self._useful, count, p=self._chances())
        noise = self._noise[kinds]
        return kinds, Charts(
            size=self._lengths[kinds] / noise,
            relative=self._relative[kinds],
            anchor=self._anchors[self._chart[kinds]],
            noise=noise,
        )

    def _chances(self) -> Floats:
        """The probability of each useful kind."""
        scores = self._gains[:, self._useful] / (self._tries[self._useful] + _PRIOR_TRIES)
        _, width_scores = scores
        width_share = _MAX_WIDTH_SHARE * min(1, width_scores.max() / _FULL_WIDTH_SCORE)
        preferences = scores ** np.array([[_ENERGY_POWER], [_WIDTH_POWER]]) + TINY
        by_aim = preferences / preferences.sum(axis=1, keepdims=True)
        by_score = [1 - width_share, width_share] @ by_aim
        chances: Floats = (1 - _EXPLORING_SHARE) * by_score + _EXPLORING_SHARE / len(by_score)
        return chances

    def learn(self, kinds: Ints, energy_changes: Floats, width_changes: Floats) -> None:
        """Score the steps by how much they changed the energy, and the log width of the valley."""
        count = len(self._tries)
        self._tries = _DECAY * self._tries + np.bincount(kinds, minlength=count)
        energy_gains = np.abs(energy_changes).clip(max=_MAX_ENERGY_GAIN)
        width_gains = width_changes.clip(-1, 1) ** 2
        gains = np.nan_to_num([energy_gains, width_gains])
        self._gains *= _DECAY
        self._gains += [np.bincount(kinds, weights=row, minlength=count) for row in gains]
