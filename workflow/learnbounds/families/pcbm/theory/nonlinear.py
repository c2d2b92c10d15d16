"""What is proved about the models of `nonlinear_rlct`. docs/appendix.md has the arguments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from learnbounds.families.pcbm.theory import rlct
from learnbounds.support.arrays import Ints


def network_variables(
    input_dim: Ints,
    output_dim: Ints,
    tacit_dim: Ints,
    concept_dim: Ints,
    true_rank: Ints,
    activation: NDArray[np.str_],
    output_classes: Ints,
    training: NDArray[np.str_],
) -> dict[str, Any]:
    """The closed forms of the `nonlinear_rlct` study. Those of linear theory are NaN for tanh."""
    outputs = rlct.free_outputs(output_dim, output_classes)
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes)
    linear = rlct.rlct_variables(*shape, n_samples=np.ones(()))

    # Trained separately as in eq. 48, the two parts share no weight, so their coefficients add.
    tacit_part = rlct.reduced_rank(input_dim, tacit_dim, outputs, true_rank)
    concept_part = rlct.pcbm_generic(input_dim, outputs, tacit=0, concepts=concept_dim, rank=0)
    separate = training == "separate"
    exact = np.where(separate, tacit_part.rlct + concept_part.rlct, linear["rlct_exact"])
    multiplicity = np.where(separate, tacit_part.multiplicity, linear["multiplicity"])

    # A spare unit is silenced by zeros on its narrower side, which frees its other weights.
    freed_weights = (tacit_dim - true_rank) * np.maximum(input_dim, outputs)
    tanh = activation == "tanh"
    return {
        "rlct_exact": np.where(tanh, np.nan, exact),
        "multiplicity": np.where(tanh, np.nan, multiplicity),
        "rlct_upper": np.where(tanh, np.nan, linear["rlct_upper"]),
        "gain_lower": np.where(tanh, np.nan, linear["gain_lower"]),
        "rlct_cbm_exact": np.where(tanh, linear["rlct_cbm"], linear["rlct_cbm_exact"]),
        "rlct_count_upper": linear["rlct_cbm"] - freed_weights / 2,
    }
