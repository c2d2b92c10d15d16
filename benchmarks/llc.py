"""`measure_llc` against exact answers, and beside devinterp's SGLD. `make bench-llc` runs it.

Name parts to run only those: hmc, limits, large, devinterp, fashion, steps. Times are CPU seconds
on one thread.
"""

import copy
import gzip
import logging
import math
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_diabetes, load_digits, load_wine
from torch import Tensor, nn
from torch.nn import functional

import learnbounds as lb
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import borrowed
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.kinetic.target import LocalPosterior
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS
from timing import print_table

FASHION = Path("/usr/share/datasets/fashion-mnist")
LOSSES = {
    "cross_entropy": functional.cross_entropy,
    "squared_error": lambda outputs, targets: (outputs - targets).square().sum(1).mean() / 2,
}
# The step sizes that each of devinterp's samplers is tried with.
STEPS = {"sgld": (1e-7, 1e-6, 1e-5, 1e-4, 1e-3), "rmsprop_sgld": (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)}
CHAIN_LENGTH = 5000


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


class Bottleneck(nn.Module):
    """A deep linear PCBM, 20-16-(8 tacit + 4 concepts)-14-18, whose concepts alone are used."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Linear(a, b, False) for a, b in pairwise([20, 16, 12, 14, 18])
        )
        for layer in self.layers:
            layer.weight.data = torch.eye(layer.out_features, 4) @ torch.eye(4, layer.in_features)

    def forward(self, inputs: Tensor) -> Tensor:
        encoder, bottleneck, decoder, head = self.layers
        units = bottleneck(encoder(inputs))
        concepts = units[:, :4]
        return torch.cat([head(decoder(units)), concepts], 1)


def exact_hmc(
    case: Case, nbeta: float, gamma: float, step: float, draws: int
) -> tuple[float, float]:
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
    means = torch.stack(kept[draws // 8 :]).mean(0)
    return means.mean().item(), means.std().item() / math.sqrt(len(means))


def against_hmc() -> Iterator[list[object]]:
    def standard(values: np.ndarray) -> np.ndarray:
        return (values - values.mean(0)) / values.std(0)

    pixels, digits = (part[:200] for part in load_digits(return_X_y=True))
    wine, kinds = load_wine(return_X_y=True)
    patients, progression = (standard(part[:200]) for part in load_diabetes(return_X_y=True))
    relu = trained(perceptron(64, 16, 10), pixels / 16, digits)
    tanh = trained(perceptron(13, 8, 3, activation=nn.Tanh), standard(wine), kinds)
    regressor = trained(perceptron(10, 8, 8, 1), patients, progression)
    for name, case, hmc_step in [
        ("ReLU 64-16-10, 200 digits", relu, 0.02),
        ("tanh 13-8-3, wine", tanh, 0.04),
        ("ReLU 10-8-8-1, 200 of diabetes", regressor, 0.008),
    ]:
        results, seconds = zip(*(case.measure(seed=seed) for seed in range(3)), strict=True)
        first, *_ = results
        exact, se = exact_hmc(case, first.nbeta, first.localization, hmc_step, draws=400)
        ours = "; ".join(map(shown, results))
        yield [name, first.localization, f"{exact:.4g} ± {se:.2g}", ours, f"{min(seconds):.1f}"]


def limit_row(name: object, case: Case, exact: float) -> list[object]:
    result, seconds = case.measure(nbeta="limit")
    last = f"{result.curve.llc[-1].item() / exact:.3f}"
    return [name, f"{case.dim:,}", exact, last, shown(result, exact), f"{seconds:.0f}"]


def limits() -> Iterator[list[object]]:
    for widths, rank in [
        ([30, 20, 30], 3),
        ([25, 15, 20, 25], 0),
        ([120, 80, 100, 120], 20),
        ([24, 18, 30, 22, 26], 6),
        ([16] * 6, 4),
    ]:
        yield limit_row(f"{widths}; {rank}", *deep_linear(widths, rank))
    model = Bottleneck()
    inputs = torch.randn(40, 20)
    ranks = {"concept_rank": 4, "output_rank": 4, "joint_rank": 4}
    exact = lb.deep_pcbm_rlct(20, 18, 8, 4, encoder=[16], decoder=[14], **ranks).rlct
    case = Case(model, (inputs, model(inputs).detach()), "squared_error")
    yield limit_row("PCBM [20, 16, 8 + 4, 14, 18]; 4", case, exact)


def large_limits() -> Iterator[list[object]]:
    for widths, rank in [([80, 150, 100, 200, 250], 20), ([60, 100, 10_000], 10)]:
        yield limit_row(f"{widths}; {rank}", *deep_linear(widths, rank))


def sgld(case: Case, method: str, step: float, nbeta: float, gamma: float, rows: int) -> float:
    """Run one chain of devinterp's sampler and drop its first half. Return NaN if it diverges."""
    from devinterp.optim import SGMCMC

    torch.manual_seed(0)
    model = copy.deepcopy(case.model)
    losses = []
    start = case.mean_loss(model).item()
    with warnings.catch_warnings(action="ignore"):
        sampler = getattr(SGMCMC, method)(model.parameters(), step, localization=gamma, nbeta=nbeta)
    for _ in range(CHAIN_LENGTH):
        batch = torch.randint(case.n_rows, (rows,)) if rows < case.n_rows else slice(None)
        loss = case.mean_loss(model, batch)
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            return math.nan
        loss.backward()
        sampler.step()
        sampler.zero_grad()
    return nbeta * (np.mean(losses[CHAIN_LENGTH // 2 :]).item() - start)


class Comparison(NamedTuple):
    """One network's results. devinterp has a ratio to λ and a time for each of its settings."""

    name: str
    ours: str
    our_seconds: float
    ratios: np.ndarray
    their_seconds: np.ndarray


def compare(widths: list[int], rank: int, settings: list[tuple[str, float, float]]) -> Comparison:
    case, exact = deep_linear(widths, rank)
    ours, seconds = case.measure(nbeta="limit")
    theirs = [timed(sgld, case, *setting, ours.localization, case.n_rows) for setting in settings]
    values, their_seconds = np.array(theirs).T
    ratios = values / exact
    print(widths, shown(ours, exact), seconds, ratios.round(2).tolist(), file=sys.stderr)
    return Comparison(f"{widths}; {rank}", shown(ours, exact), seconds, ratios, their_seconds)


def beside_devinterp() -> Iterator[list[object]]:
    """Its best setting is chosen with hindsight, by the median error over these networks."""
    networks = [
        ([40, 30, 30, 30, 40], 8),
        ([30, 20, 35, 25, 45, 30], 10),
        ([20, 30, 20, 30, 20], 2),
    ]
    settings = [
        (method, step, nbeta)
        for method, steps in STEPS.items()
        for step, nbeta in product(steps, (1e2, 1e3, 1e4))
    ]
    comparisons = [compare(widths, rank, settings) for widths, rank in networks]
    errors = np.nan_to_num([abs(found.ratios - 1) for found in comparisons], nan=np.inf)
    best = np.median(errors, axis=0).argmin()
    for found, network_errors in zip(comparisons, errors, strict=True):
        ratios = found.ratios
        yield [
            found.name,
            found.ours,
            f"{found.our_seconds:.0f}",
            f"{ratios[best]:.3f} {settings[best]}",
            f"{ratios[network_errors.argmin()]:.3f}",
            f"{np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2g}; {np.isnan(ratios).sum()} diverge",
            f"{5 * found.their_seconds[best]:.0f}",
        ]


def fashion_case(rows: int) -> Case:
    with gzip.open(FASHION / "train-images-idx3-ubyte.gz") as file:
        images = np.frombuffer(file.read(16 + 784 * rows), np.uint8, offset=16).reshape(rows, -1)
    with gzip.open(FASHION / "train-labels-idx1-ubyte.gz") as file:
        classes = np.frombuffer(file.read(8 + rows), np.uint8, offset=8).astype(np.int64)
    return trained(perceptron(784, 64, 10), images / 255, classes, 1e-3)


def fashion() -> Iterator[list[object]]:
    case = fashion_case(5000)
    ours, seconds = case.measure(localization=100)
    yield ["`measure_llc`", shown(ours), f"{seconds:.0f}"]
    exact, seconds = case.measure(localization=100, batch_size=5000, seed=1)
    yield ["`measure_llc`, all rows in each step", shown(exact), f"{seconds:.0f}"]
    for method, steps in STEPS.items():
        values, times = zip(
            *(timed(sgld, case, method, s, ours.nbeta, 100, 256) for s in steps), strict=True
        )
        name = f"{method}, steps {min(steps):g} to {max(steps):g}"
        yield [name, ", ".join(f"{value:.3g}" for value in values), f"{sum(times):.0f}"]


def bare_gradients(case: Case, count: int) -> None:
    weights = list(case.model.parameters())
    for _ in range(count):
        torch.autograd.grad(case.mean_loss(case.model), weights)


def step_cost(case: Case) -> tuple[float, float]:
    """Return the seconds of PyTorch's bare gradient, and those of one chain's step."""
    with borrowed(copy.deepcopy(case.model), None, 0) as model:
        rng = np.random.default_rng(0)
        network = NetworkLoss(model, case.data, case.loss, "data", case.n_rows, rng)
        sampler = KineticSampler(LocalPosterior(network, 1000, nbeta=100), show=lambda text: None)
        sampler.measure_curvature(spread=1)
        advance = partial(sampler.advance, step=0.5, friction=0.05)
        count = BLOCK_STEPS * network.chains
        bare_times = []
        our_times = []
        # The two take turns, so that a change in the machine's load affects both.
        for _ in range(4 if case.dim > 10**5 else 15):
            _, seconds = timed(bare_gradients, case, count)
            bare_times.append(seconds)
            _, seconds = timed(advance)
            our_times.append(seconds)
    return np.median(bare_times) / count, np.median(our_times) / count


def step_costs() -> Iterator[list[object]]:
    for widths, rows in [
        ((8, 8, 8, 3), 64),
        ((64, 100, 30, 10), 256),
        ((784, 64, 10), 256),
        ((700, 700, 700, 10), 256),
    ]:
        input_dim, *_, classes = widths
        data = (torch.randn(rows, input_dim), torch.randint(classes, (rows,)))
        case = Case(perceptron(*widths), data, "cross_entropy")
        bare, ours = step_cost(case)
        yield [f"{case.dim:,}", rows, f"{1e6 * bare:.0f}", f"{ours / bare:.2f}"]


LIMIT_HEADER = ["widths; rank", "weights", "λ", "last point over λ", "limit over λ", "seconds"]
PARTS = {
    "hmc": (against_hmc, ["network, data", "γ", "exact HMC", "three seeds", "seconds"]),
    "limits": (limits, LIMIT_HEADER),
    "large": (large_limits, LIMIT_HEADER),
    "devinterp": (
        beside_devinterp,
        [
            "widths; rank",
            "ours",
            "seconds",
            "their best setting",
            "nearest",
            "all 30",
            "five steps' seconds",
        ],
    ),
    "fashion": (fashion, ["sampler", "llc", "seconds"]),
    "steps": (step_costs, ["weights", "rows", "bare gradient (µs)", "a chain's step over that"]),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    # The first call pays for the imports.
    tiny, _ = deep_linear([2, 2], 1)
    tiny.measure(precision=0.1)
    for part in sys.argv[1:] or PARTS:
        rows_of, header = PARTS[part]
        print_table(f"Local learning coefficients: {part}", header, rows_of())
