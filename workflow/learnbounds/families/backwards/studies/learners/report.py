"""What the report says of the `learners` study, computed from its cube."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from learnbounds.engine.cubes.lookup import Cell, cell_at
from learnbounds.engine.statements.finding import Finding
from learnbounds.engine.statements.quoting import quoted_power
from learnbounds.families.backwards.common.symbols import LEARNER_NAMES, MEANINGS, SYMBOLS
from learnbounds.plots.slicing import describe, fullest_slice

_AXES = ("input_dim", "depth", "rank")
# With fewer fits a cell, or values of an axis, a power is too rough to print.
_FITS_FOR_POWERS, _VALUES_FOR_POWERS = 8, 3
# An interval whose ends differ by a greater factor does not settle a need's first digit.
_ROUGH_RATIO = 2
# One whose ends differ by no more than this is as narrow as "about" suggests.
_SHARP_RATIO = 1.1


def findings(cube: xr.Dataset) -> Finding:
    cell = best_bracketed(cube)
    model, target = cube.sel(cell), cell.pop("target_excess")
    needs, table = {}, []
    for learner in (name for name in LEARNER_NAMES if name in cube.learner):
        own = model.sel(learner=learner)
        if bracketed := own.log10_n_for_excess.notnull():
            needs[learner] = f"{_need(own)} for {LEARNER_NAMES[learner]}"
        table.append(
            {
                "learner": LEARNER_NAMES[learner].removeprefix("the "),
                "samples": quoted_power(own.log10_n_for_excess) if bracketed else "off the grid",
                "95% interval": _interval(own) if bracketed else "",
                "fits at each n": f"{own.fits.min().item():,.0f}",
            }
        )
    if not needs:
        return Finding("No learner crosses the target between these sample sizes; widen n_samples.")
    first, *later = needs
    told = [first, *later[-1:]]
    ends = ", and ".join(needs[learner] for learner in told)
    return Finding(
        f"An excess risk of {target:g} takes a sample of {ends}, with 95% confidence.",
        [
            f"That is at {describe(cell, SYMBOLS)}, where finding the exact mean half of the time "
            f"takes {quoted_power(model.log10_n_minimax)} samples.",
            "Each need holds for that recipe of training alone, and its interval leaves out the "
            "error of interpolating between sample sizes.",
            *_growth(cube.sel(target_excess=target), [*needs][-1]),
        ],
        table,
        MEANINGS,
        _caution(model.sel(learner=told)),
    )


def _need(own: xr.Dataset) -> str:
    """One number only where its interval leaves no room for another."""
    if _ratio_of_limits(own) <= _SHARP_RATIO:
        return f"about {quoted_power(own.log10_n_for_excess, 2)}"
    return _interval(own)


def _ratio_of_limits(cube: xr.Dataset) -> xr.DataArray:
    return 10 ** (cube.log10_n_for_excess_ci_high - cube.log10_n_for_excess_ci_low)


def _interval(own: xr.Dataset) -> str:
    """A need's 95% interval. A limit is NaN where it lies beyond the grid of sample sizes."""
    low, high = own.log10_n_for_excess_ci_low, own.log10_n_for_excess_ci_high
    if low.isnull() and high.isnull():
        return "unknown size"
    if low.isnull():
        return f"at most {quoted_power(high)}"
    if high.isnull():
        return f"at least {quoted_power(low)}"
    return " to ".join(dict.fromkeys(map(quoted_power, (low, high))))


def _caution(learners: xr.Dataset) -> str:
    ratio = _ratio_of_limits(learners)
    rough = ratio.isnull() | (ratio > _ROUGH_RATIO)
    if not rough.any():
        return ""
    return f"rough, from {learners.fits.where(rough).min().item():,.0f} fits"


def best_bracketed(cube: xr.Dataset) -> Cell:
    """The last network and the least target, among those that have the most learners' needs."""
    counts = cube.log10_n_for_excess.count("learner") + cube.true_risk.notnull()
    counts = counts.isel(target_excess=slice(None, None, -1))
    return cell_at(counts, np.flatnonzero(counts == counts.max())[-1])


def _growth(cube: xr.Dataset, learner: str) -> Iterator[str]:
    cube = cube.sel(learner=learner)
    held = fullest_slice(cube.log10_n_for_excess.notnull(), _AXES)
    needs = cube.sel(held).log10_n_for_excess
    told = [
        rf"{SYMBOLS[axis]}^{{{power:z.2f} \pm {error:.2f}}}"
        for axis, (power, error) in powers(needs, cube.sel(held).log10_n_for_excess_se).items()
        if needs.dropna(axis, how="all")[axis].size >= _VALUES_FOR_POWERS
    ]
    if told and cube.fits.min() >= _FITS_FOR_POWERS:
        yield (
            f"Over {needs.count().item():,} networks with {describe(held, SYMBOLS)}, the need of "
            f"{LEARNER_NAMES[learner]} grows as ${' '.join(told)}$."
        )


def powers(
    log10_n: xr.DataArray, errors: xr.DataArray, axes: Sequence[str] = _AXES
) -> dict[str, tuple[float, float]]:
    """By least squares, the power of each axis that varies and its error; none if they are tied."""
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
    return {axis: (fit[index], spreads[index]) for index, axis in enumerate(varied)}
