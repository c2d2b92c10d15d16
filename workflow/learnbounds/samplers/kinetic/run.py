"""Records a trace at the present nβ, and decides how long it must be.

A run is extended until its checks pass and its standard error is small, or until its steps are
spent. It is then repeated at half the step size, which shows the bias from the step and from the
minibatches.

A deadline never lowers the bar. A run that it cuts short gives its estimate so far, flagged.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from learnbounds.samplers.kinetic.deadline import NEVER, Deadline, OutOfTimeError
from learnbounds.samplers.kinetic.fluctuation import fluctuation_observer, trace_with_fluctuation
from learnbounds.samplers.kinetic.judgement import (
    Precision,
    check_errors,
    compare_steps,
    estimate_unchecked,
    judge,
)
from learnbounds.samplers.kinetic.outcome import LlcEstimate, LlcOutcome
from learnbounds.samplers.kinetic.sampler import KineticSampler
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS, RUN, STEP
from learnbounds.samplers.kinetic.trace import DrawBlock
from learnbounds.samplers.kinetic.warmup import settle

if TYPE_CHECKING:
    import xarray as xr

_TOO_SHORT_TO_JUDGE = (LlcOutcome.OUT_OF_TIME_BEFORE_DRAWS, LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS)


@dataclass(frozen=True)
class JudgedRun:
    """A trace and the estimate from it, and whether a limit on steps or on time ended the run."""

    trace: "xr.Dataset"
    estimate: LlcEstimate
    out_of_steps: bool = False
    out_of_time: bool = False


def run(
    sampler: KineticSampler,
    step: float,
    precision: Precision,
    *,
    brief: bool = False,
    refine_until: Deadline = NEVER,
) -> JudgedRun:
    """Run until the checks pass and the standard error is small enough.

    A `brief` run is one point of a curve. It need not cross the flat directions, because the
    curve's other points check those. After `refine_until`, passing the checks is enough.
    """
    recorder = _Recorder(sampler, step, brief)
    steps_before = sampler.steps_taken
    length = recorder.first_length
    dropped = 0
    sampler.status.expect_at_least(length * BLOCK_STEPS)
    stop_at = NEVER
    while True:
        try:
            blocks = recorder.extend_to(length, stop_at)
        except OutOfTimeError:
            return _cut_short(sampler, recorder, dropped, brief)
        length = len(blocks)
        trace = trace_with_fluctuation(blocks[dropped:], sampler)
        estimate = judge(trace, brief=brief)
        steps = sampler.steps_taken - steps_before
        if steps > _max_steps(estimate, brief):
            return JudgedRun(trace, estimate, out_of_steps=True)
        # The standard error falls with the square root of the length.
        needed_growth = (estimate.se / (precision.share * precision.scale(estimate))) ** 2
        if not brief:
            sampler.status.expect(_steps_to_come(steps, needed_growth, step))
        if not estimate.converged and length < recorder.first_length * _max_growth(estimate):
            # The chains may still have been settling, so the first half is dropped.
            dropped = max(dropped, length // 2)
            length = 2 * length
            stop_at = NEVER
        elif estimate.converged and needed_growth > 1 and not refine_until.has_passed():
            growth = min(max(needed_growth, RUN.min_extension), RUN.max_extension)
            length = math.ceil(length * growth)
            stop_at = refine_until
        else:
            return JudgedRun(trace, estimate)
        length = recorder.round_up(length)


def refine(
    sampler: KineticSampler,
    coarse: JudgedRun,
    precision: Precision,
    rounding: float,
    *,
    brief: bool = False,
) -> JudgedRun:
    """Halve the step size until the estimate stays the same, and return the last run.

    `coarse` is the run at the coarse step, and `rounding` is the rounding error of the loss.
    """
    for halvings in range(1, RUN.max_halvings + 1):
        fine = run(sampler, STEP.coarse_step / 2**halvings, precision, brief=brief)
        estimate = compare_steps(fine.estimate, coarse.estimate)
        if fine.out_of_time:
            fine = _best_so_far(replace(fine, estimate=estimate), coarse)
            estimate = fine.estimate
            break
        # A full run that has spent all its steps is too slow to repeat for the virial alone.
        too_slow = fine.out_of_steps and not brief
        depends_on_step = estimate.verdict.outcome is LlcOutcome.DEPENDS_ON_STEP
        if not (depends_on_step or (_is_too_hot(estimate) and not too_slow)):
            break
        coarse = fine
    estimate = check_errors(estimate, precision, sampler.posterior.nbeta * rounding)
    return replace(fine, estimate=estimate)


def _cut_short(
    sampler: KineticSampler, recorder: "_Recorder", dropped: int, brief: bool
) -> JudgedRun:
    """Judge what a run had recorded at the deadline, if that is enough for the checks."""
    blocks = recorder.blocks
    if len(blocks) - dropped >= recorder.first_length:
        trace = trace_with_fluctuation(blocks[dropped:], sampler)
        return JudgedRun(trace, judge(trace, brief=brief), out_of_time=True)
    # The warm-up may have been hurried, so the first half is dropped.
    trace = trace_with_fluctuation(blocks[len(blocks) // 2 :], sampler)
    return JudgedRun(trace, estimate_unchecked(trace), out_of_time=True)


def _best_so_far(fine: JudgedRun, coarse: JudgedRun) -> JudgedRun:
    """Return the finer run if it was long enough to be judged, and otherwise the coarser one."""
    if fine.estimate.converged:
        best, outcome = fine, LlcOutcome.OUT_OF_TIME_BEFORE_PRECISION
    elif fine.estimate.verdict.outcome in _TOO_SHORT_TO_JUDGE:
        best, outcome = coarse, LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS
    else:
        best, outcome = fine, LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS
    return JudgedRun(best.trace, best.estimate.flagged(outcome), out_of_time=True)


def _steps_to_come(steps: int, needed_growth: float, step: float) -> float:
    """Return the steps that a full run still needs, with those of a finer run after it."""
    needed = min(steps * needed_growth, RUN.max_steps)
    rest_of_run = max(0, needed - steps)
    if step < STEP.coarse_step:
        return rest_of_run
    # Half the step doubles the steps, and the finer run aims for a smaller error.
    finer_run = 2 * max(steps, needed * RUN.coarse_error_factor**2)
    return rest_of_run + min(finer_run, RUN.max_steps)


def _is_too_hot(estimate: LlcEstimate) -> bool:
    """Steps that are too long heat the chains, which raises the virial."""
    return estimate.verdict.outcome is LlcOutcome.VIRIAL_TOO_HIGH


def _max_growth(estimate: LlcEstimate) -> int:
    return RUN.max_growth_at_long_step if _is_too_hot(estimate) else RUN.max_growth


def _max_steps(estimate: LlcEstimate, brief: bool) -> int:
    if brief:
        return RUN.max_brief_steps
    return RUN.max_steps if estimate.converged else 2 * RUN.max_steps


class _Recorder:
    """Collects the blocks of one run, during which the geometry is not tuned.

    If the relaxation time is short, the chains run without a break. If it is long, the run
    alternates: the chains cross the flat directions at low friction, and then a *stretch* of blocks
    is recorded at high friction. All lengths are in blocks.
    """

    def __init__(self, sampler: KineticSampler, step: float, brief: bool) -> None:
        self._sampler = sampler
        self._step = step
        self._brief = brief
        self._observer = fluctuation_observer(sampler)
        self.blocks: list[DrawBlock] = []
        relaxation_time = sampler.tuner.relaxation_time(step)
        self._alternates = relaxation_time > RUN.alternate_from
        self._stretch = _blocks_for(relaxation_time / RUN.stretches_per_relaxation)
        if self._alternates:
            stretches = 1 if brief else RUN.relaxations - 1
            self.first_length = stretches * self._stretch
            self._burn_in = RUN.burn_in_before_stretch
            self._friction = sampler.tuner.friction(step, at_least=RUN.recording_friction)
        else:
            self.first_length = _blocks_for(RUN.relaxations * relaxation_time)
            self._burn_in = _burn_in_after_halving(step, self.first_length)
            self._friction = sampler.tuner.friction(step)

    def round_up(self, length: int) -> int:
        """Round the length of an alternating run up to whole stretches."""
        if self._alternates:
            return math.ceil(length / self._stretch) * self._stretch
        return length

    def extend_to(self, length: int, stop_at: Deadline) -> list[DrawBlock]:
        """Record until there are `length` blocks or `stop_at` has passed, and return them all."""
        sampler = self._sampler
        while len(self.blocks) < length and not stop_at.has_passed():
            divergences = sampler.tuner.divergences
            if self._is_between_stretches():
                self._prepare_stretch()
            self.blocks.append(sampler.advance(self._step, self._friction, observer=self._observer))
            if sampler.tuner.divergences > divergences:
                # The earlier blocks had a step that turned out to be unstable.
                self.blocks = []
                stop_at = NEVER
        return self.blocks

    def _is_between_stretches(self) -> bool:
        if self._alternates:
            return len(self.blocks) % self._stretch == 0
        return not self.blocks

    def _prepare_stretch(self) -> None:
        if self._crosses_flat_directions():
            settle(self._sampler, self._step, relaxations=1, tune=False)
        for _ in range(self._burn_in):
            self._sampler.advance(self._step, self._friction)

    def _crosses_flat_directions(self) -> bool:
        if not self._alternates:
            return False
        if not self._brief:
            return True
        # A brief run starts where the climb has settled, and at a finer step it stays there.
        return bool(self.blocks) and self._step == STEP.coarse_step


def _blocks_for(steps: float) -> int:
    return math.ceil(max(RUN.min_steps, steps) / BLOCK_STEPS)


def _burn_in_after_halving(step: float, length: int) -> int:
    if step == STEP.coarse_step:
        return 0
    return max(RUN.min_burn_in, length // RUN.blocks_per_burn_in_block)
