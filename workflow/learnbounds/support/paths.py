"""Paths as users write them, in a config, on the command line or in a call."""

import os
from pathlib import Path

from learnbounds.support.errors import InputError


def user_path(text: str | os.PathLike[str]) -> Path:
    """`text` as a path that the system accepts. `~` is expanded only where it names a home.

    >>> user_path("~data.csv").name
    '~data.csv'
    """
    name = os.fspath(text)
    if "\0" in name:
        raise InputError(f"the path {name!r} holds a NUL character; remove it")
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        name = _as_utf8(name)
    return Path(os.path.expanduser(name))  # noqa: PTH111 - pathlib's raises on `~data.csv`.


def _as_utf8(name: str) -> str:
    """Under an ASCII locale, files still have the names that a UTF-8 system gave them."""
    try:
        return os.fsdecode(name.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        raise InputError(f"the path {name!r} holds a broken character; type it again") from None
