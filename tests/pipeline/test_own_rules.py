"""A user's Snakefile that includes ours, or uses it as a module."""

import learnbounds as lb
from sweeps import RLCT, ForkedSweep

QUIET = {"plots": dict.fromkeys(("rlct_concepts", "gain_map", "learning_curves"), False)}
RULE = """
rule mine:
    input: {}
    output: "copy.nc"
    shell: "cp {{input:q}} {{output}}"
"""


def make(sweep, *targets, status=0):
    return sweep.command(*targets, "--cores", 2, program="snakemake", status=status)


def copied(sweep):
    return (sweep.folder / "copy.nc").read_bytes() == (sweep.results / "cubes/rlct.nc").read_bytes()


def test_a_rule_that_reads_the_plain_path_never_gets_a_stale_cube(tmp_path):
    sweep = ForkedSweep(tmp_path, {"rlct": RLCT} | QUIET)
    text = f"include: {lb.snakefile()!r}\n" + RULE.format('"results/cubes/rlct.nc"')
    (tmp_path / "Snakefile").write_text(text)
    make(sweep, "mine")
    assert "Nothing to be done (all" in make(sweep, "mine")
    sweep.configure({"rlct": RLCT | {"output_dim": 5}} | QUIET)
    make(sweep, "mine")
    assert sweep.cube("rlct").output_dim == 5
    assert copied(sweep)

    plots = {f"other_{name}": False for name in QUIET["plots"]}
    sweep.configure({"other": RLCT | {"study": "rlct"}, "plots": plots})
    assert "The config no longer makes results/cubes/rlct.nc" in make(sweep, "mine", status=1)
    assert not (sweep.results / "cubes/rlct.nc").exists()


def test_a_module_runs_the_config_that_it_is_passed(tmp_path):
    sweep = ForkedSweep(tmp_path)
    sweep.results = tmp_path / "mes résultats"
    config = {"rlct": RLCT | {"n_samples": "1e4"}, "results": sweep.results.name} | QUIET
    text = f"module bounds:\n    snakefile: {lb.snakefile()!r}\n    config: {config!r}\n\n"
    (tmp_path / "Snakefile").write_text(
        text + "use rule * from bounds as bounds_*\n" + RULE.format('cube("rlct")')
    )
    make(sweep, "mine")
    assert set(sweep.stamps("cubes/*")) == {"cubes/rlct.nc"}
    assert sweep.cube("rlct").n_samples == 1e4
    assert copied(sweep)
    assert "Nothing to be done (all" in make(sweep, "mine", "bounds_all")


def test_a_config_file_that_is_passed_on_whole_is_read_as_the_command_reads_it(tmp_path):
    (tmp_path / "c.yaml").write_text("fano: {input_dim: 010, depth: 1, rank: [9, 10]}")
    module = f"module bounds:\n    snakefile: {lb.snakefile()!r}\n    config: config\n"
    (tmp_path / "Snakefile").write_text(f'configfile: "c.yaml"\n{module}use rule * from bounds\n')
    assert "fano: 0 of 2 cells stored" in make(ForkedSweep(tmp_path), "--dry-run")
