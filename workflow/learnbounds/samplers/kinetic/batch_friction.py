"""A friction that takes out the heat that minibatches put in.

A batch of m of the n rows kicks the momentum at random, with some covariance C. A friction of C/2
balances that, as it does for any thermal noise, and can be had without forming C. With a = nβ/m,
let Δᵢ be how much row i's loss has changed over the last step along the momentum. Its gradient is
then weighed by

    a·2·sigmoid(zᵢ),   with zᵢ = a·(1 − m/n)·(Δᵢ − mean Δ),

in place of a. To first order in z that adds −C·p/2 to the kick. It costs one more forward pass.

What is left is of second order, so `tuning.py` keeps z and C small, and the run at half the step
checks the rest.
"""

from typing import NamedTuple

from learnbounds.samplers.kinetic.target import Array, Arrays


class BatchFriction(NamedTuple):
    """Where each chain was one step back along its momentum, and the factor a·(1 − m/n)."""

    previous: Array
    gain: float


def row_factors(arrays: Arrays, changes: Array, gain: float) -> Array:
    """Return 2·sigmoid(z), given each row's Δ in one pass of one chain."""
    rows = len(changes)
    # The deviations from a pass's own mean are a little too small, as in any sample variance.
    z = (changes - changes.mean()) * (gain * rows / max(1, rows - 1))
    return 1 + arrays.tanh(z / 2)
