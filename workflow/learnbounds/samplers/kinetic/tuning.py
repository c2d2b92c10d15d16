"""The choice of the step size, the friction and the batch size.

Callers ask for a *nominal* step size, which is the coarse step or a fraction of it. The step that
is taken is shorter once the chains have diverged.

The noise of minibatches heats the chains, by an amount that follows from the scatter of the
gradients. The batch grows until that bias is small, and it is then subtracted. At half the step
only a quarter of the bias is allowed, so comparing the two runs checks what the subtraction missed.
"""

import math
from collections import deque

import numpy as np

from learnbounds.samplers.kinetic.geometry import PosteriorGeometry
from learnbounds.samplers.kinetic.reductions import energy_scale
from learnbounds.samplers.kinetic.target import Target
from learnbounds.samplers.kinetic.thresholds import DIVERGENCE, STEP, WARMUP
from learnbounds.support.arrays import Floats


class Tuner:
    """Turns the measured geometry into the settings of the next block of steps.

    Attributes
    ----------
    batch_size
        The number of rows in each step.
    divergences
        The number of blocks that have diverged so far.
    frozen
        Whether the flat directions are given up, because crossing them would take too long.
    """

    def __init__(self, target: Target, geometry: PosteriorGeometry) -> None:
        self._target = target
        self._geometry = geometry
        self.batch_size = target.rows_for(1)
        self.divergences = 0
        self.frozen = False
        self._can_use_minibatches = self.batch_size < target.n_rows
        self._step_factor = 1.0
        self._recent_energies: deque[Floats] = deque(maxlen=STEP.recent_blocks)

    def actual_step(self, step: float) -> float:
        """Return the step size that is taken for a nominal one."""
        return step * self._step_factor

    def relaxation_time(self, step: float) -> float:
        """Return the number of steps in which a flat direction turns by one radian."""
        # The last decade of a climb can take κ up to ten times past its limit.
        largest = WARMUP.frozen_condition if self.frozen else 10 * WARMUP.max_condition
        return math.sqrt(min(self._geometry.condition, largest)) / self.actual_step(step)

    def friction(self, step: float, at_least: float = 0) -> float:
        """Return the friction that damps the flat directions critically, or `at_least`."""
        return max(2 / self.relaxation_time(step), at_least)

    def fit_batch_size(self, step: float, friction: float) -> None:
        """Use as few rows as keep the minibatches' bias small."""
        if not (self._can_use_minibatches and self._recent_energies):
            return
        n_rows = self._target.n_rows
        scale = energy_scale(np.concatenate(self._recent_energies))
        allowed_bias = STEP.max_minibatch_bias * (step / STEP.coarse_step) ** 2 * scale
        # The bias is `coefficient`·(1/rows − 1/n), which is solved for the rows.
        bias_of_one_row = self._geometry.minibatch_bias(self.actual_step(step), friction, 1)
        coefficient = bias_of_one_row / (1 - 1 / n_rows)
        wanted = coefficient / (allowed_bias + coefficient / n_rows)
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


class DivergedError(Exception):
    """The chains keep diverging, however short their steps are made."""
