"""A claim, which is an inequality that each cell of a cube can test."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


# The allowance of a comparison that gives none, which covers only rounding.
ROUNDING = 1e-9
# The chance that sampling error alone makes any cell seem to violate a true claim.
FALSE_ALARM = 1e-3


class Comparison(NamedTuple):
    """Says that `smaller` ≤ `larger` in each cell. A cell where either is NaN is not checked.

    A cell is violated when `smaller` exceeds `larger` by more than `allowance`, which covers
    rounding or, for a simulated value, its sampling error.
    """

    smaller: xr.DataArray | float
    larger: xr.DataArray | float
    allowance: xr.DataArray | float = ROUNDING


class Measured(NamedTuple):
    """An estimate of a limit, which can be compared with a formula for that limit.

    `value` is NaN in the cells where it says nothing about the limit. `error` is its standard
    error, with so many `degrees` of freedom. Apart from that error, the estimate may lie `bias`
    from the limit on either side, and a further `shortfall` below it.
    """

    value: xr.DataArray
    error: Any
    bias: Any
    shortfall: Any = 0
    degrees: Any = np.inf

    def at_most(self, bound: xr.DataArray) -> Comparison:
        return Comparison(self.value, bound, self._allowance(bound))

    def at_least(self, bound: xr.DataArray) -> Comparison:
        return Comparison(bound, self.value, self._allowance(bound) + self.shortfall)

    def agrees_with(self, exact: xr.DataArray) -> Comparison:
        import xarray as xr

        # Multiplying keeps a NaN shortfall, so that such a cell is not checked on either side.
        shortfall = xr.where(self.value < exact, 1.0, 0.0) * self.shortfall
        return Comparison(abs(self.value - exact), self._allowance(exact) + shortfall)

    def _allowance(self, formula: xr.DataArray) -> Any:
        """The bias plus a two-sided t interval, with Bonferroni's correction for all the cells."""
        from scipy.special import stdtrit

        cells = max(int((self.value - formula).count()), 1)
        t_quantile = -stdtrit(self.degrees, FALSE_ALARM / (2 * cells))
        return self.bias + t_quantile * self.error


@dataclass(frozen=True)
class Claim:
    """A statement that becomes a row of the table of claims.

    Attributes
    ----------
    name, source
        The name of the theorem, and of the paper or the study that it comes from.
    statement
        What is compared, in words.
    unit
        The unit of the compared values.
    compare
        A function that gets the cube, with each setting as a coordinate, and returns a
        `Comparison` or a tuple of its fields.
    conditions
        Tests of the cells, each under its wording. The table reports the first one that holds in
        every cell where the claim is violated.
    along
        The axis that `compare` looks along, if it does not work cell by cell.
    borrowed_from
        Another study that has this claim too. It is then checked only if that study does not run.
    """

    name: str
    source: str
    statement: str
    unit: str
    compare: Callable[[xr.Dataset], tuple[Any, ...]]
    conditions: Mapping[str, Callable[[xr.Dataset], xr.DataArray]] = field(default_factory=dict)
    along: str | None = None
    borrowed_from: str | None = None
