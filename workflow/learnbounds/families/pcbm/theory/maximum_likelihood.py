"""The limit of n·E[Gₙ] for the maximum-likelihood fit of a PCBM. See docs/appendix.md."""

from functools import cache

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.support.arrays import Floats, Ints

# An expectation is averaged over random matrices with about this many entries in all, as far as the
# two limits on their number allow. Its standard error is then about 0.1% of it, or less.
_ENTRIES = 10**6
_MIN_MATRICES = 8
_MAX_MATRICES = 40_000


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
    The first term pays for the true directions, and the second is the noise that spare units fit.
    """
    if concept_rank is None:
        concept_rank = np.minimum(concept_dim, input_dim)
    rank = np.minimum(concept_rank + true_rank, input_dim)
    observed = output_dim + concept_dim
    spare_units = tacit_dim + concept_dim - rank
    for_each_cell = np.vectorize(leading_squares, otypes=[float, float])
    fitted_noise, error = for_each_cell(input_dim - rank, observed - rank, spare_units)
    return {
        "ml_coefficient": (rank * (input_dim + observed - rank) + fitted_noise) / 2,
        "ml_coefficient_se": error / 2,
    }


def leading_squares(rows: int, columns: int, count: int) -> tuple[float, float]:
    """The expected sum of the `count` largest squared singular values of a normal matrix.

    It is returned with its standard error, which is 0 if the sum takes none or all of them.
    """
    short, long = sorted((rows, columns))
    if short <= 0 or count <= 0:
        return 0, 0
    if count >= short:
        return short * long, 0
    means, errors = _leading_shares(short, long)
    return short * long * means[count - 1], short * long * errors[count - 1]


@cache
def _leading_shares(short: int, long: int) -> tuple[Floats, Floats]:
    """The mean share of ‖matrix‖² in its leading 1, 2, … directions, and its standard error.

    The draws are the same for every seed. The shares are independent of ‖matrix‖², whose mean is
    known, so its noise is left out.
    """
    count = int(np.clip(_ENTRIES // (short * long), _MIN_MATRICES, _MAX_MATRICES))
    matrices = random_stream(0, "normal matrices", short, long).normal(size=(count, short, long))
    with one_blas_thread():
        sums = np.linalg.eigvalsh(matrices @ matrices.mT)[:, ::-1].cumsum(axis=1)
    shares = sums / sums[:, -1:]
    return shares.mean(axis=0), shares.std(axis=0, ddof=1) / np.sqrt(count)
