"""The kinds of value that a key can hold, and how each reads what a user has written.

A user writes an axis as one value, a range such as `{start: 1, stop: 8}`, or a list of values and
ranges. Each entry of that list is called an item here. A value that is not allowed raises a
`ValueError`, to which the caller adds the name of the key.
"""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.support.files import matching, natural_key

MAX_AXIS_LENGTH = 10**6
MAX_TEXT_LENGTH = 200
# What a cube has for None on an axis of texts.
NONE_TEXT = "None"
# Computed values are rounded to this many digits. Then 1e6 comes out whole, 0.1 * 3 is 0.3, and a
# longer range repeats the values of a shorter one, whose stored cells can be reused.
KEPT_DIGITS = 12

# Beside None a cube holds whole numbers as floats, which are exact only below this.
_EXACT_FLOAT_LIMIT = 2**53
_INT64_LIMIT = 2**63
# A much larger whole number cannot be converted to a float.
_FLOAT_LIMIT = 10**308
# A step must be positive, and this stands for "above zero".
_SMALLEST_STEP = 1e-300
_RANGE_KEYS = ("start", "stop", "step", "num", "scale")
_BOOLEAN_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_LIST_TYPES = (list, tuple, set, frozenset, range)


class Kind:
    """What a key may hold. `str(kind)` says so in words, such as "true or false".

    A kind also validates a pydantic field, as in `Annotated[bool, Boolean()]`.
    """

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(self.one)

    def one(self, value: Any) -> Any:
        """Check a single value, and return it as a plain Python object."""
        raise NotImplementedError

    def written(self, value: Any) -> list[Any]:
        """Check a whole axis, and return its values in the order written, with ranges expanded."""
        self.declared_length(value)
        return [each for item in _items(value) for each in self.item_values(item)]

    def declared_length(self, value: Any) -> int:
        """Count the values of an axis without building any range, and refuse none or too many."""
        length = sum(self.item_length(item) for item in _items(value))
        if length == 0:
            raise ValueError("the axis is empty; give at least one value")
        _check_length(length)
        return length

    def order(self, values: Any) -> Any:
        """The indices that sort an array of values as a dimension of the cube has them."""
        return np.argsort(values)

    def item_values(self, item: Any) -> list[Any]:
        return [self.one(item)]

    def item_length(self, item: Any) -> int:
        return 1


@dataclass(frozen=True)
class Text(Kind):
    """One of `choices`, or any line of text if there are no choices."""

    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        if not self.choices:
            return "a line of text"
        *others, last = map(repr, self.choices)
        return f"{', '.join(others)} or {last}" if others else last

    def one(self, value: Any) -> str:
        if self.choices and value not in self.choices:
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        if not _is_line(value) or len(value) > MAX_TEXT_LENGTH:
            raise ValueError(
                f"{_shown(value)} is not allowed; give a line of text of 1 to {MAX_TEXT_LENGTH} "
                "characters, in quotes if it looks like a number"
            )
        return str(value)


class Paths(Text):
    """Files or folders as they are written, in natural order (step_2 before step_10)."""

    def __str__(self) -> str:
        return 'a path, or a glob like "*.pt"'

    def one(self, value: Any) -> str:
        name = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not _is_line(name):
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        return name

    def order(self, values: Any) -> Any:
        return sorted(range(len(values)), key=lambda index: natural_key(values[index]))

    def expand_globs(self, patterns: Iterable[str | None], folder: Path) -> list[str | None]:
        """Replace each pattern by the paths in `folder` that it matches. None stays as it is."""
        names: list[str | None] = []
        for pattern in patterns:
            if pattern is None:
                names.append(None)
            elif paths := matching(pattern, folder):
                names += paths
            else:
                raise ValueError(f"no file matches {pattern!r}; give a path relative to {folder}")
        return names


@dataclass(frozen=True)
class Boolean(Kind):
    def __str__(self) -> str:
        return "true or false"

    def one(self, value: Any) -> bool:
        word = str(value).lower()
        if word not in _BOOLEAN_WORDS:
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        return _BOOLEAN_WORDS[word]


class _NumberRange(NamedTuple):
    """A range that has been checked. `step` is None if it was given by its number of values."""

    start: float
    stop: float
    length: int
    step: float | None = None
    is_log: bool = False


@dataclass(frozen=True)
class Number(Kind):
    """A finite number from `low` to `high`. An axis of numbers may be written with ranges."""

    low: float
    high: float
    whole: bool = False

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        return f"{kind} from {_shown_limit(self.low)} to {_shown_limit(self.high)}"

    @property
    def gives_int(self) -> bool:
        """Whether values are ints. Whole numbers that may pass int64 are floats."""
        return self.whole and self.high < _INT64_LIMIT

    def one(self, value: Any) -> float:
        number = as_number(value)
        if self.high >= _INT64_LIMIT and isinstance(number, int) and abs(number) < _FLOAT_LIMIT:
            number = float(number)  # It is kept as a float, so it is checked as one.
        if number is None or not self._allows(number):
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        if self.gives_int:
            return int(number)
        return float(number) + 0.0  # Adding zero turns -0.0 into 0.0, which is the same cell.

    def item_values(self, item: Any) -> list[Any]:
        if isinstance(item, Mapping):
            return self._range_values(self._read_range(item))
        return [self.one(item)]

    def item_length(self, item: Any) -> int:
        return self._read_range(item).length if isinstance(item, Mapping) else 1

    def _allows(self, number: float) -> bool:
        if not self.low <= number <= self.high:
            return False
        return not self.whole or number % 1 == 0

    def _read_range(self, written: Mapping[str, Any]) -> _NumberRange:
        for key in written:
            if key not in _RANGE_KEYS:
                raise ValueError(unknown_key(key, _RANGE_KEYS))
        if "start" not in written or "stop" not in written:
            raise ValueError("a range needs both ends; write it like {start: 1, stop: 8}")
        start = _range_entry(self, written, "start")
        stop = _range_entry(self, written, "stop")
        if start > stop:
            raise ValueError(
                f"the axis is empty: start {start:g} is above stop {stop:g}; swap them"
            )
        scale = written.get("scale", "linear")
        if scale not in ("linear", "log"):
            raise ValueError(f"scale: {scale!r} is not allowed; give linear or log")
        if "num" in written:
            return _range_with_num(written, start, stop, is_log=scale == "log")
        if scale == "log":
            raise ValueError("a log range needs num, the number of values")
        step = self._read_step(written)
        whole_steps = int((_decimal(stop) - _decimal(start)) / _decimal(step))
        return _NumberRange(start, stop, whole_steps + 1, step)

    def _read_step(self, written: Mapping[str, Any]) -> float:
        if "step" in written:
            smallest = 1 if self.whole else max(self.low, _SMALLEST_STEP)
            return _range_entry(Number(smallest, self.high, self.whole), written, "step")
        if self.whole:
            return 1
        raise ValueError("a range of real numbers needs step or num; add one")

    def _range_values(self, numbers: _NumberRange) -> list[float]:
        start, stop = numbers.start, numbers.stop
        number_type = int if self.gives_int else float
        if numbers.step is not None:
            first, step = _decimal(start), _decimal(numbers.step)
            return [number_type(first + index * step) for index in range(numbers.length)]
        space = np.geomspace if numbers.is_log else np.linspace
        inner = [to_kept_digits(v) for v in space(start, stop, numbers.length)[1:-1].tolist()]
        if self.whole:
            inner = [number_type(round(value)) for value in inner]
        # Rounding must not carry a value past either end.
        return [start, *(min(max(value, start), stop) for value in inner), stop]


@dataclass(frozen=True)
class OrNone(Kind):
    """A value of `kind`, or None, which is sorted last."""

    kind: Kind

    def __str__(self) -> str:
        return f"{self.kind}, or None"

    def one(self, value: Any) -> Any:
        if value is None:
            return None
        try:
            return self.kind.one(value)
        except ValueError as error:
            raise ValueError(f"{error}; null is allowed too") from None

    def written(self, value: Any) -> list[Any]:
        values = super().written([None] if value is None else value)
        if None not in values:
            return values
        if NONE_TEXT in values:
            raise ValueError(
                f"a cube shows null as the text {NONE_TEXT!r}, so they cannot share an axis; "
                "rename the text"
            )
        if any(isinstance(each, int) and abs(each) >= _EXACT_FLOAT_LIMIT for each in values):
            raise ValueError(
                "beside null, a whole number must be below 2**53; give smaller ones, or make two "
                "sweeps"
            )
        return values

    def declared_length(self, value: Any) -> int:
        return super().declared_length([None] if value is None else value)

    def order(self, values: Any) -> Any:
        has_value = np.array([value is not None for value in values])
        sorted_values = np.flatnonzero(has_value)[self.kind.order(values[has_value])]
        return [*sorted_values, *np.flatnonzero(~has_value)]

    def item_values(self, item: Any) -> list[Any]:
        return self.kind.item_values(item) if isinstance(item, Mapping) else [self.one(item)]

    def item_length(self, item: Any) -> int:
        return self.kind.item_length(item)


SEED = Number(0, _INT64_LIMIT - 1, whole=True)


def is_many(value: Any) -> bool:
    """Whether `value` is written as a list, a range or an array, however short."""
    if isinstance(value, (*_LIST_TYPES, Mapping)):
        return True
    return hasattr(value, "__array__") and np.ndim(value) > 0


def as_number(value: Any) -> float | None:
    """`value` as an int or a finite float, or None if it is neither. Text such as "1e3" counts."""
    if isinstance(value, str):
        try:
            value = int(value) if value.strip().isdecimal() else float(Decimal(value))
        except (InvalidOperation, ValueError):
            return None
    if isinstance(value, bool) or not isinstance(value, Real):
        return None
    if isinstance(value, Integral):
        return int(value)
    return float(value) if math.isfinite(value) else None


def to_kept_digits(value: float) -> float:
    return float(f"{value:.{KEPT_DIGITS}g}")


def _items(value: Any) -> list[Any]:
    """The entries of an axis. Arrays and Python's ranges are measured before they are listed."""
    if hasattr(value, "__array__"):
        _check_length(np.size(value))
        value = np.asarray(value).tolist()
    if isinstance(value, range):
        _check_length(len(value[: MAX_AXIS_LENGTH + 1]))  # `len` of a huge range overflows.
    if isinstance(value, _LIST_TYPES):
        return list(value)
    return [] if value is None else [value]


def _check_length(length: int) -> None:
    if length > MAX_AXIS_LENGTH:
        raise ValueError(
            f"the axis is past the limit of {MAX_AXIS_LENGTH:,} values; give fewer, for example "
            "with {start: 1, stop: 1e6, num: 25, scale: log}"
        )


def _range_with_num(
    written: Mapping[str, Any], start: float, stop: float, is_log: bool
) -> _NumberRange:
    if "step" in written:
        raise ValueError("a range has both step and num; keep one")
    if is_log and start <= 0:
        raise ValueError("a log range must start above 0; start it at 1 and list 0 beside it")
    fewest = 1 if start == stop else 2
    length = _range_entry(Number(fewest, MAX_AXIS_LENGTH, whole=True), written, "num")
    return _NumberRange(start, stop, int(length), is_log=is_log)


def _range_entry(kind: Number, written: Mapping[str, Any], key: str) -> float:
    try:
        return kind.one(written[key])
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def _decimal(value: float) -> Decimal:
    """The number as it was typed, so that steps of 0.1 add up without rounding error."""
    return Decimal(repr(value))


def _is_line(value: Any) -> bool:
    return isinstance(value, str) and value != "" and value.isprintable()


def _shown(value: Any) -> str:
    """A refused value, written as a config would have it and shortened if it is long."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return "an empty value"
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)


def _shown_limit(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"
