"""Turns a block of cells into a matrix of numbers, for every format.

Plain numbers are converted in bulk. `Column.parse` sees each distinct one of the other cells once.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from learnbounds.support.arrays import Floats
from learnbounds.tables.cells import CellError, Cells, Notation, is_number, numbers_in, written
from learnbounds.tables.columns import Column
from learnbounds.tables.spare import keys_of

#: The most values in a block, which then takes 4 MiB.
BLOCK_VALUES = 1 << 19

# Arrow reads a decimal point, and an exponent with e. Fortran's d is first made a capital.
_WITH_DECIMAL_POINT = bytes.maketrans(b"d", b"D")
_WITH_DECIMAL_COMMA = bytes.maketrans(b",.d", b".,D")


class BlockError(Exception):
    """What is wrong with a block's first bad cell, whose `row` counts from 0 within the block."""

    def __init__(self, message: str, row: int, column: Column) -> None:
        super().__init__(message)
        self.row = row
        self.column = column


def parse_block(block: Sequence[Cells], columns: Sequence[Column], notation: Notation) -> Floats:
    """The values of a block, which has some cells for each column. Raises a `BlockError`."""
    values = _plain_numbers(block, columns, notation)
    needs_parsing = ~np.isfinite(_codes_as_nan(values, notation.codes))
    errors = []
    for position in np.flatnonzero(needs_parsing.any(axis=0)).tolist():
        cells = block[position]
        column = columns[position]
        if column.role == "spare":
            values[:, position] = keys_of(cells, notation.missing_texts)
            continue
        rows = np.flatnonzero(needs_parsing[:, position])
        try:
            values[rows, position] = _parse_rows(cells, rows, column, notation)
        except BlockError as error:
            errors.append(error)
    if errors:
        raise min(errors, key=lambda error: error.row)
    for position, column in enumerate(columns):
        if column.markers and column.holds_numbers:
            values[:, position] = _codes_as_nan(values[:, position], numbers_in(column.markers))
    return values


def _plain_numbers(block: Sequence[Cells], columns: Sequence[Column], notation: Notation) -> Floats:
    """The values of the cells that are plain numbers, with NaN for all the others."""
    values = np.empty((len(block[0]), len(columns)), order="F")
    text_positions = []
    for position, cells in enumerate(block):
        if not columns[position].holds_numbers:
            values[:, position] = math.nan
        elif isinstance(cells, np.ndarray):
            values[:, position] = _codes_as_nan(cells, notation.codes)
        elif isinstance(cells, list):
            values[:, position] = [cell if type(cell) is float else math.nan for cell in cells]
        else:
            text_positions.append(position)
    if text_positions:
        texts = pa.concat_arrays([block[position] for position in text_positions])
        numbers = _convert_plain_digits(texts, notation.decimal)
        values.T[text_positions] = numbers.reshape(len(text_positions), -1)
    return values


def _parse_rows(cells: Cells, rows: Any, column: Column, notation: Notation) -> Floats:
    """The values of a column's cells in these rows."""
    distinct, places = _distinct(cells, rows, notation.codes)
    parsed: list[float] = []
    try:
        for cell in distinct:
            parsed.append(column.parse(cell, notation))
    except CellError as error:
        first_bad_row = int(rows[np.argmax(places == len(parsed))])
        raise BlockError(str(error), first_bad_row, column) from None
    values: Floats = np.array(parsed)[places]
    return values


def _codes_as_nan(numbers: Any, codes: Sequence[float]) -> Any:
    """The array, with NaN in place of the numbers that the user has named as missing.

    They are compared in the array's own precision, since float32 cannot hold -999.9 or 99999999.
    """
    if not codes:
        return numbers
    with np.errstate(over="ignore"):
        rounded = np.array(codes, numbers.dtype if numbers.dtype.kind == "f" else float)
    is_code = np.isin(numbers, rounded[np.isfinite(rounded)])
    return np.where(is_code, np.nan, numbers) if is_code.any() else numbers


def _distinct(cells: Cells, rows: Any, codes: Sequence[float]) -> tuple[Iterable[Any], Any]:
    """The different cells in these rows, and each row's place among them."""
    if isinstance(cells, np.ndarray):
        picked = cells[rows]
        if codes:
            # `Column.parse` compares in double precision, so it is given one exact code for all.
            is_code = np.isnan(_codes_as_nan(picked, codes)) & ~np.isnan(picked)
            if is_code.any():
                picked = np.where(is_code, np.float64(codes[0]), picked)
        distinct, places = np.unique(picked, return_inverse=True)
        return distinct.tolist(), places
    if isinstance(cells, pa.Array):
        encoded = _take(cells, rows).dictionary_encode()
        return encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)
    # Other types are compared by their text: some have no hash, and True must not pass for 1.
    picked = (cells[row] for row in rows.tolist())
    keys = (cell if type(cell) is str or is_number(cell) else written(cell) for cell in picked)
    place_of: dict[Any, int] = {}
    places = np.array([place_of.setdefault(key, len(place_of)) for key in keys])
    return list(place_of), places


# The functions below work on Arrow's buffers, because its conversions from and to NumPy import
# pandas, which is slow.


def _convert_plain_digits(cells: pa.Array, decimal: str | None) -> Floats:
    """The numbers that are written in plain digits, and NaN for the other cells."""
    cells = _in_arrows_notation(cells, decimal)
    is_plain = _ends_in_a_digit(cells)  # Words and missing values do not.
    try:
        if is_plain.all():
            return np.asarray(np.from_dlpack(cells.cast(pa.float64())), np.float64)
        rows = np.flatnonzero(is_plain)
        values = np.full(len(cells), np.nan)
        values[rows] = np.from_dlpack(_take(cells, rows).cast(pa.float64()))
    except pa.ArrowInvalid:  # One cell such as 1,234.5 leaves them all to `Column.parse`.
        return np.full(len(cells), np.nan)
    return values


def _in_arrows_notation(cells: pa.Array, decimal: str | None) -> pa.Array:
    """The cells without padding, decimal commas or Fortran's exponents."""
    may_be_padded = _characters(cells).min(initial=255) <= ord(" ")
    if may_be_padded:
        from pyarrow import compute

        cells = compute.ascii_trim_whitespace(cells)
    if decimal != "," and _characters(cells).max(initial=0) < ord("D"):
        return cells
    table = _WITH_DECIMAL_COMMA if decimal == "," else _WITH_DECIMAL_POINT
    data = _characters(cells).tobytes().translate(table)
    if b"D" in data:
        data = data.replace(b"D+", b"e+").replace(b"D-", b"e-")
    _validity, offsets, _data = cells.buffers()
    return pa.StringArray.from_buffers(len(cells), offsets, pa.py_buffer(data))


def _ends_in_a_digit(cells: pa.Array) -> Any:
    _validity, offsets, _data = cells.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(cells) + 1)
    starts, ends = bounds[:-1], bounds[1:]
    if bounds[-1] == 0:  # Every cell is empty.
        return np.zeros(len(cells), dtype=bool)
    last = _characters(cells)[ends - 1]
    return (ends > starts) & (last >= ord("0")) & (last <= ord("9"))


def _characters(cells: pa.Array) -> Any:
    """The bytes of all the cells, end to end."""
    _validity, _offsets, data = cells.buffers()
    return np.frombuffer(data, np.uint8)


def _take(cells: pa.Array, rows: Any) -> pa.Array:
    if len(rows) == len(cells):
        return cells
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows)]))
