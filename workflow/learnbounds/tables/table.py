"""What every table offers, whether it is a file or is in memory."""

import os
from collections import defaultdict
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path
from learnbounds.tables.cells import (
    BLOCK_VALUES,
    Cells,
    Column,
    Notation,
    content_of,
    level_name,
    numbers_in,
)
from learnbounds.tables.codes import CodeScreen, Ranges
from learnbounds.tables.files import find_format
from learnbounds.tables.levels import (
    MAX_LEVELS,
    Levels,
    check_unasked_levels,
    in_order,
    usual_spellings,
)
from learnbounds.tables.names import Header, Roles, check_width, listed, split_list
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.totals import ColumnSums

if TYPE_CHECKING:
    import pandas as pd

KnownLevels = Mapping[str, Sequence[str]]

_CHECKED_ROLES = ("inputs", "outputs", "concepts", "time")


class Source(Protocol):
    """The chosen columns of one format, numbered through the roles' `names`, then the `spare`."""

    names: dict[str, list[str]]
    spare: list[str]
    sample: list[Cells]
    categorical: set[int]  # Those of a categorical type.
    notation: Notation
    warnings: list[str]

    @property
    def description(self) -> str: ...

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]: ...


class Table:
    """Columns of numbers, grouped by role. Make one as a `FileTable` or a `MemoryTable`.

    These roles may hold text:

    - "label" is one column of classes, and a row gets its class's position in `classes`.
    - "inputs" that the option `categorical` names are dummy-coded: each level but the first becomes
      a column of 0 and 1, named as in "site=north". A column with one level becomes a constant 1.
    - "concepts" read yes and no as 1 and 0. Other text, and those that `categorical` names, get
      such a column for every level.
    - "groups" is one column of any names, and a row gets a hash of its name, in any case.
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
        The columns that were not chosen.
    """

    def __init__(
        self,
        source: Source,
        options: ReadingOptions,
        may_be_missing: Collection[str],
        levels: KnownLevels | None,
        ranges: Ranges | None,
    ) -> None:
        self._source, self.columns, self.spare = source, source.names, source.spare
        for role in ("label", "groups", "time"):
            if len(names := self.columns.get(role, [])) > 1:
                raise InputError(f"{role}: {listed(names)} are chosen; give one column")
        self._columns = []
        for index, (role, name) in enumerate((r, n) for r in self.columns for n in self.columns[r]):
            content = content_of(source.sample[index], role, source.notation)
            is_optional = options.drop_missing or role in may_be_missing
            self._columns.append(Column(index, role, name, content, is_optional))
        for index, markers in self._by_column(options.missing).items():
            spelled = tuple(level_name(marker).casefold() for marker in markers)
            self._columns[index] = replace(self._columns[index], markers=spelled)
        cased = self._keeping_case(options.keep_case, is_fit=levels is None)
        for index, found in self._find_levels(options.categorical, levels, cased).items():
            coded = Levels(found, may_be_new=options.drop_missing, keep_case=index in cased)
            self._columns[index] = replace(self._columns[index], levels=coded)
        self.levels = {c.name: c.levels.names for c in self._columns if c.levels}
        self.names = {role: list[str]() for role in self.columns}
        self._dummies: dict[int, range] = {}
        for column in self._columns:
            if column.levels and column.role != "label":
                names = column.levels.names
                codes = range(column.role == "inputs" and len(names) > 1, len(names))
                self._dummies[column.index] = codes
                self.names[column.role] += [f"{column.name}={names[code]}" for code in codes]
            else:
                self.names[column.role].append(column.name)
        check_width(sum(map(len, self.names.values())))
        self.ranges: dict[str, list[float]] = {}
        self._not_missing, self._fitted_ranges = options.not_missing, ranges
        self._is_checked = False

    @property
    def classes(self) -> list[str]:
        """The label's levels, or none if there is no label."""
        return [level for name in self.columns.get("label", []) for level in self.levels[name]]

    @property
    def description(self) -> str:
        """How the data were understood."""
        return self._source.description

    @property
    def warnings(self) -> list[str]:
        """About how the data were read. It is complete once the blocks have been read."""
        found = (w for c in self._columns if c.levels for w in c.levels.warnings(c.name))
        return [*self._source.warnings, *found]

    def blocks(self, spare: Sequence[int] = ()) -> Generator[Floats, None, None]:
        """The rows in order, a few megabytes at a time. Each call reads them again.

        The keys of these positions in `spare` follow the chosen columns.
        """
        first = len(self._columns)
        columns = self._columns + [
            Column(first + p, "spare", self.spare[p], "text", True) for p in spare
        ]
        if not self._dummies:
            yield from self._checked_blocks(columns)
            return
        step = max(1, BLOCK_VALUES // sum(map(len, self.names.values())))
        for block in self._checked_blocks(columns):
            for start in range(0, len(block), step):
                parts = list(block[start : start + step].T[..., None])
                for index, codes in self._dummies.items():
                    parts[index] = np.where(np.isnan(parts[index]), np.nan, parts[index] == codes)
                yield np.hstack(parts)

    def requiring(self, roles: Iterable[str]) -> Self:
        """The table, unless one of these roles has no columns."""
        for role in roles:
            if self.names.get(role) == []:
                raise InputError(f"{role}: it has no columns; give at least one")
        return self

    def _checked_blocks(self, columns: list[Column]) -> Generator[Floats, None, None]:
        if self._is_checked:
            yield from self._source.read(columns)
            return
        numbers = [c.role in _CHECKED_ROLES and c.holds_numbers for c in columns]
        screen, sums = self._code_screen(compress(columns, numbers)), ColumnSums(numbers)
        for block in self._source.read(columns):
            screen.add(block)
            sums.add(block)
            yield block
        # Each new row gets its own prediction, so a total among them does no harm.
        if self._fitted_ranges is None and sums.ends_in_total():
            raise InputError(
                f"the last row (data row {sums.rows:,}) is the total of the rows above; remove it, "
                "or move it up if it is a sample"
            )
        self.ranges.update(screen.finish())
        self._is_checked = True

    def _code_screen(self, columns: Iterable[Column]) -> CodeScreen:
        names, fitted = {column.index: column.name for column in columns}, {}
        if self._fitted_ranges is not None:
            header = Header(column.name for column in self._columns)
            fitted = {i: ends for n, ends in self._fitted_ranges.items() for i in header.named(n)}
            names = {index: name for index, name in names.items() if index in fitted}
        own, everywhere = self._by_column(self._not_missing), numbers_in(self._not_missing)
        real = {index: everywhere + numbers_in(own.get(index, ())) for index in names}
        return CodeScreen(names, real, fitted)

    def _by_column(self, markers: Iterable[str]) -> dict[int, list[str]]:
        """The markers that are given for some columns alone, as in age=99 or q*=9."""
        header, found = Header(column.name for column in self._columns), defaultdict(list)
        for item in markers:
            pattern, _, marker = item.rpartition("=")
            for index in header.matches(pattern) if pattern else ():
                found[index].append(marker.strip())
        return found

    def _keeping_case(self, patterns: Sequence[str], is_fit: bool) -> set[int]:
        header, found = Header(column.name for column in self._columns), set[int]()
        for pattern in patterns:
            # New rows need not have the label or the concepts.
            if not (positions := header.matches(pattern)) and is_fit:
                raise InputError(
                    f"keep_case: {pattern!r} matches no chosen column; choose among "
                    f"{listed(header.names, 12)}"
                )
            found.update(positions)
        return found

    def _find_levels(
        self, categorical: Sequence[str], known: KnownLevels | None, cased: Collection[int]
    ) -> dict[int, list[str]]:
        columns = self._columns
        header = Header(c.name * (c.role in ("inputs", "label", "concepts")) for c in columns)
        found = {
            index: [level_name(str(level)) for level in levels]
            for name, levels in (known or {}).items()
            for index in header.named(name)
        }
        wanted = {c.index for c in columns if c.role == "label"}
        unasked = set[int]()
        if known is None:
            wanted |= {index for pattern in categorical for index in self._categorical(pattern)}
            unasked = {c.index for c in columns if c.role == "concepts" and c.content == "text"}
        for index, counts in self._count_spellings((wanted | unasked) - set(found)).items():
            name = columns[index].name
            if not counts:
                raise InputError(f"column {name!r} is empty; leave it out")
            levels = counts if index in cased else set(usual_spellings(counts, name).values())
            found[index] = in_order(levels)
            if index not in wanted:
                check_unasked_levels(found[index], name)
        return found

    def _count_spellings(self, indices: Collection[int]) -> dict[int, dict[str, int]]:
        """How often each spelling occurs in these columns. It takes one pass."""
        met = {index: Levels() for index in sorted(indices)}
        surveyed = [replace(self._columns[i], levels=met[i], may_be_missing=True) for i in met]
        counts = {index: np.zeros(MAX_LEVELS, dtype=int) for index in met}
        for block in self._source.read(surveyed) if surveyed else ():
            for index, codes in zip(met, block.T, strict=True):
                counts[index] += np.bincount(codes[codes >= 0].astype(int), minlength=MAX_LEVELS)
        return {i: dict(zip(met[i].names, counts[i].tolist(), strict=False)) for i in met}

    def _categorical(self, pattern: str) -> list[int]:
        header = Header(c.name * (c.role in ("inputs", "concepts")) for c in self._columns)
        if positions := header.matches(pattern):
            return positions
        if pattern != "auto":
            raise InputError(
                f"categorical: {pattern!r} matches no input or concept; give auto, or choose "
                f"among {listed([name for name in header.names if name], 12)}"
            )
        inputs = [column for column in self._columns if column.role == "inputs"]
        return [
            c.index for c in inputs if c.content == "text" or c.index in self._source.categorical
        ]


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
        source: Any
        match find_format(path):  # Each format's library is imported only when it is needed.
            case "parquet":
                from learnbounds.tables.arrays import Parquet as source
            case "npz":
                from learnbounds.tables.arrays import Npz as source
            case "xlsx":
                from learnbounds.tables.workbook import find_sheet as source
            case _:
                from learnbounds.tables.rows import DelimitedText as source
        super().__init__(source(path, roles, options), options, may_be_missing, levels, ranges)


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
        from learnbounds.tables.arrays import InMemory, to_pandas

        source = InMemory(parts, options, to_pandas(data))
        super().__init__(source, options, may_be_missing, levels, ranges)


def choose_columns(data: Any, roles: Roles) -> "dict[str, pd.DataFrame]":
    """The columns of any library's data frame that each role's names and globs match."""
    from learnbounds.tables.arrays import to_pandas

    if not hasattr(frame := to_pandas(data), "columns"):
        raise InputError(f"data: give a data frame or a path, not {type(data).__name__}")
    positions = Header(map(str, frame.columns)).resolve(roles)
    return {role: frame.iloc[:, chosen].rename(columns=str) for role, chosen in positions.items()}


@contextmanager
def faults_in(path: Path) -> Iterator[None]:
    """Put the file's name before any complaint about its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@contextmanager
def open_table(parts: Mapping[str, Any], data: Any, options: ReadingOptions) -> Iterator[Table]:
    """`parts` has each role's values, or with a path or a data frame as `data` its names."""
    needed = ("inputs", "outputs")
    parts = {role: part for role, part in parts.items() if part is not None or role in needed}
    for role in parts if data is not None else ():
        try:
            parts[role] = split_list(parts[role])
        except ValueError as error:
            raise InputError(f"{role}: {error}") from None

    if isinstance(data, str | os.PathLike):
        with faults_in(path := user_path(data)):
            yield FileTable(path, parts, options).requiring(needed)
    else:
        parts = parts if data is None else choose_columns(data, parts)
        yield MemoryTable(parts, options, data=data).requiring(needed)
