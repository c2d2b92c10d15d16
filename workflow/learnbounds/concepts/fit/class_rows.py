"""Reads a table of classes into memory, and deals its rows into folds."""

from dataclasses import dataclass, replace

import numpy as np

from learnbounds.concepts.fit.checks import refuse_unusable, varying_inputs
from learnbounds.concepts.fit.rows import Block, shuffled_order
from learnbounds.concepts.fit.scan import Tally, sample_size
from learnbounds.concepts.fit.splits import Splits
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.arrays import Bools, Floats, Ints
from learnbounds.support.errors import InputError
from learnbounds.tables.names import listed

MAX_VALUES, MAX_CLASSES = 100_000_000, 500
_NO_INDICATOR = "none"


@dataclass(frozen=True)
class ClassRows:
    """`codes` are positions in `classes`, which all occur. Only the `used` inputs are fitted.

    `concepts` and their `positions` are as in `FitTable`. The rows are shuffled; `series` has
    the places of a series' last rows, in order, and is empty for any other table.
    """

    tally: Tally
    used: Bools
    x: Floats
    codes: Ints
    classes: list[str]
    concepts: Floats
    positions: list[Ints]
    splits: Splits
    series: Ints


def are_indicators(values: Floats) -> bool:
    """Whether there are several columns, all 0 or 1, with at most one 1 in a row."""
    several = values.shape[1] > 1
    return bool(several and np.isin(values, (0, 1)).all() and values.sum(axis=1).max() == 1)


def read_class_rows(table: FitTable, classes: list[str], intercept: bool) -> ClassRows:
    """The table's second role is a label with these `classes`, or else indicators of classes."""
    blocks, size = [], 0
    for block in table.blocks():
        blocks.append(block)
        if (size := size + block.values.size) > MAX_VALUES:
            raise InputError(
                f"a classifier holds its table in memory, and this one has more than "
                f"{MAX_VALUES:,} values; choose fewer rows or columns"
            )
    values = np.empty((0, len(table.gaps)))
    if blocks:
        rows = Block.joined(blocks)
        del blocks
        values = rows.values
    tally = Tally(
        inputs=table.inputs,
        outputs=table.responses,
        concepts=table.concepts,
        n_samples=len(values),
        n_dropped=table.n_dropped,
        gaps=table.gaps.tolist(),
        lowest=np.fmin.reduce(values, initial=np.inf),
        highest=np.fmax.reduce(values, initial=-np.inf),
    )
    refuse_unusable(tally)
    classes, codes = _classes(
        values[:, len(table.inputs) : table.required], table.responses, classes
    )
    order = shuffled_order(rows, codes[:, None].astype(float))
    rows, codes = rows.where(order), codes[order]
    del values
    x, _, known = np.split(rows.values, [len(table.inputs), table.required], axis=1)
    # Periods are the only independent parts of a series, so it takes more of them.
    splitter = table.splitter(10 if table.time and not table.groups else 5)
    # Dealing one class after another spreads each evenly over the folds.
    fold, order = np.empty_like(codes), np.argsort(codes, kind="stable")
    fold[order] = splitter.deal(replace(rows, values=x[:, :0]).where(order), np.arange(len(x)))
    parts = fold if splitter.timed else np.arange(len(x))
    if splitter.grouped:
        parts = np.unique(rows.groups, return_inverse=True)[1]
    splits, used = splitter.splits(fold, np.ones(len(x)), parts), varying_inputs(tally, intercept)
    series = order[:0]
    if table.is_series:
        most = sample_size(len(table.gaps) + len(classes))
        series = np.argsort(table.places(rows), kind="stable")[-most:]
    return ClassRows(tally, used, x, codes, classes, known, table.positions, splits, series)


def _classes(response: Floats, labels: list[str], names: list[str]) -> tuple[list[str], Ints]:
    if not names:
        if not are_indicators(response):
            raise InputError(
                f"label: {listed(labels)} are chosen; give one column of classes, or columns of 0 "
                "and 1 with at most one 1 in a row"
            )
        names = [f"({_NO_INDICATOR})" if _NO_INDICATOR in labels else _NO_INDICATOR, *labels]
        response = response @ np.arange(1, len(names))
    present, codes = np.unique(response.ravel().astype(np.int64), return_inverse=True)
    if len(present) == 1:
        raise InputError(f"label: every row has the one class {names[present[0]]!r}; give two")
    if len(present) > min(MAX_CLASSES, max(20, len(codes) // 2)):
        raise InputError(
            f"label: {listed(labels)} has {len(present):,} classes in {len(codes):,} rows, and the "
            f"limit is {MAX_CLASSES} or half the rows; merge classes, or give a measurement as "
            "outputs"
        )
    return [names[code] for code in present], codes
