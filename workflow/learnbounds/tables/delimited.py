"""Streams the rows of delimited text, such as CSV, a block of lines at a time.

Arrow splits a block into cells if each of its lines is one plain row. A block with comments, padded
quotes or a faulty row goes through Python's csv module instead, which is many times slower. Both
ways give the same result.
"""

import io
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count, islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa
from pyarrow import csv

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.text import as_text
from learnbounds.tables.columns import Column
from learnbounds.tables.files import open_bytes
from learnbounds.tables.header_search import HEAD_LINES
from learnbounds.tables.layout import TableLayout, find_layout
from learnbounds.tables.names import Roles
from learnbounds.tables.options import DELIMITERS, ReadingOptions
from learnbounds.tables.raw_rows import BLANK, RawRow, read_rows, readable_rows
from learnbounds.tables.rows import STARTS_WITH_HASH, CellBlock, RowReader

BLOCK_CHARACTERS = 1 << 20
#: A longer line is refused, so that a file without line breaks cannot exhaust the memory.
MAX_LINE_CHARACTERS = 4_000_000
# The search for the header sees this many lines, however long they are.
_FEWEST_HEAD_LINES = 5


@dataclass(frozen=True)
class _Lines:
    """Some whole lines of the file, with the numbers of the first and the last."""

    text: str
    first: int
    last: int

    @cached_property
    def filled(self) -> list[tuple[int, str]]:
        """The number and text of each line that is not empty."""
        numbered = enumerate(self.text.split("\n"), self.first)
        return [(number, line) for number, line in numbered if line]


class DelimitedText(RowReader):
    """The `TableReader` of delimited text. Making one reads only the first lines."""

    def __init__(self, path: Path, roles: Roles, options: ReadingOptions) -> None:
        self._path = path
        self._options = options
        super().__init__(self._find_layout(roles), options)
        self._commas_split_cells = self.layout.delimiter == ","

    @property
    def description(self) -> str:
        layout = self.layout
        delimiter = next(name for name, mark in DELIMITERS.items() if mark == layout.delimiter)
        decimal = "comma" if self.notation.decimal == "," else "point"
        header = f"header on line {layout.header_line}" if layout.header_line else "no header"
        return f"{self._encoding}, {delimiter}-separated, decimal {decimal}, {header}"

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        with self._open_at(self.layout.data_line) as file:
            yield from self._parse_blocks(self._blocks(file, columns), columns)

    @contextmanager
    def _open_at(self, line: int) -> Iterator[TextIO]:
        with (
            open_bytes(self._path, member=self._options.sheet) as data,
            as_text(data, self._options.encoding) as file,
        ):
            self._encoding = file.encoding.removesuffix("-sig")
            try:
                for _ in islice(_read_lines(file, 1), line - 1):
                    pass
                yield file
            except UnicodeError:
                raise InputError(f"it is not in {self._encoding}; leave the encoding out") from None

    def _find_layout(self, roles: Roles) -> TableLayout:
        top = self._options.header_line or 1
        data_line = self._options.data_line
        # The file stays open, so that if it is compressed and damaged, the error names the damage
        # and not the rows that the damage has garbled.
        with self._open_at(top) as file:
            # Each run of lines is kept under the number of its first.
            runs = {top: _first_lines(file, top)}
            if data_line:
                runs[top] = runs[top][: max(0, data_line - top)]
                with self._open_at(data_line) as rows:
                    runs[data_line] = _first_lines(rows, data_line)
            lines = {n: line for first, run in runs.items() for n, line in enumerate(run, first)}
            head: dict[str, list[RawRow]] = {}
            for delimiter in _possible_delimiters(list(lines.values()), self._options):
                head[delimiter] = []
                for first, run in runs.items():
                    head[delimiter] += readable_rows(run, delimiter, first)
            quoted_lines = {number for number, line in lines.items() if line.startswith('"')}
            return find_layout(head, roles, self._options, quoted_lines)

    def _blocks(self, file: TextIO, columns: Sequence[Column]) -> Iterator[CellBlock]:
        first = self.layout.data_line
        while text := file.read(BLOCK_CHARACTERS):
            last = first + text.count("\n")
            text += next(_read_lines(file, last), "")  # Finish the last line.
            lines = _Lines(text, first, last)
            if text.isspace():
                yield self._block_of([], columns)
            elif block := self._split_with_arrow(lines, columns):
                yield block
            else:
                rows = self._split_with_python(lines, file)
                last = max(last, rows[-1].last_line)
                yield self._block_of(rows, columns)
            first = last + 1

    def _split_with_python(self, lines: _Lines, file: TextIO) -> list[RawRow]:
        """The rows that start in these lines. A quoted cell may run on into the rest of `file`."""
        all_lines = chain(io.StringIO(lines.text), _read_lines(file, lines.last + 1))
        rows = []
        for row in read_rows(all_lines, self.layout.delimiter, lines.first):
            rows.append(row)
            if row.last_line >= lines.last:
                break
        return rows

    def _split_with_arrow(self, lines: _Lines, columns: Sequence[Column]) -> CellBlock | None:
        """The block of these lines, or None unless each line is empty or is one plain row."""
        delimiter = self.layout.delimiter
        if delimiter == " ":
            lines = replace(lines, text=_single_spaced(lines.text))
        if _has_comment_or_blank_row(lines.text, delimiter):
            return None
        rows_with_hash = len(STARTS_WITH_HASH.findall(lines.text)) if "#" in lines.text else 0
        if rows_with_hash and self._options.comments:
            return None
        if _has_quote_that_arrow_misreads(lines.text, delimiter):
            return None
        try:
            table = self._read_with_arrow(lines.text, columns)
        except pa.ArrowInvalid:
            return None
        # There are fewer rows than filled lines if a quoted cell holds a line break.
        if len(table) != lines.last - lines.first + 1 and len(table) != len(lines.filled):
            return None

        def whole_row(row: int) -> RawRow:
            number, line = lines.filled[row]
            return next(read_rows([line], delimiter, number))

        self._seen.rows_with_hash += rows_with_hash
        return CellBlock(table.combine_chunks().to_batches()[0].columns, whole_row)

    def _read_with_arrow(self, text: str, columns: Sequence[Column]) -> pa.Table:
        """These columns, as text. It fails on a wrong width, or on a value past the last name."""
        names = [str(position) for position in range(self.layout.width)]
        chosen = [names[self._positions[column.index]] for column in columns]
        must_be_empty = names[self._named_width :]
        types = dict.fromkeys(chosen, pa.string()) | dict.fromkeys(must_be_empty, pa.null())
        data = text.encode()
        table = csv.read_csv(
            pa.py_buffer(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=self.layout.delimiter, newlines_in_values=True),
            csv.ConvertOptions(
                check_utf8=False, column_types=types, include_columns=[*types], null_values=[""]
            ),
        )
        return table.select(chosen)


def _possible_delimiters(lines: list[str], options: ReadingOptions) -> list[str]:
    if options.delimiter in DELIMITERS:
        return [DELIMITERS[options.delimiter]]
    present = [mark for mark in ",;\t|" if any(mark in line for line in lines)]
    return [*(present or [","]), " "]


def _has_comment_or_blank_row(text: str, delimiter: str) -> bool:
    """A line that is quite empty does not count, since Arrow skips it."""
    filler = f'[{re.escape(delimiter)}{BLANK}"]'
    return bool(re.search(rf"\n({filler}+\n|{filler}*#(?![A-Za-z0-9]))", f"\n{text}\n"))


def _has_quote_that_arrow_misreads(text: str, delimiter: str) -> bool:
    """Arrow takes a quote after a space for text, and misses one left open on the last line."""
    if '"' not in text:
        return False
    if delimiter != " " and ' "' in text:
        return True
    _, _, last_line = text.rstrip("\n").rpartition("\n")
    # An open quote joins the two lines into one row.
    return len(readable_rows([last_line + "\n", "\n"], delimiter)) < 2


def _single_spaced(text: str) -> str:
    """The text with one space between cells, since Arrow would take a second for an empty cell."""
    text = text.replace("\t", " ")
    has_extra_spaces = "  " in " " + text.rstrip("\n").replace("\n", " ") + " "
    if not has_extra_spaces:
        return text
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")


def _read_lines(file: TextIO, first: int) -> Iterator[str]:
    """The remaining lines of the file. `first` is the number of the next, for a message."""
    for number in count(first):
        line = file.readline(MAX_LINE_CHARACTERS + 1)
        if not line:
            return
        if len(line) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"line {number} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; "
                "give a table with one row on each line"
            )
        yield line


def _first_lines(file: TextIO, first: int) -> list[str]:
    """The next `HEAD_LINES` lines, or fewer if they are very long."""
    lines: list[str] = []
    for line in islice(_read_lines(file, first), HEAD_LINES):
        lines.append(line)
        if len(lines) >= _FEWEST_HEAD_LINES and sum(map(len, lines)) > MAX_LINE_CHARACTERS:
            break
    return lines
