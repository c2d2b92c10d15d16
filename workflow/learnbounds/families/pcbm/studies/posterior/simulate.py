"""The `posterior` simulation: it draws data sets from a true PCBM, and samples their posteriors.

- **Data.** The first `effort.MAX_ROWS` rows are drawn one by one. The other rows' share of the
  sufficient statistics comes from its exact distribution, so the cost grows only as log n.
- **The generalization error Gₙ.** B is integrated out exactly, and the predictive is averaged over
  draws of A, at test points with a control variate.
- **WAIC** is exact for the rows that were drawn one by one, and they stand for the others.
- **The free energy.** Annealed importance sampling reads high on the way up from the prior, and low
  on the way back. The estimate is the midpoint, and half the gap, the hysteresis, bounds its bias.

The log of a mean over S draws is too low by about c/S. So each loss is also taken on the two
halves of the draws, where that bias is double, and the difference is subtracted (a jackknife).
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from learnbounds.engine.randomness.streams import random_stream
from learnbounds.families.pcbm.simulation.gibbs import GibbsDraws, advance, start_chains
from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.families.pcbm.studies.posterior import effort as effort
from learnbounds.samplers.blas import one_blas_thread, portable_product
from learnbounds.samplers.diagnostics import diagnose, rank_rhat
from learnbounds.samplers.jacobi import symmetric_eigen
from learnbounds.samplers.ladder import ladder
from learnbounds.samplers.lanes import LANES
from learnbounds.support.arrays import Floats

# A temporary array has about this many floats. That hides NumPy's overhead, and still lets the
# allocator reuse the memory. Fresh pages for each array would cost as much as the arithmetic.
_BLOCK_FLOATS = 2**14
# The variables that get a standard error.
_ESTIMATES = ("generalization_error", "rlct_waic", "free_energy")


class DataSet(NamedTuple):
    """n rows z = W⁰x + noise, where z stacks the outputs and the concepts.

    Inputs are in the eigenbasis of XᵀX. The prior and the law of x look the same in any basis.
    """

    size: float
    truth: Floats  # W⁰
    eigenvalues: Floats  # Of XᵀX
    fit: Floats  # Least squares; W⁰ along directions that no input has visited
    inputs: Floats  # The x of the first rows, as columns
    noise: Floats  # The noise of those rows

    @property
    def true_energy(self) -> float:
        """The sampler's U at W⁰. So U − true_energy is Σᵢ log q(zᵢ|xᵢ)/p(zᵢ|xᵢ, w)."""
        return float((self.eigenvalues * (self.fit - self.truth) ** 2).sum() / 2)


def draw_data_set(truth: Floats, size: float, max_rows: int, rng: np.random.Generator) -> DataSet:
    """A data set of `size` rows, of which the first `max_rows` are drawn one by one."""
    observed, input_dim = truth.shape
    rows = int(min(size, max_rows))
    inputs = np.hstack(
        [rng.standard_normal((input_dim, rows)), _equivalent_inputs(input_dim, size - rows, rng)]
    )
    noise = rng.standard_normal((observed, inputs.shape[1]))
    return summarise_rows(truth, inputs, noise, size, rows)


def summarise_rows(truth: Floats, inputs: Floats, noise: Floats, size: float, rows: int) -> DataSet:
    """The data set whose XᵀX and Xᵀ·noise are those of these columns; the first `rows` are real."""
    input_dim, columns = inputs.shape
    eigenvalues, basis = symmetric_eigen(portable_product(inputs, inputs.T))
    unvisited_directions = max(input_dim - columns, 0)
    eigenvalues[:unvisited_directions] = 0
    eigenvalues = eigenvalues.clip(min=0)
    inputs = portable_product(basis.T, inputs)
    truth = portable_product(truth, basis)
    moments = portable_product(noise, inputs.T)
    error = np.divide(moments, eigenvalues, out=np.zeros_like(truth), where=eigenvalues > 0)
    return DataSet(size, truth, eigenvalues, truth + error, inputs[:, :rows], noise[:, :rows])


def _equivalent_inputs(input_dim: int, count: float, rng: np.random.Generator) -> Floats:
    """At most `input_dim` inputs whose XᵀX has the law of `count` inputs' (Bartlett's factor).

    They are a rotation of those rows, and a rotation leaves the noise standard normal.
    """
    if count <= input_dim:
        return rng.standard_normal((input_dim, int(count)))
    below = np.tril(rng.standard_normal((input_dim, input_dim)), -1)
    return below + np.diag(np.sqrt(rng.chisquare(count - np.arange(input_dim))))


class Jackknifed(NamedTuple):
    """An estimate, and the bias that has been subtracted from it."""

    value: float
    correction: float


def generalization_error(
    data: DataSet, a: Floats, concept_dim: int, prior_sd: float, inputs: Floats, noise: Floats
) -> Jackknifed:
    """Gₙ = E log q(z|x)/p*(z|x), from draws of A and fresh standard normal `inputs` and `noise`.

    At large n, log p*/q is of order 1/√n at a point, and its mean of order 1/n. Its expansion to
    second order has a known mean, and serves as a control variate.
    """
    draws = len(a)
    observed, points = noise.shape
    log_ratios = np.empty((draws, points))
    expansion = np.zeros(points)
    mean_error = np.zeros_like(data.truth)  # E[W] − W⁰
    mean_squared_error = 0.0  # E‖W − W⁰‖²
    for block in _blocks(draws, observed * points):
        axes, errors, variances = _posterior_given_a(data, a[block], concept_dim, prior_sd)
        # Along each axis, the predictive at a test point is shifted and widened from the truth's.
        shift = errors @ inputs
        widening = variances @ inputs**2
        residual = axes.mT @ noise
        linear = residual * shift
        quadratic = widening * residual**2 - shift**2
        log_ratios[block] = ((linear + quadratic / 2) / (1 + widening)).sum(axis=1)
        log_ratios[block] -= np.log1p(widening).sum(axis=1) / 2

        first_order = linear.sum(axis=1)
        second_order = (first_order**2 + (quadratic - widening).sum(axis=1)) / 2
        expansion += (first_order + second_order).sum(axis=0)
        mean_error += (axes @ errors).sum(axis=0) / draws
        mean_squared_error += ((errors**2).sum() + variances.sum()) / draws

    expansion = expansion / draws - (noise * (mean_error @ inputs)).sum(axis=0) ** 2 / 2
    squared_bias = (mean_error**2).sum()
    # The expansion overshoots by about 1 + the predictive's extra variance. This factor does not
    # depend on the test points, so it changes the noise of the estimate and not its mean.
    damping = 1 / (1 + (mean_squared_error - squared_bias) / observed)
    control = damping * (expansion.mean() + squared_bias / 2)
    loss = _jackknife(lambda ratios: -_log_mean_exp(ratios).mean(), log_ratios)
    return Jackknifed(loss.value + control, loss.correction)


class _ConditionalPosterior(NamedTuple):
    """The normal posterior of W for each draw of A. Along `axes`, its entries are independent."""

    axes: Floats
    errors: Floats  # The posterior mean less the truth, along those axes
    variances: Floats


def _posterior_given_a(
    data: DataSet, a: Floats, concept_dim: int, prior_sd: float
) -> _ConditionalPosterior:
    """Integrate B out exactly, which keeps the mixture over draws smooth at small n.

    Write W = ÃB. Along each eigenvector of ÃÃᵀ, the entries of W are independent, with the prior
    variance σ²·eigenvalue.
    """
    gram_eigenvalues, axes = np.linalg.eigh(_stacked_gram(a, concept_dim))
    prior_variance = prior_sd**2 * gram_eigenvalues.clip(min=0)[..., None]
    variances = prior_variance / (1 + prior_variance * data.eigenvalues)
    errors = (axes.mT @ data.fit) * (variances * data.eigenvalues) - axes.mT @ data.truth
    return _ConditionalPosterior(axes, errors, variances)


def waic_penalty(data: DataSet, a: Floats, b: Floats, concept_dim: int) -> float:
    """n·WAIC less the posterior mean of the negative log-likelihood.

    With ℓᵢ the log-likelihood of row i, that is Σᵢ (Var ℓᵢ + E ℓᵢ − log E exp ℓᵢ). The terms are of
    order 1/n, so the rows that were drawn one by one can stand for all n.
    """
    tacit_dim = b.shape[1] - concept_dim
    errors = np.concatenate([a @ b, b[:, tacit_dim:]], axis=1) - data.truth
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


def _jackknife(loss: Callable[[Floats], float], by_draw: Floats) -> Jackknifed:
    """The loss of all the draws, less the bias that its value on their two halves reveals."""
    whole = loss(by_draw)
    correction = sum(loss(half) for half in np.split(by_draw, 2)) / 2 - whole
    return Jackknifed(whole - correction, correction)


def _log_mean_exp(by_draw: Floats) -> Floats:
    largest = by_draw.max(axis=0)
    return largest + np.log(np.exp(by_draw - largest).mean(axis=0))


def _blocks(draws: int, floats_per_draw: int) -> Iterator[slice]:
    step = max(1, _BLOCK_FLOATS // floats_per_draw)
    return (slice(start, start + step) for start in range(0, draws, step))


class PosteriorSampler(NamedTuple):
    """The model that is fitted to each data set, and the settings of its chains."""

    tacit_dim: int
    concept_dim: int
    sweeps: int
    chains: int
    prior_sd: float


def sample_posteriors(
    shape: Sequence[int],
    sampler: PosteriorSampler,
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


class _RoundTrip(NamedTuple):
    """What one chain on each of `LANES` data sets finds, from the prior and back to it."""

    draws: GibbsDraws  # At the posterior
    upward: Floats  # The estimate of −log E_prior[exp(−U)] on the way up
    downward: Floats  # The same on the way down


def measure(
    data_sets: Sequence[DataSet],
    sampler: PosteriorSampler,
    chain_rng: np.random.Generator,
    test_rng: np.random.Generator,
) -> dict[str, Floats]:
    """Every estimate and diagnostic for each of `LANES` data sets of one size."""
    size = data_sets[0].size
    observed, input_dim = data_sets[0].truth.shape
    hidden = sampler.tacit_dim + sampler.concept_dim
    span = float(effort.annealing_span(size, input_dim, hidden, sampler.prior_sd))
    betas = ladder(span, effort.rungs_per_efold(sampler.sweeps, sampler.prior_sd))
    trips = [_up_and_down(data_sets, sampler, betas, chain_rng) for _ in range(sampler.chains)]

    errors, corrections, penalties = np.empty((3, LANES))
    for lane, data in enumerate(data_sets):
        a = np.concatenate([trip.draws.a[lane] for trip in trips])
        b = np.concatenate([trip.draws.b[lane] for trip in trips])
        test_noise = test_rng.standard_normal((observed, effort.TEST_POINTS))
        test_inputs = test_rng.standard_normal((input_dim, effort.TEST_POINTS))
        errors[lane], corrections[lane] = generalization_error(
            data, a, sampler.concept_dim, sampler.prior_sd, test_inputs, test_noise
        )
        penalties[lane] = waic_penalty(data, a, b, sampler.concept_dim)

    energies = np.stack([trip.draws.energies for trip in trips], axis=1)
    true_energy = np.array([data.true_energy for data in data_sets])
    waic_excess = energies.mean(axis=(1, 2)) - true_energy + penalties  # n(WAIC − Sₙ)
    upward = np.mean([trip.upward for trip in trips], axis=0)
    downward = np.mean([trip.downward for trip in trips], axis=0)
    ess, rhat = diagnose(energies)
    return {
        "generalization_error": errors,
        "rlct_waic": (size * errors + waic_excess) / 2,
        "free_energy": (upward + downward) / 2 - true_energy,
        "generalization_error_correction": corrections,
        "free_energy_hysteresis": (upward - downward) / 2,
        "ess": ess,
        "rhat": rhat,
        "rhat_rank": rank_rhat(energies),
    }


def _up_and_down(
    data_sets: Sequence[DataSet], sampler: PosteriorSampler, betas: Floats, rng: np.random.Generator
) -> _RoundTrip:
    """Anneal a chain on each data set from the prior to the posterior, sample, and anneal back.

    Each way gives a sum for ∫E_β[U]dβ = −log E_prior[exp(−U)]. They are the log weights of annealed
    importance sampling, so the upward one is too high on average and the downward one too low.
    To first order, the two errors are equal.
    """
    fits = np.array([data.fit for data in data_sets])
    eigenvalues = np.array([data.eigenvalues for data in data_sets])
    state = start_chains(
        fits, eigenvalues, sampler.tacit_dim, sampler.concept_dim, sampler.prior_sd, rng
    )
    rising = advance(state, betas[:-1], effort.BASIS_PERIOD, rng).energies
    advance(state, np.ones(effort.SETTLING_SWEEPS), 1, rng)
    snapshots = effort.draws_per_chain(sampler.sweeps, sampler.chains)
    draws = advance(state, np.ones(sampler.sweeps), effort.BASIS_PERIOD, rng, snapshots)
    falling = advance(state, betas[:0:-1], effort.BASIS_PERIOD, rng).energies
    steps = np.diff(betas)
    return _RoundTrip(
        draws, upward=(rising * steps).sum(axis=1), downward=(falling * steps[::-1]).sum(axis=1)
    )


def _average(batches: Sequence[dict[str, Floats]], datasets: int) -> dict[str, float]:
    """Means over the data sets. Their scatter includes each one's Monte Carlo error."""
    columns = {
        name: np.concatenate([batch[name] for batch in batches])[:datasets] for name in batches[0]
    }
    values = {name: column.mean() for name, column in columns.items()}
    for name in _ESTIMATES:
        values[f"{name}_se"] = columns[name].std(ddof=1) / math.sqrt(datasets)
    return values
