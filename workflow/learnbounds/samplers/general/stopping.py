"""The rules that end a climb up the ladder of t.

A rule looks at the climb so far. It returns None if it has no objection, `Outcome.NOT_FLAT` if
the climb must go on, or the outcome with which it fails. The first objection counts, and a climb
to which no rule objects has converged.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.general.annealing import EnergyCurve, Rung, Stretch
from learnbounds.samplers.general.descent import ROUNDING, descend, term_sizes
from learnbounds.samplers.general.target import Particles, Prior
from learnbounds.samplers.general.verdict import Outcome, tolerance
from learnbounds.support.arrays import Floats

# The rules are applied whenever t has risen by this many e-folds.
_CHECK_EFOLDS = 2.0
_SHORTEST_LADDER_EFOLDS = 6.0
# Below this log t, a population that has not found the zeros may yet do so.
_SEARCH_EFOLDS = 14.0
# How many e-folds the curve is followed after the last weak direction has come in.
_SETTLING_EFOLDS = 16.0
# A slope or a floor counts in the energy once log t·slope² has passed this.
_COUNTS = 3.0
_SAMPLE = 32


def least_efolds(rlct: float) -> float:
    """The log t below which flatness is not believed: 10¹⁷ for λ up to 1, and never below 10⁹.

    The curve of six tanh units is flat around t = 10⁷, and 7% too high. A larger λ has a wider
    tolerance, in which such a hump is lost sooner.
    """
    return math.log(10) * max(9, 17 / max(rlct, 1) ** 0.25)


@dataclass
class Checkpoint:
    """A few of the particles at one rung, and the mean prior energy of them all."""

    log_t: float
    sample: Particles
    prior_energy: float

    @cached_property
    def log_stiffnesses(self) -> Floats:
        """Typical log t·slope² of each singular direction and weight; NaN if it is rounding."""
        slopes = self.sample.slopes
        singular = np.linalg.svd(np.nan_to_num(slopes), compute_uv=False)
        typical = np.median(np.hstack([singular, np.linalg.norm(slopes, axis=2)]), axis=0)
        return np.where(typical > ROUNDING * typical[0], self.log_t + 2 * np.log(typical), np.nan)


@dataclass
class Climb:
    """All that the rules see. From log t = `origin` on, the curve can be the limit."""

    prior: Prior
    min_t: float | None = None
    max_t: float = math.inf
    rungs: list[Rung] = field(default_factory=list)
    snapshots: list[Checkpoint] = field(default_factory=list)
    origin: float = 0.0
    curve: EnergyCurve = field(init=False)

    def look_at(self, particles: Particles) -> None:
        """Bring the curve up to the last rung, whose particles these are."""
        self.curve = EnergyCurve(self.rungs)
        # Slopes would fill the memory on a long ladder.
        for old in self.snapshots[-4:]:
            old.sample.forget_slopes()
        energy = float(self.prior.energies(particles.weights).mean())
        self.snapshots.append(Checkpoint(self.log_t, particles.sample(_SAMPLE), energy))

    @property
    def log_t(self) -> float:
        return math.log(self.rungs[-1].t)

    def last(self, share: float = 1 / 3) -> Stretch:
        """This last share of the ladder, in log t. λ is read from the last third."""
        length = max(self.log_t - self.origin, _SHORTEST_LADDER_EFOLDS)
        return self.curve.read(self.curve.log_t[-1] - share * length)

    @property
    def tolerance(self) -> float:
        return float(tolerance(self.last().value))

    @property
    def needed_log_t(self) -> float:
        usual = least_efolds(self.last().value) if self.min_t is None else math.log(self.min_t)
        return max(usual, self.origin + _SETTLING_EFOLDS) if self.origin else usual


Rule = Callable[[Climb], Outcome | None]


@dataclass(frozen=True)
class Stuck:
    """A floor under K adds to the mean energy and not to its variance, and λ is at most dim/2.

    It objects if at least a `share` of the populations lie on one.
    """

    share: float
    excess: float = 50.0

    def __call__(self, climb: Climb) -> Outcome | None:
        rung = climb.rungs[-1]
        stuck = np.mean(rung.energy > self.excess * (rung.variance + len(climb.prior.center)))
        if stuck == 0 or stuck < self.share:
            return None
        if stuck == 1:
            return Outcome.NO_ZERO
        lost = stuck < 0.5 and climb.log_t > _SEARCH_EFOLDS
        return Outcome.DISAGREEMENT if lost else Outcome.NOT_FLAT


@dataclass(frozen=True)
class Roughness:
    """The residuals no longer follow their slopes over a step that is small for them.

    The step should `shrink` them by this share, and may `miss` by this share of that.
    """

    shrink: float = 0.03
    miss: float = 0.1
    negligible_miss: float = 1e-3
    longest_step: float = 1e-5
    share: float = 0.25

    def __call__(self, climb: Climb) -> Outcome | None:
        here, prior = climb.snapshots[-1].sample, climb.prior
        gradients, norms = np.einsum("ijk,ik->ij", here.slopes, here.values), here.norms()
        steepness = np.linalg.norm(gradients, axis=1)
        shifts = -self.shrink * (norms / steepness)[:, None] ** 2 * gradients
        # Near a minimum above 0 the step would be long, and curvature would pass for rounding.
        slopes = np.linalg.norm(here.slopes, axis=(1, 2))
        length = np.minimum(self.shrink * norms / slopes, self.longest_step * prior.sd)
        shifts *= np.minimum(1, length / np.linalg.norm(shifts, axis=1))[:, None]
        usable = prior.holds(here.weights + shifts)
        there = Particles(here.model, here.weights + np.where(usable[:, None], shifts, 0))
        predicted = np.einsum("ij,ijk->ik", shifts, (here.slopes + there.slopes) / 2)
        missed = np.linalg.norm(there.values - here.values - predicted, axis=1)
        allowed = self.miss * np.linalg.norm(predicted, axis=1)
        rough = usable & (missed > np.maximum(allowed, self.negligible_miss * norms))
        return Outcome.ROUNDING if np.mean(rough | (norms == 0)) > self.share else None


@dataclass(frozen=True)
class PopulationsDisagree:
    """The standard error or the correction for lag exceeds so many `tolerances`.

    It applies from this share of the needed log t, and never below `least_log_t`.
    """

    tolerances: float = 1.0
    from_share: float = 0.0
    least_log_t: float = -math.inf
    standard_errors: float = 3.0

    def __call__(self, climb: Climb) -> Outcome | None:
        if climb.log_t <= max(self.from_share * climb.needed_log_t, self.least_log_t):
            return None
        last = climb.last()
        strain = max(self.standard_errors * last.se, abs(last.correction))
        return Outcome.DISAGREEMENT if strain > self.tolerances * climb.tolerance else None


def too_early(climb: Climb) -> Outcome | None:
    return Outcome.NOT_FLAT if climb.log_t < climb.needed_log_t else None


@dataclass(frozen=True)
class Escape:
    """The particles keep K small by moving ever further out in the prior's tail.

    That ends the climb once it has gone `patience` times as far as it needed to.
    """

    least_rise: float = 0.5
    patience: float = 2.0

    def __call__(self, climb: Climb) -> Outcome | None:
        log_t, energies = np.transpose([(s.log_t, s.prior_energy) for s in climb.snapshots])
        efolds = max(climb.log_t - climb.origin, 0) / 2
        rise = energies[-1] - np.interp(climb.log_t - efolds, log_t, energies)
        rate = min(climb.last().value / 2, 2 * climb.tolerance)
        if not rise > max(self.least_rise, efolds * rate):
            return None
        lost = climb.log_t > self.patience * climb.needed_log_t
        return Outcome.NO_ZERO if lost else Outcome.NOT_FLAT


@dataclass
class WeakDirection:
    """A direction is stiffening at this `rate` an e-fold, but does not count yet.

    A median slope also jumps when particles move between two kinds of zero. A weak direction goes
    on stiffening, so it is watched for `confirming_efolds` before the origin moves to it.
    """

    rate: float = 0.6
    confirming_efolds: float = 5.0
    snapshots_back: int = 3
    _noticed: Checkpoint | None = None

    def __call__(self, climb: Climb) -> Outcome | None:
        now, then = climb.snapshots[-1], self._noticed
        counts = _COUNTS - 2 * math.log(climb.prior.sd)
        if then is None:
            earlier = climb.snapshots[-1 - self.snapshots_back :][0]
            self._noticed = now if self._efolds_ahead(earlier, now, now, counts) else None
            return Outcome.NOT_FLAT if self._noticed else None
        if now.log_t < then.log_t + self.confirming_efolds:
            return Outcome.NOT_FLAT
        self._noticed = None
        return _wait(climb, self._efolds_ahead(then, now, then, counts))

    def _efolds_ahead(
        self, earlier: Checkpoint, now: Checkpoint, weak_at: Checkpoint, counts: float
    ) -> float:
        rates = (now.log_stiffnesses - earlier.log_stiffnesses) / (now.log_t - earlier.log_t)
        weak = (rates > self.rate) & (weak_at.log_stiffnesses < counts)
        ahead = (counts - now.log_stiffnesses[weak]) / rates[weak]
        return float(np.max(np.maximum(ahead, 0.1), initial=0))


@dataclass(frozen=True)
class Floor:
    """This `share` of descents come to rest above 0, on a floor that t does not feel yet."""

    share: float = 0.75
    steps: int = 60
    resting_steps: int = 20
    resting_fall: float = 0.01

    def __call__(self, climb: Climb) -> Outcome | None:
        sample = climb.snapshots[-1].sample
        starts = sample.weights[:: 2 if sample.weights.shape[1] <= 50 else 8]
        ends, norms, _ = descend(starts, sample.model, climb.prior, self.steps)
        resting = norms[-1] > (1 - self.resting_fall) * norms[-self.resting_steps]
        resting &= norms[-1] > 100 * ROUNDING * np.maximum(term_sizes(ends), 1)
        if resting.mean() < self.share:
            return None
        return _wait(climb, _COUNTS - climb.log_t - 2 * math.log(np.median(norms[-1, resting])))


def _wait(climb: Climb, efolds: float) -> Outcome | None:
    """Move the origin so far ahead, if that is ahead."""
    if efolds <= 0:
        return None
    climb.origin = climb.log_t + efolds
    return Outcome.NOT_FLAT


@dataclass(frozen=True)
class Slope:
    """The curve moves by so many `tolerances` over the last half of the ladder."""

    tolerances: float = 1.5

    def __call__(self, climb: Climb) -> Outcome | None:
        flat = abs(climb.last(1 / 2).rise) < self.tolerances * climb.tolerance
        return None if flat else Outcome.NOT_FLAT


@dataclass(frozen=True)
class Creep:
    """A curve that counts as flat still rises by so many `tolerances`, and is worth following.

    x⁴y⁵z⁶ rises for dozens of decades, much as it would with a multiplicity. The climb may go
    `reach` times as far as usual, or `cheap_reach` times with up to `cheap_weights`.
    """

    tolerances: float = 0.25
    reach: float = 1.5
    cheap_reach: float = 4.0
    cheap_weights: int = 16

    def __call__(self, climb: Climb) -> Outcome | None:
        last = climb.last()
        reach = self.cheap_reach if len(climb.prior.center) <= self.cheap_weights else self.reach
        if climb.min_t or climb.log_t > climb.origin + reach * least_efolds(last.value):
            return None
        before = climb.curve.read(2 * last.start - climb.log_t, last.start)
        least = max(self.tolerances * climb.tolerance, math.hypot(last.se, before.se))
        return Outcome.NOT_FLAT if last.value - before.value > least else None


class Rules(NamedTuple):
    """A climb has converged if it meets those `required`, and goes on until it meets the rest."""

    required: Sequence[Rule]
    wished: Sequence[Rule] = ()


def usual_rules(patient: bool) -> Rules:
    """Unless `patient`, they give up early on populations that have drifted far apart."""
    early = PopulationsDisagree(tolerances=3, from_share=0.6, least_log_t=_SEARCH_EFOLDS)
    failures: list[Rule] = [Stuck(share=1), Roughness(), Stuck(share=0), *[early] * (not patient)]
    late: list[Rule] = [
        too_early,
        Escape(),
        WeakDirection(),
        Floor(),
        PopulationsDisagree(),
        Slope(),
    ]
    return Rules(failures + late, [Creep()])


class Ending(NamedTuple):
    """The curve, its last third, why it ends there, and the particles at its end."""

    curve: EnergyCurve
    stretch: Stretch
    outcome: Outcome
    particles: Particles


def follow(
    ladder: Iterator[tuple[Rung, Particles]],
    climb: Climb,
    rules: Rules,
    report: Callable[[Rung], None],
) -> Ending:
    """Climb `ladder` until the rules end it, or `climb.max_t` is reached."""
    # A converged ending is kept, in case the attempt to better it fails.
    good_enough: Ending | None = None
    while True:
        rung, particles = next(ladder)
        climb.rungs.append(rung)
        report(rung)
        at_top = rung.t >= climb.max_t
        checked = climb.snapshots[-1].log_t if climb.snapshots else -math.inf
        if not at_top and climb.log_t < checked + _CHECK_EFOLDS:
            continue
        climb.look_at(particles)
        origin = climb.origin
        outcome = _verdict(climb, rules.required) if rung.t >= 1 else Outcome.NOT_FLAT
        if climb.origin != origin:
            good_enough = None
        kept = Particles(particles.model, particles.weights.copy(), particles.values.copy())
        ending = Ending(climb.curve, climb.last(), outcome, kept)
        if outcome in (Outcome.ROUNDING, Outcome.DISAGREEMENT):
            return good_enough or ending
        if at_top or outcome is Outcome.NO_ZERO:
            return ending
        if outcome is Outcome.CONVERGED:
            if _verdict(climb, rules.wished) is Outcome.CONVERGED:
                return ending
            good_enough = ending


def _verdict(climb: Climb, rules: Sequence[Rule]) -> Outcome:
    return next(filter(None, (rule(climb) for rule in rules)), Outcome.CONVERGED)
