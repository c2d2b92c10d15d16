"""Stored cells follow the files that they were computed from."""

import contextlib
import json
import os
import py_compile
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

from learnbounds.store.reads.input_paths import InputPaths
from learnbounds.store.reads.inputs import Files, Folders, reads_of
from learnbounds.store.shards import read_header
from learnbounds.support import files
from sweeps import Lab, call, wait_until


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "project")


def contents_read(lab):
    reads = (read for shard in lab.shards() for read in reads_of(read_header(shard)))
    return {read.path for read in reads if read.kind == "file"}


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


def test_the_cells_before_the_first_that_read_a_file_are_kept(lab):
    lab.write({f"{x}.txt": str(x) for x in (1, 2, 3)})
    lab.define('return float(Path(f"{x}.txt").read_text())')
    lab.values(x=[1, 2, 3])
    lab.write({"3.txt": "30"})
    assert "2 of 3 cells stored" in (plan := lab.plan())
    assert "1 stored shard used only in part: 3.txt has changed" in plan
    assert lab.values() == [1, 2, 30]


def test_mending_the_file_that_failed_a_cell_costs_no_other(lab):
    lab.write({"1.txt": "1", "2.txt": "broken", "3.txt": "3", "5.txt": "5"})
    lab.define('return load(f"{x}.txt")', CACHED)
    lab.simulate(x=[1, 2, 3, 4, 5], status=1)
    lab.write({"2.txt": "2", "4.txt": "4"})
    assert "3 of 5 cells stored" in lab.plan()
    assert lab.values() == [1, 2, 3, 4, 5]


def test_a_shard_grows_in_proportion_to_the_files_read(lab):
    lab.write({f"data/{x}.txt": "1" for x in range(600)})
    lab.define(
        """
        if x % 2:
            return float(Path(f"data/{x}.txt").read_text())
        return float(Path(f"data/{x}.txt").read_text())
    """,
        options="seconds=1e-5",
    )
    sizes = []
    for cells in (60, 600):
        lab.simulate("--recompute", "own", x=list(range(cells)))
        sizes.append(max(shard.stat().st_size for shard in lab.shards()))
    assert 5 < sizes[1] / sizes[0] < 10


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
    lab.write({"other.txt": ""})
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
    "pandas.parquet": "pd.read_parquet(x).v.sum()",
    "folder/a.parquet": 'pd.read_parquet("folder").v.sum()',
    "mapped.parquet": 'pyarrow.parquet.read_table(pyarrow.memory_map(x))["v"][0].as_py()',
    "arrow.csv": 'pyarrow.csv.read_csv(pyarrow.OSFile(x))["v"][0].as_py()',
    "glob/a.parquet": 'polars.scan_parquet("glob/*.parquet").collect()["v"].sum()',
    "duck.parquet": 'duckdb.sql(f"select v from {x!r}").fetchall()[0][0]',
    "netcdf.nc": 'netCDF4.Dataset(x)["v"][0]',
    "h5py.nc": 'h5py.File(x)["v"][0]',
    "w.safetensors": 'safetensors.numpy.load_file(x)["v"][0]',
    "awk.csv": 'float(subprocess.check_output(["awk", "NR==2", x]))',
    "run.sh": 'float(subprocess.check_output("./run.sh"))',
}


def test_a_file_counts_whatever_library_or_program_opens_it(lab):
    def write(value):
        table = pd.DataFrame({"v": [value]})
        for path in (lab.folder / name for name in READERS):
            path.parent.mkdir(exist_ok=True)
            if path.suffix == ".parquet":
                table.to_parquet(path)
            elif path.suffix == ".csv":
                table.to_csv(path, index=False)
            elif path.suffix == ".nc":
                table.to_xarray().to_netcdf(path)
        safetensors.numpy.save_file({"v": table.v.to_numpy()}, lab.folder / "w.safetensors")
        lab.write({"run.sh": f"#!/bin/sh\necho {value}"})
        (lab.folder / "run.sh").chmod(0o755)

    write(1.0)
    top = "import duckdb, h5py, netCDF4, pandas as pd, polars, safetensors.numpy\n"
    lab.define(f"return eval({READERS}[x])", top + "import pyarrow.csv, pyarrow.parquet", "str")
    assert lab.values(x=list(READERS)) == [1] * len(READERS)
    assert "11 of 11 cells stored" in lab.plan()
    # Each must be there for its own reader, and not because another cell's file changed.
    assert contents_read(lab) == set(READERS)
    write(2.0)
    assert "0 of 11 cells stored" in lab.plan()


@pytest.mark.parametrize(
    ("body", "change"),
    [
        ('1 + len(glob.glob("data/*.extra"))', "touch data/new.extra"),
        ('1 + len(glob.glob("*.extra"))', "touch new.extra"),
        ('1 + len(glob.glob("**/*.extra", recursive=True))', "mkdir data/b; touch data/b/c.extra"),
        ('1 + len(glob.glob("none/*"))', "mkdir none; touch none/a"),
        ('os.makedirs("drop", exist_ok=True) or 1 + len(os.listdir("drop"))', "touch drop/a"),
        ('len(os.listdir("link"))', "mkdir two; touch two/a two/b; ln -sfn two link"),
        ('int(subprocess.check_output("ls data | wc -l", shell=True))', "touch data/b"),
        ('os.path.getsize("data/a")', "echo 1 > data/a"),
        ('2 - Path("data/a").exists()', "rm data/a"),
        ('2 - os.path.isdir("data")', "rm -r data"),
        ('int(Path("link/a").resolve().read_text())', "mkdir b; printf 2 >b/a; ln -sfn b link"),
        ('int(Path("../outside").read_text())', "printf 2 > ../outside"),
        ('int((Path.home() / ".cache/weights").read_text())', "printf 2 > ../home/.cache/weights"),
        ('1 + (Path.home() / ".cache/more").exists()', "touch ../home/.cache/more"),
        ('os.system("rmdir data") and len(os.listdir("data"))', "touch data/b"),
        ("int(staged().read_text())", "printf 2 > data/a"),
    ],
)  # fmt: skip
def test_all_that_a_cell_learns_from_a_path_counts(lab, tmp_path, body, change):
    lab.write({"data/a": "1", "../outside": "1", "../home/.cache/weights": "1"})
    (lab.folder / "link").symlink_to("data")
    lab.environment["HOME"] = str(tmp_path / "home")
    top = """import glob
def staged():
    staged.folder = tempfile.TemporaryDirectory()
    os.symlink(Path("data").absolute(), link := Path(staged.folder.name, "data"))
    return link / "a"
"""
    lab.define(f"return {body}", top)
    lab.simulate(x=1, without=("aggregate",))
    assert "1 of 1 cells stored" in lab.plan()
    assert str(tmp_path) not in json.dumps(read_header(lab.shards()[0]))
    subprocess.run(change, shell=True, cwd=lab.folder, check=True)
    assert "0 of 1 cells stored" in lab.plan()


def test_data_in_sqlites_write_ahead_log_counts(lab):
    def connect():
        return contextlib.closing(sqlite3.connect(lab.folder / "a.db", isolation_level=None))

    with connect() as database:
        database.executescript("pragma journal_mode=wal; create table t as select 1 as v")
    lab.define(
        'return sqlite3.connect("a.db").execute("select v from t").fetchone()[0]', "import sqlite3"
    )
    assert lab.values(x=[1, 2]) == [1, 1]
    with connect() as database:
        database.execute("select * from t")
        assert "2 of 2 cells stored" in lab.plan()
        database.execute("update t set v = 2")
        assert "a.db-wal has changed" in lab.plan()
        assert lab.values() == [2, 2]
        assert "2 of 2 cells stored" in lab.plan()


def test_the_log_of_a_database_on_a_path_axis_counts(lab):
    body = """
        database = sqlite3.connect(f"file:{x}?mode=ro", uri=True)
        return database.execute("select v from t").fetchone()[0]
    """
    lab.define(body, "import sqlite3", axis="Path")
    with contextlib.closing(sqlite3.connect(lab.folder / "a.db")) as database:
        database.executescript("pragma journal_mode=wal; create table t as select 1 as v")
    assert lab.values(x="a.db") == [1]
    with contextlib.closing(sqlite3.connect(lab.folder / "a.db")) as database:
        database.executescript("update t set v = 2")
        assert "a.db-wal has changed" in lab.plan()


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_that_the_study_also_writes_counts_when_another_does(lab, mode):
    def execute(script):
        with contextlib.closing(sqlite3.connect(lab.folder / "a.db")) as database:
            database.executescript(script)

    execute(f"pragma journal_mode={mode}; create table t as select 1 as v; create table log (x)")
    body = """
        with sqlite3.connect("a.db") as database:
            database.execute("insert into log values (?)", [x])
            return database.execute("select v from t").fetchone()[0]
    """
    lab.define(body, "import sqlite3")
    assert lab.values(x=[1, 2]) == [1, 1]
    assert lab.values(x=[1, 2, 3]) == [1, 1, 1]
    assert "3 of 3 cells stored" in lab.plan()
    execute("update t set v = 2")
    assert "has changed since the study wrote to it" in lab.plan()
    assert lab.values() == [2, 2, 2]


def test_what_a_study_downloads_once_counts_but_a_librarys_cache_does_not(lab):
    body = """
        if not (weights := Path("cache/weights")).exists():
            Path("cache/part").write_text("1")
            os.rename("cache/part", weights)
        return joblib.Memory("cache").cache(abs)(x) * helper.same(float(weights.read_text()))
    """
    lab.write(
        {"cache/other": "", "helper.py": "import numba\nsame = numba.njit(cache=True)(lambda v: v)"}
    )
    lab.define(body, "import joblib, helper")
    assert lab.values(x=[1, 2]) == [1, 2]
    assert lab.values(x=[1, 2], replicates=2) == [1, 2]
    for cache in ("cache/joblib", "__pycache__"):
        shutil.rmtree(lab.folder / cache)
    assert "2 of 2 cells stored" in lab.plan()
    lab.write({"cache/weights": "2"})
    assert "0 of 2 cells stored" in lab.plan(x=[1, 2])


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
    assert "3 of 3 cells stored" in lab.plan()
    for name in ("a.parquet", "c.nc", "d.h5"):
        (lab.folder / name).unlink()
    assert "3 of 3 cells stored" in lab.plan()


def test_a_late_import_is_noticed_past_its_bytecode_and_kept_in_the_provenance(lab):
    lab.write({"lib/helper.py": "SCALE = 1"})
    lab.define('sys.path.append("lib")\nimport helper\nreturn x * helper.SCALE')
    assert lab.values(x=[1, 2]) == [1, 2]
    helper = lab.folder / "lib/helper.py"
    py_compile.compile(helper)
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
    lab.environment["PYTHONPATH"] = os.pathsep.join([str(lab.folder), *sys.path])
    top = "import joblib, multiprocessing, concurrent.futures\n"
    top += 'def scaled(i):\n    return i * i * float(Path("scale.txt").read_text())'
    lab.define(f"return {pool}", top)
    assert lab.values(x=3) == [5]
    lab.write({"notes.txt": "Python lists this folder in search of modules."})
    assert "1 of 1 cells stored" in lab.plan()
    lab.write({"scale.txt": "2"})
    assert "scale.txt has changed" in lab.plan()


def test_a_child_that_ends_does_not_fail_its_parents_look_at_a_file(lab):
    script = "for i in $(seq 300); do true & [ -f own.py ] && echo there; done"
    lab.define(f"return len(subprocess.getoutput({script!r}).split())")
    assert lab.values(x=1) == [300]


def test_a_module_counts_for_a_python_that_takes_no_notes(lab):
    lab.write({"late.py": "print(1)"})
    py_compile.compile(lab.folder / "late.py")
    lab.define('return float(subprocess.check_output([sys.executable, "-Sc", "import late"]))')
    assert lab.values(x=1) == [1]
    assert contents_read(lab) == {"late.py"}


def test_on_a_node_a_file_of_its_own_disk_counts_only_where_it_can_be_seen(tmp_path):
    (staged := tmp_path / "staged").write_text("1")
    folders = Folders(*[tmp_path / "project"] * 3, tmp_path / "project/results")
    digest = files.file_digest(staged)
    reads = [
        InputPaths(folders, (), on_node).named(str(staged), False, digest, "file")[0]
        for on_node in (False, True)
    ]
    staged.write_text("2")
    assert list(map(Files(folders).has_changed, reads)) == [True, True]
    staged.unlink()
    assert list(map(Files(folders).has_changed, reads)) == [True, False]


def test_a_cell_may_wait_for_a_file_to_go(lab):
    lab.write({"hold": ""})
    lab.define("""
        while os.path.exists("hold"):
            Path("waiting").touch()
            time.sleep(0.01)
        return x
    """)
    with ThreadPoolExecutor(1) as pool:
        values = pool.submit(lab.values, x=[1, 2])
        wait_until((lab.folder / "waiting").exists)
        (lab.folder / "hold").unlink()
        assert values.result() == [1, 2]


def test_a_file_that_another_changes_during_the_run_is_never_published(lab):
    lab.write({"scale.txt": "1"})
    lab.define("""
        scale = float(Path("scale.txt").read_text())
        Path("has read").touch()
        while not os.path.exists("edited"):
            time.sleep(0.01)
        return x * scale
    """)
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(lab.simulate, x=[1, 2], status=2)
        wait_until((lab.folder / "has read").exists)
        lab.write({"scale.txt": "10", "edited": ""})
        assert "scale.txt changed during the run" in output.result()
    assert lab.values() == [10, 20]


def test_a_file_that_a_later_cell_changes_during_the_run_is_never_published(lab):
    lab.write({"scale.txt": "1"})
    lab.define("""
        scale = float(Path("scale.txt").read_text())
        if x == 2 and scale == 1:
            os.system("echo 10 > scale.txt")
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


def test_a_path_axis_is_stored_by_name_and_content(lab):
    lab.write({f"run/step_{step}.pt": str(step) for step in (2, 10)})
    lab.define('return float(x.read_text()) + 100 * int(x.stem.split("_")[1])', axis="Path")
    assert lab.values(x="run/step_*.pt") == [202, 1010]
    lab.write({"run/step_5.pt": "5", "run/step_2.pt": "-2"})
    assert "1 of 3 cells stored" in (plan := lab.plan())
    assert "run/step_2.pt has changed" in plan
    assert lab.values() == [198, 505, 1010]
    (lab.folder / "run/step_10.pt").rename(lab.folder / "run/step_20.pt")
    assert "2 of 3 cells stored" in lab.finish()
    cube = lab.cube("own")
    assert cube.value.values.tolist() == [198, 505, 2010]
    record = json.loads((lab.results / "provenance/inputs.json").read_text())["own"]
    assert record == {name: files.file_digest(lab.folder / name) for name in cube.x.values}
    assert "own.x: no file matches 'old/*'" in lab.simulate(x="old/*", status=2)


def test_a_cell_rests_on_another_cells_file_if_it_reads_it(lab):
    lab.write({"1.pt": "1", "2.pt": "2"})
    lab.define('return float(x.read_text()) - float(Path("1.pt").read_text())', axis="Path")
    assert lab.values(x="*.pt") == [0, 1]
    lab.write({"1.pt": "0"})
    assert "0 of 2 cells stored" in lab.plan()


DERIVED = """
def number(name):
    return float(subprocess.check_output(["cat", name]))

@own.closed_form(lb.Variable("floor", "a floor"))
def theory(x):
    return {"floor": x * number("floor")}

@own.summary(lb.Variable("scaled", "times the scale"))
def scaled(cube):
    return {"scaled": cube.value * float(os.environ["SCALE"])}

@own.claim
def below(cube):
    return cube.value, cube.value * 0 + number("limit")

@own.plot
def line(cube):
    from matplotlib.figure import Figure
    return Figure(figsize=(number("width"), 1))

@lb.study(vectorised=True, variables=[lb.Variable("y", "a formula")])
def formula(*, x: float):
    return {"y": x * number("slope")}
"""


def test_formulas_summaries_claims_and_figures_follow_what_they_read(lab):
    def run():
        output = lab.finish()
        assert "Nothing to be done" in lab.plan()
        return output

    def published():
        return {
            "floor": lab.cube("own").floor.item(),
            "scaled": lab.cube("own").scaled.item(),
            "violated": pd.read_csv(lab.results / "claims.csv").cells_violated.item(),
            "y": lab.cube("formula").y.item(),
        }

    def figure_width():
        with Image.open(lab.results / "plots/own_line.png") as image:
            return image.width

    lab.define("return x")
    lab.write({"own.py": (lab.folder / "own.py").read_text() + DERIVED})
    lab.write(dict.fromkeys(["floor", "limit", "width", "slope"], "2"))
    plots = {"own": False, "formula": False, "formats": "png"}
    lab.configure({"plugins": ["own.py"], "own": {"x": 1}, "formula": {"x": 1}, "plots": plots})
    lab.environment["SCALE"] = "2"
    run()
    assert published() == {"floor": 2, "scaled": 2, "violated": 0, "y": 2}
    first_width = figure_width()
    stored = lab.stamps("shards/own/*")

    lab.write({"limit": "0", "width": "4"})
    output = run()
    assert "claims is made again: limit has changed" in output
    assert "cube of own" not in output
    assert published() == {"floor": 2, "scaled": 2, "violated": 1, "y": 2}
    assert figure_width() > first_width
    lab.write({"floor": "3", "slope": "3"})
    run()
    assert published() == {"floor": 3, "scaled": 2, "violated": 1, "y": 3}
    lab.environment["SCALE"] = "3"
    assert "cube of own is made again: the environment variable SCALE has changed" in lab.plan()
    assert lab.stamps("shards/own/*") == stored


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
