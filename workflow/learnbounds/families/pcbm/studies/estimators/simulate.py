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

# Data sets are fitted in chunks whose minibatches hold about this many numbers.
_CHUNK_ENTRIES = 10**6
# The truth is in the model, so SGD has stopped short if it fits this many nats worse than that.
_UNFITTED_NATS = 1
# A direction of the fitted concepts counts as absent below this share of the largest.
_CONCEPT_RANK_TOLERANCE = 1e-12


class MinibatchSums(NamedTuple):
    """All that a fit needs to know of data sets with `size` rows each.

    The arrays have the shape (minibatches, data sets, rows, columns).
    """

    size: float
    grams: Floats  # Σ xxᵀ
    moments: Floats  # Σ zxᵀ, where z stacks the outputs and the concepts


class SGDSettings(NamedTuple):
    epochs: int
    learning_rate: float
    init_scale: float


class FitSettings(NamedTuple):
    estimator: str
    minibatches: int
    training: SGDSettings


class _ExcessLosses(NamedTuple):
    """Each fit's log loss for a row, less the truth's."""

    generalization: Floats  # On new rows
    training: Floats  # On its own rows


def maximum_likelihood(data: MinibatchSums, tacit_dim: int, concept_dim: int) -> Floats:
    """Fit all the weights jointly. The optimum is the regression of z on x with rank H₁ + H₂."""
    least_squares, whitening = _whitened(data)
    return _truncated(least_squares, tacit_dim + concept_dim) @ whitening


def sequential(data: MinibatchSums, tacit_dim: int, concept_dim: int) -> Floats:
    """Fit B₂ to the concepts alone. Then, with B₂ fixed, fit the other weights to the outputs."""
    least_squares, whitening = _whitened(data)
    outputs, concepts = np.split(least_squares, [least_squares.shape[1] - concept_dim], axis=1)
    explained = outputs @ np.linalg.pinv(concepts, rtol=_CONCEPT_RANK_TOLERANCE) @ concepts
    predicted = explained + _truncated(outputs - explained, tacit_dim)
    return np.concatenate([predicted, concepts], axis=1) @ whitening


def sgd(
    data: MinibatchSums,
    tacit_dim: int,
    concept_dim: int,
    training: SGDSettings,
    rng: np.random.Generator,
) -> Floats:
    """Minibatch SGD on the joint squared error, with a step that falls linearly to 0.

    The step is `learning_rate` over the largest curvature that a minibatch's inputs give, so that
    one setting serves every n.
    """
    batches, count, observed, inputs = data.moments.shape
    outputs = observed - concept_dim
    hidden = tacit_dim + concept_dim
    curvature = np.linalg.eigvalsh(data.grams)[..., -1].max(axis=0)
    step = (training.learning_rate / curvature)[:, None, None]
    grams = step * data.grams
    moments = step * data.moments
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


def _whitened(data: MinibatchSums) -> tuple[Floats, Floats]:
    """The least-squares fit on whitened inputs, and the map that whitens them.

    Directions that no input has visited are dropped, which gives the fit of least norm.
    """
    eigenvalues, basis = np.linalg.eigh(data.grams.sum(axis=0))
    visited = int(min(data.size, eigenvalues.shape[1]))
    whitening = (basis[..., -visited:] / np.sqrt(eigenvalues[:, None, -visited:])).mT
    return data.moments.sum(axis=0) @ whitening.mT, whitening


def _truncated(matrices: Floats, rank: int) -> Floats:
    """The nearest matrices of this rank."""
    left, singular, right = np.linalg.svd(matrices, full_matrices=False)
    return (left[..., :rank] * singular[:, None, :rank]) @ right[:, :rank]


def measure_estimator(
    shape: Sequence[int],
    fitting: FitSettings,
    n_samples: Floats,
    seed: int,
    replicate: int,
    datasets: int,
) -> dict[str, Floats]:
    """The simulated variables of one model and estimator, along `n_samples`."""
    input_dim, _, tacit_dim, concept_dim, *_ = shape
    truth = true_map(seed, *shape)
    chunk = max(1, _CHUNK_ENTRIES // (fitting.minibatches * (input_dim**2 + truth.size)))

    def fit(data: MinibatchSums, rng: np.random.Generator) -> Floats:
        if fitting.estimator == "sgd":
            return sgd(data, tacit_dim, concept_dim, fitting.training, rng)
        if fitting.estimator == "sequential":
            return sequential(data, tacit_dim, concept_dim)
        return maximum_likelihood(data, tacit_dim, concept_dim)

    cells = []
    # SGD may diverge. That makes its errors NaN and counts as unfitted.
    with one_blas_thread(), np.errstate(over="ignore", invalid="ignore"):
        for size in n_samples.tolist():
            # Separate streams, so that every estimator meets the same data sets.
            data_rng = random_stream(seed, "minibatches", *shape, size, replicate=replicate)
            training_rng = random_stream(seed, "training", *shape, size, replicate=replicate)
            losses = []
            for done in range(0, datasets, chunk):
                count = min(chunk, datasets - done)
                data = draw_minibatches(truth, size, fitting.minibatches, count, data_rng)
                losses.append(_excess_losses(fit(data, training_rng), truth, data))
            cells.append(_average(losses, size, iterative=fitting.estimator == "sgd"))
    return {name: np.array([cell[name] for cell in cells]) for name in cells[0]}


def draw_minibatches(
    truth: Floats, size: float, minibatches: int, count: int, rng: np.random.Generator
) -> MinibatchSums:
    """`count` data sets of `size` rows z = W⁰x + noise, each split as evenly as it can be."""
    parts = int(min(minibatches, size))
    grams = []
    moments = []
    for part in range(parts):
        inputs = _inputs(truth.shape[1], (size + part) // parts, count, rng)
        observed = truth @ inputs + rng.standard_normal((count, len(truth), inputs.shape[2]))
        grams.append(inputs @ inputs.mT)
        moments.append(observed @ inputs.mT)
    return MinibatchSums(size, np.array(grams), np.array(moments))


def _inputs(input_dim: int, rows: float, count: int, rng: np.random.Generator) -> Floats:
    """The inputs of `count` minibatches, as columns.

    More than N rows are replaced by the N columns of Bartlett's factor, whose sums have the same
    distribution. So the cost does not grow with n.
    """
    normals = rng.standard_normal((count, input_dim, int(min(rows, input_dim))))
    if rows <= input_dim:
        return normals
    lengths = np.sqrt(rng.chisquare(rows - np.arange(input_dim), (count, 1, input_dim)))
    return np.tril(normals, -1) + lengths * np.eye(input_dim)


def _excess_losses(fits: Floats, truth: Floats, data: MinibatchSums) -> _ExcessLosses:
    error = fits - truth
    gram = data.grams.sum(axis=0)
    noise_moments = data.moments.sum(axis=0) - truth @ gram
    return _ExcessLosses(
        generalization=(error**2).sum(axis=(1, 2)) / 2,
        training=(error * (error @ gram / 2 - noise_moments)).sum(axis=(1, 2)) / data.size,
    )


def _average(chunks: Sequence[_ExcessLosses], size: float, iterative: bool) -> dict[str, float]:
    """Means over the data sets. Only an `iterative` estimator can stop short of a fit."""
    generalization = _finite_or_nan(np.concatenate([chunk.generalization for chunk in chunks]))
    training = _finite_or_nan(np.concatenate([chunk.training for chunk in chunks]))
    fitted = size * training <= _UNFITTED_NATS
    root_count = math.sqrt(len(training))
    return {
        "unfitted_share": float(np.mean(~fitted)) if iterative else 0.0,
        "generalization_error": float(generalization.mean()),
        "generalization_error_se": float(generalization.std(ddof=1) / root_count),
        "training_error": float(training.mean()),
        "training_error_se": float(training.std(ddof=1) / root_count),
    }


def _finite_or_nan(values: Floats) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)
