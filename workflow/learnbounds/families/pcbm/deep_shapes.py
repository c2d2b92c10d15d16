"""The shape of a deep PCBM and the ranks of its truth, which theory and simulation share."""

from typing import Any, NamedTuple

import numpy as np

MAX_DEPTH = 1000


class TrueRanks(NamedTuple):
    """The ranks of the true maps from the input. Each is a whole number, or an array of them."""

    concept: Any  # k, of the map to the concepts
    output: Any  # q, of the map to the outputs
    joint: Any  # s, of both stacked


def generic_ranks(
    input_dim: Any,
    output_dim: Any,
    concept_dim: Any,
    true_rank: Any,
    width: Any,
    encoder_depth: Any,
    decoder_depth: Any,
    concept_rank: Any = None,
) -> TrueRanks:
    """The largest ranks that the layers of a cube's cell let through. Arguments broadcast."""
    encoder_limit = np.where(encoder_depth > 0, np.minimum(input_dim, width), input_dim)
    decoder_limit = np.where(decoder_depth > 0, np.minimum(output_dim, width), output_dim)
    if concept_rank is None:
        concept_rank = np.minimum(concept_dim, encoder_limit)
    joint = np.minimum(concept_rank + true_rank, encoder_limit)
    return TrueRanks(concept=concept_rank, output=np.minimum(joint, decoder_limit), joint=joint)
