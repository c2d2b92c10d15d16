"""Sampled coefficients and multiplicities of deep PCBMs, against the derived ones."""

from collections.abc import Mapping

import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.cubes.lookup import section_of
from learnbounds.engine.statements.quoting import quoted
from learnbounds.families.pcbm.common.plots import (
    depth_lines,
    draw_depth_curves,
    draw_differences,
    model_title,
    some_cells,
    telling_models,
)
from learnbounds.plots import style
from learnbounds.plots.estimates import BARS, draw_estimates, flag_cells
from learnbounds.plots.marks import whole_ticks


def deep_sampled(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Sampled learning coefficients and multiplicities of deep networks."""
    cube = cubes["deep_rlct_mcmc"]
    (model,), cells = telling_models(cube, 1), some_cells(cube)
    figure, (depth, errors, multiplicities) = style.panels(3)
    _draw_depth(depth, cube.sel(model))
    depth.set_title(model_title(model))
    draw_differences(errors, cells, cells.multiplicity > 1, "sampled, m > 1")
    _draw_multiplicities(multiplicities, cells)
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        r"The learning coefficient, sampled as $t \cdot E[K]/2$ at $t$ = "
        f"{quoted(section_of(cube)['inverse_temperature'])}. Left: the PCBM that depth changes "
        rf"most. Middle: a finite $t$ lowers an estimate by about $(m-1)/\log t$. Right: "
        f"the multiplicity $m$ that this shortfall gives, where $t$ is high enough. {BARS}",
    )


def _draw_depth(axes: Axes, model: xr.Dataset) -> None:
    draw_depth_curves(axes, model)
    lines = [(x.encoder_depth + x.decoder_depth, x) for x in depth_lines(model).values()]
    for depth, line in lines:
        estimate, error = line.rlct_estimate, line.rlct_estimate_se
        draw_estimates(axes, depth, estimate, error, line.converged, label="sampled")
    for depth, line in lines:
        flag_cells(axes, depth, line.rlct_estimate, line)


def _draw_multiplicities(axes: Axes, cells: xr.Dataset) -> None:
    exact, estimate = cells.multiplicity, cells.multiplicity_estimate
    ends = [0.5, float(exact.max()) + 0.5]
    axes.plot(ends, ends, color=style.EXACT)
    measured = cells.converged.where(estimate.notnull())
    # Cells of one multiplicity stand side by side, in the order of their λ.
    beside = 0.5 * (cells.rlct_exact.argsort().argsort() + 0.5) / exact.size - 0.25
    draw_estimates(axes, exact + beside, estimate, cells.multiplicity_estimate_se, measured)
    if not (measured == 1).any():
        axes.set_title("no cell shows its multiplicity")
    axes.set(xlabel="exact multiplicity m", ylabel="m from the slope in 1/log t")
    whole_ticks(axes.xaxis)
