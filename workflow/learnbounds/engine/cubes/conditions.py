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
    """Find the cells, along the dimensions in `sizes`, where the condition holds of any entry.

    `cells` has a DataArray for each result with dimensions of its own. If `largest` names one of
    those dimensions, only the entries at its largest value count.
    """
    import xarray as xr

    dims = tuple(sizes)
    shape = tuple(sizes.values())
    found = condition(_as_data_arrays(cells, dims, shape))
    if isinstance(found, xr.DataArray):
        own_dims = [dim for dim in found.dims if dim not in dims]
        if largest in own_dims:
            found = found.isel({largest: found[largest].argmax(largest)})
            own_dims.remove(largest)
        found = found.any(own_dims).variable.set_dims(dims).to_numpy()
    elif np.shape(found) not in (shape, ()):
        raise ValueError("its answer has lost the names of its dimensions; use xarray's functions")
    return np.broadcast_to(found, shape).astype(bool)


def _as_data_arrays(cells: Cells, dims: tuple[str, ...], shape: tuple[int, ...]) -> dict[Any, Any]:
    """Label every array, since NumPy would pair an axis with whichever dimension came last."""
    import xarray as xr

    labelled: dict[Any, Any] = {}
    for name, values in cells.items():
        if isinstance(values, xr.DataArray):
            labelled |= {**values.coords, name: values}
        elif np.ndim(values) > 0:
            labelled[name] = xr.DataArray(np.broadcast_to(values, shape), dims=dims)
        else:
            labelled[name] = values
    return labelled
