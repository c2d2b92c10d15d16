"""Reads a study's function: its keys from its arguments, and its results from what it returns."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import (
    Any,
    Self,
)

from learnbounds.engine.axes.kinds import Kind, OrNone
from learnbounds.engine.axes.nones import without_none

Function = Callable[..., Any]
# Arrays or single values by name: a table of cells, or a cube.
Cells = Mapping[Any, Any]

REQUIRED: Any = object()
REPLICATE = "replicate"
SWEEP_KEYS = ("study", "zip", "replicates", "seed")
RESERVED = (*SWEEP_KEYS, REPLICATE)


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


def as_arrays(keys: Mapping[str, Key], cells: Cells) -> dict[str, Any]:
    """`cells` for a function that takes whole arrays, in which None is NaN or "None"."""
    return {
        name: without_none(keys[name].kind, values) if name in keys else values
        for name, values in cells.items()
    }
