"""The limit of n·E[Gₙ] for the maximum-likelihood fit of a PCBM. See docs/estimators.md."""

from functools import cache

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.support.arrays import Floats, Ints

# Normal numbers drawn for each shape of matrix, in at least and at most so many matrices.
_ENTRIES = 10**6
_MATRICES = (8, 40_000)


def ml_variables(
    input_dim: Ints,
    output_dim: Ints,
    tacit_dim: Ints,
    concept_dim: Ints,
    true_rank: Ints,
    concept_rank: Ints | None = None,
) -> dict[str, Floats]:
    """Fukumizu's coefficient for the regression of outputs and concepts stacked, with its error.

    Twice it is s(N + M′ − s), plus the expected sum of the H − s largest squared singular values
    of an (N−s)×(M′−s) normal matrix. Here M′ = M + H₂, and s is the rank of the stacked truth.
    """
    k = np.minimum(concept_dim, input_dim) if concept_rank is None else concept_rank
    rank, observed = np.minimum(k + true_rank, input_dim), output_dim + concept_dim
    spare = (input_dim - rank, observed - rank, tacit_dim + concept_dim - rank)
    fitted_noise, error = np.vectorize(leading_squares, otypes=[float, float])(*spare)
    return {
        "ml_coefficient": (rank * (input_dim + observed - rank) + fitted_noise) / 2,
        "ml_coefficient_se": error / 2,
    }


def leading_squares(rows: int, columns: int, count: int) -> tuple[float, float]:
    """E[the sum of the `count` largest squared singular values of a normal matrix], ± its error."""
    short, long = sorted((rows, columns))
    if short <= 0 or count <= 0:
        return 0, 0
    if count >= short:
        return short * long, 0
    means, errors = _leading_shares(short, long)
    return short * long * means[count - 1], short * long * errors[count - 1]


@cache
def _leading_shares(short: int, long: int) -> tuple[Floats, Floats]:
    """The mean share of ‖matrix‖² in its leading 1, 2, … directions, by a fixed set of draws.

    The shares are independent of ‖matrix‖², whose mean is known, so its noise is left out.
    """
    count = int(np.clip(_ENTRIES // (short * long), *_MATRICES))
    matrices = random_stream(0, "normal matrices", short, long).normal(size=(count, short, long))
    with one_blas_thread():
        sums = np.linalg.eigvalsh(matrices @ matrices.mT)[:, ::-1].cumsum(axis=1)
    shares = sums / sums[:, -1:]
    return shares.mean(axis=0), shares.std(axis=0, ddof=1) / np.sqrt(count)
