"""The simulation for any family: draw rows from a truth, and sum each member's `log_prob`.

Trials with a uniform truth come first, and give the Bayes error and the mutual information. The
members that failed most often then get further trials, which choose Le Cam's pair for each n. Any
pair gives a valid bound. The chosen one is scored on fresh data, so that being chosen does not
inflate its value. Every trial grows one data set through all the sample sizes.

A *point* is an index into the ascending sample sizes.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.density_checks import check_divergences, check_members, check_support
from learnbounds.bounds.mean_kl import family_mean_kl
from learnbounds.bounds.members import Family
from learnbounds.bounds.rule import NEGLIGIBLE_LOG_RATIO, BayesTrials, RunningMean, bayes_fails
from learnbounds.bounds.worst import WorstSearch, repeated_indices
from learnbounds.engine.randomness.streams import random_stream
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# A call that would compute more scores, or draw more rows, is refused before it starts.
MAX_SCORES = 10**12
MAX_ROWS = 10**10
# The limit on members × sample sizes, since counts are kept for each combination.
MAX_RECORDED = 10**7
# A block of trials holds at most this many log-likelihoods, and at most this many trials.
_BLOCK_VALUES = 1 << 20
_BLOCK_TRIALS = 1 << 12
# Where those limits allow, it has at least this many trials, however large n is.
_FEWEST_BLOCK_TRIALS = 32
# This many members are tried as the first of Le Cam's pair.
_PAIR_CANDIDATES = 16
# Together they get this many further trials for each of the user's `trials`.
_PAIR_SEARCH_SHARE = 0.5
# The densities of this many members, evenly spread over the class, are checked pair by pair.
_CHECKED_MEMBERS = 12
# That check draws about as many rows as the trials do, but within these limits for each member.
_FEWEST_CHECKED_ROWS = 100
_MOST_CHECKED_ROWS = 4096


class SampledClass:
    """Simulates any family, at all sample sizes at once."""

    # The cost of a user's log_prob is unknown, so only a small class is searched beyond the budget.
    always_searched = 100

    def __init__(self, family: Family, n_samples: Floats, trials: int, seed: int) -> None:
        _check_limits(family.size, n_samples, trials)
        self._family = family
        self._sizes = n_samples.astype(np.int64)
        self._trials = trials
        self._rng = random_stream(seed, "class_bounds")
        self.mean_kl: dict[str, float] = {}
        # The first members of the last call's pairs. A truth that has a close rival under one
        # definition of success is likely to have one under another.
        self._earlier_truths: list[int] = []

    def work(self, search: WorstSearch | None) -> float:
        """The most rows that `curves` has all members score."""
        rows = self._trials * (1 + _PAIR_SEARCH_SHARE) * self._sizes[-1]
        if search and search.will_run:
            leaders_rows = self._sizes[-len(search.candidates) :].sum()
            rows += search.budget * self._sizes[-1] + self._trials * leaders_rows
        return float(rows)

    def curves(
        self, answers: Answers, search: WorstSearch | None, advance: Callable[[float], object]
    ) -> dict[str, Floats]:
        """Return the lower bounds along n, and with a `search` the upper one. Set `mean_kl`."""
        experiment = SampledExperiment(self._family, answers, self._sizes, self._rng, advance)
        lower = experiment.lower_bounds(self._trials, self._earlier_truths)
        self._earlier_truths = lower.pairs[:, 0].tolist()
        if not self.mean_kl:
            self.mean_kl = family_mean_kl(
                self._family, lower.simulated_kl, self._trials, self._sizes[-1], self._rng
            )
        if search is None:
            return lower.curves
        return lower.curves | search.run(experiment.count_failures, len(self._sizes))


def _check_limits(size: int, n_samples: Floats, trials: int) -> None:
    """Refuse too large a simulation. The search for the worst truth has a budget of its own."""
    last = n_samples[-1]
    rows_of_chosen_pairs = n_samples[-min(size, _PAIR_CANDIDATES) :].sum()
    rows = trials * ((1 + _PAIR_SEARCH_SHARE) * last + rows_of_chosen_pairs)
    if rows > MAX_ROWS or rows * size > MAX_SCORES:
        raise InputError(
            f"n_samples: {trials:,} trials up to n = {last:g} would score {rows:.2g} rows under "
            f"each of {size:,} members, past the limits of {MAX_ROWS:.0e} rows and "
            f"{MAX_SCORES:.0e} scores; give a smaller n_samples or fewer trials"
        )
    if size * len(n_samples) > MAX_RECORDED:
        raise InputError(f"n_samples: give at most {MAX_RECORDED // size:,} sizes for this class")


class LowerBounds(NamedTuple):
    """The Bayes error, the information and Le Cam's bound along n, with its pair at each n."""

    curves: dict[str, Floats]
    pairs: Ints
    simulated_kl: RunningMean | None


class SampledExperiment:
    """Runs trials at all of the ascending `n_samples`, for one definition of success.

    It calls `advance` with the number of rows in each batch that all members have scored.
    """

    def __init__(
        self,
        family: Family,
        answers: Answers,
        n_samples: Ints,
        rng: np.random.Generator,
        advance: Callable[[float], object],
    ) -> None:
        self._family = family
        self._answers = answers
        self._sizes = n_samples
        self._rng = rng
        self._advance = advance
        # With few trials in a block, each draws long runs of rows, which saves calls of `sample`.
        filling_a_draw = family.max_rows_drawn * len(n_samples) // int(n_samples[-1])
        self._block = min(
            max(_FEWEST_BLOCK_TRIALS, filling_a_draw),
            _BLOCK_TRIALS,
            family.max_rows_drawn,
            _BLOCK_VALUES // family.size,
        )

    def lower_bounds(self, trials: int, preferred: list[int]) -> LowerBounds:
        """The `preferred` members are tried for Le Cam's pair, however seldom they fail."""
        size = self._family.size
        rows_each = trials * self._sizes[-1] // _CHECKED_MEMBERS
        check_rows = int(np.clip(rows_each, _FEWEST_CHECKED_ROWS, _MOST_CHECKED_ROWS))
        checked = np.linspace(0, size - 1, min(size, _CHECKED_MEMBERS)).round().astype(np.int64)
        check_members(self._family, checked, check_rows, self._rng)
        bayes_trials, mean_kl = self._uniform_trials(trials)
        pairs = self._choose_pairs(bayes_trials, trials, preferred)
        if size > _CHECKED_MEMBERS:  # A fault matters most, and shows best, in the closest pair.
            check_members(self._family, np.unique(pairs[-1]), check_rows, self._rng)

        rows = [at_one_n.values() for at_one_n in bayes_trials]
        for row, overlap in zip(rows, self._overlaps(pairs, trials), strict=True):
            row["le_cam_error"] = overlap.value / 2
            row["le_cam_error_se"] = overlap.rate_error / 2 if overlap.count else 0
        curves = {name: np.array([row[name] for row in rows]) for name in rows[0]}
        return LowerBounds(curves, pairs, mean_kl)

    def count_failures(self, truths: Ints, draws: int, points: Ints) -> Ints:
        """See `worst.CountFailures`."""
        counts = np.zeros((len(self._sizes), len(truths)), dtype=np.int64)
        for indices in repeated_indices(len(truths), draws, self._block):
            for point, logs in self._growing_data_sets(truths[indices], points):
                weights = _capped_ratios(logs, logs.max(axis=1))
                fails = bayes_fails(self._answers, weights, truths[indices], self._rng)
                counts[point] += np.bincount(indices[fails], minlength=len(truths))
        return counts[points]

    def _growing_data_sets(
        self, truths: Ints, points: Ints, among: Ints | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Grow a data set from each of `truths`, and yield its log-likelihoods at each point.

        There is a column for each member, or for each of those in `among`, whose first is then the
        truth. The same array is updated and yielded again.
        """
        family = self._family
        step = min(family.max_rows_drawn // len(truths), family.max_rows_scored)
        logs = np.zeros((len(truths), family.size if among is None else len(among)))
        truth_columns = truths if among is None else 0
        drawn = 0
        for point in points.tolist():
            while drawn < self._sizes[point]:
                count = min(step, self._sizes[point] - drawn)
                with np.errstate(divide="ignore", invalid="ignore"):
                    logs += family.score(family.draw(truths, count, self._rng), count, among)
                drawn += count
                self._advance(len(truths) * count if among is None else 0)
            check_support(truths, logs[np.arange(len(logs)), truth_columns])
            yield point, logs

    def _trials_of(
        self, truth: int, trials: int, points: Ints, among: Ints | None = None
    ) -> Iterator[tuple[int, Floats]]:
        """Yield as `_growing_data_sets` does, for `trials` data sets from one truth, in blocks."""
        block = self._block if among is None else min(_BLOCK_TRIALS, self._family.max_rows_drawn)
        for start in range(0, trials, block):
            yield from self._growing_data_sets(
                np.full(min(block, trials - start), truth), points, among
            )

    def _uniform_trials(self, trials: int) -> tuple[list[BayesTrials], RunningMean | None]:
        """Return the Bayes rule's trials at each n, and the mean KL divergence of one row.

        The divergence is None if it is infinite.
        """
        size = self._family.size
        points = np.arange(len(self._sizes))
        bayes_trials = [BayesTrials(self._answers, size, self._rng) for _ in points]
        mean_kl = RunningMean()
        kl_is_finite = True
        # The members take turns, so that none is missed by chance.
        order = self._rng.permutation(size)
        for start in range(0, trials, self._block):
            turns = np.arange(start, min(start + self._block, trials))
            truths = np.sort(order[turns * size // trials])
            for point, logs in self._growing_data_sets(truths, points):
                own = logs[np.arange(len(logs)), truths]
                peak = logs.max(axis=1)
                bayes_trials[point].add(_capped_ratios(logs, peak), peak - own)
            log_ratios = logs - own[:, None]  # These are at the largest n.
            check_divergences(truths, log_ratios)
            kl_is_finite = kl_is_finite and log_ratios.min() > -np.inf
            if kl_is_finite:
                mean_kl.add(-log_ratios.mean(axis=1) / self._sizes[-1])
        return bayes_trials, mean_kl if kl_is_finite else None

    def _choose_pairs(
        self, bayes_trials: list[BayesTrials], trials: int, preferred: list[int]
    ) -> Ints:
        """At each n, find the pair of members that overlaps most and shares no answer.

        Where there is no such pair, the result is a member and itself.
        """
        points = np.arange(len(bayes_trials))
        # Take the worst member at each n, largest n first, then the second worst, and so on.
        rankings = np.array([each.worst_first()[:_PAIR_CANDIDATES] for each in bayes_trials[::-1]])
        in_order = dict.fromkeys([*preferred, *rankings.T.ravel().tolist()])
        candidates = list(in_order)[:_PAIR_CANDIDATES]
        draws = int(np.ceil(_PAIR_SEARCH_SHARE * trials / len(candidates)))

        best_overlap = np.empty((len(candidates), len(points)))
        rivals = np.empty(best_overlap.shape, dtype=np.int64)
        for row, truth in enumerate(candidates):
            overlaps = np.zeros((len(points), self._family.size))
            for point, logs in self._trials_of(truth, draws, points):
                overlaps[point] += _capped_ratios(logs, logs[:, truth]).sum(axis=0)
            overlaps[:, self._answers.served_with(truth)] = -1  # These cannot be its rival.
            best_overlap[row] = overlaps.max(axis=1)
            rivals[row] = np.where(best_overlap[row] < 0, truth, overlaps.argmax(axis=1))
        best = best_overlap.argmax(axis=0)
        return np.column_stack([np.take(candidates, best), rivals[best, points]])

    def _overlaps(self, pairs: Ints, trials: int) -> list[RunningMean]:
        """Estimate 1 − TV for the pair at each n, as the mean of min(1, q/p) under p."""
        overlaps = [RunningMean() for _ in pairs]
        for pair in np.unique(pairs, axis=0):
            truth, rival = pair
            if truth == rival:
                continue
            points = np.flatnonzero((pairs == pair).all(axis=1))
            for point, logs in self._trials_of(truth, trials, points, among=pair):
                log_p, log_q = logs.T
                overlaps[point].add(np.exp(np.minimum(log_q - log_p, 0)))
        return overlaps


def _capped_ratios(logs: Floats, reference: Floats) -> Floats:
    """Return each likelihood over its row's `reference`, capped at 1. Both are given as logs."""
    ratios = logs - reference[:, None]
    return np.exp(np.clip(ratios, NEGLIGIBLE_LOG_RATIO, 0, out=ratios), out=ratios)
