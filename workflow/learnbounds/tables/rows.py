"""Streams the rows below a header, and names those that are totals, notes or shifted."""

import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, count, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import pyarrow as pa
from pyarrow import csv

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.text import as_text
from learnbounds.support.wording import counted
from learnbounds.tables.cells import (
    CellError,
    Cells,
    Column,
    Notation,
    is_value,
    looks_numeric,
    parse_block,
    shown,
    written,
)
from learnbounds.tables.files import open_bytes
from learnbounds.tables.layout import (
    BLANK,
    HEAD_LINES,
    OPEN_QUOTE,
    ROW_NAMES_FIX,
    Layout,
    Record,
    find_layout,
    named_width,
    read_records,
    split_lines,
)
from learnbounds.tables.names import Roles, tidy
from learnbounds.tables.options import DELIMITERS, ReadingOptions, option
from learnbounds.tables.spare import spare_among

BLOCK_CHARACTERS = 1 << 20
MAX_LINE_CHARACTERS = 4_000_000
_SUMMARY_LABEL = re.compile(r"(grand )?(total|sum|summe|mean|average)s?:?", re.IGNORECASE)
_HASHED = re.compile(r"^#(?!N/A|DIV/0!|NAME\?|[A-Z]+!)", re.MULTILINE)  # Not a spreadsheet's error.
# A summary may be followed by a few more, such as the standard deviation and the count.
_CLOSING_ROWS = 5
# The two cells that 1,5 or 1,234.5 falls into.
_SPLIT_NUMBER = re.compile(r"(^|,) *[+-]?\d+,\d+(\.\d+)?(,|$)")


class Block(NamedTuple):
    """Some columns' cells in some rows. `record` gives one of those rows whole."""

    cells: list[Cells]
    record: Callable[[int], Record]


class Rows:
    """What text and sheets share as a `Source`."""

    _commas_split = False

    def __init__(self, layout: Layout, options: ReadingOptions) -> None:
        self.layout, self.notation, self.warnings = layout, Notation(options), layout.warnings
        self.names = {r: [layout.names[p] for p in found] for r, found in layout.positions.items()}
        self._used = list(chain.from_iterable(layout.positions.values()))
        self._comments, self._row_names = options.comments, options.row_names
        self._named_width, self.categorical = named_width(layout.names), set[int]()
        self.sample: list[Cells] = [[row.cells[p] for row in layout.sample] for p in self._used]
        spare = spare_among(sorted(set(range(self._named_width)) - set(self._used)))
        self.spare = [layout.names[p] or f"column {p + 1}" for p in spare]
        self._positions = self._used + spare

    def _values(self, blocks: Iterable[Block], columns: Sequence[Column]) -> Iterator[Floats]:
        self._rows = self._hashed_rows = self._overflowing_line = 0
        closing: list[tuple[Block, int]] = []
        for block in blocks:
            if len(block.cells[0]):
                values = self._parse(block, columns)
                self._rows += len(values)
                last_rows = range(len(values))[-_CLOSING_ROWS:]
                closing = [*closing, *((block, row) for row in last_rows)][-_CLOSING_ROWS:]
                yield values
        if not self._rows:
            raise InputError("there are no rows below the header; add the data")
        self._check_hashed_rows()
        summaries = self._summaries([block.record(row) for block, row in closing])
        self.warnings = [*self.layout.warnings, *summaries, *self._spare_numbers()]

    def _parse(self, block: Block, columns: Sequence[Column]) -> Floats:
        if self.notation.decimal is None:
            numeric = [c for c, of in zip(block.cells, columns, strict=True) if of.holds_numbers]
            delimiter = self.layout.delimiter
            self.notation.learn_decimal(numeric, delimiter, lambda row: block.record(row).line)
        try:
            return parse_block(block.cells, columns, self.notation)
        except CellError as error:
            record, row = block.record(error.row), self._rows + error.row + 1
            place = f"line {record.line} (data row {row})"
            if fault := self._not_data(record, row):
                raise InputError(f"{place}: {fault}") from None
            raise InputError(f"{place}, column {error.column.name!r}: {error}") from None

    def _gather(self, records: Iterable[Record], columns: Sequence[Column]) -> Block:
        """The block of those records that are rows."""
        rows: list[Record] = []
        for record in filter(self._is_row, records):
            beyond = [written(cell) for cell in record.cells[self._named_width :]]
            spare = beyond[len(self.layout.names) - self._named_width :]
            if len(record.cells) != self.layout.width or "".join(spare).strip():
                place = f"line {record.line} (data row {self._rows + len(rows) + 1})"
                raise InputError(f"{place}: {self._ragged(record.cells)}")
            self._hashed_rows += bool(_HASHED.match(str(record.cells[0])))
            if any(map(looks_numeric, beyond)):
                self._check_split_number(record)
                self._overflowing_line = self._overflowing_line or record.line
            rows.append(record)
        positions = [self._positions[column.index] for column in columns]
        return Block([[row.cells[p] for row in rows] for p in positions], rows.__getitem__)

    def _is_row(self, record: Record) -> bool:
        delimiter, width = self.layout.delimiter, self.layout.width
        if record.is_blank:
            return False
        if record.last_line > record.line:
            lines = [line.split(delimiter) for line in delimiter.join(record.cells).split("\n")]
            if sum(len(cells) >= width and any(map(looks_numeric, cells)) for cells in lines) > 1:
                raise InputError(f"line {record.line}: {OPEN_QUOTE}")
        if self._comments and _HASHED.match(str(record.cells[0]).lstrip()):
            return False
        if not record.is_comment:
            return True
        # A full row of numbers may have a label that starts with #.
        is_marked = delimiter == " " and not record.cells[0].strip("#")
        is_full = len(record.cells) == width and any(map(is_value, map(written, record.cells)))
        return is_full and not is_marked

    def _not_data(self, record: Record, row: int) -> str | None:
        """Why a line with a bad cell is no row of data, if that is so."""
        cells = [written(cell) for cell in record.cells]
        if all(tidy(cells[p]) == self.layout.names[p] for p in self._used):
            return "the header is repeated here; remove it"
        samples = zip(self._used, self.sample, strict=True)
        numeric = [cells[p] for p, sample in samples if any(map(looks_numeric, sample))]
        words = [c for c in numeric if not is_value(c) and not self.notation.is_missing(c)]
        if row == 1 and len(words) > max(1, len(numeric) / 2) and len(set(words)) > 1:
            fix = option("data_line", str(record.last_line + 1))
            return f"it has words such as {shown(words[0])}; if it holds units or notes, give {fix}"
        first, *others = filter(None, map(str.strip, cells))
        if _SUMMARY_LABEL.fullmatch(first):
            return f"it is labelled {shown(first)}; remove the line if it is a summary"
        if len(numeric) > 1 and not others and " " in first:
            return f"it holds only {shown(first)}; remove the line if it is a note"
        return None

    def _ragged(self, cells: list[str]) -> str:
        delimiter, width = self.layout.delimiter, self.layout.width
        if len(cells) == width:
            return f"it has a value beyond the header's last column; {ROW_NAMES_FIX}"
        fix = "name every column, and put quotes round any cell that holds the delimiter"
        if len(cells) < width:
            fix = "complete the row, or remove the line if it is a note or was cut short"
        elif delimiter == ",":
            fix += ", such as a decimal comma or a thousands separator"
        if not self.layout.sample and len(cells) == width + 1:
            fix += f". Or, {ROW_NAMES_FIX}"
        elif delimiter == "\t" and len(" ".join(cells).split()) == width:
            fix += f". If tabs only align the columns, give {option('delimiter', 'space')}"
        others = "the header has" if width == len(self.layout.names) else "other rows have"
        found = f"it has {counted(len(cells), 'cell')}, starting {cells[0][:30]!r}"
        return f"{found}, but {others} {width}; {fix}"

    def _check_split_number(self, record: Record) -> None:
        """A number in the first spare cell may have been pushed there, with all the row before."""
        cells = [written(cell) for cell in record.cells[: self._named_width + 1]]
        may_split = self._commas_split and self._row_names is None
        if may_split and looks_numeric(cells[-1]) and _SPLIT_NUMBER.search(",".join(cells)):
            raise InputError(
                f"line {record.line}: it has a number beyond the last named column, so a decimal "
                "comma or a thousands separator may have split a cell; put quotes round such "
                f"numbers. Or, {ROW_NAMES_FIX}"
            )

    def _check_hashed_rows(self) -> None:
        if self._comments is None and 0 < self._hashed_rows < self._rows:
            raise InputError(
                f"# starts {counted(self._hashed_rows, 'full row')} of the {self._rows:,}; give "
                f"{option('comments')} to leave such rows out, or --no-comments (or `comments: "
                "false`) if they are data"
            )

    def _summaries(self, closing: list[Record]) -> Iterator[str]:
        """Refuse a closing row that is labelled as a summary, unless other rows are too."""
        for record in closing:
            if not _SUMMARY_LABEL.fullmatch(label := _label(record)):
                continue
            others = (row for row in (*self.layout.sample, *closing) if row.line != record.line)
            if label not in map(_label, others):
                raise InputError(
                    f"line {record.line} is labelled {label!r}; remove it if it is a summary, or "
                    "move it up if it is a sample"
                )
            yield f"Several rows are labelled {label!r}, and were read as data."
            return

    def _spare_numbers(self) -> Iterator[str]:
        if self._overflowing_line:
            yield (
                f"Line {self._overflowing_line} has a number beyond the last named column, which "
                f"was ignored. If the rows start with row names, give {option('row_names')}."
            )


def _label(record: Record) -> str:
    """The row's first cell that is not empty."""
    return next(filter(None, (str(cell).strip() for cell in record.cells)), "")


class DelimitedText(Rows):
    """Making one reads only the first lines."""

    def __init__(self, path: Path, roles: Roles, options: ReadingOptions) -> None:
        self._path, self._member, self._encoding = path, options.sheet, options.encoding
        top, data_line = options.header_line or 1, options.data_line
        # The file stays open so that damage to a packed one is blamed before what it garbles.
        with self._open(top) as file:
            heads = {top: _head(file, top)[: max(0, data_line - top) if data_line else None]}
            if data_line:
                with self._open(data_line) as rows:
                    heads[data_line] = _head(rows, data_line)
            lines = {n: line for at, head in heads.items() for n, line in enumerate(head, at)}
            found = [d for d in ",;\t|" if any(d in line for line in lines.values())] or [","]
            head = {
                d: [row for at, head in heads.items() for row in split_lines(head, d, at)]
                for d in DELIMITERS.get(options.delimiter) or [*found, " "]
            }
            quoted = {number for number, line in lines.items() if line.startswith('"')}
            super().__init__(find_layout(head, roles, options, quoted), options)
        self._commas_split = self.layout.delimiter == ","

    @property
    def description(self) -> str:
        delimiter = next(name for name, d in DELIMITERS.items() if d == self.layout.delimiter)
        decimal = "comma" if self.notation.decimal == "," else "point"
        header = f"header on line {line}" if (line := self.layout.header_line) else "no header"
        return f"{self._encoding}, {delimiter}-separated, decimal {decimal}, {header}"

    @contextmanager
    def _open(self, line: int) -> Iterator[TextIO]:
        with open_bytes(self._path, self._member) as data, as_text(data, self._encoding) as file:
            self._encoding = file.encoding.removesuffix("-sig")
            try:
                for _ in islice(_lines(file, 1), line - 1):
                    pass
                yield file
            except UnicodeError:
                raise InputError(f"it is not in {self._encoding}; leave the encoding out") from None

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        with self._open(self.layout.data_line) as file:
            yield from self._values(self._blocks(file, columns), columns)

    def _blocks(self, file: TextIO, columns: Sequence[Column]) -> Iterator[Block]:
        line = self.layout.data_line
        while text := file.read(BLOCK_CHARACTERS):
            last = line + text.count("\n")
            text += next(_lines(file, last), "")
            if text.isspace():
                block = self._gather([], columns)
            elif plain := self._split_plain(text, line, last, columns):
                block = plain
            else:
                # A quoted cell can run on past the block, into the rest of the file.
                lines, records = chain(io.StringIO(text), _lines(file, last + 1)), []
                for record in read_records(lines, self.layout.delimiter, line):
                    records.append(record)
                    if record.last_line >= last:
                        last = record.last_line
                        break
                block = self._gather(records, columns)
            yield block
            line = last + 1

    def _split_plain(
        self, text: str, line: int, last: int, columns: Sequence[Column]
    ) -> Block | None:
        """Arrow splits fast, but serves only if each line is empty or one whole row."""
        delimiter = self.layout.delimiter
        if delimiter == " ":
            text = _single_spaced(text)
        filler = f'[{re.escape(delimiter)}{BLANK}"]'
        if re.search(rf"\n({filler}+\n|{filler}*#(?![A-Za-z0-9]))", f"\n{text}\n"):
            return None
        hashed_rows = len(_HASHED.findall(text)) if "#" in text else 0
        if hashed_rows and self._comments:
            return None
        # Arrow takes a quote after a space for text, and misses one left open on the last line.
        if '"' in text:
            end = [text.rstrip("\n").rpartition("\n")[2] + "\n", "\n"]
            if (delimiter != " " and ' "' in text) or len(split_lines(end, delimiter)) < 2:
                return None
        names = list(map(str, range(self.layout.width)))
        chosen = [names[self._positions[column.index]] for column in columns]
        spare = dict.fromkeys(names[self._named_width :], pa.null())
        types = dict.fromkeys(chosen, pa.string()) | spare
        data = text.encode()
        try:
            table = csv.read_csv(
                pa.py_buffer(data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(delimiter=delimiter, newlines_in_values=True),
                csv.ConvertOptions(
                    check_utf8=False, column_types=types, include_columns=[*types], null_values=[""]
                ),
            )
        except pa.ArrowInvalid:
            return None

        def filled() -> list[tuple[int, str]]:
            return [(n, content) for n, content in enumerate(text.split("\n"), line) if content]

        def record(row: int) -> Record:
            number, content = filled()[row]
            return next(read_records([content], delimiter, number))

        if len(table) != last - line + 1 and len(table) != len(filled()):
            return None
        self._hashed_rows += hashed_rows
        return Block(table.select(chosen).combine_chunks().to_batches()[0].columns, record)


def _lines(file: TextIO, first: int) -> Iterator[str]:
    for line in count(first):
        if len(text := file.readline(MAX_LINE_CHARACTERS + 1)) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"line {line} is longer than the limit of {MAX_LINE_CHARACTERS:,} characters; give "
                "a table with one row on each line"
            )
        if not text:
            return
        yield text


def _head(file: TextIO, first: int) -> list[str]:
    """The next lines. They are fewer if they are very long."""
    lines: list[str] = []
    for line in islice(_lines(file, first), HEAD_LINES):
        lines.append(line)
        if len(lines) >= 5 and sum(map(len, lines)) > MAX_LINE_CHARACTERS:
            break
    return lines


def _single_spaced(text: str) -> str:
    """Arrow would take a spare space for an empty cell."""
    text = text.replace("\t", " ")
    if "  " not in " " + text.rstrip("\n").replace("\n", " ") + " ":
        return text
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
