"""Which answers count as correct for which truths.

An answer *serves* a truth if it counts as correct for it. Truths and answers are both given as
indices into the class.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtr, ndtri

from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError

# Relative differences up to this are rounding.
_ROUNDING = 1e-13
# Margins whose relative difference is under this are compared again by `_is_no_worse`.
_CLOSE_MARGINS = 1e-10
# These two limit the size of temporary arrays.
_BLOCK_VALUES = 1 << 20
_BLOCK_TRUTHS = 512
# Beside a largest weight of 1, a whole class of weights this small adds nothing.
_NEGLIGIBLE_WEIGHT = 1e-13
# A sparse product is faster when at most this share of all (truth, answer) pairs is served.
_SPARSE_SHARE = 0.01


class Answers(Protocol):
    """A definition of success. In `weights`, a row is a data set and a column is a truth."""

    @property
    def most_served(self) -> int:
        """N_max, the most truths that one answer serves."""

    @property
    def serves_all_pairs(self) -> bool:
        """Whether it is known that any two truths share an answer."""

    def serves(self, answers: Ints, truths: Ints) -> Bools:
        """Return whether `answers[i]` serves `truths[i]`, for each i."""

    def served_mass(self, weights: NDArray[Any]) -> NDArray[Any]:
        """Return the total weight that each answer serves in each row. No weight is above 1."""

    def served_weight(self, answers: Ints, weights: NDArray[Any], scales: Floats) -> Floats:
        """Sum each truth's weights over the rows whose answer serves it, scaling each row."""

    def served_with(self, truth: int) -> Ints:
        """Return the truths that share an answer with this one."""


class ExactAnswers:
    """Exact recovery: the only correct answer is the truth itself."""

    most_served = 1
    serves_all_pairs = False

    def serves(self, answers: Ints, truths: Ints) -> Bools:
        return np.equal(answers, truths)

    def served_mass(self, weights: NDArray[Any]) -> NDArray[Any]:
        return weights

    def served_weight(self, answers: Ints, weights: NDArray[Any], scales: Floats) -> Floats:
        served = scales * weights[np.arange(len(answers)), answers]
        return np.bincount(answers, served, weights.shape[1]).astype(np.float64)

    def served_with(self, truth: int) -> Ints:
        return np.array([truth])


class NearAnswers:
    """Approximate recovery: several members may be correct answers for a truth.

    `near` takes a slice of the truths. It returns a table with a row for each of them and a column
    for each answer, which is true where the answer serves the truth.
    """

    def __init__(self, size: int, near: Callable[[slice], Bools]) -> None:
        self._size = size
        # The table and its transpose are kept with one bit a pair: 50 MB each at the largest size.
        self._answers_of = np.empty((size, math.ceil(size / 8)), dtype=np.uint8)
        self._truths_of = np.empty_like(self._answers_of)
        step = 8 * max(1, _BLOCK_VALUES // (8 * size))
        blocks = [slice(start, start + step) for start in range(0, size, step)]
        for block in blocks:
            served = near(block)
            self._answers_of[block] = np.packbits(served, axis=1)
            self._truths_of[:, block.start // 8 : block.stop // 8] = np.packbits(served, axis=0).T
        counts = np.bitwise_count(self._truths_of).sum(axis=1)
        self.most_served = int(counts.max())
        self._least_served = int(counts.min())
        self._sparse = None
        if counts.sum() <= _SPARSE_SHARE * size**2:
            parts = [sparse.csr_array(self._unpacked(self._answers_of[b])) for b in blocks]
            self._sparse = sparse.vstack(parts).astype(np.float32)

    @property
    def serves_all_pairs(self) -> bool:
        return self.most_served == self._size

    def serves(self, answers: Ints, truths: Ints) -> Bools:
        byte, bit = np.divmod(answers, 8)
        return (self._answers_of[truths, byte] & (0b1000_0000 >> bit)) > 0

    def served_mass(self, weights: NDArray[Any]) -> NDArray[Any]:
        if self._sparse is not None:
            return np.ascontiguousarray(weights @ self._sparse)
        mass = np.zeros_like(weights)
        likely = np.flatnonzero(weights.max(axis=0) > _NEGLIGIBLE_WEIGHT)
        for start in range(0, len(likely), _BLOCK_TRUTHS):
            truths = likely[start : start + _BLOCK_TRUTHS]
            mass += weights[:, truths] @ self._unpacked(self._answers_of[truths]).astype(mass.dtype)
        return mass

    def served_weight(self, answers: Ints, weights: NDArray[Any], scales: Floats) -> Floats:
        return scales @ (weights * self._unpacked(self._truths_of[answers]))

    def served_with(self, truth: int) -> Ints:
        answers = np.flatnonzero(self._unpacked(self._answers_of[truth]))
        return np.flatnonzero(self._unpacked(np.bitwise_or.reduce(self._truths_of[answers])))

    def _unpacked(self, bits: NDArray[np.uint8]) -> Bools:
        return np.unpackbits(bits, axis=-1, count=self._size).view(np.bool_)


class AnyAnswers(NearAnswers):
    """Represents answers that need not be members. `near` must use twice the real radius.

    Under a metric, all the truths that one answer serves are within twice the radius of each other.
    So any one of them, with the doubled radius, serves them all. Two truths that are further apart
    than that share no answer.
    """

    @property
    def serves_all_pairs(self) -> bool:
        return self._least_served == self._size

    def served_with(self, truth: int) -> Ints:
        return np.flatnonzero(self._unpacked(self._answers_of[truth]))


def within_radius(distances: NDArray[Any], radius: float) -> NearAnswers:
    """Accept members within `radius`. `distances` has a row a truth and a column an answer."""
    serves_itself = _within(np.diagonal(distances), radius)
    if not serves_itself.all():
        raise InputError(
            f"distance: networks[{serves_itself.argmin()}] is not within radius of itself; give "
            "each member a distance of 0 from itself"
        )
    return NearAnswers(len(distances), lambda truths: _within(distances[truths], radius))


def anywhere_within_radius(distances: NDArray[Any], radius: float) -> AnyAnswers:
    """Accept anything within `radius`. This is valid only for lower bounds, and for a metric."""
    return AnyAnswers(len(distances), lambda truths: _within(distances[truths], 2 * radius))


def _within(distances: NDArray[Any], radius: float) -> Bools:
    # On a grid of 0.1, a radius of 0.3 is meant to hold three steps.
    rounding = np.finfo(distances.dtype).eps ** 0.75 if distances.dtype.kind == "f" else 0
    return distances <= radius * (1 + float(rounding))


def within_excess(means: Floats, covariances: Floats, excess: float) -> NearAnswers:
    """An answer serves a truth if its mean classifies at most `excess` worse than the truth's."""
    classifiers = _MeanClassifiers(means)
    return NearAnswers(
        len(means), lambda truths: classifiers.within(excess, truths, covariances[truths])
    )


class _MeanClassifiers:
    """The members' means, used as the weights of linear classifiers.

    On data with mean w and covariance Σ, the weights v have the margin vᵀw/√(vᵀΣv) and the risk
    Φ(−margin).
    """

    def __init__(self, means: Floats) -> None:
        self._means = means
        self._is_zero = ~means.any(axis=1)
        # Scaling by a power of two changes no digit, and keeps the squares in range.
        _, exponents = np.frexp(abs(means).max(axis=1, keepdims=True))
        self._scaled = np.ldexp(means, -exponents)
        # vᵀΣv is the product of these with Σ's lower triangle, so off-diagonal entries count twice.
        rows, columns = np.tril_indices(means.shape[1])
        self._triangle = (rows, columns)
        multiplicity = np.where(rows == columns, 1, 2)
        self._squares = self._scaled[:, rows] * self._scaled[:, columns] * multiplicity

    def within(self, excess: float, truths: slice, covariances: Floats) -> Bools:
        """Whether each answer, a column, has at most this excess risk for each truth, a row."""
        spreads = np.sqrt(covariances[:, *self._triangle] @ self._squares.T)
        spreads[:, self._is_zero] = 1
        margins = self._means[truths] @ self._scaled.T / spreads
        margins[:, self._is_zero] = -np.inf  # Eq. 12 counts a score of exactly 0 as an error.
        own_margin = np.diagonal(margins, truths.start)[:, None]
        if excess > 0:
            allowed_risk = np.minimum(ndtr(-own_margin) + excess, 1)
            least_margin = np.minimum(-ndtri(allowed_risk), own_margin * (1 - _ROUNDING))
            return margins >= least_margin

        served = margins >= own_margin * (1 - _CLOSE_MARGINS)
        close = served & (margins < own_margin * (1 + _CLOSE_MARGINS))
        for row in np.flatnonzero(close.sum(axis=1) > 1):
            truth = self._scaled[truths][row]
            rivals = self._scaled[close[row]]
            served[row, close[row]] = _is_no_worse(rivals, truth, covariances[row])
        return served


def _is_no_worse(rivals: Floats, mean: Floats, covariance: Floats) -> Bools:
    """Whether each rival's margin is at least the mean's own, however little they differ.

    A deep class has risk gaps far below rounding, so the margins cannot simply be subtracted.
    Scaled to have the same signal as the mean w, a rival is w + e with e ⊥ w. It is no worse
    if 2eᵀΣw + eᵀΣe ≤ 0.
    """
    steps = rivals - mean
    along = (steps @ mean / (mean @ mean))[:, None]
    across = (steps - along * mean) / (1 + along)
    across[abs(across) <= _ROUNDING * abs(steps)] = 0
    terms = across * ((2 * mean + across) @ covariance)
    same = (abs(across) <= _ROUNDING * abs(mean)).all(axis=1)
    return same | (terms.sum(axis=1) <= _ROUNDING * abs(terms).sum(axis=1))
