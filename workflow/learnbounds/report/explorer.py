"""Packs cubes for the page's explorer, `web/explorer.js`, thinning those that are too large."""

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
from learnbounds.plots.flags import NOT_CONVERGED, estimates, flagged_cells, flags_on, has_error
from learnbounds.plots.slicing import MAX_LINES, is_numeric, roles, spread, telling_slice

# What all the cubes of a report may add to it, and what a browser shows of one without a wait.
MAX_BYTES = 4_000_000
MAX_VALUES, MAX_AXIS = 4_000_000, 1000

Packed = dict[str, Any]


def pack_cubes(
    sweeps: Mapping[str, tuple[Study, xr.Dataset]], max_bytes: int = MAX_BYTES
) -> dict[str, Packed]:
    """Small cubes go first, and leave what they do not need of their share to the large ones."""
    packed: dict[str, Packed] = {}
    for name in sorted(sweeps, key=lambda name: sweeps[name][1].nbytes):
        study, cube = sweeps[name]
        share = max_bytes / (len(sweeps) - len(packed))
        values = min(MAX_VALUES, 4 * share)
        while True:
            thin = _thinned(cube, values)
            packed[name] = _packed(study, thin, cube.sizes) | {"sweep": name}
            size = len(json.dumps(packed[name]))
            if size <= share or all(length == 1 for length in thin.sizes.values()):
                break
            values = 0.9 * _values(thin, thin.sizes) * share / size
        max_bytes -= size
    return packed


def _values(cube: xr.Dataset, sizes: Mapping[Any, int]) -> int:
    return sum(math.prod(sizes[dim] for dim in array.dims) for array in cube.variables.values())


def _thinned(cube: xr.Dataset, values: float) -> xr.Dataset:
    """The cube in memory, with evenly spaced values of its longest axes if it has too many."""
    sizes = {dim: min(size, MAX_AXIS) for dim, size in cube.sizes.items()}
    while _values(cube, sizes) > values and max(sizes.values(), default=1) > 1:
        longest = max(sizes, key=sizes.__getitem__)
        sizes[longest] = math.floor(0.9 * sizes[longest])
    kept = {dim: spread(range(cube.sizes[dim]), size) for dim, size in sizes.items()}
    # One variable at a time, and whole: netCDF reads scattered positions one by one.
    arrays = {
        name: array.compute().isel(kept, missing_dims="ignore")
        for name, array in cube.variables.items()
    }
    return xr.Dataset(arrays).set_coords(list(cube.coords))


def _packed(study: Study, cube: xr.Dataset, whole: Mapping[Any, int]) -> Packed:
    """Whatever has an order is a list, since the template's `tojson` sorts a mapping's keys."""
    first, measured = headline(cube, study)[0], estimates(cube, study)
    x, hue = roles(cube[first])
    held = telling_slice([cube[first]], x, hue)
    variables = []
    for name, array in cube.items():
        flags = flags_on(cube, str(name)) if name in measured else {}
        variables.append(
            {
                "name": name,
                "about": array.attrs.get("long_name", ""),
                "dims": array.dims,
                "values": _encoded(array),
                "measured": has_error(cube, str(name)),
                "flags": [{"meaning": m, "cells": _encoded(cells)} for m, cells in flags.items()],
            }
        )
    return {
        "dims": [
            {
                "name": dim,
                "size": size,
                "whole": whole[dim],
                "held": cube.get_index(dim).get_loc(held[dim]) if dim in held else size // 2,
            }
            for dim, size in cube.sizes.items()
        ],
        "coordinates": [
            {
                "name": name,
                "about": array.attrs.get("long_name", ""),
                "dims": array.dims,
                "numeric": is_numeric(array),
                # As a config has them: JavaScript would round a long integer.
                "written": [
                    json.dumps(v, ensure_ascii=False) for v in as_given(array).ravel().tolist()
                ],
            }
            for name, array in cube.coords.items()
        ],
        "variables": variables,
        "marks": [
            {"meaning": m, "symbol": "x-thin-open" if m == NOT_CONVERGED else "circle-open"}
            for m in flagged_cells(cube)
        ],
        "start": {"y": first, "x": x, "hue": hue},
        "maxLines": MAX_LINES,
    }


def _encoded(values: Any) -> str:
    """Every bit of each float64. Their first bytes come first, and so on, which deflates well."""
    planes = np.ascontiguousarray(values, dtype="<f8").reshape(-1, 1).view(np.uint8).T
    return _deflated(planes.tobytes())


def packed_plotly() -> str:
    return _deflated((files("plotly") / "package_data" / "plotly.min.js").read_bytes())


def _deflated(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 3)).decode()
