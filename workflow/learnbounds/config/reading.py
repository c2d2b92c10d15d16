"""Reads a YAML or JSON config file as plain data, in any encoding that a table may have.

Plain `snakemake --configfile` reads the file itself first, and accepts only UTF-8.
"""

import json
import re
from io import BytesIO, StringIO
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from learnbounds.config.plain_yaml import QUOTED_CHARACTERS, parse_yaml
from learnbounds.support.errors import InputError
from learnbounds.support.text import as_text

# These limits are far above any real config, and keep a faulty file from exhausting the process.
MAX_BYTES = 20_000_000
MAX_DEPTH = 30
MAX_DIGITS = 1000

_TOO_DEEP_MESSAGE = (
    f"lists and mappings are nested past the limit of {MAX_DEPTH} levels; check the brackets"
)
_TOO_LONG_MESSAGE = f"a number is past the limit of {MAX_DIGITS:,} digits; shorten it"
_FIRST_TOO_LONG_NUMBER = 10**MAX_DIGITS
# Half of a UTF-16 pair, which an escape such as \ud800 can make and UTF-8 cannot store.
_SURROGATE = re.compile("[\ud800-\udfff]")

# Word processors and web pages put these where a space was typed, or between characters.
_INVISIBLE = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\ufeff": None})


def read_config_file(path: Path) -> Any:
    """Return the file's data. YAML is version 1.2, where `1e3` is a number and `010` is ten."""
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
        raise InputError(_TOO_DEEP_MESSAGE) from None
    _check_values(data)
    return data


def to_yaml(data: Any) -> str:
    """Write `data` as YAML that reads back equal, with its keys in their own order."""
    yaml = YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 100
    stream = StringIO()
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
        raise InputError(_TOO_LONG_MESSAGE) from None


def _without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"duplicate key {key[:QUOTED_CHARACTERS]!r}; keep one")
        mapping[key] = value
    return mapping


def _check_values(data: Any, depth: int = 0) -> None:
    """Refuse a value that would break the code that later quotes, hashes or stores it."""
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP_MESSAGE)
    if isinstance(data, dict | list):
        parts = [*data.keys(), *data.values()] if isinstance(data, dict) else data
        for part in parts:
            _check_values(part, depth + 1)
    elif isinstance(data, int) and abs(data) >= _FIRST_TOO_LONG_NUMBER:
        raise InputError(_TOO_LONG_MESSAGE)
    elif isinstance(data, str) and _SURROGATE.search(data):
        raise InputError(f"{data[:QUOTED_CHARACTERS]!r} holds half of a character; type it again")
