"""Reads a study's function: its keys from its arguments, and its results from what it returns."""

import inspect
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Union,
    get_args,
    get_origin,
)

from learnbounds.engine.axes.keys import REPLICATE, REQUIRED, RESERVED, Axis, Function, Key, Setting
from learnbounds.engine.axes.kinds import Boolean, Kind, Number, OrNone, Paths, Text
from learnbounds.support.arrays import Floats, Ints

_KINDS: dict[Any, Kind] = {
    int: Number(-(2**62), 2**62, whole=True),
    float: Number(-1e300, 1e300),
    str: Text(),
    bool: Boolean(),
    Path: Paths(),
    type(Path()): Paths(),
}
_ELEMENTS: dict[Any, type] = {Ints: int, Floats: float}


def read_keys(function: Function) -> tuple[tuple[str, ...], dict[str, Key]]:
    """What a function takes to draw from ("rng", "seed" and "replicate", or nothing); its keys."""
    parameters = list(inspect.signature(function).parameters.values())
    scope, keys = getattr(inspect.unwrap(function), "__globals__", {}), {}
    draws: tuple[str, ...] = ("rng",) if parameters and _is_generator(parameters[0], scope) else ()
    if [parameter.name for parameter in parameters[:2]] == ["seed", REPLICATE]:
        draws = ("seed", REPLICATE)
    for parameter in parameters[len(draws) :]:
        try:
            keys[parameter.name] = _key(parameter, scope)
        except ValueError as error:
            raise ValueError(f"the argument {parameter.name} {error}") from None
    return draws, keys


def _is_generator(parameter: inspect.Parameter, scope: dict[str, Any]) -> bool:
    positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    annotation = parameter.annotation
    inner = _unwrapped(annotation, scope).type
    plain = inner in tuple(_KINDS) or get_origin(inner) is Literal or annotation == "Path"
    described = any(isinstance(note, Axis) for note in get_args(annotation))
    return positional and not plain and not described and parameter.default is parameter.empty


def _key(parameter: inspect.Parameter, scope: dict[str, Any]) -> Key:
    if parameter.kind not in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
        raise ValueError("cannot be an axis; give each axis a keyword of its own")
    if parameter.name in RESERVED or parameter.name.startswith("_"):
        raise ValueError("has a name that sweeps reserve; rename it, and draw from `rng`")
    default = REQUIRED if parameter.default is parameter.empty else parameter.default
    annotation = type(default) if parameter.annotation is parameter.empty else parameter.annotation
    annotation, axis, names_none = _unwrapped(annotation, scope)
    kind = _kind(annotation, axis)
    takes_none = axis.takes_none and (names_none or default is None)
    try:
        if axis.default is not None:
            (OrNone(kind) if takes_none else kind).written(default := axis.default)
        elif default is not REQUIRED and default is not None:
            default = kind.one(default)
    except ValueError as error:
        raise ValueError(f"has a default of the wrong kind: {error}") from None
    is_axis = not isinstance(axis, Setting)
    if not axis.simulated and (parameter.default is parameter.empty or not is_axis):
        raise ValueError("is not simulated, so it must be an axis with a default")
    if isinstance(kind, Paths) and not is_axis:
        raise ValueError("is a path, which cannot be a setting; make it an axis")
    return Key(kind, default, is_axis, axis.meaning, axis.symbol, axis.simulated, takes_none)


class _Annotation(NamedTuple):
    """The type of one value, its description, and whether None may stand in its place."""

    type: Any
    axis: Axis = Axis()
    names_none: bool = False


def _unwrapped(annotation: Any, scope: dict[str, Any]) -> _Annotation:
    if isinstance(annotation, str):  # Postponed. Others may name what only type checkers import.
        holder = type("Holder", (), {"__annotations__": {"axis": annotation}})
        try:
            annotation = inspect.get_annotations(holder, globals=scope, eval_str=True)["axis"]
        except (NameError, AttributeError, SyntaxError, TypeError):
            return _Annotation(None)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        described = (note for note in parts[1:] if isinstance(note, Axis))
        return _unwrapped(parts[0], scope)._replace(axis=next(described, Axis()))
    others = tuple(part for part in parts if part is not None and part is not NoneType)
    if origin in (Union, UnionType) and len(others) == 1:
        return _unwrapped(others[0], scope)._replace(names_none=True)
    if origin is Literal and others != parts:
        return _Annotation(Literal[others], names_none=True)
    return _Annotation(_ELEMENTS.get(annotation, annotation))


def _kind(annotation: Any, axis: Axis) -> Kind:
    texts = get_args(annotation) if get_origin(annotation) is Literal else ()
    if texts and all(isinstance(text, str) for text in texts):
        return Text(texts)
    if annotation not in _KINDS:
        raise ValueError("needs an annotation: int, float, str, bool, Path or a Literal of texts")
    if isinstance(kind := _KINDS[annotation], Number):
        low = kind.low if axis.low is None else axis.low
        return Number(low, kind.high if axis.high is None else axis.high, kind.whole or axis.whole)
    return Text(tuple(axis.choices)) if annotation is str else kind
