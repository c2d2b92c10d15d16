"""What the chains learn about the shape of U: its curvature, the masses and the gradient's noise.

The largest curvature limits the step size, and is found by power iteration. Each weight gets a mass
in proportion to its root-mean-square force. The noise says how much minibatches heat the chains.

A measurement returns its *readings* by name, and leaves them on the device. The sampler fetches
them with the block's draws, and has them recorded only if the block has not diverged.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from learnbounds.samplers.kinetic.target import Array, Arrays, LocalPosterior, fetch_together
from learnbounds.samplers.kinetic.thresholds import GEOMETRY
from learnbounds.support.arrays import Floats, Ints


class NoiseVariance(NamedTuple):
    """A variance that is summed over all directions, and the same along the stiffest alone."""

    total: float
    stiffest: float

    def times(self, factor: float) -> "NoiseVariance":
        return NoiseVariance(self.total * factor, self.stiffest * factor)


class _PendingProbe(NamedTuple):
    """The arrays that a probe has found. They count only once it is recorded."""

    stiffest_direction: Array
    mean_squared_force: Array


class PosteriorGeometry:
    """Running estimates of the shape of a posterior.

    Attributes
    ----------
    curvature
        The largest eigenvalue of U's Hessian divided by the mass that any chain has met lately.
    inverse_sqrt_mass
        One over the square root of each weight's mass. The masses have a mean of 1.
    """

    def __init__(self, posterior: LocalPosterior) -> None:
        target = posterior.target
        self._posterior = posterior
        self._target = target
        self._arrays = target.arrays
        self.curvature = posterior.localization
        self.inverse_sqrt_mass = self._arrays.array(np.ones(target.dim))
        self._mean_squared_force = self._arrays.array(np.zeros(target.dim))
        random_directions = self._arrays.normal((target.chains, target.dim))
        self._stiffest_direction = random_directions / math.sqrt(target.dim)
        # The variance of one row's share of ∇U, divided by the mass.
        self._gradient_noise = NoiseVariance(0, 0)

    @property
    def condition(self) -> float:
        """The condition number κ."""
        return self.curvature / self._posterior.localization

    def step_sizes(self, step: float) -> Array:
        """Return each weight's step size, given the step in radians of the fastest oscillation."""
        return self.inverse_sqrt_mass * (step / math.sqrt(self.curvature))

    def rescale(self, factor: float) -> None:
        """Predict the shape after nβ has been multiplied by `factor`."""
        self.curvature += (self.curvature - self._posterior.localization) * (factor - 1)
        self._gradient_noise = self._gradient_noise.times(factor**2)
        self._mean_squared_force = self._mean_squared_force * factor

    def fit_mass(self) -> None:
        """Give each weight a mass in proportion to its root-mean-square force.

        E[(∂U/∂w)²] is the mean curvature along w. For a given stable step, these masses have about
        the least mean, and so the flat directions move fastest. The curvature depends on the
        masses, so measure it again afterwards.
        """
        self.inverse_sqrt_mass = self._arrays.compile(_inverse_sqrt_mass)(self._mean_squared_force)

    def measure_curvature(self, position: Array, batch_size: int, spread: float) -> None:
        """Measure the curvature afresh, `spread` times a draw of the localizing normal away."""
        sd = spread / math.sqrt(self._posterior.localization)
        position = position + self._arrays.normal(position.shape) * sd
        rows = self._target.draw_rows(batch_size)
        gradient = self._posterior.energy_gradient(position, rows)
        for _ in range(GEOMETRY.power_iterations):
            direction, readings = self._iterate_curvature(position, gradient, rows)
            self.curvature = self._read_curvature(direction, fetch_together(self._arrays, readings))

    def probe(self, position: Array, gradient: Array, rows: Ints | None) -> dict[str, Array]:
        """Look at the curvature and the forces where the energy has this gradient on these rows."""
        direction, readings = self._iterate_curvature(position, gradient, rows)
        mean_squared_force = self._arrays.compile(_smoothed_squared_force)(
            self._mean_squared_force, position, gradient, self._posterior.gamma
        )
        self._pending = _PendingProbe(direction, mean_squared_force)
        return readings

    def record_probe(self, readings: Mapping[str, Floats]) -> None:
        """Record the latest `probe`."""
        curvature = self._read_curvature(self._pending.stiffest_direction, readings)
        self.curvature = max(curvature, GEOMETRY.curvature_memory * self.curvature)
        self._mean_squared_force = self._pending.mean_squared_force

    def measure_noise(self, position: Array, gradient: Array, batch_size: int) -> dict[str, Array]:
        """Compare `gradient` with that of another minibatch, to see the noise in both."""
        other = self._posterior.energy_gradient(position, self._target.draw_rows(batch_size))
        difference = (other - gradient) * self.inverse_sqrt_mass
        return {
            "noise": self._arrays.dots(difference, difference),
            "stiffest_noise": self._arrays.dots(difference, self._stiffest_direction) ** 2,
        }

    def record_noise(self, readings: Mapping[str, Floats], batch_size: int) -> None:
        of_difference = NoiseVariance(readings["noise"].mean(), readings["stiffest_noise"].mean())
        newest = of_difference.times(1 / 2 / self._sampling_variance(batch_size))
        old = self._gradient_noise
        if not old.total:
            self._gradient_noise = newest
            return
        self._gradient_noise = NoiseVariance(
            old.total + (newest.total - old.total) * GEOMETRY.smoothing_rate,
            old.stiffest + (newest.stiffest - old.stiffest) * GEOMETRY.stiffest_smoothing_rate,
        )

    def kick_variance(self, step: float, batch_size: int) -> NoiseVariance:
        """Return the variance that a minibatch adds to the momentum in one step."""
        squared_step = step**2 / self.curvature
        return self._gradient_noise.times(squared_step * self._sampling_variance(batch_size))

    def minibatch_bias(self, step: float, friction: float, batch_size: int) -> float:
        """Return the energy that the noise of minibatches adds, if U is quadratic and stiff."""
        return self.kick_variance(step, batch_size).total / 8 / math.tanh(friction / 2)

    def _sampling_variance(self, batch_size: int) -> float:
        """Return the variance of a mean over a minibatch, as a multiple of that of one row."""
        return 1 / batch_size - 1 / self._target.n_rows

    def _iterate_curvature(
        self, position: Array, gradient: Array, rows: Ints | None
    ) -> tuple[Array, dict[str, Array]]:
        """Take one power iteration by finite differences, which needs no second derivative."""
        posterior = self._posterior
        distance = GEOMETRY.probe_distance / math.sqrt(self.curvature)
        moved = position + self._stiffest_direction * (self.inverse_sqrt_mass * distance)
        hessian_product = (posterior.energy_gradient(moved, rows) - gradient) / distance
        direction, eigenvalues = self._arrays.compile(_power_iteration)(
            self._stiffest_direction, hessian_product, self.inverse_sqrt_mass, posterior.gamma
        )
        largest_force = (self._mean_squared_force * self.inverse_sqrt_mass**2).max()
        return direction, {"eigenvalues": eigenvalues, "largest_force": largest_force.reshape(1)}

    def _read_curvature(self, direction: Array, readings: Mapping[str, Floats]) -> float:
        """Return the curvature that an iteration shows, and keep its direction if it succeeded."""
        largest = float(readings["eigenvalues"].max())
        if not math.isfinite(largest):
            return GEOMETRY.failed_probe_factor * self.curvature
        self._stiffest_direction = direction
        # A probe can miss a kink, but the mean squared force along a weight is a curvature too.
        from_forces = readings["largest_force"].item() / 2
        return max(largest, from_forces, self._posterior.localization)


def _smoothed_squared_force(
    arrays: Arrays, mean: Array, position: Array, gradient: Array, gamma: Array
) -> Array:
    newest = ((gradient + gamma * position) ** 2).mean(0)
    return mean + GEOMETRY.smoothing_rate * (newest - mean)


def _inverse_sqrt_mass(arrays: Arrays, mean_squared_force: Array) -> Array:
    force = mean_squared_force**0.5
    mass = (force / force.mean()).clip(GEOMETRY.lightest_mass, GEOMETRY.heaviest_mass)
    return (mass.mean() / mass) ** 0.5


def _power_iteration(
    arrays: Arrays, direction: Array, hessian_product: Array, inverse_sqrt_mass: Array, gamma: Array
) -> tuple[Array, Array]:
    """Return each chain's next unit vector, and the factor by which U's Hessian stretched the last.

    `hessian_product` is that of the energy alone, so the localizing term is added here.
    """
    image = arrays.add_product(hessian_product, gamma * inverse_sqrt_mass, direction)
    image = image * inverse_sqrt_mass
    lengths = arrays.dots(image, image) ** 0.5
    return image / lengths[:, None], lengths
