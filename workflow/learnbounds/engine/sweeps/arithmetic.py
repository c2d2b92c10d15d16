"""Evaluates a derived key, such as `rank: input_dim // 2`.

The text is parsed and its syntax tree is walked. It is never executed as Python.
"""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from learnbounds.engine.axes.kinds import as_number, to_kept_digits
from learnbounds.support.arrays import Floats

MAX_ARITHMETIC_LENGTH = 300

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
# NumPy's functions of these names.
_FUNCTIONS_OF_ONE = ("abs", "round", "floor", "ceil", "sqrt", "exp", "log", "log2", "log10")
_FUNCTIONS_OF_MANY = {"min": np.minimum, "max": np.maximum}


def names_in(value: Any) -> list[str]:
    """The keys that `value` is arithmetic on, or an empty list if it is anything else.

    Arithmetic needs a key, so that "1-5" is refused and not read as −4.
    """
    if not isinstance(value, str) or len(value) > MAX_ARITHMETIC_LENGTH:
        return []
    if as_number(value) is not None:
        return []
    try:
        nodes = list(ast.walk(_parse(value)))
    except (SyntaxError, ValueError):
        return []
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    return [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]


def evaluate(text: str, values: Mapping[str, Any]) -> Floats:
    """Compute the arithmetic on arrays of the keys. Fractions are rounded as in a range."""
    with np.errstate(all="ignore"):
        result = np.asarray(_value_of(_parse(text), values))
    unique, inverse = np.unique(result, return_inverse=True)
    rounded = [v if v.is_integer() else to_kept_digits(v) for v in unique.tolist()]
    return np.array(rounded)[inverse].reshape(result.shape)


def _parse(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text.strip(), mode="eval").body


def _value_of(node: ast.expr, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return np.asarray(values[name], dtype=np.float64)
        case ast.Constant(int() | float() as number):
            return np.float64(number)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value_of(operand, values))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value_of(left, values), _value_of(right, values))
        case ast.Call(ast.Name(name), args=[argument], keywords=[]) if name in _FUNCTIONS_OF_ONE:
            return getattr(np, name)(_value_of(argument, values))
        case ast.Call(ast.Name(name), args=arguments, keywords=[]) if (
            name in _FUNCTIONS_OF_MANY and len(arguments) >= 2
        ):
            operands = (_value_of(argument, values) for argument in arguments)
            return reduce(_FUNCTIONS_OF_MANY[name], operands)
    raise ValueError(
        f"{ast.unparse(node)!r} is not arithmetic; use numbers, keys, + - * / // % ** and "
        f"{', '.join((*_FUNCTIONS_OF_MANY, *_FUNCTIONS_OF_ONE))}"
    )
