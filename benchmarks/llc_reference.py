"""Exact HMC with a dense mass matrix, for classifiers on which `exact_hmc` would take too long.

It shares no code with either sampler that it judges. Each step reads all the rows, and each move
passes a Metropolis test, so the mass and the step size affect only its speed.
"""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from llc_cases import Reference
from llc_held_out import Problem

CHAINS = 4
# The mass is estimated this often in the warm-up, since the curvature changes away from w*.
WARMUP_ROUNDS = 3
MOVES_PER_ROUND = 15
# The mass comes from this many rows of each chain, which together outnumber the weights.
MASS_ROWS = 1024
# The first step is short enough to be accepted, in units in which the density is about standard.
FIRST_STEP = 0.05
# The warm-up tunes the step towards this acceptance rate, which is near the most efficient one.
ACCEPTANCE = 0.75
# A move lasts about a quarter of a period of a standard normal, and so forgets where it began.
DURATION = math.pi / 2
# The standard error comes from the means of this many stretches of each chain.
STRETCHES = 5


class Points(NamedTuple):
    """Each chain's offset from w*, its nβ·L, and the gradient of minus its log density."""

    offset: Tensor
    energy: Tensor
    gradient: Tensor


class Hmc:
    """A few chains that sample a problem's density. They start at w*."""

    def __init__(self, problem: Problem, chains: int = CHAINS) -> None:
        self.problem = problem
        self.chains = chains
        self.model = copy.deepcopy(problem.case.model)
        self.centre = nn.utils.parameters_to_vector(self.model.parameters()).detach()
        self.points = self.at(torch.zeros(chains, len(self.centre)))
        self.step = FIRST_STEP
        self.fit_mass()

    def outputs(self, offset: Tensor, inputs: Tensor) -> Tensor:
        shapes = {name: weight.shape for name, weight in self.model.named_parameters()}
        parts = (self.centre + offset).split([shape.numel() for shape in shapes.values()])
        weights = {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        return torch.func.functional_call(self.model, weights, inputs)

    def losses(self, offset: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
        return functional.cross_entropy(self.outputs(offset, inputs), targets, reduction="none")

    def at(self, offsets: Tensor) -> Points:
        energies = []
        gradients = []
        for offset in offsets:
            offset = offset.detach().requires_grad_()
            loss = self.losses(offset, *self.problem.case.data).double().mean()
            energy = self.problem.nbeta * loss
            gradients.extend(torch.autograd.grad(energy, offset))
            energies.append(energy.detach())
        pull = self.problem.gamma * offsets
        return Points(offsets, torch.stack(energies), torch.stack(gradients) + pull)

    def fisher(self, offset: Tensor) -> Tensor:
        """Estimate the Fisher information of one prediction, from labels that the model draws."""
        inputs, _ = self.problem.case.data
        inputs = inputs[torch.randint(len(inputs), (MASS_ROWS,))]
        logits = self.outputs(offset, inputs).detach().movedim(1, -1)
        labels = torch.distributions.Categorical(logits=logits).sample()
        row_gradient = torch.func.grad(lambda w, x, y: self.losses(w, x[None], y[None]).sum())
        gradients = torch.func.vmap(row_gradient, (None, 0, 0))(offset, inputs, labels).detach()
        return gradients.T @ gradients / labels.numel()

    def fit_mass(self) -> None:
        """Set `root`, whose product with its transpose is the inverse of the mass."""
        fisher = sum(map(self.fisher, self.points.offset)) / self.chains
        identity = torch.eye(len(fisher))
        factor = torch.linalg.cholesky(self.problem.nbeta * fisher + self.problem.gamma * identity)
        self.root = torch.linalg.solve_triangular(factor, identity, upper=False).T

    def total_energy(self, points: Points, momentum: Tensor) -> Tensor:
        squares = self.problem.gamma * points.offset.square() + momentum.square()
        return points.energy + squares.double().sum(1) / 2

    def move(self) -> float:
        """Propose one move for each chain, and return the share that was accepted."""
        momentum = torch.randn_like(self.points.offset)
        before = self.total_energy(self.points, momentum)
        # A random step keeps the moves from being periodic.
        step = self.step * (0.5 + torch.rand(self.chains, 1))
        new = self.points
        force = new.gradient @ self.root
        for _ in range(math.ceil(DURATION / self.step)):
            momentum = momentum - step * force / 2
            new = self.at(new.offset + step * momentum @ self.root.T)
            force = new.gradient @ self.root
            momentum = momentum - step * force / 2
        accepted = torch.rand(self.chains).log() < before - self.total_energy(new, momentum)
        self.points = Points(
            new.offset.where(accepted[:, None], self.points.offset),
            new.energy.where(accepted, self.points.energy),
            new.gradient.where(accepted[:, None], self.points.gradient),
        )
        return accepted.double().mean().item()

    def warm_up(self) -> None:
        for turn in range(1, WARMUP_ROUNDS + 1):
            self.fit_mass()
            for _ in range(MOVES_PER_ROUND):
                self.step *= math.exp((self.move() - ACCEPTANCE) / turn)


def reference(problem: Problem, moves: int) -> Reference:
    """Warm up, and make this many moves in each chain, which is a multiple of `STRETCHES`."""
    sampler = Hmc(problem)
    at_centre = sampler.points.energy
    sampler.warm_up()
    draws = []
    acceptances = []
    for _ in range(moves):
        acceptances.append(sampler.move())
        draws.append(sampler.points.energy - at_centre)
    means = torch.stack(draws).view(STRETCHES, -1, CHAINS).mean(1)
    se = means.std().item() / math.sqrt(means.numel())
    return Reference(means.mean().item(), se, sum(acceptances) / len(acceptances))
