"""What held-out rows say of a model's concepts, and how a regression or a classifier is asked."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

import numpy as np

from learnbounds.concepts.fit.model import FittedClassifier, FittedModel
from learnbounds.concepts.fit.splits import Splits, clearly_positive
from learnbounds.support.arrays import Bools, Floats

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

FEWEST_ROWS, _FEWEST_PARTS = 20, 3
_LEAST_LEAK = 0.05  # Of the true concepts' error. Enough rows make any difference clear.
_GREEDY_STEPS, _EFFECT_ROWS = 10, 500
_FRAMES = ("table", "effects", "interventions")


@dataclass(frozen=True, eq=False, repr=False)
class ConceptReport:
    """Whether a model's concepts explain its output, by cross-validation.

    Errors are in `measure`. All but those in `table` come from the `n_rows` held-out rows that have
    every concept, and are NaN if these are fewer than 20.

    Attributes
    ----------
    tacit_dim : int
        That of the model which `table`, `effects` and `interventions` describe.
    table : data frame
        A row for each concept, or level of a text one. On the held-out `rows` that have it: how
        well it is predicted, as `r2` and for a classifier's 0 or 1 as `auc`; and the `saving` in
        error from knowing it alone, with `saving_se`. Its largest `effect` is on `effect_on`.
    effects : data frame (outputs, concepts)
        What setting one concept does to an output, or on average to a class's probability: 1 in
        place of 0, a level in place of the first, or one unit above its predicted value. For a
        classifier that unit is the concept's standard deviation.
    interventions : data frame
        The `error` and `error_se` with 0, 1, … concepts known, in an order that each split's
        training rows choose. `concept` is the order that all the rows choose.
    next_concept : str or None
        The one to measure first on a new row, if its `saving` is above its standard error.
    true_concept_error : float
        That of a linear model of the true concepts alone.
    independent_error, sequential_error, joint_error : float
        Those of Koh et al.'s three CBMs: that same model fed predicted concepts; one fitted to the
        predicted concepts; and one fitted together with them, which is ours with no tacit units.
    leaks : bool or None
        Whether the sequential CBM, or the joint one if it is the model, clearly beats the true
        concepts. None if too few rows have every concept to tell.
    columns : dict
        The three data frames as lists by column, so that a command need not import pandas.
    """

    tacit_dim: int
    measure: str
    n_rows: int
    columns: dict[str, dict[str, list[Any]]]
    next_concept: str | None
    true_concept_error: float = np.nan
    independent_error: float = np.nan
    sequential_error: float = np.nan
    joint_error: float = np.nan
    leaks: bool | None = None

    def __repr__(self) -> str:
        return (
            f"ConceptReport(leaks={self.leaks}, next_concept={self.next_concept!r}, "
            f"true_concept_error={self.true_concept_error:.4g})"
        )

    @cached_property
    def table(self) -> "pd.DataFrame":
        """How well each concept is predicted, what it does and what it saves."""
        return _frame(self.columns["table"]).set_index("concept")

    @cached_property
    def effects(self) -> "pd.DataFrame":
        """What setting each concept does to each output."""
        own = self.columns["effects"]
        return _frame(own["effect"], own["output"], self.table.index).rename_axis("output")

    @cached_property
    def interventions(self) -> "pd.DataFrame":
        """The error with 0, 1, … concepts known."""
        return _frame(self.columns["interventions"]).set_index("n_known")

    def plot(self) -> "Figure":
        """How well each concept is predicted, what it saves, the curve, and the CBMs' errors."""
        from learnbounds.concepts.report.figure import report_figure

        return report_figure(self)

    def to_dict(self) -> dict[str, Any]:
        """Every attribute as a JSON value, with None for NaN. A data frame is a dict of columns."""
        content = asdict(self)
        content |= content.pop("columns")
        return {name: _without_nan(value) for name, value in content.items()}

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        """The report that `to_dict` gave this."""
        values: dict[str, Any] = {
            k: np.nan if v is None and k.endswith("_error") else v for k, v in content.items()
        }
        columns = {
            name: {k: [np.nan if v is None else v for v in c] for k, c in values.pop(name).items()}
            for name in _FRAMES
        }
        return cls(columns=columns, **values)


def _frame(*arguments: Any) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(*arguments)


def _without_nan(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: [*map(_without_nan, column)] for key, column in value.items()}
    return None if isinstance(value, float) and np.isnan(value) else value


class Trial(Protocol):
    """Predictions for some rows, given the concepts that are known so far."""

    def knowing(self, concept: int) -> Self:
        """With one more of the table's concepts."""

    @property
    def loss(self) -> float:
        """What the order of the concepts minimises."""

    @property
    def errors(self) -> Floats:
        """Each row's."""


class Bottlenecks(NamedTuple):
    """Each row's error under models that see only concepts: held out, but for `true_in_sample`."""

    true_in_sample: Floats
    true_concept: Floats
    independent: Floats
    sequential: Floats
    joint: Floats


class HeldOut(Protocol):
    """One model's cross-validation. `known` says which of the table's concepts each row has."""

    measure: str
    splits: Splits
    known: Bools

    def trial(self, split: int, rows: Bools) -> Trial:
        """With no concept known yet, and what the split's training rows say of interventions."""

    def training(self, split: int | None) -> Trial:
        """A trial whose loss is that of the split's training rows, or of all the rows."""

    def accuracy(self) -> Iterator[dict[str, float]]:
        """How well each of the model's concepts is predicted."""

    def bottlenecks(self, rows: Bools) -> Bottlenecks:
        """For these rows, which have every concept."""


def report_on(held: HeldOut, model: FittedModel, x: Floats, steps: Floats) -> ConceptReport:
    """Effects are means over rows of `x`, for a real concept that is raised by its step."""
    splits, names = held.splits, list(model.concept_columns)
    savings, curve = np.zeros(held.known.shape), np.zeros((len(held.known), len(names) + 1))
    for split, rows in enumerate(splits.test):
        trial = held.trial(split, rows)
        curve[rows, 0] = trial.errors
        for concept in range(len(names)):
            savings[rows, concept] = curve[rows, 0] - trial.knowing(concept).errors
        for step, concept in enumerate(_order(held.training(split), len(names)), 1):
            trial = trial.knowing(concept)
            curve[rows, step] = trial.errors
    order, worth, next_concept = _order(held.training(None), len(names)), [], None
    for concept, own in enumerate(model.concept_columns.values()):
        rows = held.known[:, concept]
        part, saved = splits.where(rows), savings[rows, concept]
        is_measured = len(part.sizes) >= _FEWEST_PARTS
        mean, error = map(float, part.mean(saved)) if is_measured else (np.nan, np.nan)
        worth += [{"saving": mean, "saving_se": error, "rows": round(part.sizes.sum())}] * len(own)
        if concept == order[0] and mean > error:
            next_concept = names[concept]

    effects = _effects(model, x[:: -(-len(x) // _EFFECT_ROWS)], steps)
    # Outputs are compared in the sizes of their errors, and probabilities as they are.
    scales = 1 if model.noise_covariance is None else model.deviations(x[:1]).T + 1e-300
    largest = np.abs(effects / scales + 1e-9 * np.abs(effects / scales)).argmax(axis=0)
    table = [
        {"concept": name, **accuracy, "effect": float(own[output])}
        | {"effect_on": model.outputs[output], **saved}
        for name, accuracy, own, output, saved in zip(
            model.concepts, held.accuracy(), effects.T, largest, worth, strict=True
        )
    ]
    rows = np.asarray(held.known.all(axis=1))
    part, comparison, errors = splits.where(rows), {}, np.full((2, len(names) + 1), np.nan)
    if part.sizes.sum() >= FEWEST_ROWS and len(part.sizes) >= _FEWEST_PARTS:
        errors = np.array(part.mean(curve[rows]))
        comparison = _compared(held.bottlenecks(rows), part, model.tacit_dim == 0)
    added = [None, *(names[concept] for concept in order)]
    columns: dict[str, dict[str, list[Any]]] = {
        "table": {key: [row[key] for row in table] for key in table[0]},
        # A concept may have any name, so its effects are not listed under it.
        "effects": {"output": model.outputs, "effect": effects.tolist()},
        "interventions": {"n_known": [*range(len(added))], "concept": added}
        | {"error": errors[0].tolist(), "error_se": errors[1].tolist()},
    }
    return ConceptReport(
        tacit_dim=model.tacit_dim,
        measure=held.measure,
        n_rows=round(part.sizes.sum()),
        columns=columns,
        next_concept=next_concept,
        **comparison,
    )


def _order(trial: Trial, concepts: int) -> list[int]:
    """Greedily, the concept that lowers the loss most. The last step ranks all that are left."""
    order, waiting = [], list(range(concepts))
    for _ in range(min(concepts, _GREEDY_STEPS, 1 + 2000 // concepts)):
        losses = {concept: trial.knowing(concept).loss for concept in waiting}
        best, *waiting = sorted(waiting, key=losses.__getitem__)
        order.append(best)
        trial = trial.knowing(best)
    return order + waiting


def _effects(model: FittedModel, x: Floats, steps: Floats) -> Floats:
    is_classifier = isinstance(model, FittedClassifier)
    x = x if is_classifier else x[:1]  # A regression's effects are the same on every row.
    predicted, effects = model.expected_concepts(x), []

    def response(own: Any, values: Any) -> Floats:
        known = np.full(predicted.shape, np.nan)
        known[:, own] = values
        return np.asarray(model.respond(x, known).mean(axis=0))

    for own in model.concept_columns.values():
        if len(own) > 1:
            responses = [response(own, level) for level in np.eye(len(own))]
            effects += [each - responses[0] for each in responses]
        elif isinstance(model, FittedClassifier) and model.binary[own[0]]:
            effects.append(response(own, 1) - response(own, 0))
        else:
            low = predicted[:, own]
            effects.append(response(own, low + steps[own]) - response(own, low))
    return np.array(effects).T


def _compared(errors: Bottlenecks, splits: Splits, is_joint: bool) -> dict[str, Any]:
    names = ("true_concept", "independent", "sequential", "joint")
    means = {f"{name}_error": float(splits.mean(getattr(errors, name))[0]) for name in names}
    # Few labels must not pass for a leak. Midway between a fit's errors on its own rows and on
    # others lies, to first order, the error that endless rows would leave.
    limit = splits.totals(errors.true_in_sample + errors.true_concept) / 2
    limit *= min(1, means["true_concept_error"] * splits.sizes.sum() / (limit.sum() + 1e-300))
    gains = [limit - splits.totals(e) for e in (errors.sequential, errors.joint)[: 1 + is_joint]]
    large = (gain for gain in gains if gain.sum() > _LEAST_LEAK * limit.sum())
    return means | {"leaks": any(clearly_positive(gain, splits.sizes) for gain in large)}
