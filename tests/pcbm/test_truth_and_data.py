import numpy as np
import pytest
from scipy import stats

from learnbounds.families.pcbm.simulation.truth import true_map
from learnbounds.families.pcbm.studies.posterior.simulate import draw_data_set, summarise_rows


@pytest.mark.parametrize(
    "shape", [(5, 4, 3, 2, 1), (3, 3, 2, 4, 1), (4, 6, 3, 2, 3), (6, 2, 2, 0, 2), (2, 3, 0, 5, 0)]
)
def test_the_truth_is_generic_with_unit_singular_values(shape):
    inputs, outputs, _, concepts, rank = shape
    truth = true_map(3, *shape)
    k = min(concepts, inputs)
    b2 = truth[outputs:]
    assert truth.shape == (outputs + concepts, inputs)
    assert np.linalg.svdvals(b2) == pytest.approx(np.ones(k))
    residual = np.linalg.svdvals(truth[:outputs] @ (np.eye(inputs) - b2.T @ b2))
    assert residual == pytest.approx(1.0 * (np.arange(len(residual)) < min(rank, inputs - k)))
    assert not np.allclose(truth, true_map(4, *shape))


@pytest.mark.parametrize("size", [1, 3, 4, 40])
def test_the_summary_gives_the_likelihood_of_the_rows(size):
    rng = np.random.default_rng(0)
    truth, other = rng.normal(size=(2, 3, 4))
    data = summarise_rows(truth, rng.normal(size=(4, size)), rng.normal(size=(3, size)), size, size)
    observed = data.truth @ data.inputs + data.noise
    log_ratio = ((observed - other @ data.inputs) ** 2 - data.noise**2).sum() / 2
    energy = (data.eigenvalues * (other - data.fit) ** 2).sum() / 2
    assert energy - data.true_energy == pytest.approx(log_ratio)
    assert np.count_nonzero(data.eigenvalues) == min(size, 4)


@pytest.mark.parametrize("size", [4, 6, 30])
def test_rows_that_are_not_written_out_have_the_same_law(size):
    rng, truth = np.random.default_rng(size), np.zeros((2, 3))

    def statistics(max_rows):
        data_sets = [draw_data_set(truth, size, max_rows, rng) for _ in range(1500)]
        assert data_sets[0].inputs.shape == (3, max_rows)
        return np.array([[*data.eigenvalues, data.true_energy] for data in data_sets])

    shortened = statistics(2)
    assert stats.ks_2samp(shortened, statistics(size)).pvalue.min() > 1e-3
    assert stats.kstest(2 * shortened[:, -1], stats.chi2(6).cdf).pvalue > 1e-3
