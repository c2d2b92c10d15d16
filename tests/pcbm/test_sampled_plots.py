"""The figures of the two sampled studies, on ordinary and awkward grids."""

import io
from functools import cache

import numpy as np
import pytest

import learnbounds as lb
from learnbounds import estimate_rlct, simulate_posterior
from learnbounds.engine.cubes.failures import with_flags
from learnbounds.engine.discovery.registry import load_study
from learnbounds.families.pcbm.common.keys import SHAPE
from learnbounds.plots import style
from learnbounds.plots.drawing import draw as draw_figure
from learnbounds.plots.options import FigureOptions

GRIDS = {
    "ordinary": ((4, 3, [0, 1, 2], [0, 1, 2], [0, 1]), [10, 100, 1e4]),
    "one cell": ((5, 4, 3, 2, 1), 1),
    "nothing to learn": ((2, 2, 0, 0, 0), [1, 10]),
    "mostly impossible": ((1, [1, 2], [0, 1], 3, [1, 5]), [1, 1e12]),
}
PLOTS = [*load_study("rlct_mcmc").plots, *load_study("posterior").plots]


def cubes_for(shape, sizes, **settings):
    axes = dict(zip(SHAPE, shape, strict=True))
    return {
        "rlct_mcmc": estimate_rlct(**axes, **{"sweeps": 1000} | settings),
        "posterior": simulate_posterior(**axes, n_samples=sizes, datasets=8, **settings),
    }


@cache
def cubes_on(grid):
    return cubes_for(*GRIDS[grid])


@pytest.fixture(scope="module")
def ordinary():
    return cubes_on("ordinary")


@pytest.fixture(scope="module")
def far_from_the_limit():
    return cubes_for((5, 4, 3, 2, 1), 1000, prior_sd=0.02)


def draw(name, cubes):
    study = load_study("posterior" if name.startswith("posterior") else "rlct_mcmc")
    with style.paper_style():
        cube = with_flags(study, cubes[study.name])
        drawing = draw_figure([(study, cube)], name, FigureOptions())
        drawing.figure.savefig(io.BytesIO(), dpi=40)
    return drawing


@cache
def drawn_on(grid, name):
    """A figure that several tests read, and that none changes."""
    return draw(name, cubes_on(grid))


def points(axes, label):
    (series,) = (bars for bars in axes.containers if bars.get_label() == label)
    return series.lines[0].get_xydata()


def legend_of(drawing):
    return [text.get_text() for text in drawing.figure.legends[0].get_texts()]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("grid", GRIDS)
def test_every_figure_draws_with_labelled_axes(grid):
    for plot in PLOTS:
        drawing = drawn_on(grid, plot.name)
        assert all(axes.get_xlabel() and axes.get_ylabel() for axes in drawing.figure.axes)
        assert "nan" not in drawing.caption.lower()


def test_the_points_are_the_cubes_values(ordinary):
    model = {"tacit_dim": 2, "concept_dim": 2, "true_rank": 1}
    line = ordinary["posterior"].sel(model).squeeze()
    last = drawn_on("ordinary", "posterior_generalization").figure.axes[-1]
    assert last.get_title() == "N = 4, M = 3, H₁ = 2, H₂ = 2, r = 1"
    expected = np.column_stack([[1, 2, 4], line.n_samples * line.generalization_error])
    assert points(last, "measured n·Gₙ") == pytest.approx(expected)
    last = drawn_on("ordinary", "posterior_free_energy").figure.axes[-1]
    assert points(last, "measured")[:, 1] == pytest.approx(line.free_energy.values)
    assert f"{np.diff(line.free_energy)[-1] / np.log(100):.2f} ±" in last.texts[0].get_text()


def test_concepts_become_tacit_at_a_fixed_width(ordinary):
    estimates = ordinary["rlct_mcmc"].rlct_estimate.squeeze()
    expected = [
        (tacit, estimates.sel(tacit_dim=tacit, concept_dim=2 - tacit, true_rank=min(tacit, 1)))
        for tacit in range(3)
    ]
    last = drawn_on("ordinary", "tacit_concepts").figure.axes[-1]
    assert points(last, "sampled") == pytest.approx(np.array(expected))


@pytest.mark.parametrize("plot", PLOTS, ids=lambda plot: plot.name)
def test_unconverged_cells_are_flagged_and_do_not_stretch_the_axes(plot, ordinary):
    assert "not converged" not in legend_of(drawn_on("ordinary", plot.name))
    study = "posterior" if plot.name.startswith("posterior") else "rlct_mcmc"
    cube = ordinary[study].copy(deep=True)
    for name in {"rlct_estimate", "generalization_error", "free_energy"} & set(cube):
        cube[name] = cube[name].where(cube.concept_dim == 0, 1e9 * cube[name])
    cube["converged"] = cube.converged.where(cube.concept_dim == 0, 0 * cube.converged)
    drawing = draw(plot.name, {study: cube})
    assert "not converged" in legend_of(drawing)
    assert "cells not converged" in drawing.caption
    assert max(axes.get_ylim()[1] for axes in drawing.figure.axes) < 1000


def test_a_cube_without_a_converged_cell_still_draws():
    cubes = cubes_for(*GRIDS["one cell"], sweeps=10, chains=1)
    for plot in PLOTS:
        assert "not converged" in legend_of(draw(plot.name, cubes))


@pytest.mark.parametrize("plot", PLOTS, ids=lambda plot: plot.name)
def test_cells_far_from_the_limit_are_ringed_even_in_a_file_without_the_flag(
    plot, far_from_the_limit
):
    cubes = far_from_the_limit
    older = {name: cube.drop_vars(["near_limit", "rhat_rank"]) for name, cube in cubes.items()}
    drawing = draw(plot.name, older)
    assert "as the prior is" in drawing.figure.legends[0].get_title().get_text()
    assert "far from the limit" in legend_of(drawing)
    assert (
        "1 of 1 cell far from the limit, as the prior is narrower than the truth."
        in drawing.caption
    )
    assert "1/log t" not in " ".join([drawing.caption, *legend_of(drawing)])


def test_the_bias_of_a_multiplicity_is_shown_near_the_limit():
    assert "1/log t" in " ".join(legend_of(drawn_on("one cell", "sampled_rlct")))


def test_an_older_file_gets_the_studys_own_figure(ordinary):
    older = ordinary["rlct_mcmc"].drop_vars(["near_limit", "rhat_rank"])
    assert lb.plot(older, "tacit_concepts").get_suptitle() == "N = 4, M = 3, H = 2"
