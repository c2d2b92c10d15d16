"""The experiment for linear networks, on sufficient statistics in place of rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.bounds.pairs import PairSurvey
from learnbounds.bounds.rule import NEGLIGIBLE, Record, bayes_answers
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Rounding must stay under this share of the spread of the closest pair's log-likelihood ratio.
_PRECISION = 1e-3
_BLOCK_VALUES = 1 << 17
_MIN_ROWS = 256
# The truths left in each round of the search for the worst. A round takes 1/8 of the trials.
_ROUNDS = (16, 4)
DATA_SETS_A_TRIAL = 2 + len(_ROUNDS) / 8


def float_type(likelihoods: Likelihoods, survey: PairSurvey, n_samples: float) -> type:
    """float32 where it resolves the closest pair, else float64, else an error."""
    closest = np.sqrt(survey.least_positive_kl)
    single = likelihoods.term_size * float(np.finfo(np.float32).eps) / _PRECISION
    # The members' own moments are rounded too, however close together they lie.
    double = (1 + likelihoods.term_size) * float(np.finfo(np.float64).eps) / _PRECISION
    if single <= min(closest, 1e6) and closest > 1e-6:
        return np.float32
    if double <= max(closest, n_samples**-0.5):
        return np.float64
    if double > 1:
        raise InputError(
            "networks: some members are so far apart, for their noise, that rounding hides the "
            "differences between others; bound each cluster of members by itself"
        )
    raise InputError(
        f"n_samples: two members differ by little more than rounding (a KL divergence of "
        f"{closest**2:.1g}); give n_samples of at most {10 ** np.floor(-2 * np.log10(double)):.0e}"
    )


class Experiment:
    """Trials at one n. `advance` is told of each batch of data sets."""

    def __init__(
        self,
        likelihoods: Likelihoods,
        answers: Answers,
        n_samples: float,
        dtype: type,
        rng: np.random.Generator,
        advance: Callable[[float], object],
    ) -> None:
        self._advance = advance
        self._likelihoods, self._answers, self._n, self._rng = likelihoods, answers, n_samples, rng
        self._natural: NDArray[Any] = np.ascontiguousarray(likelihoods.natural.T, dtype)
        self._ceiling = float(np.finfo(dtype).max) ** 0.5 / 2

    def run(self, trials: int, suspects: Ints) -> dict[str, float]:
        """With more members than trials, uniform truths can miss the `suspects`, close pairs."""
        size = self._likelihoods.size
        # Sorted, a block has few truths, and so few rows of divergences to work out.
        truths = np.sort(self._rng.integers(size, size=trials))
        record = Record(self._answers, size, self._rng)
        for block, noise in self._noise(trials):
            distinct, row_of = np.unique(truths[block], return_inverse=True)
            drifts = self._drifts(distinct)[row_of]
            record.add(*self._likelihood_ratios(truths[block], drifts, noise))
        worst = self._worst_truth(record.by_failure(), suspects, trials)
        return record.values(worst, self._failures(np.array([worst]), trials)[0])

    def _worst_truth(self, by_failure: Ints, suspects: Ints, trials: int) -> int:
        """The winner of a race between the members that failed most and the `suspects`."""
        ranked = by_failure[: _ROUNDS[0] - len(suspects)]
        field = np.array(list(dict.fromkeys([*suspects, *ranked])))
        failures = np.zeros(len(field))
        for count in _ROUNDS:
            leaders = np.argsort(-failures, kind="stable")[:count]
            field = field[leaders]
            draws = -(-trials // (8 * len(field)))
            failures = failures[leaders] + self._failures(field, draws)
        return int(field[failures.argmax()])

    def _failures(self, truths: Ints, trials: int) -> Ints:
        """How often the rule fails for each of `truths`, on the same fresh noise."""
        counts = np.zeros(len(truths), dtype=np.int64)
        drifts = self._drifts(truths)
        for _, noise in self._noise(trials):
            for index, truth in enumerate(truths[:, None]):
                weights, _ = self._likelihood_ratios(truth, drifts[index, None], noise)
                chosen, _ = bayes_answers(self._answers, weights, self._rng)
                counts[index] += np.count_nonzero(~self._answers.serves(chosen, truth))
        return counts

    def _noise(self, trials: int) -> Iterator[tuple[slice, Floats]]:
        matrix = self._likelihoods.roots[0].size
        rows = max(_MIN_ROWS, _BLOCK_VALUES // self._likelihoods.size)
        rows = min(rows, max(1, _BLOCK_VALUES // matrix))
        for start in range(0, trials, rows):
            noise = self._likelihoods.draw_noise(min(rows, trials - start), self._n, self._rng)
            yield slice(start, start + rows), noise

    def _drifts(self, truths: Ints) -> NDArray[Any]:
        """√n·KL(t ‖ g), clipped so that float32 holds it at any n."""
        gain = np.sqrt(self._n)
        divergences = np.minimum(self._likelihoods.divergences(truths), self._ceiling / gain)
        return (gain * divergences).astype(self._natural.dtype)

    def _likelihood_ratios(
        self, truths: Ints, drifts: NDArray[Any], noise: Floats
    ) -> tuple[NDArray[Any], Floats]:
        """Each member's likelihood over the largest, and the log of the largest over the truth's.

        `truths` and their `drifts` are one for each data set, or one for all.
        """
        dtype, gain = self._natural.dtype, np.sqrt(self._n)
        self._advance(len(noise))
        # In units of √n until the peak is taken off.
        logs = self._likelihoods.fluctuations(truths, noise).astype(dtype) @ self._natural
        own = logs[np.arange(len(logs)), truths]
        if np.count_nonzero(twins := drifts == 0) > len(drifts):
            np.copyto(logs, own[:, None], where=twins)  # Rounding must not tell them apart.
        logs -= drifts
        peak = logs.max(axis=1)
        logs -= peak[:, None]
        logs *= dtype.type(min(gain, self._ceiling))
        np.maximum(logs, dtype.type(NEGLIGIBLE), out=logs)
        return np.exp(logs, out=logs), gain * (peak - own).astype(np.float64)
