"""Reads the keys of a study from the signature of its function."""

import inspect
from enum import Enum
from inspect import Parameter
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from learnbounds.engine.axes.keys import REPLICATE, REQUIRED, RESERVED, Axis, Function, Key, Setting
from learnbounds.engine.axes.kinds import Boolean, Kind, Number, OrNone, Paths, Text
from learnbounds.support.arrays import Floats, Ints

_KINDS: dict[Any, Kind] = {
    int: Number(-(2**62), 2**62, whole=True),
    float: Number(-1e300, 1e300),
    str: Text(),
    bool: Boolean(),
    Path: Paths(),
    type(Path()): Paths(),  # The type of a default, such as PosixPath.
}
# A function that gets an axis as an array may annotate it as one.
_ELEMENT_TYPES: dict[Any, type] = {Ints: int, Floats: float}


class RandomArguments(Enum):
    """What a study's function takes before its keys, to make its random draws from."""

    NONE = ()
    GENERATOR = ("rng",)
    SEED_AND_REPLICATE = ("seed", REPLICATE)


class StudySignature(NamedTuple):
    random_arguments: RandomArguments
    keys: dict[str, Key]


class _Annotation(NamedTuple):
    """An annotation taken apart. `type` is that of one value, or None if it cannot be read."""

    type: Any
    axis: Axis = Axis()
    names_none: bool = False


def read_signature(function: Function) -> StudySignature:
    parameters = list(inspect.signature(function).parameters.values())
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    random_arguments = _random_arguments(parameters, scope)
    keys = {}
    for parameter in parameters[len(random_arguments.value) :]:
        try:
            keys[parameter.name] = _read_key(parameter, scope)
        except ValueError as error:
            raise ValueError(f"the argument {parameter.name} {error}") from None
    return StudySignature(random_arguments, keys)


def _random_arguments(parameters: list[Parameter], scope: dict[str, Any]) -> RandomArguments:
    if [parameter.name for parameter in parameters[:2]] == ["seed", REPLICATE]:
        return RandomArguments.SEED_AND_REPLICATE
    if parameters and _is_generator(parameters[0], scope):
        return RandomArguments.GENERATOR
    return RandomArguments.NONE


def _is_generator(first: Parameter, scope: dict[str, Any]) -> bool:
    """The first argument takes the generator, whatever its name, unless it looks like a key."""
    is_positional = first.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    value_type = _read_annotation(first.annotation, scope).type
    looks_like_key = (
        value_type in tuple(_KINDS)  # A tuple, since an annotation need not be hashable.
        or get_origin(value_type) is Literal
        or first.annotation == "Path"  # It may be imported only for type checkers.
        or any(isinstance(note, Axis) for note in get_args(first.annotation))
        or first.default is not Parameter.empty
    )
    return is_positional and not looks_like_key


def _read_key(parameter: Parameter, scope: dict[str, Any]) -> Key:
    """Each error's message follows the words "the argument NAME"."""
    if parameter.kind not in (Parameter.KEYWORD_ONLY, Parameter.POSITIONAL_OR_KEYWORD):
        raise ValueError("cannot be an axis; give each axis a keyword of its own")
    if parameter.name in RESERVED or parameter.name.startswith("_"):
        raise ValueError("has a name that sweeps reserve; rename it, and draw from `rng`")

    has_default = parameter.default is not Parameter.empty
    own_default = parameter.default if has_default else REQUIRED
    if parameter.annotation is Parameter.empty:
        annotation = _read_annotation(type(own_default), scope)
    else:
        annotation = _read_annotation(parameter.annotation, scope)
    _refuse_misplaced_axis(annotation.type, own_default)
    axis = annotation.axis
    kind = _kind_of(annotation.type, axis)
    takes_none = axis.takes_none and (annotation.names_none or own_default is None)
    default = _checked_default(own_default, axis, kind, takes_none)

    is_axis = not isinstance(axis, Setting)
    if not axis.simulated and not (is_axis and has_default):
        raise ValueError("is not simulated, so it must be an axis with a default")
    if isinstance(kind, Paths) and not is_axis:
        raise ValueError("is a path, which cannot be a setting; make it an axis")
    return Key(kind, default, is_axis, axis.meaning, axis.symbol, axis.simulated, takes_none)


def _refuse_misplaced_axis(value_type: Any, own_default: Any) -> None:
    """Refuse an `Axis` or a `Setting` that is written as the argument's type or as its default."""
    for written in (value_type, own_default):
        written_class = written if isinstance(written, type) else type(written)
        if written_class in (Axis, Setting):
            name = f"lb.{written_class.__name__}"
            raise ValueError(
                f"has {name} in the wrong place; annotate it like `Annotated[int, {name}(...)]`"
            )


def _checked_default(own_default: Any, axis: Axis, kind: Kind, takes_none: bool) -> Any:
    """The default of the `Axis` if it has one, and otherwise that of the argument."""
    try:
        if axis.default is not None:
            values = OrNone(kind) if takes_none else kind
            values.written(axis.default)
            return axis.default
        if own_default is REQUIRED or own_default is None:
            return own_default
        return kind.one(own_default)
    except ValueError as error:
        raise ValueError(f"has a default of the wrong kind: {error}") from None


def _read_annotation(annotation: Any, scope: dict[str, Any]) -> _Annotation:
    if isinstance(annotation, str):
        try:
            annotation = _evaluated(annotation, scope)
        except (NameError, AttributeError, SyntaxError, TypeError):
            return _Annotation(None)
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        inner, *notes = parts
        axis = next((note for note in notes if isinstance(note, Axis)), Axis())
        return _read_annotation(inner, scope)._replace(axis=axis)
    not_none = tuple(part for part in parts if part is not None and part is not NoneType)
    if origin in (Union, UnionType) and len(not_none) == 1:
        return _read_annotation(not_none[0], scope)._replace(names_none=True)
    if origin is Literal and not_none != parts:
        return _Annotation(Literal[not_none], names_none=True)
    return _Annotation(_ELEMENT_TYPES.get(annotation, annotation))


def _evaluated(annotation: str, scope: dict[str, Any]) -> Any:
    """Evaluate one postponed annotation alone, since others may name what is never imported."""
    holder = type("Holder", (), {"__annotations__": {"key": annotation}})
    return inspect.get_annotations(holder, globals=scope, eval_str=True)["key"]


def _kind_of(value_type: Any, axis: Axis) -> Kind:
    if get_origin(value_type) is Literal:
        choices = get_args(value_type)
        if choices and all(isinstance(choice, str) for choice in choices):
            return Text(choices)
    if value_type not in _KINDS:
        raise ValueError("needs an annotation: int, float, str, bool, Path or a Literal of texts")
    if value_type is str:
        return Text(tuple(axis.choices))
    kind = _KINDS[value_type]
    if isinstance(kind, Number):
        low = kind.low if axis.low is None else axis.low
        high = kind.high if axis.high is None else axis.high
        return Number(low, high, kind.whole or axis.whole)
    return kind
