"""What `learnbounds select` prints."""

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

_MOST_WEIGHTS_SHOWN, _MOST_CONCEPTS_SHOWN, _MOST_STEPS_SHOWN = 200, 40, 11
_LIKELIHOOD_COLUMNS = {
    "log_likelihood": ("log-likelihood", ".2f"),
    "rlct": ("λ", ".1f"),
    "bic": ("BIC", ".2f"),
    "sbic": ("sBIC", ".2f"),
    "posterior": ("posterior", ".4f"),
}
_HELD_OUT_COLUMNS = {
    "cv_error": ("CV error", "#.4g"),
    "cv_error_se": ("s.e.", "#.2g"),
    "cv_log_loss": ("CV log loss", ".4f"),
}


def echo_scores(selection: Selection) -> None:
    model, best = selection.model, selection.best
    echo_paragraph(_shape(selection))
    click.echo()
    shown = _HELD_OUT_COLUMNS | {"cv_concept_error": ("concepts' CV error", "#.4g")}
    if selection.best_sbic is not None:
        shown = _LIKELIHOOD_COLUMNS | _HELD_OUT_COLUMNS
    columns = {"tacit units" if model.concepts else "rank": selection.tacit_dim.tolist()}
    for name, (heading, digits) in shown.items():
        if (values := getattr(selection, name)) is not None:
            columns[heading] = [f"{value:{digits}}".rstrip(".") for value in values]
    columns[""] = ["<- best" if tacit == best else "" for tacit in selection.tacit_dim]
    echo_table(list(columns), zip(*columns.values(), strict=True))
    click.echo()
    echo_paragraph(f"Best: {selection.decision}")
    others = {key: value for key in BASELINES if (value := getattr(selection, key)) is not None}
    assert selection.cv_error is not None
    balanced = selection.cv_balanced_accuracy
    score = None if balanced is None else balanced[best]
    echo_paragraph(held_out_sentence(selection.cv_error[best], others, score))


def _shape(selection: Selection) -> str:
    model, rows, labelled = selection.model, selection.n_samples, selection.n_labelled
    dropped = f" ({selection.n_dropped:,} dropped)" if selection.n_dropped else ""
    partly = "" if labelled in (None, rows) else f" (all known on {counted(labelled or 0, 'row')})"
    response, kind = counted(len(model.outputs), "output"), f"{selection.noise} noise"
    if isinstance(model, FittedClassifier):
        response, kind = f"{len(model.classes)} classes", "softmax"
    ridge = f", ridge penalty {selection.ridge:.3g}" if selection.ridge else ""
    return (
        f"{counted(rows, 'row')}{dropped}, {counted(len(model.inputs), 'input')}, {response}, "
        f"{counted(len(model.concept_columns), 'concept')}{partly}; {kind}, "
        f"{'with an' if selection.intercept else 'no'} intercept{ridge}."
    )


def echo_weights(model: FittedModel) -> None:
    if not model.concepts:
        return
    assert model.margins
    units = counted(model.tacit_dim, "tacit unit")
    click.echo(f"\nConcept-to-output weights with their 95% intervals, for {units}:")
    shown = model.concept_to_output.size <= _MOST_WEIGHTS_SHOWN
    if shown:
        corner = "class" if isinstance(model, FittedClassifier) else "output"
        _echo_matrix(model, "concept_to_output", corner, model.outputs)
    else:
        click.echo("Too many to show; give --weights or --json.")
    click.echo()
    echo_paragraph(model.identification)
    if shown and model.identified_weights.size and not model.weights_identified:
        sums = [_combination(row, model.outputs) for row in model.identified_contrasts]
        _echo_matrix(model, "identified_weights", "identified", sums)


def echo_report(report: ConceptReport) -> None:
    click.echo(
        f"\nConcept report, on held-out rows, for {counted(report.tacit_dim, 'tacit unit')}:"
    )
    rows = concept_rows(report, _MOST_CONCEPTS_SHOWN)
    echo_table(list(rows[0]), (list(row.values()) for row in rows), labels=1)
    if len(rows) < (concepts := len(report.columns["table"]["concept"])):
        click.echo(f"These save the most of {concepts:,}; give --json for all.")
    if report.leaks is not None:
        click.echo()
        *steps, last = zip(*report.columns["interventions"].values(), strict=True)
        lines = [*steps[:_MOST_STEPS_SHOWN], last]
        echo_table(
            ["known", "last added", report.measure, "s.e."],
            ([n, name or "", f"{error:.4g}", f"{se:.2g}"] for n, name, error, se in lines),
            labels=2,
        )
    click.echo()
    echo_paragraph(" ".join(report_sentences(report)))


def _echo_matrix(model: FittedModel, name: str, corner: str, rows: list[str]) -> None:
    """A text concept's first level is left out, since the others' weights are against it."""
    assert model.margins
    shown = np.flatnonzero(~first_levels(model.concept_columns))
    weights, margins = getattr(model, name)[:, shown], model.margins[name][:, shown]
    lines = (
        [row, *map("{:.4g} ± {:.2g}".format, *cells)]
        for row, *cells in zip(rows, weights, margins, strict=True)
    )
    echo_table([corner, *(model.concepts[position] for position in shown)], lines, labels=1)


def _combination(coefficients: Floats, names: list[str]) -> str:
    """Such as `fat - 0.25 protein`, led by the output whose coefficient is 1."""
    terms = [(value, name) for value, name in zip(coefficients, names, strict=True) if value]
    (_, first), *others = sorted(terms, key=lambda term: term[0] != 1)
    return first + "".join(f" {'-' if v < 0 else '+'} {abs(v):.4g} {name}" for v, name in others)
