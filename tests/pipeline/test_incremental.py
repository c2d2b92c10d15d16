"""Config edits: each recomputes what it changes, and nothing else."""

import shutil

import numpy as np
import xarray as xr

import learnbounds as lb
from learnbounds.store.shards import Shard
from sweeps import FANO, POSTERIOR, RISK, ForkedSweep


def simulated(sweep, stamps, axis):
    """The values of `axis` in the cells that were simulated after `stamps`."""
    names = [name for name in sweep.written_since(stamps) if name.startswith("shards/")]
    return {v for name in names for v in Shard(sweep.results / name).coordinates[axis].tolist()}


def test_an_equivalent_config_or_a_moved_folder_recomputes_nothing(finished):
    stamps = finished.stamps()
    assert "Nothing to be done" in finished.run()
    reordered = dict(reversed(RISK.items())) | {"input_dim": [4, 3, 4], "n_samples": ["1e2", 10]}
    finished.run({"risk": reordered | {"sigma": 1}, "seed": 0})
    shutil.rmtree(finished.folder / ".snakemake")
    finished.snakemake()
    assert finished.written_since(stamps) == set()

    finished.results = finished.results.rename(finished.folder.parent / "moved {here} <$now>")
    assert "Nothing to be done" in finished.run(None, "--results", finished.results)
    assert finished.written_since(stamps) == set()
    finished.run({"risk": RISK | {"input_dim": [3, 4, 5]}}, "--results", finished.results)
    assert simulated(finished, stamps, "input_dim") == {5}


def test_growing_shrinking_and_going_back(forked):
    def run(section):
        stamps = forked.stamps()
        forked.run({"risk": section})
        xr.testing.assert_identical(forked.cube("risk"), lb.simulate_risk(**section))
        return stamps

    assert simulated(forked, run(RISK | {"input_dim": [2, 3, 4]}), "input_dim") == {2}
    grown = RISK | {"input_dim": [2, 3, 4], "n_samples": [10, 30, 100]}
    assert simulated(forked, run(grown), "n_samples") == {30}
    assert not simulated(forked, run(RISK | {"input_dim": [2, 4], "n_samples": 30}), "depth")
    assert not simulated(forked, run(RISK), "depth")


def test_a_new_sample_size_leaves_stored_posterior_cells_alone(tmp_path):
    sweep = ForkedSweep(tmp_path)
    sweep.run({"posterior": POSTERIOR})
    stamps, grown = sweep.stamps(), POSTERIOR | {"n_samples": [50, 100, 400]}
    sweep.run({"posterior": grown})
    assert simulated(sweep, stamps, "n_samples") == {100}
    xr.testing.assert_identical(sweep.cube("posterior"), lb.simulate_posterior(**grown))


def test_a_setting_recomputes_its_own_study_and_a_dropped_study_leaves(forked):
    (forked.results / "plots" / "mine.png").write_text("the user's own")
    forked.run({"risk": RISK, "fano": FANO})
    stamps, first = forked.stamps(), forked.cube("risk")
    forked.run({"risk": RISK | {"trials": 600}, "fano": FANO})
    written = forked.written_since(stamps)
    assert {name.split("/")[1] for name in written if "shards/" in name} == {"risk"}
    assert not written & {"cubes/fano.nc", "plots/risk_gap.png"}
    assert not np.array_equal(forked.cube("risk").excess_risk, first.excess_risk)

    stamps = forked.stamps()
    forked.run({"risk": RISK})
    assert set(forked.stamps("cubes/*")) == {"cubes/risk.nc"}
    assert set(forked.stamps("plots/*.png")) == {"plots/error_curves.png", "plots/mine.png"}
    assert ",fano," not in (forked.results / "claims.csv").read_text()
    assert "cubes/fano.nc" not in (forked.results / "report.html").read_text(encoding="utf-8")
    assert not simulated(forked, stamps, "depth")
    xr.testing.assert_identical(forked.cube("risk"), first)


def test_asking_snakemake_for_a_cube_by_name_never_gets_a_stale_one(finished):
    finished.snakemake("results/cubes/risk.nc", "--config", "seed=5")
    xr.testing.assert_identical(finished.cube("risk"), lb.simulate_risk(**RISK, seed=5))


def test_a_dry_run_reports_each_study_and_changes_nothing(finished):
    stamps = finished.stamps()
    slow = POSTERIOR | {"n_samples": list(range(100, 5000)), "datasets": 100_000}
    config = {"risk": RISK | {"input_dim": [3, 4, 5]}, "fano": FANO, "posterior": slow}
    output = finished.run(config, "--dry-run")
    assert "risk: 4 of 6 cells stored, 2 to do" in output
    assert "fano: 0 of 6 cells stored, 6 to do" in output
    assert "days on one core" in output
    assert "risk: 4 of 6 cells stored" in finished.snakemake("--dry-run")
    assert "simulate_risk" in finished.run(None, "--", "-n")
    assert finished.stamps() == stamps
