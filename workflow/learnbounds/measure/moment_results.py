"""What `measure_influence` and `measure_susceptibility` share: their limits, and their Datasets."""

import logging
import math
from typing import TYPE_CHECKING, Any

import numpy as np
import psutil

from learnbounds.measure.chain_setup import StartedChains, check_precision
from learnbounds.measure.explanations import explain, explain_distant_fault
from learnbounds.measure.guard import check_at
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.scored_rows import Entries
from learnbounds.samplers.kinetic.deadline import OutOfTimeError
from learnbounds.samplers.kinetic.moment_run import MomentRun
from learnbounds.samplers.kinetic.moments import noise_share
from learnbounds.samplers.kinetic.outcome import LlcOutcome, LlcVerdict, Measured
from learnbounds.samplers.kinetic.thresholds import MOMENTS
from learnbounds.support.arguments import positive
from learnbounds.support.arrays import Bools, Floats
from learnbounds.support.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

# A coarser precision would come too near the share at which a result has not converged.
_COARSEST_PRECISION = 0.4
# A result may take this share of the free memory, since the chains and the passes need some too.
_SHARE_OF_MEMORY = 0.5


def check_options(nbeta: Any, precision: float | None) -> None:
    if nbeta is not None:
        positive("nbeta", nbeta)
    check_precision(precision, _COARSEST_PRECISION)


def check_size(name: str, shape: tuple[int, int], needed: int, advice: str) -> None:
    """Refuse a result that would need more bytes than are free for it."""
    left, right = shape
    allowed = _SHARE_OF_MEMORY * psutil.virtual_memory().available
    if needed > allowed:
        raise InputError(
            f"{name}: a result of {left:,} × {right:,} values needs {needed / 2**30:,.1f} GiB, and "
            f"half of the free memory is {allowed / 2**30:,.1f} GiB; {advice}"
        )


def reason_for(found: MomentRun, network: NetworkLoss, chains: StartedChains) -> str:
    """Say why a run cannot be trusted, after checking the model where its chains went."""
    if not found.verdict.converged:
        return explain(found.verdict)
    sampler = chains.sampler
    try:
        verdict = check_at(network, sampler.state.position, sampler.posterior.localization)
    except OutOfTimeError:
        return explain(LlcVerdict(LlcOutcome.OUT_OF_TIME_BEFORE_CHECKS))
    return "" if verdict.converged else explain_distant_fault(verdict)


def with_bias(measured: Measured[Floats], relative_bias: float) -> Measured[Floats]:
    return Measured(measured.value, np.hypot(measured.se, relative_bias * measured.value))


def unknown(left: int, right: int) -> Measured[Floats]:
    return Measured(np.full((left, right), math.nan), np.full((left, right), math.nan))


def variable(
    dims: tuple[str, ...], values: Floats, left: Bools, right: Bools, long_name: str
) -> "xr.Variable":
    """Spread a matrix over all the entries on both sides, with NaN for those that do not count."""
    import xarray as xr

    spread = np.full((left.size, right.size), math.nan)
    spread[np.ix_(left.ravel(), right.ravel())] = values
    return xr.Variable(dims, spread.reshape(*left.shape, *right.shape), _described(long_name))


def _described(long_name: str) -> dict[str, str]:
    # Without `nan_means`, a study would take padding for a failure.
    return {"long_name": long_name, "nan_means": "the entry does not count"}


def labels_of(entries: Entries, row: str, position: str, token: str) -> "xr.Dataset":
    """Return the entries' coordinates, in the order of their axes, and their tokens."""
    import xarray as xr

    labels = xr.Dataset(coords={row: np.arange(len(entries.counted))})
    if entries.by_token:
        labels.coords[position] = entries.first_position + np.arange(entries.counted.shape[1])
    if entries.tokens is not None:
        labels[token] = (
            (row, position),
            entries.tokens,
            _described("id of the predicted token"),
        )
    return labels


def concluded(
    result: "xr.Dataset",
    measured: Measured[Floats],
    reason: str,
    function: str,
    *,
    nbeta: float | None,
    localization: float | None,
    steps: int,
) -> "xr.Dataset":
    """Add the verdict and the settings, and log the reason why the result has not converged."""
    share = noise_share(measured) if measured.value.size else math.nan
    if share > MOMENTS.max_noise_share:
        verdict = LlcVerdict(LlcOutcome.MOSTLY_NOISE, {"share": share})
        reason = f"{share:.0%} of the result is noise, and {reason}" if reason else explain(verdict)
    if reason:
        logging.getLogger("learnbounds").warning("%s: not converged: %s", function, reason)
    return result.assign(
        converged=((), not reason, {"long_name": "whether the result can be trusted"}),
        noise_share=((), share, {"long_name": "norm of the errors over that of the values"}),
        nbeta=((), float(nbeta or math.nan), {"long_name": "inverse temperature nβ"}),
        localization=((), localization or math.nan, {"long_name": "localization γ"}),
    ).assign_attrs(reason=reason, steps=steps)
