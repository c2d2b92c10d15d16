"""Data that do not fit in memory, never end, or are not one row for each sample."""

import itertools
import shutil
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, IterableDataset, TensorDataset

import learnbounds as lb

pytestmark = pytest.mark.torch
QUICK = {"nbeta": 100, "localization": 30, "precision": 0.1}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@pytest.fixture
def little_memory(monkeypatch):
    monkeypatch.setattr("learnbounds.measure.lazy_rows._MAX_BYTES_IN_MEMORY", 200)


def tagger():
    """Its classes have the second axis, and some do not count."""
    classes = torch.randint(3, (40, 5))
    classes[::3, -2:] = -100
    return nn.Conv1d(2, 3, 1), torch.randn(40, 2, 5), classes


@pytest.mark.parametrize("labels", ["data", "model"])
def test_data_on_disk_give_the_same_result_as_in_memory(request, tmp_path, labels):
    model, inputs, classes = tagger()
    options = {"loss": "cross_entropy", "labels": labels, **QUICK}
    expected = lb.measure_llc(model, (inputs, classes), **options)
    request.getfixturevalue("little_memory")
    np.save(tmp_path / "inputs.npy", inputs.double().numpy())
    mapped = np.load(tmp_path / "inputs.npy", mmap_mode="r")
    for data in (DataLoader(TensorDataset(inputs, classes), 7), (mapped, classes.numpy())):
        result = lb.measure_llc(model, data, **options)
        assert (result.loss, result.llc) == (expected.loss, expected.llc)


class Made(Dataset):
    """Rows of 40 kB, which are made when they are asked for."""

    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return self.rows

    def __getitem__(self, index):
        return torch.full((10_000,), index / self.rows), torch.zeros(1)


class Mean(nn.Linear):
    def forward(self, inputs):
        return super().forward(inputs.mean(1, keepdim=True))


def test_a_large_data_set_is_never_held_whole(little_memory):
    model = Mean(1, 1, bias=False)
    lb.measure_llc(model, Made(8), "squared_error", **QUICK)  # This imports what is needed.
    tracemalloc.start()
    result = lb.measure_llc(model, Made(1500), "squared_error", batch_size=8, **QUICK)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.loss == pytest.approx(model.weight.item() ** 2 / 6, rel=0.01)
    assert peak < 1500 * 40_000 / 2


def test_data_that_would_fill_the_disk_are_refused_at_the_first_batch(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2**32))
    with pytest.raises(lb.InputError, match=r"data: its 37\d\d\.\d GiB .* set TMPDIR"):
        lb.measure_llc(Mean(1, 1), Made(10**8), "squared_error")


def endless_batches():
    while True:
        inputs = torch.randn(5000, 1)
        yield inputs, 2 * inputs


class Endless(IterableDataset):
    def __iter__(self):
        return endless_batches()


@pytest.mark.parametrize("stream", [endless_batches, lambda: DataLoader(Endless(), None)])
def test_an_endless_stream_is_refused_and_its_start_is_measured(monkeypatch, stream):
    monkeypatch.setattr("learnbounds.measure.torch_data._MAX_STREAM_ROWS", 20_000)
    model = nn.Linear(1, 1)
    with pytest.raises(lb.InputError, match=r"not ended after 25,000 rows.*itertools\.islice"):
        lb.measure_llc(model, stream(), "squared_error")
    result = lb.measure_llc(model, itertools.islice(stream(), 2), "squared_error", **QUICK)
    assert result.n_rows == 10_000


def test_a_deadline_ends_the_reading_too():
    result = lb.measure_llc(nn.Linear(1, 1), endless_batches(), "squared_error", seconds=0.05)
    assert result.outcome.name == "OUT_OF_TIME_BEFORE_DRAWS"
    assert np.isnan(result.llc)
    assert "while the data were read" in repr(result)


def assert_is_regression_on(features, result):
    curvatures = 100 * torch.linalg.eigvalsh(features.T @ features / len(features))
    expected = (curvatures / (curvatures + 30)).sum().item() / 2
    assert result.llc == pytest.approx(expected, abs=3 * result.llc_se)


def on_own_labels(model, inputs):
    options = QUICK | {"precision": 0.03}
    return lb.measure_llc(model, (inputs, None), "squared_error", labels="model", **options)


class GraphLayer(nn.Linear):
    def forward(self, features, neighbours):
        return super().forward(neighbours @ features)


class OnOneGraph(nn.Module):
    def __init__(self, network, features, neighbours):
        super().__init__()
        self.network, self.features, self.neighbours = network, features, neighbours

    def forward(self, rows):
        return self.network(self.features, self.neighbours)[rows]


def test_one_graph_for_all_rows_is_refused_with_a_way_that_works():
    network, features, neighbours = GraphLayer(3, 1, False), torch.randn(30, 3), torch.rand(30, 30)
    for graph in (neighbours, torch.randint(30, (2, 100))):
        with pytest.raises(lb.InputError, match="one graph, keep that in the model"):
            on_own_labels(network, (features, graph))
    result = on_own_labels(OnOneGraph(network, features, neighbours / 9), torch.arange(20))
    assert_is_regression_on((neighbours / 9 @ features)[:20], result)


class OfAList(nn.Linear):
    def forward(self, views):
        return super().forward(torch.cat(views + [], 1))  # noqa: RUF005


def test_a_list_as_one_argument_is_refused_with_a_way_that_works():
    views = [torch.randn(30, 2), torch.randn(30, 1)]
    with pytest.raises(lb.InputError, match=r"put it in a tuple: \(\(\[a, b\],\), targets\)"):
        on_own_labels(OfAList(3, 1, False), views)
    assert_is_regression_on(torch.cat(views, 1), on_own_labels(OfAList(3, 1, False), (views,)))


class Polynomial(nn.Linear):
    def forward(self, x):
        return super().forward(torch.cat([x, x**2, x**3], 1))


class Slope(Polynomial):
    def forward(self, x):
        return torch.autograd.grad(super().forward(x).sum(), x, create_graph=True)[0]


class OwnSlope(Slope):
    def forward(self, x):
        return super().forward(x.requires_grad_())


def test_derivatives_by_the_input_are_refused_with_a_way_that_works():
    x = torch.randn(30, 1, requires_grad=True)

    def slope_loss(outputs, targets):
        return torch.autograd.grad(outputs.sum(), x, create_graph=True)[0].square()

    advice = r"in the model's forward, after `x = x.requires_grad_\(\)`"
    with pytest.raises(lb.InputError, match=f"loss: .*{advice}"):
        lb.measure_llc(Polynomial(3, 1), (x, x), slope_loss)
    with pytest.raises(lb.InputError, match=f"model: .*{advice}"):
        on_own_labels(Slope(3, 1), x)
    slopes = torch.cat([x**0, 2 * x, 3 * x**2], 1).detach()
    assert_is_regression_on(slopes, on_own_labels(OwnSlope(3, 1), x))
