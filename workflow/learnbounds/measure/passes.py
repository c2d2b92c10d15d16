"""Plans the passes through a model: how many chains there are, and how many rows each takes.

A *pass* is one call of the model, on as many rows as fit in memory. A step of the sampler may take
several. The *work* of a row is the number of moving weights plus twice the bytes that the row
saves for its gradient, which is a rough measure of its cost.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from learnbounds.measure.model import (
    INPUT_DERIVATIVE_ADVICE,
    MODEL_ERRORS,
    ONE_GRAPH_ADVICE,
    Model,
    first_line,
    is_about_derivatives,
    take_rows,
)
from learnbounds.measure.trees import Tree, count_rows, map_leaves
from learnbounds.support.errors import InputError

MAX_WEIGHTS = 200_000_000
# Each chain holds this many copies of the weights: its position, a backup of that, the momentum,
# the gradient, the stiffest direction, and two temporary ones.
_COPIES_PER_CHAIN = 7
# A pass may save up to this many bytes for its gradient.
_PASS_BYTES = 2**28
# An accelerator needs larger passes to be kept busy.
_ACCELERATOR_PASS_BYTES = 2**32
# They may take only this share of its free memory, because the loss and the gradient need more.
_ACCELERATOR_SHARE = 1 / 8
# A row counts as saving at least one float32, even if the model saves nothing.
_MIN_ROW_BYTES = 4
# A pass with less work than this mostly waits for the framework, so a smaller batch saves nothing.
_OVERHEAD_WORK = 2e6
# An accelerator waits as long, but does hundreds of times as much meanwhile. This is not measured.
_ACCELERATOR_OVERHEAD_WORK = 1e9
# Besides its rows, a whole step costs about this many times that overhead, as timed on perceptrons.
_OVERHEADS_PER_STEP = 4
# It also goes over the moving weights many times, which costs as much as this much work for each.
_STEP_WORK_PER_WEIGHT = 100
# A minibatch has at least this many rows, unless the user gives a `batch_size`.
_MIN_BATCH_SIZE = 64
# Rows are heavy, as a language model's are, if that many are more work than this. A minibatch then
# starts at this much work, since its noise makes it grow where that is needed.
_HEAVY_WORK = 2**27
# It still has this many rows.
_MIN_HEAVY_ROWS = 4
# A batch of more than this share of the rows costs about as much as all of them.
_MAX_BATCH_SHARE = 0.65
# The chains of a tiny model share one pass and cost little each, so there are many.
_CHEAP_CHAINS = 8
# If they move slowly, there may be up to this many. More would not help, as each needs a warm-up.
_MOST_CHEAP_CHAINS = 64
# Chains that are evaluated one after another each cost a pass, so there are fewer.
_SEQUENTIAL_CHAINS = 4
# From this many weights on, the energy is a sum of so many terms that two chains are enough.
_MANY_WEIGHTS = 20_000


@dataclass(frozen=True)
class PassPlan:
    """How a network's rows and chains are divided into passes.

    Attributes
    ----------
    pass_rows
        The most rows in one pass.
    least_batch
        The fewest rows in one step.
    overhead_rows
        The number of rows that cost as much as the rest of a step.
    chains_together
        The number of chains if they share each pass, or 0 if that would not pay.
    chains_apart
        The number of chains if each takes its own passes.
    most_chains
        The number of chains that could share a pass and still cost little more than one.
    is_small
        Whether a pass over all the rows is cheap.
    """

    n_rows: int
    pass_rows: int
    least_batch: int
    overhead_rows: float
    chains_together: int
    chains_apart: int
    most_chains: int
    is_small: bool

    def rows_for(self, wanted: float) -> int:
        """Round up to 1, 2, 3, 4, 6, 8, 12, … times the least batch, as JAX compiles each."""
        multiple = _power_of_two(wanted / self.least_batch)
        if multiple >= 4 and wanted <= 0.75 * multiple * self.least_batch:
            multiple = multiple * 3 // 4
        rows = multiple * self.least_batch
        return rows if rows <= _MAX_BATCH_SHARE * self.n_rows else self.n_rows

    def row_by_row(self) -> "PassPlan":
        return replace(self, pass_rows=1, least_batch=_MIN_HEAVY_ROWS, chains_together=0)


def plan_passes(model: Model, inputs: Tree, batch_size: int | None) -> PassPlan:
    """Measure the work of a row, and refuse a model whose chains would not fit in memory."""
    n_rows = count_rows(inputs)
    dim = sum(model.sizes)
    row_bytes = _row_bytes(model, inputs)
    row_work = dim + 2 * row_bytes
    chains_apart = _SEQUENTIAL_CHAINS if dim < _MANY_WEIGHTS else 2
    chains_together = _chains_together(model, row_work, n_rows, chains_apart)
    _check_memory(model, max(chains_together, chains_apart))

    pass_bytes: float = _PASS_BYTES
    overhead = _OVERHEAD_WORK
    if model.is_accelerated:
        pass_bytes = min(_ACCELERATOR_PASS_BYTES, _ACCELERATOR_SHARE * model.free_bytes())
        overhead = _ACCELERATOR_OVERHEAD_WORK / max(1, chains_together)
    rows_that_fit = max(1, _power_of_two(pass_bytes / row_bytes / max(1, chains_together)) // 2)
    least_batch = max(
        min(_MIN_BATCH_SIZE, max(_power_of_two(_HEAVY_WORK / row_work) // 2, _MIN_HEAVY_ROWS)),
        _power_of_two(overhead / row_work),
    )
    return PassPlan(
        n_rows=n_rows,
        pass_rows=min(n_rows, batch_size or rows_that_fit),
        least_batch=batch_size or least_batch,
        overhead_rows=(_OVERHEADS_PER_STEP * overhead + _STEP_WORK_PER_WEIGHT * dim) / row_work,
        chains_together=chains_together,
        chains_apart=chains_apart,
        most_chains=min(
            _power_of_two(_OVERHEAD_WORK / (row_work * n_rows)) // 4, _MOST_CHEAP_CHAINS
        ),
        is_small=row_work * n_rows <= 2 * _OVERHEAD_WORK,
    )


def _chains_together(model: Model, row_work: float, n_rows: int, chains_apart: int) -> int:
    """Chains share a pass where calling the model costs more than its arithmetic."""
    if row_work * n_rows <= _OVERHEAD_WORK / 2:
        return _CHEAP_CHAINS
    least_work = row_work * min(n_rows, _MIN_BATCH_SIZE)
    if model.is_accelerated and least_work <= _ACCELERATOR_OVERHEAD_WORK:
        return chains_apart
    return 0


def _row_bytes(model: Model, inputs: Tree) -> float:
    """Measure what one more row saves for the gradient. A model that fails is reported here."""
    n_rows = count_rows(inputs)
    two_rows = take_rows(model, inputs, np.arange(2))
    three_rows = take_rows(model, inputs, np.arange(3) % n_rows)
    try:
        model.empty_caches(two_rows)
        extra_bytes = model.saved_bytes(three_rows) - model.saved_bytes(two_rows)
    except InputError:
        raise
    except MODEL_ERRORS as error:
        shapes = map_leaves(lambda array: tuple(array.shape), inputs)
        raise InputError(
            f"model: it fails on rows of the inputs, whose shape is {shapes}: "
            f"{first_line(error).rstrip('.')}. {_advice(inputs, error)}"
        ) from error
    return max(_MIN_ROW_BYTES, extra_bytes)


def _advice(inputs: Tree, error: Exception) -> str:
    if is_about_derivatives(error):
        return INPUT_DERIVATIVE_ADVICE
    if isinstance(inputs, tuple | list) and isinstance(error, TypeError):
        return (
            "A module takes a list of inputs as several arguments. To give it as one, put it in a "
            "tuple: (([a, b],), targets)"
        )
    return ONE_GRAPH_ADVICE


def _check_memory(model: Model, chains: int) -> None:
    dim = sum(model.sizes)
    needed = _COPIES_PER_CHAIN * (chains + 1) * dim * model.itemsize
    free = model.free_bytes()
    if dim > MAX_WEIGHTS or needed > free:
        raise InputError(
            f"model: {dim:,} weights would move and need {needed / 2**30:.1f} GiB; the limits are "
            f"{MAX_WEIGHTS:,} and the {free / 2**30:.1f} GiB that are free, so name fewer with "
            "`only`"
        )


def _power_of_two(at_least: float) -> int:
    return 1 << math.ceil(math.log2(max(at_least, 1)))
