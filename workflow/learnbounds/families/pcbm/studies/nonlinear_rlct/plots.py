"""Sampled networks: what losing labels gains under each activation, and each model's bounds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.declaration.parts import on_request
from learnbounds.families.pcbm.studies.nonlinear_rlct.report import (
    TANH_CONDITION,
    describe_model,
    label_models,
)
from learnbounds.plots import style
from learnbounds.plots.estimates import BARS, draw_estimates, flag_unconverged
from learnbounds.plots.marks import whole_ticks
from learnbounds.plots.slicing import fullest_slice, preferably, spread_cells

_MAX_MODELS = 14
_INCHES_PER_MODEL = 0.85
_MIN_WIDTH_INCHES = 5.6
_HEIGHT_INCHES = 3.9
# A bound's marker stands this far to the right of its model, clear of the gain's bar.
_BOUND_OFFSET = 0.24
_CBM: dict[str, Any] = {"color": style.BASELINE, "label": "full CBM, exact"}
_EXACT: dict[str, Any] = {"color": style.EXACT, "label": "PCBM, exact"}
_PAPER: dict[str, Any] = {"color": style.PAPER, "label": "Hayashi and Sawada's bound"}
_COUNT: dict[str, Any] = {"color": style.MUTED, "label": "bound by counting weights"}


def sampled_networks(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Sampled networks, beside their bounds and the full CBM."""
    cube = cubes["nonlinear_rlct"]
    sampled = cube.rlct_estimate.notnull().transpose("activation", "training", ...)
    cells = spread_cells(sampled, _MAX_MODELS)
    table = xr.concat([cube.sel(cell, drop=True) for cell in cells], "model")
    labels = label_models(cells)
    x = np.arange(len(cells))
    figure, (axes,) = style.panels(1)
    figure.set_size_inches(max(_MIN_WIDTH_INCHES, _INCHES_PER_MODEL * len(cells)), _HEIGHT_INCHES)
    _draw_formulas(axes, x, table)
    _draw_sampled(axes, x, table)
    ticks = [label.replace(", ", "\n").replace("trained ", "") for label in labels.own]
    axes.set_xticks(x, ticks, size=8)
    axes.set(ylabel="learning coefficient λ", xlim=(-0.5, len(cells) - 0.5), title=labels.shared)
    axes.set_ylim(bottom=0)
    axes.grid(False, axis="x")
    style.shared_legend(figure)

    caption = (
        "The gain is the drop from the full CBM, which labels every unit. Hayashi and Sawada's "
        "bound is Theorem 4.1, Corollary 5.2 for categorical data, or eq. 48 if trained separately."
        f"{_tanh_note(cube)} {BARS}"
    )
    total = int(sampled.sum())
    if len(cells) < total:
        caption = f"It shows {len(cells)} of {total:,} models. {caption}"
    return style.Drawing(figure, caption)


def _draw_formulas(axes: Axes, x: Any, table: xr.Dataset) -> None:
    """Draw each model's gain as a bar, its exact values as dashes, and its bound beside them."""
    estimate = table.rlct_estimate.where(table.converged == 1)
    axes.vlines(x, estimate, table.rlct_cbm_exact, "#eeeeee", linewidth=16, label="the gain")
    for exact, look in ((table.rlct_cbm_exact, _CBM), (table.rlct_exact, _EXACT)):
        if exact.count():
            axes.plot(x, exact, "_", markersize=16, markeredgewidth=1.8, **look)
    # The bound by counting is shown only where the paper has none.
    count_bound = table.rlct_count_upper.where(table.rlct_upper.isnull())
    for bound, look in ((table.rlct_upper, _PAPER), (count_bound, _COUNT)):
        if bound.count():
            axes.plot(x + _BOUND_OFFSET, bound, "<", **look)


def _tanh_note(cube: xr.Dataset) -> str:
    if "tanh" not in cube.activation:
        return ""
    return f" No exact value is known for a tanh PCBM. {TANH_CONDITION}"


def _draw_sampled(axes: Axes, x: Any, cells: xr.Dataset) -> None:
    cbm = {"label": "full CBM, sampled", "marker": "s", "markerfacecolor": "white"}
    converged = cells.converged
    estimate = cells.rlct_estimate
    draw_estimates(axes, x, cells.rlct_cbm_estimate, cells.rlct_cbm_estimate_se, converged, **cbm)
    draw_estimates(axes, x, estimate, cells.rlct_estimate_se, converged, label="PCBM, sampled")
    flag_unconverged(axes, x, estimate, converged)


@on_request
def activation_gain(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """CBM against PCBM, by activation."""
    cube = cubes["nonlinear_rlct"]
    possible = preferably(cube.rlct_estimate.notnull(), cube.training == "joint")
    cell = fullest_slice(possible, ("tacit_dim", "activation"))
    part = cube.sel(cell).dropna("activation", how="all", subset=["rlct_estimate"])
    figure, panels = style.panels(part.sizes["activation"])
    for axes, activation in zip(panels, part.activation.to_numpy(), strict=True):
        _draw_widths(axes, part.sel(activation=activation))
        axes.set(title=f"{activation} units", xlabel="tacit units H₁", ylabel="λ")
        axes.set_ylim(0, 1.1 * max(part.rlct_cbm_exact.max().item(), 1))
    figure.suptitle(describe_model(cell), fontsize="medium")
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        f"Learning coefficients of a PCBM and of the CBM that labels all its units, for "
        f"{describe_model(cell)}. The drop between them is the gain."
        f"{_tanh_note(part)} {BARS}",
    )


def _draw_widths(axes: Axes, line: xr.Dataset) -> None:
    x = line.tacit_dim
    axes.plot(x, line.rlct_cbm_exact, marker="_", markersize=12, **_CBM)
    if line.activation == "tanh":
        axes.plot(x, line.rlct_count_upper, "v:", **_COUNT)
    else:
        axes.plot(x, line.rlct_exact, marker="_", markersize=12, **_EXACT)
    _draw_sampled(axes, x, line)
    axes.set_xlim(x[0] - 0.5, x[-1] + 0.5)
    whole_ticks(axes.xaxis)
