"""The outputs' expected error against the number of rows, for any set of a pilot's concepts.

Write the true map from the N whitened inputs to the q outputs and concepts as SVᵀ, with s
orthonormal columns in V. Let S_y be the outputs' rows of S, and Σ the noise covariance. To first
order, the maximum-likelihood fit of rank s has an excess squared error on the outputs of

    tr Σ_yy · [1 + s + (N − s)·p] / n,    p = tr(S_y (SᵀΣ⁻¹S)⁻¹ S_yᵀ) / tr Σ_yy.

A precise, relevant concept shrinks p, and an irrelevant one raises s. Plans often have n near N, so
the bracket over n is replaced by 1/n + (1 + 1/n)·min(W, N/(n − N − 2)), where

    W = β + p·(N + (q − s)·max bᵢ)/(n − N − (q − s) − 2) + (1 − p)·Σᵢ (1 + bᵢ)²/(n − s − 2).

Here bᵢ = (N − s)/((n − N)·dᵢ²), and dᵢ² is direction i's signal over its noise. β is what the
directions that are cut off fit in the pilot, beyond chance. At full rank the formula is exact for
Gaussian rows. Otherwise its second-order terms are approximations, checked by simulation.

A rank is the number of directions above the noise floor.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from learnbounds.concepts.choose.noise_floor import noise_gains, rank_above_noise
from learnbounds.concepts.plan.pilot import SPARE_ROWS, Pilot, triangle_of
from learnbounds.support.arrays import Floats

# A target that needs more rows than this is out of reach.
_MOST_ROWS = 10**15

#: The positions of some concepts, in rising order.
ConceptSet = tuple[int, ...]


@dataclass(frozen=True)
class ErrorCurve:
    """The error of the fit of `rank` s, to q `targets` on N `inputs`, by the module's formula.

    Attributes
    ----------
    share : float
        p, the share of the outputs' noise that enters the estimate of the s input directions.
    noise_to_signal : tuple
        1/dᵢ², each direction's noise over its signal in one row.
    bias : float
        β, the outputs' signal that rank s leaves out, over their noise.
    """

    inputs: int
    targets: int
    rank: int
    share: float = 1.0
    noise_to_signal: tuple[float, ...] = ()
    bias: float = 0.0

    @property
    def full_rank(self) -> int:
        return min(self.inputs, self.targets)

    @property
    def effective_parameters(self) -> float:
        """The limit of n × `excess`(n), which is how many weights an output seems to have."""
        return 1 + self.rank + (self.inputs - self.rank) * self.share

    @property
    def fewest_rows(self) -> int:
        return self.inputs + self.targets + SPARE_ROWS

    def excess(self, n: float) -> float:
        """The expected squared error over the noise's, less 1, at rank s or else at full rank."""
        return 1 / n + (1 + 1 / n) * min(self._reduced_rank(n), self._least_squares(n))

    def rank_for(self, n: float) -> int:
        """The rank that `excess` takes to be fitted to n rows."""
        return self.rank if self._reduced_rank(n) <= self._least_squares(n) else self.full_rank

    def rows_for(self, excess: float) -> float:
        """The fewest rows that reach `excess`, or infinity."""
        if self.excess(_MOST_ROWS) > excess:
            return np.inf
        rows = range(self.fewest_rows, _MOST_ROWS)
        return rows.start + bisect_left(rows, True, key=lambda n: self.excess(n) <= excess)

    def _least_squares(self, n: float) -> float:
        """The excess error of the slopes at full rank, which is exact for Gaussian inputs."""
        return self.inputs / (n - self.inputs - 2)

    def _reduced_rank(self, n: float) -> float:
        """W, the excess error of the slopes at rank s."""
        if self.rank == self.full_rank:
            return self._least_squares(n)
        inputs = self.inputs
        cut_off = self.targets - self.rank
        # These are the bᵢ. A weak direction is partly lost in the noise of the N − s others.
        blurs = [(inputs - self.rank) * ratio / (n - inputs) for ratio in self.noise_to_signal]
        from_directions = (inputs + cut_off * max(blurs, default=0)) / (n - inputs - cut_off - 2)
        from_loadings = sum((1 + blur) ** 2 for blur in blurs) / (n - self.rank - 2)
        return self.bias + self.share * from_directions + (1 - self.share) * from_loadings


class CanonicalDirections:
    """The canonical directions of a fit whose first columns are the outputs.

    `fitted` and `residual` are as in `Pilot`, for the outputs and some of the concepts.
    """

    def __init__(self, fitted: Floats, residual: Floats, pilot: Pilot) -> None:
        self._pilot = pilot
        self._noise_root = triangle_of(residual)
        whitened = solve_triangular(self._noise_root, fitted.T, trans="T", check_finite=False).T
        _, self._singular_values, self._axes = np.linalg.svd(whitened, full_matrices=False)

    @classmethod
    def of(cls, pilot: Pilot, concepts: Sequence[int]) -> "CanonicalDirections":
        concept_columns = [pilot.outputs + column for column in pilot.columns(concepts)]
        columns = [*range(pilot.outputs), *concept_columns]
        # Rows that belong together tell as little as independent ones with more noise.
        residual = pilot.residual[:, columns] * math.sqrt(pilot.design_effect or 1)
        return cls(pilot.fitted[:, columns], residual, pilot)

    @property
    def targets(self) -> int:
        return len(self._noise_root)

    @property
    def full_rank(self) -> int:
        return len(self._singular_values)

    def rank(self, output_rank: int = 0) -> int:
        """The directions above noise, and as many more as keep `output_rank` for the outputs."""
        rank = self._above_noise(self._singular_values, self._pilot.inputs, self.targets)
        while rank < self.full_rank and self.output_rank(rank) < output_rank:
            rank += 1
        return rank

    def output_rank(self, rank: int) -> int:
        """The rank of the outputs' part of the fit of this rank."""
        if rank == 0:
            return 0
        outputs = self._pilot.outputs
        part = self._singular_values[:rank, None] * self._axes[:rank, :outputs]
        # At full rank no noise has been cut off.
        inputs = self._pilot.inputs if rank == self.full_rank else rank
        return self._above_noise(np.linalg.svd(part, compute_uv=False), inputs, outputs)

    def share(self, rank: int) -> float:
        """An estimate of `ErrorCurve.share`."""
        of_outputs = self._noise_root[:, : self._pilot.outputs]
        observed = np.sum((self._axes[:rank] @ of_outputs) ** 2) / np.sum(of_outputs**2)
        # Each direction that is cut off explains a little of the noise by chance.
        freedom = self._pilot.freedom
        return float(observed * freedom / (freedom - (self.targets - rank)))

    def curve(self, rank: int) -> ErrorCurve:
        pilot = self._pilot
        if rank == self.full_rank:
            return ErrorCurve(pilot.inputs, self.targets, rank)
        share = min(1, self.share(rank))
        # Directions below the noise floor may still hold signal: what they fit beyond chance.
        cut_off = self._singular_values[rank:, None] * self._axes[rank:]
        cut_off_outputs = cut_off @ self._noise_root[:, : pilot.outputs]
        noise = pilot.noise * (pilot.design_effect or 1)
        surplus = float(np.sum(cut_off_outputs**2)) / noise - (pilot.inputs - rank) * (1 - share)
        return ErrorCurve(
            inputs=pilot.inputs,
            targets=self.targets,
            rank=rank,
            share=share,
            noise_to_signal=tuple((pilot.n_samples / self._signals(rank)).tolist()),
            bias=max(0, surplus) / pilot.n_samples,
        )

    def bootstrap(self, rank: int, count: int, rng: np.random.Generator) -> list[ErrorCurve]:
        """Curves that the pilot could have come from, by a parametric bootstrap of `share`."""
        pilot = self._pilot
        curve = self.curve(rank)
        if rank in (0, self.full_rank):
            return [curve] * count
        signal = np.zeros((pilot.inputs, self.targets))
        signal[:rank] = np.sqrt(self._signals(rank))[:, None] * self._axes[:rank]
        curves = []
        for _ in range(count):
            fitted = signal + rng.normal(size=signal.shape)
            # This is Bartlett's factor of a Wishart matrix.
            residual = np.triu(rng.normal(size=(self.targets, self.targets)), 1)
            residual += np.diag(np.sqrt(rng.chisquare(pilot.freedom - np.arange(self.targets))))
            drawn = CanonicalDirections(
                fitted @ self._noise_root, residual @ self._noise_root, pilot
            )
            # The truth is taken to be to the estimate as the estimate is to the draw.
            curves.append(replace(curve, share=min(1, curve.share**2 / drawn.share(rank))))
        return curves

    def _signals(self, rank: int) -> Floats:
        """The squared singular values in units of the noise, less what noise adds to them."""
        observed = self._singular_values[:rank] ** 2 * self._pilot.freedom
        return np.maximum(observed - (self._pilot.inputs + self.targets - rank), 1)

    def _above_noise(self, singular_values: Floats, inputs: int, targets: int) -> int:
        n_rows = self._pilot.freedom + inputs + 1
        floor = noise_gains(inputs, targets, n_rows, intercept=True, unit_noise=False)
        gains = n_rows / 2 * np.log1p(singular_values[: len(floor)] ** 2)
        return rank_above_noise(gains, floor)


class ErrorCurves:
    """The error curve of any set of the pilot's concepts, as `curves[concepts]`."""

    def __init__(self, pilot: Pilot, n_concepts: int) -> None:
        self._pilot = pilot
        self._cache: dict[ConceptSet, ErrorCurve] = {}
        # A precise concept can reveal a direction that the outputs alone would hide.
        with_all = CanonicalDirections.of(pilot, range(n_concepts))
        with_none = CanonicalDirections.of(pilot, ())
        self.output_rank = max(with_none.rank(), with_all.output_rank(with_all.rank()))

    def __getitem__(self, concepts: ConceptSet) -> ErrorCurve:
        curve = self.with_shared_units(concepts)
        if curve.rank >= len(self._pilot.columns(concepts)):
            return curve
        # A PCBM gives each concept a unit. A spare unit fits noise, so no saving is counted on.
        return ErrorCurve(curve.inputs, curve.targets, curve.full_rank)

    def with_shared_units(self, concepts: ConceptSet) -> ErrorCurve:
        """The curve if concepts that repeat one another could share a hidden unit."""
        if concepts not in self._cache:
            directions = CanonicalDirections.of(self._pilot, concepts)
            rank = directions.rank(self.output_rank) if concepts else self.output_rank
            self._cache[concepts] = directions.curve(rank)
        return self._cache[concepts]

    def bootstrap(self, concepts: ConceptSet, count: int, seed: int) -> list[ErrorCurve]:
        rng = np.random.default_rng([seed, len(concepts), *concepts])
        directions = CanonicalDirections.of(self._pilot, concepts)
        return directions.bootstrap(self[concepts].rank, count, rng)
