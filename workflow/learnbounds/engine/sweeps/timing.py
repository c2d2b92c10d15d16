"""What rows will cost: as their study declares, or as stored rows did."""

from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.nones import is_none
from learnbounds.support.arrays import Floats

# Shrinks the exponents of a power law that only a few timings support.
_PENALTY = 0.05


def fitted_seconds(timed: CellTable, seconds: Floats, rows: CellTable) -> Floats:
    """The time of each of `rows`, by a power law in the axes that is fitted to `timed` rows."""
    known: list[Any] = [np.zeros(len(seconds))]
    wanted: list[Any] = [np.zeros(len(rows[REPLICATE]))]
    for axis in (axis for axis in timed if axis in rows):
        column, asked = timed[axis], rows[axis]
        if object in (column.dtype, asked.dtype):
            known.append(is_none(column))
            wanted.append(is_none(asked))
            both = [*column.tolist(), *asked.tolist()]
            blank = "" if any(isinstance(value, str) for value in both) else 0
            filled = np.array([blank if value is None else value for value in both])
            column, asked = np.split(filled, [len(column)])
        if column.dtype.kind == "U":
            for level in np.unique(column)[:8]:
                known.append(column == level)
                wanted.append(asked == level)
        elif axis != REPLICATE:
            known.append(np.log1p(np.abs(column * 1.0)))
            wanted.append(np.log1p(np.abs(asked * 1.0)))
    centre = np.mean(known, axis=1)
    design, logs = np.transpose(known) - centre, np.log(seconds.clip(min=1e-6))
    gram = design.T @ design + _PENALTY * np.eye(len(centre))
    slopes = np.linalg.solve(gram, design.T @ (logs - logs.mean())).clip(-4, 4)
    scale = np.exp(logs).sum() / np.exp(design @ slopes).sum()
    exponent = sum(s * (w - c) for s, w, c in zip(slopes, wanted, centre, strict=True))
    estimate: Floats = scale * np.exp(np.clip(exponent, -12, 12))
    return estimate
