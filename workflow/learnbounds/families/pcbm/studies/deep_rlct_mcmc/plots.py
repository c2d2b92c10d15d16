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
    models_by_effect_of_depth,
    some_cells,
)
from learnbounds.plots import style
from learnbounds.plots.estimates import BARS, draw_estimates, flag_cells
from learnbounds.plots.marks import whole_ticks

# The cells of one multiplicity are spread over this much of the x axis.
_CLUSTER_WIDTH = 0.5


def deep_sampled(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Sampled learning coefficients and multiplicities of deep networks."""
    cube = cubes["deep_rlct_mcmc"]
    (model,) = models_by_effect_of_depth(cube, 1)
    cells = some_cells(cube)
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
    lines = depth_lines(model).values()
    for line in lines:
        depth = line.encoder_depth + line.decoder_depth
        draw_estimates(
            axes, depth, line.rlct_estimate, line.rlct_estimate_se, line.converged, label="sampled"
        )
    for line in lines:
        flag_cells(axes, line.encoder_depth + line.decoder_depth, line.rlct_estimate, line)


def _draw_multiplicities(axes: Axes, cells: xr.Dataset) -> None:
    exact = cells.multiplicity
    estimate = cells.multiplicity_estimate
    ends = [0.5, float(exact.max()) + 0.5]
    axes.plot(ends, ends, color=style.EXACT)
    measured = cells.converged.where(estimate.notnull())
    # Cells of one multiplicity stand side by side, in the order of their λ.
    place = cells.rlct_exact.argsort().argsort()
    offset = _CLUSTER_WIDTH * (place + 0.5) / exact.size - _CLUSTER_WIDTH / 2
    draw_estimates(axes, exact + offset, estimate, cells.multiplicity_estimate_se, measured)
    if not (measured == 1).any():
        axes.set_title("no cell shows its multiplicity")
    axes.set(xlabel="exact multiplicity m", ylabel="m from the slope in 1/log t")
    whole_ticks(axes.xaxis)
