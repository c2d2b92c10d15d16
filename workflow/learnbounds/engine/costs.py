"""What rows will cost: as their study declares, or as stored rows did."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from learnbounds.engine.grid import Coordinates
from learnbounds.engine.keys import REPLICATE, Cells, Key, each_cell, named
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

Cost = Callable[[Cells], Any]
# Shrinks the exponents of a power law that only a few timings support.
_PENALTY = 0.05


def read_cost(study: str, unit: str, declared: Any, keys: Mapping[str, Key]) -> Cost:
    """A number, a function of some keys or a function of `cells`, as the last of these."""
    function: Any = declared if callable(declared) else lambda: declared
    if list(inspect.signature(function).parameters) != ["cells"] or "cells" in keys:
        names = named(unit, function, keys)
        each = each_cell(f"{study}: {unit}", function, names, float)
        function = lambda cells: each(*map(cells.get, names))  # noqa: E731

    def cost(cells: Cells) -> Any:
        values = np.asarray(function(cells))
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(f"{study}: {unit}= is negative or not finite; give a positive number")
        return values.clip(min=1e-6)

    return cost


def declared_cost(cost: Cost, rows: Coordinates, arguments: Mapping[str, Any]) -> Floats:
    return np.full(len(rows[REPLICATE]), cost({**rows, **arguments}), dtype=np.float64)


def fitted_seconds(timed: Coordinates, seconds: Floats, rows: Coordinates) -> Floats:
    """The time of each of `rows`, by a power law in the axes that is fitted to `timed` rows."""
    known, wanted = [np.zeros(len(seconds))], [np.zeros(len(rows[REPLICATE]))]
    for axis, column in timed.items():
        if column.dtype.kind == "U":
            for level in np.unique(column)[:8]:
                known.append(column == level)
                wanted.append(rows[axis] == level)
        elif axis != REPLICATE:
            known.append(np.log1p(np.abs(column * 1.0)))
            wanted.append(np.log1p(np.abs(rows[axis] * 1.0)))
    centre = np.mean(known, axis=1)
    design, logs = np.transpose(known) - centre, np.log(seconds.clip(min=1e-6))
    gram = design.T @ design + _PENALTY * np.eye(len(centre))
    slopes = np.linalg.solve(gram, design.T @ (logs - logs.mean())).clip(-4, 4)
    scale = np.exp(logs).sum() / np.exp(design @ slopes).sum()
    exponent = sum(s * (w - c) for s, w, c in zip(slopes, wanted, centre, strict=True))
    estimate: Floats = scale * np.exp(np.clip(exponent, -12, 12))
    return estimate
