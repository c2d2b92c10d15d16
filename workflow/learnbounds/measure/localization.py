"""Chooses the default localization γ. The *localizing normal* has the variance 1/γ."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from learnbounds.measure.model import MODEL_ERRORS, as_matrix
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.trees import Tree, main_output
from learnbounds.measure.weight_norms import localization_from_norms
from learnbounds.support.arrays import Floats, Ints

# A draw of the localizing normal may change the outputs by this share of their variance, so that
# the chains stay among networks that compute much the same function.
_SHARE_OF_VARIANCE = 0.25
# The change is averaged over this many draws.
_DRAWS = 8
# With more weights than this, a draw is slow and differs less from the next.
_MANY_WEIGHTS = 1_000_000
# Such a network gets only this many draws.
_DRAWS_FOR_MANY_WEIGHTS = 2
# Each draw is tried on this many rows of its own.
_ROWS_PER_DRAW = 64
# It gets fewer rows if they would have more outputs than this, since those are kept in memory.
_MAX_OUTPUTS = 2**19
# The search for a bracket around γ starts here, and moves a decade at a time.
_FIRST_GUESS = 100.0
# It gives up after this many decades. Then no noise changes the outputs enough, or all noise does.
_MAX_DECADES = 12
# The root is found to within this much in log γ, since γ is rounded to two digits anyway.
_LOG_TOLERANCE = 0.02
# The change over what is allowed is kept in this range, since the root finder needs finite values.
_RATIO_RANGE = (1e-3, 1e3)
# Outputs count as constant if they differ by no more than this many rounding errors.
_ROUNDING_ERRORS = 10


def default_localization(network: NetworkLoss, for_limit: bool) -> float:
    """Return the default γ, rounded to two digits."""
    if for_limit:
        # The limit does not depend on γ, and a weak one reaches it sooner.
        localization = localization_from_norms(network.model.centre()) / 2
    else:
        localization = localization_from_outputs(network)
    return float(f"{localization:.2g}")


def localization_from_outputs(network: NetworkLoss) -> float:
    """Return the least γ at which a draw of the localizing normal leaves the outputs much the same.

    All trainable weights are drawn, and the rows and draws are always the same. So the answer
    depends on the network and its inputs alone, and not on `only`, the labels or the seed.
    """
    from scipy.optimize import brentq

    row_sets = _rows_for_each_draw(network)
    before = np.concatenate([_outputs(network, rows) for rows in row_sets])

    @cache
    def excess(log_gamma: float) -> float:
        """Return the log of the outputs' mean squared change divided by what is allowed."""
        sd = math.exp(-log_gamma / 2)
        try:
            after = [_outputs(network, rows, sd, seed) for seed, rows in enumerate(row_sets)]
            change = _relative_change(before, np.concatenate(after), network.model.eps)
        except MODEL_ERRORS:
            change = math.inf
        ratio = np.nan_to_num(change / _SHARE_OF_VARIANCE, nan=math.inf)
        return math.log(np.clip(ratio, *_RATIO_RANGE))

    log_gamma = math.log(_FIRST_GUESS)
    stride = math.copysign(math.log(10), excess(log_gamma))
    for _ in range(_MAX_DECADES):
        if excess(log_gamma) * excess(log_gamma + stride) <= 0:
            return math.exp(brentq(excess, log_gamma, log_gamma + stride, xtol=_LOG_TOLERANCE))
        log_gamma += stride
    return 1.0


def _rows_for_each_draw(network: NetworkLoss) -> Ints:
    order = np.random.default_rng(0).permutation(network.n_rows)
    outputs_per_row = _outputs(network, order[:2]).size / 2
    rows = min(_ROWS_PER_DRAW, math.ceil(_MAX_OUTPUTS / outputs_per_row), network.n_rows)
    draws = _DRAWS_FOR_MANY_WEIGHTS if network.model.n_trainable > _MANY_WEIGHTS else _DRAWS
    return np.resize(order, (draws, rows))


def _outputs(network: NetworkLoss, rows: Ints, sd: float = 0, seed: int = 0) -> Floats:
    """Return the outputs on some rows, with the same normal noise on the weights in each pass."""
    model = network.model
    matrices = []
    for part in np.array_split(rows, math.ceil(len(rows) / network.pass_rows)):
        inputs = network.inputs(part)
        if sd:
            noise: Callable[..., Any] = partial(np.random.default_rng(seed).normal, 0, sd)
            outputs = model.noisy_outputs(inputs, noise)
        else:
            outputs = model.outputs(inputs)
        if network.has_token_outputs and main_output(outputs) is not None:
            matrices.append(_real_tokens(network, inputs, outputs))
        else:
            matrices.append(as_matrix(model, outputs, len(part)))
    return np.concatenate(matrices)


def _real_tokens(network: NetworkLoss, inputs: Tree, outputs: Tree) -> Floats:
    """Return the outputs with one row for each token, and none for padding."""
    by_token = main_output(outputs)
    if "attention_mask" in inputs:
        by_token = by_token[inputs["attention_mask"] != 0]
        return network.model.numpy(by_token).reshape(len(by_token), -1)
    return network.model.numpy(by_token).reshape(math.prod(by_token.shape[:2]), -1)


def _relative_change(before: Floats, after: Floats, eps: float) -> float:
    """Return the outputs' mean squared change divided by their variance over the rows.

    Outputs that do not change at all, such as masked logits, are left out.
    """
    changed = np.isfinite(before) & (after != before)
    if not changed.any():
        return 0.0
    values = np.ma.masked_array(before, ~changed)
    variance = (values.anom(axis=0) ** 2).mean()
    mean_square = (values**2).mean()
    if variance <= (_ROUNDING_ERRORS * eps) ** 2 * mean_square:
        # Constant outputs are measured against their own size, or against 1 if they are 0.
        variance = mean_square or 1
    return float(np.mean((after - before)[changed] ** 2) / variance)
