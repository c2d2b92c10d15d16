"""What the figures of several studies share."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.cubes.lookup import Cell, cell_at, count, section_of
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.plots import style
from learnbounds.plots.estimates import BARS, draw_estimates, flag_cells
from learnbounds.plots.marks import curve, label_as_powers, whole_ticks
from learnbounds.plots.slicing import describe, preferably, spread, spread_cells

_MAX_PANELS, _MAX_CELLS = 6, 400
DEPTHS = ["encoder_depth", "decoder_depth"]


def draw_models(
    cube: xr.Dataset,
    draw_model: Callable[[Axes, xr.Dataset], None],
    ylabel: str,
    caption: str,
) -> style.Drawing:
    """`draw_model` gets one model's values along `n_samples`, and draws them against log₁₀ n."""
    possible = cube.rlct_exact.notnull()
    # A model without hidden units learns nothing, and its panel would show only zeros.
    models = spread_cells(preferably(possible, cube.rlct_exact > 0), _MAX_PANELS)
    figure, panels = style.panels(len(models))
    for axes, model in zip(panels, models, strict=True):
        draw_model(axes, cube.sel(model))
        axes.set(title=describe(model, PCBM_SYMBOLS), xlabel="sample size n", ylabel=ylabel)
        label_as_powers(axes.xaxis)
        low, high = axes.get_ylim()
        if high - low < 0.1:
            axes.set_ylim(low - 0.5, high + 0.5)
    style.shared_legend(figure)
    total = int(possible.sum())
    scope = "" if len(models) == total else f" The panels show {len(models)} of {total:,} models."
    section = section_of(cube)
    datasets = section["datasets"] * section.get("replicates", 1)
    return style.Drawing(
        figure,
        f"{caption} Each point is a mean over {datasets:,} data sets.{scope} {BARS}",
    )


def some_cells(cube: xr.Dataset) -> xr.Dataset:
    """A table of cells that keeps unconverged ones in view. Its `title` says how many it has."""
    converged = cube.converged.to_numpy().ravel()
    kept = [
        i for flag in (1, 0) for i in spread(np.flatnonzero(converged == flag).tolist(), _MAX_CELLS)
    ]
    columns = {name: v.transpose(*cube.converged.dims).to_numpy() for name, v in cube.items()}
    total = count(cube.converged)
    return xr.Dataset(
        {name: ("cell", values.ravel()[kept]) for name, values in columns.items()},
        attrs={"title": "all cells" if len(kept) == total else f"{len(kept):,} of {total:,} cells"},
    )


def draw_differences(axes: Axes, cells: xr.Dataset, tied: xr.DataArray, label: str) -> None:
    """Sampled less exact λ. The `tied` cells, which a multiplicity biases, get their own marker."""
    exact, error = cells.rlct_exact, cells.rlct_estimate - cells.rlct_exact
    se, converged = cells.rlct_estimate_se, cells.converged
    axes.axhline(0, color=style.EXACT)
    draw_estimates(axes, exact, error, se, converged.where(~tied))
    look = {"color": style.BASELINE, "marker": "s", "label": label}
    draw_estimates(axes, exact, error, se, converged.where(tied), **look)
    flag_cells(axes, exact, error, cells)
    axes.set(title=cells.title, xlabel="exact λ", ylabel="sampled − exact")
    keep_a_unit_in_view(axes)


def keep_a_unit_in_view(axes: Axes) -> None:
    low, high = axes.get_xlim()
    if high - low < 1:
        axes.set_xlim((low + high - 1) / 2, (low + high + 1) / 2)


def telling_models(cube: xr.Dataset, most: int) -> list[Cell]:
    """Cells off the depth axes, evenly spaced from the one that depth changes most to the least.

    They are PCBMs, if any are.
    """
    top, bottom = cube.rlct_exact.max(DEPTHS), cube.rlct_exact.min(DEPTHS)
    shown = preferably(top.notnull(), top > 0, cube.concept_dim > 0, cube.tacit_dim > 0)
    positions = np.flatnonzero(shown.transpose(*top.dims))
    kept = (bottom / top.where(top > 0)).to_numpy().ravel()[positions]
    return [cell_at(top, i) for i in spread(positions[kept.argsort(stable=True)].tolist(), most)]


def model_title(model: Cell) -> str:
    """On two lines, since wide networks have long numbers."""
    sizes = {axis: value for axis, value in model.items() if axis.endswith("_dim")}
    others = {axis: value for axis, value in model.items() if axis not in sizes}
    return f"{describe(sizes, PCBM_SYMBOLS)}\n{describe(others, PCBM_SYMBOLS)}"


def depth_lines(model: xr.Dataset) -> dict[str, xr.Dataset]:
    """The model along each depth axis that has several values, with the other at its least."""
    lines = {"encoder": model.isel(decoder_depth=0), "decoder": model.isel(encoder_depth=0)}
    longer = {side: line for side, line in lines.items() if line.rlct_exact.size > 1}
    return longer or {"encoder": lines["encoder"]}


def draw_depth_curves(axes: Axes, model: xr.Dataset) -> None:
    looks = {"encoder": ("o", style.EXACT, "-"), "decoder": ("s", style.TIGHT, "--")}
    for side, line in depth_lines(model).items():
        marker, colour, dashes = looks[side]
        look = {"color": colour, "linestyle": dashes, "fillstyle": "none", "markersize": 6}
        depth = line.encoder_depth + line.decoder_depth
        label = f"exact λ, deeper {side}" if depth.size > 1 else "exact λ"
        curve(axes, depth, line.rlct_exact, marker, label=label, **look)
    axes.set(xlabel="extra hidden layers", ylabel="learning coefficient λ")
    start_at_zero(axes)
    whole_ticks(axes.xaxis)


def start_at_zero(axes: Axes) -> None:
    """So that a change of 1% looks like one."""
    axes.update_datalim([(axes.dataLim.x0, 0)])
    axes.autoscale_view()
