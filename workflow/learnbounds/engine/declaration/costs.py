"""Reads `seconds=` and `megabytes=`, which declare what one call of a study costs."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE, Cells, Function, Key, as_arrays
from learnbounds.engine.declaration.callbacks import keys_taken_by, vectorised
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# A function that gives the cost of each of some cells.
Cost = Callable[[Cells], Any]
# A cost of zero is raised to this, so that costs can be divided by and have logarithms.
SMALLEST_COST = 1e-6


def read_cost(study: str, option: str, declared: Any, keys: Mapping[str, Key]) -> Cost:
    """`declared` is a number, a function of some keys, or a function of `cells`."""
    function: Function = declared if callable(declared) else lambda: declared
    unchecked_cost = _as_function_of_cells(study, option, function, keys)

    def cost(cells: Cells) -> Any:
        values = np.asarray(unchecked_cost(cells))
        if not (np.isfinite(values) & (values >= 0)).all():
            raise InputError(
                f"{study}: {option}= is negative or not finite; give a positive number"
            )
        return values.clip(min=SMALLEST_COST)

    return cost


def declared_cost(cost: Cost, rows: CellTable, arguments: Mapping[str, Any]) -> Floats:
    """The cost of each row, when it is computed with the settings in `arguments`."""
    return np.full(len(rows[REPLICATE]), cost({**rows, **arguments}), dtype=np.float64)


def _as_function_of_cells(
    study: str, option: str, function: Function, keys: Mapping[str, Key]
) -> Cost:
    takes_cells = list(inspect.signature(function).parameters) == ["cells"] and "cells" not in keys
    if takes_cells:
        return lambda cells: function(as_arrays(keys, cells))
    names = keys_taken_by(option, function, keys)
    on_arrays = vectorised(f"{study}: {option}", function, names, float)
    return lambda cells: on_arrays(*(cells.get(name) for name in names))
