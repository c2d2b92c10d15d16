"""Recomputes random cells of an archive's cubes with the installed code, never the archive's."""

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
    """With no cells, the sweep's study is the archive's own, and was not run."""

    sweep: str
    same_code: bool = True
    cells: int = 0
    cells_with_other_draws: int = 0
    differences: list[str] = field(default_factory=list)


def recompute(
    archive: Archive, count: int, rng: np.random.Generator, registry: Registry
) -> Iterator[Recomputed]:
    for file in archive.results_files():
        if file == layout.cube(name := PurePosixPath(file).stem):
            with tempfile.TemporaryDirectory() as scratch:
                archive.extract([file], Path(scratch))
                with opened({name: Path(scratch, file)}) as cubes:
                    study = registry.find(str(cubes[name].attrs["study"]))
                    yield (
                        _of_cube(name, study, cubes[name], count, rng)
                        if study
                        else Recomputed(name)
                    )


def _of_cube(
    name: str, study: Study, cube: xr.Dataset, count: int, rng: np.random.Generator
) -> Recomputed:
    sweep = parse_sweep(study, section_of(cube), int(cube.attrs.get("seed", 0)), name)
    grid, result = sweep.grid, Recomputed(name, cube.attrs["code_hash"] == study.code_hash)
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
        result.cells_with_other_draws += other_draws
        result.differences += [
            f"{key} at {cell_label(cell)}: stored {stored[key]!r}, now {fresh.get(key)!r}"
            for key in differing
        ]
    return result


def _values(cell: xr.Dataset) -> dict[str, float]:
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
    """Texts that are read from a file may be objects."""
    values = coordinate.to_numpy()
    return values.astype(str) if values.dtype == object else values


def _compared(study: Study, stored: dict[str, float], fresh: dict[str, float]) -> Agreement:
    closed = {v.name for form in study.closed_forms for v in form.variables}
    summaries = {v.name: summary for summary in study.summaries for v in summary.variables}
    # A diagnostic that was added after a cell was simulated is absent or NaN there.
    then, now = ({variable_of(n) for n, v in c.items() if not np.isnan(v)} for c in (stored, fresh))
    variables = set(map(variable_of, fresh))
    diagnostics = {n for n in variables if not n.endswith("_se") and f"{n}_se" not in variables}
    added = (diagnostics & now) - then - study.derived.keys() if study.variables else set()
    # One cell cannot repeat a summary along an axis, nor one that rests on an added diagnostic.
    along = {name for name, summary in summaries.items() if summary.along in study.keys}
    skipped = added | (study.derived.keys() - closed if added else along)
    compared = {name: value for name, value in stored.items() if variable_of(name) not in skipped}
    # An array that was stored as NaN and now has values must not pass for NaN again.
    absent = {name: np.inf if name in now else np.nan for name in compared}
    return compare(compared, absent | fresh, compared.keys() - closed, may_redraw=True)
