"""Dense linear algebra on eight matrices at once. Each array has the lanes as its last axis."""

import numpy as np

from learnbounds.samplers.compiled import inner_kernel
from learnbounds.samplers.lanes import LANES, get, put, spread, sqrt
from learnbounds.support.arrays import Floats

# For inner kernels that allocate nothing. Counting the references to their arrays would take
# longer than a small sweep does, so Numba's runtime is turned off.
in_place_kernel = inner_kernel(_nrt=False)


@in_place_kernel
def fill_normal(out: Floats, rng: np.random.Generator) -> None:
    """Fill `out` with standard normal draws."""
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            for lane in range(LANES):
                out[row, column, lane] = rng.standard_normal()


@in_place_kernel
def row_products(out: Floats, left: Floats, right: Floats, symmetric: bool) -> None:
    """out = left·rightᵀ. If that is symmetric, only its lower triangle is sure to be written."""
    last_row = left.shape[0] - 1
    last_column = right.shape[0] - 1
    # Blocks of 2×2 halve the loads and keep four sums in flight. An odd last row is done twice.
    for top in range(0, last_row + 1, 2):
        bottom = min(top + 1, last_row)
        last_needed = top if symmetric else last_column
        for first in range(0, last_needed + 1, 2):
            second = min(first + 1, last_column)
            top_first = top_second = bottom_first = bottom_second = spread(0.0)
            for k in range(left.shape[1]):
                upper, lower = get(left, top, k), get(left, bottom, k)
                one, other = get(right, first, k), get(right, second, k)
                top_first += upper * one
                top_second += upper * other
                bottom_first += lower * one
                bottom_second += lower * other
            put(out, top, first, top_first)
            put(out, top, second, top_second)
            put(out, bottom, first, bottom_first)
            put(out, bottom, second, bottom_second)


@in_place_kernel
def factorise(factor: Floats, gram: Floats, scales: Floats, column: int, ridge: float) -> None:
    """Write the Cholesky factor L of scales[0, column]·gram + ridge·I into `factor`.

    Its diagonal holds the reciprocals of L's, so that solving with it needs no division.
    """
    size = gram.shape[0]
    scale = get(scales, 0, column)
    for j in range(size):
        pivot = scale * get(gram, j, j) + spread(ridge)
        for k in range(j):
            pivot -= get(factor, j, k) * get(factor, j, k)
        reciprocal = spread(1.0) / sqrt(pivot)
        put(factor, j, j, reciprocal)
        for i in range(j + 1, size):
            entry = scale * get(gram, i, j)
            for k in range(j):
                entry -= get(factor, i, k) * get(factor, j, k)
            put(factor, i, j, entry * reciprocal)


@in_place_kernel
def draw_columns(out: Floats, factor: Floats, noise: Floats, start: int, stop: int) -> None:
    """Replace each column h of `out` by a draw from N(Λ⁻¹h, Λ⁻¹), where Λ = LLᵀ.

    The draw is L⁻ᵀ(L⁻¹h + noise), for the columns from `start` up to `stop`.
    """
    size = factor.shape[0]
    # Forward substitution gives L⁻¹h.
    for i in range(size):
        for j in range(start, stop):
            entry = get(out, i, j)
            for k in range(i):
                entry -= get(factor, i, k) * get(out, k, j)
            put(out, i, j, entry * get(factor, i, i))
    # Back substitution adds the noise and applies L⁻ᵀ.
    for i in range(size - 1, -1, -1):
        for j in range(start, stop):
            entry = get(out, i, j) + get(noise, i, j)
            for k in range(size - 1, i, -1):
                entry -= get(factor, k, i) * get(out, k, j)
            put(out, i, j, entry * get(factor, i, i))
