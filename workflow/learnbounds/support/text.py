"""The one place where the bytes of a user's file become text."""

import codecs
import io
import json
import logging
from typing import Any

# The encoding is found from this much of the file, so that a large table can be streamed.
_SAMPLE_BYTES = 1 << 20
# Every encoding that is tried has code units of 1, 2 or 4 bytes.
_LONGEST_CODE_UNIT = 4
# These codecs fail without the byte-order mark, which is skipped. Those for one byte order do not.
_NEED_A_MARK = ["utf-16", "utf-32"]

# Beautiful Soup logs a warning for an empty file, which the caller reports in its own words.
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())


def as_text(file: Any, encoding: str = "auto") -> io.TextIOWrapper:
    """Open a binary file as text, in which every line ends with a newline.

    With "auto", the encoding is the first of these that fits the first mebibyte: the one that a
    byte-order mark names, UTF-8, Windows-1252, and Latin-1. UTF-16 and UTF-32 are also recognised
    without a mark if the first character is in Latin-1. A later byte that does not fit the
    encoding becomes U+FFFD.
    """
    buffered = io.BufferedReader(file, _SAMPLE_BYTES)
    if encoding == "auto":
        from bs4 import UnicodeDammit

        sample = _whole_characters(buffered.peek())
        # Latin-1 fits any bytes, so the library never goes on to ask whichever statistical
        # detector happens to be installed.
        candidates = [json.detect_encoding(sample), "cp1252", "latin-1"]
        found = UnicodeDammit(sample, user_encodings=candidates, exclude_encodings=_NEED_A_MARK)
        buffered.read(len(sample) - len(found.markup))  # Skip any byte-order mark.
        encoding = str(found.original_encoding)
    name = codecs.lookup(encoding).name
    codec = "utf-8-sig" if name in ("ascii", "utf-8") else name
    return io.TextIOWrapper(buffered, codec, "replace")


def _whole_characters(sample: bytes) -> bytes:
    """Shorten the start of a longer file so that it does not end in the middle of a character."""
    end = len(sample)
    if end == _SAMPLE_BYTES:
        while not sample[end - 2 : end].isascii():
            end -= _LONGEST_CODE_UNIT
    return sample[:end]
