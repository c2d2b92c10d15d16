import os
import signal

import pytest
import xarray as xr

import learnbounds as lb
from sweeps import RISK, Sweep, wait_until

GROWN = RISK | {"depth": [1, 2, 3]}
MANY_SHARDS = {"risk": GROWN, "shard_seconds": 3e-4}


def kill(process):
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()


@pytest.mark.parametrize("program", [("run", "--cores", 2), ("--cores", 2, "--snakefile")])
def test_killed_at_every_stage_the_same_command_finishes(finished, program):
    finished.configure(MANY_SHARDS)
    options = {} if program[0] == "run" else {"program": "snakemake"}
    arguments = (*program, finished.source / "Snakefile") if options else program
    old, new = finished.cube("risk"), lb.simulate_risk(**GROWN)
    kept = {}
    for stage in ("risk", "risk", "aggregate", "plot", "publish"):
        logs = finished.stamps(f"logs/{stage}/*")
        process = finished.start(*arguments, **options)
        try:
            wait_until(lambda: finished.stamps(f"logs/{stage}/*") != logs)  # noqa: B023
        finally:
            kill(process)
        assert finished.cube("risk").identical(old) or finished.cube("risk").identical(new)
        assert kept.items() <= finished.stamps("shards/*/*.npz").items()
        kept = finished.stamps("shards/*/*.npz")
    finished.command(*arguments, **options)
    assert finished.stamps("shards/*/*") == kept
    xr.testing.assert_identical(finished.cube("risk"), new)
    assert not list(finished.results.rglob("*partial"))


def test_a_second_run_is_refused_while_the_first_is_alive(finished):
    finished.configure({"risk": RISK | {"trials": 10**10}})
    first = finished.start("run")
    try:
        wait_until(lambda: len(finished.stamps("logs/risk/*")) > 1)
        other = Sweep(finished.folder.parent / "other", {"risk": RISK})
        refusals = [
            other.run(None, "--results", finished.results, status=2),
            other.snakemake("--config", f"results={finished.results}", status=2),
            finished.command("gc", "--delete", status=2),
            finished.command("archive", "a.zip", status=2),
        ]
        assert all(f"in use by another run (process {first.pid} " in text for text in refusals)
        assert "4 to do" in finished.run(None, "--dry-run")
    finally:
        kill(first)


def truncate(content):
    return content[: len(content) // 2]


def flip_a_bit(content):
    return content[:900] + bytes([content[900] ^ 1]) + content[901:]


@pytest.mark.parametrize("damage", [truncate, flip_a_bit])
def test_a_damaged_shard_is_recomputed(forked, damage):
    (shard,) = forked.shards()
    content = shard.read_bytes()
    shard.write_bytes(damage(content))
    assert "truncated or altered" in forked.run()
    assert shard.read_bytes() == content
    xr.testing.assert_identical(forked.cube("risk"), lb.simulate_risk(**RISK))


def test_damaged_or_deleted_outputs_are_put_right(finished):
    cubes = list(finished.results.glob("**/risk.nc"))
    content, stamps = cubes[0].read_bytes(), finished.stamps("shards/*/*")
    for cube in cubes:
        cube.write_bytes(flip_a_bit(content))
    (finished.results / "claims.csv").unlink()
    finished.snakemake()
    assert [cube.read_bytes() for cube in cubes] == [content, content]
    assert (finished.results / "claims.csv").exists()
    assert finished.stamps("shards/*/*") == stamps


def test_a_notebook_keeps_the_old_cube_and_does_not_block_the_new(forked):
    old = forked.cube("risk")
    with xr.open_dataset(forked.results / "cubes" / "risk.nc") as notebook:
        forked.run({"risk": GROWN})
        xr.testing.assert_identical(notebook, old)
    assert forked.cube("risk").depth.size == 3


def test_a_write_that_runs_out_of_room_leaves_the_old_results(finished, forked):
    room = (finished.results / "cubes" / "risk.nc").stat().st_size // 2
    limit = f"resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    stamps = finished.stamps()
    finished.run({"risk": GROWN}, status=1, setup=limit)
    assert all(name.startswith("shards/") for name in finished.written_since(stamps))
    assert finished.cube("risk").depth.size == 1
    forked.run()
    xr.testing.assert_identical(finished.cube("risk"), lb.simulate_risk(**GROWN))
