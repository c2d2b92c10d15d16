"""Reads a study's function: its keys from its arguments, and its results from what it returns."""

from collections.abc import Mapping
from typing import (
    Any,
    NamedTuple,
)

from learnbounds.engine.axes.keys import Function, Key, as_arrays
from learnbounds.engine.declaration.callbacks import each_cell, named


class Constraint(NamedTuple):
    """What a possible cell satisfies. `holds` takes an array for each of `axes`, in order."""

    axes: tuple[str, ...]
    holds: Function
    wording: str


def read_constraints(
    where: Function | Mapping[str, Function] | None, keys: Mapping[str, Key]
) -> tuple[Constraint, ...]:
    """A lone function is called cell by cell, and those of a dict on arrays."""
    axes = [name for name, key in keys.items() if key.is_axis]
    if isinstance(where, Mapping):
        return tuple(_of_arrays(f, named("where", f, axes), t, keys) for t, f in where.items())
    if where is None:
        return ()
    names = named("where", where, axes)
    return (Constraint(names, each_cell("where", where, names, bool), "a true `where`"),)


def _of_arrays(
    function: Function, axes: tuple[str, ...], wording: str, keys: Mapping[str, Key]
) -> Constraint:
    def holds(*arrays: Any) -> Any:
        return function(*as_arrays(keys, dict(zip(axes, arrays, strict=True))).values())

    return Constraint(axes, holds, wording)
