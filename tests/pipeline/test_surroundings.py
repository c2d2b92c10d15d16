"""Stored cells follow variables and libraries, and are computed again where they may be stale."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from learnbounds.store.reads.file_calls import _SECCOMP
from sweeps import Lab

COSTLY = "seconds=400"


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "project")


@pytest.fixture
def install(lab, tmp_path):
    """Installs the module `shiny`, under another name as scikit-learn is, and an unused library."""

    def install(version, unused=1):
        shutil.rmtree(site := tmp_path / "site-packages", ignore_errors=True)
        for name, number in (("shiny", version), ("unused", unused)):
            (record := site / f"py_{name}-{number}.dist-info" / "RECORD").parent.mkdir(parents=True)
            record.write_text(f"{name}.py,,\n")
            record.with_name("METADATA").write_text(f"Name: py-{name}\nVersion: {number}\n")
            text = f"import os\nVALUE = {number} * float(os.getenv('SHINY', 1))\n" + "#" * number
            (site / f"{name}.py").write_text(text)
        lab.environment["PYTHONPATH"] = os.pathsep.join([str(site), *sys.path])

    return install


@pytest.mark.parametrize(
    "read",
    [
        'os.environ.get("SCALE", 1)',
        "ON_IMPORT",
        'os.path.expandvars("$SCALE").replace("$SCALE", "1")',
        'dict(os.environ).get("SCALE", 1)',
        'subprocess.check_output("echo ${SCALE:-1}", shell=True, env={**os.environ})',
        'multiprocessing.get_context("spawn").Pool(1).apply(scale)',
    ],
)
def test_a_variable_that_the_users_code_reads_counts_and_no_other(lab, read):
    top = 'import multiprocessing\ndef scale():\n    return os.getenv("SCALE", 1)\n'
    lab.define(f"return float({read})", top + ("ON_IMPORT = scale()" if read.isupper() else ""))
    lab.simulate(x=1, without=("aggregate",))
    lab.environment["UNRELATED"] = "1"
    assert "1 of 1 cells stored" in lab.plan()
    lab.environment["SCALE"] = "2"
    assert "not used: the environment variable SCALE has changed" in lab.plan()


def test_each_value_of_a_variable_has_its_own_cells_and_is_not_stored(lab):
    top = 'os.environ.setdefault("OTHER", "set by the plugin")'
    lab.define('return x * len(os.environ["WORD"] or os.environ["SLURM_JOB_ID"])', top)
    lab.environment["WORD"] = "hunter2"
    lab.finish(x=[1, 2])
    assert b"WORD" in lab.shards()[0].read_bytes(), "a search of its bytes would find nothing"
    assert not any(b"hunter2" in p.read_bytes() for p in lab.results.rglob("*") if p.is_file())
    lab.environment["WORD"] = "abc"
    assert "WORD has changed" in lab.command("export", "own", "a.csv", status=2)
    assert "need every stored shard" in lab.command("gc")
    assert lab.values() == [3, 6]
    lab.environment["WORD"] = "hunter2"
    assert "2 of 2 cells stored" in lab.plan()
    assert lab.values() == [7, 14]


def test_a_library_counts_by_its_version_if_a_cell_imports_it(lab, install):
    install(1)
    lab.define("import shiny\nreturn shiny.VALUE")
    lab.values(x=1)
    install(1, unused=2)
    assert "1 of 1 cells stored" in lab.plan()
    install(2)
    assert "not used: py_shiny was 1 and is now 2" in lab.plan()
    assert lab.values() == [2]


def test_a_costly_change_waits_for_keep_or_recompute_unless_a_file_has_changed_too(lab):
    lab.write({"shift": "0"})
    lab.define('return x * int(os.environ["SCALE"]) + np.loadtxt("shift")', options=COSTLY)
    lab.environment["SCALE"] = "1"
    lab.values(x=[1, 2])
    lab.environment["SCALE"] = "10"
    stamps = lab.stamps()
    assert "asks for --keep or --recompute" in lab.plan()
    refusal = lab.finish(status=2)
    for words in ("SCALE has changed", "13 CPU minutes", "run --keep own", "run --recompute own"):
        assert words in refusal
    assert lab.stamps() == stamps

    warning = "own: stored cells were kept with --keep, although the environment variable SCALE"
    assert warning in lab.finish("--keep", "own")
    assert warning in (lab.results / "report.html").read_text(encoding="utf-8")
    assert warning in lab.command("export", "own", "a.csv")
    assert "Nothing to be done" in lab.finish()
    assert lab.values() == [1, 2]

    lab.environment["SCALE"] = "100"
    lab.finish(status=2)
    assert "Warning" not in lab.finish("--recompute", "own")
    assert lab.cube("own").value.values.tolist() == [100, 200]
    assert "Deleted 2 shards" in lab.command("gc", "--delete")
    lab.environment["SCALE"] = "1000"
    lab.write({"shift": "1"})
    assert lab.values() == [1001, 2001]
    for option in ("--keep", "--recompute"):
        assert "unknown sweep 'owl'" in lab.command("run", option, "owl", status=2)


def test_a_recomputation_that_fails_halfway_takes_no_old_cell_back(lab):
    lab.define('return x / (x - float(os.environ["SHIFT"]))')
    lab.environment["SHIFT"] = "0"
    lab.values(x=[1, 2, 3])
    lab.environment["SHIFT"] = "2"
    lab.simulate("--recompute", "own", status=1)
    assert "2 of 3 cells stored" in lab.plan()


def test_cells_that_a_check_finds_changed_are_computed_again(lab):
    lab.write({"source": ""})
    os.utime(lab.folder / "source", (1, 1))
    lab.define('return x * os.path.getmtime("source")')  # A file's time is not followed.
    lab.values(x=[1, 2])
    os.utime(lab.folder / "source", (10, 10))
    assert "a check found that value at x=" in (output := lab.finish("--keep", "own", x=[1, 2, 3]))
    assert "Warning" not in output
    assert lab.cube("own").value.values.tolist() == [10, 20, 30]
    assert "Nothing to be done" in lab.plan()


def test_a_variable_that_only_a_library_reads_leads_to_a_check(lab, install):
    install(1)
    lab.define("return x * shiny.VALUE", "import shiny", options="seconds=50")
    lab.values(x=list(range(1, 14)))
    lab.environment["SHINY"] = "1.0"
    assert "13 of 13 cells stored" in (output := lab.simulate())
    assert "a check of a few stored cells" in output
    lab.environment["SHINY"] = "2"
    assert "with other environment variables. Computing" in lab.simulate(status=2)
    del lab.environment["SHINY"]
    assert "13 of 13 cells stored" in lab.plan()


@pytest.mark.parametrize(
    "result", ['{"value": x, "t": time.perf_counter()}', "time.perf_counter()"]
)
def test_a_study_that_measures_time_keeps_its_cells(lab, result):
    lab.define(f"return {result}")
    first = lab.values(x=[1, 2])
    assert lab.values(x=[1, 2, 3])[:2] == first
    assert "3 of 3 cells stored" in lab.plan()


def test_a_result_that_is_unsteady_in_one_cell_is_not_held_against_another(lab):
    lab.write({"clock": ""})
    lab.define('return os.path.getmtime("clock") if x == 1 else time.perf_counter()')
    lab.values(x=[1, 2])
    os.utime(lab.folder / "clock", (1, 1))  # As a rounded time may differ, and then repeat itself.
    assert "a check found" not in (output := lab.simulate(x=[1, 2, 3]))
    assert "a check of a few stored cells" in output


# As a container may, this filter makes the `seccomp` call fail.
REFUSE = f"""import ctypes, struct
lines = (0x20, 0, 0, 0), (0x15, 0, 1, {_SECCOMP}), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in lines))
libc, one, zero = ctypes.CDLL(None), ctypes.c_ulong(1), ctypes.c_ulong(0)
assert libc.prctl(38, one, zero, zero, zero) == 0
assert libc.prctl(22, ctypes.c_ulong(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0"""


def test_where_the_kernel_refuses_to_report_cells_are_computed_again(lab):
    def run(*arguments, status=0):
        return lab.command(*arguments, setup=REFUSE, status=status)

    lab.write({"hidden": "1", "plain": "1"})
    body = """
        os.system(f"echo {x} > scratch")
        return np.loadtxt("scratch") * int(subprocess.getoutput("cat hidden")) * np.loadtxt("plain")
    """
    lab.define(body, options=COSTLY)
    lab.plan(x=1)
    run("run")
    lab.write({"hidden": "2"})
    assert "the system did not report which files its cells read" in run("run")
    assert lab.cube("own").value.item() == 2
    assert "did not report" in run("export", "own", "a.csv")

    lab.plan(x=[1, 2])
    assert "1 of 2 cells stored" in run("run", "--keep", "own", "--dry-run")
    lab.write({"plain": "2"})
    assert "plain has changed" in run("run", "--keep", "own", "--dry-run")


def test_shards_that_recorded_their_reads_in_python_stay_in_use_and_follow_them(tmp_path):
    """reads-8987e42.zip is a working folder of that commit. Never regenerate it."""
    shutil.unpack_archive(Path(__file__).parents[1] / "archive/reads-8987e42.zip", tmp_path)
    lab, old = Lab(tmp_path), Lab(tmp_path).cube("own")
    stamps = lab.stamps("shards/*/*")
    assert "2 of 2 cells stored" in lab.finish()
    assert lab.stamps("shards/*/*") == stamps
    assert lab.cube("own").value.equals(old.value)
    lab.write({"data/notes.md": "", "scratch.txt": "other"})
    assert "2 of 2 cells stored" in lab.plan()
    for name, reason in (("run/2.pt", "run/2.pt"), ("data/b.txt", "data/*.txt")):
        lab.write({name: "5"})
        assert f"{reason} has changed" in lab.plan()
