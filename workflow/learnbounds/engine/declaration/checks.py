"""A study's checks. Its flags, its warnings and the report's caveats all come from this list."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from learnbounds.engine.axes.keys import Cells

if TYPE_CHECKING:
    pass


# What each flag means when it is 1, and what a cell is when it is not.
FLAGS = {
    "converged": ("1 if every diagnostic passes, 0 if not", "not converged"),
    "near_limit": ("1 if the values stand for their limit, 0 if not", "far from the limit"),
}


@dataclass(frozen=True)
class Check:
    """A reason not to trust a cell's values, and what to do about it.

    `fails(cells)` says where it applies, from arrays of the pooled results, the axes and the
    settings by name. The cube's variable `flag` is 0 there, and the run warns of it. A check that
    is expected to fail early `along` an axis, as at small n, warns only at its largest value.

    If the study returns arrays, `cells` has xarray DataArrays, and a cell fails if any entry does.
    """

    reason: str
    remedy: str
    fails: Callable[[Cells], Any]
    flag: Literal["converged", "near_limit"] | None = "converged"
    along: str | None = None

    @property
    def label(self) -> str:
        """What a cell that fails is called, such as "not converged"."""
        return FLAGS[self.flag][1] if self.flag else ""

    def __str__(self) -> str:
        advice = "; ".join(filter(None, (self.reason, self.remedy)))
        return ": ".join(filter(None, (self.label, advice)))
