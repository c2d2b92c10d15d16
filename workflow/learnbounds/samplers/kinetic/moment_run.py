"""Records the moments of losses at one nβ, until little of the result is noise.

A short run at the coarse step comes first. The moments are recorded at half that step, and the
energy of the same draws must pass every check that a learning coefficient would.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.kinetic import reductions
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.judgement import Precision, compare_steps, judge, rounding_matters
from learnbounds.samplers.kinetic.moments import MeanProducts, SegmentedMoments, noise_share
from learnbounds.samplers.kinetic.outcome import PASSED, LlcEstimate, LlcOutcome, LlcVerdict
from learnbounds.samplers.kinetic.run import run
from learnbounds.samplers.kinetic.sampler import KineticSampler, Observer
from learnbounds.samplers.kinetic.target import Array
from learnbounds.samplers.kinetic.thresholds import MOMENTS, RUN, STEP
from learnbounds.samplers.kinetic.trace import DrawBlock, make_trace
from learnbounds.samplers.kinetic.tuning import DivergedError
from learnbounds.samplers.kinetic.warmup import reach, settle
from learnbounds.support.arrays import Floats, Ints

_CURED_BY_SHORTER_STEPS = (LlcOutcome.DEPENDS_ON_STEP, LlcOutcome.VIRIAL_TOO_HIGH)
_CURED_BY_SETTLING = (LlcOutcome.DRIFTING, LlcOutcome.CHAINS_DISAGREE, LlcOutcome.VIRIAL_TOO_LOW)


@dataclass(frozen=True)
class MomentQuery:
    """What to record, and how precisely.

    Attributes
    ----------
    observe
        Maps the chains' positions to an array of (values, chains).
    left, right
        The indices of the values that are multiplied with each other.
    rows
        The number of rows that `observe` passes through the model.
    reduce
        Computes the result, of which a share of `precision` may be noise.
    friction_factor
        The friction as a multiple of the usual one. It counts only if each step takes all the rows,
        since minibatches would have to grow as much as it falls.
    """

    observe: Callable[[Array], Array]
    left: Ints
    right: Ints
    rows: int
    reduce: Callable[[SegmentedMoments], MeanProducts]
    precision: float
    friction_factor: float = 1


class MomentRun(NamedTuple):
    """The moments, which are None if there were too few draws, and the verdict on the chains.

    `relative_bias` is the share by which the step and the minibatches may have moved the result.
    """

    moments: SegmentedMoments | None
    verdict: LlcVerdict
    relative_bias: float = 0


NO_DRAWS = MomentRun(None, LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS))


def record_moments(
    sampler: KineticSampler, nbeta: float, rounding: float, query: MomentQuery
) -> MomentRun:
    """Bring the chains to `nbeta`, and record. `rounding` is the rounding error of the loss."""
    # The heat of minibatches cannot be subtracted from a moment, so it has to be smaller.
    sampler.tuner.max_bias = min(sampler.tuner.max_bias, MOMENTS.bias_per_noise * query.precision)
    sampler.set_nbeta(min(sampler.posterior.nbeta, nbeta))
    try:
        reach(sampler, nbeta)
        coarse = _coarse_estimate(sampler)
        for halvings in range(1, RUN.max_halvings + 1):
            recorder = _MomentRecorder(sampler, STEP.coarse_step / 2**halvings, query, coarse)
            found = recorder.record()
            if found.verdict.outcome not in _CURED_BY_SHORTER_STEPS:
                break
            coarse = recorder.energy
    except OutOfTimeError:
        return NO_DRAWS
    except DivergedError:
        return MomentRun(None, LlcVerdict(LlcOutcome.DIVERGED))
    if sampler.tuner.frozen:
        return found._replace(verdict=LlcVerdict(LlcOutcome.FROZEN))
    if recorder.energy is not None and rounding_matters(recorder.energy, nbeta * rounding):
        return found._replace(verdict=LlcVerdict(LlcOutcome.ROUNDING))
    if coarse is None:
        return found._replace(verdict=LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS))
    return found


def _coarse_estimate(sampler: KineticSampler) -> LlcEstimate | None:
    """Return None if the run needs more than its share of the time."""
    deadline = sampler.deadline
    sampler.deadline = deadline.share(RUN.coarse_share_of_time)
    coarse = run(sampler, STEP.coarse_step, Precision(MOMENTS.coarse_precision))
    sampler.deadline = deadline
    return None if coarse.out_of_time else coarse.estimate


class _MomentRecorder:
    """One run at one step size. Numbers of draws are those of each chain.

    Attributes
    ----------
    energy
        The estimate of the learning coefficient when the run was last judged.
    """

    def __init__(
        self, sampler: KineticSampler, step: float, query: MomentQuery, coarse: LlcEstimate | None
    ) -> None:
        self.energy: LlcEstimate | None = None
        self._sampler = sampler
        self._step = step
        self._query = query
        self._coarse = coarse
        self._chains = sampler.posterior.target.chains
        self._takes_all_rows = sampler.tuner.batch_size == sampler.posterior.target.n_rows
        self._relative_bias = 0.0

        relaxation_time = sampler.tuner.relaxation_time(step)
        self._observer = Observer(query.observe, _gap(sampler, query.rows, relaxation_time))
        finer = max(1, MOMENTS.usual_precision / query.precision)
        self._max_draws = MOMENTS.max_draws * finer**2
        self._start_afresh()
        steps_per_slot = np.clip(
            MOMENTS.relaxations_per_slot * relaxation_time,
            MOMENTS.min_steps_per_slot,
            MOMENTS.max_steps_per_slot,
        )
        draws_per_slot = max(steps_per_slot / self._observer.gap, MOMENTS.min_draws_per_slot)
        self._min_draws = draws_per_slot * self._moments.fewest_slots

    def record(self) -> MomentRun:
        try:
            # The chains are still adapted to the longer step.
            settle(self._sampler, self._step, relaxations=1, tune=False)
            verdict = self._attempt()
            for _ in range(MOMENTS.max_restarts):
                if verdict.outcome in _CURED_BY_SETTLING:
                    self._min_draws *= 2
                    self._start_afresh()
                    verdict = self._attempt()
        except OutOfTimeError:
            self._add_pending()
            if self._draws < self._moments.fewest_slots:
                raise
            verdict = self._verdict_at_deadline()
        return MomentRun(self._moments, verdict, self._relative_bias)

    def _start_afresh(self) -> None:
        self._moments = SegmentedMoments(self._chains)
        self._blocks: list[DrawBlock] = []
        self._pending: list[Floats] = []
        self._draws = 0

    def _attempt(self) -> LlcVerdict:
        """Extend the run until it is precise enough, fails a check, or has spent its draws."""
        wanted = self._moments.round_up(self._min_draws)
        self._sampler.status.expect_at_least(wanted * self._observer.gap)
        while True:
            self._extend_to(wanted)
            verdict = self._check_energy()
            if not verdict.converged:
                return verdict
            found = self._query.reduce(self._moments)
            # The noise falls with the square root of the length.
            needed_growth = (noise_share(found.means) / self._query.precision) ** 2
            if not math.isfinite(needed_growth):
                return LlcVerdict(LlcOutcome.NOT_FINITE)
            too_slow = found.segment_correlation > MOMENTS.max_segment_correlation
            if too_slow:
                needed_growth = max(needed_growth, RUN.max_extension)
            if needed_growth <= 1 or wanted >= self._max_draws:
                return LlcVerdict(LlcOutcome.ERROR_TOO_LARGE) if too_slow else PASSED
            needed = min(wanted * needed_growth, self._max_draws)
            self._sampler.status.expect((needed - wanted) * self._observer.gap)
            wanted = self._moments.round_up(min(needed, wanted * RUN.max_extension))

    def _extend_to(self, wanted: int) -> None:
        sampler = self._sampler
        while self._draws < wanted:
            divergences = sampler.tuner.divergences
            block = sampler.advance(self._step, self._friction(), observer=self._observer)
            if sampler.tuner.divergences > divergences:
                # The earlier blocks had a step that turned out to be unstable.
                self._start_afresh()
            self._blocks.append(block._replace(observed=None))
            if block.observed is not None:
                self._pending.append(block.observed[: wanted - self._draws])
                self._draws += len(self._pending[-1])
            if sum(observed.size for observed in self._pending) > MOMENTS.pending_values:
                self._add_pending()
        self._add_pending()

    def _friction(self) -> float:
        usual = self._sampler.tuner.friction(self._step)
        return usual * self._query.friction_factor if self._takes_all_rows else usual

    def _add_pending(self) -> None:
        if self._pending:
            observed = np.concatenate(self._pending)
            self._moments.add(observed[..., self._query.left], observed[..., self._query.right])
            self._pending = []

    def _check_energy(self) -> LlcVerdict:
        trace = make_trace(self._blocks, self._sampler.posterior)
        self.energy = judge(trace)
        if self._coarse is not None:
            self.energy = compare_steps(self.energy, self._coarse)
        self._relative_bias = reductions.relative_bias(trace, self.energy)
        return self.energy.verdict

    def _verdict_at_deadline(self) -> LlcVerdict:
        if self._draws >= self._min_draws and self._check_energy().converged:
            return LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_PRECISION)
        return LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS)


def _gap(sampler: KineticSampler, rows: int, relaxation_time: float) -> int:
    """Return the steps between draws that give the least variance for the time.

    If a draw costs c steps, that product is about (1 + gap/`relaxation_time`)·(1 + c/gap).
    """
    overhead = sampler.posterior.target.overhead_rows
    cost = MOMENTS.forward_cost * (rows + overhead) / (sampler.tuner.batch_size + overhead)
    return max(MOMENTS.min_gap, round(math.sqrt(cost * relaxation_time)))
