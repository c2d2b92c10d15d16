"""The figures of a plan from a pilot study, and of one from a network's widths."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from learnbounds.concepts.plan.advice import PilotPlan, Purchase
from learnbounds.concepts.plan.from_widths import Plan
from learnbounds.concepts.report.panels import shortened
from learnbounds.plots.style import (
    BASELINE,
    EXACT,
    MUTED,
    PAPER,
    TIGHT,
    Drawing,
    panels,
    shared_legend,
)

_MOST_BARS = 12
_LONGEST_NAME = 22
# A legend counts the concepts if they are more than this many, and else names them.
_MOST_NAMED = 2
# A line with more points than this has no markers.
_MOST_MARKERS = 30
# An axis of rows that spans less than this ratio has ticks at 3 as well as at 1.
_SHORT_SPAN = 300


def draw_pilot(plan: PilotPlan) -> Drawing:
    """Draw the expected error against the rows, and what each concept saves."""
    if plan.ranking:
        figure, (error_axes, saving_axes) = panels(2)
        _draw_savings(saving_axes, plan)
    else:
        figure, (error_axes,) = panels(1)
    _draw_errors(error_axes, plan)
    figure.suptitle(
        f"Expected for a linear model, from a pilot of {plan.pilot_rows:,} rows", size=9
    )
    shared_legend(figure)
    return Drawing(figure, plan.advice)


def _draw_errors(axes: Axes, plan: PilotPlan) -> None:
    rows = plan.curves["n_samples"]
    errors = plan.curves["rmse"]
    axes.axhspan(
        plan.noise_rmse_low, plan.noise_rmse_high, color=MUTED, alpha=0.2, lw=0, label="noise, 90%"
    )
    axes.axhline(plan.target_rmse, color=PAPER, linestyle=":", label="target")
    axes.plot(rows, errors[0], "--", color=BASELINE, zorder=3, label="no concepts")
    if shown := _purchase_to_show(plan):
        label = f"{len(shown.concepts)} concepts"
        if len(shown.concepts) <= _MOST_NAMED:
            label = f"with {shortened(', '.join(shown.concepts), _LONGEST_NAME)}"
        axes.plot(rows, errors[plan.purchases.index(shown)], color=EXACT, label=label)
    if best := plan.best:
        ends = [best.n_samples_low or rows[0], min(best.n_samples_high or rows[-1], rows[-1])]
        axes.plot(ends, [plan.target_rmse] * 2, color="k", linewidth=2.5, alpha=0.4)
        axes.plot(
            best.n_samples or 0, plan.target_rmse, "k*", ms=10, zorder=4, label="planned rows, 90%"
        )
    # The curves start very high, so the view is kept to the neighbourhood of the noise and target.
    low = min(plan.noise_rmse_low, plan.target_rmse)
    span = max(plan.noise_rmse_high, plan.target_rmse, 1.1 * plan.noise_rmse) - low
    axes.set(xscale="log", xlabel="rows", ylabel="RMSE of the outputs")
    axes.set_ylim(max(0, low - 0.1 * span), low + 2.5 * span)
    if rows[-1] < _SHORT_SPAN * rows[0]:
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _purchase_to_show(plan: PilotPlan) -> Purchase | None:
    """The best purchase if it has concepts, or else the one that saves the most."""
    with_concepts = [purchase for purchase in plan.purchases if purchase.concepts]
    if plan.best in with_concepts:
        return plan.best
    return max(with_concepts, key=lambda purchase: purchase.saving, default=None)


def _draw_savings(axes: Axes, plan: PilotPlan) -> None:
    shown = plan.ranking[:_MOST_BARS]
    places = np.arange(len(shown))

    def draw_bars(savings: list[float], shift: float, color: str, label: str) -> None:
        axes.barh(places + shift, savings, 0.4, color=color, label=label)
        for place, saving in zip(places + shift, savings, strict=True):
            axes.text(max(saving, 0), place, f" {round(100 * saving)}%", va="center", size=6)

    draw_bars([worth.saving for worth in shown], -0.2, MUTED, "concept alone")
    draw_bars([worth.saving_together for worth in shown], 0.2, TIGHT, "beside the chosen ones")
    axes.axvline(0, color="k", linewidth=0.8)
    axes.set_yticks(places, [shortened(worth.name, _LONGEST_NAME) for worth in shown])
    label = "rows saved"
    if len(plan.ranking) > _MOST_BARS:
        label += f", first {_MOST_BARS} concepts"
    axes.set(xlabel=label, ylim=(max(len(shown), 3) - 0.5, -0.5))
    left, _ = axes.get_xlim()
    axes.set_xlim(np.clip(left, -1, -0.05), 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", visible=False)


def draw_widths(plan: Plan) -> Drawing:
    """Draw the samples and their cost against the number of labelled concepts."""
    figure, (samples, cost) = panels(2)
    concepts = plan.concept_dim
    marker = "o" if len(concepts) <= _MOST_MARKERS else ""
    samples.plot(
        concepts, plan.n_samples_upper, "--", color=PAPER, label="by Hayashi and Sawada's bound"
    )
    samples.plot(concepts, plan.n_samples, color=EXACT, marker=marker, label="by the exact λ")
    if (plan.n_samples_worst > plan.n_samples).any():
        samples.fill_between(
            concepts,
            plan.n_samples,
            plan.n_samples_worst,
            color=EXACT,
            alpha=0.2,
            linewidth=0,
            label="with less relevant concepts",
        )
    samples.set_ylabel(f"samples for an error of {plan.target_error:g}")
    cost.plot(concepts, plan.cost, color=EXACT, marker=marker)
    cost.set_ylabel("cost")
    for axes in (samples, cost):
        if plan.min_concepts:
            edge = plan.min_concepts - 0.5
            axes.axvspan(-0.5, edge, color=MUTED, alpha=0.12, linewidth=0, label="too few concepts")
        axes.set(xlabel="labelled concepts", xlim=(-0.5, concepts[-1] + 0.5))
        _, top = axes.get_ylim()
        axes.set_ylim(0, 1.05 * top)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    figure.suptitle("Asymptotic, for a linear model; the error covers concepts and outputs", size=9)
    shared_legend(figure)
    return Drawing(figure, " ".join(plan.assumptions))
