"""Yang and Honorio's hard class with ReLU layers: z_ℓ ~ N(W_ℓ·relu(z_{ℓ−1}), I)."""

from functools import cache

import curves
import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.stats import norm

import learnbounds as lb

GRID, STEP = np.linspace(-16, 16, 641, retstep=True)


class ReluNetwork(lb.BackwardsNetwork):
    """Each unit of the hard class reads one unit, so the outputs are independent given the label.

    A log density is a sum of `terms`, most of which the members share.
    """

    def units(self, n: int, rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
        labels = rng.choice([-1.0, 1.0], n)
        states = [rng.normal(np.outer(labels, self.w0))]
        for layer in self.layers:
            states.append(rng.normal(np.maximum(states[-1], 0) @ layer.T))
        return states, labels

    def sample(self, n, rng):
        states, labels = self.units(n, rng)
        return states[-1], labels

    def terms(self) -> list[tuple]:
        """Each output, the entry of w₀ at the start of its chain, and the gains along that."""
        gains = [layer.max(axis=1) for layer in self.layers]
        starts = self.w0
        for layer in self.layers:
            starts = starts[layer.argmax(axis=1)]
        return [
            (unit, start, *along)
            for unit, (start, *along) in enumerate(zip(starts, *gains, strict=True))
        ]

    @staticmethod
    def term(rows, unit: int, start: float, *gains: float) -> np.ndarray:
        outputs, labels = rows
        # The table holds the two labels' densities end to end.
        offset = np.where(labels > 0, len(GRID), 0)
        place = (outputs[:, unit].clip(-15, 15) - GRID[0]) / STEP + offset
        logs = chain_logs(start, *gains)
        below = place.astype(int)
        return logs[below] + (place - below) * (logs[below + 1] - logs[below])

    def log_prob(self, rows):
        return sum(self.term(rows, *term) for term in self.terms())


@cache
def chain_logs(start: float, *gains: float) -> np.ndarray:
    """The log density of a chain's last unit on the grid, for each label, by quadrature."""
    densities = norm.pdf(GRID, [[-start], [start]])
    for gain in gains:
        densities = densities @ norm.pdf(GRID, gain * np.maximum(GRID, 0)[:, None]) * STEP
    return np.log(densities).ravel()


class RevealedNetwork(ReluNetwork):
    """The hidden layers are seen too. Their joint density is a product of normals.

    This is the way out where a likelihood is intractable. More data cannot hurt, so every lower
    bound holds for the original class too, but `worst_error` does not.
    """

    def sample(self, n, rng):
        states, labels = self.units(n, rng)
        return np.stack(states, axis=1), labels

    def terms(self) -> list[tuple]:
        """Each unit's layer and place, with the unit that it reads and its weight on that."""
        terms = [(0, unit, 0, weight) for unit, weight in enumerate(self.w0)]
        for level, layer in enumerate(self.layers, 1):
            terms += [(level, unit, row.argmax(), row.max()) for unit, row in enumerate(layer)]
        return terms

    @staticmethod
    def term(rows, level: int, unit: int, source: int, weight: float) -> np.ndarray:
        states, labels = rows
        read = np.maximum(states[:, level - 1, source], 0) if level else labels
        return -((states[:, level, unit] - weight * read) ** 2) / 2


class Networks(list[ReluNetwork]):
    """Scores all its members by working out each distinct term once."""

    def __init__(self, kind: type[ReluNetwork], hard: lb.HardClass) -> None:
        super().__init__(kind(member.w0, member.layers) for member in hard)
        each = [set(member.terms()) for member in self]
        self.terms = sorted(set().union(*each))
        self.has = np.array([[term in own for own in each] for term in self.terms], dtype=float)

    def log_prob(self, rows):
        return np.array([self[0].term(rows, *term) for term in self.terms]).T @ self.has


@lb.study(seconds=lambda n_samples, trials: 1 + 1e-5 * n_samples * trials)
def relu_class(
    rng: np.random.Generator,
    *,
    input_dim: int,
    depth: int,
    rank: int,
    n_samples: int,
    trials: int = 640,
) -> dict[str, float]:
    """Bounds on the chance of a wrong distribution, in the hard class with ReLU layers."""
    hard = lb.HardClass(input_dim, depth, rank)
    # Members within 1 of each other have the same product of layers, and so the same outputs.
    near = {"distance": hard.distance, "radius": 1}
    seen = curves.results(Networks(ReluNetwork, hard), n_samples, trials, rng, **near)
    # The class's distance says nothing of other answers.
    del seen["any_answer_error"], seen["any_answer_error_se"]
    # Only a lower bound carries over from the revealed layers, so no worst truth is sought.
    revealed = curves.results(
        Networks(RevealedNetwork, hard), n_samples, trials, rng, representatives=[], **near
    )
    return seen | {
        "revealed_error": revealed["bayes_error"],
        "revealed_error_se": revealed["bayes_error_se"],
    }


def last_line(cube: xr.Dataset) -> xr.Dataset:
    return cube.isel({axis: -1 for axis in cube.dims if axis != "n_samples"})


@relu_class.plot
def errors(cube: xr.Dataset) -> Figure:
    """Lower bounds and the true error on the hard class with ReLU layers

    The last network of the sweep. Bars are ±2 standard errors.
    """
    figure = Figure((7, 3.2), layout="constrained")
    curves.draw(figure.subplots(), last_line(cube))
    figure.legend(loc="outside right center")
    return figure


@relu_class.finding
def how_loose(cube: xr.Dataset) -> str:
    line = last_line(cube)
    return (
        f"With ReLU layers, {curves.looseness(line)} With the layers revealed, the error does so "
        f"at {curves.half_way(line.revealed_error):.1f}."
    )
