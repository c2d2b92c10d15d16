"""The Bayes rule for a uniform truth, and its record over many trials."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.bounds.answers import Answers
from learnbounds.support.arrays import Bools, Floats, Ints

# Lower log-likelihood ratios change no sum, and their exponentials would be slow subnormals.
NEGLIGIBLE = -60.0
# Answers within this share of the most posterior mass are tied, and one is drawn.
_TIE = 1e-6


@dataclass
class Mean:
    """A running mean, which keeps no values."""

    count: int = 0
    value: float = 0.0
    _squares: float = 0.0

    def add(self, values: NDArray[Any]) -> None:
        mean, before = values.mean(dtype=np.float64), self.count
        self.count += len(values)
        share = len(values) / self.count
        self._squares += ((values - mean) ** 2).sum() + (mean - self.value) ** 2 * before * share
        self.value += (mean - self.value) * share

    @property
    def error(self) -> float:
        return float(np.sqrt(self._squares / (self.count - 1) / self.count))

    @property
    def rate_error(self) -> float:
        """Never under 1/count: a run that saw no failure has not shown that there are none."""
        return float(np.hypot(self.error, 1 / self.count))


def bayes_answers(
    answers: Answers, weights: NDArray[Any], rng: np.random.Generator
) -> tuple[Ints, NDArray[Any]]:
    """For each row, an answer that serves the most weight, and that weight."""
    mass = answers.served_mass(weights)
    most = mass.max(axis=1)
    tied = np.flatnonzero(mass >= (most * (1 - _TIE))[:, None])
    edges = np.searchsorted(tied, np.arange(len(mass) + 1) * mass.shape[1])
    return tied[rng.integers(edges[:-1], edges[1:])] % mass.shape[1], most


def bayes_fails(
    answers: Answers, weights: NDArray[Any], truths: Ints, rng: np.random.Generator
) -> Bools:
    """For each row of weights, whether the rule's answer fails for that row's truth."""
    chosen, _ = bayes_answers(answers, weights, rng)
    return ~answers.serves(chosen, truths)


class Record:
    """Of trials at one n with a uniform truth.

    `seen` and `failed` count each member's trials and failures, shared out by the posterior.
    """

    def __init__(self, answers: Answers, size: int, rng: np.random.Generator) -> None:
        self._answers, self._rng = answers, rng
        self._failure, self._information = Mean(), Mean()
        self.seen, self._served = np.zeros((2, size))

    def add(self, weights: NDArray[Any], peak: Floats) -> None:
        """From each likelihood over the largest, and the log of the largest over the truth's."""
        total = weights.sum(axis=1)
        chosen, mass = bayes_answers(self._answers, weights, self._rng)
        self._failure.add(np.maximum(1 - mass / total, 0))
        self._information.add(np.log(len(self.seen) / total) - peak)
        self.seen += (1 / total) @ weights
        self._served += self._answers.served_weight(chosen, weights, 1 / total)

    @property
    def failed(self) -> Floats:
        return self.seen - self._served

    def by_failure(self) -> Ints:
        """Worst first. Half a success more keeps a barely touched member from coming first."""
        return np.argsort(-self.failed / (self.seen + 0.5), kind="stable")

    def values(self) -> dict[str, float]:
        return {
            "bayes_error": self._failure.value,
            "bayes_error_se": self._failure.rate_error,
            "mutual_information": max(self._information.value, 0),
            "mutual_information_se": self._information.error,
        }
