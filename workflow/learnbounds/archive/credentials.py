"""Finds credentials in text with detect-secrets. No finding holds the credential itself.

Only the detectors' patterns are used. Nothing is sent to a service to see whether a key works.

The scan knows the keys of common services by their form, passwords in addresses, private keys, and
text that is assigned to a name such as `password`, `secret` or `api_key`. It does not go by how
random a text looks. So digests and revisions pass, and so does a password under an innocent name.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class
from detect_secrets.filters.heuristic import is_templated_secret
from detect_secrets.plugins.base import RegexBasedDetector
from detect_secrets.plugins.keyword import KeywordDetector

ALLOWING_COMMENT = "# pragma: allowlist secret"
# The keyword patterns take quadratic time, so a longer line is scanned in overlapping pieces.
_PIECE_CHARACTERS = 1000
# To people who study language models a token is a word, unless it is long and has a digit.
_TOKEN = re.compile("token", re.IGNORECASE)
_ACCESS_TOKEN = re.compile(r"(?=.*\d)(?=.*[A-Za-z0-9]{12})[\w.+=:-]{20,}")
# The keyword detector passes over any line with this word, which much real code has.
_EXAMPLE = re.compile("example", re.IGNORECASE)
# The name of an environment variable, a path or a template only says where a credential is.
_REFERENCE = re.compile(r"[A-Z]+(_[A-Z0-9]+)+|(~|\.{0,2})/.*|.*\{\w*\}.*|\$\w+|\W*")
# The keyword detector knows plain assignments, so these forms are first made into one.
_ANNOTATED = re.compile(r"(\w+): *[\w.|\[\] ]+=(?= *[\"'])")
_DEFAULT_VALUE = re.compile(r"(?:getenv|get|setdefault)\([\"'](\w+)[\"'], *(?:default=)?(?=[\"'])")


class _OtherKeys(RegexBasedDetector):
    """Detects keys of Hugging Face, OpenAI, Anthropic, GitHub, GitLab, Google, and private keys."""

    secret_type = "Access Key"  # pragma: allowlist secret
    denylist = (
        re.compile(r"\bhf_[A-Za-z0-9]{34}"),
        re.compile(r"\bsk-(?=[\w-]*\d)[\w-]{40,}"),
        re.compile(r"\bgithub_pat_\w{50,}"),
        re.compile(r"\bglpat-[\w-]{20,}"),
        re.compile(r"\bAIza[\w-]{35}"),
        re.compile(r"\bBearer (?=[\w.-]*\d)[\w.-]{20,}"),
        re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY"),
    )


class Credential(NamedTuple):
    """Where a credential was found (a line of a file or a key of a config), and its kind."""

    place: str
    kind: str


def in_source(source: str) -> Iterator[Credential]:
    for number, line in enumerate(source.split("\n"), 1):
        if ALLOWING_COMMENT not in line and (kind := _kind_in(line)):
            yield Credential(f"line {number}", kind)


def in_data(data: Any, *keys: str) -> Iterator[Credential]:
    """Scan each text in nested data together with its key, which may be what gives it away."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from in_data(value, *keys, str(key))
    elif isinstance(data, list):
        for value in data:
            yield from in_data(value, *keys)
    elif isinstance(data, str) and (kind := _kind_in(f'{keys[-1]} = "{data}"')):
        yield Credential(".".join(keys), kind)


def _kind_in(line: str) -> str | None:
    """Return the kind of the first credential in a line, or None."""
    line = _DEFAULT_VALUE.sub(r"\1 = ", line)
    for start in range(0, len(line), _PIECE_CHARACTERS // 2):
        piece = line[start : start + _PIECE_CHARACTERS]
        for detector in _detectors():
            if any(map(_is_literal, detector.analyze_string(piece))):
                return str(detector.secret_type)
        if _has_named_secret(_ANNOTATED.sub(r"\1 =", piece)):
            return str(KeywordDetector.secret_type)
    return None


def _has_named_secret(line: str) -> bool:
    """Whether the line assigns a literal text to a name such as `password`."""

    def assigned_literals(text: str) -> list[str]:
        return [value for value in KeywordDetector().analyze_string(text) if _is_literal(value)]

    line = _EXAMPLE.sub("", line)
    if any(_ACCESS_TOKEN.fullmatch(value) for value in assigned_literals(line)):
        return True
    # Any other value counts only under a name that is suspicious without the word "token".
    return bool(assigned_literals(_TOKEN.sub("word", line)))


def _is_literal(value: str) -> bool:
    return not is_templated_secret(value) and not _REFERENCE.fullmatch(value)


@cache
def _detectors() -> list[RegexBasedDetector]:
    """Return the detectors that go by form. Those that go by entropy would flag every digest."""
    classes = get_mapping_from_secret_type_to_class().values()
    by_form = [detector() for detector in classes if issubclass(detector, RegexBasedDetector)]
    return [*by_form, _OtherKeys()]
