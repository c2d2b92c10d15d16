"""How many tacit units a series supports, when its errors wander as a random walk does.

Series that wander look related, and can go on looking so through every period that is held out.
But their cosine transforms are nearly independent from one frequency to the next, so a real
relation must hold at many frequencies, and flipping signs shows what chance can do.

So a series whose errors have more than their share of low frequencies is taken to its cosine
transform, without any linear or quadratic trend, and each octave is scaled to one size. A unit's
canonical correlation must then beat all but one of 199 random flips of the signs, over all the
frequencies or over the low ones. A long series is judged on its last 50,000 rows or million values.
"""

import numpy as np
import scipy
from scipy.special import fdtrc

from learnbounds.concepts.choose.projections import leading_basis, residuals_on, standardised
from learnbounds.support.arrays import Floats

_FLIPS = 199
# With at most this many flips as high, noise passes each of the two bands 1 time in 100.
_MOST_FLIPS_AS_HIGH = 1
# Of n frequencies, the low band has the first n to this power, or the number below if more.
_LOW_BAND_POWER = 2 / 3
_FEWEST_LOW_FREQUENCIES = 32
# A shorter series is not tested.
_FEWEST_ROWS = 16
# Concepts that some rows lack take part only if this many rows have them all.
_FEWEST_LABELLED_ROWS = 50
# More components could fit the slow part of any errors, and hide that they wander.
_ROWS_PER_COMPONENT = 8
_MOST_COMPONENTS = 100
# It is lenient, since the test that follows costs little power unless the inputs are smooth.
_WANDER_SIGNIFICANCE = 0.05


def most_units(inputs: Floats, outputs: Floats, concepts: Floats) -> int | None:
    """The most tacit units that these rows, in order, support. It is None if they set no limit."""
    if len(inputs) < _FEWEST_ROWS or not _errors_wander(inputs, outputs):
        return None
    most = _rank(inputs, outputs)
    labelled = np.flatnonzero(~np.isnan(concepts).any(axis=1))
    if concepts.size and len(labelled) >= min(len(concepts), _FEWEST_LABELLED_ROWS):
        joint_rank = _rank(inputs[labelled], np.hstack([outputs[labelled], concepts[labelled]]))
        most = min(most, joint_rank - _rank(inputs[labelled], concepts[labelled]))
    return max(most, 0)


def _by_frequency(columns: Floats) -> Floats:
    """The cosine transform of the standardised columns, without their means."""
    return np.asarray(scipy.fft.dct(standardised(columns), norm="ortho", axis=0)[1:])


def _components(columns: Floats) -> Floats:
    return leading_basis(columns, min(_MOST_COMPONENTS, len(columns) // _ROWS_PER_COMPONENT))


def _octave_ends(frequencies: int) -> list[int]:
    """Where each octave but the last ends."""
    return [2**power for power in range(1, frequencies.bit_length() - 1)]


def _errors_wander(inputs: Floats, outputs: Floats) -> bool:
    """Whether the lowest frequencies hold clearly more than their share of an output's errors."""
    squares = residuals_on(_by_frequency(outputs), _components(_by_frequency(inputs))) ** 2
    p_values = []
    for n_low in _octave_ends(len(squares)):
        ratios = squares[:n_low].mean(axis=0) / (squares[n_low:].mean(axis=0) + 1e-300)
        p_values += fdtrc(n_low, len(squares) - n_low, ratios).tolist()
    return bool(p_values) and min(p_values) * len(p_values) < _WANDER_SIGNIFICANCE


def _rank(inputs: Floats, targets: Floats) -> int:
    """The rank of the relation at all frequencies, or at the low ones alone if that is higher.

    An effect that comes with a delay holds only for waves that are longer than the delay.
    """
    x = _by_frequency(inputs)
    z = _by_frequency(targets)
    if not (x.size and z.size):
        return 0
    trends = _by_frequency(np.arange(len(inputs))[:, None] ** np.array([1.0, 2.0]))
    # Every octave is brought to one size, or the few lowest frequencies would decide alone.
    for octave in np.split(np.arange(len(z)), _octave_ends(len(z))):
        # This is the geometric mean of the targets' root mean squares.
        size = np.exp(np.log(np.mean(z[octave] ** 2, axis=0) + 1e-30).mean() / 2)
        x[octave] /= size
        z[octave] /= size
        trends[octave] /= size
    # Any two series that drift agree at many frequencies, but that is one coincidence.
    trend_basis = leading_basis(trends)
    x = residuals_on(x, trend_basis)
    z = residuals_on(z, trend_basis)
    n_low = max(_FEWEST_LOW_FREQUENCIES, round(len(z) ** _LOW_BAND_POWER))
    return max(_rank_above_flips(x, z), _rank_above_flips(x[:n_low], z[:n_low]))


def _rank_above_flips(x: Floats, z: Floats) -> int:
    """How many canonical correlations beat what rows with random signs give."""
    x = _components(x / (np.linalg.norm(x, axis=0) + 1e-300))
    z = _components(z / (np.linalg.norm(z, axis=0) + 1e-300))
    left, correlations, right = np.linalg.svd(x.T @ z)
    x = x @ left
    z = z @ right.T
    rng = np.random.default_rng(0)
    flipped = np.array([x.T @ (z * rng.choice([-1, 1], size=(len(z), 1))) for _ in range(_FLIPS)])
    for rank, correlation in enumerate(correlations):
        by_chance = np.linalg.norm(flipped[:, rank:, rank:], 2, axis=(1, 2))
        if np.count_nonzero(by_chance >= correlation) > _MOST_FLIPS_AS_HIGH:
            return rank
    return len(correlations)
