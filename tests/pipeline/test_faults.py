import signal

import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.store.atomic import PARTIAL_SUFFIX
from sweeps import PNG_ONLY, RISK, ROOT, ForkedSweep, no_plots, wait_until

GROWN = RISK | {"depth": [1, 2, 3]}
MANY_SHARDS = {"risk": GROWN, "shard_seconds": 3e-4} | PNG_ONLY
NO_PLOT = no_plots("risk")


def kill_at_next_job(sweep, stage, *arguments, **options):
    """Start a command, and kill it and its jobs once a job of this stage has begun."""
    logs = sweep.stamps(f"logs/{stage}/*")
    command = sweep.start(*arguments, **options)
    try:
        wait_until(lambda: sweep.stamps(f"logs/{stage}/*") != logs or command.status is not None)
    finally:
        output = command.kill()
    # On a very busy machine the run may finish before the kill comes.
    assert command.status in (-signal.SIGKILL, 0), output
    return command.status


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("learnbounds", ["run", "--cores", 2]),
        ("snakemake", ["--cores", 2, "--snakefile", ROOT / "Snakefile"]),
    ],
)
def test_killed_at_every_stage_the_same_command_finishes(finished, program, arguments):
    finished.configure(MANY_SHARDS)
    finished.saves_library = True  # Then publishing lasts long enough to be cut short.
    options = {"program": program, "with_snakemake": True}
    old = finished.cube("risk")
    new = lb.simulate_risk(**GROWN)
    kept = {}
    statuses = []
    for stage in ("risk", "risk", "aggregate", "plot", "publish"):
        statuses.append(kill_at_next_job(finished, stage, *arguments, **options))
        assert finished.cube("risk").identical(old) or finished.cube("risk").identical(new)
        assert kept.items() <= finished.stamps("shards/*/*.npz").items()
        kept = finished.stamps("shards/*/*.npz")
    assert -signal.SIGKILL in statuses
    finished.command(*arguments, **options)
    assert finished.stamps("shards/*/*") == kept
    xr.testing.assert_identical(finished.cube("risk"), new)
    assert not list(finished.results.rglob(f"*{PARTIAL_SUFFIX}"))


def test_a_second_run_is_refused_while_the_first_is_alive(finished):
    finished.configure({"risk": RISK | {"trials": 10**10}})
    first = finished.start("run", with_snakemake=True)
    try:
        wait_until(lambda: len(finished.stamps("logs/risk/*")) > 1)
        other = ForkedSweep(finished.folder.parent / "other", {"risk": RISK})
        refusals = [
            other.run(None, "--results", finished.results, status=2),
            other.snakemake("--config", f"results={finished.results}", status=2),
            finished.command("gc", "--delete", status=2),
            finished.command("archive", "a.zip", status=2),
        ]
        assert all(f"in use by another run (process {first.pid} " in text for text in refusals)
        assert "4 to do" in finished.run(None, "--dry-run")
    finally:
        first.kill()


def truncate(content):
    return content[: len(content) // 2]


def flip_a_bit(content):
    return content[:900] + bytes([content[900] ^ 1]) + content[901:]


@pytest.mark.parametrize("damage", [truncate, flip_a_bit])
def test_a_damaged_shard_is_recomputed(finished, damage):
    (shard,) = finished.shards()
    content = shard.read_bytes()
    shard.write_bytes(damage(content))
    assert "truncated or altered" in finished.run({"risk": RISK} | NO_PLOT)
    assert shard.read_bytes() == content
    xr.testing.assert_identical(finished.cube("risk"), lb.simulate_risk(**RISK))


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


def test_a_notebook_keeps_the_old_cube_and_does_not_block_the_new(finished):
    old = finished.cube("risk")
    with xr.open_dataset(finished.results / "cubes" / "risk.nc") as notebook:
        finished.run({"risk": GROWN} | NO_PLOT)
        xr.testing.assert_identical(notebook, old)
    assert finished.cube("risk").depth.size == 3


def test_a_write_that_runs_out_of_room_leaves_the_old_results(finished):
    room = (finished.results / "cubes" / "risk.nc").stat().st_size // 2
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({room}, {room}))"
    stamps = finished.stamps()
    output = finished.run({"risk": GROWN} | NO_PLOT, status=1, setup=limit, with_snakemake=True)
    assert "A job failed: cube of risk" in output, output
    assert all(name.startswith("shards/") for name in finished.written_since(stamps))
    assert finished.cube("risk").depth.size == 1
    finished.run()
    xr.testing.assert_identical(finished.cube("risk"), lb.simulate_risk(**GROWN))
