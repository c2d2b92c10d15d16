"""A selection and its concept report in words, for the terminal, a caption and the page."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.concepts.report.concept_report import FEWEST_PARTS, FEWEST_ROWS, ConceptReport
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import as_written
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    import xarray as xr

#: The errors that a model's is compared with, and what the text calls each.
BASELINES = {
    "cv_least_squares": "least squares",
    "cv_logistic": "logistic regression",
    "cv_cbm": "a full CBM",
    "base_error": "the commonest class",
}
_MOST_CONCEPTS_ON_A_PAGE = 12


def stored_report(result: "xr.Dataset") -> ConceptReport | None:
    """The report in a pipeline's file. There is none without concepts, or in an early version."""
    content = result.attrs.get("concept_report")
    return ConceptReport.from_dict(json.loads(content)) if content else None


def finding(name: str, result: "xr.Dataset") -> Finding:
    """The choice, its held-out error and any concept report. Warnings are not part of it."""
    best = int(result["best"])
    # Files from version 0.1 hold sBIC's choice, and no errors.
    decision = result.attrs.get("decision", f"{counted(best, 'tacit unit')}, by sBIC.")
    choice, _, reason = decision.partition(", by ")
    answer = f"For {name} ({counted(int(result['n_samples']), 'row')}), use {choice.rstrip('.')}."
    sentences = []
    if reason:
        sentences.append(f"That is chosen by {reason}")
    if "cv_error" in result:
        baselines = {key: float(result[key]) for key in BASELINES if key in result}
        accuracies = result.get("cv_balanced_accuracy")
        accuracy = None if accuracies is None else float(accuracies[best])
        sentences.append(held_out_sentence(float(result["cv_error"][best]), baselines, accuracy))
    table = []
    if report := stored_report(result):
        if report.leaks:
            answer += " Its concepts leak, so they may not be what explains the output."
        sentences += report_sentences(report)
        for row in concept_rows(report, _MOST_CONCEPTS_ON_A_PAGE):
            table.append({heading: as_written(cell) for heading, cell in row.items()})
    return Finding(as_written(answer), [as_written(sentence) for sentence in sentences], table)


def held_out_sentence(error: float, baselines: Mapping[str, float], balanced: float | None) -> str:
    """Compares an error with the `baselines` that apply, and gives any `balanced` accuracy."""
    measure = "error rate" if "cv_logistic" in baselines else "mean squared error"
    *others, last = (f"{value:.4g} for {BASELINES[key]}" for key, value in baselines.items())
    against = f"{', '.join(others)} and {last}" if others else last
    sentence = f"The cross-validated {measure} is {error:.4g}, against {against}."
    if balanced is not None:
        sentence += f" The balanced accuracy is {balanced:.3f}."
    return sentence


def report_sentences(report: ConceptReport) -> list[str]:
    """Which concept to measure first, how the CBMs compare, and whether the concepts leak."""
    advice = "No concept stands out as one to measure on new rows."
    if report.next_concept is not None:
        advice = f"On a new row, measure {report.next_concept!r} first."
    if report.leaks is None:
        return [
            advice,
            f"Under {FEWEST_ROWS} held-out rows, or {FEWEST_PARTS} folds, have every concept, so "
            "there is no intervention curve and leakage was not tested.",
        ]
    return [
        advice,
        f"The true concepts alone give an error of {report.true_concept_error:.4g}. From predicted "
        f"ones, an independent CBM gives {report.independent_error:.4g}, a sequential one "
        f"{report.sequential_error:.4g} and a joint one {report.joint_error:.4g}.",
        "The concepts leak." if report.leaks else "No leak was found.",
    ]


def leak_warnings(report: ConceptReport | None) -> list[str]:
    if not report or not report.leaks:
        return []
    error = report.sequential_error
    if report.tacit_dim == 0:
        error = min(error, report.joint_error)
    return [
        f"Concept leakage: a model that sees only fitted concept scores has an error of "
        f"{error:.4g}, against {report.true_concept_error:.4g} for the true concepts. So the "
        "scores carry something besides the concepts, and needing few tacit units does not mean "
        "that the concepts explain the output. Noisy concept labels have the same effect, even "
        "when nothing leaks."
    ]


def concept_rows(report: ConceptReport, most: int) -> list[dict[str, str]]:
    """The rows of the report's table as text. Of more than `most`, those that save the most."""
    columns = report.columns["table"]
    shown = np.arange(len(columns["concept"]))
    if len(shown) > most:
        shown = np.argsort(np.negative(columns["saving"]), kind="stable")[:most]
    rows = []
    for position in shown:
        values = {key: column[position] for key, column in columns.items()}
        row = {"concept": values["concept"], "R²": _cell(values["r2"], ".2f")}
        if "auc" in values:
            row["AUC"] = _cell(values["auc"], ".2f")
        row["effect when set"] = f"{values['effect']:+z.3g} on {values['effect_on']}"
        row["error saved if known"] = _cell(values["saving"], ".3g")
        row["s.e."] = _cell(values["saving_se"], ".2g")
        rows.append(row)
    return rows


def _cell(value: float, digits: str) -> str:
    return "" if np.isnan(value) else f"{value:z{digits}}"
