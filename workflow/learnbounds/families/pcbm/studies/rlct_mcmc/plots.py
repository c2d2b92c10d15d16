"""The figures of the `rlct_mcmc` study."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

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
# The first panel runs along the first of these axes that has enough values, or else the longest.
_ENOUGH_VALUES = 4
_AXIS_LABELS = {
    "concept_dim": "labelled concepts H₂",
    "tacit_dim": "tacit units H₁",
    "concept_rank": "concept rank k",
    "true_rank": "true rank r",
    "input_dim": "inputs N",
    "output_dim": "outputs M",
}


class _NetworkSize(NamedTuple):
    inputs: int
    outputs: int
    hidden: int


class _PanelRanks(NamedTuple):
    """The true ranks r and k. The second is None unless it is an axis of the cube."""

    tacit: int
    concept: int | None


def sampled_rlct(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Sampled learning coefficients, against the exact value and the bound."""
    cube = cubes["rlct_mcmc"]
    possible = cube.rlct_exact.notnull()
    candidates = [axis for axis in _AXIS_LABELS if axis in cube.dims]
    along = max(candidates, key=lambda axis: min(int(possible.sum(axis).max()), _ENOUGH_VALUES))
    others = fullest_slice(possible, [along])
    cells = some_cells(cube)
    t = section_of(cube)["inverse_temperature"]

    figure, (line, scatter, errors) = style.panels(3)
    _draw_line(line, cube.sel(others), along)
    line.set_title(describe(others, PCBM_SYMBOLS))
    _draw_scatter(scatter, cells)
    # Far from the limit, other causes dwarf the bias of a multiplicity.
    biased = (cells.multiplicity == 2) & (cells.near_limit == 1)
    if biased.any():
        label = "−1/log t, leading bias for m = 2"
        errors.axhline(-1 / math.log(t), color=style.BASELINE, linestyle=":", label=label)
    draw_differences(errors, cells, biased, "sampled, m = 2")
    style.shared_legend(figure)
    caption = (
        rf"The learning coefficient, sampled as $t \cdot E[K]/2$ at $t$ = {quoted(t)}, with its "
        "exact value and the bound of Theorem 4.1. "
    )
    if biased.any():
        caption += _MULTIPLICITY_NOTE
    return style.Drawing(figure, caption + BARS)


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
    size, cells = _commonest_size(table)
    inputs, outputs, hidden = size
    shown_ranks = spread(_distinct_ranks(cells), _MAX_PANELS)

    figure, panels = style.panels(len(shown_ranks))
    for axes, ranks in zip(panels, shown_ranks, strict=True):
        _draw_theory(axes, size, ranks)
        _draw_sampled(axes, cells, ranks)
        title = f"true rank r = {ranks.tacit}"
        if ranks.concept is not None:
            title += f", concept rank k = {ranks.concept}"
        axes.set(
            title=title,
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


def _commonest_size(table: xr.Dataset) -> tuple[_NetworkSize, xr.Dataset]:
    """The N, M and H that most cells have, and those cells. Of several, it takes the middle one."""
    hidden = table.tacit_dim + table.concept_dim
    sizes = np.column_stack([table.input_dim, table.output_dim, hidden])
    counts = Counter(_NetworkSize(*size) for size in sizes.tolist())
    most = max(counts.values())
    commonest = sorted(size for size, count in counts.items() if count == most)
    chosen = commonest[len(commonest) // 2]
    return chosen, table.isel(cell=(sizes == chosen).all(axis=1))


def _distinct_ranks(cells: xr.Dataset) -> list[_PanelRanks]:
    tacit_ranks = cells.true_rank.values.tolist()
    if "concept_rank" not in cells:
        return [_PanelRanks(rank, None) for rank in sorted(set(tacit_ranks))]
    return sorted(set(map(_PanelRanks, tacit_ranks, cells.concept_rank.values.tolist())))


def _draw_theory(axes: Axes, size: _NetworkSize, ranks: _PanelRanks) -> None:
    """Draw the formulas for the CBM and the PCBM against the number of tacit units."""
    inputs, outputs, hidden = size
    fewest_concepts = ranks.concept or 0
    tacit = np.arange(hidden - fewest_concepts + 1)
    # With k fixed, the CBM's line rises, since each tacit unit adds to the rank of its truth.
    cbm = cbm_generic(inputs, outputs, tacit, hidden - tacit, ranks.concept)
    if (cbm == cbm[0]).all():
        axes.axhline(cbm[0], color=style.BASELINE, label="CBM, exact")
    else:
        curve(axes, tacit, cbm, "", color=style.BASELINE, label="CBM, exact")
    printed = hidden * (inputs + outputs) / 2
    if (cbm != printed).any():
        axes.axhline(printed, color=style.BASELINE, linestyle=":", label="CBM, as in eq. 42")

    tacit = tacit[tacit >= ranks.tacit]
    shape = (inputs, outputs, tacit, hidden - tacit, ranks.tacit)
    bound = {"color": style.PAPER, "linestyle": "--", "label": "PCBM, bound of Theorem 4.1"}
    curve(axes, tacit, pcbm_upper(*shape), "v", **bound)
    exact = {"color": style.EXACT, "markersize": 10, "label": "PCBM, exact"}
    curve(axes, tacit, pcbm_generic(*shape, ranks.concept).rlct, "_", **exact)


def _draw_sampled(axes: Axes, cells: xr.Dataset, ranks: _PanelRanks) -> None:
    # The full CBM has no tacit part, so the cube holds it under true rank 0.
    chosen = (cells.true_rank == ranks.tacit) | (cells.tacit_dim == 0)
    if ranks.concept is not None:
        chosen = chosen & (cells.concept_rank == ranks.concept)
    shown = cells.isel(cell=chosen.to_numpy())
    x, y = shown.tacit_dim, shown.rlct_estimate
    draw_estimates(axes, x, y, shown.rlct_estimate_se, shown.converged, label="sampled")
    flag_cells(axes, x, y, shown)
