"""Files that we did not write, and shards that we did, are never lost."""

import re

import numpy as np
import pytest

from sweeps import FANO, RISK, Sweep, call, no_plots


@pytest.mark.parametrize(
    "name", ["report.html", "cubes/fano.nc", "provenance/manifest.json", "plots/risk_gap.pdf"]
)
def test_a_users_file_in_the_way_stops_the_run_before_any_work(tmp_path, monkeypatch, name):
    monkeypatch.chdir(Sweep(tmp_path, {"fano": FANO}).folder)
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    assert f"{name} is in the way" in call("run", "--results", ".", status=2)
    assert (tmp_path / name).read_text() == "{}"
    assert not (tmp_path / "shards").exists()


def test_a_run_and_gc_leave_a_users_other_files_alone_and_prune_only_their_own(finished):
    names = ("cubes/fano.nc", "logs/risk/notes.log", ".work/products/a/b", "shards/risk/mine.npz")
    mine = [finished.results / name for name in (*names, f"shards/mine/{'a' * 20}.npz")]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            np.savez(file, x=1)
    (old,) = set(finished.shards()) - set(mine)
    logs = finished.stamps("logs/*/*")
    finished.configure({"risk": RISK | {"trials": 400}} | no_plots("risk"))
    assert "1 stored shard not used: made with trials=500" in finished.run(None, "--dry-run")
    finished.command("gc", "--delete")
    assert old.exists(), "the published results rest on it"

    finished.run()
    assert logs.keys() & finished.stamps("logs/*/*").keys() == {"logs/risk/notes.log"}
    assert old.name in finished.command("gc")
    assert old.exists()
    finished.command("gc", "--delete")
    assert not old.exists()
    assert all(path.exists() for path in mine)
    assert "Nothing to be done" in finished.run()


def test_deleting_or_forcing_all_output_keeps_the_shards(finished):
    stamps = finished.stamps("shards/*/*")
    forced = finished.snakemake("--forceall", "--dry-run")
    assert re.search("^aggregate +1$", forced, re.MULTILINE), forced
    assert "simulate_risk" not in forced
    assert list(finished.results.glob(".work/products/aggregate/*"))
    finished.snakemake("--delete-all-output")
    assert not list(finished.results.glob(".work/products/aggregate/*"))
    assert finished.stamps("shards/*/*") == stamps


def test_the_archive_rule_keeps_a_zip_that_is_not_ours(finished):
    (finished.results / "archive.zip").write_text("mine")
    assert "archive.zip" in finished.snakemake("archive", "--forceall", status=1)
    assert (finished.results / "archive.zip").read_text() == "mine"
