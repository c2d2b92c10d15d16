"""`measure_llc` against exact answers. `make bench-llc` runs it.

Name parts to run only those: hmc, limits, large, steps. Times are CPU seconds on one thread.
"""

import copy
import logging
import sys
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn.datasets import load_diabetes, load_digits, load_wine
from torch import Tensor, nn

import learnbounds as lb
from learnbounds.measure.data import NetworkData
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import borrowed
from learnbounds.samplers.kinetic.deadline import NEVER
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.kinetic.target import LocalPosterior
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS
from llc_cases import Case, deep_linear, exact_hmc, perceptron, shown, timed, trained
from timing import print_table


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
        exact = exact_hmc(case, first.nbeta, first.localization, hmc_step, draws=400)
        ours = "; ".join(map(shown, results))
        yield [name, first.localization, str(exact), ours, f"{min(seconds):.1f}"]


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


def bare_gradients(case: Case, count: int) -> None:
    weights = list(case.model.parameters())
    for _ in range(count):
        torch.autograd.grad(case.mean_loss(case.model), weights)


def step_cost(case: Case) -> tuple[float, float]:
    """Return the seconds of PyTorch's bare gradient, and those of one chain's step."""
    with borrowed(copy.deepcopy(case.model), None, 0) as model:
        rng = np.random.default_rng(0)
        network = NetworkLoss(model, NetworkData(*case.data), case.loss, "data", case.n_rows, rng)
        sampler = KineticSampler(LocalPosterior(network, 1000, nbeta=100), lambda text: None, NEVER)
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
