"""Starts the chains, and brings them to an nβ.

The chains start where κ is small, so that they reach equilibrium in a few steps. Then nβ rises by a
decade at a time, and after each decade the masses are fitted again and the chains settle.

Once the moment `hurry_at` has passed, each decade takes one block, and the chains do not settle.
"""

import math
from collections.abc import Callable

from learnbounds.samplers.kinetic.deadline import NEVER, Deadline
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.kinetic.target import LocalPosterior, Target
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS, RUN, STEP, WARMUP


def start(
    target: Target, localization: float, show: Callable[[str], None], deadline: Deadline = NEVER
) -> KineticSampler:
    """Return chains at w*, with nβ at a power of ten that makes κ small."""
    sampler = KineticSampler(
        LocalPosterior(target, localization, nbeta=localization), show, deadline
    )
    # The curvature is measured away from w*, because at w* itself the Hessian can be 0.
    sampler.measure_curvature(spread=1)
    loss_condition = max(sampler.geometry.condition - 1, WARMUP.least_loss_condition)
    nbeta = WARMUP.first_condition * sampler.posterior.nbeta / loss_condition
    sampler.set_nbeta(10.0 ** math.floor(math.log10(nbeta)))
    return sampler


def climb(
    sampler: KineticSampler,
    nbeta: float,
    destination: float | None = None,
    hurry_at: Deadline = NEVER,
) -> None:
    """Raise nβ to `nbeta`.

    `destination` is the nβ at which an answer is needed next. If the flat directions cannot be
    crossed there, no time is spent on crossing them on the way.
    """
    posterior = sampler.posterior
    sampler.status.expect_at_least(_least_steps_for(sampler, destination or nbeta))
    if sampler.steps_taken == 0:
        # The curvature is still a rough guess, so the first steps are short.
        settle(sampler, STEP.coarse_step / 2, WARMUP.relaxations_per_decade / 2, hurry_at)
    while posterior.nbeta < nbeta:
        sampler.tuner.frozen = destination is not None and _is_out_of_reach(sampler, destination)
        _raise_nbeta(sampler, min(nbeta, 10 * posterior.nbeta), hurry_at)
        if not hurry_at.has_passed():
            sampler.geometry.fit_mass()
            sampler.measure_curvature()
            settle(sampler, STEP.coarse_step, WARMUP.relaxations_per_decade, hurry_at)


def reach(sampler: KineticSampler, nbeta: float) -> None:
    """Climb to the nβ at which draws are needed, and settle there."""
    hurry_at = sampler.deadline.share(WARMUP.share_of_time)
    climb(sampler, nbeta, nbeta, hurry_at)
    settle(sampler, STEP.coarse_step, WARMUP.relaxations_per_decade, hurry_at)


def settle(
    sampler: KineticSampler,
    step: float,
    relaxations: float,
    hurry_at: Deadline = NEVER,
    *,
    tune: bool = True,
) -> None:
    """Let the chains move for so many relaxation times, and keep none of their draws.

    The friction falls like 1/time, which damps each direction critically in its turn.
    """
    tuner = sampler.tuner
    time = WARMUP.first_settling_block * BLOCK_STEPS
    extra_time = WARMUP.extra_settling_blocks * BLOCK_STEPS
    while time < relaxations * tuner.relaxation_time(step) + extra_time:
        if hurry_at.has_passed():
            return
        friction = tuner.friction(step, at_least=WARMUP.friction_times_time / time)
        sampler.advance(step, friction, tune=tune)
        time += BLOCK_STEPS


def _least_steps_for(sampler: KineticSampler, nbeta: float) -> float:
    """Return the steps of settling at `nbeta` and of two short runs there, for the status line."""
    if _is_out_of_reach(sampler, nbeta):
        return 2 * RUN.min_steps
    relaxation_time = math.sqrt(sampler.condition_at(nbeta)) / STEP.coarse_step
    # The finer run takes twice the steps of the coarse one.
    relaxations = WARMUP.relaxations_per_decade + 3 * RUN.relaxations
    return max(relaxations * relaxation_time, 2 * RUN.min_steps)


def _is_out_of_reach(sampler: KineticSampler, nbeta: float) -> bool:
    return sampler.condition_at(nbeta) > WARMUP.max_condition


def _raise_nbeta(sampler: KineticSampler, goal: float, hurry_at: Deadline) -> None:
    """Raise nβ to `goal` by equal factors, with one block of steps after each."""
    first = sampler.posterior.nbeta
    blocks = math.ceil(WARMUP.blocks_per_decade * math.log10(goal / first))
    blocks_left = blocks
    while blocks_left > 0:
        blocks_left = 0 if hurry_at.has_passed() else blocks_left - 1
        sampler.set_nbeta(goal * (first / goal) ** (blocks_left / blocks))
        friction = sampler.tuner.friction(STEP.coarse_step, at_least=WARMUP.rising_friction)
        sampler.advance(STEP.coarse_step, friction, tune=True)
