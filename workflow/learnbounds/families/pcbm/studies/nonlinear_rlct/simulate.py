"""The `nonlinear_rlct` simulation: a PCBM and its full CBM, each by the general sampler.

A real output or concept gives its difference from the truth. A softmax or a Bernoulli concept
gives 2(√p − √p⁰), whose square has the same λ as the KL divergence. The weights are B (H×N),
with the concepts last, and then A (outputs×H), with a row for every class.
"""

import math
import sys
from typing import NamedTuple

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.pcbm.simulation.truth import orthonormal
from learnbounds.families.pcbm.studies.nonlinear_rlct.effort import input_count
from learnbounds.samplers.compiled import kernel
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


class Architecture(NamedTuple):
    """With `separate`, the tacit units and the concepts each fit outputs of their own (eq. 48)."""

    real_outputs: int
    classes: int
    tacit: int
    concepts: int
    binary_concepts: int
    tanh: bool
    separate: bool


class NetworkResiduals:
    """`Residuals` of `network` on the rows of `inputs`, against the weights `truth`."""

    def __init__(self, network: Architecture, inputs: Floats, truth: Floats) -> None:
        self._network, self._inputs = network, inputs
        outputs = (network.real_outputs + network.classes) * (1 + network.separate)
        self._count = len(inputs) * (outputs + network.concepts + network.binary_concepts)
        self._truth = np.zeros(self._count)
        self._truth = self.values(truth[None])[0]

    def values(self, weights: Floats) -> Floats:
        values = np.empty((len(weights), self._count))
        _evaluate(self._network, self._inputs, weights, values, np.empty((0, 0, 0)))
        values -= self._truth
        return values

    def slopes(self, weights: Floats) -> Floats:
        slopes = np.zeros((*weights.shape, self._count))
        _evaluate(self._network, self._inputs, weights, np.empty_like(slopes[:, 0]), slopes)
        return slopes


@kernel(inline="always")
def _root_softmax(logits: Floats, start: int, stop: int) -> None:
    """Replace logits[start:stop] by the square roots of their softmax."""
    top, total = -math.inf, 0.0
    for k in range(start, stop):
        top = max(top, logits[k])
    for k in range(start, stop):
        logits[k] = math.exp((logits[k] - top) / 2)
        total += logits[k] ** 2
    for k in range(start, stop):
        logits[k] /= math.sqrt(total)


@kernel(no_cfunc_wrapper=True)
def _evaluate(
    net: Architecture, inputs: Floats, weights: Floats, values: Floats, slopes: Floats
) -> None:
    """Fill `values`, and unless it is empty, the entries of `slopes` that are not 0."""
    hidden, width = net.tacit + net.concepts, inputs.shape[1]
    real, outputs, first_a = net.real_outputs, net.real_outputs + net.classes, hidden * width
    units, gains, out = np.empty(hidden), np.empty(hidden), np.empty(max(outputs, 2))
    for p in range(len(weights)):
        row = 0
        for x in range(len(inputs)):
            for h in range(hidden):
                total = 0.0
                for i in range(width):
                    total += weights[p, h * width + i] * inputs[x, i]
                units[h] = math.tanh(total) if net.tanh else total
                gains[h] = 1 - units[h] ** 2 if net.tanh else 1.0

            for part in range(1 + net.separate):
                first = net.tacit if part else 0
                last = net.tacit if net.separate and not part else hidden
                for k in range(outputs):
                    total = 0.0
                    for h in range(first, last):
                        total += weights[p, first_a + k * hidden + h] * units[h]
                    out[k] = total
                _root_softmax(out, real, outputs)
                for k in range(outputs):
                    values[p, row] = out[k] if k < real else 2 * out[k]
                    for h in range(first, last if len(slopes) else first):
                        # ∂(2√p_k)/∂logit_j = √p_k·(δ_jk − p_j)
                        through = 0.0
                        for j in range(k if k < real else real, k + 1 if k < real else outputs):
                            link = 1.0 if k < real else out[k] * ((j == k) - out[j] ** 2)
                            slopes[p, first_a + j * hidden + h, row] = link * units[h]
                            through += link * weights[p, first_a + j * hidden + h]
                        for i in range(width):
                            slopes[p, h * width + i, row] = through * gains[h] * inputs[x, i]
                    row += 1

            for h in range(net.tacit, hidden):
                binary = h >= hidden - net.binary_concepts
                out[0], out[1] = units[h], 0.0
                if binary:
                    _root_softmax(out, 0, 2)
                for k in range(1 + binary):
                    values[p, row] = 2 * out[k] if binary else out[k]
                    link = out[k] * ((k == 0) - out[0] ** 2) if binary else 1.0
                    for i in range(width if len(slopes) else 0):
                        slopes[p, h * width + i, row] = link * gains[h] * inputs[x, i]
                    row += 1


# Labels pin every unit of a full CBM, so its curve has no late hump and needs less work.
_CBM_MIN_T = 1e6
_CBM_EFFORT = 0.5
# Spare tanh units are most singular at 0 or merged on a true tacit unit. This prior finds the
# first, and `look_further` the second. Under a wider one they linger between the two.
_TANH_PRIOR_SD = 0.5


def sample_network(
    *,
    seed: int,
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    activation: str,
    output_classes: int,
    binary_concepts: int,
    training: str,
    effort: float,
    input_factor: int,
    replicate: int = 0,
) -> dict[str, float]:
    """The simulated variables of one cell."""
    tanh, separate, hidden = activation == "tanh", training == "separate", tacit_dim + concept_dim
    pcbm = Architecture(
        output_dim, output_classes, tacit_dim, concept_dim, binary_concepts, tanh, separate
    )
    cbm = pcbm._replace(tacit=0, concepts=hidden, separate=False)
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes)
    rng = random_stream(seed, "network truth", *shape)
    a, b = true_weights(pcbm, input_dim, true_rank, rng)
    inputs = fixed_inputs(input_factor * int(input_count(input_dim, hidden, tanh)), input_dim, rng)

    def sample(network: Architecture, share: float, min_t: float | None) -> tuple[float, ...]:
        if not hidden:
            return 0.0, 0.0, math.nan, Outcome.CONVERGED, 0.0
        truth = np.append(b, a)
        model = NetworkResiduals(network, inputs, truth)
        prior = Prior.normal(np.zeros(len(truth)), _TANH_PRIOR_SD if tanh else 1.0)
        efforts = tuple(share * effort * more for more in automatic_efforts(len(truth)))
        rng = random_stream(seed, "network particles", *shape, *network, replicate=replicate)
        with rung_progress(sys.stderr.isatty()) as report:
            schedule = AnnealingPlan(ValleyMove, efforts, min_t=min_t, report=report)
            found = near = measure(model, prior, schedule, rng)
            if tanh and 0 < true_rank < network.tacit:
                found = look_further(near, model, prior, schedule, rng)
        return found.rlct, found.rlct_se, found.read_from, found.outcome, float(found is not near)

    rlct, se, read_from, outcome, further_zero = sample(pcbm, 1, None)
    cbm_rlct, cbm_se, _, cbm_outcome, _ = sample(cbm, _CBM_EFFORT, _CBM_MIN_T)
    return {
        "rlct_estimate": rlct,
        "rlct_estimate_se": se,
        "rlct_cbm_estimate": cbm_rlct,
        "rlct_cbm_estimate_se": cbm_se,
        "gain_estimate": cbm_rlct - rlct,
        "gain_estimate_se": math.hypot(se, cbm_se),
        "read_from": read_from,
        "further_zero": further_zero,
        "failure": float(outcome or cbm_outcome),
        "converged": float(not (outcome or cbm_outcome)),
    }


def true_weights(
    network: Architecture, input_dim: int, true_rank: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A generic, well-conditioned A⁰ and B⁰.

    The spare tacit units come first. Nothing reads them, but they have rows of B⁰ all the same,
    which the full CBM labels. The last class's logit is 0, so the rest carry the whole rank.
    """
    hidden = network.tacit + network.concepts
    blocks = range(math.ceil(hidden / input_dim))
    # Later rows are longer, since two tanh units differ only if b ≠ ±b′, even for N = 1.
    rows = [(1 + block / 2) * orthonormal(input_dim, input_dim, rng) for block in blocks]
    b = np.reshape(rows, (-1, input_dim))[:hidden][::-1]
    b = b + rng.uniform(-0.1, 0.1, b.shape) / math.sqrt(input_dim)
    free = network.real_outputs + max(network.classes - 1, 0)
    a = np.zeros((network.real_outputs + network.classes, hidden))
    a[:free, network.tacit - true_rank : network.tacit] = _unit_columns(free, true_rank, rng)
    a[:free, network.tacit :] = _unit_columns(free, network.concepts, rng)
    return a, b


def fixed_inputs(count: int, input_dim: int, rng: np.random.Generator) -> Floats:
    """Inputs that span every direction, with lengths spread evenly up to 2."""
    blocks = [orthonormal(input_dim, input_dim, rng) for _ in range(math.ceil(count / input_dim))]
    lengths = np.linspace(2, 0.3 if count > input_dim else 1, count)
    return lengths[:, None] * np.vstack(blocks)[:count]


def _unit_columns(rows: int, columns: int, rng: np.random.Generator) -> Floats:
    matrix = orthonormal(rows, columns, rng)
    return matrix / np.linalg.norm(matrix, axis=0)
