"""`measure_llc` on PyTorch modules, as users build them."""

import copy
import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, TensorDataset, WeightedRandomSampler

import learnbounds as lb
from kinetic_targets import assert_friction_balances_noise
from learnbounds.measure.data import NetworkData
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import borrowed

pytestmark = pytest.mark.torch
QUICK = {"precision": 0.1, "localization": 300}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def trained(model, inputs, classes, steps=100):
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    for _ in range(steps):
        optimizer.zero_grad()
        functional.cross_entropy(model(inputs).flatten(0, -2), classes.flatten()).backward()
        optimizer.step()
    return model, (inputs, classes)


def perceptron():
    inputs = torch.randn(120, 4)
    classes = (inputs[:, :3] + torch.randn(120, 3) / 2).argmax(1)
    return trained(nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3)), inputs, classes)


def convolutional():
    images = torch.randn(60, 1, 6, 6)
    layers = [nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Dropout(0.2), nn.Flatten(), nn.Linear(16, 2))
    return trained(model, images, (images.mean((1, 2, 3)) > 0).long(), 30)


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(7, 8, padding_idx=0)
        self.block = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        self.head = nn.Linear(8, 7, bias=False)
        self.head.weight = self.embedding.weight

    def forward(self, tokens):
        return self.head(self.block(self.embedding(tokens)))


def transformer():
    tokens = torch.randint(7, (40, 5))
    model, (_, following) = trained(Transformer(), tokens, (tokens + 1) % 7, 30)
    following[::3, -2:] = -100
    return model, (tokens, following)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(2, 4, batch_first=True), nn.Linear(4, 2)

    def forward(self, series):
        return self.head(self.lstm(series)[0][:, -1])


def recurrent():
    series = torch.randn(40, 3, 2)
    return trained(Recurrent(), series, (series.sum((1, 2)) > 0).long(), 30)


def state_of(model):
    tensors = [*model.parameters(), *model.buffers()]
    grads = [weight.grad for weight in model.parameters() if weight.grad is not None]
    return (
        [(id(t), t.data_ptr(), t.requires_grad, t._version, t.tolist()) for t in tensors + grads],
        [(layer.training, getattr(layer, "padding_idx", None)) for layer in model.modules()],
        torch.get_rng_state().tolist(),
    )


def exact_hmc(model, data, nbeta, gamma, chains=64, draws=150):
    """The perceptron's coefficient by HMC with a Metropolis test, written out in float64."""
    inputs, classes = data[0].double(), data[1]
    centre = nn.utils.parameters_to_vector(model.parameters()).detach().double()

    def energies(x):
        x = x.detach().requires_grad_()
        a, b, c, d = (centre + x).split([24, 6, 18, 3], 1)
        hidden = (a.view(-1, 6, 4) @ inputs.T + b[..., None]).relu()
        logits = c.view(-1, 3, 6) @ hidden + d[..., None]
        losses = functional.cross_entropy(logits, classes.expand(len(x), -1), reduction="none")
        energy = nbeta * losses.mean(1)
        total = energy + gamma * (x * x).sum(1) / 2
        return energy.detach(), total.detach(), torch.autograd.grad(total.sum(), x)[0]

    x, kept = torch.zeros(chains, len(centre)).double(), []
    start = energies(x)[0]
    for _ in range(draws):
        p, step = torch.randn_like(x), 0.03 + 0.03 * torch.rand(chains, 1)
        energy, total, slope = energies(x)
        kept.append(energy - start)
        before, moved = total + (p * p).sum(1) / 2, x
        for _ in range(8):
            p = p - step * slope / 2
            moved = moved + step * p
            _, total, slope = energies(moved)
            p = p - step * slope / 2
        accepted = torch.rand(chains).log() < before - total - (p * p).sum(1) / 2
        x = torch.where(accepted[:, None], moved, x)
    means = torch.stack(kept[draws // 5 :]).mean(0)
    return means.mean().item(), means.std().item() / math.sqrt(chains)


def test_a_relu_classifier_agrees_with_exact_hmc():
    model, data = perceptron()
    result = lb.measure_llc(model, data, "cross_entropy", localization=10)
    expected, se = exact_hmc(model, data, 120 / math.log(120), 10)
    assert result.converged
    assert abs(result.llc - expected) < 3 * math.hypot(se, result.llc_se) < 0.06 * expected
    loss = functional.cross_entropy(model(data[0]), data[1]).item()
    assert result.wbic == pytest.approx(120 * loss + result.llc * math.log(120))


@pytest.mark.parametrize("together", [0, 8])
@pytest.mark.parametrize("build", [perceptron, convolutional, transformer, recurrent])
def test_the_energy_and_its_gradient_are_those_of_pytorchs_own_loss_in_inference(build, together):
    model, (inputs, classes) = build()
    twin = copy.deepcopy(model).double().eval()
    centre = nn.utils.parameters_to_vector(twin.parameters()).detach()
    x, direction = torch.randn(8, len(centre)) / 20, torch.randn_like(centre) * 1e-6

    def loss(offset):
        nn.utils.vector_to_parameters(centre + offset, twin.parameters())
        logits = twin(inputs.double() if inputs.is_floating_point() else inputs)
        return functional.cross_entropy(logits.flatten(0, -2), classes.flatten()).item()

    with borrowed(model, None, 0) as adapter:
        rng = np.random.default_rng(0)
        network = NetworkLoss(
            adapter, NetworkData(inputs, classes), "cross_entropy", "data", 32, rng
        )
        adapter.prepare(adapter._loss, network._batches.first_pass, together)
        energy, gradient = network.gradient(x, 1.0, None)
    assert network.loss == pytest.approx(loss(0), rel=1e-5)
    assert energy[5].item() == pytest.approx(loss(x[5]) - loss(0), abs=1e-5)
    slope = (loss(x[5] + direction) - loss(x[5] - direction)) / 2
    assert (gradient[5].double() @ direction).item() == pytest.approx(slope, rel=1e-3)


@pytest.mark.parametrize("together", [True, False])
def test_the_batch_friction_is_half_the_covariance_of_the_kicks(together):
    model, inputs, targets = nn.Linear(5, 1, bias=False), torch.randn(60, 5), torch.randn(60, 1)
    residuals = (model(inputs) - targets).detach().numpy()
    with borrowed(model, None, 0) as adapter:
        data = NetworkData(inputs, targets)
        network = NetworkLoss(adapter, data, "squared_error", "data", 10, np.random.default_rng(0))
        assert adapter.is_vectorized
        adapter.is_vectorized = together
        assert_friction_balances_noise(network, inputs.numpy(), residuals, batches=300)


@pytest.mark.parametrize("build", [convolutional, transformer])
def test_the_model_is_left_exactly_as_it_was(build):
    model, data = build()
    next(model.children()).eval()
    list(model.parameters())[-1].requires_grad_(False)
    before = state_of(model)
    loader = DataLoader(TensorDataset(*data), 16, shuffle=True)
    assert lb.measure_llc(model, loader, "cross_entropy", labels="model", **QUICK).llc > 0
    assert state_of(model) == before


def test_an_interrupt_leaves_the_model_as_it_was_too():
    model, data = convolutional()
    before, calls = state_of(model), iter(range(30))

    def loss(logits, classes):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return functional.cross_entropy(logits, classes, reduction="none")

    with pytest.raises(KeyboardInterrupt):
        lb.measure_llc(model, data, loss)
    assert state_of(model) == before


def test_every_form_of_the_data_gives_the_same_result():
    model, (inputs, classes) = perceptron()
    rows = TensorDataset(inputs, classes)
    forms = [
        (inputs.double().numpy(), classes.tolist()),
        rows,
        DataLoader(rows, 50, shuffle=True, drop_last=True),
    ]
    with torch.no_grad():
        results = {lb.measure_llc(model, form, "cross_entropy", **QUICK).llc for form in forms}
    assert len(results) == 1


@pytest.mark.parametrize("how", ["only", "frozen"])
def test_with_only_the_last_layer_a_regressor_is_gaussian(how):
    model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2, bias=False)).bfloat16()
    inputs = torch.randn(50, 3)
    hidden = copy.deepcopy(model).float()[:2](inputs).detach().double()
    curvatures = 500 * torch.linalg.eigvalsh(hidden.T @ hidden / 50)
    expected = (curvatures / (curvatures + 5)).sum().item()
    model[0].requires_grad_(how == "only")
    options = {"nbeta": 500, "localization": 5, "only": "2.*" if how == "only" else None}
    result = lb.measure_llc(model, (inputs, None), "squared_error", labels="model", **options)
    assert result.converged
    assert result.llc == pytest.approx(expected, abs=3 * result.llc_se)
    assert model[2].weight.dtype == torch.bfloat16


class Augmented(Dataset):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        return torch.randn(4), index % 3


class AlwaysDropping(nn.Linear):
    def forward(self, inputs):
        return super().forward(functional.dropout(inputs))


ROWS = TensorDataset(torch.ones(40, 4).cumsum(0), torch.arange(40) % 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": DataLoader(TensorDataset(torch.ones(0, 4), torch.ones(0)))}, "data: .*no rows"),
        ({"data": DataLoader(Augmented(), 4)}, "data: .*change from pass to pass"),
        (
            {"data": DataLoader(ROWS, 4, sampler=WeightedRandomSampler([1] * 40, 40))},
            "data: .*change from pass to pass",
        ),
        ({"data": DataLoader(TensorDataset(torch.ones(5, 4)))}, "data: each batch must be a pair"),
        ({"data": (torch.ones(40, 5), ROWS.tensors[1])}, r"model: .*\(40, 5\)"),
        ({"only": "haed.*"}, "only: 'haed.*' matches no weight.*weight, bias"),
        ({"loss": nn.CrossEntropyLoss()}, "loss: .*one loss a row"),
        ({"model": AlwaysDropping(4, 3)}, "model: .*changes from pass to pass"),
        ({"model": nn.Linear(4, 3).requires_grad_(False)}, "model: no weight can move"),
        ({"weights": [1.0]}, "weights: a PyTorch module has its own"),
    ],
)
def test_bad_input_gets_one_clear_error(changes, message):
    arguments = {"model": nn.Linear(4, 3), "data": ROWS, "loss": "cross_entropy"}
    with pytest.raises(lb.InputError, match=message):
        lb.measure_llc(**arguments | changes)
