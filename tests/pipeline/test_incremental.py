"""Config edits: each recomputes what it changes, and nothing else."""

import shutil

import numpy as np
import xarray as xr

import learnbounds as lb
from learnbounds.store.shards import Shard
from sweeps import FANO, PNG_ONLY, POSTERIOR, RISK, ForkedSweep, no_plots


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
    grown = {"risk": RISK | {"input_dim": [3, 4, 5]}}
    finished.run(grown, "--results", finished.results, with_snakemake=True)
    assert simulated(finished, stamps, "input_dim") == {5}


def test_growing_shrinking_and_going_back(finished):
    def run(section):
        stamps = finished.stamps()
        finished.run({"risk": section} | no_plots("risk"))
        xr.testing.assert_identical(finished.cube("risk"), lb.simulate_risk(**section))
        return stamps

    assert simulated(finished, run(RISK | {"input_dim": [2, 3, 4]}), "input_dim") == {2}
    grown = RISK | {"input_dim": [2, 3, 4], "n_samples": [10, 30, 100]}
    assert simulated(finished, run(grown), "n_samples") == {30}
    assert not simulated(finished, run(RISK | {"input_dim": [2, 4], "n_samples": 30}), "depth")
    assert not simulated(finished, run(RISK), "depth")


def test_a_new_sample_size_leaves_stored_posterior_cells_alone(tmp_path):
    sweep = ForkedSweep(tmp_path)
    sweep.run({"posterior": POSTERIOR} | no_plots("posterior"))
    stamps = sweep.stamps()
    grown = POSTERIOR | {"n_samples": [50, 100, 400]}
    sweep.run({"posterior": grown} | no_plots("posterior"))
    assert simulated(sweep, stamps, "n_samples") == {100}
    xr.testing.assert_identical(sweep.cube("posterior"), lb.simulate_posterior(**grown))


def test_a_setting_recomputes_its_own_study_and_a_dropped_study_leaves(finished):
    (finished.results / "plots" / "mine.png").write_text("the user's own")
    finished.run({"risk": RISK, "fano": FANO} | PNG_ONLY)
    stamps = finished.stamps()
    first = finished.cube("risk")
    fanos_files = {"cubes/fano.nc", "plots/risk_gap.png"}
    assert fanos_files < stamps.keys()
    assert ",fano," in (finished.results / "claims.csv").read_text()
    assert "cubes/fano.nc" in (finished.results / "report.html").read_text(encoding="utf-8")
    finished.run({"risk": RISK | {"trials": 600}, "fano": FANO} | PNG_ONLY)
    written = finished.written_since(stamps)
    assert {name.split("/")[1] for name in written if "shards/" in name} == {"risk"}
    assert not written & fanos_files
    assert not np.array_equal(finished.cube("risk").excess_risk, first.excess_risk)

    stamps = finished.stamps()
    finished.run({"risk": RISK} | PNG_ONLY)
    assert set(finished.stamps("cubes/*")) == {"cubes/risk.nc"}
    assert set(finished.stamps("plots/*.png")) == {"plots/error_curves.png", "plots/mine.png"}
    assert ",fano," not in (finished.results / "claims.csv").read_text()
    assert "cubes/fano.nc" not in (finished.results / "report.html").read_text(encoding="utf-8")
    assert not simulated(finished, stamps, "depth")
    xr.testing.assert_identical(finished.cube("risk"), first)


def test_asking_snakemake_for_a_cube_by_name_never_gets_a_stale_one(finished):
    finished.snakemake("results/cubes/risk.nc", "--config", "seed=5")
    xr.testing.assert_identical(finished.cube("risk"), lb.simulate_risk(**RISK, seed=5))


def test_a_dry_run_reports_each_study_and_changes_nothing(finished):
    stamps = finished.stamps()
    slow = POSTERIOR | {"n_samples": list(range(100, 600)), "datasets": 1_000_000}
    config = {"risk": RISK | {"input_dim": [3, 4, 5]}, "fano": FANO, "posterior": slow}
    output = finished.run(config, "--dry-run")
    assert "risk: 4 of 6 cells stored, 2 to do" in output
    assert "fano: 0 of 6 cells stored, 6 to do" in output
    assert "days on one core" in output
    assert "risk: 4 of 6 cells stored" in finished.snakemake("--dry-run")
    assert "simulate_risk" in finished.run(None, "--", "-n")
    assert finished.stamps() == stamps
