"""The curve from which a coefficient was read."""

from matplotlib.figure import Figure

from learnbounds.plots import style
from learnbounds.support.arrays import Floats


def curve_figure(
    x: Floats,
    values: Floats,
    errors: Floats,
    *,
    labels: tuple[str, str],
    reading: tuple[float, float, float],
    converged: bool,
    expected: float | None = None,
) -> Figure:
    """`values` along log `x`. The `reading` is a value, its error, and the x where it starts."""
    value, se, start = reading
    label = f"{value:.4g} ± {se:.2g}" + ", not converged" * (not converged)
    color = style.TIGHT if converged else style.FLAGGED
    with style.paper_style():
        figure, (axes,) = style.panels(1)
        low, high = values - 2 * errors, values + 2 * errors
        axes.fill_between(x, low, high, color=style.MUTED, alpha=0.3, lw=0)
        axes.plot(x, values, color=style.SIMULATED, lw=1, label="curve ± 2 standard errors")
        axes.hlines(value, start, x[-1], color, lw=2.5, label=label, zorder=3)
        if expected is not None:
            axes.axhline(expected, color=style.EXACT, ls="--", label=f"expected, {expected:.4g}")
        axes.set(xscale="log", xlabel=labels[0], ylabel=labels[1])
        style.shared_legend(figure)
    return figure
