"""The draws of a run, as an xarray Dataset along `chain` and `draw`.

A draw is one step of the chains. The weights themselves are not kept, since they would not fit.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from learnbounds.samplers.kinetic.target import LocalPosterior
from learnbounds.samplers.kinetic.thresholds import BLOCK_STEPS
from learnbounds.support.arrays import Floats

if TYPE_CHECKING:
    import xarray as xr


class DrawBlock(NamedTuple):
    """What one block of steps has recorded. The arrays have the shape (steps, chains)."""

    energy: Floats
    virial: Floats
    minibatch_bias: float
    batch_size: int
    # How many steps each chain had taken before the block.
    first_step: int
    # What an observer has seen, as (draws, chains, values).
    observed: Floats | None = None


def make_trace(blocks: Sequence[DrawBlock], posterior: LocalPosterior) -> "xr.Dataset":
    """Join the blocks, which may be none, and label them."""
    import xarray as xr

    target = posterior.target

    def along_chains(values: list[Floats]) -> Floats:
        return np.reshape(values, (-1, target.chains)).T

    def for_each_step(values: list[float], dtype: type) -> Floats:
        return np.repeat(np.array(values, dtype), BLOCK_STEPS)

    energy = along_chains([block.energy for block in blocks])
    virial = along_chains([block.virial for block in blocks])
    bias = for_each_step([block.minibatch_bias for block in blocks], float)
    batch_size = for_each_step([block.batch_size for block in blocks], int)
    first_steps = np.array([block.first_step for block in blocks], int)
    step = (first_steps[:, None] + np.arange(BLOCK_STEPS)).ravel()
    loss = target.loss + energy / posterior.nbeta
    both = ("chain", "draw")
    return xr.Dataset(
        {
            "loss": (both, loss, {"long_name": "mean loss L(w)"}),
            "energy": (both, energy, {"long_name": "nβ·(L(w) − L(w*))"}),
            "virial": (both, virial, {"long_name": "(w − w*)·∇U"}),
            "minibatch_bias": ("draw", bias, {"long_name": "energy that minibatches add"}),
            "batch_size": ("draw", batch_size, {"long_name": "rows in the step"}),
        },
        coords={
            "chain": np.arange(target.chains),
            "draw": np.arange(len(step)),
            "step": ("draw", step, {"long_name": "steps that each chain had taken"}),
        },
        attrs={
            "nbeta": posterior.nbeta,
            "localization": posterior.localization,
            "trained_loss": target.loss,
            "n_weights": target.dim,
        },
    )
