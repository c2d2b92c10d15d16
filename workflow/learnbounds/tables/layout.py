"""Tables that are laid out for people, in text or on a sheet: where their header and rows are.

No column is ever shifted, and no row skipped, in silence.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from learnbounds.support.errors import InputError
from learnbounds.tables.cells import Notation, is_value, looks_numeric
from learnbounds.tables.names import Header, Roles, check_header_width
from learnbounds.tables.options import DELIMITERS, ReadingOptions, option

HEAD_LINES = 200
MAX_NOTE_ROWS = 20
ROW_NAMES_FIX = (
    f"if the first column holds row names, as R writes them, give {option('row_names')}; if the "
    "spare cell is the last, give --no-row-names (or `row_names: false`)"
)
OPEN_QUOTE = (
    'a cell runs on over the rows below, so a quote (") is probably left open; close or remove it'
)
BLANK = " \t\u00a0\x1a"  # The last is the end-of-file mark of DOS.
# Such as #DIV/0!, <0.5 or 2 kg, but not the units 1/cm and 10^3.
_SPOILT_VALUE = re.compile(r"#[A-Z]|\W*(?!1/\D|10\^)\d")


class Record(NamedTuple):
    """One row's cells. It spans several lines where a quoted cell holds a line break."""

    line: int
    last_line: int
    cells: list[Any]

    @property
    def is_blank(self) -> bool:
        return not any(str(cell).strip(BLANK + "\n") for cell in self.cells)

    @property
    def is_comment(self) -> bool:
        """Whether it starts with #, but not as #N/A or the label #12 does."""
        start = str(self.cells[0]).lstrip()
        return start.startswith("#") and not start[1:2].isalnum()


def read_records(lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """Every row, blank ones too. Takes no more lines than the rows it has yielded."""
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            yield Record(line, first_line + reader.line_num - 1, cells)
            line = first_line + reader.line_num
    except csv.Error:
        too_long = (
            f"a cell is longer than the limit of {csv.field_size_limit():,} characters; shorten "
            "it, or check that this is a table"
        )
        is_one_line = first_line + reader.line_num - 1 == line
        raise InputError(f"line {line}: {too_long if is_one_line else OPEN_QUOTE}") from None


def split_lines(lines: Iterable[str], delimiter: str, first_line: int = 1) -> list[Record]:
    """As many rows as can be read. With the wrong delimiter, a quote may seem to be left open."""
    records: list[Record] = []
    with suppress(InputError):
        records.extend(read_records(lines, delimiter, first_line))
    return records


@dataclass(frozen=True)
class Layout:
    """Lines count from 1, and positions in a row from 0. `sample` holds the first rows."""

    delimiter: str
    header_line: int | None
    data_line: int
    names: list[str]
    positions: dict[str, list[int]]
    width: int
    sample: list[Record]
    warnings: list[str]


def find_layout(
    head: Mapping[str, list[Record]],
    roles: Roles,
    options: ReadingOptions,
    quoted_lines: Container[int] = (),
) -> Layout:
    """`head` has the first lines as text, when split at each delimiter that may be the one."""
    best = _find_header(head, [p for patterns in roles.values() for p in patterns], options)
    names, warnings = _align_names(best, _resolve(best, roles), quoted_lines, options.row_names)
    positions = Header(names).resolve(roles)
    numeric = [p for r, found in positions.items() if r not in ("label", "groups") for p in found]
    notes = [] if options.data_line else _notes(best.below, numeric, len(names), Notation(options))
    header_end = best.record.last_line if best.record else options.header_line or 0
    data_line = options.data_line or (notes[-1].last_line if notes else header_end) + 1
    if notes:
        found = f"Lines {notes[0].line} to {data_line - 1} hold no numbers, so they were"
        if notes[0].line == data_line - 1:
            found = f"Line {notes[0].line} holds no numbers, so it was"
        fix = option("data_line", "N")
        warnings.append(f"{found} skipped as units or notes. If that is wrong, give {fix}.")
    # A trailing delimiter can make the rows' width differ from the header's.
    rows, named = best.below[len(notes) :], named_width(names)
    widths = Counter(len(r.cells) for r in rows if len(r.cells) >= named and _ends(r, len(names)))
    width = max(widths, key=lambda w: (widths[w], w == len(names)), default=len(names))
    sample = [row for row in rows if len(row.cells) == width]
    header_line = best.record.line if best.record else None
    return Layout(best.delimiter, header_line, data_line, names, positions, width, sample, warnings)


def named_width(names: Sequence[str]) -> int:
    """The columns up to the last that has a name."""
    return max(position for position, name in enumerate(names) if name) + 1


def _ends(row: Record, width: int) -> bool:
    return not "".join(row.cells[width:]).strip()


def _usual_width(rows: Sequence[Record]) -> int:
    """The commonest number of cells, where later rows win a tie, since notes come first."""
    widths = Counter(len(row.cells) for row in reversed(rows))
    return max(widths, key=widths.__getitem__, default=0)


class _Candidate:
    """A line that may be the header, when split at one delimiter. Given names have no `record`."""

    def __init__(
        self,
        delimiter: str,
        record: Record | None,
        names: Sequence[str],
        below: list[Record],
        patterns: Sequence[str],
    ) -> None:
        self.delimiter, self.record, self.below = delimiter, record, below
        self.header = header = Header(names)
        self.matches = list(map(header.matches, patterns))
        self.is_complete = all(self.matches)
        self.has_data = any(map(self.has_numbers, below[: MAX_NOTE_ROWS + 1]))
        # Larger for a likelier header. A title or a row of group names has no numbers below.
        self.merit = (
            sum(map(bool, self.matches)),
            any(map(self.has_numbers, below[:1])),
            self.has_data,
            sum(bool(name) and not looks_numeric(name) for name in header.names),
            _usual_width(below) == len(names),
            sum(map(len, self.matches)),
        )

    def has_numbers(self, record: Record) -> bool:
        """Whether `record` has a number in one of the columns asked for."""
        cells = record.cells
        return any(is_value(cells[p]) for match in self.matches for p in match if p < len(cells))

    def rows(self) -> list[Record]:
        return [row for row in self.below if any(map(is_value, row.cells))] or self.below

    def rows_fit(self) -> bool:
        return all(len(row.cells) == len(self.header.names) for row in self.rows())

    def is_sound(self) -> bool:
        is_split = self.has_data or len(self.header.names) > 1
        return self.is_complete and is_split and self.rows_fit()


def _find_header(
    head: Mapping[str, list[Record]], patterns: Sequence[str], options: ReadingOptions
) -> _Candidate:
    def best_of(delimiters: Iterable[str]) -> _Candidate | None:
        found = (c for d in delimiters for c in _candidates(head[d], d, patterns, options))
        return max(found, key=lambda candidate: candidate.merit, default=None)

    # Titles and names hold spaces too, so these are the last resort.
    best = best_of(delimiter for delimiter in head if delimiter != " ")
    if " " in head and not (best and best.is_sound()):
        spaced = best_of(" ")
        if spaced and (not best or _spaces_do_better(spaced, best)):
            best = spaced
    if best:
        return best
    if options.header_line:
        raise InputError(f"line {options.header_line} is empty; correct header_line")
    raise InputError("the file is empty; give a table with a header row and rows of numbers")


def _spaces_do_better(spaced: _Candidate, other: _Candidate) -> bool:
    if spaced.merit[:3] > other.merit[:3] and spaced.has_data:
        return True
    if not (spaced.is_complete and spaced.rows_fit()):
        return False
    # Spare tabs alone may be empty cells, and closing them up would shift the columns.
    mixed = any(re.search(r"\d +[+-]?\.?\d", cell) for row in other.below for cell in row.cells)
    return not other.is_complete or (other.delimiter == "\t" and mixed and not other.rows_fit())


def _candidates(
    records: list[Record], delimiter: str, patterns: Sequence[str], options: ReadingOptions
) -> Iterator[_Candidate]:
    records = [record for record in records if not record.is_blank]
    for record in records:
        check_header_width(len(record.cells), f"line {record.line}")
    first = options.data_line or (options.header_line or 0) + 1
    data = [row for row in records if row.line >= first and not row.is_comment]
    if options.column_names:
        yield _Candidate(delimiter, None, options.column_names, data, patterns)
        return
    latest, last_line = None, options.header_line or (options.data_line or math.inf) - 1
    for record in records:
        # Once the data have begun, a repeated header further down must not win.
        if record.line > last_line or (latest and latest.has_numbers(record)):
            return
        below = [row for row in data if row.line > record.line]
        names = record.cells
        if not any(pattern.startswith("#") for pattern in patterns):
            names = _uncommented(names, delimiter, _usual_width(below[: 2 * MAX_NOTE_ROWS]))
        yield (candidate := _Candidate(delimiter, record, names, below, patterns))
        latest = candidate if candidate.is_complete else latest


def _uncommented(cells: list[str], delimiter: str, width: int) -> list[str]:
    """numpy.savetxt puts a comment mark before its header, and leaves its delimiter to the user."""
    if cells[0] in ("#", "%") and len(cells) == width + 1:
        return cells[1:]
    if cells[0].startswith(("#", "%")) and (len(cells) != width or cells[0] in ("#", "%")):
        line = delimiter.join(cells).lstrip("#% ")
        for record in (r for other in DELIMITERS.values() for r in split_lines([line], other)):
            if len(record.cells) == width > 1:
                return record.cells
    return [cells[0].lstrip("#"), *cells[1:]]


def _resolve(best: _Candidate, roles: Roles) -> dict[str, list[int]]:
    try:
        return best.header.resolve(roles)
    except InputError as error:
        if best.is_complete:
            raise
        names, is_found = " ".join(best.header.names), any(best.matches)
        if "\0" in names:
            message = "this is not a text file; save the table as CSV"
        elif not is_found and all(map(looks_numeric, names.split())):
            fix = option("column_names", "NAMES")
            message = f"the file has no header; add a row that names the columns, or give {fix}"
        elif not names.isascii():
            message = f"{error}. If those names look garbled, give {option('encoding', 'NAME')}"
        elif best.record and not is_found:
            fix = option("header_line", "N")
            message = f"{error}. If line {best.record.line} is not the header, give {fix}"
        else:
            raise
        raise InputError(message) from None


def _align_names(
    best: _Candidate,
    positions: Mapping[str, list[int]],
    quoted_lines: Container[int],
    row_names: bool | None,
) -> tuple[list[str], list[str]]:
    """A name for each cell of a row, and any warning.

    Rows that are longer than their header start with a row name, or end with a spare cell.
    """
    names, rows = best.header.names, best.rows()
    width = _usual_width(rows)
    if row_names and names[0] and width > named_width(names):
        return ["", *names][:width], []
    if width <= len(names) or row_names is False:
        return names + [""] * (width - len(names)), []
    rows = [row for row in rows if len(row.cells) == width]
    found = f"rows have {width} cells and the header has {len(names)}"
    ends_empty = all(_ends(row, len(names)) for row in rows)
    # Row names all differ, and are words or whole numbers.
    starts = {row.cells[0].strip() for row in rows}
    is_measured = all(map(looks_numeric, starts)) and not all(map(str.isdigit, starts))
    could_shift = names[0] and all(_ends(row, len(names) + 1) for row in rows)
    if could_shift and len(starts) == len(rows) and not is_measured:
        if not ends_empty and all(row.line in quoted_lines for row in rows):
            return ["", *names], [
                f"The {found}, so the first column was read as row names, as R writes them. If "
                "the unnamed column is the last, give --no-row-names."
            ]
        # With row names, the last column would be empty, which it cannot be if it is needed.
        needed = [p for role, chosen in positions.items() if role != "concepts" for p in chosen]
        first_is_chosen = any(0 in chosen for chosen in positions.values())
        if not ends_empty or first_is_chosen or len(names) - 1 not in needed:
            raise InputError(f"line {rows[0].line}: the {found}; {ROW_NAMES_FIX}")
    if not ends_empty:
        return names, []  # The first such row is refused when it is read.
    return names, [
        f"The {found}; the empty cells at their ends were ignored. If the first column holds row "
        f"names instead, give {option('row_names')}."
    ]


def _notes(below: list[Record], chosen: list[int], width: int, notation: Notation) -> list[Record]:
    """The rows under the header that have words where the later rows have numbers."""
    numeric = [p for p in chosen if any(is_value(c) for row in below for c in row.cells[p : p + 1])]
    count = 0
    for index, row in enumerate(below[: MAX_NOTE_ROWS + 1] if numeric else []):
        cells = row.cells if len(row.cells) < width else [row.cells[p] for p in numeric]
        filled = [cell.strip() for cell in cells if not notation.is_missing(cell)]
        values = [cell for cell in filled if is_value(cell)]
        words = [c for c in filled if not is_value(c) and not _SPOILT_VALUE.match(c)]
        # The unit of a pure number is 1.
        if set(values) - {"1"} or 0 < len(values) >= len(words):
            return below[:count]
        if words:
            count = index + 1
    return below[:count] if count <= MAX_NOTE_ROWS else []
