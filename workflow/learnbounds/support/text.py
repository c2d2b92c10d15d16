"""The one place where the bytes of a user's file become text."""

import codecs
import io
from typing import Any

import charset_normalizer

from learnbounds.support.errors import InputError

# Tables have few words to go by, so the library's own ranking can put cp1252 above sound UTF-8.
_RANKS = {"ascii": 0, "utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "latin_1": 2}
_RANKS |= {"utf_16_le": 3, "utf_16_be": 3}
_SAMPLE_BYTES = 1 << 20


def as_text(file: Any, encoding: str = "auto") -> io.TextIOWrapper:
    """The text of a binary file, with every line end as a newline. A stray byte becomes U+FFFD."""
    buffered = io.BufferedReader(file, _SAMPLE_BYTES)
    if encoding == "auto":
        end = len(sample := buffered.peek())
        while len(sample) == _SAMPLE_BYTES and not sample[end - 2 : end].isascii():
            end -= 4  # Cut the sample between two characters.
        # The default threshold takes rows of digits and signs for noise.
        found = charset_normalizer.from_bytes(sample[:end], threshold=2, cp_isolation=[*_RANKS])
        if not found:
            raise InputError("this is not a text file; save it as plain text, in UTF-8")
        encoding = min((match.encoding for match in found), key=_RANKS.__getitem__)
    name = codecs.lookup(encoding).name
    codec = "utf-8-sig" if name in ("ascii", "utf-8") else name
    return io.TextIOWrapper(buffered, codec, "replace")
