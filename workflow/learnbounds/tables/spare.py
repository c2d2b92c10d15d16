"""The columns that a user did not choose, read only to tell which rows have the same value.

No cell of such a column is ever at fault.
"""

import math
import re
import zlib
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from learnbounds.support.arrays import Floats

Item = TypeVar("Item")

#: The keys of text start here, above those of numbers.
FIRST_TEXT_KEY = 2.0**52
# Names of people and places stand at either end of a wide table, not among its measurements.
_READ_AT_EACH_END = 100
# Longer numbers are names, whose last digits a float would lose.
_NUMBER = re.compile(r"[+-]?(\d{1,15}([.,]\d*)?|[.,]\d+)(e[+-]?\d\d?)?", re.ASCII)


def spare_among(unused: Sequence[Item]) -> list[Item]:
    """Those of the unused columns that are worth reading."""
    if len(unused) <= 2 * _READ_AT_EACH_END:
        return list(unused)
    return [*unused[:_READ_AT_EACH_END], *unused[-_READ_AT_EACH_END:]]


def keys_of(cells: Any, written: Callable[[Any], str], gaps: Container[str]) -> Floats:
    """A number is its own key, and text has a hash in any case. One of the `gaps` is NaN."""
    if isinstance(cells, np.ndarray):
        return np.where(np.isfinite(cells), cells, np.nan)
    places: Any
    if isinstance(cells, pa.Array):
        encoded = cells.dictionary_encode()
        texts, places = encoded.dictionary.to_pylist(), np.from_dlpack(encoded.indices)
    else:
        seen: dict[str, int] = {}
        places = np.array([seen.setdefault(written(cell), len(seen)) for cell in cells], dtype=int)
        texts = list(seen)
    return np.array([_key(text.strip().casefold(), gaps) for text in texts])[places]


def _key(text: str, gaps: Container[str]) -> float:
    if text in gaps:
        return math.nan
    if text[0] in "0123456789+-.," and _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return FIRST_TEXT_KEY + zlib.crc32(text.encode("utf-8", "replace"))
