"""Draws the panels of a concept report."""

from typing import Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from learnbounds.plots.style import (
    EXACT,
    PALETTE,
    PAPER,
    SIMULATED,
    literal,
    panels,
    paper_style,
    shared_legend,
)

#: A panel of errors reaches this many times as high as its data.
HEADROOM = 1.08
HELD_OUT_LABEL = "held-out error ± 1 s.e."
_MOST_CONCEPTS = 12
_LONGEST_NAME = 20
# A panel has room for at least this many bars, so that a few bars are not drawn very thick.
_FEWEST_BAR_SLOTS = 4
# A curve with this many points gets small markers.
_MANY_POINTS = 30
_TRUE_CONCEPTS = PALETTE[4]


class DrawableReport(Protocol):
    """What the panels read of a `ConceptReport`, which calls them to draw itself."""

    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def interventions(self) -> pd.DataFrame: ...
    @property
    def measure(self) -> str: ...
    @property
    def true_concept_error(self) -> float: ...
    @property
    def independent_error(self) -> float: ...
    @property
    def sequential_error(self) -> float: ...
    @property
    def joint_error(self) -> float: ...
    @property
    def leaks(self) -> bool | None: ...


def report_figure(report: DrawableReport) -> Figure:
    """A figure of the report alone."""
    with paper_style():
        figure, all_axes = panels(count_panels(report))
        draw_report(all_axes, report)
        shared_legend(figure)
    return figure


def count_panels(report: DrawableReport) -> int:
    """The last two panels need enough rows that have every concept, as the test of leaks does."""
    return 2 if report.leaks is None else 4


def draw_report(all_axes: list[Axes], report: DrawableReport) -> None:
    """Draw on as many axes as `count_panels` gives."""
    accuracy_axes, saving_axes, *other_axes = all_axes
    shown = report.table.sort_values("saving", ascending=False, kind="stable")[:_MOST_CONCEPTS]
    _draw_accuracy(accuracy_axes, shown)
    _draw_savings(saving_axes, shown, report)
    if other_axes:
        curve_axes, cbm_axes = other_axes
        _draw_interventions(curve_axes, report)
        _draw_cbms(cbm_axes, report)


def shortened(name: str, most: int) -> str:
    """The name in at `most` so many characters, and never read as a formula."""
    return literal(name if len(name) <= most else f"{name[: most - 1]}…")


def _draw_accuracy(axes: Axes, shown: pd.DataFrame) -> None:
    _draw_bars(axes, shown["r2"].clip(lower=0), EXACT)
    axes.set(xlim=(0, 1), xlabel="R² of its prediction")
    axes.set_title("how well each is predicted")


def _draw_savings(axes: Axes, shown: pd.DataFrame, report: DrawableReport) -> None:
    _draw_bars(axes, shown["saving"], EXACT)
    rows = range(len(shown))
    axes.errorbar(shown["saving"], rows, xerr=shown["saving_se"], fmt="none", c=SIMULATED)
    axes.set_xlabel(f"{report.measure} saved ± 1 s.e.")
    title = "knowing one alone"
    if len(shown) < len(report.table):
        title += f", best {len(shown)} of {len(report.table)}"
    axes.set_title(title)


def _draw_interventions(axes: Axes, report: DrawableReport) -> None:
    curve = report.interventions
    line, *_ = axes.errorbar(
        curve.index,
        curve["error"],
        curve["error_se"],
        fmt="o-",
        c=SIMULATED,
        ms=4 if len(curve) < _MANY_POINTS else 1,
        label=HELD_OUT_LABEL,
    )
    line.set_clip_on(False)
    axes.axhline(report.true_concept_error, color=_TRUE_CONCEPTS, label="true concepts alone")
    axes.set(xlabel="concepts known, the most useful first", ylabel=report.measure)
    _, top = axes.get_ylim()
    axes.set(ylim=(0, HEADROOM * top), title="interventions")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def _draw_cbms(axes: Axes, report: DrawableReport) -> None:
    errors = {
        "true concepts": report.true_concept_error,
        "independent CBM": report.independent_error,
        "sequential CBM": report.sequential_error,
        "joint CBM": report.joint_error,
    }
    _draw_bars(axes, pd.Series(errors, dtype=np.float64), [_TRUE_CONCEPTS, PAPER, PAPER, PAPER])
    axes.set(xlabel=report.measure, title="the concepts leak" if report.leaks else "no leak found")


def _draw_bars(axes: Axes, values: "pd.Series[float]", colours: str | list[str]) -> None:
    names = [shortened(str(name), _LONGEST_NAME) for name in values.index]
    axes.barh(range(len(values)), values, height=0.6, color=colours)
    axes.set_yticks(range(len(values)), names)
    slack = max(_FEWEST_BAR_SLOTS - len(values), 0) / 2
    axes.set_ylim(len(values) - 0.4 + slack, -0.6 - slack)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="y", visible=False)
