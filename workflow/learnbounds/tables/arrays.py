"""Reads data in memory: arrays, sparse matrices, and the data frames of pandas, polars or Arrow."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, combinations
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from learnbounds.support.errors import InputError
from learnbounds.tables.blocks import BLOCK_VALUES
from learnbounds.tables.names import Roles, check_roles, check_width
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.spare import spare_among
from learnbounds.tables.typed import NUMERIC_KINDS, SAMPLE_ROWS, TypedBlock, TypedReader

# Columns without names are called x1, x2 and so on.
_LETTER_OF_ROLE = {"inputs": "x", "outputs": "y", "label": "y", "concepts": "c"}


def to_pandas(data: Any) -> Any:
    """Convert any library's data frame or series to pandas. Anything else is returned as it is."""
    if isinstance(data, pd.DataFrame | pd.Series):
        return data
    if isinstance(data, pa.RecordBatch):
        data = pa.table(data)
    found = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(found, nw.LazyFrame):
        found = found.collect()
    if isinstance(found, nw.Series):
        return found.to_pandas().rename(found.name or None)
    return found.to_pandas() if isinstance(found, nw.DataFrame) else data


def check_indexes(parts: Mapping[str, Any]) -> None:
    """Refuse pandas frames and series that have equally many rows but different indexes."""
    indexes = {
        name: part.index
        for name, part in parts.items()
        if isinstance(part, pd.DataFrame | pd.Series)
    }
    for first, second in combinations(indexes, 2):
        one, other = indexes[first], indexes[second]
        if len(one) == len(other) and not one.equals(other):
            raise InputError(
                f"{first} and {second} have different indexes, so their rows may not be the same "
                "samples; align them, or pass arrays to pair the rows by position"
            )


def index_levels(frame: Any) -> list[pd.Series]:
    """The levels of a data frame's index as series, unless the index only numbers the rows."""
    if not isinstance(frame, pd.DataFrame) or isinstance(frame.index, pd.RangeIndex):
        return []
    return [
        pd.Series(frame.index.get_level_values(level), name=name or "index")
        for level, name in enumerate(frame.index.names)
    ]


class MemoryReader(TypedReader):
    """The `TableReader` of one array, sparse matrix, series or data frame for each role.

    `data` is the pandas frame that the parts were chosen from, or None.
    """

    description = "data in memory"

    def __init__(self, parts: Mapping[str, Any], options: ReadingOptions, data: Any) -> None:
        self._parts = {role: _as_matrix(role, to_pandas(part)) for role, part in parts.items()}
        self.names = {role: _column_names(role, part) for role, part in self._parts.items()}
        check_width(sum(map(len, self.names.values())))
        check_indexes(parts)
        for first, second in combinations(parts, 2):
            self._check_same_length(first, second)
            self._check_no_shared_column(first, second)
        sample = [column for part in self._parts.values() for column in _sample_of(part)]
        super().__init__(options, sample)
        self._spare_columns = _unused_columns(self._parts.get("inputs"), data, self.names)
        self.spare = [str(column.name) for column in self._spare_columns]

    def _blocks(self, indices: Sequence[int]) -> Iterator[TypedBlock]:
        if not indices:
            return
        parts = list(self._parts.values())
        n_chosen = len(self.sample)
        needs_spare = max(indices) >= n_chosen
        step = max(1, BLOCK_VALUES // max(1, n_chosen))
        row_names = _row_names(parts)
        for start in range(0, len(row_names), step):
            rows = slice(start, start + step)
            columns = [column for part in parts for column in _columns(_rows_of(part, rows))]
            if needs_spare:
                columns += [column.iloc[rows] for column in self._spare_columns]
            yield TypedBlock(row_names[rows], [columns[index] for index in indices])

    def _check_same_length(self, first: str, second: str) -> None:
        one, other = self._parts[first], self._parts[second]
        if one.shape[0] != other.shape[0]:
            raise InputError(
                f"{first} has {one.shape[0]:,} rows and {second} has {other.shape[0]:,}; give one "
                "row for each sample in both"
            )

    def _check_no_shared_column(self, first: str, second: str) -> None:
        """Two columns count as one if they have the same name and the same values."""
        one, other = self._parts[first], self._parts[second]
        if sparse.issparse(one) or sparse.issparse(other):
            return
        for position, name in enumerate(self.names[first]):
            if name in self.names[second]:
                namesake = other.iloc[:, self.names[second].index(name)]
                if np.array_equal(one.iloc[:, position].dropna(), namesake.dropna()):
                    check_roles(name, first, second)


def _as_matrix(role: str, part: Any) -> Any:
    """The part as a pandas frame, or as a sparse matrix that can be sliced by rows."""
    if isinstance(part, pd.DataFrame | pd.Series):
        return pd.DataFrame(part)
    if sparse.issparse(part):
        return sparse.csr_matrix(part)
    try:
        array = np.asanyarray(part)
    except ValueError:
        raise InputError(f"{role}: its rows differ in length; give a matrix") from None
    may_be_text = role not in ("inputs", "outputs") and array.size > 1
    if array.ndim < 2 and array.dtype.kind == "U" and not may_be_text:
        raise InputError(f"{role}: these look like column names; pass their table as `data`")
    if array.ndim not in (1, 2):
        raise InputError(
            f"{role}: its shape is {array.shape}; give a matrix with a row for each sample"
        )
    return pd.DataFrame(array, copy=False)


def _column_names(role: str, part: Any) -> list[str]:
    width = part.shape[1]
    if sparse.issparse(part) or part.columns.equals(pd.RangeIndex(width)):
        letter = _LETTER_OF_ROLE.get(role, role)
        return [f"{letter}{position + 1}" for position in range(width)]
    return [str(name) for name in part.columns]


def _row_names(parts: list[Any]) -> Any:
    """What messages call the rows: their labels in an index, or else their positions."""
    n_rows = parts[0].shape[0]
    for part in parts:
        if isinstance(part, pd.DataFrame) and not part.index.equals(pd.RangeIndex(n_rows)):
            return part.index
    return range(n_rows)


def _sample_of(part: Any) -> Iterator[Any]:
    """The first cells of each column. A column that may hold text skips its missing values."""
    if sparse.issparse(part):
        part = part[:1]  # It holds only numbers.
    for column in _columns(part):
        filled = column if column.dtype.kind in NUMERIC_KINDS else column.dropna()
        yield _rows_of(filled, slice(SAMPLE_ROWS))


def _rows_of(data: Any, rows: slice) -> Any:
    return data.iloc[rows] if isinstance(data, pd.DataFrame | pd.Series) else data[rows]


def _columns(part: Any) -> list[Any]:
    """Each column of a matrix, as a NumPy vector or a pandas series."""
    if sparse.issparse(part):
        return list(part.toarray().T)
    dtypes = set(part.dtypes)
    if len(dtypes) == 1 and all(map(_is_numpy_number, dtypes)):
        return list(part.to_numpy().T)  # This is many times faster than a series for each.
    return [column for _, column in part.items()]


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in NUMERIC_KINDS


def _unused_columns(inputs: Any, data: Any, names: Roles) -> list[pd.Series]:
    """The levels of the inputs' index, and the columns of `data` that have no role."""
    found = index_levels(inputs)
    if data is not None:
        chosen = set(chain.from_iterable(names.values()))
        unused = [p for p, name in enumerate(data.columns) if str(name) not in chosen]
        found += [data.iloc[:, position] for position in spare_among(unused)]
    return found
