"""The regressions of every rank for one table, with or without gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from learnbounds.concepts.fit.bottleneck import Fits, StandardSolutions, concept_rank, exact_fits
from learnbounds.concepts.fit.linear import ReducedRankRegression, RidgePath
from learnbounds.concepts.fit.scan import Scan
from learnbounds.concepts.fit.validation import Candidates, Validated, Validation
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Floats

_TOLERANCE = 1e-13


@dataclass
class Regressions:
    """`validation` works in standardised columns, and the methods answer in the table's units."""

    scan: Scan
    options: FitOptions
    fields: dict[str, Any]
    used: Bools

    def __post_init__(self) -> None:
        statistics, folds = self.scan.statistics, self.scan.folds
        self.shape = len(statistics.inputs), len(statistics.outputs), len(statistics.concepts)
        inputs, outputs, _ = self.shape
        ones, values = folds.values[:, :1], folds.values[:, 1:]
        self._labels = folds.counts @ ~np.isnan(values)
        means = np.nansum(ones * values, axis=0) / self._labels
        spreads = np.sqrt(np.nansum((values - ones * means) ** 2, axis=0) / self._labels)
        spreads[spreads == 0] = 1
        standard = replace(folds, values=np.hstack([ones, (values - ones * means) / spreads]))
        splits = self.scan.splitter.splits(folds.fold, folds.counts, folds.fold)
        self.validation = Validation(standard, splits, inputs, outputs)
        self._input_centre, self._target_centre = np.split(self.scan.origin + means, [inputs])
        self._input_spreads, self.spreads = np.split(spreads, [inputs])
        self.fixed_noise = 1 / self.spreads if self.options.noise == "unit" else None

    def ranks(self, has_likelihood: bool) -> range:
        """The rank of the fit for each number of tacit units."""
        (inputs, outputs, concepts), path = self.shape, self.validation.path
        if not has_likelihood:
            inputs, weights = len(path.strengths), self.validation.full.weights(0)[1:, outputs:]
            concepts = concept_rank(path.strengths[:, None] * (path.axes @ weights))
        return range(min(concepts, inputs), min(concepts + outputs, inputs) + 1)

    def unshrunk_fits(self) -> tuple[float, Floats, Fits]:
        """The largest log-likelihood, each rank's less that, and the fits. They must exist."""
        statistics, ranks, inputs = self.scan.statistics, self.ranks(True), self.shape[0]
        if self.validation.complete:
            n, unit = statistics.n_samples, self.fixed_noise is not None
            regression = ReducedRankRegression(statistics.factor.triangle, n, inputs, unit)
            fits = exact_fits(statistics, regression, self.fields, self.used)
            return regression.full_log_likelihood, -regression.shortfall[ranks], fits
        unshrunk = Candidates(ranks, np.zeros(1), self.fixed_noise)
        values, fits = self._searched(unshrunk, 0, np.zeros(len(self.validation.splits)))
        values = np.minimum.accumulate(values)
        return (
            -values[-1] - self._labels[inputs:] @ np.log(self.spreads),
            values[-1] - values,
            fits,
        )

    def relation(self) -> tuple[Floats, Floats, Floats]:
        """The sampled rows' principal components, their strengths and the standardised outputs."""
        (inputs, outputs, _), path = self.shape, self.validation.path
        x, y, _ = np.split(self.scan.sample, [inputs, inputs + outputs], axis=1)
        components = (x - self._input_centre) / self._input_spreads @ path.axes.T
        return components, path.strengths, y / self.spreads[:outputs]

    def tuned_fits(self, candidates: Candidates, validated: Validated) -> Fits:
        """The candidates that cross-validation chose, fitted to all the rows."""
        penalties, by_split = validated.penalties, validated.full_penalties
        if not self.validation.complete:
            return self._searched(candidates, penalties[-1], by_split)[1]
        path, ranks = self.validation.path, candidates.ranks
        weights = partial(_ridge_weights, path, ranks, penalties, metric=candidates.metric(path))
        return self._fits(weights, ranks, by_split)

    def output_errors(self, errors: Floats) -> Floats:
        """Each split's part of the outputs' mean squared error."""
        return self._mean_squares(errors)[..., : self.shape[1]].mean(axis=-1)

    def concept_errors(self, errors: Floats) -> Floats:
        """The concepts' mean squared error."""
        return self._mean_squares(errors)[..., self.shape[1] :].mean(axis=-1).sum(axis=0)

    def _mean_squares(self, errors: Floats) -> Floats:
        return errors * self.spreads**2 / np.maximum(self.validation.counts, 1)

    def _searched(
        self, candidates: Candidates, penalty: float, by_split: Floats
    ) -> tuple[Floats, Fits]:
        found = candidates.search(self.validation.pooled, self.validation.full, penalty, _TOLERANCE)
        weights = [solution.weights for solution in found].__getitem__
        return np.array([s.value for s in found]), self._fits(weights, candidates.ranks, by_split)

    def measured(self, fits: Fits, tacit: int, weights: list[Floats]) -> Fits:
        """`fits`, with one model's margins and held-out errors from each split's `weights`."""
        validation, splits = self.validation, self.validation.splits
        standard = self._standard_fits(weights.__getitem__, np.diag(self.spreads**2), tacit)
        covariance = validation.covariance(validation.residuals(weights), splits.tested, False)
        return fits.measured(
            tacit,
            [standard.refitted(tacit, each) for each in weights],
            splits,
            error_covariance=covariance * np.outer(self.spreads, self.spreads),
            concept_rows=validation.counts[self.shape[1] :],
        )

    def _fits(self, weights: Callable[[int], Floats], ranks: range, by_split: Floats) -> Fits:
        """The noise is that of held-out errors, at the penalties that the splits chose."""
        validation = self.validation
        residuals = validation.residuals(validation.unconstrained(by_split))
        noise = validation.covariance(residuals, validation.splits.tested)
        return self._standard_fits(
            weights, noise * np.outer(self.spreads, self.spreads), len(ranks) - 1
        )

    def _standard_fits(self, weights: Callable[[int], Floats], noise: Floats, most: int) -> Fits:
        path = self.validation.path
        solutions = StandardSolutions(
            weights,
            path.strengths,
            path.axes,
            self._input_spreads,
            self._target_centre,
            np.diag(self.spreads),
        )
        return Fits(
            fields=self.fields,
            solutions=solutions,
            used=self.used,
            input_centre=self._input_centre,
            target_spreads=self.spreads,
            n_samples=self.scan.statistics.n_samples,
            most=most,
            noise=noise,
        )


def _ridge_weights(
    path: RidgePath, ranks: range, penalties: Floats, tacit: int, metric: Floats | None = None
) -> Floats:
    """The `metric` is that of maximum likelihood, so it applies where there is no penalty."""
    return path.weights(penalties[tacit], ranks[tacit], None if penalties[tacit] else metric)
