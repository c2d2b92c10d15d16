"""The shrunk classifiers of every rank for one table.

The class, and each kind of concept, is first fitted at full rank with a penalty of its own. The
lower ranks are then fitted jointly, within the span of those fits. Their logits are scaled up until
the training rows are calibrated, at most to the size of the full fit's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from learnbounds.concepts.fit.bottleneck import (
    FitWidths,
    ModelFactory,
    StandardisedFits,
    by_tacit_dim,
    concept_rank,
)
from learnbounds.concepts.fit.choice_inputs import RelationSample
from learnbounds.concepts.fit.class_rows import ClassRows
from learnbounds.concepts.fit.linear import principal_axes
from learnbounds.concepts.fit.logistic import (
    FINE_TOLERANCE,
    ROUGH_TOLERANCE,
    GaussianHead,
    Head,
    JointHead,
    SoftmaxHead,
    concept_head,
    fit_head,
    fit_ranks,
    spanning_basis,
)
from learnbounds.concepts.fit.tuning import TunedFit, calibrated, nested_fits, penalty_grid
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Floats, Ints

# Past this many values, single precision is worth its rounding.
_LARGE_DESIGN = 500_000
# As a share of a real concept's variance. A concept with no noise would outweigh every other.
_LEAST_VARIANCE = 1e-4


class OrthogonalDesign(NamedTuple):
    """`matrix` has the intercept's column, and then the principal components of some values."""

    matrix: Floats
    singular_values: Floats
    axes: Floats


def orthogonal_design(values: Floats, intercept: bool) -> OrthogonalDesign:
    left, singular_values, axes = principal_axes(values)
    ones = np.ones(len(values)) if intercept else np.zeros(len(values))
    return OrthogonalDesign(np.column_stack([ones, left * singular_values]), singular_values, axes)


def centre_and_spreads(values: Floats, intercept: bool) -> tuple[Floats, Floats]:
    """What standardises each column, ignoring NaN. A column with no spread is given 1."""
    centre = np.nanmean(values, axis=0) if intercept else np.zeros(values.shape[1])
    spreads = np.sqrt(np.nanmean((values - centre) ** 2, axis=0))
    has_no_spread = spreads == 0
    if intercept:  # Rounding can leave a constant column a little off its mean.
        has_no_spread |= np.nanmin(values, axis=0) == np.nanmax(values, axis=0)
    return centre, np.where(has_no_spread, 1, spreads)


class RankWeights(NamedTuple):
    """One rank's calibrated weights, fitted to the `whole` table and to each split."""

    whole: Floats
    by_split: list[Floats]


class Classifiers:
    """Fits a table of classes.

    Scores and weights have the class's columns first. Those of the concepts follow kind by kind:
    binary, then text, and then real ones, which are standardised.
    """

    def __init__(self, data: ClassRows, options: FitOptions) -> None:
        self.data = data
        self.intercept = options.intercept
        self.splits = data.splits
        x = data.x[:, data.used]
        self.widths = FitWidths(x.shape[1], len(data.classes) - 1, data.concepts.shape[1])

        self._input_centre, self._input_spreads = centre_and_spreads(x, self.intercept)
        x = (x - self._input_centre) / self._input_spreads
        self.exact_design, self._singular_values, self._axes = orthogonal_design(x, self.intercept)
        precision: Any = np.float32 if x.size > _LARGE_DESIGN else np.float64
        self.design: Floats = self.exact_design.astype(precision, copy=False)

        self.binary = np.asarray(np.isin(np.nan_to_num(data.concepts), (0, 1)).all(axis=0))
        centre, spreads = centre_and_spreads(data.concepts, self.intercept)
        self.concept_centre = np.where(self.binary, 0, centre)
        self.concept_spreads = np.where(self.binary, 1, spreads)

        self.softmax = SoftmaxHead(data.codes, len(data.classes))
        concept_heads, order = self._concept_heads()
        #: The class's head, and then one for each kind of concept that there is.
        self.heads: list[Head] = [self.softmax, *concept_heads]
        #: For each column of the concepts' scores, the position of its concept in the table.
        self.concept_order = order

        grid = penalty_grid(self._singular_values)
        if isinstance(options.ridge, float):
            grid = np.append(grid[grid > options.ridge], options.ridge)
        tune = not isinstance(options.ridge, float)
        #: Each head's fits of full rank.
        self.head_fits = [nested_fits(self.design, h, self.splits, grid, tune) for h in self.heads]
        self.class_fits = self.head_fits[0]
        self._whole_fits = [fits.whole for fits in self.head_fits]
        #: Each head's weights of full rank on all the rows.
        self.full_weights = [fit.weights for fit in self._whole_fits]

    def ranks(self, has_likelihood: bool) -> range:
        """The rank of the fit for each number of tacit units.

        Where the likelihood has no maximum, fitted concepts may repeat each other. Only the
        directions that they span then count.
        """
        widths = self.widths._replace(inputs=len(self._singular_values))
        if has_likelihood:
            return widths.ranks
        concept_weights = np.hstack(self.full_weights)[1:, widths.outputs :]
        concepts = concept_rank(self._singular_values[:, None] * concept_weights)
        return widths._replace(concepts=concepts).ranks

    def relation_sample(self) -> RelationSample:
        indicators = self.softmax.indicators.astype(self.design.dtype)
        return RelationSample(self.design[:, 1:], self._singular_values, indicators)

    def fit_ranks(self, ranks: range) -> list[RankWeights]:
        all_rows = np.ones(len(self.design), dtype=bool)
        whole = self._fit_ranks_on(all_rows, self._whole_fits, ranks, FINE_TOLERANCE)
        by_split = [
            self._fit_ranks_on(train, fits, ranks, ROUGH_TOLERANCE)
            for train, fits in self._fits_by_split()
        ]
        return [
            RankWeights(whole[tacit], [weights[tacit] for weights in by_split])
            for tacit in range(len(ranks))
        ]

    def sequential_scores(self) -> Floats:
        """The held-out class scores of a model that sees only the concepts' own fits."""
        weights = []
        for train, (class_fit, *concept_fits) in self._fits_by_split():
            basis = spanning_basis(self.design, np.hstack([fit.weights for fit in concept_fits]))
            design = self.design[train]
            softmax = self.softmax.where(train)
            reduced_design = design @ basis.astype(design.dtype)
            start = basis.T @ class_fit.weights
            found = fit_head(reduced_design, softmax, class_fit.penalty, FINE_TOLERANCE, start)
            weights.append(calibrated(design, softmax, basis @ found.weights, class_fit))
        return self.splits.scores(self.design, weights)

    def class_logits(self, scores: Floats) -> Floats:
        """Each row's logits of the classes, from scores that start with the class's."""
        return scores[:, : self.softmax.width] @ self.softmax.basis

    def predicted_classes(self, scores: Floats) -> Ints:
        return np.asarray(self.class_logits(scores).argmax(axis=1))

    def concept_scores(self, scores: Floats) -> Floats:
        """The concepts' part of all the heads' `scores`, in the table's order and units."""
        standardised = scores[:, self.softmax.width :][:, np.argsort(self.concept_order)]
        return self.concept_centre + self.concept_spreads * standardised

    def joint_losses(self, scores: Floats) -> Floats:
        """Each row's loss in nats, over the class and the concepts, for calibrated scores."""
        weighted, _ = self._joint_head(self._whole_fits)
        head = JointHead([self.softmax, *weighted.heads[1:]])
        return head.evaluate(scores).losses.astype(np.float64)

    def on_inputs(self, weights: Floats) -> Floats:
        """Weights on the standardised inputs, from those on the design."""
        return np.vstack([weights[:1], self._axes.T @ weights[1:]])

    def factory(self, weights: list[Floats], model_fields: dict[str, Any]) -> ModelFactory:
        """The models that have these `weights`, which run by number of tacit units."""
        classes = len(self.data.classes)
        concepts = self.widths.concepts
        target_map = np.zeros((classes - 1 + concepts, classes + concepts))
        target_map[: classes - 1, :classes] = self.softmax.basis
        target_map[classes - 1 :, classes:] = np.diag(self.concept_spreads)[self.concept_order]
        fits = StandardisedFits(
            weights=by_tacit_dim([self.on_inputs(each) for each in weights]),
            singular_values=self._singular_values,
            axes=self._axes,
            input_spreads=self._input_spreads,
            target_centre=np.append(np.zeros(classes), self.concept_centre),
            target_map=target_map,
        )
        return ModelFactory(
            model_fields=model_fields,
            fits=fits,
            used=self.data.used,
            input_centre=self._input_centre,
            target_spreads=np.append(np.ones(classes), self.concept_spreads),
            n_samples=len(self.data.x),
            most_tacit=len(weights) - 1,
        )

    def _concept_heads(self) -> tuple[list[Head], Ints]:
        """A head for each kind of concept that there is, and the order of their columns."""
        sizes = np.array([len(columns) for columns in self.data.positions], dtype=np.int64)
        concept_of_column = np.repeat(np.arange(len(sizes)), sizes)
        is_text = np.repeat(sizes > 1, sizes)
        kinds = [self.binary & ~is_text, is_text, ~self.binary]
        standardised = (self.data.concepts - self.concept_centre) / self.concept_spreads
        standardised = standardised.astype(self.design.dtype)
        heads: list[Head] = []
        for kind in kinds:
            if kind.any():
                is_binary = bool(self.binary[kind].all())
                heads.append(
                    concept_head(standardised[:, kind], is_binary, concept_of_column[kind])
                )
        return heads, np.concatenate([np.flatnonzero(kind) for kind in kinds])

    def _fits_by_split(self) -> Iterator[tuple[Bools, list[TunedFit]]]:
        """Each split's training rows, and each head's fit to them."""
        for split, train in enumerate(self.splits.train):
            yield train, [fits.by_split[split] for fits in self.head_fits]

    def _fit_ranks_on(
        self, rows: Bools, fits: list[TunedFit], ranks: range, tolerance: float
    ) -> list[Floats]:
        """The calibrated weights of each rank on these rows, from each head's fit to them."""
        design = self.design[rows]
        joint, penalties = self._joint_head(fits)
        full = np.hstack([fit.weights for fit in fits])
        solutions = fit_ranks(design, joint.where(rows), penalties, full, ranks, tolerance)
        softmax = self.softmax.where(rows)
        class_fit = fits[0]
        return [calibrated(design, softmax, each.weights, class_fit) for each in solutions]

    def _joint_head(self, fits: list[TunedFit]) -> tuple[JointHead, Floats]:
        """The head and penalties of the joint fit, in which all losses are on the scale of nats.

        Multiplying a head's loss and its penalty alike leaves its fit of full rank as it is.
        """
        heads = []
        penalties = []
        for head, fit in zip(self.heads, fits, strict=True):
            penalty = np.full(head.width, fit.penalty)
            if isinstance(head, SoftmaxHead) and fit.scale:
                head = replace(head, weight=fit.scale)
                penalty *= fit.scale
            elif isinstance(head, GaussianHead) and fit.variances is not None:
                variances = np.maximum(fit.variances, _LEAST_VARIANCE)
                head = replace(head, variances=variances)
                penalty /= variances
            heads.append(head)
            penalties.append(penalty)
        return JointHead(heads), np.concatenate(penalties)
