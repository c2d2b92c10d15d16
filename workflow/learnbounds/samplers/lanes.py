"""A SIMD vector of eight floats that Numba treats as one number, so that eight chains run at once.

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
_FLOAT_BYTES = 8
_VECTOR_BYTES = _FLOAT_BYTES * LANES


def lane_array(*shape: int) -> Floats:
    """Zeros of shape (*shape, LANES), placed so that no entry straddles two cache lines."""
    size = math.prod(shape) * LANES
    padded = np.zeros(size + LANES)
    bytes_to_boundary = -padded.ctypes.data % _VECTOR_BYTES
    start = bytes_to_boundary // _FLOAT_BYTES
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
    return (
        isinstance(array, types.Array)
        and array.dtype == types.float64
        and array.ndim == 3
        and array.layout == "C"
    )


def _address(context: Any, builder: Any, array_type: Any, array: Any, row: Any, column: Any) -> Any:
    """The address of array[row, column]. Like Numba's own indexing, it checks no bounds."""
    fields = context.make_array(array_type)(context, builder, array)
    columns = builder.extract_value(fields.shape, 1)
    position = builder.add(builder.mul(row, columns), column)
    return builder.gep(builder.bitcast(fields.data, _VECTOR.as_pointer()), [position])


# Numba calls an intrinsic with the types of its arguments. The intrinsic returns its signature and
# a function that generates its LLVM code, or None if it does not take those types.


@intrinsic
def get(_typing: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column, :] as one number."""
    if not _is_lane_matrix(array):
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=_FLOAT_BYTES)

    return _lanes(array, types.intp, types.intp), generate


@intrinsic
def put(_typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column, :] = value."""
    if not _is_lane_matrix(array):
        return None

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        *place, stored = arguments
        builder.store(stored, _address(context, builder, array, *place), align=_FLOAT_BYTES)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, _lanes), generate


@intrinsic
def spread(_typing: Any, value: Any) -> Any:
    """The same float in every lane."""

    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (scalar,) = arguments
        vector = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            vector = builder.insert_element(vector, scalar, ir.IntType(32)(lane))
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


def _define_operator(operation: Callable[[Any, Any], Any], instruction: str) -> None:
    """Make a Python operator on two vectors compile to this LLVM instruction."""

    @type_callable(operation)
    def result_type(_context: Any) -> Any:
        return lambda left, right: _lanes if left == right == _lanes else None

    @lower_builtin(operation, _LanesType, _LanesType)
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.isub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
