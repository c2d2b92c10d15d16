"""Advances the chains by one block of steps at a time, and undoes a block that diverges."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.kinetic.deadline import Deadline
from learnbounds.samplers.kinetic.geometry import PosteriorGeometry
from learnbounds.samplers.kinetic.status import SamplerStatus
from learnbounds.samplers.kinetic.step import ChainState, build_kernel, momentum_refresh
from learnbounds.samplers.kinetic.target import Array, Arrays, LocalPosterior, fetch_together
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS, DIVERGENCE, GEOMETRY
from learnbounds.samplers.kinetic.trace import DrawBlock
from learnbounds.samplers.kinetic.tuning import Tuner
from learnbounds.support.arrays import Floats, Ints


class Observer(NamedTuple):
    """Once in `gap` steps, `observe` maps the positions to an array of (values, chains)."""

    observe: Callable[[Array], Array]
    gap: int


class _TrialBlock(NamedTuple):
    """A block that has yet to be checked for divergence. Its draws are (steps, chains)."""

    end: ChainState
    energy: Floats
    virial: Floats
    # Each chain's U plus its kinetic energy, at the last step.
    total_energy: Floats
    # What the geometry has measured at the last step, by name.
    readings: Mapping[str, Floats]
    observed: Floats | None


class KineticSampler:
    """The chains, together with what they have learned and how they are tuned.

    They start at w*. `show` is given a line of text on their progress after each block.

    Attributes
    ----------
    steps_taken
        The steps of each chain so far, including those that were undone.
    deadline
        No step is begun after this. `advance` raises `OutOfTimeError` instead.
    """

    def __init__(
        self, posterior: LocalPosterior, show: Callable[[str], None], deadline: Deadline
    ) -> None:
        target = posterior.target
        shape = (target.chains, target.dim)
        self.posterior = posterior
        self.state = ChainState(target.arrays.array(np.zeros(shape)), target.arrays.normal(shape))
        self.geometry = PosteriorGeometry(posterior)
        self.tuner = Tuner(target, self.geometry)
        self.steps_taken = 0
        self.deadline = deadline
        self.status = SamplerStatus(show, deadline)
        self._target = target
        self._arrays = target.arrays
        # A run keeps its friction, and sending the same numbers to the device again takes time.
        self._refresh_for = lru_cache(maxsize=1)(partial(momentum_refresh, target.arrays))
        self._total_energy = np.full(target.chains, float(target.dim))

    def set_nbeta(self, nbeta: float) -> None:
        factor = nbeta / self.posterior.nbeta
        self.geometry.rescale(factor)
        # The energy rises with nβ, and that must not be taken for a divergence.
        self._total_energy = self._total_energy + abs(self._total_energy) * max(0, factor - 1)
        self.posterior.nbeta = nbeta

    def condition_at(self, nbeta: float) -> float:
        """Predict κ at another nβ."""
        return 1 + (self.geometry.condition - 1) * nbeta / self.posterior.nbeta

    def measure_curvature(self, spread: float = 0) -> None:
        """Measure it afresh, `spread` times a draw of the localizing normal from the chains."""
        self.geometry.measure_curvature(self.state.position, self.tuner.batch_size, spread)

    def advance(
        self, step: float, friction: float, *, tune: bool = False, observer: Observer | None = None
    ) -> DrawBlock:
        """Take one block of steps of a nominal size, and return its draws.

        With `tune`, the curvature and the forces are measured too, which changes later steps. A
        block that diverges is taken again with shorter steps, until the tuner gives up and raises
        `DivergedError`.
        """
        while True:
            self.tuner.fit_batch_size(step, friction)
            trial = self._take_steps(self.tuner.actual_step(step), friction, tune, observer)
            self.steps_taken += BLOCK_STEPS
            if self._is_stable(trial):
                return self._accept(trial, step, friction, tune)
            momentum = self._arrays.normal(self.state.position.shape)
            self.state = trial.end._replace(position=self.state.position, momentum=momentum)
            self.tuner.record_divergence()

    def _take_steps(
        self, step: float, friction: float, tune: bool, observer: Observer | None
    ) -> _TrialBlock:
        arrays = self._arrays
        target = self._target
        step_sizes = self.geometry.step_sizes(step)
        kernel = build_kernel(arrays, self.posterior.gamma, step_sizes, self._refresh_for(friction))
        # The kernel may work in place, and a copy of the position lets a divergence be undone.
        state = self.state._replace(position=self.state.position + 0)
        energies = []
        virials = []
        seen = []
        for index in range(BLOCK_STEPS):
            self.deadline.check()
            rows = target.draw_rows(self.tuner.batch_size)
            previous = None
            if self.tuner.uses_batch_friction and rows is not None:
                previous = arrays.compile(_one_step_back)(
                    state.position, state.momentum, step_sizes
                )
            energy, gradient = target.gradient(state.position, self.posterior.nbeta, rows, previous)
            if index == BLOCK_STEPS - 1:
                on_device = self._measure(state, gradient if previous is None else None, rows, tune)
            if observer is not None and (self.steps_taken + index + 1) % observer.gap == 0:
                seen.append(observer.observe(state.position))
            state, virial = kernel(state, gradient)
            energies.append(energy)
            virials.append(virial)
        # This is the only place where a block waits for the device.
        draws = {"energy": arrays.join(energies), "virial": arrays.join(virials)}
        if seen:
            draws["observed"] = arrays.join(seen).reshape(-1)
        readings = fetch_together(arrays, draws | on_device)
        observed = None
        if seen:
            observed = readings.pop("observed").reshape(len(seen), -1, target.chains).swapaxes(1, 2)
        energy = readings.pop("energy").reshape(BLOCK_STEPS, target.chains)
        virial = readings.pop("virial").reshape(BLOCK_STEPS, target.chains)
        total_energy = energy[-1] + readings.pop("squared_norms") / 2
        return _TrialBlock(state, energy, virial, total_energy, readings, observed)

    def _measure(
        self, state: ChainState, gradient: Array | None, rows: Ints | None, tune: bool
    ) -> dict[str, Array]:
        """Measure at a block's last step. `gradient` is None if the step's own had friction."""
        position = state.position
        readings = {
            "squared_norms": self._arrays.compile(_squared_norms)(
                position, state.momentum, self.posterior.gamma
            )
        }
        noise_is_due = self.steps_taken % (GEOMETRY.blocks_per_noise_measurement * BLOCK_STEPS) == 0
        measures_noise = rows is not None and (tune or noise_is_due)
        if gradient is None and measures_noise:
            gradient = self.posterior.energy_gradient(position, rows)
        if measures_noise:
            readings |= self.geometry.measure_noise(position, gradient, self.tuner.batch_size)
        if tune:
            readings |= self.geometry.probe(position, gradient, rows)
        return readings

    def _is_stable(self, trial: _TrialBlock) -> bool:
        """No thermal swing of the total energy comes near the limit, and a descent lowers it."""
        before = self._total_energy
        noise_margin = DIVERGENCE.noise_deviations * trial.energy[: DIVERGENCE.calm_steps].std()
        limit = before + abs(before) + self._target.dim + DIVERGENCE.energy_margin + noise_margin
        is_finite = math.isfinite(trial.virial.sum() + np.sum(trial.readings.get("noise", 0)))
        return is_finite and bool((trial.total_energy <= limit).all())

    def _accept(self, trial: _TrialBlock, step: float, friction: float, tune: bool) -> DrawBlock:
        self.state = trial.end
        self._total_energy = trial.total_energy
        batch_size = self.tuner.batch_size
        if "noise" in trial.readings:
            self.geometry.record_noise(trial.readings, batch_size)
        # The bias follows from the curvature that the steps were taken with, so it comes first.
        bias = self.tuner.minibatch_bias(step, friction)
        self.tuner.record_energy(trial.energy)
        if tune:
            self.geometry.record_probe(trial.readings)
            self.tuner.choose_remedy()
        self.status.end_block(
            f"nβ = {self.posterior.nbeta:.3g}, {self.steps_taken:,} steps of {batch_size:,} rows, "
            f"llc ≈ {trial.energy.mean() - bias:.4g}"
        )
        first_step = self.steps_taken - BLOCK_STEPS
        return DrawBlock(trial.energy, trial.virial, bias, batch_size, first_step, trial.observed)


def _one_step_back(arrays: Arrays, position: Array, momentum: Array, step_sizes: Array) -> Array:
    return position - step_sizes * momentum


def _squared_norms(arrays: Arrays, position: Array, momentum: Array, gamma: Array) -> Array:
    return arrays.dots(momentum, momentum) + gamma * arrays.dots(position, position)
