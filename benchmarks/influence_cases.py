"""Two classifiers with held-out queries, and their influences and susceptibilities by exact HMC."""

import copy
import math
from typing import NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn
from torch.nn import functional

from llc_cases import Case, fashion_rows, perceptron, trained
from llc_held_out import Problem, classifier
from llc_reference import Hmc, Points

QUERIES = 100
# The chains are independent, so their spread gives each entry's standard error.
CHAINS = 32
# The held-out rows are in order of their loss.
QUERY_SETS = {
    "easy": slice(10, 11),
    "typical": slice(50, 51),
    "hard": slice(90, 91),
    "all": slice(None),
}


class Task(NamedTuple):
    """A network with its density, and held-out rows in order of their loss."""

    problem: Problem
    queries: tuple[Tensor, Tensor]

    @property
    def observed(self) -> tuple[Tensor, Tensor]:
        """These are the training rows, and then the queries."""
        inputs, targets = map(torch.cat, zip(self.problem.case.data, self.queries, strict=True))
        return inputs, targets


class Estimate(NamedTuple):
    """An array of values, and the standard error of each."""

    value: np.ndarray
    se: np.ndarray

    def of(self, queries: slice) -> "Estimate":
        return Estimate(self.value[queries], self.se[queries])

    @property
    def noise_share(self) -> float:
        return float(np.linalg.norm(self.se) / np.linalg.norm(self.value))

    def error_of(self, other: np.ndarray) -> float:
        return float(np.linalg.norm(other - self.value) / np.linalg.norm(self.value))


def task(name: str, case: Case, inputs: Tensor, targets: Tensor) -> Task:
    """Take the library's default γ, and sort the queries."""
    rough, _ = case.measure(precision=0.1, seed=0)
    order = functional.cross_entropy(case.model(inputs), targets, reduction="none").argsort()
    return Task(Problem(name, case, rough.localization), (inputs[order], targets[order]))


def digits() -> Task:
    """The library's constants were tuned on this network."""
    rows = 400
    pixels, classes = (
        torch.tensor(part[: rows + QUERIES]) for part in load_digits(return_X_y=True)
    )
    pixels = pixels.float() / 16
    case = trained(perceptron(64, 16, 10), pixels[:rows], classes[:rows])
    return task("digits", case, pixels[rows:], classes[rows:])


def garments() -> Task:
    """This network was fixed before either sampler ran on it. Tune nothing on it."""
    rows = 512
    pixels, classes = map(torch.tensor, fashion_rows(rows + QUERIES))
    pixels = functional.avg_pool2d(pixels.float().view(-1, 1, 28, 28), 4).flatten(1)
    model = perceptron(49, 12, 12, 10, activation=nn.Tanh)
    case = classifier(model, pixels[:rows], classes[:rows])
    return task("garments", case, pixels[rows:], classes[rows:])


def losses_at(model: nn.Module, offsets: Tensor, rows: tuple[Tensor, Tensor]) -> Tensor:
    """Return the losses along (chain, row), at each chain's offset from the trained weights."""
    inputs, targets = rows
    centre = {name: weight.detach() for name, weight in model.named_parameters()}
    parts = offsets.split([weight.numel() for weight in centre.values()], dim=1)
    weights = {
        name: weight + part.unflatten(1, weight.shape)
        for (name, weight), part in zip(centre.items(), parts, strict=True)
    }
    logits = torch.func.vmap(lambda own: torch.func.functional_call(model, own, inputs))(weights)
    return functional.cross_entropy(logits.mT, targets.expand(len(logits), -1), reduction="none")


class BatchedHmc(Hmc):
    """The same sampler with all its chains in one pass, which is quicker on a small network."""

    def at(self, offsets: Tensor) -> Points:
        moving = offsets.detach().requires_grad_()
        losses = losses_at(self.model, moving, self.problem.case.data)
        energies = self.problem.nbeta * losses.double().mean(1)
        (gradients,) = torch.autograd.grad(energies.sum(), moving)
        return Points(offsets, energies.detach(), gradients + self.problem.gamma * offsets)


class Draws(NamedTuple):
    """The losses of the training rows and of the queries, along (chain, draw, row)."""

    rows: np.ndarray
    queries: np.ndarray


def exact_draws(task: Task, moves: int) -> Draws:
    sampler = BatchedHmc(task.problem, CHAINS)
    sampler.warm_up()
    observed = task.observed
    losses = np.empty((CHAINS, moves, task.problem.case.n_rows + QUERIES), np.float32)
    for move in range(moves):
        sampler.move()
        losses[:, move] = losses_at(sampler.model, sampler.points.offset, observed)
    return Draws(losses[..., :-QUERIES], losses[..., -QUERIES:])


def over_chains(values: np.ndarray) -> Estimate:
    return Estimate(values.mean(0), values.std(0, ddof=1) / math.sqrt(len(values)))


def exact_influence(draws: Draws) -> Estimate:
    """Return −Cov along (query, row), about the mean of all the chains."""
    rows, queries = (losses - losses.mean((0, 1), float).astype(np.float32) for losses in draws)
    _, moves, _ = rows.shape
    return over_chains(-queries.transpose(0, 2, 1) @ rows / moves)


def restricted(task: Task, layer: str) -> Task:
    """Return the task in which only one layer moves, because the other weights are buffers."""
    model = copy.deepcopy(task.problem.case.model)
    for name, module in model.named_children():
        if name == layer:
            continue
        for key, weight in list(module.named_parameters()):
            delattr(module, key)
            module.register_buffer(key, weight.detach())
    case = task.problem.case._replace(model=model)
    return task._replace(problem=task.problem._replace(case=case))


def exact_susceptibility(task: Task, whole: Draws, part: Draws) -> Estimate:
    """Return E_C[φ·(L − ℓ)] − E_C[φ]·E[L − ℓ] for each query, from each pair of chains."""
    case = task.problem.case
    loss = part.rows.mean(2, float, keepdims=True)
    excess = loss - case.mean_loss(case.model).item()
    mean_gap = (whole.rows.mean(2, float, keepdims=True) - whole.queries).mean(1)
    return over_chains((excess * (loss - part.queries)).mean(1) - excess.mean(1) * mean_gap)
