"""Draws the trials of the `risk` study: a true network, and the noise of its sample mean."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.support.arrays import Bools, Floats, Ints

# Trials are drawn in blocks of about this many values.
BLOCK_VALUES = 1 << 16


class Trials(NamedTuple):
    """A block of trials, with a row for each.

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
    width = model.input_dim
    rank = model.rank
    signs = _signs((count, width), rng)
    w0 = signs * np.exp2(model.log2_source)
    sources = np.tile(np.arange(width), (model.depth, count, 1))
    sources[..., :rank] = rng.permuted(sources[..., :rank], axis=2)
    trial = np.arange(count)[:, None]

    # Sum y·x over the samples, in batches.
    total = np.zeros((count, width))
    batch = max(1, BLOCK_VALUES // (count * width))
    for start in range(0, n_samples, batch):
        labels = _signs((count, 1, min(batch, n_samples - start)), rng)
        state = rng.normal(labels * w0[..., None], model.sigma)
        for source in sources:
            state = state[trial, source] * model.layer_gain[:, None]
            state += model.sigma * rng.standard_normal(state.shape)
        total += (labels * state).sum(axis=2)

    # Follow each entry of w₀ through the layers, to find the true mean.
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
    is_positive = rng.integers(2, size=shape, dtype=bool)
    # This maps 0 and 1 to −1 and 1 several times as fast as `np.where`.
    return is_positive.astype(np.int8) * np.int8(2) - np.int8(1)
