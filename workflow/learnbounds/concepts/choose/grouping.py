"""Finds the rows that belong together, from a table's unused columns and from its order.

sBIC and the noise floor take rows to be independent, and would find units in the noise of a
patient's repeated visits. So rows that are alike in both their inputs and their errors are held out
together. `select_model` describes what the search can find, and its limits.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from learnbounds.concepts.choose.group_search import FoundGrouping, GroupSearch, strongest
from learnbounds.concepts.choose.intraclass import FEWEST_GROUPS
from learnbounds.concepts.choose.survey import SurveyedRows, TableSurvey
from learnbounds.concepts.fit.table import FitTable
from learnbounds.support.errors import InputError
from learnbounds.tables.table import Table

Result = TypeVar("Result")

# Fewer rows than this are not searched.
_FEWEST_ROWS = 4 * FEWEST_GROUPS
# The order is trusted over a column, which it often only repeats, if its effect is so much larger.
_ORDER_OVER_COLUMN = 2
# Holding out fewer groups costs much power, so such a column is used only if no other shows any.
_ENOUGH_GROUPS = 10
_NO_GROUPS = "--no-groups (or `groups=False`)"


@dataclass(frozen=True)
class GroupedFit(Generic[Result]):
    """A fit's result, the table as the fit read it, and a notice of any groups that were found."""

    result: Result
    table: FitTable
    notices: list[str]


def fit_with_groups(
    table: Table, fit: Callable[[FitTable], Result], search: bool
) -> GroupedFit[Result]:
    """Call `fit` with any groups that a `search` finds, unless the table names its own.

    A long table may show its groups only as it is read for the fit. It is then fitted again.
    """
    if not search or "groups" in table.names:
        return _fit_with(table, fit, None)
    survey = TableSurvey(table)
    found = _find(table, survey.head) if survey.head else None
    if found or survey.is_whole:
        return _fit_with(table, fit, found)
    watched = FitTable(table, spare=survey.watched, watcher=survey.watch)
    result = fit(watched)
    for sample in survey.later_samples():
        if found := _find(table, sample):
            return _fit_with(table, fit, found)
    return GroupedFit(result, watched, [])


def _fit_with(
    table: Table, fit: Callable[[FitTable], Result], found: FoundGrouping | None
) -> GroupedFit[Result]:
    rows = FitTable(table, found.grouping if found else None)
    notices = []
    if found:
        notices.append(
            f"{found.grouping.subject} are alike in both their inputs and their errors, so they "
            f"were held out together. If the rows are independent, give {_NO_GROUPS}."
        )
    return GroupedFit(fit(rows), rows, notices)


def _find(table: Table, surveyed: SurveyedRows) -> FoundGrouping | None:
    """The grouping to hold out. A column's is preferred, since it outlasts any sorting."""
    if len(surveyed.rows) < _FEWEST_ROWS:
        return None
    search = GroupSearch(table, surveyed)
    if not (search.inputs.columns.size and search.outputs.columns.size):
        return None
    by_columns = list(search.by_columns())
    by_period = search.by_period()
    by_order = strongest([by_period, search.by_neighbours()])
    if by_columns:
        column_effect = max(found.effect.mean for found in by_columns)
        if by_order is None or by_order.effect.mean < _ORDER_OVER_COLUMN * column_effect:
            return _best_column(by_columns)
    # Unless neighbours are the answer, an uneven step leaves no grouping that can be trusted.
    if by_order is None or by_order is by_period:
        step = search.uneven_step(by_period)
        if step:
            raise InputError(
                f"rows about {step:,} apart are alike, as in a table that is sorted by wave, but "
                "the step varies, so their order cannot tell which belong together; name a column "
                f"that does with --groups, or if they are independent give {_NO_GROUPS}"
            )
    return by_order


def _best_column(columns: list[FoundGrouping]) -> FoundGrouping:
    """The column of largest effect, or one that holds its groups as sites hold people."""
    columns = [found for found in columns if found.groups.count >= _ENOUGH_GROUPS] or columns
    largest = max(columns, key=lambda found: found.effect.mean)
    enclosing = [found for found in columns if largest.groups.are_nested_in(found.groups)]
    return min(enclosing, key=lambda found: found.groups.count)
