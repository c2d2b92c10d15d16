"""Turns a section of a config into a sweep, or refuses it with a message that names the key."""

import ast
import operator
import warnings
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from learnbounds.engine.axes.kinds import as_number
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
_OF_ONE = ("abs", "round", "floor", "ceil", "sqrt", "exp", "log", "log2", "log10")
_OF_MANY = {"min": np.minimum, "max": np.maximum}


def names_in(value: Any) -> list[str]:
    """The keys that `value` is arithmetic on. Empty for anything else: "1-5" is no range."""
    if (
        not isinstance(value, str)
        or as_number(value) is not None
        or len(value) > MAX_ARITHMETIC_LENGTH
    ):
        return []
    try:
        nodes = list(ast.walk(_syntax(value)))
    except (SyntaxError, ValueError):
        return []
    called = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
    return [node.id for node in nodes if isinstance(node, ast.Name) and id(node) not in called]


def evaluate(text: str, values: Mapping[str, Any]) -> Floats:
    """Walked, never executed, and kept to twelve digits as ranges are: 0.1 * 3 is 0.3."""
    with np.errstate(all="ignore"):
        result = np.asarray(_value(_syntax(text), values))
    unique, places = np.unique(result, return_inverse=True)
    rounded = [v if v.is_integer() else float(f"{v:.12g}") for v in unique.tolist()]
    return np.array(rounded)[places].reshape(result.shape)


def _syntax(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):
        return ast.parse(text.strip(), mode="eval").body


def _value(node: ast.expr, values: Mapping[str, Any]) -> Any:
    match node:
        case ast.Name(name):
            return np.asarray(values[name], dtype=np.float64)
        case ast.Constant(int() | float() as number):
            return np.float64(number)
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(operand, values))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _OPERATORS[type(sign)](_value(left, values), _value(right, values))
        case ast.Call(ast.Name(name), [argument], []) if name in _OF_ONE:
            return getattr(np, name)(_value(argument, values))
        case ast.Call(ast.Name(name), [_, _, *_] as arguments, []) if name in _OF_MANY:
            return reduce(_OF_MANY[name], (_value(argument, values) for argument in arguments))
    raise ValueError(
        f"{ast.unparse(node)!r} is not arithmetic; use numbers, keys, + - * / // % ** and "
        f"{', '.join((*_OF_MANY, *_OF_ONE))}"
    )
