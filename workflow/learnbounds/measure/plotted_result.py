"""What the figures of influence and of susceptibility share: one checked result, and its flag."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.plots import style
from learnbounds.support.arguments import whole
from learnbounds.support.errors import InputError

# A 95% interval reaches this many standard errors to each side, as in all the other figures.
INTERVAL_ERRORS = 2
NEGATIVE_COLOUR = style.EXACT
POSITIVE_COLOUR = style.PAPER


def one_result(result: Any, name: str, dims: Sequence[str], by_token: Sequence[str]) -> xr.Dataset:
    """Check a result of `measure_<name>`, or one cell of a cube of such results.

    What is returned lies along `dims`, and along `by_token` too if the result is by token.
    """
    needed = (name, f"{name}_se", "converged")
    if not isinstance(result, xr.Dataset) or not all(key in result for key in needed):
        raise InputError(
            f"result: give the Dataset that measure_{name} returns, or one cell of a cube of "
            f"them, with its variables {', '.join(needed)}"
        )
    if any(dim in result.variables or dim in result.dims for dim in by_token):
        dims = [*dims, *by_token]
    axes = [dim for dim in result[name].dims if dim not in dims]
    for axis in axes:
        if result.sizes[axis] != 1:
            raise InputError(
                f"result: it has {result.sizes[axis]:,} values of {axis}; choose one, as with "
                f"`.sel({axis}=...)`"
            )
    for dim in dims:
        if dim not in result.coords or result[dim].size == 0:
            raise InputError(f"result: it has no values of {dim}; select so that some are kept")
    cell: xr.Dataset = result.squeeze(axes)
    # `sel` with a single value turns a dimension into a lone coordinate.
    return cell.expand_dims([dim for dim in dims if dim not in cell.dims]).transpose(*dims, ...)


def selected(result: xr.Dataset, dim: str, number: Any) -> xr.Dataset:
    """The result at one number along `dim`, which is also the name of the user's argument."""
    numbers = result[dim].to_numpy()
    number = whole(dim, number, numbers.min(), numbers.max())
    if number not in numbers:
        raise InputError(f"{dim}: the result has no {number}; give one of `result[{dim!r}]`")
    return result.sel({dim: number})


def token_ids(result: xr.Dataset, name: str) -> list[int]:
    """The ids in the variable `name`, at positions that all count."""
    ids = result[name].to_numpy().ravel()
    # A cube averages every variable over the replicates, even an id.
    has_scatter = f"{name}_se" in result and (result[f"{name}_se"] > 0).any()
    if has_scatter or (ids != np.round(ids)).any():
        raise InputError(
            "result: it is a mean over different tokens; give every replicate the same rows"
        )
    return [int(each) for each in ids]


def mark_if_not_converged(axes: Axes, result: xr.Dataset) -> None:
    """Put a warning above the panel. In a cube, `converged` is the share of replicates that did."""
    if not (result["converged"] >= 1).all():
        warning = "Not converged: do not rely on these values"
        axes.set_title(warning, bbox={"facecolor": style.FLAGGED, "linewidth": 0, "pad": 2})
