"""The true network of a simulated PCBM."""

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.samplers.blas import portable_product
from learnbounds.support.arrays import Floats


def stream_coordinates(
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    concept_rank: int | None = None,
) -> tuple[int, ...]:
    """The sizes that a model's random streams depend on, in the order that `true_map` takes them.

    The concept rank is left out if it is the largest possible, so that naming it changes no value.
    """
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank)
    if concept_rank is None or concept_rank == min(concept_dim, input_dim):
        return shape
    return (*shape, concept_rank)


def true_map(
    seed: int,
    input_dim: int,
    output_dim: int,
    tacit_dim: int,
    concept_dim: int,
    true_rank: int,
    concept_rank: int | None = None,
) -> Floats:
    """[A⁰B⁰; B₂⁰], the (M + H₂)×N map from an input to the mean of its outputs and concepts.

    B₂⁰ has rank `concept_rank`, by default the largest possible, A₂⁰ has full rank and A₁⁰B₁⁰ has
    rank r, all with unit singular values. As many of the r tacit directions as fit are orthogonal
    to the rows of B₂⁰, which makes the truth generic among those of these ranks. It depends only on
    the seed and these sizes, so every study and every n meets the same truth.
    """
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank, concept_rank)
    rng = random_stream(seed, "truth", *stream_coordinates(*shape))
    directions = orthonormal(input_dim, input_dim, rng)
    if concept_rank is None:
        concept_rank = min(concept_dim, input_dim)
    b2 = portable_product(orthonormal(concept_dim, concept_rank, rng), directions[:concept_rank])
    a2 = orthonormal(output_dim, concept_dim, rng)
    a1 = orthonormal(output_dim, true_rank, rng)
    b1 = directions[input_dim - true_rank :]
    return np.vstack([portable_product(a1, b1) + portable_product(a2, b2), b2])


def orthonormal(rows: int, columns: int, rng: np.random.Generator) -> Floats:
    """A uniformly random matrix whose singular values are all 1."""
    if rows < columns:
        return orthonormal(columns, rows, rng).T
    # LAPACK's QR rounds differently on different processors, so this is Gram–Schmidt. It projects
    # twice, for accuracy.
    vectors = rng.standard_normal((rows, columns)).T.copy()
    for index, vector in enumerate(vectors):
        for _ in range(2):
            overlaps = np.einsum("ij,j->i", vectors[:index], vector)
            vector -= np.einsum("i,ij->j", overlaps, vectors[:index])
        vector /= np.sqrt(np.einsum("j,j", vector, vector))
    return vectors.T
