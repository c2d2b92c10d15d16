"""A regression's and a classifier's cross-validation, as the concept report asks for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from learnbounds.concepts.fit.classifiers import Classifiers, moments, orthogonal_design
from learnbounds.concepts.fit.interventions import Interventions
from learnbounds.concepts.fit.linear import RidgePath, untuned_penalty
from learnbounds.concepts.fit.model import ConceptLaws, FittedModel, concept_means
from learnbounds.concepts.fit.regressions import Regressions
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.fit.table import fitted_positions
from learnbounds.concepts.fit.tuning import calibrated, nested, penalty_grid
from learnbounds.concepts.report.concept_report import Bottlenecks
from learnbounds.support.arrays import Bools, Floats, Ints

# A classifier orders its concepts on this many rows, or on fewer to hold this much evidence.
_ORDERING_ROWS, _ORDERING_VALUES = 2000, 20_000_000


@dataclass(frozen=True)
class _Residuals:
    """A regression's standardised residuals, and the concepts' rows of their covariance.

    Knowing a concept takes out of both what its own residual explains.
    """

    values: Floats
    covariance: Floats
    positions: list[Ints]
    variances: Floats  # Of the outputs.
    loss: float = 0.0

    def knowing(self, concept: int) -> Self:
        values, covariance, loss, m = self.values, self.covariance, self.loss, len(self.variances)
        for own in self.positions[concept]:
            variance = covariance[own, m + own]
            slopes = covariance[own] / (variance if variance > 1e-20 else np.inf)
            values = values - np.outer(values[:, m + own], slopes)
            covariance = covariance - np.outer(covariance[:, m + own], slopes)
            loss -= variance * slopes[:m] ** 2 @ self.variances
        return replace(self, values=values, covariance=covariance, loss=loss)

    @property
    def errors(self) -> Floats:
        return self.values[:, : len(self.variances)] ** 2 @ self.variances / len(self.variances)


class HeldOutOutputs:
    """`weights` gives each split's for a number of tacit units. `penalties` are of full rank."""

    measure = "mean squared error"

    def __init__(
        self,
        regressions: Regressions,
        model: FittedModel,
        weights: Callable[[int], list[Floats]],
        penalties: Floats,
    ) -> None:
        self._validation = validation = regressions.validation
        self._positions = positions = fitted_positions(model.concept_columns)
        self._has_levels = [len(own) > 1 for own in model.concept_columns.values()]
        self._weights, self._penalties = weights, penalties
        # Like a model's own, the covariance is shrunk unless the fit is exact.
        self._is_shrunk = regressions.options.ridge != 0 or not validation.complete
        self._outputs, self._spreads = validation.outputs, regressions.spreads
        self._residuals = validation.residuals(weights(model.tacit_dim))
        self.splits = validation.splits
        self.known = ~np.isnan(validation.targets[:, [self._outputs + own[0] for own in positions]])
        self._covariance = cache(self._training_covariance)

    def trial(self, split: int | None, rows: Bools) -> _Residuals:
        variances = self._spreads[: self._outputs] ** 2
        return _Residuals(
            self._residuals[rows], self._covariance(split), self._positions, variances
        )

    def training(self, split: int | None) -> _Residuals:
        return self.trial(split, np.zeros(len(self.known), dtype=bool))

    def accuracy(self) -> Iterator[dict[str, float]]:
        for concept, (own, has_levels) in enumerate(
            zip(self._positions, self._has_levels, strict=True)
        ):
            rows, columns = self.splits.tested & self.known[:, concept], self._outputs + own
            ones = self._validation.design[rows, :1]
            values, residuals = (
                part[np.ix_(rows, columns)] * self._spreads[columns]
                for part in (self._validation.targets, self._residuals)
            )
            values -= ones @ (ones.T @ values) / (np.vdot(ones, ones) or 1)
            # The first level moves as the others do together.
            mix = np.hstack([np.ones((len(own), int(has_levels))), np.eye(len(own))])
            for total, left in zip(
                *(np.sum((p @ mix) ** 2, axis=0) for p in (values, residuals)), strict=True
            ):
                yield {
                    "r2": 1 - left / total
                    if total > 1e-20 * self._spreads[columns[0]] ** 2
                    else np.nan
                }

    def bottlenecks(self, rows: Bools) -> Bottlenecks:
        validation, splits, m = self._validation, self.splits.where(rows), self._outputs
        design, (outputs, concepts) = (
            validation.design[rows],
            np.split(validation.targets[rows], [m], 1),
        )
        true = np.hstack([design[:, :1], concepts])
        table, width = np.hstack([true, outputs]), concepts.shape[1]
        variances = self._spreads[:m] ** 2
        whole = _tuned_ridge(table, width, splits, variances)
        by_split = [
            _tuned_ridge(table[train], width, splits.inner(split), variances)
            for split, train in enumerate(splits.train)
        ]

        def errors(predictions: Floats) -> Floats:
            return (outputs - predictions[:, :m]) ** 2 @ variances / m

        def fitted(weights: list[Floats]) -> Floats:
            return self.splits.scores(validation.design, weights)[rows]

        sequential = fitted(validation.through_concepts(self._penalties))
        predicted = np.hstack([design[:, :1], sequential[:, m:]])
        return Bottlenecks(
            true_in_sample=errors(true @ whole),
            true_concept=errors(splits.scores(true, by_split)),
            independent=errors(splits.scores(predicted, by_split)),
            sequential=errors(sequential),
            joint=errors(fitted(self._weights(0))),
        )

    def _training_covariance(self, split: int | None) -> Floats:
        rows = self.splits.tested if split is None else self.splits.train[split]
        return self._validation.covariance(self._residuals, rows, self._is_shrunk)[self._outputs :]


def _tuned_ridge(table: Floats, inputs: int, splits: Splits, variances: Floats) -> Floats:
    """The weights for rows of [ones, inputs, outputs], at the penalty that the splits choose."""
    whole = RidgePath(table, inputs)
    grid = whole.penalties()[::2]
    if not len(splits):
        return whole.weights(untuned_penalty(grid, inputs))
    errors = sum(RidgePath(table[a], inputs).errors(table[b], grid)[:, -1] for a, b in splits)
    return whole.weights(grid[np.argmin(errors @ variances)])


@dataclass(frozen=True)
class _Logits:
    """A classifier's, by class and then row, since sums over a short last axis are slow."""

    values: Floats
    codes: Ints
    evidence: Callable[[int], Floats]

    def knowing(self, concept: int) -> Self:
        return replace(self, values=self.values + self.evidence(concept))

    @property
    def loss(self) -> float:
        logits = self.values - self.values.max(axis=0)
        own = logits[self.codes, np.arange(len(self.codes))]
        return float(np.sum(np.log(np.exp(np.maximum(logits, -40)).sum(axis=0)) - own))

    @property
    def errors(self) -> Floats:
        return 1.0 * (self.values.argmax(axis=0) != self.codes)


class HeldOutClasses:
    """The scores are held out: the model's, and those of the sequential and the joint CBM."""

    measure = "error rate"

    def __init__(
        self, models: Classifiers, laws: Interventions, scores: Floats, cbms: tuple[Floats, Floats]
    ) -> None:
        self._models, self._laws, self._cbms, self.splits = models, laws, cbms, models.splits
        self._positions = list(laws.positions.values())
        self._logits = scores[:, : models.softmax.width] @ models.softmax.basis
        self._scores = laws.widened(models.concept_scores(scores))
        self.known = ~np.isnan(laws.values[:, [own[0] for own in self._positions]])

    def trial(self, split: int, rows: Bools) -> _Logits:
        return self._trial(self._laws.by_split[split], rows)

    def training(self, split: int | None) -> _Logits:
        rows = self.splits.tested if split is None else self.splits.train[split]
        # Where labels are few, the rows that have the most tell the most.
        labels = self.known.sum(axis=1) * rows
        candidates = np.flatnonzero(rows & (labels >= labels.max() / 2))
        most = np.clip(
            _ORDERING_VALUES // self._logits[0].size // labels.max(initial=1), 50, _ORDERING_ROWS
        )
        laws = self._laws.laws if split is None else self._laws.by_split[split]
        trial = self._trial(laws, candidates[:: -(-len(candidates) // most)])
        return replace(trial, evidence=cache(trial.evidence))

    def accuracy(self) -> Iterator[dict[str, float]]:
        from sklearn.metrics import r2_score, roc_auc_score

        binary = self._laws.laws.binary
        predictions = self._means(self._scores)
        for values, predicted, is_binary in zip(
            self._laws.values.T, predictions.T, binary, strict=True
        ):
            rows = self.splits.tested & ~np.isnan(values)
            pair, varies = (values[rows], predicted[rows]), len(np.unique(values[rows])) > 1
            auc = {"auc": roc_auc_score(*pair) if varies and is_binary else np.nan}
            yield {"r2": r2_score(*pair) if varies else np.nan} | (auc if binary.any() else {})

    def bottlenecks(self, rows: Bools) -> Bottlenecks:
        models, splits, true = self._models, self.splits.where(rows), self._laws.values[rows]
        head, (centre, spreads) = models.softmax.where(rows), moments(true, models.intercept)
        design, strengths, axes = orthogonal_design((true - centre) / spreads, models.intercept)
        fits = nested(design, head, splits, penalty_grid(strengths), True)
        whole = design @ calibrated(design, head, fits.whole.weights, fits.whole)
        predicted = (self._means(self._laws.scores)[rows] - centre) / spreads @ axes.T
        fed = splits.scores(np.hstack([design[:, :1], predicted]), fits.weights)
        every = whole, fits.scores, fed, *(scores[rows] for scores in self._cbms)
        return Bottlenecks(*(1.0 * (models.guesses(scores) != head.codes) for scores in every))

    def _means(self, scores: Floats) -> Floats:
        return concept_means(scores, self._laws.laws.binary, self._laws.positions)

    def _trial(self, laws: ConceptLaws, rows: Bools | Ints) -> _Logits:
        values, scores = self._laws.values[rows], self._scores[rows]

        def evidence(concept: int) -> Floats:
            own = self._positions[concept]
            return laws.evidence(own, values[:, own], scores[:, own]).T.copy()

        return _Logits(self._logits[rows].T.copy(), self._models.data.codes[rows], evidence)
