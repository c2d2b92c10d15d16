"""How a table's cells spell numbers, truth values, levels and missing values.

These are read as numbers: 1,5 and 1.5, Fortran's 1.5D+03, the typographic minus of −2, and the
grouped digits of 1,234.5, 1.234,5, 1 234 and 1'234. Units, the accountant's (2) and infinity are
refused, and so is a table that uses both decimal marks. A last number that was cut short cannot be
detected.

The first cells that can only be read with one decimal mark decide the table's mark. If there are
none, 1,234 is refused as ambiguous. So is 1.234 in a file with semicolons, or in a column of whole
numbers unless commas delimit the cells.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed, tidy
from learnbounds.tables.options import MARKS, ReadingOptions, option

#: Some rows of one column: a NumPy array of numbers, an Arrow array of text, or a list of anything.
Cells = Any

TRUTHS = {"true": 1.0, "false": 0.0, ".true.": 1.0, ".false.": 0.0}

_MISSING = ("", "NA", "N/A", "NaN", "-NaN", "NULL", "None", "#N/A", "<NA>")
# A column of levels has fewer spellings, since "None" and "Na" are often real categories.
_MISSING_LEVELS = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"}

_NAME_OF_MARK = {mark: name for name, mark in MARKS.items()}
_OTHER_MARK = {".": ",", ",": "."}
# Typographic minus signs, spaces and apostrophes.
_TO_ASCII = str.maketrans("−–\u00a0\u202f\u2009’", "--   '")
# For each decimal mark, the numbers without a thousands separator, and those with one.
_PLAIN = {
    mark: re.compile(rf"[+-]?(\d+([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?", re.ASCII)
    for mark in _OTHER_MARK
}
_GROUPED = {
    mark: re.compile(
        rf"[+-]?[1-9]\d{{0,2}}(?P<separator>[{other} '])\d{{3}}((?P=separator)\d{{3}})*"
        rf"([{mark}]\d+)?",
        re.ASCII,
    )
    for mark, other in _OTHER_MARK.items()
}
# Fortran writes 1.5D+03, and leaves out the letter before three digits, as in 0.1500-103.
_FORTRAN = re.compile(
    r"([+-]?(?:\d*[.,]\d*|\d+(?=.[+-])))[dD]([+-]?\d+)|([+-]?\d?\.\d{4,})([+-][1-3]\d\d)", re.ASCII
)
# 1,234 is a little over one in Paris, and over a thousand in London.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}", re.ASCII)
_SCIENTIFIC = re.compile(r"[+-]?\d\.\d+[eEdD][+-]\d\d", re.ASCII)
_WHOLE_WITH_ZEROS = re.compile(r"(?P<whole>-?(?:0|[1-9]\d*))(?:\.0*|,00?)", re.ASCII)

# The vote on the decimal mark ends with the row in which this many cells have shown a mark.
_ENOUGH_VOTES = 25
# This is just above the largest number in single precision.
_SINGLE_PRECISION_LIMIT = 3.41e38
# A person types no more characters than this for a missing-value code.
_LONGEST_TYPED_CODE = 14


class CellError(Exception):
    """What is wrong with one cell. The reader adds where the cell is."""


def written(cell: Any) -> str:
    """A cell of any type as text, for a name, a level or a message."""
    if is_number(cell) and not isinstance(cell, Integral):
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


def shown(cell: str) -> str:
    """A cell as a message quotes it."""
    return listed([cell.strip()])


def is_number(cell: Any) -> bool:
    """Whether the cell's type is that of a number. Text and truth values are not numbers."""
    return not isinstance(cell, str | bool) and isinstance(cell, Real | Decimal)


def looks_numeric(cell: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_possible_marks(_respelled(cell)))


def is_value(cell: str) -> bool:
    """Whether the text is a number, true or false."""
    return looks_numeric(cell) or cell.strip().lower() in TRUTHS


def level_name(cell: str) -> str:
    """One spelling for a level that programs write differently. Codes such as 01 and 1.10 are kept.

    >>> [level_name(cell) for cell in (" a ", "TRUE", "2.0", "2.000e+00", "01", "1.10")]
    ['a', 'True', '2', '2', '01', '1.10']
    """
    text = tidy(cell)
    if text.lower() in TRUTHS:
        return "True" if TRUTHS[text.lower()] else "False"
    if "." not in text and "," not in text:
        return text
    if _SCIENTIFIC.fullmatch(text):
        text = repr(float(text.lower().replace("d", "e")))
    match = _WHOLE_WITH_ZEROS.fullmatch(text)
    return match["whole"] if match else text


def numbers_in(markers: Iterable[str]) -> list[float]:
    """The values of those markers that are numbers, so that -999 also matches -999.0 and -999,00.

    The list includes what each becomes in data that were once stored in single precision.
    """
    texts = (marker.replace(",", ".") for marker in markers)
    codes = [float(text) for text in texts if _PLAIN["."].fullmatch(text)]
    singles = [float(np.float32(code)) for code in codes if abs(code) < _SINGLE_PRECISION_LIMIT]
    return codes + [code for code in singles if shows_single_precision(code)]


def shows_single_precision(code: float) -> bool:
    """Whether a code has the long tail of digits that rounding to single precision gives it.

    For example, -999.9 becomes -999.9000244140625, which no measurement would be. But 9999999.9
    becomes a plain ten million, which could be a real value.
    """
    return len(repr(code)) > _LONGEST_TYPED_CODE


class Notation:
    """How one table writes numbers and missing values.

    Attributes
    ----------
    decimal : str or None
        The decimal mark. It is None until an option or a cell has shown which it is.
    missing_texts : set of str
        The texts that mean a missing value in a column of numbers, in folded case.
    codes : list of float
        The numbers that the user has named as missing in every column.
    """

    def __init__(self, options: ReadingOptions) -> None:
        self._thousands = MARKS.get(options.thousands)
        self.decimal = MARKS.get(options.decimal)
        if self.decimal is None and self._thousands:
            self.decimal = _OTHER_MARK[self._thousands]
        self._evidence_for_decimal = ""
        self.missing_texts = {marker.casefold() for marker in (*_MISSING, *options.missing)}
        self._markers = {level_name(marker).casefold() for marker in options.missing}
        self.codes = numbers_in(options.missing)

    def is_marker(self, cell: str) -> bool:
        """Whether the user has named this text as missing."""
        return bool(self._markers) and level_name(cell).casefold() in self._markers

    def is_missing(self, cell: str) -> bool:
        """Whether the text means a missing value in a column of numbers."""
        return cell.strip().casefold() in self.missing_texts

    def learn_decimal(
        self, columns: Sequence[Cells], delimiter: str, line_of: Callable[[int], int]
    ) -> None:
        """Set the decimal mark by a vote of the first cells that show it, if any do.

        `line_of` gives the line of the file that a row of `columns` is on.
        """
        vote = _DecimalVote(columns, self.is_missing)
        if vote.cells_for:
            self.decimal = max(vote.cells_for, key=lambda mark: len(vote.cells_for[mark]))
            first = vote.cells_for[self.decimal][0]
            self._evidence_for_decimal = f" ({first.text!r} on line {line_of(first.row)})"
            return
        for (column, mark), cell in vote.ambiguous.items():
            # Points separate thousands in the countries whose files use semicolons. In a file with
            # tabs, the sign of that is a column that has 987 beside 1.234.
            is_mixed = delimiter != "," and column in vote.columns_with_whole_numbers
            if mark == "," or delimiter == ";" or is_mixed:
                name = _NAME_OF_MARK[mark]
                raise InputError(
                    f"line {line_of(cell.row)}: {cell.text!r} is ambiguous, as the {name} may be a "
                    f"decimal mark or a thousands separator; give {option('decimal', name)} or "
                    f"{option('thousands', name)}"
                )
            self.decimal = "."

    def number(self, cell: str) -> float:
        """The finite number that the text spells. Raises a `CellError` if there is none."""
        text = _respelled(cell)
        mark = self.decimal or "."
        if not _PLAIN[mark].fullmatch(text):
            grouped = _GROUPED[mark].fullmatch(text)
            if not grouped or (_AMBIGUOUS.fullmatch(text) and not self._thousands):
                raise CellError(f"{shown(text)} {self._why_not_a_number(text, mark)}")
            text = text.replace(grouped["separator"], "")
        value = float(text.replace(",", "."))
        if math.isinf(value):
            raise CellError(f"{shown(cell)} is too large to hold; rescale the column")
        return value

    def level(self, cell: str) -> str | None:
        """The name of the cell's level, or None if it is missing."""
        name = level_name(cell)
        return None if name in _MISSING_LEVELS or name.casefold() in self._markers else name

    def _why_not_a_number(self, text: str, mark: str) -> str:
        own = f"a decimal {_NAME_OF_MARK[mark]}{self._evidence_for_decimal}"
        other = _NAME_OF_MARK[_OTHER_MARK[mark]]
        if _AMBIGUOUS.fullmatch(text):
            return (
                f"is ambiguous in a table with {own}; if the {other} separates thousands, give "
                f"{option('thousands', other)}, else correct it"
            )
        if _possible_marks(text):
            return f"has a decimal {other}, but the table has {own}; use one mark throughout"
        if text.lstrip("+-").casefold() in ("inf", "infinity", "∞"):
            return "is not a finite number; correct it or remove the row"
        if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", text):
            return "is not a number; write negative numbers with a minus sign in front"
        if re.search(r"\d", text):
            return "is not a number; write it in plain digits, without units, symbols or words"
        fix = option("missing", "TEXT")
        return f"is not a number; correct it, or if it marks a missing value name it in {fix}"


class _Example(NamedTuple):
    """A cell that a message may quote."""

    row: int
    text: str


class _DecimalVote:
    """What the first rows of some columns say about the decimal mark.

    Attributes
    ----------
    cells_for : {mark: cells}
        The cells that are numbers with this mark and not with the other.
    ambiguous : {(column, mark): cell}
        The first cell such as 1,234 or 1.234 in each column.
    """

    def __init__(self, columns: Sequence[Cells], is_missing: Callable[[str], bool]) -> None:
        self.cells_for: dict[str, list[_Example]] = defaultdict(list)
        self.ambiguous: dict[tuple[int, str], _Example] = {}
        self.columns_with_whole_numbers: set[int] = set()
        marked = [cells for cells in map(_cells_if_any_has_a_mark, columns) if cells]
        for row, cells in enumerate(zip(*marked, strict=True)):
            for column, cell in enumerate(cells):
                text = _respelled(cell) if isinstance(cell, str) else ""
                if not is_missing(text):
                    self._count(column, row, text)
            if sum(map(len, self.cells_for.values())) >= _ENOUGH_VOTES:
                break

    def _count(self, column: int, row: int, text: str) -> None:
        marks = _possible_marks(text)
        if not marks:
            return
        if len(marks) == 1:
            self.cells_for[marks[0]].append(_Example(row, text))
        elif match := _AMBIGUOUS.fullmatch(text):
            self.ambiguous.setdefault((column, match["mark"]), _Example(row, text))
        else:
            self.columns_with_whole_numbers.add(column)


def _cells_if_any_has_a_mark(cells: Cells) -> list[Any]:
    """The cells as a list. It is empty for an Arrow array whose bytes hold no point or comma."""
    if isinstance(cells, list):
        return cells
    _validity, _offsets, characters = cells.buffers()
    data = characters.to_pybytes()
    return cells.to_pylist() if b"." in data or b"," in data else []


def _respelled(cell: str) -> str:
    """The text without padding, typographic signs or a Fortran exponent."""
    text = (cell if cell.isascii() else cell.translate(_TO_ASCII)).strip()
    fortran = _FORTRAN.fullmatch(text)
    if not fortran:
        return text
    mantissa, exponent = filter(None, fortran.groups())
    return f"{mantissa}e{exponent}"


def _possible_marks(text: str) -> list[str]:
    """The decimal marks with which the text is a number."""
    return [
        mark
        for mark in _OTHER_MARK
        if _PLAIN[mark].fullmatch(text) or _GROUPED[mark].fullmatch(text)
    ]
