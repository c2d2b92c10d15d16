"""The `rlct` study: learning coefficients of partial concept bottleneck models."""

from dataclasses import replace
from typing import Annotated, Any

from learnbounds.engine.declaration.variables import Variable
from learnbounds.engine.decorator import study
from learnbounds.families.pcbm.common import keys
from learnbounds.families.pcbm.theory.rlct import free_outputs, rlct_variables
from learnbounds.support.arrays import Floats, Ints

# The axes that each variable depends on.
_MODEL = (*keys.MODEL, "output_classes")
_CBM = tuple(axis for axis in _MODEL if axis != "true_rank")
_WIDTHS = tuple(axis for axis in _CBM if axis != "concept_rank")
_TACIT_PART = tuple(axis for axis in _MODEL if axis not in ("concept_dim", "concept_rank"))
# The paper extends only its bound on λ to classes. Its other statements are for real outputs.
_OR_CLASSES = ", with Corollary 5.2's M if there are output classes"


def _with_classes(variable: Variable) -> Variable:
    """A variable that the studies share, with the axis `output_classes` added."""
    if variable.name == "rlct_upper":
        source = "PCBM Theorem 4.1, or Corollary 5.2 if there are output classes"
        variable = replace(variable, equation=source)
    return replace(variable, dims=_MODEL)


_VARIABLES = (
    *(_with_classes(variable) for variable in keys.COEFFICIENTS),
    Variable(
        "rlct_cbm",
        "learning coefficient of the full CBM, as printed",
        f"PCBM eq. 42{_OR_CLASSES}",
        dims=_WIDTHS,
    ),
    Variable(
        "rlct_cbm_exact",
        "exact learning coefficient of the full CBM",
        "learnbounds: (H N + M min(H1 + k, N))/2, k = concept_rank or else min(H2, N)",
        dims=_CBM,
    ),
    Variable(
        "gain_lower",
        "claimed least gain of PCBM over CBM in n times generalization error",
        f"PCBM Corollary 5.1{_OR_CLASSES}",
        dims=_TACIT_PART,
    ),
    Variable(
        "gain_exact",
        "exact gain of PCBM over CBM in n times generalization error",
        "learnbounds: rlct_cbm_exact - rlct_exact",
        dims=_MODEL,
    ),
    Variable(
        "generalization_error_upper",
        "upper bound on the expected generalization error, leading term",
        f"PCBM eq. 34{_OR_CLASSES}",
    ),
    Variable(
        "generalization_error_exact",
        "expected generalization error, leading term",
        "learnbounds: rlct_exact/n, by PCBM eq. 23",
    ),
    Variable(
        "free_energy_upper", "upper bound on F_n - n S_n, leading term", f"PCBM eq. 36{_OR_CLASSES}"
    ),
    Variable(
        "free_energy_exact",
        "F_n - n S_n, leading term",
        "learnbounds: rlct_exact log n, by PCBM eq. 22",
    ),
)
_RANK_FITS_OUTPUTS: keys.Conditions = {
    "true_rank ≤ output_dim + max(output_classes − 1, 0)": (
        lambda true_rank, output_dim, output_classes: (
            true_rank <= free_outputs(output_dim, output_classes)
        )
    )
}


@study(
    vectorised=True,
    rule="rlct_bounds",
    where=keys.RANKS_FIT | keys.HAS_OUTPUTS | _RANK_FITS_OUTPUTS,
    limits=keys.refuse_one_class,
    variables=_VARIABLES,
    headline=("rlct_exact", "rlct_upper", "gain_exact"),
    references=keys.REFERENCES,
)
def rlct(
    *,
    input_dim: Annotated[Ints, keys.INPUT_DIM],
    output_dim: Annotated[Ints, keys.OUTPUT_DIM],
    tacit_dim: Annotated[Ints, keys.TACIT_DIM],
    concept_dim: Annotated[Ints, keys.CONCEPT_DIM],
    true_rank: Annotated[Ints, keys.TRUE_RANK],
    concept_rank: Annotated[Ints | None, keys.CONCEPT_RANK] = None,
    output_classes: Annotated[Ints, keys.OUTPUT_CLASSES.by_default(0)],
    n_samples: Annotated[Floats, keys.N_SAMPLES],
) -> dict[str, Any]:
    """Learning coefficients of partial concept bottleneck models.

    A linear partial concept bottleneck model (PCBM) has N inputs, M outputs, H₁ tacit hidden units
    and H₂ concepts, which are the hidden units that have labels. With n samples, its Bayesian
    generalization error is about λ/n. The cube holds the PCBM paper's bounds on λ, and its exact
    value for a generic truth, λ = H₂N/2 + Mk/2 + λ_R(N − k, H₁, M, min(r, N − k)).

    Here λ_R is `reduced_rank_rlct`. The concepts' rank k is min(H₂, N) unless you give it. A
    categorical output with Mᶜ classes adds Mᶜ − 1 to M.

    Examples
    --------
    >>> from learnbounds import rlct_bounds
    >>> cube = rlct_bounds(input_dim=5, output_dim=4, tacit_dim=3, concept_dim=2, true_rank=1)
    >>> cube.rlct_exact.item(), cube.rlct_upper.item()
    (14.0, 16.0)
    """
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank)
    return rlct_variables(*shape, output_classes, n_samples, concept_rank)
