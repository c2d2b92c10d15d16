import xarray as xr

import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.statements.claim import Claim
from learnbounds.report import claims

FANO = {"input_dim": [3, 4], "depth": [1, 2], "rank": [1, 2, 3], "sigma": 3, "n_samples": [1, 50]}
RLCT = {"input_dim": [1, 4], "output_dim": 1, "tacit_dim": 2, "concept_dim": 1, "true_rank": 1}


def check_claims(cubes):
    return claims.check_claims((name, load_study(name), cube) for name, cube in cubes.items())


def violations(cubes):
    table = check_claims(cubes).set_index("claim")
    return table.cells_violated[table.cells_violated > 0].to_dict()


def test_only_the_two_false_statements_are_violated():
    cubes = {
        "fano": lb.fano_bounds(**FANO),
        "risk": lb.simulate_risk(**FANO),
        "rlct": lb.rlct_bounds(**RLCT, output_classes=[0, 2]),
    }
    # (3, 1, 2), (4, 1, 3) and (3, d, 3); and one input with three hidden units, for both outputs.
    assert violations(cubes) == {"Lemma A.13": 4, "Corollary 5.1": 2}
    row = check_claims(cubes).set_index("claim").loc["Corollary 5.1"]
    assert (row.cells_checked, row.min_slack) == (4, -1)
    assert row.worst_cell.startswith("input_dim=1 output_dim=1 tacit_dim=2 concept_dim=1")


def test_rows_say_what_they_rest_on_and_where_they_fail():
    rlct, risk = lb.rlct_bounds(**RLCT, output_classes=[0, 2]), lb.simulate_risk(**FANO)
    table = check_claims({"rlct": rlct, "risk": risk}).set_index("claim")
    assert set(table.evidence[["Corollary 5.2", "Lemma A.13"]]) == {"formula against formula"}
    assert table.evidence["Theorem 3.1 (simulated)"] == "simulation"
    assert table.violated_where["Corollary 5.1"] == "hidden units outnumber inputs"
    assert "full width" in table.violated_where["Lemma A.13"]
    assert not table.violated_where["Theorem 4.1"]
    rlct["gain_exact"] = rlct.gain_exact - 100
    assert not check_claims({"rlct": rlct}).set_index("claim").violated_where["Corollary 5.1"]


def test_claims_are_checked_on_zipped_and_derived_sweeps_and_lists_of_settings():
    keys = {"input_dim": [4, 8], "rank": "input_dim // 2", "depth": [1, 2], "sigma": [3, 2]}
    risk = lb.simulate_risk(**keys, zip=["depth", "sigma"], trials=[300, 900], replicates=2)
    assert violations({"risk": risk}) == {}
    risk["mean_error"] = risk.mean_error + 0.12 * (risk.trials == 900)
    assert violations({"risk": risk}) == {"Exact minimax error (simulated)": 4}


def test_a_claim_with_no_cell_to_test_has_no_row():
    names = set(check_claims({"rlct": lb.rlct_bounds(**RLCT)}).claim)
    assert "Theorem 4.1" in names
    assert "Corollary 5.2" not in names
    assert check_claims({}).empty


def test_wrong_values_in_a_cube_show_as_violations():
    risk = lb.simulate_risk(**FANO | {"input_dim": 8})
    assert violations({"risk": risk}) == {}
    for name in ("minimax_error", "minimax_recovery_error", "recovery_error", "gap_error"):
        risk[name] = risk[name] * 0.1
    for name in ("kl_max", "kl_isotropic"):
        risk[name] = risk[name] * 10
    risk["log10_n_minimax"] = risk.log10_n_minimax * 0
    risk["log10_risk_gap_true"] = risk.log10_risk_gap_true - 1
    risk["log10_risk_gap_simple"] = risk.log10_risk_gap_simple + 5
    risk["recovery_error"] = risk.recovery_error / 2
    assert set(violations({"risk": risk})) == set(check_claims({"risk": risk}).claim)

    rlct = lb.rlct_bounds(**RLCT, output_classes=[0, 2])
    for name in ("rlct_exact", "generalization_error_exact", "free_energy_exact"):
        rlct[name] = rlct[name] * 10
    assert set(violations({"rlct": rlct})) == set(check_claims({"rlct": rlct}).claim)


def test_the_worst_cell_has_the_least_slack_and_a_violation_is_named_apart():
    cube = lb.rlct_bounds(**RLCT | {"input_dim": [2, 3, 4]})
    slack, allowance = (
        xr.DataArray(values, coords=[cube.input_dim]) for values in ([-5, -2, 1], [9, 1, 0])
    )
    row = claims.check(Claim("mine", "me", "", "", lambda _: (0, slack, allowance)), cube)
    assert (row.min_slack, row.worst_cell) == (-5, "input_dim=2")
    assert (row.cells_violated, row.worst_violation) == (1, "input_dim=3")
