"""Makes the `ConceptReport` of a model from its cross-validation."""

from typing import Any

import numpy as np

from learnbounds.concepts.fit.model import FittedClassifier, FittedModel
from learnbounds.concepts.fit.rows import evenly_spaced
from learnbounds.concepts.fit.splits import Splits, clearly_positive
from learnbounds.concepts.report.concept_report import FEWEST_PARTS, FEWEST_ROWS, ConceptReport
from learnbounds.concepts.report.held_out import BottleneckErrors, HeldOutModel, PartlyKnown
from learnbounds.support.arrays import Floats

# As a share of the true concepts' error. Enough rows would make any difference clear.
_LEAST_LEAK = 0.05
# Each greedy step tries every remaining concept, so both the steps and all the tries are limited.
_MOST_GREEDY_STEPS = 10
_MOST_GREEDY_TRIES = 2000
# A classifier's effects are averaged over at most this many rows.
_EFFECT_ROWS = 500
# Two classes have effects of equal size. This share tips the tie to the positive one.
_TIE_BREAK = 1e-9


def report_on(held: HeldOutModel, model: FittedModel, x: Floats, steps: Floats) -> ConceptReport:
    """The report on a model. Effects are means over rows of the inputs `x`.

    To measure its effect, each real concept is raised by its entry of `steps`.
    """
    names = list(model.concept_columns)
    row_savings, row_curves = _intervene_on_test_rows(held)
    order = _greedy_order(held.on_training_rows(None), len(names))
    savings = [_saving(held, row_savings, concept) for concept in range(len(names))]
    first = savings[order[0]]
    effects = _effects(model, evenly_spaced(x, _EFFECT_ROWS), steps)

    is_complete = np.asarray(held.known.all(axis=1))
    complete = held.splits.where(is_complete)
    n_complete = complete.part_sizes.sum()
    curve = curve_se = np.full(len(names) + 1, np.nan)
    comparison = {}
    if n_complete >= FEWEST_ROWS and len(complete.part_sizes) >= FEWEST_PARTS:
        curve, curve_se = complete.mean_and_error(row_curves[is_complete])
        comparison = _compare_cbms(held.bottleneck_errors(is_complete), complete, model.tacit_dim)

    columns: dict[str, dict[str, list[Any]]] = {
        "table": _table(held, model, effects, _largest_effects(model, x, effects), savings),
        # A concept may have any name, so its effects are not listed under that name.
        "effects": {"output": model.outputs, "effect": effects.tolist()},
        "interventions": {
            "n_known": list(range(len(names) + 1)),
            "concept": [None, *(names[concept] for concept in order)],
            "error": curve.tolist(),
            "error_se": curve_se.tolist(),
        },
    }
    return ConceptReport(
        tacit_dim=model.tacit_dim,
        measure=held.measure,
        n_rows=round(n_complete),
        columns=columns,
        next_concept=names[order[0]] if first["saving"] > first["saving_se"] else None,
        **comparison,
    )


def _intervene_on_test_rows(held: HeldOutModel) -> tuple[Floats, Floats]:
    """Each row's saving from each concept alone, and its error with 0, 1, … concepts known."""
    n_rows, n_concepts = held.known.shape
    savings = np.zeros((n_rows, n_concepts))
    curves = np.zeros((n_rows, n_concepts + 1))
    for split, rows in enumerate(held.splits.test):
        predictions = held.on_test_rows(split)
        curves[rows, 0] = predictions.errors
        for concept in range(n_concepts):
            savings[rows, concept] = curves[rows, 0] - predictions.knowing(concept).errors
        order = _greedy_order(held.on_training_rows(split), n_concepts)
        for n_known, concept in enumerate(order, start=1):
            predictions = predictions.knowing(concept)
            curves[rows, n_known] = predictions.errors
    return savings, curves


def _greedy_order(predictions: PartlyKnown, n_concepts: int) -> list[int]:
    """Each step takes the concept that lowers the loss most. The last ranks all that are left."""
    order = []
    remaining = list(range(n_concepts))
    n_steps = min(n_concepts, _MOST_GREEDY_STEPS, 1 + _MOST_GREEDY_TRIES // n_concepts)
    for _ in range(n_steps):
        losses = {concept: predictions.knowing(concept).loss for concept in remaining}
        best, *remaining = sorted(remaining, key=lambda concept: losses[concept])
        order.append(best)
        predictions = predictions.knowing(best)
    return order + remaining


def _saving(held: HeldOutModel, row_savings: Floats, concept: int) -> dict[str, float]:
    """The cells of the report's table that say what one concept saves, on the rows that have it."""
    rows = held.known[:, concept]
    splits = held.splits.where(rows)
    mean = error = np.nan
    if len(splits.part_sizes) >= FEWEST_PARTS:
        mean, error = map(float, splits.mean_and_error(row_savings[rows, concept]))
    return {"saving": mean, "saving_se": error, "rows": round(splits.part_sizes.sum())}


def _table(
    held: HeldOutModel,
    model: FittedModel,
    effects: Floats,
    most_affected: list[int],
    savings: list[dict[str, float]],
) -> dict[str, list[Any]]:
    """The columns of the report's table. The levels of a text concept share its saving."""
    saving_of_row = []
    for saving, levels in zip(savings, model.concept_columns.values(), strict=True):
        saving_of_row += [saving] * len(levels)
    rows = []
    for position, accuracy in enumerate(held.accuracy()):
        output = most_affected[position]
        rows.append(
            {
                "concept": model.concepts[position],
                **accuracy,
                "effect": float(effects[output, position]),
                "effect_on": model.outputs[output],
                **saving_of_row[position],
            }
        )
    return {key: [row[key] for row in rows] for key in rows[0]}


def _effects(model: FittedModel, x: Floats, steps: Floats) -> Floats:
    """The matrix of `ConceptReport.effects`."""
    if not isinstance(model, FittedClassifier):
        x = x[:1]  # A regression's effects are the same on every row.
    predicted = model.expected_concepts(x)

    def mean_response(columns: Any, values: Any) -> Floats:
        known = np.full(predicted.shape, np.nan)
        known[:, columns] = values
        return np.asarray(model.respond(x, known).mean(axis=0))

    effects = []
    for columns in model.concept_columns.values():
        if len(columns) > 1:
            responses = [mean_response(columns, level) for level in np.eye(len(columns))]
            effects += [response - responses[0] for response in responses]
        elif isinstance(model, FittedClassifier) and model.binary[columns[0]]:
            effects.append(mean_response(columns, 1) - mean_response(columns, 0))
        else:
            usual = predicted[:, columns]
            raised = usual + steps[columns]
            effects.append(mean_response(columns, raised) - mean_response(columns, usual))
    return np.array(effects).T


def _largest_effects(model: FittedModel, x: Floats, effects: Floats) -> list[int]:
    """For each concept, the output that it affects most."""
    # Outputs are compared in the sizes of their errors, and probabilities as they are.
    if not isinstance(model, FittedClassifier):
        effects = effects / (model.deviations(x[:1]).T + 1e-300)
    return list(np.abs(effects + _TIE_BREAK * np.abs(effects)).argmax(axis=0))


def _compare_cbms(errors: BottleneckErrors, splits: Splits, tacit_dim: int) -> dict[str, Any]:
    """The fields of a report that give the CBMs' errors, and whether the concepts leak."""
    true_concept_error = float(splits.mean(errors.true_concept))
    # Few labels must not pass for a leak. Midway between a fit's errors on its own rows and on
    # others lies, to first order, the error that endless rows would leave.
    limit = splits.totals(errors.true_in_sample + errors.true_concept) / 2
    # That limit is never taken to be above the held-out error.
    limit *= min(1, true_concept_error * splits.part_sizes.sum() / (limit.sum() + 1e-300))

    def beats_true_concepts(row_errors: Floats) -> bool:
        gains = limit - splits.totals(row_errors)
        is_large = gains.sum() > _LEAST_LEAK * limit.sum()
        return bool(is_large) and clearly_positive(gains, splits.part_sizes)

    leaks = beats_true_concepts(errors.sequential)
    if tacit_dim == 0:  # The model is then the joint CBM.
        leaks = leaks or beats_true_concepts(errors.joint)
    return {
        "true_concept_error": true_concept_error,
        "independent_error": float(splits.mean(errors.independent)),
        "sequential_error": float(splits.mean(errors.sequential)),
        "joint_error": float(splits.mean(errors.joint)),
        "leaks": leaks,
    }
