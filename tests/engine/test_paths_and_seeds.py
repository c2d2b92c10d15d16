import random
import sys
from pathlib import Path

import numpy as np
import pytest

import learnbounds as lb


@lb.study
def content(rng, *, checkpoint: Path, step: int = 0):
    return {"number": float(checkpoint.read_text()), "draw": rng.normal(), "old": random.random()}


@pytest.fixture
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run").mkdir()
    for step in (1, 2, 10):
        Path(f"run/step_{step}.pt").write_text(str(step))


def test_a_glob_gives_paths_as_written_in_natural_order(checkpoints):
    cube = content.sweep(checkpoint="run/step_*.pt")
    assert list(cube.checkpoint.values) == ["run/step_1.pt", "run/step_2.pt", "run/step_10.pt"]
    assert list(cube.number.values.ravel()) == [1, 2, 10]
    zipped = content.sweep(checkpoint="run/*", step=[1, 2, 10], zip=["checkpoint", "step"])
    assert list(zipped.step.values) == list(zipped.number.values) == [1, 2, 10]


def test_draws_follow_a_files_content_and_not_its_name(checkpoints):
    before = content.sweep(checkpoint=[Path("run/step_1.pt"), "run/step_2.pt"])
    Path("run/step_1.pt").rename("a[1].pt")
    after = content.sweep(checkpoint="a[1].pt")
    for name in ("draw", "old"):
        assert after[name].item() == before[name][0].item() != before[name][1].item()


def test_a_glob_that_matches_nothing_is_refused_by_name(checkpoints):
    with pytest.raises(lb.InputError, match=r"checkpoint: no file matches 'run/epoch_\*'"):
        content.sweep(checkpoint=["run/step_1.pt", "run/epoch_*"])


def test_global_generators_are_seeded_for_each_replicate_and_handed_back():
    @lb.study
    def draws(*, x: int):
        return {"numpy": np.random.normal(), "python": random.gauss()}  # noqa: NPY002

    state = random.getstate()
    wide, narrow = (draws.sweep(x=x, replicates=400) for x in ([1, 2], 2))
    assert random.getstate() == state
    for name in ("numpy", "python"):
        assert (
            wide[name].sel(x=2).item()
            == pytest.approx(narrow[name].item())
            != wide[name].sel(x=1).item()
        )
        assert narrow[f"{name}_se"].item() == pytest.approx(1 / 20, rel=4 / 800**0.5)


def test_a_late_first_use_of_a_global_generator_is_seeded_too():
    @lb.study
    def rare(*, x: int):
        return {"numpy": x == 3000 and np.random.normal(), "python": x > 3000 and random.random()}  # noqa: NPY002

    few = rare.sweep(x=[3000, 3001])
    for many in (range(3002), [*range(3000), 3001]):
        cube = rare.sweep(x=many)
        assert cube.sel(x=slice(3000, None)).equals(few.sel(x=cube.x[3000:]))


def test_a_pytorch_that_a_cell_imports_is_seeded(tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("seeds = []\nmanual_seed = seeds.append\n")
    monkeypatch.syspath_prepend(tmp_path)

    @lb.study
    def late(*, x: int):
        return __import__("torch").seeds[-1]

    def afresh(x):
        try:
            return late.sweep(x=x).value
        finally:
            del sys.modules["torch"]

    both = afresh([1, 2])
    assert both.sel(x=2).item() == afresh(2).item() != both.sel(x=1).item()
