"""The shrunk classifiers of every rank for one table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from learnbounds.concepts.fit.bottleneck import Fits, StandardSolutions, concept_rank
from learnbounds.concepts.fit.class_rows import ClassRows
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.concepts.fit.logistic import (
    FOLD_TOLERANCE,
    Bernoulli,
    Concepts,
    Head,
    Multinomial,
    Normal,
    Softmax,
    Stack,
    fit_head,
    fit_ranks,
    span,
)
from learnbounds.concepts.fit.tuning import Tuned, calibrated, nested, penalty_grid
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Floats, Ints

# Past this many values, single precision is worth its rounding.
_LARGE_DESIGN = 500_000
# Of a real concept's variance. A concept with no noise would outweigh every other.
_LEAST_VARIANCE = 1e-4


def orthogonal_design(values: Floats, intercept: bool) -> tuple[Floats, Floats, Floats]:
    """The intercept's column and the principal components, with their strengths and axes."""
    left, strengths, axes = principal_axes(values)
    return np.column_stack([np.full(len(values), intercept), left * strengths]), strengths, axes


class Classifiers:
    """Scores run over the class, then the concepts: binary, text, and standardised real ones."""

    def __init__(self, data: ClassRows, options: FitOptions) -> None:
        self.data, self.intercept, self.splits = data, options.intercept, data.splits
        x = data.x[:, data.used]
        self.shape = x.shape[1], len(data.classes) - 1, data.concepts.shape[1]
        self._input_centre, self._input_spreads = moments(x, options.intercept)
        x = (x - self._input_centre) / self._input_spreads
        # `exact` is the design in double precision.
        self.exact, self._strengths, self._axes = orthogonal_design(x, options.intercept)
        precision: Any = np.float32 if x.size > _LARGE_DESIGN else np.float64
        self.design: Floats = self.exact.astype(precision, copy=False)
        self.binary = np.asarray(np.isin(np.nan_to_num(data.concepts), (0, 1)).all(axis=0))
        centre, spreads = moments(data.concepts, options.intercept)
        self.centre, self.spreads = centre * ~self.binary, np.where(self.binary, 1, spreads)
        sizes = np.array([len(own) for own in data.positions], dtype=np.int64)
        owners, text = np.repeat(np.arange(len(sizes)), sizes), np.repeat(sizes > 1, sizes)
        kinds = [kind for kind in (self.binary & ~text, text, ~self.binary) if kind.any()]
        #: The table's position of each concept's score.
        self.order = np.argsort(text + 2 * ~self.binary, kind="stable")
        self.softmax = Softmax(data.codes, len(data.classes))
        grid = penalty_grid(self._strengths)
        if isinstance(options.ridge, float):
            grid = np.append(grid[grid > options.ridge], options.ridge)
        standard = ((data.concepts - self.centre) / self.spreads).astype(precision)
        heads = [concept_head(standard[:, k], self.binary[k].all(), owners[k]) for k in kinds]
        #: The class's head, then one for each kind of concept that there is.
        self.heads: list[Head] = [self.softmax, *heads]
        chosen = not isinstance(options.ridge, float)
        #: Each head's fits of full rank.
        self.nested = [nested(self.design, head, self.splits, grid, chosen) for head in self.heads]
        self.full = [fits.whole.weights for fits in self.nested]
        self._joint = self._weighed_heads([fits.whole for fits in self.nested])[0]

    def ranks(self, has_likelihood: bool) -> range:
        """The rank of the fit for each number of tacit units."""
        inputs, outputs, concepts = len(self._strengths), *self.shape[1:]
        if not has_likelihood:
            concepts = concept_rank(self._strengths[:, None] * np.hstack(self.full)[1:, outputs:])
        return range(min(concepts, inputs), min(concepts + outputs, inputs) + 1)

    def relation(self) -> tuple[Floats, Floats, Floats]:
        """The rows' principal components, their strengths and the classes' indicators."""
        indicators = self.softmax.basis.T[self.data.codes].astype(self.design.dtype)
        return self.design[:, 1:], self._strengths, indicators

    def held_out(self, ranks: range) -> Iterator[list[Floats]]:
        """For each rank, the weights fitted to all the rows, and then to each split's."""
        every, whole = np.ones(len(self.design), dtype=bool), [fits.whole for fits in self.nested]
        found = [self._ranks_on(every, whole, ranks, FOLD_TOLERANCE / 100)]
        for train, tuned in self._tuned_by_split():
            found.append(self._ranks_on(train, tuned, ranks, FOLD_TOLERANCE))
        return map(list, zip(*found, strict=True))

    def through_concepts(self) -> Floats:
        """The held-out class scores of a model that sees only the concepts' own fits."""
        weights = []
        for train, (own, *concepts) in self._tuned_by_split():
            basis = span(self.design, np.hstack([tuned.weights for tuned in concepts]))
            design, softmax = self.design[train], self.softmax.where(train)
            reduced = design @ basis.astype(design.dtype)
            found = fit_head(reduced, softmax, own.penalty, 1e-6, basis.T @ own.weights)
            weights.append(calibrated(design, softmax, basis @ found.weights, own))
        return self.splits.scores(self.design, weights)

    def guesses(self, scores: Floats) -> Ints:
        """The likeliest class under scores that start with the class's."""
        return np.asarray((scores[:, : self.softmax.width] @ self.softmax.basis).argmax(axis=1))

    def concept_scores(self, scores: Floats) -> Floats:
        """The concepts' part of all the heads' `scores`, in the table's order and units."""
        own = scores[:, self.softmax.width :][:, np.argsort(self.order)]
        return self.centre + self.spreads * own

    def for_inputs(self, weights: Floats) -> Floats:
        """Weights on the standardised inputs, from those on the design."""
        return np.vstack([weights[:1], self._axes.T @ weights[1:]])

    def fits(self, weights: list[Floats], fields: dict[str, Any]) -> Fits:
        classes, concepts = len(self.data.classes), self.shape[2]
        target_map = np.zeros((classes - 1 + concepts, classes + concepts))
        target_map[: classes - 1, :classes] = self.softmax.basis
        target_map[classes - 1 :, classes:] = np.diag(self.spreads)[self.order]
        standard = StandardSolutions(
            weights=[*map(self.for_inputs, weights)].__getitem__,
            strengths=self._strengths,
            axes=self._axes,
            input_spreads=self._input_spreads,
            target_centre=np.append(np.zeros(classes), self.centre),
            target_map=target_map,
        )
        return Fits(
            fields=fields,
            solutions=standard,
            used=self.data.used,
            input_centre=self._input_centre,
            target_spreads=np.append(np.ones(classes), self.spreads),
            n_samples=len(self.data.x),
            most=len(weights) - 1,
        )

    def joint_losses(self, scores: Floats) -> Floats:
        """Each row's loss in nats, for calibrated scores."""
        return Stack([self.softmax, *self._joint.heads[1:]]).evaluate(scores)[0].astype(np.float64)

    def _tuned_by_split(self) -> Iterator[tuple[Bools, list[Tuned]]]:
        """Each split's training rows, and each head's fit to them."""
        for split, train in enumerate(self.splits.train):
            yield train, [fits.by_split[split] for fits in self.nested]

    def _ranks_on(
        self, rows: Bools, tuned: list[Tuned], ranks: range, tolerance: float
    ) -> list[Floats]:
        """The calibrated weights of each rank on these rows, from each head's fit to them."""
        design, softmax = self.design[rows], self.softmax.where(rows)
        joint, penalties = self._weighed_heads(tuned)
        full = np.hstack([each.weights for each in tuned])
        found = fit_ranks(design, joint.where(rows), penalties, full, ranks, tolerance)
        return [calibrated(design, softmax, each.weights, tuned[0]) for each in found]

    def _weighed_heads(self, tuned: list[Tuned]) -> tuple[Stack, Floats]:
        """The heads and penalties of the joint fit, in which all losses are on the scale of nats.

        Multiplying a head's loss and its penalty alike leaves its fit of full rank as it is.
        """
        stretch, last = tuned[0].stretch or 1.0, tuned[-1]
        heads = [replace(self.softmax, share=stretch), *self.heads[1:]]
        penalties = [np.full(h.width, t.penalty) for h, t in zip(heads, tuned, strict=True)]
        penalties[0] *= stretch
        if isinstance(real := heads[-1], Normal) and last.variances is not None:
            variances = np.maximum(last.variances, _LEAST_VARIANCE)
            heads[-1], penalties[-1] = replace(real, variances=variances), penalties[-1] / variances
        return Stack(heads), np.concatenate(penalties)


def concept_head(values: Floats, binary: Any, owners: Ints) -> Concepts:
    """For concepts of one kind, whose columns have these `owners`. Real ones have unit noise."""
    parts = np.nan_to_num(values), (~np.isnan(values)).astype(values.dtype)
    if not binary:
        return Normal(*parts, np.ones(values.shape[1]))
    concepts, owners = np.unique(owners, return_inverse=True)
    return Bernoulli(*parts) if len(concepts) == len(owners) else Multinomial(*parts, owners)


def moments(values: Floats, intercept: bool) -> tuple[Floats, Floats]:
    centre = np.nanmean(values, axis=0) * intercept
    spreads = np.sqrt(np.nanmean((values - centre) ** 2, axis=0))
    constant = intercept & (np.nanmin(values, axis=0) == np.nanmax(values, axis=0))
    return centre, np.where(constant | (spreads == 0), 1, spreads)
