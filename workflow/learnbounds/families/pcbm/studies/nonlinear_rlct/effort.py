"""How large a sampled network is, and what it costs. It needs no Numba."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from learnbounds.samplers.general.effort import MAX_PARTICLES, MIN_PARTICLES, WEIGHTS_PER_POPULATION
from learnbounds.support.arrays import Floats

# About how many moves a cell makes, over all its populations, for each particle of one population.
_MOVES_PER_PARTICLE = 9000


class JacobianShape(NamedTuple):
    weights: Any
    residuals: Any


def input_count(input_dim: Any, hidden: Any, tanh: Any) -> Any:
    """The number of fixed inputs over which K is summed.

    N inputs determine linear units. For tanh there are more inputs than any output has weights.
    """
    return np.where(tanh, hidden * (input_dim + 1) + 2, input_dim)


def jacobian_shape(cells: Mapping[str, Any]) -> JacobianShape:
    """The number of weights, and enough residuals for both the PCBM and its full CBM."""
    hidden = cells["tacit_dim"] + cells["concept_dim"]
    outputs = cells["output_dim"] + cells["output_classes"]
    tanh = cells["activation"] == "tanh"
    inputs = cells["input_factor"] * input_count(cells["input_dim"], hidden, tanh)
    output_residuals = np.where(cells["training"] == "separate", 2 * outputs, outputs)
    concept_residuals = hidden + cells["binary_concepts"]
    return JacobianShape(
        weights=hidden * (cells["input_dim"] + outputs),
        residuals=inputs * (output_residuals + concept_residuals),
    )


def seconds(cells: Mapping[str, Any]) -> Floats:
    """The estimated time of a cell. The coefficients are seconds for each operation."""
    weights, residuals = jacobian_shape(cells)
    particles = np.clip(
        WEIGHTS_PER_POPULATION / np.maximum(weights, 1), MIN_PARTICLES, MAX_PARTICLES
    )
    moves = _MOVES_PER_PARTICLE * particles * cells["effort"]
    per_move = 2e-6 + 1e-7 * residuals + 1e-8 * weights * residuals * (1 + weights / 60)
    cost: Floats = np.where(weights > 0, 0.5 + moves * per_move, 1e-3)
    return cost


def megabytes(cells: Mapping[str, Any]) -> Floats:
    """The estimated memory of a job, which grows with the particles' Jacobians."""
    weights, residuals = jacobian_shape(cells)
    size: Floats = 300 + 0.01 * weights * residuals * np.sqrt(cells["effort"])
    return size
