"""What a study declares besides its function, in the pipeline."""

import numpy as np

from sweeps import ForkedSweep, copy_checkout

PLUGIN = """
from typing import Annotated
import learnbounds as lb

@lb.study(where=lambda a: a != 2, checks=[lb.Check("high", "mend", lambda c: c["y"] > 25)])
def own(rng, *, a: int, scale: Annotated[int, lb.Setting()] = 1):
    return {"y": a * scale}

@own.closed_form(lb.Variable("bound", "a bound"))
def theory(a):
    return {"bound": 100 * a}

@own.summary(lb.Variable("room", "the room left"))
def compared(cube):
    return {"room": cube.bound - cube.y}

@lb.study(vectorised=True, variables=[lb.Variable("power", "a power")])
def formula(*, a: float):
    return {"power": a**2}
"""
CONFIG = {
    "plugins": ["own.py"],
    "own": {"a": [1, 2, 3], "scale": [1, 10]},
    "formula": {"a": [2, 3]},
    "plots": {"formats": "png"},
}


def test_edited_formulas_and_checks_change_the_cube_and_cost_no_simulation(tmp_path):
    sweep = ForkedSweep(tmp_path, CONFIG)
    (tmp_path / "own.py").write_text(PLUGIN)
    assert "own at a=3 scale=10: not converged: high; mend" in sweep.command("run")
    np.testing.assert_equal(sweep.cube("own").room.values, [[99, 90], [np.nan] * 2, [297, 270]])
    assert sweep.cube("formula").power.values.tolist() == [4, 9]

    stored = sweep.stamps("shards/own/*")
    edited = PLUGIN.replace("100 *", "200 *").replace("> 25", "> 5").replace("**2", "**3")
    (tmp_path / "own.py").write_text(edited)
    sweep.command("run")
    assert sweep.stamps("shards/own/*") == stored
    assert sweep.cube("own").sel(a=1).room.values.tolist() == [199, 190]
    assert sweep.cube("own").sel(a=1).converged.values.tolist() == [1, 0]
    assert sweep.cube("formula").power.values.tolist() == [8, 27]


def test_adding_a_built_in_study_is_adding_a_folder(tmp_path):
    source = copy_checkout(tmp_path / "checkout")
    folder = source / "workflow/learnbounds/families/pcbm/studies/coins"
    folder.mkdir()
    (folder / "study.py").write_text(
        "from learnbounds.engine.decorator import study\n"
        "@study(revision=1, seconds=0.01)\n"
        "def coins(rng, *, tosses: int):\n"
        "    return {'heads': rng.binomial(tosses, 1)}\n"
    )
    sweep = ForkedSweep(tmp_path / "sweep", source=source)
    sweep.run({"coins": {"tosses": [2, 5]}, "plots": {"coins": False}}, with_snakemake=True)
    assert sweep.cube("coins").heads.values.tolist() == [2, 5]
