"""Learning coefficients over arrays of shapes. Arguments broadcast and are not checked."""

from typing import Any

import numpy as np

from learnbounds.support.arrays import Floats, Ints

Size = Ints | int


def free_outputs(output_dim: Size, output_classes: Size) -> Ints:
    """M of Corollary 5.2: a softmax over Mᶜ classes has Mᶜ − 1 free directions."""
    return output_dim + np.maximum(output_classes - 1, 0)


def reduced_rank(inputs: Size, hidden: Size, outputs: Size, rank: Size) -> tuple[Floats, Ints]:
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
    tied = (twice_vertex % 2 == 1) & (twice_vertex > 0) & (twice_vertex < 2 * largest)
    return twice_rlct / 2, 1 + tied.astype(np.int64)


def pcbm_exact(
    inputs: Size,
    outputs: Size,
    tacit: Size,
    concepts: Size,
    concept_rank: Size,
    residual_rank: Size,
) -> tuple[Floats, Ints]:
    """λ = H₂N/2 + Mk/2 + λ_R(N − k, H₁, M, r″), and its multiplicity."""
    rlct, multiplicity = reduced_rank(inputs - concept_rank, tacit, outputs, residual_rank)
    return (concepts * inputs + outputs * concept_rank) / 2 + rlct, multiplicity


def pcbm_generic(
    inputs: Size,
    outputs: Size,
    tacit: Size,
    concepts: Size,
    rank: Size,
    concept_rank: Size | None = None,
) -> tuple[Floats, Ints]:
    """`pcbm_exact` for a generic truth: r″ = min(r, N − k), and by default k = min(H₂, N)."""
    if concept_rank is None:
        concept_rank = np.minimum(concepts, inputs)
    residual_rank = np.minimum(rank, inputs - concept_rank)
    return pcbm_exact(inputs, outputs, tacit, concepts, concept_rank, residual_rank)


def cbm_generic(
    inputs: Size, outputs: Size, tacit: Size, concepts: Size, concept_rank: Size | None = None
) -> Floats:
    """λ once the tacit units are labelled too. Their rows add to the rank of B⁰, up to N."""
    rank = np.minimum(tacit + (concepts if concept_rank is None else concept_rank), inputs)
    return pcbm_exact(inputs, outputs, 0, tacit + concepts, rank, 0)[0]


def pcbm_upper(inputs: Size, outputs: Size, tacit: Size, concepts: Size, rank: Size) -> Floats:
    """Theorem 4.1: λ ≤ λ_R(N, H₁, M, r) + H₂(M+N)/2."""
    return reduced_rank(inputs, tacit, outputs, rank)[0] + concepts * (outputs + inputs) / 2


def coefficient_variables(
    input_dim: Ints,
    output_dim: Ints,
    tacit_dim: Ints,
    concept_dim: Ints,
    true_rank: Ints,
    concept_rank: Ints | None = None,
) -> dict[str, Any]:
    """The theory that a sampled coefficient is compared with."""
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
    exact, upper = theory["rlct_exact"], theory["rlct_upper"]
    tacit_rlct = reduced_rank(input_dim, tacit_dim, outputs, true_rank)[0]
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
