"""devinterp's influences, and the search, with hindsight, for the quickest way to a given error."""

import copy
import io
import math
import sys
import tempfile
import time
from contextlib import redirect_stderr
from functools import cache
from itertools import cycle, islice, product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from devinterp.optim import SGMCMC
from devinterp.slt.bif import compute_bif
from devinterp.slt.sampling import sample
from torch import Tensor, nn
from torch.nn import functional

from influence_cases import QUERIES, Estimate, Task, losses_at
from llc_cases import timed
from llc_sgld import BATCH_FACTOR, Setting

# The search judges each setting by this many chains of this many steps.
SEARCH_CHAINS = 12
SEARCH_STEPS = 4096
# These are the steps between draws. Each is a multiple of the first, so one chain serves them all.
SPACINGS = (2, 4, 8, 16)
BURN_INS = (0, 64, 256)
# The search starts each sampler at this rung of its step size, and at a quarter of the rows.
FIRST_RUNGS = {"sgld": -11, "rmsprop_sgld": -14}
# The costs of a step and of a draw are timed on chains of this length.
TIMED_STEPS = 2048
# With fewer draws than this, devinterp writes smaller pieces, which slows its steps.
FULL_BUFFER = 50


class Plan(NamedTuple):
    """All that one chain needs. More chains would only add burn-in."""

    setting: Setting
    spacing: int
    burn_in: int
    draws: int

    @property
    def steps(self) -> int:
        return self.burn_in + self.spacing * self.draws

    def __str__(self) -> str:
        return f"{self.setting}, {self.burn_in} + {self.draws:,} × {self.spacing} steps"


def their_influence(task: Task, queries: slice, plan: Plan, seed: int) -> np.ndarray:
    """Return −Cov along (query, row), by devinterp's `sample` and `compute_bif`.

    They take only tokens, so each row is given as its number, which the loss looks up.
    """
    inputs, targets = task.observed
    problem = task.problem
    rows = list(range(problem.case.n_rows))
    asked = list(range(len(rows), len(inputs)))[queries]

    def loss(model: nn.Module, tokens: Tensor) -> Tensor:
        numbers = tokens[:, 0]
        logits = model(inputs[numbers])
        return functional.cross_entropy(logits, targets[numbers], reduction="none")[:, None]

    def texts(numbers: list[int]) -> list[dict[str, Tensor]]:
        return [{"input_ids": torch.tensor([number, number])} for number in numbers]

    # It observes only whole batches, so the last is filled with repeats.
    batches = math.ceil(len(rows + asked) / plan.setting.rows)
    observed = list(islice(cycle(rows + asked), batches * plan.setting.rows))
    # Its progress bar cannot be turned off.
    with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
        samples = sample(
            problem.case.model,
            texts(rows),
            {"rows": (texts(observed), batches)},
            lr=plan.setting.step,
            n_beta=problem.nbeta,
            localization=problem.gamma,
            sampling_method={"sgld": "sgmcmc_sgld"}.get(plan.setting.method, plan.setting.method),
            batch_size=plan.setting.rows,
            num_chains=1,
            num_draws=plan.draws,
            num_steps_bw_draws=plan.spacing,
            num_burnin_steps=plan.burn_in,
            num_init_loss_batches=1,
            init_seed=seed,
            loss_fn=loss,
            output_path=Path(folder) / "samples.zarr",
        )
        shuffled = samples["input_ids_rows"].to_numpy()[:, 0].tolist()
        result = compute_bif(
            samples,
            correlation_method="sequence",
            compute_covariance=True,
            batch_index_range_1=[shuffled.index(number) for number in asked],
            batch_index_range_2=[shuffled.index(number) for number in rows],
        )
    return -result.influences.to_numpy()


def bare_seconds(task: Task, plan: Plan) -> float:
    """Return what a plan's steps and draws would take with no loader, files or reduction."""
    case = task.problem.case
    model = copy.deepcopy(case.model)
    sampler = their_sampler(task, plan.setting, list(model.parameters()))
    inputs, targets = task.observed
    start = time.process_time()
    for step in range(TIMED_STEPS):
        case.mean_loss(model, slice(plan.setting.rows)).backward()
        sampler.step()
        sampler.zero_grad()
        if step % plan.spacing == 0:
            with torch.no_grad():
                functional.cross_entropy(model(inputs), targets, reduction="none")
    return (time.process_time() - start) * plan.steps / TIMED_STEPS


def their_sampler(task: Task, setting: Setting, weights: list[Tensor]) -> torch.optim.Optimizer:
    return getattr(SGMCMC, setting.method)(
        weights, lr=setting.step, localization=task.problem.gamma, nbeta=task.problem.nbeta
    )


def search_draws(task: Task, setting: Setting) -> np.ndarray:
    """Return losses along (chain, draw, row). The chains share each pass, to shorten the search."""
    torch.manual_seed(100)
    case = task.problem.case
    offsets = torch.zeros(SEARCH_CHAINS, case.dim, requires_grad=True)
    sampler = their_sampler(task, setting, [offsets])
    # As in devinterp, the rows are shuffled once, and each epoch has the same batches.
    order = torch.randperm(case.n_rows)
    batches = cycle(zip(*(part[order].split(setting.rows) for part in case.data), strict=True))
    observed = task.observed
    draws = []
    for step, batch in enumerate(islice(batches, SEARCH_STEPS)):
        losses_at(case.model, offsets, batch).mean(1).sum().backward()
        sampler.step()
        sampler.zero_grad()
        if step % min(SPACINGS) == 0:
            draws.append(losses_at(case.model, offsets.detach(), observed))
    return torch.stack(draws, 1).numpy()


class Errors(NamedTuple):
    """For each query, a plan of d draws has a squared error of bias + variance/d."""

    bias: np.ndarray
    variance: np.ndarray


def errors_of(losses: np.ndarray, exact: Estimate) -> Errors:
    chains, draws, _ = losses.shape
    losses = losses - losses.mean(1, keepdims=True)
    influences = -losses[..., -QUERIES:].transpose(0, 2, 1) @ losses[..., :-QUERIES] / draws
    variance = influences.var(0, ddof=1).sum(1)
    distance = np.square(influences.mean(0) - exact.value).sum(1)
    return Errors((distance - variance / chains).clip(min=0), variance * draws)


class Search:
    """Finds the plan that reaches an error soonest. Its calls share the chains that they run."""

    def __init__(self, task: Task, exact: Estimate) -> None:
        self.task = task
        self.exact = exact
        self.errors = cache(self.measure_errors)
        self.costs = cache(self.measure_costs)

    def measure_errors(self, setting: Setting) -> dict[Plan, Errors]:
        print(f"{self.task.problem.name}: trying {setting}", file=sys.stderr)
        losses = search_draws(self.task, setting)
        unit = min(SPACINGS)
        return {
            Plan(setting, spacing, burn_in, draws=0): errors_of(
                losses[:, burn_in // unit :: spacing // unit], self.exact
            )
            for spacing, burn_in in product(SPACINGS, BURN_INS)
        }

    def measure_costs(self, method: str, rows: int) -> dict[int, float]:
        """Return devinterp's seconds for a step at each spacing, with its share of a draw."""
        setting = Setting(method, FIRST_RUNGS[method], rows)

        def seconds(burn_in: int, draws: int) -> float:
            plan = Plan(setting, 1, burn_in, FULL_BUFFER + draws)
            _, taken = timed(their_influence, self.task, slice(1), plan, 0)
            return taken

        idle = seconds(0, 0)
        stepping = seconds(TIMED_STEPS, 0)
        drawing = seconds(0, TIMED_STEPS)
        return {
            spacing: (stepping - idle + (drawing - stepping) / spacing) / TIMED_STEPS
            for spacing in SPACINGS
        }

    def seconds(self, plan: Plan) -> float:
        return plan.steps * self.costs(plan.setting.method, plan.setting.rows)[plan.spacing]

    def plans(self, setting: Setting, queries: slice, error: float) -> list[Plan]:
        """Return the setting's plans that reach the error. Its bias may leave none."""
        allowed = np.square(error * self.exact.value[queries]).sum()
        plans = []
        for plan, errors in self.errors(setting).items():
            room = allowed - errors.bias[queries].sum()
            if room > 0:
                plans.append(plan._replace(draws=math.ceil(errors.variance[queries].sum() / room)))
        return plans

    def best_of_method(self, method: str, queries: slice, error: float) -> Plan:
        """Widen the grid until the best setting has beaten its neighbours."""
        n_rows = self.task.problem.case.n_rows
        centre = Setting(method, FIRST_RUNGS[method], n_rows // BATCH_FACTOR)
        while True:
            near = [centre, *centre.neighbours(n_rows, stride=1)]
            plans = [plan for setting in near for plan in self.plans(setting, queries, error)]
            if not plans:
                centre = centre._replace(rung=centre.rung - 1)
                continue
            best = min(plans, key=self.seconds)
            if best.setting == centre:
                return best
            centre = best.setting

    def best(self, queries: slice, error: float) -> Plan:
        finalists = [self.best_of_method(method, queries, error) for method in FIRST_RUNGS]
        return min(finalists, key=self.seconds)
