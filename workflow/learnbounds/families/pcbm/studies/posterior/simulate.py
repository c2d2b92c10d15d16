"""The `posterior` simulation: data sets from a true PCBM, and what Bayes makes of each.

The log of a mean over S draws is too low by about c/S. So each loss is also taken on the two
halves of the draws, where that bias is double, and the difference is subtracted (a jackknife).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.pcbm.simulation.gibbs import Run, advance, start_chains
from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.families.pcbm.studies.posterior import effort as effort
from learnbounds.samplers.blas import one_blas_thread, portable_product
from learnbounds.samplers.diagnostics import diagnose, rank_rhat
from learnbounds.samplers.jacobi import symmetric_eigen
from learnbounds.samplers.ladder import ladder
from learnbounds.samplers.lanes import LANES
from learnbounds.support.arrays import Floats


class DataSet(NamedTuple):
    """n rows z = W⁰x + noise, where z stacks the outputs and the concepts.

    Inputs are in the eigenbasis of XᵀX. The prior and the law of x look the same in any basis.
    """

    size: float
    truth: Floats  # W⁰
    weights: Floats  # The eigenvalues of XᵀX
    fit: Floats  # Least squares; W⁰ along directions that no input has visited
    inputs: Floats  # The first rows' x, one a column
    noise: Floats  # Their noise

    @property
    def true_energy(self) -> float:
        """The sampler's U at W⁰. So U − true_energy is Σᵢ log q(zᵢ|xᵢ)/p(zᵢ|xᵢ, w)."""
        return float((self.weights * (self.fit - self.truth) ** 2).sum() / 2)


def draw_data_set(truth: Floats, size: float, max_rows: int, rng: np.random.Generator) -> DataSet:
    """A data set of `size` rows, of which the first `max_rows` are written out."""
    observed, input_dim = truth.shape
    rows = int(min(size, max_rows))
    inputs = np.hstack(
        [rng.standard_normal((input_dim, rows)), _stand_ins(input_dim, size - rows, rng)]
    )
    noise = rng.standard_normal((observed, inputs.shape[1]))
    return summarise_rows(truth, inputs, noise, size, rows)


def summarise_rows(truth: Floats, inputs: Floats, noise: Floats, size: float, rows: int) -> DataSet:
    """The data set whose XᵀX and Xᵀ·noise are those of these columns; the first `rows` are real."""
    weights, basis = symmetric_eigen(portable_product(inputs, inputs.T))
    weights[: max(len(inputs) - inputs.shape[1], 0)] = 0
    weights = weights.clip(min=0)
    inputs, truth = portable_product(basis.T, inputs), portable_product(truth, basis)
    moments = portable_product(noise, inputs.T)
    error = np.divide(moments, weights, out=np.zeros_like(truth), where=weights > 0)
    return DataSet(size, truth, weights, truth + error, inputs[:, :rows], noise[:, :rows])


def _stand_ins(input_dim: int, count: float, rng: np.random.Generator) -> Floats:
    """At most `input_dim` inputs whose XᵀX has the law of `count` inputs' (Bartlett's factor).

    They are a rotation of those rows, and a rotation leaves the noise standard normal.
    """
    if count <= input_dim:
        return rng.standard_normal((input_dim, int(count)))
    below = np.tril(rng.standard_normal((input_dim, input_dim)), -1)
    return below + np.diag(np.sqrt(rng.chisquare(count - np.arange(input_dim))))


# Floats in a temporary array: enough to hide NumPy's overhead, few enough that the allocator
# reuses the memory. Fresh pages for each array would cost as much as the arithmetic.
_BLOCK_SIZE = 2**14


class Corrected(NamedTuple):
    """An estimate, and the bias that has been subtracted from it."""

    value: float
    correction: float


def generalization_error(
    data: DataSet, a: Floats, concept_dim: int, prior_sd: float, inputs: Floats, noise: Floats
) -> Corrected:
    """Gₙ = E log q(z|x)/p*(z|x), from draws of A and fresh standard normal `inputs` and `noise`.

    Given A, the predictive is normal, so B is integrated out exactly. That keeps the mixture over
    draws smooth at small n. Along each eigenvector of ÃÃᵀ, where W = ÃB, the entries of W are
    independent, with the prior variance σ²·eigenvalue.

    At large n, log p*/q is of order 1/√n at a point, and its mean of order 1/n. Its expansion to
    second order has a known mean, and serves as a control variate.
    """
    draws, observed, points = len(a), *noise.shape
    log_ratios = np.empty((draws, points))
    mean_error, expansion, variance = np.zeros_like(data.truth), np.zeros(points), 0.0
    for block in _blocks(draws, observed * points):
        eigenvalues, axes = np.linalg.eigh(_stacked_gram(a[block], concept_dim))
        prior_variance = prior_sd**2 * eigenvalues.clip(min=0)[..., None]
        variances = prior_variance / (1 + prior_variance * data.weights)
        errors = (axes.mT @ data.fit) * (variances * data.weights) - axes.mT @ data.truth
        shift, widening, residual = errors @ inputs, variances @ inputs**2, axes.mT @ noise
        linear, quadratic = residual * shift, widening * residual**2 - shift**2
        log_ratios[block] = ((linear + quadratic / 2) / (1 + widening)).sum(axis=1)
        log_ratios[block] -= np.log1p(widening).sum(axis=1) / 2
        first_order = linear.sum(axis=1)
        expansion += (first_order + (first_order**2 + (quadratic - widening).sum(axis=1)) / 2).sum(
            0
        )
        mean_error += (axes @ errors).sum(axis=0) / draws
        variance += ((errors**2).sum() + variances.sum()) / draws
    expansion = expansion / draws - (noise * (mean_error @ inputs)).sum(axis=0) ** 2 / 2
    squared_error = (mean_error**2).sum()
    # The expansion overshoots by about 1 + the predictive's extra variance. This factor does not
    # depend on the test points, so it changes the noise of the estimate and not its mean.
    damping = 1 / (1 + (variance - squared_error) / observed)
    loss = _jackknife(lambda ratios: -_log_mean_exp(ratios).mean(), log_ratios)
    control = damping * (expansion.mean() + squared_error / 2)
    return Corrected(loss.value + control, loss.correction)


def waic_penalty(data: DataSet, a: Floats, b: Floats, concept_dim: int) -> float:
    """n·WAIC less the posterior mean of the negative log-likelihood.

    With ℓᵢ the log-likelihood of row i, that is Σᵢ (Var ℓᵢ + E ℓᵢ − log E exp ℓᵢ). The terms are of
    order 1/n, so the rows that are written out can stand for all n.
    """
    errors = np.concatenate([a @ b, b[:, b.shape[1] - concept_dim :]], axis=1) - data.truth
    log_likelihoods = np.empty((len(a), data.inputs.shape[1]))
    for block in _blocks(len(a), data.noise.size):
        residuals = errors[block] @ data.inputs
        residuals -= data.noise
        log_likelihoods[block] = np.einsum("sdi,sdi->si", residuals, residuals) / -2
    # Each statistic is taken on the halves, in place, and the whole's follows from theirs.
    log_likelihoods -= log_likelihoods.max(axis=0)
    halves = log_likelihoods.reshape(2, len(a) // 2, -1)
    means = halves.mean(axis=1)
    squares = np.einsum("hsi,hsi->hi", halves, halves) / halves.shape[1]
    likelihoods = np.exp(halves, out=halves).mean(axis=1)

    def mean_penalty(moments: Floats) -> float:
        mean, square, likelihood = moments.mean(axis=0)
        return float((square - mean**2 + mean - np.log(likelihood)).mean())

    moments = np.stack([means, squares, likelihoods], axis=1)
    return data.size * _jackknife(mean_penalty, moments).value


def _stacked_gram(a: Floats, concept_dim: int) -> Floats:
    """ÃÃᵀ for each draw, where Ã is A above the rows that pick out the concept units."""
    draws, _, hidden = a.shape
    picks = np.broadcast_to(np.eye(hidden)[hidden - concept_dim :], (draws, concept_dim, hidden))
    stacked = np.concatenate([a, picks], axis=1)
    return stacked @ stacked.mT


def _jackknife(loss: Callable[[Floats], float], by_draw: Floats) -> Corrected:
    whole = loss(by_draw)
    correction = sum(loss(half) for half in np.split(by_draw, 2)) / 2 - whole
    return Corrected(whole - correction, correction)


def _log_mean_exp(by_draw: Floats) -> Floats:
    largest = by_draw.max(axis=0)
    return largest + np.log(np.exp(by_draw - largest).mean(axis=0))


def _blocks(draws: int, floats_per_draw: int) -> Iterator[slice]:
    step = max(1, _BLOCK_SIZE // floats_per_draw)
    return (slice(start, start + step) for start in range(0, draws, step))


_ESTIMATES = ("generalization_error", "rlct_waic", "free_energy")


class Sampler(NamedTuple):
    tacit_dim: int
    concept_dim: int
    sweeps: int
    chains: int
    prior_sd: float


def sample_posteriors(
    shape: Sequence[int],
    sampler: Sampler,
    n_samples: Floats,
    seed: int,
    replicate: int,
    datasets: int,
) -> dict[str, Floats]:
    """The simulated variables of one model, along `n_samples`."""
    cells = []
    with one_blas_thread():
        truth = true_map(seed, *shape)
        for size in n_samples.tolist():
            # Separate streams, so that other sampler settings meet the same data sets.
            data_rng = random_stream(seed, "data sets", *shape, size, replicate=replicate)
            chain_rng = random_stream(seed, "posterior chains", *shape, size, replicate=replicate)
            test_rng = random_stream(seed, "test points", *shape, size, replicate=replicate)
            batches = []
            for _ in range(math.ceil(datasets / LANES)):
                data = [draw_data_set(truth, size, effort.MAX_ROWS, data_rng) for _ in range(LANES)]
                batches.append(measure(data, sampler, chain_rng, test_rng))
            cells.append(_average(batches, datasets))
    return {name: np.array([cell[name] for cell in cells]) for name in cells[0]}


def measure(
    data_sets: Sequence[DataSet],
    sampler: Sampler,
    chain_rng: np.random.Generator,
    test_rng: np.random.Generator,
) -> dict[str, Floats]:
    """Every estimate and diagnostic for each of `LANES` data sets of one size."""
    size, hidden = data_sets[0].size, sampler.tacit_dim + sampler.concept_dim
    span = float(effort.annealing_span(size, len(data_sets[0].weights), hidden, sampler.prior_sd))
    betas = ladder(span, effort.rungs_per_efold(sampler.sweeps, sampler.prior_sd))
    passes = [_up_and_down(data_sets, sampler, betas, chain_rng) for _ in range(sampler.chains)]
    runs, upward, downward = zip(*passes, strict=True)
    energies = np.stack([run.energies for run in runs], axis=1)
    true_energy = np.array([data.true_energy for data in data_sets])
    errors, corrections, penalties = np.empty((3, LANES))
    for lane, data in enumerate(data_sets):
        a = np.concatenate([run.a[lane] for run in runs])
        b = np.concatenate([run.b[lane] for run in runs])
        noise, inputs = (
            test_rng.standard_normal((k, effort.TEST_POINTS)) for k in data.truth.shape
        )
        errors[lane], corrections[lane] = generalization_error(
            data, a, sampler.concept_dim, sampler.prior_sd, inputs, noise
        )
        penalties[lane] = waic_penalty(data, a, b, sampler.concept_dim)
    waic_excess = energies.mean(axis=(1, 2)) - true_energy + penalties  # n(WAIC − Sₙ)
    above, below = np.mean(upward, axis=0), np.mean(downward, axis=0)
    return {
        "generalization_error": errors,
        "rlct_waic": (size * errors + waic_excess) / 2,
        "free_energy": (above + below) / 2 - true_energy,
        "generalization_error_correction": corrections,
        "free_energy_hysteresis": (above - below) / 2,
        **diagnose(energies)._asdict(),
        "rhat_rank": rank_rhat(energies),
    }


def _up_and_down(
    data_sets: Sequence[DataSet], sampler: Sampler, betas: Floats, rng: np.random.Generator
) -> tuple[Run, Floats, Floats]:
    """One chain a data set: anneal from the prior to the posterior, sample it, and anneal back.

    Each way gives a sum for ∫E_β[U]dβ = −log E_prior[exp(−U)]. They are the log weights of annealed
    importance sampling, so the upward one is too high on average and the downward one too low.
    To first order, the two errors are equal.
    """
    tacit_dim, concept_dim, sweeps, chains, prior_sd = sampler
    fits = np.array([data.fit for data in data_sets])
    weights = np.array([data.weights for data in data_sets])
    state = start_chains(fits, weights, tacit_dim, concept_dim, prior_sd, rng)
    steps = np.diff(betas)
    rising = advance(state, betas[:-1], effort.BASIS_PERIOD, rng).energies
    advance(state, np.ones(effort.SETTLING_SWEEPS), 1, rng)
    snapshots = effort.draws_per_chain(sweeps, chains)
    run = advance(state, np.ones(sweeps), effort.BASIS_PERIOD, rng, snapshots)
    falling = advance(state, betas[:0:-1], effort.BASIS_PERIOD, rng).energies
    return run, (rising * steps).sum(axis=1), (falling * steps[::-1]).sum(axis=1)


def _average(batches: Sequence[dict[str, Floats]], datasets: int) -> dict[str, float]:
    """Means over the data sets. Their scatter includes each one's Monte Carlo error."""
    columns = {name: np.concatenate([b[name] for b in batches])[:datasets] for name in batches[0]}
    values = {name: column.mean() for name, column in columns.items()}
    for name in _ESTIMATES:
        values[f"{name}_se"] = columns[name].std(ddof=1) / math.sqrt(datasets)
    return values
