"""Assembles a sweep's cube from simulated rows, closed forms, checks and summaries."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

import numpy as np

from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.sweeps.sweep import Sweep
from learnbounds.support.arrays import Floats

if TYPE_CHECKING:
    pass

Reader = Callable[[str], Floats]
_POOLS: dict[str, Callable[..., Floats]] = {
    "mean": np.mean,
    "sum": np.sum,
    "max": np.max,
    "min": np.min,
}


def pooled(sweep: Sweep, names: Collection[str], read: Reader) -> Iterator[tuple[Variable, Floats]]:
    """`names` were stored, and `read` gives one's rows, with the replicate as first dimension."""
    if not sweep.simulation.variables:
        yield from _as_returned(sweep, list(names), read)
    for variable in sweep.simulation.variables:
        values = read(variable.name)
        if sweep.replicates == 1:
            yield variable, values[0]
        elif variable.pooling != "error":
            yield variable, _POOLS[variable.pooling](values, axis=0)
        elif variable.name not in names:
            yield variable, _scatter(read(variable.name.removesuffix("_se")))
        elif variable.draws:
            means = read(variable.name.removesuffix("_se"))
            draws = sweep.rows.values[variable.draws]
            draws = np.expand_dims(draws, tuple(range(draws.ndim, means.ndim)))
            yield variable, _error_of_all_draws(means, values, draws[0] * 1.0)
        else:
            yield variable, _error_of_mean(values)


def _as_returned(sweep: Sweep, names: list[str], read: Reader) -> Iterator[tuple[Variable, Floats]]:
    """Means, with errors from the replicates' scatter or the function's own if larger."""
    for name in names:
        if name.endswith("_se") and name.removesuffix("_se") in names:
            continue
        mean = Estimate(name, name.replace("_", " "), f"{sweep.study.name}()", sweep.simulated_axes)
        error, values = mean.error, read(name)
        errors = [_error_of_mean(read(error.name))] if error.name in names else []
        with np.errstate(invalid="ignore", over="ignore"):
            means = values.mean(axis=0)
        if sweep.replicates > 1:
            errors.append(_scatter(values))
        yield mean, means
        if errors:
            yield error, np.fmax.reduce(errors)


def _scatter(values: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        error: Floats = _norm(values - values.mean(axis=0))
    return error / np.sqrt(len(values) * (len(values) - 1.0))


def _error_of_mean(errors: Floats) -> Floats:
    return _norm(errors) / len(errors)


def _error_of_all_draws(means: Floats, errors: Floats, draws: Floats) -> Floats:
    """What one run of all the replicates' draws would report."""
    within = np.where(draws > 1, _norm(errors) * np.sqrt(draws - 1), 0)
    between, count = _norm(means - means.mean(axis=0)), len(means)
    error: Floats = np.hypot(within, between) / np.sqrt(count * (count * draws - 1))
    return error


def _norm(values: Floats) -> Floats:
    """By hypot, since risks of 1e-200 underflow when they are squared."""
    norm: Floats = np.hypot.reduce(np.abs(values), axis=0)
    return norm
