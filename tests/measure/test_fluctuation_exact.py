"""The singular fluctuation of `measure_llc` against the `posterior` study's Gibbs sampler.

That sampler's prior is centred on 0, and the localizing normal on the given weights. So the given
weights are 0, and γ is the prior's precision, which makes the two densities the same.
"""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import learnbounds as lb
from learnbounds.families.pcbm.simulation.gibbs import advance, start_chains
from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.families.pcbm.studies.posterior.effort import BASIS_PERIOD
from learnbounds.families.pcbm.studies.posterior.simulate import draw_data_set
from learnbounds.samplers.lanes import LANES

pytestmark = pytest.mark.calibration

ROWS = 100
INPUTS = 4
OUTPUTS = 4
TACIT = 3
PRIOR_SD = 0.5


def bottleneck(weights, inputs):
    """The outputs of a linear PCBM, and then its concepts."""
    units = inputs @ weights["b"].T
    return jnp.concatenate([units @ weights["a"].T, units[:, TACIT:]], axis=1)


def gibbs_fluctuation(data, concepts, beta, rng):
    """Return ν = (β/2)·Σᵢ Var(ℓᵢ), and its standard error over independent chains."""
    fits = np.array([data.fit] * LANES)
    eigenvalues = np.array([data.eigenvalues] * LANES)
    chains = start_chains(fits, eigenvalues, TACIT, concepts, PRIOR_SD, rng)
    advance(chains, np.linspace(0, beta, 1000), BASIS_PERIOD, rng)
    draws = advance(chains, np.full(40_000, beta), BASIS_PERIOD, rng, snapshots=4000)
    by_chain = []
    for a, b in zip(draws.a, draws.b, strict=True):
        maps = np.concatenate([a @ b, b[:, TACIT:]], axis=1)
        residuals = (maps - data.truth) @ data.inputs - data.noise
        losses = (residuals**2).sum(axis=1) / 2
        by_chain.append(beta / 2 * losses.var(axis=0, ddof=1).sum())
    return np.mean(by_chain), np.std(by_chain, ddof=1) / math.sqrt(LANES)


# The precision is a share of the coefficient, which is far below 0 if the truth is far from 0.
@pytest.mark.parametrize(
    ("rank", "concepts", "beta", "precision"),
    [(0, 0, 1, 0.01), (1, 0, 1, 0.001), (1, 1, 1, 0.001), (1, 1, 1 / math.log(ROWS), 0.002)],
)
def test_fluctuation_is_that_of_the_exact_sampler(rank, concepts, beta, precision):
    rng = np.random.default_rng(0)
    data = draw_data_set(true_map(0, INPUTS, OUTPUTS, TACIT, concepts, rank), ROWS, ROWS, rng)
    exact, exact_se = gibbs_fluctuation(data, concepts, beta, rng)

    hidden = TACIT + concepts
    result = lb.measure_llc(
        bottleneck,
        (data.inputs.T, (data.truth @ data.inputs + data.noise).T),
        "squared_error",
        weights={"a": np.zeros((OUTPUTS, hidden)), "b": np.zeros((hidden, INPUTS))},
        nbeta=beta * ROWS,
        localization=PRIOR_SD**-2,
        precision=precision,
        progress=False,
    )
    se = math.hypot(result.singular_fluctuation_se, exact_se)
    assert se < 0.03 * exact
    assert abs(result.singular_fluctuation - exact) < 4 * se
