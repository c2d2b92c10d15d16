"""What a plan needs to know about a pilot study's rows, which are read in constant memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from learnbounds.concepts.fit.factor import RunningFactor, first_dependence
from learnbounds.concepts.fit.folds import CompressedRows, FoldCompressor
from learnbounds.concepts.fit.rows import TableRows
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed

#: A fit needs this many more rows than columns, so that its noise can be measured.
SPARE_ROWS = 10
# The search for the cheapest concepts fits a number of sets that grows as the square of this.
_MOST_CONCEPTS = 60
_FOLDS = 10
# Fourth powers of numbers between these two sizes stay within float64.
_SMALLEST = 1e-60
_LARGEST = 1e60
# Columns that are collinear to within this share of their size are refused.
_COLLINEAR = 1e-13
# The leave-one-out error is clearly above its Gaussian value if their ratio is above this, by the
# number of standard errors that follows.
_CLEAR_RATIO = 1.02
_STANDARD_ERRORS = 3
# A row whose leverage is as near 1 as this is fitted exactly, and tells nothing about the noise.
_FITTED_EXACTLY = 1e-9


@dataclass(frozen=True)
class Pilot:
    """The least-squares fit of the outputs and concepts, in that order, on the inputs.

    Attributes
    ----------
    fitted, residual : arrays
        Triangular matrices with the cross-products of the fitted values, and of the residuals.
    noise : float
        The sum of the outputs' noise variances.
    noise_freedom : float
        The degrees of freedom of a chi-square that approximates the sampling law of `noise`.
    held_out : float
        The outputs' summed squared error on a new row, by leaving one row out.
    positions : list
        Each concept's columns among the concepts', of which a text concept takes several.
    design_effect : float or None
        With groups or time, this many rows tell as much as one independent row.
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
        """The residual degrees of freedom."""
        return self.n_samples - self.inputs - 1

    @property
    def held_out_expected(self) -> float:
        """What `held_out` is on average, for Gaussian rows."""
        return self.noise * _gaussian_error(self.n_samples - 1, self.inputs)

    @property
    def inflation(self) -> float:
        """The pilot's excess error over that of independent Gaussian rows, if it is clearly more.

        Otherwise this is 1.
        """
        if self.design_effect:
            return self.design_effect
        # The ratio's standard error is large only with few rows per input.
        standard_error = math.sqrt(2 * self.inputs / self.n_samples / self.freedom)
        limit = self.held_out_expected * (_CLEAR_RATIO + _STANDARD_ERRORS * standard_error)
        if self.held_out < limit:
            return 1.0
        return (self.held_out - self.noise) / (self.held_out_expected - self.noise)

    def columns(self, concepts: Sequence[int]) -> list[int]:
        """The columns of these concepts, among those of all the concepts."""
        return [column for concept in concepts for column in self.positions[concept]]

    def noise_given_concepts(self) -> float:
        """What is left of `noise` when a new row's concepts are known: tr Σ_yy|c."""
        concepts = self.residual.shape[1] - self.outputs
        concepts_first = triangle_of(np.roll(self.residual, concepts, axis=1))
        return float(np.sum(concepts_first[concepts:, concepts:] ** 2)) / (self.freedom - concepts)


def triangle_of(matrix: Floats) -> Floats:
    """The smallest triangular matrix with the same cross-products."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def read_pilot(table: FitTable) -> Pilot:
    """Read the table twice, or with a time three times. Rows with a missing value are left out."""
    if len(table.positions) > _MOST_CONCEPTS:
        raise InputError(
            f"concepts: {len(table.positions):,} are chosen, past the limit of {_MOST_CONCEPTS}; "
            "choose fewer"
        )
    factor = RunningFactor(table.n_columns, centred=True)
    sizes = np.zeros(table.n_columns)
    splitter = table.splitter(_FOLDS)
    compressor = FoldCompressor(table.n_required, intercept=True)
    for rows in _complete_rows(table):
        sizes = np.maximum(sizes, np.abs(rows.values).max(axis=0))
        # Larger values are refused below, and must not overflow before then.
        values = np.clip(rows.values, -_LARGEST, _LARGEST)
        factor.add(values)
        if not splitter.independent:
            compressor.add(values[:, : table.n_required], splitter.assign(rows, rows.numbers))
    _refuse_unusable(factor, sizes, names=[*table.inputs, *table.responses, *table.concepts])
    pilot = _for_independent_rows(table, factor)
    if splitter.independent:
        return pilot
    return _for_dependent_rows(pilot, compressor.result(), splitter)


def _for_independent_rows(table: FitTable, factor: RunningFactor) -> Pilot:
    inputs = len(table.inputs)
    outputs = len(table.responses)
    freedom = factor.rows - inputs - 1
    residual = factor.triangle[inputs:, inputs:]
    covariance = residual[:, :outputs].T @ residual[:, :outputs] / freedom
    noise = float(np.trace(covariance))
    held_out, observed_variance = _leave_one_out(table, factor)
    # Heavy tails make the noise less certain than Gaussian rows would.
    gaussian_variance = 2 * np.sum((covariance / noise) ** 2)
    return Pilot(
        n_samples=factor.rows,
        n_dropped=table.n_read - factor.rows,
        inputs=inputs,
        outputs=outputs,
        fitted=triangle_of(factor.triangle[:inputs, inputs:]),
        residual=residual,
        noise=noise,
        noise_freedom=float(2 * freedom / max(gaussian_variance, observed_variance)),
        held_out=held_out,
        positions=table.positions,
    )


def _for_dependent_rows(pilot: Pilot, rows: CompressedRows, splitter: Splitter) -> Pilot:
    """Find the noise σ² and the design effect D from the errors on held-out and on fitted rows.

    Each weight takes Dσ² from the fitted rows' sum of squares and adds as much to new rows', where
    independent rows have D = 1. So the gap between the two errors measures Dσ².
    """
    splits = splitter.splits(rows.fold, rows.counts, parts=rows.fold)
    n = pilot.n_samples
    n_weights = pilot.inputs + 1
    fewest = round(n * splits.training_shares.min())
    if fewest < n_weights + SPARE_ROWS:
        raise InputError(
            f"too few rows: a fold leaves {fewest:,} to train on, and {pilot.inputs:,} inputs need "
            f"{n_weights + SPARE_ROWS:,}; add rows or choose fewer inputs"
        )
    design, outputs = np.split(rows.values, [n_weights], axis=1)
    design = design / np.linalg.norm(design, axis=0)
    whole = _least_squares(design, outputs)
    refits = [_least_squares(design[train], outputs[train]) for train in splits.train]
    in_sample = np.sum((outputs - design @ whole) ** 2, axis=1)
    held_out = np.sum((outputs - splits.scores(design, refits)) ** 2, axis=1)

    # The gap that each split expects on one row, if Dσ² is 1.
    unit_gaps = [
        _gaussian_error(n * share, pilot.inputs) - 1 + n_weights / n
        for share in splits.training_shares
    ]
    gap = splits.totals(held_out - in_sample).sum()
    effective_noise = max(gap / (splits.part_sizes @ unit_gaps), pilot.noise)
    noise = (in_sample.sum() + effective_noise * n_weights) / n
    mean, error = splits.mean_and_error(held_out)
    freedom = min(pilot.noise_freedom, 2 * float(mean / error) ** 2)
    return replace(pilot, noise=noise, noise_freedom=freedom, design_effect=effective_noise / noise)


def _least_squares(design: Floats, outputs: Floats) -> Floats:
    weights, *_ = np.linalg.lstsq(design, outputs)
    return np.asarray(weights)


def _gaussian_error(rows: float, inputs: int) -> float:
    """The expected squared error of least squares on a new row, over the noise's."""
    return (1 + 1 / rows) * (rows - 2) / (rows - inputs - 2)


def _complete_rows(table: FitTable) -> Iterator[TableRows]:
    for block in table.blocks():
        complete = np.flatnonzero(~np.isnan(block.values).any(axis=1))
        if len(complete):
            yield block.where(complete)


def _refuse_unusable(factor: RunningFactor, sizes: Floats, names: list[str]) -> None:
    needed = len(names) + SPARE_ROWS
    if factor.rows < needed:
        raise InputError(
            f"too few rows: {factor.rows:,} can be used, and a pilot with {len(names):,} columns "
            f"needs at least {needed:,} to measure its noise; add rows or choose fewer columns"
        )
    for name, size in zip(names, sizes, strict=True):
        if size and not _SMALLEST <= size <= _LARGEST:
            raise InputError(f"column {name!r} has values of size {size:.3g}; rescale it")
    scales = np.where(sizes > 0, sizes, 1) * math.sqrt(factor.rows)
    if collinear := first_dependence(factor.triangle, scales, _COLLINEAR):
        *others, name = (names[position] for position in collinear)
        fault = f"exactly collinear with {listed(others)}" if others else "constant"
        raise InputError(f"column {name!r} is {fault}; leave it out")


def _leave_one_out(table: FitTable, factor: RunningFactor) -> tuple[float, float]:
    """The mean squared leave-one-out error, and the relative variance of a row's squared noise."""
    inputs = len(table.inputs)
    outputs = slice(inputs, table.n_required)
    design = factor.triangle[:inputs, :inputs]
    fitted = factor.triangle[:inputs, outputs]
    n_rows = 0
    held_out_sum = noise_sum = squared_noise_sum = np.float64(0)
    for block in _complete_rows(table):
        centred = block.values - factor.centre
        whitened = solve_triangular(design, centred[:, :inputs].T, trans="T").T
        squares = np.sum((centred[:, outputs] - whitened @ fitted) ** 2, axis=1)
        # This is 1 less each row's leverage.
        residual_shares = 1 - 1 / factor.rows - np.sum(whitened**2, axis=1)
        informative = residual_shares > _FITTED_EXACTLY
        residual_shares = residual_shares[informative]
        noise = squares[informative] / residual_shares
        n_rows += len(noise)
        held_out_sum += np.sum(noise / residual_shares)
        noise_sum += np.sum(noise)
        squared_noise_sum += np.sum(noise**2)
    relative_variance = squared_noise_sum / n_rows / (noise_sum / n_rows) ** 2 - 1
    return float(held_out_sum / n_rows), float(relative_variance)
