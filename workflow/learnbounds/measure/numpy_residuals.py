"""A user's residual function and its Jacobian as a batch model whose every answer is checked."""

from collections.abc import Callable
from typing import Any

import numpy as np

from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

Function = Callable[[Any], Any]

_FLOAT64_FIX = "compute it in float64 throughout, since t multiplies every rounding error"


class NumpyResiduals:
    """`Residuals` from two functions that each take one weight vector."""

    has_float32_constants = has_gradient = False

    def __init__(self, residuals: Function, jacobian: Function, point: Floats) -> None:
        self._residuals, self._jacobian = residuals, jacobian
        self.count = residual_count(real_array("residuals", residuals(point.copy())))
        shape = real_array("jacobian", jacobian(point.copy())).shape
        if shape != (self.count, len(point)):
            raise InputError(
                f"jacobian: it returned shape {shape}; return {(self.count, len(point))}, with a "
                "row for each residual and a column for each weight"
            )

    def values(self, weights: Floats) -> Floats:
        return _each("residuals", self._residuals, weights, (self.count,))

    def slopes(self, weights: Floats) -> Floats:
        jacobians = _each("jacobian", self._jacobian, weights, (self.count, weights.shape[1]))
        return np.ascontiguousarray(jacobians.transpose(0, 2, 1))


def _each(name: str, function: Function, weights: Floats, shape: tuple[int, ...]) -> Floats:
    results = np.empty((len(weights), *shape))
    # A copy, in case the function writes to its argument.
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
    try:
        array = np.asarray(result)
    except ValueError:
        raise InputError(f"{name}: its parts differ in length; return one array") from None
    if array.dtype.kind == "f" and array.dtype.itemsize < 8:
        raise InputError(f"{name}: it returned {array.dtype}; {_FLOAT64_FIX}")
    if array.dtype.kind not in "fi":
        what = array.dtype if array.dtype.kind in "cb" else type(result).__name__
        raise InputError(f"{name}: it returned {what}; return an array of real numbers")
    return array


def residual_count(residuals: Any) -> int:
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
