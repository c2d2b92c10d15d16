"""Whatever a release offered is still there. `interface.py` wrote each list from that release."""

from pathlib import Path

import pytest

from released.interface import promises

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.fixture(scope="module")
def kept():
    return set(promises())


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.stem)
def test_names_arguments_flags_keys_variables_and_rules_remain(release, kept):
    promised = release.read_text().splitlines()
    assert promised
    assert [line for line in promised if line not in kept] == []
