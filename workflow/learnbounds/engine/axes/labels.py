"""Writes a cell as text, such as `width=4 rate=0.1`, for messages and figures."""

from collections.abc import Mapping
from typing import Any, SupportsIndex

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE
from learnbounds.engine.axes.nones import as_given


def cell_label(cell: Mapping[str, Any]) -> str:
    return " ".join(f"{axis}={value_label(value)}" for axis, value in cell.items())


def value_label(value: Any) -> str:
    """One value, which may be a Python object, a NumPy scalar or a coordinate of a cube."""
    if hasattr(value, "attrs"):
        value = as_given(value)
    if hasattr(value, "item"):
        value = value.item()
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value)


def row_label(rows: CellTable, row: SupportsIndex) -> str:
    """The label of one row of a table. It names the replicate unless that is the first."""
    cell = {axis: column[row] for axis, column in rows.items()}
    if cell.get(REPLICATE) == 0:
        del cell[REPLICATE]
    return cell_label(cell)
