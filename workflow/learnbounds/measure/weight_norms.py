"""The localization γ that matches the size of the weights themselves."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from learnbounds.support.arrays import Floats

# A matrix's norm is found by this many power iterations, since a rough value is enough.
_POWER_ITERATIONS = 20


class _TensorScale(NamedTuple):
    log_localization: float
    size: int
    is_nonzero: bool
    is_matrix: bool


def localization_from_norms(tensors: Iterable[Floats]) -> float:
    """Return the γ at which the localizing normal moves a matrix about as far as its own norm.

    That is (rows + columns)/(largest singular value)², as a geometric mean over the weights in
    matrices. Vectors count only if there is no matrix, and a norm of 1 stands in if all are 0.
    """
    scales = [_scale_of(tensor) for tensor in tensors]
    scales = [scale for scale in scales if scale.is_nonzero] or scales
    scales = [scale for scale in scales if scale.is_matrix] or scales
    logs = [scale.log_localization for scale in scales]
    return math.exp(np.average(logs, weights=[scale.size for scale in scales]))


def _scale_of(tensor: Floats) -> _TensorScale:
    matrix = _as_squarest_matrix(tensor)
    squared_norm = _squared_norm(matrix)
    return _TensorScale(
        log_localization=math.log(sum(matrix.shape) / (squared_norm or 1)),
        size=tensor.size,
        is_nonzero=squared_norm > 0,
        is_matrix=min(matrix.shape) > 1,
    )


def _as_squarest_matrix(tensor: Floats) -> Floats:
    """Split off the first axis or the last: a convolution's outputs, in PyTorch or in JAX."""
    shape = tensor.shape or (1,)
    side = max(shape[0], shape[-1], key=lambda length: min(length, tensor.size / length))
    return tensor.reshape(side, -1) if side == shape[0] else tensor.reshape(-1, side)


def _squared_norm(matrix: Floats) -> float:
    """Return the square of the largest singular value, by power iteration."""
    vector = np.random.default_rng(0).normal(size=(matrix.shape[1],))
    for _ in range(_POWER_ITERATIONS):
        vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
    return float(np.linalg.norm(vector))
