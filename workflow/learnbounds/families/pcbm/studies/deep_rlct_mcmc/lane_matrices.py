"""The matrix operations of the deep sampler, on `LANES` matrices at once.

Unlike those in `samplers.matrices`, most of them allocate their result.
"""

from typing import Any

import numpy as np

from learnbounds.samplers.compiled import inner_kernel
from learnbounds.samplers.lanes import LANES, get, put, spread, sqrt
from learnbounds.samplers.matrices import in_place_kernel, row_products
from learnbounds.support.arrays import Floats

# Two rows count as orthogonal at this cosine, which is then the relative error of a draw's law.
_ORTHOGONAL_COSINE = 1e-7
# Jacobi's method stops after this many passes over the pairs of rows, in any case.
_MAX_PASSES = 40
# Adding this gives a sign to a number that is exactly 0. Its square does not underflow.
_NUDGE = 1e-150


@inner_kernel()
def filled(rows: int, columns: int, value: float) -> Floats:
    out = np.empty((rows, columns, LANES))
    for i in range(rows):
        for j in range(columns):
            put(out, i, j, spread(value))
    return out


@inner_kernel()
def scaled_identity(rows: int, columns: int, scale: float) -> Floats:
    """A matrix, square or not, with `scale` on its diagonal and 0 elsewhere."""
    out = filled(rows, columns, 0.0)
    for i in range(min(rows, columns)):
        put(out, i, i, spread(scale))
    return out


@inner_kernel()
def transposed(matrix: Floats) -> Floats:
    out = np.empty((matrix.shape[1], matrix.shape[0], LANES))
    transpose_into(out, matrix)
    return out


@in_place_kernel
def transpose_into(out: Floats, matrix: Floats) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            put(out, i, j, get(matrix, j, i))


@inner_kernel()
def times_transpose(left: Floats, right: Floats) -> Floats:
    """left·rightᵀ."""
    out = np.empty((len(left), len(right), LANES))
    row_products(out, left, right, symmetric=False)
    return out


@inner_kernel()
def sandwich(left: Floats, middle: Floats, right: Floats) -> Floats:
    """left·middle·rightᵀ."""
    return times_transpose(left, times_transpose(right, middle))


@in_place_kernel
def add_multiple(out: Floats, factor: float, matrix: Floats) -> None:
    """out += factor·matrix."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            put(out, i, j, get(out, i, j) + spread(factor) * get(matrix, i, j))


@in_place_kernel
def squared_norm(matrix: Floats) -> Any:
    total = spread(0.0)
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            total += get(matrix, i, j) * get(matrix, i, j)
    return total


@inner_kernel()
def orthogonalise_rows(matrix: Floats, partner: Floats, prior_precision: float) -> Floats:
    """Rotate the rows of `matrix` until they are orthogonal, and return the rotation.

    This is the one-sided Jacobi method, which keeps small singular values that a Gram matrix would
    lose at large t. A row whose squared norm times ‖partner‖² is far below the prior's precision
    hardly matters, so it may stay oblique.
    """
    size = len(matrix)
    basis = scaled_identity(size, size, 1.0)
    negligible = spread(prior_precision) / squared_norm(partner)
    excess = np.empty((1, 1, LANES))
    for _ in range(_MAX_PASSES):
        rotated = False
        for i in range(size):
            for j in range(i + 1, size):
                square_i = square_j = dot = spread(0.0)
                for k in range(matrix.shape[1]):
                    x, y = get(matrix, i, k), get(matrix, j, k)
                    square_i += x * x
                    square_j += y * y
                    dot += x * y
                allowed = (
                    spread(_ORTHOGONAL_COSINE**2)
                    * (square_i + negligible)
                    * (square_j + negligible)
                )
                put(excess, 0, 0, dot * dot - allowed)
                if not _any_positive(excess):
                    continue
                rotated = True
                # Lanes cannot branch, so the sign of the gap is computed as gap/|gap|.
                gap = spread(0.5) * (square_j - square_i) + spread(_NUDGE)
                signed_root = sqrt(gap * gap + dot * dot) * (gap / sqrt(gap * gap))
                tangent = dot / (gap + signed_root)
                cosine = spread(1.0) / sqrt(tangent * tangent + spread(1.0))
                sine = tangent * cosine
                _rotate_rows(matrix, i, j, cosine, sine)
                _rotate_rows(basis, i, j, cosine, sine)
        if not rotated:
            break
    return basis


@in_place_kernel
def _rotate_rows(matrix: Floats, i: int, j: int, cosine: Any, sine: Any) -> None:
    for k in range(matrix.shape[1]):
        x, y = get(matrix, i, k), get(matrix, j, k)
        put(matrix, i, k, cosine * x - sine * y)
        put(matrix, j, k, sine * x + cosine * y)


@in_place_kernel
def _any_positive(entry: Floats) -> bool:
    """Whether any lane is above 0. It has no early exit, so that it can be one vector test."""
    found = False
    for lane in range(LANES):
        found |= entry[0, 0, lane] > 0
    return found
