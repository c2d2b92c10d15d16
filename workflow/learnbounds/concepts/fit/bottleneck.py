"""Turns the fit of each rank into a concept bottleneck model, in the table's units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy.linalg import block_diag, qr

from learnbounds.concepts.fit.coding import concept_positions, first_levels
from learnbounds.concepts.fit.linear import ReducedRankRegression
from learnbounds.concepts.fit.model import WITH_MARGINS, FittedClassifier, FittedModel
from learnbounds.concepts.fit.splits import Splits
from learnbounds.support.arrays import Bools, Floats

Item = TypeVar("Item")

# Fitted concepts that are collinear to this many digits repeat each other.
_CONCEPT_TOLERANCE = 1e-5


class FitWidths(NamedTuple):
    """The numbers of fitted inputs, outputs and concepts. K classes count as K − 1 outputs."""

    inputs: int
    outputs: int
    concepts: int

    @property
    def ranks(self) -> range:
        """The rank of the fit for each number of tacit units, from 0 up to the most that help."""
        least = min(self.concepts, self.inputs)
        most = min(self.concepts + self.outputs, self.inputs)
        return range(least, most + 1)


def concept_rank(scores: Floats) -> int:
    """How many directions the fitted concepts span."""
    return int(np.linalg.matrix_rank(scores, rtol=_CONCEPT_TOLERANCE)) if scores.size else 0


def by_tacit_dim(items: list[Item]) -> Callable[[int], Item]:
    """A list as a function of the number of tacit units. Unlike a lambda, it can be pickled."""
    return items.__getitem__


class RankFits(Protocol):
    """The fits of the targets, which are the outputs and then the concepts, at every rank."""

    @property
    def tolerance(self) -> float | None:
        """Fitted concepts that are collinear to within this count as exactly so."""

    def solution(self, tacit: int) -> tuple[Floats, Floats]:
        """The targets at the inputs' centre, and the fitted values less those.

        The fitted values are in an orthonormal basis of the centred inputs.
        """

    def input_weights(self, fitted: Floats) -> Floats:
        """The weights on the inputs that give these fitted values, with a row for each column."""


@dataclass(frozen=True)
class ExactFits:
    """The `RankFits` of maximum likelihood, for a table with no missing concepts."""

    regression: ReducedRankRegression
    concepts: int
    centre: Floats
    tolerance = None

    def solution(self, tacit: int) -> tuple[Floats, Floats]:
        return self.centre, self.regression.fitted(self.concepts + tacit)

    def input_weights(self, fitted: Floats) -> Floats:
        return self.regression.input_weights(fitted)


@dataclass(frozen=True)
class StandardisedFits:
    """`RankFits` that were made in standardised columns.

    Attributes
    ----------
    weights : function
        For a number of tacit units, it gives a row of intercepts and then a row for each input.
    singular_values, axes : arrays
        Those of the standardised inputs.
    target_map : array
        It takes the columns of the weights to the table's units.
    """

    weights: Callable[[int], Floats]
    singular_values: Floats
    axes: Floats
    input_spreads: Floats
    target_centre: Floats
    target_map: Floats
    tolerance = _CONCEPT_TOLERANCE

    def solution(self, tacit: int) -> tuple[Floats, Floats]:
        weights = self.weights(tacit) @ self.target_map
        fitted = self.singular_values[:, None] * (self.axes @ weights[1:])
        return self.target_centre + weights[0], fitted

    def input_weights(self, fitted: Floats) -> Floats:
        return (fitted.T / self.singular_values) @ self.axes / self.input_spreads


@dataclass(frozen=True)
class ModelFactory:
    """Makes the `FittedModel` for any number of tacit units, up to `most_tacit`.

    Attributes
    ----------
    model_fields : dict
        The fields that every model gets as they are, such as the columns' names.
    used : array
        Which inputs were fitted. `fits` and `input_centre` cover only those.
    target_spreads : array
        Any measure of the spread of each output and concept.
    noise : array or None
        The covariance of a regression's errors with `most_tacit` units. A classifier has None.
    held_out_fields : dict
        The fields that cross-validation adds, for some numbers of tacit units.
    """

    model_fields: dict[str, Any]
    fits: RankFits
    used: Bools
    input_centre: Floats
    target_spreads: Floats
    n_samples: int
    most_tacit: int
    noise: Floats | None = None
    held_out_fields: dict[int, dict[str, Any]] = field(default_factory=dict)

    def model(self, tacit: int) -> FittedModel:
        centre, fitted = self.fits.solution(tacit)
        outputs = len(self.model_fields["outputs"])
        fields = {
            **self.model_fields,
            **self._layers(fitted, tacit),
            "input_centre": self._for_all_inputs(self.input_centre),
            "output_centre": centre[:outputs],
            "concept_centre": centre[outputs:],
            **self.held_out_fields.get(tacit, {}),
        }
        if self.noise is None:
            if tacit:  # A softmax gives no meaning to most combinations of its scores.
                fields["identified_contrasts"] = np.empty((0, outputs))
            return FittedClassifier(**_with_first_levels(fields))
        _, fully_fitted = self.fits.solution(self.most_tacit)
        left_out = fully_fitted - fitted
        fields["noise_covariance"] = self.noise + left_out.T @ left_out / self.n_samples
        return FittedModel(**_with_first_levels(fields))

    def model_with_weights(self, tacit: int, weights: Floats) -> FittedModel:
        """The model that has these standardised weights in place of its own."""
        assert isinstance(self.fits, StandardisedFits)
        fits = replace(self.fits, weights=lambda _: weights)
        return replace(self, fits=fits).model(tacit)

    def with_margins(
        self, tacit: int, refits: list[FittedModel], splits: Splits, **fields: Any
    ) -> "ModelFactory":
        """A factory whose model with `tacit` units has margins, and any other `fields`.

        `refits` are that model's fits to each split's training rows.
        """
        model = self.model(tacit)
        refits = [_with_contrasts_like(model, refit) for refit in refits]
        fields["margins"] = {
            name: splits.margin(getattr(model, name), [getattr(refit, name) for refit in refits])
            for name in WITH_MARGINS
        }
        return replace(self, held_out_fields=self.held_out_fields | {tacit: fields})

    def _layers(self, fitted: Floats, tacit: int) -> dict[str, Floats]:
        """The weights of the PCBM with `tacit` units that has these fitted values.

        Adding T·B₂ to B₁ and taking A₁T from A₂ changes no prediction, so the data fix A₂ only off
        the columns of A₁. This picks the one solution whose tacit units have variance 1 and are
        uncorrelated with each other and with the fitted concepts. Dividing by the targets' spreads
        makes the rest of the choice free of units.
        """
        outputs = len(self.model_fields["outputs"])
        output_spreads, concept_spreads = np.split(self.target_spreads, [outputs])
        fitted_outputs = fitted[:, :outputs] / output_spreads
        fitted_concepts = fitted[:, outputs:] / concept_spreads
        slopes, _, rank, _ = np.linalg.lstsq(fitted_concepts, fitted_outputs, self.fits.tolerance)

        # The tacit units are the principal components of what the concepts leave unexplained.
        unexplained = fitted_outputs - fitted_concepts @ slopes
        left, singular_values, right = np.linalg.svd(unexplained, full_matrices=False)
        directions = right[:tacit].T
        # Each unit's largest weight on an output is made positive.
        signs = np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(tacit)])
        root_n = math.sqrt(self.n_samples)
        loadings = output_spreads[:, None] * directions * signs * singular_values[:tacit] / root_n

        if rank == len(concept_spreads):
            contrasts = _contrasts(directions, output_spreads)
        else:
            contrasts = np.empty((0, outputs))
        return {
            "concept_to_output": output_spreads[:, None] * slopes.T / concept_spreads,
            "identified_contrasts": contrasts,
            "input_to_concept": self._input_weights(fitted[:, outputs:]),
            "input_to_tacit": self._input_weights(left[:, :tacit] * signs * root_n),
            "tacit_to_output": loadings,
        }

    def _input_weights(self, fitted: Floats) -> Floats:
        return self._for_all_inputs(self.fits.input_weights(fitted))

    def _for_all_inputs(self, values: Floats) -> Floats:
        """The values, whose last axis runs over the `used` inputs, with 0 for the other inputs."""
        padded = np.zeros((*values.shape[:-1], len(self.used)))
        padded[..., self.used] = values
        return padded


def _contrasts(directions: Floats, spreads: Floats) -> Floats:
    """The combinations of outputs that are orthogonal to the tacit units' `directions`.

    Each is led by one output, with the coefficient 1, less multiples of a few that all share.
    """
    outputs, tacit = directions.shape
    if tacit == 0:
        return np.eye(outputs)
    _, pivots = qr(directions.T, mode="r", pivoting=True)
    shared = pivots[:tacit]
    leading = np.sort(pivots[tacit:])
    rows = np.eye(outputs)[leading]
    rows[:, shared] = -np.linalg.solve(directions[shared].T, directions[leading].T).T
    return rows * spreads[leading, None] / spreads


def _with_contrasts_like(model: FittedModel, refit: FittedModel) -> FittedModel:
    """The refit, with contrasts that are led by the same outputs as the model's, to be compared."""
    contrasts = model.identified_contrasts
    leading = np.argmax(contrasts == 1, axis=1)
    shared = np.setdiff1d(np.arange(len(model.outputs)), leading)
    loadings = refit.tacit_to_output
    adjusted = contrasts.copy()
    adjusted[:, shared] -= contrasts @ loadings @ np.linalg.pinv(loadings[shared])
    return replace(refit, identified_contrasts=adjusted)


def _with_first_levels(fields: dict[str, Any]) -> dict[str, Any]:
    """A model's fields, with the first level of each text concept, which its fit left out.

    Such a level has no weight on the outputs. In a classifier its score is 0. In a regression its
    score is 1 less the other levels'.
    """
    positions = concept_positions(fields["concepts"], fields.get("levels"))
    is_first = first_levels(positions)
    if not is_first.any():
        return fields
    fields = dict(fields)
    # All the concepts' scores are `score_map` times the fitted concepts' scores, plus `offset`.
    padding = np.eye(len(is_first))[:, ~is_first]
    score_map = padding.copy()
    offset = np.zeros(len(is_first))
    is_regression = "noise_covariance" in fields
    if is_regression:
        offset[is_first] = 1
        for first, *others in positions.values():
            score_map[first] -= padding[others].sum(axis=0)
        target_map = block_diag(np.eye(len(fields["outputs"])), score_map)
        for name in {"noise_covariance", "error_covariance"} & fields.keys():
            fields[name] = target_map @ fields[name] @ target_map.T
        if "concept_rows" in fields:
            fields["concept_rows"] = np.max(np.abs(score_map) * fields["concept_rows"], axis=1)
    fields["concept_to_output"] = fields["concept_to_output"] @ padding.T
    fields["input_to_concept"] = score_map @ fields["input_to_concept"]
    fields["concept_centre"] = score_map @ fields["concept_centre"] + offset
    return fields
