"""Eigenvectors that round alike on every processor, which LAPACK's do not.

A chain magnifies a change in the last digit of its data until it is another chain.
"""

import math

import numpy as np

from learnbounds.samplers.compiled import kernel
from learnbounds.support.arrays import Floats

# Past this, Jacobi's method would cost more than the sampling.
MAX_PORTABLE_SIZE = 100


def symmetric_eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Ascending eigenvalues of a positive semi-definite matrix, and eigenvectors as columns."""
    if len(matrix) > MAX_PORTABLE_SIZE:
        values, vectors = np.linalg.eigh(matrix)
        return values, vectors * np.where(vectors[0] < 0, -1, 1)
    diagonalised, rows = matrix.copy(), np.eye(len(matrix))
    _rotate_to_diagonal(diagonalised, rows, np.finfo(np.float64).eps * matrix.diagonal().max())
    order = diagonalised.diagonal().argsort(kind="stable")
    return diagonalised.diagonal()[order], rows[order].T


@kernel()
def _rotate_to_diagonal(matrix: Floats, rows: Floats, negligible: float) -> None:
    size, rotated = len(matrix), True
    while rotated:
        rotated = False
        for i in range(size):
            for j in range(i):
                coupling, first, second = matrix[i, j], matrix[i, i], matrix[j, j]
                if not abs(coupling) > negligible:
                    continue
                rotated = True
                ratio = (second - first) / (2 * coupling)
                tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
                cosine = 1 / math.sqrt(tangent * tangent + 1)
                sine = tangent * cosine
                for k in range(size):
                    x, y = matrix[i, k], matrix[j, k]
                    matrix[i, k], matrix[j, k] = cosine * x - sine * y, sine * x + cosine * y
                    x, y = rows[i, k], rows[j, k]
                    rows[i, k], rows[j, k] = cosine * x - sine * y, sine * x + cosine * y
                matrix[i, i], matrix[j, j] = first - tangent * coupling, second + tangent * coupling
                matrix[i, j] = matrix[j, i] = 0
                for k in range(size):
                    matrix[k, i], matrix[k, j] = matrix[i, k], matrix[j, k]
