"""How a table's columns stand among a model's inputs and concepts, and new rows coded that way."""

import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.codes import Ranges
from learnbounds.tables.names import Header, listed
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.table import MemoryTable, choose_columns

if TYPE_CHECKING:
    import pandas as pd


def concept_positions(
    concepts: list[str], levels: Mapping[str, list[str]] | None
) -> dict[str, Ints]:
    """Where each of the table's concepts is among `concepts`. One of text has several places."""
    columns = {f"{name}={level}": name for name, own in (levels or {}).items() for level in own}
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(concepts):
        # Only a level shares its place, even if two columns in memory have one name.
        name = columns.get(name) or (f"{name} ({position + 1})" if name in positions else name)
        positions.setdefault(name, []).append(position)
    return {name: np.array(own) for name, own in positions.items()}


def first_levels(positions: Mapping[str, Ints]) -> Bools:
    """Which places are those of a text concept's first level."""
    flags = [len(own) > 1 and place == own[0] for own in positions.values() for place in own]
    return np.array(flags, dtype=bool)


class Coding(NamedTuple):
    """What a `FittedModel` keeps of the table that it was fitted to."""

    input_columns: list[str]
    concept_columns: dict[str, Ints]
    levels: dict[str, list[str]]
    missing: list[str]
    not_missing: list[str]
    ranges: Ranges

    def input_matrix(self, inputs: Any) -> Floats:
        """The model's inputs, dummy-coded as they were, with NaN for a missing value."""
        columns = self.input_columns
        frame = _frame("inputs", inputs, columns)
        if list(frame.columns) != columns:
            frame = choose_columns(frame, {"inputs": columns})["inputs"]
        return self._values("inputs", frame)

    def concept_matrix(self, concepts: Any, rows: int, inputs: Any) -> Floats:
        """The known concepts of the `rows` rows of `inputs`, with NaN for the others."""
        import pandas as pd

        from learnbounds.tables.arrays import check_indexes, to_pandas

        if not (columns := list(self.concept_columns)):
            raise InputError("concepts: the model has none; predict from the inputs alone")
        indexed = {  # Taken first, since other libraries' frames gain an index in pandas.
            "inputs": None if _is_one_row(inputs, self.input_columns) else inputs,
            "concepts": None if _is_one_row(concepts, columns) else concepts,
        }
        if isinstance(concepts := to_pandas(concepts), pd.Series) and concepts.name in columns:
            concepts = concepts.to_frame()
        frame = _frame("concepts", concepts, columns)
        if len(frame) != rows:
            raise InputError(
                f"concepts: it has {counted(len(frame), 'row')}; give the inputs' {rows:,}"
            )
        check_indexes(indexed)
        header = Header(map(str, frame.columns))
        if not (present := [name for name in columns if header.named(name)]):
            raise InputError(
                f"concepts: it has none of the model's concepts; give {listed(columns)}"
            )
        chosen = choose_columns(frame, {"concepts": present})["concepts"]
        return self.known_concepts(present, self._values("concepts", chosen))

    def known_concepts(self, columns: list[str], values: Floats) -> Floats:
        """All the model's concepts, from the coded `values` of these of its `concept_columns`."""
        known = np.full((len(values), sum(map(len, self.concept_columns.values()))), np.nan)
        known[:, np.concatenate([self.concept_columns[name] for name in columns])] = values
        return known

    def _values(self, role: str, frame: "pd.DataFrame") -> Floats:
        options = ReadingOptions(
            drop_missing=True, missing=tuple(self.missing), not_missing=tuple(self.not_missing)
        )
        table = MemoryTable({role: frame}, options, levels=self.levels, ranges=self.ranges)
        values = np.vstack([np.empty((0, len(table.names[role]))), *table.blocks()])
        for warning in table.warnings:
            warnings.warn(warning, stacklevel=5)
        return values


def _is_one_row(data: Any, columns: list[str]) -> bool:
    """Whether it is a series whose index names columns, and so says nothing about the rows."""
    import pandas as pd

    if not isinstance(data, pd.Series) or data.name in columns:
        return False
    return len(columns) > 1 or list(data.index[:2]) == columns


def _frame(role: str, data: Any, columns: list[str]) -> "pd.DataFrame":
    """A vector is one row, unless the model has one column. Unnamed columns are in its order."""
    import pandas as pd
    from scipy import sparse

    from learnbounds.tables.arrays import to_pandas

    data = data.toarray() if sparse.issparse(data) else to_pandas(data)
    if isinstance(data, dict):
        data = pd.DataFrame({name: np.atleast_1d(values) for name, values in data.items()})
    if isinstance(data, pd.Series) and len(columns) > 1:
        data = data.to_frame().T
    if not isinstance(data, pd.DataFrame):
        array = data if isinstance(data, np.ndarray) else np.asarray(data, dtype=object)
        if array.ndim > 2:
            raise InputError(f"{role}: its shape is {array.shape}; give a row a sample")
        if array.ndim < 2:
            array = array.reshape((1, -1) if len(columns) > 1 else (-1, 1))
        data = pd.DataFrame(array).infer_objects()
    frame: pd.DataFrame = data
    if not frame.columns.equals(pd.RangeIndex(width := frame.shape[1])):
        return frame
    if width == len(columns):
        return frame.set_axis(columns, axis="columns")
    if set(columns) <= set(map(str, frame.columns)):
        return frame
    raise InputError(f"{role}: it has {counted(width, 'column')}; give the model's {len(columns)}")
