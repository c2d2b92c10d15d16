"""The `estimators` simulation: data sets from a true PCBM, and a point estimate on each.

A fit is the (M + H₂)×N map [AB; B₂] from an input to its predicted outputs and concepts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.samplers.blas import one_blas_thread
from learnbounds.support.arrays import Floats


class Minibatches(NamedTuple):
    """All that a fit needs of `size` rows. Arrays are (minibatches, data sets, rows, columns)."""

    size: float
    grams: Floats  # Σ xxᵀ
    moments: Floats  # Σ zxᵀ, where z stacks the outputs and the concepts


class Training(NamedTuple):
    epochs: int
    learning_rate: float
    init_scale: float


class Fitting(NamedTuple):
    estimator: str
    minibatches: int
    training: Training


def maximum_likelihood(data: Minibatches, tacit_dim: int, concept_dim: int) -> Floats:
    """Joint training to the global optimum: regression of z on x with rank H₁ + H₂."""
    least_squares, whitening = _whitened(data)
    return _truncated(least_squares, tacit_dim + concept_dim) @ whitening


def sequential(data: Minibatches, tacit_dim: int, concept_dim: int) -> Floats:
    """B₂ by least squares on the concepts alone; then, with B₂ fixed, the rest on the outputs."""
    least_squares, whitening = _whitened(data)
    outputs, concepts = np.split(least_squares, [least_squares.shape[1] - concept_dim], axis=1)
    explained = outputs @ np.linalg.pinv(concepts, rtol=1e-12) @ concepts
    predicted = explained + _truncated(outputs - explained, tacit_dim)
    return np.concatenate([predicted, concepts], axis=1) @ whitening


def sgd(
    data: Minibatches,
    tacit_dim: int,
    concept_dim: int,
    training: Training,
    rng: np.random.Generator,
) -> Floats:
    """Minibatch SGD on the joint squared error, with a step that falls linearly to 0.

    The step is `learning_rate` over the largest curvature that a minibatch's inputs give, so that
    one setting serves every n.
    """
    batches, count, observed, inputs = data.moments.shape
    outputs, hidden = observed - concept_dim, tacit_dim + concept_dim
    step = training.learning_rate / np.linalg.eigvalsh(data.grams)[..., -1].max(axis=0)
    grams, moments = (step[:, None, None] * sums for sums in (data.grams, data.moments))
    b = rng.normal(0, training.init_scale, (count, hidden, inputs))
    a = rng.normal(0, training.init_scale, (count, observed, hidden))
    a[:, outputs:] = np.eye(hidden)[tacit_dim:]  # Fixed rows, which read the concepts out.
    order = np.concatenate([rng.permutation(batches) for _ in range(training.epochs)])
    for batch, decay in zip(order, np.linspace(1, 0, len(order), endpoint=False), strict=True):
        descent = decay * (moments[batch] - a @ b @ grams[batch])
        b_step = a.mT @ descent
        a[:, :outputs] += descent[:, :outputs] @ b.mT
        b += b_step
    return a @ b


def _whitened(data: Minibatches) -> tuple[Floats, Floats]:
    """The least-squares fit on whitened inputs, and the map that whitens them.

    Directions that no input has visited are dropped, which gives the fit of least norm.
    """
    weights, basis = np.linalg.eigh(data.grams.sum(axis=0))
    visited = int(min(data.size, weights.shape[1]))
    whitening = (basis[..., -visited:] / np.sqrt(weights[:, None, -visited:])).mT
    return data.moments.sum(axis=0) @ whitening.mT, whitening


def _truncated(matrices: Floats, rank: int) -> Floats:
    left, singular, right = np.linalg.svd(matrices, full_matrices=False)
    return (left[..., :rank] * singular[:, None, :rank]) @ right[:, :rank]


# Numbers in the minibatches of the data sets that are fitted at once.
_CHUNK_ENTRIES = 10**6
# The truth is in the model, so SGD has stopped short if it fits this many nats worse than that.
_UNFITTED_NATS = 1


def measure_estimator(
    shape: Sequence[int],
    fitting: Fitting,
    n_samples: Floats,
    seed: int,
    replicate: int,
    datasets: int,
) -> dict[str, Floats]:
    """The simulated variables of one model and estimator, along `n_samples`."""
    (input_dim, _, tacit_dim, concept_dim), truth = shape[:4], true_map(seed, *shape)
    estimator, minibatches, training = fitting
    chunk = max(1, _CHUNK_ENTRIES // (minibatches * (input_dim**2 + truth.size)))

    def fit(data: Minibatches, rng: np.random.Generator) -> Floats:
        if estimator == "sgd":
            return sgd(data, tacit_dim, concept_dim, training, rng)
        solve = {"maximum_likelihood": maximum_likelihood, "sequential": sequential}[estimator]
        return solve(data, tacit_dim, concept_dim)

    cells = []
    # SGD may diverge. That makes its errors NaN and counts as unfitted.
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for size in n_samples.tolist():
            # Separate streams, so that every estimator meets the same data sets.
            data_rng = random_stream(seed, "minibatches", *shape, size, replicate=replicate)
            training_rng = random_stream(seed, "training", *shape, size, replicate=replicate)
            errors = []
            for done in range(0, datasets, chunk):
                count = min(chunk, datasets - done)
                data = draw_minibatches(truth, size, minibatches, count, data_rng)
                errors.append(_errors(fit(data, training_rng), truth, data))
            cells.append(_average(np.hstack(errors), size, iterative=estimator == "sgd"))
    return {name: np.array([cell[name] for cell in cells]) for name in cells[0]}


def draw_minibatches(
    truth: Floats, size: float, minibatches: int, count: int, rng: np.random.Generator
) -> Minibatches:
    """`count` data sets of `size` rows z = W⁰x + noise, each split as evenly as it can be."""
    parts = int(min(minibatches, size))
    grams, moments = [], []
    for part in range(parts):
        inputs = _inputs(truth.shape[1], (size + part) // parts, count, rng)
        observed = truth @ inputs + rng.standard_normal((count, len(truth), inputs.shape[2]))
        grams.append(inputs @ inputs.mT)
        moments.append(observed @ inputs.mT)
    return Minibatches(size, np.array(grams), np.array(moments))


def _inputs(input_dim: int, rows: float, count: int, rng: np.random.Generator) -> Floats:
    """`rows` inputs as columns, or Bartlett's N columns whose sums have the same law."""
    normals = rng.standard_normal((count, input_dim, int(min(rows, input_dim))))
    if rows <= input_dim:
        return normals
    lengths = np.sqrt(rng.chisquare(rows - np.arange(input_dim), (count, 1, input_dim)))
    return np.tril(normals, -1) + lengths * np.eye(input_dim)


def _errors(fits: Floats, truth: Floats, data: Minibatches) -> Floats:
    """Each fit's log loss less the truth's, per row: on new rows, and on its own."""
    miss, gram = fits - truth, data.grams.sum(axis=0)
    noise = data.moments.sum(axis=0) - truth @ gram
    training = (miss * (miss @ gram / 2 - noise)).sum(axis=(1, 2)) / data.size
    return np.array([(miss**2).sum(axis=(1, 2)) / 2, training])


def _average(errors: Floats, size: float, iterative: bool) -> dict[str, float]:
    errors = np.where(np.isfinite(errors), errors, np.nan)
    values = {"unfitted_share": np.mean(~(size * errors[1] <= _UNFITTED_NATS)) if iterative else 0}
    for name, column in zip(("generalization_error", "training_error"), errors, strict=True):
        values |= {name: column.mean(), f"{name}_se": column.std(ddof=1) / math.sqrt(len(column))}
    return {name: float(value) for name, value in values.items()}
