"""`measure_llc` against exact answers. `make bench-llc` runs it.

Name parts to run only those: hmc, limits, large, tiny, steps, gpu. Times are CPU seconds on one
thread, except on a GPU.
"""

import copy
import logging
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise, product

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


def cpu_seconds(work: Callable[[], object]) -> float:
    _, seconds = timed(work)
    return seconds


def gpu_seconds(work: Callable[[], object]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    work()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def step_cost(
    case: Case, seconds_of: Callable[[Callable[[], object]], float]
) -> tuple[float, float]:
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
            bare_times.append(seconds_of(partial(bare_gradients, case, count)))
            our_times.append(seconds_of(advance))
    return np.median(bare_times) / count, np.median(our_times) / count


def step_row(widths: tuple[int, ...], rows: int, device: str) -> list[object]:
    input_dim, *_, classes = widths
    data = (torch.randn(rows, input_dim).to(device), torch.randint(classes, (rows,)).to(device))
    case = Case(perceptron(*widths).to(device), data, "cross_entropy")
    bare, ours = step_cost(case, cpu_seconds if device == "cpu" else gpu_seconds)
    return [f"{case.dim:,}", rows, f"{1e6 * bare:.0f}", f"{ours / bare:.2f}"]


def step_costs() -> Iterator[list[object]]:
    yield step_row((8, 8, 8, 3), 64, "cpu")
    for widths in [(64, 100, 30, 10), (784, 64, 10), (700, 700, 700, 10)]:
        yield step_row(widths, 256, "cpu")


def gpu_step_costs() -> Iterator[list[object]]:
    """The aim is 1.15 from 10⁷ weights on. Both sides run in full float32."""
    if not torch.cuda.is_available():
        print("There is no GPU, so this is skipped.")
        return
    for width, rows in product((700, 2300, 7100), (256, 4096)):
        yield step_row((width, width, width, 10), rows, "cuda")


def tiny_models() -> Iterator[list[object]]:
    torch.manual_seed(0)
    inputs = torch.randn(100, 2)
    line = nn.Linear(2, 1)
    exact_fit = Case(line, (inputs, line(inputs).detach()), "squared_error")
    sine = trained(perceptron(2, 4, 1, activation=nn.Tanh), inputs, inputs[:, 0].sin())
    for name, case, options in [
        ("a line", exact_fit, {}),
        ("the same, near 0", exact_fit, {"localization": 3000}),
        ("the same, at nβ = 1,000 and γ = 1", exact_fit, {"nbeta": 1000, "localization": 1}),
        ("tanh 2-4-1", sine, {}),
    ]:
        result, seconds = case.measure(**options)
        yield [name, shown(result), f"{result.steps:,}", f"{seconds:.1f}"]


STEP_HEADER = ["weights", "rows", "bare gradient (µs)", "a chain's step over that"]
LIMIT_HEADER = ["widths; rank", "weights", "λ", "last point over λ", "limit over λ", "seconds"]
PARTS = {
    "hmc": (against_hmc, ["network, data", "γ", "exact HMC", "three seeds", "seconds"]),
    "limits": (limits, LIMIT_HEADER),
    "large": (large_limits, LIMIT_HEADER),
    "tiny": (tiny_models, ["model", "llc", "steps", "seconds"]),
    "steps": (step_costs, STEP_HEADER),
    "gpu": (gpu_step_costs, STEP_HEADER),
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
