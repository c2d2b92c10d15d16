"""A row of a text file or a sheet, before anything is known about what it holds."""

import csv
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from learnbounds.support.errors import InputError

OPEN_QUOTE = (
    'a cell runs on over the rows below, so a quote (") is probably left open; close or remove it'
)
#: A cell of only these characters is blank. The last is the end-of-file mark of DOS.
BLANK = " \t\u00a0\x1a"


class RawRow(NamedTuple):
    """One row's cells. It ends on a later line than it starts if a cell holds a line break."""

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

    def is_empty_after(self, width: int) -> bool:
        """Whether a row of text has nothing beyond its first `width` cells."""
        return not "".join(self.cells[width:]).strip()


def read_rows(lines: Iterable[str], delimiter: str, first_line: int = 1) -> Iterator[RawRow]:
    """Split lines into rows, blank ones too. No line is taken before its row is asked for.

    With a space as the delimiter, any run of spaces and tabs separates two cells.
    """
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            last_line = first_line + reader.line_num - 1
            yield RawRow(line, last_line, cells)
            line = last_line + 1
    except csv.Error:
        last_line = first_line + reader.line_num - 1
        if last_line != line:
            raise InputError(f"line {line}: {OPEN_QUOTE}") from None
        raise InputError(
            f"line {line}: a cell is longer than the limit of {csv.field_size_limit():,} "
            "characters; shorten it, or check that this is a table"
        ) from None


def readable_rows(lines: Iterable[str], delimiter: str, first_line: int = 1) -> list[RawRow]:
    """The rows up to the first that cannot be read.

    This is for trying out a delimiter, since with the wrong one a quote may seem to be left open.
    """
    rows: list[RawRow] = []
    with suppress(InputError):
        rows.extend(read_rows(lines, delimiter, first_line))
    return rows
