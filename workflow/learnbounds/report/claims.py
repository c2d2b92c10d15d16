"""Tests the studies' statements against their cubes, for `claims.csv`."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.cubes.lookup import (
    cell_at,
    explaining_missing_se,
    given_cell,
    is_free,
    with_settings,
)
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.statements.claim import Claim, Comparison
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# The two kinds of evidence that a row can have.
FORMULA = "formula against formula"
SIMULATION = "simulation"


class ClaimRow(NamedTuple):
    """One row of `claims.csv`.

    A cell's slack is `larger` − `smaller`, so near 0 the claim is tight and below 0 it is exceeded.
    `worst_cell` is the one with `min_slack`. A noisy cell can have that and still be within its
    allowance, so `worst_violation` names the cell that is furthest beyond its own allowance.
    """

    claim: str
    source: str
    study: str
    statement: str
    cells_checked: int
    cells_violated: int
    min_slack: float
    median_slack: float
    max_slack: float
    slack_unit: str
    worst_cell: str
    violated_where: str
    worst_violation: str


def check(claim: Claim, cube: xr.Dataset) -> ClaimRow | None:
    """The row for `claim`, or None if the cube has no cell that tests it."""
    if claim.along and not is_free(cube, claim.along):
        return None
    cube = with_settings(cube)
    with explaining_missing_se(f"the claim {claim.name}", cube):
        returned = claim.compare(cube)
    if not isinstance(returned, tuple) or len(returned) not in (2, 3):
        raise InputError(
            f"the claim {claim.name} returned a {type(returned).__name__}; return "
            "(smaller, larger) or (smaller, larger, allowance)"
        )
    comparison = Comparison(*returned)
    slack = xr.DataArray(comparison.larger - comparison.smaller)
    slack, margin = (
        values.transpose(*cube.coords, missing_dims="ignore")
        for values in xr.broadcast(slack, slack + comparison.allowance)
    )
    checked = margin.notnull().to_numpy()
    if not checked.any():
        return None
    slacks = slack.to_numpy()[checked]
    margins = margin.to_numpy()[checked]
    positions = np.flatnonzero(checked)

    def label_of_least(values: Floats) -> str:
        return cell_label(given_cell(cube, cell_at(slack, positions[values.argmin()])))

    violated = margin < 0
    return ClaimRow(
        claim=claim.name,
        source=claim.source,
        study=cube.attrs["study"],
        statement=claim.statement,
        cells_checked=len(slacks),
        cells_violated=int((margins < 0).sum()),
        min_slack=float(slacks.min()),
        median_slack=float(np.median(slacks)),
        max_slack=float(slacks.max()),
        slack_unit=claim.unit,
        worst_cell=label_of_least(slacks),
        violated_where=_covering_condition(claim, cube, violated) if violated.any() else "",
        worst_violation=label_of_least(margins) if violated.any() else "",
    )


def _covering_condition(claim: Claim, cube: xr.Dataset, violated: xr.DataArray) -> str:
    """Return the wording of the claim's first condition that holds in every violated cell."""
    for wording, holds in claim.conditions.items():
        if (holds(cube) | ~violated).all():
            return wording
    return ""


def check_claims(sweeps: Iterable[tuple[str, Study, xr.Dataset]]) -> pd.DataFrame:
    """Test each claim that a sweep has a cell for. A sweep is its name, its study and its cube."""
    sweeps = list(sweeps)
    rows = []
    swept = {study.name for _, study, _ in sweeps}
    for name, study, cube in sweeps:
        for claim in study.claims:
            if claim.borrowed_from in swept:  # The study that owns it tests it.
                continue
            if row := check(claim, cube):
                is_simulated = study.simulation and not claim.borrowed_from
                rows.append((*row, SIMULATION if is_simulated else FORMULA, name))
    return pd.DataFrame(rows, columns=[*ClaimRow._fields, "evidence", "sweep"])
