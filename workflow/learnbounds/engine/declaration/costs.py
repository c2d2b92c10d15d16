"""What rows will cost: as their study declares, or as stored rows did."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE, Cells, Key, as_arrays
from learnbounds.engine.declaration.callbacks import each_cell, named
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

Cost = Callable[[Cells], Any]


def read_cost(study: str, unit: str, declared: Any, keys: Mapping[str, Key]) -> Cost:
    """A number, a function of some keys or a function of `cells`, as the last of these."""
    function: Any = declared if callable(declared) else lambda: declared
    if list(inspect.signature(function).parameters) != ["cells"] or "cells" in keys:
        names = named(unit, function, keys)
        each = each_cell(f"{study}: {unit}", function, names, float)
        function = lambda cells: each(*map(cells.get, names))  # noqa: E731
    else:
        function = lambda cells: declared(as_arrays(keys, cells))  # noqa: E731

    def cost(cells: Cells) -> Any:
        values = np.asarray(function(cells))
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(f"{study}: {unit}= is negative or not finite; give a positive number")
        return values.clip(min=1e-6)

    return cost


def declared_cost(cost: Cost, rows: CellTable, arguments: Mapping[str, Any]) -> Floats:
    return np.full(len(rows[REPLICATE]), cost({**rows, **arguments}), dtype=np.float64)
