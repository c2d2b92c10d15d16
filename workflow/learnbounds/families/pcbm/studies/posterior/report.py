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
    floored,
    is_usable,
    meanings,
    multiplicity_bias,
)


def findings(cube: xr.Dataset) -> Finding:
    last = cube.isel(n_samples=-1)
    subject = f"the coefficient from posteriors of {last.n_samples.item():,.12g} samples"
    method = "Each cell draws data sets and samples their posteriors, and the estimate is WAIC's."
    symbols = meanings(cube, "m", "n", "G_n", "F_n", "S_n", r"\text{WAIC}")
    return agreement(last, "rlct_waic", subject, "n", [method], symbols)


# An estimate may lie this over √n further below λ.
FINITE_SAMPLE_SHORTFALL = 4


def _generalization(cube: xr.Dataset) -> Measured:
    n = cube.n_samples
    error = floored(cube, n * cube.generalization_error_se, cube.rlct_exact)
    return _over_data_sets(cube, (n * cube.generalization_error).where(is_usable(cube)), error, n)


def _waic(cube: xr.Dataset) -> Measured:
    value = cube.rlct_waic.where(is_usable(cube))
    return _over_data_sets(cube, value, cube.rlct_waic_se, cube.n_samples)


def _free_energy_slope(cube: xr.Dataset) -> Measured:
    """From each model's first usable n to its last. Eq. 36's unknown constant drops out."""
    sizes = cube.n_samples.where(is_usable(cube))
    first, last = sizes.fillna(np.inf).min("n_samples"), sizes.fillna(0).max("n_samples")
    distance = np.log((last / first).where(last > first))
    sign = 1.0 * (sizes == last) - 1.0 * (sizes == first)
    rise = (sign * cube.free_energy).sum("n_samples")
    variance = ((sign * floored(cube, cube.free_energy_se, cube.rlct_exact)) ** 2).sum("n_samples")
    return _over_data_sets(cube, rise / distance, variance**0.5 / distance, first)


def _over_data_sets(cube: xr.Dataset, value: Any, error: Any, n: xr.DataArray) -> Measured:
    strength = n * prior_factor(cube)
    bias = FINITE_BIAS + FINITE_SAMPLE_SHARE * cube.rlct_exact
    shortfall = FINITE_SAMPLE_SHORTFALL / strength**0.5
    shortfall = shortfall + multiplicity_bias(cube, np.log(strength))
    return Measured(value, error, bias, shortfall, cube.datasets * cube.replicates - 1.0)


def _exact(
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
    _exact("generalization error", "n times generalization_error", _generalization),
    _exact("WAIC", "rlct_waic", _waic),
    _exact("free energy", "the slope of free_energy in log n", _free_energy_slope, "n_samples"),
)
