"""The block Gibbs sampler of a linear PCBM, which the studies `rlct_mcmc` and `posterior` share.

Stack W = [AB; B₂]. The density is exp(−β·U) times a normal prior on every weight, with the energy

    U = ½ Σⱼ gⱼ‖Wⱼ − Tⱼ‖²

over the columns j. With T the truth and every gⱼ = 1, U is K/2. With T the least-squares fit and
gⱼ the eigenvalues of XᵀX, it is a data set's negative log-likelihood, up to a constant. A given B
and B given A are both normal, and a sweep draws one and then the other, so there is no step size.
The moves in `basis_moves` cover the directions along which sweeps hardly travel. Eight chains run
in the lanes of a vector register, and cost about as much as one.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.families.pcbm.simulation.basis_moves import (
    ReflectionScratch,
    reflect_concepts,
    rescale_units,
    shear_units,
)
from learnbounds.samplers.compiled import Array3D, Vector, kernel
from learnbounds.samplers.lanes import LANES, get, lane_array, put, spread
from learnbounds.samplers.matrices import (
    draw_columns,
    factorise,
    fill_normal,
    in_place_kernel,
    row_products,
)
from learnbounds.support.arrays import Floats


class GibbsChains(NamedTuple):
    """`LANES` chains, each with a target of its own. Every array has the lanes as its last axis."""

    a: Array3D  # Aᵀ, which is H×M
    b: Array3D  # B, which is H×N with the tacit units first
    output_target: Array3D  # The outputs' rows of T, M×N
    output_target_transposed: Array3D
    concept_target: Array3D  # The concepts' rows of T, H₂×N
    column_weights: Array3D  # g, 1×N
    prior_precision: float
    # Columns of equal weight have equal precision, so one factorisation serves this many.
    columns_alike: int


class GibbsDraws(NamedTuple):
    """The energy after every sweep, and the weights after some of them."""

    energies: Floats  # (LANES, sweeps)
    a: Floats  # (LANES, snapshots, M, H)
    b: Floats  # (LANES, snapshots, H, N)


class _SweepScratch(NamedTuple):
    """Working space, since the kernels allocate nothing."""

    gram: Array3D
    factor: Array3D
    a_noise: Array3D
    b_noise: Array3D
    b_precision: Array3D
    b_linear: Array3D
    tempered_weights: Array3D  # β·g
    one: Array3D
    reflection: ReflectionScratch


def start_chains(
    targets: Floats,
    column_weights: Floats,
    tacit_dim: int,
    concept_dim: int,
    prior_sd: float,
    rng: np.random.Generator,
) -> GibbsChains:
    """Draw chains from the prior. `targets` is (LANES, M + H₂, N), `column_weights` (LANES, N)."""
    _, observed, inputs = targets.shape
    outputs = observed - concept_dim
    hidden = tacit_dim + concept_dim
    equal_weights = (column_weights == column_weights[:, :1]).all()
    return GibbsChains(
        a=_lanes_last(rng.normal(0, prior_sd, (LANES, hidden, outputs))),
        b=_lanes_last(rng.normal(0, prior_sd, (LANES, hidden, inputs))),
        output_target=_lanes_last(targets[:, :outputs]),
        output_target_transposed=_lanes_last(targets[:, :outputs].mT),
        concept_target=_lanes_last(targets[:, outputs:]),
        column_weights=_lanes_last(column_weights[:, None]),
        prior_precision=1 / prior_sd**2,
        columns_alike=inputs if equal_weights else 1,
    )


def advance(
    chains: GibbsChains,
    betas: Floats,
    basis_period: int,
    rng: np.random.Generator,
    snapshots: int = 0,
) -> GibbsDraws:
    """Sweep once at each β, with a change of basis before every `basis_period`-th sweep.

    The chains move in place. The snapshots of their weights are evenly spaced.
    """
    hidden, outputs, _ = chains.a.shape
    inputs = chains.b.shape[1]
    scratch = _SweepScratch(
        gram=lane_array(hidden, hidden),
        factor=lane_array(hidden, hidden),
        a_noise=lane_array(hidden, outputs),
        b_noise=lane_array(hidden, inputs),
        b_precision=lane_array(hidden, inputs),
        b_linear=lane_array(hidden, inputs),
        tempered_weights=lane_array(1, inputs),
        one=np.ones((1, 1, LANES)),
        reflection=ReflectionScratch(
            direction=lane_array(1, hidden),
            a_image=lane_array(1, outputs),
            b_image=lane_array(1, inputs),
            factor=lane_array(1, 1),
        ),
    )
    energies = lane_array(1, len(betas))
    a = lane_array(snapshots * hidden, outputs)
    b = lane_array(snapshots * hidden, inputs)
    stride = len(betas) // snapshots if snapshots else 1
    _run(chains, scratch, np.array(betas, float), basis_period, rng, energies, stride, a, b)
    return GibbsDraws(
        energies=energies[0].T,
        a=a.reshape(snapshots, hidden, outputs, LANES).transpose(3, 0, 2, 1),
        b=b.reshape(snapshots, hidden, inputs, LANES).transpose(3, 0, 1, 2),
    )


def _lanes_last(matrices: Floats) -> Floats:
    array = lane_array(*matrices.shape[1:])
    array[...] = matrices.transpose(1, 2, 0)
    return array


@kernel(_nrt=False)
def _run(
    chains: GibbsChains,
    scratch: _SweepScratch,
    betas: Vector,
    basis_period: int,
    rng: np.random.Generator,
    energies: Array3D,
    stride: int,
    a_snapshots: Array3D,
    b_snapshots: Array3D,
) -> None:
    """The loop of `advance`. It takes a snapshot of the weights after every `stride` sweeps."""
    filled_rows = 0
    for sweep in range(len(betas)):
        for j in range(chains.b.shape[1]):
            weight = get(chains.column_weights, 0, j)
            put(scratch.tempered_weights, 0, j, spread(betas[sweep]) * weight)
        if sweep % basis_period == 0:
            _change_basis(chains, scratch, rng)
        _draw_a(chains, scratch, rng)
        _draw_b(chains, scratch, rng)
        _record_energy(chains, energies, sweep)
        if (sweep + 1) % stride == 0 and filled_rows < len(a_snapshots):
            _copy_rows(a_snapshots, filled_rows, chains.a)
            _copy_rows(b_snapshots, filled_rows, chains.b)
            filled_rows += len(chains.a)


@in_place_kernel
def _copy_rows(out: Floats, first_row: int, matrix: Floats) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            put(out, first_row + i, j, get(matrix, i, j))


@in_place_kernel
def _change_basis(chains: GibbsChains, scratch: _SweepScratch, rng: np.random.Generator) -> None:
    """Reflect, shear and rescale the hidden units, none of which changes AB."""
    a, b = chains.a, chains.b
    precision = scratch.b_precision
    linear = scratch.b_linear
    prior_precision = chains.prior_precision
    tacit = len(b) - len(chains.concept_target)
    # A tacit unit's row of B feels only the prior. A concept's feels its labels too.
    for j in range(b.shape[1]):
        weight = get(scratch.tempered_weights, 0, j)
        for i in range(tacit):
            put(precision, i, j, spread(prior_precision))
        for i in range(tacit, len(b)):
            put(precision, i, j, spread(prior_precision) + weight)
            put(linear, i, j, weight * get(chains.concept_target, i - tacit, j))
    if tacit < len(b):
        reflect_concepts(a, b, linear, tacit, scratch.reflection, rng)
    noise = scratch.gram  # It has the right shape, and is not in use.
    fill_normal(noise, rng)
    shear_units(a, b, precision, linear, prior_precision, noise)
    rescale_units(a, b, precision, linear, prior_precision, tacit, rng)


@in_place_kernel
def _draw_a(chains: GibbsChains, scratch: _SweepScratch, rng: np.random.Generator) -> None:
    """The rows of A are independent given B, each with precision B·diag(βg)·Bᵀ + I/σ²."""
    a, b = chains.a, chains.b
    weighted = scratch.b_noise  # It has the right shape, and is not in use.
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            put(weighted, i, j, get(scratch.tempered_weights, 0, j) * get(b, i, j))
    row_products(scratch.gram, weighted, b, symmetric=True)
    row_products(a, weighted, chains.output_target, symmetric=False)
    factorise(scratch.factor, scratch.gram, scratch.one, 0, chains.prior_precision)
    fill_normal(scratch.a_noise, rng)
    draw_columns(a, scratch.factor, scratch.a_noise, 0, a.shape[1])


@in_place_kernel
def _draw_b(chains: GibbsChains, scratch: _SweepScratch, rng: np.random.Generator) -> None:
    """The columns of B are independent given A, with precisions βgⱼ(AᵀA + I on concepts) + I/σ²."""
    a, b = chains.a, chains.b
    gram = scratch.gram
    hidden, inputs, _ = b.shape
    tacit = hidden - len(chains.concept_target)
    row_products(gram, a, a, symmetric=True)
    row_products(b, a, chains.output_target_transposed, symmetric=False)
    for i in range(tacit, hidden):
        put(gram, i, i, get(gram, i, i) + spread(1.0))
        for j in range(inputs):
            put(b, i, j, get(b, i, j) + get(chains.concept_target, i - tacit, j))
    for i in range(hidden):
        for j in range(inputs):
            put(b, i, j, get(b, i, j) * get(scratch.tempered_weights, 0, j))
    fill_normal(scratch.b_noise, rng)
    for j in range(0, inputs, chains.columns_alike):
        factorise(scratch.factor, gram, scratch.tempered_weights, j, chains.prior_precision)
        draw_columns(b, scratch.factor, scratch.b_noise, j, j + chains.columns_alike)


@in_place_kernel
def _record_energy(chains: GibbsChains, energies: Floats, sweep: int) -> None:
    """Compute U from the residuals themselves, since an expanded square would cancel at large β."""
    a, b = chains.a, chains.b
    tacit = len(b) - len(chains.concept_target)
    total = spread(0.0)
    for j in range(b.shape[1]):
        squares = spread(0.0)
        for m in range(a.shape[1]):
            residual = get(chains.output_target_transposed, j, m)
            for i in range(len(b)):
                residual -= get(a, i, m) * get(b, i, j)
            squares += residual * residual
        for i in range(tacit, len(b)):
            residual = get(chains.concept_target, i - tacit, j) - get(b, i, j)
            squares += residual * residual
        total += get(chains.column_weights, 0, j) * squares
    put(energies, 0, sweep, spread(0.5) * total)
