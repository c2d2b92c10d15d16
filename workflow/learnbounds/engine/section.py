"""A section of a config that is no sweep, or a function's options, checked by pydantic."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, PlainValidator, ValidationError, model_validator

from learnbounds.engine.axes.kinds import SEED, Number
from learnbounds.engine.axes.spelling import unknown_key
from learnbounds.support.errors import InputError

_SIZE = Number(1, 1e300, whole=True)
SampleSizes = Annotated[
    tuple[float, ...], PlainValidator(lambda sizes: tuple(sorted(set(_SIZE.written(sizes)))))
]
Seed = Annotated[int, SEED]


class StrictModel(BaseModel):
    """A config mapping that refuses unknown keys and reports one fault in plain words."""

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
            fault = error.errors()[0]
            key = ".".join(str(part) for part in (where, *fault["loc"]) if part != "")
            if fault["type"] == "missing":
                reason = "this key is missing; add it"
            elif fault["type"] == "value_error":
                reason = str(fault["ctx"]["error"])
            else:
                advice = fault["msg"].replace("Input should be", "give", 1)
                reason = f"{fault['input']!r} is not allowed; {advice}"
            raise InputError(f"{key}: {reason}" if key else reason) from None
