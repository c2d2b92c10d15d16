"""What a plan needs to know of a pilot study's rows."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from learnbounds.concepts.fit.folds import FoldGatherer, Folds
from learnbounds.concepts.fit.linear import RunningFactor, first_dependence
from learnbounds.concepts.fit.rows import Block
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed

MAX_CONCEPTS = 60
SPARE_ROWS = 10
_SMALLEST, _LARGEST = 1e-60, 1e60
_COLLINEAR = 1e-13


@dataclass(frozen=True)
class Pilot:
    """The least-squares fit of the outputs and concepts, in that order, on the inputs.

    The cross-products of `fitted` and of `residual` are those of the fitted values and of the
    residuals. `noise` is the outputs' noise variances summed, and `noise_freedom` gives its
    sampling law as that of a chi-square. `held_out` is the leave-one-out estimate of that sum.
    `positions` has each concept's columns, of which text takes several. With groups or time,
    `design_effect` rows tell as much as one independent row.
    """

    n_samples: int
    n_dropped: int
    inputs: int
    outputs: int
    fitted: Floats
    residual: Floats
    noise: float
    noise_freedom: float
    held_out: float
    positions: list[Ints]
    design_effect: float | None = None

    @property
    def freedom(self) -> int:
        return self.n_samples - self.inputs - 1

    @property
    def held_out_expected(self) -> float:
        """What `held_out` is on average, for Gaussian rows."""
        return self.noise * _gaussian_error(self.n_samples - 1, self.inputs)

    @property
    def inflation(self) -> float:
        """How many times the Gaussian excess error the pilot's own is, if clearly more; else 1."""
        if self.design_effect:
            return self.design_effect
        # Three standard errors of the ratio, which are large only with few rows an input.
        chance = 3 * math.sqrt(2 * self.inputs / self.n_samples / self.freedom)
        if self.held_out < self.held_out_expected * (1.02 + chance):
            return 1.0
        return (self.held_out - self.noise) / (self.held_out_expected - self.noise)

    def columns(self, concepts: Sequence[int]) -> list[int]:
        return [column for concept in concepts for column in self.positions[concept]]

    def noise_given_concepts(self) -> float:
        """What is left of `noise` when a new row's concepts are known: tr Σ_yy|c."""
        concepts = self.residual.shape[1] - self.outputs
        triangle = triangle_of(np.roll(self.residual, concepts, axis=1))
        return float(np.sum(triangle[concepts:, concepts:] ** 2)) / (self.freedom - concepts)


def _gaussian_error(rows: float, inputs: int) -> float:
    """The expected squared error of least squares on a new row, over the noise's."""
    return (1 + 1 / rows) * (rows - 2) / (rows - inputs - 2)


def triangle_of(matrix: Floats) -> Floats:
    """The smallest triangular matrix with the same cross-products."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def read_pilot(table: FitTable) -> Pilot:
    """Reads the table twice, or with a time three times, leaving out rows with a missing value."""
    names = [*table.inputs, *table.responses, *table.concepts]
    inputs, outputs = len(table.inputs), len(table.responses)
    if (concepts := len(table.positions)) > MAX_CONCEPTS:
        raise InputError(
            f"concepts: {concepts:,} are chosen, past the limit of {MAX_CONCEPTS}; choose fewer"
        )
    factor, sizes = RunningFactor(len(names), centred=True), np.zeros(len(names))
    splitter, gatherer = table.splitter(10), FoldGatherer(table.required, intercept=True)
    for whole in _whole_rows(table):
        sizes = np.maximum(sizes, np.abs(whole.values).max(axis=0))
        factor.add(block := np.clip(whole.values, -_LARGEST, _LARGEST))
        if not splitter.independent:
            gatherer.add(block[:, : table.required], splitter.deal(whole, whole.numbers))
    _check(factor, sizes, names)
    triangle, freedom = factor.triangle, factor.rows - inputs - 1
    residual = triangle[inputs:, inputs:]
    covariance = residual[:, :outputs].T @ residual[:, :outputs] / freedom
    noise = float(np.trace(covariance))
    held_out, spread = _row_errors(table, factor, inputs, outputs)
    # Heavy tails make the noise less certain than Gaussian rows would.
    variance = max(2 * np.sum((covariance / noise) ** 2), spread)
    pilot = Pilot(
        n_samples=factor.rows,
        n_dropped=table.n_read - factor.rows,
        inputs=inputs,
        outputs=outputs,
        fitted=triangle_of(triangle[:inputs, inputs:]),
        residual=residual,
        noise=noise,
        noise_freedom=float(2 * freedom / variance),
        held_out=held_out,
        positions=table.positions,
    )
    return pilot if splitter.independent else _for_dependent_rows(pilot, gatherer.folds(), splitter)


def _for_dependent_rows(pilot: Pilot, folds: Folds, splitter: Splitter) -> Pilot:
    """Finds the noise σ² and the design effect D from the errors on held-out and on fitted rows.

    Each weight takes Dσ² from the fitted rows' sum of squares and adds as much to new rows', where
    independent rows have D = 1. So the gap between the two errors measures Dσ².
    """
    splits, n, weights = (
        splitter.splits(folds.fold, folds.counts, folds.fold),
        pilot.n_samples,
        pilot.inputs + 1,
    )
    if (fewest := round(n * splits.shares.min())) < weights + SPARE_ROWS:
        raise InputError(
            f"too few rows: a fold leaves {fewest:,} to train on, and {pilot.inputs:,} inputs need "
            f"{weights + SPARE_ROWS:,}; add rows or choose fewer inputs"
        )
    design, outputs = np.split(folds.values, [weights], axis=1)
    design = design / np.linalg.norm(design, axis=0)
    whole = np.linalg.lstsq(design, outputs)[0]
    refits = [np.linalg.lstsq(design[rows], outputs[rows])[0] for rows in splits.train]
    own, held_out = (
        np.sum((outputs - fitted) ** 2, axis=1)
        for fitted in (design @ whole, splits.scores(design, refits))
    )
    gaps = [_gaussian_error(n * share, pilot.inputs) - 1 + weights / n for share in splits.shares]
    effective = max(splits.totals(held_out - own).sum() / (splits.sizes @ gaps), pilot.noise)
    noise = (own.sum() + effective * weights) / n
    mean, error = splits.mean(held_out)
    freedom = min(pilot.noise_freedom, 2 * float(mean / error) ** 2)
    return replace(pilot, noise=noise, noise_freedom=freedom, design_effect=effective / noise)


def _whole_rows(table: FitTable) -> Iterator[Block]:
    for block in table.blocks():
        if len(whole := np.flatnonzero(~np.isnan(block.values).any(axis=1))):
            yield block.where(whole)


def _check(factor: RunningFactor, sizes: Floats, names: list[str]) -> None:
    if factor.rows < (needed := len(names) + SPARE_ROWS):
        raise InputError(
            f"too few rows: {factor.rows:,} can be used, and a pilot with {len(names):,} columns "
            f"needs at least {needed:,} to measure its noise; add rows or choose fewer columns"
        )
    for name, size in zip(names, sizes, strict=True):
        if size and not _SMALLEST <= size <= _LARGEST:
            raise InputError(f"column {name!r} has values of size {size:.3g}; rescale it")
    scales = np.where(sizes, sizes, 1) * math.sqrt(factor.rows)
    if tied := first_dependence(factor.triangle, scales, _COLLINEAR):
        *others, name = (names[position] for position in tied)
        fault = f"exactly collinear with {listed(others)}" if others else "constant"
        raise InputError(f"column {name!r} is {fault}; leave it out")


def _row_errors(
    table: FitTable, factor: RunningFactor, inputs: int, outputs: int
) -> tuple[float, float]:
    """The mean squared leave-one-out error, and the relative variance of a row's squared noise."""
    design, fit = factor.triangle[:inputs, :inputs], factor.triangle[:inputs, inputs:][:, :outputs]
    sums = np.zeros(4)
    for block in _whole_rows(table):
        centred = block.values - factor.centre
        basis = solve_triangular(design, centred[:, :inputs].T, trans="T").T
        squares = np.sum((centred[:, inputs : inputs + outputs] - basis @ fit) ** 2, axis=1)
        free = 1 - 1 / factor.rows - np.sum(basis**2, axis=1)
        # A row that has an input to itself is fitted exactly, and tells nothing of the noise.
        squares, free = squares[free > 1e-9], free[free > 1e-9]
        noise = squares / free
        sums += len(free), np.sum(noise / free), np.sum(noise), np.sum(noise**2)
    held_out, mean, square = sums[1:] / sums[0]
    return float(held_out), float(square / mean**2 - 1)
