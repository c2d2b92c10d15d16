"""Datasets in the form of `measure_influence` and `measure_susceptibility`, with given values."""

import numpy as np
import xarray as xr

PADDING = {"nan_means": "the position does not count"}


def _result(name, dims, values, errors, converged):
    values = np.asarray(values, float)
    dims = dims[values.ndim]
    coordinates = {
        dim: np.arange(size) + 1 if dim.endswith("position") else np.arange(size)
        for dim, size in zip(dims, values.shape, strict=True)
    }
    variables = {name: (dims, values, PADDING), f"{name}_se": (dims, 0 * values + errors)}
    return xr.Dataset(variables | {"converged": converged, "nbeta": 30.0}, coordinates)


def influence(values, errors=1.0, converged=True):
    dims = {2: ("query", "row"), 4: ("query", "query_position", "row", "position")}
    result = _result("influence", dims, values, errors, converged)
    if "position" in result.dims:
        result["token"] = 100.0 * result.row + result.position
        result["query_token"] = 100.0 * result["query"] + result.query_position + 50
    return result


def susceptibility(values, errors=1.0, converged=True):
    """The id at each position is the position plus 100 times the row."""
    dims = {2: ("part", "row"), 3: ("part", "row", "position")}
    result = _result("susceptibility", dims, values, errors, converged)
    if "position" in result.dims:
        counts = result.susceptibility.notnull().any("part")
        result["token"] = (100.0 * result.row + result.position).where(counts).assign_attrs(PADDING)
    return result.assign_coords(part=[f"h{index}" for index in result.part.values])
