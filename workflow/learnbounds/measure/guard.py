"""Checks that the sampler's loss is the one that the user's code computes, with its true gradient.

Chains on another function, or that follow a false gradient, would pass all the sampler's checks.
"""

import math
from collections.abc import Sequence

import numpy as np

from learnbounds.measure.localization import own_scale
from learnbounds.measure.model import MODEL_ERRORS, as_matrix, listed
from learnbounds.measure.network import Network
from learnbounds.samplers.kinetic.kernel import Array
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError

# Distances are shares of a draw of the localizing normal. The first checks are made this far from
# w*, where a stale copy of a weight shows and no gradient vanishes by symmetry.
_AWAY = 0.1
# Noise of this size on each weight wakes a dead unit.
_FAR = 10
# Slopes are tried over these moves, since rounding spoils short ones and kinks spoil long ones.
_MOVES = (1e-3, 1e-2, 1e-1)
# The weights are checked in this many groups, so that the steep ones cannot hide the others.
_GROUPS = 8
# A slope may be off by the first share of itself, and the second of the slope of all the weights.
_SLOPE_ERROR, _WHOLE_SLOPE_ERROR = 0.1, 1e-3
# A rise in loss may differ from the plain call's by this share.
_RISE_ERROR = 1e-3
# A difference means nothing unless it is this many times the loss's rounding error.
_ROUNDINGS = 10


def check_model(network: Network, localization: float) -> tuple[str, ...]:
    """Settle on the first way to evaluate the model that is right, and name its unused weights."""
    draw, direction = _draws(network, localization, 2)
    errors = []
    while True:
        try:
            _check_at_centre(network)
            _check_point(network, _AWAY * draw, direction)
            return _unused(network, draw)
        except (*MODEL_ERRORS, AttributeError, KeyError) as error:
            errors.append(error)
            if not network.model.try_another_way():
                break
    # The later ways are for special models, and their failures say less.
    first = errors[0]
    if isinstance(first, InputError):
        raise first
    cause = str(first).strip().partition("\n")[0]
    raise InputError(
        f"model: taking its gradient fails ({cause}); look for a tensor that it computes from its "
        "weights once and keeps"
    ) from first


def check_at(network: Network, x: Array, localization: float) -> None:
    """With each chain at w* + x."""
    _check_point(network, x, *_draws(network, localization, 1))


def _check_point(network: Network, x: Array, direction: Array) -> None:
    point = _Point(network, x)
    if not np.isfinite(point.rises).all():
        return  # The sampler reports a loss that is not finite nearby.
    if false := point.false_slopes(direction):
        raise _false_gradient(false)
    for chain in (0, -1):
        plain = network.plain_rise(x[chain], _rows_of(network, point.rows, chain))
        difference = abs(point.rises[chain] - plain)
        if difference > _RISE_ERROR * abs(point.rises).max() + point.noise:
            raise InputError(
                f"model: near its weights, a plain call and a pass with a gradient differ in loss "
                f"by {difference:.2g}; look for half precision, or for a copy of the weights that "
                "is kept between passes"
            )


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


class _Point:
    """The chains at w* + x, on one batch: their rises in loss, gradients and rounding `noise`."""

    def __init__(self, network: Network, x: Array) -> None:
        self._network, self._x, model = network, x, network.model
        self.rows = network.draw_rows(network.rows_for(1))
        rises, self._gradient = network.gradient(x, 1, self.rows)
        self.rises = model.numpy(rises)
        nudged = model.numpy(network.gradient(x + network.last_digits(), 1, self.rows)[0])
        least = model.eps * (abs(network.losses).mean() + abs(self.rises).max())
        self.noise = _ROUNDINGS * max(least, abs(nudged - self.rises).max())

    def false_slopes(self, direction: Array) -> list[str]:
        """The weights along which the loss does not change as their gradient promises."""
        model = self._network.model
        whole_slope = abs(model.numpy(model.dots(self._gradient, direction))).mean()

        def is_false(tensors: Sequence[int]) -> bool:
            along, failures = direction * _mask(self._network, tensors), 0
            for size in _MOVES:
                rises, gradient = self._network.gradient(self._x + size * along, 1, self.rows)
                found = model.numpy(rises) - self.rises
                promised = size * model.numpy(model.dots(self._gradient + gradient, along)) / 2
                allowed = _SLOPE_ERROR * abs(found).mean() + _WHOLE_SLOPE_ERROR * size * whole_slope
                error = abs(found - promised).mean()
                if error <= allowed:
                    return False
                if error > allowed + self.noise:
                    failures += 1
                # A single failure may be a jump, as when a router picks another expert.
                if failures > 1:
                    return True
            return False

        count = len(model.names)
        groups = [part.tolist() for part in np.array_split(np.arange(count), min(count, _GROUPS))]
        suspects = [index for group in groups if is_false(group) for index in group]
        return [model.names[index] for index in suspects if is_false([index])]


def _unused(network: Network, draw: Array) -> tuple[str, ...]:
    """The weights that have no gradient on any row, and that a plain call does without."""
    model, near = network.model, _AWAY * draw
    few_rows = network.draw_rows(network.rows_for(1))

    def without_gradient(tensors: Sequence[int], x: Array, rows: Ints | None) -> list[int]:
        if not tensors:
            return []
        slopes = model.numpy(abs(network.gradient(x, 1, rows)[1]).sum(0))
        by_tensor = np.split(slopes, np.cumsum(network.sizes)[:-1])
        return [index for index in tensors if not by_tensor[index].any()]

    idle = without_gradient(range(len(model.names)), near, few_rows)
    # Further out a dead unit may wake, and a rare row may need an expert.
    idle = without_gradient(idle, near + draw * _mask(network, idle), few_rows)
    idle = without_gradient(idle, draw, None)
    if not idle:
        return ()

    rows, noise = _rows_of(network, few_rows, 0), _Point(network, near).noise
    before = network.plain_rise(near[0], rows)

    def matter(tensors: Sequence[int]) -> bool:
        after = network.plain_rise(near[0] + draw[0] * _mask(network, tensors), rows)
        return abs(after - before) > noise

    if matter(idle) and (hidden := [model.names[index] for index in idle if matter([index])]):
        raise _false_gradient(hidden)
    if len(idle) < len(model.names):
        return tuple(model.names[index] for index in idle)
    if _outputs_can_change(network):
        return ()  # The loss is flat here, as a hinge is beyond its margin.
    raise InputError(
        f"model: none of the weights that move changes the loss ({listed(model.names)}); look "
        "for a merged or cached copy that is used in their place, or name others with `only`"
    )


def _outputs_can_change(network: Network) -> bool:
    model, count = network.model, network.pass_rows
    inputs, far = network.inputs(slice(count)), _FAR * model.normal((1, network.dim))[0]
    here, there = (as_matrix(model, model.outputs(inputs, x), count) for x in (None, far))
    return not np.array_equal(here, there)


def _draws(network: Network, localization: float, count: int) -> list[Array]:
    """Of the localizing normal, but no larger than the weights, or they would saturate a layer."""
    model = network.model
    sd = 1 / math.sqrt(max(localization, own_scale(model.centre())))
    return [sd * model.normal((network.chains, network.dim)) for _ in range(count)]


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
