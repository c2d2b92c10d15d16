"""`measure_llc` on a GPU, in PyTorch and JAX. `make test-gpu` runs these, if there is one.

Each test is also rehearsed on the CPU, which is then treated as an accelerator. That runs the same
branches on smaller networks, but cannot show that a tensor is on the wrong device.
"""

import copy
import math
import warnings
from contextlib import contextmanager
from itertools import pairwise
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch import nn

import learnbounds as lb
from learnbounds.measure.data import NetworkData
from learnbounds.measure.jax_model import JaxModel
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import TorchModel, borrowed
from learnbounds.samplers.kinetic import warmup

RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(200, 1, 6, 6)).astype(np.float32)
TOKENS = RNG.integers(7, size=(200, 4))
DENSITY = {"labels": "model", "nbeta": 100, "localization": 100}


class Device:
    """Where a test runs. On the CPU, `accelerated()` makes the library take it for a GPU."""

    def __init__(self, name):
        self.name = name
        self.is_real = name == "cuda"
        self.precision = 0.01 if self.is_real else 0.05

    @contextmanager
    def accelerated(self):
        with (
            patch.object(TorchModel, "is_accelerated", True),
            patch.object(JaxModel, "is_accelerated", True),
        ):
            yield

    def for_torch(self):
        if self.is_real and not torch.cuda.is_available():
            pytest.skip("PyTorch sees no GPU")
        return torch.device(self.name)

    def for_jax(self):
        if self.is_real and jax.default_backend() != "gpu":
            pytest.skip("JAX sees no GPU")
        return jax.devices(self.name)[0]


@pytest.fixture(
    params=[
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("cpu", marks=pytest.mark.torch),
    ]
)
def device(request):
    torch.manual_seed(0)
    return Device(request.param)


def assert_agree(first, second):
    assert first.converged
    assert second.converged
    assert first.loss == pytest.approx(second.loss, rel=1e-4)
    assert (
        abs(first.llc - second.llc) < 3.5 * math.hypot(first.llc_se, second.llc_se) < first.llc / 2
    )


def torch_convolutional():
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten()]
    return nn.Sequential(*layers, nn.Linear(16, 3)), IMAGES


def torch_transformer():
    block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return nn.Sequential(nn.Embedding(7, 8), block, nn.Linear(8, 7)), TOKENS


@pytest.mark.parametrize("build", [torch_convolutional, torch_transformer])
def test_a_module_agrees_with_the_cpu(device, build):
    model, inputs = build()
    moved = copy.deepcopy(model).to(device.for_torch())
    options = DENSITY | {"precision": device.precision}
    expected = lb.measure_llc(model, (inputs, None), "cross_entropy", **options)
    with device.accelerated():
        found = lb.measure_llc(moved, (inputs, None), "cross_entropy", seed=1, **options)
    assert_agree(found, expected)


def random_weights(**shapes):
    rng = np.random.default_rng(1)
    return {name: rng.normal(size=shape).astype(np.float32) / 3 for name, shape in shapes.items()}


def jax_convolutional():
    def network(weights, images):
        features = jax.nn.relu(jax.lax.conv(images, weights["kernel"], (1, 1), "VALID"))
        return features.reshape(len(images), -1) @ weights["head"]

    return network, random_weights(kernel=(2, 1, 3, 3), head=(32, 3)), IMAGES


def jax_transformer():
    def network(weights, tokens):
        stream = weights["embedding"][tokens]
        queries, keys, values = jnp.split(stream @ weights["attention"], 3, -1)
        stream = stream + jax.nn.softmax(queries @ keys.mT) @ values
        return (stream + jax.nn.gelu(stream @ weights["hidden"])) @ weights["embedding"].T

    return network, random_weights(embedding=(7, 8), attention=(8, 24), hidden=(8, 8)), TOKENS


@pytest.mark.parametrize("build", [jax_convolutional, jax_transformer])
def test_a_function_agrees_with_the_cpu(device, build):
    network, weights, inputs = build()
    options = DENSITY | {"weights": weights, "precision": device.precision}
    with jax.default_device(device.for_jax()), device.accelerated():
        found = lb.measure_llc(network, (inputs, None), "cross_entropy", seed=1, **options)
    with jax.default_device(jax.devices("cpu")[0]):
        assert_agree(found, lb.measure_llc(network, (inputs, None), "cross_entropy", **options))


def test_a_deep_linear_network_has_its_learning_coefficient(device):
    """On a GPU it has 10⁸ weights. Each layer has the product's rank, so the local λ is known."""
    widths = [100, 1000, 100_000] if device.is_real else [12, 20, 300]
    rank = 4
    with device.for_torch():
        model = nn.Sequential(*(nn.Linear(a, b, bias=False) for a, b in pairwise(widths)))
        for layer in model:
            layer.weight.data = torch.eye(layer.out_features, rank) @ torch.eye(
                rank, layer.in_features
            )
        inputs = torch.randn(2 * widths[0], widths[0])
    with device.accelerated():
        result = lb.measure_llc(model, (inputs, model(inputs)), "squared_error", nbeta="limit")
    assert result.converged
    assert result.llc == pytest.approx(lb.deep_linear_rlct(widths, rank).rlct, rel=0.03)


@contextmanager
def counted_waits(device):
    """Yield a list that gets an entry each time that the host waits for the device."""
    if device.is_real:
        with warnings.catch_warnings(record=True) as waits:
            warnings.simplefilter("ignore")
            warnings.filterwarnings("always", ".*synchronizing CUDA operation")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                yield waits
            finally:
                torch.cuda.set_sync_debug_mode("default")
        return
    waits = []

    class Fetches(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("cpu", "item", "tolist", "__bool__", "__float__", "nonzero"):
                waits.append(function)
            return function(*args, **(kwargs or {}))

    with Fetches():
        yield waits


@pytest.mark.parametrize("batch_friction", [False, True])
def test_a_block_waits_for_the_device_once_and_its_chains_share_a_pass(device, batch_friction):
    model = nn.Sequential(nn.Linear(50, 100), nn.ReLU(), nn.Linear(100, 3)).to(device.for_torch())
    data = NetworkData(torch.randn(2000, 50), torch.randint(3, (2000,)))
    with device.accelerated(), borrowed(model, None, 0) as adapter:
        network = NetworkLoss(adapter, data, "cross_entropy", "data", 64, RNG)
        assert adapter.is_vectorized
        assert network._batches._objective.inputs.device.type == device.name
        sampler = warmup.start(network, 100, show=lambda text: None)
        sampler.tuner.uses_batch_friction = batch_friction
        with counted_waits(device) as waits:
            block = sampler.advance(0.5, friction=0.1, tune=True)
    assert block.batch_size < 2000
    assert len(waits) == sampler.steps_taken // 10
