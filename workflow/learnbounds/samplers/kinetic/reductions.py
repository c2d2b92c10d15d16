"""Quantities that are computed from a trace.

They work on the mean of each block of steps, since neighbouring steps say nearly the same.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.samplers.diagnostics import diagnose
from learnbounds.samplers.kinetic.outcome import LlcEstimate
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS, CHECKS
from learnbounds.support.arrays import Floats

if TYPE_CHECKING:
    import xarray as xr


def llc(trace: "xr.Dataset") -> float:
    """Return the local learning coefficient: the mean energy, less what the minibatches add."""
    return float(block_energies(trace).mean())


def block_energies(trace: "xr.Dataset") -> Floats:
    """Return the mean energy of each block without the minibatches' bias, as (chains, blocks)."""
    return block_means(trace, "energy") - _block_biases(trace)


def block_virials(trace: "xr.Dataset") -> Floats:
    """Return the same for the virial. Where U is quadratic, its bias is twice the energy's."""
    return block_means(trace, "virial") - 2 * _block_biases(trace)


def standard_error(means: Floats) -> float:
    """Return the standard error of the mean of correlated values, given as (chains, blocks)."""
    ess = float(diagnose(means).ess)
    ess = max(ess - CHECKS.lost_draws, ess / CHECKS.max_ess_shrinkage)
    return float(means.std()) / math.sqrt(ess)


def energy_scale(energy: Floats) -> float:
    """Return the size against which errors and tolerances are measured.

    It is the size of the mean energy, or twice the energy's standard deviation if that is more,
    so it stays above 0 where the coefficient is 0. `energy` has the shape (draws, chains).
    """
    centred = energy - energy.mean()
    # Neighbouring steps share the energy, but not the minibatch's error.
    variance = max(0, np.mean(centred[1:] * centred[:-1]))
    return float(max(abs(energy.mean()), 2 * math.sqrt(variance), CHECKS.min_scale))


def minibatch_heat(trace: "xr.Dataset") -> float:
    """Return the share by which the noise of minibatches has raised the energy."""
    return float(_block_biases(trace).mean()) / energy_scale(draws_of(trace, "energy"))


def relative_bias(trace: "xr.Dataset", energy: LlcEstimate) -> float:
    """Return the share by which the step and the minibatches may have moved a variance.

    It is taken to be the share by which they have moved the `energy` of the same trace.
    """
    return math.hypot(energy.step_bias / energy.scale, minibatch_heat(trace))


def draws_of(trace: "xr.Dataset", name: str) -> Floats:
    """Return a variable as (draws, chains)."""
    # NumPy's sums round differently for different layouts in memory, so the layout is fixed.
    return np.ascontiguousarray(trace.variables[name].transpose("draw", "chain").to_numpy())


def block_means(trace: "xr.Dataset", name: str) -> Floats:
    """Return the mean of a variable in each block, as (chains, blocks)."""
    blocks = draws_of(trace, name).reshape(-1, BLOCK_STEPS, trace.sizes["chain"])
    means: Floats = blocks.mean(axis=1).T
    return means


def _block_biases(trace: "xr.Dataset") -> Floats:
    """The bias is the same for all the steps of a block."""
    return trace.variables["minibatch_bias"].to_numpy()[::BLOCK_STEPS]
