"""Works out how a text file or a sheet is laid out below its header.

Rows of units or notes may stand above the data, and the rows may be longer than the header. No
column is ever shifted, and no row is ever skipped, without a warning or an error.
"""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from learnbounds.support.errors import InputError
from learnbounds.tables.cells import Notation, is_value, looks_numeric
from learnbounds.tables.header_search import (
    MAX_NOTE_ROWS,
    HeaderCandidate,
    find_header,
    usual_width,
)
from learnbounds.tables.names import Header, Roles
from learnbounds.tables.options import ReadingOptions, option
from learnbounds.tables.raw_rows import RawRow

ROW_NAMES_FIX = (
    f"if the first column holds row names, as R writes them, give {option('row_names')}; if the "
    "spare cell is the last, give --no-row-names (or `row_names: false`)"
)
# This matches a spoilt value such as #DIV/0!, <0.5 or 2 kg, but not the units 1/cm and 10^3.
_SPOILT_VALUE = re.compile(r"#[A-Z]|\W*(?!1/\D|10\^)\d")


@dataclass(frozen=True)
class TableLayout:
    """Where a table's header, rows and columns are. Lines count from 1, and positions from 0.

    Attributes
    ----------
    header_line : int or None
        It is None if the user gave the names.
    names : list of str
        The name of each position in a row, which is empty for a column without one.
    positions : {role: positions}
        The columns that the user chose.
    width : int
        The number of cells in a row of data.
    sample : list of RawRow
        The first rows of data.
    """

    delimiter: str
    header_line: int | None
    data_line: int
    names: list[str]
    positions: dict[str, list[int]]
    width: int
    sample: list[RawRow]
    warnings: list[str]


def find_layout(
    head: Mapping[str, list[RawRow]],
    roles: Roles,
    options: ReadingOptions,
    quoted_lines: Container[int] = (),
) -> TableLayout:
    """The layout of a table.

    For each possible delimiter, `head` has the first rows as text. `quoted_lines` are the numbers
    of the lines that start with a quote.
    """
    found = find_header(head, roles, options)
    names, warnings = _align_names(found, found.resolve(roles), quoted_lines, options.row_names)
    positions = Header(names).resolve(roles)

    notes = []
    if not options.data_line:
        notes = _note_rows(found.below, positions, len(names), Notation(options))
    if notes:
        warnings.append(_skipped_notes_warning(notes))

    rows = found.below[len(notes) :]
    width = _data_width(rows, names)
    return TableLayout(
        delimiter=found.delimiter,
        header_line=found.row.line if found.row else None,
        data_line=_data_line(found, notes, options),
        names=names,
        positions=positions,
        width=width,
        sample=[row for row in rows if len(row.cells) == width],
        warnings=warnings,
    )


def named_width(names: Sequence[str]) -> int:
    """The number of columns up to the last that has a name."""
    return max(position for position, name in enumerate(names) if name) + 1


def _data_line(found: HeaderCandidate, notes: list[RawRow], options: ReadingOptions) -> int:
    if options.data_line:
        return options.data_line
    if notes:
        return notes[-1].last_line + 1
    if found.row:
        return found.row.last_line + 1
    return (options.header_line or 0) + 1


def _data_width(rows: list[RawRow], names: list[str]) -> int:
    """The usual number of cells in a row. A trailing delimiter makes it differ from the header."""
    fewest = named_width(names)
    widths = Counter(
        len(row.cells)
        for row in rows
        if len(row.cells) >= fewest and row.is_empty_after(len(names))
    )
    # The header's own width wins a tie.
    return max(widths, key=lambda width: (widths[width], width == len(names)), default=len(names))


class _AlignedNames(NamedTuple):
    names: list[str]
    warnings: list[str]


def _align_names(
    found: HeaderCandidate,
    positions: Mapping[str, list[int]],
    quoted_lines: Container[int],
    row_names: bool | None,
) -> _AlignedNames:
    """Give a name to each cell of a row.

    Rows that are longer than their header either start with a row name, as R writes them, or end
    with an extra cell. `row_names` says which, if the user has.
    """
    names = found.header.names
    rows = found.data_rows()
    width = usual_width(rows)
    if row_names and names[0] and width > named_width(names):
        return _AlignedNames(["", *names][:width], [])
    if width <= len(names) or row_names is False:
        return _AlignedNames(names + [""] * (width - len(names)), [])

    rows = [row for row in rows if len(row.cells) == width]
    mismatch = f"rows have {width} cells and the header has {len(names)}"
    ends_empty = all(row.is_empty_after(len(names)) for row in rows)
    if _may_start_with_row_names(rows, names):
        if not ends_empty and all(row.line in quoted_lines for row in rows):
            warning = (
                f"The {mismatch}, so the first column was read as row names, as R writes them. If "
                "the unnamed column is the last, give --no-row-names."
            )
            return _AlignedNames(["", *names], [warning])
        if not (ends_empty and _empty_ends_rule_out_row_names(positions, len(names))):
            raise InputError(f"line {rows[0].line}: the {mismatch}; {ROW_NAMES_FIX}")
    if not ends_empty:
        return _AlignedNames(names, [])  # The first such row is refused when it is read.
    warning = (
        f"The {mismatch}; the empty cells at their ends were ignored. If the first column holds "
        f"row names instead, give {option('row_names')}."
    )
    return _AlignedNames(names, [warning])


def _may_start_with_row_names(rows: list[RawRow], names: list[str]) -> bool:
    """Row names have no heading, all differ, and are words or whole numbers."""
    if not names[0] or not all(row.is_empty_after(len(names) + 1) for row in rows):
        return False
    starts = {row.cells[0].strip() for row in rows}
    are_measurements = all(map(looks_numeric, starts)) and not all(map(str.isdigit, starts))
    return len(starts) == len(rows) and not are_measurements


def _empty_ends_rule_out_row_names(positions: Mapping[str, list[int]], width: int) -> bool:
    """With row names the last column would be empty, which it cannot be if its values are needed.

    If the first column is chosen, the user is asked all the same.
    """
    first_is_chosen = any(0 in chosen for chosen in positions.values())
    last_is_needed = any(
        width - 1 in chosen for role, chosen in positions.items() if role != "concepts"
    )
    return last_is_needed and not first_is_chosen


def _note_rows(
    below: list[RawRow], positions: Mapping[str, list[int]], width: int, notation: Notation
) -> list[RawRow]:
    """The rows under the header that have words where the later rows have numbers."""
    numeric = _numeric_positions(below, positions)
    if not numeric:
        return []
    count = 0
    for index, row in enumerate(below[: MAX_NOTE_ROWS + 1]):
        cells = row.cells if len(row.cells) < width else [row.cells[p] for p in numeric]
        filled = [cell.strip() for cell in cells if not notation.is_missing(cell)]
        values = [cell for cell in filled if is_value(cell)]
        words = [cell for cell in filled if not is_value(cell) and not _SPOILT_VALUE.match(cell)]
        # A row of units may hold a few 1s, since that is the unit of a pure number.
        is_data = any(value != "1" for value in values) or (values and len(values) >= len(words))
        if is_data:
            return below[:count]
        if words:
            count = index + 1
    return below[:count] if count <= MAX_NOTE_ROWS else []


def _numeric_positions(rows: list[RawRow], positions: Mapping[str, list[int]]) -> list[int]:
    """The chosen columns that have a number in one of these rows. Labels and groups never count."""
    numeric = []
    for role, chosen in positions.items():
        if role in ("label", "groups"):
            continue
        for position in chosen:
            if any(is_value(row.cells[position]) for row in rows if position < len(row.cells)):
                numeric.append(position)
    return numeric


def _skipped_notes_warning(notes: list[RawRow]) -> str:
    first, last = notes[0].line, notes[-1].last_line
    if first == last:
        start = f"Line {first} holds no numbers, so it was"
    else:
        start = f"Lines {first} to {last} hold no numbers, so they were"
    return f"{start} skipped as units or notes. If that is wrong, give {option('data_line', 'N')}."
