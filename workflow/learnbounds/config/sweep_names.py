"""Reads an option that names some sweeps, such as `keep`."""

from collections.abc import Iterable, Mapping
from typing import Any


def sweep_names(given: Any) -> tuple[str, ...]:
    """Accept one name or several. A mapping is refused, or `{probe: false}` would name probe."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str | Mapping)
    names = tuple(given) if is_several else (given,)
    if not all(isinstance(name, str) for name in names):
        raise ValueError("give the names of sweeps, like ['probe']")
    return names
