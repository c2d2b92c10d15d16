"""The Bayes rule for a uniform truth, and its error over many trials.

The rule gives the answer that serves the most posterior mass, and breaks ties at random. Its error
is estimated by averaging the posterior chance of failure, which varies less than a count of
failures. In `weights`, a row is a data set, and holds each member's likelihood over the largest.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.bounds.answers import Answers
from learnbounds.support.arrays import Bools, Floats, Ints

# Lower log-likelihood ratios change no sum, and their exponentials would be slow subnormals.
NEGLIGIBLE_LOG_RATIO = -60.0
# Answers within this share of the most posterior mass are tied, and one is drawn.
_TIE = 1e-6


@dataclass
class RunningMean:
    """A mean and its standard error, updated batch by batch without keeping the values."""

    count: int = 0
    value: float = 0.0
    _squares: float = 0.0

    def add(self, values: NDArray[Any]) -> None:
        mean = values.mean(dtype=np.float64)
        before = self.count
        self.count += len(values)
        share = len(values) / self.count
        self._squares += ((values - mean) ** 2).sum() + (mean - self.value) ** 2 * before * share
        self.value += (mean - self.value) * share

    @property
    def error(self) -> float:
        return float(np.sqrt(self._squares / (self.count - 1) / self.count))

    @property
    def rate_error(self) -> float:
        """The error of a rate. It is at least 1/count, since rarer failures may go unseen."""
        return float(np.hypot(self.error, 1 / self.count))


def bayes_answers(
    answers: Answers, weights: NDArray[Any], rng: np.random.Generator
) -> tuple[Ints, NDArray[Any]]:
    """For each row, an answer that serves the most weight, and that weight."""
    mass = answers.served_mass(weights)
    most = mass.max(axis=1)
    row_count, answer_count = mass.shape
    # These are positions in the flattened table, and row i has tied[edges[i]:edges[i + 1]].
    tied = np.flatnonzero(mass >= (most * (1 - _TIE))[:, None])
    edges = np.searchsorted(tied, np.arange(row_count + 1) * answer_count)
    return tied[rng.integers(edges[:-1], edges[1:])] % answer_count, most


def bayes_fails(
    answers: Answers, weights: NDArray[Any], truths: Ints, rng: np.random.Generator
) -> Bools:
    """For each row of weights, whether the rule's answer fails for that row's truth."""
    chosen, _ = bayes_answers(answers, weights, rng)
    return ~answers.serves(chosen, truths)


class BayesTrials:
    """Accumulates the Bayes rule's results over trials at one n, with a uniform truth.

    It also counts each member's trials and successes, sharing each trial out by the posterior.
    """

    def __init__(self, answers: Answers, size: int, rng: np.random.Generator) -> None:
        self._answers = answers
        self._size = size
        self._rng = rng
        self._failure = RunningMean()
        self._information = RunningMean()
        self._trials = np.zeros(size)
        self._successes = np.zeros(size)

    def add(self, weights: NDArray[Any], log_peak: Floats) -> None:
        """Add some trials. `log_peak` is the log of the largest likelihood over the truth's."""
        total = weights.sum(axis=1)
        chosen, mass = bayes_answers(self._answers, weights, self._rng)
        self._failure.add(np.maximum(1 - mass / total, 0))
        self._information.add(np.log(self._size / total) - log_peak)
        self._trials += (1 / total) @ weights
        self._successes += self._answers.served_weight(chosen, weights, 1 / total)

    def worst_first(self) -> Ints:
        """Return the members in order of falling failure rate."""
        failures = self._trials - self._successes
        # Half a success is added, so that a member with hardly any trials does not come first.
        return np.argsort(-failures / (self._trials + 0.5), kind="stable")

    def values(self) -> dict[str, float]:
        return {
            "bayes_error": self._failure.value,
            "bayes_error_se": self._failure.rate_error,
            "mutual_information": max(self._information.value, 0),
            "mutual_information_se": self._information.error,
        }
