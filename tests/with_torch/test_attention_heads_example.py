"""The example that sweeps a transformer's checkpoints and heads."""

import importlib
import shutil
import sys

import pytest

import learnbounds as lb
from sweeps import ROOT, Sweep

pytestmark = pytest.mark.torch


@pytest.fixture
def folder(tmp_path, monkeypatch):
    made = shutil.ignore_patterns("run", "results", ".snakemake")
    folder = shutil.copytree(ROOT / "examples/attention_heads", tmp_path / "example", ignore=made)
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    yield folder
    for name in ("train", "head_coefficient", "head_susceptibility"):
        sys.modules.pop(name, None)


def test_two_heads_of_a_checkpoint_are_measured_and_drawn(folder):
    importlib.import_module("train").main(saved_steps=[100])
    config = folder / "config.yaml"
    config.write_text(config.read_text().replace("step_2000", "step_100"))
    plan = Sweep(folder).run(None, "--dry-run")
    assert "head_coefficient: 0 of 4 cells stored" in plan
    assert "head_susceptibility: 0 of 1 cells stored" in plan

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


def test_the_susceptibilities_of_a_checkpoint_are_measured_and_drawn(folder, monkeypatch):
    train = importlib.import_module("train")
    train.main(saved_steps=[100])
    study = importlib.import_module("head_susceptibility")
    # One head, few sequences and a coarse precision keep this quick.
    all_heads = lb.attention_heads
    monkeypatch.setattr(lb, "attention_heads", lambda model: {"l1h0": all_heads(model)["l1h0"]})
    monkeypatch.setattr(study, "sequences", lambda _, generator: train.sequences(8, generator))
    monkeypatch.setattr(study, "PRECISION", 0.4)
    cube = study.head_susceptibility.sweep(checkpoint="run/step_100.safetensors")
    assert cube.susceptibility.shape == (1, 1, 3, 15)
    assert (cube.susceptibility_se > 0).all()

    axes, _ = study.first_probe(cube).axes
    heads = [label.get_text() for label in axes.get_yticklabels()]
    tokens = [label.get_text() for label in axes.get_xticklabels()]
    assert heads == ["l1h0"]
    assert tokens[:6] == ["2 (1)", "9 (2)", "20 (3)", "14 (4)", "7 (5)", "2 (6)"]
