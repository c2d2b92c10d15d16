"""Writes a sweep's cube as netCDF, and reads closed forms from their blocks one at a time."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np

from learnbounds.engine.axes.grid import Grid, nearest
from learnbounds.engine.cubes import metadata
from learnbounds.engine.cubes.assembly import Arrays
from learnbounds.engine.declaration.variables import Variable, layout_of
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.store.shards import Shard
from learnbounds.support.arrays import Floats

# Small chunks let a slice be read without decompressing the whole variable.
_CHUNK_VALUES = 1 << 15


def write_cube(path: Path, sweep: Sweep, arrays: Arrays) -> None:
    """Write the variables one at a time, so that only one need be in memory."""
    coordinates = metadata.coordinates(sweep)
    layouts = []
    with netCDF4.Dataset(path, "w") as cube:
        cube.setncatts(metadata.cube_attributes(sweep))
        for dim, size in zip(sweep.grid.dims, sweep.grid.shape, strict=True):
            cube.createDimension(dim, size)
        for name, coordinate in coordinates.items():
            _write_coordinate(cube, name, *coordinate)
        for variable, values in arrays:
            # A result that is an array brings dimensions and coordinates of its own.
            layout = layout_of(variable)
            layouts.append(layout)
            for dim, size in zip(layout.dims, layout.shape, strict=True):
                if dim not in cube.dimensions:
                    cube.createDimension(dim, size)
            for name, coordinate in metadata.result_coordinates(layout).items():
                if name not in coordinates:
                    coordinates[name] = coordinate
                    _write_coordinate(cube, name, *coordinate)
            _write_variable(cube, variable, sweep.dims_of(variable), values, coordinates)
        cube.setncatts(metadata.result_attributes(layouts))


def _write_variable(
    cube: netCDF4.Dataset,
    variable: Variable,
    dims: tuple[str, ...],
    values: Floats,
    coordinates: Iterable[str],
) -> None:
    stored = cube.createVariable(
        variable.name,
        "f8",
        dims,
        "zlib",
        complevel=1,
        fill_value=np.nan,
        chunksizes=_chunk_shape(values.shape) or None,
    )
    stored.set_var_chunk_cache(size=0)  # Otherwise the library keeps every variable's chunks.
    stored.setncatts(metadata.variable_attributes(variable))
    # A coordinate that is no dimension must be named by each variable that it applies to.
    auxiliary = [
        name
        for name in coordinates
        if name not in dims and set(cube.variables[name].dimensions) <= set(dims)
    ]
    if auxiliary:
        stored.coordinates = " ".join(auxiliary)
    stored[...] = values


def _write_coordinate(
    cube: netCDF4.Dataset,
    name: str,
    dims: tuple[str, ...],
    values: Any,
    attributes: Mapping[str, str],
) -> None:
    """Text and booleans go as xarray writes them, so that it reads them back as such."""
    if values.dtype.kind == "b":
        values = values.astype(np.int8)
        attributes = {**attributes, "dtype": "bool"}
    dtype = str if values.dtype.kind == "U" else values.dtype
    coordinate = cube.createVariable(name, dtype, dims)
    coordinate.setncatts(dict(attributes))
    coordinate[...] = values


def _chunk_shape(shape: tuple[int, ...]) -> list[int]:
    """Halve the longest side until the chunk is small enough."""
    chunk = list(shape)
    while math.prod(chunk) > _CHUNK_VALUES:
        longest = chunk.index(max(chunk))
        chunk[longest] = math.ceil(chunk[longest] / 2)
    return chunk


def from_blocks(sweep: Sweep, paths: Sequence[Path]) -> Iterator[tuple[Variable, Floats]]:
    """Each closed-form variable of a sweep, put together from the shards at `paths`."""
    grid = sweep.grid
    shards = [Shard(path) for path in paths]
    for form in sweep.study.closed_forms:
        blocks = [shard for shard in shards if shard.path.parent.name == form.name]
        for variable in form.variables:
            dims = sweep.dims_of(variable)
            values = np.empty(grid.within(dims).shape)
            filled = np.zeros(values.shape, dtype=bool)
            for block in blocks:
                place = tuple(_span(grid, block, dim) for dim in dims)
                values[place] = block.values(variable.name)
                filled[place] = True
            if not filled.all():
                raise RuntimeError(f"part of {variable.name} is in no shard")
            yield variable, values


def _span(grid: Grid, block: Shard, dim: str) -> slice:
    """Where a block lies along one dimension of the grid."""
    start = nearest(grid.values[dim].ravel(), block.coordinates[dim][:1]).item()
    return slice(start, start + len(block.coordinates[dim]))
