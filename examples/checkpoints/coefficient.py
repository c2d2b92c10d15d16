"""The local learning coefficient of each checkpoint that train.py saved."""

from pathlib import Path
from typing import Literal

import torch
from matplotlib.figure import Figure
from train import digits, network

import learnbounds as lb


@lb.study(seconds=15, megabytes=1500)
def coefficient(
    rng, *, checkpoint: Path, labels: Literal["data", "model"], localization: float = 30.0
):
    """The local learning coefficient along training."""
    saved = torch.load(checkpoint)
    pixels, classes = digits()
    model = network()
    model.load_state_dict(saved["weights"])
    # All checkpoints get the same γ, since the default would differ from one to the next.
    result = lb.measure_llc(
        model,
        (pixels, classes),
        "cross_entropy",
        labels=labels,
        localization=localization,
        seed=int(rng.integers(2**32)),
        progress=False,
    )
    return {
        "llc": result.llc,
        "llc_se": result.llc_se,
        "converged": result.converged,
        "loss": torch.nn.functional.cross_entropy(model(pixels), classes).item(),
        "step": saved["step"],
    }


@coefficient.plot
def along_training(cube):
    """Loss and local learning coefficient along training

    Bars are ±2 standard errors, and a cross marks a result that did not converge.
    """
    figure = Figure((7, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    rows = cube.to_dataframe().reset_index().sort_values("step")
    left.loglog(rows.step, rows.loss, "ko-", markersize=3)
    for (labels, gamma), line in rows.groupby(["labels", "localization"]):
        name = f"labels: {labels}, γ = {gamma:g}"
        right.errorbar(line.step, line.llc, 2 * line.llc_se, fmt="o-", ms=3, capsize=2, label=name)
    right.plot("step", "llc", "kx", markersize=9, label="", data=rows[rows.converged < 1])
    right.axhline(0, color="grey", linewidth=0.5)
    left.set(xlabel="training step", ylabel="training loss")
    right.set(xlabel="training step", ylabel="local learning coefficient")
    right.legend()
    return figure
