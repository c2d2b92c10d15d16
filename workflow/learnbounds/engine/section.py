"""Checks a function's options, or a section of a config that is not a sweep, with pydantic."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, model_validator

from learnbounds.engine.axes.kinds import SEED, Number
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.support.errors import InputError

_SAMPLE_SIZE = Number(1, 1e300, whole=True)


def _sorted_sample_sizes(written: Any) -> tuple[float, ...]:
    return tuple(sorted(set(_SAMPLE_SIZE.written(written))))


SampleSizes = Annotated[tuple[float, ...], PlainValidator(_sorted_sample_sizes)]
Seed = Annotated[int, SEED]


class StrictModel(BaseModel):
    """A set of options that refuses unknown keys, and reports its first error in plain words."""

    model_config = ConfigDict(frozen=True, validate_default=True)

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, data: Any) -> Any:
        if isinstance(data, cls):
            return data
        if not isinstance(data, Mapping):
            raise ValueError(
                f"give `key: value` lines, with keys from {', '.join(cls.model_fields)}"
            )
        for key in data:
            if key not in cls.model_fields:
                raise ValueError(unknown_key(key, cls.model_fields))
        return data

    @classmethod
    def parse(cls, data: Any, where: str = "") -> Self:
        """Validate `data`, or raise an `InputError` that names the key under `where`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            first = error.errors()[0]
            key = ".".join(str(part) for part in (where, *first["loc"]) if part != "")
            reason = _in_plain_words(first)
            raise InputError(f"{key}: {reason}" if key else reason) from None


def _in_plain_words(pydantic_error: Mapping[str, Any]) -> str:
    if pydantic_error["type"] == "missing":
        return "this key is missing; add it"
    if pydantic_error["type"] == "value_error":
        return str(pydantic_error["ctx"]["error"])
    advice = pydantic_error["msg"].replace("Input should be", "give", 1)
    return f"{pydantic_error['input']!r} is not allowed; {advice}"
