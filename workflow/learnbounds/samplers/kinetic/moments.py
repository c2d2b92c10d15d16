"""Means of products of draws, with standard errors, in memory that does not grow with the draws.

Each draw has some *left* and some *right* values, and every left value is multiplied by every right
one. Only sums are kept. The chains are pooled into a few independent *lanes*, and each lane is cut
into *segments* of time. The scatter of the segments' means gives the standard error. Once all the
segments are used, neighbours are joined in pairs, so the segments grow with the run.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.kinetic.outcome import Measured
from learnbounds.samplers.kinetic.thresholds import MOMENTS
from learnbounds.support.arrays import Floats

# Reducing the sums and labelling the result takes about this many floats for each product.
_FLOATS_PER_RESULT = 10


class MeanProducts(NamedTuple):
    """A (left, right) matrix of means, and the correlation of neighbouring segments' means."""

    means: Measured[Floats]
    segment_correlation: float


class _Side:
    """The sums of one side's values. They are taken around the first draw, which saves digits."""

    def __init__(self, first_draw: Floats, lanes: int, slots: int) -> None:
        self.origin = first_draw.mean(axis=0)
        self.sums = np.zeros((slots, lanes, len(self.origin)))
        self.squares = np.zeros(len(self.origin))

    def add(self, values: Floats, slot: int) -> Floats:
        """Add (draws, chains, values), and return their offsets as (lanes, draws, values)."""
        _, lanes, size = self.sums.shape
        offsets = (values - self.origin).swapaxes(0, 1).reshape(lanes, -1, size)
        self.sums[slot] += offsets.sum(axis=1)
        self.squares += (offsets**2).sum(axis=(0, 1))
        return offsets

    def mean(self, draws: int) -> Floats:
        mean: Floats = self.origin + self.sums.sum(axis=(0, 1)) / draws
        return mean

    def variance(self, draws: int) -> Floats:
        return np.maximum(self.squares / draws - (self.mean(draws) - self.origin) ** 2, 0)


class SegmentedMoments:
    """Sums over the draws of an even number of chains. A *slot* is one segment of each lane.

    Attributes
    ----------
    fewest_slots
        The slots that are in use after neighbours have been joined. Errors need this many.
    """

    def __init__(self, chains: int) -> None:
        self._chains = chains
        self._lanes = math.gcd(chains, MOMENTS.lanes)
        self._slots = MOMENTS.segments // self._lanes
        self.fewest_slots = self._slots // 2
        self._segment_draws = 1
        self._counts = np.zeros(self._slots, int)

    @property
    def draws(self) -> int:
        """The number of draws of all chains together."""
        return int(self._counts.sum()) * self._chains

    def round_up(self, draws: float) -> int:
        """Round each chain's draws up to whole segments."""
        length = self._segment_draws
        while draws > self._slots * length:
            length *= 2
        return length * math.ceil(draws / length)

    def add(self, left: Floats, right: Floats) -> None:
        """Add the next draws. Both arrays are (draws, chains, values)."""
        if self.draws == 0:
            self._left = _Side(left[0], self._lanes, self._slots)
            self._right = _Side(right[0], self._lanes, self._slots)
            shape = (self._slots, self._lanes, left.shape[-1], right.shape[-1])
            self._products = np.zeros(shape, np.float32)
        while len(left):
            if self._counts[-1] == self._segment_draws:
                self._join_neighbours()
            slot = int(np.argmax(self._counts < self._segment_draws))
            room = self._segment_draws - self._counts[slot]
            left_offsets = self._left.add(left[:room], slot).astype(np.float32)
            right_offsets = self._right.add(right[:room], slot).astype(np.float32)
            for lane in range(self._lanes):
                self._products[slot, lane] += left_offsets[lane].T @ right_offsets[lane]
            self._counts[slot] += len(left[:room])
            left, right = left[room:], right[room:]

    def covariances(self) -> MeanProducts:
        """Return the sample covariances.

        A product of two losses with heavy tails owes its mean to rare draws. A run that has met
        none finds both the covariance and its error too small. But errors are much alike once they
        are divided by the two standard deviations, so the smallest of those ratios are raised.
        """
        found = self.mean_products(self._left.mean(self.draws), self._right.mean(self.draws))
        measured = found.means.times(self.draws / (self.draws - 1))
        scales = self.sd_products()
        varies = scales > 0
        if varies.any():
            least_ratio = np.quantile(measured.se[varies] / scales[varies], MOMENTS.raised_errors)
            measured = Measured(measured.value, np.maximum(measured.se, least_ratio * scales))
        return found._replace(means=measured)

    def sd_products(self) -> Floats:
        """Return the products of the sample standard deviations."""
        variances = np.outer(self._left.variance(self.draws), self._right.variance(self.draws))
        products: Floats = np.sqrt(variances) * self.draws / (self.draws - 1)
        return products

    def left_means(self) -> Floats:
        return self._left.mean(self.draws)

    def mean_products(
        self, left_centre: Floats | float, right_centre: Floats | float
    ) -> MeanProducts:
        """Return the mean of (left − `left_centre`)·(right − `right_centre`)."""
        segment_sum = partial(
            self._segment_sum, self._left.origin - left_centre, self._right.origin - right_centre
        )
        used = range(np.count_nonzero(self._counts))
        total = sum(segment_sum(slot, lane) for slot in used for lane in range(self._lanes))
        return self._with_errors(np.asarray(total) / self.draws, segment_sum, used)

    def _segment_sum(self, left_shift: Floats, right_shift: Floats, slot: int, lane: int) -> Floats:
        """Return one segment's sum of (left offset + shift)·(right offset + shift)."""
        left_sum = self._left.sums[slot, lane]
        shifted_right_sum = self._right.sums[slot, lane] + self._draws_in(slot) * right_shift
        corrections = np.stack([left_sum, left_shift], 1) @ np.stack(
            [right_shift, shifted_right_sum]
        )
        total: Floats = self._products[slot, lane] + corrections
        return total

    def _with_errors(
        self, mean: Floats, segment_sum: Callable[[int, int], Floats], used: range
    ) -> MeanProducts:
        from scipy.special import ndtri, stdtrit

        squares = np.zeros_like(mean)
        neighbours = 0.0
        for lane in range(self._lanes):
            previous = np.zeros_like(mean)
            for slot in used:
                deviation = segment_sum(slot, lane) - self._draws_in(slot) * mean
                squares += deviation**2
                neighbours += float(np.vdot(deviation, previous))
                previous = deviation
        segments = len(used) * self._lanes
        variance = squares / self.draws**2 * segments / (segments - 1)

        # Segments that are short for the chains' slowest motion resemble their neighbours, and
        # scatter too little. The factor is that of an autoregression.
        correlation = neighbours / squares.sum() if squares.any() else 0.0
        bounded = np.clip(correlation, 0, MOMENTS.largest_segment_correlation)
        variance *= (1 + bounded) / (1 - bounded)
        # With Student's factor, ±1.96 errors is a 95% interval, although the segments are few.
        student = stdtrit(segments - 1, 0.975) / ndtri(0.975)
        return MeanProducts(Measured(mean, np.sqrt(variance) * student), float(correlation))

    def _draws_in(self, slot: int) -> int:
        return int(self._counts[slot]) * self._chains // self._lanes

    def _join_neighbours(self) -> None:
        for sums in (self._counts, self._left.sums, self._right.sums, self._products):
            for slot in range(self.fewest_slots):
                sums[slot] = sums[2 * slot] + sums[2 * slot + 1]
            sums[self.fewest_slots :] = 0
        self._segment_draws *= 2


def bytes_for(left: int, right: int) -> int:
    """Return the memory that so many left and right values need, with their result."""
    for_each_product = 4 * MOMENTS.segments + 8 * _FLOATS_PER_RESULT
    return left * right * for_each_product + (left + right) * 8 * MOMENTS.segments


def noise_share(measured: Measured[Floats]) -> float:
    """Return the norm of the standard errors divided by that of the values."""
    noise = np.linalg.norm(measured.se)
    if noise == 0:
        return 0.0
    return float(noise / np.linalg.norm(measured.value))
