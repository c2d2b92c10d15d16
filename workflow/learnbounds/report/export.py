"""Exports a sweep's stored cells as netCDF, tidy CSV or a LaTeX table.

A table has a row for each possible cell. If the study returns arrays, it has a row for each entry
of each cell, and repeats a variable along the dimensions that it lacks.

A pending cell is NaN, and so is one that lacks a replicate. The file then says that it is partial:
netCDF by the attribute `partial`, CSV by the columns `pending` and `partial`, and LaTeX in a last
row.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from learnbounds.engine.axes.kinds import NONE_TEXT, SEED
from learnbounds.engine.axes.nones import as_given, is_none
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.engine.cubes.assembly import cube_arrays, finished_cells, to_dataset
from learnbounds.engine.cubes.lookup import headline
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.plots.flags import estimates, flags_on
from learnbounds.plots.slicing import read_values, sliced
from learnbounds.report.latex import latex_table
from learnbounds.store.coverage import Coverage, read_simulated
from learnbounds.store.shards import DamagedShardError
from learnbounds.store.simulations import Store
from learnbounds.support.errors import InputError
from learnbounds.support.wording import spreadsheet_text

MAX_LATEX_ROWS = 2000
# Arrays along different dimensions give a row for each pair of their entries.
MAX_ROWS = 200_000_000
_CHUNK_ROWS = 100_000
# `stored_cube` adds masks of these names. No axis or result can start with an underscore.
_POSSIBLE = "_possible"
_PENDING = "_pending"


def stored_cube(sweep: Sweep, results: Path, attempts: int = 3) -> xr.Dataset:
    """The cube of the rows stored now. If cells are pending, its attribute `partial` says so."""
    possible = xr.Variable(sweep.grid.dims, sweep.possible(sweep.grid))
    if sweep.study.simulation is None:
        return to_dataset(sweep, cube_arrays(sweep, []).values()).assign({_POSSIBLE: possible})
    try:
        coverage = Coverage(sweep)
        Store(results, sweep, trusts_unseen=True).cover(coverage)
        tables = read_simulated(sweep, results, coverage.shards)
        cube = to_dataset(sweep, cube_arrays(sweep, tables).values())
    except (DamagedShardError, FileNotFoundError):
        if attempts == 1:
            raise
        return stored_cube(sweep, results, attempts - 1)  # A running job replaced its checkpoint.
    wanted = sweep.possible(sweep.simulated)
    pending = wanted & ~finished_cells(sweep, tables)
    if pending.any():
        cube.attrs["partial"] = f"{pending.sum():,} of {wanted.sum():,} cells are pending"
        cube[_PENDING] = sweep.simulated.dims, pending
    return cube.assign({_POSSIBLE: possible})


class CubeExport:
    """The chosen variables and slices of a stored cube, as `--variables` and `--slice` give them.

    `cube` has the chosen variables with their errors. `all_variables` is the same slice with every
    variable, which the flags are read from.
    """

    def __init__(
        self,
        sweep: Sweep,
        cube: xr.Dataset,
        variables: Sequence[str],
        slices: Sequence[str],
        labels: Mapping[str, str],
    ) -> None:
        self.sweep = sweep
        self.chosen = list(variables)
        self.labels = labels
        # Estimates are found in the whole cube, since an error can be 0 throughout a slice.
        self.estimates = estimates(cube, sweep.study)
        part = sliced(cube, dict(self._parse_slice(cube, text) for text in slices))
        self.masks = {name: part[name] for name in (_POSSIBLE, _PENDING) if name in part}
        self.all_variables = part.drop_vars(self.masks)
        self.cube = self.all_variables
        for name in variables:
            if name not in self.cube.data_vars:
                raise InputError(f"--variables: {unknown_key(name, map(str, self.cube.data_vars))}")
        if variables:
            self.cube = self.cube[self.with_errors(variables)]

    def with_errors(self, names: Sequence[str]) -> list[str]:
        """Return these names, each followed by that of its standard error if it has one."""
        wanted = [each for name in names for each in (name, f"{name}_se")]
        return [name for name in dict.fromkeys(wanted) if name in self.cube]

    def frames(self, cube: xr.Dataset) -> Iterator[pd.DataFrame]:
        """Yield a table in chunks, with a row for each possible cell and each entry of its arrays.

        `cube` is `self.cube` or some of its variables.
        """
        masks = {
            name: mask.any([dim for dim in mask.dims if dim not in cube.dims])
            for name, mask in self.masks.items()
        }
        possible = masks[_POSSIBLE]
        sizes = {**possible.sizes, **cube.sizes}
        count = math.prod(sizes.values())
        if count > MAX_ROWS:
            raise InputError(
                f"{self.sweep.name} would have {count:,} rows, past the limit of {MAX_ROWS:,} for "
                "a table; choose fewer with --variables or --slice, or write a .nc"
            )
        keys = [key for key in self.sweep.grid.spans if key in cube.coords]
        keys += [str(key) for key in cube.coords if key not in keys]
        columns = {key: _shown(cube[key]) for key in keys}
        columns |= {str(name): array.variable for name, array in cube.items()}
        if _PENDING in masks:
            columns[self._unused_name("pending")] = masks[_PENDING].variable
            columns[self._unused_name("partial")] = xr.Variable((), True)
        arrays = {name: column.set_dims(sizes).to_numpy() for name, column in columns.items()}
        positions = np.flatnonzero(possible.variable.set_dims(sizes))
        for start in range(0, max(len(positions), 1), _CHUNK_ROWS):
            part = positions[start : start + _CHUNK_ROWS]
            yield pd.DataFrame({name: values.flat[part] for name, values in arrays.items()})

    def _unused_name(self, name: str) -> str:
        """Return `name`, with an underscore in front if an axis or a result has it already."""
        is_taken = name in self.sweep.grid.spans or name in self.all_variables.variables
        return f"_{name}" if is_taken else name

    def _parse_slice(self, cube: xr.Dataset, text: str) -> tuple[str, list[Any]]:
        """Read `AXIS=1,2` as an axis and its values."""
        key, _, listed = (part.strip() for part in text.partition("="))
        if key not in self.sweep.grid.spans and key not in cube.coords:
            raise InputError(f"--slice: {unknown_key(key, map(str, cube.dims))}")
        values: list[Any] = [value.strip() for value in listed.split(",")]
        given = as_given(cube[key]).ravel() if key in cube.coords else np.array([])
        if is_none(given).any():
            words = {"null", NONE_TEXT} - set(given.tolist())
            values = [None if value in words else value for value in values]
        known = self.sweep.study.keys.get(key)
        try:
            if key not in self.sweep.grid.spans:
                return key, read_values(cube[key], values)
            return key, (known.values if known else SEED).written(values)
        except ValueError as error:
            raise InputError(f"--slice {key}: {error}") from None


def _shown(coordinate: xr.DataArray) -> xr.Variable:
    """Return a coordinate with None as text, since pandas would take it for a missing value."""
    given = as_given(coordinate)
    if given.dtype == object:
        given = np.where(is_none(given), NONE_TEXT, given)
    return xr.Variable(coordinate.dims, given)


def _write_netcdf(export: CubeExport, path: Path) -> None:
    encoding: dict[Any, Any] = {name: {"_FillValue": None} for name in export.cube.coords}
    encoding |= {name: {"zlib": True, "complevel": 1} for name, v in export.cube.items() if v.dims}
    export.cube.to_netcdf(path, engine="netcdf4", encoding=encoding)


def _write_csv(export: CubeExport, path: Path) -> None:
    texts = [name for name, values in export.cube.coords.items() if values.dtype.kind in "UO"]
    with path.open("w", encoding="utf-8", newline="") as file:
        for index, frame in enumerate(export.frames(export.cube)):
            for name in texts:
                frame[name] = frame[name].map(spreadsheet_text)
            frame.to_csv(file, index=False, header=index == 0, na_rep="NaN")


def _write_latex(export: CubeExport, path: Path) -> None:
    names = export.chosen or headline(export.cube, export.sweep.study)
    cube = export.cube[export.with_errors(names)] if names else export.cube
    measured = [name for name in names if name in export.estimates]
    flags = {name: flags_on(export.all_variables, name) for name in measured}
    # The flags go through the table as extra columns, so that they line up with its rows.
    columns = {
        f"{name} {meaning}": cells for name, own in flags.items() for meaning, cells in own.items()
    }
    frame = next(export.frames(cube.assign(columns)))
    if len(frame) > MAX_LATEX_ROWS:
        raise InputError(
            f"{export.sweep.name} has more than {MAX_LATEX_ROWS:,} rows, the limit for a LaTeX "
            "table; choose fewer with --slice, or write a .csv"
        )
    keys = [str(key) for key in frame if key in cube.coords]
    rows = {
        name: {meaning: frame[f"{name} {meaning}"] for meaning in own}
        for name, own in flags.items()
    }
    partial = cube.attrs.get("partial")
    text = latex_table(export.sweep.name, frame, keys, names, rows, export.labels, partial)
    path.write_text(text, encoding="utf-8")


WRITERS: dict[str, Callable[[CubeExport, Path], None]] = {
    ".nc": _write_netcdf,
    ".csv": _write_csv,
    ".tex": _write_latex,
}
