"""The default γ."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from learnbounds.measure.model import MODEL_ERRORS, as_matrix
from learnbounds.measure.network import Network
from learnbounds.support.arrays import Floats, Ints

# A draw of the localizing normal may change the outputs by this share of their variance.
_SHARE_OF_VARIANCE = 0.25
# Each draw has rows of its own, and fewer of them if that would be too many outputs to keep.
_DRAWS, _ROWS, _MOST_OUTPUTS = 8, 64, 2**19
# With many weights a draw is slow, and differs less from the next.
_MANY_WEIGHTS, _FEW_DRAWS = 1_000_000, 2
# The search starts here, and strides by this factor, so many times at most.
_FIRST_GUESS, _STRIDE, _MOST_STRIDES = 100.0, 10.0, 12
# Outputs count as constant if they differ by no more than this many rounding errors.
_ROUNDINGS = 10


def local_scale(network: Network) -> float:
    """The least γ at which a draw of the localizing normal leaves the outputs much as they are.

    All trainable weights are drawn, and the rows and draws are always the same. So the answer
    depends on the network and its inputs alone, and not on `only`, the labels or the seed.
    """
    from scipy.optimize import brentq

    model = network.model
    order = np.random.default_rng(0).permutation(network.n_rows)
    outputs_a_row = _outputs(network, order[:2]).shape[1]
    count = min(_ROWS, math.ceil(_MOST_OUTPUTS / outputs_a_row), network.n_rows)
    draws = _FEW_DRAWS if model.n_trainable > _MANY_WEIGHTS else _DRAWS
    row_sets = np.resize(order, (draws, count))
    before = np.concatenate([_outputs(network, rows) for rows in row_sets])

    @cache
    def excess(log_gamma: float) -> float:
        """The log of the outputs' mean squared change over what is allowed."""
        sd = math.exp(-log_gamma / 2)
        try:
            after = [_outputs(network, rows, sd, seed) for seed, rows in enumerate(row_sets)]
            ratio = _relative_change(before, np.concatenate(after), model.eps) / _SHARE_OF_VARIANCE
        except MODEL_ERRORS:
            ratio = math.inf
        # The root finder needs finite values.
        return math.log(np.clip(np.nan_to_num(ratio, nan=math.inf), 1e-3, 1e3))

    here = math.log(_FIRST_GUESS)
    stride = math.copysign(math.log(_STRIDE), excess(here))
    for _ in range(_MOST_STRIDES):
        if excess(here) * excess(here + stride) <= 0:
            return math.exp(brentq(excess, here, here + stride, xtol=0.02))
        here += stride
    # No noise changes the outputs that much, or all noise does.
    return 1.0


def _outputs(network: Network, rows: Ints, sd: float = 0, seed: int = 0) -> Floats:
    model, parts = network.model, []
    for part in np.array_split(rows, math.ceil(len(rows) / network.pass_rows)):
        inputs = network.inputs(part)
        noise: Callable[..., Any] = partial(np.random.default_rng(seed).normal, 0, sd)
        outputs = model.noisy_outputs(inputs, noise) if sd else model.outputs(inputs)
        parts.append(as_matrix(model, outputs, len(part)))
    return np.concatenate(parts)


def _relative_change(before: Floats, after: Floats, eps: float) -> float:
    """The squared change over the variance, without outputs that stay, as masked logits do."""
    moved = np.isfinite(before) & (after != before)
    if not moved.any():
        return 0.0
    values = np.ma.masked_array(before, ~moved)
    variance, square = (values.anom(0) ** 2).mean(), (values**2).mean()
    if variance <= (_ROUNDINGS * eps) ** 2 * square:
        variance = square or 1
    return float(np.mean((after - before)[moved] ** 2) / variance)


def own_scale(tensors: Iterator[Floats]) -> float:
    """The γ at which the localizing normal moves a matrix about as far as its own norm.

    That is (rows + columns)/(largest singular value)², as a geometric mean over the weights in
    matrices. Vectors count only if there is no matrix, and a norm of 1 stands in if all are 0.
    """
    ranked = []
    for tensor in tensors:
        # A convolution has its outputs first in PyTorch and last in JAX.
        shape = tensor.shape or (1,)
        side = max(shape[0], shape[-1], key=lambda size: min(size, tensor.size / size))
        matrix = tensor.reshape(side, -1) if side == shape[0] else tensor.reshape(-1, side)
        squared = _squared_norm(matrix)
        rank = (squared > 0, min(matrix.shape) > 1)
        ranked.append((rank, math.log(sum(matrix.shape) / (squared or 1)), tensor.size))
    best = max(rank for rank, _, _ in ranked)
    logs, sizes = zip(*(rest for rank, *rest in ranked if rank == best), strict=True)
    return math.exp(np.average(logs, weights=sizes))


def _squared_norm(matrix: Floats) -> float:
    """The square of the largest singular value, by power iteration."""
    vector, squared = np.random.default_rng(0).normal(size=matrix.shape[1:2]), 0.0
    for _ in range(20):
        vector = matrix.T @ (matrix @ (vector / (np.linalg.norm(vector) or 1)))
        squared = float(np.linalg.norm(vector))
    return squared
