"""The experiment for linear networks, on sufficient statistics in place of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.bounds.pairs import PairSurvey, survey_pairs
from learnbounds.bounds.rule import NEGLIGIBLE, Record, bayes_fails
from learnbounds.bounds.two_point import le_cam_errors
from learnbounds.bounds.worst import WorstSearch, places_in_blocks
from learnbounds.engine.randomness.streams import random_stream
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Rounding must stay under this share of the spread of the closest pair's log-likelihood ratio.
_PRECISION = 1e-3
_BLOCK_VALUES = 1 << 17
_MIN_ROWS = 256


class NetworkClass:
    """Simulates a class of linear networks, at each sample size by itself."""

    # A trial is so cheap that a search of this many members takes about a second.
    always_searched = 2500

    def __init__(
        self, means: Floats, covariances: Floats, n_samples: Floats, trials: int, seed: int
    ) -> None:
        self._likelihoods = Likelihoods(means, covariances)
        self._sizes, self._trials, self._seed = n_samples, trials, seed
        self.mean_kl: dict[str, float] = {}

    def work(self, search: WorstSearch | None) -> float:
        """The most data sets that `curves` draws."""
        for_worst = search.budget + self._trials if search and search.is_made else 0
        return len(self._sizes) * (self._trials + for_worst)

    def curves(
        self, answers: Answers, search: WorstSearch | None, advance: Callable[[float], object]
    ) -> dict[str, Floats]:
        """The lower bounds along n, and with a `search` the upper one. It sets `mean_kl`."""
        survey = survey_pairs(self._likelihoods, answers)
        self.mean_kl = {"mean_kl": survey.mean_kl}
        dtypes = [float_type(self._likelihoods, survey, n) for n in self._sizes]
        rows = []
        for n, dtype in zip(self._sizes, dtypes, strict=True):
            rng = random_stream(self._seed, "class_bounds", n)
            experiment = Experiment(self._likelihoods, answers, n, dtype, rng, advance)
            lower = experiment.uniform_trials(self._trials)
            rows.append(lower | (search.run(experiment.count_failures, 1) if search else {}))
        two_point = le_cam_errors(self._likelihoods, survey.close_pairs, self._sizes)
        simulated = {name: np.hstack([row[name] for row in rows]) for name in rows[0]}
        return {"le_cam_error": two_point, **simulated}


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
        rows = max(_MIN_ROWS, _BLOCK_VALUES // likelihoods.size)
        self._block = min(rows, max(1, _BLOCK_VALUES // likelihoods.roots[0].size))

    def uniform_trials(self, trials: int) -> dict[str, float]:
        """The Bayes error and the mutual information."""
        size = self._likelihoods.size
        # Sorted, a block has few truths, and so few rows of divergences to work out.
        truths = np.sort(self._rng.integers(size, size=trials))
        record = Record(self._answers, size, self._rng)
        for start in range(0, trials, self._block):
            record.add(*self._likelihood_ratios(truths[start : start + self._block]))
        return record.values()

    def count_failures(self, truths: Ints, draws: int, points: Ints) -> Ints:
        """As `worst.CountFailures`. There is one sample size, so all `points` are that one."""
        counts = np.zeros((len(points), len(truths)), dtype=np.int64)
        for places in places_in_blocks(len(truths), draws, self._block):
            weights, _ = self._likelihood_ratios(truths[places])
            fails = bayes_fails(self._answers, weights, truths[places], self._rng)
            counts += np.bincount(places[fails], minlength=len(truths))
        return counts

    def _drifts(self, truths: Ints) -> NDArray[Any]:
        """√n·KL(t ‖ g), clipped so that float32 holds it at any n."""
        gain = np.sqrt(self._n)
        divergences = np.minimum(self._likelihoods.divergences(truths), self._ceiling / gain)
        return (gain * divergences).astype(self._natural.dtype)

    def _likelihood_ratios(self, truths: Ints) -> tuple[NDArray[Any], Floats]:
        """Each member's likelihood over the largest, and the log of the largest over the truth's.

        They are of a fresh data set for each of `truths`.
        """
        noise = self._likelihoods.draw_noise(len(truths), self._n, self._rng)
        distinct, row_of = np.unique(truths, return_inverse=True)
        drifts = self._drifts(distinct)[row_of]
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
