"""What the report says of the `learners` study, computed from its cube."""

from collections.abc import Iterator, Sequence

import numpy as np
import xarray as xr

from learnbounds.engine.finding import Finding, quoted_power
from learnbounds.engine.lookup import Cell, cell_at
from learnbounds.families.backwards.common.symbols import LEARNER_NAMES, MEANINGS, SYMBOLS
from learnbounds.plots.slicing import describe, fullest_slice

_AXES = ("input_dim", "depth", "rank")
# With fewer fits a cell, or values of an axis, a power is too rough to print.
_FITS_FOR_POWERS, _VALUES_FOR_POWERS = 8, 3


def findings(cube: xr.Dataset) -> Finding:
    cell = best_bracketed(cube)
    model, target = cube.sel(cell), cell.pop("target_excess")
    needs, table = {}, []
    for learner in (name for name in LEARNER_NAMES if name in cube.learner):
        own = model.sel(learner=learner)
        need, low, high = (
            quoted_power(log10_n) if np.isfinite(log10_n) else "off the grid"
            for log10_n in (own[f"log10_n_for_excess{end}"] for end in ("", "_ci_low", "_ci_high"))
        )
        if bracketed := own.log10_n_for_excess.notnull():
            needs[learner] = (
                f"{quoted_power(own.log10_n_for_excess, 2)} for {LEARNER_NAMES[learner]}"
            )
        table.append(
            {
                "learner": LEARNER_NAMES[learner].removeprefix("the "),
                "samples": need,
                "95% interval": f"{low} to {high}" if bracketed else "",
                "fits at each n": f"{own.fits.min().item():,.0f}",
            }
        )
    if not needs:
        return Finding("No learner crosses the target between these sample sizes; widen n_samples.")
    first, *later = needs.values()
    ends = ", and ".join([first, *later[-1:]])
    return Finding(
        f"An excess risk of {target:g} takes a sample of about {ends}.",
        [
            f"That is at {describe(cell, SYMBOLS)}, where finding the exact mean half of the time "
            f"takes {quoted_power(model.log10_n_minimax)} samples.",
            "Each need holds for that recipe of training alone, and its interval leaves out the "
            "error of interpolating between sample sizes.",
            *_growth(cube.sel(target_excess=target), [*needs][-1]),
        ],
        table,
        MEANINGS,
    )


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
