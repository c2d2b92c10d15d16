"""What a regression and a classifier both hand on, so that a number of units can be chosen."""

from typing import NamedTuple

import numpy as np

from learnbounds.support.arrays import Floats


class RelationSample(NamedTuple):
    """Rows on which to test whether the outputs depend on the inputs at all.

    `components` are the inputs' principal components, which have these `singular_values`.
    """

    components: Floats
    singular_values: Floats
    outputs: Floats


class LogLikelihoods(NamedTuple):
    """The maximised log-likelihood of each number of tacit units, as `full` + `relative`.

    `full` is that of the largest model. It is kept apart, so that its size costs the differences
    no digits.
    """

    full: float
    relative: Floats

    @property
    def gains(self) -> Floats:
        """What the first, second, … tacit unit adds to the log-likelihood."""
        return np.diff(self.relative)
