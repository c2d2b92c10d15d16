import subprocess
import sys

import pytest
import torch

import learnbounds as lb

pytestmark = pytest.mark.torch
HELD = {"noise": torch.Generator().manual_seed(0), "global": torch.default_generator}


@lb.study
def own(*, x: int):
    return {name: torch.randn((), generator=held).item() for name, held in HELD.items()}


def test_a_torch_generator_gives_each_row_its_own_draws_and_is_handed_back():
    state = HELD["noise"].get_state()
    both, alone = (own.sweep(x=x, replicates=200) for x in ([1, 2], 2))
    assert alone.noise.item() == pytest.approx(both.noise.sel(x=2).item(), rel=1e-12)
    assert alone.noise_se.item() == pytest.approx(200**-0.5, rel=4 / 400**0.5)
    assert HELD["noise"].get_state().equal(state)


def test_the_global_generator_draws_the_same_when_a_study_holds_it():
    @lb.study
    def plain(*, x: int):
        return torch.randn(()).item()

    held = own.sweep(x=1)["global"].item()
    with pytest.MonkeyPatch.context() as patch:
        patch.delitem(HELD, "global")
        assert plain.sweep(x=1).value.item() == held


def test_a_cell_that_is_first_to_import_torch_gets_the_same_draws(tmp_path):
    (tmp_path / "late.py").write_text("import torch\nG = torch.Generator().manual_seed(0)\n")
    script = """
import learnbounds as lb
@lb.study
def own(*, x: int):
    import late, torch
    return torch.randn((), generator=late.G).item()
print(own.sweep(x=1).value.item())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert float(printed) == own.sweep(x=1).noise.item()
