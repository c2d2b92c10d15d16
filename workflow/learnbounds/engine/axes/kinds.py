"""Values as users write them: one value, a list, or a range."""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.support.files import matching, natural_key

MAX_AXIS_LENGTH = 10**6
# What a cube has for None on an axis of texts.
NONE_TEXT = "None"
# Beside None a cube holds whole numbers as floats, which are exact only below this.
_EXACT_FLOATS = 2**53
_RANGE_KEYS = ("start", "stop", "step", "num", "scale")
_TRUTHS = {"true": True, "yes": True, "false": False, "no": False}


class Kind:
    """What a key may hold, which `str` puts in words. It also annotates a pydantic field."""

    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> Any:
        from pydantic_core import core_schema

        return core_schema.no_info_plain_validator_function(self.one)

    def one(self, value: Any) -> Any:
        raise NotImplementedError

    def written(self, value: Any) -> list[Any]:
        """The values in the order written, with ranges expanded."""
        self.declared_length(value)
        return [each for item in _items(value) for each in self._values(item)]

    def declared_length(self, value: Any) -> int:
        """How many values are written, counted without building any range."""
        length = sum(map(self._length, _items(value)))
        if length == 0:
            raise ValueError("the axis is empty; give at least one value")
        _check_length(length)
        return length

    def order(self, values: Any) -> Any:
        """The indices that put an array of values in the order of a dimension."""
        return np.argsort(values)

    def _values(self, item: Any) -> list[Any]:
        return [self.one(item)]

    def _length(self, item: Any) -> int:
        return 1


@dataclass(frozen=True)
class Text(Kind):
    """One of `choices`, or any text if there are none."""

    choices: tuple[str, ...] = ()

    def __str__(self) -> str:
        *others, last = [*map(repr, self.choices)] or ["a line of text"]
        return f"{', '.join(others)} or {last}" if others else last

    def one(self, value: Any) -> str:
        if self.choices and value not in self.choices:
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        if not isinstance(value, str) or not value.isprintable() or not 0 < len(value) <= 200:
            raise ValueError(
                f"{_shown(value)} is not allowed; give a line of text of 1 to 200 characters, in "
                "quotes if it looks like a number"
            )
        return str(value)


class Paths(Text):
    """Files or folders, in natural order. A value is the path as written."""

    def __str__(self) -> str:
        return 'a path, or a glob like "*.pt"'

    def one(self, value: Any) -> str:
        name = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(name, str) or not name or not name.isprintable():
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        return name

    def order(self, values: Any) -> Any:
        return sorted(range(len(values)), key=lambda index: natural_key(values[index]))

    def found(self, patterns: Iterable[str | None], folder: Path) -> list[str | None]:
        """The paths that they name, with each glob written out."""
        names: list[str | None] = []
        for pattern in patterns:
            if not (paths := [None] if pattern is None else matching(pattern, folder)):
                raise ValueError(f"no file matches {pattern!r}; give a path relative to {folder}")
            names += paths
        return names


@dataclass(frozen=True)
class Boolean(Kind):
    def __str__(self) -> str:
        return "true or false"

    def one(self, value: Any) -> bool:
        truth = _TRUTHS.get(str(value).lower())
        if truth is None:
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        return truth


@dataclass(frozen=True)
class Number(Kind):
    """A finite number from `low` to `high`."""

    low: float
    high: float
    whole: bool = False

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        return f"{kind} from {_limit(self.low)} to {_limit(self.high)}"

    @property
    def gives_int(self) -> bool:
        """Whole numbers past int64, such as n_samples, stay floats."""
        return self.whole and self.high < 2**63

    def one(self, value: Any) -> float:
        number = as_number(value)
        if self.high >= 2**63 and isinstance(number, int) and abs(number) < 10**308:
            number = float(number)
        if number is None or not self.low <= number <= self.high or (self.whole and number % 1):
            raise ValueError(f"{_shown(value)} is not allowed; give {self}")
        return int(number) if self.gives_int else float(number) + 0.0

    def _values(self, item: Any) -> list[Any]:
        return self._expand(item) if isinstance(item, Mapping) else [self.one(item)]

    def _length(self, item: Any) -> int:
        return self._range(item)[2] if isinstance(item, Mapping) else 1

    def _range(self, spec: Mapping[str, Any]) -> tuple[float, float, int, float | None]:
        """Start, stop, count, and the step unless the range is given by `num`."""
        for key in spec:
            if key not in _RANGE_KEYS:
                raise ValueError(unknown_key(key, _RANGE_KEYS))
        if "start" not in spec or "stop" not in spec:
            raise ValueError("a range needs both ends; write it like {start: 1, stop: 8}")
        start, stop = _part(self, spec, "start"), _part(self, spec, "stop")
        if start > stop:
            raise ValueError(
                f"the axis is empty: start {start:g} is above stop {stop:g}; swap them"
            )
        scale = spec.get("scale", "linear")
        if scale not in ("linear", "log"):
            raise ValueError(f"scale: {scale!r} is not allowed; give linear or log")
        if "num" in spec:
            if "step" in spec:
                raise ValueError("a range has both step and num; keep one")
            if scale == "log" and start <= 0:
                raise ValueError(
                    "a log range must start above 0; start it at 1 and list 0 beside it"
                )
            fewest = 1 if start == stop else 2
            return start, stop, int(_part(Number(fewest, MAX_AXIS_LENGTH, True), spec, "num")), None
        if scale == "log":
            raise ValueError("a log range needs num, the number of values")
        if "step" not in spec and not self.whole:
            raise ValueError("a range of real numbers needs step or num; add one")
        steps = Number(1 if self.whole else max(self.low, 1e-300), self.high, self.whole)
        step = _part(steps, spec, "step") if "step" in spec else 1
        return start, stop, int((_decimal(stop) - _decimal(start)) / _decimal(step)) + 1, step

    def _expand(self, spec: Mapping[str, Any]) -> list[float]:
        start, stop, count, step = self._range(spec)
        if step is not None:
            first, stride = _decimal(start), _decimal(step)
            return [type(start)(first + index * stride) for index in range(count)]
        space = np.geomspace if spec.get("scale") == "log" else np.linspace
        # Twelve digits: 1e6 comes out whole, and a longer range repeats a shorter one's values.
        inner = (float(f"{value:.12g}") for value in space(start, stop, count)[1:-1].tolist())
        rounded = (type(start)(round(value)) if self.whole else value for value in inner)
        return [start, *(min(max(value, start), stop) for value in rounded), stop]


@dataclass(frozen=True)
class OrNone(Kind):
    """None, which comes last, or a value of `kind`."""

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
        if any(isinstance(each, int) and abs(each) >= _EXACT_FLOATS for each in values):
            raise ValueError(
                "beside null, a whole number must be below 2**53; give smaller ones, or make two "
                "sweeps"
            )
        return values

    def declared_length(self, value: Any) -> int:
        return super().declared_length([None] if value is None else value)

    def order(self, values: Any) -> Any:
        known = np.array([value is not None for value in values])
        places = np.flatnonzero(known)
        return [*places[self.kind.order(values[known])], *np.flatnonzero(~known)]

    def _values(self, item: Any) -> list[Any]:
        return self.kind._values(item) if isinstance(item, Mapping) else [self.one(item)]

    def _length(self, item: Any) -> int:
        return self.kind._length(item)


SEED = Number(0, 2**63 - 1, whole=True)


def is_many(value: Any) -> bool:
    """Whether `value` is written as a list or a range, however short."""
    many = isinstance(value, list | tuple | set | frozenset | range | Mapping)
    return many or (hasattr(value, "__array__") and np.ndim(value) > 0)


def _items(value: Any) -> list[Any]:
    if hasattr(value, "__array__"):
        _check_length(np.size(value))
        value = np.asarray(value).tolist()
    if isinstance(value, range):
        _check_length(len(value[: MAX_AXIS_LENGTH + 1]))
    if isinstance(value, list | tuple | set | frozenset | range):
        return list(value)
    return [] if value is None else [value]


def _check_length(length: int) -> None:
    if length > MAX_AXIS_LENGTH:
        raise ValueError(
            f"the axis is past the limit of {MAX_AXIS_LENGTH:,} values; give fewer, for example "
            "with {start: 1, stop: 1e6, num: 25, scale: log}"
        )


def _part(kind: Number, spec: Mapping[str, Any], key: str) -> float:
    try:
        return kind.one(spec[key])
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def as_number(value: Any) -> float | None:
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


def _decimal(value: float) -> Decimal:
    return Decimal(repr(value))


def _shown(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None:
        return "an empty value"
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)


def _limit(value: float) -> str:
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"
