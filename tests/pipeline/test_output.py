"""What a run shows: one bar, a short summary, and each trouble once."""

import io
import os
import pty
import re
from contextlib import suppress

import pytest

import learnbounds as lb
from learnbounds.pipeline import display
from learnbounds.pipeline.display import Display, Progress
from sweeps import Lab, Sweep

BROKEN_PLOTS = """
@own.plot
def first(cube):
    '''One.'''
    raise ZeroDivisionError("on purpose")

@own.plot
def second(cube):
    '''Two.'''
    os.kill(os.getpid(), 9)
"""


@pytest.fixture
def lab(tmp_path):
    config = {"plugins": ["own.py"], "own": {"x": [1, 2, 3, 4, 5, 6]}, "plots": {"own": False}}
    return Lab(tmp_path, config)


def test_a_terminal_gets_one_bar_that_moves_within_a_shard(lab):
    # The fourth cell waits until the terminal has shown the first three.
    wait = "while x == 4 and subprocess.call(['test', '-e', 'seen']): time.sleep(0.05)"
    lab.define(f"{wait}\nos.system('echo noise')\nreturn x")
    ours, theirs = pty.openpty()
    run = Sweep(lab.folder).start(
        "run", "--cell-timeout", 60, "--", "--until", "simulate_own", stdout=theirs
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # As Linux ends a terminal.
        while chunk := os.read(ours, 4096):
            shown += chunk
            if b" 3/6 cells" in shown:
                (lab.folder / "seen").touch()
    os.close(ours)
    assert run.wait() == 0, shown
    lines = shown.decode().removesuffix("\r\n").split("\r\n")
    (bar,) = [line for line in lines if "%|" in line]
    assert re.match(r"100%\|\S+\| 6/6 cells, 1/1 jobs", bar.rpartition("\r")[2])
    assert len(lines) == 4, lines
    (log,) = lab.results.glob("logs/own/*.log")
    assert log.read_text().count("noise") == 6


def test_a_file_gets_a_few_lines_however_long_the_run(monkeypatch):
    stream, clock = io.StringIO(), iter(range(1, 10**6, 7))
    monkeypatch.setattr(display, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    shown = Display(stream)
    for done in range(1000):
        shown.show(Progress(cells=1000, done_cells=done))
    shown.show(Progress(cells=1000, done_cells=1000), is_last=True)
    percents = [line.split("%")[0] for line in stream.getvalue().split("\n")[:-1]]
    assert percents == [str(percent) for percent in range(10, 101, 10)]
    assert "\r" not in stream.getvalue()


def test_the_rest_is_in_the_log_or_shown_when_asked_for(finished):
    log = max((finished.folder / ".snakemake/log").iterdir()).read_text()
    assert "Finished jobid" in log
    for options in (["--verbose"], ["--", "--printshellcmds"]):
        (finished.results / "claims.csv").unlink()
        assert "Finished jobid" in finished.run(None, *options, with_snakemake=True)
    assert "Deleting" in finished.run(None, "--", "--delete-all-output")


def test_a_bad_snakemake_option_is_refused_before_any_work(lab):
    lab.define("return x", options="")
    assert lab.finish("--", "--no-such", status=2) == "Error: unrecognized arguments: --no-such\n"
    assert not lab.results.exists()


def test_each_trouble_is_shown_once(lab):
    lab.define("return x")
    other = "@lb.study(seconds=1)\ndef bad(*, x: int):\n    return [][x] if x else x\n"
    lab.write({"own.py": (lab.folder / "own.py").read_text() + BROKEN_PLOTS + other})
    sweeps = {"own": {"x": 1}, "bad": {"x": [0, 1, 2]}, "shard_seconds": 1}
    lab.configure({"plugins": ["own.py"], "plots": {"own": False}} | sweeps)
    output = Sweep(lab.folder).run(status=1)
    once = [
        "in bad",
        "bad failed at x=1",
        "bad failed at x=2",
        "on purpose\n",
        "2/4 cells, 2 failed",
    ]
    once += ["A job failed: plot own_first", "A job failed: plot own_second. It died of signal 9"]
    assert [text for text in once if output.count(text) != 1] == [], output
    assert not re.search("Error in rule|CalledProcessError|WorkflowError", output), output


def test_python_runs_show_a_summary_and_can_recompute_or_keep(lab, monkeypatch, capsys):
    lab.define("return x")
    lab.simulate()
    monkeypatch.chdir(lab.folder)
    lb.run("config.yaml", recompute="own")
    shown = capsys.readouterr()
    assert "own: 0 of 6 cells stored" in shown.out
    assert re.search(r"^100% done: 6/6 cells", shown.out, re.MULTILINE)
    assert (len(shown.out.splitlines()), shown.err) == (6, "")
    with pytest.raises(lb.InputError, match="both --keep and --recompute"):
        lb.run("config.yaml", recompute=["own"], keep="own")
    with pytest.raises(lb.InputError, match=r"keep: .*'own'"):
        lb.run("config.yaml", keep=["onw"])
    with pytest.raises(lb.InputError, match="recompute: give the names"):
        lb.run("config.yaml", recompute=True)
