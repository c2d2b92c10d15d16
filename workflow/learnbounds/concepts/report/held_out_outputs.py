"""A regression's answers to the questions of the concept report."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from learnbounds.concepts.fit.coding import fitted_positions
from learnbounds.concepts.fit.linear import RidgePath, untuned_penalty
from learnbounds.concepts.fit.model import FittedModel
from learnbounds.concepts.fit.regressions import Regressions
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.fit.validation import SplitWeights
from learnbounds.concepts.report.held_out import BottleneckErrors
from learnbounds.support.arrays import Bools, Floats, Ints

# A standardised sum of squares below this is only rounding error.
_NO_VARIANCE = 1e-20


@dataclass(frozen=True)
class _PartlyKnownOutputs:
    """A regression's `PartlyKnown`. Knowing a concept takes out what its own residual explains.

    Attributes
    ----------
    residuals : array (rows, outputs and then concepts)
        They are standardised. `output_variances` take them back to the table's units.
    covariance : array (concepts, outputs and then concepts)
        The concepts' rows of the residuals' covariance on the training rows.
    loss : float
        How the outputs' summed variance on the training rows has changed so far.
    """

    residuals: Floats
    covariance: Floats
    positions: list[Ints]
    output_variances: Floats
    loss: float = 0.0

    def knowing(self, concept: int) -> Self:
        outputs = len(self.output_variances)
        residuals = self.residuals
        covariance = self.covariance
        loss = self.loss
        for position in self.positions[concept]:
            column = outputs + position
            variance = covariance[position, column]
            slopes = covariance[position] / (variance if variance > _NO_VARIANCE else np.inf)
            residuals = residuals - np.outer(residuals[:, column], slopes)
            covariance = covariance - np.outer(covariance[:, column], slopes)
            loss -= variance * slopes[:outputs] ** 2 @ self.output_variances
        return replace(self, residuals=residuals, covariance=covariance, loss=loss)

    @property
    def errors(self) -> Floats:
        outputs = len(self.output_variances)
        return self.residuals[:, :outputs] ** 2 @ self.output_variances / outputs


class HeldOutOutputs:
    """A regression's `HeldOutModel`. `penalties` are those that each split chose at full rank."""

    measure = "mean squared error"

    def __init__(
        self, regressions: Regressions, model: FittedModel, weights: SplitWeights, penalties: Floats
    ) -> None:
        validation = regressions.validation
        self._validation = validation
        self._weights = weights
        self._penalties = penalties
        self._outputs = validation.outputs
        self._spreads = regressions.target_spreads
        self._output_variances = self._spreads[: self._outputs] ** 2
        self._positions = fitted_positions(model.concept_columns)
        self._is_text = [len(columns) > 1 for columns in model.concept_columns.values()]
        self._residuals = validation.residuals(weights(model.tacit_dim))
        # Like a model's own, the covariance is shrunk unless the fit is exact.
        self._is_shrunk = regressions.options.ridge != 0 or not validation.complete
        self._covariance = cache(self._training_covariance)
        self.splits = validation.splits
        first_columns = [self._outputs + own[0] for own in self._positions]
        self.known = ~np.isnan(validation.targets[:, first_columns])

    def on_test_rows(self, split: int) -> _PartlyKnownOutputs:
        return self._predictions(split, self._residuals[self.splits.test[split]])

    def on_training_rows(self, split: int | None) -> _PartlyKnownOutputs:
        # The loss comes from the covariance alone, so it needs no rows.
        return self._predictions(split, self._residuals[:0])

    def accuracy(self) -> Iterator[dict[str, float]]:
        for concept, positions in enumerate(self._positions):
            rows = self.splits.tested & self.known[:, concept]
            columns = self._outputs + positions
            values = self._validation.targets[np.ix_(rows, columns)] * self._spreads[columns]
            residuals = self._residuals[np.ix_(rows, columns)] * self._spreads[columns]
            ones = self._validation.design[rows, :1]
            values -= ones @ (ones.T @ values) / (np.vdot(ones, ones) or 1)
            levels = np.eye(len(columns))
            if self._is_text[concept]:
                # The first level was not fitted. It moves as the others do together.
                levels = np.hstack([np.ones((len(columns), 1)), levels])
            totals = np.sum((values @ levels) ** 2, axis=0)
            unexplained = np.sum((residuals @ levels) ** 2, axis=0)
            for total, left in zip(totals, unexplained, strict=True):
                varies = total > _NO_VARIANCE * self._spreads[columns[0]] ** 2
                yield {"r2": 1 - left / total if varies else np.nan}

    def bottleneck_errors(self, rows: Bools) -> BottleneckErrors:
        validation = self._validation
        splits = self.splits.where(rows)
        ones = validation.design[rows, :1]
        outputs, concepts = np.split(validation.targets[rows], [self._outputs], axis=1)
        true_design = np.hstack([ones, concepts])
        table = np.hstack([true_design, outputs])
        whole = self._fit_to_concepts(table, splits)
        by_split = [
            self._fit_to_concepts(table[train], splits.inner(split))
            for split, train in enumerate(splits.train)
        ]

        def errors(predictions: Floats) -> Floats:
            squares = (outputs - predictions[:, : self._outputs]) ** 2
            return squares @ self._output_variances / self._outputs

        def predictions(weights: list[Floats]) -> Floats:
            return self.splits.scores(validation.design, weights)[rows]

        sequential = predictions(validation.sequential_weights(self._penalties))
        predicted_design = np.hstack([ones, sequential[:, self._outputs :]])
        return BottleneckErrors(
            true_in_sample=errors(true_design @ whole),
            true_concept=errors(splits.scores(true_design, by_split)),
            independent=errors(splits.scores(predicted_design, by_split)),
            sequential=errors(sequential),
            joint=errors(predictions(self._weights(0))),
        )

    def _predictions(self, split: int | None, residuals: Floats) -> _PartlyKnownOutputs:
        return _PartlyKnownOutputs(
            residuals, self._covariance(split), self._positions, self._output_variances
        )

    def _training_covariance(self, split: int | None) -> Floats:
        rows = self.splits.training_rows(split)
        return self._validation.covariance(self._residuals, rows, self._is_shrunk)[self._outputs :]

    def _fit_to_concepts(self, table: Floats, splits: Splits) -> Floats:
        """The weights for rows [ones, concepts, outputs], at the penalty that the splits choose."""
        concepts = table.shape[1] - 1 - self._outputs
        whole = RidgePath(table, concepts)
        grid = whole.penalties()[::2]  # A coarser grid is quicker, and enough for a comparison.
        if not len(splits):
            return whole.weights(untuned_penalty(grid, concepts))
        full_rank_errors = sum(
            RidgePath(table[train], concepts).errors(table[test], grid)[:, -1]
            for train, test in splits
        )
        return whole.weights(grid[np.argmin(full_rank_errors @ self._output_variances)])
