"""Deep PCBMs: the formula's speed, the sampler's accuracy and speed, and the multiplicity."""

import itertools
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from learnbounds import LearningCoefficient, deep_pcbm_rlct, estimate_deep_rlct
from learnbounds.families.pcbm.common.checks import TEMPERED_CHAINS
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.deep_shapes import TrueRanks
from learnbounds.families.pcbm.studies.deep_rlct_mcmc import study as deep_limit
from learnbounds.families.pcbm.studies.deep_rlct_mcmc.simulate import deep_truth, sample_network
from timing import print_table

RANDOM_NETWORKS = 120
INVERSE_TEMPERATURE, SWEEPS = 1e16, 2000
SLOPE_TEMPERATURES, SLOPE_SWEEPS = (1e12, 1e14, 1e24, 1e26), 30_000


class Network(NamedTuple):
    before: list[int]  # N, then the encoder's widths
    tacit: int
    concepts: int
    after: list[int]  # The decoder's widths, then M
    ranks: TrueRanks

    def __str__(self) -> str:
        parts = (self.before, self[1:3], self.after, self.ranks)
        return " → ".join(", ".join(map(str, part)) for part in parts[:3]) + f"; {tuple(parts[3])}"

    @property
    def widths(self) -> list[int]:
        return [*self.before, self.tacit + self.concepts, *self.after]

    @property
    def truth(self) -> np.ndarray:
        return deep_truth(self.before[0], self.after[-1], self.concepts, self.ranks)

    def exact(self) -> LearningCoefficient:
        ranks = dict(zip(("concept_rank", "output_rank", "joint_rank"), self.ranks, strict=True))
        sides = {"encoder": self.before[1:], "decoder": self.after[:-1]}
        return deep_pcbm_rlct(self.before[0], self.after[-1], *self[1:3], **sides, **ranks)

    def sample(self, t: float = INVERSE_TEMPERATURE, sweeps: int = SWEEPS) -> dict[str, float]:
        rng = np.random.default_rng([*self.widths, *self.ranks, round(math.log(t))])
        return sample_network(self.widths, len(self.before) - 1, self.truth, rng, sweeps, 8, t, 1)


SLOPES = (
    Network([3, 3], 2, 1, [3], TrueRanks(1, 1, 1)),
    Network([3, 3], 1, 1, [3], TrueRanks(1, 2, 2)),
    Network([4], 4, 1, [4, 5], TrueRanks(1, 3, 3)),
    Network([3, 3, 2], 2, 1, [3, 6], TrueRanks(0, 1, 1)),
    Network([3, 3], 2, 1, [3, 3, 2], TrueRanks(1, 1, 1)),
    Network([4], 3, 1, [3, 3, 3, 3, 3], TrueRanks(1, 2, 2)),
    Network([3, 3, 3, 3], 2, 1, [3, 3], TrueRanks(1, 1, 1)),
)
HARDEST = (
    Network([12] * 3, 12, 0, [12] * 3, TrueRanks(0, 0, 0)),
    Network([12] * 3, 12, 0, [12] * 3, TrueRanks(0, 2, 2)),
    Network([12] * 5, 6, 6, [12], TrueRanks(6, 8, 8)),
    Network([12], 11, 1, [12] * 5, TrueRanks(1, 1, 1)),
    Network([12] * 3, 0, 12, [12] * 3, TrueRanks(12, 12, 12)),
)


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def dynamic_programme(network: Network) -> float:
    """λ alone, from the cost of every step between two ranks."""
    (k, q, s), cost = network.ranks, np.append(np.full(network.before[0], np.inf), 0)
    rank = np.arange(len(cost), dtype=float)
    drop = rank[:, None] - rank
    barred = np.where(drop < 0, np.inf, 0)
    layers = [(w, w, s, 0) for w in network.before[1:]]
    layers += [(network.tacit, network.tacit + k, s, network.concepts)]
    for width, ceiling, floor, concepts in layers + [(w, w, q, 0) for w in network.after[:-1]]:
        cost = ((cost + concepts * rank)[:, None] + drop * (width - rank + floor) + barred).min(0)
        cost[:floor] = cost[ceiling + 1 :] = np.inf
    return (cost + network.after[-1] * rank).min() / 2


def formula_rows() -> Iterator[list[object]]:
    for depth, width in ((10, 100), (100, 1000), (1000, 1000)):
        side = [width] * (depth // 2)
        network = Network(side, width - 20, 20, side, TrueRanks(20, 25, 30))
        (seconds, ours), (peer_seconds, peer) = map(
            timed, (network.exact, lambda n=network: dynamic_programme(n))
        )
        assert ours.rlct == peer
        yield [depth, width, f"{seconds:.3f}", f"{peer_seconds:.3f}"]


def random_network(rng: np.random.Generator) -> Network:
    """Up to 6 layers of width up to 12. Half are of nearly even width, where paths tie most."""
    layers, top = rng.integers(2, 7), rng.integers(2, 13)
    widths = rng.integers(*rng.choice([(1, 13), (top - 1, top + 1)]), layers + 1).tolist()
    at = int(rng.integers(1, layers))
    concepts = int(rng.integers(widths[at] + 1))
    k = int(rng.integers(min(concepts, *widths[:at]) + 1))
    joint = k + int(rng.integers(min(widths[at] - concepts, *widths[at + 1 :]) + 1))
    s = min(joint, *widths[:at])
    q = int(rng.integers(s - k, min(s, *widths[at + 1 :]) + 1))
    sides = widths[:at], widths[at] - concepts, concepts, widths[at + 1 :]
    return Network(*sides, TrueRanks(k, q, s))


def accuracy_rows() -> Iterator[list[object]]:
    rng, log_t = np.random.default_rng(0), math.log(INVERSE_TEMPERATURE)
    networks = [random_network(rng) for _ in range(RANDOM_NETWORKS)]
    groups: dict[str, list[tuple[float, ...]]] = {}
    for network in (*networks, *HARDEST):
        (rlct, m), values = network.exact(), network.sample()
        error, bias = values["rlct_estimate"] - rlct, (m - 1) / log_t
        group = "widest" if network in HARDEST else f"random, m {'= 1' if m == 1 else '> 1'}"
        groups.setdefault(group, []).append(
            (
                abs(error) / (0.01 * rlct + 0.1 + 2 * bias),
                abs(error + bias) <= 1.96 * values["rlct_estimate_se"] + 1e-6,
                any(check.fails(values) for check in TEMPERED_CHAINS),
            )
        )
    for group, rows in sorted(groups.items()):
        share, covered, flagged = np.array(rows).T
        yield [group, len(rows), f"{share.max():.2f}", f"{covered.mean():.0%}", int(flagged.sum())]


def threshold_rows() -> Iterator[list[object]]:
    """Networks of nearly even width, which near their limit last, at the least t that passes."""
    rng, shares = np.random.default_rng(1), []
    for width, depth in itertools.product((2, 3, 5, 8, 12), (1, 2, 3, 4, 6, 8)):
        inputs, outputs, hidden = (width + rng.integers(2, size=3)).tolist()
        concepts, rank, before = rng.integers([2, 2, depth + 1]).tolist()
        cell = {
            **dict(zip(SHAPE, (inputs, outputs, hidden - concepts, concepts, rank), strict=True)),
            **{"width": width, "encoder_depth": before, "decoder_depth": depth - before},
        }
        needs = 1.01 * np.exp([deep_limit.log_need(cell), deep_limit.log_slope_need(cell)])
        possible = needs[np.log(needs) < deep_limit.log_precision_limit(cell | {"prior_sd": 1})]
        cube = estimate_deep_rlct(**cell, inverse_temperature=possible)
        low, high = (cube.isel(inverse_temperature=end).squeeze() for end in (0, -1))
        ties = low.multiplicity - 1
        bias = 0.01 * low.rlct_exact + 0.1 + 2 * ties / math.log(needs[0])
        slope_error = abs(high.multiplicity_estimate - 1 - ties) - 2 * high.multiplicity_estimate_se
        shares.append(
            [abs(low.rlct_estimate - low.rlct_exact) / bias, slope_error / (0.5 + ties / 2)]
        )
    for name, column in zip(
        ("rlct_estimate", "multiplicity_estimate"), np.array(shares).T, strict=True
    ):
        yield [name, int(np.isfinite(column).sum()), f"{np.nanmax(column):.2f}"]


def slope_rows() -> Iterator[list[object]]:
    for network in SLOPES:
        runs = [network.sample(t, SLOPE_SWEEPS) for t in SLOPE_TEMPERATURES]
        mean, error = np.array([[v["rlct_estimate"], v["rlct_estimate_se"]] for v in runs]).T
        x = -1 / np.log(SLOPE_TEMPERATURES)
        (slope, limit), covariance = np.polyfit(x, mean, 1, w=1 / error, cov="unscaled")
        slope_error, limit_error = np.sqrt(covariance.diagonal())
        rlct, m = network.exact()
        fitted = f"{limit:.3f} ± {limit_error:.3f}", f"{1 + slope:.1f} ± {slope_error:.1f}"
        yield [network, f"{rlct:g}", fitted[0], m, fitted[1]]


def numpy_sweeps(network: Network, sweeps: int) -> None:
    """The same layer draws for 8 chains at once by LAPACK's SVD, without the changes of basis."""
    rng, widths, truth = np.random.default_rng(0), network.widths, network.truth
    t, outputs = 1e8, widths[-1]
    layers = [rng.normal(size=(8, m, n)) for m, n in zip(widths[1:], widths, strict=False)]
    for _ in range(sweeps):
        lefts = [np.tile(np.eye(len(truth), outputs), (8, 1, 1))]
        for j in range(len(layers) - 1, 0, -1):
            lefts.insert(0, lefts[0] @ layers[j])
            if j == len(network.before):
                lefts[0][:, outputs:] = np.eye(widths[j])[network.tacit :]
        right = np.eye(widths[0])[None]
        for j, left in enumerate(lefts):
            rows, columns = (np.linalg.svd(side)[0] for side in (left.mT, right))
            left, turned = left @ rows, columns.mT @ right
            precision = 1 + t * (left**2).sum(1)[:, :, None] * (turned**2).sum(2)[:, None]
            draw = t * left.mT @ truth @ turned.mT / precision
            layers[j] = rows @ (draw + rng.normal(size=draw.shape) / precision**0.5) @ columns.mT
            right = layers[j] @ right


def speed_rows() -> Iterator[list[object]]:
    for width in (3, 6, 12):
        network = Network([width] * 3, width - 1, 1, [width] * 3, TrueRanks(1, 2, 2))
        seconds = timed(network.sample)[0]
        sweep = (
            (timed(lambda n=network: n.sample(sweeps=SWEEPS // 10))[0] - seconds) / -0.9 / SWEEPS
        )
        peer = timed(lambda n=network: numpy_sweeps(n, 200))[0] / 200
        yield [width, f"{seconds:.2f}", f"{1e6 * sweep:.0f}", f"{1e6 * peer:.0f}"]


def main() -> None:
    SLOPES[0].sample(sweeps=10)
    print_table(
        "CPU seconds for one deep coefficient",
        ["layers", "width", "deep_pcbm_rlct", "dynamic programme"],
        formula_rows(),
    )
    print_table(
        "The deep sampler with default settings",
        [
            "networks",
            "count",
            "largest error, in units of 1% + 0.1 + 2(m−1)/log t",
            "95% intervals that hold λ − (m−1)/log t",
            "not converged",
        ],
        accuracy_rows(),
    )
    print_table(
        "At the least t that is not flagged",
        ["variable", "networks", "largest error, in units of the claim's allowance for bias"],
        threshold_rows(),
    )
    print_table(
        "A line through the estimates against 1/log t",
        ["N, encoder → H₁, H₂ → decoder, M; (k, q, s)", "λ", "intercept", "m", "1 − slope"],
        slope_rows(),
    )
    print_table(
        "Cost of the deep sampler on 6 layers",
        ["width", "s a cell", "µs a sweep of 8 chains", "the same in NumPy"],
        speed_rows(),
    )


if __name__ == "__main__":
    main()
