"""Checks that the sampler's loss is the one that the user's code computes, with its true gradient.

Chains on another function, or that follow a false gradient, would pass all the sampler's checks.
"""

import math
from collections.abc import Sequence

import numpy as np

from learnbounds.measure.model import MODEL_ERRORS, listed
from learnbounds.measure.network import Network
from learnbounds.samplers.kinetic.kernel import Array
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

# Distances are in standard deviations of the localizing normal. The checks are made this far from
# w*, where a stale copy of a weight shows and no gradient vanishes by symmetry.
_AWAY = 0.1
# The slope must be right over one of these moves: rounding spoils short ones, and kinks long ones.
_MOVES = (1e-3, 1e-2, 1e-1)
# The weights are checked in this many groups, so that the steep ones cannot hide the others.
_GROUPS = 8
# A slope may be off by the first share of itself, and the second of the slope of all the weights.
_SLOPE_ERROR, _WHOLE_SLOPE_ERROR = 0.1, 1e-3
# A rise in loss may differ from the plain call's by this share, and by so many rounding errors.
_RISE_ERROR, _ROUNDINGS = 1e-3, 100


def check_model(network: Network, localization: float) -> tuple[str, ...]:
    """Settle on the first way to evaluate the model that is right, and name its unused weights."""
    model = network.model
    draw = model.normal((network.chains, network.dim)) / math.sqrt(localization)
    errors = []
    while True:
        try:
            _check_at_centre(network)
            check_at(network, _AWAY * draw, localization)
            return _unused(network, draw)
        except (*MODEL_ERRORS, AttributeError, KeyError) as error:
            errors.append(error)
            if not model.try_another_way():
                break
    first = errors[0]
    if isinstance(first, InputError):
        raise first
    cause = str(first).strip().partition("\n")[0]
    raise InputError(
        f"model: its gradient cannot be taken again and again ({cause}); look for a tensor that "
        "it computes from its weights once and keeps"
    ) from first


def check_at(network: Network, x: Array, localization: float) -> None:
    """With each chain at w* + x."""
    rows = network.draw_rows(network.rows_for(1))
    rises, gradient = network.gradient(x, 1, rows)
    rises = network.model.numpy(rises)
    if not np.isfinite(rises).all():
        return  # The sampler reports a loss that is not finite nearby.
    for chain in (0, -1):
        plain = network.plain_rise(x[chain], _rows_of(network, rows, chain))
        if abs(rises[chain] - plain) > _RISE_ERROR * abs(rises).max() + _noise(network, plain):
            raise InputError(
                f"model: near its weights, a plain call changes the loss by {plain:.3g}, and a "
                f"pass with a gradient by {rises[chain]:.3g}; compute each pass from the weights "
                "themselves, and keep nothing between passes"
            )
    if false := _false_slopes(network, x, rows, rises, gradient, localization):
        raise _false_gradient(false)


def _check_at_centre(network: Network) -> None:
    """At w* any batch must give the losses that were noted, and a finite gradient."""
    model = network.model
    origin = model.array(np.zeros((network.chains, network.dim)))
    rise, gradient = network.gradient(origin, 1, network.draw_rows(network.rows_for(1)))
    if not np.isfinite(model.numpy((gradient * 0).sum(-1))).all():
        raise InputError(
            "loss: its gradient is NaN or infinite at the given weights; look for a root, "
            "norm or logarithm of 0"
        )
    if abs(model.numpy(rise)).max() > math.sqrt(model.eps) * (abs(network.losses).mean() + 0.01):
        raise InputError(
            "model: a row's loss changes from pass to pass, or with the other rows of its "
            "batch; turn off what is random in inference, and let batch norm keep statistics"
        )


def _false_slopes(
    network: Network,
    x: Array,
    rows: Ints | None,
    rises: Floats,
    gradient: Array,
    localization: float,
) -> list[str]:
    """The weights along which the loss does not change as their gradient promises."""
    model = network.model
    direction = model.normal((network.chains, network.dim)) / math.sqrt(localization)
    whole_slope = abs(model.numpy(model.dots(gradient, direction))).sum()

    def is_true(tensors: Sequence[int]) -> bool:
        for size in _MOVES:
            move = direction * (size * _mask(network, tensors))
            moved_rises, moved_gradient = network.gradient(x + move, 1, rows)
            found = model.numpy(moved_rises) - rises
            promised = model.numpy(model.dots(gradient + moved_gradient, move)) / 2
            allowed = _SLOPE_ERROR * abs(found).sum() + _WHOLE_SLOPE_ERROR * size * whole_slope
            rounding = 10 * model.eps * (abs(network.losses).mean() + abs(rises)).sum()
            if not abs(found - promised).sum() > allowed + rounding:
                return True
        return False

    count = len(model.names)
    groups = [group.tolist() for group in np.array_split(np.arange(count), min(count, _GROUPS))]
    suspects = [index for group in groups if not is_true(group) for index in group]
    return [model.names[index] for index in suspects if not is_true([index])]


def _unused(network: Network, draw: Array) -> tuple[str, ...]:
    """The weights that have no gradient on any row, and that a plain call does without."""
    model = network.model
    ends = np.cumsum(network.sizes)[:-1]
    idle = list(range(len(model.names)))
    few_rows = network.draw_rows(network.rows_for(1))
    # Further out, a unit that is dead at w* may wake.
    for x, rows in ((_AWAY * draw, few_rows), (draw, few_rows), (draw, None)):
        slopes = np.split(model.numpy(abs(network.gradient(x, 1, rows)[1]).sum(0)), ends)
        idle = [index for index in idle if not slopes[index].any()]
        if not idle:
            return ()

    rows, base = _rows_of(network, few_rows, 0), _AWAY * draw[0]
    before = network.plain_rise(base, rows)

    def matter(tensors: Sequence[int]) -> bool:
        after = network.plain_rise(base + draw[0] * _mask(network, tensors), rows)
        return abs(after - before) > _noise(network, before)

    if matter(idle) and (hidden := [model.names[index] for index in idle if matter([index])]):
        raise _false_gradient(hidden)
    if len(idle) == len(model.names):
        raise InputError(
            f"model: none of the weights that move changes the loss ({listed(model.names)}); look "
            "for a merged or cached copy that is used in their place, or name others with `only`"
        )
    return tuple(model.names[index] for index in idle)


def _false_gradient(names: Sequence[str]) -> InputError:
    return InputError(
        f"model: its gradient is not that of its loss, for {listed(names)}; look for detach, "
        "stop_gradient, a hook, a write to the weights or rounding to half precision, or leave "
        "those weights out with `only`"
    )


def _mask(network: Network, tensors: Sequence[int]) -> Array:
    """1 for the weights in these tensors, and 0 for the others."""
    chosen = np.isin(np.arange(len(network.sizes)), tensors)
    return network.model.array(np.repeat(chosen, network.sizes))


def _rows_of(network: Network, rows: Ints | None, chain: int) -> Ints:
    return np.arange(network.n_rows) if rows is None else rows[chain]


def _noise(network: Network, rise: float) -> float:
    """What rounding may do to a rise in the mean loss."""
    return float(_ROUNDINGS * network.model.eps * (abs(network.losses).mean() + abs(rise)))
