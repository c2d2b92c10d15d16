"""Which cells are flagged, and which variables a flag applies to. Imports no plotting code."""

import numpy as np
import xarray as xr

from learnbounds.engine.declaration import checks
from learnbounds.engine.declaration.study import Study
from learnbounds.support.wording import counted

# A variable of these names says, by a value below 1, that a cell's estimates are not to be trusted.
FLAGS = {name: meaning for name, (_, meaning) in checks.FLAGS.items()}
NOT_CONVERGED = FLAGS["converged"]
FAR_FROM_LIMIT = FLAGS["near_limit"]
# The scatter that rounding alone gives the replicates of a constant.
_ROUNDING = 1e-13


def flagged_cells(cube: xr.Dataset) -> dict[str, xr.DataArray]:
    """Where each flag that the cube has is raised, by its meaning."""
    return {meaning: cube[name] < 1 for name, meaning in FLAGS.items() if name in cube}


def flag_counts(cube: xr.Dataset) -> dict[str, str]:
    """Return a text such as "2 of 9 cells not converged" for each flag that is raised."""
    texts = {}
    for name, meaning in FLAGS.items():
        raised = int((cube[name] < 1).sum()) if name in cube else 0
        if raised:
            texts[meaning] = f"{raised:,} of {counted(int(cube[name].count()), 'cell')} {meaning}"
    return texts


def has_error(cube: xr.Dataset, name: str) -> bool:
    """Whether the variable has a standard error that is not 0 throughout."""
    if f"{name}_se" not in cube:
        return False
    error = cube[f"{name}_se"]
    return bool(((error > _ROUNDING * abs(cube[name])) | np.isinf(error)).any())


def estimates(cube: xr.Dataset, study: Study | None) -> list[str]:
    """The variables that flags apply to: those with a standard error.

    If none has one, nothing tells a measurement from a bound, so all but closed forms count.
    """
    excluded = {*FLAGS, *(f"{name}_se" for name in cube.data_vars)}
    if study:
        excluded |= {variable.name for form in study.closed_forms for variable in form.variables}
    names = [str(name) for name in cube.data_vars if name not in excluded]
    if study and study.variables:
        return [name for name in names if f"{name}_se" in cube] or names
    return [name for name in names if has_error(cube, name)] or names


def flags_on(cube: xr.Dataset, name: str) -> dict[str, xr.DataArray]:
    """Return `flagged_cells` in the shape of one variable.

    A value is flagged if any cell is flagged along the dimensions that the variable lacks.
    """
    values = cube[name]
    flags = {}
    for meaning, cells in flagged_cells(cube).items():
        lacking = [dim for dim in cells.dims if dim not in values.dims]
        flags[meaning] = (cells.any(lacking) & values.notnull()).transpose(*values.dims)
    return flags
