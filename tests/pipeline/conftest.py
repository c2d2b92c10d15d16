import pytest

from sweeps import RISK, ForkedSweep


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    sweep = ForkedSweep(tmp_path_factory.mktemp("finished"))
    sweep.run({"risk": RISK}, with_snakemake=True)
    return sweep


@pytest.fixture
def finished(finished_once, tmp_path):
    """A private copy of a small `risk` sweep that has run."""
    return finished_once.copy(tmp_path / "copy")
