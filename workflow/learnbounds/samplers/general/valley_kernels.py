"""The compiled part of the valley move: QR factorisations, and Broyden's method.

`valley_move` explains the method. Each array has a row for every particle of a block, and `p` is
such a row. An array that holds only some of the particles is indexed by `k`, with p = rows[k].

Sums may be reordered here, so that they vectorise. A change to the shape of a loop can therefore
change the last digit of a result, and with it the whole path of a particle.
"""

import math
from typing import NamedTuple

from learnbounds.samplers.compiled import (
    Array3D,
    BoolVector,
    IntVector,
    Matrix,
    Vector,
    inner_kernel,
    kernel,
)
from learnbounds.support.arrays import Floats

MAX_ITERATIONS = 16
# A search has found its solution when three things hold. First, its misfit is below this many
# standard deviations of the proposal's noise.
_MAX_MISFIT = 0.002
# Second, the step that it would take next is below this share of the way that it has come.
PRECISION = 5e-4
# Third, its last step has cut the misfit to this share. A search that creeps is closing on a fold,
# where a small misfit does not mean that a solution is near. Taking those would bias x² by 2%.
_CONTRACTION = 0.2
# A search is abandoned if its step is no shorter than it was this many iterations before.
_STALL_ITERATIONS = 3

# With these flags, NaN and infinity keep their meaning. No function here allocates an array, so
# Numba's runtime is turned off, which saves counting references.
_OPTIONS = {"fastmath": {"reassoc", "contract"}, "_nrt": False}


class Charts(NamedTuple):
    """The coordinates z in which each particle takes its step, and the noise of that step."""

    size: Vector
    relative: BoolVector
    anchor: Matrix
    noise: Vector  # The standard deviation of the step. At 1 it draws the residuals afresh.


class Frames(NamedTuple):
    """The QR factorisation of [I; √t·∂r/∂z] at each particle, and the mean of its step."""

    reflectors: Array3D  # Q, as Householder vectors
    triangle: Array3D  # Rᵀ
    log_det: Vector  # log det R
    drift: Matrix  # The mean of the step, in the coordinates that Qᵀ gives


class Density(NamedTuple):
    """What the kernels need to know of t and of the prior."""

    root_t: float
    center: Vector
    sd: float
    radius: float
    low: Vector
    high: Vector


class BroydenSearch(NamedTuple):
    """The state of Broyden's method for the equation Qᵀ[z; √t·(r(w′) − r(w))] = goal."""

    goal: Matrix
    start_weights: Matrix  # w
    start_values: Matrix  # r(w)
    z: Matrix  # The present guess
    steps: Array3D  # The step in z of every iteration
    squared_lengths: Matrix  # The squared lengths of those steps
    misfit: Vector  # The distance from the goal
    solved: BoolVector
    weights: Matrix  # w′, once it is solved
    values: Matrix  # r(w′), once it is solved


@inner_kernel(fastmath=False, _nrt=False)
def _square(x: float) -> float:
    """x², rounded by itself and never fused with a sum. Stored cells repeat only in this way.

    The operator `**` will not do. Numba compiles it once in a process, with the fastmath flags of
    the first function that uses it, so its rounding would depend on the order of compilation.
    """
    return x * x


@kernel(**_OPTIONS)
def fill_frames(
    frames: Frames,
    rows: IntVector,
    weights: Matrix,
    values: Matrix,
    slopes: Array3D,
    charts: Charts,
    density: Density,
    scratch: Vector,
) -> None:
    """Fill `frames` at `rows`. The k-th of them has weights[k], values[k] and slopes[k]."""
    columns = frames.reflectors
    triangle = frames.triangle
    _, dim, residuals = slopes.shape
    for k, p in enumerate(rows):
        # Write √t·∂r/∂z into `columns`, and the gradient of the prior's energy in z into `drift`.
        size = charts.size[p]
        for j in range(dim):
            scale = size * (weights[k, j] - charts.anchor[p, j]) if charts.relative[p] else size
            frames.drift[p, j] = scale * (weights[k, j] - density.center[j]) / _square(density.sd)
            if charts.relative[p]:
                frames.drift[p, j] -= size  # The chart's own Jacobian
            scale *= density.root_t
            for i in range(residuals):
                columns[p, j, i] = scale * slopes[k, j, i]

        # Householder's method. The identity on top adds 1 to the squared norm of each column.
        log_det = 0.0
        for j in range(dim):
            squared_norm = 1.0
            for i in range(residuals):
                squared_norm += _square(columns[p, j, i])
            norm = math.sqrt(squared_norm)
            triangle[p, j, j] = norm
            log_det += math.log(norm)
            _reflect_later_columns(columns[p], triangle[p], j)
        frames.log_det[p] = log_det

        # The drift is a share of the Gauss–Newton step, as in a Crank–Nicolson proposal.
        for i in range(residuals):
            scratch[i] = density.root_t * values[k, i]
        _project(frames, p, frames.drift[p], scratch)
        share = 1 - math.sqrt(1 - _square(charts.noise[p]))
        for j in range(dim):
            frames.drift[p, j] *= -share


@inner_kernel(**_OPTIONS)
def _reflect_later_columns(columns: Floats, triangle: Floats, j: int) -> None:
    """Apply the j-th reflection to the later columns.

    They are taken four at a time, which shares the loads of the pivot. The odd ones come first.
    """
    pivot = columns[j]
    norm = triangle[j, j]
    inverse = 1 / norm
    shrink = 1 / (norm * (1 + norm))
    first_group = j + 1 + (len(columns) - j - 1) % 4
    for k in range(j + 1, first_group):
        column = columns[k]
        dot = 0.0
        for i in range(len(pivot)):
            dot += pivot[i] * column[i]
        triangle[k, j] = dot * inverse
        for i in range(len(pivot)):
            column[i] -= dot * shrink * pivot[i]
    for k in range(first_group, len(columns), 4):
        dot_0 = dot_1 = dot_2 = dot_3 = 0.0
        for i in range(len(pivot)):
            dot_0 += pivot[i] * columns[k, i]
            dot_1 += pivot[i] * columns[k + 1, i]
            dot_2 += pivot[i] * columns[k + 2, i]
            dot_3 += pivot[i] * columns[k + 3, i]
        for offset, dot in enumerate((dot_0, dot_1, dot_2, dot_3)):
            triangle[k + offset, j] = dot * inverse
            column = columns[k + offset]
            share = dot * shrink
            for i in range(len(pivot)):
                column[i] -= share * pivot[i]


@inner_kernel(**_OPTIONS)
def _project(frames: Frames, p: int, top: Floats, bottom: Floats) -> None:
    """Set top = Qᵀ[top; bottom]. This overwrites `bottom`."""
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


@kernel(**_OPTIONS)
def project_steps(frames: Frames, rows: IntVector, z: Matrix, changes: Matrix) -> None:
    """Set z[k] = Qᵀ[z[k]; changes[k]], in the frame of rows[k]. This overwrites `changes`."""
    for k, p in enumerate(rows):
        _project(frames, p, z[k], changes[k])


@kernel(**_OPTIONS)
def iterate(
    search: BroydenSearch,
    frames: Frames,
    charts: Charts,
    density: Density,
    iteration: int,
    rows: IntVector,
    trial_weights: Matrix,
    trial_values: Matrix,
    step: Vector,
    scratch: Vector,
) -> int:
    """Take one iteration of the searches in `rows`, and return how many of them go on.

    `trial_values` are the residuals at `trial_weights`, and are not read in the first iteration.
    The searches that go on move to the front of `rows`, and their next points to the front of
    `trial_weights`, where the caller evaluates the model. `step` and `scratch` are working space.
    """
    going_on = 0
    for k in range(len(rows)):
        p = rows[k]
        close_enough = min(_MAX_MISFIT * charts.noise[p], _CONTRACTION * search.misfit[p])
        if iteration > 0:
            _project_trial(search, frames, p, density.root_t, trial_values[k], step, scratch)
        search.misfit[p] = _subtract_from_goal(search, p, iteration, step)
        squared_travel = _solve_chord_step(search, frames, p, step)
        _correct_by_earlier_steps(search, p, iteration, step)

        settled = search.squared_lengths[p, iteration] <= _square(PRECISION) * squared_travel
        if search.misfit[p] < close_enough and settled:
            _keep_solution(search, p, trial_weights[k], trial_values[k])
            continue
        if _is_hopeless(search, p, iteration):
            continue
        if _take_step(search, charts, density, p, step, trial_weights[going_on]):
            rows[going_on] = p
            going_on += 1
    return going_on


@inner_kernel(inline="always")
def _project_trial(
    search: BroydenSearch,
    frames: Frames,
    p: int,
    root_t: float,
    values: Floats,
    out: Floats,
    scratch: Floats,
) -> None:
    """Write the left side of the equation into `out`, given the residuals at the present guess."""
    for j in range(len(out)):
        out[j] = search.z[p, j]
    for i in range(len(scratch)):
        scratch[i] = root_t * (values[i] - search.start_values[p, i])
    _project(frames, p, out, scratch)


@inner_kernel(inline="always")
def _subtract_from_goal(search: BroydenSearch, p: int, iteration: int, side: Floats) -> float:
    """Replace the left `side` of the equation by its gap to the goal, and return the gap's norm."""
    squared_norm = 0.0
    for j in range(len(side)):
        reached = side[j] if iteration else 0.0  # The search starts at z = 0.
        side[j] = search.goal[p, j] - reached
        squared_norm += _square(side[j])
    return math.sqrt(squared_norm)


@inner_kernel(inline="always")
def _solve_chord_step(search: BroydenSearch, frames: Frames, p: int, gap: Floats) -> float:
    """Replace `gap` by R⁻¹·gap, and return ‖z‖², which the same loop sums."""
    squared_travel = 0.0
    for j in range(len(gap) - 1, -1, -1):
        squared_travel += _square(search.z[p, j])
        entry = gap[j] / frames.triangle[p, j, j]
        gap[j] = entry
        for i in range(j):
            gap[i] -= entry * frames.triangle[p, j, i]
    return squared_travel


@inner_kernel(**_OPTIONS)
def _correct_by_earlier_steps(search: BroydenSearch, p: int, iteration: int, step: Floats) -> None:
    """Turn the chord step in `step` into Broyden's step, and record it.

    Lengths are taken in z. In the coordinates of the goal, where the stiffest residual drowns the
    rest, the search reaches only half as far.
    """
    steps = search.steps
    for earlier in range(iteration):
        dot = 0.0
        for j in range(len(step)):
            dot += steps[p, earlier, j] * step[j]
        dot /= search.squared_lengths[p, earlier]
        if earlier < iteration - 1:
            for j in range(len(step)):
                step[j] += dot * steps[p, earlier + 1, j]
        else:
            for j in range(len(step)):
                step[j] /= 1 - dot
    squared_length = 0.0
    for j in range(len(step)):
        steps[p, iteration, j] = step[j]
        squared_length += _square(step[j])
    search.squared_lengths[p, iteration] = squared_length


@inner_kernel(inline="always")
def _keep_solution(search: BroydenSearch, p: int, weights: Floats, values: Floats) -> None:
    search.solved[p] = True
    for j in range(len(weights)):
        search.weights[p, j] = weights[j]
    for i in range(len(values)):
        search.values[p, i] = values[i]


@inner_kernel(inline="always")
def _is_hopeless(search: BroydenSearch, p: int, iteration: int) -> bool:
    if iteration == MAX_ITERATIONS - 1:
        return True
    if iteration <= _STALL_ITERATIONS:
        return False
    lengths = search.squared_lengths
    shrinking = lengths[p, iteration] < lengths[p, iteration - _STALL_ITERATIONS]
    return not shrinking


@inner_kernel(inline="always")
def _take_step(
    search: BroydenSearch, charts: Charts, density: Density, p: int, step: Floats, out: Floats
) -> bool:
    """Add `step` to z, write the weights there into `out`, and say if the prior allows them."""
    start = search.start_weights
    squared_distance = 0.0
    within_bounds = True
    for j in range(len(step)):
        search.z[p, j] += step[j]
        shift = charts.size[p] * search.z[p, j]
        if charts.relative[p]:
            shift = (start[p, j] - charts.anchor[p, j]) * math.expm1(shift)
        out[j] = start[p, j] + shift
        squared_distance += _square(out[j] - density.center[j])
        within_bounds &= density.low[j] < out[j] < density.high[j]
    return within_bounds and squared_distance <= _square(density.radius)
