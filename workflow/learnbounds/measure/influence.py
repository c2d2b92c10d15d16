"""`measure_influence`: which rows shape a trained network's loss on a query."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from learnbounds.measure import moment_results as results
from learnbounds.measure.chain_setup import ChainSetup, default_nbeta
from learnbounds.measure.explanations import explain_no_start
from learnbounds.measure.model import Loss
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.row_arguments import check_order, fewest_entries, read_like
from learnbounds.measure.scored_rows import (
    NO_ENTRIES,
    Entries,
    ScoredRows,
)
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.moment_run import NO_DRAWS, MomentQuery, MomentRun, record_moments
from learnbounds.samplers.kinetic.moments import SegmentedMoments, bytes_for
from learnbounds.samplers.kinetic.outcome import Measured
from learnbounds.support.arrays import Floats

if TYPE_CHECKING:
    import xarray as xr

# The default share of a result that may be noise. Steps are cheap on a small network.
_SMALL_NETWORK_PRECISION = 0.1
# A large network gets twice that, which takes a quarter of the steps.
_LARGE_NETWORK_PRECISION = 0.2


def measure_influence(
    model: Any,
    data: Any,
    loss: str | Loss | None = None,
    *,
    queries: Any,
    rows: Any = None,
    per_token: bool = False,
    weights: Any = None,
    nbeta: float | None = None,
    localization: float | None = None,
    labels: Literal["data", "model"] = "data",
    only: str | Sequence[str] | Mapping[str, Any] | None = None,
    batch_size: int | None = None,
    seed: int | np.random.Generator = 0,
    precision: float | None = None,
    seconds: float | None = None,
    progress: bool = True,
) -> "xr.Dataset":
    """Measure the influence of each row on each query, with its standard error.

    The influence of row i on a query q is −Cov(ℓ_q, ℓᵢ), the covariance of their losses under the
    density of `measure_llc`, with a minus sign. It is the rate at which the query's mean loss
    changes as the row's loss is added to minus the log density.

    **A negative influence means that the row helps:** more weight on it lowers the query's loss. A
    positive one means that it harms. To first order, leaving one of the n rows out of the density
    changes the query's mean loss by −(nβ/n) times its influence. Training again without the row
    can change it far more, because γ does not hold the weights then.

    Parameters
    ----------
    model, data, loss, weights, localization, only, batch_size, seed, seconds, progress
        As in `measure_llc`. The density is that of `data`.
    queries
        One or more rows with their targets, in any form that `data` may have.
    rows
        The rows whose influence is wanted, likewise. The default is all of `data`. They are
        numbered from 0 in the order given, which for a shuffled DataLoader is that of its Dataset.
    per_token
        Measure the influence of each token on each token. The loss must be a cross-entropy.
        Otherwise a text's loss is the mean over its own tokens.
    nbeta
        One number. The default is n/log n.
    labels
        `"model"` puts the model's own predictions in place of all targets, those of `queries` and
        `rows` too.
    precision
        The `noise_share` to aim for, from 0.001 to 0.4. The default is 0.1 for a small network and
        0.2 for a large one. Half the share takes four times as long.

    Returns
    -------
    xarray.Dataset
        `influence`, `influence_se` and `correlation` lie along (query, row). With `per_token` they
        lie along (query, query_position, row, position), and `query_token` and `token` give the
        tokens' ids. A position is that of the predicted token. What does not count, such as
        padding, is NaN. `correlation` is that of the two losses, so its sign is the opposite. It
        is NaN where a loss never changes.

        `noise_share` is the norm of all the errors divided by that of all the values. `converged`
        is False if that is above ½, or if the chains fail a check of `measure_llc`. The attribute
        `reason` then says why, and is also logged. `nbeta`, `localization` and the attribute
        `steps` are as in `measure_llc`.

    Notes
    -----
    devinterp's `bif` gives `correlation`, or with `compute_covariance=True` minus `influence`.

    The errors come from the scatter of 16 to 32 stretches of the run. They are scaled so that ±1.96
    errors is a 95% interval, and include the bias that the step and the minibatches show in the
    energy. So one entry in twenty lies outside its interval by chance. Entries share their draws,
    so their errors cannot be added as if they were independent. A loss that is tiny except in
    rare draws can make a short run's value and error both too small.

    The run's length follows the whole result, in which queries with large influences weigh most.
    Measure a query alone if its own errors are too large. A run ends after 5,000 draws of each
    chain, or proportionally more for a `precision` below 0.2.

    The draws are not kept. The call needs about 200 bytes for each value of `influence`, and is
    refused before sampling if that is more than half of the free memory.

    Examples
    --------
    In a linear regression, a row helps a query that is just like it:

    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(100, 5)), rng.normal(size=100)
    >>> w = np.linalg.lstsq(x, y)[0]
    >>> result = measure_influence(
    ...     lambda w, x: x @ w, (x, y), "squared_error", weights=w, queries=(x[:2], y[:2])
    ... )
    >>> result.influence.dims, bool(result.converged)
    (('query', 'row'), True)
    >>> bool(result.influence[1, 1] < -2 * result.influence_se[1, 1])
    True
    """
    results.check_options(nbeta, precision)
    setup = ChainSetup(model, loss, weights, localization, labels, batch_size, seed, seconds)
    query_entries = row_entries = NO_ENTRIES
    found = NO_DRAWS
    steps = 0
    with setup.running("measure_influence", progress), ExitStack() as stack:
        try:
            train = setup.read(data)
            query_data = read_like(setup, queries, train, "queries")
            if rows is None:
                check_order(train, "data")
            row_data = train if rows is None else read_like(setup, rows, train, "rows")
            # The passes over all the rows can take minutes, so what is hopeless is refused first.
            _check_size(fewest_entries(query_data, per_token), fewest_entries(row_data, per_token))
            network = stack.enter_context(setup.network(train, only))
            scored_queries = ScoredRows(network, query_data, "queries", bool(per_token))
            scored_rows = ScoredRows(network, row_data, "rows", bool(per_token))
            query_entries, row_entries = scored_queries.entries, scored_rows.entries
            _check_size(query_entries.counted.size, row_entries.counted.size)
            nbeta = nbeta or default_nbeta(network)
            chains = setup.start(network, nbeta)
        except OutOfTimeError:
            reason = explain_no_start()
        else:
            query = _covariance_query(network, scored_queries, scored_rows, precision)
            found = record_moments(chains.sampler, nbeta, chains.rounding, query)
            reason = results.reason_for(found, network, chains)
            steps = chains.sampler.steps_taken * network.chains
        covariance, correlation = _covariances(found, query_entries, row_entries)
    return results.concluded(
        _labelled(covariance, correlation, query_entries, row_entries),
        covariance,
        reason,
        "measure_influence",
        nbeta=nbeta,
        localization=setup.localization,
        steps=steps,
    )


def _check_size(queries: int, rows: int) -> None:
    needed = bytes_for(queries, rows)
    results.check_size("queries", (queries, rows), needed, "give fewer queries or rows")


def _covariance_query(
    network: NetworkLoss, queries: ScoredRows, rows: ScoredRows, precision: float | None
) -> MomentQuery:
    default = _SMALL_NETWORK_PRECISION if network.plan.is_small else _LARGE_NETWORK_PRECISION
    return MomentQuery(
        observe=lambda x: network.arrays.join([queries.losses(x), rows.losses(x)]),
        left=queries.counted_values,
        right=queries.n_values + rows.counted_values,
        rows=queries.n_rows + rows.n_rows,
        reduce=SegmentedMoments.covariances,
        precision=precision or default,
    )


def _covariances(
    found: MomentRun, queries: Entries, rows: Entries
) -> tuple[Measured[Floats], Floats]:
    """Return the covariances and the correlations of the entries that count."""
    if found.moments is None:
        unknown = results.unknown(queries.counted.sum(), rows.counted.sum())
        return unknown, unknown.value
    covariance = results.with_bias(found.moments.covariances().means, found.relative_bias)
    return covariance, (covariance.value / found.moments.sd_products()).clip(-1, 1)


def _labelled(
    covariance: Measured[Floats], correlation: Floats, queries: Entries, rows: Entries
) -> "xr.Dataset":
    import xarray as xr

    query_labels = results.labels_of(queries, "query", "query_position", "query_token")
    labels = query_labels.merge(results.labels_of(rows, "row", "position", "token"))
    dims = ("query", "query_position", "row", "position") if rows.by_token else ("query", "row")

    def variable(values: Floats, long_name: str) -> "xr.Variable":
        return results.variable(dims, values, queries.counted, rows.counted, long_name)

    variables = {
        "influence": variable(-covariance.value, "influence of the row on the query"),
        "influence_se": variable(covariance.se, "standard error of the influence"),
        "correlation": variable(correlation, "correlation of the two losses"),
    }
    return xr.Dataset(variables).merge(labels)
