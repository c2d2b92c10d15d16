import errno
import json
import shutil

import numpy as np
import pytest
import xarray as xr

import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from learnbounds.engine.sweeps.parsing import parse_sweep
from learnbounds.pipeline import shard_tasks
from learnbounds.pipeline.packing import Packing
from learnbounds.store import layout, products, publishing
from learnbounds.store.cubes import from_blocks, write_cube
from learnbounds.store.publishing import Publication, read_manifest
from learnbounds.store.shards import DamagedShardError, Shard, is_intact, write_shard
from learnbounds.store.simulations import Store
from learnbounds.support.fingerprint import key_of


def test_any_change_to_a_shard_or_its_name_is_detected(tmp_path):
    path = tmp_path / "a.npz"
    write_shard(path, {}, {"depth": np.arange(3)}, {"error": np.ones(3)})
    content = path.read_bytes()
    assert np.load(path)["values/error"].tolist() == Shard(path).values("error").tolist() == [1] * 3
    assert not is_intact(shutil.copyfile(path, tmp_path / "b.npz"))
    for index in range(len(content)):
        for damaged in (content[:index], content[:index] + b"\xfe" + content[index + 1 :]):
            path.write_bytes(damaged)
            assert is_intact(path) == (damaged == content)
    with pytest.raises(DamagedShardError):
        Shard(path)


@pytest.mark.parametrize("rank", [[1, 3, 5], "min(input_dim, depth + 1)"])
def test_a_cube_from_many_blocks_equals_one_computed_whole(tmp_path, monkeypatch, rank):
    monkeypatch.setattr(shard_tasks, "BLOCK_CELLS", 4)
    section = {"input_dim": [2, 3, 5], "depth": [1, 2], "rank": rank, "n_samples": [1, 9, 99]}
    sweep = parse_sweep(load_study("fano"), section)
    tasks = shard_tasks.ShardPlanner(tmp_path, Packing()).add(sweep).pending
    for task in tasks:
        block = sweep.grid.part(task.spec["slices"])
        axes = {dim: block.values[dim].ravel() for dim in block.dims}
        write_shard(tmp_path / task.output, {}, axes, sweep.closed_form(task.stage, block))
    paths = [tmp_path / task.output for task in tasks]
    assert len(paths) > 8
    write_cube(tmp_path / "fano.nc", sweep, from_blocks(sweep, paths))
    xr.testing.assert_identical(xr.load_dataset(tmp_path / "fano.nc"), lb.fano_bounds(**section))
    with pytest.raises(RuntimeError, match="in no shard"):
        write_cube(tmp_path / "part.nc", sweep, from_blocks(sweep, paths[1:]))


@pytest.mark.parametrize(
    ("revision", "change"),
    [(None, "a module that it imports has changed"), (1, "the study's revision has changed to 1")],
)
def test_a_shard_of_another_revision_is_explained(tmp_path, revision, change):
    @lb.study(revision=revision)
    def own(*, x: int):
        return x

    header = {"revision": "abc", "source": "abc", "arguments": {"seed": 0}}
    path = products.new_file(tmp_path, layout.shard("own", f"{key_of(1)}-{key_of(2)}"))
    write_shard(path, header, {"x": np.arange(1)}, {"value": np.ones(1)})
    (line,) = Store(tmp_path, parse_sweep(own, {"x": 1})).unused()
    assert change in line
    assert 'keep them with @lb.study(revision="abc")' in line


@pytest.fixture
def run(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


def publication(results, version):
    names, product = ("cubes/a.nc", "cubes/b.nc"), layout.product("test", key_of(version))
    with products.building(results / product) as folder:
        for name in names:
            products.new_file(folder, name).write_text(version)
    return Publication(results, dict.fromkeys(names, product), [])


def test_a_disk_that_fills_while_publishing_changes_nothing(tmp_path, monkeypatch, run):
    old, new = publication(tmp_path, "old"), publication(tmp_path, "new")
    old.publish(run)
    copy = shutil.copyfile

    def fill_the_disk(source, target):
        copy(source, target)
        if source.name == "b.nc":
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        new.publish(run)
    assert [path.read_text() for path in (tmp_path / "cubes").iterdir()] == ["old", "old"]
    assert old.is_current()
    assert not new.is_current()


def test_a_manifest_cannot_have_files_outside_the_results_deleted(tmp_path, run):
    results, mine = tmp_path / "results", tmp_path / "mine.txt"
    mine.touch()
    manifest = {"format_version": 1, "files": {"../mine.txt": ""}, "shards": []}
    products.new_file(results, layout.MANIFEST).write_text(json.dumps(manifest))
    publication(results, "new").publish(run)
    assert mine.exists()


def test_a_newer_results_folder_is_refused(tmp_path):
    products.new_file(tmp_path, layout.MANIFEST).write_text('{"format_version": 3}')
    with pytest.raises(lb.InputError, match="upgrade learnbounds"):
        read_manifest(tmp_path)


def test_the_publish_job_of_a_killed_run_changes_nothing(tmp_path, run, monkeypatch):
    orphan, later = publication(tmp_path, "orphan"), publication(tmp_path, "later")
    later.publish(run)
    move = publishing._move

    def overtaken(staged, target):
        """The next run starts when the orphan has made its copies and is about to rename them."""
        shutil.rmtree(run, ignore_errors=True)
        move(staged, target)

    monkeypatch.setattr(publishing, "_move", overtaken)
    with pytest.raises(FileNotFoundError):
        orphan.publish(run)
    assert later.is_current()


def test_an_edited_file_is_kept_aside_and_a_foreign_one_is_refused(tmp_path, run):
    publication(tmp_path, "old").publish(run)
    (tmp_path / "cubes/a.nc").write_text("my notes")
    publication(tmp_path, "new").publish(run)
    assert (tmp_path / "cubes/a.nc").read_text() == "new"
    assert [path.read_text() for path in tmp_path.glob("edited/*/cubes/a.nc")] == ["my notes"]

    (tmp_path / "cubes/a.nc").write_text("my notes")
    Publication(tmp_path, {}, []).publish(run)
    assert [path.name for path in (tmp_path / "cubes").iterdir()] == ["a.nc"]
    with pytest.raises(lb.InputError, match=r"a\.nc is in the way"):
        publication(tmp_path, "new").publish(run)
    assert (tmp_path / "cubes/a.nc").read_text() == "my notes"
