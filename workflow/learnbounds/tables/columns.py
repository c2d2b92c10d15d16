"""One chosen column of a table: what it holds, and how each of its cells becomes a number."""

import hashlib
import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np

from learnbounds.tables.cells import (
    TRUTHS,
    CellError,
    Cells,
    Notation,
    is_number,
    level_name,
    looks_numeric,
    shown,
    written,
)
from learnbounds.tables.levels import Levels, folded
from learnbounds.tables.options import option

Content = Literal["numbers", "truths", "dates", "text"]

#: The workbook's reader puts this in the cell of a formula that has no value.
UNCALCULATED = "#UNCALCULATED!"

# A concept may also be recorded as yes and no.
_CONCEPT_TRUTHS = TRUTHS | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0}
_SPREADSHEET_ERROR = re.compile(r"#([A-Z]+!|DIV/0!|NAME\?)")
_STARTS_LIKE_A_NUMBER = re.compile(r"[ <>(+$€£−-]*[.,]?\d")
_HASH_BITS = 64
# A float holds a whole number of this many bits exactly.
_FLOAT_BITS = 53


def content_of(sample: Cells, role: str, notation: Notation) -> Content:
    """What a column holds, judged by a sample of its first cells.

    A single number makes it a column of numbers, so that a misprint is not taken for a level.
    """
    if isinstance(sample, np.ndarray):
        return "numbers"
    cells = {cell.strip().lower() for cell in map(written, sample) if not notation.is_missing(cell)}
    if role == "time":
        return "numbers" if cells and all(map(looks_numeric, cells)) else "dates"
    zeros_and_ones = cells & {"0", "1", "0.0", "1.0"}
    others = cells - zeros_and_ones
    if any(map(looks_numeric, others)):
        return "numbers"
    has_words = not others.issubset(_truths_for(role))
    return "text" if has_words and not zeros_and_ones else "truths"


@dataclass(frozen=True)
class Column:
    """A column that is read from a table.

    Attributes
    ----------
    index : int
        Its place among the reader's columns.
    role : str
        Such as "inputs" or "label". A column that the user did not choose has the role "spare".
    may_be_missing : bool
        Whether a missing value becomes NaN. Otherwise it is an error.
    levels : Levels, optional
        If it has levels, a cell's value is the number of its level.
    markers : tuple of str
        The texts that the user has named as missing in this column alone, in folded case.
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
        """The cell's value. Raises a `CellError` if it has none.

        A missing value is NaN if the column allows that, or if the user has named its marker.
        """
        text = written(cell)
        if self._is_named_as_missing(cell, text, notation):
            return math.nan
        if "#" in text and _SPREADSHEET_ERROR.fullmatch(text.strip()):
            raise CellError(_spreadsheet_error_message(text.strip()))
        if self.holds_names:
            name = notation.level(text)
            value = math.nan if name is None else self._number_of_name(name)
        elif notation.is_missing(text):
            value = math.nan
        elif self.content == "dates":
            value = _seconds_since_1970(text.strip())
        elif is_number(cell) and math.isfinite(cell):
            value = float(cell)
        else:
            value = self._number_or_truth(text.strip(), notation)
            if value in notation.codes:
                return math.nan
        if math.isnan(value) and not self.may_be_missing:
            marker = f" ({shown(text)})" if text.strip() else ""
            raise CellError(
                f"the value is missing{marker}; fill it in, or give {option('drop_missing')} to "
                "leave out such rows"
            )
        return value

    def _is_named_as_missing(self, cell: Any, text: str, notation: Notation) -> bool:
        if is_number(cell) and float(cell) in notation.codes:
            return True
        if self.markers and level_name(text).casefold() in self.markers:
            return True
        return notation.is_marker(text)

    def _number_of_name(self, name: str) -> float:
        if self.levels:
            return self.levels.code(name)
        # There may be as many groups as rows, so their names are hashed instead of remembered.
        # Case is ignored: taking two groups for one costs little, but splitting P7 from p7 would
        # put one group in both the training rows and the held-out rows.
        digest = hashlib.blake2b(folded(name).encode(), digest_size=_HASH_BITS // 8).digest()
        return int.from_bytes(digest) >> (_HASH_BITS - _FLOAT_BITS)

    def _number_or_truth(self, text: str, notation: Notation) -> float:
        if self.content == "numbers" or _STARTS_LIKE_A_NUMBER.match(text):
            return notation.number(text)
        truths = _truths_for(self.role)
        if text.lower() in truths:
            return truths[text.lower()]
        if self.role == "concepts":  # Its first rows may be unlabelled, and so show no levels.
            fix = f"if it is a level, give {option('categorical', self.name)}"
            raise CellError(f"{shown(text)} is not a number, yes or no; correct it, or {fix}")
        if self.content == "truths":
            return notation.number(text)
        if self.role == "outputs":
            fix = f"if it holds classes, give {option('label', self.name)}"
        else:
            fix = f"give {option('categorical', self.name)} to dummy-code it"
        raise CellError(f"{shown(text)} is not a number, and the column holds text; {fix}")


def _truths_for(role: str) -> dict[str, float]:
    return _CONCEPT_TRUTHS if role == "concepts" else TRUTHS


def _spreadsheet_error_message(text: str) -> str:
    if text == UNCALCULATED:
        return (
            "its formula was never calculated; open the workbook in a spreadsheet program, "
            "recalculate it and save it"
        )
    return (
        f"{text!r} is not a number but a spreadsheet's error; correct the formula, or to count it "
        f"as missing give {option('missing', repr(text))}"
    )


def _seconds_since_1970(text: str) -> float:
    """Only a date that starts with the year is accepted, since 01/02/2024 has two readings."""
    iso_date = text.replace("/", "-")
    if len(iso_date) == len("2024-01"):
        iso_date += "-01"
    try:
        time = datetime.fromisoformat(iso_date)
    except ValueError:
        raise CellError(
            f"{shown(text)} is not a date; write every time as in 2024-01-31 14:30, or every "
            "time as a number"
        ) from None
    epoch = datetime(1970, 1, 1, tzinfo=None if time.tzinfo is None else UTC)
    return (time - epoch).total_seconds()
