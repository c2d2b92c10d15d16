from importlib.util import find_spec

import pytest

# These tests import PyTorch at their top, and only `make test-torch` installs it.
collect_ignore_glob = [] if find_spec("torch") else ["*.py"]


@pytest.fixture(scope="session", autouse=True)
def _no_search_of_test_modules():
    """Turns off the fixture of this name, since a test here keeps generators in its own module."""
