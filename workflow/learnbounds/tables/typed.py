"""What the readers share whose columns have types: data in memory, Parquet and npz."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.blocks import BLOCK_VALUES, BlockError, parse_block
from learnbounds.tables.cells import Cells, Notation
from learnbounds.tables.columns import Column
from learnbounds.tables.names import Header, Roles, check_header_width, tidy
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.spare import spare_among

#: This many rows decide whether a column holds numbers or text.
SAMPLE_ROWS = 200
#: These are NumPy's kinds of truth values, whole numbers and floats.
NUMERIC_KINDS = "biuf"


class TypedBlock(NamedTuple):
    """Some rows of some columns, each a NumPy vector or a pandas series."""

    row_names: Any
    columns: list[Any]


class TypedReader(ABC):
    """A `TableReader` of typed columns. `sample` has the first rows of each chosen column."""

    def __init__(self, options: ReadingOptions, sample: Sequence[Any]) -> None:
        self.notation = Notation(options)
        self.warnings: list[str] = []
        self.sample = [_as_cells(column) for column in sample]
        self.categorical = {
            index
            for index, column in enumerate(sample)
            if isinstance(column.dtype, pd.CategoricalDtype)
        }

    @abstractmethod
    def _blocks(self, indices: Sequence[int]) -> Iterator[TypedBlock]:
        """All the rows of the columns that have these indices."""

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        for block in self._blocks([column.index for column in columns]):
            cells = [_as_cells(column) for column in block.columns]
            try:
                values = parse_block(cells, columns, self.notation)
            except BlockError as error:
                place = f"row {block.row_names[error.row]}, column {error.column.name!r}"
                raise InputError(f"{error.column.role}: {place}: {error}") from None
            yield values


def _as_cells(column: Any) -> Cells:
    """A series or a vector as `parse_block` takes it.

    Floats keep their precision, since that is the precision in which markers are compared.
    """
    if isinstance(column, np.ndarray):
        if column.dtype.kind in NUMERIC_KINDS:
            return column
        column = pd.Series(column.astype(column.dtype.newbyteorder("=")))
    if column.dtype.kind == "f":
        return column.to_numpy(getattr(column.dtype, "numpy_dtype", None), na_value=np.nan)
    if column.dtype.kind in NUMERIC_KINDS and not column.hasnans:
        return column.to_numpy()
    if column.dtype.kind == "M" and isinstance(column.dtype, np.dtype):
        return column.to_numpy().astype("datetime64[us]").tolist()  # Faster than pandas's times.
    return column.astype(object).where(column.notna(), None).tolist()


class _FieldColumn(NamedTuple):
    """Where a column is in a file. `offset` is its place in a matrix, and None for a vector."""

    field: str
    offset: int | None

    @property
    def name(self) -> str:
        if self.offset is None:
            return self.field
        separator = "_" if self.field[-1:].isdigit() else ""
        return f"{self.field}{separator}{self.offset + 1}"

    def taken_from(self, batch: Mapping[str, Any]) -> Any:
        values = batch[self.field]
        return values if self.offset is None else values[:, self.offset]


class FieldReader(TypedReader):
    """A reader of a file of named fields, each of which is a vector or a matrix.

    A matrix x has the columns x1, x2, …, and its own name chooses them all. After a digit, the
    columns are named as in fc7_1.

    `widths` has the number of columns of each matrix, and None for each vector.
    """

    def __init__(
        self, widths: Mapping[str, int | None], roles: Roles, options: ReadingOptions
    ) -> None:
        check_header_width(sum(width or 1 for width in widths.values()), "it")
        self._widths = widths
        columns: list[_FieldColumn] = []
        matrices = {}
        for field, width in widths.items():
            if width is None:
                columns.append(_FieldColumn(field, None))
            else:
                matrices[tidy(field)] = range(len(columns), len(columns) + width)
                columns += [_FieldColumn(field, offset) for offset in range(width)]
        header = Header([column.name for column in columns], matrices)
        positions = header.resolve(roles)
        self.names = {role: [header.names[p] for p in found] for role, found in positions.items()}
        self._columns = [columns[p] for found in positions.values() for p in found]
        super().__init__(options, self._first_rows())

        chosen = {column.field for column in self._columns}
        unused = [field for field, width in widths.items() if width is None and field not in chosen]
        self.spare = spare_among([field for field in unused if self._is_readable(field)])
        self._columns += [_FieldColumn(field, None) for field in self.spare]

    @abstractmethod
    def _is_readable(self, field: str) -> bool:
        """Whether a field that was not chosen has a plain value for every row."""

    @abstractmethod
    def _batches(self, fields: Sequence[str], rows: int) -> Iterator[dict[str, Any]]:
        """These fields, as arrays or series, at most `rows` rows at a time."""

    def _first_rows(self) -> list[Any]:
        with closing(self._blocks(range(len(self._columns)), SAMPLE_ROWS)) as blocks:
            first = next(blocks, None)
        if first is None:
            raise InputError("it has no rows; add the data")
        return first.columns

    def _blocks(
        self, indices: Sequence[int], most_rows: int = BLOCK_VALUES
    ) -> Generator[TypedBlock, None, None]:
        columns = [self._columns[index] for index in indices]
        fields = list(dict.fromkeys(column.field for column in columns))
        values_in_a_row = sum(self._widths[field] or 1 for field in fields)
        rows = max(1, min(most_rows, BLOCK_VALUES // values_in_a_row))
        first_row = 1
        for batch in self._batches(fields, rows):
            values = [column.taken_from(batch) for column in columns]
            row_numbers = range(first_row, first_row + len(values[0]))
            yield TypedBlock(row_numbers, values)
            first_row = row_numbers.stop
