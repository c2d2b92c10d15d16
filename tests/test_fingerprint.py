import pytest

from learnbounds.engine.discovery.built_in import STUDY_NAMES, simulation_modules
from learnbounds.engine.discovery.registry import load_study
from learnbounds.support.fingerprint import imported_modules, script_key

SOURCE = 'def half(x):\n    """Half."""\n    return f"{x / 2:.1f}", [None]\n'


@pytest.mark.parametrize(
    ("edited", "same"),
    [
        (SOURCE.replace("\n", "  # why\r\n"), True),
        (SOURCE.replace("Half.", "Halves x."), True),
        (SOURCE.replace("/ 2", "/ 2.0"), False),
        (SOURCE.replace("[None]", "[]"), False),
        (SOURCE.replace(".1f", ".2f"), False),
    ],
)
def test_only_code_changes_the_key(tmp_path, edited, same):
    (tmp_path / "a.py").write_text(SOURCE)
    (tmp_path / "b.py").write_text(edited)
    assert (script_key(tmp_path / "a.py") == script_key(tmp_path / "b.py")) == same


@pytest.mark.parametrize("study", [name for name in STUDY_NAMES if load_study(name).simulation])
def test_a_simulation_cannot_see_the_theory_that_it_tests(study):
    modules = imported_modules(*simulation_modules(study))
    assert "learnbounds.engine.randomness.streams" in modules
    assert not [name for name in modules if ".theory." in name or name.endswith(".study")]
