"""A statement that a cube can test."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import xarray as xr


ROUNDING = 1e-9
# The chance that sampling error alone shows any violation in a row.
FALSE_ALARM = 1e-3


class Comparison(NamedTuple):
    """`smaller` ≤ `larger`, cell by cell. A cell where either is NaN is not checked.

    A cell is violated when `smaller` exceeds `larger` by more than `allowance`, which covers
    rounding or, for a simulated value, its sampling error.
    """

    smaller: xr.DataArray | float
    larger: xr.DataArray | float
    allowance: xr.DataArray | float = ROUNDING


class Measured(NamedTuple):
    """An estimate of a limit, NaN in the cells where it says nothing about that limit.

    `error` is its standard error, on `degrees` of freedom. It may lie `bias` from the limit on
    either side, and a `shortfall` further below.
    """

    value: xr.DataArray
    error: Any
    bias: Any
    shortfall: Any = 0
    degrees: Any = np.inf

    def at_most(self, bound: xr.DataArray) -> Comparison:
        return Comparison(self.value, bound, self._excess(bound))

    def at_least(self, bound: xr.DataArray) -> Comparison:
        return Comparison(bound, self.value, self._excess(bound) + self.shortfall)

    def agrees_with(self, exact: xr.DataArray) -> Comparison:
        below = (self.value < exact) * self.shortfall
        return Comparison(abs(self.value - exact), self._excess(exact) + below)

    def _excess(self, formula: xr.DataArray) -> Any:
        from scipy.special import stdtrit

        tail = FALSE_ALARM / (2 * max(int((self.value - formula).count()), 1))
        return self.bias - stdtrit(self.degrees, tail) * self.error


@dataclass(frozen=True)
class Claim:
    """`name` is the theorem's, `source` the paper's, and `unit` that of the compared values.

    `compare` gets the study's cube, with each setting as a coordinate. It works cell by cell,
    unless it names the axis `along` which it looks. Of the `conditions`, each a wording and a test
    of the cells, the first that holds wherever the claim is violated is reported. A claim that is
    `borrowed_from` another study is checked only when that one does not run.
    """

    name: str
    source: str
    statement: str
    unit: str
    compare: Callable[[xr.Dataset], tuple[Any, ...]]
    conditions: Mapping[str, Callable[[xr.Dataset], xr.DataArray]] = field(default_factory=dict)
    along: str | None = None
    borrowed_from: str | None = None
