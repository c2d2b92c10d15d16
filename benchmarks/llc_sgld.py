"""One chain of devinterp's samplers, and the search for their best setting.

The loop does without devinterp's DataLoader, progress bar and files, which would only slow it.
"""

import copy
import math
import sys
import time
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
import torch
from devinterp.optim import SGMCMC

from llc_cases import LOSSES
from llc_held_out import Problem

METHODS = ("sgld", "rmsprop_sgld")
# The step sizes lie on a ladder with this many rungs in a decade, since the error is steep in them.
RUNGS_PER_DECADE = 4
# A search first takes this many rungs at a time, to find the right region sooner.
COARSE_STRIDE = 2
# The batch sizes differ by this factor.
BATCH_FACTOR = 4
# A search begins with steps of 10⁻⁵, 10⁻⁴ and 10⁻³, and with 16 batches in an epoch.
FIRST_RUNGS = (-20, -16, -12)
FIRST_BATCHES = 16
# devinterp averages the whole chain, whose start reads low. Dropping this share of it helps.
BURN_IN = 0.25
# Settings are chosen on these seeds, which are never scored.
SEARCH_SEEDS = (100, 101, 102)


class Setting(NamedTuple):
    """A point of the grid: a sampler, the rung of its step size, and the rows in a batch."""

    method: str
    rung: int
    rows: int

    @property
    def step(self) -> float:
        return 10 ** (self.rung / RUNGS_PER_DECADE)

    def __str__(self) -> str:
        return f"{self.method}, step {self.step:.1e}, batch {self.rows}"

    def neighbours(self, n_rows: int, stride: int) -> list["Setting"]:
        """Two are diagonal, because a larger batch allows a longer step."""
        larger = self.rows * BATCH_FACTOR
        smaller = self.rows // BATCH_FACTOR
        moves = [
            (-stride, self.rows),
            (stride, self.rows),
            (0, larger),
            (stride, larger),
            (0, smaller),
            (-stride, smaller),
        ]
        return [
            Setting(self.method, self.rung + change, rows)
            for change, rows in moves
            if 1 <= rows <= n_rows
        ]


def estimate(problem: Problem, setting: Setting, seconds: float, seed: int) -> float:
    """Return the coefficient from one chain of this much CPU time, or infinity if it diverges."""
    end = time.process_time() + seconds
    torch.manual_seed(seed)
    case = problem.case
    model = copy.deepcopy(case.model)
    # devinterp takes this loss from 32 batches. All the rows give it with no error.
    with torch.no_grad():
        at_centre = case.mean_loss(model).item()
    sampler = getattr(SGMCMC, setting.method)(
        model.parameters(), lr=setting.step, localization=problem.gamma, nbeta=problem.nbeta
    )
    # As in devinterp, the rows are shuffled once, and each epoch has the same batches.
    order = torch.randperm(case.n_rows)
    batches = list(zip(*(part[order].split(setting.rows) for part in case.data), strict=True))
    losses = []
    for inputs, targets in cycle(batches):
        loss = LOSSES[case.loss](model(inputs), targets)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            return math.inf
        if time.process_time() > end:
            break
        loss.backward()
        sampler.step()
        sampler.zero_grad()
    kept = math.ceil(len(losses) * (1 - BURN_IN))
    if kept > len(batches):
        # Over whole epochs, the differences between the batches cancel.
        kept -= kept % len(batches)
    return problem.nbeta * (np.mean(losses[-kept:]).item() - at_centre)


class Search:
    """Finds the setting whose chains of a given CPU time come nearest to a known coefficient."""

    def __init__(self, problem: Problem, exact: float, seconds: float) -> None:
        self.problem = problem
        self.exact = exact
        self.seconds = seconds
        self.squared_errors: dict[Setting, float] = {}

    def squared_error(self, setting: Setting, to_beat: float) -> float:
        """Sum over the seeds, but stop as soon as the setting has lost."""
        errors = []
        for seed in SEARCH_SEEDS:
            errors.append(estimate(self.problem, setting, self.seconds, seed) / self.exact - 1)
            total = sum(error * error for error in errors)
            if total >= to_beat:
                break
        shown = ", ".join(f"{error:+.3g}" for error in errors)
        print(f"{self.problem.name}, {self.seconds} s, {setting}: {shown}", file=sys.stderr)
        return total

    def widen_from(self, first: Sequence[Setting], stride: int = 1) -> Setting:
        """Widen the grid until its best setting has beaten all its neighbours, and return that."""
        best, *_ = first
        least = math.inf
        untried = first
        while untried:
            for setting in untried:
                if setting not in self.squared_errors:
                    self.squared_errors[setting] = self.squared_error(setting, to_beat=least)
                if self.squared_errors[setting] < least:
                    best = setting
                    least = self.squared_errors[setting]
            neighbours = best.neighbours(self.problem.case.n_rows, stride)
            untried = [setting for setting in neighbours if setting not in self.squared_errors]
        return best

    def best_of_method(self, method: str) -> Setting:
        rows = self.problem.case.n_rows // FIRST_BATCHES
        first = [Setting(method, rung, rows) for rung in FIRST_RUNGS]
        return self.widen_from([self.widen_from(first, COARSE_STRIDE)])
