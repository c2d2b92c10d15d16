"""The susceptibility of each attention head to each token of a few sequences."""

from pathlib import Path

import torch
from safetensors.torch import load_model
from train import LENGTH, network, sequences

import learnbounds as lb

# Each probe repeats one of these.
PATTERNS = ([7, 2, 9, 20, 14], [3, 30, 11], [25, 4, 17, 8, 0, 12, 21])
# The share of the result that may be noise. Half of it would take four times as long.
PRECISION = 0.25


@lb.study(seconds=180, megabytes=1500, headline=["susceptibility"])
def head_susceptibility(rng, *, checkpoint: Path):
    """The susceptibility of each attention head to each token."""
    model = network()
    load_model(model, checkpoint)
    tokens = sequences(128, torch.Generator().manual_seed(1))
    probes = torch.tensor([(pattern * LENGTH)[:LENGTH] for pattern in PATTERNS])
    return lb.measure_susceptibility(
        model,
        {"input_ids": tokens, "labels": tokens},
        probes={"input_ids": probes, "labels": probes},
        parts=lb.attention_heads(model),
        nbeta=100,
        localization=300,
        precision=PRECISION,
        seed=rng,
        progress=False,
    )


@head_susceptibility.plot
def first_probe(cube):
    """Each head's susceptibility to the tokens of a sequence that repeats after five

    A token with a negative value suffers more from moves of the head than from those of the whole
    network, beside the average token. Compare the heads within a column.
    """
    return lb.plot_susceptibility(cube.isel(checkpoint=-1), row=0)
