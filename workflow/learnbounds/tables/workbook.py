"""Reads a sheet of an xlsx workbook, and says what in it cannot be seen."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.cells import BLOCK_VALUES, UNCALCULATED, Column, written
from learnbounds.tables.files import check_expansion, reporting_damage
from learnbounds.tables.layout import HEAD_LINES, Record, find_layout
from learnbounds.tables.names import Roles, listed
from learnbounds.tables.options import ReadingOptions, option
from learnbounds.tables.rows import Rows

MAX_BYTES = 10**9
MAX_SHEET_CELLS = 25_000_000

# The library reports no errors, formulas or hiding. A parser of XML would double its time.
_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]*?\s)?r=["']([A-Za-z]+)(\d+)["'][^<>]*(?<!/)>""")
_ERROR_OR_FORMULA = re.compile(
    rb"""[<:]c\s(?=[^<>]*(?:t=["']e["']|>\s*<(?:\w+:)?f[\s/>]))([^<>]*)(?<!/)>(.*?)[/:]c>""", re.S
)
_VALUE = re.compile(rb"<(?:\w+:)?v(?:\s[^<>]*)?>([^<]+)")
_HIDDEN = re.compile(rb"""[<:](row|col)\s([^<>]*hidden=["'](?:1|true)["'][^<>]*)""")
_ATTRIBUTE = re.compile(rb"""(\w+)=["']([^"']*)""")


class Sheet(Rows):
    """A `Source` whose lines are the sheet's rows."""

    def __init__(
        self, sheet: Any, xml: bytes, is_stale: bool, roles: Roles, options: ReadingOptions
    ) -> None:
        """`is_stale` says that the workbook asks to be calculated when it is next opened."""
        self.name, self._sheet, self._left = sheet.name, sheet, sheet.start[1]
        self._errors = _error_cells(xml, is_stale)
        self._merged = [(*start, *end) for start, end in sheet.merged_cell_ranges or ()]
        starts = {options.header_line or 1, options.data_line or options.header_line or 1}
        head = {r.line: r for s in sorted(starts) for r in islice(self._records(s), HEAD_LINES)}
        texts = [row._replace(cells=list(map(written, row.cells))) for row in head.values()]
        super().__init__(find_layout({",": texts}, roles, options), options)
        self.warnings += self._unseen(xml)

    @property
    def description(self) -> str:
        header = f"header on row {line}" if (line := self.layout.header_line) else "no header"
        return f"an xlsx workbook, sheet {self.name!r}, {header}"

    def read(self, columns: Sequence[Column]) -> Generator[Floats, None, None]:
        records, step = self._records(self.layout.data_line), BLOCK_VALUES // self.layout.width
        parts = iter(lambda: list(islice(records, step)), [])
        yield from self._values((self._gather(part, columns) for part in parts), columns)

    def _records(self, first: int) -> Iterator[Record]:
        """A cell that is merged down several rows gives its value to each that is not blank."""
        continued, above = defaultdict(list), list[object]()
        for top, left, bottom, _ in self._merged:
            for row in range(top + 1, min(bottom, self._sheet.end[0]) + 1):
                continued[row + 1].append(left - self._left)
        for line, cells in enumerate(self._sheet.iter_rows(), 1):
            for column, text in self._errors.get(line, {}).items():
                if 0 <= column - self._left < len(cells):
                    cells[column - self._left] = text
            filled = list(cells)
            for column in continued.get(line, ()):
                if 0 <= column < len(cells):
                    filled[column] = above[column]
            above = filled
            if line >= first:
                yield Record(line, line, filled if cells.count("") < len(cells) else cells)

    def _unseen(self, xml: bytes) -> Iterator[str]:
        chosen = {self._left + p: self.layout.names[p] for p in self._used}
        lines = range(self.layout.data_line, self._sheet.end[0] + 2)
        rows, names = 0, []
        for kind, attributes in _HIDDEN.findall(xml):
            keys = dict(_ATTRIBUTE.findall(attributes))
            if kind == b"row":
                rows += int(keys.get(b"r", lines.start)) in lines
            else:
                span = range(int(keys.get(b"min", 0)) - 1, int(keys.get(b"max", 0)))
                names += [name for column, name in chosen.items() if column in span]
        if rows:
            yield (
                f"Read {counted(rows, 'hidden row')} as data. Delete rows that are meant to be "
                "left out: hiding or filtering them is not enough."
            )
        if names:
            yield f"Read {counted(len(names), 'hidden column')}: {listed(names)}."
        for top, left, _, right in sorted(self._merged):
            covered = [name for column, name in chosen.items() if left < column <= right]
            if covered and top + 1 in lines:
                yield (
                    f"Cells are merged across columns, first on row {top + 1}, where "
                    f"{listed(covered)} was read as missing. Unmerge them and fill in each."
                )
                break


def find_sheet(path: Path, roles: Roles, options: ReadingOptions) -> Sheet:
    """The sheet that the options name, or else the only visible one with the chosen columns."""
    found, faults = [], []
    with (
        reporting_damage("workbook", CalamineError, KeyError, ElementTree.ParseError),
        zipfile.ZipFile(path) as archive,
        path.open("rb") as file,
    ):
        parts = [m for m in archive.infolist() if m.filename.lower().endswith((".xml", ".rels"))]
        check_expansion(size := sum(part.file_size for part in parts), path.stat().st_size)
        if size > MAX_BYTES:
            raise InputError(
                f"the workbook unpacks to more than the limit of {MAX_BYTES / 1e9:g} GB; save the "
                "sheet as CSV, which is streamed"
            )
        book = CalamineWorkbook.from_filelike(file)
        contents = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        is_stale = any(node.get("fullCalcOnLoad") in ("1", "true") for node in contents)
        for name in _sheet_names(book, options.sheet):
            _check_extent(xml := _sheet_xml(archive, contents, name))
            try:
                if (sheet := book.get_sheet_by_name(name)).start is not None:
                    found.append(Sheet(sheet, xml, is_stale, roles, options))
            except InputError as error:
                faults.append(f"sheet {name!r}: {error}")
    fix = option("sheet", "NAME")
    if len(found) > 1:
        names = listed([sheet.name for sheet in found])
        raise InputError(f"the sheets {names} each have the chosen columns; choose one with {fix}")
    if len(faults) > 1 and not found:
        raise InputError(f"{faults[0]}. No other sheet serves either; to see why, give {fix}")
    if not found:
        raise InputError(faults[0] if faults else "the sheet is empty; add the data")
    return found[0]


def _sheet_names(book: CalamineWorkbook, wanted: str | None) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
        return found
    raise InputError(f"there is no sheet {wanted!r}; choose among {listed(names, 12)}")


def _sheet_xml(archive: zipfile.ZipFile, contents: ElementTree.Element, name: str) -> bytes:
    sheet = {node.get("name"): node for node in contents.iterfind(".//{*}sheet")}[name]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    keys = {key.rpartition("}")[2]: value for key, value in sheet.items()}
    target = {link.get("Id"): link.attrib["Target"] for link in links}[keys["id"]]
    members = {member.lower(): member for member in archive.namelist()}
    return archive.read(members["xl/" + target.lower().lstrip("/").removeprefix("xl/")])


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**power for power, code in enumerate(reversed(letters.upper())))


def _check_extent(xml: bytes) -> None:
    """The library holds a sheet as one rectangle, so a single far cell could exhaust the memory."""
    last_rows = {cell[1]: cell[2] for cell in _FILLED_CELL.finditer(xml)}
    letters = max(last_rows, key=_column_number, default=b"")
    rows = max(map(int, last_rows.values()), default=0)
    if rows * _column_number(letters) > MAX_SHEET_CELLS:
        raise InputError(
            f"a sheet reaches to column {letters.decode()} and row {rows:,}, past the limit of "
            f"{MAX_SHEET_CELLS:,} cells; delete stray cells, or save it as CSV"
        )


def _error_cells(xml: bytes, is_stale: bool) -> dict[int, dict[int, str]]:
    """By row and column: errors such as #DIV/0!, and formulas that have no value."""
    errors: dict[int, dict[int, str]] = defaultdict(dict)
    zeros = []
    for cell in _ERROR_OR_FORMULA.finditer(xml):
        keys, value = dict(_ATTRIBUTE.findall(cell[1])), _VALUE.search(cell[2])
        kind, letters = keys.get(b"t"), keys.get(b"r", b"").rstrip(b"0123456789")
        if not letters:
            continue
        row, column = int(keys[b"r"][len(letters) :]), _column_number(letters) - 1
        if kind == b"e" or not (value or kind in (b"str", b"inlineStr")):
            errors[row][column] = value[1].decode() if value else UNCALCULATED
        elif value and value[1] == b"0":
            zeros.append((row, column))
        else:
            is_stale = False
    # XlsxWriter, and so polars, save 0 as the value of every formula.
    for row, column in zeros if is_stale else ():
        errors[row][column] = UNCALCULATED
    return errors
