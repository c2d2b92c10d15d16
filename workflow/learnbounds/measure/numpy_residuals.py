"""Evaluates a user's residuals and Jacobian one particle at a time, and checks each answer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

Function = Callable[[Any], Any]


class NumpyResiduals:
    """The sampler's `Residuals`, from two functions that each take one weight vector."""

    has_float32_constants = False
    has_gradient = False

    def __init__(self, residuals: Function, jacobian: Function, point: Floats) -> None:
        self._residuals = residuals
        self._jacobian = jacobian
        self.count = residual_count(real_array("residuals", residuals(point.copy())))
        shape = real_array("jacobian", jacobian(point.copy())).shape
        if shape != (self.count, len(point)):
            raise InputError(
                f"jacobian: it returned shape {shape}; return {(self.count, len(point))}, with a "
                "row for each residual and a column for each weight"
            )

    def values(self, weights: Floats) -> Floats:
        return _for_each_row("residuals", self._residuals, weights, (self.count,))

    def slopes(self, weights: Floats) -> Floats:
        jacobians = _for_each_row(
            "jacobian", self._jacobian, weights, (self.count, weights.shape[1])
        )
        return np.ascontiguousarray(jacobians.transpose(0, 2, 1))


def _for_each_row(name: str, function: Function, weights: Floats, shape: tuple[int, ...]) -> Floats:
    results = np.empty((len(weights), *shape))
    # The rows are copied, in case the function writes to its argument.
    for index, point in enumerate(weights.copy()):
        try:
            result = np.asarray(function(point))
        except OverflowError:
            result = np.full(shape, np.inf)
        if result.shape != shape:
            raise InputError(
                f"{name}: it returned shape {shape} and then {result.shape}; keep to one shape"
            )
        results[index] = result
    return results


def real_array(name: str, result: Any) -> Any:
    """Return what the function `name` has returned as an array, if that is real and not float32."""
    try:
        array = np.asarray(result)
    except ValueError:
        raise InputError(f"{name}: its parts differ in length; return one array") from None
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        raise InputError(
            f"{name}: it returned {array.dtype}; compute it in float64 throughout, since t "
            "multiplies every rounding error"
        )
    if array.dtype.kind not in "fi":
        is_complex_or_boolean = array.dtype.kind in "cb"
        what = array.dtype if is_complex_or_boolean else type(result).__name__
        raise InputError(f"{name}: it returned {what}; return an array of real numbers")
    return array


def residual_count(residuals: Any) -> int:
    """Return the number of residuals, which must form a vector."""
    if residuals.ndim == 0:
        raise InputError(
            "residuals: it returned one number; return the vector r, not the loss ‖r‖², and "
            "write a single residual as [r]"
        )
    if residuals.ndim > 1 or not residuals.size:
        raise InputError(
            f"residuals: it returned shape {residuals.shape}; return a vector that is not empty, "
            "with ravel() if need be"
        )
    return int(residuals.size)
