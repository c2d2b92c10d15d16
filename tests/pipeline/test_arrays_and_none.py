"""Returned arrays, and None on an axis, through shards to the published files."""

import runpy

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from learnbounds.engine.results.columns import ResultColumns, row_values
from learnbounds.engine.results.returned import checked_results
from learnbounds.store.shards import Shard, write_shard
from sweeps import ForkedSweep, Lab

PLUGIN = '''
import numpy as np
import xarray as xr
import learnbounds as lb

@lb.study(
    where=lambda width, clip: width > 1 or clip is not None,
    checks=[lb.Check("the loss is high", "", lambda cells: cells["loss"] > 50)],
)
def curves(rng, *, width: int, clip: int | None):
    """Curves."""
    steps = rng.permutation([1, 10, 100])
    loss = width * (clip or 30) / steps + rng.normal(size=3) / 100
    return xr.Dataset(
        {
            "loss": ("step", loss, {"long_name": "the loss", "units": "seconds"}),
            "norm": (("layer", "step"), np.outer([1, 2], steps)),
            "size": width,
        },
        {"step": steps, "layer": ["in", "=out"], "depth": ("layer", [0.5, 1.5])},
    )

@curves.claim
def small(cube):
    """The loss is small."""
    return cube.loss, 50
'''
KEYS = {"width": [1, 2], "clip": [2, None], "replicates": 2}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = ForkedSweep(tmp_path_factory.mktemp("curves"))
    (run.folder / "curves.py").write_text(PLUGIN)
    plots = {"formats": "png", "late": {"sweep": "curves", "y": "loss", "x": "step"}}
    plots["late"]["slice"] = {"step": {"start": 10, "stop": 100}, "clip": None}
    config = {"plugins": ["curves.py"], "plots": plots}
    run.run(config | {"curves": {"width": [1, 2], "clip": [2]}, "plots": {"curves": False}})
    run.configure(config | {"curves": KEYS})
    run.plan = run.command("run", "--dry-run")
    run.output = run.run()
    return run


def test_a_cube_that_grew_is_the_one_computed_in_memory(run):
    assert "4 of 6 replicates" in run.plan
    assert "a check of a few stored cells" in run.output
    assert "a check found" not in run.output
    (warning,) = [line for line in run.output.splitlines() if line.startswith("Warning:")]
    assert "curves at width=2 clip=None: not converged: the loss is high" in warning
    cube = run.cube("curves")
    xr.testing.assert_equal(cube, runpy.run_path(run.folder / "curves.py")["curves"].sweep(**KEYS))
    unclipped = cube.loss.sel(width=2, clip=None, step=[1, 10, 100])
    np.testing.assert_allclose(unclipped, [60, 6, 0.6], atol=5 * 0.01 / np.sqrt(2))
    assert (cube.loss.long_name, cube.loss_se.units) == ("the loss", "seconds")
    assert cube.loss.sel(width=1, clip=None).isnull().all()
    claims = pd.read_csv(run.results / "claims.csv")
    assert claims.worst_violation.item() == "width=2 clip=None step=1"


def test_losing_none_computes_nothing(run, tmp_path):
    copy = run.copy(tmp_path / "copy")
    for clip in ([2], [None]):
        copy.configure({"plugins": ["curves.py"], "curves": KEYS | {"clip": clip}})
        copy.command("export", "curves", "part.nc")
        part = xr.load_dataset(copy.folder / "part.nc").loss.sortby("step")
        whole = run.cube("curves").loss.sel(clip=clip[0]).sortby("step")
        np.testing.assert_array_equal(part.squeeze("clip"), whole)


def test_exports_have_a_row_for_each_entry(run):
    cube = run.cube("curves")
    run.command("export", "curves", "all.nc")
    xr.testing.assert_equal(xr.load_dataset(run.folder / "all.nc"), cube)
    run.command("export", "curves", "all.csv")
    table = pd.read_csv(run.folder / "all.csv", keep_default_na=False, dtype={"clip": str})
    assert len(table) == 3 * 3 * 2
    assert set(table["clip"]) == {"2", "None"}
    assert set(zip(table.layer, table.depth, strict=True)) == {("in", 0.5), ("'=out", 1.5)}
    assert (table.norm == table.step * (table.depth + 0.5)).all()
    slices = ("--slice", "clip=null", "--slice", "step=1,100", "--variables", "loss")
    run.command("export", "curves", "some.csv", *slices)
    table = pd.read_csv(run.folder / "some.csv")
    expected = cube.loss.sel(width=2, clip=None, step=table.step.to_numpy())
    np.testing.assert_allclose(table.loss, expected, rtol=1e-12)
    assert sorted(table.step) == [1, 100]
    run.command("export", "curves", "some.tex", "--slice", "step=1", "--variables", "loss")
    assert r"2 & None & $" in (run.folder / "some.tex").read_text()


def test_verify_recomputes_arrays(run):
    run.command("archive", "a.zip")
    verify = ("verify", "a.zip", "--recompute", 3, "--plugin")
    run.command(*verify, "curves.py")
    changed = (run.folder / "curves.py").read_text().replace("[1, 2], steps", "[1, 3], steps")
    (run.folder / "changed.py").write_text(changed)
    assert "norm[layer==out step=1] at width=" in run.command(*verify, "changed.py", status=1)


def test_a_checkpoint_gives_back_its_rows_whatever_their_shapes(tmp_path):
    rows = {"x": np.array([1, None, 2, 3]), "replicate": np.zeros(4, dtype=int)}
    returned = [0.5, xr.DataArray([1, 2], {"k": ["a", "b"]}), xr.DataArray([[3]], dims=("j", "k"))]
    before, after = ResultColumns(rows), ResultColumns(rows)
    before.record_each([0, 1, 2], [checked_results(each, {}, {}, None) for each in returned])
    write_shard(tmp_path / "a.npz", {}, rows, before.columns)
    saved = Shard(tmp_path / "a.npz")
    after.record(np.arange(3), {"value": saved.values("value")[:3]})
    assert list(map(repr, saved.coordinates["x"])) == ["1", "None", "2", "3"]
    assert [row_values(after.columns, row) for row in range(3)] == [
        {"value": 0.5},
        {"value[k=a]": 1, "value[k=b]": 2},
        {"value[j=0 k=0]": 3},
    ]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)


def test_cells_that_disagree_stop_the_cube_and_stay_stored(lab):
    body = 'return xr.DataArray(np.ones(2 + x // 3), dims="k")'
    lab.define(body, "import xarray as xr")
    assert lab.values(x=[1, 2]) == [[1, 1], [1, 1]]
    output = lab.simulate(x=[1, 2, 3, 4], status=2)
    assert "k disagree: it has length 2 in value at x=1, but has length 3 in value at x=3" in output
    assert "Traceback" not in output
    assert "2 of 2 cells stored" in lab.plan(x=[1, 2])
    assert "2 of 2 cells stored" in lab.plan(x=[3, 4])


def test_a_failing_cell_costs_only_itself(lab):
    body = """
    assert x is not None or not FAILS
    return xr.DataArray([x or 0, 7], dims="k")
    """
    lab.define(body, "import xarray as xr\nFAILS = True", "int | None", "seconds=0.01, revision=1")
    assert "own failed at x=None" in lab.simulate(x=[1, 2, None], status=1)
    lab.command("export", "own", "part.csv", "--partial")
    table = pd.read_csv(lab.folder / "part.csv")
    np.testing.assert_array_equal(table.value, [1, 7, 2, 7, np.nan, np.nan])
    assert table.pending.tolist() == [False] * 4 + [True] * 2
    lab.define(body, "import xarray as xr\nFAILS = False", "int | None", "seconds=0.01, revision=1")
    assert "2 of 3 cells stored" in lab.plan()
    assert lab.values() == [[1, 7], [2, 7], [0, 7]]


def test_an_edit_of_one_entry_is_caught_and_its_rows_can_be_withdrawn(lab):
    def define(last, options=""):
        body = f'return xr.DataArray([x, {last}], dims="k")'
        lab.define(body, "import xarray as xr", options=f"seconds=0.01, revision=1, {options}")

    define("10 * x")
    lab.simulate(x=[1, 2])
    define("min(10 * x, 15)")
    assert "value[k=1] at x=2 is now 15 and was stored as 20" in lab.simulate(status=2)
    define("min(10 * x, 15)", 'withdrawn={"big": lambda r: (r["value"] > 5) & (r["x"] == 2)}')
    assert "1 of 2 cells stored" in lab.plan()
    assert lab.values() == [[1, 10], [2, 15]]


@pytest.mark.parametrize(
    "axis", ["int | None = None", "Annotated[int | None, lb.Setting()] = None"]
)
def test_a_key_that_was_left_out_is_reused_as_none(lab, axis):
    lab.define("return x or -1", "from typing import Annotated", axis)
    assert lab.values(replicates=1) == -1
    assert "1 of 2 cells stored" in lab.plan(x=[None, 3])
    assert lab.values() == [3, -1]


def test_a_path_axis_takes_none(lab):
    lab.write({"a.txt": "4"})
    lab.define("return -1 if x is None else float(x.read_text())", axis="Path | None", options="")
    assert lab.values(x=["*.txt", None]) == [4, -1]
    lab.write({"a.txt": "5"})
    assert lab.values() == [5, -1]


def test_verify_finds_the_cells_of_a_truth_value_that_may_be_none(lab):
    lab.define("return {True: 1, False: 2, None: 3}[x]", axis="bool | None")
    lab.finish(x=[True, None, False])
    assert lab.cube("own").value.sel(x=[0, 1, None]).values.tolist() == [2, 1, 3]
    lab.command("archive", "a.zip")
    verified = lab.command("verify", "a.zip", "--recompute", 3, "--plugin", "own.py")
    assert "recomputed 3 cells; they agree" in verified


def test_a_formula_takes_none(lab):
    options = 'vectorised=True, variables=[lb.Variable("value", "")]'
    lab.define('return {"value": np.nan_to_num(x, nan=-1)}', axis="float | None", options=options)
    lab.finish(x=[None, 2])
    assert lab.cube("own").value.values.tolist() == [2, -1]
    assert "2 of 2 cells stored" in lab.plan()
