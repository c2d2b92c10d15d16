"""`gc` keeps what any config of a results folder needs."""

import re
import shutil

import pytest

from learnbounds.config.model import parse_config
from learnbounds.store import layout
from learnbounds.store.usage import record_use
from sweeps import Lab

RESULTS_ONLY = ("aggregate", "grid", "claims", "provenance", "recheck")


def project(folder, body="return x", top="", **keys):
    lab = Lab(folder)
    lab.define(body, top)
    lab.configure({"plugins": ["own.py"], "own": keys or {"x": 1}, "plots": {"own": False}})
    return lab


def new_shards(lab, results, *options):
    """Those of a run that is cut short before it publishes anything."""
    before = set(results.glob("shards/*/*"))
    lab.command("run", "--results", results, *options, without=RESULTS_ONLY)
    return set(results.glob("shards/*/*")) - before


def deleted(lab, *options):
    before = set(lab.shards())
    lab.command("gc", "--delete", *options)
    return before - set(lab.shards())


def id_of(name, output):
    return re.search(rf"{re.escape(str(name))}.* \(--forget (\w+)\)", output)[1]


@pytest.fixture
def shared(tmp_path):
    """Two projects whose studies, modules and data have the same names, in the first's results."""
    labs = []
    for name in ("first", "second"):
        body = 'return x * helper.SCALE * len(Path("data.txt").read_text())'
        lab = project(tmp_path / name, body, "import helper")
        lab.write({"helper.py": f"SCALE = {len(name)}", "data.txt": name})
        lab.made = new_shards(lab, tmp_path / "first/results")
        assert lab.made
        labs.append(lab)
    return labs


def test_another_config_keeps_its_shards_as_it_is_today_until_it_is_deleted(shared):
    first, second = shared
    shutil.rmtree(first.results / layout.WORK)
    assert deleted(first) == set()

    second.write({"data.txt": "other data"})
    later = new_shards(second, first.results)
    assert deleted(first) == second.made
    (second.folder / "config.yaml").unlink()
    assert deleted(first) == later
    assert set(first.shards()) == first.made


@pytest.mark.parametrize("fault", ["import absent_library", "import os; os._exit(1)", "unmounted"])
def test_a_config_that_cannot_be_checked_keeps_its_shards_until_it_is_forgotten(shared, fault):
    first, second = shared
    if fault == "unmounted":
        second.folder.rename(second.folder.with_name("elsewhere"))
    else:
        second.write({"helper.py": fault})
    assert "cannot be checked" in (output := first.command("gc"))
    assert deleted(first) == set()
    assert "no config has the ID" in first.command("gc", "--forget", "0", status=2)
    assert deleted(first, "--forget", id_of(second.folder, output)) == second.made
    assert str(second.folder) not in first.command("gc")


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree])
def test_the_configs_of_a_moved_or_copied_project_are_those_that_came_along(tmp_path, carry):
    lab = project(tmp_path / "old")
    new_shards(lab, lab.results)
    lab.write({"b.yaml": "plugins: [own.py]\nown: {x: 2}\nplots: {own: false}"})
    (made,) = new_shards(lab, lab.results, "--config", "b.yaml")
    carry(lab.folder, tmp_path / "new")
    lab = Lab(tmp_path / "new")
    assert deleted(lab) == set()
    (lab.folder / "b.yaml").unlink()
    assert [path.name for path in deleted(lab)] == [made.name]


def test_results_that_are_copied_alone_keep_the_shards_of_each_config(shared, tmp_path):
    first, _ = shared
    shutil.copytree(first.results, tmp_path / "copy")
    assert "need every stored shard" in first.command("gc", "--results", tmp_path / "copy")


def test_a_dict_and_overrides_count_as_configs(tmp_path, monkeypatch):
    lab = project(tmp_path)
    new_shards(lab, lab.results)
    lab.snakemake("--config", "seed=5", "--until", "aggregate")
    lab.write({"b.yaml": "plugins: [own.py]\nown: {x: 2}\nplots: {own: false}"})
    made = new_shards(lab, lab.results, "--config", "b.yaml")
    (lab.folder / "b.yaml").unlink()
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # Undoes what importing the plugin adds.
    record_use(
        parse_config({"plugins": "own.py", "own": {"x": range(2, 3)}}, tmp_path), lab.results
    )

    assert len(lab.shards()) == 3
    assert deleted(lab) == set()
    assert deleted(lab, "--forget", id_of("a dict", lab.command("gc"))) == made


def test_shards_from_before_the_record_are_deleted_only_on_request(shared):
    first, second = shared
    (first.results / layout.USAGE).unlink()
    first.define("return -x")
    new_shards(first, first.results)
    assert "Keeping 2 shards from before" in first.command("gc")
    assert deleted(first) == set()
    assert new_shards(second, first.results) == set()
    assert deleted(first, "--unrecorded") == first.made


def test_shards_that_read_a_disk_that_is_not_mounted_are_kept(tmp_path):
    lab = project(tmp_path / "lab", 'return len(Path("data/a.txt").read_text())')
    lab.write({"../disk/a.txt": "abc"})
    (lab.folder / "data").symlink_to(tmp_path / "disk")
    made = new_shards(lab, lab.results)
    assert made
    (tmp_path / "disk/a.txt").rename(tmp_path / "a.txt")
    assert deleted(lab) == set()
    lab.write({"../disk/a.txt": "other"})
    assert deleted(lab) == made


def test_a_config_that_ran_under_another_pythonpath_keeps_its_shards(tmp_path):
    lab = project(tmp_path / "lab", "return x * helper.SCALE", "import helper")
    lab.write({"../a/helper.py": "SCALE = 1", "../b/helper.py": "SCALE = 2"})
    lab.environment["PYTHONPATH"] = str(tmp_path / "a")
    assert new_shards(lab, lab.results)
    lab.environment["PYTHONPATH"] = str(tmp_path / "b")
    assert deleted(lab) == set()
