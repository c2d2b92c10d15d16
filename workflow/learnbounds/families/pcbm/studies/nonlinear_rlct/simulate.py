"""The `nonlinear_rlct` simulation: λ of a PCBM and of its full CBM, by the annealed sampler."""

import math
import sys
from typing import NamedTuple

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.pcbm.simulation.truth import orthonormal
from learnbounds.families.pcbm.studies.nonlinear_rlct.effort import input_count
from learnbounds.families.pcbm.studies.nonlinear_rlct.residuals import (
    Architecture,
    NetworkResiduals,
)
from learnbounds.samplers.general.effort import automatic_efforts
from learnbounds.samplers.general.measuring import (
    AnnealingPlan,
    look_further,
    measure,
    rung_progress,
)
from learnbounds.samplers.general.target import Prior
from learnbounds.samplers.general.valley_move import ValleyMove
from learnbounds.samplers.general.verdict import Outcome
from learnbounds.support.arrays import Floats

# Labels pin every unit of a full CBM, so its curve has no late hump. It can be read from this t,
# and needs only this share of the effort.
_CBM_MIN_T = 1e6
_CBM_EFFORT_SHARE = 0.5
# Spare tanh units are most singular at 0 or merged on a true tacit unit. This prior finds the
# first, and `look_further` the second. Under a wider one they linger between the two.
_TANH_PRIOR_SD = 0.5
_LINEAR_PRIOR_SD = 1.0

# Each block of N rows of B⁰ is longer than the one before by this much, since two tanh units differ
# only if b ≠ ±b′, even for N = 1.
_ROW_LENGTH_STEP = 0.5
# Noise of up to this size, over √N, is added to each entry of B⁰ to make it generic.
_JITTER = 0.1
# The fixed inputs have lengths from this longest one down to the shortest. That is lower if there
# are more than N inputs, as there are for tanh units.
_LONGEST_INPUT = 2
_SHORTEST_OF_FEW_INPUTS = 1
_SHORTEST_OF_MANY_INPUTS = 0.3


class _SampledNetwork(NamedTuple):
    rlct: float
    se: float
    read_from: float
    outcome: Outcome
    further_zero: bool  # Whether λ is that of a zero beyond the prior


# A network without hidden units has no weights, and so nothing to sample.
_NO_WEIGHTS = _SampledNetwork(0.0, 0.0, math.nan, Outcome.CONVERGED, further_zero=False)


def sample_pcbm_and_cbm(
    pcbm: Architecture,
    input_dim: int,
    true_rank: int,
    input_factor: int,
    effort: float,
    seed: int,
    replicate: int,
) -> dict[str, float]:
    """The simulated variables of one cell."""
    hidden = pcbm.tacit + pcbm.concepts
    shape = (input_dim, pcbm.real_outputs, pcbm.tacit, pcbm.concepts, true_rank, pcbm.classes)
    truth_rng = random_stream(seed, "network truth", *shape)
    a, b = true_weights(pcbm, input_dim, true_rank, truth_rng)
    truth = np.append(b, a)
    count = input_factor * int(input_count(input_dim, hidden, pcbm.tanh))
    inputs = fixed_inputs(count, input_dim, truth_rng)

    def sample(network: Architecture, first_effort: float, min_t: float | None) -> _SampledNetwork:
        if not hidden:
            return _NO_WEIGHTS
        model = NetworkResiduals(network, inputs, truth)
        prior_sd = _TANH_PRIOR_SD if network.tanh else _LINEAR_PRIOR_SD
        prior = Prior.normal(np.zeros(len(truth)), prior_sd)
        efforts = tuple(first_effort * factor for factor in automatic_efforts(len(truth)))
        rng = random_stream(seed, "network particles", *shape, *network, replicate=replicate)
        spare_units_can_merge = network.tanh and 0 < true_rank < network.tacit
        with rung_progress(sys.stderr.isatty()) as report:
            plan = AnnealingPlan(ValleyMove, efforts, min_t=min_t, report=report)
            near = measure(model, prior, plan, rng)
            best = look_further(near, model, prior, plan, rng) if spare_units_can_merge else near
        return _SampledNetwork(
            best.rlct, best.rlct_se, best.read_from, best.outcome, further_zero=best is not near
        )

    partial = sample(pcbm, effort, min_t=None)
    cbm = pcbm._replace(tacit=0, concepts=hidden, separate=False)
    full = sample(cbm, _CBM_EFFORT_SHARE * effort, min_t=_CBM_MIN_T)
    outcome = full.outcome if partial.outcome is Outcome.CONVERGED else partial.outcome
    return {
        "rlct_estimate": partial.rlct,
        "rlct_estimate_se": partial.se,
        "rlct_cbm_estimate": full.rlct,
        "rlct_cbm_estimate_se": full.se,
        "gain_estimate": full.rlct - partial.rlct,
        "gain_estimate_se": math.hypot(partial.se, full.se),
        "read_from": partial.read_from,
        "further_zero": float(partial.further_zero),
        "failure": float(outcome),
        "converged": float(outcome is Outcome.CONVERGED),
    }


def true_weights(
    network: Architecture, input_dim: int, true_rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A generic, well-conditioned A⁰ and B⁰.

    The spare tacit units come first. Nothing reads them, but they have rows of B⁰ all the same,
    which the full CBM labels. The last class's logit is 0, so the rest carry the whole rank.
    """
    hidden = network.tacit + network.concepts
    blocks = [
        (1 + block * _ROW_LENGTH_STEP) * orthonormal(input_dim, input_dim, rng)
        for block in range(math.ceil(hidden / input_dim))
    ]
    b = np.reshape(blocks, (-1, input_dim))[:hidden][::-1]
    b = b + rng.uniform(-_JITTER, _JITTER, b.shape) / math.sqrt(input_dim)

    free_outputs = network.real_outputs + max(network.classes - 1, 0)
    first_true_unit = network.tacit - true_rank
    a = np.zeros((network.real_outputs + network.classes, hidden))
    a[:free_outputs, first_true_unit : network.tacit] = _unit_columns(free_outputs, true_rank, rng)
    a[:free_outputs, network.tacit :] = _unit_columns(free_outputs, network.concepts, rng)
    return a, b


def fixed_inputs(count: int, input_dim: int, rng: np.random.Generator) -> Floats:
    """`count` inputs that span every direction, with evenly spread lengths."""
    blocks = [orthonormal(input_dim, input_dim, rng) for _ in range(math.ceil(count / input_dim))]
    shortest = _SHORTEST_OF_MANY_INPUTS if count > input_dim else _SHORTEST_OF_FEW_INPUTS
    lengths = np.linspace(_LONGEST_INPUT, shortest, count)
    return lengths[:, None] * np.vstack(blocks)[:count]


def _unit_columns(rows: int, columns: int, rng: np.random.Generator) -> Floats:
    matrix = orthonormal(rows, columns, rng)
    return matrix / np.linalg.norm(matrix, axis=0)
