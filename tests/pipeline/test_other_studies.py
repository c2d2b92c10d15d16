"""One run of the studies that `test_whole_run.py` leaves out."""

import pytest
import xarray as xr

from learnbounds.engine.cubes.in_memory import compute_dataset
from learnbounds.engine.discovery.built_in import STUDY_NAMES
from learnbounds.engine.discovery.registry import load_study
from sweeps import EVERY_STUDY, RISK, SHAPE, ForkedSweep, check_cf

DEEP = SHAPE | {"width": 2, "encoder_depth": [0, 1]}
SWEEPS = {
    "learners": RISK | {"learner": ["lda", "decoder"], "trials": 3, "replicates": 2},
    "estimators": SHAPE | {"n_samples": [50, 1000], "datasets": 8},
    "deep_rlct": DEEP,
    "deep_rlct_mcmc": DEEP | {"sweeps": 200},
    "nonlinear_rlct": SHAPE | {"input_dim": 1, "output_dim": 1, "tacit_dim": 0, "true_rank": 0},
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    # Each study's own tests draw its figures. One of each shows that the pipeline can.
    hidden = {plot.name: False for name in SWEEPS for plot in load_study(name).plots[1:]}
    sweep = ForkedSweep(tmp_path_factory.mktemp("others"))
    sweep.run(SWEEPS | {"plots": hidden | {"formats": "png"}}, with_snakemake=True)
    return sweep


def test_every_study_is_run_here_or_there():
    assert {*SWEEPS, *EVERY_STUDY} == set(STUDY_NAMES)


@pytest.mark.parametrize("study", SWEEPS)
def test_a_cube_is_what_the_library_returns_and_is_in_the_report(sweep, study):
    xr.testing.assert_identical(
        sweep.cube(study), compute_dataset(load_study(study), SWEEPS[study])
    )
    assert f'id="sweep-{study}"' in (sweep.results / "report.html").read_text(encoding="utf-8")


def test_cubes_without_text_axes_pass_cf(sweep):
    check_cf(sweep, ["deep_rlct", "deep_rlct_mcmc"])
