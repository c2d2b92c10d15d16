"""A selection and its concept report in words, for the terminal, a caption and the page."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.concepts.report.concept_report import FEWEST_ROWS, ConceptReport
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import as_written
from learnbounds.support.wording import counted

if TYPE_CHECKING:
    import xarray as xr

BASELINES = {
    "cv_least_squares": "least squares",
    "cv_logistic": "logistic regression",
    "cv_cbm": "a full CBM",
    "base_error": "the commonest class",
}
_MOST_CONCEPTS_ON_A_PAGE = 12


def stored_report(result: "xr.Dataset") -> ConceptReport | None:
    """That of a pipeline's file, unless it has no concepts or is from an earlier version."""
    content = result.attrs.get("concept_report")
    return ConceptReport.from_dict(json.loads(content)) if content else None


def finding(name: str, result: "xr.Dataset") -> Finding:
    """The choice, its held-out error and any concept report. Warnings are not part of it."""
    best, report = int(result["best"]), stored_report(result)
    # Files from version 0.1 hold sBIC's choice, and no errors.
    decision = result.attrs.get("decision", f"{counted(best, 'tacit unit')}, by sBIC.")
    first, _, others = decision.partition(", by ")
    answer = f"For {name} ({counted(int(result['n_samples']), 'row')}), use {first.rstrip('.')}."
    sentences = [f"That is chosen by {others}"] * bool(others)
    if "cv_error" in result:
        baselines = {key: float(result[key]) for key in BASELINES if key in result}
        balanced = result.get("cv_balanced_accuracy")
        score = None if balanced is None else float(balanced[best])
        sentences.append(held_out_sentence(float(result["cv_error"][best]), baselines, score))
    rows = []
    if report:
        answer += " Its concepts leak, so they may not be what explains the output." * bool(
            report.leaks
        )
        sentences += report_sentences(report)
        rows = concept_rows(report, _MOST_CONCEPTS_ON_A_PAGE)
    table = [{heading: as_written(cell) for heading, cell in row.items()} for row in rows]
    return Finding(as_written(answer), [*map(as_written, sentences)], table)


def held_out_sentence(error: float, baselines: Mapping[str, float], balanced: float | None) -> str:
    """`baselines` has the keys of `BASELINES` that apply, and `balanced` is an accuracy."""
    measure = "error rate" if "cv_logistic" in baselines else "mean squared error"
    *others, last = (f"{value:.4g} for {BASELINES[key]}" for key, value in baselines.items())
    against = f"{', '.join(others)} and {last}" if others else last
    score = "" if balanced is None else f" The balanced accuracy is {balanced:.3f}."
    return f"The cross-validated {measure} is {error:.4g}, against {against}.{score}"


def report_sentences(report: ConceptReport) -> list[str]:
    advice = "No concept stands out as one to measure on new rows."
    if report.next_concept is not None:
        advice = f"On a new row, measure {report.next_concept!r} first."
    if report.leaks is None:
        return [
            advice,
            f"Under {FEWEST_ROWS} held-out rows, or 3 folds, have every concept, so there is no "
            "intervention curve and leakage was not tested.",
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
    error = min([report.sequential_error, report.joint_error][: 1 + (report.tacit_dim == 0)])
    return [
        f"Concept leakage: a model that sees only fitted concept scores has an error of "
        f"{error:.4g}, against {report.true_concept_error:.4g} for the true concepts. So the "
        "scores carry something besides the concepts, and needing few tacit units does not mean "
        "that the concepts explain the output. Noisy concept labels have the same effect, "
        "innocently."
    ]


def concept_rows(report: ConceptReport, most: int) -> list[dict[str, str]]:
    """The report's table as text, or the `most` rows that save the most."""

    def cell(value: float, digits: str) -> str:
        return "" if np.isnan(value) else f"{value:z{digits}}"

    columns = report.columns["table"]
    order = np.arange(len(columns["concept"]))
    if len(order) > most:
        order = np.argsort(np.negative(columns["saving"]), kind="stable")[:most]
    return [
        {"concept": row["concept"], "R²": cell(row["r2"], ".2f")}
        | ({"AUC": cell(row["auc"], ".2f")} if "auc" in row else {})
        | {"effect when set": f"{row['effect']:+z.3g} on {row['effect_on']}"}
        | {
            "error saved if known": cell(row["saving"], ".3g"),
            "s.e.": cell(row["saving_se"], ".2g"),
        }
        for row in ({key: column[place] for key, column in columns.items()} for place in order)
    ]
