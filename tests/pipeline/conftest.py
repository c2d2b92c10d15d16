import pytest

from sweeps import RISK, ForkedSweep, Sweep


@pytest.fixture(scope="session")
def finished_once(tmp_path_factory):
    sweep = Sweep(tmp_path_factory.mktemp("finished"))
    sweep.run({"risk": RISK})
    return sweep


@pytest.fixture
def finished(finished_once, tmp_path):
    """A private copy of a small `risk` sweep that has run."""
    return finished_once.copy(tmp_path / "copy")


@pytest.fixture
def forked(finished):
    """The same, for tests in which Snakemake plays no part."""
    return ForkedSweep(finished.folder)
