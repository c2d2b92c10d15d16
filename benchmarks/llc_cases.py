"""What the benchmarks of `measure_llc` share: networks, a CPU stopwatch and exact HMC."""

import copy
import gzip
import math
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import learnbounds as lb

FASHION = Path("/usr/share/datasets/fashion-mnist")
LOSSES = {
    "cross_entropy": functional.cross_entropy,
    "squared_error": lambda outputs, targets: (outputs - targets).square().sum(1).mean() / 2,
}


class Case(NamedTuple):
    """The arguments of `measure_llc`: a model, its data and the name of its loss."""

    model: nn.Module
    data: tuple[Tensor, Tensor]
    loss: str

    def measure(self, **options: Any) -> tuple[lb.LocalCoefficient, float]:
        return timed(lambda: lb.measure_llc(*self, progress=False, **options))

    def mean_loss(self, model: nn.Module, rows: Tensor | slice = slice(None)) -> Tensor:
        inputs, targets = self.data
        return LOSSES[self.loss](model(inputs[rows]), targets[rows])

    @property
    def n_rows(self) -> int:
        inputs, _ = self.data
        return len(inputs)

    @property
    def dim(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters())


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Return the result of a call, and the CPU seconds that it took."""
    start = time.process_time()
    result = work(*arguments)
    return result, time.process_time() - start


def shown(result: lb.LocalCoefficient, unit: float = 1) -> str:
    flag = "" if result.converged else ", flagged"
    return f"{result.llc / unit:.4g} ± {result.llc_se / unit:.2g}{flag}"


def perceptron(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    torch.manual_seed(0)
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def trained(model: nn.Module, inputs: Any, targets: Any, rate: float = 3e-3) -> Case:
    inputs = torch.as_tensor(inputs).float()
    targets = torch.as_tensor(targets)
    if targets.is_floating_point():
        case = Case(model, (inputs, targets.float()[:, None]), "squared_error")
    else:
        case = Case(model, (inputs, targets), "cross_entropy")
    optimizer = torch.optim.Adam(model.parameters(), rate, weight_decay=1e-4)
    for _ in range(1500):
        optimizer.zero_grad()
        case.mean_loss(model, torch.randint(len(inputs), (128,))).backward()
        optimizer.step()
    return case


def deep_linear(widths: Sequence[int], rank: int) -> tuple[Case, float]:
    """Return a network and its λ. Each layer has the product's rank, so that is the local λ too."""
    torch.manual_seed(1)
    model = nn.Sequential(*(nn.Linear(a, b, bias=False) for a, b in pairwise(widths)))
    bases = [torch.linalg.qr(torch.randn(width, rank + 1)).Q[:, :rank] for width in widths]
    for layer, (input_basis, output_basis) in zip(model, pairwise(bases), strict=True):
        singular_values = 0.7 + 0.6 * torch.rand(rank)
        layer.weight.data = output_basis * singular_values @ input_basis.T
    input_dim, *_ = widths
    inputs = torch.randn(2 * input_dim, input_dim)
    case = Case(model, (inputs, model(inputs).detach()), "squared_error")
    return case, lb.deep_linear_rlct(widths, rank).rlct


def fashion_rows(rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the first images of Fashion-MNIST, as 784 pixels from 0 to 1, and their classes."""
    with gzip.open(FASHION / "train-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 784 * rows), np.uint8, offset=16).reshape(rows, -1)
    with gzip.open(FASHION / "train-labels-idx1-ubyte.gz") as file:
        classes = np.frombuffer(file.read(8 + rows), np.uint8, offset=8).astype(np.int64)
    return images / 255, classes


def fashion_case(rows: int) -> Case:
    return trained(perceptron(784, 64, 10), *fashion_rows(rows), 1e-3)


class Reference(NamedTuple):
    """A coefficient by exact HMC, its standard error, and the share of moves that were accepted."""

    llc: float
    se: float
    acceptance: float

    def __str__(self) -> str:
        return f"{self.llc:.4g} ± {self.se:.2g}"


def exact_hmc(case: Case, nbeta: float, gamma: float, step: float, draws: int) -> Reference:
    """Return the coefficient and its error by HMC, which shares no code with `measure_llc`.

    It has a Metropolis test, and runs eight chains in float64.
    """
    model = copy.deepcopy(case.model).double().eval()
    inputs, targets = (part.double() if part.is_floating_point() else part for part in case.data)
    shapes = {name: weight.shape for name, weight in model.named_parameters()}
    centre = nn.utils.parameters_to_vector(model.parameters()).detach()

    def energy(x: Tensor) -> Tensor:
        parts = (centre + x).split([shape.numel() for shape in shapes.values()])
        weights = {name: part.view(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
        return nbeta * LOSSES[case.loss](
            torch.func.functional_call(model, weights, inputs), targets
        )

    def energy_and_gradient(x: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient includes the localizing term."""
        x = x.detach().requires_grad_()
        energies = torch.func.vmap(energy)(x)
        (gradient,) = torch.autograd.grad(energies.sum(), x)
        return energies.detach(), gradient + gamma * x.detach()

    x = torch.zeros(8, len(centre), dtype=torch.float64)
    energies, gradient = energy_and_gradient(x)
    at_centre = energies
    kept = []
    acceptances = []
    for draw in range(draws):
        p = torch.randn_like(x)
        size = step * (0.5 + torch.rand(len(x), 1))
        total_before = energies + (gamma * x * x + p * p).sum(1) / 2
        proposal = x
        new_gradient = gradient
        for _ in range(math.ceil(1 / step / math.sqrt(gamma))):
            p = p - size * new_gradient / 2
            proposal = proposal + size * p
            new_energies, new_gradient = energy_and_gradient(proposal)
            p = p - size * new_gradient / 2
        change = new_energies + (gamma * proposal * proposal + p * p).sum(1) / 2 - total_before
        # The first moves all gain energy and would be refused, so they are always accepted.
        accepted = (torch.rand(len(x)).log() < -change) | (draw < 4)
        x = proposal.where(accepted[:, None], x)
        gradient = new_gradient.where(accepted[:, None], gradient)
        energies = new_energies.where(accepted, energies)
        kept.append(energies - at_centre)
        acceptances.append(accepted)
    burn_in = draws // 8
    means = torch.stack(kept[burn_in:]).mean(0)
    acceptance = torch.stack(acceptances[burn_in:]).double().mean().item()
    return Reference(means.mean().item(), means.std().item() / math.sqrt(len(means)), acceptance)
