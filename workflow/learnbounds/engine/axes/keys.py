"""The keys of a study, which are the arguments of its function that a sweep gives values to."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

from learnbounds.engine.axes.kinds import Kind, OrNone
from learnbounds.engine.axes.nones import without_none

Function = Callable[..., Any]
# Arrays or single values by name: a table of cells, or a cube.
Cells = Mapping[Any, Any]

# The default of a key that every sweep must give.
REQUIRED: Any = object()
REPLICATE = "replicate"
# What a sweep may have besides its study's own keys.
SWEEP_KEYS = ("study", "zip", "replicates", "seed")
# The names that no key and no result can have.
RESERVED = (*SWEEP_KEYS, REPLICATE)


@dataclass(frozen=True)
class Axis:
    """Describes an argument of a study, as in `width: Annotated[int, Axis("width", 1, 512)]`.

    An axis is a dimension of the cube, even if it has only one value, unless a sweep zips it with
    another key or derives it from others. An argument with a plain annotation is an axis too, so
    this class is needed only to add a meaning, a range or one of the options below.

    Attributes
    ----------
    meaning
        What the argument stands for. It becomes the `long_name` of the cube's coordinate.
    low, high
        The least and the greatest value of a number. A sweep with a value outside is refused.
    symbol
        The letter that formulas use for it.
    whole
        Whether a `float` must be a whole number. Use it for counts that are too large for int64.
    choices
        The values that a `str` may have.
    default
        The values of a sweep that leaves the key out. Unlike the argument's own default, this may
        be a list or a range.
    simulated
        If false, the axis serves only the study's summaries and closed forms, so its values cost
        no further calls. The argument then needs a default of its own.
    takes_none
        If false, None is not one of the values. An argument whose default is None can still be
        left out of a sweep.

    Notes
    -----
    An argument that is annotated `| None`, or whose default is None, takes None as a value, as in
    `clip: [null, 0.5, 1]`. Its cell is stored and reused like any other. Functions of single
    values, such as the study itself and a lone `where`, get None. Functions of arrays, such as
    checks and closed forms, get NaN in its place, or "None" among texts.

    If the default is None, the cell of None is also the cell of a sweep that leaves the key out,
    and has the same draws. `probe.sweep(clip=None)` then leaves the key out, while `clip=[None]`
    keeps its dimension.

    In the cube, None is the last value of its axis, and the coordinate's attribute `none_or` names
    the type of the other values. Select it with `cube.sel(clip=None)`, or among texts and paths
    with `cube.sel(norm="None")`. Booleans beside None become 0 and 1. None cannot share an axis
    with the text "None" or with a whole number of 2**53 or more, and arithmetic cannot use it.

    An argument that is annotated `Path` takes files, folders or globs, relative to the config. The
    function gets the whole path. The cube has the paths as they were written, in natural order
    (step_2 before step_10). A new file costs only its own cells.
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
        """Return a copy that has this default."""
        return replace(self, default=default)


class Setting(Axis):
    """Describes an argument that says how a cell is computed, such as a number of steps.

    It takes the same options as `Axis`, as in `steps: Annotated[int, Setting("steps", 1, 10**6)]`.
    A setting is a dimension of the cube only when a sweep gives it a list or a range, and it can be
    zipped and derived as an axis can. Each choice of settings has jobs of its own, so a sweep may
    have at most 1,000 of them. A closed form cannot take a setting, and a `Path` cannot be one.
    """


@dataclass(frozen=True)
class Key:
    """An axis or a setting, as it was read from the argument's annotation and default.

    `kind` is that of its values other than None. A key whose default is None is optional: a sweep
    that leaves it out does not have it at all.
    """

    kind: Kind
    default: Any = REQUIRED
    is_axis: bool = False
    meaning: str = ""
    symbol: str = ""
    simulated: bool = True
    takes_none: bool = False

    @property
    def values(self) -> Kind:
        """The kind of all its values, which includes None if the key takes it."""
        return OrNone(self.kind) if self.takes_none else self.kind


def as_arrays(keys: Mapping[str, Key], cells: Cells) -> dict[str, Any]:
    """Prepare `cells` for a function that takes whole arrays, in which None is NaN or "None"."""
    return {
        name: without_none(keys[name].kind, values) if name in keys else values
        for name, values in cells.items()
    }
