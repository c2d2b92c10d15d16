"""Reads the fit of each rank as a concept bottleneck, in the table's units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import block_diag, qr

from learnbounds.concepts.fit.coding import concept_positions, first_levels
from learnbounds.concepts.fit.linear import ReducedRankRegression
from learnbounds.concepts.fit.model import WITH_MARGINS, FittedClassifier, FittedModel
from learnbounds.concepts.fit.scan import Statistics
from learnbounds.concepts.fit.splits import Splits
from learnbounds.support.arrays import Bools, Floats

#: Fitted concepts that are collinear to this many digits repeat each other.
CONCEPT_TOLERANCE = 1e-5


class Bottleneck(NamedTuple):
    """Weights for y = A₁B₁x + A₂B₂x and c = B₂x, and the rows U for which U·A₂ is identified."""

    a1: Floats
    b1: Floats
    a2: Floats
    b2: Floats
    contrasts: Floats


def split_bottleneck(
    fitted: Floats,
    input_weights: Callable[[Floats], Floats],
    n_samples: int,
    scales: tuple[Floats, Floats],
    tacit: int,
    tolerance: float | None = None,
) -> Bottleneck:
    """The PCBM with `tacit` tacit units that equals a fit of [outputs, concepts].

    `fitted` is in an orthonormal basis of the inputs, which `input_weights` undoes.

    Adding T·B₂ to B₁ and taking A₁T from A₂ changes no prediction, so the data fix A₂ only off
    the columns of A₁. This picks the one solution whose tacit units have variance 1 and are
    uncorrelated with each other and with the fitted concepts. The `scales`, any measure of the
    outputs' and the concepts' spreads, make the rest of the choice free of units. Concepts that
    are collinear to `tolerance` count as exactly so.
    """
    output_scales, concept_scales = scales
    outputs, concepts = len(output_scales), len(concept_scales)
    fitted_outputs = fitted[:, :outputs] / output_scales
    fitted_concepts = fitted[:, outputs:] / concept_scales
    solved, _, concept_rank, _ = np.linalg.lstsq(fitted_concepts, fitted_outputs, tolerance)
    a2 = solved.T
    left, strengths, right = np.linalg.svd(fitted_outputs - fitted_concepts @ a2.T, False)
    directions = right[:tacit].T
    signs = np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(tacit)])
    root_n = math.sqrt(n_samples)
    independent = concept_rank == concepts
    return Bottleneck(
        a1=output_scales[:, None] * directions * signs * strengths[:tacit] / root_n,
        b1=input_weights(left[:, :tacit] * signs * root_n),
        a2=output_scales[:, None] * a2 / concept_scales,
        b2=input_weights(fitted[:, outputs:]),
        contrasts=_contrasts(directions, output_scales) if independent else np.empty((0, outputs)),
    )


def _contrasts(directions: Floats, scales: Floats) -> Floats:
    """Rows that annul `directions`: each is one output, less multiples of a few shared others."""
    outputs, tacit = directions.shape
    if tacit == 0:
        return np.eye(outputs)
    order = qr(directions.T, mode="r", pivoting=True)[1]
    shared, own = order[:tacit], np.sort(order[tacit:])
    rows = np.eye(outputs)[own]
    rows[:, shared] = -np.linalg.solve(directions[shared].T, directions[own].T).T
    return rows * scales[own, None] / scales


def concept_rank(scores: Floats) -> int:
    """How many directions the fitted concepts span."""
    return int(np.linalg.matrix_rank(scores, rtol=CONCEPT_TOLERANCE)) if scores.size else 0


class Solutions(Protocol):
    """Fits of the outputs and concepts, in an orthonormal basis of the centred inputs."""

    @property
    def tolerance(self) -> float | None: ...

    def solution(self, tacit: int) -> tuple[Floats, Floats]:
        """The targets at the inputs' centre, and the fitted values less those."""

    def input_weights(self, fitted: Floats) -> Floats: ...


@dataclass(frozen=True)
class ExactSolutions:
    """The maximum-likelihood fits of a table with no gaps."""

    regression: ReducedRankRegression
    concepts: int
    centre: Floats
    tolerance = None

    def solution(self, tacit: int) -> tuple[Floats, Floats]:
        return self.centre, self.regression.fitted(self.concepts + tacit)

    def input_weights(self, fitted: Floats) -> Floats:
        return self.regression.input_weights(fitted)


@dataclass(frozen=True)
class StandardSolutions:
    """Fits in standardised columns, whose inputs have these singular values and axes.

    `weights` gives the intercepts and then a row for each input, and `target_map` takes its
    columns to the table's units.
    """

    weights: Callable[[int], Floats]
    strengths: Floats
    axes: Floats
    input_spreads: Floats
    target_centre: Floats
    target_map: Floats
    tolerance = CONCEPT_TOLERANCE

    def solution(self, tacit: int) -> tuple[Floats, Floats]:
        weights = self.weights(tacit) @ self.target_map
        return self.target_centre + weights[0], self.strengths[:, None] * (self.axes @ weights[1:])

    def input_weights(self, fitted: Floats) -> Floats:
        return (fitted.T / self.strengths) @ self.axes / self.input_spreads


@dataclass(frozen=True)
class Fits:
    """`fields` go to every model as they are; a classifier's include `label`.

    `input_centre` and `solutions` cover only the `used` inputs. `noise` is the covariance of a
    regression's errors with the `most` tacit units. `held_out` has the fields that cross-validation
    adds, for some numbers of units.
    """

    fields: dict[str, Any]
    solutions: Solutions
    used: Bools
    input_centre: Floats
    target_spreads: Floats
    n_samples: int
    most: int
    noise: Floats | None = None
    held_out: dict[int, dict[str, Any]] | None = None

    def model(self, tacit: int) -> FittedModel:
        centre, fitted = self.solutions.solution(tacit)
        outputs = len(self.fields["outputs"])
        scales = self.target_spreads[:outputs], self.target_spreads[outputs:]
        weights = split_bottleneck(
            fitted, self._input_weights, self.n_samples, scales, tacit, self.solutions.tolerance
        )
        fields: dict[str, Any] = self.fields | {
            "concept_to_output": weights.a2,
            "identified_contrasts": weights.contrasts,
            "input_to_concept": weights.b2,
            "input_to_tacit": weights.b1,
            "tacit_to_output": weights.a1,
            "input_centre": self._for_all_inputs(self.input_centre),
            "output_centre": centre[:outputs],
            "concept_centre": centre[outputs:],
        }
        fields |= (self.held_out or {}).get(tacit, {})
        if self.noise is None:
            if tacit:  # A softmax gives no meaning to most combinations of its scores.
                fields["identified_contrasts"] = np.empty((0, outputs))
            return FittedClassifier(**_with_first_levels(fields))
        left_out = self.solutions.solution(self.most)[1] - fitted
        fields["noise_covariance"] = self.noise + left_out.T @ left_out / self.n_samples
        return FittedModel(**_with_first_levels(fields))

    def refitted(self, tacit: int, weights: Floats) -> FittedModel:
        """The model that has these standardised weights in place of its own."""
        assert isinstance(self.solutions, StandardSolutions)
        solutions = replace(self.solutions, weights=lambda _: weights)
        return replace(self, solutions=solutions).model(tacit)

    def measured(
        self, tacit: int, refits: list[FittedModel], splits: Splits, **fields: Any
    ) -> "Fits":
        """With these `fields` for one model, and its margins from its refit to each split."""
        model = self.model(tacit)
        contrasts = model.identified_contrasts
        shared = np.setdiff1d(np.arange(len(model.outputs)), np.argmax(contrasts == 1, axis=1))
        for number, refit in enumerate(refits):
            # A refit must lead its combinations with the same outputs to be compared.
            own, a1 = contrasts.copy(), refit.tacit_to_output
            own[:, shared] -= contrasts @ a1 @ np.linalg.pinv(a1[shared])
            refits[number] = replace(refit, identified_contrasts=own)
        fields["margins"] = {
            name: splits.margin(getattr(model, name), [getattr(refit, name) for refit in refits])
            for name in WITH_MARGINS
        }
        return replace(self, held_out=(self.held_out or {}) | {tacit: fields})

    def _input_weights(self, fitted: Floats) -> Floats:
        return self._for_all_inputs(self.solutions.input_weights(fitted))

    def _for_all_inputs(self, values: Floats) -> Floats:
        spread = np.zeros((*values.shape[:-1], len(self.used)))
        spread[..., self.used] = values
        return spread


def _with_first_levels(fields: dict[str, Any]) -> dict[str, Any]:
    """A model's fields, with the level of each text concept that its fit left out.

    Such a level has no weight. Its score is 0 in a softmax, and else 1 less the other levels'.
    """
    positions = concept_positions(fields["concepts"], fields.get("levels"))
    if not (first := first_levels(positions)).any():
        return fields
    spread = np.eye(len(first))[:, ~first]
    scores, centre = spread.copy(), np.zeros(len(first))
    if "noise_covariance" in fields:
        centre[first] = 1
        for level, *others in positions.values():
            scores[level] -= spread[others].sum(axis=0)
        targets = block_diag(np.eye(len(fields["outputs"])), scores)
        for name in {"noise_covariance", "error_covariance"} & fields.keys():
            fields[name] = targets @ fields[name] @ targets.T
        if "concept_rows" in fields:
            fields["concept_rows"] = np.max(np.abs(scores) * fields["concept_rows"], axis=1)
    return fields | {
        "concept_to_output": fields["concept_to_output"] @ spread.T,
        "input_to_concept": scores @ fields["input_to_concept"],
        "concept_centre": scores @ fields["concept_centre"] + centre,
    }


def exact_fits(
    statistics: Statistics, regression: ReducedRankRegression, fields: dict[str, Any], used: Bools
) -> Fits:
    inputs, concepts, n = len(statistics.inputs), len(statistics.concepts), statistics.n_samples
    input_centre, target_centre = np.split(statistics.factor.centre, [inputs])
    residuals = statistics.factor.triangle[inputs:, inputs:]
    return Fits(
        fields=fields,
        solutions=ExactSolutions(regression, concepts, target_centre),
        used=used,
        input_centre=input_centre,
        target_spreads=statistics.spreads[inputs:],
        n_samples=n,
        most=len(statistics.outputs),
        noise=residuals.T @ residuals / n,
    )
