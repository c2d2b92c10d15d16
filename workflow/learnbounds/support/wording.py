"""Numbers as they read in a sentence, and names as they must stand in a CSV file."""

import math
import re

# Numbers from 0.001 up to a million are written without an exponent.
_LEAST_PLAIN_EXPONENT = -3
_FIRST_SCIENTIFIC_EXPONENT = 6
_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def power_of_ten(log10_value: float) -> str:
    """10 to this power, to three digits, even past the range of a float."""
    if _LEAST_PLAIN_EXPONENT <= log10_value < _FIRST_SCIENTIFIC_EXPONENT:
        rounded = float(f"{10**log10_value:.3g}")
        return f"{rounded:,g}"
    exponent = math.floor(log10_value)
    mantissa = round(10 ** (log10_value - exponent), 2)
    if mantissa == 10:
        return f"1.00e{exponent + 1}"
    return f"{mantissa:.2f}e{exponent}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 cell" or "1,200 cells"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet will not run as a formula. A signed number is left alone.

    >>> [spreadsheet_text(name) for name in ("=cmd|y", "@x", "+a", "-b", "\\tc", "-1", "a=b")]
    ["'=cmd|y", "'@x", "'+a", "'-b", "'\\tc", '-1', 'a=b']
    """
    is_formula = _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
