"""Generators at the top of a plugin, however its rows are split into runs."""

import runpy
import sys

import pytest
import xarray as xr

from sweeps import Lab


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path / "project")


def cube_of(lab, **keys):
    lab.simulate(**keys)
    lab.command("export", "own", "cube.nc")
    return xr.load_dataset(lab.folder / "cube.nc")


def test_a_grown_sweep_equals_the_same_sweep_in_memory(lab, monkeypatch):
    lab.write({"late_draws.py": "import random\nR = random.Random(0)\n"})
    lab.define(
        "return {'top': R.normal(), 'late': __import__('late_draws').R.gauss(), 'teacher': W}",
        top="R = np.random.default_rng(0)\nW = R.normal()",
    )
    lab.simulate(x=2)
    grown = cube_of(lab, x=[1, 2], replicates=2)
    assert (grown.top_se > 0).all()
    assert (grown.late_se > 0).all()
    assert (grown.teacher_se == 0).all()

    monkeypatch.syspath_prepend(lab.folder)
    in_memory = runpy.run_path(str(lab.folder / "own.py"))["own"].sweep(x=[1, 2], replicates=2)
    del sys.modules["late_draws"]
    xr.testing.assert_equal(grown, in_memory)


def test_generators_with_no_seed_are_the_same_in_every_job(lab, tmp_path):
    lab.write({"late_draws.py": "import numpy as np\nR = np.random.default_rng()\n"})
    lab.define(
        """
        late = __import__('late_draws').R
        draws = dict(a=A.random(), b=B.random(), old=OLD.random(), python=PYTHON.random())
        return draws | dict(late=late.random(), teacher=W)
        """,
        top="import random\nA, B = (np.random.default_rng() for _ in 'ab')\n"
        "OLD, PYTHON = np.random.RandomState(), random.Random()\nW = PYTHON.random()",
    )
    elsewhere = lab.copy(tmp_path / "elsewhere")
    lab.simulate(x=2)
    grown = cube_of(lab, x=[1, 2])
    xr.testing.assert_equal(grown, cube_of(elsewhere, x=[1, 2]))
    draws = grown[["a", "b", "old", "python", "late"]].to_dataarray()
    assert len(set(draws.values.ravel())) == draws.size
