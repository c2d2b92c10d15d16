"""The message for a misspelt name, with a guess at the name that was meant."""

from collections.abc import Iterable
from difflib import get_close_matches

# How alike a known name must be, from 0 to 1, to be suggested.
_MIN_SIMILARITY = 0.5


def unknown_key(key: object, known: Iterable[str], noun: str = "key", plural: str = "") -> str:
    """Say that `key` is not one of `known`, and suggest the nearest name or list them all."""
    names = list(known)
    similar = get_close_matches(str(key).strip().lower(), names, n=1, cutoff=_MIN_SIMILARITY)
    if similar:
        return f"unknown {noun} {key!r}; did you mean {similar[0]!r}?"
    plural = plural or f"{noun}s"
    return f"unknown {noun} {key!r}; the {plural} are {', '.join(names)}"
