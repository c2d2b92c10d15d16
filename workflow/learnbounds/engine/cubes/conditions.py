"""Evaluates a user's condition, such as a check, on cells whose results are arrays."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from learnbounds.engine.axes.keys import Cells
from learnbounds.support.arrays import Bools


def true_anywhere(
    condition: Callable[[Cells], Any],
    cells: Cells,
    sizes: Mapping[str, int],
    largest: str | None = None,
) -> Bools:
    """The cells, along the dimensions of `sizes`, where the condition holds of any entry.

    `cells` has a DataArray for each result with dimensions of its own. The condition gets all else
    as DataArrays too, since NumPy would pair an axis with whichever dimension came last. Along the
    dimension `largest`, only the largest value counts.
    """
    import xarray as xr

    dims, shape, named = tuple(sizes), tuple(sizes.values()), dict[Any, Any]()
    for name, values in cells.items():
        if isinstance(values, xr.DataArray):
            named |= {**values.coords, name: values}
        elif np.ndim(values):
            named[name] = xr.DataArray(np.broadcast_to(values, shape), dims=dims)
        else:
            named[name] = values
    found = condition(named)
    if isinstance(found, xr.DataArray):
        if largest in found.dims and largest not in dims:
            found = found.isel({largest: found[largest].argmax(largest)})
        found = found.any([dim for dim in found.dims if dim not in dims])
        found = found.variable.set_dims(dims).to_numpy()
    elif np.shape(found) not in (shape, ()):
        raise ValueError("its answer has lost the names of its dimensions; use xarray's functions")
    return np.broadcast_to(found, shape).astype(bool)
