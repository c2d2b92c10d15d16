"""Reads the spare columns of a table, which are those that the user did not choose.

Such a column may name people or sites, and so show which rows belong together. All that matters
is which rows have the same value, so each cell becomes a numeric key, and no cell is ever refused.
"""

import math
import re
import zlib
from collections.abc import Container, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from learnbounds.support.arrays import Floats
from learnbounds.tables.cells import Cells, written

Item = TypeVar("Item")

#: The keys of text start here, above those of numbers.
FIRST_TEXT_KEY = 2.0**52
# Names of people and places stand at either end of a wide table, not among its measurements.
_READ_AT_EACH_END = 100
# A number of over 15 digits is treated as text, because a float would lose its last digits.
_NUMBER = re.compile(r"[+-]?(\d{1,15}([.,]\d*)?|[.,]\d+)(e[+-]?\d\d?)?", re.ASCII)


def spare_among(unused: Sequence[Item]) -> list[Item]:
    """Those of the unused columns that are worth reading."""
    if len(unused) <= 2 * _READ_AT_EACH_END:
        return list(unused)
    return [*unused[:_READ_AT_EACH_END], *unused[-_READ_AT_EACH_END:]]


def keys_of(cells: Cells, missing_texts: Container[str]) -> Floats:
    """Each cell's key: a number's value, a hash of text that ignores case, or NaN if missing."""
    if isinstance(cells, np.ndarray):
        return np.where(np.isfinite(cells), cells, np.nan)
    places: Any
    if isinstance(cells, pa.Array):
        encoded = cells.dictionary_encode()
        texts = encoded.dictionary.to_pylist()
        places = np.from_dlpack(encoded.indices)
    else:
        seen: dict[str, int] = {}
        places = np.array([seen.setdefault(written(cell), len(seen)) for cell in cells], dtype=int)
        texts = list(seen)
    return np.array([_key(text.strip().casefold(), missing_texts) for text in texts])[places]


def _key(text: str, missing_texts: Container[str]) -> float:
    if text in missing_texts:
        return math.nan
    if text[0] in "0123456789+-.," and _NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    return FIRST_TEXT_KEY + zlib.crc32(text.encode("utf-8", "replace"))
