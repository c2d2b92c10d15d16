"""The choice of the step size, the friction and the batch size.

Callers ask for a *nominal* step size, which is the coarse step or a fraction of it. The step that
is taken is shorter once the chains have diverged, and with the batch friction.

The noise of minibatches heats the chains. There are two remedies, and the warm-up takes whichever
needs fewer rows for the same progress.

- The heat follows from the scatter of the gradients. The batch grows until it is small, and it is
  then subtracted.
- The friction of `batch_friction.py` takes the heat out, so the batch can be much smaller. Nothing
  is subtracted.

Either way, half the step leaves at most a quarter of the bias. So comparing the two runs checks
what the remedy has missed.
"""

import math
from collections import deque

import numpy as np

from learnbounds.samplers.kinetic.geometry import PosteriorGeometry
from learnbounds.samplers.kinetic.reductions import energy_scale
from learnbounds.samplers.kinetic.target import Target
from learnbounds.samplers.kinetic.thresholds import BATCH_FRICTION, DIVERGENCE, STEP, WARMUP
from learnbounds.support.arrays import Floats


class Tuner:
    """Turns the measured geometry into the settings of the next block of steps.

    Attributes
    ----------
    batch_size
        The number of rows in each step.
    uses_batch_friction
        Whether the heat of the minibatches is taken out, and not subtracted.
    max_bias
        The share of the energy that minibatches may add at the coarse step, if it is subtracted.
    divergences
        The number of blocks that have diverged so far.
    frozen
        Whether the flat directions are given up, because crossing them would take too long.
    """

    def __init__(self, target: Target, geometry: PosteriorGeometry) -> None:
        self._target = target
        self._geometry = geometry
        self.batch_size = target.rows_for(1)
        self.uses_batch_friction = False
        self.max_bias = STEP.max_minibatch_bias
        self.divergences = 0
        self.frozen = False
        self._can_use_minibatches = self.batch_size < target.n_rows
        self._step_factor = 1.0
        self._recent_energies: deque[Floats] = deque(maxlen=STEP.recent_blocks)

    def actual_step(self, step: float) -> float:
        """Return the step size that is taken for a nominal one."""
        if self.uses_batch_friction:
            return step * self._step_factor * BATCH_FRICTION.step_factor
        return step * self._step_factor

    def relaxation_time(self, step: float) -> float:
        """Return the number of steps in which a flat direction turns by one radian."""
        return self._root_condition() / self.actual_step(step)

    def friction(self, step: float, at_least: float = 0) -> float:
        """Return the friction that damps the flat directions critically, or `at_least`."""
        return max(2 / self.relaxation_time(step), at_least)

    def minibatch_bias(self, step: float, friction: float) -> float:
        """Return the energy to subtract from a block that was taken with the present settings."""
        if self.uses_batch_friction:
            return 0.0
        return self._geometry.minibatch_bias(self.actual_step(step), friction, self.batch_size)

    def choose_remedy(self) -> None:
        """Use the batch friction if the run at half the coarse step would then cost less.

        That run takes most of the time. The costs are in rows for the same progress.
        """
        target = self._target
        if not (target.allows_batch_friction and self._has_measured_noise()):
            return
        fine_step = STEP.coarse_step / 2
        friction = 2 * fine_step * self._step_factor / self._root_condition()
        rows_without = target.rows_for(self._rows_for_subtraction(fine_step, friction))
        rows_with = target.rows_for(self._rows_for_batch_friction())
        cost_without = rows_without + target.overhead_rows
        cost_of_step = (rows_with + target.overhead_rows) * BATCH_FRICTION.pass_cost
        cost_with = cost_of_step / BATCH_FRICTION.step_factor
        if cost_with * BATCH_FRICTION.least_gain < cost_without:
            self.uses_batch_friction = True
        elif cost_with > cost_without:
            self.uses_batch_friction = False

    def fit_batch_size(self, step: float, friction: float) -> None:
        """Use as few rows as keep the minibatches' bias small."""
        if not self._has_measured_noise():
            return
        if self.uses_batch_friction:
            wanted = self._rows_for_batch_friction()
            if step < STEP.coarse_step:
                # A smaller batch would weaken the check of the coarse step. A larger one is needed
                # only if the noise has grown by more than the shorter step makes up for.
                wanted = max(wanted * step / STEP.coarse_step, self.batch_size)
        else:
            wanted = self._rows_for_subtraction(step, friction)
        if wanted > self.batch_size or wanted < self.batch_size / STEP.batch_excess:
            self.batch_size = self._target.rows_for(wanted)

    def record_energy(self, energy: Floats) -> None:
        self._recent_energies.append(energy)

    def record_divergence(self) -> None:
        """Shorten all later steps, or raise `DivergedError` if that has been tried too often."""
        self.divergences += 1
        if self.divergences > DIVERGENCE.max_divergences:
            raise DivergedError
        self._geometry.curvature *= DIVERGENCE.curvature_factor
        self._step_factor *= DIVERGENCE.step_factor

    def _has_measured_noise(self) -> bool:
        return self._can_use_minibatches and bool(self._recent_energies)

    def _root_condition(self) -> float:
        # The last decade of a climb can take κ up to ten times past its limit.
        largest = WARMUP.frozen_condition if self.frozen else 10 * WARMUP.max_condition
        return math.sqrt(min(self._geometry.condition, largest))

    def _rows_for_subtraction(self, step: float, friction: float) -> float:
        scale = energy_scale(np.concatenate(self._recent_energies))
        allowed_bias = self.max_bias * (step / STEP.coarse_step) ** 2 * scale
        bias_of_one_row = self._geometry.minibatch_bias(step * self._step_factor, friction, 1)
        return self._rows_to_reduce(bias_of_one_row, allowed_bias)

    def _rows_for_batch_friction(self) -> float:
        """The limits hold at the coarse step. A finer one keeps the batch, and so has less bias."""
        step = STEP.coarse_step * self._step_factor * BATCH_FRICTION.step_factor
        kicks = self._geometry.kick_variance(step, batch_size=1)
        allowed_total = BATCH_FRICTION.max_variance_per_weight * self._target.dim
        return max(
            math.sqrt(kicks.total) / BATCH_FRICTION.max_spread,
            self._rows_to_reduce(kicks.total, allowed_total),
            self._rows_to_reduce(kicks.stiffest, BATCH_FRICTION.max_stiffest_variance),
        )

    def _rows_to_reduce(self, of_one_row: float, allowed: float) -> float:
        """Solve `coefficient`·(1/rows − 1/n) = `allowed` for the rows."""
        n_rows = self._target.n_rows
        coefficient = of_one_row / (1 - 1 / n_rows)
        return coefficient / (allowed + coefficient / n_rows)


class DivergedError(Exception):
    """The chains keep diverging, however short their steps are made."""
