"""The Gibbs sampler against NumPyro's NUTS on the same density, and what a cell costs.

Both run on one core in float64, are timed in CPU seconds without compilation, and have their
effective draws of K counted by the same estimator. NUTS has the best of a small grid of its
settings and is timed without its warm-up; the Gibbs sampler has its defaults, and its time includes
its annealing and its diagnostics.
"""

import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.families.pcbm.studies.posterior.study import posterior
from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc
from learnbounds.samplers.diagnostics import diagnose
from timing import print_table

COMPARED = ((3, 2, 3, 1), (5, 3, 5, 0), (6, 4, 5, 2), (10, 6, 10, 3), (20, 20, 20, 8))
PCBMS = ((5, 4, 3, 2, 1), (20, 20, 12, 8, 4), (20, 20, 20, 20, 8))
INVERSE_TEMPERATURE = 1e4
# Tree depths by chains. K mixes within a few steps, so the default depth of 10 wastes most of them.
NUTS_GRID = tuple(itertools.product((3, 4, 6), (1, 16)))


def cpu_seconds(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least CPU time of `repeats` calls, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return min(times), result


def gibbs(shape: tuple[int, ...], **settings: float) -> tuple[float, dict[str, float]]:
    cell = dict(zip(SHAPE, shape, strict=True))
    return cpu_seconds(lambda: rlct_mcmc(0, 0, **cell, **settings), repeats=3)


class NutsSettings(NamedTuple):
    max_tree_depth: int
    chains: int  # Run at once, under `jax.vmap`

    @property
    def draws(self) -> int:
        """Of a chain, and as many again to warm up. Short trees need more, and cost less."""
        return max(500, 2 ** (15 - self.max_tree_depth) // math.isqrt(self.chains))


class NutsRun(NamedTuple):
    rate: float  # Effective draws a second
    settings: NutsSettings
    estimate: str


def nuts(inputs: int, hidden: int, outputs: int, rank: int, settings: NutsSettings) -> NutsRun:
    import jax
    from numpyro.infer.hmc import hmc

    jax.config.update("jax_enable_x64", True)
    truth = true_map(0, inputs, outputs, hidden, 0, rank)

    def energy(weights: Any) -> Any:
        return INVERSE_TEMPERATURE * ((weights[0] @ weights[1] - truth) ** 2).sum() / 2

    start, step = hmc(lambda w: energy(w) + ((w[0] ** 2).sum() + (w[1] ** 2).sum()) / 2)

    def start_chain(a: Any, b: Any, key: Any) -> Any:
        return start((a, b), settings.draws, max_tree_depth=settings.max_tree_depth, rng_key=key)

    def scan(state: Any) -> Any:
        return jax.lax.scan(lambda s, _: (s := step(s), energy(s.z)), state, length=settings.draws)

    rng, chains = np.random.default_rng(0), settings.chains
    firsts = (
        rng.standard_normal((chains, outputs, hidden)),
        rng.standard_normal((chains, hidden, inputs)),
        jax.random.split(jax.random.PRNGKey(0), chains),
    )
    if chains == 1:
        state, run = jax.jit(start_chain)(*(first[0] for first in firsts)), jax.jit(scan)
    else:
        state, run = jax.jit(jax.vmap(start_chain))(*firsts), jax.jit(jax.vmap(scan))
    compiled = run.lower(state).compile()
    state, _ = jax.block_until_ready(compiled(state))
    seconds, traces = cpu_seconds(lambda: np.atleast_2d(compiled(state)[1]))
    ess = float(diagnose(traces).ess)
    return NutsRun(ess / seconds, settings, f"{traces.mean():.2f} ± {traces.std() / ess**0.5:.2f}")


def comparison_rows() -> Iterator[list[object]]:
    for inputs, hidden, outputs, rank in COMPARED:
        shape = (inputs, outputs, hidden, 0, rank)
        seconds, ours = gibbs(shape, inverse_temperature=INVERSE_TEMPERATURE)
        best = max(nuts(inputs, hidden, outputs, rank, NutsSettings(*s)) for s in NUTS_GRID)
        rate = ours["ess"] / seconds
        yield [
            (inputs, hidden, outputs, rank),
            f"{rate:,.0f}",
            f"{best.rate:,.0f}",
            "{}, {}".format(*best.settings),
            f"{rate / best.rate:,.0f}",
            f"{ours['rlct_estimate']:.2f} ± {ours['rlct_estimate_se']:.2f}",
            best.estimate,
        ]


def posterior_seconds(shape: tuple[int, ...], size: float) -> float:
    cell = dict(zip(SHAPE, shape, strict=True))
    sizes, datasets = np.array([size]), 16
    seconds, _ = cpu_seconds(lambda: posterior(0, 0, **cell, n_samples=sizes, datasets=datasets))
    return seconds / datasets


def cost_rows() -> Iterator[list[object]]:
    for shape in PCBMS:
        seconds, values = gibbs(shape)
        per_data_set = (f"{1000 * posterior_seconds(shape, n):.0f}" for n in (10.0, 1e3, 1e9))
        yield [shape, f"{seconds:.3f}", f"{values['ess'] / seconds:,.0f}", *per_data_set]


def start_up_rows() -> Iterator[list[object]]:
    job = (
        "from learnbounds.families.pcbm.studies.rlct_mcmc.study import rlct_mcmc;"
        "rlct_mcmc(0, 0, input_dim=1, output_dim=1, tacit_dim=1, concept_dim=0, true_rank=0,"
        "sweeps=10, chains=1, inverse_temperature=1.0, prior_sd=1.0)"
    )
    with tempfile.TemporaryDirectory() as cache:
        for label in ("first, which compiles", "later"):
            before = os.times()
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", job], env=environment, check=True)
            yield [label, f"{sum(os.times()[2:4]) - sum(before[2:4]):.1f}"]


def main() -> None:
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["JAX_PLATFORMS"] = "cpu"
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    gibbs(PCBMS[0])
    print_table(
        "Effective draws of K a second, at t = 10⁴",
        [
            "N, H, M, r",
            "Gibbs",
            "best NUTS",
            "its depth, chains",
            "ratio",
            "t·E[K]/2, Gibbs",
            "t·E[K]/2, NUTS",
        ],
        comparison_rows(),
    )
    print_table(
        "Cost with default settings",
        [
            "N, M, H₁, H₂, r",
            "rlct_mcmc, s a cell",
            "effective draws a second",
            *(f"posterior, ms a data set at n = {n}" for n in ("10", "10³", "10⁹")),
        ],
        cost_rows(),
    )
    print_table("Start-up of a sampling job", ["job", "CPU seconds"], start_up_rows())


if __name__ == "__main__":
    main()
