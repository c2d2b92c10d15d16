"""Checks that the sampler's loss is the one that the user's code computes, with its true gradient.

Chains on another function, or that follow a false gradient, would pass all the sampler's checks. So
the loss is compared with plain calls of the model, and the gradient with finite differences.

Distances are multiples of a draw of the localizing normal. A *rise* is L(w) − L(w*).
"""

import math
from collections.abc import Sequence

import numpy as np

from learnbounds.measure.explanations import explain
from learnbounds.measure.model import MODEL_ERRORS, as_matrix, first_line
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.weight_names import listed
from learnbounds.measure.weight_norms import localization_from_norms
from learnbounds.samplers.kinetic.outcome import PASSED, LlcOutcome, LlcVerdict
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Ints
from learnbounds.support.errors import InputError

# The first checks are made this far from w*, where a stale copy of a weight shows and no gradient
# vanishes by symmetry.
_FIRST_DISTANCE = 0.1
# Noise with this standard deviation on each weight wakes a dead unit.
_WAKING_NOISE = 10
# Slopes are tried over these distances, since rounding spoils short ones and kinks spoil long ones.
_SLOPE_DISTANCES = (1e-3, 1e-2, 1e-1)
# The weights are checked in this many groups, so that the steep ones cannot hide the others.
_GROUPS = 8
# A slope may be off by this share of itself, since a finite difference is not exact.
_SLOPE_TOLERANCE = 0.1
# It may also be off by this share of the slope along all the weights, as that would not matter.
_WHOLE_SLOPE_TOLERANCE = 1e-3
# A rise may differ from that of the plain call by this share, since the two may round differently.
_RISE_TOLERANCE = 1e-3
# A difference means nothing unless it is this many times the loss's rounding error.
_ROUNDING_ERRORS = 10
# This is added to the size of the loss at w*, so that a loss of 0 still has a tolerance.
_LOSS_FLOOR = 0.01


def check_model(network: NetworkLoss, localization: float) -> tuple[str, ...]:
    """Settle on the first way to evaluate the model that is right, and name its unused weights."""
    errors = []
    while True:
        # Another way may have another number of chains.
        draw, direction = _draws(network, localization, count=2)
        try:
            _check_at_centre(network)
            _refuse_if_failed(_check_along(network, _FIRST_DISTANCE * draw, direction))
            return _unused_weights(network, draw)
        except (*MODEL_ERRORS, AttributeError, KeyError) as error:
            errors.append(error)
            if not network.model.try_another_way():
                break
    # The later ways are for special models, and their failures say less.
    first_error, *_ = errors
    if isinstance(first_error, InputError):
        raise first_error
    raise InputError(
        f"model: taking its gradient fails ({first_line(first_error)}); look for a tensor that it "
        "computes from its weights once and keeps"
    ) from first_error


def check_at(network: NetworkLoss, x: Array, localization: float) -> LlcVerdict:
    """Check the loss and its gradient with each chain at w* + x."""
    (direction,) = _draws(network, localization, count=1)
    return _check_along(network, x, direction)


def _refuse_if_failed(verdict: LlcVerdict) -> None:
    if not verdict.converged:
        raise InputError(f"model: {explain(verdict)}")


def _false_gradient(names: Sequence[str]) -> LlcVerdict:
    return LlcVerdict(LlcOutcome.FALSE_GRADIENT, {"names": listed(names)})


def _check_at_centre(network: NetworkLoss) -> None:
    """At w*, any batch must give the losses that were noted before, and a finite gradient."""
    model = network.model
    origin = model.array(np.zeros((network.chains, network.dim)))
    rises, gradient = network.gradient(origin, 1, _smallest_batch(network))
    # Zero times a number is NaN unless the number is finite, and this sum cannot overflow.
    if not np.isfinite(model.numpy((gradient * 0).sum(-1))).all():
        raise InputError(
            "loss: its gradient is NaN or infinite at the given weights; look for a root, "
            "norm or logarithm of 0"
        )
    tolerance = math.sqrt(model.eps) * (abs(network.losses).mean() + _LOSS_FLOOR)
    if abs(model.numpy(rises)).max() > tolerance:
        raise InputError(
            "model: a row's loss changes from pass to pass, or with the other rows of its "
            "batch; turn off what is random in inference, and let batch norm keep statistics"
        )


def _check_along(network: NetworkLoss, x: Array, direction: Array) -> LlcVerdict:
    """Check the slopes along `direction` at w* + x, and the rises of the first and last chain."""
    point = _CheckedPoint(network, x)
    if not np.isfinite(point.rises).all():
        return PASSED  # The sampler reports a loss that is not finite nearby.
    if names := point.weights_with_false_slopes(direction):
        return _false_gradient(names)
    tolerance = _RISE_TOLERANCE * abs(point.rises).max() + point.rounding_noise
    for chain in (0, -1):
        plain_rise = network.plain_rise(x[chain], _rows_of_chain(network, point.rows, chain))
        difference = abs(point.rises[chain] - plain_rise)
        if difference > tolerance:
            return LlcVerdict(LlcOutcome.FALSE_LOSS, {"difference": difference})
    return PASSED


class _CheckedPoint:
    """The chains at w* + x on one batch, with their rises and the rounding noise in those."""

    def __init__(self, network: NetworkLoss, x: Array) -> None:
        self._network = network
        self._model = network.model
        self._x = x
        self.rows = _smallest_batch(network)
        rises, self._gradient = network.gradient(x, 1, self.rows)
        self.rises = self._model.numpy(rises)
        nudged = network.rises(x + network.last_digits(), self.rows)
        resolution = self._model.eps * (abs(network.losses).mean() + abs(self.rises).max())
        self.rounding_noise = _ROUNDING_ERRORS * max(resolution, abs(nudged - self.rises).max())

    def weights_with_false_slopes(self, direction: Array) -> list[str]:
        """Name the tensors along which the loss does not change as their gradient promises."""
        names = self._model.names
        whole_slope = abs(self._model.numpy(self._model.dots(self._gradient, direction))).mean()

        def is_false(tensors: Sequence[int]) -> bool:
            return self._slope_is_false(direction * _mask(self._network, tensors), whole_slope)

        suspects = []
        for group in np.array_split(np.arange(len(names)), min(len(names), _GROUPS)):
            if is_false(group.tolist()):
                suspects.extend(group.tolist())
        return [names[index] for index in suspects if is_false([index])]

    def _slope_is_false(self, direction: Array, whole_slope: float) -> bool:
        model = self._model
        failures = 0
        for distance in _SLOPE_DISTANCES:
            rises, gradient = self._network.gradient(self._x + distance * direction, 1, self.rows)
            found = model.numpy(rises) - self.rises
            # By the trapezoid rule, the change is the distance times the mean of the two slopes.
            promised = distance * model.numpy(model.dots(self._gradient + gradient, direction)) / 2
            error = abs(found - promised).mean()
            tolerance = _SLOPE_TOLERANCE * abs(found).mean()
            tolerance += _WHOLE_SLOPE_TOLERANCE * distance * whole_slope
            if error <= tolerance:
                return False
            if error > tolerance + self.rounding_noise:
                failures += 1
            # A single failure may be a jump, as when a router picks another expert.
            if failures > 1:
                return True
        return False


def _unused_weights(network: NetworkLoss, draw: Array) -> tuple[str, ...]:
    """Name the tensors that have no gradient on any row, and that a plain call does without."""
    names = network.model.names
    near = _FIRST_DISTANCE * draw
    batch = _smallest_batch(network)
    idle = _without_gradient(network, range(len(names)), near, batch)
    # Further out a dead unit may wake, and a rare row may need an expert.
    idle = _without_gradient(network, idle, near + draw * _mask(network, idle), batch)
    idle = _without_gradient(network, idle, draw, rows=None)
    if not idle:
        return ()
    if hidden := _used_by_plain_calls(network, idle, draw, batch):
        _refuse_if_failed(_false_gradient([names[index] for index in hidden]))
    if len(idle) < len(names):
        return tuple(names[index] for index in idle)
    if _outputs_can_change(network):
        return ()  # The loss is flat here, as a hinge is beyond its margin.
    raise InputError(
        f"model: none of the weights that move changes the loss ({listed(names)}); look "
        "for a merged or cached copy that is used in their place, or name others with `only`"
    )


def _without_gradient(
    network: NetworkLoss, tensors: Sequence[int], x: Array, rows: Ints | None
) -> list[int]:
    """Return those of the tensors whose gradient is 0 for all chains, at w* + x."""
    if not tensors:
        return []
    _, gradient = network.gradient(x, 1, rows)
    magnitudes = network.model.numpy(abs(gradient).sum(0))
    by_tensor = np.split(magnitudes, np.cumsum(network.model.sizes)[:-1])
    return [index for index in tensors if not by_tensor[index].any()]


def _used_by_plain_calls(
    network: NetworkLoss, tensors: Sequence[int], draw: Array, batch: Ints | None
) -> list[int]:
    """Return those of the tensors that change the loss of a plain call when they are moved."""
    near = _FIRST_DISTANCE * draw
    noise = _CheckedPoint(network, near).rounding_noise
    chain = 0
    rows = _rows_of_chain(network, batch, chain)
    before = network.plain_rise(near[chain], rows)

    def change_the_loss(moved: Sequence[int]) -> bool:
        after = network.plain_rise(near[chain] + draw[chain] * _mask(network, moved), rows)
        return abs(after - before) > noise

    if not change_the_loss(tensors):
        return []
    return [index for index in tensors if change_the_loss([index])]


def _outputs_can_change(network: NetworkLoss) -> bool:
    model = network.model
    inputs = network.inputs(slice(network.pass_rows))
    (offset,) = _WAKING_NOISE * model.normal((1, network.dim))
    here = as_matrix(model, model.outputs(inputs), network.pass_rows)
    far_away = as_matrix(model, model.outputs(inputs, offset), network.pass_rows)
    return not np.array_equal(here, far_away)


def _draws(network: NetworkLoss, localization: float, count: int) -> list[Array]:
    """Draw from the localizing normal, but no wider than the weights, or layers would saturate."""
    model = network.model
    sd = 1 / math.sqrt(max(localization, localization_from_norms(model.centre())))
    return [sd * model.normal((network.chains, network.dim)) for _ in range(count)]


def _mask(network: NetworkLoss, tensors: Sequence[int]) -> Array:
    """Return 1 for each weight in these tensors, and 0 for the others."""
    is_chosen = np.isin(np.arange(len(network.model.sizes)), tensors)
    return network.model.array(np.repeat(is_chosen, network.model.sizes))


def _smallest_batch(network: NetworkLoss) -> Ints | None:
    return network.draw_rows(network.rows_for(1))


def _rows_of_chain(network: NetworkLoss, rows: Ints | None, chain: int) -> Ints:
    return np.arange(network.n_rows) if rows is None else rows[chain]
