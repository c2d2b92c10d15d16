"""The noise floor: how much one more rank gains by fitting noise alone.

sBIC alone takes noise for signal when inputs and outputs differ much in number, or rows are few.
With a inputs and b outputs left over by the true units, it charges a spare unit about
min(a, b)/2 · log n, while noise gains about (√a + √b)²/2.

The floor is the Tracy-Widom approximation to the largest root (Johnstone, Annals of Statistics,
2001 and 2008). If inputs and outputs both have heavy tails, it is raised to what shuffled rows
gain. A large regression shuffles only a sample of its rows, which can miss a very rare value.
"""

import math

import numpy as np

from learnbounds.concepts.fit.rows import evenly_spaced
from learnbounds.support.arrays import Floats, Ints

#: Noise passes a selection's floor one time in this many. That keeps the power on weak units that a
#: 5% limit leaves, with a margin for the approximation.
ONE_IN = 50
# The value that the Tracy-Widom law for real matrices passes one time in so many.
_TRACY_WIDOM = {50: 1.5978, 100: 2.0234}
# With the rows as they are, that makes 200 orders, so a p-value is a multiple of 0.5%.
_SHUFFLES = 199
# These two limit the time that the shuffles take.
_MOST_RANKS_SHUFFLED = 6
_MOST_OUTPUTS_SHUFFLED = 20
# Tails are heavy if they add this share to the variance of the statistic under shuffling.
_HEAVY_TAILS = 0.02
# Discrete columns give ties, which must not count as passing. Values this close are tied.
_TIE = 1e-6
# The shuffle test tries this many penalties, from the least squared singular value up to this
# multiple of the largest.
_TEST_PENALTIES = 4
_LARGEST_TEST_PENALTY = 10


def noise_gains(
    inputs: int, targets: int, n_samples: int, intercept: bool, unit_noise: bool, one_in: int = 100
) -> Floats:
    """For each true rank r from 0, the gain that rank r + 1 passes about 1 time in `one_in`.

    What rank r leaves is an (inputs − r) × (targets − r) block of noise. Its largest squared
    singular value, or the logit of its largest squared canonical correlation, is close to the
    Tracy-Widom law, centred and scaled after Johnstone (2001, 2008).
    """
    rank = np.arange(min(inputs, targets))
    rows = inputs - rank - 0.5
    columns = targets - rank - 0.5
    if unit_noise:
        edge = np.sqrt(rows) + np.sqrt(columns)
        scale = edge * np.cbrt(1 / np.sqrt(rows) + 1 / np.sqrt(columns))
        return (edge**2 + _TRACY_WIDOM[one_in] * scale) / 2
    free_rows = n_samples - 1 if intercept else n_samples
    freedom = free_rows - rank - 1
    row_angle = 2 * np.arcsin(np.sqrt(rows / freedom))
    column_angle = 2 * np.arcsin(np.sqrt(columns / freedom))
    # The sum reaches π with the fewest rows allowed, where noise can gain any amount.
    angle = np.minimum(row_angle + column_angle, math.pi - 1e-6)
    centre = 2 * np.log(np.tan(angle / 2))
    sines = np.sin(row_angle) * np.sin(column_angle)
    scale = np.cbrt(16 / (freedom * np.sin(angle)) ** 2 / sines)
    return n_samples / 2 * np.logaddexp(0, centre + _TRACY_WIDOM[one_in] * scale)


def rank_above_noise(gains: Floats, floor: Floats) -> int:
    """How many of the leading gains pass their floors."""
    return int(np.logical_and.accumulate(gains > floor).sum())


def widened_for_tails(floor: Floats, gains: Floats, x: Floats, z: Floats, first: int) -> Floats:
    """`floor`, which starts at rank `first`, raised to what shuffled rows gain if that is more.

    The Tracy-Widom law holds if either side is Gaussian. If both have heavy tails, two rare values
    in one row look like a relation. `x` and `z` are the inputs and targets of the table's rows, or
    of a sample of them.
    """
    n_rows, inputs = x.shape
    targets = z.shape[1]
    if n_rows <= inputs + targets + 1 or not len(floor) or gains[0] <= floor[0]:
        return floor
    x, z = _canonical_variates(x, z)
    in_question = range(min(rank_above_noise(gains, floor) + 1, len(floor)))
    heavy = [
        unit for unit in in_question if _has_heavy_tails(x[:, first + unit :], z[:, first + unit :])
    ]
    if not heavy:
        return floor
    # A floor is valid for later units too, since their block of noise is a part of its own.
    units = evenly_spaced(np.array(heavy), _MOST_RANKS_SHUFFLED)
    shuffled = _shuffled_gains(x, z, ranks=first + units)
    gaussian = noise_gains(inputs, targets, n_rows, intercept=True, unit_noise=False, one_in=ONE_IN)
    widening = np.ones(len(floor))
    for unit, ratio in zip(units, shuffled / gaussian[first + units], strict=True):
        widening[unit : heavy[-1] + 1] = max(ratio, 1)
    return floor * widening


def _canonical_variates(x: Floats, z: Floats) -> tuple[Floats, Floats]:
    """Orthonormal bases of both sides, with their columns in order of canonical correlation."""
    x = np.linalg.qr(x - x.mean(axis=0)).Q
    z = np.linalg.qr(z - z.mean(axis=0)).Q
    left, _, right = np.linalg.svd(x.T @ z)
    return x @ left, z @ right.T


def _shuffled_gains(x: Floats, z: Floats, ranks: Ints) -> Floats:
    """For each true rank, the gain that shuffled rows pass one time in `ONE_IN`."""
    rng = np.random.default_rng(0)
    largest = np.empty((_SHUFFLES, len(ranks)))
    for shuffle in range(_SHUFFLES):
        products = x.T @ z[rng.permutation(len(z))]
        largest[shuffle] = [np.linalg.norm(products[rank:, rank:], 2) for rank in ranks]
    from_the_top = (_SHUFFLES + 1) // ONE_IN
    correlations = np.minimum(np.sort(largest, axis=0)[-from_the_top], 1 - 1e-12)
    return -len(z) / 2 * np.log1p(-(correlations**2)) * (1 + _TIE)


def _has_heavy_tails(x: Floats, z: Floats) -> bool:
    """Whether tails add much to the variance of ‖xᵀz‖² under shuffling (Mardia 1971).

    For orthonormal columns, that variance is near 2ab + κ(x)·κ(z)/n over n², where κ is the
    multivariate excess kurtosis and a and b count the columns.
    """
    from_tails = _excess_kurtosis(x) * _excess_kurtosis(z) / len(x)
    return bool(from_tails > _HEAVY_TAILS * 2 * x.shape[1] * z.shape[1])


def _excess_kurtosis(basis: Floats) -> float:
    n_rows, width = basis.shape
    if_normal = width * (width + 2) * (n_rows - 1) / (n_rows + 1)
    return float(n_rows * np.sum(np.einsum("ij,ij->i", basis, basis) ** 2) - if_normal)


def shuffle_test(components: Floats, singular_values: Floats, outputs: Floats) -> float:
    """The p-value of there being no relation, which is exact for any shape and any distribution.

    The arguments are those of a `RelationSample`. The statistic is the sum of squares that ridge
    regression explains, at whichever of a few penalties it stands out most.
    """
    outputs = outputs - outputs.mean(axis=0)
    output_axes = np.linalg.eigh(outputs.T @ outputs).eigenvectors
    outputs = outputs @ output_axes[:, -_MOST_OUTPUTS_SHUFFLED:]

    def squared_products(order: Ints) -> Floats:
        return np.asarray(np.sum((outputs[order].T @ components) ** 2, axis=0))

    # The first row is for the order that the table has.
    rng = np.random.default_rng(0)
    products = [squared_products(np.arange(len(outputs)))]
    products += [squared_products(rng.permutation(len(outputs))) for _ in range(_SHUFFLES)]
    squares = singular_values**2
    penalties = np.geomspace(squares[-1], _LARGEST_TEST_PENALTY * squares[0], _TEST_PENALTIES)
    explained = np.array(products) @ (1 / (squares[:, None] + penalties))
    spreads = explained.std(axis=0) + _TIE * explained.mean(axis=0) + 1e-300
    statistics = np.max((explained - explained.mean(axis=0)) / spreads, axis=1)
    return float(np.mean(statistics >= statistics[0] - _TIE))
