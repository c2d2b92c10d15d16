"""The exact coefficient of deep PCBMs against their depth, and against the bottleneck's place."""

from collections.abc import Callable, Mapping

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from learnbounds.engine.declaration.parts import on_request
from learnbounds.families.pcbm.common.plots import (
    DEPTHS,
    draw_depth_curves,
    model_title,
    models_by_effect_of_depth,
    start_at_zero,
)
from learnbounds.plots import style
from learnbounds.plots.marks import curve, whole_ticks
from learnbounds.plots.slicing import spread
from learnbounds.support.wording import counted

_MAX_PANELS = 3
_MAX_LINES = 3


def deep_depth(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """The learning coefficient against depth."""
    return _draw_models(
        cubes["deep_rlct"],
        draw_depth_curves,
        "Layers of width $w$ are added before the bottleneck (the encoder) or after it (the "
        "decoder), while the other side keeps its fewest.",
    )


@on_request
def deep_bottleneck(cubes: Mapping[str, xr.Dataset]) -> style.Drawing:
    """The learning coefficient against the place of the bottleneck."""
    return _draw_models(
        cubes["deep_rlct"],
        _draw_places,
        "The bottleneck moves from the input towards the output, with a line for each total "
        "number of extra layers.",
    )


def _draw_places(axes: Axes, model: xr.Dataset) -> None:
    """Draw λ against the place of the bottleneck, with a line for each of a few total depths."""
    total = model.encoder_depth + model.decoder_depth
    depths, places = np.unique(total, return_counts=True)
    # Past the depth with the most places, the grid cuts off both ends of a line.
    useful = (depths <= depths[places.argmax()]) & (places >= min(2, places.max()))
    shown = spread(depths[useful].tolist(), _MAX_LINES)
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.8, len(shown)))
    for depth, colour, marker in zip(shown, colours, "sD^o", strict=False):
        line = model.rlct_exact.where(total == depth).max("decoder_depth")
        # Lines often coincide, so each is thinner than those that it covers.
        lines_on_top = len(shown) - 1 - shown.index(depth)
        weight = 1 + 0.4 * lines_on_top
        look = {"color": colour, "linewidth": 1.2 * weight, "markersize": 4 * weight}
        curve(axes, line.encoder_depth, line, marker, label=counted(depth, "extra layer"), **look)
    axes.set(xlabel="layers before the bottleneck", ylabel="learning coefficient λ")
    start_at_zero(axes)
    whole_ticks(axes.xaxis)


def _draw_models(
    cube: xr.Dataset, draw_model: Callable[[Axes, xr.Dataset], None], caption: str
) -> style.Drawing:
    models = models_by_effect_of_depth(cube, _MAX_PANELS)
    figure, panels = style.panels(len(models))
    for axes, model in zip(panels, models, strict=True):
        draw_model(axes, cube.sel(model))
        axes.set_title(model_title(model))
    style.shared_legend(figure)
    total = int(cube.rlct_exact.notnull().any(DEPTHS).sum())
    if len(models) < total:
        caption += (
            f" The panels show {len(models)} of {total:,} models, from the PCBM that depth changes "
            "most to the one that it changes least."
        )
    return style.Drawing(
        figure, f"{caption} A layer narrower than the truth's rank lowers that rank too."
    )
