"""The target of a plan, and the prices of rows and of concept labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from learnbounds.support.arguments import positive, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError
from learnbounds.tables.names import Header, listed

# A price up to this, times any number of rows, stays within float64.
_MAX_COST = 1e100


def check_prices(sample_cost: float, concept_cost: float) -> tuple[Fraction, Fraction]:
    """The prices of one sample and of one label, as exact fractions."""
    per_sample = _price("sample_cost", sample_cost)
    per_label = _price("concept_cost", concept_cost)
    if per_sample == per_label == 0:
        raise InputError("sample_cost and concept_cost are both 0; give at least one a price")
    return per_sample, per_label


def _price(name: str, value: float) -> Fraction:
    if value == 0:
        return Fraction(0)
    try:
        if positive(name, value) <= _MAX_COST:
            return as_decimal(value)
    except InputError:
        pass
    raise InputError(f"{name}: {value!r} is not possible; give a number from 0 to {_MAX_COST:g}")


def as_decimal(value: float) -> Fraction:
    """The decimal that was typed, since in binary 10.5/0.35 is just over 30 and rounds up to 31."""
    return Fraction(repr(float(value)))


def price_text(cost: float) -> str:
    """A cost to the cent, or to three digits if it is very small or very large."""
    return f"{cost:,.2f}".removesuffix(".00") if 1 <= cost < 1e15 else f"{cost:.3g}"


@dataclass(frozen=True)
class Goal:
    """The arguments of `plan_from_pilot` other than the data."""

    target_rmse: float
    sample_cost: float
    concept_cost: float
    concept_prices: Mapping[str, float]
    min_concepts: int
    seed: int

    def __post_init__(self) -> None:
        positive("target_rmse", self.target_rmse)
        check_prices(self.sample_cost, self.concept_cost)
        if self.sample_cost == 0:
            raise InputError(
                "sample_cost: if rows are free, no concept is worth its price; give a cost above 0"
            )
        if not isinstance(self.concept_prices, Mapping):
            raise InputError("concept_prices: give a mapping from concepts' names to prices")
        whole("seed", self.seed)

    def prices(self, concepts: list[str]) -> Floats:
        """The price of one label of each of these concepts."""
        prices = np.full(len(concepts), float(self.concept_cost))
        header = Header(concepts)
        for pattern, value in self.concept_prices.items():
            positions = header.matches(str(pattern))
            if not positions:
                raise InputError(
                    f"concept_prices: {pattern!r} matches no concept; choose among "
                    f"{listed(concepts, 12) or 'those given as concepts'}"
                )
            prices[positions] = float(_price(f"concept_prices: {pattern}", value))
        return prices
