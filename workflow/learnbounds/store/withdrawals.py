"""The stored rows that a study no longer stands by: see `withdrawn` in `lb.study`.

Such rows count as not stored. A run computes them again, `export` takes them for pending, and
`archive` refuses a built-in study's cube that still has them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.axes.keys import Cells, as_arrays
from learnbounds.engine.cubes.conditions import true_anywhere
from learnbounds.engine.declaration.study import Study
from learnbounds.engine.results.labelled import LabelledArray, as_labelled, is_absent
from learnbounds.store.reads.inputs import Header
from learnbounds.store.shards import Shard
from learnbounds.support.arrays import Bools
from learnbounds.support.errors import InputError

# A shard's header lists the reasons that its study had declared. They do not apply to it, so a row
# that has been computed again is not withdrawn a second time.
MADE_AFTER = "made_after"
# The dimension along the rows. No dimension that a study returns starts with an underscore.
_STORED_ROW = "_row"


def withdrawn_rows(study: Study, shard: Shard, header: Header) -> dict[str, Bools]:
    """Each reason that applies to some rows of the shard, with those rows."""
    assert study.simulation is not None
    known = header.get(MADE_AFTER, ())
    newer = {
        reason: applies
        for reason, applies in study.simulation.withdrawn.items()
        if reason not in known
    }
    if not newer:
        return {}
    count = shard.row_count
    # A variable that was added later is NaN in older rows, as it is in their cube.
    rows = {variable.name: np.full(count, np.nan) for variable in study.simulation.variables}
    rows |= {name: _results(shard.values(name)) for name in shard.names}
    keys = dict.fromkeys(study.simulation.optional) | header["arguments"] | shard.coordinates
    rows |= as_arrays(study.keys, keys)
    found = {}
    for reason, applies in newer.items():
        try:
            found[reason] = _where(applies, rows, count)
        except KeyError as error:
            choices = ", ".join(name for name in rows if not name.startswith("_"))
            raise InputError(
                f"{study.name}: withdrawn[{reason!r}] reads {error}, which is no key or stored "
                f"result; read one of {choices}"
            ) from None
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{study.name}: withdrawn[{reason!r}] fails ({error}); it is given arrays, so join "
                "conditions with & and |, and return one truth value for each row"
            ) from None
    return {reason: where for reason, where in found.items() if where.any()}


def _results(column: NDArray[Any]) -> NDArray[Any]:
    """A column as floats, or else with an array in each row, where NaN becomes an array of NaN."""
    if column.dtype != object:
        return column
    results = list(map(as_labelled, column))
    first = next((result for result in results if result.layout.dims), None)
    if first is None:
        return np.array([result.values for result in results])
    blank = LabelledArray(np.full(first.layout.shape, np.nan), first.layout)
    return np.array([blank if is_absent(result) else result for result in results])


def _where(applies: Callable[[Cells], Any], rows: Cells, count: int) -> Bools:
    """The rows for which `applies` is true.

    Rows whose arrays have different coordinates are shown to it separately.
    """
    arrays = [column for column in rows.values() if np.ndim(column) and column.dtype == object]
    if not arrays:
        return np.broadcast_to(applies(rows), count).astype(bool)
    alike: dict[tuple[str, ...], list[int]] = {}
    for row in range(count):
        layouts = tuple(column[row].layout.key for column in arrays)
        alike.setdefault(layouts, []).append(row)
    found = np.zeros(count, dtype=bool)
    for group in alike.values():
        part = {name: _part(column, group) for name, column in rows.items()}
        found[group] = true_anywhere(applies, part, {_STORED_ROW: len(group)})
    return found


def _part(column: Any, group: list[int]) -> Any:
    """Some rows of a column. Their arrays, which have one layout, are stacked into one."""
    if not np.ndim(column):
        return column
    if column.dtype != object:
        return column[group]
    values = np.stack([result.values for result in column[group]])
    return column[group[0]].layout.array(values, (_STORED_ROW,))
