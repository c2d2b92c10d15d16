"""Stored cells follow the files that they were computed from."""

import json
import os
import shutil
import zipfile

import pandas as pd
import pytest

from learnbounds.store.shards import read_header
from learnbounds.support import files
from sweeps import Lab, call


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "project")


def test_a_data_file_is_noticed_but_not_a_touch_a_move_or_a_file_that_is_written(lab, tmp_path):
    lab.write({"scale.txt": "1", "beside.txt": "0"})
    lab.define("""
        Path("log.txt").write_text(str(x))
        with tempfile.NamedTemporaryFile() as scratch:
            subprocess.run(["cp", "log.txt", scratch.name])
            Path(scratch.name).read_text()
        beside = np.loadtxt(Path(__file__).with_name("beside.txt"))
        return int(Path("log.txt").read_text()) * float(Path("scale.txt").read_text()) + beside
    """)
    assert lab.values(x=[1, 2]) == [1, 2]
    lab.write({"scale.txt": "10"})
    assert "own: 1 stored shard not used: scale.txt has changed" in lab.plan(x=[1, 2, 3])
    assert lab.values() == [10, 20, 30]

    lab.write({"scale.txt": "1", "log.txt": "other"})
    lab = Lab(lab.folder.rename(tmp_path / "moved"))
    assert "2 of 2 cells stored" in lab.plan(x=[1, 2])
    assert lab.values() == [1, 2]
    lab.write({"beside.txt": "100"})
    assert lab.values() == [101, 102]


def test_only_the_cells_that_read_a_file_are_computed_again(lab):
    lab.write({f"{x}.txt": str(x) for x in (1, 2, 3)})
    lab.define('return float(Path(f"{x}.txt").read_text())')
    lab.values(x=[1, 2, 3])
    lab.write({"1.txt": "10"})
    assert "2 of 3 cells stored" in (plan := lab.plan())
    assert "1 stored shard used only in part: 1.txt has changed" in plan
    assert lab.values() == [10, 2, 3]


CACHED = "@functools.cache\ndef load(name):\n    return float(Path(name).read_text())\n"


@pytest.mark.parametrize(
    ("top", "body"),
    [
        ('FIRST = float(Path("0.txt").read_text())', "return FIRST + x - 1"),
        (CACHED, 'return sum(load(f"{i}.txt") for i in range(x))'),
        ("import linecache", 'first = linecache.getline("0.txt", 1)\n'
         'return float(first) + (x - 1) * float(Path(f"{x}.txt").read_text())'),
    ],
    ids=["on import", "in a cache", "in a library's cache"],
)  # fmt: skip
def test_a_cell_rests_on_a_file_that_an_earlier_one_kept_for_it(lab, top, body):
    lab.write({f"{i}.txt": "1" for i in range(4)})
    lab.define(body, top)
    assert lab.values(x=[1, 2, 3]) == [1, 2, 3]
    lab.write({"0.txt": "11"})
    assert "0 of 3 cells stored" in lab.plan()


def test_source_that_is_read_for_a_stack_trace_is_no_input(lab):
    lab.define("import traceback; return len(traceback.format_stack()) * 0 + x")
    assert lab.values(x=[1, 2]) == [1, 2]
    assert not read_header(lab.shards()[0])["reads"]


def test_a_file_that_appears_is_noticed(lab):
    lab.write({"data/a.txt": "1"})
    lab.define("""
        with contextlib.suppress(FileNotFoundError):
            return float(Path("instead.txt").read_text())
        return sum(float(path.read_text()) for path in Path("data").glob("*.txt"))
    """)
    assert lab.values(x=1) == [1]
    lab.write({"data/notes.md": "", "other.txt": ""})
    assert "1 of 1 cells stored" in lab.plan()
    lab.write({"data/b.txt": "2"})
    assert lab.values() == [3]
    lab.write({"instead.txt": "7"})
    assert "instead.txt has changed" in lab.plan()


def test_a_file_that_was_looked_for_is_noticed_unless_the_study_makes_it(lab):
    lab.define("""
        if not os.path.exists("out"):
            os.mkdir("out")
        if not (saved := Path(f"out/{x}.txt")).is_file():
            saved.write_text("done")
        return x * (float(Path("scale.txt").read_text()) if os.path.exists("scale.txt") else 1)
    """)
    assert lab.values(x=[1, 2]) == [1, 2]
    assert "2 of 2 cells stored" in lab.plan()
    lab.write({"scale.txt": "10"})
    assert lab.values() == [10, 20]


READERS = {
    "pandas": 'pd.read_parquet("pandas.parquet").v.sum()',
    "folder": 'pd.read_parquet("folder").v.sum()',
    "arrow": 'pyarrow.parquet.ParquetFile(Path("arrow.parquet")).read()["v"][0].as_py()',
    "csv": 'pyarrow.csv.read_csv("arrow.csv")["v"][0].as_py()',
    "glob": 'polars.scan_parquet("glob/*.parquet").collect()["v"].sum()',
    "xarray": 'xarray.load_dataset("xarray.nc", engine="netcdf4").v.item()',
    "h5py": 'h5py.File("h5py.nc")["v"][0]',
}


def test_files_that_data_libraries_open_in_compiled_code_are_noticed(lab):
    def write(value, part):
        table = pd.DataFrame({"v": [value]})
        for name in ("pandas", "arrow", f"folder/{part}", f"glob/{part}"):
            table.to_parquet(lab.folder / f"{name}.parquet")
        table.to_csv(lab.folder / "arrow.csv")
        for name in ("xarray", "h5py"):
            table.to_xarray().to_netcdf(lab.folder / f"{name}.nc")

    lab.write({"folder/_SUCCESS": "", "glob/_SUCCESS": ""})
    write(1.0, "a")
    top = "import h5py, pandas as pd, polars, pyarrow.csv, pyarrow.parquet, xarray"
    lab.define(f"return eval({READERS}[x])", top, axis="str")
    assert lab.values(x=list(READERS)) == [1] * 7
    assert "7 of 7 cells stored" in lab.plan()
    write(10.0, "b")
    assert "0 of 7 cells stored" in lab.plan()
    # Each must be there for its own reader, and not because another cell's file changed.
    reads = {read[0] for read, _ in read_header(lab.shards()[0])["reads"]}
    names = "pandas.parquet folder arrow.parquet arrow.csv glob/*.parquet xarray.nc h5py.nc"
    assert reads == {"glob/a.parquet", *names.split()}


def test_files_that_data_libraries_write_are_no_inputs(lab):
    body = """
        table = pd.DataFrame({"v": [x], "part": [x]})
        table.to_parquet("a.parquet")
        table.to_parquet("parts", partition_cols="part")
        os.makedirs("b", exist_ok=True)
        polars.from_pandas(table).write_parquet("b/only.parquet")
        table.to_xarray().to_netcdf("c.nc")
        with h5py.File("d.h5", "w") as file:
            file["v"] = [x]
        with h5py.File("d.h5") as file:
            total = file["v"][0] + xarray.load_dataset("c.nc").v.item()
        return total + sum(pd.read_parquet(n).v.max() for n in ("a.parquet", "b", "parts"))
    """
    lab.define(body, "import h5py, pandas as pd, polars, xarray")
    assert lab.values(x=[1, 2, 3]) == [5, 10, 15]
    assert not read_header(lab.shards()[0])["reads"]


def test_a_late_import_is_noticed_past_its_bytecode_and_kept_in_the_provenance(lab):
    lab.write({"lib/helper.py": "SCALE = 1"})
    lab.define('sys.path.append("lib")\nimport helper\nreturn x * helper.SCALE')
    assert lab.values(x=[1, 2]) == [1, 2]
    helper = lab.folder / "lib/helper.py"
    __import__("py_compile").compile(helper)
    before = helper.stat()
    helper.write_text("SCALE = 9")
    os.utime(helper, ns=(before.st_atime_ns, before.st_mtime_ns))  # As `cp -p` does.
    lab.finish(x=[1, 2, 3])
    assert lab.cube("own").value.values.tolist() == [9, 18, 27]
    assert "Nothing to be done" in lab.plan()

    call("archive", lab.folder / "a.zip", "--results", lab.results)
    with zipfile.ZipFile(lab.folder / "a.zip") as archive:
        assert archive.read("a/data/provenance/lib/helper.py") == b"SCALE = 9"
        record = json.loads(archive.read("a/data/provenance/inputs.json"))
    assert record == {"own": {"lib/helper.py": files.file_digest(helper)}}


@pytest.mark.parametrize(
    "pool",
    [
        "sum(joblib.Parallel(n_jobs=2)(joblib.delayed(scaled)(i) for i in range(x)))",
        'sum(multiprocessing.get_context("spawn").Pool(1).map(scaled, range(x)))',
        'sum(multiprocessing.get_context("fork").Pool(1).map(scaled, range(x)))',
        "sum(concurrent.futures.ThreadPoolExecutor(1).map(scaled, range(x)))",
    ],
    ids=["joblib", "spawn", "fork", "threads"],
)
def test_pools_work_and_their_reads_count(lab, pool):
    lab.write({"scale.txt": "1"})
    top = "import joblib, multiprocessing, concurrent.futures\n"
    top += 'def scaled(i):\n    return i * i * float(Path("scale.txt").read_text())'
    lab.define(f"return {pool}", top)
    assert lab.values(x=3) == [5]
    lab.write({"scale.txt": "2"})
    assert "scale.txt has changed" in lab.plan()


def test_a_file_that_changes_during_the_run_is_never_published(lab):
    lab.write({"scale.txt": "1"})
    lab.define("""
        scale = float(Path("scale.txt").read_text())
        os.system("echo 10 > scale.txt" * (x == 2 and scale == 1))
        return x * scale
    """)
    assert "scale.txt changed during the run" in lab.simulate(x=[1, 2, 3], status=2)
    assert lab.values() == [10, 20, 30]


def test_a_file_that_compiled_code_writes_for_each_cell_is_no_input(lab):
    lab.define('os.system(f"sleep 0.02; echo {x} > out.txt")\nreturn np.loadtxt("out.txt")')
    assert lab.values(x=[1, 2, 3]) == [1, 2, 3]
    assert "3 of 3 cells stored" in lab.plan()


def test_declared_inputs_are_followed_and_must_exist(lab):
    body = 'return float(subprocess.check_output("cat labels/*", shell=True))'
    lab.define(body, options='inputs=["labels/", "*.bin"]')
    lab.write({"labels/a": "1"})
    assert "no file matches '*.bin' of inputs=" in lab.simulate(x=1, status=2)
    assert not lab.shards()
    lab.write({"weights.bin": ""})
    assert lab.values() == [1]
    lab.write({"labels/b": "2"})
    assert "labels/ has changed" in lab.plan()
    assert lab.values() == [12]


def test_a_path_axis_is_stored_by_content(lab):
    lab.write({f"run/step_{step}.pt": str(step) for step in (2, 10)})
    lab.define("return float(x.read_text())", axis="Path")
    assert lab.values(x="run/step_*.pt") == [2, 10]
    lab.write({"run/step_5.pt": "5", "run/step_10.pt": "-10", "run/step_11.pt": "2"})
    assert "1 of 4 cells stored" in (plan := lab.plan())
    assert "run/step_10.pt has changed" in plan
    assert lab.values() == [2, 5, -10, 2]
    (lab.folder / "run").rename(lab.folder / "old")
    assert "own.x: no file matches 'run/step_*.pt'" in lab.simulate(status=2)
    assert "4 of 4 cells stored" in (output := lab.finish(x="old/*"))
    assert "Warning" not in output
    cube = lab.cube("own")
    assert cube.x.values.tolist() == [f"old/step_{step}.pt" for step in (2, 5, 10, 11)]
    assert cube.value.values.tolist() == [2, 5, -10, 2]
    record = json.loads((lab.results / "provenance/inputs.json").read_text())["own"]
    assert record == {name: files.file_digest(lab.folder / name) for name in cube.x.values}


def test_a_result_that_follows_the_name_of_a_renamed_file_is_flagged(lab):
    lab.write({"1.pt": "a", "2.pt": "b"})
    lab.define("return int(x.stem)", axis="Path", options="seconds=1000")
    lab.values(x="*.pt")
    (lab.folder / "2.pt").rename(lab.folder / "3.pt")
    assert "is now 3 and was stored as 2. Its file has been renamed" in lab.finish()


def test_cells_that_differ_for_no_tracked_reason_are_flagged_until_recomputed(lab):
    lab.define('return x * float(os.environ["SCALE"])')
    lab.environment["SCALE"] = "1"
    lab.values(x=[1, 2])
    lab.environment["SCALE"] = "10"
    warning = "own: stored cells disagree with what the study gives now: value at x="
    assert f"Warning: {warning}" in lab.finish(x=[1, 2, 3])
    assert warning in (lab.results / "report.html").read_text(encoding="utf-8")
    assert warning in lab.command("export", "own", "a.csv")
    assert "Nothing to be done" in (again := lab.finish())
    assert warning in again

    old = lab.shards()
    assert "Warning" not in lab.finish("--recompute", "own")
    assert lab.cube("own").value.values.tolist() == [10, 20, 30]
    assert set(old) < set(lab.shards())
    assert "Nothing to be done" in lab.plan()
    assert "Deleted 2 shards" in lab.command("gc", "--delete")
    assert "unknown sweep 'owl'" in lab.command("run", "--recompute", "owl", status=2)


def test_a_recomputation_that_fails_halfway_takes_no_old_cell_back(lab):
    lab.define('return x / (x - float(os.environ["SHIFT"]))')
    lab.environment["SHIFT"] = "0"
    lab.values(x=[1, 2, 3])
    lab.environment["SHIFT"] = "2"
    lab.simulate("--recompute", "own", status=1)
    assert "2 of 3 cells stored" in lab.plan()


def test_an_upgraded_library_is_checked_but_its_files_are_no_inputs(lab, tmp_path):
    def install(version):
        shutil.rmtree(site := tmp_path / "site-packages", ignore_errors=True)
        (site / f"shiny-{version}.dist-info").mkdir(parents=True)
        (site / "shiny.py").write_text(f"VALUE = {version}.0\n" + "#" * version)
        lab.environment["PYTHONPATH"] = os.pathsep.join([str(site), *sys_paths])

    sys_paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    install(1)
    lab.define("return shiny.VALUE", "import shiny")
    lab.values(x=1)
    install(2)
    assert "1 of 1 cells stored" in (output := lab.finish())
    assert "is now 2 and was stored as 1. It was made with shiny 1 (now 2)" in output


def test_a_study_that_measures_time_keeps_working(lab):
    lab.define('return {"value": x, "seconds": time.perf_counter()}')
    lab.values(x=[1, 2])
    assert "Warning" not in lab.finish(x=[1, 2, 3])


def test_a_renamed_result_under_a_pinned_revision_is_refused_by_run_and_export(lab):
    lab.define('return {"value": x}', options="revision=1, seconds=0.01")
    lab.values(x=[1, 2])
    lab.define('return {"score": x}', options="revision=1, seconds=0.01")
    assert "`learnbounds run` has not checked" in lab.command("export", "own", "a.csv")
    assert "value at x=1 is no longer returned" in lab.simulate(status=2)
    assert "is no longer returned" in lab.command("export", "own", "b.csv", status=2)
    assert not (lab.folder / "b.csv").exists()


def test_a_large_file_is_read_once(tmp_path, monkeypatch):
    (large := tmp_path / "large").write_bytes(bytes(1 << 20))
    monkeypatch.setattr(files.time, "time_ns", lambda: 2**63)
    digest = files.content_digest(large)
    files.remember_digests()
    files._remembered.cache_clear()  # As in a new process.
    monkeypatch.setattr(files, "file_digest", lambda _: "read again")
    assert files.content_digest(large) == digest
    large.write_bytes(bytes(1 + (1 << 20)))
    assert files.content_digest(large) == "read again"
