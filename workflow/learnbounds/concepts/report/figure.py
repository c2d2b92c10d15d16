"""The figure of a selection: its scores against the number of tacit units, then its report."""

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from learnbounds.concepts.report.panels import (
    HEADROOM,
    HELD_OUT_LABEL,
    count_panels,
    draw_report,
    shortened,
)
from learnbounds.concepts.report.wording import BASELINES, finding, stored_report
from learnbounds.plots.style import (
    BASELINE,
    EXACT,
    MUTED,
    PAPER,
    SIMULATED,
    TIGHT,
    Drawing,
    panels,
    shared_legend,
)

_LONGEST_TITLE = 70
# A base rate this many times the largest error is left out, since it would flatten the errors.
_FAR_ABOVE = 3
# Each baseline's colour and line style.
_BASELINE_LINES = {
    "cv_least_squares": (TIGHT, "--"),
    "cv_logistic": (TIGHT, "--"),
    "cv_cbm": (PAPER, ":"),
    "base_error": (MUTED, "-."),
}


def draw(name: str, result: xr.Dataset) -> Drawing:
    """Draw the result of the dataset `name`, with a panel for each score that it has."""
    painters = {
        "sbic": _draw_criteria,
        "posterior": _draw_posterior,
        "gain": _draw_gains,
        "cv_error": _draw_errors,
    }
    shown = [paint for variable, paint in painters.items() if variable in result]
    report = stored_report(result)
    count = len(shown)
    if report:
        count += count_panels(report)
    # The panels fill at most two rows.
    figure, all_axes = panels(count, columns=4 if count > 6 else 3)
    for paint, axes in zip(shown, all_axes, strict=False):
        paint(axes, result)
        axes.set_xlim(-0.6, result["tacit_dim"].values[-1] + 0.6)
        axes.set_xlabel("tacit units" if "concept" in result.dims else "rank")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    caption = f"{finding(name, result).answer} Rings mark the choices."
    if report:
        draw_report(all_axes[len(shown) :], report)
        caption += " The concepts are scored on held-out rows."
    figure.suptitle(shortened(name, _LONGEST_TITLE))
    shared_legend(figure)
    return Drawing(figure, caption)


def _draw_criteria(axes: Axes, result: xr.Dataset) -> None:
    tacit = result["tacit_dim"].values

    def draw_criterion(label: str, colour: str, style: str, ring_size: int) -> float:
        """Returns how far the criterion falls below its largest value."""
        values = result[label.lower()].values
        below = values - values.max()
        axes.plot(tacit, below, style, color=colour, label=label)
        axes.plot(
            values.argmax(), 0, "o", color=colour, ms=ring_size, fillstyle="none", clip_on=False
        )
        return float(-below.min())

    sbic_depth = draw_criterion("sBIC", EXACT, "o-", ring_size=13)
    bic_depth = draw_criterion("BIC", BASELINE, "s--", ring_size=9)
    # Differences of a few decide the choice, while a poor model can be behind by millions.
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    depth = max(1.0, sbic_depth, bic_depth)
    axes.set(ylim=(-2 * depth, 0.5), ylabel="criterion less its largest value")


def _draw_posterior(axes: Axes, result: xr.Dataset) -> None:
    axes.bar(result["tacit_dim"].values, result["posterior"].values, color=EXACT, width=0.7)
    axes.set(ylim=(0, 1.02), ylabel="posterior probability (sBIC)")


def _draw_gains(axes: Axes, result: xr.Dataset) -> None:
    unit = result["added_unit"].values
    gain = result["gain"].values
    floor = result["noise_floor"].values
    axes.bar(unit, floor, color=MUTED, alpha=0.3, width=1, label="within reach of noise")
    axes.plot(unit, gain, "D", color=SIMULATED, label="gain of the last unit", clip_on=False)
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set(ylim=(0, 3 * max(gain.max(), floor.max())), ylabel="gain in log-likelihood")


def _draw_errors(axes: Axes, result: xr.Dataset) -> None:
    tacit = result["tacit_dim"].values
    errors = result["cv_error"].values
    standard_errors = result["cv_error_se"].values
    best = int(result["best"])
    axes.errorbar(tacit, errors, standard_errors, fmt="o-", c=SIMULATED, label=HELD_OUT_LABEL)
    axes.plot(best, errors[best], "o", color=SIMULATED, ms=13, fillstyle="none", label="best")
    for key, name in BASELINES.items():
        if key not in result:
            continue
        if key == "base_error" and result[key] >= _FAR_ABOVE * errors.max():
            continue
        colour, style = _BASELINE_LINES[key]
        axes.axhline(float(result[key]), color=colour, linestyle=style, label=name)
    axes.set_ylabel("error rate" if "cv_logistic" in result else "mean squared error")
    _, top = axes.get_ylim()
    axes.set_ylim(0, HEADROOM * top)
