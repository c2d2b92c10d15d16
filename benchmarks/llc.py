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
from itertools import pairwise, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.datasets import load_diabetes, load_digits, load_wine
from torch import Tensor, nn
from torch.nn import functional

import learnbounds as lb
from learnbounds.measure.network import Network
from learnbounds.measure.torch_model import borrowed
from learnbounds.samplers.kinetic.kernel import BLOCK_STEPS, Chains
from timing import print_table

FASHION = Path("/usr/share/datasets/fashion-mnist")
LOSSES = {
    "cross_entropy": functional.cross_entropy,
    "squared_error": lambda outputs, targets: (outputs - targets).square().sum(1).mean() / 2,
}
STEPS = {"sgld": (1e-7, 1e-6, 1e-5, 1e-4, 1e-3), "rmsprop_sgld": (1e-6, 1e-5, 1e-4, 1e-3, 1e-2)}
CHAIN_LENGTH = 5000


class Case(NamedTuple):
    model: nn.Module
    data: tuple[Tensor, Tensor]
    loss: str

    def measure(self, **options: Any) -> tuple[lb.LocalCoefficient, float]:
        return timed(lambda: lb.measure_llc(*self, progress=False, **options))

    def mean_loss(self, model: nn.Module, rows: Tensor | slice = slice(None)) -> Tensor:
        return LOSSES[self.loss](model(self.data[0][rows]), self.data[1][rows])

    @property
    def dim(self) -> int:
        return sum(weight.numel() for weight in self.model.parameters())


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def shown(result: lb.LocalCoefficient, unit: float = 1) -> str:
    flag = "" if result.converged else ", flagged"
    return f"{result.llc / unit:.4g} ± {result.llc_se / unit:.2g}{flag}"


def perceptron(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Module:
    torch.manual_seed(0)
    layers = [layer for a, b in pairwise(widths) for layer in (nn.Linear(a, b), activation())]
    return nn.Sequential(*layers[:-1])


def trained(model: nn.Module, inputs: Any, targets: Any, rate: float = 3e-3) -> Case:
    inputs, targets = torch.as_tensor(inputs).float(), torch.as_tensor(targets)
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
    """Each layer has the product's rank, so the local λ is the global one."""
    torch.manual_seed(1)
    model = nn.Sequential(*(nn.Linear(a, b, bias=False) for a, b in pairwise(widths)))
    bases = [torch.linalg.qr(torch.randn(width, rank + 1))[0][:, :rank] for width in widths]
    for layer, (a, b) in zip(model, pairwise(bases), strict=True):
        layer.weight.data = b * (0.7 + 0.6 * torch.rand(rank)) @ a.T
    inputs = torch.randn(2 * widths[0], widths[0])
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
        units = self.layers[1](self.layers[0](inputs))
        return torch.cat([self.layers[3](self.layers[2](units)), units[:, :4]], 1)


def exact_hmc(
    case: Case, nbeta: float, gamma: float, step: float, draws: int
) -> tuple[float, float]:
    """With a Metropolis test, in float64, on eight chains. It shares no code with `measure_llc`."""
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

    def state(x: Tensor) -> tuple[Tensor, Tensor]:
        values = torch.func.vmap(energy)(x := x.detach().requires_grad_())
        return values.detach(), torch.autograd.grad(values.sum(), x)[0] + gamma * x.detach()

    x = torch.zeros(8, len(centre), dtype=torch.float64)
    values, slope = state(x)
    start, kept = values, []
    for draw in range(draws):
        p, size = torch.randn_like(x), step * (0.5 + torch.rand(len(x), 1))
        before = values + (gamma * x * x + p * p).sum(1) / 2
        moved, force = x, slope
        for _ in range(math.ceil(1 / step / math.sqrt(gamma))):
            p = p - size * force / 2
            moved = moved + size * p
            reached, force = state(moved)
            p = p - size * force / 2
        change = reached + (gamma * moved * moved + p * p).sum(1) / 2 - before
        # The first moves all gain energy, and would be refused.
        taken = (torch.rand(len(x)).log() < -change) | (draw < 4)
        x, slope = moved.where(taken[:, None], x), force.where(taken[:, None], slope)
        kept.append((values := reached.where(taken, values)) - start)
    means = torch.stack(kept[draws // 8 :]).mean(0)
    return means.mean().item(), means.std().item() / math.sqrt(len(means))


def against_hmc() -> Iterator[list[object]]:
    def standard(values: np.ndarray) -> np.ndarray:
        return (values - values.mean(0)) / values.std(0)

    pixels, digits = (part[:200] for part in load_digits(return_X_y=True))
    wine, kinds = load_wine(return_X_y=True)
    patients, progression = (standard(part[:200]) for part in load_diabetes(return_X_y=True))
    relu = trained(perceptron(64, 16, 10), pixels / 16, digits)
    cases = [
        ("ReLU 64-16-10, 200 digits", relu, 0.02),
        (
            "tanh 13-8-3, wine",
            trained(perceptron(13, 8, 3, activation=nn.Tanh), standard(wine), kinds),
            0.04,
        ),
        (
            "ReLU 10-8-8-1, 200 of diabetes",
            trained(perceptron(10, 8, 8, 1), patients, progression),
            0.008,
        ),
    ]
    for name, case, step in cases:
        results, seconds = zip(*(case.measure(seed=seed) for seed in range(3)), strict=True)
        first = results[0]
        exact, se = exact_hmc(case, first.nbeta, first.localization, step, 400)
        ours = "; ".join(map(shown, results))
        yield [name, first.localization, f"{exact:.4g} ± {se:.2g}", ours, f"{min(seconds):.1f}"]


def limit_row(name: object, case: Case, exact: float) -> list[object]:
    result, seconds = case.measure(nbeta="limit")
    last = f"{result.curve.llc[-1].item() / exact:.3f}"
    return [name, f"{case.dim:,}", exact, last, shown(result, exact), f"{seconds:.0f}"]


def limits() -> Iterator[list[object]]:
    networks = [([30, 20, 30], 3), ([25, 15, 20, 25], 0), ([120, 80, 100, 120], 20)]
    for widths, rank in [*networks, ([24, 18, 30, 22, 26], 6), ([16] * 6, 4)]:
        yield limit_row(f"{widths}; {rank}", *deep_linear(widths, rank))
    model, inputs = Bottleneck(), torch.randn(40, 20)
    ranks = {"concept_rank": 4, "output_rank": 4, "joint_rank": 4}
    exact = lb.deep_pcbm_rlct(20, 18, 8, 4, encoder=[16], decoder=[14], **ranks).rlct
    case = Case(model, (inputs, model(inputs).detach()), "squared_error")
    yield limit_row("PCBM [20, 16, 8 + 4, 14, 18]; 4", case, exact)


def large_limits() -> Iterator[list[object]]:
    for widths, rank in [([80, 150, 100, 200, 250], 20), ([60, 100, 10_000], 10)]:
        yield limit_row(f"{widths}; {rank}", *deep_linear(widths, rank))


def sgld(case: Case, method: str, step: float, nbeta: float, gamma: float, rows: int) -> float:
    """One chain of devinterp's sampler, whose first half is dropped. NaN if it diverges."""
    from devinterp.optim import SGMCMC

    torch.manual_seed(0)
    model, n, losses = copy.deepcopy(case.model), len(case.data[0]), []
    start = case.mean_loss(model).item()
    with warnings.catch_warnings(action="ignore"):
        sampler = getattr(SGMCMC, method)(model.parameters(), step, localization=gamma, nbeta=nbeta)
    for _ in range(CHAIN_LENGTH):
        loss = case.mean_loss(model, torch.randint(n, (rows,)) if rows < n else slice(None))
        losses.append(loss.item())
        if not math.isfinite(losses[-1]):
            return math.nan
        loss.backward()
        sampler.step()
        sampler.zero_grad()
    return nbeta * (np.mean(losses[CHAIN_LENGTH // 2 :]).item() - start)


def beside_devinterp() -> Iterator[list[object]]:
    """Its best setting is chosen with hindsight, by the median error over these networks."""
    networks = [
        ([40, 30, 30, 30, 40], 8),
        ([30, 20, 35, 25, 45, 30], 10),
        ([20, 30, 20, 30, 20], 2),
    ]
    settings = [
        (m, step, nbeta) for m in STEPS for step, nbeta in product(STEPS[m], (1e2, 1e3, 1e4))
    ]
    runs = []
    for widths, rank in networks:
        case, exact = deep_linear(widths, rank)
        ours, seconds = case.measure(nbeta="limit")
        theirs = [timed(sgld, case, *s, ours.localization, 10**6) for s in settings]
        runs.append((shown(ours, exact), seconds, *(np.array(theirs) / [exact, 1]).T))
        print(widths, *runs[-1][:2], runs[-1][2].round(2).tolist(), file=sys.stderr)
    errors = np.nan_to_num([abs(ratios - 1) for _, _, ratios, _ in runs], nan=np.inf)
    best = np.median(errors, axis=0).argmin()
    for (widths, rank), (ours, seconds, ratios, times), error in zip(
        networks, runs, errors, strict=True
    ):
        yield [
            f"{widths}; {rank}",
            ours,
            f"{seconds:.0f}",
            f"{ratios[best]:.3f} {settings[best]}",
            f"{ratios[error.argmin()]:.3f}",
            f"{np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2g}; {np.isnan(ratios).sum()} diverge",
            f"{5 * times[best]:.0f}",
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
        name = f"{method}, steps {steps[0]:g} to {steps[-1]:g}"
        yield [name, ", ".join(f"{value:.3g}" for value in values), f"{sum(times):.0f}"]


def step_costs() -> Iterator[list[object]]:
    sizes = [
        ((8, 8, 8, 3), 64),
        ((64, 100, 30, 10), 256),
        ((784, 64, 10), 256),
        ((700, 700, 700, 10), 256),
    ]
    for widths, rows in sizes:
        data = (torch.randn(rows, widths[0]), torch.randint(widths[-1], (rows,)))
        case = Case(perceptron(*widths), data, "cross_entropy")
        with borrowed(copy.deepcopy(case.model), None, 0) as model:
            network = Network(model, data, case.loss, "data", rows, np.random.default_rng(0))
            chains = Chains(network, 1000, 100)
            chains.find_curvature(1)
            weights, count = list(case.model.parameters()), BLOCK_STEPS * network.chains

            def bare(case: Case = case, weights: list[Any] = weights, count: int = count) -> None:
                for _ in range(count):
                    torch.autograd.grad(case.mean_loss(case.model), weights)

            pairs = [
                (timed(bare)[1], timed(chains.advance, 0.5, 0.05)[1])
                for _ in range(4 if case.dim > 10**5 else 15)
            ]
        floor, ours = np.median(pairs, axis=0) / count
        yield [f"{case.dim:,}", rows, f"{1e6 * floor:.0f}", f"{ours / floor:.2f}"]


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
    deep_linear([2, 2], 1)[0].measure(precision=0.1)
    for part in sys.argv[1:] or PARTS:
        rows_of, header = PARTS[part]
        print_table(f"Local learning coefficients: {part}", header, rows_of())
