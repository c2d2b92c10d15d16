"""Eight floats that Numba treats as one number, so that eight chains run for the price of one.

The sampler's matrices are too small for a compiler to vectorise along their rows. Instead each
entry holds `LANES` independent values, one for each chain, in the last axis of an array. The
arithmetic is IEEE's, lane by lane and in the order written, so it rounds alike on any processor.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from learnbounds.support.arrays import Floats

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_VECTOR_BYTES = 8 * LANES


def lane_array(*shape: int) -> Floats:
    """Zeros of shape (*shape, LANES), placed so that no entry straddles two cache lines."""
    size = math.prod(shape) * LANES
    padded = np.zeros(size + LANES)
    start = -padded.ctypes.data % _VECTOR_BYTES // 8
    return padded[start : start + size].reshape(*shape, LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _is_lane_matrix(array: Any) -> bool:
    return isinstance(array, types.Array) and (
        (array.dtype, array.ndim, array.layout) == (types.float64, 3, "C")
    )


def _entry(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The address of array[row, column]. Like Numba's own indexing, it checks no bounds."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    columns = builder.extract_value(array.shape, 1)
    position = builder.add(builder.mul(arguments[1], columns), arguments[2])
    return builder.gep(builder.bitcast(array.data, _VECTOR.as_pointer()), [position])


@intrinsic
def get(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column, :] as one number."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_entry(context, builder, signature, arguments), align=8)

    return (_lanes(array, types.intp, types.intp), generate) if _is_lane_matrix(array) else None


@intrinsic
def put(_typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column, :] = value."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _entry(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    signature = types.none(array, types.intp, types.intp, _lanes)
    return (signature, generate) if _is_lane_matrix(array) else None


@intrinsic
def spread(_typing: Any, value: Any) -> Any:
    """The same float in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        vector = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, arguments[0], ir.IntType(32)(lane))
        return vector

    return _lanes(types.float64), generate


@intrinsic
def sqrt(_typing: Any, value: Any) -> Any:
    """The square root of each lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(root, arguments)

    return _lanes(_lanes), generate


def _define(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    @type_callable(operation)
    def result_type(_context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


for _operation, _instruction in (
    (operator.add, "fadd"),
    (operator.iadd, "fadd"),
    (operator.sub, "fsub"),
    (operator.isub, "fsub"),
    (operator.mul, "fmul"),
    (operator.truediv, "fdiv"),
):
    _define(_operation, _instruction)
