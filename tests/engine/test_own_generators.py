"""Generators that a user's modules keep, in sweeps that are computed in memory."""

import copy
import importlib
import random
import runpy
import sys
import tempfile
from importlib.machinery import SourceFileLoader

import numpy as np
import pytest

IMPORTS = """
import copy, dataclasses, functools, importlib, random, runpy, types
import numpy as np
from numpy.random import default_rng
from scipy import stats
import learnbounds as lb
"""
# What stands at the top of a module, and a standard normal draw from it.
HOLDERS = {
    "Generator": ("R = default_rng(0)", "R.normal()"),
    "half a word kept back": ("R = default_rng(0)", "R.standard_normal(dtype=np.float32)"),
    "Generator.spawn": ("R = default_rng(0)", "R.spawn(1)[0].normal()"),
    "RandomState": ("R = np.random.RandomState(0); R.normal()", "R.normal()"),
    "bit generator": ("B = np.random.Philox(0)", "np.random.Generator(B).normal()"),
    "jumped": ("R = np.random.Generator(np.random.PCG64(0).jumped(2))", "R.normal()"),
    "SeedSequence": ("S = np.random.SeedSequence(0)", "default_rng(S.spawn(1)[0]).normal()"),
    "Random": ("R = random.Random(0); R.gauss()", "R.gauss()"),
    "subclass": (
        "class Own(random.Random):\n  def __init__(self, a, b): super().__init__(a)\nR = Own(0, 0)",
        "R.gauss()",
    ),
    "containers": ("R = {'a': [({default_rng(0)},)]}", "next(iter(R['a'][0][0])).normal()"),
    "array": ("R = np.array([default_rng(0)])", "R[0].normal()"),
    "object": ("O = types.SimpleNamespace(rng=default_rng(0))", "O.rng.normal()"),
    "slots": (
        "O = dataclasses.make_dataclass('O', ['rng'], slots=True)(default_rng(0))",
        "O.rng.normal()",
    ),
    "base class": ("class A: rng = default_rng(0)\nclass B(A): pass\ndel A", "B().rng.normal()"),
    "default": ("def f(rng=default_rng(0)): return rng.normal()", "f()"),
    "closure": ("f = (lambda rng: lambda: rng.normal())(default_rng(0))", "f()"),
    "bound method": ("f = default_rng(0).normal", "f()"),
    "partial": ("f = functools.partial(stats.norm.rvs, random_state=default_rng(0))", "f()"),
    "frozen": ("D = stats.norm(); D.random_state = 0", "D.rvs()"),
    "iterator": ("I = (rng.normal() for rng in [default_rng(0)] * 1000)", "next(I)"),
    "by reflection": ("R = default_rng(0)", "globals()['R'].normal()"),
    "among many numbers": ("L = [0] * 20_000; L[9999] = default_rng(0)", "L[9999].normal()"),
}


class Project:
    def __init__(self, folder):
        self.folder = folder

    def write(self, **modules):
        for name, text in modules.items():
            (self.folder / f"{name}.py").write_text(f"{IMPORTS}\n{text}\n")
        importlib.invalidate_caches()

    def forget(self):
        for file in self.folder.glob("*.py"):
            sys.modules.pop(file.stem, None)

    def afresh(self):
        """The module `own`, as a new process would have it."""
        self.forget()
        return importlib.import_module("own")

    def define(self, top, body):
        self.write(own=study_text(top, body))
        return self.afresh()


def study_text(top, body):
    return f"{top}\n@lb.study\ndef own(*, x: int):\n    {body}"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield (made := Project(tmp_path))
    made.forget()


def assert_own_draws(study_afresh, replicates=50):
    """A cell is the same after another as alone, and its replicates scatter as normal draws do."""
    both = study_afresh().sweep(x=[1, 2], replicates=replicates)
    alone = study_afresh().sweep(x=2, replicates=replicates)
    assert alone.value.item() == pytest.approx(both.value.sel(x=2).item(), rel=1e-12)
    assert alone.value.item() != both.value.sel(x=1).item()
    scatter = alone.value_se.item() * replicates**0.5
    assert scatter == pytest.approx(1, abs=4 / (2 * replicates) ** 0.5)


@pytest.mark.parametrize("holder", HOLDERS)
def test_each_row_has_its_own_draws_and_the_caller_keeps_theirs(project, holder):
    top, draw = HOLDERS[holder]
    module = project.define(top, f"return {draw}")
    assert_own_draws(lambda: module.own)
    untouched = project.afresh()
    assert [module.own(x=0) for _ in range(3)] == [untouched.own(x=0) for _ in range(3)]


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_module_that_a_cell_imports_counts_whether_or_not_it_was_loaded(project, holder):
    top, draw = HOLDERS[holder]
    project.write(helper=f"{top}\ndef draw(): return {draw}")
    project.define("", "return importlib.import_module('helper').draw()")
    assert_own_draws(lambda: project.afresh().own)
    module = project.afresh()
    assert module.own.sweep(x=[1, 2]).equals(module.own.sweep(x=[1, 2]))


def test_a_file_that_each_cell_runs_again_counts(project):
    project.write(helper="R = default_rng(0)")
    module = project.define("import helper", "return importlib.reload(helper).R.normal()")
    assert_own_draws(lambda: module.own)


def test_a_script_and_a_notebook_equal_an_imported_module(project):
    top = "class A:\n  def draw(self): return [R.normal() for _ in 'a'][0]\nR = default_rng(0)"
    expected = project.define(top, "return A().draw()").own.sweep(x=[1, 2]).value
    project.forget()
    notebook = {"__name__": "__main__"}
    exec((project.folder / "own.py").read_text(), notebook)
    for namespace in (notebook, runpy.run_path(str(project.folder / "own.py"))):
        assert namespace["own"].sweep(x=[1, 2]).value.equals(expected)


def test_an_installed_study_counts_but_not_the_libraries_beside_it(project, monkeypatch):
    project.folder /= "site-packages"
    project.folder.mkdir()
    monkeypatch.syspath_prepend(project.folder)
    project.write(library="R = default_rng(1)\ndef draw(): return R.normal()")
    body = "return {'value': R.normal(), 'theirs': draw()}"
    project.define("from library import draw\nR = default_rng(0)", body)
    assert_own_draws(lambda: project.afresh().own)
    theirs = project.afresh().own.sweep(x=[1, 2]).theirs
    assert theirs.values.tolist() == np.random.default_rng(1).normal(size=2).tolist()


def test_the_rest_of_a_notebook_and_libraries_generators_are_left_alone():
    cells = """
import random, tempfile
import learnbounds as lb
OTHER, SYSTEM = random.Random(0), random.SystemRandom()
@lb.study
def own(*, x: int):
    names = tempfile._get_candidate_names()
    return dict(other=eval("OTHER").random(), names=names.rng.random(), system=SYSTEM.random())
"""
    exec(cells, notebook := {"__name__": "__main__"})
    expected = copy.copy(tempfile._get_candidate_names().rng).random()
    cube = notebook["own"].sweep(x=1)
    assert (cube.other.item(), cube.names.item()) == (random.Random(0).random(), expected)


def test_seeds_decide_which_generators_draw_alike(project):
    top = "A, SAME, B = default_rng(0), default_rng(0), default_rng(1)"
    body = "a, b = A.normal(), B.normal(); return dict(a=a, b=b, same=SAME.normal(), ab=a * b)"
    study = project.define(top, body).own
    cube = study.sweep(x=1, replicates=400)
    assert cube.a.item() == cube.same.item() != study.sweep(x=1, replicates=400, seed=1).a.item()
    assert abs(cube.ab.item()) < 4 / 400**0.5
    reseeded = project.define(top.replace("(1)", "(2)"), body).own.sweep(x=1, replicates=400)
    assert reseeded.a.equals(cube.a)
    assert reseeded.b.item() != cube.b.item()


def test_a_seed_sequence_stays_a_constant_seed(project):
    study = project.define("S = np.random.SeedSequence(3)", "return default_rng(S).normal()").own
    assert set(study.sweep(x=[1, 2]).value.values) == {np.random.default_rng(3).normal()}


def test_what_late_imports_draw_is_the_same_for_all_cells_and_costs_no_cell_a_draw(project):
    project.write(
        common="R = default_rng(0)",
        first="from common import R\nTEACHER = R.normal()",
        second="from common import R\nTEACHER = R.normal()",
    )
    body = (
        "import common; early = common.R.normal(); import first, second; return dict("
        "value=common.R.normal(), early=early, first=first.TEACHER, second=second.TEACHER)"
    )
    project.define("", body)
    assert_own_draws(lambda: project.afresh().own)
    cube = project.afresh().own.sweep(x=[1, 2])
    first, second = np.random.default_rng(0).normal(size=2)
    assert (set(cube["first"].values), set(cube.second.values)) == ({first}, {second})
    assert (cube.early != cube.value).all()


@pytest.mark.parametrize("place", ["top", "imported", "late"])
def test_what_a_cached_function_draws_does_not_depend_on_the_first_cell(project, place):
    cached = (
        "R = default_rng(0)\n@functools.cache\ndef teacher(): return R.normal()\n"
        "@functools.lru_cache(2)\ndef data(n): return R.normal()"
    )
    project.write(helper=cached)
    importing = "from helper import R, data, teacher"
    top = {"top": cached, "imported": importing, "late": ""}[place]
    body = "return dict(one=data(1), two=data(2), teacher=teacher(), value=R.normal())"
    project.define(top, f"{importing}; {body}" if place == "late" else body)
    assert_own_draws(lambda: project.afresh().own)
    alone, study = project.afresh().own.sweep(x=3), project.afresh().own
    both = study.sweep(x=[1, 2])
    assert set(both.teacher.values) == {np.random.default_rng(0).normal()}
    assert set(both.one.values) == {alone.one.item()} != set(both.two.values)
    assert study.sweep(x=[1, 2]).equals(both)


def test_two_cached_functions_of_one_name_draw_differently(project):
    cached = "from common import R\n@functools.cache\ndef data(n): return R.normal()"
    project.write(common="R = default_rng(0)", fitting=cached, scoring=cached)
    study = project.define("import fitting, scoring", "return fitting.data(x) - scoring.data(x)")
    assert study.own.sweep(x=1).value.item() != 0


def test_the_cells_rng_and_the_global_generators_draw_as_they_did(project):
    top = "from numpy.random import normal\nfrom random import gauss\nR = default_rng(0)"
    project.write(
        own=f"{top}\nD = stats.norm()\n@lb.study\ndef own(rng, *, x: int):\n"
        "    R.normal(); return dict(a=rng.normal(), b=normal(), c=gauss(), d=D.rvs())"
    )
    cube = project.afresh().own.sweep(x=1)
    released = [0.55160475, 1.06811363, 0.34039164, 0.16915488]
    assert [cube[name].item() for name in "abcd"] == pytest.approx(released)


@pytest.mark.parametrize(
    "draw",
    [
        "globals()['R'].normal()",
        "globals()['R'].spawn(1)[0].normal()",
        "globals()['OLD'].normal()",
        "globals()['PYTHON'].gauss()",
        "np.random.Generator(R.bit_generator.jumped()).normal()",
        "__import__('helper').R.normal()",
    ],
)
def test_a_first_draw_after_many_quick_calls_is_the_cells_own(project, draw):
    project.write(helper="R = default_rng(1)")
    top = "R, OLD, PYTHON = default_rng(0), np.random.RandomState(0), random.Random(0)"
    project.define(top, f"return x >= 2000 and {draw}")
    many = project.afresh().own.sweep(x=range(2002)).value
    assert many.sel(x=[2000, 2001]).equals(project.afresh().own.sweep(x=[2000, 2001]).value)


def test_a_generator_that_the_study_never_uses_is_not_seeded_for_each_quick_call(project):
    top = "R = default_rng(0)\nTEACHER = R.normal()"
    study = project.define(top, "return globals()['R'].bit_generator.state['state']['inc']").own
    streams = study.sweep(x=range(5000)).value.values
    assert streams[0] != streams[1]
    assert streams[-2] == streams[-1]


def test_a_sweep_inside_a_cell_leaves_that_cells_draws_alone(project):
    top = "R = default_rng(0)\n@lb.study\ndef inner(*, y: int): return R.normal()"
    plain = project.define(top, "return R.normal()").own.sweep(x=[1, 2])
    body = "return {'inner': inner.sweep(y=1).value.item(), 'value': R.normal()}"
    nested = project.define(top, body).own.sweep(x=[1, 2])
    assert nested.value.equals(plain.value)
    assert len({*nested.inner.values, *nested.value.values}) == 4


def test_a_cell_that_raises_leaves_everything_as_it_was(project):
    module = project.define("R = default_rng(0)", "R.normal(); return x / 0")
    execute = SourceFileLoader.exec_module
    with pytest.raises(ZeroDivisionError):
        module.own.sweep(x=1)
    assert module.R.normal() == np.random.default_rng(0).normal()
    assert SourceFileLoader.exec_module is execute
