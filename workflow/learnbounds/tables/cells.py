"""Turns cells into numbers, for every format, and refuses any that could be read in two ways."""

import hashlib
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.levels import LevelError, Levels, folded
from learnbounds.tables.names import listed, tidy
from learnbounds.tables.options import MARKS, ReadingOptions, option
from learnbounds.tables.spare import keys_of

# Some rows of one column: a NumPy array of numbers, an Arrow array of text, or a list of anything.
Cells = Any
Content = Literal["numbers", "truths", "dates", "text"]

BLOCK_VALUES = 1 << 19
UNCALCULATED = "#UNCALCULATED!"

_GAPS = ("", "NA", "N/A", "NaN", "-NaN", "NULL", "None", "#N/A", "<NA>")
# Fewer, since "None" and "Na" are often real categories.
_LEVEL_GAPS = {"", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"}
_TRUTHS = {"true": 1.0, "false": 0.0, ".true.": 1.0, ".false.": 0.0}
_ANSWERS = _TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0}
_SPREADSHEET_ERROR = re.compile(r"#([A-Z]+!|DIV/0!|NAME\?)")

_NAME_OF = {mark: name for name, mark in MARKS.items()}
_OTHER = {".": ",", ",": "."}
_SPELLINGS = str.maketrans("−–\u00a0\u202f\u2009’", "--   '")
_PLAIN = {m: re.compile(rf"(?a)[+-]?(\d+([{m}]\d*)?|[{m}]\d+)([eE][+-]?\d+)?") for m in _OTHER}
_GROUPED = {
    m: re.compile(rf"(?a)[+-]?[1-9]\d{{0,2}}([{other} '])\d{{3}}(\1\d{{3}})*([{m}]\d+)?")
    for m, other in _OTHER.items()
}
# Fortran writes 1.5D+03, and leaves out the letter before three digits, as in 0.1500-103.
_FORTRAN = re.compile(
    r"([+-]?(?:\d*[.,]\d*|\d+(?=.[+-])))[dD]([+-]?\d+)|([+-]?\d?\.\d{4,})([+-][1-3]\d\d)", re.ASCII
)
# 1,234 is a little over one in Paris, and over a thousand in London.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.ASCII)
_DIGITS_FIRST = re.compile(r"[ <>(+$€£−-]*[.,]?\d")
_VOTES = 25
_EPOCHS = datetime(1970, 1, 1), datetime(1970, 1, 1, tzinfo=UTC)


class CellError(Exception):
    """What is wrong with a cell. `parse_block` adds its `row` in the block, and its `column`."""

    row: int
    column: "Column"


def written(cell: Any) -> str:
    """A typed cell as text, for a name, a level or a message."""
    if _is_number(cell) and not isinstance(cell, Integral):
        return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return "" if cell is None else str(cell)


def shown(cell: str) -> str:
    return listed([cell.strip()])


def looks_numeric(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return bool(_possible_marks(_respelled(cell)))


def is_value(cell: str) -> bool:
    return looks_numeric(cell) or cell.strip().lower() in _TRUTHS


def _is_number(cell: Any) -> bool:
    return not isinstance(cell, str | bool) and isinstance(cell, Real | Decimal)


def _respelled(cell: str) -> str:
    text = (cell if cell.isascii() else cell.translate(_SPELLINGS)).strip()
    fortran = _FORTRAN.fullmatch(text)
    return "e".join(filter(None, fortran.groups())) if fortran else text


def _possible_marks(text: str) -> list[str]:
    return [m for m in _OTHER if _PLAIN[m].fullmatch(text) or _GROUPED[m].fullmatch(text)]


def numbers_in(markers: Iterable[str]) -> list[float]:
    """The markers that are numbers. A code such as -999 also stands for -999.0 and -999,00."""
    texts = (marker.replace(",", ".") for marker in markers)
    codes = [float(text) for text in texts if _PLAIN["."].fullmatch(text)]
    # -999.9 is -999.9000244140625 in data that were once float32, and no measurement is.
    widened = [float(np.float32(code)) for code in codes if abs(code) < 3.41e38]
    return codes + [code for code in widened if len(repr(code)) > 14]


class Notation:
    """How one table writes numbers and gaps. `decimal` is None until a cell has shown the mark."""

    def __init__(self, options: ReadingOptions) -> None:
        self._thousands = MARKS.get(options.thousands)
        self.decimal = MARKS.get(options.decimal) or _OTHER.get(self._thousands or "")
        self._evidence = ""
        self.gaps = {marker.casefold() for marker in (*_GAPS, *options.missing)}
        self._markers = {level_name(marker).casefold() for marker in options.missing}
        self.codes = numbers_in(options.missing)

    def is_marker(self, cell: str) -> bool:
        """Whether the user has named this text as missing."""
        return bool(self._markers) and level_name(cell).casefold() in self._markers

    def is_missing(self, cell: str) -> bool:
        return cell.strip().casefold() in self.gaps

    def learn_decimal(
        self, columns: Sequence[Cells], delimiter: str, line_of: Callable[[int], int]
    ) -> None:
        """Set the decimal mark by a vote of the first cells to show it."""
        votes: dict[str, list[tuple[int, str]]] = defaultdict(list)
        ambiguous: dict[tuple[int, str], tuple[int, str]] = {}
        has_whole_numbers: set[int] = set()
        for row, cells in enumerate(zip(*filter(None, map(_if_marked, columns)), strict=True)):
            for column, cell in enumerate(cells):
                text = _respelled(cell) if isinstance(cell, str) else ""
                marks = [] if self.is_missing(text) else _possible_marks(text)
                if len(marks) == 1:
                    votes[marks[0]].append((row, text))
                elif marks and _AMBIGUOUS.fullmatch(text):
                    ambiguous.setdefault((column, text[-4]), (row, text))
                elif marks:
                    has_whole_numbers.add(column)
            if sum(map(len, votes.values())) >= _VOTES:
                break
        if votes:
            self.decimal = max(votes, key=lambda mark: len(votes[mark]))
            row, text = votes[self.decimal][0]
            self._evidence = f" ({text!r} on line {line_of(row)})"
            return
        for (column, mark), (row, text) in ambiguous.items():
            # Points group thousands in the countries whose files use semicolons. With tabs,
            # 987 beside 1.234 is the sign of it.
            mixed = delimiter != "," and column in has_whole_numbers
            if mark == "," or delimiter == ";" or mixed:
                name = _NAME_OF[mark]
                raise InputError(
                    f"line {line_of(row)}: {text!r} is ambiguous, as the {name} may be a decimal "
                    f"mark or a thousands separator; give {option('decimal', name)} or "
                    f"{option('thousands', name)}"
                )
            self.decimal = "."

    def number(self, cell: str) -> float:
        text, mark = _respelled(cell), self.decimal or "."
        if not _PLAIN[mark].fullmatch(text):
            grouped = _GROUPED[mark].fullmatch(text)
            if not grouped or (_AMBIGUOUS.fullmatch(text) and not self._thousands):
                raise CellError(f"{shown(text)} {self._fault(text, mark)}")
            text = text.replace(grouped[1], "")
        if math.isinf(value := float(text.replace(",", "."))):
            raise CellError(f"{shown(cell)} is too large to hold; rescale the column")
        return value

    def level(self, cell: str) -> str | None:
        """The name of the cell's level, or None if it is missing."""
        name = level_name(cell)
        return None if name in _LEVEL_GAPS or name.casefold() in self._markers else name

    def _fault(self, text: str, mark: str) -> str:
        own, other = f"a decimal {_NAME_OF[mark]}{self._evidence}", _NAME_OF[_OTHER[mark]]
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


def level_name(cell: str) -> str:
    """One spelling for what programs write differently. Codes such as 01 and 1.10 are kept.

    >>> [level_name(cell) for cell in (" a ", "TRUE", "2.0", "2.000e+00", "01", "1.10")]
    ['a', 'True', '2', '2', '01', '1.10']
    """
    text = tidy(cell)
    if text.lower() in _TRUTHS:
        return str(bool(_TRUTHS[text.lower()]))
    if "." not in text and "," not in text:
        return text
    if re.fullmatch(r"(?a)[+-]?\d\.\d+[eEdD][+-]\d\d", text):
        text = repr(float(text.lower().replace("d", "e")))
    whole = re.fullmatch(r"(?a)(-?(?:0|[1-9]\d*))(?:\.0*|,00?)", text)
    return whole[1] if whole else text


def content_of(sample: Cells, role: str, notation: Notation) -> Content:
    """One number makes it a column of numbers, so that a misprint is not taken for a level."""
    if isinstance(sample, np.ndarray):
        return "numbers"
    cells = {cell.strip().lower() for cell in map(written, sample) if not notation.is_missing(cell)}
    if role == "time":
        return "numbers" if cells and all(map(looks_numeric, cells)) else "dates"
    bits = cells & {"0", "1", "0.0", "1.0"}
    if any(map(looks_numeric, cells - bits)):
        return "numbers"
    words = cells - bits - set(_ANSWERS if role == "concepts" else _TRUTHS)
    return "text" if words and not bits else "truths"


@dataclass(frozen=True)
class Column:
    """`index` is its place among the chosen columns. With `levels`, a cell's value is its code.

    `markers` stand for a missing value in this column alone.
    """

    index: int
    role: str
    name: str
    content: Content
    may_be_missing: bool
    levels: Levels | None = None
    markers: tuple[str, ...] = ()

    @property
    def holds_names(self) -> bool:
        return self.levels is not None or self.role in ("groups", "spare")

    @property
    def holds_numbers(self) -> bool:
        return not self.holds_names and self.content != "dates"

    def parse(self, cell: Any, notation: Notation) -> float:
        """The cell's value, or NaN if it is missing and may be. Else raises a `CellError`.

        A cell that the user has named as missing always may be.
        """
        text = written(cell)
        if self._is_marked(cell, text, notation):
            return math.nan
        if "#" in text and _SPREADSHEET_ERROR.fullmatch(text.strip()):
            raise CellError(_error_cell(text.strip()))
        if self.holds_names:
            value = math.nan if (name := notation.level(text)) is None else self._code(name)
        elif notation.is_missing(text):
            value = math.nan
        elif self.content == "dates":
            value = _seconds(text.strip())
        elif _is_number(cell) and math.isfinite(cell):
            value = float(cell)
        else:
            value = self._number(text.strip(), notation)
            if value in notation.codes:
                return math.nan
        if math.isnan(value) and not self.may_be_missing:
            marker = f" ({shown(text)})" if text.strip() else ""
            raise CellError(
                f"the value is missing{marker}; fill it in, or give {option('drop_missing')} to "
                "leave out such rows"
            )
        return value

    def _is_marked(self, cell: Any, text: str, notation: Notation) -> bool:
        if _is_number(cell) and float(cell) in notation.codes:
            return True
        if self.markers and level_name(text).casefold() in self.markers:
            return True
        return notation.is_marker(text)

    def _code(self, name: str) -> float:
        if self.levels:
            try:
                return self.levels.code(name)
            except LevelError as error:
                raise CellError(error) from None
        # Groups may be as many as rows, so none is remembered. A float holds 53 bits of a hash.
        # To take two groups for one costs little, but to split P7 from p7 would leak.
        return int.from_bytes(hashlib.blake2b(folded(name).encode(), digest_size=8).digest()) >> 11

    def _number(self, text: str, notation: Notation) -> float:
        if self.content == "numbers" or _DIGITS_FIRST.match(text):
            return notation.number(text)
        if text.lower() in (truths := _ANSWERS if self.role == "concepts" else _TRUTHS):
            return truths[text.lower()]
        if self.role == "concepts":  # Its first rows may be unlabelled, and so show no levels.
            fix = f"if it is a level, give {option('categorical', self.name)}"
            raise CellError(f"{shown(text)} is not a number, yes or no; correct it, or {fix}")
        if self.content == "truths":
            return notation.number(text)
        fix = f"give {option('categorical', self.name)} to dummy-code it"
        if self.role == "outputs":
            fix = f"if it holds classes, give {option('label', self.name)}"
        raise CellError(f"{shown(text)} is not a number, and the column holds text; {fix}")


def _error_cell(text: str) -> str:
    if text == UNCALCULATED:
        return (
            "its formula was never calculated; open the workbook in a spreadsheet program, "
            "recalculate it and save it"
        )
    return (
        f"{text!r} is not a number but a spreadsheet's error; correct the formula, or to count it "
        f"as missing give {option('missing', repr(text))}"
    )


def _seconds(text: str) -> float:
    """Since 1970. Only a date that starts with the year can be read in one way."""
    try:
        time = datetime.fromisoformat(text.replace("/", "-") + "-01" * (len(text) == 7))
    except ValueError:
        raise CellError(
            f"{shown(text)} is not a date; write every time as in 2024-01-31 14:30, or every "
            "time as a number"
        ) from None
    return (time - _EPOCHS[time.tzinfo is not None]).total_seconds()


def parse_block(block: Sequence[Cells], columns: Sequence[Column], notation: Notation) -> Floats:
    """A block's values. Plain numbers are copied in bulk, and `Column.parse` sees all the rest."""
    values = np.empty((len(block[0]), len(columns)), order="F")
    texts = []
    for position, cells in enumerate(block):
        if not columns[position].holds_numbers:
            values[:, position] = math.nan
        elif isinstance(cells, np.ndarray):
            values[:, position] = _without_codes(cells, notation.codes)
        elif isinstance(cells, list):
            values[:, position] = [cell if type(cell) is float else math.nan for cell in cells]
        else:
            texts.append(position)
    if texts:
        digits = _plain_digits(pa.concat_arrays([block[p] for p in texts]), notation.decimal)
        values.T[texts] = digits.reshape(len(texts), -1)
    is_left = ~np.isfinite(_without_codes(values, notation.codes))
    faults = []
    for position in np.flatnonzero(is_left.any(axis=0)).tolist():
        rows, column = np.flatnonzero(is_left[:, position]), columns[position]
        if column.role == "spare":
            values[:, position] = keys_of(block[position], written, notation.gaps)
            continue
        distinct, places = _distinct(block[position], rows, notation.codes)
        parsed: list[float] = []
        try:
            for cell in distinct:
                parsed.append(column.parse(cell, notation))
            values[rows, position] = np.array(parsed)[places]
        except CellError as error:
            error.row, error.column = int(rows[np.argmax(places == len(parsed))]), column
            faults.append(error)
    if faults:
        raise min(faults, key=lambda error: error.row)
    for position, column in enumerate(columns):
        if column.markers and column.holds_numbers:
            values[:, position] = _without_codes(values[:, position], numbers_in(column.markers))
    return values


def _without_codes(numbers: Any, codes: Sequence[float]) -> Any:
    """Compared in the array's own precision, since float32 cannot hold -999.9 or 99999999."""
    if not codes:
        return numbers
    with np.errstate(over="ignore"):
        own = np.array(codes, numbers.dtype if numbers.dtype.kind == "f" else float)
    is_code = np.isin(numbers, own[np.isfinite(own)])
    return np.where(is_code, np.nan, numbers) if is_code.any() else numbers


def _distinct(cells: Cells, rows: Any, codes: Sequence[float]) -> tuple[Iterable[Any], Any]:
    """The different cells in these rows, and each row's place among them."""
    if isinstance(cells, np.ndarray):
        picked = cells[rows]
        if codes:  # Any of the codes stands for all, in a precision that can hold it.
            is_code = np.isnan(_without_codes(picked, codes)) & ~np.isnan(picked)
            if is_code.any():
                picked = np.where(is_code, np.float64(codes[0]), picked)
        distinct, places = np.unique(picked, return_inverse=True)
        return distinct.tolist(), places
    if isinstance(cells, pa.Array):
        encoded = _take(cells, rows).dictionary_encode()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)
    # Text and numbers have a hash, and all else is read by its text. True must not pass for 1.
    seen: dict[Any, int] = {}
    chosen = (cells[row] for row in rows.tolist())
    keys = (cell if type(cell) is str or _is_number(cell) else written(cell) for cell in chosen)
    return seen, np.array([seen.setdefault(key, len(seen)) for key in keys])


# These work on Arrow's buffers, since its conversions from and to NumPy import pandas.


def _plain_digits(cells: pa.Array, decimal: str | None) -> Floats:
    """The numbers that are written in plain digits, and NaN for the other cells."""
    if _characters(cells).min(initial=255) <= ord(" "):
        from pyarrow import compute

        cells = compute.ascii_trim_whitespace(cells)
    if decimal == "," or _characters(cells).max(initial=0) >= ord("D"):
        marks = bytes.maketrans(b",.d", b".,D" if decimal == "," else b",.D")
        data = _characters(cells).tobytes().translate(marks)
        data = data.replace(b"D+", b"e+").replace(b"D-", b"e-") if b"D" in data else data
        cells = pa.StringArray.from_buffers(len(cells), cells.buffers()[1], pa.py_buffer(data))
    ends = np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1)
    # Gaps and words end in no digit.
    last = _characters(cells)[ends[1:] - 1] if ends[-1] else 0
    is_plain = (ends[1:] > ends[:-1]) & (last >= ord("0")) & (last <= ord("9"))
    try:
        if is_plain.all():
            return np.asarray(np.from_dlpack(cells.cast(pa.float64())), np.float64)
        values, rows = np.full(len(cells), np.nan), np.flatnonzero(is_plain)
        values[rows] = np.from_dlpack(_take(cells, rows).cast(pa.float64()))
    except pa.ArrowInvalid:  # Such as 1,234.5.
        return np.full(len(cells), np.nan)
    return values


def _characters(cells: pa.Array) -> Any:
    return np.frombuffer(cells.buffers()[2], np.uint8)


def _take(cells: pa.Array, rows: Any) -> pa.Array:
    indices = pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)])
    return cells if len(rows) == len(cells) else cells.take(indices)


def _if_marked(cells: Cells) -> list[Any]:
    """The cells, unless a glance shows that none holds a point or a comma."""
    if isinstance(cells, list):
        return cells
    data = cells.buffers()[2].to_pybytes()
    return cells.to_pylist() if b"." in data or b"," in data else []
