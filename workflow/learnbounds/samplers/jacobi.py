"""Eigenvectors by Jacobi's method, which rounds alike on every processor. LAPACK does not.

This matters because a Markov chain magnifies a change in the last digit of its data until it is
another chain.
"""

import math

import numpy as np

from learnbounds.samplers.compiled import Matrix, inner_kernel, kernel
from learnbounds.support.arrays import Floats

# For a larger matrix Jacobi's method would cost more than the sampling, so LAPACK is used.
MAX_PORTABLE_SIZE = 100


def symmetric_eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """Ascending eigenvalues of a positive semi-definite matrix, and eigenvectors as columns."""
    if len(matrix) > MAX_PORTABLE_SIZE:
        values, vectors = np.linalg.eigh(matrix)
        return values, vectors * np.where(vectors[0] < 0, -1, 1)
    diagonalised = matrix.copy()
    eigenvector_rows = np.eye(len(matrix))
    negligible = np.finfo(np.float64).eps * matrix.diagonal().max()
    _rotate_to_diagonal(diagonalised, eigenvector_rows, negligible)
    order = diagonalised.diagonal().argsort(kind="stable")
    return diagonalised.diagonal()[order], eigenvector_rows[order].T


@kernel()
def _rotate_to_diagonal(matrix: Matrix, eigenvector_rows: Matrix, negligible: float) -> None:
    """Rotate pairs of coordinates until no entry off the diagonal is larger than `negligible`."""
    rotated = True
    while rotated:
        rotated = False
        for i in range(len(matrix)):
            for j in range(i):
                if abs(matrix[i, j]) > negligible:
                    _rotate_pair(matrix, eigenvector_rows, i, j)
                    rotated = True


@inner_kernel(inline="always")
def _rotate_pair(matrix: Floats, eigenvector_rows: Floats, i: int, j: int) -> None:
    """Apply the rotation of coordinates i and j that makes matrix[i, j] zero."""
    off_diagonal = matrix[i, j]
    diagonal_i = matrix[i, i]
    diagonal_j = matrix[j, j]
    ratio = (diagonal_j - diagonal_i) / (2 * off_diagonal)
    tangent = math.copysign(1.0, ratio) / (abs(ratio) + math.sqrt(ratio * ratio + 1))
    cosine = 1 / math.sqrt(tangent * tangent + 1)
    sine = tangent * cosine
    for k in range(len(matrix)):
        x, y = matrix[i, k], matrix[j, k]
        matrix[i, k] = cosine * x - sine * y
        matrix[j, k] = sine * x + cosine * y
        x, y = eigenvector_rows[i, k], eigenvector_rows[j, k]
        eigenvector_rows[i, k] = cosine * x - sine * y
        eigenvector_rows[j, k] = sine * x + cosine * y
    matrix[i, i] = diagonal_i - tangent * off_diagonal
    matrix[j, j] = diagonal_j + tangent * off_diagonal
    matrix[i, j] = 0
    matrix[j, i] = 0
    # The matrix is symmetric, so its two columns are copies of the rotated rows.
    for k in range(len(matrix)):
        matrix[k, i] = matrix[i, k]
        matrix[k, j] = matrix[j, k]
