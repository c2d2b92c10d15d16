"""Reads a YAML or JSON config as people really save it."""

import json
import re
from io import BytesIO, StringIO
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from learnbounds.config.plain_yaml import parse_yaml
from learnbounds.support.errors import InputError
from learnbounds.support.text import as_text

MAX_BYTES = 20_000_000
MAX_DEPTH = 30
MAX_DIGITS = 1000

_TOO_DEEP = (
    f"lists and mappings are nested past the limit of {MAX_DEPTH} levels; check the brackets"
)
_TOO_LONG = f"a number is past the limit of {MAX_DIGITS:,} digits; shorten it"
_TOO_LARGE = 10**MAX_DIGITS
_SURROGATE = re.compile("[\ud800-\udfff]")

# Word processors and web pages put these where a space was typed, or between characters.
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})


def read_config_file(path: Path) -> Any:
    """The file's data. YAML is read as version 1.2, where `1e3` is a number and `010` is ten."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise InputError("there is no such file; `learnbounds init` writes one") from None
    except OSError as error:
        raise InputError(f"{error.strerror}; give a config file that can be read") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"it is past the limit of {MAX_BYTES:,} bytes; write axes as ranges")
    text = as_text(BytesIO(content)).read().translate(_INVISIBLE)
    try:
        data = _parse(text)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    _check_values(data)
    return data


def to_yaml(data: Any) -> str:
    """`data` as YAML that reads back equal."""
    yaml, stream = YAML(typ="safe", pure=True), StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 100
    yaml.dump(data, stream)
    return stream.getvalue()


def _parse(text: str) -> Any:
    try:
        # JSON first, since it may be indented with tabs and YAML may not.
        return json.loads(text, object_pairs_hook=_without_duplicates)
    except json.JSONDecodeError:
        return parse_yaml(text)
    except InputError:
        raise
    except ValueError:  # Python's own limit on digits.
        raise InputError(_TOO_LONG) from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"duplicate key {key[:60]!r}; keep one")
        mapping[key] = value
    return mapping


def _check_values(data: Any, depth: int = 0) -> None:
    """Refuse what would trip the code that quotes, hashes or stores a value."""
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    if isinstance(data, dict | list):
        for part in chain(data, data.values()) if isinstance(data, dict) else data:
            _check_values(part, depth + 1)
    elif isinstance(data, int) and abs(data) >= _TOO_LARGE:
        raise InputError(_TOO_LONG)
    elif isinstance(data, str) and _SURROGATE.search(data):
        raise InputError(f"{data[:60]!r} holds half of a character; type it again")
