"""How much one more rank gains by fitting noise alone."""

import math

import numpy as np

from learnbounds.support.arrays import Floats

#: Noise passes a selection's floor one time in this many: the power on weak units that a 5% limit
#: leaves, with a margin for the approximation.
ONE_IN = 50
# What the Tracy-Widom law for real matrices passes one time in so many.
_TRACY_WIDOM = {50: 1.5978, 100: 2.0234}
_SHUFFLES = 199
_MOST_RANKS_SHUFFLED, _MOST_OUTPUTS_SHUFFLED = 6, 20


def noise_gains(
    inputs: int, targets: int, n_samples: int, intercept: bool, unit_noise: bool, one_in: int = 100
) -> Floats:
    """For each true rank r from 0, the gain that rank r + 1 passes about 1 time in `one_in`.

    What rank r leaves is an (inputs − r) × (targets − r) block of noise. Its largest squared
    singular value, or the logit of its largest squared canonical correlation, is close to the
    Tracy-Widom law, centred and scaled after Johnstone (2001, 2008).
    """
    rank = np.arange(min(inputs, targets))
    rows, columns = inputs - rank - 0.5, targets - rank - 0.5
    if unit_noise:
        edge = np.sqrt(rows) + np.sqrt(columns)
        scale = edge * np.cbrt(1 / np.sqrt(rows) + 1 / np.sqrt(columns))
        return (edge**2 + _TRACY_WIDOM[one_in] * scale) / 2
    freedom = n_samples - intercept - rank - 1
    one, other = 2 * np.arcsin(np.sqrt(rows / freedom)), 2 * np.arcsin(np.sqrt(columns / freedom))
    # The sum reaches π with the fewest rows allowed, where noise can gain any amount.
    angle = np.minimum(one + other, math.pi - 1e-6)
    centre = 2 * np.log(np.tan(angle / 2))
    scale = np.cbrt(16 / (freedom * np.sin(angle)) ** 2 / (np.sin(one) * np.sin(other)))
    return n_samples / 2 * np.logaddexp(0, centre + _TRACY_WIDOM[one_in] * scale)


def rank_above_noise(gains: Floats, floor: Floats) -> int:
    """How many of the leading gains pass their floors."""
    return int(np.logical_and.accumulate(gains > floor).sum())


def widened_for_tails(floor: Floats, gains: Floats, x: Floats, z: Floats, first: int) -> Floats:
    """`floor`, which starts at rank `first`, raised to what shuffled rows gain if that is more.

    The Tracy-Widom law holds if either side is Gaussian. If both have heavy tails, two rare values
    in one row look like a relation. `x` and `z` are the table's rows, or a sample of them.
    """
    rows = len(x)
    if rows <= x.shape[1] + z.shape[1] + 1 or not len(floor) or gains[0] <= floor[0]:
        return floor
    x, z = (np.linalg.qr(side - side.mean(axis=0))[0] for side in (x, z))
    left, _, right = np.linalg.svd(x.T @ z)
    x, z = x @ left, z @ right.T
    passing = np.arange(min(rank_above_noise(gains, floor) + 1, len(floor)))
    heavy = [unit for unit in passing if _heavy(x[:, first + unit :], z[:, first + unit :])]
    if not heavy:
        return floor
    # A floor is valid for later units too, since their block of noise is a part of its own.
    units = np.array(heavy[:: -(-len(heavy) // _MOST_RANKS_SHUFFLED)])
    rng, largest = np.random.default_rng(0), np.empty((_SHUFFLES, len(units)))
    for trial in range(_SHUFFLES):
        block = x.T @ z[rng.permutation(rows)]
        largest[trial] = [np.linalg.norm(block[rank:, rank:], 2) for rank in first + units]
    correlations = np.minimum(np.sort(largest, axis=0)[-(_SHUFFLES + 1) // ONE_IN], 1 - 1e-12)
    # Discrete columns give ties, which must not count as passing.
    shuffled = -rows / 2 * np.log1p(-(correlations**2)) * (1 + 1e-6)
    gaussian = noise_gains(x.shape[1], z.shape[1], rows, True, False, ONE_IN)[first + units]
    widening = np.ones(len(floor))
    for unit, ratio in zip(units, shuffled / gaussian, strict=True):
        widening[unit : heavy[-1] + 1] = max(ratio, 1)
    return floor * widening


def _heavy(x: Floats, z: Floats) -> bool:
    """Whether tails add 2% to the variance of ‖xᵀz‖² under shuffling (Mardia 1971).

    For orthonormal columns, that variance is near 2ab + κ(x)·κ(z)/n over n², where κ is the
    multivariate excess kurtosis and a and b count the columns.
    """
    rows, excess = len(x), 1.0
    for side in x, z:
        width = side.shape[1]
        normal = width * (width + 2) * (rows - 1) / (rows + 1)
        excess *= rows * np.sum(np.einsum("ij,ij->i", side, side) ** 2) - normal
    return excess / rows > 0.02 * 2 * x.shape[1] * z.shape[1]


def shuffle_test(components: Floats, strengths: Floats, outputs: Floats) -> float:
    """The p-value of there being no relation, exact for any shape and any distribution.

    `components` are the inputs' principal ones, with these singular values. The statistic is the
    sum of squares that ridge regression explains, at whichever of four penalties stands out most.
    """
    outputs = outputs - outputs.mean(axis=0)
    outputs = outputs @ np.linalg.eigh(outputs.T @ outputs)[1][:, -_MOST_OUTPUTS_SHUFFLED:]
    rng, rows = np.random.default_rng(0), len(outputs)
    orders = (rng.permutation(rows) if trial else np.arange(rows) for trial in range(_SHUFFLES + 1))
    energies = np.array([np.sum((outputs[order].T @ components) ** 2, axis=0) for order in orders])
    squares = strengths[:, None] ** 2
    explained = energies @ (1 / (squares + np.geomspace(squares[-1, 0], 10 * squares[0, 0], 4)))
    spreads = explained.std(axis=0) + 1e-6 * explained.mean(axis=0) + 1e-300
    standing = np.max((explained - explained.mean(axis=0)) / spreads, axis=1)
    return float(np.mean(standing >= standing[0] - 1e-6))
