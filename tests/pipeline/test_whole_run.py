"""One run of every study, looked at from each side."""

import csv
import re
from html.parser import HTMLParser

import netCDF4
import pytest
import xarray as xr

import forked
import learnbounds as lb
from learnbounds.engine.discovery.registry import load_study
from sweeps import EVERY_STUDY, PNG_ONLY, SHAPE, ForkedSweep, Sweep, check_cf

CONFIG = EVERY_STUDY | {"plots": {"dpi": forked.DPI}}
PLOTS = {plot for study in EVERY_STUDY for plot in load_study(study).plots if plot.automatic}
FUNCTIONS = {
    "fano": lb.fano_bounds,
    "risk": lb.simulate_risk,
    "rlct": lb.rlct_bounds,
    "rlct_mcmc": lb.estimate_rlct,
    "posterior": lb.simulate_posterior,
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Nothing is spared here: this is the command, with Snakemake and a process for each job."""
    sweep = Sweep(tmp_path_factory.mktemp("whole") / "mes résultats")
    sweep.output = sweep.run(CONFIG)
    return sweep


@pytest.mark.parametrize("study", EVERY_STUDY)
def test_a_cube_is_what_the_library_returns(sweep, study):
    xr.testing.assert_identical(sweep.cube(study), FUNCTIONS[study](**EVERY_STUDY[study]))


def test_the_cubes_pass_cf(sweep):
    deep = [study for study, keys in EVERY_STUDY.items() if "depth" in keys]
    check_cf(sweep, [study for study in EVERY_STUDY if study not in deep])
    # This check takes any axis named depth for metres below the sea, which ours is not.
    check_cf(sweep, deep, "--skip-checks=check_spatiotemporal_dims_have_coordinate_vars")


@pytest.mark.parametrize("study", EVERY_STUDY)
def test_a_cube_is_compressed_and_labelled(sweep, study):
    path = sweep.results / "cubes" / f"{study}.nc"
    with netCDF4.Dataset(path) as cube:
        assert cube.format_version == 2
        for name in cube.variables.keys() - cube.dimensions.keys():
            assert {"long_name", "units", "equation"} <= set(cube[name].ncattrs())
            assert cube[name].filters()["zlib"]


def test_the_run_says_where_its_results_are(sweep):
    assert str(sweep.results) in sweep.output.splitlines()[-1]
    expected = {f"{plot.name}.{kind}" for plot in PLOTS for kind in ("png", "pdf")}
    assert {path.name for path in (sweep.results / "plots").iterdir()} == expected


def test_claims_show_the_papers_two_false_statements(sweep):
    with (sweep.results / "claims.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["study"] for row in rows} == set(EVERY_STUDY)
    violated = {row["claim"] for row in rows if int(row["cells_violated"])}
    assert violated == {"Lemma A.13", "Corollary 5.1"}


def test_the_report_is_self_contained_and_computed(sweep):
    links = []

    class Links(HTMLParser):
        def handle_starttag(self, tag, attributes):
            links.extend(value for name, value in attributes if name in ("src", "href"))

    page = (sweep.results / "report.html").read_text(encoding="utf-8")
    Links().feed(page)
    assert all(link.startswith(("data:", "#")) for link in links)
    assert sum(link.startswith("data:image/png") for link in links) == 1 + len(
        sweep.stamps("plots/*.png")
    )
    needed = re.search(r"mean takes up to ([\d,.]+) samples", page)[1]
    hardest = 10 ** sweep.cube("fano").log10_n_minimax.max().item()
    assert float(needed.replace(",", "")) == pytest.approx(hardest, rel=0.005)
    assert "Lemma A.13 is violated in 2 of 3 cells, only where the rank is" in page
    assert "only where hidden units outnumber inputs" in page


def test_plain_snakemake_gives_the_same_files_from_other_shards(sweep, tmp_path):
    plain = ForkedSweep(tmp_path, {"fano": {"input_dim": 99, "depth": 9, "rank": 9}})
    config = Sweep(tmp_path / "elsewhere", CONFIG | {"shard_seconds": 1e-6}).folder
    output = plain.snakemake("--configfile", config / "config.yaml")
    assert f"Results are in {plain.results}" in output
    assert len(plain.shards("risk")) > len(sweep.shards("risk"))
    for name in [*sweep.stamps("cubes/*"), *sweep.stamps("plots/*"), "claims.csv"]:
        assert (plain.results / name).read_bytes() == (sweep.results / name).read_bytes(), name


def test_snakemake_sees_the_commands_work_as_done_and_can_report_it(sweep):
    assert "Nothing to be done (all requested" in sweep.snakemake()
    ForkedSweep(sweep.folder, saves_library=True).snakemake("--report", "snakemake.html")
    assert "error_curves.png" in (sweep.folder / "snakemake.html").read_text(encoding="utf-8")


def test_an_unconverged_cell_is_flagged_on_every_run_and_in_the_report(tmp_path):
    sweep = ForkedSweep(tmp_path, {"rlct_mcmc": SHAPE | {"sweeps": 10}} | PNG_ONLY)
    warning = "Warning: rlct_mcmc at input_dim=2 "
    assert warning in sweep.run()
    assert warning in sweep.run()
    assert warning in read(next(sweep.results.glob("logs/aggregate/*.log")))
    assert sweep.cube("rlct_mcmc").converged == 0
    assert "1 of 1 cell not converged" in read(sweep.results / "report.html")


def test_the_workflow_passes_lint(tmp_path):
    assert "Congratulations" in ForkedSweep(tmp_path).snakemake("--lint")


@pytest.mark.parametrize("launch", [Sweep.run, Sweep.snakemake])
def test_bad_input_is_refused_before_any_job(tmp_path, launch):
    sweep = Sweep(tmp_path)
    (tmp_path / "config.yaml").write_text("fano: {input_dim: 4, depth: 1, rank: 2, rank: 3}")
    output = launch(sweep, status=2)
    assert output.splitlines()[-1] == "Error: config.yaml: line 1: duplicate key 'rank'; keep one"
    assert "Traceback" not in output
    assert not sweep.results.exists()


def test_every_job_has_a_log_and_keeps_to_its_threads(sweep):
    stages = {path.name for path in sweep.results.glob("shards/*")}
    stages |= {path.name for path in sweep.results.glob(".work/products/*")}
    assert {path.name for path in (sweep.results / "logs").iterdir()} == stages
    logs = list(sweep.results.glob("logs/posterior/*.log"))
    assert logs
    for log in logs:
        assert set(re.findall(r"[a-z] (\d+)", read(log).split("thread pools:")[1])) == {"1"}
        assert "numba 1" in read(log)


def read(path):
    return path.read_text(encoding="utf-8")
