"""What a study reads in a Slurm job is followed as it is on the login node."""

import pytest

from sweeps import QUICK_POLLING, Sweep

pytestmark = pytest.mark.cluster

PLUGIN = """
import os, subprocess
import learnbounds as lb

@lb.study(seconds=1)
def reading(*, x: int):
    assert os.environ["SLURM_JOB_ID"]
    return int(subprocess.check_output(["cat", "number"])) * int(os.getenv("SCALE", 1))
"""


def test_a_programs_file_and_a_variable_count_but_a_jobs_own_variables_do_not(
    slurm, tmp_path, monkeypatch
):
    (tmp_path / "own.py").write_text(PLUGIN)
    (tmp_path / "number").write_text("3")
    config = {"plugins": ["own.py"], "reading": {"x": 1}, "plots": {"reading": False}}
    sweep = Sweep(tmp_path, config)
    sweep.command("run", "--slurm", "--partition", "work", "--", *QUICK_POLLING)
    assert sweep.cube("reading").value.item() == 3
    assert "Nothing to be done" in sweep.command("run", "--dry-run")
    monkeypatch.setenv("SCALE", "2")
    assert "the environment variable SCALE has changed" in sweep.command("run", "--dry-run")
    monkeypatch.delenv("SCALE")
    (tmp_path / "number").write_text("4")
    assert "number has changed" in sweep.command("run", "--dry-run")
