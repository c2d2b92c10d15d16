import pytest

from learnbounds.engine.results.agreement import compare

STORED = {"rlct_estimate": 3.006, "rlct_estimate_se": 0.01374, "ess": 5000.0, "rlct_exact": 3.0}


@pytest.mark.parametrize(
    ("shifts", "differing"),
    [
        # Measured with GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4.
        ({"rlct_estimate": -3.1e-7, "rlct_estimate_se": 4.4e-10}, []),
        ({"rlct_estimate_se": 1e-5, "ess": -8}, []),
        ({"rlct_estimate": 0.03, "rlct_estimate_se": 1e-3, "ess": -600}, []),
        ({"rlct_estimate": 0.3, "rlct_estimate_se": 1e-3, "ess": -600}, ["rlct_estimate"]),
        ({"rlct_estimate": 1e-3}, ["rlct_estimate"]),
        ({"rlct_exact": 1e-5}, ["rlct_exact"]),
    ],
)
def test_another_processor_may_move_only_what_its_draws_explain(shifts, differing):
    fresh = {name: value + shifts.get(name, 0) for name, value in STORED.items()}
    sampled = STORED.keys() - {"rlct_exact"}
    assert compare(STORED, fresh, sampled, may_redraw=True).differing == differing
    assert compare(STORED, fresh, sampled, may_redraw=False).differing
