"""Finds the rows that belong together, from a table's unused columns and from its order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from learnbounds.concepts.choose.group_search import Found, GroupSearch, mean_effect
from learnbounds.concepts.choose.likeness import (
    FEWEST_GROUPS,
)
from learnbounds.concepts.choose.survey import Excerpt, Survey
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.errors import InputError
from learnbounds.tables.table import Table

Result = TypeVar("Result")

_FEWEST_ROWS = 4 * FEWEST_GROUPS
# The order is trusted over a column, which it often only repeats, if its effect is so much larger.
_ORDER_OVER_COLUMN = 2
# Holding out fewer groups costs much power, so such a column is used only if no other shows any.
_ENOUGH_GROUPS = 10
_NO_GROUPS = "--no-groups (or `groups=False`)"


@dataclass(frozen=True)
class Fitted(Generic[Result]):
    """A fit's result, the table as it read it, and a sentence on any groups that were found."""

    result: Result
    table: FitTable
    notices: list[str]


def fit_with_groups(
    table: Table, fit: Callable[[FitTable], Result], search: bool
) -> Fitted[Result]:
    """Calls `fit` with any groups that a `search` finds, unless the table names its own.

    A long table may show its groups only as it is read for the fit. It is then fitted again.
    """
    found = None
    if search and "groups" not in table.names:
        survey = Survey(table)
        found = survey.head and _find(table, survey.head)
        if not found and not survey.is_whole:
            rows = FitTable(table, spare=survey.watched, watcher=survey.watch)
            result = fit(rows)
            found = next(filter(None, (_find(table, e) for e in survey.later_excerpts())), None)
            if not found:
                return Fitted(result, rows, [])
    rows = FitTable(table, found.grouping if found else None)
    return Fitted(fit(rows), rows, [_notice(found)] if found else [])


def _notice(found: Found) -> str:
    return (
        f"{found.grouping.rows} are alike in both their inputs and their errors, so they were "
        f"held out together. If the rows are independent, give {_NO_GROUPS}."
    )


def _find(table: Table, excerpt: Excerpt) -> Found | None:
    """The grouping to hold out: a column's if there is one, since it outlasts any sorting."""
    if len(excerpt.rows) < _FEWEST_ROWS:
        return None
    search = GroupSearch(table, excerpt)
    if not (search.inputs.columns.size and search.outputs.columns.size):
        return None
    columns = list(search.columns())
    period = search.period()
    order = max(filter(None, [period, search.neighbours()]), key=mean_effect, default=None)
    of_columns = max(map(mean_effect, columns), default=0)
    if columns and (not order or order.effect.mean < _ORDER_OVER_COLUMN * of_columns):
        return _best_column(columns)
    if order is period and (lag := search.uneven_step(period)):
        raise InputError(
            f"rows about {lag:,} apart are alike, as in a table that is sorted by wave, but the "
            "step varies, so their order cannot tell which belong together; name a column that "
            f"does with --groups, or if they are independent give {_NO_GROUPS}"
        )
    return order


def _best_column(columns: list[Found]) -> Found:
    """The column of largest effect, or one that holds its groups as sites hold people."""
    columns = [c for c in columns if len(c.groups.sizes) >= _ENOUGH_GROUPS] or columns
    strongest = max(columns, key=mean_effect)
    holding = [found for found in columns if strongest.groups.lie_within(found.groups)]
    return min(holding, key=lambda found: len(found.groups.sizes))
