"""What is proved about the models of `nonlinear_rlct`. docs/measuring.md has the arguments."""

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
    """The linear theory, which is NaN for tanh, and two counts that hold for either."""
    outputs = rlct.free_outputs(output_dim, output_classes)
    shape = (input_dim, output_dim, tacit_dim, concept_dim, true_rank, output_classes)
    linear = rlct.rlct_variables(*shape, n_samples=np.ones(()))
    # Eq. 48's two parts share no weight, so their coefficients add.
    tacit_rlct, tacit_multiplicity = rlct.reduced_rank(input_dim, tacit_dim, outputs, true_rank)
    apart = tacit_rlct + rlct.pcbm_generic(input_dim, outputs, 0, concept_dim, 0)[0]
    separate, tanh = training == "separate", activation == "tanh"
    linear["rlct_exact"] = np.where(separate, apart, linear["rlct_exact"])
    linear["multiplicity"] = np.where(separate, tacit_multiplicity, linear["multiplicity"])
    names = ("rlct_exact", "multiplicity", "rlct_upper", "gain_lower")
    spare_saving = (tacit_dim - true_rank) * np.maximum(input_dim, outputs) / 2
    return {name: np.where(tanh, np.nan, linear[name]) for name in names} | {
        "rlct_cbm_exact": np.where(tanh, linear["rlct_cbm"], linear["rlct_cbm_exact"]),
        "rlct_count_upper": linear["rlct_cbm"] - spare_saving,
    }
