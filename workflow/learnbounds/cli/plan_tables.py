"""How `learnbounds plan` prints its two kinds of answer."""

from typing import TYPE_CHECKING

import click

from learnbounds.cli.terminal import echo_paragraph, echo_table
from learnbounds.concepts.plan.prices import price_text

if TYPE_CHECKING:
    from learnbounds.concepts.plan.advice import PilotPlan
    from learnbounds.concepts.plan.from_widths import Plan

# A cost from 1 up to this is printed in full, and any other is rounded.
_LARGEST_COST_IN_FULL = 1e15


def echo_pilot_plan(plan: "PilotPlan") -> None:
    echo_paragraph(
        f"{plan.pilot_rows:,} rows; the outputs have rank {plan.output_rank}. The noise has an "
        f"RMSE of {plan.noise_rmse:.4g} (90%: {plan.noise_rmse_low:.4g} to "
        f"{plan.noise_rmse_high:.4g})."
    )
    if plan.ranking:
        click.echo()
        _echo_ranking(plan)
    if plan.reachable:
        click.echo()
        _echo_purchases(plan)
    _echo_ending(plan.advice, plan.assumptions)


def _echo_ranking(plan: "PilotPlan") -> None:
    rows = [
        [
            concept.name,
            price_text(concept.price),
            _percent(concept.saving),
            _percent(concept.saving_together),
        ]
        for concept in plan.ranking
    ]
    echo_table(["concept", "price", "rows saved alone", "beside the chosen"], rows, labels=1)


def _echo_purchases(plan: "PilotPlan") -> None:
    rows = [
        [
            ", ".join(purchase.concepts) or "none",
            purchase.tacit_dim,
            _row_count(purchase.n_samples),
            f"{_row_count(purchase.n_samples_low)} to {_row_count(purchase.n_samples_high)}",
            "-" if purchase.cost is None else price_text(purchase.cost),
            "<- cheapest" if purchase is plan.best else "",
        ]
        for purchase in plan.purchases
    ]
    echo_table(["labelled", "tacit", "rows", "90% interval", "cost", ""], rows, labels=1)


def echo_asymptotic_plan(plan: "Plan") -> None:
    decimals = 0 if (plan.cost % 1 == 0).all() else 2
    columns = {
        "concepts": plan.concept_dim.tolist(),
        "tacit": plan.tacit_dim.tolist(),
        "tacit rank": plan.tacit_rank.tolist(),
        "exact λ": [f"{value:.1f}" for value in plan.rlct_exact],
        "paper's bound": [f"{value:.1f}" for value in plan.rlct_upper],
        "samples": [f"{value:,}" for value in plan.n_samples],
        "at worst": [f"{value:,}" for value in plan.n_samples_worst],
        "cost": [_cost_text(cost, decimals) for cost in plan.cost],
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


def _cost_text(cost: float, decimals: int) -> str:
    return f"{cost:,.{decimals}f}" if 1 <= cost < _LARGEST_COST_IN_FULL else price_text(cost)


def _percent(share: float) -> str:
    return f"{round(100 * share)}%"


def _row_count(count: int | None) -> str:
    return "no limit" if count is None else f"{count:,}"
