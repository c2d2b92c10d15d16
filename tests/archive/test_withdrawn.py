"""Stored rows that a study has withdrawn are computed again, and the others stay in use.

store-68e223f.zip is part of a working folder that commit 68e223f wrote. Never regenerate it.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.config.reading import read_config_file
from sweeps import ForkedSweep, Lab


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("store-68e223f.zip"), tmp_path)
    return ForkedSweep(tmp_path)


def test_only_the_tanh_cell_that_reads_high_is_to_do(old):
    stored = old.cube("nonlinear_rlct").squeeze()
    is_high = (stored.tacit_dim == 4) & (stored.true_rank == 1)
    # Four units merged on the true one have λ = 5/3, and the old release found nothing amiss.
    assert stored.rlct_estimate.where(is_high).max() > 1.08 * 5 / 3
    assert stored.converged.all()

    plan = old.command("run", "--dry-run")
    assert "nonlinear_rlct: 3 of 4 cells stored, 1 to do" in plan
    assert "1 stored shard used only in part: the study has withdrawn rows: stored without" in plan
    assert "1 of 4 cells are pending" in old.command("export", "nonlinear_rlct", "a.nc", status=2)
    old.command("export", "nonlinear_rlct", "a.nc", "--partial")
    exported = xr.load_dataset(old.folder / "a.nc").squeeze()
    xr.testing.assert_equal(exported.rlct_estimate, stored.rlct_estimate.where(~is_high))
    assert "need every stored shard" in old.command("gc", "--delete")

    # The fixture has only the cubes among its published files.
    path = old.results / "provenance/manifest.json"
    manifest = json.loads(path.read_text())
    cubes = {name: digest for name, digest in manifest["files"].items() if "cubes/" in name}
    path.write_text(json.dumps(manifest | {"files": cubes}))
    assert "has withdrawn; `learnbounds run`" in old.command("archive", "a.zip", status=2)


def test_the_decoders_cells_with_too_few_errors_are_computed_again(old):
    before, keys = old.cube("learners"), read_config_file(old.folder / "config.yaml")["learners"]
    output = old.run({"learners": keys, "plots": {"learner_curves": False}, "recheck": False})
    assert "learners: 4 of 6 cells stored, 2 to do" in output
    assert "Warning" not in output

    after, fresh = old.cube("learners"), lb.train_learners(**keys)
    is_new = (after.learner == "decoder") & (after.n_samples > 2)
    expected = fresh.excess_risk.where(is_new, before.excess_risk)
    np.testing.assert_allclose(after.excess_risk, expected, rtol=1e-9)
    assert ((after.fits == 20_000) == is_new).all()

    old.command("archive", "a.zip")
    old.command("restore", "a.zip", "--results", "restored")
    assert "6 of 6 cells stored" in old.command("run", "--dry-run", "--results", "restored")


def test_a_users_fix_costs_only_the_rows_that_it_withdraws_and_only_once(tmp_path):
    lab = Lab(tmp_path)
    lab.define("return min(x, 2)", options="seconds=0.01, revision=1")
    assert lab.values(x=[1, 2, 3, 4]) == [1, 2, 2, 2]

    options = "seconds=0.01, revision=1, withdrawn={'capped': lambda rows: rows['x'] > 2}"
    lab.define("return x", options=options)
    assert "2 of 4 cells stored, 2 to do" in lab.plan()
    assert lab.values() == [1, 2, 3, 4]
    assert "4 of 4 cells stored, 0 to do" in lab.plan()

    for faulty, message in [("rows['y'] > 2", "reads 'y'"), ("1 < rows['x'] < 4", "with & and")]:
        lab.define("return x", options=f"revision=1, withdrawn={{'new': lambda rows: {faulty}}}")
        assert message in lab.finish("--dry-run", status=2)


def test_withdrawn_needs_a_reason():
    with pytest.raises(lb.InputError, match="withdrawn=: give a dict"):

        @lb.study(withdrawn=lambda rows: True)
        def own(*, x: int):
            return x
