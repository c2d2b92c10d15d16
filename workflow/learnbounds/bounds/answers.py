"""Which answers serve which truths. A truth is a member, and so is an answer, or its stand-in."""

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
# Margins closer than this are compared again, by their difference.
_CLOSE = 1e-10
_BLOCK_VALUES = 1 << 20
_BLOCK_TRUTHS = 512
# Beside a largest weight of 1, a whole class of weights this small adds nothing.
_WEIGHTLESS = 1e-13
# A sparse product wins below this share of served pairs.
_SPARSE = 0.01


class Answers(Protocol):
    @property
    def most_served(self) -> int:
        """N_max, the most truths that one answer serves."""

    @property
    def serves_all_pairs(self) -> bool:
        """Whether it is known that any two truths share an answer."""

    def serves(self, answers: Ints, truths: Ints) -> Bools:
        """Whether each answer serves the truth beside it."""

    def served_mass(self, weights: NDArray[Any]) -> NDArray[Any]:
        """For each row of weights on the truths, at most 1, the weight that each answer serves."""

    def served_weight(self, answers: Ints, weights: NDArray[Any], scales: Floats) -> Floats:
        """For each truth, the scaled sum of its weights in the rows whose answer serves it."""

    def served_with(self, truth: int) -> Ints:
        """The truths that some answer serves along with this one."""


class ExactAnswers:
    """Only the truth itself will do."""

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
    """`near` says, for a slice of truths as rows, which answers serve each."""

    def __init__(self, size: int, near: Callable[[slice], Bools]) -> None:
        self._size = size
        # One bit a pair: 50 MB for the largest class, in each of the two orders.
        self._answers_of = np.empty((size, -(-size // 8)), dtype=np.uint8)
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
        if counts.sum() <= _SPARSE * size**2:
            parts = [sparse.csr_array(self._unpacked(self._answers_of[b])) for b in blocks]
            self._sparse = sparse.vstack(parts).astype(np.float32)

    @property
    def serves_all_pairs(self) -> bool:
        return self.most_served == self._size

    def serves(self, answers: Ints, truths: Ints) -> Bools:
        return (self._answers_of[truths, answers // 8] & (128 >> answers % 8)) > 0

    def served_mass(self, weights: NDArray[Any]) -> NDArray[Any]:
        if self._sparse is not None:
            return np.ascontiguousarray(weights @ self._sparse)
        mass = np.zeros_like(weights)
        likely = np.flatnonzero(weights.max(axis=0) > _WEIGHTLESS)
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
    """Stands in for answers that need not be members. `near` is within twice their radius.

    Under a metric, all the truths that one answer serves are within twice the radius of each other.
    So any of them, as a stand-in, serves them all, and two that are further apart share no answer.
    """

    @property
    def serves_all_pairs(self) -> bool:
        return self._least_served == self._size

    def served_with(self, truth: int) -> Ints:
        return np.flatnonzero(self._unpacked(self._answers_of[truth]))


def within_radius(distances: NDArray[Any], radius: float) -> NearAnswers:
    """`distances` has a row for each truth, and a column for each answer."""
    if not (own := _within(np.diagonal(distances), radius)).all():
        raise InputError(
            f"distance: networks[{own.argmin()}] is not within radius of itself; give 0"
        )
    return NearAnswers(len(distances), lambda truths: _within(distances[truths], radius))


def anywhere_within_radius(distances: NDArray[Any], radius: float) -> AnyAnswers:
    """For lower bounds alone, and only if the `distances` are those of a metric."""
    return AnyAnswers(len(distances), lambda truths: _within(distances[truths], 2 * radius))


def _within(distances: NDArray[Any], radius: float) -> Bools:
    # On a grid of 0.1, a radius of 0.3 is meant to hold three steps.
    rounding = np.finfo(distances.dtype).eps ** 0.75 if distances.dtype.kind == "f" else 0
    return distances <= radius * (1 + float(rounding))


def within_excess(means: Floats, covariances: Floats, excess: float) -> NearAnswers:
    """An answer serves a truth if its mean classifies at most `excess` worse than the truth's."""
    directions = _Directions(means)
    return NearAnswers(len(means), lambda at: directions.within(excess, at, covariances[at]))


class _Directions:
    """The members' means as classifiers. The risk of v is Φ(−margin), margin = vᵀw/√(vᵀΣv)."""

    def __init__(self, means: Floats) -> None:
        self._means = means
        self._blank = ~means.any(axis=1)
        # A power of two changes no digit, and keeps the squares in range.
        self._scaled = np.ldexp(means, -np.frexp(abs(means).max(axis=1, keepdims=True))[1])
        self._entries = rows, columns = np.tril_indices(means.shape[1])
        self._squares = self._scaled[:, rows] * self._scaled[:, columns] * (2 - (rows == columns))

    def within(self, excess: float, truths: slice, covariances: Floats) -> Bools:
        """Whether each answer, a column, has at most this excess risk for each truth, a row."""
        spreads = np.sqrt(covariances[:, *self._entries] @ self._squares.T)
        spreads[:, self._blank] = 1
        margins = self._means[truths] @ self._scaled.T / spreads
        margins[:, self._blank] = -np.inf  # Eq. 12 counts a score of exactly 0 as an error.
        own = np.diagonal(margins, truths.start)[:, None]
        if excess > 0:
            least = np.minimum(-ndtri(np.minimum(ndtr(-own) + excess, 1)), own * (1 - _ROUNDING))
            return margins >= least
        served = margins >= own * (1 - _CLOSE)
        close = served & (margins < own * (1 + _CLOSE))
        for row in np.flatnonzero(close.sum(axis=1) > 1):
            truth, rivals = self._scaled[truths][row], self._scaled[close[row]]
            served[row, close[row]] = _no_worse(rivals, truth, covariances[row])
        return served


def _no_worse(rivals: Floats, mean: Floats, covariance: Floats) -> Bools:
    """Whether each rival's margin is at least the mean's own, however little they differ.

    A deep class has risk gaps far below rounding. Scaled to the mean's own signal, a rival is
    w + e with e ⊥ w, and it is no worse if 2eᵀΣw + eᵀΣe ≤ 0.
    """
    steps = rivals - mean
    along = (steps @ mean / (mean @ mean))[:, None]
    across = (steps - along * mean) / (1 + along)
    across[abs(across) <= _ROUNDING * abs(steps)] = 0
    terms = across * ((2 * mean + across) @ covariance)
    same = (abs(across) <= _ROUNDING * abs(mean)).all(axis=1)
    return same | (terms.sum(axis=1) <= _ROUNDING * abs(terms).sum(axis=1))
