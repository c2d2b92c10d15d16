"""The figures of the `rlct_mcmc` study."""

import math
from collections import Counter
from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.cubes.lookup import section_of
from learnbounds.engine.statements.quoting import quoted
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.plots import draw_differences, keep_a_unit_in_view, some_cells
from learnbounds.families.pcbm.theory.rlct import cbm_generic, pcbm_generic, pcbm_upper
from learnbounds.plots import style
from learnbounds.plots.estimates import BARS, draw_estimates, flag_cells
from learnbounds.plots.marks import curve, whole_ticks
from learnbounds.plots.slicing import describe, fullest_slice, spread

_MAX_PANELS = 3
_MULTIPLICITY_NOTE = (
    r"Where the multiplicity $m$ is 2, a finite $t$ lowers the estimate by about $1/\log t$. "
)
# In order of preference for the first panel.
_AXIS_LABELS = {
    "concept_dim": "labelled concepts H₂",
    "tacit_dim": "tacit units H₁",
    "concept_rank": "concept rank k",
    "true_rank": "true rank r",
    "input_dim": "inputs N",
    "output_dim": "outputs M",
}


def sampled_rlct(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Sampled learning coefficients, against the exact value and the bound."""
    cube = cubes["rlct_mcmc"]
    possible = cube.rlct_exact.notnull()
    axes = (axis for axis in _AXIS_LABELS if axis in cube.dims)
    along = max(axes, key=lambda axis: min(int(possible.sum(axis).max()), 4))
    others = fullest_slice(possible, [along])
    cells, t = some_cells(cube), section_of(cube)["inverse_temperature"]

    figure, (line, scatter, errors) = style.panels(3)
    _draw_line(line, cube.sel(others), along)
    line.set_title(describe(others, PCBM_SYMBOLS))
    _draw_scatter(scatter, cells)
    # Far from the limit, other causes dwarf the bias of a multiplicity.
    tied = (cells.multiplicity == 2) & (cells.near_limit == 1)
    if tied.any():
        label = "−1/log t, leading bias for m = 2"
        errors.axhline(-1 / math.log(t), color=style.BASELINE, linestyle=":", label=label)
    draw_differences(errors, cells, tied, "sampled, m = 2")
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        rf"The learning coefficient, sampled as $t \cdot E[K]/2$ at $t$ = {quoted(t)}, with its "
        "exact value and the bound of Theorem 4.1. "
        f"{_MULTIPLICITY_NOTE * bool(tied.any())}{BARS}",
    )


def _draw_line(axes: Axes, line: xr.Dataset, along: str) -> None:
    x = line[along]
    bound = {"color": style.PAPER, "linestyle": "--", "label": "bound of Theorem 4.1"}
    curve(axes, x, line.rlct_upper, "v", **bound)
    curve(axes, x, line.rlct_exact, "_", color=style.EXACT, markersize=10, label="exact λ")
    draw_estimates(
        axes, x, line.rlct_estimate, line.rlct_estimate_se, line.converged, label="sampled"
    )
    flag_cells(axes, x, line.rlct_estimate, line)
    axes.set(xlabel=_AXIS_LABELS[along], ylabel="learning coefficient")
    keep_a_unit_in_view(axes)
    whole_ticks(axes.xaxis)


def _draw_scatter(axes: Axes, cells: xr.Dataset) -> None:
    exact = cells.rlct_exact
    ends = [max(float(exact.min()) - 0.5, 0), float(exact.max()) + 0.5]
    axes.plot(ends, ends, color=style.EXACT)
    axes.plot(exact, cells.rlct_upper, "v", color=style.PAPER, markersize=3, alpha=0.7)
    draw_estimates(axes, exact, cells.rlct_estimate, cells.rlct_estimate_se, cells.converged)
    flag_cells(axes, exact, cells.rlct_estimate, cells)
    axes.set(title=cells.title, xlabel="exact λ", ylabel="learning coefficient")


def tacit_concepts(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """CBM against PCBM as concepts become tacit."""
    cube = cubes["rlct_mcmc"]
    table = cube.stack(cell=cube.rlct_exact.dims).dropna("cell", subset=["rlct_exact"])
    widths = np.column_stack(
        [table.input_dim, table.output_dim, table.tacit_dim + table.concept_dim]
    )
    counts = Counter(map(tuple, widths.tolist()))
    most = max(counts.values())
    fullest = sorted(key for key, count in counts.items() if count == most)
    inputs, outputs, hidden = fullest[len(fullest) // 2]
    cells = table.isel(cell=(widths == (inputs, outputs, hidden)).all(axis=1))
    ranks = spread(sorted(set(_ranks(cells))), _MAX_PANELS)

    figure, panels = style.panels(len(ranks))
    for axes, (rank, k) in zip(panels, ranks, strict=True):
        _draw_theory(axes, inputs, outputs, hidden, rank, k)
        _draw_sampled(axes, cells, rank, k)
        axes.set(
            title=f"true rank r = {rank}" + f", concept rank k = {k}" * (k is not None),
            xlabel=f"tacit units H₁, of H = {hidden}",
            ylabel="λ, the limit of n·E[Gₙ]",
            xlim=(-0.5 - hidden / 50, 0.5 + 1.02 * hidden),
        )
        whole_ticks(axes.xaxis)
    limits = [limit for axes in panels for limit in axes.get_ylim()]
    for axes in panels:
        axes.set_ylim(min(limits), max(limits))
    where = f"N = {inputs}, M = {outputs}, H = {hidden}"
    figure.suptitle(where, fontsize="medium")
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        f"Learning coefficients as $H_1$ of a CBM's $H$ concepts lose their labels, for {where}. "
        "The drop from the CBM's line is the gain. The models "
        "predict different numbers of concepts, and a PCBM with $H_1 < r$ cannot hold the truth. "
        f"{BARS}",
    )


def _ranks(cells: xr.Dataset) -> list[tuple[int, int | None]]:
    """Each cell's r, and its k if that is an axis."""
    ranks = cells.true_rank.values.tolist()
    ks = cells.concept_rank.values.tolist() if "concept_rank" in cells else [None] * len(ranks)
    return list(zip(ranks, ks, strict=True))


def _draw_theory(
    axes: Axes, inputs: int, outputs: int, hidden: int, rank: int, k: int | None
) -> None:
    # With k fixed, the CBM's line rises: each tacit unit adds to the rank of its truth.
    tacit = np.arange(hidden - (k or 0) + 1)
    cbm = cbm_generic(inputs, outputs, tacit, hidden - tacit, k)
    if (cbm == cbm[0]).all():
        axes.axhline(cbm[0], color=style.BASELINE, label="CBM, exact")
    else:
        curve(axes, tacit, cbm, "", color=style.BASELINE, label="CBM, exact")
    if (cbm != (printed := hidden * (inputs + outputs) / 2)).any():
        axes.axhline(printed, color=style.BASELINE, linestyle=":", label="CBM, as in eq. 42")
    tacit = tacit[rank:]
    shape = (inputs, outputs, tacit, hidden - tacit, rank)
    bound = {"color": style.PAPER, "linestyle": "--", "label": "PCBM, bound of Theorem 4.1"}
    curve(axes, tacit, pcbm_upper(*shape), "v", **bound)
    exact = {"color": style.EXACT, "markersize": 10, "label": "PCBM, exact"}
    curve(axes, tacit, pcbm_generic(*shape, k)[0], "_", **exact)


def _draw_sampled(axes: Axes, cells: xr.Dataset, rank: int, k: int | None) -> None:
    # The full CBM has no tacit part, so the cube holds it under true rank 0.
    chosen = (cells.true_rank == rank) | (cells.tacit_dim == 0)
    if k is not None:
        chosen = chosen & (cells.concept_rank == k)
    shown = cells.isel(cell=chosen.to_numpy())
    x, estimate = shown.tacit_dim, shown.rlct_estimate
    draw_estimates(axes, x, estimate, shown.rlct_estimate_se, shown.converged, label="sampled")
    flag_cells(axes, x, estimate, shown)
