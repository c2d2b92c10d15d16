"""Writes numbers and users' names as they should read in a finding or a caption."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context
from typing import Any, NamedTuple

import numpy as np

_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
# An error that is a smaller share of its value is only rounding, and is not shown.
_NEGLIGIBLE_ERROR = 1e-14
# Numbers with these exponents are written out, as Python's format "g" does it.
_PLAIN_EXPONENTS = range(-4, 6)
# The same for a number that is shown with its error.
_PLAIN_EXPONENTS_WITH_ERROR = range(-3, 6)
# The digits that a number needs to be written out at the largest of those exponents.
_PLAIN_DIGITS = 6
# Smaller powers of ten lose precision as floats, so a value is never divided by them.
_SMALLEST_EXPONENT = -307
# Below this exponent, a power of ten is well within the range of a float.
_SAFE_EXPONENT = 300


class RoundedNumber(NamedTuple):
    """The digits of a value and of its error, and the power of ten that multiplies both."""

    value: str
    error: str
    power: int


def as_written(text: object) -> str:
    """Escape a user's name or value, so that a finding or a caption does not read it as LaTeX."""
    return str(text).replace("$", r"\$")


def rounded(value: float, error: float, digits: int) -> RoundedNumber:
    """Round a finite value and its error to the second digit of the error.

    If there is no error to show, the value keeps `digits` digits and the error's text is empty.
    """
    if not 0 < error < math.inf or error < _NEGLIGIBLE_ERROR * abs(value):
        return _rounded_to_digits(value, digits)
    power = math.floor(math.log10(max(abs(value), error)))
    power = 0 if power in _PLAIN_EXPONENTS_WITH_ERROR else max(power, _SMALLEST_EXPONENT)
    value /= 10.0**power
    error /= 10.0**power
    places = max(1 - math.floor(math.log10(error)), 0)
    return RoundedNumber(f"{value:z.{places}f}", f"{error:.{places}f}", power)


def quoted(value: Any, error: Any = math.nan, digits: int = 3) -> str:
    """Write a number, or an array of one number, with its standard error if it has one.

    >>> quoted(13.9712, 0.0213), quoted(-2.5e-9), quoted(12345.6)
    ('13.971 ± 0.021', '−2.5 × 10⁻⁹', '12300')
    """
    value = float(value)
    if math.isnan(value):
        return "NaN"
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    number = rounded(value, float(error), digits)
    text = number.value
    if number.error:
        text = f"{number.value} ± {number.error}"
        if number.power:
            text = f"({text})"
    return _times_power_of_ten(text, number.power).replace("-", "−")


def quoted_power(log10_value: Any, digits: int = 3) -> str:
    """Write 10 to this power, even past the range of a float.

    >>> quoted_power(2), quoted_power(400.5)
    ('100', '3.16 × 10⁴⁰⁰')
    """
    log = float(log10_value)
    if not math.isfinite(log) or abs(log) < _SAFE_EXPONENT:
        return quoted(10**log, digits=digits)
    mantissa, carry = _scientific(10 ** (log % 1), digits)  # 9.999 rounds up to the next power.
    return _times_power_of_ten(f"{mantissa:g}", math.floor(log) + carry)


def at_most(value: Any) -> str:
    """Write a largest difference, rounded up to two digits so that "within" it stays true.

    >>> at_most(0.1312), at_most(0.25)
    ('0.14', '0.25')
    """
    return quoted(Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(float(value))))


def span(values: Any, quote: Callable[[Any], str] = quoted) -> str:
    """Write the least and the greatest value of a DataArray, such as "1 to 2"."""
    return _from_to(quote(values.min()), quote(values.max()))


def measured_span(values: Any, errors: Any) -> str:
    """Write the same as `span`, with the standard error of each end."""
    errors = errors.broadcast_like(values).transpose(*values.dims).to_numpy().ravel()
    values = values.to_numpy().ravel()
    least, greatest = np.nanargmin(values), np.nanargmax(values)
    return _from_to(
        quoted(values[least], errors[least]), quoted(values[greatest], errors[greatest])
    )


def _from_to(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def _rounded_to_digits(value: float, digits: int) -> RoundedNumber:
    mantissa, exponent = _scientific(value, digits)
    if exponent not in _PLAIN_EXPONENTS:
        return RoundedNumber(f"{mantissa:.{digits}g}", "", exponent)
    shortened = float(f"{value:.{digits}g}")
    return RoundedNumber(f"{shortened:z.{max(digits, _PLAIN_DIGITS)}g}", "", 0)


def _scientific(value: float, digits: int) -> tuple[float, int]:
    """The mantissa and the exponent of a value that is rounded to so many digits."""
    mantissa, exponent = f"{value:.{digits - 1}e}".split("e")
    return float(mantissa), int(exponent)


def _times_power_of_ten(text: str, power: int) -> str:
    if power == 0:
        return text
    factor = f"10{str(power).translate(_SUPERSCRIPTS)}"
    return factor if text == "1" else f"{text} × {factor}"
