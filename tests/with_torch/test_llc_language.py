"""`measure_llc` on Hugging Face's models, with the dicts that its tokenizers and collators give.

Each expected loss is the model's own, on one unpadded text at a time.
"""

from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

import learnbounds as lb
from language_models import (
    N_PREDICTIONS,
    ROWS,
    TEXTS,
    TOKENS,
    Smoothed,
    bert,
    causal_loader,
    gpt2,
    llama,
    of_classes,
    padded,
    tokenizer,
    translator,
)
from learnbounds.measure.data import read_data
from learnbounds.measure.guard import check_model
from learnbounds.measure.localization import localization_from_outputs
from learnbounds.measure.network import NetworkLoss
from learnbounds.measure.torch_model import borrowed
from learnbounds.samplers.kinetic.deadline import NEVER

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def causal_loss(model):
    losses = [model(tokens, labels=tokens).loss * (tokens.shape[1] - 1) for tokens in TOKENS]
    return sum(losses) / N_PREDICTIONS


@contextmanager
def network_of(model, data, loss=None, labels="data", only=None, batch_size=None):
    with ExitStack() as files, borrowed(model, only, 0) as adapter:
        rows = read_data(data, model, files, NEVER)
        network = NetworkLoss(adapter, rows, loss, labels, batch_size, np.random.default_rng(0))
        check_model(network, 100)
        yield network


def loss_of(*arguments, **options):
    with network_of(*arguments, **options) as network:
        return network.loss


CAUSAL_FORMS = {
    "a loader with a collator": causal_loader,
    "a list of batches": lambda: list(causal_loader()),
    "an iterator": lambda: iter(causal_loader()),
    "a list of rows": lambda: ROWS,
    "rows with no mask, and their text": lambda: [
        {"input_ids": row["input_ids"], "text": "a b"} for row in ROWS
    ],
    "a Dataset": lambda: torch.utils.data.Subset(ROWS, range(len(ROWS))),
    "a tokenizer's lists": lambda: tokenizer()(TEXTS),
    "a tokenizer's tensors": padded,
    "padding to the most": lambda: padded(padding="max_length", max_length=16),
    "labels that copy the padding": lambda: dict(padded(), labels=padded().input_ids),
}


@pytest.mark.parametrize("form", CAUSAL_FORMS)
def test_every_form_of_a_causal_models_data_gives_its_own_loss(form):
    model = gpt2()
    with network_of(model, CAUSAL_FORMS[form]()) as network:
        found = (network.loss, network.n_rows, network.n_predictions)
    assert found == (pytest.approx(causal_loss(model).item(), rel=1e-5), 22, N_PREDICTIONS)


@pytest.mark.parametrize("loss", [None, "cross_entropy"])
@pytest.mark.parametrize("side", ["left", "right"])
def test_the_energy_and_its_gradient_are_those_of_the_unpadded_texts(side, loss):
    # Rotary positions do not change with padding on the left.
    model = llama()
    only = "model.layers.0.self_attn.q_proj.weight"
    with network_of(model, causal_loader(padding_side=side), loss, only=only, batch_size=5) as net:
        x = torch.randn(net.chains, net.dim) / 5
        energy, gradient = net.gradient(x, 1.0, None)
    before = causal_loss(model).item()
    weight = model.get_parameter(only)
    weight.data += x[1].view_as(weight)
    after = causal_loss(model)
    assert energy[1].item() == pytest.approx(after.item() - before, abs=1e-5)
    torch.testing.assert_close(gradient[1], torch.autograd.grad(after, weight)[0].flatten())


def test_the_default_localization_does_not_depend_on_the_padding():
    model = gpt2()
    found = []
    for data in (ROWS, padded(padding="max_length", max_length=16)):
        with network_of(model, data) as network:
            found.append(localization_from_outputs(network))
    assert found[0] == pytest.approx(found[1], rel=1e-4)


def masked_loader():
    collator = hf.DataCollatorForLanguageModeling(tokenizer(), mlm_probability=0.4)
    return DataLoader(ROWS, 4, collate_fn=collator)


def test_a_masked_models_tokens_are_hidden_once_and_the_same_in_every_call():
    model = bert(hf.BertForMaskedLM)
    found = loss_of(model, masked_loader())
    torch.manual_seed(0)
    batches = list(masked_loader())
    counts = [(batch["labels"] != -100).sum().item() for batch in batches]
    expected = np.average([model(**batch).loss.item() for batch in batches], weights=counts)
    assert found == pytest.approx(expected, rel=1e-5)
    assert loss_of(model, masked_loader()) == found


@pytest.mark.parametrize(
    ("build", "label"),
    [
        (lambda: bert(hf.BertForSequenceClassification, num_labels=3), lambda t: t[0, 0] % 3),
        (lambda: gpt2(hf.GPT2ForSequenceClassification), lambda t: t[0, 0] % 2),
        (lambda: bert(hf.BertForSequenceClassification, num_labels=1), lambda t: t[0, 0] / 3),
        (lambda: bert(hf.BertForSequenceClassification), lambda t: t[0, :2] % 2 / 1),
    ],
    ids=["classes", "causal", "regression", "several labels"],
)
def test_a_classifier_has_its_own_loss_and_can_take_its_own_labels(build, label):
    model = build()
    rows = [
        row | {"label": label(tokens).tolist()} for row, tokens in zip(ROWS, TOKENS, strict=True)
    ]
    loader = DataLoader(rows, 4, collate_fn=hf.DataCollatorWithPadding(tokenizer()))
    found = [loss_of(model, loader), loss_of(model, rows)]
    with network_of(model, loader, labels="model") as network:
        _, gradient = network.gradient(torch.zeros(network.chains, network.dim), 1.0, None)
    # The model notes the kind of problem in its config when it first sees labels.
    assert model.config.problem_type is None
    expected = np.mean([model(tokens, labels=label(tokens)[None]).loss.item() for tokens in TOKENS])
    assert found == pytest.approx([expected] * 2, rel=1e-5)
    assert gradient.abs().max() < 1e-5


def test_a_tagger_is_not_scored_on_padding_that_has_a_label():
    model = bert(hf.BertForTokenClassification, num_labels=3)
    found = loss_of(model, dict(padded(), labels=padded().input_ids % 3))
    losses = [model(tokens, labels=tokens % 3).loss.item() for tokens in TOKENS]
    expected = np.average(losses, weights=[tokens.shape[1] for tokens in TOKENS])
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_translators_labels_are_not_masked_by_its_input_even_if_they_are_as_long():
    model = translator()
    data = dict(padded(), labels=torch.randint(13, padded().input_ids.shape))
    assert loss_of(model, data) == pytest.approx(model(**data).loss.item(), rel=1e-5)


def test_a_translators_texts_may_each_have_any_length():
    model = translator()
    rows = [
        row | {"labels": other["input_ids"]} for row, other in zip(ROWS, ROWS[::-1], strict=True)
    ]
    pairs = list(zip(TOKENS, TOKENS[::-1], strict=True))
    losses = [model(tokens, labels=labels).loss.item() for tokens, labels in pairs]
    expected = np.average(losses, weights=[labels.shape[1] for _, labels in pairs])
    assert loss_of(model, rows) == pytest.approx(expected, rel=1e-5)


def test_a_model_that_answers_questions_is_called_row_by_row():
    model = bert(hf.BertForQuestionAnswering)
    answers = {"start_positions": torch.zeros(22).long(), "end_positions": torch.ones(22).long()}
    data = dict(padded(), **answers)
    assert loss_of(model, data) == pytest.approx(model(**data).loss.item(), rel=1e-5)


def test_a_loss_of_the_models_own_is_followed_away_from_the_trained_weights():
    model = Smoothed()
    with network_of(model, causal_loader()) as network:
        x = torch.randn(network.chains, network.dim)
        found = network.loss + network.rises(x, None)[0]
    model.table.weight.data = x[0].view(13, 13)
    labels = padded().input_ids.where(padded().attention_mask == 1, -100)
    assert found == pytest.approx(model(**padded(), labels=labels)["loss"].item(), rel=1e-5)


def of_probabilities(outputs, probabilities):
    return -(probabilities * outputs.logits.log_softmax(-1)).sum((1, 2)) * 22 / N_PREDICTIONS


@pytest.mark.parametrize("loss", [None, "cross_entropy", of_classes, of_probabilities])
@pytest.mark.parametrize("form", ["a loader with a collator", "a tokenizer's tensors"])
def test_with_its_own_labels_the_rise_is_the_divergence_from_the_trained_model(form, loss):
    if loss is of_classes and form == "a tokenizer's tensors":
        form = "labels that copy the padding"
    model = gpt2()
    only = "transformer.h.0.attn.c_attn.weight"
    with network_of(model, CAUSAL_FORMS[form](), loss, "model", only, batch_size=6) as network:
        x = torch.randn(network.chains, network.dim) / 5
        every_row = np.tile(np.arange(22), (network.chains, 1))
        found = [network.rises(x, None)[1], network.rises(x, every_row)[1]]
    # A loss that takes probabilities scores the last token's prediction too.
    scored = slice(None) if loss is of_probabilities else slice(-1)

    def predictions():
        return torch.cat([model(tokens).logits[0, scored].log_softmax(-1) for tokens in TOKENS])

    trained = predictions()
    weight = model.get_parameter(only)
    weight.data += x[1].view_as(weight)
    divergence = (trained.exp() * (trained - predictions())).sum().item() / N_PREDICTIONS
    assert found == pytest.approx([divergence] * 2, rel=1e-3)


def test_own_labels_that_would_fill_the_memory_are_not_kept():
    model = nn.Sequential(nn.Embedding(5, 2), nn.Linear(2, 10_000))
    tokens = torch.randint(5, (400, 10))
    with network_of(model, (tokens, tokens), "cross_entropy", "model", "0.*", 8) as network:
        kept = network._batches._objective.targets
        assert kept.truth.nbytes == tokens.nbytes
        _, gradient = network.gradient(torch.zeros(network.chains, 10), 1.0, network.draw_rows(16))
    assert gradient.abs().max() < 1e-5


def test_a_whole_measurement_on_a_loader_agrees_with_the_normal_approximation():
    model = gpt2()
    options = {"only": "transformer.ln_f.bias", "nbeta": 100, "localization": 30, "precision": 0.1}
    result = lb.measure_llc(model, causal_loader(), labels="model", **options)
    # With its own labels, the density of a last bias is nearly normal, with the Fisher information.
    probabilities = torch.cat([model(tokens).logits[0, :-1].softmax(-1) for tokens in TOKENS])
    covariance = probabilities.mean(0).diag() - probabilities.T @ probabilities / N_PREDICTIONS
    head = model.lm_head.weight
    curvatures = 100 * torch.linalg.eigvalsh(head.T @ covariance @ head)
    assert result.converged
    assert result.llc == pytest.approx(
        (curvatures / (curvatures + 30)).sum().item() / 2, abs=3 * result.llc_se
    )
    assert (result.n_rows, result.n_predictions) == (22, N_PREDICTIONS)


def mean_over_positions(outputs, labels):
    return functional.cross_entropy(outputs.logits.mT, labels, reduction="none").mean(1)


def class_weighted(outputs, labels):
    weights = torch.arange(13.0)
    return functional.cross_entropy(outputs.logits.mT, labels, weights, reduction="none").sum(1)


class Balancing(Smoothed):
    def loss(self, logits, labels):
        return super().loss(logits, labels) + logits.mean(0).square().mean()


@pytest.mark.parametrize(
    ("build", "data", "options", "message"),
    [
        (lambda: bert(hf.BertForMaskedLM), padded, {}, "data: it has no 'labels'"),
        (lambda: bert(hf.BertModel), causal_loader, {}, "loss: the model returns no loss"),
        (gpt2, causal_loader, {"loss": mean_over_positions}, "changes with the padding"),
        (gpt2, causal_loader, {"loss": class_weighted, "labels": "model"}, "labels: this loss"),
        (Balancing, causal_loader, {}, "loss: the model's own .* split into rows"),
        (gpt2, lambda: dict(padded(), labels=padded().input_ids * 0 - 100), {}, "none counts"),
        (gpt2, lambda: dict(padded(), labels=padded().input_ids + 9), {}, "out of bounds"),
        (lambda: bert(hf.BertForTokenClassification), padded, {}, "data: it has no 'labels'"),
        (
            gpt2,
            lambda: [row | {"image": [0.0] * (index % 3 + 1)} for index, row in enumerate(ROWS)],
            {},
            "data: 'image' differs in length",
        ),
        (gpt2, lambda: [{"text": text} for text in TEXTS], {}, "only text"),
        (gpt2, lambda: DataLoader([ROWS[0]] * 8, 4), {}, "'input_ids' in a batch is no tensor"),
    ],
)
def test_bad_input_gets_one_clear_error(build, data, options, message):
    with pytest.raises(lb.InputError, match=message):
        lb.measure_llc(build(), data(), **options)
