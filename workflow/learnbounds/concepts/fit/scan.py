"""All that a regression needs of a table, gathered in one pass and in constant memory."""

import math
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import ThreadpoolController

from learnbounds.concepts.fit.folds import FoldGatherer, Folds
from learnbounds.concepts.fit.linear import RunningFactor
from learnbounds.concepts.fit.rows import Sample, with_turns
from learnbounds.concepts.fit.splits import Splitter
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Bools, Floats

MAX_LEVELS = 20
_SAMPLED_VALUES, _SAMPLED_ROWS = 1 << 20, 50_000
# Made once, since finding the libraries takes longer than fitting a small table.
THREADS = ThreadpoolController()


@dataclass(frozen=True)
class Tally:
    """Arrays run over the inputs, then the outputs, then the concepts.

    `gaps` counts each column's missing values.
    """

    inputs: list[str]
    outputs: list[str]
    concepts: list[str]
    n_samples: int
    n_dropped: int
    gaps: list[int]
    lowest: Floats
    highest: Floats

    @property
    def names(self) -> list[str]:
        return [*self.inputs, *self.outputs, *self.concepts]


@dataclass(frozen=True)
class Statistics(Tally):
    """`factor` is of the rows that have every column.

    `levels` gives the number of distinct values of each output or concept that has at most
    `MAX_LEVELS`, by position.
    """

    levels: dict[int, int]
    factor: RunningFactor

    @property
    def spreads(self) -> Floats:
        """Each column's standard deviation, or without an intercept its root mean square."""
        return np.linalg.norm(self.factor.triangle, axis=0) / math.sqrt(self.factor.rows)


@dataclass(frozen=True)
class Scan:
    """The statistics, and the rows in brief.

    `folds` are less `origin`. A random `sample` is as it was, and so are the last rows of a
    `series`, in order. There are none of those in a table that is no series.
    """

    statistics: Statistics
    folds: Folds
    origin: Floats
    sample: Floats
    series: Floats
    intercept: bool
    splitter: Splitter

    def keeping(self, inputs: Bools) -> "Scan":
        """The scan of a table with only these inputs."""
        if inputs.all():
            return self
        old = self.statistics
        kept = np.concatenate([inputs, np.ones(len(old.names) - len(inputs), dtype=bool)])
        folds = replace(self.folds, values=self.folds.values[:, np.append(True, kept)])
        statistics = replace(
            old,
            inputs=[name for name, keep in zip(old.inputs, inputs, strict=True) if keep],
            gaps=np.array(old.gaps)[kept].tolist(),
            lowest=old.lowest[kept],
            highest=old.highest[kept],
            levels={p - int(np.sum(~kept)): count for p, count in old.levels.items()},
            factor=_complete_factor(folds, self.origin[kept], self.intercept),
        )
        rows = self.origin[kept], self.sample[:, kept], self.series[:, kept]
        return Scan(statistics, folds, *rows, self.intercept, self.splitter)


def scan_table(table: FitTable, intercept: bool) -> Scan:
    """Read the rows of a table of outputs."""
    columns = table.required + len(table.concepts)
    # Each fold costs a decomposition, which is slow for many columns.
    splitter = table.splitter(10 if columns <= 300 else 5)
    gatherer = FoldGatherer(columns, intercept)
    sample, latest = Sample(sample_size(columns)), Sample(sample_size(columns))
    lowest, highest = np.full(columns, np.inf), np.full(columns, -np.inf)
    seen = {position: np.empty(0) for position in range(len(table.inputs), columns)}
    outputs = slice(len(table.inputs), table.required)
    # The blocks are too small for threads to help, and waiting threads slow the parser.
    with THREADS.limit(limits=1, user_api="blas"), np.errstate(over="ignore"):
        for rows, turns in with_turns(table.blocks(), outputs, splitter.independent):
            block = rows.values
            gatherer.add(block, splitter.deal(rows, turns))
            sample.add(rows, turns)
            if table.is_series:
                latest.add(rows, -table.places(rows))
            lowest = np.fmin(lowest, np.fmin.reduce(block))
            highest = np.fmax(highest, np.fmax.reduce(block))
            seen = {p: np.union1d(values, block[:, p]) for p, values in seen.items()}
            seen = {p: values[~np.isnan(values)] for p, values in seen.items()}
            seen = {p: values for p, values in seen.items() if len(values) <= MAX_LEVELS}
        folds = gatherer.folds()
        factor = _complete_factor(folds, gatherer.origin, intercept)
    statistics = Statistics(
        inputs=table.inputs,
        outputs=table.responses,
        concepts=table.concepts,
        n_samples=gatherer.rows,
        n_dropped=table.n_dropped,
        gaps=table.gaps.tolist(),
        lowest=lowest,
        highest=highest,
        levels={position: len(values) for position, values in seen.items()},
        factor=factor,
    )
    sampled = series = np.empty((0, columns))
    if gatherer.rows:
        sampled = sample.rows().values
        if table.is_series:
            series = latest.rows().values[::-1]
    return Scan(statistics, folds, gatherer.origin, sampled, series, intercept, splitter)


def sample_size(columns: int) -> int:
    """How many rows of so many columns are kept for the tests that need rows."""
    return int(np.clip(_SAMPLED_VALUES // columns, columns, _SAMPLED_ROWS))


def _complete_factor(folds: Folds, origin: Floats, intercept: bool) -> RunningFactor:
    complete = folds.where(~np.isnan(folds.values.sum(axis=1)))
    rows = round(complete.counts.sum())
    return RunningFactor.standing_for(rows, complete.values, origin, intercept)
