"""Recomputes random cells of an archive's cubes with the installed code, never the archive's.

Every variable is compared to a relative 10⁻⁷. Other code or another processor can lead a simulation
to other random draws, and such a cell's estimates are held to five standard errors instead.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from tqdm import tqdm

from learnbounds.archive.reading import Archive
from learnbounds.engine.axes.keys import as_arrays
from learnbounds.engine.axes.labels import cell_label
from learnbounds.engine.cubes.in_memory import sweep_dataset
from learnbounds.engine.cubes.lookup import section_of
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.discovery.registry import Registry
from learnbounds.engine.results.agreement import Agreement, compare
from learnbounds.engine.results.entries import named_entries, variable_of
from learnbounds.engine.results.labelled import ArrayLayout, Coordinate, LabelledArray
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.store import layout
from learnbounds.store.opening import opened


@dataclass
class Recomputed:
    """The outcome for one sweep. If `cells` is 0, its study is not installed and was not run."""

    sweep: str
    same_code: bool = True
    cells: int = 0
    cells_with_other_draws: int = 0
    differences: list[str] = field(default_factory=list)


def recompute(
    archive: Archive, count: int, rng: np.random.Generator, registry: Registry
) -> Iterator[Recomputed]:
    """Recompute `count` random cells of each sweep whose study is in `registry`."""
    for file in archive.results_files():
        name = PurePosixPath(file).stem
        if file != layout.cube(name):
            continue
        with tempfile.TemporaryDirectory() as scratch:
            archive.extract([file], Path(scratch))
            with opened({name: Path(scratch, file)}) as cubes:
                study = registry.find(str(cubes[name].attrs["study"]))
                yield (
                    _recompute_cube(name, study, cubes[name], count, rng)
                    if study
                    else Recomputed(name)
                )


def _recompute_cube(
    name: str, study: Study, cube: xr.Dataset, count: int, rng: np.random.Generator
) -> Recomputed:
    sweep = parse_sweep(study, section_of(cube), int(cube.attrs.get("seed", 0)), name)
    grid = sweep.grid
    result = Recomputed(name, same_code=cube.attrs["code_hash"] == study.code_hash)
    possible = np.flatnonzero(sweep.possible(grid))
    chosen = rng.choice(possible, min(count, len(possible)), replace=False)
    for position in tqdm(chosen, desc=name, unit="cell", delay=5, leave=False):
        indices = np.unravel_index(position, grid.shape)
        part = grid.part({dim: slice(i, i + 1) for dim, i in zip(grid.dims, indices, strict=True)})
        cell = {dim: part.values[dim].item() for dim in grid.dims}
        labels = {dim: as_arrays(study.keys, part.values)[dim].item() for dim in grid.dims}
        stored = _values(cube.sel(labels))
        fresh = _values(sweep_dataset(replace(sweep, grid=part)).squeeze(grid.dims))
        differing, other_draws = _compared(study, stored, fresh)
        result.cells += 1
        if other_draws:
            result.cells_with_other_draws += 1
        result.differences += [
            f"{key} at {cell_label(cell)}: stored {stored[key]!r}, now {fresh.get(key)!r}"
            for key in differing
        ]
    return result


def _values(cell: xr.Dataset) -> dict[str, float]:
    """Return every number of one cell by name, with a name for each entry of an array."""
    values: dict[str, float] = {}
    for name, array in cell.items():
        if array.isnull().all():  # Alone, a cell that returned one NaN has no dimensions.
            values[str(name)] = np.nan
            continue
        coordinates = {
            str(key): Coordinate(tuple(map(str, own.dims)), _labels(own), {})
            for key, own in array.coords.items()
            if own.dims
        }
        layout = ArrayLayout(tuple(map(str, array.dims)), coordinates, {})
        values |= named_entries(str(name), LabelledArray(array.to_numpy(), layout))
    return values


def _labels(coordinate: xr.DataArray) -> NDArray[Any]:
    """Return a coordinate's values. Texts that a file gives as objects become strings."""
    values = coordinate.to_numpy()
    return values.astype(str) if values.dtype == object else values


def _compared(study: Study, stored: dict[str, float], fresh: dict[str, float]) -> Agreement:
    closed = {variable.name for form in study.closed_forms for variable in form.variables}
    now = _variables_with_values(fresh)
    added = _added_diagnostics(study, stored, fresh)
    if added:  # Any summary may rest on a diagnostic that the stored cell lacks.
        skipped = added | (study.derived.keys() - closed)
    else:  # One cell cannot repeat a summary along an axis.
        last_summary = {v.name: summary for summary in study.summaries for v in summary.variables}
        skipped = {name for name, summary in last_summary.items() if summary.along in study.keys}
    compared = {name: value for name, value in stored.items() if variable_of(name) not in skipped}
    # An array that was stored as NaN and now has values must not pass for NaN again.
    absent = {name: np.inf if name in now else np.nan for name in compared}
    return compare(compared, absent | fresh, compared.keys() - closed, may_redraw=True)


def _added_diagnostics(study: Study, stored: dict[str, float], fresh: dict[str, float]) -> set[str]:
    """Find the diagnostics that were added to the study after the cell was stored.

    A diagnostic is a simulated variable with no standard error. An added one is absent or NaN in
    the stored cell. Only a study that declares its variables can add any.
    """
    if not study.variables:
        return set()
    variables = set(map(variable_of, fresh))
    diagnostics = {
        name for name in variables if not name.endswith("_se") and f"{name}_se" not in variables
    }
    gained = _variables_with_values(fresh) - _variables_with_values(stored)
    return (diagnostics & gained) - study.derived.keys()


def _variables_with_values(cell: dict[str, float]) -> set[str]:
    return {variable_of(name) for name, value in cell.items() if not np.isnan(value)}
