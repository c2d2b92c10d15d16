"""The Bayes rule's failure rate at its worst truth, which bounds the minimax error from above.

That holds only if no member is worse than the one that was measured. So every member is tried as
the truth, and has an upper confidence limit on its rate. Those with the highest limits get further
trials, and the leader is then scored on fresh data, so that being picked does not inflate it. Its
standard error is widened until two of them reach every other member's limit.

Whichever member is truly the worst, it is either the leader or under its own limit. So the chance
of a miss does not grow with the size of the class.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import betaincinv, ndtr

from learnbounds.support.arrays import Floats, Ints

# The search may draw this many data sets for each of `trials`.
_BUDGET = 10
# A member starts with this many trials, and each further turn doubles its count.
_FIRST_TRIALS = 16
# A budget must hold this many trials for each member, or the limits would say next to nothing.
_LEAST_TRIALS = 2 * _FIRST_TRIALS
# The budget is spent in about this many rounds, each on the members that are then most in doubt.
_ROUNDS = 32
# The standard error is widened until this many of them cover the true worst rate, with the same
# confidence that they would give for a normal estimate.
COVERED_ERRORS = 2


class CountFailures(Protocol):
    def __call__(self, truths: Ints, draws: int, points: Ints) -> Ints:
        """Count the failures in `draws` fresh data sets from each of the ascending `truths`.

        The result has a row for each of `points`, which index the sample sizes, and a column for
        each truth.
        """


@dataclass(frozen=True)
class WorstSearch:
    """A search for the worst truth among `candidates`, which are ascending indices of members.

    Up to `always_affordable` of them are searched however few the `trials`.
    """

    candidates: Ints
    trials: int
    always_affordable: int

    @property
    def least_trials(self) -> int:
        """The fewest `trials` whose budget is enough for this many candidates."""
        return math.ceil(len(self.candidates) * _LEAST_TRIALS / _BUDGET)

    @property
    def is_affordable(self) -> bool:
        return len(self.candidates) <= self.always_affordable or self.trials >= self.least_trials

    @property
    def will_run(self) -> bool:
        return len(self.candidates) > 0 and self.is_affordable

    @property
    def budget(self) -> int:
        """The most data sets that are drawn before the leader is scored."""
        count = len(self.candidates)
        if count == 1 or not self.will_run:
            return 0
        return min(max(_BUDGET * self.trials, _LEAST_TRIALS * count), self.trials * count)

    def run(self, count_failures: CountFailures, size_count: int) -> dict[str, Floats]:
        """`worst_error`, its error and `worst_member`, at each of `size_count` sample sizes."""
        if not self.will_run:
            unknown = np.full(size_count, np.nan)
            return {"worst_error": unknown, "worst_error_se": unknown, "worst_member": unknown}
        limits = self._searched(count_failures, size_count)
        worst = self.candidates[limits.leaders]
        rates = np.empty(size_count)
        for truth in np.unique(worst):
            points = np.flatnonzero(worst == truth)
            failures = count_failures(np.array([truth]), self.trials, points)
            rates[points] = failures[:, 0] / self.trials
        # The error is at least 1/trials, since rarer failures may go unseen.
        sampling_error = np.sqrt(rates * (1 - rates) / self.trials + 1 / self.trials**2)
        error_to_cover_rivals = (limits.highest_rival - rates) / COVERED_ERRORS
        errors = np.maximum(sampling_error, error_to_cover_rivals)
        return {"worst_error": rates, "worst_error_se": errors, "worst_member": worst}

    def _searched(self, count_failures: CountFailures, size_count: int) -> "_FailureLimits":
        """Spend the budget in rounds, until it runs out or each leader is clear."""
        limits = _FailureLimits(size_count, len(self.candidates), self.trials)
        points = np.arange(size_count)
        left = self.budget
        while True:
            doubtful = limits.most_in_doubt()
            draws = limits.next_draws
            spent = np.cumsum(draws[doubtful])
            within_round = spent - draws[doubtful] < self.budget / _ROUNDS
            chosen = np.sort(doubtful[within_round & (spent <= left)])
            if not chosen.size:
                return limits
            for count in np.unique(draws[chosen]).tolist():
                alike = chosen[draws[chosen] == count]
                limits.add(alike, count, count_failures(self.candidates[alike], count, points))
            left -= int(draws[chosen].sum())


class _FailureLimits:
    """Clopper–Pearson limits of failure rates, by sample size (rows) and candidate (columns)."""

    def __init__(self, size_count: int, candidate_count: int, most_draws: int) -> None:
        self._most_draws = most_draws
        self._draws = np.zeros(candidate_count, dtype=np.int64)
        self._failures = np.zeros((size_count, candidate_count), dtype=np.int64)
        self._lower = np.zeros(self._failures.shape)
        self._upper = np.ones(self._failures.shape)
        # A limit must hold after whichever turn is last, so all turns share the chance of a miss.
        turns = 1 + np.ceil(np.log2(max(most_draws / _FIRST_TRIALS, 1)))
        self._miss_chance = ndtr(-COVERED_ERRORS) / turns

    def add(self, candidates: Ints, draws: int, failures: Ints) -> None:
        self._draws[candidates] += draws
        self._failures[:, candidates] += failures
        failed = self._failures[:, candidates]
        passed = self._draws[candidates] - failed
        self._lower[:, candidates] = _lower_limit(failed, passed, self._miss_chance)
        self._upper[:, candidates] = 1 - _lower_limit(passed, failed, self._miss_chance)

    @property
    def next_draws(self) -> Ints:
        """The length of each candidate's next turn."""
        return np.minimum(np.maximum(self._draws, _FIRST_TRIALS), self._most_draws - self._draws)

    @property
    def leaders(self) -> Ints:
        """At each sample size, the candidate whose failure rate has the highest lower limit."""
        return self._lower.argmax(axis=1)

    @property
    def highest_rival(self) -> Floats:
        """At each sample size, the highest upper limit of any candidate but the leader."""
        is_rival = np.arange(len(self._draws)) != self.leaders[:, None]
        return self._upper.max(axis=1, where=is_rival, initial=0)

    def most_in_doubt(self) -> Ints:
        """The candidates that should have another turn, the most pressing first."""
        # How far each may lie above the leader, at the sample sizes that are still open.
        leader_lower = self._lower.max(axis=1)
        is_open = self.highest_rival > leader_lower
        doubt = (self._upper - leader_lower[:, None])[is_open].max(axis=0, initial=0)
        doubt[self._draws == 0] = np.inf
        order = np.argsort(-doubt, kind="stable")
        needs_turn = (doubt > 0) & (self.next_draws > 0)
        return order[needs_turn[order]]


def _lower_limit(hits: Ints, misses: Ints, miss_chance: float) -> Floats:
    return np.where(hits > 0, betaincinv(hits, misses + 1, miss_chance), 0)


def repeated_indices(count: int, draws: int, block: int) -> Iterator[Ints]:
    """Each of 0, …, `count` − 1 repeated `draws` times, at most `block` values at once."""
    for start in range(0, count * draws, block):
        yield np.arange(start, min(start + block, count * draws)) // draws
