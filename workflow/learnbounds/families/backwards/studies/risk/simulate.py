"""Simulated risks on the hard class: draw a truth, draw data, decode and score."""

from collections.abc import Iterator

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.backwards.simulation.risk_model import RiskModel
from learnbounds.families.backwards.studies.risk.scoring import AVERAGED, COUNTED, Scores
from learnbounds.families.backwards.studies.risk.trials import (
    BLOCK_VALUES,
    draw_lucky_guesses,
    draw_sufficient,
    draw_through_layers,
)
from learnbounds.support.arrays import Floats, Ints

# The table of signal-to-noise ratios has a row for each n, and holds at most this many values.
_MAX_TABLE_VALUES = 1 << 20


def simulate_model(
    model: RiskModel, n_samples: Floats, seed: int, replicate: int, trials: int, sampler: str
) -> dict[str, Floats]:
    """The variables of the `risk` study for one model, along `n_samples`."""
    stride = 1 if sampler == "layers" else max(1, _MAX_TABLE_VALUES // model.input_dim)
    curves = (n_samples[start : start + stride] for start in range(0, len(n_samples), stride))
    scores = [_run(model, curve, seed, replicate, trials, sampler) for curve in curves]
    counts = np.concatenate([part.counts for part in scores])
    sums = np.concatenate([part.sums for part in scores])

    results: dict[str, Floats] = {}
    for name, column in COUNTED.items():
        results |= _rate(name, counts[:, column], trials)
    for name, column in AVERAGED.items():
        results |= _average(name, sums[:, column], trials)
    return results


def _run(
    model: RiskModel, curve: Floats, seed: int, replicate: int, trials: int, sampler: str
) -> Scores:
    """Run all trials at the sample sizes in `curve`, of which the sampler "layers" takes one."""
    scores = Scores(model, curve)
    if sampler == "layers":
        n = int(curve[0])
        rng = random_stream(seed, "risk layers", *model.coordinates, n, replicate=replicate)
        for count in _blocks(trials, model.input_dim * max(n, model.depth)):
            drawn = draw_through_layers(model, count, n, rng)
            scores.add(drawn, draw_lucky_guesses(model, count, rng))
    else:
        rng = random_stream(seed, "risk", *model.coordinates, replicate=replicate)
        for count in _blocks(trials, model.input_dim):
            scores.add(draw_sufficient(model, count, rng), draw_lucky_guesses(model, count, rng))
    return scores


def _blocks(trials: int, values_per_trial: int) -> Iterator[int]:
    """Split the trials into blocks, and yield the size of each."""
    size = max(1, BLOCK_VALUES // values_per_trial)
    return (min(size, trials - start) for start in range(0, trials, size))


def _rate(name: str, events: Ints, trials: int) -> dict[str, Floats]:
    rate = events / trials
    return {name: rate, f"{name}_se": np.sqrt(rate * (1 - rate) / trials)}


def _average(name: str, sums: Floats, trials: int) -> dict[str, Floats]:
    scale, total, squares = sums.T
    mean = total / trials
    degrees_of_freedom = trials - 1 if trials > 1 else np.nan
    variance = np.maximum(squares / trials - mean**2, 0) / degrees_of_freedom
    return {name: scale * mean, f"{name}_se": scale * np.sqrt(variance)}
