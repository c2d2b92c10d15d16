"""What a study, or a choice of model, says in its section of the report."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context
from typing import Any

import numpy as np

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def as_written(text: object) -> str:
    """A user's name or value, for a finding or a caption that must not read it as mathematics."""
    return str(text).replace("$", r"\$")


def rounded(value: float, error: float, digits: int) -> tuple[str, str, int]:
    """The digits of a finite value and of its error, and the power of ten that multiplies both.

    They end at the error's second digit. With no error, that is "" and the value has `digits`.
    """
    if not 0 < error < math.inf or error < 1e-14 * abs(value):
        mantissa, _, exponent = f"{value:.{digits - 1}e}".partition("e")
        if -4 <= int(exponent) < 6:
            return f"{float(f'{value:.{digits}g}'):z.{max(digits, 6)}g}", "", 0
        return f"{float(mantissa):.{digits}g}", "", int(exponent)
    power = math.floor(math.log10(max(abs(value), error)))
    power = 0 if -4 < power < 6 else max(power, -307)
    value, error = value / 10.0**power, error / 10.0**power
    places = max(1 - math.floor(math.log10(error)), 0)
    return f"{value:z.{places}f}", f"{error:.{places}f}", power


def quoted(value: Any, error: Any = math.nan, digits: int = 3) -> str:
    """A number, or an array of one, as it reads in a finding.

    >>> quoted(13.9712, 0.0213), quoted(-2.5e-9), quoted(12345.6)
    ('13.971 ± 0.021', '−2.5 × 10⁻⁹', '12300')
    """
    if not math.isfinite(value := float(value)):
        return "NaN" if math.isnan(value) else "−" * (value < 0) + "∞"
    number, spread, power = rounded(value, float(error), digits)
    text = f"{number} ± {spread}" if spread else number
    return _times_ten(f"({text})" if spread and power else text, power).replace("-", "−")


def quoted_power(log10_value: Any, digits: int = 3) -> str:
    """10 to this power, even past the range of a float.

    >>> quoted_power(2), quoted_power(400.5)
    ('100', '3.16 × 10⁴⁰⁰')
    """
    if not math.isfinite(log := float(log10_value)) or abs(log) < 300:
        return quoted(10**log, digits=digits)
    mantissa, _, carry = f"{10 ** (log % 1):.{digits - 1}e}".partition("e")
    return _times_ten(f"{float(mantissa):g}", math.floor(log) + int(carry))


def at_most(value: Any) -> str:
    """A largest difference, rounded up to two digits so that "within" it stays true.

    >>> at_most(0.1312), at_most(0.25)
    ('0.14', '0.25')
    """
    return quoted(Context(2, ROUND_CEILING).create_decimal(repr(float(value))))


def span(values: Any, quote: Callable[[Any], str] = quoted) -> str:
    """The ends of a DataArray, such as "1 to 2", or its only value."""
    return " to ".join(dict.fromkeys(map(quote, (values.min(), values.max()))))


def measured_span(values: Any, errors: Any) -> str:
    """`span`, with each end's standard error."""
    errors = errors.broadcast_like(values).transpose(*values.dims).to_numpy().ravel()
    flat = values.to_numpy().ravel()
    ends = (np.nanargmin(flat), np.nanargmax(flat))
    return " to ".join(dict.fromkeys(quoted(flat[end], errors[end]) for end in ends))


def _times_ten(text: str, power: int) -> str:
    ten = f"10{str(power).translate(_SUPERSCRIPTS)}"
    return text if not power else ten if text == "1" else f"{text} × {ten}"
