"""Draws the curve from which a learning coefficient was read."""

from typing import NamedTuple

from matplotlib.figure import Figure

from learnbounds.plots import style
from learnbounds.support.arrays import Floats


class CurveReading(NamedTuple):
    """A value that was read from a curve, from the inverse temperature `start` to its end."""

    value: float
    se: float
    start: float
    converged: bool


def curve_figure(
    x: Floats,
    values: Floats,
    errors: Floats,
    *,
    x_label: str,
    y_label: str,
    reading: CurveReading,
    expected: float | None = None,
) -> Figure:
    """Draw `values` along log `x`, with the reading as a bar and `expected` as a dashed line."""
    label = f"{reading.value:.4g} ± {reading.se:.2g}"
    if not reading.converged:
        label += ", not converged"
    color = style.TIGHT if reading.converged else style.FLAGGED
    with style.paper_style():
        figure, (axes,) = style.panels(1)
        low = values - 2 * errors
        high = values + 2 * errors
        axes.fill_between(x, low, high, color=style.MUTED, alpha=0.3, lw=0)
        axes.plot(x, values, color=style.SIMULATED, lw=1, label="curve ± 2 standard errors")
        axes.hlines(reading.value, reading.start, x[-1], color, lw=2.5, label=label, zorder=3)
        if expected is not None:
            axes.axhline(expected, color=style.EXACT, ls="--", label=f"expected, {expected:.4g}")
        axes.set(xscale="log", xlabel=x_label, ylabel=y_label)
        style.shared_legend(figure)
    return figure
