"""Calls the functions that a user gives as options of `@lb.study`, such as `where=`."""

import functools
import inspect
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np

from learnbounds.engine.axes.keys import Function
from learnbounds.support.errors import InputError


def keys_taken_by(option: str, function: Any, keys: Iterable[str]) -> tuple[str, ...]:
    """The keys that a function has as arguments. Its other arguments must have defaults."""
    if not callable(function):
        raise ValueError(f"{option}={reprlib.repr(function)}; give a function of some of the axes")
    keys = tuple(keys)
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return keys
        if name not in keys and parameter.default is parameter.empty:
            raise ValueError(f"{option}= takes {name}; give it some of {', '.join(keys)}")
    return tuple(name for name in parameters if name in keys)


def required_arguments(function: Function) -> list[str]:
    """The names of the function's arguments that have no default."""
    return [
        name
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
    ]


def vectorised(option: str, function: Function, names: tuple[str, ...], result: type) -> Function:
    """Turn a function of single values into one that takes an array for each of `names`.

    The user's function is called once for each distinct cell.
    """

    @functools.cache
    def in_one_cell(*values: Any) -> Any:
        cell = dict(zip(names, values, strict=True))
        try:
            return result(function(**cell))
        except Exception as error:
            raise InputError(f"{option}= failed at {cell}: {error!r}; fix the function") from None

    def in_all_cells(*arrays: Any) -> Any:
        elementwise = np.frompyfunc(in_one_cell, len(names), 1)
        return np.asarray(elementwise(*arrays), dtype=result)

    return in_all_cells
