"""What the report says of the `learners` study, computed from its cube.

A learner's *need* is the sample size at which its excess risk falls to the target.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import Cell, cell_at
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import quoted_power
from learnbounds.families.backwards.common.symbols import LEARNER_NAMES, MEANINGS, SYMBOLS
from learnbounds.plots.slicing import describe, fullest_slice

_AXES = ("input_dim", "depth", "rank")
# With fewer fits in a cell, a fitted power is too rough to print.
_FITS_FOR_POWERS = 8
# Two values of an axis fit any power law exactly, so a power is printed only from this many.
_VALUES_FOR_POWERS = 3
# An interval whose ends differ by a greater factor does not settle a need's first digit.
_ROUGH_RATIO = 2
# One whose ends differ by no more than this is as narrow as "about" suggests.
_SHARP_RATIO = 1.1


def findings(cube: xr.Dataset) -> Finding:
    cell = best_bracketed(cube)
    model = cube.sel(cell)
    target = cell.pop("target_excess")
    by_learner = {name: model.sel(learner=name) for name in LEARNER_NAMES if name in cube.learner}
    bracketed = [name for name, own in by_learner.items() if own.log10_n_for_excess.notnull()]
    if not bracketed:
        return Finding("No learner crosses the target between these sample sizes; widen n_samples.")
    # The answer names the learners that know most and least of the class, which may be one.
    named = list(dict.fromkeys([bracketed[0], bracketed[-1]]))
    needs = ", and ".join(f"{_need(by_learner[name])} for {LEARNER_NAMES[name]}" for name in named)
    return Finding(
        f"An excess risk of {target:g} takes a sample of {needs}, with 95% confidence.",
        [
            f"That is at {describe(cell, SYMBOLS)}, where finding the exact mean half of the time "
            f"takes {quoted_power(model.log10_n_minimax)} samples.",
            "Each sample size holds only for that way of training, and its interval leaves out the "
            "error of interpolating between the sizes that were run.",
            *_growth(cube.sel(target_excess=target), bracketed[-1]),
        ],
        [_table_row(name, own) for name, own in by_learner.items()],
        MEANINGS,
        _caution(model.sel(learner=named)),
    )


def _table_row(learner: str, own: xr.Dataset) -> dict[str, str]:
    is_bracketed = own.log10_n_for_excess.notnull()
    return {
        "learner": LEARNER_NAMES[learner].removeprefix("the "),
        "samples": quoted_power(own.log10_n_for_excess) if is_bracketed else "off the grid",
        "95% interval": _interval(own) if is_bracketed else "",
        "fits at each n": f"{own.fits.min().item():,.0f}",
    }


def _need(own: xr.Dataset) -> str:
    """Word a need as one number if its interval is narrow, and otherwise as the interval."""
    if _ratio_of_limits(own) <= _SHARP_RATIO:
        return f"about {quoted_power(own.log10_n_for_excess, 2)}"
    return _interval(own)


def _ratio_of_limits(cube: xr.Dataset) -> xr.DataArray:
    return 10 ** (cube.log10_n_for_excess_ci_high - cube.log10_n_for_excess_ci_low)


def _interval(own: xr.Dataset) -> str:
    """A need's 95% interval. A limit is NaN where it lies beyond the grid of sample sizes."""
    low = own.log10_n_for_excess_ci_low
    high = own.log10_n_for_excess_ci_high
    if low.isnull() and high.isnull():
        return "unknown size"
    if low.isnull():
        return f"at most {quoted_power(high)}"
    if high.isnull():
        return f"at least {quoted_power(low)}"
    if quoted_power(low) == quoted_power(high):
        return quoted_power(low)
    return f"{quoted_power(low)} to {quoted_power(high)}"


def _caution(learners: xr.Dataset) -> str:
    """Return the words of a yellow badge if any need is rough, or else nothing."""
    ratio = _ratio_of_limits(learners)
    rough = ratio.isnull() | (ratio > _ROUGH_RATIO)
    if not rough.any():
        return ""
    return f"rough, from {learners.fits.where(rough).min().item():,.0f} fits"


def best_bracketed(cube: xr.Dataset) -> Cell:
    """Choose the network and the target at which the most learners have a need.

    Among equals, it is the last network and the smallest target.
    """
    # A possible network with no need at all still comes before an impossible one.
    counts = cube.log10_n_for_excess.count("learner") + xr.where(cube.true_risk.notnull(), 1, 0)
    counts = counts.isel(target_excess=slice(None, None, -1))
    return cell_at(counts, np.flatnonzero(counts == counts.max())[-1])


def _growth(cube: xr.Dataset, learner: str) -> Iterator[str]:
    """Yield a sentence on how the learner's need grows with each axis, if the cube can show it."""
    cube = cube.sel(learner=learner)
    held = fullest_slice(cube.log10_n_for_excess.notnull(), _AXES)
    needs = cube.sel(held).log10_n_for_excess
    factors = [
        rf"{SYMBOLS[axis]}^{{{power.value:z.2f} \pm {power.error:.2f}}}"
        for axis, power in powers(needs, cube.sel(held).log10_n_for_excess_se).items()
        if needs.dropna(axis, how="all")[axis].size >= _VALUES_FOR_POWERS
    ]
    if factors and cube.fits.min() >= _FITS_FOR_POWERS:
        yield (
            f"Over {needs.count().item():,} networks with {describe(held, SYMBOLS)}, the sample "
            f"size that {LEARNER_NAMES[learner]} needs grows as ${' '.join(factors)}$."
        )


class FittedPower(NamedTuple):
    value: float
    error: float


def powers(
    log10_n: xr.DataArray, errors: xr.DataArray, axes: Sequence[str] = _AXES
) -> dict[str, FittedPower]:
    """Fit n as a product of powers of the axes that vary. If those are collinear, fit none."""
    cells = xr.Dataset({"need": log10_n, "error": errors}).to_dataframe().reset_index()
    cells = cells.dropna(subset="need")
    varied = [axis for axis in axes if cells[axis].nunique() > 1]
    design = np.column_stack([np.log10(cells[varied].to_numpy(float)), np.ones(len(cells))])
    fit, residual, rank, _ = np.linalg.lstsq(design, cells["need"].to_numpy())
    if rank < design.shape[1]:
        return {}
    # Standard errors from a few trials are too rough to weigh by, so they are pooled.
    variance = max((cells["error"] ** 2).mean(), residual.sum() / max(len(cells) - rank, 1))
    spreads = np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design)))
    return {axis: FittedPower(fit[index], spreads[index]) for index, axis in enumerate(varied)}
