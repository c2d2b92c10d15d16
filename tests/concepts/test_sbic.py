import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from learnbounds.concepts.choose.sbic import information_criteria


def stacked_coefficient(inputs, outputs, concepts, tacit, true):
    """By search over the stacked regression's strata, with no use of the PCBM formula."""
    targets, hidden, rank = outputs + concepts, concepts + tacit, concepts + true
    twice = [
        (inputs + targets - rank) * rank
        + u * (inputs - rank)
        + (targets - rank - u) * (hidden - rank - u)
        for u in range(min(targets, hidden) - rank + 1)
    ]
    return mp.mpf(min(twice)) / 2, twice.count(min(twice))


def plain_sbic(fits, n, inputs, outputs, concepts):
    """The textbook formula, with enough digits to survive its cancellation."""
    marginals = []
    with mp.workdps(60 + int(np.ptp(fits))):
        for i, fit in enumerate(fits):
            pairs = (stacked_coefficient(inputs, outputs, concepts, i, j) for j in range(i + 1))
            row = [mp.exp(fit) * mp.mpf(n) ** -rlct * mp.log(n) ** (m - 1) for rlct, m in pairs]
            b, c = sum(marginals) - row[-1], mp.fdot(row[:-1], marginals)
            marginals.append((-b + mp.sqrt(b * b + 4 * c)) / 2)
        return [float(mp.log(m)) for m in marginals], [float(m / sum(marginals)) for m in marginals]


@given(
    gains=st.lists(st.floats(0, 300), min_size=4, max_size=4),
    n=st.sampled_from([2, 30, 10**3, 10**6]),
    shape=st.sampled_from([(4, 4, 0), (9, 4, 2), (5, 7, 1), (12, 4, 0)]),
)
def test_matches_the_plain_formula_in_high_precision(gains, n, shape):
    fits = np.cumsum([0, *gains])
    criteria = information_criteria(fits, n, *shape)
    sbic, posterior = plain_sbic(fits, n, *shape)
    np.testing.assert_allclose(criteria.sbic, sbic, rtol=1e-12, atol=1e-11)
    np.testing.assert_allclose(criteria.posterior, posterior, rtol=1e-9, atol=1e-300)


def test_bic_counts_the_dimension_of_the_matrices_of_that_rank():
    criteria = information_criteria(np.zeros(5), 100, inputs=9, outputs=4, concepts=2)
    rank = 2 + np.arange(5)
    np.testing.assert_array_equal(2 * criteria.rlct, rank * (9 + 6 - rank))
    np.testing.assert_allclose(criteria.bic, -criteria.rlct * np.log(100))


@pytest.mark.parametrize("gap", [7e5, 1e12, 1e200])
def test_a_hopeless_model_does_not_disturb_the_others(gap):
    def criteria(behind):
        return information_criteria(np.array([-2 * behind, -behind, -9, -2, 0]), 10**6, 6, 4, 0)

    far, near = criteria(gap), criteria(900.0)
    assert np.isfinite(far.sbic).all()
    np.testing.assert_allclose(far.posterior[2:], near.posterior[2:], rtol=1e-12)
