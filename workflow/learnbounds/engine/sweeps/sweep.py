"""A study with values for its keys: the cells to compute, and the rows to simulate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.grid import CellTable, Grid
from learnbounds.engine.axes.keys import REPLICATE, as_arrays
from learnbounds.engine.axes.kinds import Paths
from learnbounds.engine.declaration.callbacks import required_arguments
from learnbounds.engine.declaration.parts import Simulation
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.declaration.variables import Variable, layout_of
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError


@dataclass(frozen=True)
class Sweep:
    """A study with values for its keys, which yields one cube.

    `grid` holds every axis and setting, and the seed. `section` is the sweep's part of the config,
    with defaults filled in and ranges written out. Paths are relative to `folder`.

    A row is one replicate of one cell. It is what a simulation computes and a shard stores.
    """

    name: str
    study: Study
    grid: Grid
    replicates: int
    section: dict[str, Any]
    folder: Path = Path()

    @cached_property
    def folders(self) -> dict[str, Path]:
        """For each `Path` axis, the folder that its values are relative to."""
        keys = self.study.keys
        return {axis: self.folder for axis in self.axes if isinstance(keys[axis].kind, Paths)}

    @cached_property
    def axes(self) -> tuple[str, ...]:
        """The study's axes, without the optional ones that this sweep leaves out."""
        return tuple(axis for axis in self.study.axes if axis in self.grid.spans)

    @cached_property
    def settings(self) -> tuple[str, ...]:
        """What a simulated value depends on besides its row. The seed is one of them."""
        return tuple(key for key in self.grid.spans if key not in self.axes)

    @property
    def simulation(self) -> Simulation:
        assert self.study.simulation is not None
        return self.study.simulation

    @cached_property
    def simulated_axes(self) -> tuple[str, ...]:
        return tuple(axis for axis in self.axes if axis in self.study.simulated_axes)

    @cached_property
    def simulated(self) -> Grid:
        """The grid of the cells that are simulated."""
        return self.grid.within(self.grid.span((*self.simulated_axes, *self.settings)))

    @cached_property
    def rows(self) -> Grid:
        """The same grid with the replicate as its first dimension."""
        return self.simulated.with_first(REPLICATE, np.arange(self.replicates))

    def dims_of(self, variable: Variable) -> tuple[str, ...]:
        """The sweep's dimensions that a variable lies along, followed by those of its own."""
        keys = list(variable.dims or ())
        if not any(variable in formula.variables for formula in self.study.closed_forms):
            keys += self.settings
        return (*self.grid.span(keys), *layout_of(variable).dims)

    def possible(self, grid: Grid) -> Bools:
        return self.study.possible(grid)

    def variants(self, wanted: Bools) -> Iterator[tuple[dict[str, Any], Ints]]:
        """Yield each choice of settings, with the positions of its `wanted` rows.

        The rows that one call computes are next to each other.
        """
        rows = self.rows
        positions = np.arange(rows.size).reshape(rows.shape)
        wanted = wanted.reshape(rows.shape)
        along_last = np.argsort([dim == self.simulation.along for dim in rows.dims], stable=True)
        # Several steps can have the same settings, if a setting is derived from an axis.
        by_settings: dict[tuple[Any, ...], list[Ints]] = {}
        for slices in rows.steps(rows.span(self.settings)):
            index = rows.index(slices)
            chosen = positions[index].transpose(along_last)[wanted[index].transpose(along_last)]
            if chosen.size:
                values = rows.part(slices).values
                settings = tuple(values[key].item() for key in self.settings)
                by_settings.setdefault(settings, []).append(chosen)
        for settings, parts in by_settings.items():
            yield self._as_arguments(settings), np.concatenate(parts)

    def table(self, positions: Ints) -> dict[str, NDArray[Any]]:
        """The rows at these positions."""
        return self.rows.cells(positions, (*self.simulated_axes, REPLICATE))

    def locate(self, rows: CellTable, arguments: Mapping[str, Any]) -> tuple[Bools, Ints]:
        """Say which of `rows`, simulated with `arguments`, this sweep has, and where."""
        left_out = dict.fromkeys(self.simulation.optional, np.array(None))
        theirs = {**left_out, **rows, **arguments}
        keys = (*self.simulated_axes, *self.settings, REPLICATE)
        ours = left_out | {key: self.rows.values[key] for key in keys}
        if ours.keys() == theirs.keys() and all(_comparable(ours[k], theirs[k]) for k in ours):
            return replace(self.rows, values=ours).locate(theirs)
        return np.zeros(len(rows[REPLICATE]), dtype=bool), np.zeros(0, dtype=np.int64)

    def closed_form(self, name: str, grid: Grid) -> dict[str, Floats]:
        """Evaluate a closed form on a part of the grid. It is NaN in impossible cells."""
        formula = next(each for each in self.study.closed_forms if each.name == name)
        axes = {axis: grid.values[axis] for axis in formula.axes if axis in self.axes}
        # An axis that the sweep leaves out is None, unless the formula has a default of its own.
        for axis in required_arguments(formula.function):
            axes.setdefault(axis, np.array(None))
        computed = formula.function(**as_arrays(self.study.keys, axes))
        arrays = {}
        for variable in formula.variables:
            if variable.name not in computed:
                raise InputError(f"{self.study.name}: {variable.name} is not returned; return it")
            dims = self.dims_of(variable)
            values = grid.on(dims, computed[variable.name])
            arrays[variable.name] = np.where(self.possible(grid.within(dims)), values, np.nan)
        return arrays

    def _as_arguments(self, settings: tuple[Any, ...]) -> dict[str, Any]:
        """Name the values of the settings, and leave out an optional one that is None."""
        return {
            key: value
            for key, value in zip(self.settings, settings, strict=True)
            if value is not None or key not in self.simulation.optional
        }


def _comparable(ours: NDArray[Any], theirs: Any) -> bool:
    """Texts are not compared with numbers. An array that holds None can be compared with both."""
    our_type, their_type = ours.dtype, np.asarray(theirs).dtype
    if object in (our_type, their_type):
        return True
    return (our_type.kind == "U") == (their_type.kind == "U")
