"""Checks of stored cells and timing, which a run finishes before it plans the rest."""

from pathlib import Path

import pytest

import learnbounds as lb
from learnbounds.config.model import load_config
from learnbounds.pipeline import session as sessions
from learnbounds.pipeline.agenda import Agenda
from learnbounds.pipeline.failures import JobsFailedError
from learnbounds.pipeline.first_jobs import Submission
from learnbounds.pipeline.packing import Packing
from learnbounds.pipeline.snakemake_options import for_our_snakefile
from sweeps import Lab

# Files would count as the study's inputs, so it tells of its calls in the job's log.
BODY = """
    print("called with", x)
    return x
"""


@pytest.fixture
def grown(tmp_path, monkeypatch):
    """A sweep with stored cells, and one more to do, so that a check is due."""
    lab = Lab(tmp_path)
    lab.define(BODY)
    lab.simulate(x=[1, 2])
    assert "to do first: a check" in lab.plan(x=[1, 2, 3])
    monkeypatch.chdir(tmp_path)
    return lab


def start(said, submission=None):
    config = load_config(Path("config.yaml"))
    return sessions.session(config, Path("results"), Packing(), said.append, (), submission)


def spoil(monkeypatch, change):
    """Have `change` alter each agenda, which it gets with the number of those before it."""
    made = []

    def spoiled(*arguments):
        agenda = Agenda(*arguments)
        change(agenda, len(made))
        made.append(agenda)
        return agenda

    monkeypatch.setattr(sessions, "Agenda", spoiled)


@pytest.mark.parametrize("options", [None, ["all", "--cores", "1", "--until", "grid", "--touch"]])
def test_a_check_is_finished_before_the_run_plans(grown, options):
    submission = options and Submission(for_our_snakefile(options), grown.folder, verbose=False)
    with start([], submission) as (agenda, _):
        assert not agenda.first_checks
        assert agenda.sweeps["own"].stored_cells == 2
    (log,) = grown.results.glob("logs/recheck/*.log")
    assert "called with 1" in log.read_text()
    assert (grown.folder / ".snakemake").exists() == bool(options)


def test_cells_that_are_missing_after_a_check_are_announced_and_planned(grown, monkeypatch):
    def add_notes(agenda, number):
        agenda.notes.append("An old note.")
        if number > 0:
            agenda.notes.append("A new note.")

    def check_and_lose(tasks, *arguments, run_first=sessions.run_first):
        run_first(tasks, *arguments)
        if tasks:
            grown.shards()[0].unlink()

    spoil(monkeypatch, add_notes)
    monkeypatch.setattr(sessions, "run_first", check_and_lose)
    with start(said := []) as (agenda, _):
        assert agenda.sweeps["own"].stored_cells == 0
    assert said[1].startswith("own: 0 of 3 cells stored, 3 to do")
    assert said[1].endswith("\nA new note.")
    assert "An old note." not in said[1]


def test_an_agenda_that_is_refused_after_a_check_has_removed_nothing(grown, monkeypatch):
    def refuse():
        raise lb.InputError("too much to compute again")

    def refuse_the_second(agenda, number):
        if number == 1:
            agenda.adopt = refuse

    spoil(monkeypatch, refuse_the_second)
    next(grown.results.glob(".work/products/grid/*/grid.json")).write_text("damaged")
    (grown.results / ".a.learnbounds-partial").touch()
    before = grown.stamps()
    with pytest.raises(lb.InputError, match="too much"), start([]):
        pass
    assert before.keys() <= grown.stamps().keys()


def test_an_edit_under_a_pinned_revision_is_refused_though_another_check_is_due(tmp_path):
    lab = Lab(tmp_path)
    lab.define("return x", options="seconds=0.01, revision=1")
    lab.simulate(x=[1, 2])
    lab.define("return x + 1", options="seconds=0.01, revision=1")
    shards = lab.shards()
    assert "the code has changed and its revision has not" in lab.simulate(x=[1, 2, 3], status=2)
    assert lab.shards() == shards


def test_a_first_job_that_fails_ends_the_run_with_its_traceback(grown, monkeypatch):
    spoil(monkeypatch, lambda agenda, _: agenda.first_checks[0].spec.clear())
    with pytest.raises(JobsFailedError, match=r"(?s)check of a few.*KeyError"), start([]):
        pass


def test_a_first_job_that_refuses_ends_the_run_with_its_message(tmp_path):
    lab = Lab(tmp_path)
    in_a_worker = "not hasattr(sys.modules['__main__'], '__builtins__')"
    lab.define("return x", f"if {in_a_worker}: os._exit(3)", options="")
    output = lab.simulate(x=[1, 2], status=2)
    assert output.endswith("Error: own failed to load: its process exited with status 3\n")
