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

# Up to this width, twice any coefficient is a whole number that float64 holds exactly.
MAX_WIDTH = 10**7
# A singular value counts as zero below this many machine epsilons, times the widest layer.
ROUNDING_EPSILONS = 32


class LearningCoefficient(NamedTuple):
    """The learning coefficient λ of a model at a truth, and its multiplicity m.

    With n samples, the expected generalization error of Bayesian learning is about λ/n, and the
    free energy Fₙ − nSₙ is about λ·log n − (m−1)·log log n. A regular model has m = 1, and its λ is
    half its number of parameters.

    Attributes
    ----------
    rlct
        λ, which is also called the real log canonical threshold.
    multiplicity
        m, a whole number from 1.
    """

    rlct: float
    multiplicity: int


def reduced_rank_rlct(
    input_dim: int, hidden_dim: int, output_dim: int, true_rank: int
) -> LearningCoefficient:
    """The learning coefficient λ_R(N, H, M, r) of reduced rank regression.

    The model is y = ABx, with N inputs, H hidden units and M outputs, and the true map has rank r.
    The formula is that of Aoyagi and Watanabe (2005).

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

    A partial concept bottleneck model (PCBM) predicts outputs y = A₁B₁x + A₂B₂x and concepts
    c = B₂x. Only the concepts among its hidden units have labels. λ_R is `reduced_rank_rlct`.

    Parameters
    ----------
    input_dim, output_dim
        N and M, the numbers of inputs and of real outputs.
    tacit_dim, concept_dim
        H₁ and H₂, the numbers of unlabelled and of labelled hidden units.
    true_rank
        r, the rank of the true A₁⁰B₁⁰.
    output_classes
        The number of classes of a categorical output, or 0 for none. Mᶜ classes add Mᶜ − 1 to M.
    concept_rank, residual_rank
        k, the rank of B₂⁰, and r″, the rank of A₁⁰B₁⁰ off the row space of B₂⁰. Each defaults to
        its largest possible value, which a generic truth has.

    Examples
    --------
    >>> pcbm_rlct(input_dim=5, output_dim=4, tacit_dim=3, concept_dim=2, true_rank=1)
    LearningCoefficient(rlct=14.0, multiplicity=2)
    """
    shape = _checked_shape(input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes)
    k = min(shape.concepts, shape.inputs)
    if concept_rank is not None:
        k = whole("concept_rank", concept_rank, 0, k)
    residual = min(shape.rank, shape.inputs - k)
    if residual_rank is not None:
        residual = whole("residual_rank", residual_rank, max(0, shape.rank - k), residual)
    value, multiplicity = rlct.pcbm_exact(
        shape.inputs, shape.outputs, shape.tacit, shape.concepts, k, residual
    )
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
    """The PCBM paper's bound (Theorem 4.1, Corollary 5.2): λ_R(N, H₁, M, r) + H₂(M+N)/2.

    The arguments are those of `pcbm_rlct`, which gives the exact value.
    """
    shape = _checked_shape(input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes)
    return float(rlct.pcbm_upper(*shape))


def cbm_rlct(
    input_dim: int,
    output_dim: int,
    concept_dim: int,
    *,
    output_classes: int = 0,
    concept_rank: int | None = None,
) -> LearningCoefficient:
    """The exact coefficient of a full CBM: (HN + Mk)/2.

    A full concept bottleneck model (CBM) has labels for all its H = `concept_dim` hidden units.
    k is `concept_rank`, the rank of the true B⁰, which is min(H, N) by default. The other arguments
    are those of `pcbm_rlct`.
    """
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
    outputs, hidden = a.shape
    inputs = b.shape[1]
    tacit = hidden - concepts
    a1 = _unit_norm(a[:, :tacit])
    b1 = _unit_norm(b[:tacit])
    b2 = _unit_norm(b[tacit:])
    rounding = ROUNDING_EPSILONS * max(inputs, outputs, hidden) * np.finfo(np.float64).eps
    k = _rank(b2, rounding)
    # rank [A₁B₁; B₂] = k + r″, with no need for a projection that magnifies rounding error.
    residual = _rank(np.vstack([a1 @ b1, b2]), rounding) - k
    return pcbm_rlct(
        inputs, outputs, tacit, concept_dim, residual, concept_rank=k, residual_rank=residual
    )


def deep_linear_rlct(widths: Sequence[int], true_rank: int) -> LearningCoefficient:
    """The learning coefficient of a deep linear network (Aoyagi 2024).

    `widths` lists the widths of the layers, from the inputs to the outputs. `true_rank` is the rank
    of the true map from the inputs to the outputs.

    >>> deep_linear_rlct([1, 1, 1, 1], true_rank=0)
    LearningCoefficient(rlct=0.5, multiplicity=3)
    """
    sizes = [_width("widths", width, 1) for width in widths]
    if len(sizes) < 2:
        raise InputError("widths: give at least two, the input's and the output's")
    rank = whole("true_rank", true_rank, 0, min(sizes))
    spare = sorted(size - rank for size in sizes)
    # Only the narrowest layers count. The next one joins them while `steps` times its spare width
    # is at most their total.
    steps = 1
    total = spare[0] + spare[1]
    while steps + 1 < len(spare) and steps * spare[steps + 1] <= total:
        steps += 1
        total += spare[steps]
    remainder = total % steps
    ties = remainder * (steps - remainder)
    pair_products = (total**2 - sum(size**2 for size in spare[: steps + 1])) // 2
    value = Fraction(rank * (sizes[0] + sizes[-1] - rank) + pair_products, 2)
    value += Fraction(ties - (steps - 1) * total**2, 4 * steps)
    return LearningCoefficient(float(value), ties + 1)


def _width(name: str, value: int, low: int = 0) -> int:
    return whole(name, value, low, MAX_WIDTH)


class _PCBMShape(NamedTuple):
    inputs: int
    outputs: int  # With the free directions of a categorical output
    tacit: int
    concepts: int
    rank: int


def _checked_shape(
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    output_classes: int,
) -> _PCBMShape:
    classes = _width("output_classes", output_classes)
    if classes == 1:
        raise InputError("output_classes: one class carries no information; give 0 or at least 2")
    inputs = _width("input_dim", input_dim, 1)
    tacit = _width("tacit_dim", tacit_dim)
    real_outputs = _width("output_dim", output_dim, low=0 if classes else 1)
    outputs = int(rlct.free_outputs(real_outputs, classes))
    rank = whole("true_rank", true_rank, 0, min(inputs, outputs, tacit))
    return _PCBMShape(inputs, outputs, tacit, _width("concept_dim", concept_dim), rank)


def _unit_norm(matrix: Floats) -> Floats:
    if not matrix.any():
        return matrix
    scaled = matrix / np.abs(matrix).max()  # Or the norm could overflow.
    return scaled / np.linalg.norm(scaled, 2)


def _rank(matrix: Floats, tolerance: float) -> int:
    return int(np.linalg.matrix_rank(matrix, tol=tolerance)) if matrix.size else 0
