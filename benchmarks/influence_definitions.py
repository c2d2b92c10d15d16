"""Gives devinterp's reductions our draws, to check that the definitions are the same.

The losses that devinterp gets are computed afresh, by plain calls of a small GPT-2 at the weights
of each draw. `make bench-llc` runs it in about a minute, and it fails if the results differ.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import xarray as xr
from devinterp.slt.bif import compute_bif
from devinterp.slt.susceptibilities import compute_susceptibilities
from torch import Tensor
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel

import learnbounds as lb
from learnbounds.measure import influence, part_runs
from learnbounds.samplers.kinetic.moment_run import MomentQuery, MomentRun, record_moments
from learnbounds.samplers.kinetic.moments import SegmentedMoments
from timing import print_table

N_PROBES = 3
SETTINGS: dict[str, Any] = {"localization": 300, "precision": 0.4, "progress": False}
# Both sides round to float32, and devinterp's susceptibility subtracts large terms.
TOLERANCE = 1e-3


def token_losses(logits: Tensor, tokens: Tensor) -> np.ndarray:
    losses = functional.cross_entropy(logits[:, :-1].mT.double(), tokens[:, 1:], reduction="none")
    return losses.detach().numpy()


@contextmanager
def draws_of(module: ModuleType, tokens: Tensor) -> Iterator[list[np.ndarray]]:
    """Yield a list that gets the losses of each run, as (chain, draw, text, position)."""
    runs = []

    def record(sampler: Any, nbeta: float, rounding: float, query: MomentQuery) -> MomentRun:
        model = sampler.posterior.target.model
        # Not every draw that is looked at is used, so each is known by its last value.
        seen = {}
        used: dict[SegmentedMoments, list[np.ndarray]] = {}
        add = SegmentedMoments.add

        def observe(x: Tensor) -> Tensor:
            values = query.observe(x)
            outputs = [model.outputs({"input_ids": tokens}, offset) for offset in x]
            key = tuple(values[query.right[-1]].tolist())
            seen[key] = np.stack([token_losses(output.logits, tokens) for output in outputs])
            return values

        def add_and_note(moments: SegmentedMoments, left: np.ndarray, right: np.ndarray) -> None:
            used.setdefault(moments, []).extend(seen[tuple(draw[:, -1])] for draw in right)
            add(moments, left, right)

        with patch.object(SegmentedMoments, "add", add_and_note):
            found = record_moments(sampler, nbeta, rounding, replace(query, observe=observe))
        runs.append(np.stack(used[found.moments], axis=1))
        return found

    with patch.object(module, "record_moments", record):
        yield runs


def as_samples(losses: np.ndarray, tokens: Tensor, trained_loss: float) -> xr.DataTree:
    """Label the losses as devinterp's `sample` does. The first texts are the probes."""
    variables: dict[str, Any] = {"init_loss": trained_loss}
    for name, texts in {"probes": slice(N_PROBES), "train": slice(N_PROBES, None)}.items():
        dims = ("chain", "draw", f"batch_{name}", "token_pos")
        variables[f"loss_{name}"] = (dims, losses[:, :, texts])
        variables[f"input_ids_{name}"] = ((f"batch_{name}", "token"), tokens[texts].numpy())
    return xr.DataTree(xr.Dataset(variables))


def differences() -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield the name of each quantity, with our values and devinterp's."""
    torch.manual_seed(0)
    sizes = {"vocab_size": 11, "n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.4}
    model = GPT2LMHeadModel(GPT2Config(**sizes, n_positions=6, bos_token_id=0, eos_token_id=0))
    tokens = torch.randint(11, (N_PROBES + 16, 6))
    probes, data = {"input_ids": tokens[:N_PROBES]}, {"input_ids": tokens[N_PROBES:]}
    trained_loss = token_losses(model.eval()(tokens).logits, tokens)[N_PROBES:].mean()

    for method in ("sequence", "token"):
        with draws_of(influence, tokens) as runs:
            per_token = method == "token"
            ours = lb.measure_influence(
                model, data, queries=probes, per_token=per_token, **SETTINGS
            )
        samples = as_samples(runs[0], tokens, trained_loss)
        ours = ours.transpose("query", "row", ...)
        for name, values in {"correlation": ours.correlation, "influence": -ours.influence}.items():
            theirs = compute_bif(
                samples,
                correlation_method=method,
                compute_covariance=name == "influence",
                batch_index_range_1=range(N_PROBES),
                batch_index_range_2=range(N_PROBES, len(tokens)),
            )
            yield f"{name} by {method}", values.to_numpy(), theirs.influences.to_numpy()

    heads = lb.attention_heads(model)
    with draws_of(part_runs, tokens) as runs:
        ours = lb.measure_susceptibility(model, data, probes=probes, parts=heads, **SETTINGS)
    # The whole network comes first, and may be run again at the end.
    names = ["full", *heads, "full"]
    samples_by_part = {
        name: as_samples(losses, tokens, trained_loss)
        for name, losses in zip(names, runs, strict=False)
    }
    theirs = compute_susceptibilities(samples_by_part, "train")["susceptibilities"].sus
    yield "susceptibility", ours.susceptibility.to_numpy().reshape(2, -1), theirs.to_numpy().T


def main() -> None:
    torch.set_num_threads(1)
    shares = {
        name: abs(ours - theirs).max() / abs(theirs).max() for name, ours, theirs in differences()
    }
    rows = [[name, f"{share:.1e}"] for name, share in shares.items()]
    print_table(
        "devinterp on our draws", ["quantity", "largest difference, over the largest value"], rows
    )
    if not max(shares.values()) < TOLERANCE:
        raise SystemExit("the definitions differ from devinterp's")


if __name__ == "__main__":
    main()
