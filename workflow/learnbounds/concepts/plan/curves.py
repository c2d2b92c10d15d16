"""The outputs' expected error against the rows for a set of concepts, and the cheapest sets."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.linalg import solve_triangular

from learnbounds.concepts.choose.noise_floor import noise_gains, rank_above_noise
from learnbounds.concepts.plan.pilot import SPARE_ROWS, Pilot, triangle_of
from learnbounds.support.arrays import Floats

MAX_SAMPLES = 10**15

MOST_SEARCHED_WHOLE = 10


@dataclass(frozen=True)
class ErrorCurve:
    """The maximum-likelihood fit of rank s to q `targets`, the outputs and concepts, on N `inputs`.

    With S the stacked true map on its s input directions and Σ the noise covariance, `share` is
    tr(S_y (SᵀΣ⁻¹S)⁻¹ S_yᵀ) / tr Σ_yy: the part of the outputs' noise that enters the estimate of
    those directions. `weakness` is each direction's noise over its signal, in one row. `bias` is
    the outputs' signal that rank s leaves out, over their noise.
    """

    inputs: int
    targets: int
    rank: int
    share: float = 1.0
    weakness: tuple[float, ...] = ()
    bias: float = 0.0

    @property
    def full_rank(self) -> int:
        return min(self.inputs, self.targets)

    @property
    def parameters(self) -> float:
        """The limit of n × `excess`(n): how many weights an output seems to have."""
        return 1 + self.rank + (self.inputs - self.rank) * self.share

    @property
    def fewest_rows(self) -> int:
        return self.inputs + self.targets + SPARE_ROWS

    def excess(self, n: float) -> float:
        """The expected squared error over the noise's, less 1, at rank s or else at full rank."""
        return 1 / n + (1 + 1 / n) * min(self._reduced(n), self._least_squares(n))

    def rank_for(self, n: float) -> int:
        """The rank that `excess` takes to be fitted to n rows."""
        return self.rank if self._reduced(n) <= self._least_squares(n) else self.full_rank

    def _least_squares(self, n: float) -> float:
        """Exact for Gaussian inputs."""
        return self.inputs / (n - self.inputs - 2)

    def _reduced(self, n: float) -> float:
        if self.rank == self.full_rank:
            return self._least_squares(n)
        inputs, spare = self.inputs, self.targets - self.rank
        # A weak direction is partly lost in the noise of the N − s others.
        blurs = [(inputs - self.rank) * weak / (n - inputs) for weak in self.weakness]
        finding = (inputs + spare * max(blurs, default=0)) / (n - inputs - spare - 2)
        using = sum((1 + blur) ** 2 for blur in blurs) / (n - self.rank - 2)
        return self.bias + self.share * finding + (1 - self.share) * using

    def rows_for(self, excess: float) -> float:
        """The fewest rows that reach `excess`, or infinity."""
        if self.excess(MAX_SAMPLES) > excess:
            return np.inf
        rows = range(self.fewest_rows, MAX_SAMPLES)
        return rows.start + bisect_left(rows, True, key=lambda n: self.excess(n) <= excess)


class Directions:
    """The canonical directions of a fit whose first columns are the outputs."""

    def __init__(self, fitted: Floats, residual: Floats, pilot: Pilot) -> None:
        self._pilot = pilot
        self._triangle = triangle_of(residual)
        whitened = solve_triangular(self._triangle, fitted.T, trans="T", check_finite=False).T
        _, self._strengths, self._right = np.linalg.svd(whitened, full_matrices=False)

    @classmethod
    def of(cls, pilot: Pilot, concepts: Sequence[int]) -> "Directions":
        columns = [*range(pilot.outputs), *(pilot.outputs + c for c in pilot.columns(concepts))]
        # Rows that belong together tell as little as independent ones with more noise.
        residual = pilot.residual[:, columns] * math.sqrt(pilot.design_effect or 1)
        return cls(pilot.fitted[:, columns], residual, pilot)

    @property
    def targets(self) -> int:
        return len(self._triangle)

    @property
    def full_rank(self) -> int:
        return len(self._strengths)

    def rank(self, output_rank: int = 0) -> int:
        """The directions above noise, and as many more as keep `output_rank` for the outputs."""
        rank = self._above_noise(self._strengths, self._pilot.inputs, self.targets)
        while rank < self.full_rank and self.output_rank(rank) < output_rank:
            rank += 1
        return rank

    def output_rank(self, rank: int) -> int:
        """The rank of the outputs' part of the fit of this rank."""
        if rank == 0:
            return 0
        outputs = self._pilot.outputs
        part = self._strengths[:rank, None] * self._right[:rank, :outputs]
        # At full rank no noise has been cut off.
        kept = self._pilot.inputs if rank == self.full_rank else rank
        return self._above_noise(np.linalg.svd(part, compute_uv=False), kept, outputs)

    def share(self, rank: int) -> float:
        outputs, freedom = self._triangle[:, : self._pilot.outputs], self._pilot.freedom
        seen = np.sum((self._right[:rank] @ outputs) ** 2) / np.sum(outputs**2)
        # Each direction that is cut off explains a little of the noise by chance.
        return float(seen * freedom / (freedom - (self.targets - rank)))

    def curve(self, rank: int) -> ErrorCurve:
        pilot = self._pilot
        if rank == self.full_rank:
            return ErrorCurve(pilot.inputs, self.targets, rank)
        share, weakness = min(1, self.share(rank)), pilot.n_samples / self._signals(rank)
        # Directions below the noise floor may still hold signal: what they fit beyond chance.
        cut = self._strengths[rank:, None] * self._right[rank:] @ self._triangle[:, : pilot.outputs]
        noise = pilot.noise * (pilot.design_effect or 1)
        surplus = float(np.sum(cut**2)) / noise - (pilot.inputs - rank) * (1 - share)
        bias = max(0, surplus) / pilot.n_samples
        return ErrorCurve(pilot.inputs, self.targets, rank, share, tuple(weakness.tolist()), bias)

    def draws(self, rank: int, count: int, rng: np.random.Generator) -> list[ErrorCurve]:
        """Curves that the pilot could have come from, by a parametric bootstrap of `share`."""
        pilot, curve = self._pilot, self.curve(rank)
        if rank in (0, self.full_rank):
            return [curve] * count
        signal = np.zeros((pilot.inputs, self.targets))
        signal[:rank] = np.sqrt(self._signals(rank))[:, None] * self._right[:rank]
        curves = []
        for _ in range(count):
            fitted = signal + rng.normal(size=signal.shape)
            # Bartlett's factor of a Wishart matrix.
            residual = np.triu(rng.normal(size=(self.targets,) * 2), 1)
            residual += np.diag(np.sqrt(rng.chisquare(pilot.freedom - np.arange(self.targets))))
            again = Directions(fitted @ self._triangle, residual @ self._triangle, pilot)
            curves.append(replace(curve, share=min(1, curve.share**2 / again.share(rank))))
        return curves

    def _signals(self, rank: int) -> Floats:
        """The squared strengths in units of the noise, less what noise adds to them."""
        seen = self._strengths[:rank] ** 2 * self._pilot.freedom
        return np.maximum(seen - (self._pilot.inputs + self.targets - rank), 1)

    def _above_noise(self, strengths: Floats, inputs: int, targets: int) -> int:
        rows = self._pilot.freedom + inputs + 1
        floor = noise_gains(inputs, targets, rows, intercept=True, unit_noise=False)
        return rank_above_noise(rows / 2 * np.log1p(strengths[: len(floor)] ** 2), floor)


ConceptSet = tuple[int, ...]


class Curves:
    """The error curve of any set of the pilot's concepts."""

    def __init__(self, pilot: Pilot, concepts: int) -> None:
        self._pilot = pilot
        self._found: dict[ConceptSet, ErrorCurve] = {}
        # A precise concept can reveal a direction that the outputs alone would hide.
        every = Directions.of(pilot, range(concepts))
        self.output_rank = max(Directions.of(pilot, ()).rank(), every.output_rank(every.rank()))

    def hopeful(self, concepts: ConceptSet) -> ErrorCurve:
        """The curve if concepts that repeat one another could share a hidden unit."""
        if concepts not in self._found:
            directions = Directions.of(self._pilot, concepts)
            rank = directions.rank(self.output_rank) if concepts else self.output_rank
            self._found[concepts] = directions.curve(rank)
        return self._found[concepts]

    def __getitem__(self, concepts: ConceptSet) -> ErrorCurve:
        """A PCBM gives each concept a unit. A spare one fits noise, so no saving is counted on."""
        curve = self.hopeful(concepts)
        if curve.rank >= len(self._pilot.columns(concepts)):
            return curve
        return ErrorCurve(curve.inputs, curve.targets, curve.full_rank)

    def draws(self, concepts: ConceptSet, count: int, seed: int) -> list[ErrorCurve]:
        rng = np.random.default_rng([seed, len(concepts), *concepts])
        return Directions.of(self._pilot, concepts).draws(self[concepts].rank, count, rng)


def cheapest_sets(
    curves: Curves, concepts: int, cost: Callable[[ConceptSet, ErrorCurve], float]
) -> list[ConceptSet]:
    """For 0, 1, … concepts. Every set is tried if they are few, else those along two paths."""
    if concepts <= MOST_SEARCHED_WHOLE:
        sets = [s for size in range(concepts + 1) for s in combinations(range(concepts), size)]
    else:
        # Concepts often help only together, which adding one at a time would miss.
        sets = [
            step
            for start in ((), tuple(range(concepts)))
            for step in _path(start, concepts, lambda s: cost(s, curves.hopeful(s)))
        ]
    return [
        min((s for s in sets if len(s) == size), key=lambda s: cost(s, curves[s]))
        for size in range(concepts + 1)
    ]


def toggled(concepts: Sequence[int], concept: int) -> ConceptSet:
    return tuple(sorted(set(concepts) ^ {concept}))


def _path(
    start: ConceptSet, concepts: int, cost: Callable[[ConceptSet], float]
) -> Iterator[ConceptSet]:
    """From no concepts to all, or back, by the cheapest step each time."""
    current, waiting = start, set(range(concepts))
    yield current
    while waiting:
        costs = {concept: cost(toggled(current, concept)) for concept in sorted(waiting)}
        step = min(costs, key=costs.__getitem__)
        waiting.remove(step)
        yield (current := toggled(current, step))


def worth_buying(costs: Sequence[float], least: int, freedom: float) -> int:
    """The size to choose. Each concept must save more than chance would in the pilot."""
    margin = math.log1p(0.02 + 7 / freedom)  # 7 is near the 99th percentile of a chi-square of 1.
    return min(range(least, len(costs)), key=lambda size: math.log(costs[size]) + size * margin)
