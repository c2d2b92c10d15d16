"""The options of a fit, as the command, the library and a `datasets:` entry give them."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, field_validator, model_validator

from learnbounds.support.errors import InputError
from learnbounds.tables.names import split_list
from learnbounds.tables.options import ReadingOptions, Switch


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
    if not 0 <= number <= 1e30:
        raise ValueError(f"{value!r:.40} is not allowed; give auto, or a number from 0 to 1e30")
    return number


def check_response(has_outputs: bool, has_label: bool) -> None:
    if has_outputs == has_label:
        fault = "both outputs and a label are" if has_label else "neither outputs nor a label is"
        raise InputError(f"{fault} given; give outputs to predict numbers, or label for a class")


def given(parts: dict[str, Any]) -> dict[str, Any]:
    """The roles that have columns or values. `groups=False` says that there are no groups."""
    if parts.get("groups") is False:
        parts = parts | {"groups": None}
    return {role: part for role, part in parts.items() if part is not None}


def _columns_or_false(value: Any) -> tuple[str, ...] | Literal[False]:
    return False if value is False else split_list(value)


Columns = Annotated[tuple[str, ...], BeforeValidator(split_list)]


class FitOptions(ReadingOptions):
    """The model, and how to read its data."""

    noise: Literal["full", "unit"] = "full"
    intercept: Switch = True
    ridge: Annotated[Literal["auto"] | float | None, BeforeValidator(_penalty)] = None
    drop_constant: Switch = False


class ColumnOptions(FitOptions):
    """FitOptions that also choose the columns, by name or glob."""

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
        response = {"label": self.label} if self.label else {"outputs": self.outputs}
        order = {role: names for role in ("groups", "time") if (names := getattr(self, role))}
        return {"inputs": self.inputs, **response, "concepts": self.concepts, **order}


class DatasetSection(ColumnOptions):
    """One table to choose the tacit units for. `path` is relative to the config file."""

    path: str

    @field_validator("path")
    @classmethod
    def _check_path(cls, path: str) -> str:
        if not path.strip():
            raise ValueError("it is empty; give the path of a table")
        return path
