import pytest

from sweeps import ROOT, ForkedSweep

# An example with a train.py has no checkpoints until it is trained, which tests/with_torch does.
CONFIGS = sorted(
    config
    for config in ROOT.glob("examples/*/config.yaml")
    if not config.with_name("train.py").exists()
)


@pytest.mark.parametrize("config", CONFIGS, ids=lambda path: path.parent.name)
def test_every_example_is_a_config_that_can_be_planned(tmp_path, config):
    assert "to build" in ForkedSweep(tmp_path).run(None, "--config", config, "--dry-run")
