"""Computes the cells that `store.rechecking` has chosen, and compares them with the stored values.

Values must agree to rounding. Where other library versions, or for a Markov chain another
processor, may have led to other draws, estimates need only agree within five standard errors. A
result that never repeats itself, such as a time, is left out.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.axes.labels import row_label
from learnbounds.engine.results.agreement import compare
from learnbounds.engine.results.columns import row_values
from learnbounds.store.cell_requests import CellRequest
from learnbounds.store.decisions import FailedRecheck
from learnbounds.store.rechecking import StoredCell, recompute_advice
from learnbounds.store.supervisor import Supervisor
from learnbounds.store.worker import CellFailure

# What a cell returns today, or why it fails.
_Fresh = dict[str, float] | CellFailure


class RecheckResult(NamedTuple):
    """How one stored cell compares with today's."""

    cell: StoredCell
    # A few words for the job's log, such as "agrees".
    summary: str
    # A sentence that says how the cell disagrees, or "" if it does not.
    difference: str = ""
    # None of its results is the same from one call to the next.
    is_unrepeatable: bool = False
    has_failed: bool = False

    def __str__(self) -> str:
        request = self.cell.request
        return f"{request.study} at {row_label(request.rows, 0)} {self.summary}"

    def refusal(self, results: Path) -> str:
        """The message of a strict check that has found this difference."""
        return (
            f"{self.cell.request.study}: the code has changed and its revision has not, but "
            f"{self.difference}, in {results / self.cell.shard}. Undo the change, or simulate "
            "afresh by raising the study's revision or with --recompute. If only the machine has "
            "changed, set `recheck: false`"
        )

    def warning(self, sweep: str) -> str:
        """The message for a cell that does not repeat itself."""
        advice = recompute_advice(sweep)
        return f"{sweep}: stored cells cannot be checked: {self.difference}; {advice}"

    def as_failed_recheck(self, drift_key: str) -> FailedRecheck:
        """If a library, a variable or a machine may explain it, it holds only while they do."""
        reason = f"a check found that {self.difference}"
        if self.cell.drift:
            return FailedRecheck(f"{reason}, with {self.cell.drift}", drift_key)
        return FailedRecheck(reason, drift_key if self.has_failed else None)


class Rechecker:
    """`writes` says how the cells that it has computed have left the files that they changed."""

    def __init__(self, scratch: Path, timeout: float | None) -> None:
        self._scratch = scratch
        self._timeout = timeout
        self.writes: list[Any] = []

    def check(self, cells: Sequence[StoredCell]) -> list[RecheckResult]:
        fresh = self._compute(cells)
        results = _compare_all(cells, fresh, unrepeatable=set())
        if not any(result.difference for result in results):
            return results
        # A result that does not repeat itself shows nothing. A rounded time may repeat by chance in
        # one cell, so all are computed a second time.
        unrepeatable: set[str] = set()
        for once, again in zip(fresh, self._compute(cells), strict=True):
            if isinstance(once, dict) and isinstance(again, dict):
                again = dict.fromkeys(once, np.nan) | again
                unrepeatable.update(compare(once, again, (), False).differing)
        return _compare_all(cells, fresh, unrepeatable)

    def _compute(self, cells: Sequence[StoredCell]) -> list[_Fresh]:
        """Neighbouring cells share a worker if they have the same settings, files and axes."""
        fresh = []
        requests = (cell.request for cell in cells)
        for _, alike in groupby(requests, lambda one: (one.arguments, one.paths, set(one.rows))):
            fresh += self._compute_together(list(alike))
        return fresh

    def _compute_together(self, requests: Sequence[CellRequest]) -> list[_Fresh]:
        first = requests[0]
        rows = {axis: np.concatenate([one.rows[axis] for one in requests]) for axis in first.rows}
        request = replace(first, rows=rows)
        supervisor = Supervisor(request, self._scratch, self._timeout, singly=True)
        for _ in supervisor.run():
            pass
        if supervisor.watcher:
            self.writes += supervisor.watcher.record()["left"]
        fresh: list[_Fresh] = []
        for row in range(len(requests)):
            failure = supervisor.failures.get(row_label(rows, row))
            fresh.append(failure or row_values(supervisor.results.columns, row))
        return fresh


def _compare_all(
    cells: Sequence[StoredCell], fresh: Sequence[_Fresh], unrepeatable: set[str]
) -> list[RecheckResult]:
    return [_compare(cell, today, unrepeatable) for cell, today in zip(cells, fresh, strict=True)]


def _compare(cell: StoredCell, fresh: _Fresh, unrepeatable: set[str]) -> RecheckResult:
    """The results that are named in `unrepeatable` may differ."""
    label = row_label(cell.request.rows, 0)
    stored = cell.values
    if isinstance(fresh, CellFailure):
        difference = f"the cell {label} now fails ({fresh.message})"
        return RecheckResult(cell, "fails", difference, has_failed=True)
    for name, value in stored.items():
        if name not in fresh and not np.isnan(value):
            return RecheckResult(cell, "differs", f"{name} at {label} is no longer returned")
    fresh = dict.fromkeys(stored, np.nan) | fresh
    agreement = compare(stored, fresh, stored, cell.may_redraw)
    for name in agreement.differing:
        if name not in unrepeatable:
            change = f"is now {fresh[name]:.10g} and was stored as {stored[name]:.10g}"
            return RecheckResult(cell, "differs", f"{name} at {label} {change}")
    if agreement.differing and unrepeatable >= stored.keys():
        difference = f"{agreement.differing[0]} at {label} differs from one call to the next"
        return RecheckResult(cell, "does not repeat itself", difference, is_unrepeatable=True)
    if agreement.other_draws:
        return RecheckResult(cell, "drew other numbers, within sampling error")
    return RecheckResult(cell, "agrees")
