"""Finds the maximum of a head's likelihood, or shows that it has none.

There is no maximum if the inputs separate a class or a binary concept, even partly.
"""

import numpy as np

from learnbounds.concepts.fit.logistic import (
    FINE_TOLERANCE,
    ConceptHead,
    GaussianHead,
    Head,
    MultinomialHead,
    SoftmaxHead,
    fit_head,
)
from learnbounds.support.arrays import Floats, Ints

# The test for separation needs scores that are very near the best.
_TOLERANCE = 1e-13
# The Hessian is summed over blocks of this many rows, to limit the memory.
_BLOCK_ROWS = 2000
# A Hessian with an eigenvalue below this is flat in some direction, and so has no one maximum.
_LEAST_CURVATURE = 1e-11
# A Newton step that spreads each row's logits by less than 1 proves that a maximum exists. Half of
# that leaves room for rounding.
_LARGEST_STEP = 0.5
# A standardised concept with a smaller squared error is fitted exactly, with unbounded likelihood.
_LEAST_NOISE = 1e-10


def maximum_likelihood(design: Floats, head: Head, start: Floats) -> Floats | None:
    """The maximum-likelihood weights of full rank, or None if the likelihood has no maximum."""
    weights = fit_head(design, head, 0, FINE_TOLERANCE, start).weights
    # If every loss is below log 2, every row is classed right, so the classes are separated.
    if isinstance(head, SoftmaxHead) and head.evaluate(design @ weights).losses.max() < np.log(2):
        return None
    weights = fit_head(design, head, 0, _TOLERANCE, weights).weights
    scores = design @ weights
    design = design[:, design.any(axis=0)]  # Without an intercept, its column is 0.
    design = design / np.linalg.norm(design, axis=0)
    if isinstance(head, SoftmaxHead):
        return weights if _classes_overlap(design, head, scores) else None
    assert isinstance(head, ConceptHead)
    concepts = np.arange(head.width)
    if isinstance(head, MultinomialHead):
        concepts = head.concept_of_column
    for concept in np.unique(concepts):
        if not _concept_has_maximum(design, head, scores, np.flatnonzero(concepts == concept)):
            return None
    return weights


def _concept_has_maximum(design: Floats, head: ConceptHead, scores: Floats, columns: Ints) -> bool:
    first = columns[0]
    rows = head.row_weights[:, first] > 0
    if isinstance(head, GaussianHead):
        has_spare_rows = rows.sum() > design.shape[1]
        return bool(has_spare_rows and head.squared_errors(scores)[first] > _LEAST_NOISE)
    # The scores are logits against the first level, or against 0 for a binary concept.
    codes = head.values[np.ix_(rows, columns)] @ np.arange(1, len(columns) + 1)
    levels = SoftmaxHead(codes.astype(np.intp), classes=len(columns) + 1)
    level_scores = scores[np.ix_(rows, columns)] @ levels.basis.T[1:]
    return _classes_overlap(design[rows], levels, level_scores)


def _classes_overlap(design: Floats, head: SoftmaxHead, scores: Floats) -> bool:
    """Whether no hyperplane separates the classes, even partly, given nearly the best scores.

    A maximum exists if and only if some strictly positive probabilities solve the score equations
    (Albert and Anderson 1984). If a Newton step moves the logits by δ, then p·(1 + δ − pᵀδ) solves
    them exactly, so it is enough that the step is small.
    """
    hessian = _hessian(design, head, scores)
    if np.linalg.eigvalsh(hessian)[0] < _LEAST_CURVATURE:
        return False
    gradient = design.T @ head.evaluate(scores).gradient
    step = np.linalg.solve(hessian, gradient.ravel()).reshape(gradient.shape)
    return bool(np.ptp(design @ step @ head.basis, axis=1).max() < _LARGEST_STEP)


def _hessian(design: Floats, head: SoftmaxHead, scores: Floats) -> Floats:
    """The Hessian in all the weights, which is the sum over rows of xxᵀ ⊗ (diag p − ppᵀ)."""
    size = design.shape[1] * head.width
    p = np.exp(head.log_probabilities(scores)).T
    hessian = np.zeros((size, size))
    for of_class, direction in zip(p.T, head.basis.T, strict=True):
        hessian += np.kron(design.T * of_class @ design, np.outer(direction, direction))
    for start in range(0, len(design), _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        products = design[rows, :, None] * (p[rows] @ head.basis.T)[:, None]
        products = products.reshape(-1, size)
        hessian -= products.T @ products
    return hessian
