"""What a sweep's section says: its study's finding, and whether to trust it."""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from learnbounds.engine.axes.labels import cell_label, value_label
from learnbounds.engine.cubes.failures import failed_checks
from learnbounds.engine.cubes.lookup import count, headline, largest_cell, plain_cubes, result_dims
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import as_written, quoted
from learnbounds.plots.flags import estimates, flag_counts, flags_on, has_error
from learnbounds.support.wording import counted

_MAX_TOLD = 6


class Trust(NamedTuple):
    level: Literal["good", "note", "warning"]
    text: str
    notes: Sequence[str] = ()


def sweep_findings(study: Study, cube: xr.Dataset) -> dict[str, Finding]:
    """A finding for each of the last few choices of settings, by its label.

    The very last comes first, since the study's figures show it.
    """
    found = {}
    if not (tell := study.findings):
        return {"": _ranges(study, cube)}
    for settings, part in reversed(deque(plain_cubes(study, cube), _MAX_TOLD)):
        told = tell(part)
        if not isinstance(told, Finding):  # A user's sentences.
            ranges = _ranges(study, part)
            answer, *sentences = list(told) or [ranges.answer]
            told = Finding(answer, sentences, ranges.table)
        found[cell_label(settings)] = told
    return found or {"": _ranges(study, cube)}


def sweep_trust(
    study: Study, cube: xr.Dataset, warnings: Sequence[str], claims: Sequence[Mapping[str, Any]]
) -> Trust:
    """A violated claim of a paper is a result. One of our own puts our numbers in doubt."""
    failed, warned = failed_checks(study, cube), failed_checks(study, cube, warned=True)
    early = {check: cells for check, cells in failed.items() if check.along and check not in warned}
    notes = [
        f"Flagged in {counted(int(cells.sum()), 'cell')}, though not at the largest "
        f"{check.along}: {str(check).removeprefix(f'{check.label}: ')}."
        for check, cells in early.items()
    ]
    ours = [row for row in claims if row["cells_violated"] and row["source"] == "learnbounds"]
    if warnings or warned or ours:
        faults = [*flag_counts(cube).values()]
        faults += [f"{counted(len(ours), 'self-check')} failed"] * bool(ours)
        if len(warnings) > sum(bool(check.flag) for check in warned):
            faults.append(counted(len(warnings), "warning"))
        return Trust("warning", "; ".join(faults), notes)
    if early:
        axes = " and ".join(dict.fromkeys(str(check.along) for check in early))
        return Trust("note", f"small {axes.replace('n_samples', 'n')} is flagged", notes)
    if not study.simulation:
        return Trust("good", "no sampling error")
    if caution := next(iter(sweep_findings(study, cube).values())).caution:
        return Trust("note", caution)
    if not study.variables and not any(has_error(cube, name) for name in estimates(cube, study)):
        return Trust("note", "no standard errors")
    return Trust("good", "no cell flagged")


def _ranges(study: Study, cube: xr.Dataset) -> Finding:
    """The ends of each main variable, among its cells that have no flag."""
    names, measured = headline(cube, study)[:_MAX_TOLD], estimates(cube, study)
    told, table = [], []
    for name in names:
        values, shown = cube[name].where(np.isfinite(cube[name])), as_written(name)
        finite = count(values)
        for cells in flags_on(cube, name).values() if name in measured else ():
            values = values.where(~cells)
        unflagged = " without a flag" * (count(values) < finite)
        if not count(values):
            told.append([f"{shown} has no finite value{unflagged}."])
            continue
        (low, lowest), (high, highest) = (_end(cube, name, sign * values) for sign in (-1, 1))
        noun = "value" if set(values.dims) & set(result_dims(cube)) else "cell"
        over = f"{counted(count(values), noun)}{unflagged}"
        if values.min() == values.max():
            told.append([f"{shown} is {low} in {'each of ' * (count(values) > 1)}{over}."])
        else:
            places = [f"It is lowest at {lowest}.", f"It is highest at {highest}."]
            told.append([f"{shown} runs from {low} to {high} over {over}.", *places])
        cells_counted = f"{count(values):,}"
        table.append({"variable": shown, "cells": cells_counted, "lowest": low, "highest": high})
    return Finding(told[0][0], told[0][1:], table)


def _end(cube: xr.Dataset, name: str, merit: xr.DataArray) -> tuple[str, str]:
    """The value with the most `merit`, and its place."""
    at = cube.sel(largest_cell(merit))
    varying = [key for key, values in merit.coords.items() if values.size > 1]
    place = ", ".join(f"{key} = {value_label(at[key])}" for key in varying)
    error = at[f"{name}_se"] if has_error(cube, name) else np.nan
    return quoted(at[name], error, digits=4), as_written(place)
