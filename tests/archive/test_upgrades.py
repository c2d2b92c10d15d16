"""Results that earlier releases wrote. Never regenerate a fixture: it stands for users' own.

store-1.zip is part of a working folder of commit f7bc80e, the release of format version 1, and
store-2.zip the same for version 2.
"""

import shutil
from pathlib import Path

import xarray as xr

from learnbounds.config.reading import read_config_file
from sweeps import ForkedSweep

SIMULATED = ("risk", "rlct_mcmc", "posterior")


def test_a_format_1_store_is_reused_untouched_and_can_be_extended(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("store-1.zip"), tmp_path)
    sweep, config = ForkedSweep(tmp_path), read_config_file(tmp_path / "config.yaml")
    old, stamps = {name: sweep.cube(name) for name in SIMULATED}, sweep.stamps("shards/*/*")
    sweep.command("gc", "--delete")
    figures = (
        "error_curves sampled_rlct tacit_concepts posterior_generalization posterior_free_energy"
    )
    more = config["rlct_mcmc"] | {"study": "rlct_mcmc", "replicates": 2}
    hidden = [*figures.split(), "more_sampled_rlct", "more_tacit_concepts"]
    output = sweep.run(config | {"more": more, "plots": dict.fromkeys(hidden, False)})

    for name, cells in zip(SIMULATED, (8, 2, 2), strict=True):
        assert f"{name}: {cells} of {cells} cells stored, 0 to do" in output
        xr.testing.assert_allclose(sweep.cube(name)[list(old[name])], old[name], rtol=1e-12)
    assert "more: 0 of 2 cells stored, 2 to do (2 of 4 replicates left)" in output
    added = sweep.stamps("shards/*/*").keys() - stamps.keys()
    assert {name.split("/")[1] for name in added} == {"rlct_mcmc"}
    assert stamps.items() < sweep.stamps("shards/*/*").items()
    assert sweep.cube("rlct_mcmc").rhat_rank.isnull().all()
    assert sweep.cube("rlct_mcmc").near_limit.notnull().all()
    assert not (sweep.results / "edited").exists()

    sweep.command("archive", "a.zip")
    assert sweep.command("verify", "a.zip", "--recompute", 2).count("they agree") == 4


def test_a_format_2_store_is_reused_with_its_replicates_and_its_own_study(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("store-2.zip"), tmp_path)
    sweep = ForkedSweep(tmp_path)
    for name in ("own", "diagonal"):
        sweep.command("export", name, "a.nc")  # Refused if any cell is not stored.
        old = sweep.cube(name)
        xr.testing.assert_allclose(xr.load_dataset(tmp_path / "a.nc")[list(old)], old, rtol=1e-12)
