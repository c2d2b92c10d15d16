"""Reads a study's function: its keys from its arguments, and its results from what it returns."""

import functools
import inspect
import reprlib
from collections.abc import Iterable
from typing import (
    Any,
)

import numpy as np

from learnbounds.engine.axes.keys import (
    Function,
)
from learnbounds.support.errors import InputError


def named(option: str, function: Any, keys: Iterable[str]) -> tuple[str, ...]:
    """The keys that a function takes. Its other arguments must have defaults."""
    if not callable(function):
        raise ValueError(f"{option}={reprlib.repr(function)}; give a function of some of the axes")
    keys, parameters = list(keys), inspect.signature(function).parameters
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return tuple(keys)
        if name not in keys and parameter.default is parameter.empty:
            raise ValueError(f"{option}= takes {name}; give it some of {', '.join(keys)}")
    return tuple(name for name in parameters if name in keys)


def each_cell(option: str, function: Function, names: tuple[str, ...], result: type) -> Function:
    """A function of single values as one of arrays. It is called once for each distinct cell."""

    @functools.cache
    def one(*values: Any) -> Any:
        cell = dict(zip(names, values, strict=True))
        try:
            return result(function(**cell))
        except Exception as error:
            raise InputError(f"{option}= failed at {cell}: {error!r}; mend it") from None

    return lambda *arrays: np.asarray(np.frompyfunc(one, len(names), 1)(*arrays), dtype=result)
