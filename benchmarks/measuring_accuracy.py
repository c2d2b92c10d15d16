"""`measure_rlct` with its defaults on known singularities: its error, cost and coverage.

Name some of the models as arguments to measure those alone.
"""

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

from singularities import MODELS
from timing import print_table

COVERED = ("x − 1, y + 2", "x² − y³")
SEEDS = 20


def accuracy(names: Sequence[str]) -> Iterator[list[object]]:
    for name in names:
        known = MODELS[name]
        start = time.process_time()
        result = known.measure()
        seconds = time.process_time() - start
        yield [
            name,
            known.dim,
            f"{known.rlct:.4g}" + f", m = {known.multiplicity}" * (known.multiplicity > 1),
            f"{result.rlct:.3f} ± {result.rlct_se:.3f}"
            + ", not converged" * (not result.converged),
            f"{known.miss(result.rlct, result.t[-1]):.2f}",
            f"{result.t[-1]:.0e}",
            result.effort,
            f"{seconds:.1f}",
        ]


def coverage() -> Iterator[list[object]]:
    for name in COVERED:
        known = MODELS[name]
        runs = [known.measure(seed=seed, prior_sd=1) for seed in range(SEEDS)]
        errors = np.array([run.rlct - known.rlct for run in runs])
        claimed = np.array([run.rlct_se for run in runs])
        covered = (abs(errors) <= 2 * claimed).sum()
        scatter = errors.std(ddof=1) / claimed.mean()
        yield [name, f"{errors.mean():+.4f}", f"{scatter:.2f}", f"{covered} of {SEEDS}"]


if __name__ == "__main__":
    MODELS["x²⁰"].measure(effort=0.01, max_t=1e3)  # Numba compiles here, once.
    header = ["residuals", "weights", "λ", "measured", "error / tolerance", "last t", "effort"]
    print_table("Known singularities", [*header, "CPU seconds"], accuracy(sys.argv[1:] or MODELS))
    header = ["residuals", "mean error", "scatter / standard error", "within 2 standard errors"]
    if not sys.argv[1:]:
        print_table("Coverage", header, coverage())
