"""Numbers as they read in a sentence, and names as they must stand in a CSV file."""

import math
import re

_FORMULA_START = re.compile(r"[\t\r]|\s*[=+\-@]")
_SIGNED_NUMBER = re.compile(r"[+-](\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)


def power_of_ten(log10_value: float) -> str:
    """10 to this power, to three digits, even past the range of a float."""
    if -3 <= log10_value < 6:
        return f"{float(f'{10**log10_value:.3g}'):,g}"
    exponent = math.floor(log10_value)
    mantissa = round(10 ** (log10_value - exponent), 2)
    return f"1.00e{exponent + 1}" if mantissa == 10 else f"{mantissa:.2f}e{exponent}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def spreadsheet_text(text: str) -> str:
    """A CSV cell that a spreadsheet will not run as a formula. A signed number is left alone.

    >>> [spreadsheet_text(name) for name in ("=cmd|y", "@x", "+a", "-b", "\\tc", "-1", "a=b")]
    ["'=cmd|y", "'@x", "'+a", "'-b", "'\\tc", '-1', 'a=b']
    """
    is_formula = _FORMULA_START.match(text) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text
