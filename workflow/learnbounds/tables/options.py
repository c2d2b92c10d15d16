"""What a user can say about how a file is written."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StrictBool, field_validator, model_validator

from learnbounds.engine.section import StrictModel
from learnbounds.tables.names import split_list

DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
MARKS = {"point": ".", "comma": ","}


def option(key: str, value: str = "") -> str:
    """Name an option in a message, both as a flag of the command and as a key of a config.

    >>> option("header_line", "3")
    '--header-line 3 (or `header_line: 3`)'
    """
    flag = f"--{key.replace('_', '-')} {value}".strip()
    return f"{flag} (or `{key}: {value or 'true'}`)"


def _one_of(characters: Mapping[str, str], default: str) -> BeforeValidator:
    """A validator that accepts a character or its name, and gives the name."""
    names = {character: name for name, character in characters.items()}

    def name_of(value: Any) -> str:
        if isinstance(value, str):
            name = names.get(value.replace("\\t", "\t"), value.strip().lower())
            if name == default or name in characters:
                return name
        raise ValueError(f"{value!r} is not allowed; give {', '.join(characters)} or {default}")

    return BeforeValidator(name_of)


def _as_python_scalar(value: Any) -> Any:
    """NumPy's scalars, such as np.True_, count as Python's."""
    return value.item() if getattr(value, "shape", None) == () else value


Switch = Annotated[StrictBool, BeforeValidator(_as_python_scalar)]
_Texts = Annotated[tuple[str, ...], BeforeValidator(split_list)]
_Line = Annotated[int, Field(strict=True, ge=1, le=10**9), BeforeValidator(_as_python_scalar)]


class ReadingOptions(StrictModel):
    """How to read a table. By default, how a file is written is found from the file itself.

    Each field is also a flag, which `learnbounds select --help` explains.
    """

    drop_missing: Switch = False
    missing: _Texts = ()
    not_missing: _Texts = ()
    categorical: _Texts = ()
    keep_case: _Texts = ()
    delimiter: Annotated[str, _one_of(DELIMITERS, "auto")] = "auto"
    decimal: Annotated[str, _one_of(MARKS, "auto")] = "auto"
    thousands: Annotated[str, _one_of(MARKS, "none")] = "none"
    encoding: str = "auto"
    header_line: _Line | None = None
    data_line: _Line | None = None
    column_names: _Texts = ()
    row_names: Switch | None = None
    comments: Switch | None = None
    sheet: Annotated[str | None, Field(coerce_numbers_to_str=True)] = None

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            if name != "auto":
                "a".encode(name)
        except (LookupError, ValueError):
            raise ValueError(
                f"{name!r} is not a text encoding; give one such as utf-8, cp1251 or shift_jis"
            ) from None
        return name

    @field_validator("not_missing")
    @classmethod
    def _check_numbers(cls, items: tuple[str, ...]) -> tuple[str, ...]:
        for item in items:
            _column, _, number = item.rpartition("=")
            try:
                float(number.replace(",", "."))
            except ValueError:
                message = f"{item!r} is not a number; give one such as 999 or age=99"
                raise ValueError(message) from None
        return items

    @model_validator(mode="after")
    def _check_agreement(self) -> "ReadingOptions":
        if self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands are both {self.decimal}; change one")
        if both := sorted(set(self.missing) & set(self.not_missing)):
            raise ValueError(f"{both[0]} is in both missing and not_missing; keep it in one")
        if self.header_line and self.data_line and self.data_line <= self.header_line:
            raise ValueError("data_line is not below header_line; give a larger number")
        return self
