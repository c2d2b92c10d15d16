"""Every member's likelihood of many data sets, as one matrix product whose cost ignores n.

Under a member, (1, y·x) = M·(1, e) with e ~ N(0, I) and M = [[1, 0], [w, chol Σ]]. The
log-likelihood is then linear in T, the sum of the outer products of those vectors: it is θ·T,
with θ = −½(M Mᵀ)⁻¹ but for a constant. With data from the truth t, T = n·η_t + √n·ξ, so

    log p(data | g) − log p(data | t) = −n·KL(t ‖ g) + √n·(θ_g − θ_t)·ξ.

The first term is the *drift* and ξ is the *fluctuation*. Computing the two terms separately keeps
their digits at any n.
"""

import numpy as np

from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Past this n, ξ is normal to 10⁻⁷, and a χ² draw would lose its spread to rounding.
_NORMAL_N = 1e14
# A divergence under this share of its terms' size has lost digits, and is worked out again.
_CANCELLED = 1e-9
_BLOCK_VALUES = 1 << 17


class Likelihoods:
    """The members' distributions, in coordinates in which the first is N(0, I).

    Each array has a row for each member. `roots` holds M, `natural` holds θ and `expected` holds η,
    the last two as the entries of a lower triangle. `term_size` is the largest sum of the sizes of
    the terms of θ·η, which says how much rounding a log-likelihood has.
    """

    def __init__(self, means: Floats, covariances: Floats) -> None:
        self.size, self.width = means.shape
        # With one covariance for all, the first column of T, the sum of the y·x, is sufficient.
        self._columns = 1 if (covariances == covariances[0]).all() else self.width + 1
        self._entries = np.tril_indices(self.width + 1, 0, self._columns)
        self.roots = _whitened_roots(means, covariances)
        self.inverse_roots = _lower_inverses(self.roots)
        self.matrix_size = (self.width + 1) ** 2

        rows, columns = self._entries
        identity = np.eye(self.width + 1)
        precisions = (self.inverse_roots.mT @ self.inverse_roots - identity)[:, rows, columns]
        self.natural = precisions * np.where(rows == columns, -0.5, -1.0)
        self.natural[:, 0] -= np.log(np.diagonal(self.roots, axis1=1, axis2=2)).sum(axis=1)
        self.expected = (self.roots @ self.roots.mT)[:, rows, columns]
        spread = np.linalg.norm(self.roots, axis=2).max(axis=0)
        self.term_size = float((abs(self.natural) @ (spread[rows] * spread[columns])).max())

    def divergences(self, truths: Ints) -> Floats:
        """KL(t ‖ g) of one sample, with a row for each t of `truths`."""
        table = self.expected[truths] @ self.natural.T
        own = np.arange(len(truths)), truths
        np.subtract(table[own][:, None], table, out=table)

        # Where that difference has cancelled, compute it again from the offsets.
        close = np.flatnonzero(table <= _CANCELLED * (1 + self.term_size))
        step = max(1, _BLOCK_VALUES // self.matrix_size)
        for start in range(0, len(close), step):
            rows, others = np.divmod(close[start : start + step], self.size)
            offsets = self.offsets(truths[rows], others, self._columns)
            stretch = np.diagonal(offsets, axis1=1, axis2=2)
            logs = (stretch - np.log1p(stretch)).sum(axis=1)
            table[rows, others] = np.einsum("kij,kij->k", offsets, offsets) / 2 + logs
        return table

    def offsets(self, firsts: Ints, seconds: Ints, columns: int | None = None) -> Floats:
        """M₂⁻¹M₁ − I for each pair, with no cancellation however close the two are."""
        roots = self.roots[:, :, :columns]
        return self.inverse_roots[seconds] @ (roots[firsts] - roots[seconds])

    def draw_noise(self, count: int, n_samples: float, rng: np.random.Generator) -> Floats:
        """(T − n·I)/√n for `count` data sets of n vectors (1, e), by Bartlett's decomposition."""
        n = min(n_samples, _NORMAL_N)
        side = self.width + 1
        rank = int(min(n, self._columns))
        factor = np.zeros((count, side, rank))
        rows, columns = np.tril_indices(side, -1, rank)
        factor[:, rows, columns] = rng.standard_normal((count, len(rows)))
        diagonal = np.arange(1, rank)
        factor[:, diagonal, diagonal] = np.sqrt(rng.chisquare(n - diagonal, (count, rank - 1)))
        factor[:, 0, 0] = np.sqrt(n)
        noise = factor @ np.ascontiguousarray(factor[:, : self._columns].mT)
        noise -= n * np.eye(side, self._columns)
        noise[:, 0, 0] = 0
        noise /= np.sqrt(n)
        return noise

    def fluctuations(self, truths: Ints, noise: Floats) -> Floats:
        """Return ξ, with a row for each data set, from that data set's truth and noise."""
        roots = self.roots[truths]
        corner = np.ascontiguousarray(roots[:, : self._columns, : self._columns].mT)
        rows, columns = self._entries
        return (roots @ noise @ corner)[:, rows, columns]


def _whitened_roots(means: Floats, covariances: Floats) -> Floats:
    """Return each member's M, in the coordinates in which the first member is N(0, I)."""
    try:
        factors = np.asarray(np.linalg.cholesky(covariances), dtype=np.float64)
    except np.linalg.LinAlgError:
        raise InputError(
            "networks: a member's covariance is singular to rounding; give its last layer more "
            "noise, or smaller weights"
        ) from None
    whiten = _lower_inverses(factors[:1])[0]
    roots = np.zeros((len(means), len(whiten) + 1, len(whiten) + 1))
    roots[:, 0, 0] = 1
    # A BLAS product would round each row differently, and equal members must stay equal.
    roots[:, 1:, 0] = np.einsum("ij,gj->gi", whiten, means - means[0])
    roots[:, 1:, 1:] = whiten @ factors
    return roots


def _lower_inverses(lower: Floats) -> Floats:
    """Invert a stack of lower triangular matrices by forward substitution, keeping exact zeros."""
    inverses = np.zeros_like(lower)
    for row in range(lower.shape[1]):
        inverses[:, row, :row] = -(lower[:, row, None, :row] @ inverses[:, :row, :row])[:, 0]
        inverses[:, row, row] = 1
        inverses[:, row] /= lower[:, row, row, None]
    return inverses
