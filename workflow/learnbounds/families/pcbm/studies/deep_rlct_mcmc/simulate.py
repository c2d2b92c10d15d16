"""The `deep_rlct_mcmc` simulation: t·E[K]/2 of a deep PCBM, under exp(−tK/2)·prior.

The density is exp(−U) times a normal prior on every weight, with the energy

    U = ½·t_y·‖outputs' map − Y⁰‖² + ½·t_c·‖concepts' map − C⁰‖².

Given the others, a layer W enters as ½‖L·W·R − T‖². So it is normal, and its entries are
independent in the singular bases of L and R.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from learnbounds.families.pcbm.common.deep_shapes import TrueRanks
from learnbounds.families.pcbm.simulation.basis_moves import rescale_units, shear_units
from learnbounds.families.pcbm.studies.deep_rlct_mcmc import effort as effort
from learnbounds.samplers.compiled import kernel
from learnbounds.samplers.diagnostics import diagnose, rank_rhat
from learnbounds.samplers.lanes import LANES, get, lane_array, put, spread, sqrt
from learnbounds.samplers.matrices import fill_normal, inner_kernel, row_products
from learnbounds.support.arrays import Floats, Ints

allocating_kernel = kernel(no_cpython_wrapper=True, no_cfunc_wrapper=True)

# Rows count as orthogonal at this cosine, which is then the relative error of a draw's law.
_COSINE = 1e-7
_MAX_PASSES = 40


@allocating_kernel
def filled(rows: int, columns: int, off_diagonal: float, diagonal: float) -> Floats:
    out = np.empty((rows, columns, LANES))
    for i in range(rows):
        for j in range(columns):
            put(out, i, j, spread(diagonal if i == j else off_diagonal))
    return out


@allocating_kernel
def transposed(matrix: Floats) -> Floats:
    out = np.empty((matrix.shape[1], matrix.shape[0], LANES))
    transpose_into(out, matrix)
    return out


@inner_kernel
def transpose_into(out: Floats, matrix: Floats) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            put(out, i, j, get(matrix, j, i))


@allocating_kernel
def times_transpose(left: Floats, right: Floats) -> Floats:
    out = np.empty((len(left), len(right), LANES))
    row_products(out, left, right, False)
    return out


@allocating_kernel
def sandwich(left: Floats, middle: Floats, right: Floats) -> Floats:
    """left·middle·rightᵀ."""
    return times_transpose(left, times_transpose(right, middle))


@inner_kernel
def add_multiple(out: Floats, factor: float, matrix: Floats) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            put(out, i, j, get(out, i, j) + spread(factor) * get(matrix, i, j))


@inner_kernel
def squared_norm(matrix: Floats) -> Any:
    total = spread(0.0)
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += get(matrix, i, j) * get(matrix, i, j)
    return total


@allocating_kernel
def orthogonalise_rows(matrix: Floats, partner: Floats, ridge: float) -> Floats:
    """Rotate the rows of `matrix` until they are orthogonal, and return the rotation.

    One-sided Jacobi keeps small singular values that a Gram matrix would lose at large t. A row
    whose squared norm times ‖partner‖² is far below `ridge` hardly matters, so it may stay oblique.
    """
    size = len(matrix)
    basis, excess = filled(size, size, 0.0, 1.0), np.empty((1, 1, LANES))
    floor = spread(ridge) / squared_norm(partner)
    for _ in range(_MAX_PASSES):
        rotated = False
        for i in range(size):
            for j in range(i + 1, size):
                first = second = coupling = spread(0.0)
                for k in range(matrix.shape[1]):
                    x, y = get(matrix, i, k), get(matrix, j, k)
                    first += x * x
                    second += y * y
                    coupling += x * y
                allowed = spread(_COSINE**2) * (first + floor) * (second + floor)
                put(excess, 0, 0, coupling * coupling - allowed)
                if not _any_positive(excess):
                    continue
                rotated = True
                # The tiny term gives a gap of 0 a sign.
                gap = spread(0.5) * (second - first) + spread(1e-150)
                reach = sqrt(gap * gap + coupling * coupling) * (gap / sqrt(gap * gap))
                tangent = coupling / (gap + reach)
                cosine = spread(1.0) / sqrt(tangent * tangent + spread(1.0))
                sine = tangent * cosine
                for k in range(matrix.shape[1]):
                    x, y = get(matrix, i, k), get(matrix, j, k)
                    put(matrix, i, k, cosine * x - sine * y)
                    put(matrix, j, k, sine * x + cosine * y)
                for k in range(size):
                    x, y = get(basis, i, k), get(basis, j, k)
                    put(basis, i, k, cosine * x - sine * y)
                    put(basis, j, k, sine * x + cosine * y)
        if not rotated:
            break
    return basis


@inner_kernel
def _any_positive(entry: Floats) -> bool:
    found = False
    for lane in range(LANES):
        found |= entry[0, 0, lane] > 0
    return found


# A precision that holds a unit's incoming weights where they are, to the last digit.
_PINNED = 1e200
# Compiled code cannot be interrupted, so it returns to Python about twice a second.
_WORK_PER_CALL = 10**7


class DeepChains(NamedTuple):
    """`LANES` chains with one target."""

    widths: Ints  # From the inputs to the outputs
    bottleneck: int  # The layer that leads to it, whose last rows are the concepts'
    truth: Floats  # [Y⁰; C⁰]
    weights: Floats  # A row for each layer, which `layer_weights` reads
    prior_precision: float


class Energies(NamedTuple):
    """Each is (LANES, sweeps), and both have the mean E[U]."""

    drawn: Floats  # U after the sweep
    expected: Floats  # Its mean given all layers but one, averaged over the sweep's steps


def start_deep_chains(
    widths: Ints, bottleneck: int, truth: Floats, prior_sd: float, rng: np.random.Generator
) -> DeepChains:
    """Chains drawn from the prior."""
    sizes = widths[:-1] * widths[1:]
    weights = lane_array(len(sizes), sizes.max())
    weights[...] = rng.normal(0, prior_sd, weights.shape)
    return DeepChains(widths, bottleneck, truth, weights, 1 / prior_sd**2)


def advance_deep(
    chains: DeepChains, output_t: Floats, concept_t: Floats, rng: np.random.Generator
) -> Energies:
    """Sweep once at each pair of t_y and t_c. The chains move in place."""
    energies = lane_array(len(output_t), 2)
    stride = max(1, _WORK_PER_CALL // int((chains.widths**3 + 100).sum()))
    for start in range(0, len(output_t), stride):
        part = slice(start, start + stride)
        _run(chains, np.sqrt(output_t[part]), np.sqrt(concept_t[part]), rng, energies[part])
    return Energies(*energies.transpose(1, 2, 0))


@kernel(no_cfunc_wrapper=True)
def _run(
    chains: DeepChains,
    output_scales: Floats,
    concept_scales: Floats,
    rng: np.random.Generator,
    energies: Floats,
) -> None:
    count, inputs = len(chains.weights), chains.widths[0]
    lefts = np.empty((count, chains.widths.max() * len(chains.truth), LANES))
    for sweep in range(len(output_scales)):
        for layer in range(count - 1):
            _change_basis(chains, layer, rng)
        residual = _look_back(chains, output_scales[sweep], concept_scales[sweep], lefts)
        right, expected = filled(inputs, inputs, 0.0, 1.0), spread(0.0)
        for layer in range(count):
            weights, incoming = layer_weights(chains, layer), transposed(right)
            left = _matrix(lefts, layer, len(weights), len(residual))
            expected += _draw_layer(weights, left, right, residual, chains.prior_precision, rng)
            right = times_transpose(weights, incoming)
        put(energies, sweep, 0, spread(0.5) * squared_norm(residual))
        put(energies, sweep, 1, expected / spread(count))


@allocating_kernel
def layer_weights(chains: DeepChains, layer: int) -> Floats:
    return _matrix(chains.weights, layer, chains.widths[layer + 1], chains.widths[layer])


@allocating_kernel
def _matrix(store: Floats, layer: int, rows: int, columns: int) -> Floats:
    return store[layer][: rows * columns].reshape(rows, columns, LANES)


@allocating_kernel
def _look_back(
    chains: DeepChains, output_scale: float, concept_scale: float, lefts: Floats
) -> Floats:
    """Store each layer's Lᵀ in `lefts`, and return T − L·W·R. Both are scaled by √t."""
    observed, outputs = len(chains.truth), chains.widths[-1]
    left = filled(observed, outputs, 0.0, output_scale)
    for layer in range(len(chains.weights) - 1, -1, -1):
        weights = layer_weights(chains, layer)
        if layer == chains.bottleneck:
            for row in range(outputs, observed):
                put(left, row, len(weights) - observed + row, spread(concept_scale))
        transpose_into(_matrix(lefts, layer, len(weights), observed), left)
        left = times_transpose(left, transposed(weights))
    for i in range(observed):
        scale = output_scale if i < outputs else concept_scale
        for j in range(left.shape[1]):
            put(left, i, j, spread(scale * chains.truth[i, j]) - get(left, i, j))
    return left


@allocating_kernel
def _draw_layer(
    weights: Floats,
    left: Floats,
    right: Floats,
    residual: Floats,
    ridge: float,
    rng: np.random.Generator,
) -> Any:
    """Draw W, update the residual, and return U's mean over that draw, as lanes.

    `left` is Lᵀ, and it and `right` are overwritten. The draw is a step from the present W, so
    that errors in the bases scale with the residual and not with the far larger T.
    """
    row_basis = orthogonalise_rows(left, right, ridge)
    column_basis = orthogonalise_rows(right, left, ridge)
    present, pull = sandwich(row_basis, weights, column_basis), sandwich(left, residual, right)
    step = filled(len(left), len(right), 0.0, 0.0)
    fill_normal(step, rng)
    twice_mean = squared_norm(residual)
    for i in range(len(left)):
        left_square = squared_norm(left[i : i + 1])
        for j in range(len(right)):
            curvature = left_square * squared_norm(right[j : j + 1])
            variance = spread(1.0) / (curvature + spread(ridge))
            mean = (get(pull, i, j) - spread(ridge) * get(present, i, j)) * variance
            put(step, i, j, mean + sqrt(variance) * get(step, i, j))
            twice_mean += curvature * (mean * mean + variance)
            twice_mean -= spread(2.0) * mean * get(pull, i, j)
    add_multiple(weights, 1.0, sandwich(transposed(row_basis), step, transposed(column_basis)))
    add_multiple(residual, -1.0, sandwich(transposed(left), step, transposed(right)))
    return spread(0.5) * twice_mean


@allocating_kernel
def _change_basis(chains: DeepChains, layer: int, rng: np.random.Generator) -> None:
    """Shear and rescale the units that `layer` leads to, in ways that leave U as it is."""
    incoming, outgoing = layer_weights(chains, layer), layer_weights(chains, layer + 1)
    (units, columns), ridge = incoming.shape[:2], chains.prior_precision
    concepts = len(chains.truth) - chains.widths[-1] if layer == chains.bottleneck else 0
    free = units - concepts
    precision, pull = filled(units, columns, ridge, ridge), filled(units, columns, 0.0, 0.0)
    for i in range(free, units):
        for j in range(columns):
            put(precision, i, j, spread(_PINNED))
            put(pull, i, j, spread(_PINNED) * get(incoming, i, j))
    by_unit, noise = transposed(outgoing), filled(units, units, 0.0, 0.0)
    fill_normal(noise, rng)
    shear_units(by_unit, incoming, precision, pull, ridge, noise)
    rescale_units(by_unit[:free], incoming[:free], precision, pull, ridge, free, rng)
    transpose_into(outgoing, by_unit)


def deep_truth(input_dim: int, output_dim: int, concept_dim: int, ranks: TrueRanks) -> Floats:
    """[Y⁰; C⁰] with these ranks. Each true output or concept copies one input, or is 0.

    Random orthonormal directions would give K the same law, since the prior is isotropic.
    """
    truth, inputs = np.zeros((output_dim + concept_dim, input_dim)), np.eye(input_dim)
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
    """The mean of tK/2 with its standard error and diagnostics; each chain starts from the prior.

    `widths` runs from the inputs to the outputs, and `bottleneck` counts the encoder's layers.
    """
    sizes = np.array(widths)
    schedule = _schedule(sizes, bottleneck, sweeps, inverse_temperature, prior_sd)
    batches = []
    for _ in range(math.ceil(chains / LANES)):
        state = start_deep_chains(sizes, bottleneck, truth, prior_sd, rng)
        batches.append(advance_deep(state, *schedule, rng))
    kept = Energies(*np.concatenate(batches, axis=1)[:, :chains, -sweeps:])
    values = {
        "rlct_estimate": kept.expected.mean(),
        "rlct_estimate_se": np.sqrt(kept.expected.var(ddof=1) / diagnose(kept.expected).ess),
        **diagnose(kept.drawn)._asdict(),
        "rhat_rank": rank_rhat(kept.drawn),
    }
    return {name: float(value) for name, value in values.items()}


def _schedule(
    widths: Ints, bottleneck: int, sweeps: int, inverse_temperature: float, prior_sd: float
) -> tuple[Floats, Floats]:
    """t_y and t_c for every sweep, rising by even ratios and then staying at t.

    Each starts where it hardly affects the prior. The outputs pass through more layers, and with
    one t for both they would fix the concept units before the concepts had any say.
    """
    gains = effort.log_gain(widths[:-1], prior_sd)
    log_t = math.log(inverse_temperature)
    # Rounded, since NumPy's log differs between processors in the last digit.
    spans = [round(max(log_t + part.sum(), 1), 6) for part in (gains, gains[: bottleneck + 1])]
    remaining = np.linspace(1, 0, math.ceil(spans[0] * effort.rungs_per_efold(sweeps)))
    level = np.ones(effort.SETTLING_SWEEPS + sweeps)
    output_t, concept_t = (
        inverse_temperature * np.append([math.exp(-span * share) for share in remaining], level)
        for span in spans
    )
    return output_t, concept_t
