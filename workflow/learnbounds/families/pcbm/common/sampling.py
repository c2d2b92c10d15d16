"""What the studies that draw a PCBM's weights or data share: keys, limits and a sweep's cost."""

import math
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.study_function import StudyFunction
from learnbounds.families.pcbm.common import keys
from learnbounds.families.pcbm.theory.rlct import coefficient_variables

MAX_WIDTH = 1000
# The sampler runs this many chains at once. It is samplers.lanes.LANES, which needs Numba.
BATCH = 8
# Of the precision matrices. At this, rounding moves their smallest eigenvalue by about 1%.
MAX_CONDITION = 1e14

InputDim = Annotated[int, replace(keys.INPUT_DIM, high=MAX_WIDTH)]
OutputDim = Annotated[int, replace(keys.OUTPUT_DIM, low=1, high=MAX_WIDTH)]
TacitDim = Annotated[int, replace(keys.TACIT_DIM, high=MAX_WIDTH)]
ConceptDim = Annotated[int, replace(keys.CONCEPT_DIM, high=MAX_WIDTH)]
TrueRank = Annotated[int, replace(keys.TRUE_RANK, high=MAX_WIDTH)]
ConceptRank = Annotated[int | None, replace(keys.CONCEPT_RANK, high=MAX_WIDTH)]
PriorSd = Annotated[float, Setting("standard deviation of every weight's normal prior", 0.01, 100)]
SWEEPS = "Gibbs sweeps that are kept from each chain"

TEMPERED_VARIABLES = (
    Estimate(
        "rlct_estimate",
        "sampled learning coefficient",
        "t E[K]/2 under exp(-t K/2) times the prior, with K as in PCBM eq. 30",
    ),
    Variable(
        "ess", "effective draws of K, over all chains", "Geyer's monotone sequence", pooling="sum"
    ),
    Variable("rhat", "potential scale reduction of K", "Gelman-Rubin, split chains", pooling="max"),
    Variable(
        "rhat_rank",
        "rank-normalised, folded rhat of K",
        "Vehtari et al. 2021, by arviz-stats",
        pooling="max",
    ),
)


def add_coefficients(study: StudyFunction) -> None:
    """Set the formulas beside a study's measurements."""
    study.closed_form(*keys.COEFFICIENTS, dims=keys.MODEL)(coefficient_variables)


def widest_layer(values: Cells) -> int:
    inputs, outputs, tacit, concepts = (int(np.max(values[axis])) for axis in keys.SHAPE[:4])
    return max(inputs, outputs, tacit + concepts)


def check_precision(key: str, values: Cells, truth_norm: float = 1) -> None:
    """Refuse a t or n so large that the prior is lost in rounding beside the likelihood."""
    strength, prior_sd, width = np.max(values[key]), values["prior_sd"], widest_layer(values)
    limit = MAX_CONDITION / (width * (prior_sd * max(prior_sd, truth_norm, 1)) ** 2)
    if strength > limit:
        unit = 10.0 ** math.floor(math.log10(limit))
        raise ValueError(
            f"{key} {strength:g} is past what float64 can sample with prior_sd {prior_sd:g} and a "
            f"layer of width {width}; lower {key} to {limit // unit * unit:g} or less, or "
            "lower prior_sd"
        )


def layer_widths(cells: Cells) -> tuple[Any, Any, Any]:
    """N, H and M."""
    hidden = cells["tacit_dim"] + cells["concept_dim"]
    return cells["input_dim"] * 1.0, hidden * 1.0, cells["output_dim"] * 1.0


def truth_seconds(cells: Cells) -> Any:
    """Making N directions orthonormal, without BLAS."""
    inputs = layer_widths(cells)[0]
    return 3e-4 + 2.5e-5 * inputs + 6e-10 * inputs**3


def batch_sweep_seconds(cells: Cells, basis_period: int, factorisations: Any) -> Any:
    """One sweep of `BATCH` chains, with this many Cholesky factorisations for the columns of B."""
    inputs, hidden, outputs = layer_widths(cells)
    weights = hidden * (inputs + outputs)
    normals = weights + (hidden + 8) * hidden / basis_period
    products = (
        weights * hidden * (1.5 + 3 / basis_period)
        + 3 * hidden * inputs * outputs
        + (1 + factorisations) * (hidden**3 / 6 + 12 * hidden)
    )
    # Wide layers no longer fit in the processor's caches.
    per_product = 0.4e-9 * (1 + np.minimum(np.maximum(hidden, weights**0.5) / 100, 3))
    overhead = 3e-7 + 4e-8 * factorisations + 1e-9 * inputs * outputs
    return overhead + 38e-9 * normals + per_product * products


def batch_megabytes(cells: Cells) -> Any:
    """The weights, targets and working matrices of `BATCH` chains."""
    inputs, hidden, outputs = layer_widths(cells)
    entries = hidden * (2 * hidden + 5 * inputs + 3 * outputs) + 3 * inputs * outputs
    return 8e-6 * BATCH * entries
