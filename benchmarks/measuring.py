"""CPU time to measure λ: `measure_rlct` against NumPyro's NUTS and BlackJAX's tempered SMC.

Each sampler is told the t to reach, and has its run lengthened until its error plus two standard
errors is within the tolerance. A peer's settings are each tried for a second or so, and the best is
lengthened until it passes or has taken ten times our time. Its compilation is not counted.
"""

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc

from singularities import MODELS, Known
from timing import print_table

# From these t on, the exact curve stays within half the tolerance.
TARGETS = {"3 tanh units": 1e7, "5 tanh units": 1e12, "linear 6, 4, 5; rank 2": 1e4}
REPEATS = 8  # Chains, or populations
PARTICLES = 32
PILOT_SECONDS = 1.0

Sampler = Callable[[Any, int], Any]  # A key and a length give one repeat's t·E[K]/2.


class Run(NamedTuple):
    """`miss` is the error plus two standard errors, in tolerances."""

    miss: float
    seconds: float
    estimate: str
    settings: str
    length: float

    def __str__(self) -> str:
        verdict = "" if self.miss <= 1 else "not in "
        return f"{verdict}{self.seconds:.2g} s ({self.estimate}; {self.settings})"


def scored(known: Known, t: float, value: float, se: float, *details: Any) -> Run:
    miss = known.miss(value, t, margin=2 * se)
    seconds, *rest = details
    return Run(np.nan_to_num(miss, nan=np.inf), seconds, f"{value:.4g} ± {se:.2g}", *rest)


def ours(known: Known, t: float) -> Run:
    for effort in (0.05, 0.15, 0.4, 1, 3, 9):
        start = time.process_time()
        # It reads the last third of its ladder, which is here centred on t.
        result = known.measure(effort=effort, min_t=t**1.2 / 3, max_t=t**1.2, prior_sd=1)
        details = time.process_time() - start, f"effort {effort}", effort
        if (run := scored(known, t, result.rlct, result.rlct_se, *details)).miss <= 1:
            break
    return run


def nuts(known: Known, t: float, depth: int, annealed: bool) -> Sampler:
    def potential(now: Any) -> Callable[[Any], Any]:
        return lambda w: (now * jnp.sum(known.residuals(w) ** 2) + w @ w) / 2

    def warmed(key: Any, w: Any, size: Any, now: Any, steps: int) -> tuple[Any, Any]:
        start, step = hmc(potential_fn_gen=potential)
        state = start(
            w, steps, step_size=size, max_tree_depth=depth, model_args=(now,), rng_key=key
        )
        return jax.lax.fori_loop(0, steps, lambda _, state: step(state, (now,)), state), step

    def sample(key: Any, length: int) -> Any:
        def stage(index: Any, carried: Any) -> Any:
            now = t ** ((index + 1) / length) if annealed else t
            state, _ = warmed(jax.random.fold_in(key, index + 1), *carried, now, 15)
            return state.z, state.adapt_state.step_size

        carried = jax.lax.fori_loop(0, length, stage, (jax.random.normal(key, (known.dim,)), 0.1))
        state, step = warmed(jax.random.fold_in(key, 0), *carried, t, 60)

        def draw(_: Any, carried: Any) -> Any:
            state = step(carried[0], (t,))
            return state, carried[1] + state.potential_energy - state.z @ state.z / 2

        return jax.lax.fori_loop(0, 30 * length, draw, (state, 0.0))[1] / (30 * length)

    return sample


def tempered_smc(known: Known, t: float, leaps: int) -> Sampler:
    """HMC moves whose step follows the acceptance rate. The last third of the rungs stay at t."""

    def energy(w: Any) -> Any:
        return t * jnp.sum(known.residuals(w) ** 2) / 2

    def algorithm(size: Any) -> Any:
        moves = {
            "step_size": size,
            "inverse_mass_matrix": jnp.ones(known.dim),
            "num_integration_steps": leaps,
        }
        return blackjax.tempered_smc(
            lambda w: -w @ w / 2,
            lambda w: -energy(w),
            blackjax.hmc.build_kernel(),
            blackjax.hmc.init,
            blackjax.smc.extend_params(moves),
            blackjax.smc.resampling.systematic,
            num_mcmc_steps=2,
        )

    def sample(key: Any, length: int) -> Any:
        def rung(index: Any, carried: Any) -> Any:
            state, size, total = carried
            rising = index < 10 * length
            share = (100 * t) ** (jnp.minimum((index + 1) / (10 * length), 1) - 1)
            state, info = algorithm(size).step(jax.random.fold_in(key, index), state, share)
            size *= jnp.exp(info.update_info.acceptance_rate.mean() - 0.7)
            size *= jnp.where(rising, (100 * t) ** (-1 / (20 * length)), 1)
            mean = state.weights @ jax.vmap(energy)(state.particles)
            return state, size, total + jnp.where(rising, 0, mean)

        start = algorithm(0.5).init(jax.random.normal(key, (PARTICLES, known.dim)))
        return jax.lax.fori_loop(0, 15 * length, rung, (start, 0.5, 0.0))[2] / (5 * length)

    return sample


def peer(known: Known, t: float, samplers: dict[str, Sampler], limit: float) -> Run:
    keys, compiled = jax.random.split(jax.random.key(0), REPEATS), {}

    def run(settings: str, length: int) -> Run:
        start = time.process_time()
        values = np.array([compiled[settings](key, length) for key in keys])
        se = values.std(ddof=1) / math.sqrt(REPEATS)
        done = scored(known, t, values.mean(), se, time.process_time() - start, settings, length)
        print(done, file=sys.stderr)
        return done

    def lengthened(last: Run, *budgets: float) -> Run:
        for seconds in budgets:
            if last.miss > 1 and last.seconds < seconds / 1.5:
                last = run(last.settings, math.ceil(last.length * seconds / last.seconds))
        return last

    for settings, sample in samplers.items():
        compiled[settings] = jax.jit(sample).lower(keys[0], 2).compile()
    pilots = [
        lengthened(run(settings, 1), PILOT_SECONDS / 3, PILOT_SECONDS) for settings in samplers
    ]
    best = min(pilots, key=lambda run: (max(run.miss, 1), run.seconds))
    return lengthened(best, limit / 12, limit / 4, limit)


def rows() -> Iterator[list[object]]:
    for name, t in TARGETS.items():
        known = MODELS[name]
        own = ours(known, t)
        chains = {
            f"depth {depth}" + ", annealed" * annealed: nuts(known, t, depth, annealed)
            for depth, annealed in ((5, True), (8, True), (8, False))
        }
        populations = {f"{leaps} leaps": tempered_smc(known, t, leaps) for leaps in (4, 16, 64)}
        peers = [peer(known, t, samplers, 10 * own.seconds) for samplers in (chains, populations)]
        yield [name, f"{known.rlct:.4g}", f"{t:.0e}", own, *peers]


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    jax.config.update("jax_enable_x64", True)
    MODELS["x²⁰"].measure(effort=0.01, max_t=1e3)  # Numba compiles here, once.
    header = ["model", "λ", "t", "`measure_rlct`", "NUTS", "tempered SMC"]
    print_table("CPU time to reach the tolerance", header, rows())
