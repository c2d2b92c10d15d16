"""The figures of the `rlct` study."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm, Normalize

from learnbounds.engine.cubes.lookup import Cell
from learnbounds.engine.declaration.parts import on_request
from learnbounds.families.pcbm.common.keys import PCBM_SYMBOLS
from learnbounds.families.pcbm.common.report import bound_source
from learnbounds.plots import style
from learnbounds.plots.marks import curve, label_as_powers, log10_or_nan, whole_ticks
from learnbounds.plots.slicing import describe, fullest_slice, middle_cells, preferably, spread

_PANELS = 3
_CURVES = (
    ("rlct_cbm", "CBM, as printed (eq. 42)", style.BASELINE, ":", "x"),
    ("rlct_cbm_exact", "CBM, exact", style.BASELINE, "-", "s"),
    ("rlct_upper", "PCBM, bound ({bound})", style.PAPER, "--", "v"),
    ("rlct_exact", "PCBM, exact", style.EXACT, "-", "o"),
)


def rlct_concepts(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Learning coefficient against the number of concepts."""
    cube = cubes["rlct"]
    possible = cube.rlct_exact.notnull().any("concept_dim")
    models = middle_cells(preferably(possible, cube.true_rank > 0), _PANELS)
    bound = bound_source([model["output_classes"] for model in models])
    figure, panels = style.panels(len(models))
    for axes, model in zip(panels, models, strict=True):
        line = cube.sel(model)
        for name, label, color, dashes, marker in _CURVES:
            look = {"label": label.format(bound=bound), "color": color, "linestyle": dashes}
            curve(axes, line.concept_dim, line[name], marker, **look)
        axes.set(title=describe(model, PCBM_SYMBOLS), xlabel="labelled concepts H₂")
        axes.set_ylim(bottom=0)
        whole_ticks(axes.xaxis)
    panels[0].set_ylabel("learning coefficient λ")
    style.shared_legend(figure)
    return style.Drawing(
        figure,
        "The full CBM labels all $H_1 + H_2$ hidden units. Hayashi and Sawada's value for it is "
        "exact only while they number at most $N$"
        + ", and the concepts' rank $k$ is $H_2$" * ("concept_rank" in cube.dims)
        + f".{_classes_note(models)}",
    )


def _classes_note(models: Sequence[Cell]) -> str:
    if not any(model["output_classes"] for model in models):
        return ""
    return " With $M^c$ classes, the formulas count $M + M^c - 1$ outputs, as Corollary 5.2 does."


_PLANE = ("tacit_dim", "concept_dim")
_MAX_SIDE = 200
_MAX_ANNOTATED_SIDE = 10


def gain_map(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """What a PCBM gains over the full CBM, claimed and exact."""
    cube = cubes["rlct"]
    possible, overstated = cube.gain_exact.notnull(), cube.gain_exact < cube.gain_lower
    ranks = (cube[rank] > 0 for rank in ("true_rank", "concept_rank") if rank in cube.dims)
    typical = preferably(possible, *ranks, cube.output_classes == 0)
    slices = [fullest_slice(typical, _PLANE)]
    if overstated.any() and not overstated.sel(slices[0]).any():
        slices.append(fullest_slice(overstated, _PLANE))

    figure, panels = style.panels(3 * len(slices))
    for row, held in enumerate(slices):
        plane = cube[["gain_exact", "gain_lower"]].sel(held)
        plane = plane.isel({axis: spread(range(cube.sizes[axis]), _MAX_SIDE) for axis in _PLANE})
        exact, claimed = xr.broadcast(plane.gain_exact, plane.gain_lower)
        claimed = claimed.where(exact.notnull())
        scale = Normalize(0, max(exact.max().item(), claimed.max().item(), 1))
        surplus = exact - claimed
        centred = CenteredNorm(halfrange=max(abs(surplus).max().item(), 1))
        left, middle, right = panels[3 * row : 3 * row + 3]
        where = describe(held, PCBM_SYMBOLS)
        _heat_map(left, claimed, scale, "viridis", f"least gain claimed\n{where}")
        _heat_map(middle, exact, scale, "viridis", f"exact gain\n{where}")
        _heat_map(right, surplus, centred, "RdBu", f"exact less claimed\n{where}")
    return style.Drawing(
        figure,
        r"The fall in $\lambda$ when $H_1$ of a CBM's concepts are left tacit: "
        "the lower bound of Hayashi and Sawada's Corollary 5.1, the exact value and their "
        "difference. The corollary fails in red cells, where there are more hidden units than "
        "inputs. Blank cells are impossible, "
        f"with $r > H_1${' or $k > H_2$' * ('concept_rank' in cube.dims)}.{_classes_note(slices)}",
    )


def _heat_map(axes: Axes, values: xr.DataArray, norm: Normalize, colors: str, title: str) -> None:
    """One square for each grid value, however unevenly the values are spaced."""
    table = values.transpose(*_PLANE).to_numpy()
    image = axes.imshow(table, colors, norm, aspect="auto", origin="lower", interpolation="nearest")
    axes.figure.colorbar(image, ax=axes)
    axes.set(title=title, xlabel="labelled concepts H₂", ylabel="tacit units H₁")
    axes.grid(False)
    for axis, name in zip((axes.yaxis, axes.xaxis), _PLANE, strict=True):
        labels = [str(value) for value in values[name].to_numpy()]
        step = -(-len(labels) // (10 if len(labels[-1]) <= 2 else 4))
        axis.set_ticks(range(0, len(labels), step), labels[::step])
    if max(table.shape) <= _MAX_ANNOTATED_SIDE and np.nanmax(abs(table)) < 1000:
        for row, column in np.argwhere(np.isfinite(table)):
            value = table[row, column]
            dark = np.dot(image.cmap(norm(value))[:3], (0.3, 0.6, 0.1)) < 0.5
            size = 5.5 if max(table.shape) > 5 else 8
            look = {"ha": "center", "va": "center", "size": size, "color": "w" if dark else "k"}
            axes.text(column, row, f"{value:g}".replace("-", "−"), look)


@on_request
def learning_curves(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """Generalization error and free energy, leading terms."""
    cube = cubes["rlct"]
    exact = cube.rlct_exact
    (model,) = middle_cells(preferably(exact.notnull(), exact > 0, exact < cube.rlct_upper), 1)
    line = cube.sel(model)
    n, cbm = line.n_samples, line.rlct_cbm_exact
    line = line.assign(
        generalization_error_cbm_exact=cbm / n, free_energy_cbm_exact=cbm * np.log(n)
    )
    figure, (errors, energies) = style.panels(2)
    for name, label, color, dashes, marker in _CURVES[1:]:
        kind = name.removeprefix("rlct_")
        label = label.format(bound=bound_source(model["output_classes"]))
        look = {"label": f"{label}: λ = {line[name].item():.10g}", "color": color, "ls": dashes}
        curve(
            errors, np.log10(n), log10_or_nan(line[f"generalization_error_{kind}"]), marker, **look
        )
        curve(energies, np.log10(n), line[f"free_energy_{kind}"], marker, **look)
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
