import json
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnbounds.samplers.jacobi import symmetric_eigen

RUN = """
import json, learnbounds as lb
shape = dict(input_dim=12, output_dim=5, tacit_dim=3, concept_dim=3, true_rank=2)
posterior = lb.simulate_posterior(**shape, n_samples=[5, 5000], datasets=8)
estimate = lb.estimate_rlct(**shape).rlct_estimate.item()
print(json.dumps([estimate, *posterior.rlct_waic.values.flat, *posterior.free_energy.values.flat]))
"""


@given(st.sampled_from([1, 2, 7, 30, 101]), st.sampled_from([1, 5, 200]), st.integers(0, 9))
def test_eigenvectors_diagonalise_the_matrix(size, samples, seed):
    x = np.random.default_rng(seed).normal(size=(size, samples))
    values, vectors = symmetric_eigen(x @ x.T)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(x @ x.T), atol=1e-10)
    np.testing.assert_allclose(vectors * values @ vectors.T, x @ x.T, atol=1e-10)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(size), atol=1e-13)


def test_chains_repeat_under_an_older_processors_blas(capsys):
    environment = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
    older = json.loads(subprocess.check_output([sys.executable, "-c", RUN], env=environment))
    exec(RUN, {})
    assert older == pytest.approx(json.loads(capsys.readouterr().out), rel=1e-10)
