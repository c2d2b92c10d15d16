"""One figure: the scores against the number of tacit units, and then the concept report."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from learnbounds.concepts.report.concept_report import ConceptReport
from learnbounds.concepts.report.wording import BASELINES, finding, stored_report
from learnbounds.plots.style import (
    BASELINE,
    EXACT,
    MUTED,
    PALETTE,
    PAPER,
    SIMULATED,
    TIGHT,
    Drawing,
    literal,
    panels,
    paper_style,
    shared_legend,
)

_MOST_CONCEPTS, _LONGEST_NAME = 12, 20
_TRUE_CONCEPTS = PALETTE[4]
_LINES = {"cv_cbm": (PAPER, ":"), "base_error": (MUTED, "-.")}


def draw(name: str, result: xr.Dataset) -> Drawing:
    painters = {
        "sbic": _draw_criteria,
        "posterior": _draw_posterior,
        "gain": _draw_gains,
        "cv_error": _draw_errors,
    }
    shown = [paint for variable, paint in painters.items() if variable in result]
    report = stored_report(result)
    count = len(shown) + (_report_panels(report) if report else 0)
    figure, all_axes = panels(count, columns=4 if count > 6 else 3)
    tacit = result["tacit_dim"].values
    for paint, axes in zip(shown, all_axes, strict=False):
        paint(axes, result)
        axes.set_xlim(-0.6, tacit[-1] + 0.6)
        axes.set_xlabel("tacit units" if "concept" in result.dims else "rank")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if report:
        _draw_report(all_axes[len(shown) :], report)
    figure.suptitle(_shortened(name, 70))
    shared_legend(figure)
    caption = f"{finding(name, result).answer} Rings mark the choices."
    return Drawing(figure, caption + " The concepts are scored on held-out rows." * bool(report))


def report_figure(report: ConceptReport) -> Figure:
    with paper_style():
        figure, all_axes = panels(_report_panels(report))
        _draw_report(all_axes, report)
        shared_legend(figure)
    return figure


def _shortened(name: str, most: int = _LONGEST_NAME) -> str:
    return literal(name if len(name) <= most else f"{name[: most - 1]}…")


def _report_panels(report: ConceptReport) -> int:
    return 2 if report.leaks is None else 4


def _draw_report(all_axes: list[Axes], report: ConceptReport) -> None:
    predicted, saved, *others = all_axes
    table = report.table.sort_values("saving", ascending=False, kind="stable")[:_MOST_CONCEPTS]
    _draw_bars(predicted, table["r2"].clip(lower=0), EXACT)
    predicted.set(xlim=(0, 1), xlabel="R² of its prediction")
    predicted.set_title("how well each is predicted")
    _draw_bars(saved, table["saving"], EXACT)
    rows = range(len(table))
    saved.errorbar(table["saving"], rows, xerr=table["saving_se"], fmt="none", c=SIMULATED)
    saved.set_xlabel(f"{report.measure} saved ± 1 s.e.")
    cut = f", best {len(table)} of {len(report.table)}" * (len(table) < len(report.table))
    saved.set_title(f"knowing one alone{cut}")
    if others:
        _draw_curve(others[0], report)
        _draw_bottlenecks(others[1], report)


def _draw_bars(axes: Axes, values: "pd.Series[float]", colours: str | list[str]) -> None:
    axes.barh(range(len(values)), values, height=0.6, color=colours)
    axes.set_yticks(range(len(values)), [_shortened(str(name)) for name in values.index])
    slack = max(4 - len(values), 0) / 2
    axes.set_ylim(len(values) - 0.4 + slack, -0.6 - slack)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="y", visible=False)


def _draw_curve(axes: Axes, report: ConceptReport) -> None:
    curve, label = report.interventions, "held-out error ± 1 s.e."
    bars = curve.index, curve["error"], curve["error_se"]
    size = 4 if len(curve) < 30 else 1
    axes.errorbar(*bars, fmt="o-", c=SIMULATED, ms=size, label=label)[0].set_clip_on(False)
    axes.axhline(report.true_concept_error, color=_TRUE_CONCEPTS, label="true concepts alone")
    axes.set(xlabel="concepts known, the most useful first", ylabel=report.measure)
    axes.set(ylim=(0, 1.08 * axes.get_ylim()[1]), title="interventions")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_bottlenecks(axes: Axes, report: ConceptReport) -> None:
    kinds = ("independent", "sequential", "joint")
    errors = {f"{kind} CBM": getattr(report, f"{kind}_error") for kind in kinds}
    values = pd.Series({"true concepts": report.true_concept_error, **errors}, dtype=np.float64)
    _draw_bars(axes, values, [_TRUE_CONCEPTS, *[PAPER] * len(kinds)])
    axes.set(xlabel=report.measure, title="the concepts leak" if report.leaks else "no leak found")


def _draw_criteria(axes: Axes, result: xr.Dataset) -> None:
    tacit, deepest = result["tacit_dim"].values, 1.0
    for label, colour, style, ring in ("sBIC", EXACT, "o-", 13), ("BIC", BASELINE, "s--", 9):
        values = result[label.lower()].values
        below = values - values.max()
        axes.plot(tacit, below, style, color=colour, label=label)
        axes.plot(values.argmax(), 0, "o", color=colour, ms=ring, fillstyle="none", clip_on=False)
        deepest = max(deepest, -below.min())
    # Differences of a few decide the choice, while a poor model can be behind by millions.
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set(ylim=(-2 * deepest, 0.5), ylabel="criterion less its largest value")


def _draw_posterior(axes: Axes, result: xr.Dataset) -> None:
    axes.bar(result["tacit_dim"].values, result["posterior"].values, color=EXACT, width=0.7)
    axes.set(ylim=(0, 1.02), ylabel="posterior probability (sBIC)")


def _draw_errors(axes: Axes, result: xr.Dataset) -> None:
    tacit, errors, best = result["tacit_dim"].values, result["cv_error"].values, int(result["best"])
    label = "held-out error ± 1 s.e."
    axes.errorbar(tacit, errors, result["cv_error_se"].values, fmt="o-", c=SIMULATED, label=label)
    axes.plot(best, errors[best], "o", color=SIMULATED, ms=13, fillstyle="none", label="best")
    for key, name in BASELINES.items():
        # A base rate far above the errors would flatten them.
        if key in result and (key != "base_error" or result[key] < 3 * errors.max()):
            colour, style = _LINES.get(key, (TIGHT, "--"))
            axes.axhline(float(result[key]), color=colour, linestyle=style, label=name)
    axes.set_ylabel("error rate" if "cv_logistic" in result else "mean squared error")
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])


def _draw_gains(axes: Axes, result: xr.Dataset) -> None:
    unit, gain, floor = (result[key].values for key in ("added_unit", "gain", "noise_floor"))
    axes.bar(unit, floor, color=MUTED, alpha=0.3, width=1, label="within reach of noise")
    axes.plot(unit, gain, "D", color=SIMULATED, label="gain of the last unit", clip_on=False)
    axes.set_yscale("symlog", linthresh=1, linscale=0.5)
    axes.set(ylim=(0, 3 * max(gain.max(), floor.max())), ylabel="gain in log-likelihood")
