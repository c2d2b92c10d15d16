"""What the studies that draw a PCBM's weights or data share: keys, variables and limits."""

import math
from dataclasses import replace
from typing import Annotated

import numpy as np

from learnbounds.engine.axes.keys import Cells, Setting
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.study_function import StudyFunction
from learnbounds.families.pcbm.common import keys
from learnbounds.families.pcbm.theory.rlct import coefficient_variables

MAX_WIDTH = 1000
# The largest condition number of a precision matrix. At this, rounding moves its smallest
# eigenvalue by about 1%.
MAX_CONDITION = 1e14

InputDim = Annotated[int, replace(keys.INPUT_DIM, high=MAX_WIDTH)]
OutputDim = Annotated[int, replace(keys.OUTPUT_DIM, low=1, high=MAX_WIDTH)]
TacitDim = Annotated[int, replace(keys.TACIT_DIM, high=MAX_WIDTH)]
ConceptDim = Annotated[int, replace(keys.CONCEPT_DIM, high=MAX_WIDTH)]
TrueRank = Annotated[int, replace(keys.TRUE_RANK, high=MAX_WIDTH)]
ConceptRank = Annotated[int | None, replace(keys.CONCEPT_RANK, high=MAX_WIDTH)]
PriorSd = Annotated[float, Setting("standard deviation of every weight's normal prior", 0.01, 100)]
SWEEPS_MEANING = "Gibbs sweeps that are kept from each chain"

# The variables of the studies that sample exp(−tK/2)·prior with Gibbs sweeps.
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
    """Add the exact λ, its multiplicity and the paper's bound to a study's cube."""
    study.closed_form(*keys.COEFFICIENTS, dims=keys.MODEL)(coefficient_variables)


def widest_layer(values: Cells) -> int:
    """The largest of N, M and H over a sweep."""

    def largest(axis: str) -> int:
        return int(np.max(values[axis]))

    hidden = largest("tacit_dim") + largest("concept_dim")
    return max(largest("input_dim"), largest("output_dim"), hidden)


def check_precision(key: str, values: Cells, truth_norm: float = 1) -> None:
    """Refuse a t or n, given by `key`, so large that the prior is lost in rounding beside it."""
    largest = np.max(values[key])
    prior_sd = values["prior_sd"]
    width = widest_layer(values)
    limit = MAX_CONDITION / (width * (prior_sd * max(prior_sd, truth_norm, 1)) ** 2)
    if largest > limit:
        power_of_ten = 10.0 ** math.floor(math.log10(limit))
        round_limit = limit // power_of_ten * power_of_ten
        raise ValueError(
            f"{key} {largest:g} is past what float64 can sample with prior_sd {prior_sd:g} and a "
            f"layer of width {width}; lower {key} to {round_limit:g} or less, or lower prior_sd"
        )
