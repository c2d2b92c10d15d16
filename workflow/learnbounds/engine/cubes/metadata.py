"""The coordinates and attributes that make a cube describe itself, by the CF-1.11 conventions.

CF has no dimensions of text and no NaN in a dimension, so a cube with such an axis departs from
it. The IOOS `compliance-checker` also takes any axis named `depth` for metres below a surface,
although CF gives names no meaning. Check the `fano` and `risk` cubes, whose `depth` counts layers,
with `--skip-checks check_spatiotemporal_dims_have_coordinate_vars`.
"""

import json
import platform
from collections.abc import Iterable
from functools import cache
from typing import Any

from numpy.typing import NDArray

import learnbounds
from learnbounds.engine.axes.nones import none_attributes, without_none
from learnbounds.engine.cubes.lookup import RESULT_DIMS
from learnbounds.engine.declaration.variables import layout_of
from learnbounds.engine.results.labelled import NAN_MEANS, ArrayLayout
from learnbounds.engine.sweeps.sweep import Sweep

_RECORDED_PACKAGES = ("numpy", "scipy", "numba", "scikit-learn", "xarray", "netCDF4")
# Each coordinate by its name, as the tuple (dimensions, values, attributes) that xarray takes.
CubeCoordinates = dict[str, tuple[tuple[str, ...], Any, dict[str, str]]]


@cache
def package_versions() -> dict[str, str]:
    from importlib import metadata  # It is slow to import, and declaring a study does not need it.

    versions = {"learnbounds": learnbounds.__version__, "python": platform.python_version()}
    return versions | {name: metadata.version(name) for name in _RECORDED_PACKAGES}


def axis_attributes(name: str, long_name: str | None = None) -> dict[str, str]:
    return {"long_name": long_name or name.replace("_", " "), "units": "1"}


def coordinates(sweep: Sweep) -> CubeCoordinates:
    """The coordinate of each axis, and of each setting that varies."""
    grid = sweep.grid
    found = {}
    for key, span in grid.spans.items():
        if not span and key not in sweep.axes:
            continue
        values = grid.on(span, grid.values[key]).copy()
        about_none = {}
        if values.dtype == object:
            kind = sweep.study.keys[key].kind
            values = without_none(kind, values)
            about_none = none_attributes(kind)
        meaning = sweep.study.keys[key].meaning if key in sweep.axes else None
        found[key] = (span, values, _coordinate_attributes(key, values, meaning) | about_none)
    return found


def result_coordinates(layout: ArrayLayout) -> CubeCoordinates:
    """The coordinates of an array that the study returned."""
    found = {}
    for name, coordinate in layout.coordinates.items():
        attributes = _coordinate_attributes(name, coordinate.values) | dict(coordinate.attributes)
        found[name] = (coordinate.dims, coordinate.values, attributes)
    return found


def result_attributes(layouts: Iterable[ArrayLayout]) -> dict[str, str]:
    """The attribute that lists the dimensions of the returned arrays, if there are any."""
    dims = dict.fromkeys(dim for layout in layouts for dim in layout.dims)
    return {RESULT_DIMS: " ".join(dims)} if dims else {}


def variable_attributes(variable: Any) -> dict[str, str]:
    """The attributes of a `Variable`, or of anything else that has these three fields."""
    attributes = {key: getattr(variable, key) for key in ("long_name", "units", "equation")}
    if nan_meaning := layout_of(variable).attributes.get(NAN_MEANS):
        attributes[NAN_MEANS] = nan_meaning
    return attributes


def file_attributes(title: str, references: str, config: Any, code_key: str) -> dict[str, Any]:
    """What every netCDF file carries. There is no clock time, so equal work gives equal files."""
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
    study = sweep.study
    references = study.references or f"the function {study.name}"
    attributes = file_attributes(study.title, references, sweep.section, study.code_hash)
    attributes["study"] = study.name
    if not sweep.grid.spans["seed"]:
        attributes["seed"] = sweep.grid.values["seed"].item()
    if study.simulation:
        attributes["revision"] = study.simulation.revision
    return attributes


def _coordinate_attributes(
    name: str, values: NDArray[Any], long_name: str | None = None
) -> dict[str, str]:
    attributes = axis_attributes(name, long_name)
    if values.dtype.kind in "Ub":  # Texts and booleans have no units.
        del attributes["units"]
    return attributes
