"""Changes of basis in the hidden layer, B → GB and A → AG⁻¹, which leave AB as it is.

A Gibbs sweep travels along these directions in steps of order 1/√t, which at t = 10⁸ is not at
all, and it cannot turn round a concept that it has learnt with the wrong sign. These moves can.
Each samples the density along the move times the move's Jacobian, so it keeps the target.

`a` is Aᵀ, so that row i of `a` and of `b` belongs to hidden unit i. With AB fixed, what is left of
the log density is the prior of A and, for each entry of B, pull·b − precision·b²/2.
"""

import math
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.lanes import LANES, get, put, spread, sqrt
from learnbounds.samplers.matrices import fill_normal, inner_kernel
from learnbounds.support.arrays import Floats


class Mirror(NamedTuple):
    """Room for one reflection, each part a single row."""

    direction: Floats  # v
    a_image: Floats  # A₂v
    b_image: Floats  # vᵀB₂
    strength: Floats  # 2 in the lanes that reflect, 0 in the others


@inner_kernel
def shear_units(
    a: Floats, b: Floats, precision: Floats, pull: Floats, ridge: float, noise: Floats
) -> None:
    """For each pair of units, draw the c of bᵢ += c·bₖ, aₖ −= c·aᵢ from its normal law."""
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
            curvature, slope = spread(ridge) * outgoing, spread(ridge) * overlap
            for j in range(b.shape[1]):
                curvature += get(precision, i, j) * get(b, k, j) * get(b, k, j)
                slope += (get(pull, i, j) - get(precision, i, j) * get(b, i, j)) * get(b, k, j)
            shear = (slope + sqrt(curvature) * get(noise, i, k)) / curvature
            for j in range(b.shape[1]):
                put(b, i, j, get(b, i, j) + shear * get(b, k, j))
            for j in range(a.shape[1]):
                put(a, k, j, get(a, k, j) - shear * get(a, i, j))


@inner_kernel
def rescale_units(
    a: Floats,
    b: Floats,
    precision: Floats,
    pull: Floats,
    ridge: float,
    tacit: int,
    rng: np.random.Generator,
) -> None:
    """For each unit, a Metropolis step in the s of bᵢ *= s, aᵢ /= s.

    The log density of log |s| is (N − M)·log |s| + slope·s − (incoming·s² + outgoing/s²)/2.
    """
    surplus = b.shape[1] - a.shape[1]
    for i in range(len(b)):
        for lane in range(LANES):
            incoming = outgoing = slope = 0.0
            for j in range(b.shape[1]):
                incoming += precision[i, j, lane] * b[i, j, lane] * b[i, j, lane]
                slope += pull[i, j, lane] * b[i, j, lane]
            for j in range(a.shape[1]):
                outgoing += ridge * a[i, j, lane] * a[i, j, lane]
            normal = rng.standard_normal()
            if i < tacit:
                # A random walk. The curvature at the mode, which sets the step, is the same from
                # every s, and 2.4 standard deviations is the best step for a normal density.
                curvature = 2 * math.sqrt(surplus * surplus + 4 * incoming * outgoing)
                step = 2.4 * normal / math.sqrt(1 + curvature)
                scale = math.exp(step)
                gain = surplus * step - incoming * (scale * scale - 1) / 2
            else:
                # A concept's labels all but fix s, so propose from the factor that is normal in s.
                scale = (slope + math.sqrt(incoming) * normal) / incoming
                gain = (surplus - 1) * math.log(abs(scale))
            if rng.random() < math.exp(gain - outgoing * (1 / (scale * scale) - 1) / 2):
                for j in range(b.shape[1]):
                    b[i, j, lane] *= scale
                for j in range(a.shape[1]):
                    a[i, j, lane] /= scale


@inner_kernel
def reflect_concepts(
    a: Floats, b: Floats, pull: Floats, tacit: int, mirror: Mirror, rng: np.random.Generator
) -> None:
    """A Metropolis step that reflects the concept units along a direction v where A₂ is large.

    With a wide prior, B₂ can shrink through 0 along some v while A₂ grows to make up for it, and
    no move of one unit leads back. Here v = A₂ᵀA₂A₂ᵀu for a random u. The reflected state gives
    −v, so the proposal is its own inverse.
    """
    direction, a_image, b_image, strength = mirror
    fill_normal(a_image, rng)
    for _ in range(2):
        for i in range(tacit, len(a)):
            entry = spread(0.0)
            for j in range(a.shape[1]):
                entry += get(a, i, j) * get(a_image, 0, j)
            put(direction, 0, i, entry)
        _combine_rows(a_image, direction, a, tacit)
    _combine_rows(b_image, direction, b, tacit)
    # Norms are kept, so only the pull can tell the two states apart.
    length = agreement = spread(0.0)
    for i in range(tacit, len(b)):
        length += get(direction, 0, i) * get(direction, 0, i)
        for j in range(b.shape[1]):
            agreement += get(direction, 0, i) * get(pull, i, j) * get(b_image, 0, j)
    put(strength, 0, 0, spread(-2.0) * agreement / length)
    for lane in range(LANES):
        accepted = rng.random() < math.exp(strength[0, 0, lane])
        strength[0, 0, lane] = 2.0 if accepted else 0.0
    for i in range(tacit, len(b)):
        share = get(strength, 0, 0) * get(direction, 0, i) / length
        for j in range(a.shape[1]):
            put(a, i, j, get(a, i, j) - share * get(a_image, 0, j))
        for j in range(b.shape[1]):
            put(b, i, j, get(b, i, j) - share * get(b_image, 0, j))


@inner_kernel
def _combine_rows(out: Floats, amounts: Floats, matrix: Floats, first_row: int) -> None:
    for j in range(matrix.shape[1]):
        entry = spread(0.0)
        for i in range(first_row, len(matrix)):
            entry += get(amounts, 0, i) * get(matrix, i, j)
        put(out, 0, j, entry)
