"""What `learnbounds select` prints."""

from typing import NamedTuple

import click
import numpy as np

from learnbounds.cli.terminal import echo_paragraph, echo_table
from learnbounds.concepts.choose.selection import Selection
from learnbounds.concepts.fit.coding import first_levels
from learnbounds.concepts.fit.model import FittedClassifier, FittedModel
from learnbounds.concepts.report.concept_report import ConceptReport
from learnbounds.concepts.report.wording import (
    BASELINES,
    concept_rows,
    held_out_sentence,
    report_sentences,
)
from learnbounds.support.arrays import Floats
from learnbounds.support.wording import counted

# Longer tables are of no use in a terminal, so they are left to --weights and --json.
_MOST_WEIGHTS_SHOWN = 200
_MOST_CONCEPTS_SHOWN = 40
# The table of interventions shows none known, the first ten concepts, and then its last row.
_MOST_STEPS_SHOWN = 11


class _ScoreColumn(NamedTuple):
    """A column of the table of scores, which shows this attribute of a `Selection`."""

    attribute: str
    heading: str
    number_format: str


_LIKELIHOOD_COLUMNS = (
    _ScoreColumn("log_likelihood", "log-likelihood", ".2f"),
    _ScoreColumn("rlct", "λ", ".1f"),
    _ScoreColumn("bic", "BIC", ".2f"),
    _ScoreColumn("sbic", "sBIC", ".2f"),
    _ScoreColumn("posterior", "posterior", ".4f"),
)
_HELD_OUT_COLUMNS = (
    _ScoreColumn("cv_error", "CV error", "#.4g"),
    _ScoreColumn("cv_error_se", "s.e.", "#.2g"),
    _ScoreColumn("cv_log_loss", "CV log loss", ".4f"),
)
_CONCEPT_ERROR_COLUMN = _ScoreColumn("cv_concept_error", "concepts' CV error", "#.4g")


def echo_scores(selection: Selection) -> None:
    """Print what was fitted, the scores of each number of units, and the choice."""
    echo_paragraph(_data_and_model_sentence(selection))
    click.echo()
    _echo_score_table(selection)
    click.echo()
    echo_paragraph(f"Best: {selection.decision}")
    echo_paragraph(_held_out_error_sentence(selection))


def _echo_score_table(selection: Selection) -> None:
    if selection.best_sbic is None:
        shown = [*_HELD_OUT_COLUMNS, _CONCEPT_ERROR_COLUMN]
    else:
        shown = [*_LIKELIHOOD_COLUMNS, *_HELD_OUT_COLUMNS]
    columns = {"tacit units" if selection.model.concepts else "rank": selection.tacit_dim.tolist()}
    for column in shown:
        values = getattr(selection, column.attribute)
        if values is not None:
            columns[column.heading] = [format(v, column.number_format).rstrip(".") for v in values]
    columns[""] = ["<- best" if units == selection.best else "" for units in selection.tacit_dim]
    echo_table(list(columns), zip(*columns.values(), strict=True))


def _held_out_error_sentence(selection: Selection) -> str:
    assert selection.cv_error is not None
    errors = {name: getattr(selection, name) for name in BASELINES}
    baselines = {name: error for name, error in errors.items() if error is not None}
    accuracies = selection.cv_balanced_accuracy
    accuracy = None if accuracies is None else accuracies[selection.best]
    return held_out_sentence(selection.cv_error[selection.best], baselines, accuracy)


def _data_and_model_sentence(selection: Selection) -> str:
    model = selection.model
    rows = counted(selection.n_samples, "row")
    if selection.n_dropped:
        rows += f" ({selection.n_dropped:,} dropped)"
    inputs = counted(len(model.inputs), "input")
    concepts = counted(len(model.concept_columns), "concept")
    if selection.n_labelled is not None and selection.n_labelled != selection.n_samples:
        concepts += f" (all known on {counted(selection.n_labelled, 'row')})"
    if isinstance(model, FittedClassifier):
        outputs = f"{len(model.classes)} classes"
        fit = ["softmax"]
    else:
        outputs = counted(len(model.outputs), "output")
        fit = [f"{selection.noise} noise"]
    fit.append("with an intercept" if selection.intercept else "no intercept")
    if selection.ridge:
        fit.append(f"ridge penalty {selection.ridge:.3g}")
    return f"{rows}, {inputs}, {outputs}, {concepts}; {', '.join(fit)}."


def echo_weights(model: FittedModel) -> None:
    """Print the weights from the concepts to the outputs, and say which the data identify."""
    if not model.concepts:
        return
    units = counted(model.tacit_dim, "tacit unit")
    click.echo(f"\nConcept-to-output weights with their 95% intervals, for {units}:")
    are_few = model.concept_to_output.size <= _MOST_WEIGHTS_SHOWN
    if are_few:
        corner = "class" if isinstance(model, FittedClassifier) else "output"
        _echo_weight_table(model, "concept_to_output", corner, model.outputs)
    else:
        click.echo("Too many to show; give --weights or --json.")
    click.echo()
    echo_paragraph(model.identification)
    if are_few and model.identified_weights.size and not model.weights_identified:
        combinations = [_combination(row, model.outputs) for row in model.identified_contrasts]
        _echo_weight_table(model, "identified_weights", "identified", combinations)


def _echo_weight_table(model: FittedModel, matrix: str, corner: str, row_names: list[str]) -> None:
    """Print one of the model's matrices, which has a column for each concept.

    A text concept's first level is left out, since the other levels' weights are relative to it.
    """
    assert model.margins
    shown = np.flatnonzero(~first_levels(model.concept_columns))
    weights = getattr(model, matrix)
    margins = model.margins[matrix]
    lines = []
    for row, name in enumerate(row_names):
        cells = [f"{weights[row, column]:.4g} ± {margins[row, column]:.2g}" for column in shown]
        lines.append([name, *cells])
    echo_table([corner, *(model.concepts[column] for column in shown)], lines, labels=1)


def _combination(coefficients: Floats, names: list[str]) -> str:
    """A sum such as `fat - 0.25 protein`, which starts with the output whose coefficient is 1."""
    used = np.flatnonzero(coefficients).tolist()
    first, *others = sorted(used, key=lambda position: coefficients[position] != 1)
    text = names[first]
    for position in others:
        sign = "-" if coefficients[position] < 0 else "+"
        text += f" {sign} {abs(coefficients[position]):.4g} {names[position]}"
    return text


def echo_report(report: ConceptReport) -> None:
    """Print the concept report."""
    units = counted(report.tacit_dim, "tacit unit")
    click.echo(f"\nConcept report, on held-out rows, for {units}:")
    rows = concept_rows(report, _MOST_CONCEPTS_SHOWN)
    echo_table(list(rows[0]), (list(row.values()) for row in rows), labels=1)
    n_concepts = len(report.columns["table"]["concept"])
    if len(rows) < n_concepts:
        click.echo(f"These save the most of {n_concepts:,}; give --json for all.")
    if report.leaks is not None:
        click.echo()
        _echo_interventions(report)
    click.echo()
    echo_paragraph(" ".join(report_sentences(report)))


def _echo_interventions(report: ConceptReport) -> None:
    """Print how the error falls as one concept after another becomes known."""
    *steps, last_step = zip(*report.columns["interventions"].values(), strict=True)
    lines = [
        [known, last_added or "", f"{error:.4g}", f"{standard_error:.2g}"]
        for known, last_added, error, standard_error in [*steps[:_MOST_STEPS_SHOWN], last_step]
    ]
    echo_table(["known", "last added", report.measure, "s.e."], lines, labels=2)
