"""Reads one sheet of an xlsx workbook, and warns of what a look at the sheet would not show.

A cell that is merged downwards fills its rows. Hidden rows and columns are read, with a warning.
Errors such as #DIV/0!, and formulas that were never calculated, are refused.
"""

import zipfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.blocks import BLOCK_VALUES
from learnbounds.tables.cells import written
from learnbounds.tables.columns import Column
from learnbounds.tables.files import check_expansion, reporting_damage
from learnbounds.tables.header_search import HEAD_LINES
from learnbounds.tables.layout import find_layout
from learnbounds.tables.names import MANY_NAMES, Roles, listed
from learnbounds.tables.options import ReadingOptions, option
from learnbounds.tables.raw_rows import RawRow
from learnbounds.tables.rows import CellBlock, RowReader
from learnbounds.tables.sheet_xml import SheetXml

#: A workbook is refused if its XML unpacks to more than this, since a sheet is held in memory.
MAX_BYTES = 10**9


class _MergedRange(NamedTuple):
    """The first and last rows and columns of a merged cell, counted from 0."""

    top: int
    left: int
    bottom: int
    right: int


class SheetReader(RowReader):
    """The `TableReader` of one sheet. Its lines are the sheet's rows."""

    def __init__(self, sheet: Any, xml: SheetXml, roles: Roles, options: ReadingOptions) -> None:
        self.name = sheet.name
        self._sheet = sheet
        # The library leaves out the empty columns on the left, but not the empty rows on top.
        _, self._first_column = sheet.start
        last_row, _ = sheet.end
        self._last_line = last_row + 1
        self._errors = xml.error_cells()
        self._merged = [_MergedRange(*start, *end) for start, end in sheet.merged_cell_ranges or ()]
        # A sheet has no delimiter, so any will do.
        super().__init__(find_layout({",": self._head(options)}, roles, options), options)
        self._layout_warnings.extend(self._hiding_warnings(xml))
        self._layout_warnings.extend(self._merging_warnings())

    @property
    def description(self) -> str:
        line = self.layout.header_line
        header = f"header on row {line}" if line else "no header"
        return f"an xlsx workbook, sheet {self.name!r}, {header}"

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        yield from self._parse_blocks(self._blocks(columns), columns)

    def _blocks(self, columns: Sequence[Column]) -> Iterator[CellBlock]:
        rows = self._rows_from(self.layout.data_line)
        while part := list(islice(rows, BLOCK_VALUES // self.layout.width)):
            yield self._block_of(part, columns)

    def _head(self, options: ReadingOptions) -> list[RawRow]:
        """As text, the first rows from where the header may be, and from where the data are."""
        top = options.header_line or 1
        rows = {}
        for first in sorted({top, options.data_line or top}):
            for row in islice(self._rows_from(first), HEAD_LINES):
                rows[row.line] = row._replace(cells=[written(cell) for cell in row.cells])
        return list(rows.values())

    def _rows_from(self, first_line: int) -> Iterator[RawRow]:
        """The rows, with their errors. A cell that is merged downwards fills those not blank."""
        merged_from_above = self._positions_merged_from_above()
        above: list[object] = []
        for line, cells in enumerate(self._sheet.iter_rows(), 1):
            for column, error in self._errors.get(line, {}).items():
                position = column - self._first_column
                if 0 <= position < len(cells):
                    cells[position] = error
            filled = list(cells)
            for position in merged_from_above.get(line, ()):
                if 0 <= position < len(cells):
                    filled[position] = above[position]
            above = filled
            if line >= first_line:
                is_blank = cells.count("") == len(cells)
                yield RawRow(line, line, cells if is_blank else filled)

    def _positions_merged_from_above(self) -> dict[int, list[int]]:
        """For each line, the positions at which it continues a merged cell."""
        positions = defaultdict(list)
        for merged in self._merged:
            top_line = merged.top + 1
            bottom_line = min(merged.bottom + 1, self._last_line)
            for line in range(top_line + 1, bottom_line + 1):
                positions[line].append(merged.left - self._first_column)
        return positions

    def _data_lines(self) -> range:
        return range(self.layout.data_line, self._last_line + 1)

    def _chosen_columns(self) -> dict[int, str]:
        """The name of each chosen column, by its number on the sheet."""
        return {self._first_column + p: self.layout.names[p] for p in self._chosen}

    def _hiding_warnings(self, xml: SheetXml) -> Iterator[str]:
        lines = self._data_lines()
        hidden = xml.hidden(default_line=lines.start)
        if rows := sum(line in lines for line in hidden.lines):
            yield (
                f"Read {counted(rows, 'hidden row')} as data. Delete rows that are meant to be "
                "left out: hiding or filtering them is not enough."
            )
        chosen = self._chosen_columns()
        names = [chosen[column] for span in hidden.columns for column in chosen if column in span]
        if names:
            yield f"Read {counted(len(names), 'hidden column')}: {listed(names)}."

    def _merging_warnings(self) -> Iterator[str]:
        chosen = self._chosen_columns()
        for merged in sorted(self._merged):
            line = merged.top + 1
            covered = [chosen[column] for column in chosen if merged.left < column <= merged.right]
            if covered and line in self._data_lines():
                yield (
                    f"Cells are merged across columns, first on row {line}, where "
                    f"{listed(covered)} was read as missing. Unmerge them and fill in each."
                )
                return


def find_sheet(path: Path, roles: Roles, options: ReadingOptions) -> SheetReader:
    """The sheet that the options name, or else the only visible one with the chosen columns."""
    readers = []
    errors = []
    with (
        reporting_damage("workbook", CalamineError, KeyError, ElementTree.ParseError),
        zipfile.ZipFile(path) as archive,
        path.open("rb") as file,
    ):
        _check_size(archive, path)
        book = CalamineWorkbook.from_filelike(file)
        for name in _sheet_names(book, options.sheet):
            xml = SheetXml(archive, name)
            xml.check_extent()
            sheet = book.get_sheet_by_name(name)
            if sheet.start is None:  # It is empty.
                continue
            try:
                readers.append(SheetReader(sheet, xml, roles, options))
            except InputError as error:
                errors.append(f"sheet {name!r}: {error}")
    if len(readers) == 1:
        return readers[0]
    fix = option("sheet", "NAME")
    if readers:
        names = listed([reader.name for reader in readers])
        raise InputError(f"the sheets {names} each have the chosen columns; choose one with {fix}")
    if len(errors) > 1:
        raise InputError(f"{errors[0]}. No other sheet can be read either; to see why, give {fix}")
    raise InputError(errors[0] if errors else "the sheet is empty; add the data")


def _check_size(archive: zipfile.ZipFile, path: Path) -> None:
    parts = [m for m in archive.infolist() if m.filename.lower().endswith((".xml", ".rels"))]
    size = sum(part.file_size for part in parts)
    check_expansion(size, path.stat().st_size)
    if size > MAX_BYTES:
        raise InputError(
            f"the workbook unpacks to more than the limit of {MAX_BYTES / 1e9:g} GB; save the "
            "sheet as CSV, which is streamed"
        )


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    """The sheet that the user asked for, or else all the visible ones."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
        return found
    raise InputError(f"there is no sheet {wanted!r}; choose among {listed(names, MANY_NAMES)}")
