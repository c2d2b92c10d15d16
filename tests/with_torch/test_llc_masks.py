"""`only=` with masks moves some entries of a weight, and no others."""

import numpy as np
import pytest
import torch
from torch import nn

import learnbounds as lb

pytestmark = pytest.mark.torch
DENSITY = {"nbeta": 300, "localization": 10, "precision": 0.03}
INPUTS = torch.randn(50, 6, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, -2, 6)


def columns(*chosen):
    """The mask of a 4 × 6 weight's entries that read these inputs."""
    return torch.isin(torch.arange(6), torch.tensor(chosen)).expand(4, 6)


def exact(*chosen):
    """Each of the four outputs is a linear regression on the chosen inputs."""
    inputs = INPUTS[:, list(chosen)].double()
    curvatures = 300 * torch.linalg.eigvalsh(inputs.T @ inputs / 50)
    return 4 * (curvatures / (curvatures + 10)).sum().item() / 2


def measured(model, only):
    return lb.measure_llc(
        model, (INPUTS, None), "squared_error", labels="model", only=only, **DENSITY
    )


class Plain(nn.Linear):
    def __init__(self):
        super().__init__(6, 4)


class Branching(Plain):
    """Its chains cannot share a pass."""

    def forward(self, inputs):
        return super().forward(inputs) if self.weight.sum() < 1e9 else inputs


class Strided(Plain):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(6, 4).T)


class Viewed(Plain):
    def __init__(self):
        super().__init__()
        self.transposed = nn.Parameter(self.weight.data.T)

    def forward(self, inputs):
        return inputs @ self.transposed


class Hooked(Plain):
    def __init__(self):
        super().__init__()
        self.weight.register_hook(lambda gradient: gradient * columns(0, 1, 4))


@pytest.mark.parametrize("build", [Plain, Branching, Strided, Viewed, Hooked])
def test_a_slice_of_a_weight_has_the_coefficient_of_its_own_regression(build):
    model = build()
    before = model.weight.detach().clone()
    result = measured(model, {"weight": columns(1, 4)})
    assert result.trace.attrs["n_weights"] == 8
    assert result.llc == pytest.approx(exact(1, 4), abs=3 * result.llc_se)
    assert abs(exact(0, 1) - result.llc) > 6 * result.llc_se
    assert model.weight.equal(before)


def test_masks_under_two_names_of_one_weight_add_up_and_none_moves_all():
    model = Plain()
    model.alias = model.weight
    result = measured(model, {"weight": columns(1).numpy(), "alias": columns(4)[:1], "bias": None})
    assert result.trace.attrs["n_weights"] == 8 + 4


def test_a_masked_complex_entry_is_two_real_ones():
    class Complex(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs + 0j)

    result = measured(Complex(6, 4, dtype=torch.complex64), {"weight": columns(1, 4)})
    assert result.llc == pytest.approx(2 * exact(1, 4), abs=3 * result.llc_se)


@pytest.mark.parametrize(
    ("only", "message"),
    [
        ({"weight": columns(1).T}, r"mask of weight has the shape \(6, 4\).*\(4, 6\)"),
        ({"weight": columns(1)[0]}, r"mask of weight has the shape \(6,\)"),
        ({"weight": columns(1).float()}, "holds float32; give True and False"),
        ({"weight": np.zeros((4, 6), bool)}, "False everywhere"),
        ({"wieght": None}, "'wieght' matches no weight"),
        ({}, "matches no weight"),
        ({"l0h0": {"weight": columns(1)}}, r'attention_heads\(model\)\["l0h0"\]'),
    ],
)
def test_a_bad_mask_gets_one_clear_error(only, message):
    with pytest.raises(lb.InputError, match=f"only: .*{message}"):
        measured(Plain(), only)
