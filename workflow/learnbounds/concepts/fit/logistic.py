"""The likelihoods of a class and of its concepts, and their penalised fits to a design.

A design's first column is the intercept's, and its others are orthogonal.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, helmert

from learnbounds.concepts.fit.descent import Objective, Solution
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.support.arrays import Bools, Floats, Ints

FOLD_TOLERANCE, FINAL_TOLERANCE = 1e-4, 1e-9


class Head(ABC):
    """Calling a head gives the loss that `Objective` asks for: minus the log-likelihood."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @abstractmethod
    def where(self, rows: Bools) -> Self: ...

    @abstractmethod
    def evaluate(self, scores: Floats) -> tuple[Floats, Floats]:
        """Each row's loss, and its gradient in the scores."""

    @abstractmethod
    def curvature(self, scores: Floats) -> Floats:
        """The mean Hessian of a row's loss."""

    def __call__(self, scores: Floats, others: Floats) -> tuple[float, Floats, Floats]:
        losses, gradient = self.evaluate(scores)
        return float(losses.sum(dtype=np.float64)), gradient, others


@dataclass(frozen=True)
class Softmax(Head):
    """K classes have K − 1 scores, in an orthonormal basis of the logits that sum to 0.

    `share` multiplies the loss.
    """

    codes: NDArray[np.intp]
    classes: int
    share: float = 1.0

    @property
    def width(self) -> int:
        return self.classes - 1

    @cached_property
    def basis(self) -> Floats:
        return np.array(helmert(self.classes))

    def where(self, rows: Bools) -> Self:
        return replace(self, codes=self.codes[rows])

    def log_probabilities(self, scores: Floats) -> Floats:
        """By class and then row, since sums over a short last axis are slow."""
        logits = self.basis.T.astype(scores.dtype) @ scores.T
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def evaluate(self, scores: Floats) -> tuple[Floats, Floats]:
        logs, own = self.log_probabilities(scores), (self.codes, np.arange(len(scores)))
        # Subnormal numbers would slow the products that follow a hundredfold.
        surplus = np.exp(np.maximum(logs, -40))
        surplus[own] -= 1
        return -self.share * logs[own], surplus.T @ (self.share * self.basis.T).astype(scores.dtype)

    def curvature(self, scores: Floats) -> Floats:
        p = np.exp(self.log_probabilities(scores).astype(np.float64))
        hessian = np.diag(p.mean(axis=1)) - p @ p.T / len(scores)
        hessian += 1e-4 * np.eye(self.classes) / self.classes
        return self.share * self.basis @ hessian @ self.basis.T


@dataclass(frozen=True)
class Concepts(Head):
    """`values` is 0 where `known` is."""

    values: Floats
    known: Floats

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def where(self, rows: Bools) -> Self:
        return replace(self, values=self.values[rows], known=self.known[rows])

    def means(self, scores: Floats) -> Floats:
        return scores

    def squared_errors(self, scores: Floats) -> Floats:
        """Each concept's mean squared error, on the rows that have it."""
        squares = (self.means(scores) - self.values) ** 2 * self.known
        return squares.sum(axis=0, dtype=np.float64) / np.maximum(self.known.sum(axis=0), 1)


class Bernoulli(Concepts):
    def means(self, scores: Floats) -> Floats:
        return (1 + np.tanh(scores / 2)) / 2

    def evaluate(self, scores: Floats) -> tuple[Floats, Floats]:
        softplus = np.maximum(scores, 0) + np.log(1 + np.exp(-np.minimum(np.abs(scores), 40)))
        losses = np.einsum("ij,ij->i", softplus - self.values * scores, self.known)
        return losses, (self.means(scores) - self.values) * self.known

    def curvature(self, scores: Floats) -> Floats:
        p = self.means(scores)
        return np.diag(np.mean((p * (1 - p) + 1e-4) * self.known, axis=0) + 1e-7)


@dataclass(frozen=True)
class Multinomial(Concepts):
    """Text concepts, each a softmax of its first level, whose score is 0, and the levels here.

    `owners` numbers each level's concept, from 0 up.
    """

    owners: Ints

    def means(self, scores: Floats) -> Floats:
        return np.exp(np.maximum(scores - self._normalisers(scores), -40))

    def evaluate(self, scores: Floats) -> tuple[Floats, Floats]:
        shares = self._normalisers(scores) / np.bincount(self.owners)[self.owners]
        losses = np.einsum("ij,ij->i", shares - self.values * scores, self.known)
        return losses, (self.means(scores) - self.values) * self.known

    def curvature(self, scores: Floats) -> Floats:
        p = self.means(scores).astype(np.float64) * self.known
        products = p.T @ p / len(p) * (self.owners[:, None] == self.owners)
        return np.diag(np.mean(p + 1e-4 * self.known, axis=0) + 1e-7) - products

    def _normalisers(self, scores: Floats) -> Floats:
        starts = np.unique(self.owners, return_index=True)[1]
        return np.logaddexp(0, np.logaddexp.reduceat(scores, starts, axis=1))[:, self.owners]


@dataclass(frozen=True)
class Normal(Concepts):
    """Independent noise of these `variances`, or with None of those that fit the scores best."""

    variances: Floats | None = None

    def evaluate(self, scores: Floats) -> tuple[Floats, Floats]:
        residuals, variances = (scores - self.values) * self.known, self._variances(scores)
        pulls = residuals / variances.astype(scores.dtype)
        losses = np.einsum("ij,ij->i", pulls, residuals) / 2
        if self.variances is None:
            losses += self.known @ np.log(2 * math.pi * variances) / 2
        return losses, pulls

    def curvature(self, scores: Floats) -> Floats:
        return np.diag((self.known.mean(axis=0) + 1e-7) / self._variances(scores))

    def _variances(self, scores: Floats) -> Floats:
        return self.squared_errors(scores) + 1e-30 if self.variances is None else self.variances


@dataclass(frozen=True)
class Stack(Head):
    """Independent heads, side by side."""

    heads: list[Head]

    @property
    def width(self) -> int:
        return sum(head.width for head in self.heads)

    def where(self, rows: Bools) -> Self:
        return replace(self, heads=[head.where(rows) for head in self.heads])

    def split(self, scores: Floats) -> list[tuple[Head, Floats]]:
        ends = np.cumsum([head.width for head in self.heads])[:-1]
        parts = map(np.ascontiguousarray, np.split(scores, ends, axis=1))
        return list(zip(self.heads, parts, strict=True))

    def evaluate(self, scores: Floats) -> tuple[Floats, Floats]:
        losses, gradients = zip(*(h.evaluate(part) for h, part in self.split(scores)), strict=True)
        return np.sum(losses, axis=0), np.hstack(gradients)

    def curvature(self, scores: Floats) -> Floats:
        return np.array(block_diag(*(head.curvature(part) for head, part in self.split(scores))))


def fit_head(
    design: Floats,
    head: Head,
    penalties: Floats | float,
    tolerance: float,
    start: Floats | None = None,
    rank: int | None = None,
) -> Solution:
    if start is None:
        start = np.zeros((design.shape[1], head.width))
    curvature = head.curvature(design @ start.astype(design.dtype))
    objective = Objective(design, head, curvature, np.broadcast_to(penalties, head.width))
    return objective.minimise(Solution(start), tolerance, rank)


def span(design: Floats, weights: Floats) -> Floats:
    """Orthonormal columns that span the intercept and `weights`, and keep `design` orthogonal."""
    slopes = weights[1:] / (np.linalg.norm(weights[1:], axis=0) + 1e-300)
    basis = principal_axes(slopes)[0]
    energies = np.einsum("ij,ij->j", design[:, 1:], design[:, 1:], dtype=np.float64)
    whole = np.eye(len(weights), 1 + basis.shape[1])
    whole[1:, 1:] = basis @ np.linalg.eigh(basis.T * energies @ basis)[1]
    return whole


def fit_ranks(
    design: Floats, head: Head, penalties: Floats, full: Floats, ranks: range, tolerance: float
) -> list[Solution]:
    """The best weights of each rank, found from the full-rank weights `full` downwards.

    A penalised fit looks only in the span of `full`. That loses nothing for a quadratic loss with
    one penalty, and saves most of the time when the inputs are many.
    """
    basis = span(design, full) if penalties.any() else np.eye(len(full))
    reduced, weights = design @ basis.astype(design.dtype), basis.T @ full
    solutions = []
    for rank in reversed(ranks):
        found = fit_head(reduced, head, penalties, tolerance, weights, rank)
        weights = found.weights
        solutions.append(found._replace(weights=basis @ weights))
    return solutions[::-1]
