"""Maps a table's columns to a model's inputs and concepts, and codes new rows in the same way.

A text column is dummy-coded. A model lists a text concept once for each level, as in "shape=round".
The first level is determined by the others, so the columns that are *fitted* leave it out.
"""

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
    """Each of the table's concepts, with its positions in a model's `concepts`.

    A text concept has a position for each of its `levels`, and any other concept has one.
    """
    column_of_level = {
        f"{column}={level}": column for column, own in (levels or {}).items() for level in own
    }
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(concepts):
        if column_of_level.get(name):
            column = column_of_level[name]
        elif name in positions:
            # Two columns in memory can have one name, and are still two concepts.
            column = f"{name} ({position + 1})"
        else:
            column = name
        positions.setdefault(column, []).append(position)
    return {column: np.array(own) for column, own in positions.items()}


def text_concepts(positions: Mapping[str, Ints]) -> list[Ints]:
    """The positions of each text concept's levels."""
    return [own for own in positions.values() if len(own) > 1]


def first_levels(positions: Mapping[str, Ints]) -> Bools:
    """Which of a model's `concepts` are the first level of a text concept."""
    flags = [len(own) > 1 and place == own[0] for own in positions.values() for place in own]
    return np.array(flags, dtype=bool)


def fitted_positions(positions: Mapping[str, Ints]) -> list[Ints]:
    """Each concept's positions among the fitted columns, from those in a model's `concepts`."""
    is_fitted = ~first_levels(positions)
    fitted_position = np.cumsum(is_fitted) - 1
    return [fitted_position[own[is_fitted[own]]] for own in positions.values()]


class Coding(NamedTuple):
    """What a `FittedModel` keeps of its table, in order to read new rows in the same way."""

    input_columns: list[str]
    concept_columns: dict[str, Ints]
    levels: dict[str, list[str]]
    missing: list[str]
    not_missing: list[str]
    ranges: Ranges

    def input_matrix(self, inputs: Any) -> Floats:
        """The model's inputs, dummy-coded as they were, with NaN for a missing value."""
        columns = self.input_columns
        frame = _as_frame("inputs", inputs, columns)
        if list(frame.columns) != columns:
            frame = choose_columns(frame, {"inputs": columns})["inputs"]
        return self._values("inputs", frame)

    def concept_matrix(self, concepts: Any, n_rows: int, inputs: Any) -> Floats:
        """The known `concepts`, with NaN for the others. They must match the rows of `inputs`."""
        import pandas as pd

        from learnbounds.tables.arrays import check_indexes, to_pandas

        columns = list(self.concept_columns)
        if not columns:
            raise InputError("concepts: the model has none; predict from the inputs alone")
        # These are taken before conversion, since other libraries' frames gain an index in pandas.
        indexed = {
            "inputs": None if _is_one_row(inputs, self.input_columns) else inputs,
            "concepts": None if _is_one_row(concepts, columns) else concepts,
        }
        concepts = to_pandas(concepts)
        if isinstance(concepts, pd.Series) and concepts.name in columns:
            concepts = concepts.to_frame()
        frame = _as_frame("concepts", concepts, columns)
        if len(frame) != n_rows:
            raise InputError(
                f"concepts: it has {counted(len(frame), 'row')}; give the inputs' {n_rows:,}"
            )
        check_indexes(indexed)
        header = Header(map(str, frame.columns))
        present = [name for name in columns if header.named(name)]
        if not present:
            raise InputError(
                f"concepts: it has none of the model's concepts; give {listed(columns)}"
            )
        chosen = choose_columns(frame, {"concepts": present})["concepts"]
        return self.known_concepts(present, self._values("concepts", chosen))

    def known_concepts(self, columns: list[str], values: Floats) -> Floats:
        """A matrix of all the model's concepts: the coded `values` of these `columns`, or NaN."""
        n_concepts = sum(map(len, self.concept_columns.values()))
        known = np.full((len(values), n_concepts), np.nan)
        known[:, np.concatenate([self.concept_columns[name] for name in columns])] = values
        return known

    def _values(self, role: str, frame: "pd.DataFrame") -> Floats:
        options = ReadingOptions(
            drop_missing=True, missing=tuple(self.missing), not_missing=tuple(self.not_missing)
        )
        table = MemoryTable({role: frame}, options, levels=self.levels, ranges=self.ranges)
        values = np.vstack([np.empty((0, len(table.names[role]))), *table.blocks()])
        for warning in table.warnings:
            warnings.warn(warning, stacklevel=5)  # That is the caller of `predict`.
        return values


def _is_one_row(data: Any, columns: list[str]) -> bool:
    """Whether it is a series whose index names columns, and so says nothing about the rows."""
    import pandas as pd

    if not isinstance(data, pd.Series) or data.name in columns:
        return False
    return len(columns) > 1 or list(data.index[:2]) == columns


def _as_frame(role: str, data: Any, columns: list[str]) -> "pd.DataFrame":
    """The data as a data frame. If its columns have no names, they are taken to be `columns`."""
    import pandas as pd

    frame = _converted(role, data, vector_is_row=len(columns) > 1)
    width = frame.shape[1]
    has_names = not frame.columns.equals(pd.RangeIndex(width))
    if has_names:
        return frame
    if width == len(columns):
        return frame.set_axis(columns, axis="columns")
    if set(columns) <= set(map(str, frame.columns)):  # The model's columns are named by numbers.
        return frame
    raise InputError(f"{role}: it has {counted(width, 'column')}; give the model's {len(columns)}")


def _converted(role: str, data: Any, vector_is_row: bool) -> "pd.DataFrame":
    import pandas as pd
    from scipy import sparse

    from learnbounds.tables.arrays import to_pandas

    data = data.toarray() if sparse.issparse(data) else to_pandas(data)
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, dict):
        return pd.DataFrame({name: np.atleast_1d(values) for name, values in data.items()})
    if isinstance(data, pd.Series) and vector_is_row:
        return data.to_frame().T
    array = data if isinstance(data, np.ndarray) else np.asarray(data, dtype=object)
    if array.ndim > 2:
        raise InputError(
            f"{role}: its shape is {array.shape}; give a matrix with a row for each sample"
        )
    if array.ndim < 2:
        array = array.reshape((1, -1) if vector_is_row else (-1, 1))
    return pd.DataFrame(array).infer_objects()
