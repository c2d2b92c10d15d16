"""Builds a sweep's grid from the values that a section of a config gives to the keys.

A key is written in one of three ways:

- It is *listed* if it is an axis, or a setting with a list or a range. It is then a dimension,
  unless it is zipped to another key, in which case it lies along the first key of its group.
- It is *derived* if its value is arithmetic on other keys. It lies along their dimensions.
- Otherwise it is a setting with one value, and lies along no dimension.
"""

import math
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.key_errors import errors_under
from learnbounds.engine.axes.keys import REQUIRED, Key
from learnbounds.engine.axes.kinds import Number, Paths, Text, is_many
from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.axes.nones import distinct, is_none
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.sweeps.arithmetic import evaluate, names_in
from learnbounds.engine.sweeps.limits import check_grid_size

# A whole float below this is written as an int, so 1000.0 becomes 1000 while 1e300 stays short.
_MAX_WRITTEN_OUT = 1e15


class GridReader:
    """Reads the section of the sweep `name`, and refuses it with a message that names the key.

    Globs are expanded in `folder`, if there is one. `zips` has the groups of zipped keys.
    """

    def __init__(
        self, name: str, keys: Mapping[str, Key], section: Mapping[str, Any], folder: Path | None
    ) -> None:
        self._name = name
        # An optional key that the section leaves out is no part of the sweep.
        self._keys = {k: key for k, key in keys.items() if k in section or key.default is not None}
        self._written = {key: self._written_value(key, section, folder) for key in self._keys}
        # For each derived key, the keys that its arithmetic uses.
        self._operands: dict[str, list[str]] = {}
        for key, value in self._written.items():
            if isinstance(self._keys[key].kind, Number) and (names := names_in(value)):
                self._operands[key] = names
        self._listed = [key for key in self._keys if self._is_listed(key)]
        with errors_under(name, "zip"):
            self.zips = self._read_zips(section.get("zip", []))

    def grid(self, replicates: int) -> Grid:
        first_of_group = {key: group[0] for group in self.zips for key in group}
        spans: dict[str, tuple[str, ...]] = dict.fromkeys(self._keys, ())
        for key in self._listed:
            spans[key] = (first_of_group.get(key, key),)
        dims = tuple(key for key in self._listed if spans[key] == (key,))
        self._check_size(dims, replicates)

        values = {
            key: column.reshape([-1 if dim in spans[key] else 1 for dim in dims])
            for key, column in self._columns().items()
        }
        grid = Grid(dims, values, spans)
        for key in self._derivation_order():
            grid.spans[key] = grid.span(self._operands[key])
            with errors_under(self._name, key):
                grid.values[key] = self._derived_values(key, grid)
        return grid

    def resolved(self, key: str, grid: Grid) -> Any:
        """The key as a config would give it, with its default filled in and ranges written out."""
        if key in self._operands:
            return self._written[key]
        if not grid.spans[key]:
            return grid.values[key].item()
        return [_whole_as_int(value) for value in grid.values[key].ravel().tolist()]

    def _written_value(self, key: str, section: Mapping[str, Any], folder: Path | None) -> Any:
        declared = self._keys[key]
        value = section.get(key, declared.default)
        with errors_under(self._name, key):
            if value is REQUIRED:
                raise ValueError("this key is missing; add it")
            if isinstance(declared.kind, Number) and isinstance(value, list | tuple):
                self._refuse_arithmetic_among(value)
            if folder and isinstance(declared.kind, Paths):
                return declared.kind.expand_globs(declared.values.written(value), folder)
        return value

    def _refuse_arithmetic_among(self, items: Iterable[Any]) -> None:
        for item in items:
            if any(name in self._keys for name in names_in(item)):
                raise ValueError(
                    f"{item!r} is arithmetic, which cannot stand inside a list; give it as the "
                    "key's whole value, or make a sweep for each item"
                )

    def _is_listed(self, key: str) -> bool:
        if key in self._operands:
            return False
        return self._keys[key].is_axis or is_many(self._written[key])

    def _read_zips(self, written: Any) -> list[list[str]]:
        """`zip:` is one group of keys, or a list of groups."""
        has_groups = isinstance(written, list | tuple) and all(map(is_many, written))
        groups = written if has_groups else [written]
        seen = set()
        for group in groups:
            if not isinstance(group, list | tuple) or len(group) < 2:
                raise ValueError("give two or more keys, like [depth, sigma]")
            for key in group:
                if not isinstance(key, str) or key not in self._keys:
                    raise ValueError(unknown_key(key, self._keys))
                if key in seen:
                    raise ValueError(f"{key} is zipped twice; name it once")
                if key not in self._listed:
                    raise ValueError(f"{key} is not a list; give it one, or take it out of zip")
                seen.add(key)
        return [list(group) for group in groups]

    def _check_size(self, dims: tuple[str, ...], replicates: int) -> None:
        lengths = {}
        for key in self._listed:
            with errors_under(self._name, key):
                lengths[key] = self._keys[key].values.declared_length(self._written[key])
        with errors_under(self._name):
            check_grid_size({dim: lengths[dim] for dim in dims}, replicates)

    def _columns(self) -> dict[str, NDArray[Any]]:
        """The values of each key that is not derived, in the order of its dimension."""
        columns: dict[str, NDArray[Any]] = {}
        for group in self.zips:
            columns |= self._zipped_columns(group)
        for key in self._listed:
            if key not in columns:
                column = np.array(distinct(self._column_as_written(key)))
                columns[key] = column[self._keys[key].values.order(column)]
        for key, declared in self._keys.items():
            if key not in columns and key not in self._operands:
                with errors_under(self._name, key):
                    columns[key] = np.array(declared.values.one(self._written[key]))
        return columns

    def _column_as_written(self, key: str) -> NDArray[Any]:
        with errors_under(self._name, key):
            return np.array(self._keys[key].values.written(self._written[key]))

    def _zipped_columns(self, group: list[str]) -> dict[str, NDArray[Any]]:
        """The columns of a group, paired as they were written and sorted by the first."""
        columns = {key: self._column_as_written(key) for key in group}
        dim = group[0]
        with errors_under(self._name, "zip"):
            if any(len(column) != len(columns[dim]) for column in columns.values()):
                lengths = (f"{key} has {len(column)}" for key, column in columns.items())
                raise ValueError(f"{' and '.join(lengths)} values; give lists of the same length")
            if len(distinct(columns[dim])) < len(columns[dim]):
                raise ValueError(
                    f"{dim} repeats a value, and the first key is the dimension; put a key "
                    "whose values all differ first, or make two sweeps"
                )
        order = self._keys[dim].values.order(columns[dim])
        return {key: column[order] for key, column in columns.items()}

    def _derivation_order(self) -> list[str]:
        """The derived keys, each after the keys that it uses."""
        for key in self._operands:
            with errors_under(self._name, key):
                self._check_operands(key)
        try:
            order = list(TopologicalSorter(self._operands).static_order())
        except CycleError as error:
            _message, cycle = error.args
            cycle = cycle[::-1]
            with errors_under(self._name, cycle[0]):
                raise ValueError(
                    f"the arithmetic is circular ({' needs '.join(cycle)}); give one of them values"
                ) from None
        return [key for key in order if key in self._operands]

    def _check_operands(self, key: str) -> None:
        numeric = [
            name
            for name, declared in self._keys.items()
            if not isinstance(declared.kind, Text) and name != "seed"
        ]
        for operand in self._operands[key]:
            if operand not in numeric:
                others = ", ".join(name for name in numeric if name != key)
                raise ValueError(
                    f"{self._written[key]!r} is not allowed, as {operand} is no numeric key; "
                    f"give numbers, or arithmetic on {others}"
                )

    def _derived_values(self, key: str, grid: Grid) -> NDArray[Any]:
        arithmetic = self._written[key]
        operands = {name: grid.values[name] for name in self._operands[key]}
        for name, values in operands.items():
            if is_none(values).any():
                raise ValueError(
                    f"{arithmetic!r} has no value where {name} is null; list the values, "
                    f"and zip them with {name}"
                )
        computed = evaluate(arithmetic, operands)
        unique, positions, inverse = np.unique(computed, return_index=True, return_inverse=True)
        checked = []
        for value, position in zip(unique.tolist(), positions, strict=True):
            try:
                checked.append(self._keys[key].kind.one(_whole_as_int(value)))
            except ValueError as error:
                cell = {
                    name: np.broadcast_to(values, computed.shape).flat[position]
                    for name, values in operands.items()
                }
                raise ValueError(
                    f"{arithmetic} at {cell_label(cell)}: {error}. To keep the result whole and "
                    "in range, use //, round, min or max"
                ) from None
        return np.array(checked)[inverse].reshape(computed.shape)


def _whole_as_int(value: Any) -> Any:
    is_whole = isinstance(value, float) and math.isfinite(value) and value.is_integer()
    return int(value) if is_whole and abs(value) < _MAX_WRITTEN_OUT else value
