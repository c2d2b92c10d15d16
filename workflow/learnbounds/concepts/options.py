"""The options of a fit, as the command, the library and a `datasets:` entry give them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from learnbounds.support.errors import InputError
from learnbounds.tables.names import split_list
from learnbounds.tables.options import ReadingOptions, Switch

_LARGEST_PENALTY = 1e30


def _not_empty(patterns: tuple[str, ...]) -> tuple[str, ...]:
    if not patterns:
        raise ValueError("no column is named; give at least one name or glob")
    return patterns


def _penalty(value: Any) -> str | float | None:
    if value is None or (isinstance(value, str) and value == "auto"):
        return value
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not 0 <= number <= _LARGEST_PENALTY:
        raise ValueError(f"{value!r:.40} is not allowed; give auto, or a number from 0 to 1e30")
    return number


def check_response(has_outputs: bool, has_label: bool) -> None:
    """Raise an `InputError` unless exactly one of the two is given."""
    fix = "give outputs to predict numbers, or label for a class"
    if has_outputs and has_label:
        raise InputError(f"both outputs and a label are given; {fix}")
    if not has_outputs and not has_label:
        raise InputError(f"neither outputs nor a label is given; {fix}")


def given_roles(parts: dict[str, Any]) -> dict[str, Any]:
    """The roles that have columns or values. `groups=False` says that there are no groups."""
    if parts.get("groups") is False:
        parts = parts | {"groups": None}
    return {role: part for role, part in parts.items() if part is not None}


def _columns_or_false(value: Any) -> tuple[str, ...] | Literal[False]:
    return False if value is False else split_list(value)


Columns = Annotated[tuple[str, ...], BeforeValidator(split_list)]


class FitOptions(ReadingOptions):
    """The options of the model, and those for reading its table. See `select_model`."""

    noise: Literal["full", "unit"] = "full"
    intercept: Switch = True
    ridge: Annotated[Literal["auto"] | float | None, BeforeValidator(_penalty)] = None
    drop_constant: Switch = False


class ColumnOptions(FitOptions):
    """`FitOptions` that also choose the columns, by name or glob."""

    inputs: Annotated[Columns, AfterValidator(_not_empty)]
    outputs: Columns = ()
    label: Columns = ()
    concepts: Columns = ()
    groups: Annotated[tuple[str, ...] | Literal[False], BeforeValidator(_columns_or_false)] = ()
    time: Columns = ()

    @model_validator(mode="after")
    def _check_one_response(self) -> Self:
        check_response(bool(self.outputs), bool(self.label))
        return self

    @property
    def roles(self) -> dict[str, tuple[str, ...]]:
        """The patterns that choose each role's columns, in the order that a fit reads them."""
        roles = {"inputs": self.inputs}
        if self.label:
            roles["label"] = self.label
        else:
            roles["outputs"] = self.outputs
        roles["concepts"] = self.concepts
        if self.groups:
            roles["groups"] = self.groups
        if self.time:
            roles["time"] = self.time
        return roles


class DatasetSection(ColumnOptions):
    """One table to choose the tacit units for. `path` is relative to the config file."""

    path: str

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        if not path.strip():
            raise ValueError("it is empty; give the path of a table")
        return path
