import numpy as np
import pytest

from learnbounds.concepts.fit.factor import RunningFactor, first_dependence


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("blocks", [1, 7, 60])
def test_any_blocking_gives_the_cross_products(centred, blocks):
    data = np.random.default_rng(0).normal(3, 2, size=(60, 20))
    factor = RunningFactor(20, centred)
    for block in np.array_split(data, blocks):
        factor.add(block)
    centre = data.mean(axis=0) if centred else np.zeros(20)
    np.testing.assert_allclose(factor.centre, centre, rtol=1e-13)
    expected = (data - centre).T @ (data - centre)
    np.testing.assert_allclose(factor.triangle.T @ factor.triangle, expected, atol=1e-10)


def test_a_dependence_names_only_the_columns_in_it():
    data = np.random.default_rng(0).normal(size=(30, 6)) * [1e9, 1, 1e-9, 1, 1, 1]
    scales = np.linalg.norm(data, axis=0)
    assert first_dependence(np.linalg.qr(data, mode="r"), scales, 1e-14) == []
    data[:, 4] = data[:, 0] / 1e9 - 3e9 * data[:, 2]
    assert first_dependence(np.linalg.qr(data, mode="r"), scales, 1e-14) == [0, 2, 4]
