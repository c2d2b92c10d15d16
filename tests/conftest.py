import gc
from pathlib import Path

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from learnbounds.engine.randomness import own_generators

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # The default keeps scanning the libraries that the tests import.

# Only the fork server should import the first, and the second needs PyTorch.
collect_ignore = ["preloaded.py", "language_models.py"]


@pytest.fixture(scope="module", autouse=True)
def _one_blas_thread():
    """Idle BLAS threads spin on the other workers' cores. Subprocesses keep their own pools."""
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="session", autouse=True)
def _no_search_of_test_modules():
    """A sweep searches the user's modules for generators, and a test's leads to the whole suite."""
    users_modules = own_generators.users_modules

    def is_test(namespace):
        return Path(namespace["__file__"]).is_relative_to(Path(__file__).parent)

    def without_tests(package):
        return [namespace for namespace in users_modules(package) if not is_test(namespace)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(own_generators, "users_modules", without_tests)
        yield
