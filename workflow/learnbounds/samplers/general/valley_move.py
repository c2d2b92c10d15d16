"""A Metropolis move that follows the curved valley in which the residuals are small.

It draws a step from the Gauss–Newton approximation, and then bends it until the residuals have
changed as that approximation said they would. This is a variant of manifold lifting (Au, Graham
and Thiery 2023). Its steps are as long as the valley is straight, however narrow that is.

A step is written in a chart z around the particle. A straight chart has w′ = w + size·z. A
relative one has w′ = anchor + (w − anchor)·exp(size·z), so each weight moves on its own scale.
A particle's frame is the QR factorisation of [I; √t·∂r/∂z].
"""

import math
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.compiled import kernel
from learnbounds.samplers.general.target import Particles, Prior, Residuals
from learnbounds.support.arrays import Bools, Floats, Ints

_MAX_ITERATIONS = 16
# In standard deviations of the proposal's noise.
_MISFIT = 0.002
# The step that a finished search would take next, as a share of the way that it has come.
_PRECISION = 5e-4
# A search that creeps is closing on a fold, where a small misfit does not mean that a solution
# is near. Taking those would bias x² by 2%, so the last step must cut the misfit to this share.
_CONTRACTION = 0.2

# Particles move in blocks whose factors take about this many floats.
_BLOCK_FLOATS = 2**19
# The way back may miss by this share of the step. At 5% it passes for a nearby root of the same
# equations, which drains particles from a cusp.
_MISSED = 4 * _PRECISION

# Chart 0 is straight. The others are relative: to the prior's center, the particles' median, and
# the low and high bounds. The noise is how much of the residuals a step draws afresh.
_CHART, _HALVINGS, _NOISE = (
    np.array(column)
    for column in zip(
        *(
            (chart, halvings, noise)
            for chart, most in enumerate((350, 6, 6, 6, 6))
            for halvings in range(most)
            for noise in (1.0, 0.7)
        ),
        strict=True,
    )
)
_MEMORY = 0.9
_EXPLORING = 0.05
# A kind of step is drawn in proportion to these powers of its scores for energy and width.
_POWERS = np.array([[4], [3]])
# The share of steps that are chosen for width, if any of them scores as much as this.
_WIDTH_SHARE, _WIDTH_SCORE = 0.65, 0.05

# Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning.
_FAST = {"reassoc", "contract"}
_inner_kernel = kernel(fastmath=_FAST, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)
_outer_kernel = kernel(fastmath=_FAST, _nrt=False, no_cfunc_wrapper=True)


class Charts(NamedTuple):
    """Each particle's kind of step."""

    size: Floats
    relative: Bools
    anchor: Floats
    noise: Floats


class Frames(NamedTuple):
    """Each particle's Q as Householder vectors, Rᵀ, log det R, and the mean of its step u."""

    reflectors: Floats
    triangle: Floats
    log_det: Floats
    drift: Floats


class BroydenSearch(NamedTuple):
    """Broyden's method for Qᵀ[z; √t·(r(w′) − r(w))] = goal. It pauses when it needs residuals."""

    goal: Floats
    z: Floats
    steps: Floats
    lengths: Floats
    misfit: Floats
    solved: Bools
    weights: Floats
    values: Floats


class ValleyMove:
    """The `Move` for a density ∝ exp(−t‖r‖²/2)·prior."""

    draws_energy_afresh = False

    def __init__(self, model: Residuals, prior: Prior) -> None:
        self._model, self._prior = model, prior
        self._sizes = StepSizes(prior)
        self._bounds = np.array(
            [np.full_like(prior.center, end) for end in (prior.low, prior.high)]
        )
        self._t = 0.0
        self._buffers: dict[str, Floats] = {}

    def tune(self, particles: Particles, t: float) -> None:
        self._sizes.prepare(particles, t)

    def step(self, particles: Particles, t: float, rng: np.random.Generator) -> None:
        kinds, charts = self._sizes.draw(len(particles.weights), rng)
        before = particles.energies(t)
        width_changes = self.step_in(charts, particles, t, rng)
        self._sizes.learn(kinds, particles.energies(t) - before, width_changes)

    def step_in(
        self, charts: Charts, particles: Particles, t: float, rng: np.random.Generator
    ) -> Floats:
        """Move in place, and return how much the log width of the valley changed for each."""
        self._t = t
        count, dim, residuals = particles.slopes.shape
        blocks = math.ceil(count / max(32, _BLOCK_FLOATS // (dim * (dim + residuals))))
        changes = np.empty(count)
        with np.errstate(all="ignore"):
            for block in range(blocks):
                rows = slice(block * count // blocks, (block + 1) * count // blocks)
                own = Charts._make(part[rows] for part in charts)
                changes[rows] = self._move(particles.take(rows), own, rng)
        return changes

    def _move(self, here: Particles, charts: Charts, rng: np.random.Generator) -> Floats:
        count, dim = here.weights.shape
        rows = np.arange(count)
        frames = self._frames(rows, here, charts)
        noise = rng.standard_normal((count, dim))
        goal = frames.drift + charts.noise[:, None] * noise
        out = self._search(rows, goal, frames, here.weights, here.values, charts)

        rows = np.flatnonzero(out.solved)
        weights, z = out.weights[rows], out.z[rows]
        there = Particles(self._model, weights, out.values[rows])
        narrowing = -frames.log_det[rows]
        frames = self._frames(rows, there, charts)
        narrowing += frames.log_det[rows] - (charts.size * charts.relative)[rows] * z.sum(axis=1)
        way_back = -z
        changes = math.sqrt(self._t) * (here.values[rows] - there.values)
        project_steps(frames, rows, way_back, changes)
        noise_back = (way_back - frames.drift[rows]) / charts.noise[rows, None]
        log_ratio = (
            self._log_density(there)
            - self._log_density(here)[rows]
            + (_squares(noise[rows]) - _squares(noise_back)) / 2
            - narrowing
        )
        hopeful = np.flatnonzero(log_ratio > -rng.standard_exponential(len(rows)))

        # The move is reversible only if the same search, from there, finds the way back.
        goal[rows] = way_back
        back = self._search(rows[hopeful], goal, frames, out.weights, out.values, charts)
        returned = _squares(back.z[rows] + z) <= _MISSED**2 * _squares(z)
        taken = np.flatnonzero(back.solved[rows] & returned)
        rows, there = rows[taken], there.take(taken)
        changed = np.zeros(count)
        changed[rows] = np.abs(narrowing[taken])
        # A relative chart narrows near its anchor even in a regular model, where no slope changes.
        relative = charts.relative[rows]
        ratios = _squares(there.slopes[relative]) / _squares(here.slopes[rows[relative]])
        steepening = np.nansum(np.abs(np.log(ratios)), axis=1) / 2
        changed[rows[relative]] = np.minimum(changed[rows[relative]], steepening)
        here.put(rows, there)
        return changed

    def _log_density(self, particles: Particles) -> Floats:
        return -particles.energies(self._t) - self._prior.energies(particles.weights)

    def _buffer(self, name: str, shape: tuple[int, ...]) -> Floats:
        """Scratch space that is reused, since fresh pages cost as much as the algebra in them."""
        if len(self._buffers.get(name, ())) < shape[0]:
            self._buffers[name] = np.empty(shape)
        return self._buffers[name][: shape[0]]

    def _frames(self, rows: Ints, at: Particles, charts: Charts) -> Frames:
        count, (dim, residuals) = len(charts.size), at.slopes.shape[1:]
        shapes = (count, dim, residuals), (count, dim, dim), (count,), (count, dim)
        frames = Frames(*(self._buffer(*part) for part in zip(Frames._fields, shapes, strict=True)))
        center, sd = self._prior.center, self._prior.sd
        root_t = math.sqrt(self._t)
        factorise(
            frames,
            rows,
            at.weights,
            at.values,
            at.slopes,
            charts,
            root_t,
            center,
            sd,
            np.empty(residuals),
        )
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
        count, dim = weights.shape
        search = BroydenSearch(
            goal=goal,
            z=np.zeros_like(weights),
            steps=self._buffer("steps", (count, _MAX_ITERATIONS, dim)),
            lengths=np.empty((count, _MAX_ITERATIONS)),
            misfit=np.zeros(count),
            solved=np.zeros(count, dtype=bool),
            weights=np.empty_like(weights),
            values=np.empty_like(values),
        )
        center, radius = self._prior.center, self._prior.radius
        fixed = weights, values, charts, math.sqrt(self._t), center, radius, self._bounds
        scratch = np.empty(dim), np.empty(values.shape[1])
        rows, trials, tried = rows.copy(), np.empty_like(weights), values
        for iteration in range(_MAX_ITERATIONS):
            going = iterate(search, frames, rows, iteration, trials, tried, *fixed, *scratch)
            if not going:
                break
            rows, tried = rows[:going], self._model.values(trials[:going])
        return search


def _squares(rows: Floats) -> Floats:
    squares: Floats = np.einsum("...j,...j->...", rows, rows)
    return squares


class StepSizes:
    """Which steps to try: those that have lately carried particles furthest.

    Two things must mix. The energy tK/2 is what is averaged. The width of the valley is what tells
    a more singular place from a less singular one, and changes far more slowly. Each has its own
    scores. A particle's step is drawn without looking at that particle, so each is a valid move.
    """

    def __init__(self, prior: Prior) -> None:
        self._lengths = np.where(_CHART, 1, prior.sd) * 0.5**_HALVINGS
        points = np.array(np.broadcast_arrays(*[prior.center] * 3, prior.low, prior.high))
        self._anchors = np.where(np.isfinite(points), points, prior.center)
        self._anchored = np.isfinite(points).any(axis=1)[_CHART]
        self._tries = np.zeros(len(_CHART))
        self._gains = np.zeros((2, len(_CHART)))
        self._open = np.arange(len(_CHART))

    def prepare(self, particles: Particles, t: float) -> None:
        self._anchors[2] = np.median(particles.weights, axis=0)
        slopes = particles.slopes[:: max(1, len(particles.slopes) // 32)]
        steepest = math.sqrt(t * np.median(np.einsum("ijk,ijk->i", slopes, slopes)))
        # A step that is shorter than the valley is wide gains nothing.
        useful = (_CHART > 0) | (_HALVINGS < 4) | (self._lengths * steepest > 1)
        self._open = np.flatnonzero(useful & self._anchored)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Ints, Charts]:
        scores = self._gains[:, self._open] / (self._tries[self._open] + 3)
        for_width = _WIDTH_SHARE * min(1, scores[1].max() / _WIDTH_SCORE)
        shares = scores**_POWERS + 1e-300
        chances = [1 - for_width, for_width] @ (shares / shares.sum(axis=1, keepdims=True))
        kinds = rng.choice(
            self._open, count, p=(1 - _EXPLORING) * chances + _EXPLORING / len(chances)
        )
        chart, noise = _CHART[kinds], _NOISE[kinds]
        return kinds, Charts(self._lengths[kinds] / noise, chart > 0, self._anchors[chart], noise)

    def learn(self, kinds: Ints, energy_changes: Floats, width_changes: Floats) -> None:
        """Score steps by how they changed the energy, and the log width of the valley."""
        self._tries = _MEMORY * self._tries + np.bincount(kinds, minlength=len(_CHART))
        gains = np.nan_to_num(
            [np.abs(energy_changes).clip(max=100), width_changes.clip(-1, 1) ** 2]
        )
        self._gains *= _MEMORY
        self._gains += [np.bincount(kinds, gain, len(_CHART)) for gain in gains]


@_inner_kernel
def project(frames: Frames, p: int, top: Floats, bottom: Floats) -> None:
    """top = Qᵀ[top; bottom]. This overwrites bottom."""
    reflectors = frames.reflectors
    for j in range(len(top)):
        dot = 0.0
        for i in range(len(bottom)):
            dot += reflectors[p, j, i] * bottom[i]
        norm = frames.triangle[p, j, j]
        share = (top[j] + dot * (1 / (1 + norm))) * (1 / norm)
        top[j] = (top[j] + dot) * (1 / norm)
        for i in range(len(bottom)):
            bottom[i] -= share * reflectors[p, j, i]


@_inner_kernel
def _reflect(columns: Floats, triangle: Floats, j: int) -> None:
    """Apply the j-th reflection to the later columns, four at a time while there are four."""
    pivot, norm = columns[j], triangle[j, j]
    inverse, shrink = 1 / norm, 1 / (norm * (1 + norm))
    rest = j + 1 + (len(columns) - j - 1) % 4
    for k in range(j + 1, rest):
        column, dot = columns[k], 0.0
        for i in range(len(pivot)):
            dot += pivot[i] * column[i]
        triangle[k, j] = dot * inverse
        for i in range(len(pivot)):
            column[i] -= dot * shrink * pivot[i]
    for k in range(rest, len(columns), 4):
        a = b = c = d = 0.0
        for i in range(len(pivot)):
            a += pivot[i] * columns[k, i]
            b += pivot[i] * columns[k + 1, i]
            c += pivot[i] * columns[k + 2, i]
            d += pivot[i] * columns[k + 3, i]
        for offset, dot in enumerate((a, b, c, d)):
            triangle[k + offset, j] = dot * inverse
            column, share = columns[k + offset], dot * shrink
            for i in range(len(pivot)):
                column[i] -= share * pivot[i]


@_outer_kernel
def factorise(
    frames: Frames,
    rows: Ints,
    weights: Floats,
    values: Floats,
    slopes: Floats,
    charts: Charts,
    root_t: float,
    center: Floats,
    sd: float,
    scratch: Floats,
) -> None:
    """Fill `frames` at `rows`. The k-th of them has weights[k], values[k] and slopes[k]."""
    columns, triangle = frames.reflectors, frames.triangle
    dim, count = slopes.shape[1:]
    for k, p in enumerate(rows):
        size = charts.size[p]
        for j in range(dim):
            scale = size * (weights[k, j] - charts.anchor[p, j]) if charts.relative[p] else size
            frames.drift[p, j] = scale * (weights[k, j] - center[j]) / sd**2
            frames.drift[p, j] -= size * charts.relative[p]
            scale *= root_t
            for i in range(count):
                columns[p, j, i] = scale * slopes[k, j, i]
        log_det = 0.0
        for j in range(dim):
            square = 1.0
            for i in range(count):
                square += columns[p, j, i] ** 2
            norm = triangle[p, j, j] = math.sqrt(square)
            log_det += math.log(norm)
            _reflect(columns[p], triangle[p], j)
        frames.log_det[p] = log_det
        for i in range(count):
            scratch[i] = root_t * values[k, i]
        project(frames, p, frames.drift[p], scratch)
        pull = 1 - math.sqrt(1 - charts.noise[p] ** 2)
        for j in range(dim):
            frames.drift[p, j] *= -pull


@_outer_kernel
def project_steps(frames: Frames, rows: Ints, z: Floats, changes: Floats) -> None:
    """z[k] = Qᵀ[z[k]; changes[k]], in the frame of rows[k]."""
    for k, p in enumerate(rows):
        project(frames, p, z[k], changes[k])


@_inner_kernel
def _broyden_step(search: BroydenSearch, p: int, iteration: int, step: Floats) -> None:
    """Correct the chord step in `step` by the earlier steps.

    Lengths are taken in z. In u, where the stiffest residual drowns the rest, the search reaches
    only half as far.
    """
    steps, lengths = search.steps, search.lengths
    for earlier in range(iteration):
        dot = 0.0
        for j in range(len(step)):
            dot += steps[p, earlier, j] * step[j]
        dot /= lengths[p, earlier]
        if earlier < iteration - 1:
            for j in range(len(step)):
                step[j] += dot * steps[p, earlier + 1, j]
        else:
            for j in range(len(step)):
                step[j] /= 1 - dot
    length = 0.0
    for j in range(len(step)):
        steps[p, iteration, j] = step[j]
        length += step[j] ** 2
    lengths[p, iteration] = length


@_outer_kernel
def iterate(
    search: BroydenSearch,
    frames: Frames,
    rows: Ints,
    iteration: int,
    trials: Floats,
    tried: Floats,
    weights: Floats,
    values: Floats,
    charts: Charts,
    root_t: float,
    center: Floats,
    radius: float,
    bounds: Floats,
    step: Floats,
    scratch: Floats,
) -> int:
    """Take r at `trials` from `tried`, and write the next trials of the searches that go on.

    They move to the front of `rows` and `trials`, and their number is returned.
    """
    dim, going = len(step), 0
    for k in range(len(rows)):
        p = rows[k]
        if iteration:
            for j in range(dim):
                step[j] = search.z[p, j]
            for i in range(len(scratch)):
                scratch[i] = root_t * (tried[k, i] - values[p, i])
            project(frames, p, step, scratch)
        misfit = 0.0
        for j in range(dim):
            step[j] = search.goal[p, j] - (step[j] if iteration else 0.0)
            misfit += step[j] ** 2
        close = min(_MISFIT * charts.noise[p], _CONTRACTION * search.misfit[p])
        search.misfit[p] = math.sqrt(misfit)
        travelled = 0.0
        for j in range(dim - 1, -1, -1):
            travelled += search.z[p, j] ** 2
            solved = step[j] = step[j] / frames.triangle[p, j, j]
            for i in range(j):
                step[i] -= solved * frames.triangle[p, j, i]
        _broyden_step(search, p, iteration, step)
        if search.misfit[p] < close and search.lengths[p, iteration] <= _PRECISION**2 * travelled:
            search.solved[p] = True
            for j in range(dim):
                search.weights[p, j] = trials[k, j]
            for i in range(len(scratch)):
                search.values[p, i] = tried[k, i]
            continue
        if iteration == _MAX_ITERATIONS - 1:
            continue
        if iteration > 3 and not search.lengths[p, iteration] < search.lengths[p, iteration - 3]:
            continue
        distance, inside = 0.0, True
        for j in range(dim):
            search.z[p, j] += step[j]
            shift = charts.size[p] * search.z[p, j]
            if charts.relative[p]:
                shift = (weights[p, j] - charts.anchor[p, j]) * math.expm1(shift)
            trials[going, j] = weights[p, j] + shift
            distance += (trials[going, j] - center[j]) ** 2
            inside &= bounds[0, j] < trials[going, j] < bounds[1, j]
        if inside and distance <= radius**2:
            rows[going] = p
            going += 1
    return going
