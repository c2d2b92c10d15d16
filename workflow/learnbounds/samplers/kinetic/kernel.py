"""Chains of kinetic Langevin dynamics in the BAOAB order (Leimkuhler and Matthews 2013).

They sample exp(−U), with U = nβ·(L(w* + x) − L(w*)) + γ‖x‖²/2. Its first term is the *energy*. If
U's curvature is up to κ times γ, the flat directions relax in about √κ steps, where SGLD needs κ.
Where U is quadratic the positions have no bias at any stable step.

Arrays are (chains, weights), and belong to the target's framework. Updates may be in place.
"""

import math
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from learnbounds.support.arrays import Floats, Ints

Array: TypeAlias = Any

BLOCK_STEPS = 10
# The curvature is probed this many standard deviations away, where kinks count as the chain
# feels them and float32 still resolves the difference.
_PROBE_DISTANCE = 3.0
# A curvature that has been seen fades by this factor at each probe.
_CURVATURE_MEMORY = 0.9
# The share of the newest value in a running mean.
_NEWS = 0.25
_MASS_RANGE = (0.5, 12.0)
# Noise is dear, so a weak friction acts only every few steps. Equal gaps would resonate.
_LONGEST_GAP, _DAMPING_PER_REFRESH = 5, 0.3


class Arrays(Protocol):
    """What the kernel needs of a framework, besides arithmetic, `mean`, `max` and `clip`."""

    def array(self, values: Floats) -> Array:
        """On the model's device, in its precision."""

    def numpy(self, array: Array) -> Floats: ...

    def join(self, arrays: Sequence[Array]) -> Array:
        """Along the first axis."""

    def normal(self, shape: tuple[int, int]) -> Array: ...

    def add_product(self, array: Array, left: Array, right: Array) -> Array:
        """array + left·right, in place if the framework allows."""

    def dots(self, left: Array, right: Array) -> Array:
        """Row by row."""

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function`, made fast, with these `Arrays` as its first argument."""


class Target(Protocol):
    """A mean loss over `n_rows` rows, of `dim` weights."""

    arrays: Arrays
    chains: int
    dim: int
    n_rows: int

    def rows_for(self, wanted: float) -> int:
        """How many rows a step takes, if it needs `wanted`."""

    def draw_rows(self, count: int) -> Ints | None:
        """A minibatch for each chain, or None for all the rows."""

    def gradient(self, x: Array, nbeta: float, rows: Ints | None) -> tuple[Array, Array]:
        """Each chain's energy, and its gradient."""


class Block(NamedTuple):
    """The energy and x·∇U, as (chains, steps), and what the minibatches should add to the first."""

    energy: Floats
    virial: Floats
    heat: float


class DivergedError(Exception):
    """The step was unstable. The chains are back where the block began."""


class Chains:
    """The chains' state, and what they have learned of U's shape.

    Attributes
    ----------
    curvature
        The largest eigenvalue of U's Hessian over the mass, in any chain lately.
    rows
        How many rows a step takes.
    """

    def __init__(self, target: Target, localization: float, nbeta: float) -> None:
        self.target, self.localization, self.nbeta = target, localization, nbeta
        self.rows = target.rows_for(1)
        self.curvature = localization
        self.steps_taken = 0
        self._arrays = arrays = target.arrays
        self._shape = (target.chains, target.dim)
        self._leap, self._refresh = arrays.compile(_leap), arrays.compile(_leap_and_refresh)
        self._power, self._weigh = arrays.compile(_power_iteration), arrays.compile(_lightness)
        self._squares, self._forces = arrays.compile(_squares), arrays.compile(_add_forces)
        self._gamma = arrays.array(np.array(localization))
        self._x, self._p = arrays.array(np.zeros(self._shape)), arrays.normal(self._shape)
        self._stiffest = arrays.normal(self._shape) / math.sqrt(target.dim)
        # One over the root of each weight's mass, whose mean is 1.
        self._lightness = arrays.array(np.ones(target.dim))
        self._squared_force = self._lightness * 0
        self._total = np.full(target.chains, float(target.dim))
        # The variance of one row's share of ∇U, over the mass, summed over the weights.
        self._noise = 0.0
        self._gaps, self._until_refresh = cycle((0, 1, -1)), 0

    @property
    def condition(self) -> float:
        """κ."""
        return self.curvature / self.localization

    @property
    def position(self) -> Array:
        """Each chain's w − w*."""
        return self._x

    def find_curvature(self, spread: float) -> None:
        """Measure it afresh, at a draw of the localizing normal times `spread` from the chains."""
        x = self._x + self._arrays.normal(self._shape) * (spread / math.sqrt(self.localization))
        rows = self.target.draw_rows(self.rows)
        gradient = self.target.gradient(x, self.nbeta, rows)[1]
        for _ in range(6):
            self.curvature = self._probe(x, gradient, rows)

    def set_nbeta(self, nbeta: float) -> None:
        factor = nbeta / self.nbeta
        self.curvature += (self.curvature - self.localization) * (factor - 1)
        self._total = self._total + abs(self._total) * max(0, factor - 1)
        self._noise *= factor**2
        self._squared_force = self._squared_force * factor
        self.nbeta = nbeta

    def fit_mass(self) -> None:
        """Give each weight a mass in proportion to its root-mean-square force.

        E[(∂U/∂w)²] is the mean curvature along w. For a given stable step, these masses have about
        the least mean, and so the flat directions move fastest.
        """
        self._lightness = self._weigh(self._squared_force)
        self.find_curvature(0)

    def heat(self, step: float, friction: float, rows: int) -> float:
        """The energy that minibatches of `rows` rows add, if U is quadratic and stiff."""
        power = step**2 / self.curvature * self._noise * (1 / rows - 1 / self.target.n_rows)
        return power / 8 / math.tanh(friction / 2)

    def advance(self, step: float, friction: float, *, tune: bool = False) -> Block:
        """Take a block of steps, each of `step` radians of the fastest oscillation.

        The momentum decays by `friction` a step. With `tune`, the curvature and the forces are
        measured too.
        """
        arrays, target, gamma = self._arrays, self.target, self._gamma
        speed = self._lightness * (step / math.sqrt(self.curvature))
        gap = min(max(1, int(_DAMPING_PER_REFRESH / friction)), _LONGEST_GAP)
        lost = arrays.array(np.array(math.expm1(-gap * friction)))
        renewed = arrays.array(np.array(math.sqrt(-math.expm1(-2 * gap * friction))))
        x, p = self._x + 0, self._p  # A copy, so that a divergence can be undone.
        seen, curvature, noise = [], 0.0, 0.0
        for index in range(BLOCK_STEPS):
            rows = target.draw_rows(self.rows)
            energy, gradient = target.gradient(x, self.nbeta, rows)
            if index == BLOCK_STEPS - 1:
                squares = self._squares(x, p, gamma)
                if rows is not None and (tune or self.steps_taken % (4 * BLOCK_STEPS) == 0):
                    noise = self._row_noise(x, gradient)
                if tune:
                    curvature = self._probe(x, gradient, rows)
                    forces = self._forces(self._squared_force, x, gradient, gamma)
            self._until_refresh -= 1
            if self._until_refresh > 0:
                x, p, virial = self._leap(x, p, gradient, gamma, speed)
            else:
                self._until_refresh = gap + next(self._gaps) * (gap > 1)
                kicks = arrays.normal(self._shape)
                x, p, virial = self._refresh(x, p, gradient, gamma, speed, kicks, lost, renewed)
            seen += [energy, virial]
        self.steps_taken += BLOCK_STEPS
        energy, virial = (
            arrays.numpy(arrays.join(seen)).reshape(BLOCK_STEPS, 2, -1).T.swapaxes(0, 1)
        )
        total = energy[:, -1] + arrays.numpy(squares) / 2
        # No thermal swing of the total energy comes near this, and a descent only lowers it.
        allowed = self._total + abs(self._total) + target.dim + 50 + 10 * energy[:, :2].std()
        if not ((total <= allowed).all() and math.isfinite(virial.sum() + noise)):
            self._p = arrays.normal(self._shape)
            raise DivergedError
        self._x, self._p, self._total = x, p, total
        if noise:
            self._noise += (noise - self._noise) * (_NEWS if self._noise else 1)
        heat = self.heat(step, friction, self.rows)
        if tune:
            self.curvature = max(curvature, _CURVATURE_MEMORY * self.curvature)
            self._squared_force = forces
        return Block(energy, virial, heat)

    def _probe(self, x: Array, gradient: Array, rows: Ints | None) -> float:
        """One power iteration by differences, which needs no second derivative of the model."""
        distance = _PROBE_DISTANCE / math.sqrt(self.curvature)
        moved = x + self._stiffest * (self._lightness * distance)
        change = (self.target.gradient(moved, self.nbeta, rows)[1] - gradient) / distance
        stiffest, lengths = self._power(self._stiffest, change, self._lightness, self._gamma)
        found = float(self._arrays.numpy(lengths).max())
        if not math.isfinite(found):
            return 10 * self.curvature
        self._stiffest = stiffest
        # A probe can miss a kink, but the mean squared force along a weight is a curvature too.
        along = float((self._squared_force * self._lightness**2).max()) / 2
        return max(found, along, self.localization)

    def _row_noise(self, x: Array, gradient: Array) -> float:
        other = self.target.gradient(x, self.nbeta, self.target.draw_rows(self.rows))[1]
        change = (other - gradient) * self._lightness
        squares = self._arrays.numpy(self._arrays.dots(change, change))
        return float(squares.mean()) / 2 / (1 / self.rows - 1 / self.target.n_rows)


def _kick(on: Arrays, x: Array, p: Array, gradient: Array, gamma: Array, speed: Array) -> Any:
    """The momentum after ∇U has acted for a step, and the virial x·∇U."""
    slope = on.add_product(gradient, gamma, x)
    virial = on.dots(x, slope)
    return on.add_product(p, slope, -speed), virial


def _leap(on: Arrays, x: Array, p: Array, gradient: Array, gamma: Array, speed: Array) -> Any:
    p, virial = _kick(on, x, p, gradient, gamma, speed)
    return on.add_product(x, speed, p), p, virial


def _leap_and_refresh(
    on: Arrays,
    x: Array,
    p: Array,
    gradient: Array,
    gamma: Array,
    speed: Array,
    kicks: Array,
    lost: Array,
    renewed: Array,
) -> Any:
    p, virial = _kick(on, x, p, gradient, gamma, speed)
    half = speed / 2
    x = on.add_product(x, half, p)
    p = on.add_product(on.add_product(p, lost, p), renewed, kicks)
    return on.add_product(x, half, p), p, virial


def _squares(on: Arrays, x: Array, p: Array, gamma: Array) -> Array:
    return on.dots(p, p) + gamma * on.dots(x, x)


def _add_forces(on: Arrays, mean: Array, x: Array, gradient: Array, gamma: Array) -> Array:
    return mean + _NEWS * (((gradient + gamma * x) ** 2).mean(0) - mean)


def _lightness(on: Arrays, squared_force: Array) -> Array:
    force = squared_force**0.5
    mass = (force / force.mean()).clip(*_MASS_RANGE)
    return (mass.mean() / mass) ** 0.5


def _power_iteration(on: Arrays, vector: Array, change: Array, light: Array, gamma: Array) -> Any:
    image = on.add_product(change, gamma * light, vector) * light
    lengths = on.dots(image, image) ** 0.5
    return image / lengths[:, None], lengths
