import gc

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # The default keeps scanning the libraries that the tests import.


@pytest.fixture(scope="module", autouse=True)
def _one_blas_thread():
    """Idle BLAS threads spin on the other workers' cores. Subprocesses keep their own pools."""
    with threadpool_limits(1, "blas"):
        yield
