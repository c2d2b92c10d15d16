"""One bad cell costs one cell, and nothing wrong is stored."""

import pandas as pd
import pytest

from sweeps import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_a_cell_that_ends_its_process_or_hangs_is_named_and_loses_no_other(lab):
    lab.define("""
        if x == 20: ctypes.string_at(0)
        if x == 40: os._exit(0)
        if x == 60: os.kill(os.getpid(), 9)
        if x == 80: ctypes.PyDLL(None).sleep(600)
        return x
    """)
    output = lab.simulate("--cell-timeout", 3, x={"start": 1, "stop": 100}, status=1)
    assert "own failed at x=20: its process died of signal 11 (Segmentation fault" in output
    assert "own failed at x=40: its process exited with status 0" in output
    assert "own failed at x=60: its process died of signal 9" in output
    assert "own failed at x=80: it ran past the cell_timeout of 3 seconds" in output
    lab.command("export", "own", "a.csv", "--partial")
    table = pd.read_csv(lab.folder / "a.csv").dropna()
    assert (
        table.x.tolist() == table.value.tolist() == [x for x in range(1, 101) if x % 20 or x > 80]
    )


@pytest.mark.parametrize("seconds", [None, 0.01, 100])
def test_a_sweep_whose_first_cells_all_fail_alike_stops(lab, seconds):
    lab.define('print(x, file=open("calls", "a"))\nreturn typo', options=f"seconds={seconds}")
    assert "first cells all failed in the same way" in lab.simulate(x=list(range(9)), status=1)
    assert len((lab.folder / "calls").read_text().split()) == 5


def test_keep_going_tries_every_cell(lab):
    lab.define("return 1 / (x > 6)")
    assert "first cells" not in lab.simulate("--keep-going", x=list(range(9)), status=1)
    assert "2 of 9 cells stored" in lab.plan()


def test_a_cell_that_ran_while_its_code_was_edited_is_not_stored(lab):
    lab.write({"helper.py": "SCALE = 1"})
    body = """
        if x == 2: os.system("echo '# A comment.' >> own.py")
        if x == 3: os.system("sleep 2; echo SCALE = 10 > helper.py")
        import helper
        return x * importlib.reload(helper).SCALE
    """
    lab.define(body, "import importlib")
    assert "edited during the run" in lab.simulate(x=[1, 2, 3, 4], status=2)
    lab.write({"helper.py": "SCALE = 1"})
    assert "2 of 4 cells stored" in lab.plan()


def test_each_cell_starts_in_the_working_folder(lab):
    lab.write({"lib/scale.txt": "3"})
    lab.define('os.chdir("lib")\nreturn x * float(Path("scale.txt").read_text())')
    assert lab.values(x=[1, 2]) == [3, 6]
    lab.write({"lib/scale.txt": "4"})
    assert "lib/scale.txt has changed" in lab.plan()


def test_global_draws_are_those_of_a_fresh_build(lab, tmp_path):
    lab.define("return np.random.normal()", "np.random.seed(0)")
    first = lab.values(x=1)
    fresh = Lab(tmp_path / "fresh")
    fresh.define("return np.random.normal()", "np.random.seed(0)")
    assert lab.values(x=1, replicates=2) == fresh.values(x=1, replicates=2) != first


def test_our_columns_leave_the_users_alone(lab):
    head = "import learnbounds as lb\n@lb.study(seconds=1)\ndef own(*, partial: bool):\n"
    lab.write({"own.py": head + "    return {'pending': 42 / partial}"})
    lab.simulate(partial=[False, True], status=1)
    lab.command("export", "own", "a.csv", "--partial")
    table = pd.read_csv(lab.folder / "a.csv").fillna(0).to_dict("list")
    ours = {"_pending": [True, False], "_partial": [True, True]}
    assert table == {"partial": [False, True], "pending": [0, 42]} | ours


@pytest.mark.parametrize("module", ["utils/__init__.py", "utils.py"])
def test_two_plugin_folders_with_one_module_name_get_the_true_cause(lab, module):
    for name in "ab":
        plugin = f"import learnbounds as lb\nfrom utils import {name}_value\n"
        plugin += f"@lb.study\ndef {name}(*, x: int = 1):\n    return {name}_value"
        lab.write({f"{name}/own.py": plugin, f"{name}/{module}": f"{name}_value = 1"})
    lab.configure({"plugins": ["a/own.py", "b/own.py"], "a": {}, "b": {}})
    assert f"a/{module} are both the module utils; rename one" in lab.command("run", status=2)
