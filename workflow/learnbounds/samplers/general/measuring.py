"""A whole measurement of a batch model: choose the prior, climb, and climb harder if need be."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from learnbounds.samplers.blas import one_blas_thread
from learnbounds.samplers.general.annealing import Rung, anneal
from learnbounds.samplers.general.conditioning import Conditioned, condition
from learnbounds.samplers.general.effort import (
    MANY_WEIGHTS,
    MAX_T,
    POPULATIONS,
    particles_and_moves,
)
from learnbounds.samplers.general.stopping import Climb, Ending, follow, usual_rules
from learnbounds.samplers.general.target import Move, Particles, Prior, Residuals
from learnbounds.samplers.general.verdict import Outcome, tolerance
from learnbounds.samplers.progress import status_line
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

_WIDER = 4.0
_SCOUTING_EFFORT = 0.15
# How many times as far in t as the nearer zero's a brief and a full climb may go.
_FURTHER_RATIOS = (1e8, 1e20)
# A curve that is lower but never levels off comes from a plateau, such as a saturated unit.
_LEVELLED_OFF = (Outcome.CONVERGED, Outcome.DISAGREEMENT)


@dataclass(frozen=True)
class AnnealingPlan:
    """Each climb gets a new `move`, and the next of `efforts`, which `sizes` spends."""

    move: Callable[[Conditioned, Prior], Move]
    efforts: tuple[float, ...]
    populations: int = POPULATIONS
    min_t: float | None = None
    max_t: float = MAX_T
    report: Callable[[Rung], None] = lambda _: None
    sizes: Callable[[int, float], tuple[int, float]] = particles_and_moves


@dataclass(frozen=True, eq=False)
class Measurement:
    """The fields are explained under `MeasuredCoefficient`, which users get."""

    rlct: float
    rlct_se: float
    outcome: Outcome
    reason: str
    t: Floats
    rlct_curve: Floats
    rlct_curve_se: Floats
    read_from: float
    effort: float
    prior_center: Floats
    prior_sd: float
    residual_scales: Floats | None
    weights: Floats | None = None

    @property
    def converged(self) -> bool:
        """Whether the estimate can be relied on."""
        return self.outcome is Outcome.CONVERGED

    @property
    def tolerance(self) -> float:
        """How far from λ a converged estimate may lie."""
        return float(tolerance(self.rlct))


def measure(
    model: Residuals, prior: Prior, schedule: AnnealingPlan, rng: np.random.Generator
) -> Measurement:
    """λ of the zeros that `prior` reaches."""
    with one_blas_thread(), np.errstate(all="ignore"):
        levelled = condition(model, prior, rng)
        for effort in schedule.efforts:
            ladder = _ladder(levelled, schedule, effort, rng)
            climb = Climb(prior, schedule.min_t, schedule.max_t)
            rules = usual_rules(patient=effort == schedule.efforts[-1])
            found = follow(ladder, climb, rules, schedule.report)
            if found.outcome is not Outcome.DISAGREEMENT:
                break
    return Measurement(
        rlct=found.stretch.value,
        rlct_se=found.stretch.se,
        outcome=found.outcome,
        reason=_reason(found, effort, levelled.scales),
        t=np.exp(found.curve.log_t),
        rlct_curve=found.curve.values,
        rlct_curve_se=found.curve.errors,
        read_from=math.exp(found.stretch.start),
        effort=effort,
        prior_center=prior.center,
        prior_sd=prior.sd,
        residual_scales=levelled.scales,
        weights=found.particles.weights,
    )


def _ladder(
    model: Conditioned, schedule: AnnealingPlan, effort: float, rng: np.random.Generator
) -> Iterator[tuple[Rung, Particles]]:
    move = schedule.move(model, model.prior)
    size, moves_per_efold = schedule.sizes(len(model.prior.center), effort)
    start = Particles(model, model.prior.draw(schedule.populations * size, rng))
    return anneal(start, schedule.populations, move, moves_per_efold, rng)


@contextmanager
def rung_progress(shown: bool) -> Iterator[Callable[[Rung], None]]:
    """A `report` that shows how far t has risen."""
    with status_line("measuring λ", shown) as show:
        yield lambda rung: show(f"t = {rung.t:.0e}, t·E[K]/2 = {rung.energy.mean():.3g}")


def look_further(
    near: Measurement,
    model: Residuals,
    prior: Prior,
    schedule: AnnealingPlan,
    rng: np.random.Generator,
) -> Measurement:
    """`near`, unless a more singular zero lies beyond its `prior`, which would then set λ.

    Under a wider prior, small populations settle on different zeros. The most promising is then
    measured afresh under a narrow prior of its own, so choosing it biases nothing. Curves are
    compared at the same t, since many of them still rise there.
    """
    while near.outcome in _LEVELLED_OFF:
        # A climb that failed may have ended too early to go by.
        min_t = near.t[-1] if near.converged else schedule.min_t
        brief_t, full_t = (min(schedule.max_t, ratio * near.t[-1]) for ratio in _FURTHER_RATIOS)
        brief = replace(schedule, efforts=(_SCOUTING_EFFORT,), min_t=min_t, max_t=brief_t)
        try:
            wide = prior.moved(near.prior_center, _WIDER * prior.sd)
            center, reading = _scout(model, wide, brief, near, rng)
            # The best of many reads low by luck, and a false alarm is dear in a large model.
            scatter = near.rlct_se * math.sqrt(
                schedule.populations * near.effort / _SCOUTING_EFFORT
            )
            if not _is_lower(reading + scatter * (len(center) >= MANY_WEIGHTS), near):
                break
            narrow = prior.moved(center, prior.sd / 2)
            far = measure(model, narrow, brief, rng)
            # Little effort reads high, so this is lenient.
            if far.outcome not in _LEVELLED_OFF or not _is_lower(far.rlct - far.rlct_se, near):
                break
            for effort in schedule.efforts:
                full = replace(brief, efforts=(effort,), max_t=full_t)
                far = measure(model, narrow, full, rng)
                if far.outcome is not Outcome.DISAGREEMENT or not _is_lower(far.rlct, near):
                    break
        except InputError:  # The residuals are not defined that far out.
            break
        noise = 2 * math.hypot(far.rlct_se, near.rlct_se)
        if far.outcome is Outcome.NO_ZERO or not _is_lower(far.rlct, near, noise):
            break
        # If it has not converged, nor has the measurement: λ may be that low.
        near = far
    return near


def _scout(
    model: Residuals,
    prior: Prior,
    schedule: AnnealingPlan,
    near: Measurement,
    rng: np.random.Generator,
) -> tuple[Floats, float]:
    """Where the best population ends, and its energy over the top of `near`'s ladder.

    The best would have the most evidence at t², if its energy stayed as it is.
    """
    with one_blas_thread(), np.errstate(all="ignore"):
        ladder = _ladder(condition(model, prior, rng), schedule, schedule.efforts[0], rng)
        rungs: list[Rung] = []
        while not rungs or rungs[-1].t < near.t[-1]:
            rung, particles = next(ladder)
            rungs.append(rung)
            schedule.report(rung)
    energy = np.mean([each.energy for each in rungs if each.t >= near.read_from], axis=0)
    best = np.argmax(rung.log_evidence - math.log(rung.t) * energy)
    return particles.sample(schedule.populations).weights[best], float(energy[best])


def _is_lower(rlct: float, near: Measurement, noise: float = 0) -> bool:
    return rlct < near.rlct - max(near.tolerance / 2, noise)


def _reason(found: Ending, effort: float, scales: Floats | None) -> str:
    t = f"t = {math.exp(found.curve.log_t[-1]):.0e}"
    norms = np.linalg.norm(found.particles.values / (1 if scales is None else scales), axis=1)
    return {
        Outcome.CONVERGED: "",
        Outcome.NOT_FLAT: f"the curve has not flattened by {t}; raise max_t",
        Outcome.DISAGREEMENT: f"the populations disagree; raise effort above {effort:g}",
        Outcome.NO_ZERO: (
            f"the residuals never reach zero: the least ‖r‖ is {norms.min():.2g}; check that the "
            "model can fit its truth exactly, in float64, or widen bounds, radius or prior_sd"
        ),
        Outcome.ROUNDING: (
            f"float64 runs out at {t}, before the curve has flattened; raise the precision of "
            "the residuals: put the truth at w = 0, and take no difference of large numbers"
        ),
    }[found.outcome]
