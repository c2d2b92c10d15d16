"""The example that sweeps a transformer's checkpoints and heads."""

import runpy
import shutil

import pytest

from sweeps import ROOT, Sweep

pytestmark = pytest.mark.torch


def test_two_heads_of_a_checkpoint_are_measured_and_drawn(tmp_path):
    made = shutil.ignore_patterns("run", "results", ".snakemake")
    folder = shutil.copytree(ROOT / "examples/attention_heads", tmp_path / "example", ignore=made)
    sweep = Sweep(folder)
    runpy.run_path(str(folder / "train.py"))["main"](saved_steps=[100])
    section = {"checkpoint": "run/step_*.safetensors", "head": ["l0h0", "l1h0"]}
    sweep.run({"plugins": ["head_coefficient.py"], "head_coefficient": section})
    cube = sweep.cube("head_coefficient").squeeze()
    assert cube.step.values.tolist() == [100, 100]
    assert cube.loss[0] == cube.loss[1]
    assert cube.converged.all()
    assert ((cube.llc > 0) & (cube.llc_se < 0.05 * cube.llc)).all()
    assert abs(cube.llc[0] - cube.llc[1]) > 4 * cube.llc_se.sum()
    assert (sweep.results / "plots/head_coefficient_along_training.png").exists()
