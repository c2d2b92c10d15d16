"""`measure_llc` beside devinterp's samplers: error against CPU time, judged by exact HMC.

`make bench-llc` runs it, in about 20 minutes on one thread. Name networks to run only those:
perceptron, convolutional, transformer. Each chain's result goes to the standard error stream.
"""

import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from llc_cases import Reference, deep_linear, shown, timed
from llc_held_out import Problem, clothes, letters, tumours
from llc_reference import reference
from llc_sgld import METHODS, Search, Setting, estimate
from timing import print_table

PRECISIONS = (0.05, 0.02)
SCORED_SEEDS = range(6)


class Plan(NamedTuple):
    """A network, the moves that give HMC an error near 1%, and the seconds of devinterp's chains.

    The search runs about a hundred chains, so the whole benchmark's time limits their length.
    """

    problem: Callable[[], Problem]
    hmc_moves: int
    short: float
    long: float


PLANS = {
    "perceptron": Plan(tumours, hmc_moves=1200, short=0.75, long=3),
    "convolutional": Plan(clothes, hmc_moves=200, short=1.5, long=6),
    "transformer": Plan(letters, hmc_moves=60, short=1.5, long=6),
}
HEADER = ["sampler", "seconds", "RMS error", "mean error", "remarks"]


def error_columns(estimates: Sequence[float], exact: Reference) -> list[str]:
    errors = np.array(estimates) / exact.llc - 1
    return [f"{math.sqrt(np.mean(errors**2)):.1%}", f"{errors.mean():+.1%}"]


def our_row(problem: Problem, exact: Reference, precision: float) -> list[object]:
    options = {"nbeta": problem.nbeta, "localization": problem.gamma, "precision": precision}
    runs = [problem.case.measure(seed=seed, **options) for seed in SCORED_SEEDS]
    results, seconds = zip(*runs, strict=True)
    print(f"{problem.name}, {precision}: {'; '.join(map(shown, results))}", file=sys.stderr)
    converged = sum(result.converged for result in results)
    covered = sum(
        abs(result.llc - exact.llc) <= 2 * math.hypot(result.llc_se, exact.se) for result in results
    )
    return [
        f"`measure_llc`, precision {precision}",
        f"{np.mean(seconds):.1f}",
        *error_columns([result.llc for result in results], exact),
        f"{converged} of {len(results)} converged, {covered} within two standard errors",
    ]


def their_row(search: Search, best: Setting, exact: Reference, remark: str) -> list[object]:
    estimates = [estimate(search.problem, best, search.seconds, seed) for seed in SCORED_SEEDS]
    print(f"{search.problem.name}, {best}: {np.round(estimates, 3)}", file=sys.stderr)
    return [best, search.seconds, *error_columns(estimates, exact), remark]


def their_rows(plan: Plan, problem: Problem, exact: Reference) -> Iterator[list[object]]:
    """Longer chains favour shorter steps, so the search goes on from each method's best."""
    short = Search(problem, exact.llc, plan.short)
    finalists, seconds = timed(lambda: [short.best_of_method(method) for method in METHODS])
    finalists.sort(key=short.squared_errors.__getitem__)
    best, _ = finalists
    remark = f"best of {len(short.squared_errors)} settings, found in {seconds:.0f} s"
    yield their_row(short, best, exact, remark)

    long = Search(problem, exact.llc, plan.long)
    best, more_seconds = timed(long.widen_from, finalists)
    remark = f"best of {len(long.squared_errors)}, found in {seconds + more_seconds:.0f} s in all"
    yield their_row(long, best, exact, remark)


def compare(plan: Plan) -> None:
    problem = plan.problem()
    exact, seconds = timed(reference, problem, plan.hmc_moves)
    title = (
        f"Beside devinterp: {problem.name}, {problem.case.dim:,} weights, "
        f"nβ = {problem.nbeta:.0f}, γ = {problem.gamma}. "
        f"HMC gives {exact} in {seconds:.0f} s, and accepts {exact.acceptance:.0%}"
    )
    ours = [our_row(problem, exact, precision) for precision in PRECISIONS]
    print_table(title, HEADER, [*ours, *their_rows(plan, problem, exact)])


if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    # The first call pays for the imports.
    tiny, _ = deep_linear([2, 2], 1)
    tiny.measure(precision=0.1)
    for name in sys.argv[1:] or PLANS:
        compare(PLANS[name])
