"""Decodes trials and adds up their errors and excess risks, in compiled code.

Excess risks can be far smaller than the rounding of a risk, so they are never found by subtracting
two risks. Each is computed from the *shortfall* of a classifier's margin below the true mean's.
"""

import math
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.families.backwards.studies.risk.trials import Trials
from learnbounds.samplers.compiled import (
    Array3D,
    BoolVector,
    IntMatrix,
    IntVector,
    Matrix,
    Vector,
    inner_kernel,
    kernel,
)
from learnbounds.support.arrays import Bools, Floats, Ints

# Magnitudes are multiplied by 2⁴⁵⁰, so that squared errors stay normal floats wherever the
# noise can be small enough for them to decide anything.
_LOG2_LIFT = 450
# A loss that equals the gap counts, although √2 is rounded.
_TIE = 1 - 1e-9
# Shell sort gaps (Ciura 2001, continued). A short head is sorted by insertion alone.
_SORT_GAPS = np.array([100894, 19930, 3937, 1750, 701, 301, 132, 57, 23, 10, 4, 1])
_SHORT_HEAD = 128
# A Taylor series gives an excess risk while the shortfall times the margin is within this …
_SERIES_PRODUCT = 0.01
# … and the shortfall's square is within this.
_SERIES_SQUARE = 1e-4

# Compiled code works on plain arrays, so their columns are named here. These are those of `counts`.
_WRONG_MEAN = 0
_WRONG_NETWORK = 1
_REACHES_GAP = 2
COUNTED = {"mean_error": _WRONG_MEAN, "recovery_error": _WRONG_NETWORK, "gap_error": _REACHES_GAP}
# These index the second axis of `sums`.
_DECODER = 0
_SAMPLE_MEAN = 1
AVERAGED = {"excess_risk": _DECODER, "plugin_excess_risk": _SAMPLE_MEAN}
# These index its last axis.
_SCALE = 0
_SUM = 1
_SQUARES = 2


class Scores:
    """Running totals, with a row for each n.

    `counts` has the trials with a wrong mean, a wrong network and an excess risk at the paper's
    gap. `sums` has a scale, a sum and a sum of squares for the decoder's and for the sample mean's
    excess risk. The sums are in units of the scale, so that a square of 1e-200 does not underflow.
    """

    def __init__(self, model: RiskModel, n_samples: Floats) -> None:
        self.counts = np.zeros((len(n_samples), len(COUNTED)), dtype=np.int64)
        self.sums = np.zeros((len(n_samples), len(AVERAGED), 3))
        self._constants: dict[str, Any] = {
            "snr": model.snr(n_samples),
            "noise_scale": model.sigma / np.sqrt(n_samples),
            "mean": np.exp2(model.log2_mean),
            "lifted": np.exp2(model.log2_mean + _LOG2_LIFT),
            "variance": model.variance,
            "sigma": float(model.sigma),
            "gaps": _SORT_GAPS[-1:] if model.rank <= _SHORT_HEAD else _SORT_GAPS,
        }

    def add(self, trials: Trials, lucky: Bools) -> None:
        """Score trials. In the `lucky` ones, a decoder with the right mean guesses the network."""
        signs, levels, noise = map(np.ascontiguousarray, trials)
        _score(signs, levels, noise, lucky, self.counts, self.sums, **self._constants)


@inner_kernel(inline="always")
def _extra_risk(margin: float, shortfall: float, density: float, tail: float) -> float:
    """Φ(shortfall − margin) − Φ(−margin), given φ(margin) and Φ(−margin)."""
    u = shortfall * margin
    v = shortfall * shortfall
    if abs(u) > _SERIES_PRODUCT or v > _SERIES_SQUARE:
        return 0.5 * math.erfc((margin - shortfall) * math.sqrt(0.5)) - tail
    w = u * u
    series = 1 + u / 2 + (w - v) * (1 / 6) + u * (w - 3 * v) * (1 / 24)
    return density * shortfall * (series + (w * w - 6 * w * v + 3 * v * v) * (1 / 120))


@inner_kernel(inline="always")
def _accumulate(sums: Floats, point: int, which: int, value: float) -> None:
    """Add a value to a scaled sum and sum of squares. The scale is the largest value so far."""
    if value == 0:
        return
    if abs(value) > sums[point, which, _SCALE]:
        ratio = sums[point, which, _SCALE] / abs(value)
        sums[point, which, _SCALE] = abs(value)
        sums[point, which, _SUM] *= ratio
        sums[point, which, _SQUARES] *= ratio * ratio
    scaled = value / sums[point, which, _SCALE]
    sums[point, which, _SUM] += scaled
    sums[point, which, _SQUARES] += scaled * scaled


@inner_kernel(inline="always")
def _sort_descending(keys: Floats, order: NDArray[np.uint32], gaps: Ints) -> None:
    """Sort `keys` and carry `order` along. This is quick when the last n left them nearly sorted.

    Unsigned indices spare Numba its test for negative ones.
    """
    for gap in gaps:
        for index in range(gap, len(keys)):
            key = keys[np.uint64(index)]
            slot = index
            if keys[np.uint64(slot - gap)] >= key:
                continue
            entry = order[np.uint64(index)]
            while slot >= gap and keys[np.uint64(slot - gap)] < key:
                keys[np.uint64(slot)] = keys[np.uint64(slot - gap)]
                order[np.uint64(slot)] = order[np.uint64(slot - gap)]
                slot -= gap
            keys[np.uint64(slot)] = key
            order[np.uint64(slot)] = entry


@inner_kernel(inline="always")
def _decoding_loss(
    snr: Floats, point: int, aligned: Floats, order: NDArray[np.uint32], lifted: Floats
) -> tuple[float, bool]:
    """Return ‖ŵ − w‖²/2 in lifted units, and whether the decoded mean ŵ is wrong at all.

    The decoder gives magnitude k to the head's entry `order[k]`, and takes each observed sign. The
    loss is a sum of terms that are never negative, so nothing cancels.
    """
    rank = len(order)
    width = len(aligned)
    last_distinct = width - 2  # The two smallest magnitudes are equal, and may swap at no cost.
    loss = 0.0
    faults = 0
    for slot in range(rank):
        entry = order[slot]
        observed = snr[point, entry] + aligned[entry]
        loss += (math.copysign(lifted[slot], observed) - lifted[entry]) ** 2
        misplaced = min(entry, last_distinct) != min(slot, last_distinct)
        faults += (observed < 0) | misplaced
    loss /= 2
    for k in range(rank, width):
        flipped = snr[point, np.uint64(k)] + aligned[np.uint64(k)] < 0
        loss += 2 * lifted[np.uint64(k)] ** 2 if flipped else 0.0
        faults += flipped
    return loss, faults > 0


@kernel()
def _score(
    signs: Annotated[NDArray[np.int8], np.int8, 2],
    levels: IntMatrix,
    noise: Matrix,
    lucky: BoolVector,
    counts: IntMatrix,
    sums: Array3D,
    snr: Matrix,
    noise_scale: Vector,
    mean: Vector,
    lifted: Vector,
    variance: Vector,
    sigma: float,
    gaps: IntVector,
) -> None:
    """Add each trial's results at each n to `counts` and `sums`."""
    width = noise.shape[1]
    rank = levels.shape[1]

    # The true mean's margin and risk, which are the same in every trial.
    head_variance = variance[0]
    tail_variance = variance[-1]
    head_norm = tail_norm = 0.0
    for k in range(rank):
        head_norm += mean[k] ** 2
    for k in range(rank, width):
        tail_norm += mean[k] ** 2
    norm = head_norm + tail_norm
    spread = head_variance * head_norm + tail_variance * tail_norm
    root_spread = math.sqrt(spread)
    margin = norm / (sigma * root_spread)
    density = math.exp(-margin * margin / 2) / math.sqrt(2 * math.pi)
    true_risk = 0.5 * math.erfc(margin * math.sqrt(0.5))
    shortfall_per_loss = 2.0 ** (-2 * _LOG2_LIFT) / (sigma * root_spread)
    # The paper's gap is the loss of flipping the smallest entry.
    loss_at_gap = 2 * lifted[-1] ** 2 * _TIE

    aligned = np.empty(width)
    keys = np.empty(rank)
    order = np.empty(rank, dtype=np.uint32)
    for trial in range(len(noise)):
        # Index the noise by the true magnitude, and multiply it by the true sign. The decoder
        # treats all coordinates alike, so this changes nothing that it does.
        head_along = tail_along = head_square = tail_square = 0.0
        for i in range(rank):
            k = levels[trial, i]
            aligned[k] = signs[trial, i] * noise[trial, i]
            head_along += mean[k] * aligned[k]
            head_square += aligned[k] ** 2
            order[i] = i
        for k in range(rank, width):
            aligned[k] = signs[trial, k] * noise[trial, k]
            tail_along += mean[k] * aligned[k]
            tail_square += aligned[k] ** 2

        # The sample mean is w + τe. These are wᵀe, wᵀΣe and eᵀΣe, and then the terms in τ and τ²
        # of the difference of squared margins, arranged so that nothing cancels.
        head_along *= math.sqrt(head_variance)
        tail_along *= math.sqrt(tail_variance)
        along = head_along + tail_along
        cross = head_variance * head_along + tail_variance * tail_along
        square = head_variance**2 * head_square + tail_variance**2 * tail_square
        tilt = head_along * tail_norm - tail_along * head_norm
        linear = 2 * norm * (head_variance - tail_variance) * tilt
        quadratic = norm * norm * square - spread * along * along

        for point in range(len(snr) - 1, -1, -1):
            for slot in range(rank):
                keys[slot] = abs(snr[point, order[slot]] + aligned[order[slot]])
            _sort_descending(keys, order, gaps)
            loss, is_wrong = _decoding_loss(snr, point, aligned, order, lifted)
            counts[point, _WRONG_MEAN] += is_wrong
            counts[point, _WRONG_NETWORK] += is_wrong | (not lucky[trial])
            counts[point, _REACHES_GAP] += is_wrong & (loss >= loss_at_gap)
            excess = _extra_risk(margin, loss * shortfall_per_loss, density, true_risk)
            _accumulate(sums, point, _DECODER, excess)

            # The sample mean itself, as a classifier.
            tau = noise_scale[point]
            signal = norm + tau * along
            root = math.sqrt(spread + tau * (2 * cross + tau * square))
            if signal > 0:
                divisor = root_spread * root * (norm * root + root_spread * signal)
                shortfall = tau * (linear + tau * quadratic) / divisor / sigma
            else:
                shortfall = margin - signal / root / sigma
            excess = _extra_risk(margin, shortfall, density, true_risk)
            _accumulate(sums, point, _SAMPLE_MEAN, excess)
