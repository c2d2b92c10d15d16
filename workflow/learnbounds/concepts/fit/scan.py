"""Gathers all that a regression needs of a table, in one pass and in constant memory.

For p columns, that takes time rows × p² + p³, and about 10 p² numbers for each pattern of missing
concepts.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from learnbounds.concepts.fit.factor import RunningFactor
from learnbounds.concepts.fit.folds import CompressedRows, FoldCompressor
from learnbounds.concepts.fit.rows import Reservoir
from learnbounds.concepts.fit.shuffling import with_random_positions
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Bools, Floats

# An output or concept with more distinct values than this is never taken to be categorical.
_MOST_LEVELS = 20
# The tests that need whole rows get a sample within both of these sizes.
_SAMPLED_VALUES = 1 << 20
_SAMPLED_ROWS = 50_000
_FOLDS = 10
# Each fold costs a decomposition, which is slow for many columns, so a wide table gets fewer.
_FOLDS_IF_WIDE = 5
_WIDE_COLUMNS = 300
# Made once, since finding the libraries takes longer than fitting a small table.
THREADS = ThreadpoolController()


@dataclass(frozen=True)
class ColumnSummary:
    """The names and ranges of a table's columns, and how many rows were used and dropped.

    `n_missing`, `lowest` and `highest` run over the inputs, then the outputs, then the concepts.
    """

    inputs: list[str]
    outputs: list[str]
    concepts: list[str]
    n_samples: int
    n_dropped: int
    n_missing: list[int]
    lowest: Floats
    highest: Floats

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *self.outputs, *self.concepts]


@dataclass(frozen=True)
class RegressionSummary(ColumnSummary):
    """A `ColumnSummary` with the QR `factor` of the rows that have every column.

    `n_levels` maps the position of each output or concept that has few distinct values to the
    number of those values.
    """

    n_levels: dict[int, int]
    factor: RunningFactor

    @property
    def n_complete(self) -> int:
        """The number of rows that have every concept."""
        return self.factor.rows

    @property
    def spreads(self) -> Floats:
        """Each column's standard deviation, or without an intercept its root mean square."""
        return np.linalg.norm(self.factor.triangle, axis=0) / math.sqrt(self.n_complete)


@dataclass(frozen=True)
class ScannedTable:
    """What is kept of a table of outputs after reading it.

    Attributes
    ----------
    compressed
        The rows, less `origin`, compressed fold by fold.
    sample : array
        A random sample of the rows, as they were.
    series : array
        The last rows of a series, in order. It is empty if the table is no series.
    """

    summary: RegressionSummary
    compressed: CompressedRows
    origin: Floats
    sample: Floats
    series: Floats
    intercept: bool
    splitter: Splitter

    def keeping(self, inputs: Bools) -> "ScannedTable":
        """The scan of a table that has only these of the inputs."""
        if inputs.all():
            return self
        old = self.summary
        kept = np.concatenate([inputs, np.ones(len(old.names) - len(inputs), dtype=bool)])
        n_removed = int(np.sum(~kept))
        kept_and_ones = np.append(True, kept)
        compressed = replace(self.compressed, values=self.compressed.values[:, kept_and_ones])
        summary = replace(
            old,
            inputs=[name for name, keep in zip(old.inputs, inputs, strict=True) if keep],
            n_missing=np.array(old.n_missing)[kept].tolist(),
            lowest=old.lowest[kept],
            highest=old.highest[kept],
            n_levels={position - n_removed: count for position, count in old.n_levels.items()},
            factor=_complete_factor(compressed, self.origin[kept], self.intercept),
        )
        return replace(
            self,
            summary=summary,
            compressed=compressed,
            origin=self.origin[kept],
            sample=self.sample[:, kept],
            series=self.series[:, kept],
        )


def scan_table(table: FitTable, intercept: bool) -> ScannedTable:
    """Read the rows of a table of outputs."""
    columns = table.n_columns
    splitter = table.splitter(_FOLDS if columns <= _WIDE_COLUMNS else _FOLDS_IF_WIDE)
    compressor = FoldCompressor(columns, intercept)
    sample = Reservoir(sample_size(columns))
    latest = Reservoir(sample_size(columns))
    lowest = np.full(columns, np.inf)
    highest = np.full(columns, -np.inf)
    levels = {position: np.empty(0) for position in range(len(table.inputs), columns)}
    outputs = slice(len(table.inputs), table.n_required)
    # The blocks are too small for threads to help, and waiting threads slow the parser.
    with THREADS.limit(limits=1, user_api="blas"), np.errstate(over="ignore"):
        for rows, positions in with_random_positions(table.blocks(), outputs, splitter.independent):
            compressor.add(rows.values, splitter.assign(rows, positions))
            sample.add(rows, positions)
            if table.is_series:
                latest.add(rows, -table.series_keys(rows))
            lowest = np.fmin(lowest, np.fmin.reduce(rows.values))
            highest = np.fmax(highest, np.fmax.reduce(rows.values))
            levels = _updated_levels(levels, rows.values)
        compressed = compressor.result()
        factor = _complete_factor(compressed, compressor.origin, intercept)
    summary = RegressionSummary(
        inputs=table.inputs,
        outputs=table.responses,
        concepts=table.concepts,
        n_samples=compressor.rows,
        n_dropped=table.n_dropped,
        n_missing=table.n_missing.tolist(),
        lowest=lowest,
        highest=highest,
        n_levels={position: len(values) for position, values in levels.items()},
        factor=factor,
    )
    no_rows = np.empty((0, columns))
    return ScannedTable(
        summary=summary,
        compressed=compressed,
        origin=compressor.origin,
        sample=sample.rows().values if compressor.rows else no_rows,
        series=latest.rows().values[::-1] if compressor.rows and table.is_series else no_rows,
        intercept=intercept,
        splitter=splitter,
    )


def sample_size(columns: int) -> int:
    """How many rows of so many columns are kept for the tests that need whole rows."""
    return int(np.clip(_SAMPLED_VALUES // columns, columns, _SAMPLED_ROWS))


def _updated_levels(levels: dict[int, Floats], block: Floats) -> dict[int, Floats]:
    """Each column's distinct values after one more block. A column with too many is left out."""
    updated = {}
    for position, seen in levels.items():
        values = np.union1d(seen, block[:, position])
        values = values[~np.isnan(values)]
        if len(values) <= _MOST_LEVELS:
            updated[position] = values
    return updated


def _complete_factor(rows: CompressedRows, origin: Floats, intercept: bool) -> RunningFactor:
    complete = rows.where(~np.isnan(rows.values.sum(axis=1)))
    n_rows = round(complete.counts.sum())
    return RunningFactor.from_compressed(n_rows, complete.values, origin, intercept)
