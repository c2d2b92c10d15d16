"""The Bayes rule's failure rate at its worst truth, which bounds the minimax error from above.

That holds only if no member is worse than the one that was measured. So every member is tried as
the truth, and has an upper confidence limit on its rate. Those with the highest limits get further
trials, and the leader is then scored on fresh data, so that being picked does not inflate it. Its
standard error is widened until two of them reach every other member's limit.

Whichever member is truly the worst, it is either the leader or under its own limit. So the chance
of a miss does not grow with the size of the class.
"""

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
# A budget must hold this many trials a member, or the limits would say next to nothing.
_LEAST_TRIALS = 2 * _FIRST_TRIALS
# The budget is spent in about this many rounds, each on the members that are then most in doubt.
_ROUNDS = 32
# The worst rate is above the estimate by this many standard errors no more often than a normal
# error would be.
COVERED_ERRORS = 2


class CountFailures(Protocol):
    def __call__(self, truths: Ints, draws: int, points: Ints) -> Ints:
        """The failures in `draws` fresh data sets of each of the ascending `truths`.

        There is a row for each of `points`, which index the sample sizes, and a column a truth.
        """


@dataclass(frozen=True)
class WorstSearch:
    """The worst truth is one of the ascending `suspects`.

    Up to `always_affordable` of them are searched however few the `trials`.
    """

    suspects: Ints
    trials: int
    always_affordable: int

    @property
    def least_trials(self) -> int:
        """The `trials` that pay for a search of this many suspects."""
        return -(-len(self.suspects) * _LEAST_TRIALS // _BUDGET)

    @property
    def is_affordable(self) -> bool:
        return len(self.suspects) <= self.always_affordable or self.trials >= self.least_trials

    @property
    def is_made(self) -> bool:
        return len(self.suspects) > 0 and self.is_affordable

    @property
    def budget(self) -> int:
        """The most data sets that are drawn before the leader is scored."""
        count = len(self.suspects)
        if count == 1 or not self.is_made:
            return 0
        return min(max(_BUDGET * self.trials, _LEAST_TRIALS * count), self.trials * count)

    def run(self, count_failures: CountFailures, size_count: int) -> dict[str, Floats]:
        """`worst_error`, its error and `worst_member`, at each of `size_count` sample sizes."""
        if not self.is_made:
            unknown = np.full(size_count, np.nan)
            return {"worst_error": unknown, "worst_error_se": unknown, "worst_member": unknown}
        tally = self._searched(count_failures, size_count)
        worst, rates = self.suspects[tally.leaders], np.empty(size_count)
        for truth in np.unique(worst):
            points = np.flatnonzero(worst == truth)
            failures = count_failures(np.array([truth]), self.trials, points)
            rates[points] = failures[:, 0] / self.trials
        # Never under 1/trials: a run that saw no failure has not shown that there are none.
        sampling = np.sqrt(rates * (1 - rates) / self.trials + 1 / self.trials**2)
        doubt = (tally.highest_rival - rates) / COVERED_ERRORS
        errors = np.maximum(sampling, doubt)
        return {"worst_error": rates, "worst_error_se": errors, "worst_member": worst}

    def _searched(self, count_failures: CountFailures, size_count: int) -> "_Tally":
        tally, points = _Tally(size_count, len(self.suspects), self.trials), np.arange(size_count)
        left = self.budget
        while True:
            doubtful, draws = tally.most_in_doubt(), tally.next_draws
            spent = np.cumsum(draws[doubtful])
            within_round = spent - draws[doubtful] < self.budget / _ROUNDS
            chosen = np.sort(doubtful[within_round & (spent <= left)])
            if not chosen.size:
                return tally
            for count in np.unique(draws[chosen]).tolist():
                alike = chosen[draws[chosen] == count]
                tally.add(alike, count, count_failures(self.suspects[alike], count, points))
            left -= int(draws[chosen].sum())


class _Tally:
    """Clopper–Pearson limits of failure rates: a row for each sample size, a column a suspect."""

    def __init__(self, size_count: int, suspect_count: int, most_draws: int) -> None:
        self._most_draws = most_draws
        self._draws = np.zeros(suspect_count, dtype=np.int64)
        self._failures = np.zeros((size_count, suspect_count), dtype=np.int64)
        self._lower, self._upper = np.zeros(self._failures.shape), np.ones(self._failures.shape)
        # A limit must hold after whichever turn is a suspect's last, so its turns share the risk.
        turns = 1 + np.ceil(np.log2(max(most_draws / _FIRST_TRIALS, 1)))
        self._risk = ndtr(-COVERED_ERRORS) / turns

    def add(self, suspects: Ints, draws: int, failures: Ints) -> None:
        self._draws[suspects] += draws
        self._failures[:, suspects] += failures
        failed = self._failures[:, suspects]
        passed = self._draws[suspects] - failed
        self._lower[:, suspects] = _lower_limit(failed, passed, self._risk)
        self._upper[:, suspects] = 1 - _lower_limit(passed, failed, self._risk)

    @property
    def next_draws(self) -> Ints:
        """The length of each suspect's next turn."""
        return np.minimum(np.maximum(self._draws, _FIRST_TRIALS), self._most_draws - self._draws)

    @property
    def leaders(self) -> Ints:
        """At each sample size, the suspect that is shown to fail most."""
        return self._lower.argmax(axis=1)

    @property
    def highest_rival(self) -> Floats:
        """At each sample size, the most that any other suspect may fail."""
        is_rival = np.arange(len(self._draws)) != self.leaders[:, None]
        return self._upper.max(axis=1, where=is_rival, initial=0)

    def most_in_doubt(self) -> Ints:
        """The suspects that should have another turn, the most pressing first."""
        # How far each may lie above the leader, at the sample sizes that are still open.
        shown = self._lower.max(axis=1)
        is_open = self.highest_rival > shown
        doubt = (self._upper - shown[:, None])[is_open].max(axis=0, initial=0)
        doubt[self._draws == 0] = np.inf
        order = np.argsort(-doubt, kind="stable")
        return order[((doubt > 0) & (self.next_draws > 0))[order]]


def _lower_limit(hits: Ints, misses: Ints, risk: float) -> Floats:
    return np.where(hits > 0, betaincinv(hits, misses + 1, risk), 0)


def places_in_blocks(count: int, draws: int, block: int) -> Iterator[Ints]:
    """Each of 0, …, `count` − 1 repeated `draws` times, at most `block` values at once."""
    for start in range(0, count * draws, block):
        yield np.arange(start, min(start + block, count * draws)) // draws
