"""Influences and susceptibilities against exact HMC, and the cost of influences beside devinterp.

`make bench-llc` runs it, in about 90 minutes on one thread. Name networks to run only those:
digits, garments.
"""

import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import xarray as xr

import learnbounds as lb
from influence_cases import (
    QUERY_SETS,
    Draws,
    Estimate,
    Task,
    digits,
    exact_draws,
    exact_influence,
    exact_susceptibility,
    garments,
    restricted,
)
from influence_sgld import Plan, Search, bare_seconds, their_influence
from llc_cases import timed
from timing import print_table

TASKS = {"digits": digits, "garments": garments}
# Both sides aim for this error.
ERROR = 0.3
SEEDS = range(8)
DEFAULT_PRECISION = 0.1
# That precision is slow, and so is a plan of more steps than this, so they get fewer seeds.
LONG_PLAN = 20_000
FEW_SEEDS = range(3)
# This many moves of each chain leave the references far less noise than `ERROR`.
HMC_MOVES = 5000
HMC_MOVES_OF_A_PART = 1500
LAYERS = ("0", "2")

COST_HEADER = ["queries", "devinterp's best", "seconds", "in a bare loop", "error"]
COST_HEADER += ["our seconds", "our error", "ratio"]
HONESTY_HEADER = ["quantity", "precision", "reference's noise", "noise share", "error", "covered"]
HONESTY_HEADER += ["RMS z", "converged", "seconds"]


class Runs(NamedTuple):
    """Our results for some seeds, with the mean of their CPU seconds."""

    variable: str
    precision: float
    results: Sequence[xr.Dataset]
    seconds: float

    def stacked(self, suffix: str = "") -> np.ndarray:
        return np.stack([result[self.variable + suffix] for result in self.results])


class TheirRuns(NamedTuple):
    """The RMS error of a plan on seeds that the search did not use, and its mean CPU seconds."""

    plan: Plan
    error: float
    seconds: float


def rms(values: Any) -> float:
    return math.sqrt(np.mean(np.square(values)))


def our_runs(task: Task, variable: str, precision: float, seeds: range, **options: Any) -> Runs:
    problem = task.problem
    measure: Callable[..., xr.Dataset] = getattr(lb, f"measure_{variable}")
    options |= {"nbeta": problem.nbeta, "localization": problem.gamma, "precision": precision}
    results, seconds = timed(
        lambda: [measure(*problem.case, seed=seed, progress=False, **options) for seed in seeds]
    )
    return Runs(variable, precision, results, seconds / len(seeds))


def our_influences(task: Task, queries: slice, precision: float, seeds: range) -> Runs:
    chosen = tuple(part[queries] for part in task.queries)
    return our_runs(task, "influence", precision, seeds, queries=chosen)


def their_runs(task: Task, queries: slice, plan: Plan, exact: Estimate) -> TheirRuns:
    seeds = FEW_SEEDS if plan.steps > LONG_PLAN else SEEDS
    found, seconds = timed(lambda: [their_influence(task, queries, plan, seed) for seed in seeds])
    error = rms([exact.error_of(values) for values in found])
    return TheirRuns(plan, error, seconds / len(seeds))


def cost_columns(task: Task, theirs: TheirRuns, ours: Runs, exact: Estimate) -> list[str]:
    our_error = rms([exact.error_of(values) for values in ours.stacked()])
    return [
        str(theirs.plan),
        f"{theirs.seconds:.1f}",
        f"{bare_seconds(task, theirs.plan):.1f}",
        f"{theirs.error:.0%}",
        f"{ours.seconds:.1f}",
        f"{our_error:.0%}",
        f"{ours.seconds / theirs.seconds:.2f}",
    ]


def honesty_columns(ours: Runs, exact: Estimate) -> list[object]:
    z = (ours.stacked() - exact.value) / np.hypot(ours.stacked("_se"), exact.se)
    return [
        ours.precision,
        f"{exact.noise_share:.1%}",
        f"{rms([result.noise_share for result in ours.results]):.1%}",
        f"{rms([exact.error_of(values) for values in ours.stacked()]):.1%}",
        f"{np.mean(abs(z) < 1.96):.1%}",
        f"{rms(z):.2f}",
        f"{sum(bool(result.converged) for result in ours.results)} of {len(ours.results)}",
        f"{ours.seconds:.1f}",
    ]


def layer_references(task: Task, whole: Draws) -> dict[str, Estimate]:
    return {
        layer: exact_susceptibility(
            task, whole, exact_draws(restricted(task, layer), HMC_MOVES_OF_A_PART)
        )
        for layer in LAYERS
    }


def susceptibility_rows(task: Task, layers: dict[str, Estimate]) -> Iterator[list[object]]:
    parts = {layer: f"{layer}.*" for layer in layers}
    ours = our_runs(task, "susceptibility", ERROR, SEEDS, probes=task.queries, parts=parts)
    exact = Estimate(*map(np.stack, zip(*layers.values(), strict=True)))
    yield ["two layers", *honesty_columns(ours, exact)]


def compare(task: Task, exact: Estimate, best_plan: Callable[[slice, float], Plan]) -> None:
    runs = {}

    def cost_rows() -> Iterator[list[object]]:
        for name, queries in QUERY_SETS.items():
            theirs = their_runs(task, queries, best_plan(queries, ERROR), exact.of(queries))
            runs[name] = our_influences(task, queries, ERROR, SEEDS)
            yield [name, *cost_columns(task, theirs, runs[name], exact.of(queries))]

    def honesty_rows() -> Iterator[list[object]]:
        for name, queries in QUERY_SETS.items():
            yield [name, *honesty_columns(runs[name], exact.of(queries))]
        precise = our_influences(task, slice(None), DEFAULT_PRECISION, FEW_SEEDS)
        yield ["all", *honesty_columns(precise, exact)]

    problem = task.problem
    title = f"{problem.name}, nβ = {problem.nbeta:.0f}, γ = {problem.gamma}"
    print_table(f"Influences beside devinterp: {title}", COST_HEADER, cost_rows())
    print_table(f"Errors of influences: {title}", HONESTY_HEADER, honesty_rows())


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    for name in sys.argv[1:] or TASKS:
        task = TASKS[name]()
        # The first call pays for the imports.
        our_influences(task, slice(None), ERROR, range(1))
        draws = exact_draws(task, HMC_MOVES)
        exact = exact_influence(draws)
        compare(task, exact, Search(task, exact).best)
        rows = susceptibility_rows(task, layer_references(task, draws))
        print_table(f"Errors of susceptibilities: {name}", HONESTY_HEADER, rows)
