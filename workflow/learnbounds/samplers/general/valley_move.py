"""A Metropolis move that follows the curved valley in which the residuals are small.

It draws a step from the Gauss–Newton approximation, and then bends it by Broyden's method until the
residuals have changed as that approximation said they would. The step is accepted by the Metropolis
rule, provided that the same search finds the way back. This is a variant of manifold lifting (Au,
Graham and Thiery 2023). Its steps are as long as the valley is straight, however narrow that is.

A step is written in a chart, which is a system of coordinates z around the particle w. A straight
chart has w′ = w + size·z. A relative chart has w′ = anchor + (w − anchor)·exp(size·z), so that each
weight moves on its own scale. A particle's frame is the QR factorisation of [I; √t·∂r/∂z].
"""

import math

import numpy as np

from learnbounds.samplers.general.step_sizes import StepSizes
from learnbounds.samplers.general.target import Particles, Prior, Residuals
from learnbounds.samplers.general.valley_kernels import (
    MAX_ITERATIONS,
    PRECISION,
    BroydenSearch,
    Charts,
    Density,
    Frames,
    fill_frames,
    iterate,
    project_steps,
)
from learnbounds.support.arrays import Floats, Ints

# Particles move in blocks whose frames take about this many floats, which bounds the memory.
_BLOCK_FLOATS = 2**19
_MIN_BLOCK_PARTICLES = 32
# The way back may miss the start by this share of the step. At 5%, a nearby root of the same
# equations would pass for the start, which drains particles from a cusp.
_RETURN_TOLERANCE = 4 * PRECISION


class ValleyMove:
    """The `Move` for a density ∝ exp(−t‖r‖²/2)·prior."""

    draws_energy_afresh = False

    def __init__(self, model: Residuals, prior: Prior) -> None:
        self._model = model
        self._prior = prior
        self._step_sizes = StepSizes(prior)
        self._buffers: dict[str, Floats] = {}
        self._t = 0.0
        self._density = Density(
            root_t=0.0,
            center=np.array(prior.center, dtype=np.float64),
            sd=float(prior.sd),
            radius=float(prior.radius),
            low=np.full(len(prior.center), prior.low, dtype=np.float64),
            high=np.full(len(prior.center), prior.high, dtype=np.float64),
        )

    def tune(self, particles: Particles, t: float) -> None:
        self._step_sizes.prepare(particles, t)

    def step(self, particles: Particles, t: float, rng: np.random.Generator) -> None:
        kinds, charts = self._step_sizes.draw(len(particles.weights), rng)
        energies_before = particles.energies(t)
        width_changes = self.step_in(charts, particles, t, rng)
        self._step_sizes.learn(kinds, particles.energies(t) - energies_before, width_changes)

    def step_in(
        self, charts: Charts, particles: Particles, t: float, rng: np.random.Generator
    ) -> Floats:
        """Move each particle in its chart, and return how much the valley's log width changed."""
        self._t = t
        self._density = self._density._replace(root_t=math.sqrt(t))
        count, dim, residuals = particles.slopes.shape
        block_size = max(_MIN_BLOCK_PARTICLES, _BLOCK_FLOATS // (dim * (dim + residuals)))
        blocks = math.ceil(count / block_size)
        width_changes = np.empty(count)
        with np.errstate(all="ignore"):
            for block in range(blocks):
                rows = slice(block * count // blocks, (block + 1) * count // blocks)
                block_charts = Charts._make(column[rows] for column in charts)
                width_changes[rows] = self._move_block(particles.take(rows), block_charts, rng)
        return width_changes

    def _move_block(self, here: Particles, charts: Charts, rng: np.random.Generator) -> Floats:
        # Draw a step, and search for the point in the valley that it leads to.
        count, dim = here.weights.shape
        all_rows = np.arange(count)
        frames = self._frames(all_rows, here, charts)
        noise = rng.standard_normal((count, dim))
        goal = frames.drift + charts.noise[:, None] * noise
        forward = self._search(all_rows, goal, frames, here.weights, here.values, charts)

        # From here on, `rows` are the particles whose search succeeded, and `there` their ends.
        rows = np.flatnonzero(forward.solved)
        z = forward.z[rows]
        there = Particles(self._model, forward.weights[rows], forward.values[rows])
        log_det_here = frames.log_det[rows]  # The new frames overwrite the old ones.
        frames = self._frames(rows, there, charts)
        log_chart_jacobian = np.where(charts.relative, charts.size, 0.0)[rows] * z.sum(axis=1)
        log_narrowing = (frames.log_det[rows] - log_chart_jacobian) - log_det_here

        # Find the noise that would have proposed the way back, and apply the Metropolis rule.
        goal_back = -z
        changes_back = self._density.root_t * (here.values[rows] - there.values)
        project_steps(frames, rows, goal_back, changes_back)
        noise_back = (goal_back - frames.drift[rows]) / charts.noise[rows, None]
        log_ratio = (
            self._log_density(there)
            - self._log_density(here)[rows]
            + (_squared_norms(noise[rows]) - _squared_norms(noise_back)) / 2
            - log_narrowing
        )
        passed = np.flatnonzero(log_ratio > -rng.standard_exponential(len(rows)))

        # The move is reversible only if the same search, from there, finds the way back.
        goal[rows] = goal_back
        back = self._search(rows[passed], goal, frames, forward.weights, forward.values, charts)
        returned = _squared_norms(back.z[rows] + z) <= _RETURN_TOLERANCE**2 * _squared_norms(z)
        accepted = np.flatnonzero(back.solved[rows] & returned)

        # Keep only the accepted particles. Dropping the first copy frees its memory for reuse.
        rows = rows[accepted]
        there = there.take(accepted)
        width_changes = _width_changes(here, there, rows, log_narrowing[accepted], charts)
        here.put(rows, there)
        return width_changes

    def _log_density(self, particles: Particles) -> Floats:
        return -particles.energies(self._t) - self._prior.energies(particles.weights)

    def _buffer(self, name: str, rows: int, *shape: int) -> Floats:
        """An array that is reused, since fresh pages of memory cost as much as the algebra."""
        if len(self._buffers.get(name, ())) < rows:
            self._buffers[name] = np.empty((rows, *shape))
        return self._buffers[name][:rows]

    def _frames(self, rows: Ints, at: Particles, charts: Charts) -> Frames:
        """The frames of a block, of which `rows` are filled from the particles `at`."""
        count = len(charts.size)
        _, dim, residuals = at.slopes.shape
        frames = Frames(
            reflectors=self._buffer("reflectors", count, dim, residuals),
            triangle=self._buffer("triangle", count, dim, dim),
            log_det=self._buffer("log_det", count),
            drift=self._buffer("drift", count, dim),
        )
        scratch = np.empty(residuals)
        fill_frames(frames, rows, at.weights, at.values, at.slopes, charts, self._density, scratch)
        return frames

    def _search(
        self,
        rows: Ints,
        goal: Floats,
        frames: Frames,
        weights: Floats,
        values: Floats,
        charts: Charts,
    ) -> BroydenSearch:
        """Run Broyden's method for `rows`. Each iteration evaluates the model once for them all."""
        count, dim = weights.shape
        search = BroydenSearch(
            goal=goal,
            start_weights=weights,
            start_values=values,
            z=np.zeros_like(weights),
            steps=self._buffer("steps", count, MAX_ITERATIONS, dim),
            squared_lengths=np.empty((count, MAX_ITERATIONS)),
            misfit=np.zeros(count),
            solved=np.zeros(count, dtype=bool),
            weights=np.empty_like(weights),
            values=np.empty_like(values),
        )
        rows = rows.copy()
        trial_weights = np.empty_like(weights)
        trial_values = values
        step = np.empty(dim)
        scratch = np.empty(values.shape[1])
        for iteration in range(MAX_ITERATIONS):
            going_on = iterate(
                search,
                frames,
                charts,
                self._density,
                iteration,
                rows,
                trial_weights,
                trial_values,
                step,
                scratch,
            )
            if not going_on:
                break
            rows = rows[:going_on]
            trial_values = self._model.values(trial_weights[:going_on])
        return search


def _width_changes(
    here: Particles, moved: Particles, rows: Ints, log_narrowing: Floats, charts: Charts
) -> Floats:
    """The change in the valley's log width at each particle, once those in `rows` have `moved`."""
    changes = np.zeros(len(here.weights))
    changes[rows] = np.abs(log_narrowing)
    # A relative chart narrows near its anchor even in a regular model, where no slope changes. So
    # such a step is credited with no more than the change in the slopes.
    is_relative = charts.relative[rows]
    relative_rows = rows[is_relative]
    ratios = _squared_norms(moved.slopes[is_relative]) / _squared_norms(here.slopes[relative_rows])
    slope_changes = np.nansum(np.abs(np.log(ratios)), axis=1) / 2
    changes[relative_rows] = np.minimum(changes[relative_rows], slope_changes)
    return changes


def _squared_norms(vectors: Floats) -> Floats:
    squares: Floats = np.einsum("...j,...j->...", vectors, vectors)
    return squares
