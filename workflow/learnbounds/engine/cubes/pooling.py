"""Combines the replicates of each cell into one value, with its standard error."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arrays import Floats

# A function that returns a stored result, with the replicate as its first dimension.
ReadRows = Callable[[str], Floats]

_REDUCTIONS: dict[str, Callable[..., Floats]] = {
    "mean": np.mean,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
}


class CubeArray(NamedTuple):
    """A variable of a cube, with its values along `Sweep.dims_of(variable)`."""

    variable: Variable
    values: Floats


def pooled(sweep: Sweep, stored: Collection[str], read: ReadRows) -> Iterator[CubeArray]:
    """Yield each simulated variable. `stored` names the results that the rows have."""
    if not sweep.simulation.variables:
        yield from _pooled_as_returned(sweep, stored, read)
        return
    for variable in sweep.simulation.variables:
        yield CubeArray(variable, _pooled_as_declared(sweep, variable, stored, read))


def _pooled_as_declared(
    sweep: Sweep, variable: Variable, stored: Collection[str], read: ReadRows
) -> Floats:
    values = read(variable.name)
    if sweep.replicates == 1:
        only_replicate: Floats = values[0]
        return only_replicate
    if variable.pooling != "error":
        return _REDUCTIONS[variable.pooling](values, axis=0)
    estimate = variable.name.removesuffix("_se")
    if variable.name not in stored:
        return _error_from_scatter(read(estimate))
    if not variable.draws:
        return _error_of_mean(values)
    means = read(estimate)
    draws = sweep.rows.values[variable.draws]
    own_dims = tuple(range(draws.ndim, means.ndim))
    draws_per_replicate = np.expand_dims(draws, own_dims)[0].astype(np.float64)
    return _error_of_all_draws(means, values, draws_per_replicate)


def _pooled_as_returned(
    sweep: Sweep, stored: Collection[str], read: ReadRows
) -> Iterator[CubeArray]:
    """Average each result. Its error is the larger of the function's own and the scatter's."""
    for name in stored:
        if name.endswith("_se") and name.removesuffix("_se") in stored:
            continue
        long_name = name.replace("_", " ")
        estimate = Estimate(name, long_name, f"{sweep.study.name}()", sweep.simulated_axes)
        values = read(name)
        errors = []
        if estimate.error.name in stored:
            errors.append(_error_of_mean(read(estimate.error.name)))
        if sweep.replicates > 1:
            errors.append(_error_from_scatter(values))
        with np.errstate(invalid="ignore", over="ignore"):
            means = values.mean(axis=0)
        yield CubeArray(estimate, means)
        if errors:
            yield CubeArray(estimate.error, np.fmax.reduce(errors))


def _error_from_scatter(values: Floats) -> Floats:
    replicates = len(values)
    with np.errstate(invalid="ignore", over="ignore"):
        deviation = _norm(values - values.mean(axis=0))
    error: Floats = deviation / np.sqrt(replicates * (replicates - 1.0))
    return error


def _error_of_mean(errors: Floats) -> Floats:
    """The standard error of a mean of independent estimates that have these errors."""
    return _norm(errors) / len(errors)


def _error_of_all_draws(means: Floats, errors: Floats, draws: Floats) -> Floats:
    """The standard error that one run of all the replicates' draws would report."""
    replicates = len(means)
    within = np.where(draws > 1, _norm(errors) * np.sqrt(draws - 1), 0)
    between = _norm(means - means.mean(axis=0))
    error: Floats = np.hypot(within, between) / np.sqrt(replicates * (replicates * draws - 1))
    return error


def _norm(values: Floats) -> Floats:
    """The root of the sum of squares over the replicates.

    It uses `hypot`, since a risk of 1e-200 would underflow if it were squared.
    """
    norm: Floats = np.hypot.reduce(np.abs(values), axis=0)
    return norm
