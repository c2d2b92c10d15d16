"""The ways in which a measurement can end. `measure/explanations.py` puts them into words."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Generic, TypeVar

from learnbounds.support.arrays import Floats

_Values = TypeVar("_Values", float, Floats)


class LlcOutcome(Enum):
    """Whether an estimate can be trusted, and if not, which check it has failed."""

    CONVERGED = auto()

    # These are seen in one trace.
    DRIFTING = auto()
    CHAINS_DISAGREE = auto()
    VIRIAL_TOO_HIGH = auto()
    VIRIAL_TOO_LOW = auto()

    # These are seen in the runs at one nβ.
    DEPENDS_ON_STEP = auto()
    ERROR_TOO_LARGE = auto()
    ROUNDING = auto()
    FROZEN = auto()
    DIVERGED = auto()

    # These say how far a measurement had come at its deadline.
    OUT_OF_TIME_BEFORE_DRAWS = auto()
    OUT_OF_TIME_BEFORE_CHECKS = auto()
    OUT_OF_TIME_BEFORE_PRECISION = auto()
    OUT_OF_TIME_BEFORE_LIMIT = auto()

    # These say why a curve has no limit.
    NOT_FLAT = auto()
    NOT_FLAT_BEFORE_ROUNDING = auto()
    NOT_FLAT_WITHIN_REACH = auto()
    CURVE_BELOW_ZERO = auto()

    # These are seen in the moments of losses.
    MOSTLY_NOISE = auto()
    NOT_FINITE = auto()

    # These are faults of the target. The sampler cannot see them, so its caller looks for them.
    FALSE_GRADIENT = auto()
    FALSE_LOSS = auto()


@dataclass(frozen=True)
class LlcVerdict:
    """An outcome, with the named values that show it, such as the means of a drifting run."""

    outcome: LlcOutcome
    evidence: Mapping[str, Any] = field(default_factory=dict)

    @property
    def converged(self) -> bool:
        return self.outcome is LlcOutcome.CONVERGED


PASSED = LlcVerdict(LlcOutcome.CONVERGED)


@dataclass(frozen=True)
class LlcEstimate:
    """A local learning coefficient, its standard error and the verdict on it.

    Tolerances are shares of `scale`, which is about the size of `llc` but always above 0.
    `step_bias` is the part of `se` that is due to the step size.
    """

    llc: float
    se: float
    scale: float
    verdict: LlcVerdict = PASSED
    step_bias: float = 0

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    def flagged(self, outcome: LlcOutcome, **evidence: float) -> "LlcEstimate":
        """Return the same numbers with another verdict."""
        return replace(self, verdict=LlcVerdict(outcome, evidence))


@dataclass(frozen=True)
class Measured(Generic[_Values]):
    """A number or an array, and its standard error."""

    value: _Values
    se: _Values

    def times(self, factor: float) -> "Measured[_Values]":
        return Measured(self.value * factor, self.se * abs(factor))


def no_estimate(outcome: LlcOutcome) -> LlcEstimate:
    return LlcEstimate(math.nan, math.nan, math.nan, LlcVerdict(outcome))
