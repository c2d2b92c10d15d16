"""The time and memory of the steps that several simulated studies take.

Dry runs, shard sizes and Slurm requests rest on these estimates. The coefficients are seconds for
each operation, and `benchmarks/time_estimates.py` compares the totals with measured times.
"""

from typing import Any, NamedTuple

import numpy as np

from learnbounds.engine.axes.keys import Cells

# The Gibbs samplers run this many chains at once. It equals `samplers.lanes.LANES`, which cannot be
# imported without Numba.
BATCH = 8
MEGABYTES_PER_FLOAT = 8e-6
# The memory of a job that has loaded its libraries and computed nothing.
JOB_MEGABYTES = 230


class LayerWidths(NamedTuple):
    """N, H and M. They are floats, so that their powers cannot overflow."""

    inputs: Any
    hidden: Any
    outputs: Any


def layer_widths(cells: Cells) -> LayerWidths:
    hidden = cells["tacit_dim"] + cells["concept_dim"]
    return LayerWidths(cells["input_dim"] * 1.0, hidden * 1.0, cells["output_dim"] * 1.0)


def truth_seconds(cells: Cells) -> Any:
    """The time to draw the truth, most of which goes on making N directions orthonormal."""
    inputs = layer_widths(cells).inputs
    return 3e-4 + 2.5e-5 * inputs + 6e-10 * inputs**3


def batch_sweep_seconds(cells: Cells, basis_period: int, factorisations: Any) -> Any:
    """The time of one sweep of `BATCH` chains, with so many Cholesky `factorisations` for B."""
    inputs, hidden, outputs = layer_widths(cells)
    weights = hidden * (inputs + outputs)
    normal_draws = weights + (hidden + 8) * hidden / basis_period
    multiplications = (
        weights * hidden * (1.5 + 3 / basis_period)
        + 3 * hidden * inputs * outputs
        + (1 + factorisations) * (hidden**3 / 6 + 12 * hidden)
    )
    # Wide layers do not fit in the processor's caches, and take up to four times as long.
    slowdown = 1 + np.minimum(np.maximum(hidden, weights**0.5) / 100, 3)
    overhead = 3e-7 + 4e-8 * factorisations + 1e-9 * inputs * outputs
    return overhead + 38e-9 * normal_draws + 0.4e-9 * slowdown * multiplications


def batch_megabytes(cells: Cells) -> Any:
    """The memory for the weights, targets and working matrices of `BATCH` chains."""
    inputs, hidden, outputs = layer_widths(cells)
    entries = hidden * (2 * hidden + 5 * inputs + 3 * outputs) + 3 * inputs * outputs
    return MEGABYTES_PER_FLOAT * BATCH * entries
