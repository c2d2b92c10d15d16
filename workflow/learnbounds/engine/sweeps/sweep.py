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
from learnbounds.engine.declaration.parts import Simulation
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.declaration.variables import Variable, layout_of
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError


@dataclass(frozen=True)
class Sweep:
    """`grid` holds every axis and setting, and the seed. `section` is the config, resolved.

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
        return self.simulated.with_first(REPLICATE, np.arange(self.replicates))

    def dims_of(self, variable: Variable) -> tuple[str, ...]:
        """The sweep's dimensions that it lies along, and then those of its own."""
        closed = any(variable in formula.variables for formula in self.study.closed_forms)
        spanned = self.grid.span((*(variable.dims or ()), *(() if closed else self.settings)))
        return (*spanned, *layout_of(variable).dims)

    def possible(self, grid: Grid) -> Bools:
        return self.study.possible(grid)

    def variants(self, wanted: Bools) -> Iterator[tuple[dict[str, Any], Ints]]:
        """Each choice of settings, with the positions of its `wanted` rows, model by model."""
        rows, found = self.rows, dict[tuple[Any, ...], list[Ints]]()
        positions, wanted = np.arange(rows.size).reshape(rows.shape), wanted.reshape(rows.shape)
        order = np.argsort([dim == self.simulation.along for dim in rows.dims], stable=True)
        for slices in rows.steps(rows.span(self.settings)):
            part, index = rows.part(slices), rows.index(slices)
            chosen = positions[index].transpose(order)[wanted[index].transpose(order)]
            if chosen.size:
                settings = tuple(part.values[key].item() for key in self.settings)
                found.setdefault(settings, []).append(chosen)
        for settings, parts in found.items():
            arguments = dict(zip(self.settings, settings, strict=True))
            for key in self.simulation.optional:
                if key in arguments and arguments[key] is None:
                    del arguments[key]
            yield arguments, np.concatenate(parts)

    def table(self, positions: Ints) -> dict[str, NDArray[Any]]:
        """The rows at these positions."""
        return self.rows.cells(positions, (*self.simulated_axes, REPLICATE))

    def locate(self, rows: CellTable, arguments: Mapping[str, Any]) -> tuple[Bools, Ints]:
        """Which of `rows`, simulated with `arguments`, this sweep has, and their positions."""
        left_out = dict.fromkeys(self.simulation.optional, np.array(None))
        table = {**left_out, **rows, **arguments}
        keys = (*self.simulated_axes, *self.settings, REPLICATE)
        ours = left_out | {key: self.rows.values[key] for key in keys}
        if ours.keys() != table.keys() or not all(_comparable(ours[k], table[k]) for k in ours):
            return np.zeros(len(rows[REPLICATE]), dtype=bool), np.zeros(0, dtype=np.int64)
        return replace(self.rows, values=ours).locate(table)

    def closed_form(self, name: str, grid: Grid) -> dict[str, Floats]:
        """A closed form on a part of the grid, NaN where a variable's cell is impossible."""
        formula = next(each for each in self.study.closed_forms if each.name == name)
        axes = {axis: grid.values[axis] for axis in formula.axes if axis in self.axes}
        computed = formula.function(**as_arrays(self.study.keys, axes))
        arrays = {}
        for variable in formula.variables:
            if variable.name not in computed:
                raise InputError(f"{self.study.name}: {variable.name} is not returned; return it")
            dims = self.dims_of(variable)
            values = grid.on(dims, computed[variable.name])
            arrays[variable.name] = np.where(self.possible(grid.within(dims)), values, np.nan)
        return arrays


def _comparable(ours: NDArray[Any], theirs: Any) -> bool:
    """Texts are not compared with numbers. An array that holds None can be compared with both."""
    kinds = {ours.dtype.kind, np.asarray(theirs).dtype.kind}
    return "O" in kinds or "U" not in kinds or kinds == {"U"}
