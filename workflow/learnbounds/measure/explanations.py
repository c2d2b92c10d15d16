"""Puts the outcomes of the kinetic sampler into words. No other module does."""

from collections.abc import Mapping
from typing import NamedTuple

from learnbounds.samplers.kinetic.outcome import LlcOutcome, LlcVerdict


class _Explanation(NamedTuple):
    """What happened, with the names of the verdict's evidence in braces, and what to do."""

    finding: str
    advice: str


_EASIER_DENSITY = "raise γ or lower nβ"
_MAY_BE_DESCENDING = (
    f'{_EASIER_DENSITY}, or try labels="model" in case the chains are descending to a lower loss'
)
_QUOTE_A_POINT = "no limit is within reach, so quote the coefficient at a stated nβ and γ"
_MORE_TIME = "give more seconds, a larger γ or a smaller nβ"
_USE_FLOAT64 = "use float64, as with model.double()"
_VIRIAL = "the virial check fails: E[(w − w*)·∇U] is {ratio:.3g} times the number of weights"

_EXPLANATIONS = {
    LlcOutcome.DRIFTING: _Explanation(
        "the chains still drift, from {early:.4g} to {late:.4g}", _MAY_BE_DESCENDING
    ),
    LlcOutcome.CHAINS_DISAGREE: _Explanation(
        "the chains disagree, from {lowest:.4g} to {highest:.4g}", _MAY_BE_DESCENDING
    ),
    LlcOutcome.VIRIAL_TOO_HIGH: _Explanation(_VIRIAL, _MAY_BE_DESCENDING),
    LlcOutcome.VIRIAL_TOO_LOW: _Explanation(_VIRIAL, _MAY_BE_DESCENDING),
    LlcOutcome.DEPENDS_ON_STEP: _Explanation(
        "the result moves with the step or the batch size, from {coarse:.4g} to {fine:.4g}",
        f"the loss has sharp kinks at this temperature, so {_EASIER_DENSITY}",
    ),
    LlcOutcome.ERROR_TOO_LARGE: _Explanation(
        "the chains move too slowly for a useful standard error", _MAY_BE_DESCENDING
    ),
    LlcOutcome.ROUNDING: _Explanation("nβ magnifies the loss's rounding errors", _USE_FLOAT64),
    LlcOutcome.FROZEN: _Explanation("the chains cannot cross the flat directions", _EASIER_DENSITY),
    LlcOutcome.DIVERGED: _Explanation(
        "every step diverges", "check that the loss is finite near the given weights"
    ),
    LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS: _Explanation(
        "the time ran out before the first draw", _MORE_TIME
    ),
    LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS: _Explanation(
        "the time ran out before the checks were passed, so the result may be off by more than "
        "its error",
        _MORE_TIME,
    ),
    LlcOutcome.OUT_OF_TIME_BEFORE_PRECISION: _Explanation(
        "the time ran out before the standard error was small enough",
        "give more seconds, or a coarser precision",
    ),
    LlcOutcome.OUT_OF_TIME_BEFORE_LIMIT: _Explanation(
        "the time ran out before the curve's limit was confirmed", _MORE_TIME
    ),
    LlcOutcome.NOT_FLAT: _Explanation("the curve is not flat", _QUOTE_A_POINT),
    LlcOutcome.NOT_FLAT_BEFORE_ROUNDING: _Explanation(
        "the curve is not flat where rounding errors begin", _USE_FLOAT64
    ),
    LlcOutcome.NOT_FLAT_WITHIN_REACH: _Explanation(
        "the curve is not flat at the largest nβ that can be sampled", _QUOTE_A_POINT
    ),
    LlcOutcome.CURVE_BELOW_ZERO: _Explanation("the curve falls below 0", _QUOTE_A_POINT),
    LlcOutcome.MOSTLY_NOISE: _Explanation(
        "{share:.0%} of the result is noise",
        "give a smaller precision, which allows a longer run, or raise γ",
    ),
    LlcOutcome.NOT_FINITE: _Explanation(
        "a loss is not finite where the chains went", "raise γ, or leave out the rows with NaN"
    ),
    LlcOutcome.FALSE_GRADIENT: _Explanation(
        "its gradient is not that of its loss, for {names}",
        "look for detach, stop_gradient, a hook, a write to the weights or rounding to half "
        "precision, or leave those weights out with `only`",
    ),
    LlcOutcome.FALSE_LOSS: _Explanation(
        "near its weights, a plain call and a pass with a gradient differ in loss by "
        "{difference:.2g}",
        "look for half precision, or for a copy of the weights that is kept between passes",
    ),
}

_NO_MINIMUM = (
    "the result is negative, so the weights are at no minimum of this loss: lower losses lie "
    'nearby. With labels="model" they are at one by construction'
)


def explain(verdict: LlcVerdict) -> str:
    """Say what went wrong and what to do about it. The text is empty if nothing went wrong."""
    if verdict.converged:
        return ""
    return f"{_finding(verdict)}; {_EXPLANATIONS[verdict.outcome].advice}"


def explain_curve(failures: Mapping[float, LlcVerdict], is_negative: bool) -> str:
    """Explain the failures at each nβ and a negative result, and give each piece of advice once."""
    parts = [f"at nβ = {nbeta:.3g}, {_finding(verdict)}" for nbeta, verdict in failures.items()]
    for verdict in failures.values():
        advice = _EXPLANATIONS[verdict.outcome].advice
        if advice not in parts:
            parts.append(advice)
    if is_negative:
        parts.append(_NO_MINIMUM)
    return "; ".join(parts)


def explain_no_start() -> str:
    return (
        "the time ran out while the data were read and the model was checked; give more seconds, "
        "or fewer rows"
    )


def explain_distant_fault(verdict: LlcVerdict) -> str:
    """Explain a fault of the model that shows only where the chains ended."""
    return (
        f"where the chains went, the model fails a check: {explain(verdict)}. A larger γ keeps "
        "the chains closer to the given weights"
    )


def _finding(verdict: LlcVerdict) -> str:
    return _EXPLANATIONS[verdict.outcome].finding.format(**verdict.evidence)
