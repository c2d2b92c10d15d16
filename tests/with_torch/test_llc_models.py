"""`measure_llc` samples the function that a PyTorch module computes, however that is written."""

import functools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize, prune

import learnbounds as lb
from learnbounds.measure.data import NetworkData
from learnbounds.measure.guard import check_model
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import borrowed

pytestmark = pytest.mark.torch
QUICK = {"nbeta": 1e3, "localization": 1, "precision": 0.05}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


class Product(nn.Module):
    """x ↦ x·a·b, where `weight` gives a·b. Subclasses reach it in other ways."""

    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Parameter(torch.randn(3, 3)), nn.Parameter(torch.randn(3, 2))
        self.setup()

    def setup(self):
        pass

    def weight(self):
        return self.a @ self.b

    def forward(self, x):
        return x @ self.weight()


class InAList(Product):
    def setup(self):
        self.kept = [self.b]

    def weight(self):
        return self.a @ self.kept[0]


class InAHook(Product):
    def setup(self):
        transposed = self.b.detach().T
        self.register_forward_hook(lambda layer, inputs, outputs: outputs @ transposed.T)

    def weight(self):
        return self.a


class ThroughAView(Product):
    def setup(self):
        self.rows = self.b.T

    def weight(self):
        return self.a @ self.rows.T


class ThroughAViewInATuple(Product):
    def setup(self):
        self.rows = (self.b.T,)

    def weight(self):
        return self.a @ self.rows[0].T


class ThroughABuffer(Product):
    def setup(self):
        self.register_buffer("columns", self.b.data.T)

    def weight(self):
        return self.a @ self.columns.T


class ThroughAnotherWeight(Product):
    def setup(self):
        self.first_column = nn.Parameter(self.b.data[:, :1])

    def weight(self):
        return self.a @ torch.cat([self.first_column, self.b[:, 1:]], 1)


class MergedByEval(Product):
    def train(self, mode=True):
        self.merged = None if mode else (self.a @ self.b).detach()
        return super().train(mode)

    def weight(self):
        return super().weight() if getattr(self, "merged", None) is None else self.merged


class FusedForInference(MergedByEval):
    def weight(self):
        return self.a @ self.b if self.training else self.merged


class ScaledByEval(Product):
    def setup(self):
        self.scale = 2

    def train(self, mode=True):
        self.scale = 2 if mode else 1
        return super().train(mode)

    def weight(self):
        return self.scale * super().weight()


class Cached(Product):
    cache = None

    def weight(self):
        if self.cache is None:
            self.cache = super().weight()
        return self.cache


class CachedInInference(Product):
    def setup(self):
        self.cache = {}

    def weight(self):
        if self.training:
            return super().weight()
        return self.cache.setdefault("weight", super().weight().detach())


class CachedByVersion(Product):
    version = None

    def weight(self):
        if self.version != self.a._version:
            self.version, self.cache = self.a._version, super().weight()
        return self.cache


class CachedProperty(Product):
    @functools.cached_property
    def cache(self):
        return self.a @ self.b

    def weight(self):
        return self.cache


class Memoized(Product):
    weight = functools.cache(Product.weight)


class WithAKeyValueCache(Product):
    def setup(self):
        self.cache = SimpleNamespace(keys=[])

    def weight(self):
        self.cache.keys.append(super().weight())
        return sum(self.cache.keys)


class WritesToABuffer(Product):
    def setup(self):
        self.register_buffer("total", torch.zeros(6).view(3, 2))
        self.count = torch.zeros(())

    def weight(self):
        self.count.data += 1
        return self.total.add_(super().weight()) * self.count


class WritesToItsInputs(Product):
    def forward(self, x):
        return super().forward(x.mul_(2)) / 2


class EntersAutocast(Product):
    @torch.autocast("cpu", torch.bfloat16)
    def forward(self, x):
        return super().forward(x)


STATEFUL = [WithAKeyValueCache, WritesToABuffer]
PRODUCTS = [
    *(InAList, InAHook, ThroughAView, ThroughAViewInATuple, ThroughABuffer, ThroughAnotherWeight),
    *(MergedByEval, FusedForInference, ScaledByEval, WritesToItsInputs, EntersAutocast),
    *(Cached, CachedInInference, CachedByVersion, CachedProperty, Memoized, *STATEFUL),
]


def contents(thing):
    """All that a model holds, down to the identity, version and history of each tensor."""
    if isinstance(thing, torch.Tensor):
        marks = (id(thing), thing.data_ptr(), thing._version, thing.requires_grad, thing.is_leaf)
        grad = contents(thing.grad) if thing.is_leaf else None
        return marks, thing.tolist(), grad, list(thing._backward_hooks or ())
    if isinstance(thing, nn.Module | SimpleNamespace):
        return contents(vars(thing))
    if isinstance(thing, dict):
        return {key: contents(value) for key, value in thing.items()}
    return [contents(part) for part in thing] if isinstance(thing, list | tuple) else thing


def assert_sampled_as(model, inputs, function, centre):
    """The sampler's loss and gradient away from w* are those of `function(weights, inputs)`."""
    targets = function(centre, inputs).detach() + 0.1
    before = contents([model, inputs, targets])
    with borrowed(model, None, 0) as adapter:
        rng = np.random.default_rng(0)
        network = NetworkLoss(
            adapter, NetworkData(inputs, targets), "squared_error", "data", None, rng
        )
        assert check_model(network, 10) == ()
        x = torch.randn(network.chains, network.dim) / 3
        energy, gradient = network.gradient(x, 1.0, None)
    assert contents([model, inputs, targets]) == before

    def loss(weights):
        return (function(weights, inputs) - targets).abs().square().flatten(1).sum(1).mean() / 2

    expected_gradient, expected = torch.func.grad_and_value(loss)(centre + x[-1])
    torch.testing.assert_close(energy[-1], expected - loss(centre), rtol=1e-4, atol=1e-5)
    torch.testing.assert_close(gradient[-1], expected_gradient, rtol=1e-4, atol=1e-5)


def vector(*tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@pytest.mark.parametrize("used", [False, True])
@pytest.mark.parametrize("build", PRODUCTS)
def test_every_way_to_write_a_product_is_the_same_function(build, used):
    model, inputs = build(), torch.randn(20, 3)
    if used:
        model.eval()
        model.a.grad = torch.ones(3, 3)
        if build not in STATEFUL:
            model(inputs.clone())

    def function(weights, x):
        return x @ weights[:9].view(3, 3) @ weights[9:].view(3, 2)

    assert_sampled_as(model, inputs, function, vector(model.a, model.b))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("apply", [nn.utils.weight_norm, parametrizations.weight_norm])
def test_weight_norm_moves_its_length_and_direction_even_inside_a_cache(apply):
    model = apply(nn.Linear(3, 2, bias=False))

    def function(weights, x):
        return x @ (weights[:2, None] * functional.normalize(weights[2:].view(2, 3))).T

    with parametrize.cached():
        kept = model.weight
        assert_sampled_as(model, torch.randn(20, 3), function, vector(*model.parameters()))
        assert model.weight is kept


def test_spectral_norm_keeps_its_vectors_in_a_model_that_is_training():
    model = nn.utils.spectral_norm(nn.Linear(3, 2, bias=False))
    u, v = model.weight_u.clone(), model.weight_v.clone()

    def function(weights, x):
        return x @ weights.view(2, 3).T / (u @ weights.view(2, 3) @ v)

    assert_sampled_as(model, torch.randn(20, 3), function, vector(model.weight_orig))


def test_pruned_weights_stay_out():
    model = prune.random_unstructured(nn.Linear(3, 2, bias=False), "weight", 0.5)
    mask = model.weight_mask.clone()

    def function(weights, x):
        return x @ (weights.view(2, 3) * mask).T

    assert_sampled_as(model, torch.randn(20, 3), function, vector(model.weight_orig))


def test_an_embedding_with_max_norm_is_limited_without_being_written_to():
    model = nn.Embedding(5, 3, max_norm=1.5)

    def function(weights, tokens):
        vectors = weights.view(5, 3)[tokens]
        return vectors * (1.5 / vectors.norm(dim=-1, keepdim=True)).clip(max=1)

    assert_sampled_as(model, torch.arange(20) % 5, function, vector(model.weight))


def test_a_complex_weight_is_two_real_ones():
    model = nn.Linear(3, 2, bias=False, dtype=torch.complex64)

    def function(weights, x):
        return x @ torch.complex(weights[::2], weights[1::2]).view(2, 3).T

    inputs = torch.randn(20, 3, dtype=torch.complex64)
    assert_sampled_as(model, inputs, function, vector(torch.view_as_real(model.weight)))


def test_a_hook_that_clips_the_gradient_changes_nothing():
    model = InAList()
    model.a.register_hook(lambda gradient: gradient.clip(-0.01, 0.01))

    def function(weights, x):
        return x @ weights[:9].view(3, 3) @ weights[9:].view(3, 2)

    assert_sampled_as(model, torch.randn(20, 3), function, vector(model.a, model.b))


def test_a_scalar_weight_that_only_the_loss_reads_is_used():
    model = nn.Linear(3, 1, bias=False)
    model.shift = nn.Parameter(torch.zeros(()))
    inputs = torch.randn(50, 3)

    def loss(outputs, targets):
        return (outputs + model.shift - targets).square().sum(1) / 2

    result = lb.measure_llc(model, (inputs, model(inputs).detach()), loss, **QUICK)
    assert result.unused == ()
    assert result.llc == pytest.approx(2, abs=3 * result.llc_se)


def test_a_localization_far_weaker_than_the_weights_is_not_taken_for_a_false_gradient():
    model = nn.Sequential(nn.Linear(3, 30), nn.Tanh(), nn.Linear(30, 30), nn.Tanh())
    with borrowed(model, None, 0) as adapter:
        data, rng = (torch.randn(40, 3), None), np.random.default_rng(0)
        assert (
            check_model(
                NetworkLoss(adapter, NetworkData(*data), "squared_error", "model", None, rng), 1e-6
            )
            == ()
        )


def measured(model, inputs=None, **options):
    data = (torch.randn(50, 3) if inputs is None else inputs, None)
    return lb.measure_llc(model, data, "squared_error", labels="model", **QUICK | options)


def test_an_unused_layer_adds_nothing_and_is_named():
    model = nn.Linear(3, 2, bias=False)
    model.spare = nn.Linear(2, 2)
    result = measured(model)
    assert result.converged
    assert result.llc == pytest.approx(3, abs=3 * result.llc_se)
    assert result.unused == ("spare.weight", "spare.bias")
    assert "unused: spare.weight, spare.bias" in repr(result)


def test_a_loss_that_is_flat_around_the_weights_has_a_coefficient_of_zero():
    def beyond_a_margin(outputs, targets):
        return ((outputs - targets).abs() - 100).relu().sum(1)

    data = (torch.randn(20, 3), torch.zeros(20, 2))
    result = lb.measure_llc(nn.Linear(3, 2), data, beyond_a_margin, **QUICK)
    assert (result.llc, result.unused) == (0, ())


class Detached(Product):
    def weight(self):
        return self.a @ self.b.data


class HalfDetached(Product):
    """Its slope along b is small beside that along a."""

    def weight(self):
        return self.a[:, :2] + (self.b + self.b.detach()) / 50


class ComputedOnce(Product):
    def setup(self):
        self.product = self.a @ self.b

    def weight(self):
        return self.product


class CopiedOnce(ComputedOnce):
    def setup(self):
        self.product = (self.a @ self.b).detach()


class Masked(Product):
    def setup(self):
        self.b.register_hook(lambda gradient: gradient * torch.eye(3, 2))


class Clipped(Product):
    def weight(self):
        self.b.data = self.b.data.clip(-0.1, 0.1)
        return super().weight()


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (Detached, "not that of its loss, for b;.*`only`"),
        (HalfDetached, "not that of its loss, for b;"),
        (Clipped, "not that of its loss, for b;"),
        (ComputedOnce, "computes from its weights once and keeps"),
        (CopiedOnce, r"none of the weights that move changes the loss \(a, b\)"),
        (Masked, "masks the gradient of b.*only={'b': mask}"),
    ],
)
def test_a_model_whose_gradient_cannot_be_had_is_refused_and_left_alone(build, message):
    model = build()
    before = contents(model)
    with pytest.raises(lb.InputError, match=message):
        measured(model)
    assert contents(model) == before


def test_a_model_that_goes_wrong_only_where_the_chains_go_is_flagged():
    class Bounded(nn.Linear):
        def forward(self, x):
            self.weight.data.clamp_(-0.5, 0.5)
            return super().forward(x)

    model = Bounded(3, 30, bias=False).apply(lambda layer: layer.weight.data.zero_())
    assert measured(model, nbeta=100, precision=0.1).converged
    result = measured(model, nbeta=3, precision=0.1)
    assert not result.converged
    assert "not that of its loss, for weight" in result.reason
    assert result.outcome.name == "FALSE_GRADIENT"


def precision_now():
    return (
        torch.is_autocast_enabled("cpu"),
        torch.get_float32_matmul_precision(),
        torch.backends.cuda.matmul.allow_tf32,
        torch.backends.cudnn.allow_tf32,
    )


def test_autocast_and_tf32_are_off_and_come_back_after_an_interrupt():
    seen = []

    def loss(outputs, targets):
        seen.append(precision_now())
        raise KeyboardInterrupt

    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu"):
            with pytest.raises(KeyboardInterrupt):
                lb.measure_llc(Product(), (torch.ones(9, 3), torch.ones(9, 2)), loss)
            assert precision_now() == (True, "medium", True, True)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == [(False, "highest", False, False)]


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs PyTorch 2.9")
def test_tf32_is_off_and_comes_back_if_it_was_set_by_the_newer_switch():
    matmul = torch.backends.cuda.matmul
    matmul.fp32_precision, torch.backends.fp32_precision = "none", "tf32"
    try:
        with borrowed(Product(), None, 0):
            assert matmul.fp32_precision == "ieee"
        assert matmul.fp32_precision == "tf32"
    finally:
        torch.backends.fp32_precision = "none"
    assert matmul.fp32_precision == "none"


def test_the_default_localization_keeps_a_modular_adder_better_than_guessing_whatever_moves():
    pairs = torch.cartesian_prod(torch.arange(7), torch.arange(7))
    sums = pairs.sum(1) % 7
    layers = [nn.Embedding(7, 8), nn.Flatten(), nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 7)]
    model = nn.Sequential(*layers)
    optimizer = torch.optim.AdamW(model.parameters(), 0.02)
    for _ in range(300):
        optimizer.zero_grad()
        functional.cross_entropy(model(pairs), sums).backward()
        optimizer.step()
    whole, part = (
        lb.measure_llc(model, (pairs, sums), "cross_entropy", precision=0.1, **options)
        for options in ({}, {"only": "4", "seed": 1, "labels": "model"})
    )
    assert whole.loss + whole.llc / whole.nbeta < math.log(7) / 4
    assert part.localization == whole.localization
