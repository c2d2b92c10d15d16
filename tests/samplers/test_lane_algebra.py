"""The kernels on lanes against NumPy's linear algebra."""

import numba
import numpy as np
import pytest

from learnbounds.families.pcbm.common import costs
from learnbounds.samplers.lanes import LANES, lane_array
from learnbounds.samplers.matrices import draw_columns, factorise, row_products


@numba.njit
def _multiply(out, left, right, symmetric):
    row_products(out, left, right, symmetric)


@numba.njit
def _draw(out, factor, gram, scales, ridge, noise):
    factorise(factor, gram, scales, 1, ridge)
    draw_columns(out, factor, noise, 0, out.shape[1])


def by_lane(array):
    return array.transpose(2, 0, 1)


@pytest.mark.parametrize("shape", [(0, 3), (1, 1), (3, 5), (7, 2)])
def test_lane_arrays_are_aligned_zeros(shape):
    array = lane_array(*shape)
    assert array.shape == (*shape, LANES)
    assert not array.any()
    assert array.size == 0 or array.ctypes.data % 64 == 0


def test_the_cost_model_knows_the_number_of_lanes():
    assert costs.BATCH == LANES


@pytest.mark.parametrize(("rows", "columns", "inner"), [(1, 1, 1), (2, 3, 4), (5, 4, 1), (7, 7, 6)])
def test_row_products(rows, columns, inner):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(rows, inner, LANES)), rng.normal(size=(columns, inner, LANES))
    out, gram = lane_array(rows, columns), lane_array(rows, rows)
    _multiply(out, left, right, False)
    _multiply(gram, left, left, True)
    assert by_lane(out) == pytest.approx(by_lane(left) @ by_lane(right).mT)
    assert np.tril(by_lane(gram)) == pytest.approx(np.tril(by_lane(left) @ by_lane(left).mT))


@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_drawn_column_is_the_mean_plus_whitened_noise(size):
    rng = np.random.default_rng(1)
    root = rng.normal(size=(size, 3, LANES))
    gram = np.einsum("ikl,jkl->ijl", root, root).copy()
    scales = rng.uniform(1, 9, size=(1, 2, LANES))
    pull, noise = rng.normal(size=(2, size, 4, LANES))
    out = pull.copy()
    _draw(out, lane_array(size, size), gram, scales, 0.5, noise)
    precision = scales[0, 1, :, None, None] * by_lane(gram) + 0.5 * np.eye(size)
    whitened = np.linalg.solve(np.linalg.cholesky(precision).mT, by_lane(noise))
    assert by_lane(out) == pytest.approx(np.linalg.solve(precision, by_lane(pull)) + whitened)
