"""A study's checks, from which come its flags, its warnings and the report's caveats."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from learnbounds.engine.axes.keys import Cells


class FlagWording(NamedTuple):
    """The long name of a flag's variable, and what a cell is called where the flag is 0."""

    long_name: str
    failure: str


FLAGS = {
    "converged": FlagWording("1 if every diagnostic passes, 0 if not", "not converged"),
    "near_limit": FlagWording(
        "1 if the values stand for their limit, 0 if not", "far from the limit"
    ),
}


@dataclass(frozen=True)
class Check:
    """A reason not to trust a cell's values, and what to do about it.

    Give a list of them to `@lb.study(checks=...)`. Where a check fails, the run warns, the figures
    mark the cell, and the report says so. Changing a check costs no simulation. Trust an estimate
    only where `converged` and `near_limit`, if the cube has them, are 1.

    Attributes
    ----------
    reason
        What is wrong with such a cell, such as "the loss is high".
    remedy
        What to do about it, such as "raise steps".
    fails
        A function that is true where the check fails. It gets a dict with an array for each pooled
        result, closed form, axis and setting. If the study returns arrays, it gets xarray
        DataArrays, and a cell fails if any of its entries does.
    flag
        The variable of the cube that is 0 where the check fails. Its attribute `equation` lists
        the reasons. With None, the check sets no flag and only warns.
    along
        An axis at whose small values the check is expected to fail, such as the sample size. Every
        failing cell is flagged, but the run warns only of those at the largest value.

    Examples
    --------
    >>> print(Check("the loss is high", "raise steps", lambda cells: cells["loss"] > 1))
    not converged: the loss is high; raise steps
    """

    reason: str
    remedy: str
    fails: Callable[[Cells], Any]
    flag: Literal["converged", "near_limit"] | None = "converged"
    along: str | None = None

    @property
    def label(self) -> str:
        """What a cell that fails is called, such as "not converged"."""
        return FLAGS[self.flag].failure if self.flag else ""

    def __str__(self) -> str:
        advice = "; ".join(text for text in (self.reason, self.remedy) if text)
        return ": ".join(text for text in (self.label, advice) if text)
