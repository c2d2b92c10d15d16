"""The simulation for linear networks, which draws sufficient statistics in place of rows.

The sum and the scatter of the yᵢxᵢ are sufficient, so the cost does not grow with n. One matrix
product gives every member's log-likelihood (see `likelihood.py`), in float32 where that is precise
enough. Le Cam's bound is computed exactly, in `two_point.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.bounds.answers import Answers
from learnbounds.bounds.likelihood import Likelihoods
from learnbounds.bounds.pairs import PairSurvey, survey_pairs
from learnbounds.bounds.rule import NEGLIGIBLE_LOG_RATIO, BayesTrials, bayes_fails
from learnbounds.bounds.two_point import le_cam_errors
from learnbounds.bounds.worst import WorstSearch, repeated_indices
from learnbounds.engine.randomness.streams import random_stream
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Rounding must stay under this share of the spread of the closest pair's log-likelihood ratio.
_PRECISION = 1e-3
# float32 is used only if the closest pair's √KL is above this.
_FLOAT32_LEAST_SEPARATION = 1e-6
# Nor is it used if it can resolve no √KL below this, however far apart the members are.
_FLOAT32_WORST_RESOLUTION = 1e6
# A block of trials holds about this many likelihoods, but a large class still gets `_MIN_ROWS`.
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
        self._sizes = n_samples
        self._trials = trials
        self._seed = seed
        self.mean_kl: dict[str, float] = {}

    def work(self, search: WorstSearch | None) -> float:
        """The most data sets that `curves` draws."""
        for_worst = search.budget + self._trials if search and search.will_run else 0
        return len(self._sizes) * (self._trials + for_worst)

    def curves(
        self, answers: Answers, search: WorstSearch | None, advance: Callable[[float], object]
    ) -> dict[str, Floats]:
        """Return the lower bounds along n, and with a `search` the upper one. Set `mean_kl`."""
        survey = survey_pairs(self._likelihoods, answers)
        self.mean_kl = {"mean_kl": survey.mean_kl}
        dtypes = [float_type(self._likelihoods, survey, n) for n in self._sizes]
        rows = []
        for n, dtype in zip(self._sizes, dtypes, strict=True):
            rng = random_stream(self._seed, "class_bounds", n)
            experiment = NetworkExperiment(self._likelihoods, answers, n, dtype, rng, advance)
            row: dict[str, Any] = experiment.uniform_trials(self._trials)
            if search:
                row |= search.run(experiment.count_failures, size_count=1)
            rows.append(row)
        two_point = le_cam_errors(self._likelihoods, survey.close_pairs, self._sizes)
        simulated = {name: np.hstack([row[name] for row in rows]) for name in rows[0]}
        return {"le_cam_error": two_point, **simulated}


def float_type(likelihoods: Likelihoods, survey: PairSurvey, n_samples: float) -> type:
    """Choose the smallest float type that resolves the closest pair, or raise if none does."""
    # Each of these three is the square root of a KL divergence.
    closest = np.sqrt(survey.least_positive_kl)
    resolution32 = likelihoods.term_size * float(np.finfo(np.float32).eps) / _PRECISION
    # The members' own moments are rounded too, however close together they lie.
    resolution64 = (1 + likelihoods.term_size) * float(np.finfo(np.float64).eps) / _PRECISION
    float32_resolves = resolution32 <= min(closest, _FLOAT32_WORST_RESOLUTION)
    if float32_resolves and closest > _FLOAT32_LEAST_SEPARATION:
        return np.float32
    # A pair that n samples cannot tell apart need not be resolved.
    if resolution64 <= max(closest, n_samples**-0.5):
        return np.float64
    if resolution64 > 1:
        raise InputError(
            "networks: some members are so far apart, for their noise, that rounding hides the "
            "differences between others; bound each cluster of members by itself"
        )
    largest_n = 10 ** np.floor(-2 * np.log10(resolution64))
    raise InputError(
        f"n_samples: two members differ by little more than rounding (a KL divergence of "
        f"{closest**2:.1g}); give n_samples of at most {largest_n:.0e}"
    )


class NetworkExperiment:
    """Runs trials at one n. It calls `advance` with the number of data sets in each batch."""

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
        self._likelihoods = likelihoods
        self._answers = answers
        self._n = n_samples
        self._rng = rng
        self._natural: NDArray[Any] = np.ascontiguousarray(likelihoods.natural.T, dtype)
        # The product of two numbers up to this size does not overflow.
        self._ceiling = float(np.finfo(dtype).max) ** 0.5 / 2
        rows = max(_MIN_ROWS, _BLOCK_VALUES // likelihoods.size)
        self._block = min(rows, max(1, _BLOCK_VALUES // likelihoods.matrix_size))

    def uniform_trials(self, trials: int) -> dict[str, float]:
        """Estimate the Bayes error and the mutual information, with uniformly drawn truths."""
        size = self._likelihoods.size
        # Sorted, a block has few truths, and so few rows of divergences to work out.
        truths = np.sort(self._rng.integers(size, size=trials))
        bayes = BayesTrials(self._answers, size, self._rng)
        for start in range(0, trials, self._block):
            bayes.add(*self._likelihood_ratios(truths[start : start + self._block]))
        return bayes.values()

    def count_failures(self, truths: Ints, draws: int, points: Ints) -> Ints:
        """See `worst.CountFailures`. There is one sample size, so all `points` are that one."""
        counts = np.zeros((len(points), len(truths)), dtype=np.int64)
        for indices in repeated_indices(len(truths), draws, self._block):
            weights, _ = self._likelihood_ratios(truths[indices])
            fails = bayes_fails(self._answers, weights, truths[indices], self._rng)
            counts += np.bincount(indices[fails], minlength=len(truths))
        return counts

    def _drifts(self, truths: Ints) -> NDArray[Any]:
        """√n·KL(t ‖ g), clipped so that float32 holds it at any n."""
        root_n = np.sqrt(self._n)
        divergences = np.minimum(self._likelihoods.divergences(truths), self._ceiling / root_n)
        return (root_n * divergences).astype(self._natural.dtype)

    def _likelihood_ratios(self, truths: Ints) -> tuple[NDArray[Any], Floats]:
        """Draw a fresh data set from each of `truths`, and compare the members' likelihoods of it.

        Return each member's likelihood over the largest, with a row for each data set, and the log
        of the largest likelihood over the truth's.
        """
        noise = self._likelihoods.draw_noise(len(truths), self._n, self._rng)
        distinct, row_of = np.unique(truths, return_inverse=True)
        drifts = self._drifts(distinct)[row_of]
        dtype = self._natural.dtype
        root_n = np.sqrt(self._n)
        self._advance(len(noise))
        # The logs are in units of √n until their peak has been subtracted.
        logs = self._likelihoods.fluctuations(truths, noise).astype(dtype) @ self._natural
        own = logs[np.arange(len(logs)), truths]
        # Rounding must not separate the truth from other members with the same distribution.
        same_as_truth = drifts == 0
        if np.count_nonzero(same_as_truth) > len(drifts):
            np.copyto(logs, own[:, None], where=same_as_truth)
        logs -= drifts
        peak = logs.max(axis=1)
        logs -= peak[:, None]
        logs *= dtype.type(min(root_n, self._ceiling))
        np.maximum(logs, dtype.type(NEGLIGIBLE_LOG_RATIO), out=logs)
        return np.exp(logs, out=logs), root_n * (peak - own).astype(np.float64)
