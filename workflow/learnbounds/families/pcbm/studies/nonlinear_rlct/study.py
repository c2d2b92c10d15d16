"""The `nonlinear_rlct` study: PCBMs with tanh units, a softmax output or Bernoulli concepts."""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np

from learnbounds.engine.axes.keys import Axis, Cells, Setting
from learnbounds.engine.declaration.checks import Check
from learnbounds.engine.declaration.variables import Estimate, Variable
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import keys
from learnbounds.families.pcbm.studies.nonlinear_rlct.effort import (
    jacobian_shape,
    megabytes,
    seconds,
)
from learnbounds.families.pcbm.theory.nonlinear import network_variables
from learnbounds.families.pcbm.theory.rlct import free_outputs
from learnbounds.samplers.general.verdict import Outcome, tolerance

# The size of the largest model that is sampled.
_MAX_WEIGHTS = 200
_MAX_JACOBIAN_ENTRIES = 100_000
# A spare unit at 0 and one that is merged on a true unit differ in λ by ¼ or more, if at all, and
# an estimate can linger anywhere between them. So it has reached the lower only within half that.
_HALF_LEAST_GAP = 1 / 8

_POSSIBLE: keys.Conditions = keys.HAS_OUTPUTS | {
    "true_rank ≤ tacit_dim": keys.RANKS_FIT["true_rank ≤ tacit_dim"],
    "true_rank ≤ input_dim and ≤ output_dim + max(output_classes − 1, 0) if linear": (
        lambda true_rank, input_dim, output_dim, output_classes, activation: (
            (activation == "tanh")
            | (true_rank <= np.minimum(input_dim, free_outputs(output_dim, output_classes)))
        )
    ),
    "binary_concepts ≤ concept_dim": (
        lambda binary_concepts, concept_dim: binary_concepts <= concept_dim
    ),
    "activation linear and output_classes 0 if training is separate, as in eq. 48": (
        lambda training, activation, output_classes: (
            (training == "joint") | ((activation == "linear") & (output_classes == 0))
        )
    ),
}
_DOCS = "learnbounds: see the help of measure_rlct"
_VARIABLES = (
    Estimate(
        "rlct_estimate",
        "sampled learning coefficient",
        "t E[K]/2 under exp(-t K/2) times the prior",
    ),
    Estimate(
        "rlct_cbm_estimate", "sampled learning coefficient of the full CBM", "as rlct_estimate"
    ),
    Estimate(
        "gain_estimate", "sampled gain over the full CBM", "rlct_cbm_estimate - rlct_estimate"
    ),
    Variable("read_from", "the t from which rlct_estimate is averaged", _DOCS, pooling="min"),
    Variable("further_zero", "1 if λ is that of a zero beyond the prior", _DOCS, pooling="max"),
    Variable(
        "failure",
        "0 none, 1 not flat, 2 populations disagree, 3 no zero, 4 float64 ran out",
        _DOCS,
        pooling="max",
    ),
    Variable("converged", "1 if every diagnostic passes, 0 if not", _DOCS, pooling="min"),
)
_FORMULAS = (
    Variable(
        "rlct_exact",
        "exact learning coefficient for a generic truth; NaN for tanh",
        "learnbounds: as in the rlct cube; if separate, lambda_R + (H2 N + M min(H2, N))/2",
    ),
    Variable("multiplicity", "multiplicity of rlct_exact", "learnbounds: that of its lambda_R"),
    Variable(
        "rlct_upper",
        "the paper's upper bound on the learning coefficient; NaN for tanh",
        "PCBM Theorem 4.1 and Corollary 5.2",
    ),
    Variable(
        "gain_lower", "claimed least gain of PCBM over CBM; NaN for tanh", "PCBM Corollary 5.1"
    ),
    Variable(
        "rlct_cbm_exact",
        "exact learning coefficient of the full CBM",
        "learnbounds: (H N + M min(H, N))/2 if linear, H (N + M)/2 for tanh",
    ),
    Variable(
        "rlct_count_upper",
        "upper bound on the learning coefficient, for either activation",
        "learnbounds: ((H2 + r)(N + M) + (H1 - r) min(N, M))/2",
    ),
)


def _check_for(outcome: Outcome, reason: str, remedy: str = "raise effort") -> Check:
    return Check(reason, remedy, lambda cells: cells["failure"] == outcome)


def _may_miss_merged_units(cells: Cells) -> Any:
    """The stored cells whose λ may be too high, because no further zero was sought.

    They have no `further_zero`. One with a single spare unit is sound all the same, if it has
    reached the least λ that such a unit can give.
    """
    spare_units = cells["tacit_dim"] - cells["true_rank"]
    can_merge = (cells["activation"] == "tanh") & (cells["true_rank"] > 0) & (spare_units > 0)
    inputs = cells["input_dim"]
    outputs = free_outputs(cells["output_dim"], cells["output_classes"])
    true_units = cells["concept_dim"] + cells["true_rank"]
    added_at_zero = np.minimum(inputs, outputs) / 2
    added_if_merged = (inputs + outputs - 1) / 4
    least = true_units * (inputs + outputs) / 2 + np.minimum(added_at_zero, added_if_merged)
    allowed = np.minimum(tolerance(least), _HALF_LEAST_GAP)
    is_least = (spare_units == 1) & (cells["rlct_estimate"] < least + allowed)
    return np.isnan(cells["further_zero"]) & can_merge & ~is_least


# Shards record this reason word for word, so it must not change.
_UNSEARCHED = (
    "stored without a search for spare units that merge with true ones, so λ may read 10% high"
)
_CHECKS = (
    # Only a stored cube file can have such cells, since a run computes them again.
    Check(_UNSEARCHED, "`learnbounds run` computes it again", _may_miss_merged_units),
    _check_for(Outcome.NOT_FLAT, "the curve has not flattened"),
    _check_for(Outcome.DISAGREEMENT, "the populations disagree"),
    _check_for(Outcome.NO_ZERO, "no population found the truth"),
    _check_for(
        Outcome.ROUNDING,
        "float64 ran out before the curve flattened",
        "raise input_factor or effort",
    ),
)


def _limits(values: Cells) -> None:
    keys.refuse_one_class(values)
    largest = {key: max(np.atleast_1d(value)) for key, value in values.items()}
    weights, residuals = map(int, jacobian_shape(largest))
    if weights > _MAX_WEIGHTS or weights * residuals > _MAX_JACOBIAN_ENTRIES:
        raise ValueError(
            f"a model with {weights:,} weights and {residuals:,} residuals is too large to "
            f"sample; the limits are {_MAX_WEIGHTS} weights and {_MAX_JACOBIAN_ENTRIES:,} for "
            "their product, so give smaller layers"
        )


@study(
    revision=1,
    withdrawn={_UNSEARCHED: _may_miss_merged_units},
    chaotic=True,
    where=_POSSIBLE,
    limits=_limits,
    seconds=seconds,
    megabytes=megabytes,
    variables=_VARIABLES,
    checks=_CHECKS,
    headline=("rlct_estimate", "gain_estimate"),
    references=keys.REFERENCES,
)
def nonlinear_rlct(
    seed: int,
    replicate: int,
    *,
    input_dim: Annotated[int, keys.INPUT_DIM],
    output_dim: Annotated[int, keys.OUTPUT_DIM],
    tacit_dim: Annotated[int, keys.TACIT_DIM],
    concept_dim: Annotated[int, keys.CONCEPT_DIM],
    true_rank: Annotated[int, replace(keys.TRUE_RANK, meaning="number of true tacit units")],
    activation: Annotated[
        Literal["linear", "tanh"], Axis("activation of the hidden units", symbol="φ")
    ] = "tanh",
    output_classes: Annotated[int, keys.OUTPUT_CLASSES] = 0,
    binary_concepts: Annotated[
        int, Axis("number of the concepts that are Bernoulli", 0, 10**6)
    ] = 0,
    training: Annotated[
        Literal["joint", "separate"], Axis("joint for the PCBM, separate for PCBM eq. 48")
    ] = "joint",
    effort: Annotated[float, Setting("work of the first attempt, times the usual", 0.01, 100)] = 1,
    input_factor: Annotated[
        int, Setting("multiplies the fixed inputs, to check that more change nothing", 1, 100)
    ] = 1,
) -> dict[str, Any]:
    """Sampled learning coefficients of non-linear and categorical PCBMs.

    This measures the learning coefficient λ of the model y = A·φ(Bx), c = φ(B₂x), where the
    activation φ is tanh or the identity. It also measures the full CBM, which has labels for all
    the hidden units. The sampler is that of `measure_rlct`, with the same tolerance of 2% + 0.02,
    but it needs no JAX. A model may have 200 weights, and 100,000 for weights times residuals.

    Each class of a softmax output has a free logit of its own, so the −1 of Corollary 5.2 is
    measured and not assumed. A Bernoulli concept has the logit φ(B₂x). Trained separately, as in
    eq. 48, the tacit units and the concepts each fit their own part of the output.

    The truth is generic, and is drawn from the seed and the shape. K is summed over N fixed inputs
    for linear units, and over H(N + 1) + 2 for tanh. The prior is normal, with a standard deviation
    of 1 for linear units and ½ for tanh. Spare tanh units can be most singular at 0 or merged on a
    true tacit unit, so where there are both kinds of unit, zeros further out are sought too.

    For linear units the cube also holds the exact λ and the paper's bounds. For tanh no formula is
    known, so `rlct_exact` is NaN, but `rlct_count_upper` below `rlct_cbm_exact` proves a gain. The
    claims allow each estimate its sampling error and half a tolerance.

    Examples
    --------
    Two spare tanh units, where the full CBM has λ = 2:

    >>> from learnbounds import estimate_nonlinear_rlct
    >>> cube = estimate_nonlinear_rlct(
    ...     input_dim=1, output_dim=1, tacit_dim=2, concept_dim=0, true_rank=0
    ... )
    >>> round(cube.rlct_estimate.item(), 1), cube.rlct_cbm_exact.item()
    (0.7, 2.0)
    """
    from learnbounds.families.pcbm.studies.nonlinear_rlct.residuals import Architecture
    from learnbounds.families.pcbm.studies.nonlinear_rlct.simulate import sample_pcbm_and_cbm

    pcbm = Architecture(
        real_outputs=output_dim,
        classes=output_classes,
        tacit=tacit_dim,
        concepts=concept_dim,
        binary_concepts=binary_concepts,
        tanh=activation == "tanh",
        separate=training == "separate",
    )
    return sample_pcbm_and_cbm(pcbm, input_dim, true_rank, input_factor, effort, seed, replicate)


nonlinear_rlct.closed_form(*_FORMULAS)(network_variables)
