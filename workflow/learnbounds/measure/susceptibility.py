"""`measure_susceptibility`: which parts of a trained network answer to which rows or tokens."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from learnbounds.measure import moment_results as results
from learnbounds.measure.chain_setup import ChainSetup
from learnbounds.measure.model import Loss
from learnbounds.measure.part_runs import PartRuns
from learnbounds.measure.row_arguments import read_like
from learnbounds.measure.scored_rows import Entries
from learnbounds.measure.weight_names import Only
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.outcome import Measured
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# The default share of the result that may be noise. Each part takes a run of its own, so a finer
# one would take minutes even on a small network.
_PRECISION = 0.2


def measure_susceptibility(
    model: Any,
    data: Any,
    loss: str | Loss | None = None,
    *,
    probes: Any,
    parts: Mapping[str, Only],
    per_token: bool | None = None,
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
    """Measure the susceptibility of each part to each probe, with its standard error.

    For a part C and a row or token with the loss ℓ, it is

        E_C[φ·(L − ℓ)] − E_C[φ]·E[L − ℓ],   with φ = L(w) − L(w*).

    L is the mean loss on `data`. E is a mean under the density of `measure_llc`, and E_C is one
    under the same density with only C moving. That is devinterp's definition.

    **A negative value means that the token suffers more from moves of this part** than from moves
    of the whole network, each beside the average token. Moves that raise the mean loss more count
    for more. A positive value means that it suffers less. The whole network's term has the same
    pattern for all parts, and is often the larger one, so compare the parts with each other.

    Parameters
    ----------
    model, data, loss, weights, localization, batch_size, seed, progress
        As in `measure_llc`. All parts get the same γ.
    probes
        One or more rows with their targets, in any form that `data` may have.
    parts
        Maps each part's name to the weights in it, in any form that `only` takes in `measure_llc`.
        `attention_heads(model)` gives such a dict.
    per_token
        Whether each token has a value of its own. By default it has, if the loss is a cross-entropy
        over several positions. Otherwise a text's loss is the mean over its own tokens.
    nbeta, labels
        As in `measure_influence`.
    precision
        The `noise_share` to aim for in each part, from 0.001 to 0.4. The default is 0.2.
    only
        The weights that count as the whole network, in E. The default is all of them.
    seconds
        A budget of wall time, of which the whole network may first take a third. The parts share
        the rest equally, and one that gets no draws is NaN.

    Returns
    -------
    xarray.Dataset
        `susceptibility` and `susceptibility_se` lie along (part, row), and by token along (part,
        row, position). The other variables, the errors and the limits are as in
        `measure_influence`. `reason` names the parts that have not converged.

    Notes
    -----
    There is one run of the chains for the whole network, and one for each part. The errors include
    those of both. If the first run's noise turns out to be too much, it is repeated at the end.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    >>> result = measure_susceptibility(
    ...     lambda w, x: x @ w["slopes"] + w["level"],
    ...     (x, y),
    ...     "squared_error",
    ...     weights={"slopes": np.zeros(2), "level": np.zeros(())},
    ...     probes=(3 * x[:4], y[:4]),
    ...     parts={"slopes": "slopes"},
    ...     localization=10,
    ...     precision=0.3,
    ... )
    >>> dict(result.susceptibility.sizes), bool(result.converged)
    ({'part': 1, 'row': 4}, True)
    """
    results.check_options(nbeta, precision)
    setup = ChainSetup(model, loss, weights, localization, labels, batch_size, seed, seconds)
    _check_parts(parts, setup)
    with setup.running("measure_susceptibility", progress):
        runs = PartRuns(setup, parts, only, per_token, nbeta, precision or _PRECISION)
        # If the time runs out here, the runs already have that as their reason.
        with suppress(OutOfTimeError):
            train = setup.read(data)
            runs.measure(train, read_like(setup, probes, train, "probes"))
        measured = runs.susceptibilities()

    return results.concluded(
        _labelled(measured, list(parts), runs.entries),
        measured,
        _joined(runs.reasons),
        "measure_susceptibility",
        nbeta=runs.nbeta,
        localization=setup.localization,
        steps=runs.steps,
    )


def _labelled(measured: Measured[Floats], parts: list[str], entries: Entries) -> "xr.Dataset":
    import xarray as xr

    dims = ("part", "row", "position") if entries.by_token else ("part", "row")

    def variable(values: Floats, long_name: str) -> xr.Variable:
        return results.variable(dims, values, np.ones(len(parts), bool), entries.counted, long_name)

    variables = {
        "susceptibility": variable(measured.value, "susceptibility of the part"),
        "susceptibility_se": variable(measured.se, "standard error of the susceptibility"),
    }
    labels = results.labels_of(entries, "row", "position", "token")
    return xr.Dataset(variables, coords={"part": parts}).merge(labels)


def _check_parts(parts: Any, setup: ChainSetup) -> None:
    if not (isinstance(parts, Mapping) and parts and all(isinstance(name, str) for name in parts)):
        raise InputError(
            'parts: give a dict from names to weights, such as {"last layer": "2.*"} or '
            "attention_heads(model)"
        )
    for name, only in parts.items():
        try:
            setup.check_weights(only)
        except InputError as error:
            if not str(error).startswith("only: "):
                raise
            raise InputError(f"parts[{name!r}]: {str(error).removeprefix('only: ')}") from error


def _joined(reasons: Mapping[str, str]) -> str:
    """Give each reason once, with the runs that it holds for."""
    runs_by_reason: dict[str, list[str]] = {}
    for run, reason in reasons.items():
        if reason:
            runs_by_reason.setdefault(reason, []).append(run)
    return "; ".join(f"for {', '.join(runs)}, {reason}" for reason, runs in runs_by_reason.items())
