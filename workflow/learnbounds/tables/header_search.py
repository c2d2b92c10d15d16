"""Finds the header and the delimiter of a text file or a sheet.

Titles and comments may stand above the header. So each of the first lines is split at each possible
delimiter, and the candidate that best matches the user's column names wins.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from learnbounds.support.errors import InputError
from learnbounds.tables.cells import is_value, looks_numeric
from learnbounds.tables.names import Header, Roles, check_header_width
from learnbounds.tables.options import DELIMITERS, ReadingOptions, option
from learnbounds.tables.raw_rows import RawRow, readable_rows

#: The header must be within this many lines of the top, unless the user says where it is.
HEAD_LINES = 200
#: This many rows of units or notes may stand between the header and the data.
MAX_NOTE_ROWS = 20

# With this many rows below a header, the data outnumber any notes.
_ROWS_THAT_SHOW_THE_WIDTH = 2 * MAX_NOTE_ROWS
_COMMENT_MARKS = ("#", "%")
_NUMBERS_APART = re.compile(r"\d +[+-]?\.?\d")


class _HeaderSigns(NamedTuple):
    """The strong signs of a header, in order. A title or a row of group names lacks the numbers."""

    patterns_matched: int
    has_numbers_in_next_row: bool
    has_numbers_below: bool


class _Merit(NamedTuple):
    """Candidates are compared by these fields in order, and the largest wins."""

    evidence: _HeaderSigns
    names_that_are_words: int
    is_as_wide_as_the_rows: bool
    columns_matched: int


class HeaderCandidate:
    """A line that may be the header, as it is split at one delimiter.

    Attributes
    ----------
    row : RawRow or None
        The line. It is None if the user gave the names.
    below : list of RawRow
        The first rows after it, without blank rows and comments.
    matches : list of lists
        For each of the user's names and globs, the positions of the columns that it matches.
    """

    def __init__(
        self,
        delimiter: str,
        row: RawRow | None,
        names: Sequence[str],
        below: list[RawRow],
        patterns: Sequence[str],
    ) -> None:
        self.delimiter = delimiter
        self.row = row
        self.below = below
        self.header = Header(names)
        self.matches = [self.header.matches(pattern) for pattern in patterns]
        self.matches_all = all(self.matches)
        self.evidence = _HeaderSigns(
            patterns_matched=sum(1 for positions in self.matches if positions),
            has_numbers_in_next_row=any(map(self.has_numbers, below[:1])),
            has_numbers_below=any(map(self.has_numbers, below[: MAX_NOTE_ROWS + 1])),
        )

    def merit(self) -> _Merit:
        words = [name for name in self.header.names if name and not looks_numeric(name)]
        return _Merit(
            evidence=self.evidence,
            names_that_are_words=len(words),
            is_as_wide_as_the_rows=usual_width(self.below) == len(self.header.names),
            columns_matched=sum(map(len, self.matches)),
        )

    def has_numbers(self, row: RawRow) -> bool:
        """Whether `row` has a number in one of the columns that the user asked for."""
        chosen = (position for positions in self.matches for position in positions)
        return any(is_value(row.cells[p]) for p in chosen if p < len(row.cells))

    def data_rows(self) -> list[RawRow]:
        """The rows below that hold a number, or all of them in a table of words."""
        return [row for row in self.below if any(map(is_value, row.cells))] or self.below

    def rows_fit(self) -> bool:
        return all(len(row.cells) == len(self.header.names) for row in self.data_rows())

    def is_convincing(self) -> bool:
        is_split = self.evidence.has_numbers_below or len(self.header.names) > 1
        return self.matches_all and is_split and self.rows_fit()

    def resolve(self, roles: Roles) -> dict[str, list[int]]:
        """The positions of each role's columns. An error says why this may not be the header."""
        try:
            return self.header.resolve(roles)
        except InputError as error:
            if self.matches_all:
                raise
            raise InputError(self._with_likely_cause(str(error))) from None

    def _with_likely_cause(self, message: str) -> str:
        names = " ".join(self.header.names)
        matches_none = not any(self.matches)
        if "\0" in names:
            return (
                "this is not a text file, or its encoding was not recognised; save the table as "
                f"CSV, or give {option('encoding', 'NAME')} with a name such as utf-16-le"
            )
        if matches_none and all(map(looks_numeric, names.split())):
            fix = option("column_names", "NAMES")
            return f"the file has no header; add a row that names the columns, or give {fix}"
        if not names.isascii():
            return f"{message}. If those names look garbled, give {option('encoding', 'NAME')}"
        if self.row and matches_none:
            fix = option("header_line", "N")
            return f"{message}. If line {self.row.line} is not the header, give {fix}"
        return message


def find_header(
    head: Mapping[str, list[RawRow]], roles: Roles, options: ReadingOptions
) -> HeaderCandidate:
    """The likeliest header. For each possible delimiter, `head` has the first rows as text."""
    patterns = [pattern for patterns in roles.values() for pattern in patterns]

    def best_with(delimiters: Iterable[str]) -> HeaderCandidate | None:
        candidates = (
            candidate
            for delimiter in delimiters
            for candidate in _candidates(head[delimiter], delimiter, patterns, options)
        )
        return max(candidates, key=HeaderCandidate.merit, default=None)

    # Titles and names hold spaces too, so a space is the last delimiter to be tried.
    best = best_with(delimiter for delimiter in head if delimiter != " ")
    if " " in head and not (best and best.is_convincing()):
        spaced = best_with([" "])
        if spaced and (not best or _spaces_do_better(spaced, best)):
            best = spaced
    if best:
        return best
    if options.header_line:
        raise InputError(f"line {options.header_line} is empty; correct header_line")
    raise InputError("the file is empty; give a table with a header row and rows of numbers")


def usual_width(rows: Sequence[RawRow]) -> int:
    """The commonest number of cells in a row. Later rows win a tie, since notes come first."""
    widths = Counter(len(row.cells) for row in reversed(rows))
    return max(widths, key=lambda width: widths[width], default=0)


def _spaces_do_better(spaced: HeaderCandidate, other: HeaderCandidate) -> bool:
    if spaced.evidence > other.evidence and spaced.evidence.has_numbers_below:
        return True
    if not (spaced.matches_all and spaced.rows_fit()):
        return False
    if not other.matches_all:
        return True
    # Extra tabs may be empty cells, and closing them up would shift the columns. So tabs are
    # taken for padding only if spaces separate some numbers too.
    cells = (cell for row in other.below for cell in row.cells)
    spaces_separate_numbers = any(map(_NUMBERS_APART.search, cells))
    return other.delimiter == "\t" and spaces_separate_numbers and not other.rows_fit()


def _candidates(
    rows: list[RawRow], delimiter: str, patterns: Sequence[str], options: ReadingOptions
) -> Iterator[HeaderCandidate]:
    rows = [row for row in rows if not row.is_blank]
    for row in rows:
        check_header_width(len(row.cells), f"line {row.line}")
    first_data_line = options.data_line or (options.header_line or 0) + 1
    data = [row for row in rows if row.line >= first_data_line and not row.is_comment]
    if options.column_names:
        yield HeaderCandidate(delimiter, None, options.column_names, data, patterns)
        return
    last_header_line = options.header_line or (options.data_line or math.inf) - 1
    last_full_match = None
    for row in rows:
        # Once the data have begun, a repeated header further down must not win.
        data_have_begun = last_full_match and last_full_match.has_numbers(row)
        if row.line > last_header_line or data_have_begun:
            return
        below = [later for later in data if later.line > row.line]
        names = row.cells
        if not any(pattern.startswith("#") for pattern in patterns):
            width = usual_width(below[:_ROWS_THAT_SHOW_THE_WIDTH])
            names = _without_comment_mark(names, delimiter, width)
        candidate = HeaderCandidate(delimiter, row, names, below, patterns)
        yield candidate
        if candidate.matches_all:
            last_full_match = candidate


def _without_comment_mark(cells: list[str], delimiter: str, width: int) -> list[str]:
    """The names in a header that may be a comment, above rows of `width` cells.

    numpy.savetxt writes such a header, and its delimiter need not be that of the rows.
    """
    first, *others = cells
    is_only_a_mark = first in _COMMENT_MARKS
    if is_only_a_mark and len(others) == width:
        return others
    if first.startswith(_COMMENT_MARKS) and (len(cells) != width or is_only_a_mark):
        line = delimiter.join(cells).lstrip("#% ")
        for other_delimiter in DELIMITERS.values():
            for row in readable_rows([line], other_delimiter):
                if len(row.cells) == width and width > 1:
                    return row.cells
    return [first.lstrip("#"), *others]
