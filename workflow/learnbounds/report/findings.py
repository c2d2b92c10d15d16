"""What a sweep's section says: its study's finding, and whether to trust it."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from learnbounds.engine.axes.labels import cell_label, value_label
from learnbounds.engine.cubes.failures import failed_checks
from learnbounds.engine.cubes.lookup import (
    count,
    explaining_missing_se,
    headline,
    largest_cell,
    plain_cubes,
    result_dims,
)
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import as_written, quoted
from learnbounds.plots.flags import estimates, flag_counts, flags_on, has_error
from learnbounds.support.wording import counted

# A section has findings for at most this many choices of settings.
_MAX_SETTINGS = 6
# The default finding covers at most this many variables.
_MAX_VARIABLES = 6


class Trust(NamedTuple):
    """A section's badge, with any notes that go beside its finding.

    "good" is green: exact formulas, or estimates with no flagged cell. "note" is yellow: only the
    smaller n are flagged, the values have no standard errors, or the answer rests on too few fits.
    "warning" is red: flagged cells, a warning, or a failed check of learnbounds' own formulas.
    """

    level: Literal["good", "note", "warning"]
    text: str
    notes: Sequence[str] = ()


def sweep_findings(study: Study, cube: xr.Dataset) -> dict[str, Finding]:
    """A finding for each of the last few choices of settings, by its label.

    The very last comes first, since the study's figures show it.
    """
    if not study.findings:
        return {"": _ranges(study, cube)}
    found = {}
    for settings, part in reversed(deque(plain_cubes(study, cube), maxlen=_MAX_SETTINGS)):
        with explaining_missing_se(f"{study.name}: a finding", part):
            finding = study.findings(part)
        if not isinstance(finding, Finding):  # A user's study gives plain sentences.
            ranges = _ranges(study, part)
            answer, *sentences = list(finding) or [ranges.answer]
            finding = Finding(answer, sentences, ranges.table)
        found[cell_label(settings)] = finding
    return found or {"": _ranges(study, cube)}


def sweep_trust(
    study: Study, cube: xr.Dataset, warnings: Sequence[str], claims: Sequence[Mapping[str, Any]]
) -> Trust:
    """Choose a sweep's badge.

    A violated claim of a paper is a result, and costs no trust. One of learnbounds' own puts the
    numbers in doubt.
    """
    failed = failed_checks(study, cube)
    warned = failed_checks(study, cube, warned=True)
    # These checks fail only early along an axis, such as at a small n.
    early = {check: cells for check, cells in failed.items() if check.along and check not in warned}
    notes = [
        f"Flagged in {counted(int(cells.sum()), 'cell')}, though not at the largest "
        f"{check.along}: {str(check).removeprefix(f'{check.label}: ')}."
        for check, cells in early.items()
    ]
    ours = [row for row in claims if row["cells_violated"] and row["source"] == "learnbounds"]
    if warnings or warned or ours:
        faults = [*flag_counts(cube).values()]
        if ours:
            faults.append(f"{counted(len(ours), 'self-check')} failed")
        warnings_of_flags = sum(1 for check in warned if check.flag)
        if len(warnings) > warnings_of_flags:
            faults.append(counted(len(warnings), "warning"))
        return Trust("warning", "; ".join(faults), notes)
    if early:
        axes = " and ".join(dict.fromkeys(str(check.along) for check in early))
        return Trust("note", f"small {axes.replace('n_samples', 'n')} is flagged", notes)
    if not study.simulation:
        return Trust("good", "no sampling error")
    shown_finding = next(iter(sweep_findings(study, cube).values()))
    if shown_finding.caution:
        return Trust("note", shown_finding.caution)
    if not study.variables and not any(has_error(cube, name) for name in estimates(cube, study)):
        return Trust("note", "no standard errors")
    return Trust("good", "no cell flagged")


class _VariableRange(NamedTuple):
    """Sentences on a variable's range, and its row of the table unless it has no value."""

    sentences: list[str]
    row: dict[str, str] | None


class _Extreme(NamedTuple):
    value: str
    place: str


def _ranges(study: Study, cube: xr.Dataset) -> Finding:
    """The default finding: the range of each main variable, over its cells that have no flag."""
    measured = estimates(cube, study)
    names = headline(cube, study)[:_MAX_VARIABLES]
    ranges = [_variable_range(cube, name, is_estimate=name in measured) for name in names]
    answer, *sentences = ranges[0].sentences
    return Finding(answer, sentences, [each.row for each in ranges if each.row])


def _variable_range(cube: xr.Dataset, name: str, is_estimate: bool) -> _VariableRange:
    shown = as_written(name)
    values = cube[name].where(np.isfinite(cube[name]))
    finite_count = count(values)
    if is_estimate:
        for cells in flags_on(cube, name).values():
            values = values.where(~cells)
    kept_count = count(values)
    unflagged = " without a flag" if kept_count < finite_count else ""
    if not kept_count:
        return _VariableRange([f"{shown} has no finite value{unflagged}."], None)

    low = _extreme(cube, name, -values)
    high = _extreme(cube, name, values)
    noun = "value" if set(values.dims) & set(result_dims(cube)) else "cell"
    over = f"{counted(kept_count, noun)}{unflagged}"
    if kept_count == 1:
        sentences = [f"{shown} is {low.value} in {over}."]
    elif values.min() == values.max():
        sentences = [f"{shown} is {low.value} in each of {over}."]
    else:
        sentences = [
            f"{shown} runs from {low.value} to {high.value} over {over}.",
            f"It is lowest at {low.place}.",
            f"It is highest at {high.place}.",
        ]
    row = {
        "variable": shown,
        "cells": f"{kept_count:,}",
        "lowest": low.value,
        "highest": high.value,
    }
    return _VariableRange(sentences, row)


def _extreme(cube: xr.Dataset, name: str, score: xr.DataArray) -> _Extreme:
    """Quote the variable's value in the cell with the highest `score`, and name that cell."""
    at = cube.sel(largest_cell(score))
    varying = [key for key, values in score.coords.items() if values.size > 1]
    place = ", ".join(f"{key} = {value_label(at[key])}" for key in varying)
    error = at[f"{name}_se"] if has_error(cube, name) else np.nan
    return _Extreme(quoted(at[name], error, digits=4), as_written(place))
