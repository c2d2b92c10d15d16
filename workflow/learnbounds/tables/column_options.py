"""Applies the user's options to the chosen columns: their missing-value markers and their levels.

A column holds text if its first 200 rows have no number, so a misprint stays an error. These
columns get levels:

- the label;
- the inputs and concepts that the option `categorical` names, where "auto" names each input that
  holds text or has a categorical type;
- a concept of text other than yes and no.

Finding the levels takes one more pass over the table, unless an earlier table supplies them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from learnbounds.support.errors import InputError
from learnbounds.tables.cells import level_name
from learnbounds.tables.columns import Column, content_of
from learnbounds.tables.levels import (
    MAX_LEVELS,
    Levels,
    check_unasked_levels,
    in_order,
    usual_spellings,
)
from learnbounds.tables.names import MANY_NAMES, Header, listed
from learnbounds.tables.options import ReadingOptions
from learnbounds.tables.reader import TableReader

KnownLevels = Mapping[str, Sequence[str]]


def describe_columns(
    reader: TableReader,
    options: ReadingOptions,
    may_be_missing: Collection[str],
    known_levels: KnownLevels | None,
) -> list[Column]:
    """A `Column` for each column that the user chose. `Table` explains the arguments."""
    columns: list[Column] = []
    for role, names in reader.names.items():
        is_optional = options.drop_missing or role in may_be_missing
        for name in names:
            index = len(columns)
            content = content_of(reader.sample[index], role, reader.notation)
            columns.append(Column(index, role, name, content, is_optional))

    for index, markers in markers_by_column(columns, options.missing).items():
        folded_markers = tuple(level_name(marker).casefold() for marker in markers)
        columns[index] = replace(columns[index], markers=folded_markers)

    keep_case = _columns_that_keep_case(columns, options.keep_case, known_levels is not None)
    level_names = _find_levels(reader, columns, options.categorical, known_levels, keep_case)
    for index, names in level_names.items():
        levels = Levels(names, may_be_new=options.drop_missing, keep_case=index in keep_case)
        columns[index] = replace(columns[index], levels=levels)
    return columns


def markers_by_column(columns: Sequence[Column], markers: Iterable[str]) -> dict[int, list[str]]:
    """By a column's index, the markers that are given for it alone, as in age=99 or q*=9."""
    header = Header(column.name for column in columns)
    found = defaultdict(list)
    for item in markers:
        pattern, _, marker = item.rpartition("=")
        if pattern:
            for index in header.matches(pattern):
                found[index].append(marker.strip())
    return found


def _columns_that_keep_case(
    columns: Sequence[Column], patterns: Sequence[str], are_new_rows: bool
) -> set[int]:
    header = Header(column.name for column in columns)
    found: set[int] = set()
    for pattern in patterns:
        indices = header.matches(pattern)
        # New rows need not have the label or the concepts.
        if not indices and not are_new_rows:
            raise InputError(
                f"keep_case: {pattern!r} matches no chosen column; choose among "
                f"{listed(header.names, MANY_NAMES)}"
            )
        found.update(indices)
    return found


def _find_levels(
    reader: TableReader,
    columns: Sequence[Column],
    categorical: Sequence[str],
    known: KnownLevels | None,
    keep_case: Collection[int],
) -> dict[int, list[str]]:
    """By index, the names of the levels of each column that has levels."""
    found: dict[int, list[str]] = {}
    asked = {column.index for column in columns if column.role == "label"}
    unasked: set[int] = set()
    if known is None:
        for pattern in categorical:
            asked.update(_categorical_columns(reader, columns, pattern))
        unasked = {c.index for c in columns if c.role == "concepts" and c.content == "text"}
    else:
        header = _header_of(columns, roles=("inputs", "label", "concepts"))
        for name, levels in known.items():
            for index in header.named(name):
                found[index] = [level_name(str(level)) for level in levels]

    unknown = [columns[index] for index in sorted((asked | unasked) - set(found))]
    for column, counts in zip(unknown, _count_spellings(reader, unknown), strict=True):
        if not counts:
            raise InputError(f"column {column.name!r} is empty; leave it out")
        if column.index in keep_case:
            found[column.index] = in_order(counts)
        else:
            found[column.index] = in_order(set(usual_spellings(counts, column.name).values()))
        if column.index not in asked:
            check_unasked_levels(found[column.index], column.name)
    return found


def _categorical_columns(reader: TableReader, columns: Sequence[Column], pattern: str) -> list[int]:
    """The indices of the columns that one item of the option `categorical` names."""
    header = _header_of(columns, roles=("inputs", "concepts"))
    if indices := header.matches(pattern):
        return indices
    if pattern != "auto":
        names = [name for name in header.names if name]
        raise InputError(
            f"categorical: {pattern!r} matches no input or concept; give auto, or choose "
            f"among {listed(names, MANY_NAMES)}"
        )
    inputs = [column for column in columns if column.role == "inputs"]
    return [c.index for c in inputs if c.content == "text" or c.index in reader.categorical]


def _header_of(columns: Sequence[Column], roles: Collection[str]) -> Header:
    """A header of all the columns, in which only those of these roles have names."""
    return Header(column.name if column.role in roles else "" for column in columns)


def _count_spellings(reader: TableReader, columns: Sequence[Column]) -> list[dict[str, int]]:
    """For each of these columns, how often each spelling occurs. It takes one pass."""
    if not columns:
        return []
    spellings = [Levels() for _ in columns]
    surveyed = [
        replace(column, levels=levels, may_be_missing=True)
        for column, levels in zip(columns, spellings, strict=True)
    ]
    counts = np.zeros((len(columns), MAX_LEVELS), dtype=int)
    for block in reader.read(surveyed):
        for position, codes in enumerate(block.T):
            present = codes[~np.isnan(codes)].astype(int)
            counts[position] += np.bincount(present, minlength=MAX_LEVELS)
    return [
        dict(zip(levels.names, counts_by_code, strict=False))
        for levels, counts_by_code in zip(spellings, counts.tolist(), strict=True)
    ]
