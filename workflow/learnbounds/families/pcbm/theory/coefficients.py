"""The learning coefficient (RLCT) of one model, with its arguments checked."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from learnbounds.families.pcbm.theory import rlct
from learnbounds.support.arguments import true_weights, whole
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError

# Twice any coefficient is then a whole number that float64 holds exactly.
MAX_WIDTH = 10**7


class LearningCoefficient(NamedTuple):
    """λ and m in E[Gₙ] ≈ λ/n and Fₙ − nSₙ ≈ λ·log n − (m−1)·log log n."""

    rlct: float
    multiplicity: int


def reduced_rank_rlct(
    input_dim: int, hidden_dim: int, output_dim: int, true_rank: int
) -> LearningCoefficient:
    """λ_R(N, H, M, r) of reduced rank regression (Aoyagi and Watanabe 2005).

    >>> reduced_rank_rlct(5, 3, 4, 1)
    LearningCoefficient(rlct=7.0, multiplicity=2)
    """
    return pcbm_rlct(input_dim, output_dim, _width("hidden_dim", hidden_dim), 0, true_rank)


def pcbm_rlct(
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    *,
    output_classes: int = 0,
    concept_rank: int | None = None,
    residual_rank: int | None = None,
) -> LearningCoefficient:
    """The exact coefficient of a PCBM: H₂N/2 + Mk/2 + λ_R(N − k, H₁, M, r″).

    `concept_rank` is k = rank B₂⁰. `residual_rank` is r″, the rank of A₁⁰B₁⁰ off the row space
    of B₂⁰. Each defaults to its largest possible value, which a generic truth has.

    >>> pcbm_rlct(input_dim=5, output_dim=4, tacit_dim=3, concept_dim=2, true_rank=1)
    LearningCoefficient(rlct=14.0, multiplicity=2)
    """
    inputs, outputs, tacit, concepts, rank = _shape(
        input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes
    )
    k = min(concepts, inputs)
    if concept_rank is not None:
        k = whole("concept_rank", concept_rank, 0, k)
    residual = min(rank, inputs - k)
    if residual_rank is not None:
        residual = whole("residual_rank", residual_rank, max(0, rank - k), residual)
    value, multiplicity = rlct.pcbm_exact(inputs, outputs, tacit, concepts, k, residual)
    return LearningCoefficient(float(value), int(multiplicity))


def pcbm_rlct_upper(
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    *,
    output_classes: int = 0,
) -> float:
    """The PCBM paper's bound (Theorem 4.1, Corollary 5.2): λ_R(N, H₁, M, r) + H₂(M+N)/2."""
    shape = _shape(input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes)
    return float(rlct.pcbm_upper(*shape))


def cbm_rlct(
    input_dim: int,
    output_dim: int,
    concept_dim: int,
    *,
    output_classes: int = 0,
    concept_rank: int | None = None,
) -> LearningCoefficient:
    """The exact coefficient of a full CBM: (HN + M·rank B⁰)/2, with rank min(H, N) by default."""
    return pcbm_rlct(
        input_dim,
        output_dim,
        tacit_dim=0,
        concept_dim=concept_dim,
        true_rank=0,
        output_classes=output_classes,
        concept_rank=concept_rank,
    )


def pcbm_rlct_from_weights(a: ArrayLike, b: ArrayLike, concept_dim: int) -> LearningCoefficient:
    """The exact coefficient at the truth A⁰ = `a` (M×H) and B⁰ = `b` (H×N).

    The last `concept_dim` hidden units are the concepts, as in the paper. A singular value
    counts as zero when it is within rounding error of the factors that it comes from.
    """
    a, b, concepts = true_weights(a, b, concept_dim)
    (outputs, hidden), inputs = a.shape, b.shape[1]
    tacit = hidden - concepts
    a1, b1, b2 = _unit_norm(a[:, :tacit]), _unit_norm(b[:tacit]), _unit_norm(b[tacit:])
    rounding = 32 * max(inputs, outputs, hidden) * np.finfo(np.float64).eps
    k = _rank(b2, rounding)
    # rank [A₁B₁; B₂] = k + r″, with no need for a projection that magnifies rounding error.
    residual = _rank(np.vstack([a1 @ b1, b2]), rounding) - k
    return pcbm_rlct(
        inputs, outputs, tacit, concept_dim, residual, concept_rank=k, residual_rank=residual
    )


def deep_linear_rlct(widths: Sequence[int], true_rank: int) -> LearningCoefficient:
    """The coefficient of a deep linear network (Aoyagi 2024); `widths` runs input to output.

    >>> deep_linear_rlct([1, 1, 1, 1], true_rank=0)
    LearningCoefficient(rlct=0.5, multiplicity=3)
    """
    sizes = [_width("widths", width, 1) for width in widths]
    if len(sizes) < 2:
        raise InputError("widths: give at least two, the input's and the output's")
    rank = whole("true_rank", true_rank, 0, min(sizes))
    spare = sorted(size - rank for size in sizes)
    count, total = 1, spare[0] + spare[1]
    while count + 1 < len(spare) and count * spare[count + 1] <= total:
        count += 1
        total += spare[count]
    remainder = total % count
    ties = remainder * (count - remainder)
    pair_products = (total**2 - sum(size**2 for size in spare[: count + 1])) // 2
    value = Fraction(rank * (sizes[0] + sizes[-1] - rank) + pair_products, 2)
    value += Fraction(ties - (count - 1) * total**2, 4 * count)
    return LearningCoefficient(float(value), ties + 1)


def _width(name: str, value: int, low: int = 0) -> int:
    return whole(name, value, low, MAX_WIDTH)


def _shape(
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    output_classes: int,
) -> tuple[int, int, int, int, int]:
    classes = _width("output_classes", output_classes)
    if classes == 1:
        raise InputError("output_classes: one class carries no information; give 0 or at least 2")
    inputs, tacit = _width("input_dim", input_dim, 1), _width("tacit_dim", tacit_dim)
    outputs = int(rlct.free_outputs(_width("output_dim", output_dim, 0 if classes else 1), classes))
    rank = whole("true_rank", true_rank, 0, min(inputs, outputs, tacit))
    return inputs, outputs, tacit, _width("concept_dim", concept_dim), rank


def _unit_norm(matrix: Floats) -> Floats:
    if not matrix.any():
        return matrix
    scaled = matrix / np.abs(matrix).max()
    return scaled / np.linalg.norm(scaled, 2)


def _rank(matrix: Floats, tolerance: float) -> int:
    return int(np.linalg.matrix_rank(matrix, tol=tolerance)) if matrix.size else 0
