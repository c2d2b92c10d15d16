"""Refuses, before any job starts, a sweep that is too large or that cannot be computed."""

import math
from collections.abc import Mapping

import numpy as np

from learnbounds.engine.axes.grid import Grid
from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.axes.nones import distinct, is_none
from learnbounds.engine.declaration.constraints import Constraint
from learnbounds.engine.declaration.costs import declared_cost
from learnbounds.engine.sweeps.sweep import Sweep

# The most cells of a sweep, counted as they are written and times its replicates.
MAX_CELLS = 20_000_000
# The most cells of a simulation, where all those that come in one call count as one model.
MAX_SIMULATED_MODELS = 10**6
# The most choices of settings and seed. Each choice has jobs of its own.
MAX_VARIANTS = 1000
# The longest declared time of one cell.
MAX_CELL_DAYS = 30

_SECONDS_IN_A_DAY = 86_400


def check_grid_size(lengths: Mapping[str, int], replicates: int) -> None:
    """Check the lengths of the dimensions as they are written, before any of them is built."""
    lengths = {**lengths, "replicates": replicates}
    cells = math.prod(lengths.values())
    if cells > MAX_CELLS:
        sizes = " × ".join(f"{length:,} {name}" for name, length in lengths.items() if length > 1)
        raise ValueError(
            f"the grid has {cells:,} cells ({sizes}), past the limit of {MAX_CELLS:,}; "
            "shorten an axis"
        )


def check_sweep(sweep: Sweep) -> None:
    """Raise a `ValueError` that says what is wrong with the sweep, if anything is."""
    _check_number_of_variants(sweep)
    _check_limits_of_study(sweep)
    _check_some_cell_is_possible(sweep)
    if sweep.study.simulation:
        _check_simulated_dimensions(sweep)
        _check_number_of_models(sweep)
        _check_time_of_cells(sweep)


def _check_number_of_variants(sweep: Sweep) -> None:
    varying = sweep.grid.span(sweep.settings)
    count = sweep.grid.within(varying).size
    if count > MAX_VARIANTS:
        raise ValueError(
            f"the settings and seeds change along {' and '.join(varying)}, {count:,} times, past "
            f"the limit of {MAX_VARIANTS:,}; give fewer, and use replicates for independent repeats"
        )


def _check_limits_of_study(sweep: Sweep) -> None:
    """Call the study's own `limits=` once for each choice of settings."""
    if not sweep.study.limits:
        return
    grid = sweep.grid
    settings = [key for key in sweep.settings if key != "seed"]
    for slices in grid.steps(grid.span(settings)):
        values = grid.part(slices).values
        axes = {axis: distinct(values[axis]) for axis in sweep.axes}
        sweep.study.limits(axes | {key: values[key].item() for key in settings})


def _check_some_cell_is_possible(sweep: Sweep) -> None:
    constraints = [each for each in sweep.study.constraints if set(each.axes) <= set(sweep.axes)]
    constrained_axes = [axis for constraint in constraints for axis in constraint.axes]
    grid = sweep.grid.within(sweep.grid.span(constrained_axes))
    if sweep.possible(grid).any():
        return
    # If each constraint holds somewhere, it is all of them together that leave no cell.
    to_blame = [each for each in constraints if not _holds_somewhere(each, grid)] or constraints
    needs = " and ".join(constraint.wording for constraint in to_blame)
    raise ValueError(f"no cell is possible; give values with {needs}")


def _holds_somewhere(constraint: Constraint, grid: Grid) -> bool:
    return bool(np.any(constraint.holds(*(grid.values[axis] for axis in constraint.axes))))


def _check_simulated_dimensions(sweep: Sweep) -> None:
    cells = sweep.simulated
    for dim in cells.dims:
        if dim not in sweep.simulated_axes and dim not in sweep.settings:
            raise ValueError(
                f"{dim} is no input of the simulation, so no other key can follow it; derive or "
                "zip from another key"
            )
    along = sweep.simulation.along
    if along in cells.values and is_none(cells.values[along]).any():
        raise ValueError(
            f"the values of {along} come in one array, which cannot hold null; remove it"
        )


def _check_number_of_models(sweep: Sweep) -> None:
    sizes = sweep.simulated.sizes
    models = math.prod(size for dim, size in sizes.items() if dim != sweep.simulation.along)
    if models > MAX_SIMULATED_MODELS:
        raise ValueError(
            f"the grid has {models:,} models, past the limit of {MAX_SIMULATED_MODELS:,} for a "
            "simulation; shorten an axis"
        )


def _check_time_of_cells(sweep: Sweep) -> None:
    seconds = sweep.simulation.seconds
    if seconds is None:
        return
    first_replicate = sweep.possible(sweep.rows)
    first_replicate[1:] = False
    for arguments, positions in sweep.variants(first_replicate):
        rows = sweep.table(positions)
        days = declared_cost(seconds, rows, arguments) / _SECONDS_IN_A_DAY
        if days.max() > MAX_CELL_DAYS:
            slowest = {axis: rows[axis][days.argmax()] for axis in sweep.simulated_axes}
            raise ValueError(
                f"the cell {cell_label(slowest)} would take about {days.max():,.0f} days on one "
                f"core, past the limit of {MAX_CELL_DAYS}; make it smaller, or change the settings "
                f"({cell_label(arguments)})"
            )
