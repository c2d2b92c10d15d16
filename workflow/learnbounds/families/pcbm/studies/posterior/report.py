"""The finding of `posterior`, and the claims that its cube tests."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr

from learnbounds.engine.statements.claim import Claim, Measured
from learnbounds.engine.statements.finding import Finding
from learnbounds.families.pcbm.common.checks import prior_factor
from learnbounds.families.pcbm.common.report import (
    FINITE_BIAS,
    FINITE_SAMPLE_SHARE,
    UNIT,
    agreement,
    all_datasets,
    floored_error,
    is_usable,
    meanings,
    multiplicity_bias,
)

# At a finite n, an estimate may lie further below λ by this number divided by √n.
FINITE_SAMPLE_SHORTFALL = 4


def findings(cube: xr.Dataset) -> Finding:
    """How close the estimate from WAIC comes to the exact λ, at the largest n."""
    last = cube.isel(n_samples=-1)
    subject = f"the coefficient from posteriors of {last.n_samples.item():,.12g} samples"
    method = "Each cell draws data sets and samples their posteriors, and the estimate is WAIC's."
    symbols = meanings(cube, "m", "n", "G_n", "F_n", "S_n", r"\text{WAIC}")
    return agreement(last, "rlct_waic", subject, "n", [method], symbols)


def _generalization(cube: xr.Dataset) -> Measured:
    n = cube.n_samples
    error = floored_error(cube, n * cube.generalization_error_se, cube.rlct_exact)
    return _with_allowances(cube, (n * cube.generalization_error).where(is_usable(cube)), error, n)


def _waic(cube: xr.Dataset) -> Measured:
    value = cube.rlct_waic.where(is_usable(cube))
    return _with_allowances(cube, value, cube.rlct_waic_se, cube.n_samples)


def _free_energy_slope(cube: xr.Dataset) -> Measured:
    """The slope in log n from each model's first usable n to its last.

    The unknown constant of eq. 36 drops out of it.
    """
    sizes = cube.n_samples.where(is_usable(cube))
    first = sizes.fillna(np.inf).min("n_samples")
    last = sizes.fillna(0).max("n_samples")
    distance = np.log((last / first).where(last > first))
    sign = xr.where(sizes == last, 1.0, 0.0) - xr.where(sizes == first, 1.0, 0.0)
    rise = (sign * cube.free_energy).sum("n_samples")
    errors = floored_error(cube, cube.free_energy_se, cube.rlct_exact)
    variance = ((sign * errors) ** 2).sum("n_samples")
    return _with_allowances(cube, rise / distance, variance**0.5 / distance, first)


def _with_allowances(cube: xr.Dataset, value: Any, error: Any, n: xr.DataArray) -> Measured:
    """An estimate of λ from data sets of size n, with the biases that the claims allow it."""
    effective_n = n * prior_factor(cube)
    bias = FINITE_BIAS + FINITE_SAMPLE_SHARE * cube.rlct_exact
    shortfall = FINITE_SAMPLE_SHORTFALL / effective_n**0.5
    shortfall = shortfall + multiplicity_bias(cube, np.log(effective_n))
    return Measured(value, error, bias, shortfall, degrees=all_datasets(cube) - 1.0)


def _claim_of_equality(
    name: str, quantity: str, measure: Callable[[xr.Dataset], Measured], along: str | None = None
) -> Claim:
    return Claim(
        f"Exact coefficient ({name})",
        "learnbounds",
        f"At large n, {quantity} is within sampling error and finite-n bias of rlct_exact",
        UNIT,
        lambda cube: measure(cube).agrees_with(cube.rlct_exact),
        along=along,
    )


CLAIMS = (
    Claim(
        "Theorem 4.2 (sampled)",
        "PCBM",
        "At large n, n times generalization_error is at most rlct_upper",
        UNIT,
        lambda cube: _generalization(cube).at_most(cube.rlct_upper),
    ),
    Claim(
        "Eq. 36 (sampled)",
        "PCBM",
        "At large n, the slope of free_energy in log n is at most rlct_upper",
        UNIT,
        lambda cube: _free_energy_slope(cube).at_most(cube.rlct_upper),
        along="n_samples",
    ),
    _claim_of_equality("generalization error", "n times generalization_error", _generalization),
    _claim_of_equality("WAIC", "rlct_waic", _waic),
    _claim_of_equality(
        "free energy", "the slope of free_energy in log n", _free_energy_slope, "n_samples"
    ),
)
