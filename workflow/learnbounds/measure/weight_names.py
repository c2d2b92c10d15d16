"""Chooses the weights that move, by matching their names against the argument `only`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeAlias

from learnbounds.support.errors import InputError

Only: TypeAlias = str | Sequence[str] | None

# A message lists at most this many names, since a network can have hundreds.
_MAX_LISTED = 12


def chosen(names: Sequence[str], only: Only) -> set[str]:
    """Return the names that `only` matches, as a glob or as the name of a layer."""
    if only is None:
        return set(names)
    found: set[str] = set()
    for pattern in patterns_of(only):
        matches = {name for name in names if _matches(name, pattern)}
        if not matches:
            raise InputError(
                f"only: {pattern!r} matches no weight that can move; choose from {listed(names)}"
            )
        found |= matches
    return found


def patterns_of(only: Only) -> list[Any]:
    """Return `only` as a list. An empty list counts as one pattern, which matches nothing."""
    if isinstance(only, list | tuple | set) and only:
        return list(only)
    return [only]


def _matches(name: str, pattern: Any) -> bool:
    if not isinstance(pattern, str):
        return False
    return fnmatchcase(name, pattern) or is_within(name, pattern)


def is_within(name: str, layer: str) -> bool:
    """Return whether a dotted name is `layer` itself, or something inside it."""
    return f"{name}.".startswith(f"{layer}.")


def listed(names: Sequence[str]) -> str:
    """Join the first few names, for a message."""
    if len(names) > _MAX_LISTED:
        names = [*names[:_MAX_LISTED], "…"]
    return ", ".join(names)
