"""Finding users' studies, and which edits change their results' name."""

import sys

import pytest

from learnbounds import InputError
from learnbounds.config.model import parse_config

PLUGIN = """
import math
import learnbounds as lb
from own_tools import inner

SCALE = 2
UNUSED = 3

def helper(x):
    return math.sqrt(x) * SCALE

@lb.study(seconds=0.1)
def mine(rng, *, a: int):
    "Title."
    import own_late
    return {"x": helper(a) + inner.shift() + own_late.VALUE}

@lb.study
def other(rng, *, b: int = 1):
    return b + 10

@mine.plot
def figure(cube):
    return cube.x.plot(color="red")

if __name__ == "__main__":
    print(1)
"""
FILES = {
    "own.py": PLUGIN,
    "own_tools/__init__.py": "",
    "own_tools/inner.py": "from .deep import N\ndef shift():\n    return N\n",
    "own_tools/deep.py": "N = 5\n",
    "own_late.py": "VALUE = 7\n",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    yield tmp_path
    for name in [name for name in sys.modules if name.startswith("own_")]:
        del sys.modules[name]


def load(folder, **changes):
    return parse_config({"plugins": ["own.py"], "mine": {"a": 1}} | changes, folder)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("file", "old", "new", "kept"),
    [
        ("own.py", "SCALE = 2", "SCALE  =  2  # why", True),
        ("own.py", "Title.", "Another title.", True),
        ("own.py", "seconds=0.1", "seconds=5", True),
        ("own.py", "b + 10", "b + 11", True),
        ("own.py", "red", "blue", True),
        ("own.py", "UNUSED = 3", "import json", True),
        ("own.py", "print(1)", "print(2)", True),
        ("own_tools/deep.py", "N = 5", "N = 5  # five", True),
        ("own.py", "helper(a) +", "helper(a) -", False),
        ("own.py", "math.sqrt", "math.exp", False),
        ("own.py", "SCALE = 2", "SCALE = 3", False),
        ("own.py", "UNUSED = 3", "SCALE += 1", False),
        ("own.py", "import math", "import numpy as math", False),
        ("own_tools/deep.py", "N = 5", "N = 6", False),
        ("own_late.py", "7", "8", False),
    ],
)
def test_results_are_kept_unless_code_that_they_rest_on_changes(folder, file, old, new, kept):
    before = load(folder).sweeps["mine"].simulation.revision
    edit(folder / file, old, new)
    assert (load(folder).sweeps["mine"].simulation.revision == before) == kept


def test_the_name_of_stored_results_is_the_one_that_earlier_releases_gave(folder):
    assert load(folder).sweeps["mine"].simulation.revision == "9e0db1ef981b9e5fa398"


def test_a_function_that_is_found_by_name_counts(folder):
    edit(folder / "own.py", "helper(a)", "globals()['helper'](a)")
    before = load(folder).sweeps["mine"].simulation.revision
    edit(folder / "own.py", "math.sqrt", "math.exp")
    assert load(folder).sweeps["mine"].simulation.revision != before


def test_the_plugins_files_keep_their_places(folder):
    config = load(folder)
    assert set(config.plugin_files()) == set(FILES)
    assert config.resolved()["plugins"] == ["own.py"]
    (folder / "elsewhere").mkdir()
    outside = load(folder / "elsewhere", plugins=["../own.py"])
    assert set(outside.plugin_files()) == {f"plugins/1/{name}" for name in FILES}


def test_an_installed_package_needs_no_plugins_key(folder):
    (folder / "own_tools/studies.py").write_text(PLUGIN.replace("from own_tools", "from ."))
    (info := folder / "own_tools-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: own-tools\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[learnbounds.studies]\nmine = own_tools.studies:mine\n")
    sys.path.insert(0, str(folder))
    config = parse_config({"mine": {"a": 1}}, folder / "elsewhere")
    assert config.sweeps["mine"].study.address == ("mine", "own_tools.studies:mine")
    assert config.plugin_files() == {}
    assert str(folder / "own_tools/deep.py") in config.outside_files()["mine"]
    assert "plugins" not in config.resolved()


@pytest.mark.parametrize(
    ("old", "new", "changes", "message"),
    [
        ("", "", {"plugins": ["absent.py"]}, "plugins: there is no file"),
        ("", "", {"plugins": {"a": 1}}, "plugins: give a list of Python files"),
        ("import math", "import no_such", {}, "own.py (ModuleNotFoundError: No module named"),
        ("SCALE = 2", "SCALE = = 2", {}, "fails to import (SyntaxError"),
        ("SCALE = 2", "raise SystemExit", {}, "fails to import at line 6"),
        ("SCALE = 2", "lb.run({})", {}, "it calls lb.run on import"),
        (PLUGIN, "x = 1", {}, "own.py defines no study"),
        ("def other", "def risk", {}, "risk is a built-in study; rename the function"),
        ("def other", "def plots", {}, "plots is a key of the config"),
        ("def other", "def Mine", {}, "Mine is also a study of"),
        ("a: int", "a: dict", {}, "mine: the argument a needs an annotation"),
        ("seconds=0.1", "seconds=lambda n: n", {}, "seconds= takes n"),
        ("", "", {"plugins": []}, "unknown key 'mine'"),
        ("", "", {"fano": {"study": "mine", "a": 1}}, "fano is the name of another study"),
        ("", "", {"Mine": {"study": "mine", "a": 1}}, "'Mine' is used twice, apart from case"),
        ("", "", {"a/b": {"study": "mine", "a": 1}}, "cannot name a file"),
        ("", "", {"x": {"study": "mien"}}, "x.study: unknown study 'mien'; did you mean 'mine'?"),
        ("", "", {"qq": {"a": 1}}, "a named sweep needs `study:`"),
        ("", "", {"mine_figure": {"study": "other"}}, "two figures would be named mine_figure"),
    ],
)
def test_bad_plugins_and_names_are_refused(folder, old, new, changes, message):
    if old:
        edit(folder / "own.py", old, new)
    with pytest.raises(InputError) as refusal:
        load(folder, **changes)
    assert message in str(refusal.value)
    assert "\n" not in str(refusal.value)
