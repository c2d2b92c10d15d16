"""Finds in a sheet's XML what python-calamine does not report: errors, formulas and hiding.

It uses regular expressions, because a parser of XML would double the time that a workbook takes.
"""

import re
import zipfile
from collections import defaultdict
from typing import NamedTuple
from xml.etree import ElementTree

from learnbounds.support.errors import InputError
from learnbounds.tables.columns import UNCALCULATED

#: The library holds a sheet as one rectangle, so a single far cell could exhaust the memory.
MAX_SHEET_CELLS = 25_000_000

# A tag may have a namespace's prefix, so its name follows either < or a colon.
_FILLED_CELL = re.compile(
    rb"""[<:]c\s(?:[^<>]*?\s)?r=["'](?P<letters>[A-Za-z]+)(?P<line>\d+)["'][^<>]*(?<!/)>"""
)
_ERROR_OR_FORMULA = re.compile(
    rb"""[<:]c\s(?=[^<>]*(?:t=["']e["']|>\s*<(?:\w+:)?f[\s/>]))"""
    rb"""(?P<attributes>[^<>]*)(?<!/)>(?P<content>.*?)[/:]c>""",
    re.DOTALL,
)
_VALUE = re.compile(rb"<(?:\w+:)?v(?:\s[^<>]*)?>(?P<value>[^<]+)")
_HIDDEN = re.compile(rb"""[<:](row|col)\s([^<>]*hidden=["'](?:1|true)["'][^<>]*)""")
_ATTRIBUTE = re.compile(rb"""(\w+)=["']([^"']*)""")


class HiddenParts(NamedTuple):
    """A sheet's hidden lines, counted from 1, and its spans of hidden columns, counted from 0."""

    lines: list[int]
    columns: list[range]


class SheetXml:
    """The XML of the sheet that has this name in a workbook."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        self._xml = archive.read(_member_of_sheet(archive, workbook, name))
        self._asks_to_be_calculated = any(
            node.get("fullCalcOnLoad") in ("1", "true") for node in workbook
        )

    def check_extent(self) -> None:
        """Refuse a sheet whose rectangle of cells is too large to hold."""
        last_lines = {cell["letters"]: cell["line"] for cell in _FILLED_CELL.finditer(self._xml)}
        letters = max(last_lines, key=_column_number, default=b"")
        lines = max(map(int, last_lines.values()), default=0)
        if lines * _column_number(letters) > MAX_SHEET_CELLS:
            raise InputError(
                f"a sheet reaches to column {letters.decode()} and row {lines:,}, past the limit "
                f"of {MAX_SHEET_CELLS:,} cells; delete stray cells, or save it as CSV"
            )

    def error_cells(self) -> dict[int, dict[int, str]]:
        """The errors such as #DIV/0!, and the formulas that have no value, by line and column."""
        errors: dict[int, dict[int, str]] = defaultdict(dict)
        formulas_of_zero = []
        has_calculated_formula = False
        for cell in _ERROR_OR_FORMULA.finditer(self._xml):
            attributes = dict(_ATTRIBUTE.findall(cell["attributes"]))
            reference = attributes.get(b"r", b"")  # Such as C12.
            letters = reference.rstrip(b"0123456789")
            if not letters:
                continue
            line = int(reference.removeprefix(letters))
            column = _column_number(letters) - 1
            kind = attributes.get(b"t")
            match = _VALUE.search(cell["content"])
            value = match["value"] if match else None
            if kind == b"e" and value:
                errors[line][column] = value.decode()
            elif not value and kind not in (b"str", b"inlineStr"):
                errors[line][column] = UNCALCULATED
            elif value == b"0":
                formulas_of_zero.append((line, column))
            else:
                has_calculated_formula = True
        # XlsxWriter, and so polars, save 0 as the value of every formula.
        if self._asks_to_be_calculated and not has_calculated_formula:
            for line, column in formulas_of_zero:
                errors[line][column] = UNCALCULATED
        return errors

    def hidden(self, default_line: int) -> HiddenParts:
        """What is hidden. A row need not state its number, and then it gets `default_line`."""
        hidden = HiddenParts(lines=[], columns=[])
        for tag, text in _HIDDEN.findall(self._xml):
            attributes = dict(_ATTRIBUTE.findall(text))
            if tag == b"row":
                hidden.lines.append(int(attributes.get(b"r", default_line)))
            else:
                first = int(attributes.get(b"min", 0))
                last = int(attributes.get(b"max", 0))
                hidden.columns.append(range(first - 1, last))
        return hidden


def _member_of_sheet(archive: zipfile.ZipFile, workbook: ElementTree.Element, name: str) -> str:
    """The name of the sheet's file in the zip."""
    sheets = {node.get("name"): node for node in workbook.iterfind(".//{*}sheet")}
    attributes = {re.sub(r".*}", "", key): value for key, value in sheets[name].items()}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    target = targets[attributes["id"]].lower().lstrip("/").removeprefix("xl/")
    members = {member.lower(): member for member in archive.namelist()}
    return members[f"xl/{target}"]


def _column_number(letters: bytes) -> int:
    """The number of a column, which is 1 for A and 27 for AA."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + letter - ord("A") + 1
    return number
