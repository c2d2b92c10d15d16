"""The example that sweeps a transformer's checkpoints and heads."""

import importlib
import shutil
import sys

import pytest

from sweeps import ROOT, Sweep

pytestmark = pytest.mark.torch


@pytest.fixture
def folder(tmp_path, monkeypatch):
    made = shutil.ignore_patterns("run", "results", ".snakemake")
    folder = shutil.copytree(ROOT / "examples/attention_heads", tmp_path / "example", ignore=made)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in ("train", "head_coefficient"):
        sys.modules.pop(name, None)


def test_two_heads_of_a_checkpoint_are_measured_and_drawn(folder):
    importlib.import_module("train").main(saved_steps=[100])
    assert "0 of 4 cells stored" in Sweep(folder).run(None, "--dry-run")

    # The cells run in this process, since each job of a run would import PyTorch again.
    study = importlib.import_module("head_coefficient")
    cube = study.head_coefficient.sweep(checkpoint="run/step_*.safetensors", head=["l0h0", "l1h0"])
    cells = cube.squeeze()
    assert cells.step.values.tolist() == [100, 100]
    assert cells.loss[0] == cells.loss[1]
    assert cells.converged.all()
    assert ((cells.llc > 0) & (cells.llc_se < 0.05 * cells.llc)).all()
    assert abs(cells.llc[0] - cells.llc[1]) > 4 * cells.llc_se.sum()

    def legend():
        _, right = study.along_training(cube).axes
        return {text.get_text() for text in right.get_legend().get_texts()}

    assert legend() == {"l0h0", "l1h0"}
    cube["converged"] = cube.converged.where(cube["head"] == "l0h0", 0)
    assert legend() == {"l0h0", "l1h0", "not converged"}
