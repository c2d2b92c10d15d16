"""What the figures of several studies share."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.cubes.lookup import Cell, cell_at, count, section_of
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.plots import style
from learnbounds.plots.estimates import BARS, draw_estimates, flag_cells
from learnbounds.plots.marks import curve, label_as_powers, whole_ticks
from learnbounds.plots.slicing import describe, preferably, spread, spread_cells

_MAX_PANELS = 6
# A scatter plot shows at most this many converged cells, and as many unconverged ones.
_MAX_CELLS = 400
# A y axis with a smaller range than this would magnify noise, so it is widened by 1.
_MIN_Y_RANGE = 0.1
DEPTHS = ["encoder_depth", "decoder_depth"]
_DEPTH_LOOKS: dict[str, dict[str, Any]] = {
    "encoder": {"marker": "o", "color": style.EXACT, "linestyle": "-"},
    "decoder": {"marker": "s", "color": style.TIGHT, "linestyle": "--"},
}


def draw_models(
    cube: xr.Dataset,
    draw_model: Callable[[Axes, xr.Dataset], None],
    ylabel: str,
    caption: str,
) -> style.Drawing:
    """A figure with a panel for each of a few models.

    `draw_model` gets one model's values along `n_samples`, and draws them against log₁₀ n.
    """
    possible = cube.rlct_exact.notnull()
    # A model without hidden units learns nothing, and its panel would show only zeros.
    models = spread_cells(preferably(possible, cube.rlct_exact > 0), _MAX_PANELS)
    figure, panels = style.panels(len(models))
    for axes, model in zip(panels, models, strict=True):
        draw_model(axes, cube.sel(model))
        axes.set(title=describe(model, PCBM_SYMBOLS), xlabel="sample size n", ylabel=ylabel)
        label_as_powers(axes.xaxis)
        low, high = axes.get_ylim()
        if high - low < _MIN_Y_RANGE:
            axes.set_ylim(low - 0.5, high + 0.5)
    style.shared_legend(figure)
    section = section_of(cube)
    datasets = section["datasets"] * section.get("replicates", 1)
    caption += f" Each point is a mean over {datasets:,} data sets."
    total = int(possible.sum())
    if len(models) != total:
        caption += f" The panels show {len(models)} of {total:,} models."
    return style.Drawing(figure, f"{caption} {BARS}")


def some_cells(cube: xr.Dataset) -> xr.Dataset:
    """An even sample of the cells along one dimension, `cell`. Its `title` says how many it has.

    Converged and unconverged cells are sampled apart, so that a few of the latter stay in view.
    """
    converged = cube.converged.to_numpy().ravel()
    kept = [
        *spread(np.flatnonzero(converged == 1).tolist(), _MAX_CELLS),
        *spread(np.flatnonzero(converged == 0).tolist(), _MAX_CELLS),
    ]
    columns = {
        name: ("cell", variable.transpose(*cube.converged.dims).to_numpy().ravel()[kept])
        for name, variable in cube.items()
    }
    total = count(cube.converged)
    title = "all cells" if len(kept) == total else f"{len(kept):,} of {total:,} cells"
    return xr.Dataset(columns, attrs={"title": title})


def draw_differences(axes: Axes, cells: xr.Dataset, biased: xr.DataArray, label: str) -> None:
    """Draw the sampled λ less the exact one.

    The cells that are `biased` by a multiplicity get a marker of their own, with this `label`.
    """
    exact = cells.rlct_exact
    difference = cells.rlct_estimate - exact
    se = cells.rlct_estimate_se
    axes.axhline(0, color=style.EXACT)
    draw_estimates(axes, exact, difference, se, cells.converged.where(~biased))
    look = {"color": style.BASELINE, "marker": "s", "label": label}
    draw_estimates(axes, exact, difference, se, cells.converged.where(biased), **look)
    flag_cells(axes, exact, difference, cells)
    axes.set(title=cells.title, xlabel="exact λ", ylabel="sampled − exact")
    keep_a_unit_in_view(axes)


def keep_a_unit_in_view(axes: Axes) -> None:
    """Widen the x axis to a range of 1, if it is narrower."""
    low, high = axes.get_xlim()
    if high - low < 1:
        axes.set_xlim((low + high - 1) / 2, (low + high + 1) / 2)


def models_by_effect_of_depth(cube: xr.Dataset, most: int) -> list[Cell]:
    """Up to `most` models, evenly spaced from the one that depth changes most to the least.

    A model is a cell without its two depths. Those with both kinds of hidden unit are preferred.
    """
    highest = cube.rlct_exact.max(DEPTHS)
    lowest = cube.rlct_exact.min(DEPTHS)
    eligible = preferably(highest.notnull(), highest > 0, cube.concept_dim > 0, cube.tacit_dim > 0)
    positions = np.flatnonzero(eligible.transpose(*highest.dims))
    share_left = (lowest / highest.where(highest > 0)).to_numpy().ravel()[positions]
    in_order = positions[share_left.argsort(stable=True)].tolist()
    return [cell_at(highest, position) for position in spread(in_order, most)]


def model_title(model: Cell) -> str:
    """A model's sizes on two lines, since wide networks have long numbers."""
    sizes = {axis: value for axis, value in model.items() if axis.endswith("_dim")}
    others = {axis: value for axis, value in model.items() if axis not in sizes}
    return f"{describe(sizes, PCBM_SYMBOLS)}\n{describe(others, PCBM_SYMBOLS)}"


def depth_lines(model: xr.Dataset) -> dict[str, xr.Dataset]:
    """The model along each depth axis that has several values, with the other at its least."""
    lines = {"encoder": model.isel(decoder_depth=0), "decoder": model.isel(encoder_depth=0)}
    longer = {side: line for side, line in lines.items() if line.rlct_exact.size > 1}
    return longer or {"encoder": lines["encoder"]}


def draw_depth_curves(axes: Axes, model: xr.Dataset) -> None:
    """Draw the exact λ against the depth of the encoder, and against that of the decoder."""
    for side, line in depth_lines(model).items():
        depth = line.encoder_depth + line.decoder_depth
        label = f"exact λ, deeper {side}" if depth.size > 1 else "exact λ"
        look = _DEPTH_LOOKS[side]
        curve(axes, depth, line.rlct_exact, label=label, fillstyle="none", markersize=6, **look)
    axes.set(xlabel="extra hidden layers", ylabel="learning coefficient λ")
    start_at_zero(axes)
    whole_ticks(axes.xaxis)


def start_at_zero(axes: Axes) -> None:
    """Extend the y axis to 0, so that a change of 1% looks small."""
    axes.update_datalim([(axes.dataLim.x0, 0)])
    axes.autoscale_view()
