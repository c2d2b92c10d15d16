"""Simulated risks on the hard class: draw a truth, draw data, decode and score."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.samplers.compiled import kernel
from learnbounds.support.arrays import Bools, Floats, Ints

BLOCK_VALUES = 1 << 16


class Trials(NamedTuple):
    """A row for each trial.

    The true mean has `signs`, and head coordinate i holds the magnitude `levels[i]` of w₀.
    `noise` is the sample mean (1/n)·Σ yx less the true mean, in standard errors.
    """

    signs: NDArray[np.int8]
    levels: Ints
    noise: Floats


def draw_sufficient(model: RiskModel, count: int, rng: np.random.Generator) -> Trials:
    """The sufficient statistic, drawn directly. The same trials serve every n."""
    levels = rng.permuted(np.tile(np.arange(model.rank), (count, 1)), axis=1)
    shape = (count, model.input_dim)
    return Trials(_signs(shape, rng), levels, rng.standard_normal(shape))


def draw_through_layers(
    model: RiskModel, count: int, n_samples: int, rng: np.random.Generator
) -> Trials:
    """Whole networks, each with n labelled samples pushed through its layers."""
    width, rank = model.input_dim, model.rank
    signs = _signs((count, width), rng)
    w0 = signs * np.exp2(model.log2_source)
    sources = np.tile(np.arange(width), (model.depth, count, 1))
    sources[..., :rank] = rng.permuted(sources[..., :rank], axis=2)
    trial = np.arange(count)[:, None]

    total = np.zeros((count, width))
    batch = max(1, BLOCK_VALUES // (count * width))
    for start in range(0, n_samples, batch):
        labels = _signs((count, 1, min(batch, n_samples - start)), rng)
        state = rng.normal(labels * w0[..., None], model.sigma)
        for source in sources:
            state = state[trial, source] * model.layer_gain[:, None]
            state += model.sigma * rng.standard_normal(state.shape)
        total += (labels * state).sum(axis=2)

    levels = np.tile(np.arange(width), (count, 1))
    for source in sources:
        levels = levels[trial, source]
    signs = signs[trial, levels]
    residual = total / n_samples - signs * np.exp2(model.log2_mean)[levels]
    noise = residual / (model.sigma * np.sqrt(model.variance / n_samples))
    return Trials(signs, np.ascontiguousarray(levels[:, :rank]), noise)


def draw_lucky_guesses(model: RiskModel, count: int, rng: np.random.Generator) -> Bools:
    """Whether a decoder that knows the mean also guesses what the data cannot show.

    That is every permutation but the last, compared entry by entry until one differs, and for
    r = p which of the two equal magnitudes went where.
    """
    lucky = np.arange(count)
    if model.rank == model.input_dim:
        lucky = lucky[rng.integers(2, size=count) == 0]
    for step in range((model.depth - 1) * (model.rank - 1)):
        if not lucky.size:
            break
        choices = model.rank - step % (model.rank - 1)
        guess, truth = rng.integers(choices, size=(2, lucky.size))
        lucky = lucky[guess == truth]
    flags = np.zeros(count, dtype=bool)
    flags[lucky] = True
    return flags


def _signs(shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.int8]:
    return rng.integers(2, size=shape, dtype=bool).astype(np.int8) * np.int8(2) - np.int8(1)


# Magnitudes are multiplied by 2⁴⁵⁰, so that squared errors stay normal floats wherever the
# noise can be small enough for them to decide anything.
_LOG2_LIFT = 450
# A loss that equals the gap counts, although √2 is rounded.
_TIE = 1 - 1e-9
# Shell sort gaps (Ciura 2001, continued). A short head is sorted by insertion alone.
_SORT_GAPS = np.array([100894, 19930, 3937, 1750, 701, 301, 132, 57, 23, 10, 4, 1])
_SHORT_HEAD = 128


class Scores:
    """Running totals for each n.

    `counts` has the trials with a wrong mean, a wrong network and an excess risk at the paper's
    gap. `sums` has a scale, a sum and a sum of squares for the decoder's and for the sample mean's
    excess risk; the scale keeps squares of values like 1e-200 from underflowing.
    """

    def __init__(self, model: RiskModel, n_samples: Floats) -> None:
        self.counts = np.zeros((len(n_samples), 3), dtype=np.int64)
        self.sums = np.zeros((len(n_samples), 2, 3))
        gaps = _SORT_GAPS[-1:] if model.rank <= _SHORT_HEAD else _SORT_GAPS
        self._constants = (
            model.snr(n_samples),
            model.sigma / np.sqrt(n_samples),
            np.exp2(model.log2_mean),
            np.exp2(model.log2_mean + _LOG2_LIFT),
            model.variance,
            float(model.sigma),
            gaps,
        )

    def add(self, trials: Trials, lucky: Bools) -> None:
        signs, levels, noise = trials
        _score(signs, levels, noise, lucky, self.counts, self.sums, *self._constants)


@kernel(inline="always")
def _extra_risk(margin: float, shortfall: float, density: float, tail: float) -> float:
    """Φ(shortfall − margin) − Φ(−margin), given φ(margin) and Φ(−margin)."""
    u, v = shortfall * margin, shortfall * shortfall
    if abs(u) > 0.01 or v > 1e-4:
        return 0.5 * math.erfc((margin - shortfall) * math.sqrt(0.5)) - tail
    w = u * u
    series = 1 + u / 2 + (w - v) * (1 / 6) + u * (w - 3 * v) * (1 / 24)
    return density * shortfall * (series + (w * w - 6 * w * v + 3 * v * v) * (1 / 120))


@kernel(inline="always")
def _accumulate(sums: Floats, point: int, which: int, value: float) -> None:
    if value == 0:
        return
    if abs(value) > sums[point, which, 0]:
        ratio = sums[point, which, 0] / abs(value)
        sums[point, which, 0] = abs(value)
        sums[point, which, 1] *= ratio
        sums[point, which, 2] *= ratio * ratio
    scaled = value / sums[point, which, 0]
    sums[point, which, 1] += scaled
    sums[point, which, 2] += scaled * scaled


@kernel(inline="always")
def _sort_descending(keys: Floats, order: NDArray[np.uint32], gaps: Ints) -> None:
    """Sort `keys` and carry `order` along. Quick when the last n left them nearly sorted."""
    for gap in gaps:
        for index in range(gap, len(keys)):
            key, slot = keys[np.uint64(index)], index
            if keys[np.uint64(slot - gap)] >= key:
                continue
            entry = order[np.uint64(index)]
            while slot >= gap and keys[np.uint64(slot - gap)] < key:
                keys[np.uint64(slot)] = keys[np.uint64(slot - gap)]
                order[np.uint64(slot)] = order[np.uint64(slot - gap)]
                slot -= gap
            keys[np.uint64(slot)], order[np.uint64(slot)] = key, entry


@kernel()
def _score(
    signs: NDArray[np.int8],
    levels: Ints,
    noise: Floats,
    lucky: Bools,
    counts: Ints,
    sums: Floats,
    snr: Floats,
    noise_scale: Floats,
    mean: Floats,
    lifted: Floats,
    variance: Floats,
    sigma: float,
    gaps: Ints,
) -> None:
    width, rank = noise.shape[1], levels.shape[1]
    head_variance, tail_variance = variance[0], variance[-1]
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
    per_loss = 2.0 ** (-2 * _LOG2_LIFT) / (sigma * root_spread)
    last_flip = 2 * lifted[-1] ** 2 * _TIE

    aligned = np.empty(width)
    keys = np.empty(rank)
    order = np.empty(rank, dtype=np.uint32)
    for trial in range(len(noise)):
        # Name each coordinate by its true magnitude and sign. Sorting is blind to the names.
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
            # The loss is ‖ŵ − w‖²/2, a sum of terms that are never negative.
            loss, faults = 0.0, 0
            for slot in range(rank):
                entry = order[slot]
                observed = snr[point, entry] + aligned[entry]
                loss += (math.copysign(lifted[slot], observed) - lifted[entry]) ** 2
                faults += (observed < 0) | (min(entry, width - 2) != min(slot, width - 2))
            loss /= 2
            for k in range(rank, width):
                flipped = snr[point, np.uint64(k)] + aligned[np.uint64(k)] < 0
                loss += flipped * (2 * lifted[np.uint64(k)] ** 2)
                faults += flipped
            counts[point, 0] += faults > 0
            counts[point, 1] += (faults > 0) | (not lucky[trial])
            counts[point, 2] += (faults > 0) & (loss >= last_flip)
            _accumulate(sums, point, 0, _extra_risk(margin, loss * per_loss, density, true_risk))

            tau = noise_scale[point]
            signal = norm + tau * along
            root = math.sqrt(spread + tau * (2 * cross + tau * square))
            if signal > 0:
                divisor = root_spread * root * (norm * root + root_spread * signal)
                shortfall = tau * (linear + tau * quadratic) / divisor / sigma
            else:
                shortfall = margin - signal / root / sigma
            _accumulate(sums, point, 1, _extra_risk(margin, shortfall, density, true_risk))


# Bounds the table of signal-to-noise ratios, which has a row for each n.
_MAX_TABLE_VALUES = 1 << 20


def simulate_model(
    model: RiskModel, n_samples: Floats, seed: int, replicate: int, trials: int, sampler: str
) -> dict[str, Floats]:
    """The variables of the `risk` study for one model, along `n_samples`."""
    stride = 1 if sampler == "layers" else max(1, _MAX_TABLE_VALUES // model.input_dim)
    curves = (n_samples[start : start + stride] for start in range(0, len(n_samples), stride))
    totals = [_run(model, curve, seed, replicate, trials, sampler) for curve in curves]
    counts, sums = (np.concatenate(parts) for parts in zip(*totals, strict=True))

    results: dict[str, Floats] = {}
    for column, name in enumerate(("mean_error", "recovery_error", "gap_error")):
        results |= _rate(name, counts[:, column], trials)
    for column, name in enumerate(("excess_risk", "plugin_excess_risk")):
        results |= _average(name, sums[:, column], trials)
    return results


def _run(
    model: RiskModel, curve: Floats, seed: int, replicate: int, trials: int, sampler: str
) -> tuple[Ints, Floats]:
    coordinates = (model.input_dim, model.depth, model.rank, model.sigma)
    scores = Scores(model, curve)
    if sampler == "layers":
        n = int(curve[0])
        rng = random_stream(seed, "risk layers", *coordinates, n, replicate=replicate)
        for count in _blocks(trials, model.input_dim * max(n, model.depth)):
            drawn = draw_through_layers(model, count, n, rng)
            scores.add(drawn, draw_lucky_guesses(model, count, rng))
    else:
        rng = random_stream(seed, "risk", *coordinates, replicate=replicate)
        for count in _blocks(trials, model.input_dim):
            scores.add(draw_sufficient(model, count, rng), draw_lucky_guesses(model, count, rng))
    return scores.counts, scores.sums


def _blocks(trials: int, values_per_trial: int) -> Iterator[int]:
    size = max(1, BLOCK_VALUES // values_per_trial)
    return (min(size, trials - start) for start in range(0, trials, size))


def _rate(name: str, events: Ints, trials: int) -> dict[str, Floats]:
    rate = events / trials
    return {name: rate, f"{name}_se": np.sqrt(rate * (1 - rate) / trials)}


def _average(name: str, sums: Floats, trials: int) -> dict[str, Floats]:
    scale, total, squares = sums.T
    mean = total / trials
    variance = np.maximum(squares / trials - mean**2, 0) / (trials - 1 or np.nan)
    return {name: scale * mean, f"{name}_se": scale * np.sqrt(variance)}
