"""Reads `where=`, which says which cells of a study are possible."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from learnbounds.engine.axes.keys import Function, Key, as_arrays
from learnbounds.engine.declaration.callbacks import keys_taken_by, vectorised


class Constraint(NamedTuple):
    """What a possible cell satisfies. `holds` takes an array for each of `axes`, in order."""

    axes: tuple[str, ...]
    holds: Function
    wording: str


def read_constraints(
    where: Function | Mapping[str, Function] | None, keys: Mapping[str, Key]
) -> tuple[Constraint, ...]:
    """A lone function is called cell by cell, and the functions of a dict get whole arrays."""
    if where is None:
        return ()
    if isinstance(where, Mapping):
        return tuple(_on_arrays(function, wording, keys) for wording, function in where.items())
    axes = _axes_taken_by(where, keys)
    return (Constraint(axes, vectorised("where", where, axes, bool), "a true `where`"),)


def _on_arrays(function: Function, wording: str, keys: Mapping[str, Key]) -> Constraint:
    axes = _axes_taken_by(function, keys)

    def holds(*arrays: Any) -> Any:
        cells = dict(zip(axes, arrays, strict=True))
        return function(*as_arrays(keys, cells).values())

    return Constraint(axes, holds, wording)


def _axes_taken_by(function: Function, keys: Mapping[str, Key]) -> tuple[str, ...]:
    return keys_taken_by("where", function, [name for name, key in keys.items() if key.is_axis])
