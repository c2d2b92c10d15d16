"""Changes of basis in the hidden layer, B → GB and A → AG⁻¹, which leave AB as it is.

A Gibbs sweep travels along these directions in steps of order 1/√t, which at t = 10⁸ is not at
all, and it cannot turn round a concept that it has learnt with the wrong sign. These moves can.
Each samples the density along the move times the move's Jacobian, so it keeps the target.

`a` is Aᵀ, so that row i of `a` and of `b` belongs to hidden unit i. With AB fixed, what is left of
the log density is the prior of A and, for each entry b of B, linear·b − precision·b²/2. The arrays
`linear` and `precision` hold those coefficients.
"""

import math
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.compiled import Array3D
from learnbounds.samplers.lanes import LANES, get, put, spread, sqrt
from learnbounds.samplers.matrices import fill_normal, in_place_kernel
from learnbounds.support.arrays import Floats

# The best step of a random walk on a normal density, in standard deviations.
_BEST_STEP = 2.4
# The steps of the power method that turn a random direction towards those where A₂ is large.
_POWER_STEPS = 2


class ReflectionScratch(NamedTuple):
    """Working space for one reflection along a direction v. Each array has a single row."""

    direction: Array3D  # v
    a_image: Array3D  # A₂v
    b_image: Array3D  # vᵀB₂
    factor: Array3D  # 2 in the lanes that reflect, and 0 in the others


@in_place_kernel
def shear_units(
    a: Floats, b: Floats, precision: Floats, linear: Floats, prior_precision: float, noise: Floats
) -> None:
    """For each pair of units, set bᵢ += c·bₖ and aₖ −= c·aᵢ, with c drawn from its normal law."""
    for i in range(len(b)):
        # Shears from unit i leave its own outgoing weights alone.
        outgoing = spread(0.0)
        for j in range(a.shape[1]):
            outgoing += get(a, i, j) * get(a, i, j)
        for k in range(len(b)):
            if k == i:
                continue
            overlap = spread(0.0)
            for j in range(a.shape[1]):
                overlap += get(a, i, j) * get(a, k, j)
            # The log density of c is slope·c − curvature·c²/2.
            curvature = spread(prior_precision) * outgoing
            slope = spread(prior_precision) * overlap
            for j in range(b.shape[1]):
                curvature += get(precision, i, j) * get(b, k, j) * get(b, k, j)
                slope += (get(linear, i, j) - get(precision, i, j) * get(b, i, j)) * get(b, k, j)
            shear = (slope + sqrt(curvature) * get(noise, i, k)) / curvature
            for j in range(b.shape[1]):
                put(b, i, j, get(b, i, j) + shear * get(b, k, j))
            for j in range(a.shape[1]):
                put(a, k, j, get(a, k, j) - shear * get(a, i, j))


@in_place_kernel
def rescale_units(
    a: Floats,
    b: Floats,
    precision: Floats,
    linear: Floats,
    prior_precision: float,
    tacit: int,
    rng: np.random.Generator,
) -> None:
    """For each unit, set bᵢ *= s and aᵢ /= s, with s chosen by a Metropolis step.

    The log density of log |s| is (N − M)·log |s| + slope·s − (incoming·s² + outgoing/s²)/2.
    """
    extra_inputs = b.shape[1] - a.shape[1]
    for i in range(len(b)):
        for lane in range(LANES):
            incoming = outgoing = slope = 0.0
            for j in range(b.shape[1]):
                incoming += precision[i, j, lane] * b[i, j, lane] * b[i, j, lane]
                slope += linear[i, j, lane] * b[i, j, lane]
            for j in range(a.shape[1]):
                outgoing += prior_precision * a[i, j, lane] * a[i, j, lane]
            normal = rng.standard_normal()
            if i < tacit:
                # A random walk in log s. Its step is set by the curvature at the mode, which is the
                # same from every s, so the proposal is symmetric.
                curvature = 2 * math.sqrt(extra_inputs * extra_inputs + 4 * incoming * outgoing)
                step = _BEST_STEP * normal / math.sqrt(1 + curvature)
                scale = math.exp(step)
                log_ratio = extra_inputs * step - incoming * (scale * scale - 1) / 2
            else:
                # A concept's labels all but fix s, so propose from the factor that is normal in s.
                scale = (slope + math.sqrt(incoming) * normal) / incoming
                log_ratio = (extra_inputs - 1) * math.log(abs(scale))
            log_ratio -= outgoing * (1 / (scale * scale) - 1) / 2
            if rng.random() < math.exp(log_ratio):
                for j in range(b.shape[1]):
                    b[i, j, lane] *= scale
                for j in range(a.shape[1]):
                    a[i, j, lane] /= scale


@in_place_kernel
def reflect_concepts(
    a: Floats,
    b: Floats,
    linear: Floats,
    tacit: int,
    scratch: ReflectionScratch,
    rng: np.random.Generator,
) -> None:
    """A Metropolis step that reflects the concept units along a direction v where A₂ is large.

    With a wide prior, B₂ can shrink through 0 along some v while A₂ grows to make up for it, and
    no move of one unit leads back. Here v = A₂ᵀA₂A₂ᵀu for a random u. The reflected state gives
    −v, so the proposal is its own inverse.
    """
    direction, a_image, b_image, factor = scratch
    fill_normal(a_image, rng)
    for _ in range(_POWER_STEPS):
        for i in range(tacit, len(a)):
            entry = spread(0.0)
            for j in range(a.shape[1]):
                entry += get(a, i, j) * get(a_image, 0, j)
            put(direction, 0, i, entry)
        _combine_rows(a_image, direction, a, tacit)
    _combine_rows(b_image, direction, b, tacit)

    # A reflection keeps the norms, so only the linear term can tell the two states apart.
    squared_length = agreement = spread(0.0)
    for i in range(tacit, len(b)):
        squared_length += get(direction, 0, i) * get(direction, 0, i)
        for j in range(b.shape[1]):
            agreement += get(direction, 0, i) * get(linear, i, j) * get(b_image, 0, j)
    # `factor` first holds the log of the Metropolis ratio, so that each lane can be read.
    put(factor, 0, 0, spread(-2.0) * agreement / squared_length)
    for lane in range(LANES):
        accepted = rng.random() < math.exp(factor[0, 0, lane])
        factor[0, 0, lane] = 2.0 if accepted else 0.0

    for i in range(tacit, len(b)):
        share = get(factor, 0, 0) * get(direction, 0, i) / squared_length
        for j in range(a.shape[1]):
            put(a, i, j, get(a, i, j) - share * get(a_image, 0, j))
        for j in range(b.shape[1]):
            put(b, i, j, get(b, i, j) - share * get(b_image, 0, j))


@in_place_kernel
def _combine_rows(out: Floats, amounts: Floats, matrix: Floats, first_row: int) -> None:
    """Set `out` to Σᵢ amounts[i]·matrix[i], over the rows from `first_row` on."""
    for j in range(matrix.shape[1]):
        entry = spread(0.0)
        for i in range(first_row, len(matrix)):
            entry += get(amounts, 0, i) * get(matrix, i, j)
        put(out, 0, j, entry)
