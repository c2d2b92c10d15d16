"""Reads a table of classes into memory, and assigns its rows to stratified folds."""

from dataclasses import dataclass

import numpy as np

from learnbounds.concepts.fit.checks import refuse_unusable, varying_inputs
from learnbounds.concepts.fit.rows import TableRows
from learnbounds.concepts.fit.scan import ColumnSummary, sample_size
from learnbounds.concepts.fit.shuffling import shuffled_order
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed

_MOST_VALUES = 100_000_000
_MOST_CLASSES = 500
# A label with more classes than half its rows is likely a measurement, unless they are this few.
_CLASSES_ALWAYS_ALLOWED = 20
_FOLDS = 5
# Periods are the only independent parts of a series, so it takes more of them.
_FOLDS_OF_A_SERIES = 10
# The class of a row in which no indicator is 1.
_NO_INDICATOR = "none"


@dataclass(frozen=True)
class ClassRows:
    """The shuffled rows of a table of classes.

    Attributes
    ----------
    used : array
        Which of the inputs, the columns of `x`, vary and so are fitted.
    codes : array
        Each row's class, as a position in `classes`. Every class occurs.
    concepts, positions
        The concepts' values, and their positions as in `FitTable`.
    series : array
        The positions of a series' last rows, in order. It is empty if the table is no series.
    """

    summary: ColumnSummary
    used: Bools
    x: Floats
    codes: Ints
    classes: list[str]
    concepts: Floats
    positions: list[Ints]
    splits: Splits
    series: Ints

    @property
    def is_complete(self) -> Bools:
        """Which rows have every concept."""
        return np.asarray(~np.isnan(self.concepts).any(axis=1))


def are_indicators(values: Floats) -> bool:
    """Whether there are several columns, all 0 or 1, with at most one 1 in a row."""
    several = values.shape[1] > 1
    return bool(several and np.isin(values, (0, 1)).all() and values.sum(axis=1).max() == 1)


def read_class_rows(table: FitTable, classes: list[str], intercept: bool) -> ClassRows:
    """Read a table whose response is a label with these `classes`.

    If `classes` is empty, the response is instead a column of 0 and 1 for each class.
    """
    blocks = _read_blocks(table)
    summary = _summary(table, blocks)
    refuse_unusable(summary)
    rows = TableRows.joined(blocks)
    del blocks  # The table may be large.
    responses = slice(len(table.inputs), table.n_required)
    classes, codes = _coded_classes(rows.values[:, responses], table.responses, classes)
    order = shuffled_order(rows, codes[:, None].astype(float))
    rows = rows.where(order)
    codes = codes[order]
    splits = _stratified_splits(table, rows, codes)
    series = np.empty(0, dtype=np.int64)
    if table.is_series:
        length = sample_size(table.n_columns + len(classes))
        series = np.argsort(table.series_keys(rows), kind="stable")[-length:]
    return ClassRows(
        summary=summary,
        used=varying_inputs(summary, intercept),
        x=rows.values[:, : responses.start],
        codes=codes,
        classes=classes,
        concepts=rows.values[:, responses.stop :],
        positions=table.positions,
        splits=splits,
        series=series,
    )


def _read_blocks(table: FitTable) -> list[TableRows]:
    blocks = []
    n_values = 0
    for block in table.blocks():
        blocks.append(block)
        n_values += block.values.size
        if n_values > _MOST_VALUES:
            raise InputError(
                f"a classifier holds its table in memory, and this one has more than "
                f"{_MOST_VALUES:,} values; choose fewer rows or columns"
            )
    return blocks


def _summary(table: FitTable, blocks: list[TableRows]) -> ColumnSummary:
    lowest = np.full(table.n_columns, np.inf)
    highest = np.full(table.n_columns, -np.inf)
    for block in blocks:
        lowest = np.fmin(lowest, np.fmin.reduce(block.values))
        highest = np.fmax(highest, np.fmax.reduce(block.values))
    return ColumnSummary(
        inputs=table.inputs,
        outputs=table.responses,
        concepts=table.concepts,
        n_samples=sum(map(len, blocks)),
        n_dropped=table.n_dropped,
        n_missing=table.n_missing.tolist(),
        lowest=lowest,
        highest=highest,
    )


def _coded_classes(
    response: Floats, columns: list[str], classes: list[str]
) -> tuple[list[str], Ints]:
    """The classes that occur, and each row's position among them."""
    if not classes:
        if not are_indicators(response):
            raise InputError(
                f"label: {listed(columns)} are chosen; give one column of classes, or columns of 0 "
                "and 1 with at most one 1 in a row"
            )
        no_indicator = f"({_NO_INDICATOR})" if _NO_INDICATOR in columns else _NO_INDICATOR
        classes = [no_indicator, *columns]
        response = response @ np.arange(1, len(classes))
    present, codes = np.unique(response.ravel().astype(np.int64), return_inverse=True)
    if len(present) == 1:
        raise InputError(f"label: every row has the one class {classes[present[0]]!r}; give two")
    if len(present) > min(_MOST_CLASSES, max(_CLASSES_ALWAYS_ALLOWED, len(codes) // 2)):
        raise InputError(
            f"label: {listed(columns)} has {len(present):,} classes in {len(codes):,} rows, and "
            f"the limit is {_MOST_CLASSES} or half the rows; merge classes, or give a measurement "
            "as outputs"
        )
    return [classes[code] for code in present], codes


def _stratified_splits(table: FitTable, rows: TableRows, codes: Ints) -> Splits:
    splitter = table.splitter(_FOLDS_OF_A_SERIES if table.time and not table.groups else _FOLDS)
    # Assigning one class after another spreads each evenly over the folds.
    by_class = np.argsort(codes, kind="stable")
    fold = np.empty_like(codes)
    fold[by_class] = splitter.assign(rows.without_values().where(by_class), np.arange(len(rows)))
    if splitter.grouped:
        _, parts = np.unique(rows.groups, return_inverse=True)
    elif splitter.timed:
        parts = fold
    else:
        parts = np.arange(len(rows))
    return splitter.splits(fold, np.ones(len(rows)), parts)
