"""A user's study, from a cell that raises to an archive."""

import zipfile

import pandas as pd
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.engine.cubes.in_memory import compute_dataset
from learnbounds.engine.discovery.plugins import load_plugin
from learnbounds.store.lock import locked
from sweeps import ForkedSweep, call

PLUGIN = '''
from pathlib import Path
import learnbounds as lb
from grid import shift  # Named like one of the workflow's scripts.

HERE = Path(__file__).parent

@lb.study
def mine(rng, *, size: int, kind: str, on: bool = False):
    """My <b>own</b> study."""
    with (HERE / "calls").open("a") as calls:
        print(size, kind, on, file=calls)
    if (size, kind, on) == (2, "svd", True) and (HERE / "broken").exists():
        raise ZeroDivisionError("on purpose")
    return {"error": shift(size) + rng.normal()}

@mine.plot
def spread(cube):
    """The spread."""
    import matplotlib.pyplot as plt
    plt.hist(cube.error.values.ravel())
    return plt.gcf()

@mine.claim
def small(cube):
    """The error is below 150."""
    return cube.error, 150

@mine.finding
def count(cube):
    return f"It has {cube.error.size} cells."
'''
MINE = {"size": [1, 2], "kind": ["svd", "=a&b_$"], "on": [True, False], "replicates": 2}
CONFIG = {
    "plugins": ["own.py"],
    "mine": MINE,
    "part": MINE | {"study": "mine", "size": [2, 3], "kind": "=a&b_$", "on": False},
    "plots": {"part": False, "part_spread": False, "formats": "svg"},
}


def calls(sweep):
    """The calls since this was last asked."""
    path = sweep.folder / "calls"
    made = path.read_text().splitlines() if path.exists() else []
    path.unlink(missing_ok=True)
    return made


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A run in which one cell raises, and then one in which it does not."""
    sweep = ForkedSweep(tmp_path_factory.mktemp("own"), CONFIG)
    (sweep.folder / "own.py").write_text(PLUGIN)
    (sweep.folder / "grid.py").write_text("def shift(size):\n    return 100 * size\n")
    (sweep.folder / "broken").touch()
    sweep.dry = sweep.run(None, "--", "-np"), calls(sweep), sweep.results.exists()
    sweep.failed = sweep.run(status=1, with_snakemake=True), calls(sweep)
    sweep.unfinished = sweep.copy(tmp_path_factory.mktemp("own") / "unfinished")
    (sweep.folder / "broken").unlink()
    sweep.run(with_snakemake=True)
    sweep.retried = calls(sweep)
    return sweep


@pytest.fixture
def sweep(history, tmp_path):
    return history.copy(tmp_path / "moved")


def test_a_dry_run_calls_nothing_and_makes_no_folder(history):
    output, made, has_results = history.dry
    assert "mine: 0 of 8 cells stored, 8 to do (16 of 16 replicates left), at a cost" in output
    assert "simulate_mine" in output
    assert (made, has_results) == ([], False)


def test_a_cell_that_raises_is_reported_and_alone_is_retried(history):
    output, made = history.failed
    assert "mine failed at size=2 kind=svd on=true: ZeroDivisionError: on purpose" in output
    assert 'own.py", line 14, in mine' in output
    assert len(made) == 16 + 2  # The sweeps share a cell.
    # Three stored cells are checked, by a job that runs before the retry.
    assert (len(history.retried), history.retried.count("2 svd True")) == (3 + 2, 2)


def test_the_cube_opens_plainly_and_the_study_has_its_part_of_the_report(history):
    with xr.open_dataset(history.results / "cubes/mine.nc") as cube:
        assert cube.error.sel(size=2, kind="svd", on=True) == pytest.approx(200, abs=4)
        shared = {"size": 2, "kind": "=a&b_$", "on": False}
        assert cube.sel(shared).error == history.cube("part").sel(shared).error
    assert set(history.stamps("plots/*")) == {"plots/mine.svg", "plots/mine_spread.svg"}
    page = (history.results / "report.html").read_text(encoding="utf-8")
    assert "My &lt;b&gt;own&lt;/b&gt; study</h2>" in page
    assert "It has 8 cells." in page
    claims = pd.read_csv(history.results / "claims.csv").set_index("sweep")
    assert claims.cells_violated.to_dict() == {"mine": 4, "part": 2}


def test_more_replicates_cost_only_the_new_ones_and_equal_a_cube_built_at_once(sweep, monkeypatch):
    monkeypatch.chdir(sweep.folder)
    plots = {"mine": False, "mine_spread": False}
    config = {"plugins": ["own.py"], "mine": MINE | {"replicates": 3}, "plots": plots}
    cubes = lb.run(config)
    assert len(calls(sweep)) == 8 + 2  # Two stored cells are checked.
    assert lb.plot(cubes["mine"], "spread").axes[0].patches
    (study,) = load_plugin(str(sweep.folder / "own.py"))
    xr.testing.assert_identical(cubes["mine"], compute_dataset(study, config["mine"]))
    with pytest.raises(lb.InputError, match=r"mine\.size: this key is missing"):
        lb.run(config | {"mine": {}})


def test_an_edit_is_explained_and_a_pin_keeps_results_only_if_they_still_hold(sweep):
    module, plugin = sweep.folder / "grid.py", sweep.folder / "own.py"
    assert "Nothing to be done" in sweep.run(None, "--dry-run")
    module.write_text(module.read_text().replace("100 * size", "size * 100"))
    output = sweep.run(None, "--dry-run")
    assert "mine: 0 of 8 cells stored" in output
    pin = output.split("keep them with ")[1].splitlines()[0]
    plugin.write_text(PLUGIN.replace("@lb.study", pin))
    assert "mine: 8 of 8 cells stored" in sweep.run(None, "--", "--until", "recheck")
    assert 1 <= len(calls(sweep)) <= 6 + 3  # For the edit, and for cells of two runs.

    module.write_text(module.read_text().replace("100", "101"))
    stamps = sweep.stamps()
    output = sweep.run(CONFIG | {"mine": MINE | {"size": [1, 2, 4]}}, status=2, with_snakemake=True)
    assert "the code has changed and its revision has not, but error at size=" in output
    assert sweep.written_since(stamps) == set()


def test_an_archive_holds_the_plugin_and_never_runs_it(sweep, tmp_path):
    archive = tmp_path / "a.zip"
    call("archive", archive, "--results", sweep.results)
    assert {"a/data/provenance/own.py", "a/data/provenance/grid.py"} < set(
        zipfile.ZipFile(archive).namelist()
    )
    assert "mine: not recomputed" in call("verify", archive, "--recompute", 2)
    restored = ForkedSweep(tmp_path / "restored")
    assert "Nothing has run them" in call("restore", archive, "--results", restored.results)
    assert not list(tmp_path.rglob("calls"))
    trusted = sweep.command("verify", archive, "--recompute", 2, "--plugin", "own.py")
    assert "mine: recomputed 2 cells; they agree" in trusted
    output = restored.run(None, "--config", "results/provenance/config.yaml", "--dry-run")
    assert "mine: 8 of 8 cells stored" in output


def test_a_partial_export_needs_no_lock_and_says_that_it_is_partial(history):
    sweep = history.unfinished
    assert "1 of 8 cells are pending" in sweep.command("export", "mine", "a.nc", status=2)
    with locked(sweep.results):
        for name in ("a.nc", "a.csv", "a.tex"):
            sweep.command("export", "mine", name, "--partial")
    cube, whole = xr.load_dataset(sweep.folder / "a.nc"), history.cube("mine")
    assert cube.attrs["partial"] == "1 of 8 cells are pending"
    xr.testing.assert_equal(
        cube, whole.where((whole["size"] != 2) | (whole.kind != "svd") | ~whole.on)
    )
    table = pd.read_csv(sweep.folder / "a.csv")
    assert (len(table), table.partial.all(), set(table.kind)) == (8, True, {"svd", "'=a&b_$"})
    assert table.error.isna().tolist() == table.pending.tolist()
    latex = (sweep.folder / "a.tex").read_text()
    assert r"=a\&b\_\$" in latex
    assert "This table is partial" in latex
