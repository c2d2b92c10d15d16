"""`measure_llc` reads a PyTorch user's targets and loaders as the user's own code does."""

import itertools
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset, default_collate

import learnbounds as lb
from learnbounds.measure.data import NetworkData, read_data
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import borrowed
from learnbounds.samplers.kinetic.deadline import NEVER

pytestmark = pytest.mark.torch
# As many positions as tokens, so that the shapes never tell where the classes are.
TOKENS = (torch.arange(30)[:, None] + torch.arange(6)) % 6


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def loss_at_centre(model, data, labels="data"):
    with borrowed(model, None, 0) as adapter:
        return NetworkLoss(
            adapter, NetworkData(*data), "cross_entropy", labels, None, np.random.default_rng(0)
        ).loss


def mean_loss(logits, classes):
    return functional.cross_entropy(logits.transpose(1, 2), classes)


class Decoder(nn.Module):
    """Each position sees itself and those before it."""

    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(6, 8), nn.Linear(8, 6)

    def context(self, vectors):
        return vectors.cumsum(1) / 10

    def forward(self, tokens):
        vectors = self.embedding(tokens)
        return self.head(vectors + self.context(vectors))


class CausalModel(Decoder):
    """Takes labels as Hugging Face's do."""

    def own_loss(self, logits, labels):
        return mean_loss(logits[:, :-1], labels[:, 1:])

    def forward(self, tokens, labels=None):
        logits = super().forward(tokens)
        loss = None if labels is None else self.own_loss(logits, labels)
        return SimpleNamespace(logits=logits, loss=loss)


class CausalTagger(CausalModel):
    def own_loss(self, logits, labels):
        return mean_loss(logits, labels)


class Encoder(Decoder):
    def context(self, vectors):
        return vectors.mean(1, keepdim=True)


def without_prompt(labels):
    return labels.where(torch.arange(6) >= 3, -100)


@pytest.mark.parametrize("build", [CausalModel, CausalTagger])
@pytest.mark.parametrize("labels", [TOKENS, without_prompt(TOKENS), (TOKENS + 3) % 6])
def test_labels_count_as_in_the_models_own_loss(build, labels):
    model = build()
    expected = model(TOKENS, labels).loss.item()
    assert loss_at_centre(model, (TOKENS, labels)) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("tokens", "targets"),
    [
        (TOKENS[:, :-1], TOKENS[:, 1:]),
        (TOKENS, without_prompt(functional.pad(TOKENS[:, 1:], (0, 1), value=-100))),
        (TOKENS, (TOKENS + 3).remainder(6).where(torch.arange(6) == 5, -100)),
    ],
)
def test_targets_that_are_shifted_already_stay(tokens, targets):
    model = CausalModel()
    expected = mean_loss(model(tokens).logits, targets).item()
    assert loss_at_centre(model, (tokens, targets)) == pytest.approx(expected, rel=1e-5)


def test_a_decoder_that_takes_no_labels_is_read_by_what_it_has_learned_or_refused():
    model = Decoder()
    with pytest.raises(lb.InputError, match=r"give \(tokens\[:, :-1\], tokens\[:, 1:\]\)"):
        loss_at_centre(model, (TOKENS, TOKENS))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(20):
        optimizer.zero_grad()
        mean_loss(model(TOKENS)[:, :-1], TOKENS[:, 1:]).backward()
        optimizer.step()
    expected = mean_loss(model(TOKENS)[:, :-1], TOKENS[:, 1:]).item()
    assert loss_at_centre(model, (TOKENS, TOKENS)) == pytest.approx(expected, rel=1e-4)


def test_an_encoder_that_restores_its_tokens_is_not_shifted():
    model = Encoder()
    expected = mean_loss(model(TOKENS), TOKENS).item()
    assert loss_at_centre(model, (TOKENS, TOKENS)) == pytest.approx(expected, rel=1e-5)


class Transposed(nn.Linear):
    def forward(self, x):
        return super().forward(x.movedim(1, -1)).movedim(-1, 1).contiguous().log_softmax(1)


@pytest.mark.parametrize("form", ["classes", "column", "one-hot", "none"])
@pytest.mark.parametrize("sides", [(3,), (5,), (3, 3), (5, 3), (4, 5)])
@pytest.mark.parametrize("linear", [False, True])
def test_classes_on_the_second_axis_count_as_in_pytorch(linear, sides, form):
    convolution = nn.Conv1d if len(sides) == 1 else nn.Conv2d
    model, x = Transposed(4, 3) if linear else convolution(4, 3, 1), torch.randn(9, 4, *sides)
    classes = torch.randint(3, (9, *sides))
    targets = {
        "classes": classes,
        "column": classes[:, None],
        "one-hot": functional.one_hot(classes, 3).movedim(-1, 1),
        "none": None,
    }[form]
    expected = functional.cross_entropy(
        model(x), model(x).softmax(1) if form == "none" else classes
    )
    found = loss_at_centre(model, (x, targets), "model" if form == "none" else "data")
    assert found == pytest.approx(expected.item(), rel=1e-5)


def test_images_whose_class_axis_nothing_shows_are_refused():
    model = nn.Sequential(nn.PReLU())
    with pytest.raises(lb.InputError, match="nothing shows whether the classes are first or last"):
        loss_at_centre(model, (torch.randn(9, 3, 4, 5), None), "model")


def as_pair(loader):
    with ExitStack() as files:
        data = read_data(loader, None, files, NEVER)
    return data.inputs, data.targets


ROWS = TensorDataset(torch.arange(10.0)[:, None], torch.arange(10))


class Doubling(DataLoader):
    def __iter__(self):
        return ((2 * x, y) for x, y in super().__iter__())


class Endless(Doubling):
    def __iter__(self):
        for _ in itertools.count():
            yield from super().__iter__()


class Repeating(DataLoader):
    """Keeps one iterator for all epochs, as loaders do that spare their workers a restart."""

    def __init__(self, rows, batch_size):
        super().__init__(rows, batch_size)
        vars(self)["batch_sampler"] = SimpleNamespace(sampler=self.batch_sampler)
        self.batches = itertools.cycle(DataLoader(rows, batch_size))

    def __len__(self):
        return len(self.batch_sampler.sampler)

    def __iter__(self):
        return ((2 * x, y) for x, y in itertools.islice(self.batches, len(self)))


class Refilling:
    """No DataLoader, and it yields the same tensor each time."""

    def __iter__(self):
        inputs = torch.empty(5, 1)
        for x, y in DataLoader(ROWS, 5):
            yield inputs.copy_(2 * x), y


def collate_doubled(rows):
    return default_collate([(2 * x, y) for x, y in rows])


@pytest.mark.parametrize(
    "loader",
    [
        Doubling(ROWS, 4, shuffle=True, drop_last=True),
        Doubling(ROWS, batch_sampler=[[0, 1, 2], list(range(3, 10))]),
        Endless(ROWS, 4),
        Repeating(ROWS, 4),
        Refilling(),
        DataLoader(ROWS, 4, collate_fn=collate_doubled),
    ],
)
def test_a_loader_gives_the_rows_that_it_yields(loader):
    inputs, targets = as_pair(loader)
    assert inputs.ravel().tolist() == list(range(0, 20, 2))
    assert targets.tolist() == list(range(10))


def test_a_loaders_own_generator_is_left_alone():
    generator = torch.Generator().manual_seed(0)
    before = generator.get_state()
    as_pair(DataLoader(ROWS, 4, shuffle=True, generator=generator))
    assert generator.get_state().equal(before)
