"""The figures of the `rlct` study."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize
from matplotlib.image import AxesImage

from learnbounds.engine.cubes.lookup import Cell
from learnbounds.engine.declaration.parts import on_request
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import bound_source
from learnbounds.plots import style
from learnbounds.plots.marks import curve, label_as_powers, log10_or_nan, whole_ticks
from learnbounds.plots.slicing import describe, fullest_slice, middle_cells, preferably, spread
from learnbounds.support.arrays import Floats

_MAX_PANELS = 3
_LABELS = {
    "rlct_cbm": "CBM, as printed (eq. 42)",
    "rlct_cbm_exact": "CBM, exact",
    "rlct_upper": "PCBM, bound ({bound})",
    "rlct_exact": "PCBM, exact",
}
_LOOKS: dict[str, dict[str, Any]] = {
    "rlct_cbm": {"color": style.BASELINE, "linestyle": ":", "marker": "x"},
    "rlct_cbm_exact": {"color": style.BASELINE, "linestyle": "-", "marker": "s"},
    "rlct_upper": {"color": style.PAPER, "linestyle": "--", "marker": "v"},
    "rlct_exact": {"color": style.EXACT, "linestyle": "-", "marker": "o"},
}

# The axes of a heat map, and the most values that it shows along each.
_PLANE = ("tacit_dim", "concept_dim")
_MAX_SIDE = 200
# An axis has at most this many tick labels, and fewer if they have more than two digits.
_MAX_SHORT_TICKS = 10
_MAX_LONG_TICKS = 4
# Each square shows its value if the map is this small, and its values are this short.
_MAX_ANNOTATED_SIDE = 10
_MAX_ANNOTATED_VALUE = 1000
_MAX_SIDE_FOR_LARGE_TEXT = 5
# How much red, green and blue each add to a colour's brightness.
_LUMINANCE = (0.3, 0.6, 0.1)


def rlct_concepts(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Learning coefficient against the number of concepts."""
    cube = cubes["rlct"]
    possible = cube.rlct_exact.notnull().any("concept_dim")
    models = middle_cells(preferably(possible, cube.true_rank > 0), _MAX_PANELS)
    bound = bound_source([model["output_classes"] for model in models])
    figure, panels = style.panels(len(models))
    for axes, model in zip(panels, models, strict=True):
        line = cube.sel(model)
        for name, label in _LABELS.items():
            curve(
                axes, line.concept_dim, line[name], label=label.format(bound=bound), **_LOOKS[name]
            )
        axes.set(title=describe(model, PCBM_SYMBOLS), xlabel="labelled concepts H₂")
        axes.set_ylim(bottom=0)
        whole_ticks(axes.xaxis)
    panels[0].set_ylabel("learning coefficient λ")
    style.shared_legend(figure)
    caption = (
        "The full CBM labels all $H_1 + H_2$ hidden units. Hayashi and Sawada's value for it is "
        "exact only while they number at most $N$"
    )
    if "concept_rank" in cube.dims:
        caption += ", and the concepts' rank $k$ is $H_2$"
    return style.Drawing(figure, f"{caption}.{_classes_note(models)}")


def _classes_note(models: Sequence[Cell]) -> str:
    if not any(model["output_classes"] for model in models):
        return ""
    return " With $M^c$ classes, the formulas count $M + M^c - 1$ outputs, as Corollary 5.2 does."


def gain_map(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """What a PCBM gains over the full CBM, claimed and exact."""
    cube = cubes["rlct"]
    slices = _gain_slices(cube)
    figure, panels = style.panels(3 * len(slices))
    for row, fixed in enumerate(slices):
        _draw_gains(panels[3 * row : 3 * row + 3], cube, fixed)
    impossible = "$r > H_1$ or $k > H_2$" if "concept_rank" in cube.dims else "$r > H_1$"
    return style.Drawing(
        figure,
        r"The fall in $\lambda$ when $H_1$ of a CBM's concepts are left tacit: "
        "the lower bound of Hayashi and Sawada's Corollary 5.1, the exact value and their "
        "difference. The corollary fails in red cells, where there are more hidden units than "
        f"inputs. Blank cells are impossible, with {impossible}.{_classes_note(slices)}",
    )


def _gain_slices(cube: xr.Dataset) -> list[Cell]:
    """A typical slice of the cube, and one in which the corollary fails if the first has none."""
    positive_ranks = [cube[rank] > 0 for rank in ("true_rank", "concept_rank") if rank in cube.dims]
    typical_cells = preferably(cube.gain_exact.notnull(), *positive_ranks, cube.output_classes == 0)
    typical = fullest_slice(typical_cells, _PLANE)
    overstated = cube.gain_exact < cube.gain_lower
    if overstated.any() and not overstated.sel(typical).any():
        return [typical, fullest_slice(overstated, _PLANE)]
    return [typical]


def _draw_gains(panels: Sequence[Axes], cube: xr.Dataset, fixed: Cell) -> None:
    """Draw the claimed gain, the exact gain and their difference, with the other axes `fixed`."""
    plane = cube[["gain_exact", "gain_lower"]].sel(fixed)
    plane = plane.isel({axis: spread(range(cube.sizes[axis]), _MAX_SIDE) for axis in _PLANE})
    exact, claimed = xr.broadcast(plane.gain_exact, plane.gain_lower)
    claimed = claimed.where(exact.notnull())
    difference = exact - claimed
    gain_scale = Normalize(0, max(exact.max().item(), claimed.max().item(), 1))
    difference_scale = CenteredNorm(halfrange=max(abs(difference).max().item(), 1))
    left, middle, right = panels
    where = describe(fixed, PCBM_SYMBOLS)
    _heat_map(left, claimed, gain_scale, "viridis", f"least gain claimed\n{where}")
    _heat_map(middle, exact, gain_scale, "viridis", f"exact gain\n{where}")
    _heat_map(right, difference, difference_scale, "RdBu", f"exact less claimed\n{where}")


def _heat_map(axes: Axes, values: xr.DataArray, norm: Normalize, colors: str, title: str) -> None:
    """Draw one square for each grid value, however unevenly the values are spaced."""
    table = values.transpose(*_PLANE).to_numpy()
    image = axes.imshow(table, colors, norm, aspect="auto", origin="lower", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes)
    axes.set(title=title, xlabel="labelled concepts H₂", ylabel="tacit units H₁")
    axes.grid(False)
    for axis, name in zip((axes.yaxis, axes.xaxis), _PLANE, strict=True):
        labels = [str(value) for value in values[name].to_numpy()]
        most_ticks = _MAX_SHORT_TICKS if len(labels[-1]) <= 2 else _MAX_LONG_TICKS
        step = math.ceil(len(labels) / most_ticks)
        axis.set_ticks(range(0, len(labels), step), labels[::step])
    if max(table.shape) <= _MAX_ANNOTATED_SIDE and np.nanmax(abs(table)) < _MAX_ANNOTATED_VALUE:
        _write_values(axes, image, table)


def _write_values(axes: Axes, image: AxesImage, table: Floats) -> None:
    size = 8 if max(table.shape) <= _MAX_SIDE_FOR_LARGE_TEXT else 5.5
    for row, column in np.argwhere(np.isfinite(table)):
        value = table[row, column]
        *red_green_blue, _ = image.cmap(image.norm(value))
        color = "white" if np.dot(red_green_blue, _LUMINANCE) < 0.5 else "black"
        text = f"{value:g}".replace("-", "−")
        axes.text(column, row, text, ha="center", va="center", size=size, color=color)


@on_request
def learning_curves(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Generalization error and free energy, leading terms."""
    cube = cubes["rlct"]
    exact = cube.rlct_exact
    (model,) = middle_cells(preferably(exact.notnull(), exact > 0, exact < cube.rlct_upper), 1)
    line = cube.sel(model)
    n = line.n_samples
    line = line.assign(
        generalization_error_cbm_exact=line.rlct_cbm_exact / n,
        free_energy_cbm_exact=line.rlct_cbm_exact * np.log(n),
    )
    figure, (errors, energies) = style.panels(2)
    for kind in ("cbm_exact", "upper", "exact"):
        name = f"rlct_{kind}"
        label = _LABELS[name].format(bound=bound_source(model["output_classes"]))
        look = {"label": f"{label}: λ = {line[name].item():.10g}", **_LOOKS[name]}
        curve(errors, np.log10(n), log10_or_nan(line[f"generalization_error_{kind}"]), **look)
        curve(energies, np.log10(n), line[f"free_energy_{kind}"], **look)
    errors.set(xlabel="sample size n", ylabel="generalization error λ/n (nats)")
    energies.set(xlabel="sample size n", ylabel="free energy λ log n (nats)")
    errors.sharex(energies)
    for axis in (errors.yaxis, energies.xaxis):
        label_as_powers(axis)
    where = describe(model, PCBM_SYMBOLS)
    figure.suptitle(where, fontsize="medium")
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        "Leading terms of the expected generalization error and of the free energy $F_n - nS_n$ "
        f"for {where} (eq. 34 and 36). They are asymptotic, and say little while $n$ is below the "
        f"number of weights.{_classes_note([model])}",
    )
