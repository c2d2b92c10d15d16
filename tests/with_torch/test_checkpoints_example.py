"""The example that sweeps a training run's checkpoints."""

import runpy
import shutil

import pytest

from sweeps import ROOT, Sweep

pytestmark = pytest.mark.torch


def test_a_new_checkpoint_costs_only_its_own_cell(tmp_path):
    made = shutil.ignore_patterns("run", "results", ".snakemake")
    sweep = Sweep(shutil.copytree(ROOT / "examples/checkpoints", tmp_path / "example", ignore=made))
    # Importing PyTorch inspects each module's `__file__`, which fails on a Path.
    runpy.run_path(str(sweep.folder / "train.py"))["main"]()
    section = {"checkpoint": "run/step_1000*.pt", "labels": "model"}
    sweep.run({"plugins": ["coefficient.py"], "coefficient": section})
    cube = sweep.cube("coefficient").squeeze()
    assert cube.step.values.tolist() == [1000, 10_000]
    assert (cube.loss.diff("checkpoint") < 0).all()
    assert cube.converged.all()
    assert ((cube.llc > 0) & (cube.llc_se < 0.05 * cube.llc)).all()
    assert (sweep.results / "plots/coefficient_along_training.png").exists()
    shutil.copy(sweep.folder / "run/step_30.pt", sweep.folder / "run/step_10001.pt")
    assert "2 of 3 cells stored" in sweep.run(None, "--dry-run")
