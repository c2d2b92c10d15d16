"""Dense linear algebra on matrices whose entries are lanes."""

import numpy as np

from learnbounds.samplers.compiled import kernel
from learnbounds.samplers.lanes import LANES, get, put, spread, sqrt
from learnbounds.support.arrays import Floats

# For kernels that allocate nothing and that only other kernels call. Counting references to their
# arrays would take longer than a small sweep, and wrappers for Python would double compile time.
inner_kernel = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


@inner_kernel
def fill_normal(out: Floats, rng: np.random.Generator) -> None:
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            for lane in range(LANES):
                out[row, column, lane] = rng.standard_normal()


@inner_kernel
def row_products(out: Floats, left: Floats, right: Floats, symmetric: bool) -> None:
    """out = left·rightᵀ. If that is symmetric, only its lower triangle is sure to be written."""
    last_row, last_column = left.shape[0] - 1, right.shape[0] - 1
    # Blocks of 2×2 halve the loads and keep four sums in flight. An odd last row is done twice.
    for top in range(0, last_row + 1, 2):
        bottom = min(top + 1, last_row)
        for first in range(0, (top if symmetric else last_column) + 1, 2):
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


@inner_kernel
def factorise(factor: Floats, gram: Floats, scales: Floats, column: int, ridge: float) -> None:
    """Cholesky's L of scales[0, column]·gram + ridge·I, with reciprocals on its diagonal."""
    size, scale = gram.shape[0], get(scales, 0, column)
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


@inner_kernel
def draw_columns(out: Floats, factor: Floats, noise: Floats, start: int, stop: int) -> None:
    """Replace each column h of `out` by a draw from N(Λ⁻¹h, Λ⁻¹), where Λ = LLᵀ.

    The draw is L⁻ᵀ(L⁻¹h + noise), for the columns from `start` up to `stop`.
    """
    size = factor.shape[0]
    for i in range(size):
        for j in range(start, stop):
            entry = get(out, i, j)
            for k in range(i):
                entry -= get(factor, i, k) * get(out, k, j)
            put(out, i, j, entry * get(factor, i, i))
    for i in range(size - 1, -1, -1):
        for j in range(start, stop):
            entry = get(out, i, j) + get(noise, i, j)
            for k in range(size - 1, i, -1):
                entry -= get(factor, k, i) * get(out, k, j)
            put(out, i, j, entry * get(factor, i, i))
