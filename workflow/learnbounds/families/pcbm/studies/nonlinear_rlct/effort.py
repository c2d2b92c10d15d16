"""How large a sampled network is, and what it costs. Needs no Numba."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from learnbounds.support.arrays import Floats


def input_count(input_dim: Any, hidden: Any, tanh: Any) -> Any:
    """N inputs determine linear units. For tanh there are more than any output has weights."""
    return np.where(tanh, hidden * (input_dim + 1) + 2, input_dim)


def sizes(cells: Mapping[str, Any]) -> tuple[Any, Any]:
    """The weights, and the residuals of the PCBM or its CBM, whichever has more."""
    hidden = cells["tacit_dim"] + cells["concept_dim"]
    outputs = cells["output_dim"] + cells["output_classes"]
    tanh = cells["activation"] == "tanh"
    inputs = cells["input_factor"] * input_count(cells["input_dim"], hidden, tanh)
    per_input = outputs * (1 + (cells["training"] == "separate")) + hidden
    return hidden * (cells["input_dim"] + outputs), inputs * (per_input + cells["binary_concepts"])


def seconds(cells: Mapping[str, Any]) -> Floats:
    weights, residuals = sizes(cells)
    moves = 9000 * np.clip(480 / np.maximum(weights, 1), 12, 32) * cells["effort"]
    per_move = 2e-6 + 1e-7 * residuals + 1e-8 * weights * residuals * (1 + weights / 60)
    cost: Floats = np.where(weights > 0, 0.5 + moves * per_move, 1e-3)
    return cost


def megabytes(cells: Mapping[str, Any]) -> Floats:
    weights, residuals = sizes(cells)
    size: Floats = 300 + 0.01 * weights * residuals * np.sqrt(cells["effort"])
    return size
