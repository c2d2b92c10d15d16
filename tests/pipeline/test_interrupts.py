import os
import signal
from contextlib import suppress

import psutil
import pytest

from sweeps import HEED_CTRL_C, ForkedSweep, Sweep, wait_until

PLUGIN = """
import pathlib, time
import learnbounds as lb

calls = 0

@lb.study(seconds=1)
def stalling(rng, *, size: int):
    global calls
    if (calls := calls + 1) == 3:
        pathlib.Path("stalled").touch()
        try:
            {stall}
        except KeyboardInterrupt:  # As scikit-learn's fit does.
            pass
    return rng.normal()
"""


def a_job_is_starting(run):
    with suppress(psutil.Error):
        children = psutil.Process(run.pid).children(recursive=True)
        return any(".snakemake/scripts" in " ".join(child.cmdline()) for child in children)


@pytest.mark.parametrize(
    ("send", "stall", "stored"),
    [
        (os.killpg, "time.sleep(600)", 0),
        (os.killpg, "time.sleep(600)", 2),
        (os.kill, "sum(range(10**15))", 2),  # It stays in C, where Python hears no signal.
    ],
)
def test_ctrl_c_stops_every_job_quietly_and_keeps_finished_cells(tmp_path, send, stall, stored):
    (tmp_path / "plugin.py").write_text(PLUGIN.format(stall=stall))
    sweep = Sweep(tmp_path, {"plugins": ["plugin.py"], "stalling": {"size": [1, 2, 3]}})
    run = sweep.start("run", setup=HEED_CTRL_C)
    try:
        wait_until((tmp_path / "stalled").exists if stored else lambda: a_job_is_starting(run))
        send(run.pid, signal.SIGINT)
        output = run.communicate(timeout=120)[0]  # The jobs hold the pipe until they end.
    finally:
        with suppress(ProcessLookupError):
            os.killpg(run.pid, signal.SIGKILL)
    assert (run.returncode, output.splitlines()[-1]) == (130, "Interrupted."), output
    assert "Traceback" not in output
    assert "Error" not in output
    assert "A job failed" not in output
    assert f"{stored} of 3 cells stored" in ForkedSweep(tmp_path).run(None, "--dry-run")
