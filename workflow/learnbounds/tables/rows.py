"""Checks and parses the rows of a text file or a sheet.

Blank rows and comments are skipped. These are refused, with the line and the likely cause:

- a row of the wrong width, a quote that is left open, and a repeated header;
- full rows that start with #, if only some do, until the user says whether they are comments;
- a number beyond the last column, if a comma may have split it off a cell;
- one of the last five rows if it alone is labelled Total, Sum, Mean or Average, since a summary
  would outweigh the data. If several rows have that label, they are read with a warning.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.blocks import BlockError, parse_block
from learnbounds.tables.cells import Cells, Notation, is_value, looks_numeric, shown, written
from learnbounds.tables.columns import Column
from learnbounds.tables.layout import ROW_NAMES_FIX, TableLayout, named_width
from learnbounds.tables.names import tidy
from learnbounds.tables.options import ReadingOptions, option
from learnbounds.tables.raw_rows import OPEN_QUOTE, RawRow
from learnbounds.tables.spare import spare_among

#: This matches a line that starts with #, unless that begins a spreadsheet's error.
STARTS_WITH_HASH = re.compile(r"^#(?!N/A|DIV/0!|NAME\?|[A-Z]+!)", re.MULTILINE)

_SUMMARY_LABEL = re.compile(r"(grand )?(total|sum|summe|mean|average)s?:?", re.IGNORECASE)
# A summary may be followed by a few more, such as the standard deviation and the count.
_CLOSING_ROWS = 5
# This matches the two cells that 1,5 or 1,234.5 falls into when commas delimit.
_SPLIT_NUMBER = re.compile(r"(^|,) *[+-]?\d+,\d+(\.\d+)?(,|$)")
_CHARACTERS_QUOTED = 30


class CellBlock(NamedTuple):
    """The cells of some columns in some rows. `whole_row` gives all the cells of one such row."""

    cells: list[Cells]
    whole_row: Callable[[int], RawRow]

    @property
    def n_rows(self) -> int:
        return len(self.cells[0])


@dataclass
class _PassCounts:
    """What one pass over the rows has met so far."""

    rows: int = 0
    rows_with_hash: int = 0
    first_line_with_extra_number: int | None = None


class RowReader:
    """What the `TableReader`s of text and of sheets share. A subclass supplies the blocks."""

    # In a file that commas delimit, a comma in a number splits it into two cells.
    _commas_split_cells = False

    def __init__(self, layout: TableLayout, options: ReadingOptions) -> None:
        self.layout = layout
        self.notation = Notation(options)
        self.categorical: set[int] = set()
        self._options = options
        self._named_width = named_width(layout.names)
        self._chosen = list(chain.from_iterable(layout.positions.values()))
        unused = spare_among(sorted(set(range(self._named_width)) - set(self._chosen)))
        # For each `Column.index`, this is the column's position in a row.
        self._positions = self._chosen + unused

        self.names = {
            role: [layout.names[position] for position in positions]
            for role, positions in layout.positions.items()
        }
        self.spare = [layout.names[position] or f"column {position + 1}" for position in unused]
        self.sample: list[Cells] = [
            [row.cells[position] for row in layout.sample] for position in self._chosen
        ]
        self._layout_warnings = list(layout.warnings)
        self._row_warnings: list[str] = []
        self._seen = _PassCounts()

    @property
    def warnings(self) -> list[str]:
        return self._layout_warnings + self._row_warnings

    def _parse_blocks(
        self, blocks: Iterable[CellBlock], columns: Sequence[Column]
    ) -> Iterator[Floats]:
        """One whole pass: the values of each block, and then the checks that need all the rows."""
        self._seen = _PassCounts()
        closing: deque[tuple[CellBlock, int]] = deque(maxlen=_CLOSING_ROWS)
        for block in blocks:
            if not block.n_rows:
                continue
            values = self._parse(block, columns)
            self._seen.rows += block.n_rows
            closing.extend((block, row) for row in range(block.n_rows)[-_CLOSING_ROWS:])
            yield values
        if not self._seen.rows:
            raise InputError("there are no rows below the header; add the data")
        self._check_rows_with_hash()
        closing_rows = [block.whole_row(row) for block, row in closing]
        self._row_warnings = self._check_for_summary(closing_rows) + self._extra_number_warnings()

    def _parse(self, block: CellBlock, columns: Sequence[Column]) -> Floats:
        if self.notation.decimal is None:
            pairs = zip(block.cells, columns, strict=True)
            numeric = [cells for cells, column in pairs if column.holds_numbers]
            self.notation.learn_decimal(
                numeric, self.layout.delimiter, line_of=lambda row: block.whole_row(row).line
            )
        try:
            return parse_block(block.cells, columns, self.notation)
        except BlockError as error:
            row = block.whole_row(error.row)
            row_number = self._seen.rows + error.row + 1
            place = f"line {row.line} (data row {row_number})"
            if reason := self._why_not_data(row, row_number):
                raise InputError(f"{place}: {reason}") from None
            raise InputError(f"{place}, column {error.column.name!r}: {error}") from None

    def _block_of(self, raw_rows: Iterable[RawRow], columns: Sequence[Column]) -> CellBlock:
        """Check the shape of each row, and gather the cells of those that are data."""
        rows: list[RawRow] = []
        for row in filter(self._is_data, raw_rows):
            after_last_name = [written(cell) for cell in row.cells[self._named_width :]]
            after_header = after_last_name[len(self.layout.names) - self._named_width :]
            if len(row.cells) != self.layout.width or "".join(after_header).strip():
                place = f"line {row.line} (data row {self._seen.rows + len(rows) + 1})"
                raise InputError(f"{place}: {self._wrong_width_message(row.cells)}")
            if STARTS_WITH_HASH.match(str(row.cells[0])):
                self._seen.rows_with_hash += 1
            if any(map(looks_numeric, after_last_name)):
                self._check_for_split_number(row)
                if self._seen.first_line_with_extra_number is None:
                    self._seen.first_line_with_extra_number = row.line
            rows.append(row)
        positions = [self._positions[column.index] for column in columns]
        cells = [[row.cells[position] for row in rows] for position in positions]
        return CellBlock(cells, whole_row=rows.__getitem__)

    def _is_data(self, row: RawRow) -> bool:
        """Whether the row is neither blank nor a comment."""
        if row.is_blank:
            return False
        if row.last_line > row.line:
            self._check_for_open_quote(row)
        if self._options.comments and STARTS_WITH_HASH.match(str(row.cells[0]).lstrip()):
            return False
        if not row.is_comment:
            return True
        if self.layout.delimiter == " " and not row.cells[0].strip("#"):
            return False
        # A full row of numbers may have a label that starts with #.
        has_number = any(is_value(written(cell)) for cell in row.cells)
        return len(row.cells) == self.layout.width and has_number

    def _check_for_open_quote(self, row: RawRow) -> None:
        """Refuse a row of several lines if more than one of them looks like a row of its own."""
        delimiter = self.layout.delimiter
        lines = [line.split(delimiter) for line in delimiter.join(row.cells).split("\n")]
        full_lines = [cells for cells in lines if len(cells) >= self.layout.width]
        if sum(any(map(looks_numeric, cells)) for cells in full_lines) > 1:
            raise InputError(f"line {row.line}: {OPEN_QUOTE}")

    def _why_not_data(self, row: RawRow, row_number: int) -> str | None:
        """Say what a row with a bad cell seems to be, if it seems to be no row of data at all."""
        cells = [written(cell) for cell in row.cells]
        if all(tidy(cells[p]) == self.layout.names[p] for p in self._chosen):
            return "the header is repeated here; remove it"
        samples = zip(self._chosen, self.sample, strict=True)
        numeric = [cells[p] for p, sample in samples if any(map(looks_numeric, sample))]
        words = [c for c in numeric if not is_value(c) and not self.notation.is_missing(c)]
        is_mostly_words = len(words) > len(numeric) / 2 and len(set(words)) > 1
        if row_number == 1 and is_mostly_words:
            fix = option("data_line", str(row.last_line + 1))
            return f"it has words such as {shown(words[0])}; if it holds units or notes, give {fix}"
        first, *others = (cell.strip() for cell in cells if cell.strip())
        if _SUMMARY_LABEL.fullmatch(first):
            return f"it is labelled {shown(first)}; remove the line if it is a summary"
        if len(numeric) > 1 and not others and " " in first:
            return f"it holds only {shown(first)}; remove the line if it is a note"
        return None

    def _wrong_width_message(self, cells: list[str]) -> str:
        delimiter = self.layout.delimiter
        width = self.layout.width
        if len(cells) == width:
            return f"it has a value beyond the header's last column; {ROW_NAMES_FIX}"
        if len(cells) < width:
            fix = "complete the row, or remove the line if it is a note or was cut short"
        else:
            fix = "name every column, and put quotes round any cell that holds the delimiter"
            if delimiter == ",":
                fix += ", such as a decimal comma or a thousands separator"
        if not self.layout.sample and len(cells) == width + 1:
            fix += f". Or, {ROW_NAMES_FIX}"
        elif delimiter == "\t" and len(" ".join(cells).split()) == width:
            fix += f". If tabs only align the columns, give {option('delimiter', 'space')}"
        others = "the header has" if width == len(self.layout.names) else "other rows have"
        start = cells[0][:_CHARACTERS_QUOTED]
        found = f"it has {counted(len(cells), 'cell')}, starting {start!r}"
        return f"{found}, but {others} {width}; {fix}"

    def _check_for_split_number(self, row: RawRow) -> None:
        """Refuse a number just past the last named column if a split cell may have pushed it."""
        if not self._commas_split_cells or self._options.row_names is not None:
            return
        cells = [written(cell) for cell in row.cells[: self._named_width + 1]]
        if looks_numeric(cells[-1]) and _SPLIT_NUMBER.search(",".join(cells)):
            raise InputError(
                f"line {row.line}: it has a number beyond the last named column, so a decimal "
                "comma or a thousands separator may have split a cell; put quotes round such "
                f"numbers. Or, {ROW_NAMES_FIX}"
            )

    def _check_rows_with_hash(self) -> None:
        """If only some full rows start with #, they may be either comments or data."""
        seen = self._seen
        if self._options.comments is None and 0 < seen.rows_with_hash < seen.rows:
            raise InputError(
                f"# starts {counted(seen.rows_with_hash, 'full row')} of the {seen.rows:,}; give "
                f"{option('comments')} to leave such rows out, or --no-comments (or `comments: "
                "false`) if they are data"
            )

    def _check_for_summary(self, closing: list[RawRow]) -> list[str]:
        """Refuse a closing row that is labelled as a summary. If others are too, give a warning."""
        for row in closing:
            label = _first_filled_cell(row)
            if not _SUMMARY_LABEL.fullmatch(label):
                continue
            others = (other for other in (*self.layout.sample, *closing) if other.line != row.line)
            if label not in map(_first_filled_cell, others):
                raise InputError(
                    f"line {row.line} is labelled {label!r}; remove it if it is a summary, or "
                    "move it up if it is a sample"
                )
            return [f"Several rows are labelled {label!r}, and were read as data."]
        return []

    def _extra_number_warnings(self) -> list[str]:
        line = self._seen.first_line_with_extra_number
        if line is None:
            return []
        return [
            f"Line {line} has a number beyond the last named column, which was ignored. If the "
            f"rows start with row names, give {option('row_names')}."
        ]


def _first_filled_cell(row: RawRow) -> str:
    texts = (str(cell).strip() for cell in row.cells)
    return next((text for text in texts if text), "")
