"""How many units a series shows, when its errors wander.

Series that wander look related, and can go on looking so through every period that is held out.
But their cosine transforms are nearly independent from one frequency to the next, so a real
relation must hold at many frequencies, and flipping signs shows what chance can do.
"""

import numpy as np
import scipy
from scipy.special import fdtrc

from learnbounds.concepts.choose.likeness import leading_basis, standardised, without
from learnbounds.support.arrays import Floats

# Noise passes each of the two bands of frequencies 1 time in 100.
_FLIPS, _MOST_FLIPS_AS_HIGH = 199, 1
_FEWEST_SLOW = 32
_FEWEST_ROWS, _FEWEST_LABELLED_ROWS = 16, 50
# More components could fit the slow part of any errors, and hide that they wander.
_ROWS_A_COMPONENT, _MOST_COMPONENTS = 8, 100
# It is lenient, since the test that follows costs little power unless the inputs are smooth.
_WANDER_SIGNIFICANCE = 0.05


def most_units(inputs: Floats, outputs: Floats, concepts: Floats) -> int | None:
    """The most tacit units that these rows, in order, support; None if they set no limit."""
    if len(inputs) < _FEWEST_ROWS or not _errors_wander(inputs, outputs):
        return None
    most = _rank(inputs, outputs)
    labelled = np.flatnonzero(~np.isnan(concepts).any(axis=1))
    if concepts.size and len(labelled) >= min(len(concepts), _FEWEST_LABELLED_ROWS):
        x, y, c = inputs[labelled], outputs[labelled], concepts[labelled]
        most = min(most, _rank(x, np.hstack([y, c])) - _rank(x, c))
    return max(most, 0)


def _by_frequency(columns: Floats) -> Floats:
    """The cosine transform of the standardised columns, without their means."""
    return np.asarray(scipy.fft.dct(standardised(columns), norm="ortho", axis=0)[1:])


def _components(columns: Floats) -> Floats:
    return leading_basis(columns, min(_MOST_COMPONENTS, len(columns) // _ROWS_A_COMPONENT))


def _octaves(frequencies: int) -> list[int]:
    """Where each band but the last ends."""
    return [2**power for power in range(1, frequencies.bit_length() - 1)]


def _errors_wander(inputs: Floats, outputs: Floats) -> bool:
    """Whether the slowest frequencies hold clearly more than their share of an output's errors."""
    squares = without(_by_frequency(outputs), _components(_by_frequency(inputs))) ** 2
    p_values = []
    for slow in _octaves(len(squares)):
        ratios = squares[:slow].mean(axis=0) / (squares[slow:].mean(axis=0) + 1e-300)
        p_values += fdtrc(slow, len(squares) - slow, ratios).tolist()
    return bool(p_values) and min(p_values) * len(p_values) < _WANDER_SIGNIFICANCE


def _rank(inputs: Floats, targets: Floats) -> int:
    """The rank of the relation at all frequencies, or at the slow ones alone if that is higher.

    An effect that comes with a delay holds only for waves that are longer than the delay.
    """
    x, z = _by_frequency(inputs), _by_frequency(targets)
    if not (x.size and z.size):
        return 0
    trends = _by_frequency(np.arange(len(inputs))[:, None] ** np.array([1.0, 2.0]))
    # Every octave is brought to one size, or the few slowest waves would decide alone.
    for band in np.split(np.arange(len(z)), _octaves(len(z))):
        size = np.exp(np.log(np.mean(z[band] ** 2, axis=0) + 1e-30).mean() / 2)
        x[band] /= size
        z[band] /= size
        trends[band] /= size
    # Any two series that drift agree at many frequencies, but that is one coincidence.
    x, z = (without(side, leading_basis(trends)) for side in (x, z))
    slow = max(_FEWEST_SLOW, round(len(z) ** (2 / 3)))
    return max(_rank_above_flips(x, z), _rank_above_flips(x[:slow], z[:slow]))


def _rank_above_flips(x: Floats, z: Floats) -> int:
    """How many canonical correlations beat what rows with random signs give."""
    x, z = (_components(side / (np.linalg.norm(side, axis=0) + 1e-300)) for side in (x, z))
    left, correlations, right = np.linalg.svd(x.T @ z)
    x, z, rng = x @ left, z @ right.T, np.random.default_rng(0)
    flipped = np.array([x.T @ (z * rng.choice([-1, 1], size=(len(z), 1))) for _ in range(_FLIPS)])
    for rank, correlation in enumerate(correlations):
        by_chance = np.linalg.norm(flipped[:, rank:, rank:], 2, axis=(1, 2))
        if np.count_nonzero(by_chance >= correlation) > _MOST_FLIPS_AS_HIGH:
            return rank
    return len(correlations)
