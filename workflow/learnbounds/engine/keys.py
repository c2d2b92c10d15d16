"""Reads a study's function: its keys from its arguments, and its results from what it returns."""

import functools
import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    Annotated,
    Any,
    Literal,
    NamedTuple,
    Self,
    Union,
    get_args,
    get_origin,
)

import numpy as np

from learnbounds.engine.axes import Boolean, Kind, Number, OrNone, Paths, Text
from learnbounds.engine.nones import without_none
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError

Function = Callable[..., Any]
# Arrays or single values by name: a table of cells, or a cube.
Cells = Mapping[Any, Any]

REQUIRED: Any = object()
REPLICATE = "replicate"
SWEEP_KEYS = ("study", "zip", "replicates", "seed")
RESERVED = (*SWEEP_KEYS, REPLICATE)
_KINDS: dict[Any, Kind] = {
    int: Number(-(2**62), 2**62, whole=True),
    float: Number(-1e300, 1e300),
    str: Text(),
    bool: Boolean(),
    Path: Paths(),
    type(Path()): Paths(),
}
_ELEMENTS: dict[Any, type] = {Ints: int, Floats: float}


@dataclass(frozen=True)
class Axis:
    """Describes an argument of a study, as in `width: Annotated[int, Axis("width", 1, 512)]`.

    An axis is always a dimension of the cube. `low` and `high` bound a number, `whole` makes a
    float a whole number, and `choices` list a text's values. `default` may be several values,
    which the argument's own cannot. An axis that is not `simulated` is only for the study's
    summaries and closed forms, and costs no more calls. With `takes_none=False`, an argument whose
    default is None can be left out of a sweep, but None is not one of its values.
    """

    meaning: str = ""
    low: float | None = None
    high: float | None = None
    _: KW_ONLY
    symbol: str = ""
    whole: bool = False
    choices: tuple[str, ...] = ()
    default: Any = None
    simulated: bool = True
    takes_none: bool = True

    def by_default(self, default: Any) -> Self:
        """The same with this default."""
        return replace(self, default=default)


class Setting(Axis):
    """Like `Axis`, for how a cell is computed. It is a dimension only when it is given a list."""


@dataclass(frozen=True)
class Key:
    """An axis or a setting. One whose default is None is optional: left out, it is absent."""

    kind: Kind
    default: Any = REQUIRED
    is_axis: bool = False
    meaning: str = ""
    symbol: str = ""
    simulated: bool = True
    takes_none: bool = False

    @property
    def values(self) -> Kind:
        """What reads its values. `kind` is that of those which are not None."""
        return OrNone(self.kind) if self.takes_none else self.kind

    def help(self, name: str) -> str:
        """Its entry among the parameters of a docstring."""
        default = "" if self.default is REQUIRED else f", default {_shown(self.default)}"
        meaning = ": ".join(filter(None, (self.symbol, self.meaning)))
        role = "An axis" if self.is_axis else "A setting"
        return f"{name} : {self.values}{default}\n    {', '.join(filter(None, (role, meaning)))}."


def _shown(default: Any) -> str:
    if isinstance(default, list | tuple):
        return f"[{', '.join(map(_shown, default))}]"
    return f"{default:g}" if isinstance(default, float) else repr(default)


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


class Constraint(NamedTuple):
    """What a possible cell satisfies. `holds` takes an array for each of `axes`, in order."""

    axes: tuple[str, ...]
    holds: Function
    wording: str


def read_constraints(
    where: Function | Mapping[str, Function] | None, keys: Mapping[str, Key]
) -> tuple[Constraint, ...]:
    """A lone function is called cell by cell, and those of a dict on arrays."""
    axes = [name for name, key in keys.items() if key.is_axis]
    if isinstance(where, Mapping):
        return tuple(_of_arrays(f, named("where", f, axes), t, keys) for t, f in where.items())
    if where is None:
        return ()
    names = named("where", where, axes)
    return (Constraint(names, each_cell("where", where, names, bool), "a true `where`"),)


def _of_arrays(
    function: Function, axes: tuple[str, ...], wording: str, keys: Mapping[str, Key]
) -> Constraint:
    def holds(*arrays: Any) -> Any:
        return function(*as_arrays(keys, dict(zip(axes, arrays, strict=True))).values())

    return Constraint(axes, holds, wording)


def as_arrays(keys: Mapping[str, Key], cells: Cells) -> dict[str, Any]:
    """`cells` for a function that takes whole arrays, in which None is NaN or "None"."""
    return {
        name: without_none(keys[name].kind, values) if name in keys else values
        for name, values in cells.items()
    }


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
