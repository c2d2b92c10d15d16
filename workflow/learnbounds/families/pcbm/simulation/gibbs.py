"""The block Gibbs sampler behind both sampled studies.

Stack W = [AB; B₂]. The density is exp(−β·U) times a normal prior on every weight, with the energy

    U = ½ Σⱼ gⱼ‖Wⱼ − Tⱼ‖²

over the columns j. With T the truth and every gⱼ = 1, U is K/2. With T the least-squares fit and
gⱼ the eigenvalues of XᵀX, it is a data set's negative log-likelihood, up to a constant. A given B
and B given A are both normal, and a sweep draws one and then the other.
"""

from typing import NamedTuple

import numpy as np

from learnbounds.families.pcbm.simulation.basis_moves import (
    Mirror,
    reflect_concepts,
    rescale_units,
    shear_units,
)
from learnbounds.samplers.compiled import kernel
from learnbounds.samplers.lanes import LANES, get, lane_array, put, spread
from learnbounds.samplers.matrices import (
    draw_columns,
    factorise,
    fill_normal,
    inner_kernel,
    row_products,
)
from learnbounds.support.arrays import Floats


class GibbsChains(NamedTuple):
    """`LANES` chains, each with a target of its own. Every array has the lanes as its last axis."""

    a: Floats  # Aᵀ, H×M
    b: Floats  # H×N, the tacit units first
    output_target: Floats  # M×N
    output_target_t: Floats  # its transpose
    concept_target: Floats  # H₂×N
    weights: Floats  # g, 1×N
    prior_precision: float
    # Columns of equal weight have equal precision, so one factorisation serves this many.
    columns_alike: int


class Run(NamedTuple):
    energies: Floats  # U after each sweep, (LANES, sweeps)
    a: Floats  # (LANES, snapshots, M, H)
    b: Floats  # (LANES, snapshots, H, N)


class _Scratch(NamedTuple):
    gram: Floats
    factor: Floats
    a_noise: Floats
    b_noise: Floats
    b_precision: Floats
    b_pull: Floats
    tempered_weights: Floats
    one: Floats
    mirror: Mirror


def start_chains(
    targets: Floats,
    weights: Floats,
    tacit_dim: int,
    concept_dim: int,
    prior_sd: float,
    rng: np.random.Generator,
) -> GibbsChains:
    """Chains drawn from the prior. `targets` is (LANES, M + H₂, N) and `weights` is (LANES, N)."""
    outputs, inputs = targets.shape[1] - concept_dim, targets.shape[2]
    hidden = tacit_dim + concept_dim
    return GibbsChains(
        a=_lanes_last(rng.normal(0, prior_sd, (LANES, hidden, outputs))),
        b=_lanes_last(rng.normal(0, prior_sd, (LANES, hidden, inputs))),
        output_target=_lanes_last(targets[:, :outputs]),
        output_target_t=_lanes_last(targets[:, :outputs].mT),
        concept_target=_lanes_last(targets[:, outputs:]),
        weights=_lanes_last(weights[:, None]),
        prior_precision=1 / prior_sd**2,
        columns_alike=inputs if (weights == weights[:, :1]).all() else 1,
    )


def advance(
    chains: GibbsChains,
    betas: Floats,
    basis_period: int,
    rng: np.random.Generator,
    snapshots: int = 0,
) -> Run:
    """Sweep once at each β, with a change of basis before every `basis_period`-th sweep.

    The chains move in place. The snapshots of their weights are evenly spaced.
    """
    (hidden, outputs), inputs = chains.a.shape[:2], chains.b.shape[1]
    scratch = _Scratch(
        gram=lane_array(hidden, hidden),
        factor=lane_array(hidden, hidden),
        a_noise=lane_array(hidden, outputs),
        b_noise=lane_array(hidden, inputs),
        b_precision=lane_array(hidden, inputs),
        b_pull=lane_array(hidden, inputs),
        tempered_weights=lane_array(1, inputs),
        one=np.ones((1, 1, LANES)),
        mirror=Mirror(*(lane_array(1, size) for size in (hidden, outputs, inputs, 1))),
    )
    energies = lane_array(1, len(betas))
    a, b = lane_array(snapshots * hidden, outputs), lane_array(snapshots * hidden, inputs)
    stride = len(betas) // snapshots if snapshots else 1
    _run(chains, scratch, np.array(betas, float), basis_period, rng, energies, stride, a, b)
    return Run(
        energies[0].T,
        a.reshape(snapshots, hidden, outputs, LANES).transpose(3, 0, 2, 1),
        b.reshape(snapshots, hidden, inputs, LANES).transpose(3, 0, 1, 2),
    )


def _lanes_last(matrices: Floats) -> Floats:
    array = lane_array(*matrices.shape[1:])
    array[...] = matrices.transpose(1, 2, 0)
    return array


@kernel(_nrt=False, no_cfunc_wrapper=True)
def _run(
    chains: GibbsChains,
    scratch: _Scratch,
    betas: Floats,
    basis_period: int,
    rng: np.random.Generator,
    energies: Floats,
    stride: int,
    a_snapshots: Floats,
    b_snapshots: Floats,
) -> None:
    a, b = chains.a, chains.b
    filled = 0
    for sweep in range(len(betas)):
        for j in range(b.shape[1]):
            put(scratch.tempered_weights, 0, j, spread(betas[sweep]) * get(chains.weights, 0, j))
        if sweep % basis_period == 0:
            _change_basis(chains, scratch, rng)
        _draw_a(chains, scratch, rng)
        _draw_b(chains, scratch, rng)
        _record_energy(chains, energies, sweep)
        if (sweep + 1) % stride == 0 and filled < len(a_snapshots):
            for i in range(len(a)):
                for j in range(a.shape[1]):
                    put(a_snapshots, filled + i, j, get(a, i, j))
                for j in range(b.shape[1]):
                    put(b_snapshots, filled + i, j, get(b, i, j))
            filled += len(a)


@inner_kernel
def _change_basis(chains: GibbsChains, scratch: _Scratch, rng: np.random.Generator) -> None:
    a, b, precision, pull = chains.a, chains.b, scratch.b_precision, scratch.b_pull
    tacit, ridge = len(b) - len(chains.concept_target), chains.prior_precision
    for j in range(b.shape[1]):
        weight = get(scratch.tempered_weights, 0, j)
        for i in range(tacit):
            put(precision, i, j, spread(ridge))
        for i in range(tacit, len(b)):
            put(precision, i, j, spread(ridge) + weight)
            put(pull, i, j, weight * get(chains.concept_target, i - tacit, j))
    if tacit < len(b):
        reflect_concepts(a, b, pull, tacit, scratch.mirror, rng)
    noise = scratch.gram
    fill_normal(noise, rng)
    shear_units(a, b, precision, pull, ridge, noise)
    rescale_units(a, b, precision, pull, ridge, tacit, rng)


@inner_kernel
def _draw_a(chains: GibbsChains, scratch: _Scratch, rng: np.random.Generator) -> None:
    """The rows of A are independent given B, each with precision B·diag(βg)·Bᵀ + I/σ²."""
    a, b, weighted = chains.a, chains.b, scratch.b_noise
    for i in range(b.shape[0]):
        for j in range(b.shape[1]):
            put(weighted, i, j, get(scratch.tempered_weights, 0, j) * get(b, i, j))
    row_products(scratch.gram, weighted, b, True)
    row_products(a, weighted, chains.output_target, False)
    factorise(scratch.factor, scratch.gram, scratch.one, 0, chains.prior_precision)
    fill_normal(scratch.a_noise, rng)
    draw_columns(a, scratch.factor, scratch.a_noise, 0, a.shape[1])


@inner_kernel
def _draw_b(chains: GibbsChains, scratch: _Scratch, rng: np.random.Generator) -> None:
    """The columns of B are independent given A, with precisions βgⱼ(AᵀA + I on concepts) + I/σ²."""
    a, b, gram = chains.a, chains.b, scratch.gram
    hidden, inputs = b.shape[0], b.shape[1]
    tacit = hidden - len(chains.concept_target)
    row_products(gram, a, a, True)
    row_products(b, a, chains.output_target_t, False)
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


@inner_kernel
def _record_energy(chains: GibbsChains, energies: Floats, sweep: int) -> None:
    """U from the residuals themselves: an expanded square would cancel at large β."""
    a, b = chains.a, chains.b
    tacit = len(b) - len(chains.concept_target)
    total = spread(0.0)
    for j in range(b.shape[1]):
        squares = spread(0.0)
        for m in range(a.shape[1]):
            residual = get(chains.output_target_t, j, m)
            for i in range(len(b)):
                residual -= get(a, i, m) * get(b, i, j)
            squares += residual * residual
        for i in range(tacit, len(b)):
            residual = get(chains.concept_target, i - tacit, j) - get(b, i, j)
            squares += residual * residual
        total += get(chains.weights, 0, j) * squares
    put(energies, 0, sweep, spread(0.5) * total)
