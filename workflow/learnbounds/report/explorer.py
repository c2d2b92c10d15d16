"""Packs cubes for the page's explorer, `web/explorer.js`.

A report's cubes share 4 MB, and an axis keeps at most 1,000 values. A larger cube is thinned to
evenly spaced values, and the page says which axes were thinned. The values that are kept are exact.

The reader chooses a variable, another to compare it with, the x axis and the lines, and holds the
other axes at one value. Pointing at a value shows its standard error and its flags, and dragging
with a mouse zooms. A formula is drawn as a broad, pale line, so that a measurement which agrees
with it still shows. "Save as CSV" writes the slice with every digit.
"""

import base64
import json
import math
import zlib
from collections.abc import Mapping
from importlib.resources import files
from typing import Any

import numpy as np
import xarray as xr

from learnbounds.engine.axes.nones import as_given
from learnbounds.engine.cubes.lookup import headline
from learnbounds.engine.declaration.study import Study
from learnbounds.plots.flags import (
    FAR_FROM_LIMIT,
    NOT_CONVERGED,
    estimates,
    flagged_cells,
    flags_on,
    has_error,
)
from learnbounds.plots.slicing import (
    MAX_LINES,
    choose_x_and_hue,
    informative_slice,
    is_numeric,
    spread,
)

# All the cubes of a report may add this much to it.
MAX_BYTES = 4_000_000
# A browser shows this many values of one cube, and of one axis, without a wait.
MAX_VALUES = 4_000_000
MAX_AXIS = 1000
# The first try assumes that deflating packs this many values into a byte.
_VALUES_A_BYTE = 4
# Each further try aims a little under the budget, and each step of thinning keeps this share.
_SHRINK = 0.9

_FLAG_SYMBOLS = {NOT_CONVERGED: "x-thin-open", FAR_FROM_LIMIT: "circle-open"}

Packed = dict[str, Any]


def pack_cubes(
    sweeps: Mapping[str, tuple[Study, xr.Dataset]], max_bytes: int = MAX_BYTES
) -> dict[str, Packed]:
    """Small cubes go first, and leave what they do not need of their share to the large ones."""
    packed: dict[str, Packed] = {}
    cube_bytes = {name: cube.nbytes for name, (_, cube) in sweeps.items()}
    for name in sorted(sweeps, key=cube_bytes.__getitem__):
        study, cube = sweeps[name]
        share = max_bytes / (len(sweeps) - len(packed))
        values = min(MAX_VALUES, _VALUES_A_BYTE * share)
        while True:
            thin = _thinned(cube, values)
            packed[name] = _packed(study, thin, cube.sizes) | {"sweep": name}
            size = len(json.dumps(packed[name]))
            if size <= share or all(length == 1 for length in thin.sizes.values()):
                break
            values = _SHRINK * _value_count(thin, thin.sizes) * share / size
        max_bytes -= size
    return packed


def _value_count(cube: xr.Dataset, sizes: Mapping[Any, int]) -> int:
    return sum(math.prod(sizes[dim] for dim in array.dims) for array in cube.variables.values())


def _thinned(cube: xr.Dataset, values: float) -> xr.Dataset:
    """The cube in memory, with evenly spaced values of its longest axes if it has too many."""
    sizes = {dim: min(size, MAX_AXIS) for dim, size in cube.sizes.items()}
    while _value_count(cube, sizes) > values and max(sizes.values(), default=1) > 1:
        longest = max(sizes, key=sizes.__getitem__)
        sizes[longest] = math.floor(_SHRINK * sizes[longest])
    kept = {dim: spread(range(cube.sizes[dim]), size) for dim, size in sizes.items()}
    # Each variable is read whole, since netCDF would read scattered positions one by one.
    arrays = {
        name: array.compute().isel(kept, missing_dims="ignore")
        for name, array in cube.variables.items()
    }
    return xr.Dataset(arrays).set_coords(list(cube.coords))


def _packed(study: Study, cube: xr.Dataset, whole: Mapping[Any, int]) -> Packed:
    """Describe a thinned cube as JSON data. `whole` has the sizes that it had before thinning.

    Whatever has an order is a list, since the template's `tojson` sorts a mapping's keys.
    """
    first = headline(cube, study)[0]
    x, hue = choose_x_and_hue(cube[first])
    held = informative_slice([cube[first]], x, hue)
    dims = []
    for dim, size in cube.sizes.items():
        position = cube.get_index(dim).get_loc(held[dim]) if dim in held else size // 2
        dims.append({"name": dim, "size": size, "whole": whole[dim], "held": position})
    measured = estimates(cube, study)
    return {
        "dims": dims,
        "coordinates": [_packed_coordinate(array) for array in cube.coords.values()],
        "variables": [_packed_variable(cube, str(name), name in measured) for name in cube],
        "marks": [
            {"meaning": meaning, "symbol": _FLAG_SYMBOLS[meaning]}
            for meaning in flagged_cells(cube)
        ],
        "start": {"y": first, "x": x, "hue": hue},
        "maxLines": MAX_LINES,
    }


def _packed_coordinate(array: xr.DataArray) -> Packed:
    values = as_given(array).ravel().tolist()
    return {
        "name": array.name,
        "about": array.attrs.get("long_name", ""),
        "dims": array.dims,
        "numeric": is_numeric(array),
        # These are texts, as a config has them, since JavaScript would round a long integer.
        "written": [json.dumps(value, ensure_ascii=False) for value in values],
    }


def _packed_variable(cube: xr.Dataset, name: str, is_estimate: bool) -> Packed:
    array = cube[name]
    flags = flags_on(cube, name) if is_estimate else {}
    return {
        "name": name,
        "about": array.attrs.get("long_name", ""),
        "dims": array.dims,
        "values": _encoded(array),
        "measured": has_error(cube, name),
        "flags": [{"meaning": text, "cells": _encoded(cells)} for text, cells in flags.items()],
    }


def _encoded(values: Any) -> str:
    """Encode float64 values exactly. All first bytes come first, and so on, which deflates well."""
    planes = np.ascontiguousarray(values, dtype="<f8").reshape(-1, 1).view(np.uint8).T
    return _deflated(planes.tobytes())


def packed_plotly() -> str:
    return _deflated((files("plotly") / "package_data" / "plotly.min.js").read_bytes())


def _deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 3)).decode()
