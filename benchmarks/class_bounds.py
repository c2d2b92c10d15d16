"""`class_bounds` against its matrix products or its `log_prob` calls, and its memory."""

import resource
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import numpy as np
from scipy.stats import gamma
from threadpoolctl import threadpool_limits

from learnbounds import BackwardsNetwork, class_bounds
from timing import best_seconds, print_table

WIDTH = 16
TRIALS = 10_000
# A log-likelihood is linear in the sum and the scatter of the y·x, with a constant.
FEATURES = (WIDTH + 1) * (WIDTH + 2) // 2
# `trials` data sets for bayes_error, at most ten times that to find the worst truth, and `trials`
# to score it.
DATA_SETS = TRIALS * 12


def random_class(size: int) -> list[BackwardsNetwork]:
    """Networks of depth 2, each with a mean and a covariance of its own."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, WIDTH**-0.5, (size, 2 * WIDTH + 1, WIDTH))
    return [BackwardsNetwork(rows[0], np.split(rows[1:], 2)) for rows in weights]


def product_seconds(rows: int, members: int) -> float:
    """One float64 product of statistics and parameters, into memory that is already there."""
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(rows, FEATURES)), rng.normal(size=(FEATURES, members))
    return best_seconds(partial(np.matmul, left, right, out=np.empty((rows, members))))


def speed_rows() -> list[list[str]]:
    networks, rows = random_class(1000), []
    for excess, n in [(None, 1), (None, 100), (None, 1e6), (None, 1e100), (0.01, 100)]:
        seconds = best_seconds(partial(class_bounds, networks, n, excess, TRIALS))
        ratios = (seconds / product_seconds(count, 1000) for count in (DATA_SETS, TRIALS))
        rows.append([f"{n:g}", str(excess), f"{seconds:.2f}", *(f"{r:.1f}" for r in ratios)])
    return rows


def largest_class(excess: float | None) -> None:
    start = time.process_time()
    class_bounds(random_class(20_000), 100, excess, TRIALS)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    print(f"{time.process_time() - start:.0f} {megabytes:.0f}")


class Stopwatch:
    """Adds up the CPU time of the calls that it wraps."""

    seconds = 0.0

    def __call__(self, function: Callable[..., np.ndarray], rows: np.ndarray) -> np.ndarray:
        start = time.process_time()
        values = function(rows)
        self.seconds += time.process_time() - start
        return values


class Family(list[SimpleNamespace]):
    """Members whose `log_prob` calls, and the family's own, are timed."""

    def __init__(self, parameters: np.ndarray, sample: Callable, log_prob: Callable) -> None:
        self.watch = Stopwatch()
        super().__init__(
            SimpleNamespace(
                sample=partial(sample, own), log_prob=partial(self.watch, partial(log_prob, own))
            )
            for own in parameters
        )


def gammas(size: int, together: bool = True) -> Family:
    shapes = np.linspace(1, 5, size)
    family = Family(shapes, lambda a, n, rng: rng.gamma(a, 1, n), lambda a, x: gamma.logpdf(x, a))
    if together:
        family.log_prob = partial(family.watch, lambda x: gamma.logpdf(x[:, None], shapes))
    return family


def normals(size: int) -> Family:
    """Scored by one matrix product, which is about as cheap as a `log_prob` can be."""
    means = np.random.default_rng(0).normal(0, 0.2, (size, WIDTH))
    halves = (means**2).sum(axis=1) / 2
    family = Family(
        means, lambda m, n, rng: m + rng.normal(size=(n, WIDTH)), lambda m, x: x @ m - m @ m / 2
    )
    family.log_prob = partial(family.watch, lambda x: x @ means.T - halves)
    return family


def any_family_rows() -> Iterator[list[str]]:
    for name, family, n, trials in [
        ("30 SciPy gammas, one by one", gammas(30, together=False), 100, 2000),
        ("10,000 SciPy gammas, in one call", gammas(10_000), 20, 1000),
        ("10,000 normals, by a matrix product", normals(10_000), 100, 1000),
        ("the same, at one row", normals(10_000), 1, 10_000),
    ]:
        start = time.process_time()
        class_bounds(family, n, trials=trials, progress=False)
        seconds = time.process_time() - start
        yield [
            name,
            str(n),
            f"{trials:,}",
            f"{seconds:.1f}",
            f"{seconds / family.watch.seconds:.2f}",
        ]


def any_family_peaks() -> Iterator[list[str]]:
    for n, trials in [(30, 2000), (30, 20_000), (300, 2000)]:
        family = normals(1000)
        tracemalloc.start()
        class_bounds(family, n, trials=trials, progress=False)
        yield [str(n), f"{trials:,}", f"{tracemalloc.get_traced_memory()[1] / 2**20:.0f}"]
        tracemalloc.stop()


def main() -> None:
    # First, and each in a new process: a child's peak memory starts from its parent's.
    memory = [
        [excess, *subprocess.check_output([sys.executable, __file__, excess], text=True).split()]
        for excess in ("None", "0.01")
    ]
    print_table(
        f"1,000 members of width {WIDTH}, {TRIALS:,} trials",
        ["n", "`excess`", "seconds", "over the products of all data sets", "over 10,000 of them"],
        speed_rows(),
    )
    print_table("20,000 members, n = 100", ["`excess`", "CPU seconds", "peak MiB"], memory)
    print_table(
        "Any family",
        ["class", "n", "trials", "CPU seconds", "over its `log_prob` calls"],
        any_family_rows(),
    )
    print_table("1,000 normals", ["n", "trials", "peak MiB"], any_family_peaks())


if __name__ == "__main__":
    with threadpool_limits(1):
        if len(sys.argv) > 1:
            largest_class(None if sys.argv[1] == "None" else float(sys.argv[1]))
        else:
            main()
