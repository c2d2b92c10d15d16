"""Learning coefficients of three-layer linear PCBMs, over arrays of shapes.

The symbols are N inputs, M outputs, H₁ tacit units, H₂ concepts, the true rank r of the tacit part
and the true rank k of the concepts. Arguments broadcast and are not checked.
"""

from typing import Any, NamedTuple

import numpy as np

from learnbounds.support.arrays import Floats, Ints

Size = Ints | int


class Coefficients(NamedTuple):
    """The learning coefficient λ and its multiplicity m, for each of an array of models."""

    rlct: Floats
    multiplicity: Ints


def free_outputs(output_dim: Size, output_classes: Size) -> Ints:
    """The M of Corollary 5.2. A softmax over Mᶜ classes adds its Mᶜ − 1 free directions."""
    return output_dim + np.maximum(output_classes - 1, 0)


def reduced_rank(inputs: Size, hidden: Size, outputs: Size, rank: Size) -> Coefficients:
    """λ_R(N, H, M, r) and its multiplicity (Aoyagi and Watanabe 2005).

    2λ is the least of (N+M−r)r + u(N−r) + (M−r−u)(H−r−u) over whole 0 ≤ u ≤ min(M, H) − r, a
    parabola with its vertex at (M+H−N−r)/2. The multiplicity counts the minimisers.
    """
    twice_vertex = outputs + hidden - inputs - rank
    largest = np.minimum(outputs, hidden) - rank
    u = np.clip(twice_vertex // 2, 0, largest)
    twice_rlct = (
        (inputs + outputs - rank) * rank
        + u * (inputs - rank)
        + (outputs - rank - u) * (hidden - rank - u)
    )
    # Two whole numbers tie if the vertex lies halfway between them.
    tied = (twice_vertex % 2 == 1) & (twice_vertex > 0) & (twice_vertex < 2 * largest)
    return Coefficients(twice_rlct / 2, np.where(tied, 2, 1))


def pcbm_exact(
    inputs: Size,
    outputs: Size,
    tacit: Size,
    concepts: Size,
    concept_rank: Size,
    residual_rank: Size,
) -> Coefficients:
    """λ = H₂N/2 + Mk/2 + λ_R(N − k, H₁, M, r″), and its multiplicity.

    r″ is `residual_rank`, the rank of the true tacit map off the row space of the true concepts.
    """
    concept_part = (concepts * inputs + outputs * concept_rank) / 2
    tacit_part = reduced_rank(inputs - concept_rank, tacit, outputs, residual_rank)
    return Coefficients(concept_part + tacit_part.rlct, tacit_part.multiplicity)


def pcbm_generic(
    inputs: Size,
    outputs: Size,
    tacit: Size,
    concepts: Size,
    rank: Size,
    concept_rank: Size | None = None,
) -> Coefficients:
    """`pcbm_exact` for a generic truth: r″ = min(r, N − k), and by default k = min(H₂, N)."""
    if concept_rank is None:
        concept_rank = np.minimum(concepts, inputs)
    residual_rank = np.minimum(rank, inputs - concept_rank)
    return pcbm_exact(inputs, outputs, tacit, concepts, concept_rank, residual_rank)


def cbm_generic(
    inputs: Size, outputs: Size, tacit: Size, concepts: Size, concept_rank: Size | None = None
) -> Floats:
    """λ once the tacit units are labelled too. Their rows add to the rank of B⁰, up to N."""
    if concept_rank is None:
        concept_rank = concepts
    rank = np.minimum(tacit + concept_rank, inputs)
    return pcbm_exact(
        inputs, outputs, tacit=0, concepts=tacit + concepts, concept_rank=rank, residual_rank=0
    ).rlct


def pcbm_upper(inputs: Size, outputs: Size, tacit: Size, concepts: Size, rank: Size) -> Floats:
    """Theorem 4.1: λ ≤ λ_R(N, H₁, M, r) + H₂(M+N)/2."""
    return reduced_rank(inputs, tacit, outputs, rank).rlct + concepts * (outputs + inputs) / 2


def coefficient_variables(
    input_dim: Ints,
    output_dim: Ints,
    tacit_dim: Ints,
    concept_dim: Ints,
    true_rank: Ints,
    concept_rank: Ints | None = None,
) -> dict[str, Any]:
    """The exact value, the bound and the multiplicity, which a sampled λ is compared with."""
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank)
    exact, multiplicity = pcbm_generic(*shape, concept_rank)
    return {"rlct_exact": exact, "rlct_upper": pcbm_upper(*shape), "multiplicity": multiplicity}


def rlct_variables(
    input_dim: Ints,
    output_dim: Ints,
    tacit_dim: Ints,
    concept_dim: Ints,
    true_rank: Ints,
    output_classes: Ints,
    n_samples: Floats,
    concept_rank: Ints | None = None,
) -> dict[str, Any]:
    """Every variable of the `rlct` study."""
    outputs = free_outputs(output_dim, output_classes)
    hidden = tacit_dim + concept_dim
    theory = coefficient_variables(
        input_dim, outputs, tacit_dim, concept_dim, true_rank, concept_rank
    )
    exact = theory["rlct_exact"]
    upper = theory["rlct_upper"]
    tacit_rlct = reduced_rank(input_dim, tacit_dim, outputs, true_rank).rlct
    cbm_exact = cbm_generic(input_dim, outputs, tacit_dim, concept_dim, concept_rank)
    log_n = np.log(n_samples)
    return theory | {
        "rlct_cbm": hidden * (outputs + input_dim) / 2,
        "rlct_cbm_exact": cbm_exact,
        "gain_lower": tacit_dim * (outputs + input_dim) / 2 - tacit_rlct,
        "gain_exact": cbm_exact - exact,
        "generalization_error_upper": upper / n_samples,
        "generalization_error_exact": exact / n_samples,
        "free_energy_upper": upper * log_n,
        "free_energy_exact": exact * log_n,
    }
