"""Refuses numbers such as -999 that lie far outside their column, and may stand for no value.

A value is suspect only if people use it as a code, so an ordinary outlier is never refused. It is
judged by its *distance*: the gap between it and the column's other values, in units of their range.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError
from learnbounds.support.wording import counted
from learnbounds.tables.cells import written
from learnbounds.tables.options import option

Ranges = Mapping[str, Sequence[float]]

# An outlier rarely hits the same value this often.
_REPEATED = 3
# The levels of a designed experiment, such as 1, 3 and 9, each fill at least this share of rows.
_COMMON = 1 / 8
# Fewer rows than this say too little about a column's range.
_FEWEST_ROWS = 10
_COLUMNS_NAMED = 4


class Limits(NamedTuple):
    """The distance past which a code is refused, by how often it occurs."""

    rare: float
    repeated: float
    common: float


# The likelier a value is to be real, the farther out it must lie.
_ALWAYS = Limits(0, 0, 0)
_NEVER = Limits(math.inf, math.inf, math.inf)
_NINES = Limits(0.5, 0.5, 0.5)
_SURVEY = Limits(3, 0.5, 1.5)
_DIGIT = Limits(5, 0.7, 5)
_NEGATIVE_DIGIT = Limits(0.75, 0.1, 2)
_INTEGER_LIMIT = Limits(10, 10, 10)
_HUGE = Limits(1e6, 1e6, 1e6)


def _both_signs(values: Iterable[float]) -> list[float]:
    return [sign * value for value in values for sign in (1, -1)]


def _known_codes() -> dict[float, Limits]:
    lengths = range(3, 11)
    nines = [float("9" * length + end) for length in lengths for end in ("", ".9", ".99")]
    survey = [99, 98, 97, 96, 88, 77, 66, 99.9, 99.99]
    survey += [10**length - step for length in lengths for step in range(2, 10)]  # As in 998.
    survey += [int(digit * length) for length in lengths for digit in "678"]
    # The fill values of climate models and netCDF, and the largest single-precision number.
    huge = [1e20, 1e30, 1e35, 1e36, 1e37, 1e38, 9.96921e36, 3.4028235e38, 3.402823e38, 3.4e38]
    integers = [*_both_signs([2**15 - 1, 2**31 - 1]), -(2**15), -(2**31), 2**16 - 1, 2**32 - 1]
    codes: dict[float, Limits] = {
        **dict.fromkeys(_both_signs([7, 8, 9]), _DIGIT),
        **dict.fromkeys(range(-6, 0), _NEVER),  # Except below a positive column.
        **dict.fromkeys([*_both_signs(survey), -9.9, -9.99], _SURVEY),
        **dict.fromkeys([*_both_signs(nines), -99, -99.9, -99.99, -999.25], _NINES),
        **dict.fromkeys(integers, _INTEGER_LIMIT),
        **dict.fromkeys(_both_signs(huge), _HUGE),
    }
    # In single precision, -999.9 is -999.9000244140625. But 9999999.9 is a plain ten million.
    single = {float(np.float32(code)): limits for code, limits in codes.items()}
    return {code: limits for code, limits in single.items() if _is_widened(code)} | codes


def _is_widened(code: float) -> bool:
    return len(repr(code)) > 14


_CODES = _known_codes()
_SORTED_CODES = np.array(sorted(_CODES))


def _limits(code: float, lowest: float) -> Limits:
    """A negative code is plainer to see if no other value is negative."""
    limits = _CODES[code]
    if code < 0 <= lowest and limits is _NINES:
        return _ALWAYS
    if code < 0 < lowest and limits is _NEVER:
        return _NEGATIVE_DIGIT
    if code < 0 <= lowest and limits is _DIGIT:
        return _NEGATIVE_DIGIT
    return limits


class CodeScreen:
    """Watches the blocks of a table go by. The rows' order does not change its verdict.

    For each column it keeps the range of the ordinary values, and counts the codes outside it.

    Parameters
    ----------
    names : {position in a block: name}
        The columns to watch.
    real : {position: values}
        The values that the user has said are no codes.
    fitted : {position: (lowest, highest)}
        For new rows, the ranges of the rows that a model was fitted to.
    """

    def __init__(
        self,
        names: Mapping[int, str],
        real: Mapping[int, Collection[float]],
        fitted: Mapping[int, Sequence[float]],
    ) -> None:
        self._names, self._real, self._fitted, self._rows = names, real, fitted, 0
        width = max(names, default=-1) + 1
        # No value lies outside the range of a column that is not watched.
        self._lowest, self._highest = np.full(width, -np.inf), np.full(width, np.inf)
        for position in names:
            self._lowest[position], self._highest[position] = fitted.get(
                position, (np.inf, -np.inf)
            )
        self._outside: dict[int, Counter[float]] = defaultdict(Counter)

    def add(self, block: Floats) -> None:
        """Take codes off the ends of each column, until both its ends are ordinary values."""
        self._rows += len(block)
        positions = np.arange(len(self._lowest))
        block, new = block[:, : len(positions)], set[int]()
        while len(positions) and len(block):
            lowest, highest = np.fmin.reduce(block), np.fmax.reduce(block)
            codes = np.where(self._is_code_outside(highest, positions), highest, np.nan)
            codes = np.where(self._is_code_outside(lowest, positions), lowest, codes)
            is_done = np.isnan(codes)
            done = positions[is_done]
            self._lowest[done] = np.fmin(self._lowest[done], lowest[is_done])
            self._highest[done] = np.fmax(self._highest[done], highest[is_done])

            block, positions, codes = block[:, ~is_done], positions[~is_done], codes[~is_done]
            is_code = block == codes
            counts = is_code.sum(axis=0).tolist()
            for position, code, count in zip(
                positions.tolist(), codes.tolist(), counts, strict=True
            ):
                self._outside[position][code] += count
                new.add(position)
            block = np.where(is_code, np.nan, block)
        for position in new:
            self._admit_near_codes(position, is_final=False)

    def finish(self) -> dict[str, list[float]]:
        """Each column's lowest and highest value. Raises an `InputError` if a code is far out."""
        for position in self._outside:
            self._admit_near_codes(position, is_final=False)
            self._admit_near_codes(position, is_final=True)
        if far := sorted(position for position, codes in self._outside.items() if codes):
            raise InputError(self._refusal(far))
        ranges: dict[str, list[float]] = {}
        for position, name in self._names.items():
            ends = [float(self._lowest[position]), float(self._highest[position])]
            if ends[0] <= ends[1]:
                ends += ranges.get(name, [])  # Columns in memory may share a name.
                ranges[name] = [min(ends), max(ends)]
        return ranges

    def _is_code_outside(self, values: Floats, positions: np.ndarray) -> Bools:
        outside: Bools = (values < self._lowest[positions]) | (values > self._highest[positions])
        if outside.any():
            nearest = np.searchsorted(_SORTED_CODES, values).clip(max=len(_SORTED_CODES) - 1)
            outside &= _SORTED_CODES[nearest] == values
        return outside

    def _admit_near_codes(self, position: int, is_final: bool) -> None:
        """Widen the range to each code near it, which may bring the next code near."""
        codes, real = self._outside[position], self._real.get(position, ())
        while near := [c for c in codes if c in real or self._is_near(c, position, is_final)]:
            code = min(near, key=lambda code: (abs(code), code))
            del codes[code]
            self._lowest[position] = min(self._lowest[position], code)
            self._highest[position] = max(self._highest[position], code)

    def _is_near(self, code: float, position: int, is_final: bool) -> bool:
        """Until `is_final`, only if no further rows could make it far."""
        lowest, highest = float(self._lowest[position]), float(self._highest[position])
        if lowest > highest:  # The column has nothing but codes, so its range starts at one.
            return is_final
        gap, width = max(lowest - code, code - highest), highest - lowest
        limits = _limits(code, lowest)
        if gap <= 0 or limits is _NEVER:
            return True
        if gap <= min(limits) * width:
            return True
        return is_final and self._may_be_real(code, position, gap)

    def _may_be_real(self, code: float, position: int, gap: float) -> bool:
        """The verdict on a code that is `gap` from its column, once all the rows are counted."""
        lowest, highest = float(self._lowest[position]), float(self._highest[position])
        limits, width = _limits(code, lowest), highest - lowest
        codes = self._outside[position]
        counts = [n for other, n in codes.items() if (other < lowest) == (code < lowest)]
        is_short = self._rows - codes.total() < _FEWEST_ROWS and position not in self._fitted
        if is_short or width == 0:
            # With no range to go by, only the plainest codes are refused, by their size.
            is_plain = _CODES[code] in (_NINES, _HUGE)
            return not (is_plain and abs(code) > 2 * max(abs(lowest), abs(highest)))
        if code in (7, 8, 9) and (9 not in codes or lowest > 1):
            return True  # Only a scale from 0 or 1 has such codes, and it uses 9 first.
        if max(counts) < _REPEATED:
            return gap <= limits.rare * width
        if sum(counts) < _COMMON * self._rows:
            return gap <= limits.repeated * width
        return gap <= limits.common * width

    def _refusal(self, far: list[int]) -> str:
        findings = []
        for position in far[:_COLUMNS_NAMED]:
            found = " and ".join(
                f"{_spelled(code)} in {counted(count, 'row')}"
                for code, count in sorted(self._outside[position].items())
            )
            others = "fitted and other values" if position in self._fitted else "other values"
            findings.append(
                f"column {self._names[position]!r} holds {found}, far outside its {others}, "
                f"{self._lowest[position]:g} to {self._highest[position]:g}"
            )
        if len(far) > _COLUMNS_NAMED:
            findings.append(f"{len(far):,} columns in all are like this")
        codes = sorted({code for position in far for code in self._outside[position]})
        markers = ",".join(marker for code in codes for marker in self._markers(code, far))
        real = ",".join(map(_spelled, codes))
        return (
            f"{'; '.join(findings)}. For a code that marks a missing value, give "
            f"{option('missing', markers)}; for a real value, give {option('not_missing', real)}"
        )

    def _markers(self, code: float, far: list[int]) -> list[str]:
        """The code alone, unless it could be a real value in another column."""
        if not any(self._lowest[p] <= code <= self._highest[p] for p in self._names):
            return [_spelled(code)]
        return [f"{self._names[p]}={_spelled(code)}" for p in far if code in self._outside[p]]


def _spelled(code: float) -> str:
    """As the user wrote it, even if it was stored in single precision."""
    return written(float(str(np.float32(code))) if _is_widened(code) else code)
