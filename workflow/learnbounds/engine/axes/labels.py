"""`@lb.study`, and all that a study declares. The library and the pipeline do the rest."""

from collections.abc import Mapping
from typing import (
    TYPE_CHECKING,
    Any,
)

from learnbounds.engine.axes.nones import as_given

if TYPE_CHECKING:
    pass

from typing import SupportsIndex

from learnbounds.engine.axes.grid import CellTable
from learnbounds.engine.axes.keys import REPLICATE


def cell_label(cell: Mapping[str, Any]) -> str:
    return " ".join(f"{axis}={value_label(value)}" for axis, value in cell.items())


def value_label(value: Any) -> str:
    value = as_given(value) if hasattr(value, "attrs") else value
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def row_label(rows: CellTable, row: SupportsIndex) -> str:
    cell = {axis: column[row] for axis, column in rows.items()}
    return cell_label({axis: value for axis, value in cell.items() if axis != REPLICATE or value})
