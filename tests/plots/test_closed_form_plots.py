"""Each figure on the grids most likely to break it."""

import numpy as np
import pytest

import learnbounds as lb
from learnbounds.families.backwards.studies.fano.plots import error_curves
from learnbounds.plots.style import paper_style, save
from sweeps import drawings

NETWORK = {"input_dim": 2, "depth": 1, "rank": 2}
EXTREME = {"input_dim": [2, 4096], "depth": [1, 1000], "rank": [1, 4096], "sigma": [1e-100, 1e100]}
PCBM = {"input_dim": 1, "output_dim": 1, "tacit_dim": 0, "concept_dim": 0, "true_rank": 0}
SWEEPS = {
    "one cell": lambda: {"fano": lb.fano_bounds(**NETWORK), "rlct": lb.rlct_bounds(**PCBM)},
    "risk alone": lambda: {"risk": lb.simulate_risk(**NETWORK, n_samples=1e300, trials=1)},
    "disjoint": lambda: {
        "fano": lb.fano_bounds(**EXTREME, n_samples=[1, 1e300]),
        "risk": lb.simulate_risk(input_dim=5, depth=1, rank=[2, 9], n_samples=[5, 50], trials=9),
    },
    "wide": lambda: {
        "rlct": lb.rlct_bounds(
            **PCBM | {"tacit_dim": range(500), "concept_dim": [0, 10**6], "true_rank": [1, 2]},
            n_samples=[1, 1e300],
        )
    },
}


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("sweep", SWEEPS)
def test_figures_show_data_and_fit_their_page(sweep, tmp_path):
    for name, drawing in drawings(SWEEPS[sweep]()).items():
        with paper_style():
            save(drawing.figure, tmp_path / f"{name}.png", dpi=20)
        figure = drawing.figure
        assert any(axes.lines or axes.images for axes in figure.axes)
        for legend in figure.legends:
            assert legend.get_window_extent().x0 >= 0, name


def test_error_curves_draw_the_cubes_own_numbers():
    cube = lb.simulate_risk(input_dim=4, depth=1, rank=2, n_samples=[1, 10, 100])
    (axes,) = error_curves({"risk": cube}).figure.axes
    assert not axes.texts  # With one hidden layer, each network has a mean of its own.
    deep = lb.fano_bounds(input_dim=4, depth=3, rank=3, n_samples=1e9)
    assert lb.plot(deep).axes[0].texts[0].get_text() == "36 networks share each mean"
    assert deep.minimax_recovery_error.item() == pytest.approx(1 - 1 / 36)
    lines = {line.get_label(): line.get_ydata() for line in axes.lines}
    np.testing.assert_array_equal(lines["exact: wrong mean"], cube.minimax_error.squeeze())
    np.testing.assert_array_equal(axes.containers[0][0].get_ydata(), cube.mean_error.squeeze())
