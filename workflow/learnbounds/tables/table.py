"""The `Table`, through which the rest of learnbounds reads a file or data in memory."""

import os
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path
from learnbounds.tables.blocks import BLOCK_VALUES
from learnbounds.tables.cells import numbers_in
from learnbounds.tables.codes import CodeScreen, Ranges
from learnbounds.tables.column_options import KnownLevels, describe_columns, markers_by_column
from learnbounds.tables.columns import Column
from learnbounds.tables.files import find_format
from learnbounds.tables.names import Header, Roles, check_width, listed, split_list
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.reader import TableReader
from learnbounds.tables.totals import ColumnSums

if TYPE_CHECKING:
    import pandas as pd

# These roles are checked for missing-value codes and for a row of totals.
_CHECKED_ROLES = ("inputs", "outputs", "concepts", "time")
_ROLES_OF_ONE_COLUMN = ("label", "groups", "time")


class Table:
    """Columns of numbers, grouped by role. Make one as a `FileTable` or a `MemoryTable`.

    These roles may hold text:

    - "label" is one column of classes, and a row gets its class's position in `classes`.
    - "inputs" that the option `categorical` names are dummy-coded: each level but the first becomes
      a column of 0 and 1, named as in "site=north". A column with one level becomes a constant 1.
    - "concepts" read yes and no as 1 and 0. Other text, and those that `categorical` names, get
      such a column for every level.
    - "groups" is one column of any names, and a row gets a hash of its name that ignores case.
    - "time" is one column of numbers or dates, and a date gets its seconds since 1970.

    Levels are text. They are sorted, numbers by value; 1, "1" and "1.0" are all the level "1".
    Spellings that differ only in case are one level, named by the commonest. Unless the levels are
    given, making the table reads those columns once to find them.

    The first whole pass over the blocks ends in an `InputError` if the inputs, outputs, concepts or
    time hold a likely code for a missing value, or end in a row of totals. Columns in any other
    role are not checked.

    Parameters
    ----------
    may_be_missing : collection of roles
        A missing value in these roles is NaN. In the others it is an error, or with the option
        `drop_missing` also NaN. What the option `missing` names is always NaN. The table drops no
        row itself.
    levels : mapping, optional
        An earlier table's `levels`, to code new rows in the same way. The option `categorical` is
        then ignored. A level that is not among them is an error, or with `drop_missing` NaN and a
        warning. Unused keys do no harm.
    ranges : mapping, optional
        An earlier table's `ranges`. Codes in new rows are judged against them, and not at all in
        a column that has none.

    Attributes
    ----------
    columns : {role: names}
        The chosen columns as the data name them: what a later table must be asked for.
    names : {role: names}
        The columns of a block, in order. They differ from `columns` only by dummy-coding.
    levels : {column: levels}
        For the label and each dummy-coded column. It can be stored as JSON.
    ranges : {column: [lowest, highest]}
        For the columns of numbers. The first whole pass over the blocks fills it.
    spare : names
        The columns that were not chosen, which may show that some rows belong together.
    """

    def __init__(
        self,
        reader: TableReader,
        options: ReadingOptions,
        may_be_missing: Collection[str],
        levels: KnownLevels | None,
        ranges: Ranges | None,
    ) -> None:
        for role in _ROLES_OF_ONE_COLUMN:
            names = reader.names.get(role, [])
            if len(names) > 1:
                raise InputError(f"{role}: {listed(names)} are chosen; give one column")
        self._reader = reader
        self._columns = describe_columns(reader, options, may_be_missing, levels)
        self._not_missing = options.not_missing
        self._fitted_ranges = ranges
        self._is_checked = False

        self.columns = reader.names
        self.spare = reader.spare
        self.levels = {c.name: c.levels.names for c in self._columns if c.levels}
        self.ranges: dict[str, list[float]] = {}
        self.names: dict[str, list[str]] = {role: [] for role in self.columns}
        # By the index of each dummy-coded column, these are the levels that get a column.
        self._dummy_codes: dict[int, range] = {}
        for column in self._columns:
            if column.levels and column.role != "label":
                level_names = column.levels.names
                codes = _dummy_codes(column.role, len(level_names))
                self._dummy_codes[column.index] = codes
                self.names[column.role] += [f"{column.name}={level_names[code]}" for code in codes]
            else:
                self.names[column.role].append(column.name)
        self._width = sum(map(len, self.names.values()))
        check_width(self._width)

    @property
    def classes(self) -> list[str]:
        """The label's levels. The list is empty if there is no label."""
        return [level for name in self.columns.get("label", []) for level in self.levels[name]]

    @property
    def description(self) -> str:
        """How the data were understood, in words that can follow "Read as"."""
        return self._reader.description

    @property
    def warnings(self) -> list[str]:
        """What the user should know about how the data were read. A whole pass completes it."""
        warnings = list(self._reader.warnings)
        for column in self._columns:
            if column.levels:
                warnings.extend(column.levels.warnings(column.name))
        return warnings

    def blocks(self, spare: Sequence[int] = ()) -> Generator[Floats, None, None]:
        """The rows in order, a few megabytes at a time. Each call reads them again.

        The argument lists positions in the attribute `spare`. For each, a further column holds
        keys, which are equal in the rows where that spare column has the same value.
        """
        columns = list(self._columns)
        for position in spare:
            index = len(self._columns) + position
            columns.append(Column(index, "spare", self.spare[position], "text", True))
        blocks = self._reader.read(columns) if self._is_checked else self._first_pass(columns)
        if not self._dummy_codes:
            yield from blocks
            return
        # Dummy-coding widens a block, so it is done to fewer rows at a time.
        step = max(1, BLOCK_VALUES // self._width)
        for block in blocks:
            for start in range(0, len(block), step):
                yield self._dummy_coded(block[start : start + step])

    def requiring(self, roles: Iterable[str]) -> Self:
        """Return the table, or raise an `InputError` if one of these roles has no columns."""
        for role in roles:
            if self.names.get(role) == []:
                raise InputError(f"{role}: it has no columns; give at least one")
        return self

    def _dummy_coded(self, block: Floats) -> Floats:
        columns = [column[:, None] for column in block.T]
        for index, codes in self._dummy_codes.items():
            levels = columns[index]
            columns[index] = np.where(np.isnan(levels), np.nan, levels == codes)
        return np.hstack(columns)

    def _first_pass(self, columns: list[Column]) -> Generator[Floats, None, None]:
        """Read the blocks, and check them for missing-value codes and for a row of totals."""
        is_checked = [column.role in _CHECKED_ROLES and column.holds_numbers for column in columns]
        screen = self._code_screen(compress(columns, is_checked))
        sums = ColumnSums(is_checked)
        for block in self._reader.read(columns):
            screen.add(block)
            sums.add(block)
            yield block
        # Each new row gets its own prediction, so a total among new rows does no harm.
        if self._fitted_ranges is None and sums.ends_in_total():
            raise InputError(
                f"the last row (data row {sums.rows:,}) is the total of the rows above; remove it, "
                "or move it up if it is a sample"
            )
        self.ranges.update(screen.finish())
        self._is_checked = True

    def _code_screen(self, columns: Iterable[Column]) -> CodeScreen:
        names = {column.index: column.name for column in columns}
        fitted: dict[int, Sequence[float]] = {}
        if self._fitted_ranges is not None:
            header = Header(column.name for column in self._columns)
            for name, ends in self._fitted_ranges.items():
                fitted |= dict.fromkeys(header.named(name), ends)
            names = {index: name for index, name in names.items() if index in fitted}
        real_everywhere = numbers_in(self._not_missing)
        real_in_column = markers_by_column(self._columns, self._not_missing)
        real = {i: real_everywhere + numbers_in(real_in_column.get(i, ())) for i in names}
        return CodeScreen(names, real, fitted)


def _dummy_codes(role: str, n_levels: int) -> range:
    """The levels that get a column. An input's first level is the reference, and gets none."""
    first = 1 if role == "inputs" and n_levels > 1 else 0
    return range(first, n_levels)


class FileTable(Table):
    """A `Table` in delimited text, Parquet, xlsx or npz. `roles` has each role's names or globs."""

    def __init__(
        self,
        path: Path,
        roles: Roles,
        options: ReadingOptions,
        *,
        may_be_missing: Collection[str] = (),
        levels: KnownLevels | None = None,
        ranges: Ranges | None = None,
    ) -> None:
        reader = _open_reader(path, roles, options)
        super().__init__(reader, options, may_be_missing, levels, ranges)


def _open_reader(path: Path, roles: Roles, options: ReadingOptions) -> TableReader:
    """The reader of the file's format. Each format's library is imported only when it is needed."""
    match find_format(path):
        case "parquet":
            from learnbounds.tables.parquet import ParquetReader

            return ParquetReader(path, roles, options)
        case "npz":
            from learnbounds.tables.npz import NpzReader

            return NpzReader(path, roles, options)
        case "xlsx":
            from learnbounds.tables.workbook import find_sheet

            return find_sheet(path, roles, options)
        case "text":
            from learnbounds.tables.delimited import DelimitedText

            return DelimitedText(path, roles, options)


class MemoryTable(Table):
    """A `Table` made of one array, sparse matrix, series or data frame for each role.

    Columns without names are called x1, x2, …, y1, … and c1, …, also in `categorical` and `levels`.
    `data` is the frame that the parts were chosen from, if any.
    """

    def __init__(
        self,
        parts: Mapping[str, Any],
        options: ReadingOptions,
        *,
        may_be_missing: Collection[str] = (),
        levels: KnownLevels | None = None,
        ranges: Ranges | None = None,
        data: Any = None,
    ) -> None:
        from learnbounds.tables.arrays import MemoryReader, to_pandas

        reader = MemoryReader(parts, options, to_pandas(data))
        super().__init__(reader, options, may_be_missing, levels, ranges)


def choose_columns(data: Any, roles: Roles) -> "dict[str, pd.DataFrame]":
    """The columns of any library's data frame that each role's names and globs match."""
    from learnbounds.tables.arrays import to_pandas

    frame = to_pandas(data)
    if not hasattr(frame, "columns"):
        raise InputError(f"data: give a data frame or a path, not {type(data).__name__}")
    positions = Header(map(str, frame.columns)).resolve(roles)
    return {role: frame.iloc[:, chosen].rename(columns=str) for role, chosen in positions.items()}


@contextmanager
def faults_in(path: Path) -> Iterator[None]:
    """Put the file's name in front of any `InputError` about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def open_table(parts: Mapping[str, Any], data: Any, options: ReadingOptions) -> Iterator[Table]:
    """Open the table that the arguments of a public function describe.

    If `data` is a path or a data frame, `parts` has each role's column names and globs. If `data`
    is None, `parts` has each role's values.
    """
    needed = ("inputs", "outputs")
    parts = {role: part for role, part in parts.items() if part is not None or role in needed}
    if data is None:
        yield MemoryTable(parts, options).requiring(needed)
        return
    roles = {role: _patterns(role, names) for role, names in parts.items()}
    if isinstance(data, str | os.PathLike):
        path = user_path(data)
        with faults_in(path):
            yield FileTable(path, roles, options).requiring(needed)
    else:
        yield MemoryTable(choose_columns(data, roles), options, data=data).requiring(needed)


def _patterns(role: str, names: Any) -> tuple[str, ...]:
    try:
        return split_list(names)
    except ValueError as error:
        raise InputError(f"{role}: {error}") from None
