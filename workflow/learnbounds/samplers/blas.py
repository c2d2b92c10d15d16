"""Keeps the rounding of BLAS out of the results. It varies with the threads and the processor."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from learnbounds.support.arrays import Floats


def portable_product(left: Floats, right: Floats) -> Floats:
    """The matrix product without BLAS. Use it for anything that a Markov chain starts from."""
    product: Floats = np.einsum("ij,jk->ik", left, right)
    return product


def one_blas_thread() -> AbstractContextManager[object]:
    """Limit BLAS to one thread inside a `with` block, so that its sums keep one order."""
    limit: AbstractContextManager[object] = _controller().limit(limits=1, user_api="blas")
    return limit


@cache
def _controller() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is done once."""
    return ThreadpoolController()
