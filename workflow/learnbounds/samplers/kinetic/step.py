"""One step of kinetic Langevin dynamics, in the BAOAB order (Leimkuhler and Matthews 2013).

A step kicks the momentum with the gradient (B), moves the position half of the way (A), lets
friction and noise refresh the momentum (O), and moves the other half (A). The last half kick of one
step and the first of the next are taken together. Where U is quadratic, the positions have no bias
at any stable step size.

Nothing here tunes or checks anything.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from learnbounds.samplers.kinetic.target import Array, Arrays
from learnbounds.samplers.kinetic.thresholds import STEP


class ChainState(NamedTuple):
    """All the chains at one moment. The position is w − w*, and the momentum has unit variance."""

    position: Array
    momentum: Array
    steps_until_refresh: int = 0
    refreshes: int = 0


class MomentumRefresh(NamedTuple):
    """About every `gap` steps, p becomes p + decay·p + noise_sd·noise."""

    gap: int
    decay: Array
    noise_sd: Array


Kernel: TypeAlias = Callable[[ChainState, Array], tuple[ChainState, Array]]


def momentum_refresh(arrays: Arrays, friction: float) -> MomentumRefresh:
    """Return the refresh that makes the momentum decay at the rate `friction` for each step."""
    gap = min(max(1, int(STEP.damping_per_refresh / friction)), STEP.longest_refresh_gap)
    decay = math.expm1(-gap * friction)
    noise_sd = math.sqrt(-math.expm1(-2 * gap * friction))
    return MomentumRefresh(gap, arrays.array(np.array(decay)), arrays.array(np.array(noise_sd)))


def build_kernel(
    arrays: Arrays, gamma: Array, step_sizes: Array, refresh: MomentumRefresh
) -> Kernel:
    """Return the function that takes one step, with a step size for each weight.

    It maps a state and the energy's gradient there to the next state, and to each chain's virial
    x·∇U at the old position. It may overwrite the arrays of the old state and the gradient.
    """
    leapfrog = arrays.compile(_leapfrog)
    leapfrog_with_refresh = arrays.compile(_leapfrog_with_refresh)

    def step(state: ChainState, gradient: Array) -> tuple[ChainState, Array]:
        x, p, steps_until_refresh, refreshes = state
        if steps_until_refresh > 1:
            (x, p), virial = leapfrog(x, p, gradient, gamma, step_sizes)
            return ChainState(x, p, steps_until_refresh - 1, refreshes), virial
        noise = arrays.normal(x.shape)
        (x, p), virial = leapfrog_with_refresh(
            x, p, gradient, gamma, step_sizes, noise, refresh.decay, refresh.noise_sd
        )
        return ChainState(x, p, _jittered(refresh.gap, refreshes), refreshes + 1), virial

    return step


def _jittered(gap: int, refreshes: int) -> int:
    if gap == 1:
        return gap
    return gap + STEP.refresh_jitter[refreshes % len(STEP.refresh_jitter)]


def _kick(
    arrays: Arrays, x: Array, p: Array, gradient: Array, gamma: Array, step_sizes: Array
) -> tuple[Array, Array]:
    """Return the momentum after ∇U has acted for one step, and the virial x·∇U."""
    full_gradient = arrays.add_product(gradient, gamma, x)
    virial = arrays.dots(x, full_gradient)
    return arrays.add_product(p, full_gradient, -step_sizes), virial


def _leapfrog(
    arrays: Arrays, x: Array, p: Array, gradient: Array, gamma: Array, step_sizes: Array
) -> tuple[tuple[Array, Array], Array]:
    p, virial = _kick(arrays, x, p, gradient, gamma, step_sizes)
    x = arrays.add_product(x, step_sizes, p)
    return (x, p), virial


def _leapfrog_with_refresh(
    arrays: Arrays,
    x: Array,
    p: Array,
    gradient: Array,
    gamma: Array,
    step_sizes: Array,
    noise: Array,
    decay: Array,
    noise_sd: Array,
) -> tuple[tuple[Array, Array], Array]:
    p, virial = _kick(arrays, x, p, gradient, gamma, step_sizes)
    half_steps = step_sizes / 2
    x = arrays.add_product(x, half_steps, p)
    p = arrays.add_product(p, decay, p)
    p = arrays.add_product(p, noise_sd, noise)
    x = arrays.add_product(x, half_steps, p)
    return (x, p), virial
