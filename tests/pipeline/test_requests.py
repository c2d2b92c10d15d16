"""A study's threads and GPUs on this machine. The GPUs are only names."""

import os
import re
import subprocess
import sys
import uuid
from itertools import combinations
from types import SimpleNamespace

import pytest

import learnbounds as lb
from learnbounds.config.model import load_config
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.packing import Packing
from learnbounds.support import gpus
from sweeps import ROOT, Lab, Sweep

TELLING = """
    import numba, threadpoolctl
    start = time.time()
    time.sleep({seconds})
    pools = {{pool["num_threads"] for pool in threadpoolctl.threadpool_info()}}
    pools.add(numba.config.NUMBA_NUM_THREADS)
    devices = os.getenv("CUDA_VISIBLE_DEVICES")
    print("cell", start, time.time(), devices, *pools)
    return x
"""


@pytest.fixture
def devices(monkeypatch):
    """Three names that no other test is claiming."""
    names = [f"GPU-{uuid.uuid4()}" for _ in range(3)]
    monkeypatch.setenv(gpus.VISIBLE, ",".join(names))
    return names


def cells(sweep, stage):
    logs = "".join(path.read_text() for path in sweep.results.glob(f"logs/{stage}/*.log"))
    return [
        SimpleNamespace(start=float(start), end=float(end), devices=devices.split(","), pools=pools)
        for start, end, devices, pools in re.findall(r"cell ([\d.]+) (\S+) (\S*) (.*)", logs)
    ]


def agenda(lab, **packing):
    return Agenda(load_config(lab.folder / "config.yaml"), lab.results, Packing(**packing))


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="BLAS takes no more than the cores")
def test_timing_shards_and_checks_get_the_studys_threads_and_gpus(tmp_path, monkeypatch, devices):
    lab = Lab(tmp_path)
    lab.define(TELLING.format(seconds=0.1), options="threads=2, gpus=2")
    monkeypatch.chdir(tmp_path)
    config = {"plugins": ["own.py"], "own": {"x": [1, 2, 3, 4, 5]}, "plots": {"own": False}}
    lb.run(config)
    assert len(lab.shards()) == 2  # Of the timing, and of the rest.
    lab.configure(config | {"own": {"x": [1, 2, 3, 4, 5, 6]}})
    Sweep(tmp_path).snakemake("--until", "grid")
    assert (len(cells(lab, "own")), bool(cells(lab, "recheck"))) == (5, True)
    for cell in cells(lab, "*"):
        assert (cell.devices, cell.pools) == (devices[:2], "2")


def test_jobs_at_one_time_have_different_gpus(tmp_path, monkeypatch, devices):
    monkeypatch.setenv(gpus.VISIBLE, ",".join(devices[:2]))
    lab = Lab(tmp_path, {"plugins": ["own.py"], "own": {"x": [1, 2, 3]}, "shard_seconds": 1})
    meet = """
    Path(f"{tempfile.gettempdir()}/started-{x}").touch()
    while len(list(Path(tempfile.gettempdir()).glob("started-*"))) < 2:
        time.sleep(0.01)
    """
    (tmp_path / "meeting").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "meeting"))
    body = TELLING.format(seconds=0).replace("\n    time.sleep(0)\n", meet.rstrip(" "))
    lab.define(body, options="gpus=1, seconds=1")
    options = ("--snakefile", ROOT / "Snakefile", "--cores", 3, "--until", "simulate_own")
    Sweep(tmp_path).command(*options, program="snakemake")
    pairs = combinations(cells(lab, "own"), 2)
    together = [(a, b) for a, b in pairs if a.start < b.end and b.start < a.end]
    assert together
    assert all(sorted(a.devices + b.devices) == sorted(devices[:2]) for a, b in together)


def test_a_claim_waits_for_another_process_and_outlives_no_crash(devices):
    code = "from learnbounds.support.gpus import *\nwith claimed_gpus(2) as d: print(*d); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"PYTHONPATH": str(ROOT / "workflow")}
    command = [sys.executable, "-u", "-c", code]
    with subprocess.Popen(command, env=environment, **pipes) as holder:
        assert holder.stdout.readline().split() == devices[:2]
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv(gpus.VISIBLE, os.environ[gpus.VISIBLE])  # Which a claim changes.
            with gpus.claimed_gpus(1) as claimed:
                assert claimed == devices[2:]
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(gpus, "time", SimpleNamespace(sleep=lambda _: holder.kill()))
            with gpus.claimed_gpus(3) as claimed:
                assert claimed == devices
        assert holder.wait() == -9


@pytest.mark.parametrize(
    ("visible", "usable"),
    [(None, ["0", "1"]), ("", []), ("-1", []), ("3, 1,3", ["3", "1"]), ("GPU-b,-1,0", ["GPU-b"])],
)
def test_the_users_devices_come_before_the_machines(tmp_path, monkeypatch, visible, usable):
    listing = (
        "GPU 0: A100 (UUID: GPU-aa)\n  MIG 1g Device 0: (UUID: MIG-c)\nGPU 1: T4 (UUID: GPU-bb)"
    )
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(gpus, "_installed", gpus._installed.__wrapped__)
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    if visible is not None:
        monkeypatch.setenv(gpus.VISIBLE, visible)
    assert gpus.usable_gpus() == usable
    assert gpus._identity("1") == gpus._identity("GPU-b") != gpus._identity("0")


def test_too_few_gpus_are_refused_only_where_cells_need_them(tmp_path, devices):
    lab = Lab(tmp_path)
    lab.define("return x", options="gpus=2")
    lab.environment = {gpus.VISIBLE: devices[0]}
    assert "0 of 2 cells stored" in lab.plan(x=[1, 2])
    assert f"own asks for 2 GPUs, and {gpus.VISIBLE}='{devices[0]}' names 1" in lab.simulate(
        status=2
    )
    assert not lab.stamps()
    lab.environment = {}
    lab.simulate()
    lab.environment = {gpus.VISIBLE: ""}
    assert "Results are in" in lab.finish()


def test_a_study_with_no_gpus_keeps_the_users_devices_and_asks_for_none(tmp_path, devices):
    lab = Lab(tmp_path)
    lab.define(TELLING.format(seconds=0))
    lab.simulate(x=1)
    assert [cell.devices for cell in cells(lab, "own")] == [devices]
    lab.configure({"plugins": ["own.py"], "own": {"x": 2}})
    jobs = agenda(lab).jobs()
    assert jobs.gpu_resource(jobs.tasks.values()) == {}


def test_more_threads_than_cores_are_cut_down_aloud(tmp_path):
    lab = Lab(tmp_path)
    lab.define(TELLING.format(seconds=0), options="threads=4")
    lab.configure({"plugins": ["own.py"], "own": {"x": 1}})
    output = Sweep(tmp_path).command("run", "--cores", 1, "--", "--until", "simulate_own")
    assert "own asks for 4 threads, and gets 1" in output
    assert [cell.pools for cell in cells(lab, "own")] == ["1"]


@pytest.mark.parametrize(
    ("threads", "count", "workers"), [(1, 0, 8), (4, 0, 2), (9, 0, 1), (2, 1, 3)]
)
def test_rows_are_packed_for_the_jobs_that_fit_at_once(devices, threads, count, workers):
    assert Packing(workers=8).for_jobs_with(threads, count).workers == workers
    assert Packing(workers=8, on_cluster=True).for_jobs_with(threads, count).workers == 8
