"""How `learnbounds plan` prints its two kinds of answer."""

from typing import TYPE_CHECKING

import click

from learnbounds.cli.terminal import echo_paragraph, echo_table
from learnbounds.concepts.plan.prices import price_text

if TYPE_CHECKING:
    from learnbounds.concepts.plan.advice import PilotPlan
    from learnbounds.concepts.plan.from_widths import Plan


def echo_pilot_plan(plan: "PilotPlan") -> None:
    echo_paragraph(
        f"{plan.pilot_rows:,} rows; the outputs have rank {plan.output_rank}. The noise has an "
        f"RMSE of {plan.noise_rmse:.4g} (90%: {plan.noise_rmse_low:.4g} to "
        f"{plan.noise_rmse_high:.4g})."
    )
    if plan.ranking:
        click.echo()
        echo_table(
            ["concept", "price", "rows saved alone", "beside the chosen"],
            (
                [w.name, price_text(w.price), _percent(w.saving), _percent(w.saving_together)]
                for w in plan.ranking
            ),
            labels=1,
        )
    if plan.reachable:
        click.echo()
        lines = (
            [
                ", ".join(p.concepts) or "none",
                p.tacit_dim,
                _rows(p.n_samples),
                f"{_rows(p.n_samples_low)} to {_rows(p.n_samples_high)}",
                "-" if p.cost is None else price_text(p.cost),
                "<- cheapest" if p is plan.best else "",
            ]
            for p in plan.purchases
        )
        echo_table(["labelled", "tacit", "rows", "90% interval", "cost", ""], lines, labels=1)
    _echo_ending(plan.advice, plan.assumptions)


def echo_asymptotic_plan(plan: "Plan") -> None:
    cents = 0 if (plan.cost % 1 == 0).all() else 2
    columns = {
        "concepts": plan.concept_dim.tolist(),
        "tacit": plan.tacit_dim.tolist(),
        "tacit rank": plan.tacit_rank.tolist(),
        "exact λ": [f"{value:.1f}" for value in plan.rlct_exact],
        "paper's bound": [f"{value:.1f}" for value in plan.rlct_upper],
        "samples": [f"{value:,}" for value in plan.n_samples],
        "at worst": [f"{value:,}" for value in plan.n_samples_worst],
        "cost": [f"{c:,.{cents}f}" if 1 <= c < 1e15 else price_text(c) for c in plan.cost],
        "": ["too few" if count < plan.min_concepts else "" for count in plan.concept_dim],
    }
    echo_table(list(columns), zip(*columns.values(), strict=True))
    _echo_ending(
        "This prices each number of concepts, and does not choose one: λ counts the concepts' own "
        "errors, so it never falls as one is added. To find which concepts pay for themselves on "
        "the outputs, give --pilot and --target-rmse.",
        plan.assumptions,
    )


def _echo_ending(conclusion: str, assumptions: list[str]) -> None:
    click.echo()
    echo_paragraph(conclusion)
    click.echo("\nAssumptions:")
    for assumption in assumptions:
        echo_paragraph(assumption, bullet="- ")


def _percent(share: float) -> str:
    return f"{round(100 * share)}%"


def _rows(count: int | None) -> str:
    return "no limit" if count is None else f"{count:,}"
