"""The `deep_rlct_mcmc` simulation: t·E[K]/2 of a deep PCBM, under exp(−tK/2)·prior.

The density is exp(−U) times a normal prior on every weight, with the energy

    U = ½·t_y·‖outputs' map − Y⁰‖² + ½·t_c·‖concepts' map − C⁰‖².

Given the others, a layer W enters as ½‖L·W·R − T‖². So it is normal, and its entries are
independent in the singular bases of L and R. A sweep shears and rescales the unlabelled hidden
units, and then draws each layer in turn. The estimate averages the exact mean of U given all layers
but one, which has less noise than U itself.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learnbounds.families.pcbm.deep_shapes import TrueRanks
from learnbounds.families.pcbm.simulation.basis_moves import rescale_units, shear_units
from learnbounds.families.pcbm.studies.deep_rlct_mcmc import effort as effort
from learnbounds.families.pcbm.studies.deep_rlct_mcmc.lane_matrices import (
    add_multiple,
    filled,
    orthogonalise_rows,
    sandwich,
    scaled_identity,
    squared_norm,
    times_transpose,
    transpose_into,
    transposed,
)
from learnbounds.samplers.compiled import Array3D, IntVector, Matrix, Vector, inner_kernel, kernel
from learnbounds.samplers.diagnostics import diagnose, rank_rhat
from learnbounds.samplers.ladder import SPAN_DECIMALS
from learnbounds.samplers.lanes import LANES, get, lane_array, put, spread, sqrt
from learnbounds.samplers.matrices import fill_normal
from learnbounds.support.arrays import Floats, Ints

# A precision that holds a unit's incoming weights where they are, to the last digit.
_PINNING_PRECISION = 1e200
# Compiled code cannot be interrupted, so it returns to Python after this much work, which is about
# twice a second. The work of a layer in one sweep is its width cubed, plus an overhead.
_WORK_PER_CALL = 10**7
_LAYER_OVERHEAD = 100


class DeepChains(NamedTuple):
    """`LANES` chains with one target."""

    widths: IntVector  # From the inputs to the outputs
    bottleneck: int  # The layer that leads to the bottleneck. Its last rows are the concepts'.
    truth: Matrix  # [Y⁰; C⁰]
    weights: Array3D  # A row for each layer, which `_layer_weights` reads as a matrix
    prior_precision: float


class DeepEnergies(NamedTuple):
    """Two traces of shape (LANES, sweeps), which both have the mean E[U]."""

    drawn: Floats  # U after the sweep
    expected: Floats  # Its mean given all layers but one, averaged over the sweep's steps


def start_deep_chains(
    widths: Ints, bottleneck: int, truth: Floats, prior_sd: float, rng: np.random.Generator
) -> DeepChains:
    """Draw chains from the prior."""
    sizes = widths[:-1] * widths[1:]
    weights = lane_array(len(sizes), sizes.max())
    weights[...] = rng.normal(0, prior_sd, weights.shape)
    return DeepChains(widths, bottleneck, truth, weights, 1 / prior_sd**2)


def advance_deep(
    chains: DeepChains, output_t: Floats, concept_t: Floats, rng: np.random.Generator
) -> DeepEnergies:
    """Sweep once at each pair of t_y and t_c. The chains move in place."""
    energies = lane_array(len(output_t), 2)
    work_per_sweep = int((chains.widths**3 + _LAYER_OVERHEAD).sum())
    stride = max(1, _WORK_PER_CALL // work_per_sweep)
    for start in range(0, len(output_t), stride):
        part = slice(start, start + stride)
        _run(chains, np.sqrt(output_t[part]), np.sqrt(concept_t[part]), rng, energies[part])
    return DeepEnergies(drawn=energies[:, 0].T.copy(), expected=energies[:, 1].T.copy())


@kernel()
def _run(
    chains: DeepChains,
    output_scales: Vector,
    concept_scales: Vector,
    rng: np.random.Generator,
    energies: Array3D,
) -> None:
    """The loop of `advance_deep`. The scales are √t_y and √t_c."""
    layers = len(chains.weights)
    inputs = chains.widths[0]
    lefts = np.empty((layers, chains.widths.max() * len(chains.truth), LANES))
    for sweep in range(len(output_scales)):
        for layer in range(layers - 1):
            _change_basis(chains, layer, rng)
        residual = _backward_pass(chains, output_scales[sweep], concept_scales[sweep], lefts)
        # The forward pass draws each layer, and multiplies it into the R of the next.
        right = scaled_identity(inputs, inputs, 1.0)
        expected = spread(0.0)
        for layer in range(layers):
            weights = _layer_weights(chains, layer)
            incoming = transposed(right)
            left = _as_matrix(lefts, layer, len(weights), len(residual))
            expected += _draw_layer(weights, left, right, residual, chains.prior_precision, rng)
            right = times_transpose(weights, incoming)
        put(energies, sweep, 0, spread(0.5) * squared_norm(residual))
        put(energies, sweep, 1, expected / spread(layers))


@inner_kernel()
def _layer_weights(chains: DeepChains, layer: int) -> Floats:
    return _as_matrix(chains.weights, layer, chains.widths[layer + 1], chains.widths[layer])


@inner_kernel()
def _as_matrix(store: Floats, layer: int, rows: int, columns: int) -> Floats:
    """A view of the start of a layer's row in `store`, as a matrix."""
    return store[layer][: rows * columns].reshape(rows, columns, LANES)


@inner_kernel()
def _backward_pass(
    chains: DeepChains, output_scale: float, concept_scale: float, lefts: Floats
) -> Floats:
    """Store each layer's Lᵀ in `lefts`, and return T − L·W·R. Both are scaled by √t."""
    observed = len(chains.truth)
    outputs = chains.widths[-1]
    left = scaled_identity(observed, outputs, output_scale)
    for layer in range(len(chains.weights) - 1, -1, -1):
        weights = _layer_weights(chains, layer)
        if layer == chains.bottleneck:  # The concepts are read straight from its last units.
            for row in range(outputs, observed):
                put(left, row, len(weights) - observed + row, spread(concept_scale))
        transpose_into(_as_matrix(lefts, layer, len(weights), observed), left)
        left = times_transpose(left, transposed(weights))
    for i in range(observed):
        scale = output_scale if i < outputs else concept_scale
        for j in range(left.shape[1]):
            put(left, i, j, spread(scale * chains.truth[i, j]) - get(left, i, j))
    return left


@inner_kernel()
def _draw_layer(
    weights: Floats,
    left: Floats,
    right: Floats,
    residual: Floats,
    prior_precision: float,
    rng: np.random.Generator,
) -> Any:
    """Draw W, update the residual, and return U's mean over that draw, as lanes.

    `left` is Lᵀ, and it and `right` are overwritten. The draw is a step from the present W, so
    that errors in the bases scale with the residual and not with the far larger T.
    """
    row_basis = orthogonalise_rows(left, right, prior_precision)
    column_basis = orthogonalise_rows(right, left, prior_precision)
    present = sandwich(row_basis, weights, column_basis)
    downhill = sandwich(left, residual, right)  # Minus the gradient of U
    step = filled(len(left), len(right), 0.0)
    fill_normal(step, rng)
    twice_mean = squared_norm(residual)
    for i in range(len(left)):
        left_square = squared_norm(left[i : i + 1])
        for j in range(len(right)):
            curvature = left_square * squared_norm(right[j : j + 1])
            variance = spread(1.0) / (curvature + spread(prior_precision))
            mean = (get(downhill, i, j) - spread(prior_precision) * get(present, i, j)) * variance
            put(step, i, j, mean + sqrt(variance) * get(step, i, j))
            twice_mean += curvature * (mean * mean + variance)
            twice_mean -= spread(2.0) * mean * get(downhill, i, j)
    add_multiple(weights, 1.0, sandwich(transposed(row_basis), step, transposed(column_basis)))
    add_multiple(residual, -1.0, sandwich(transposed(left), step, transposed(right)))
    return spread(0.5) * twice_mean


@inner_kernel()
def _change_basis(chains: DeepChains, layer: int, rng: np.random.Generator) -> None:
    """Shear and rescale the units that `layer` leads to, in ways that leave U as it is."""
    incoming = _layer_weights(chains, layer)
    outgoing = _layer_weights(chains, layer + 1)
    units, columns, _ = incoming.shape
    prior_precision = chains.prior_precision
    concepts = len(chains.truth) - chains.widths[-1] if layer == chains.bottleneck else 0
    free = units - concepts
    precision = filled(units, columns, prior_precision)
    linear = filled(units, columns, 0.0)
    # U depends on the concepts' own incoming weights, so those must stay as they are.
    for i in range(free, units):
        for j in range(columns):
            put(precision, i, j, spread(_PINNING_PRECISION))
            put(linear, i, j, spread(_PINNING_PRECISION) * get(incoming, i, j))
    by_unit = transposed(outgoing)
    noise = filled(units, units, 0.0)
    fill_normal(noise, rng)
    shear_units(by_unit, incoming, precision, linear, prior_precision, noise)
    rescale_units(by_unit[:free], incoming[:free], precision, linear, prior_precision, free, rng)
    transpose_into(outgoing, by_unit)


def deep_truth(input_dim: int, output_dim: int, concept_dim: int, ranks: TrueRanks) -> Floats:
    """[Y⁰; C⁰] with these ranks. Each true output or concept copies one input, or is 0.

    Random orthonormal directions would give K the same law, since the prior is isotropic.
    """
    truth = np.zeros((output_dim + concept_dim, input_dim))
    inputs = np.eye(input_dim)
    truth[: ranks.output] = inputs[ranks.joint - ranks.output : ranks.joint]
    truth[output_dim : output_dim + ranks.concept] = inputs[: ranks.concept]
    return truth


def sample_network(
    widths: Sequence[int],
    bottleneck: int,
    truth: Floats,
    rng: np.random.Generator,
    sweeps: int,
    chains: int,
    inverse_temperature: float,
    prior_sd: float,
) -> dict[str, float]:
    """The mean of tK/2 with its standard error and diagnostics. Each chain starts from the prior.

    `widths` runs from the inputs to the outputs, and `bottleneck` counts the encoder's layers.
    """
    sizes = np.array(widths)
    output_t, concept_t = _temperatures(sizes, bottleneck, sweeps, inverse_temperature, prior_sd)
    batches = []
    for _ in range(math.ceil(chains / LANES)):
        state = start_deep_chains(sizes, bottleneck, truth, prior_sd, rng)
        batches.append(advance_deep(state, output_t, concept_t, rng))
    drawn = np.concatenate([batch.drawn for batch in batches])[:chains, -sweeps:]
    expected = np.concatenate([batch.expected for batch in batches])[:chains, -sweeps:]
    ess, rhat = diagnose(drawn)
    return {
        "rlct_estimate": float(expected.mean()),
        "rlct_estimate_se": float(np.sqrt(expected.var(ddof=1) / diagnose(expected).ess)),
        "ess": float(ess),
        "rhat": float(rhat),
        "rhat_rank": float(rank_rhat(drawn)),
    }


def _temperatures(
    widths: Ints, bottleneck: int, sweeps: int, inverse_temperature: float, prior_sd: float
) -> tuple[Floats, Floats]:
    """t_y and t_c for every sweep. They rise by equal ratios, and then stay at t.

    Each starts where it hardly affects the prior. The outputs pass through more layers, and with
    one t for both they would fix the concept units before the concepts had any say.
    """
    gains = effort.log_gain(widths[:-1], prior_sd)
    log_t = math.log(inverse_temperature)
    output_span = round(max(log_t + gains.sum(), 1), SPAN_DECIMALS)
    concept_span = round(max(log_t + gains[: bottleneck + 1].sum(), 1), SPAN_DECIMALS)
    shares_left = np.linspace(1, 0, math.ceil(output_span * effort.rungs_per_efold(sweeps)))

    def over(span: float) -> Floats:
        rising = [math.exp(-span * share) for share in shares_left]
        return inverse_temperature * np.append(rising, np.ones(effort.SETTLING_SWEEPS + sweeps))

    return over(output_span), over(concept_span)
