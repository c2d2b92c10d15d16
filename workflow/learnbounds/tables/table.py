"""What every table offers, whether it is a file or is in memory."""

import os
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self

import numpy as np

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.paths import user_path
from learnbounds.tables.cells import BLOCK_VALUES, Cells, Column, Levels, Notation, content_of
from learnbounds.tables.files import find_format
from learnbounds.tables.names import Header, Roles, check_width, listed, split_list
from learnbounds.tables.options import ReadingOptions, option

if TYPE_CHECKING:
    import pandas as pd

KnownLevels = Mapping[str, Sequence[str]]

_NO_WORD = re.compile(r"\W*(\d|$)")  # Such as 45%, <5 or ?.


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
    Unless they are given, making the table reads those columns once to find them.

    Parameters
    ----------
    may_be_missing : collection of roles
        A missing value in these roles is NaN. In the others it is an error, or with the option
        `drop_missing` also NaN. The table drops no row itself.
    levels : mapping, optional
        An earlier table's `levels`, to code new rows in the same way. The option `categorical` is
        then ignored. A level that is not among them is an error, or with `drop_missing` NaN and a
        warning. Unused keys do no harm.

    Attributes
    ----------
    columns : {role: names}
        The chosen columns as the data name them: what a later table must be asked for.
    names : {role: names}
        The columns of a block, in order. They differ from `columns` only by dummy-coding.
    levels : {column: levels}
        For the label and each dummy-coded column. It can be stored as JSON.
    spare : names
        The columns that were not chosen.
    """

    def __init__(
        self,
        source: Source,
        options: ReadingOptions,
        may_be_missing: Collection[str],
        levels: KnownLevels | None,
    ) -> None:
        self._source, self.columns, self._warnings = source, source.names, list[str]()
        self.spare = source.spare
        for role in ("label", "groups", "time"):
            if len(names := self.columns.get(role, [])) > 1:
                raise InputError(f"{role}: {listed(names)} are chosen; give one column")
        self._columns = []
        for index, (role, name) in enumerate((r, n) for r in self.columns for n in self.columns[r]):
            content = content_of(source.sample[index], role, source.notation)
            is_optional = options.drop_missing or role in may_be_missing
            self._columns.append(Column(index, role, name, content, is_optional))
        for index, found in self._find_levels(options.categorical, levels).items():
            coded = Levels(found, may_be_new=options.drop_missing)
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
        found = (c.levels.warning(c.name) for c in self._columns if c.levels)
        return [*self._source.warnings, *self._warnings, *filter(None, found)]

    def blocks(self, spare: Sequence[int] = ()) -> Generator[Floats, None, None]:
        """The rows in order, a few megabytes at a time. Each call reads them again.

        The keys of these positions in `spare` follow the chosen columns.
        """
        first = len(self._columns)
        columns = self._columns + [
            Column(first + p, "spare", self.spare[p], "text", True) for p in spare
        ]
        if not self._dummies:
            yield from self._source.read(columns)
            return
        step = max(1, BLOCK_VALUES // sum(map(len, self.names.values())))
        for block in self._source.read(columns):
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

    def _find_levels(
        self, categorical: Sequence[str], known: KnownLevels | None
    ) -> dict[int, Sequence[str]]:
        columns = self._columns
        header = Header(c.name * (c.role in ("inputs", "label", "concepts")) for c in columns)
        found = {i: names for name, names in (known or {}).items() for i in header.named(name)}
        wanted = {c.index for c in columns if c.role == "label"}
        unasked = set[int]()
        if known is None:
            wanted |= {index for pattern in categorical for index in self._categorical(pattern)}
            unasked = {c.index for c in columns if c.role == "concepts" and c.content == "text"}
        new = {index: Levels() for index in sorted((wanted | unasked) - set(found))}
        surveyed = [replace(columns[i], levels=new[i], may_be_missing=True) for i in new]
        for _ in self._source.read(surveyed) if surveyed else ():
            pass
        for index, levels in new.items():
            if not levels.names:
                raise InputError(f"column {columns[index].name!r} is empty; leave it out")
            found[index], name = levels.in_order(), columns[index].name
            odd = [level for level in found[index] if _NO_WORD.match(level)]
            if odd and index not in wanted:
                self._warnings.append(
                    f"The concept {name!r} was read as levels, among them {listed(odd)}. Write a "
                    f"measurement in plain digits, and name a gap's marker in "
                    f"{option('missing', 'TEXT')}. If they are levels, give "
                    f"{option('categorical', name)}."
                )
        return found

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
        super().__init__(source(path, roles, options), options, may_be_missing, levels)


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
        data: Any = None,
    ) -> None:
        from learnbounds.tables.arrays import InMemory, to_pandas

        super().__init__(InMemory(parts, options, to_pandas(data)), options, may_be_missing, levels)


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
