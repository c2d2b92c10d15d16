"""Source edits, in a copy of the checkout."""

import compileall
import shutil
from py_compile import PycInvalidationMode

import pytest

from learnbounds.engine.discovery.registry import load_study
from sweeps import PNG_ONLY, RISK, RLCT, ForkedSweep, copy_checkout

CONFIG = {"risk": RISK, "rlct": RLCT} | PNG_ONLY


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    sweep = ForkedSweep(tmp_path_factory.mktemp("original"), saves_library=True)
    sweep.run(CONFIG)
    return sweep


@pytest.fixture(scope="module")
def compiled_checkout(tmp_path_factory):
    """Its bytecode is checked against the source's content, so it holds in every copy."""
    checkout = copy_checkout(tmp_path_factory.mktemp("checkout"))
    compileall.compile_dir(checkout, quiet=1, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    return checkout


@pytest.fixture
def sweep(original, compiled_checkout, tmp_path):
    sweep = original.copy(tmp_path / "sweep")
    sweep.source = tmp_path / "fresh checkout"
    shutil.copytree(compiled_checkout, sweep.source, copy_function=shutil.copyfile)
    return sweep


def edit(sweep, module, old, new):
    path = sweep.source / "workflow" / "learnbounds" / module
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def written_after_edit(sweep, module, old, new):
    stamps = sweep.stamps()
    edit(sweep, module, old, new)
    sweep.snakemake()
    return sweep.written_since(stamps)


def test_a_fresh_checkout_or_a_new_comment_recomputes_nothing(sweep):
    assert "Nothing to be done (all requested" in sweep.snakemake()
    assert (
        written_after_edit(
            sweep, "families/backwards/studies/risk/study.py", "= 0.95", "= 0.95  # usual"
        )
        == set()
    )


def test_editing_a_plot_redraws_only_its_studys(sweep):
    written = written_after_edit(sweep, "families/pcbm/studies/rlct/plots.py", "viridis", "magma")
    own = {f"plots/{plot.name}" for plot in load_study("rlct").plots}
    assert {name.rsplit(".")[0] for name in written} - own == {"report"}
    assert "plots/gain_map.png" in written


def test_renaming_a_variable_in_a_simulation_keeps_its_shards(sweep):
    before = sweep.cube("risk")
    written = written_after_edit(
        sweep, "families/backwards/studies/risk/simulate.py", "stride", "step"
    )
    assert not [name for name in written if "shards" in name or "rlct" in name]
    assert sweep.cube("risk").equals(before)
    assert "agrees" in next(sweep.results.glob("logs/recheck/*")).read_text()


def test_changed_numerics_stop_the_run_until_the_revision_is_raised(sweep):
    before, stamps = sweep.cube("risk"), sweep.stamps()
    edit(sweep, "families/backwards/studies/risk/scoring.py", "loss /= 2", "loss /= 2.001")
    refusal = sweep.run(status=2, with_snakemake=True)
    assert "the code has changed and its revision has not" in refusal
    assert sweep.written_since(stamps) == set()

    edit(sweep, "families/backwards/studies/risk/study.py", "revision=1", "revision=2")
    assert "not used: made by revision 1, and the study is now at 2" in sweep.run()
    assert not [name for name in sweep.written_since(stamps) if "rlct" in name or "gain" in name]
    assert (sweep.cube("risk").excess_risk < before.excess_risk).all()


def test_correcting_a_formula_costs_no_simulation(sweep):
    before = sweep.cube("risk")
    written = written_after_edit(
        sweep, "families/backwards/theory/fano.py", "2 * moments.info", "4 * moments.info"
    )
    assert not [name for name in written if "shards" in name or "rlct" in name]
    assert (sweep.cube("risk").kl_max == 2 * before.kl_max).all()


def test_a_failing_job_leaves_the_published_results_whole(sweep):
    with (sweep.source / "workflow/learnbounds/families/backwards/studies/fano/plots.py").open(
        "a"
    ) as plot:
        plot.write("raise RuntimeError('broken plot')\n")
    stamps = sweep.stamps()
    output = sweep.run(CONFIG | {"risk": RISK | {"depth": 2}}, status=1, with_snakemake=True)
    assert "broken plot" in output
    assert "Results are in" not in output
    assert all(name.startswith("shards/risk") for name in sweep.written_since(stamps))
    assert sweep.cube("risk").depth == 1
