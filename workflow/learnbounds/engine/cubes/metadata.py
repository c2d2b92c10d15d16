"""The attributes that make a cube describe itself (CF-1.11)."""

import json
import platform
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from typing import Any

import learnbounds
from learnbounds.engine.axes.nones import none_attributes, without_none
from learnbounds.engine.cubes.lookup import RESULT_DIMS
from learnbounds.engine.results.labelled import ArrayLayout
from learnbounds.engine.sweeps.sweep import Sweep

_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "xarray", "netCDF4")
# The dimensions, values and attributes of each, by name.
CubeCoordinates = dict[str, tuple[tuple[str, ...], Any, dict[str, str]]]


@cache
def package_versions() -> dict[str, str]:
    versions = {"learnbounds": learnbounds.__version__, "python": platform.python_version()}
    return versions | {name: metadata.version(name) for name in _PACKAGES}


def axis_attributes(name: str, long_name: str | None = None) -> dict[str, str]:
    return {"long_name": long_name or name.replace("_", " "), "units": "1"}


def coordinates(sweep: Sweep) -> CubeCoordinates:
    """Those of each axis, and of each setting that varies."""
    grid, found = sweep.grid, {}
    for key, span in grid.spans.items():
        if span or key in sweep.axes:
            values = grid.on(span, grid.values[key]).copy()
            meaning = sweep.study.keys[key].meaning if key in sweep.axes else None
            attributes = axis_attributes(key, meaning)
            if values.dtype == object:
                kind = sweep.study.keys[key].kind
                values, attributes = without_none(kind, values), attributes | none_attributes(kind)
            if values.dtype.kind in "Ub":
                del attributes["units"]
            found[key] = (span, values, attributes)
    return found


def result_coordinates(layout: ArrayLayout) -> CubeCoordinates:
    """Those of an array that the study returned."""
    found = {}
    for name, own in layout.coordinates.items():
        attributes = axis_attributes(name)
        if own.values.dtype.kind in "Ub":
            del attributes["units"]
        found[name] = (own.dims, own.values, attributes | dict(own.attributes))
    return found


def result_attributes(layouts: Iterable[ArrayLayout]) -> dict[str, str]:
    """What a cube says of the arrays that its study returned, if there are any."""
    dims = dict.fromkeys(dim for layout in layouts for dim in layout.dims)
    return {RESULT_DIMS: " ".join(dims)} if dims else {}


def variable_attributes(variable: Any) -> dict[str, str]:
    """Of anything that is described as a `Variable` is."""
    return {"long_name": variable.long_name, "units": variable.units, "equation": variable.equation}


def file_attributes(title: str, references: str, config: Any, code_key: str) -> dict[str, Any]:
    """What every netCDF file carries. No clock time, so equal work gives equal files."""
    maker = f"learnbounds {learnbounds.__version__}"
    return {
        "Conventions": "CF-1.11",
        "title": title,
        "source": maker,
        "history": f"computed by {maker}",
        "references": references,
        "format_version": learnbounds.FORMAT_VERSION,
        "config": json.dumps(config),
        "learnbounds_version": learnbounds.__version__,
        "code_hash": code_key,
        "package_versions": json.dumps(package_versions()),
    }


def cube_attributes(sweep: Sweep) -> dict[str, Any]:
    study, grid = sweep.study, sweep.grid
    references = study.references or f"the function {study.name}"
    attributes = file_attributes(study.title, references, sweep.section, study.code_hash)
    attributes["study"] = study.name
    if not grid.spans["seed"]:
        attributes["seed"] = grid.values["seed"].item()
    if study.simulation:
        attributes["revision"] = study.simulation.revision
    return attributes
