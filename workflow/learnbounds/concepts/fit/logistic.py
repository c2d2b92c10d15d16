"""The likelihoods of a class and of its concepts, and their penalised fits to a design.

A *head* is the likelihood of some targets as a function of their linear scores. The class and the
concepts are taken to be independent given the inputs, as in the paper, so their heads' losses add.
For concepts that the class determines, that is only a working model.

A design's first column is the intercept's, and its other columns are orthogonal.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag, helmert

from learnbounds.concepts.fit.descent import LossValue, PenalisedLoss, Solution
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.support.arrays import Bools, Floats, Ints

#: A rough fit is enough to compare penalties or ranks on held-out rows.
ROUGH_TOLERANCE = 1e-4
#: This is for a fit that other fits start from, or that a model is made from.
FINE_TOLERANCE = ROUGH_TOLERANCE / 100
#: This is for the fit of full rank to all the rows.
FINAL_TOLERANCE = 1e-9
#: Lower logs of probabilities are raised to this. Subnormal numbers would slow the products that
#: follow a hundredfold.
LEAST_LOG_PROBABILITY = -40
# These two keep a curvature positive, where every row is certain and where no row has a concept.
# A curvature only speeds up the search, so they change no minimum.
_CURVATURE_IF_CERTAIN = 1e-4
_CURVATURE_IF_UNKNOWN = 1e-7


class RowLosses(NamedTuple):
    """Each row's loss, and its gradient in that row's scores."""

    losses: Floats
    gradient: Floats

    @property
    def total(self) -> float:
        return float(self.losses.sum(dtype=np.float64))


class Head(ABC):
    """Minus the log-likelihood of some rows' targets. A head is a `Loss` for `PenalisedLoss`."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of scores that each row has."""

    @abstractmethod
    def where(self, rows: Bools) -> Self:
        """The head of these rows alone."""

    @abstractmethod
    def evaluate(self, scores: Floats) -> RowLosses: ...

    @abstractmethod
    def curvature(self, scores: Floats) -> Floats:
        """The mean Hessian of a row's loss."""

    def __call__(self, scores: Floats, parameters: Floats) -> LossValue:
        found = self.evaluate(scores)
        return LossValue(found.total, found.gradient)


@dataclass(frozen=True)
class SoftmaxHead(Head):
    """The head of a class. `codes` holds each row's class, and `weight` multiplies the loss.

    K classes have K − 1 scores, in an orthonormal `basis` of the logits that sum to 0.
    """

    codes: NDArray[np.intp]
    classes: int
    weight: float = 1.0

    @property
    def width(self) -> int:
        return self.classes - 1

    @cached_property
    def basis(self) -> Floats:
        return np.array(helmert(self.classes))

    @property
    def indicators(self) -> Floats:
        """Each row's indicators of the classes, in the `basis`."""
        return self.basis.T[self.codes]

    def where(self, rows: Bools) -> Self:
        return replace(self, codes=self.codes[rows])

    def log_probabilities(self, scores: Floats) -> Floats:
        """The result runs by class and then by row, since sums over a short last axis are slow."""
        logits = self.basis.T.astype(scores.dtype) @ scores.T
        logits -= logits.max(axis=0)
        return logits - np.log(np.exp(logits).sum(axis=0))

    def evaluate(self, scores: Floats) -> RowLosses:
        logs = self.log_probabilities(scores)
        true_class = (self.codes, np.arange(len(scores)))
        residuals = np.exp(np.maximum(logs, LEAST_LOG_PROBABILITY))
        residuals[true_class] -= 1
        gradient = residuals.T @ (self.weight * self.basis.T).astype(scores.dtype)
        return RowLosses(-self.weight * logs[true_class], gradient)

    def curvature(self, scores: Floats) -> Floats:
        p = np.exp(self.log_probabilities(scores).astype(np.float64))
        hessian = np.diag(p.mean(axis=1)) - p @ p.T / len(scores)
        hessian += _CURVATURE_IF_CERTAIN * np.eye(self.classes) / self.classes
        return self.weight * self.basis @ hessian @ self.basis.T


@dataclass(frozen=True)
class ConceptHead(Head):
    """The head of some concepts, which any row may lack.

    `row_weights` has the shape of `values`. It is 1.0 where a value is known, and both are 0.0
    where it is not.
    """

    values: Floats
    row_weights: Floats

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def where(self, rows: Bools) -> Self:
        return replace(self, values=self.values[rows], row_weights=self.row_weights[rows])

    def means(self, scores: Floats) -> Floats:
        """The concepts' expected values."""
        return scores

    def residuals(self, scores: Floats) -> Floats:
        return (self.means(scores) - self.values) * self.row_weights

    def squared_errors(self, scores: Floats) -> Floats:
        """Each concept's mean squared error, on the rows that have it."""
        n_known = np.maximum(self.row_weights.sum(axis=0), 1)
        return (self.residuals(scores) ** 2).sum(axis=0, dtype=np.float64) / n_known


class BernoulliHead(ConceptHead):
    """The head of concepts that are 0 or 1, whose scores are log-odds."""

    def means(self, scores: Floats) -> Floats:
        return (1 + np.tanh(scores / 2)) / 2

    def evaluate(self, scores: Floats) -> RowLosses:
        log_lesser_odds = np.maximum(-np.abs(scores), LEAST_LOG_PROBABILITY)
        softplus = np.maximum(scores, 0) + np.log(1 + np.exp(log_lesser_odds))
        losses = np.einsum("ij,ij->i", softplus - self.values * scores, self.row_weights)
        return RowLosses(losses, self.residuals(scores))

    def curvature(self, scores: Floats) -> Floats:
        p = self.means(scores)
        variances = (p * (1 - p) + _CURVATURE_IF_CERTAIN) * self.row_weights
        return np.diag(np.mean(variances, axis=0) + _CURVATURE_IF_UNKNOWN)


@dataclass(frozen=True)
class MultinomialHead(ConceptHead):
    """The head of text concepts, each of which is a softmax of its levels.

    A concept's first level has the score 0, and no column here. `concept_of_column` numbers the
    concept of each other level, from 0 up.
    """

    concept_of_column: Ints

    def means(self, scores: Floats) -> Floats:
        return np.exp(np.maximum(scores - self._log_normalisers(scores), LEAST_LOG_PROBABILITY))

    def evaluate(self, scores: Floats) -> RowLosses:
        # A concept's normaliser counts once, so its columns share it.
        n_columns = np.bincount(self.concept_of_column)[self.concept_of_column]
        shares = self._log_normalisers(scores) / n_columns
        losses = np.einsum("ij,ij->i", shares - self.values * scores, self.row_weights)
        return RowLosses(losses, self.residuals(scores))

    def curvature(self, scores: Floats) -> Floats:
        p = self.means(scores).astype(np.float64) * self.row_weights
        same_concept = self.concept_of_column[:, None] == self.concept_of_column
        products = np.where(same_concept, p.T @ p / len(p), 0)
        diagonal = np.mean(p + _CURVATURE_IF_CERTAIN * self.row_weights, axis=0)
        return np.diag(diagonal + _CURVATURE_IF_UNKNOWN) - products

    def _log_normalisers(self, scores: Floats) -> Floats:
        _, starts = np.unique(self.concept_of_column, return_index=True)
        by_concept = np.logaddexp(0, np.logaddexp.reduceat(scores, starts, axis=1))
        return by_concept[:, self.concept_of_column]


@dataclass(frozen=True)
class GaussianHead(ConceptHead):
    """The head of real concepts, which have independent noise of these `variances`.

    If `variances` is None, they are those that fit the scores best.
    """

    variances: Floats | None = None

    def evaluate(self, scores: Floats) -> RowLosses:
        residuals = self.residuals(scores)
        variances = self._variances(scores)
        gradient = residuals / variances.astype(scores.dtype)
        losses = np.einsum("ij,ij->i", gradient, residuals) / 2
        if self.variances is None:
            losses += self.row_weights @ np.log(2 * math.pi * variances) / 2
        return RowLosses(losses, gradient)

    def curvature(self, scores: Floats) -> Floats:
        known_shares = self.row_weights.mean(axis=0) + _CURVATURE_IF_UNKNOWN
        return np.diag(known_shares / self._variances(scores))

    def _variances(self, scores: Floats) -> Floats:
        if self.variances is None:
            return self.squared_errors(scores) + 1e-30
        return self.variances


@dataclass(frozen=True)
class JointHead(Head):
    """Independent heads, whose scores stand side by side."""

    heads: list[Head]

    @property
    def width(self) -> int:
        return sum(head.width for head in self.heads)

    def where(self, rows: Bools) -> Self:
        return replace(self, heads=[head.where(rows) for head in self.heads])

    def split(self, scores: Floats) -> list[tuple[Head, Floats]]:
        """Each head with its own columns of the scores."""
        ends = np.cumsum([head.width for head in self.heads])[:-1]
        parts = map(np.ascontiguousarray, np.split(scores, ends, axis=1))
        return list(zip(self.heads, parts, strict=True))

    def evaluate(self, scores: Floats) -> RowLosses:
        by_head = [head.evaluate(part) for head, part in self.split(scores)]
        return RowLosses(
            losses=np.sum([each.losses for each in by_head], axis=0),
            gradient=np.hstack([each.gradient for each in by_head]),
        )

    def curvature(self, scores: Floats) -> Floats:
        return np.array(block_diag(*(head.curvature(part) for head, part in self.split(scores))))


def concept_head(values: Floats, is_binary: bool, concept_of_column: Ints) -> ConceptHead:
    """The head of concepts of one kind, with NaN where unknown. Real ones get unit noise."""
    row_weights = (~np.isnan(values)).astype(values.dtype)
    values = np.nan_to_num(values)
    if not is_binary:
        return GaussianHead(values, row_weights, variances=np.ones(values.shape[1]))
    concepts, renumbered = np.unique(concept_of_column, return_inverse=True)
    if len(concepts) == len(concept_of_column):
        return BernoulliHead(values, row_weights)
    return MultinomialHead(values, row_weights, renumbered)


def fit_head(
    design: Floats,
    head: Head,
    penalties: Floats | float,
    tolerance: float,
    start: Floats | None = None,
    rank: int | None = None,
) -> Solution:
    """Minimise the head's penalised loss. See `PenalisedLoss.minimise`."""
    if start is None:
        start = np.zeros((design.shape[1], head.width))
    curvature = head.curvature(design @ start.astype(design.dtype))
    objective = PenalisedLoss(design, head, curvature, np.broadcast_to(penalties, head.width))
    return objective.minimise(Solution(start), tolerance, rank)


def spanning_basis(design: Floats, weights: Floats) -> Floats:
    """Orthonormal columns that span the intercept and `weights`, and keep `design` orthogonal."""
    slopes = weights[1:] / (np.linalg.norm(weights[1:], axis=0) + 1e-300)
    directions = principal_axes(slopes).left
    squared_norms = np.einsum("ij,ij->j", design[:, 1:], design[:, 1:], dtype=np.float64)
    rotation = np.linalg.eigh(directions.T * squared_norms @ directions).eigenvectors
    basis = np.eye(len(weights), 1 + directions.shape[1])
    basis[1:, 1:] = directions @ rotation
    return basis


def fit_ranks(
    design: Floats, head: Head, penalties: Floats, full: Floats, ranks: range, tolerance: float
) -> list[Solution]:
    """The best weights of each rank, found from the full-rank weights `full` downwards.

    A penalised fit looks only in the span of `full`. That loses nothing for a quadratic loss with
    one penalty, and saves most of the time when the inputs are many.
    """
    basis = spanning_basis(design, full) if penalties.any() else np.eye(len(full))
    reduced_design = design @ basis.astype(design.dtype)
    weights = basis.T @ full
    solutions = []
    for rank in reversed(ranks):
        found = fit_head(reduced_design, head, penalties, tolerance, weights, rank)
        weights = found.weights
        solutions.append(found._replace(weights=basis @ weights))
    return solutions[::-1]
