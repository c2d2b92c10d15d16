import pytest

from sweeps import ROOT, ForkedSweep

# The checkpoints must be trained first, which tests/with_torch does.
CONFIGS = sorted(
    {*ROOT.glob("examples/*/config.yaml")} - {ROOT / "examples/checkpoints/config.yaml"}
)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.parent.name)
def test_every_example_is_a_config_that_can_be_planned(tmp_path, config):
    assert "to build" in ForkedSweep(tmp_path).run(None, "--config", config, "--dry-run")
