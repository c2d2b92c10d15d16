"""The regressions of every rank for one table, with or without missing concepts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from learnbounds.concepts.fit.bottleneck import (
    ExactFits,
    FitWidths,
    ModelFactory,
    StandardisedFits,
    by_tacit_dim,
    concept_rank,
)
from learnbounds.concepts.fit.candidates import Candidates
from learnbounds.concepts.fit.choice_inputs import LogLikelihoods, RelationSample
from learnbounds.concepts.fit.descent import Solution
from learnbounds.concepts.fit.linear import ReducedRankRegression
from learnbounds.concepts.fit.scan import ScannedTable
from learnbounds.concepts.fit.validation import CrossValidation, Validated
from learnbounds.concepts.options import FitOptions
from learnbounds.support.arrays import Bools, Floats

# The criteria compare log-likelihoods, so a search on all the rows goes to nearly full precision.
_TOLERANCE = 1e-13


class Regressions:
    """Fits a scanned table. `model_fields` and `used` are as in `ModelFactory`.

    `validation` works in standardised columns, and the methods answer in the table's units.
    """

    def __init__(
        self, scan: ScannedTable, options: FitOptions, model_fields: dict[str, Any], used: Bools
    ) -> None:
        self.scan = scan
        self.options = options
        self._model_fields = model_fields
        self._used = used
        summary = scan.summary
        inputs = len(summary.inputs)
        self.widths = FitWidths(inputs, len(summary.outputs), len(summary.concepts))

        rows = scan.compressed
        ones, values = np.split(rows.values, [1], axis=1)
        self._n_known = rows.counts @ ~np.isnan(values)
        means = np.nansum(ones * values, axis=0) / self._n_known
        centred = values - ones * means
        spreads = np.sqrt(np.nansum(centred**2, axis=0) / self._n_known)
        spreads[spreads == 0] = 1
        self._input_centre, self._target_centre = np.split(scan.origin + means, [inputs])
        self._input_spreads, self.target_spreads = np.split(spreads, [inputs])
        #: Unit noise as standard deviations of the standardised targets, or None if it is fitted.
        self.fixed_noise = 1 / self.target_spreads if options.noise == "unit" else None

        standardised = replace(rows, values=np.hstack([ones, centred / spreads]))
        splits = scan.splitter.splits(rows.fold, rows.counts, parts=rows.fold)
        self.validation = CrossValidation(standardised, splits, inputs, self.widths.outputs)

    def ranks(self, has_likelihood: bool) -> range:
        """The rank of the fit for each number of tacit units.

        Where the likelihood has no maximum, inputs or fitted concepts may repeat each other. Only
        the directions that they span then count.
        """
        if has_likelihood:
            return self.widths.ranks
        path = self.validation.path
        concept_weights = self.validation.full.weights(0)[1:, self.widths.outputs :]
        concepts = concept_rank(path.singular_values[:, None] * (path.axes @ concept_weights))
        return self.widths._replace(inputs=len(path.singular_values), concepts=concepts).ranks

    def maximum_likelihood(self) -> tuple[LogLikelihoods, ModelFactory]:
        """The fits with no penalty. The likelihood must have a maximum."""
        if self.validation.complete:
            return self._closed_form_maximum()
        ranks = self.widths.ranks
        solutions = self._search(Candidates(ranks, np.zeros(1), self.fixed_noise), penalty=0)
        # A larger rank is never worse, even if its search ended at a poorer local minimum.
        losses = np.minimum.accumulate([solution.value for solution in solutions])
        change_of_units = self._n_known[self.widths.inputs :] @ np.log(self.target_spreads)
        likelihoods = LogLikelihoods(
            full=-losses[-1] - change_of_units, relative=losses[-1] - losses
        )
        weights = by_tacit_dim([solution.weights for solution in solutions])
        return likelihoods, self._factory(weights, ranks, np.zeros(len(self.validation.splits)))

    def tuned_fits(self, candidates: Candidates, validated: Validated) -> ModelFactory:
        """The candidates that cross-validation chose, fitted to all the rows."""
        weights: Callable[[int], Floats]
        if self.validation.complete:
            weights = partial(candidates.weights, self.validation.path, validated.penalties)
        else:
            solutions = self._search(candidates, validated.penalties[-1])
            weights = by_tacit_dim([solution.weights for solution in solutions])
        return self._factory(weights, candidates.ranks, validated.full_rank_penalties)

    def with_held_out_errors(
        self, factory: ModelFactory, tacit: int, weights: list[Floats]
    ) -> ModelFactory:
        """Add one model's margins and held-out errors, given each split's `weights` for it."""
        validation = self.validation
        # Only the refits' weights are used, so any noise will do.
        refitter = self._standardised_factory(
            by_tacit_dim(weights), np.diag(self.target_spreads**2), tacit
        )
        residuals = validation.residuals(weights)
        covariance = validation.covariance(residuals, validation.splits.tested, shrunk=False)
        return factory.with_margins(
            tacit,
            [refitter.model_with_weights(tacit, each) for each in weights],
            validation.splits,
            error_covariance=self._in_table_units(covariance),
            concept_rows=validation.n_tested[self.widths.outputs :],
        )

    def relation_sample(self) -> RelationSample:
        inputs, outputs, _ = self.widths
        path = self.validation.path
        x, y, _ = np.split(self.scan.sample, [inputs, inputs + outputs], axis=1)
        components = (x - self._input_centre) / self._input_spreads @ path.axes.T
        return RelationSample(components, path.singular_values, y / self.target_spreads[:outputs])

    def output_errors(self, errors: Floats) -> Floats:
        """Each split's contribution to the outputs' mean squared error."""
        return self._mean_squares(errors)[..., : self.widths.outputs].mean(axis=-1)

    def concept_errors(self, errors: Floats) -> Floats:
        """The concepts' mean squared error, over all the splits."""
        return self._mean_squares(errors)[..., self.widths.outputs :].mean(axis=-1).sum(axis=0)

    def _mean_squares(self, errors: Floats) -> Floats:
        return errors * self.target_spreads**2 / np.maximum(self.validation.n_tested, 1)

    def _in_table_units(self, covariance: Floats) -> Floats:
        return covariance * np.outer(self.target_spreads, self.target_spreads)

    def _search(self, candidates: Candidates, penalty: float) -> list[Solution]:
        return candidates.search(self.validation.pooled, self.validation.full, penalty, _TOLERANCE)

    def _closed_form_maximum(self) -> tuple[LogLikelihoods, ModelFactory]:
        """The fits come straight from the QR factor, which keeps all their digits."""
        summary = self.scan.summary
        inputs, outputs, concepts = self.widths
        triangle = summary.factor.triangle
        regression = ReducedRankRegression(
            triangle, summary.n_samples, inputs, unit_noise=self.fixed_noise is not None
        )
        input_centre, target_centre = np.split(summary.factor.centre, [inputs])
        residuals = triangle[inputs:, inputs:]
        factory = ModelFactory(
            model_fields=self._model_fields,
            fits=ExactFits(regression, concepts, target_centre),
            used=self._used,
            input_centre=input_centre,
            target_spreads=summary.spreads[inputs:],
            n_samples=summary.n_samples,
            most_tacit=outputs,
            noise=residuals.T @ residuals / summary.n_samples,
        )
        relative = -regression.shortfall[self.widths.ranks]
        return LogLikelihoods(regression.full_log_likelihood, relative), factory

    def _factory(
        self, weights: Callable[[int], Floats], ranks: range, split_penalties: Floats
    ) -> ModelFactory:
        """The models get the noise of held-out errors, at the penalties that the splits chose."""
        validation = self.validation
        residuals = validation.residuals(validation.full_rank_weights(split_penalties))
        noise = self._in_table_units(validation.covariance(residuals, validation.splits.tested))
        return self._standardised_factory(weights, noise, most_tacit=len(ranks) - 1)

    def _standardised_factory(
        self, weights: Callable[[int], Floats], noise: Floats, most_tacit: int
    ) -> ModelFactory:
        fits = StandardisedFits(
            weights=weights,
            singular_values=self.validation.path.singular_values,
            axes=self.validation.path.axes,
            input_spreads=self._input_spreads,
            target_centre=self._target_centre,
            target_map=np.diag(self.target_spreads),
        )
        return ModelFactory(
            model_fields=self._model_fields,
            fits=fits,
            used=self._used,
            input_centre=self._input_centre,
            target_spreads=self.target_spreads,
            n_samples=self.scan.summary.n_samples,
            most_tacit=most_tacit,
            noise=noise,
        )
