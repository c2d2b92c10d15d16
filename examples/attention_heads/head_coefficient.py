"""The local learning coefficient of each attention head, at each checkpoint that train.py saved."""

from pathlib import Path

import torch
from matplotlib.figure import Figure
from safetensors import safe_open
from safetensors.torch import load_model
from train import network, sequences

import learnbounds as lb

# The coefficient depends on nβ and γ, so all heads and checkpoints get the same.
NBETA = 100
LOCALIZATION = 300


@lb.study(seconds=15, megabytes=1500)
def head_coefficient(rng, *, checkpoint: Path, head: str):
    """The local learning coefficient of each attention head along training."""
    model = network()
    load_model(model, checkpoint)
    with safe_open(checkpoint, "pt") as saved:
        step = int(saved.metadata()["step"])
    # These are not drawn from `rng`, since every cell must see the same sequences.
    tokens = sequences(128, torch.Generator().manual_seed(1))
    result = lb.measure_llc(
        model,
        {"input_ids": tokens, "labels": tokens},
        only=lb.attention_heads(model)[head],
        # A checkpoint in mid-training is no minimum, except for its own predictions.
        labels="model",
        nbeta=NBETA,
        localization=LOCALIZATION,
        precision=0.02,
        seed=rng,
        progress=False,
    )
    return {
        "llc": result.llc,
        "llc_se": result.llc_se,
        "converged": result.converged,
        "loss": model(tokens, labels=tokens).loss.item(),
        "step": step,
    }


@head_coefficient.plot
def along_training(cube):
    """Loss and each head's local learning coefficient along training

    Bars are ±2 standard errors, and a cross marks a result that did not converge.
    """
    figure = Figure((7, 2.8), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    rows = cube.to_dataframe().reset_index().sort_values("step")
    left.semilogx(rows.step, rows.loss, "ko-", markersize=3)
    for head, line in rows.groupby("head"):
        right.errorbar(line.step, line.llc, 2 * line.llc_se, fmt="o-", ms=3, capsize=2, label=head)
    failed = rows[rows.converged < 1]
    if not failed.empty:
        right.plot(failed.step, failed.llc, "kx", markersize=9, label="not converged")
    left.set(xlabel="training step", ylabel="loss on held-out sequences")
    right.set(xlabel="training step", ylabel="local learning coefficient")
    right.legend()
    return figure
