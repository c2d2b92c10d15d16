"""Whatever a release offered is still there. `interface.py` wrote each list from that release."""

from importlib import import_module
from pathlib import Path

import pytest

import learnbounds as lb
from released.interface import promises

RELEASES = sorted(Path(__file__).parent.glob("*.txt"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def promised(request):
    return request.param.read_text().splitlines()


def test_arguments_flags_keys_variables_and_rules_remain(promised):
    kept = set(promises())
    assert [line for line in promised if line not in kept and not line.startswith("module")] == []


def test_public_names_import_from_their_former_modules(promised):
    homes = [line.split()[1:] for line in promised if line.startswith("module")]
    assert len(homes) > 40
    lost = [
        (module, name)
        for module, name in homes
        if getattr(import_module(module), name, None) is not getattr(lb, name)
    ]
    assert lost == []
