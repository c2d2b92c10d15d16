"""A Dataset of susceptibilities, returned as it is, through shards to the published files."""

import shutil

import numpy as np
import pandas as pd

import learnbounds as lb
from sweeps import ROOT, ForkedSweep

PLUGIN = '''
import numpy as np
import learnbounds as lb
from made_up import susceptibility

@lb.study(seconds=0.01)
def heads(*, nbeta: float):
    """Heads."""
    values = [[[nbeta, 1, np.nan]], [[-nbeta, 5, np.nan]]]
    return susceptibility(values, converged=nbeta < 50).assign(nbeta=nbeta)

@heads.plot
def heat_map(cube):
    """A heat map."""
    return lb.plot_susceptibility(cube.sel(nbeta=10), tokens=lambda _: "$^$")
'''


def test_padding_is_no_fault_and_nbeta_can_be_an_axis(tmp_path):
    run = ForkedSweep(tmp_path)
    (tmp_path / "heads.py").write_text(PLUGIN)
    shutil.copy(ROOT / "tests/made_up_results.py", tmp_path / "made_up.py")
    config = {"plugins": ["heads.py"], "heads": {"nbeta": [10, 100]}, "plots": {"formats": "png"}}
    warnings = [line for line in run.run(config).splitlines() if line.startswith("Warning:")]
    assert warnings == ["Warning: heads at nbeta=100: not converged"]
    assert (run.results / "plots/heads_heat_map.png").exists()
    assert "susceptibility is NaN" not in (run.results / "report.html").read_text(encoding="utf-8")

    cube = run.cube("heads")
    assert cube.susceptibility.nan_means == "the position does not count"
    axes, _ = lb.plot_susceptibility(cube.sel(nbeta=100)).axes
    assert axes.get_title().startswith("Not converged")
    assert axes.collections[0].get_array().tolist() == [[100, None], [-100, 5]]

    run.command("export", "heads", "part.csv", "--slice", "part=h1", "--slice", "nbeta=10")
    table = pd.read_csv(tmp_path / "part.csv")
    np.testing.assert_array_equal(table.susceptibility, [-10, 5, np.nan])
