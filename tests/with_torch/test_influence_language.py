"""Influence and susceptibility by token, on Hugging Face's models.

Each expected loss is computed from the model's logits on one unpadded text at a time.
"""

import copy
from contextlib import contextmanager

import numpy as np
import pytest
import torch
import transformers as hf
from torch import nn
from torch.nn import functional

import learnbounds as lb
from language_models import (
    PAD,
    ROWS,
    TOKENS,
    Smoothed,
    bert,
    causal_loader,
    gpt2,
    llama,
    of_classes,
    padded,
    translator,
)
from learnbounds.measure.chain_setup import ChainSetup
from learnbounds.measure.row_arguments import read_like
from learnbounds.measure.scored_rows import ScoredRows

pytestmark = pytest.mark.torch
LONGER = {"input_ids": [3 + index % 7 for index in range(14)]}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    torch.set_num_threads(1)


@contextmanager
def scoring(model, data, queries, per_token, loss=None, labels="data", batch_size=3):
    """Yield the queries' losses at other weights, their entries, and a model with those weights."""
    moved = copy.deepcopy(model)
    setup = ChainSetup(model, loss, None, 100, labels, batch_size, 0, None)
    with setup.running("test", progress=False):
        train = setup.read(data)
        rows = read_like(setup, queries, train, "queries")
        with setup.network(train, None) as network:
            scored = ScoredRows(network, rows, "queries", per_token)
            x = torch.randn(network.chains, network.dim) / 10
            losses = scored.losses(x)[scored.counted_values, 1].numpy()
    weights = nn.utils.parameters_to_vector(moved.parameters())
    nn.utils.vector_to_parameters(weights + x[1], moved.parameters())
    yield losses, scored.entries, moved


def token_losses(model, tokens):
    logits = model(tokens).logits[0, :-1]
    return functional.cross_entropy(logits, tokens[0, 1:], reduction="none").detach().numpy()


@pytest.mark.parametrize("rows", [ROWS[:7], [ROWS[3]], [LONGER, ROWS[0]]], ids=len)
@pytest.mark.parametrize("per_token", [True, False])
def test_queries_of_any_lengths_have_their_own_losses(rows, per_token):
    with scoring(gpt2(), causal_loader(), rows, per_token) as (losses, entries, moved):
        expected = [token_losses(moved, torch.tensor([row["input_ids"]])) for row in rows]
    if not per_token:
        np.testing.assert_allclose(losses, [text.mean() for text in expected], rtol=1e-4)
        return
    np.testing.assert_allclose(losses, np.concatenate(expected), rtol=1e-4)
    assert entries.first_position == 1
    for row, counted, tokens in zip(rows, entries.counted, entries.tokens, strict=True):
        assert tokens[counted].tolist() == row["input_ids"][1:]
        assert np.isnan(tokens[~counted]).all()


def test_a_text_with_nothing_to_predict_does_not_count():
    with scoring(gpt2(), ROWS, [{"input_ids": [3]}, ROWS[0]], False) as (losses, entries, moved):
        assert losses == pytest.approx([token_losses(moved, TOKENS[0]).mean()], rel=1e-4)
    assert entries.counted.tolist() == [False, True]


def test_padding_on_the_left_does_not_count():
    queries = padded(padding_side="left")
    with scoring(llama(), ROWS, queries, per_token=True) as (losses, entries, moved):
        expected = np.concatenate([token_losses(moved, tokens) for tokens in TOKENS])
    np.testing.assert_allclose(losses, expected, rtol=1e-3)
    assert entries.counted[:, -1].all()


def test_only_the_answer_counts_if_the_prompt_is_ignored():
    tokens = torch.tensor([LONGER["input_ids"]])
    queries = {"input_ids": tokens, "labels": tokens.where(torch.arange(14) >= 11, -100)}
    with scoring(gpt2(), ROWS, queries, per_token=False) as (losses, _, moved):
        assert losses == pytest.approx([token_losses(moved, tokens)[-3:].mean()], rel=1e-4)


def test_one_query_in_a_pair_is_shifted_as_the_data_are():
    """It repeats one token, so by itself it would not show whether its targets are shifted."""
    tokens = torch.randint(3, 13, (20, 6))
    query = torch.full((1, 4), 5)
    with scoring(gpt2(), (tokens, tokens), (query, query), True, "cross_entropy") as found:
        losses, _, moved = found
    np.testing.assert_allclose(losses, token_losses(moved, query), rtol=1e-4)


@pytest.mark.parametrize("form", ["with labels", "without"])
def test_with_its_own_labels_a_token_is_scored_against_the_trained_prediction(form):
    model = gpt2()
    queries = dict(padded(), labels=padded().input_ids) if form == "with labels" else ROWS
    with scoring(model, ROWS, queries, True, labels="model") as (losses, entries, moved):
        expected = [
            functional.cross_entropy(
                moved(tokens).logits[0, :-1],
                model(tokens).logits[0, :-1].softmax(-1),
                reduction="none",
            )
            for tokens in TOKENS
        ]
    np.testing.assert_allclose(losses, torch.cat(expected).detach(), rtol=1e-4)
    assert (
        entries.tokens[entries.counted].tolist() == torch.cat([t[0, 1:] for t in TOKENS]).tolist()
    )


def test_a_masked_model_is_scored_on_its_hidden_tokens():
    labels = padded().input_ids.where(padded().input_ids % 3 == 0, -100)
    data = dict(padded(), labels=labels)
    with scoring(bert(hf.BertForMaskedLM), data, data, True) as (losses, entries, moved):
        expected = functional.cross_entropy(moved(**padded()).logits.mT, labels, reduction="none")
    assert entries.first_position == 0
    np.testing.assert_array_equal(entries.counted, labels != -100)
    np.testing.assert_allclose(losses, expected[labels != -100].detach(), rtol=1e-3)


def test_a_translators_tokens_are_those_of_its_labels():
    rows = [
        row | {"labels": other["input_ids"]} for row, other in zip(ROWS, ROWS[::-1], strict=True)
    ]
    with scoring(translator(), rows, rows[:4], per_token=True) as (losses, entries, moved):
        expected = [
            moved(tokens, labels=labels).loss.item()
            for tokens, labels in zip(TOKENS[:4], TOKENS[::-1], strict=False)
        ]
    by_row = np.split(losses, np.cumsum(entries.counted.sum(1))[:-1])
    assert [part.mean() for part in by_row] == pytest.approx(expected, rel=1e-4)


def test_classes_on_the_second_axis_stay_there_for_a_query():
    model = nn.Conv1d(2, 4, 1)
    x, y = torch.randn(30, 2, 4), torch.randint(4, (30, 4))
    with scoring(model, (x, y), (x[:1], y[:1]), True, "cross_entropy") as (losses, _, moved):
        expected = functional.cross_entropy(moved(x[:1]), y[:1], reduction="none")
    np.testing.assert_allclose(losses, expected[0].detach(), rtol=1e-4)


def test_a_loss_that_only_the_model_knows_is_its_mean_over_a_text():
    with pytest.raises(lb.InputError, match="queries: it has no 'labels'"):
        lb.measure_influence(Smoothed(), causal_loader(), queries=ROWS[:3])
    queries = [row | {"labels": row["input_ids"]} for row in ROWS[:3]]
    with scoring(Smoothed(), causal_loader(), queries, None) as (losses, entries, moved):
        expected = [moved(tokens, None, tokens)["loss"].item() for tokens in TOKENS[:3]]
    assert not entries.by_token
    assert losses == pytest.approx(expected, rel=1e-4)


def test_a_loss_of_the_users_own_gets_the_queries_labels():
    data = dict(padded(), labels=padded().input_ids.where(padded().input_ids != PAD, -100))
    queries = {key: value[:2] for key, value in data.items()}
    with scoring(gpt2(), data, queries, False, of_classes) as (losses, _, moved):
        expected = of_classes(moved(**queries), queries["labels"])
    np.testing.assert_allclose(losses, expected.detach(), rtol=1e-4)


@pytest.mark.parametrize(
    ("queries", "message"),
    [
        ({"input_ids": torch.zeros(0, 5).long()}, "queries: it has no rows"),
        (torch.utils.data.Subset(ROWS, []), "queries: it gave no rows"),
        ({"input_ids": []}, "queries: it has no rows"),
        ({"input_ids": torch.tensor([3, 4, 5])}, "queries: its rows are shaped"),
        ({"input_ids": [3, 4, 5]}, "queries: "),
        ("a b c", "queries: give"),
        ((TOKENS[0], TOKENS[0]), "queries: its rows are shaped"),
        ({"input_ids": torch.tensor([[3, 99]])}, "queries: the model or its loss fails on them"),
        ({"input_ids": torch.tensor([[3]])}, "queries: none of its targets counts"),
    ],
)
def test_bad_queries_get_one_error(queries, message):
    with pytest.raises(lb.InputError, match=message):
        lb.measure_influence(gpt2(), ROWS, queries=queries)


def test_a_shuffled_loaders_rows_are_numbered_as_in_its_dataset():
    with scoring(gpt2(), ROWS, causal_loader(), per_token=False) as (losses, _, moved):
        expected = [token_losses(moved, tokens).mean() for tokens in TOKENS]
    np.testing.assert_allclose(losses, expected, rtol=1e-4)


class Reshuffled:
    def __iter__(self):
        return iter(causal_loader())


@pytest.mark.parametrize("name", ["data", "queries", "rows"])
def test_rows_whose_order_cannot_be_known_are_refused(name):
    arguments = {"data": ROWS, "queries": ROWS, name: Reshuffled()}
    with pytest.raises(lb.InputError, match=f"{name}: its rows come in another order"):
        lb.measure_influence(gpt2(), **arguments)


@pytest.mark.parametrize("loss", ["squared_error", lambda a, b: (a - b).square().sum(1) / 2])
def test_a_regression_with_its_own_labels_scores_the_change_in_its_outputs(loss):
    model, x = nn.Linear(3, 2), torch.randn(20, 3)
    with scoring(model, (x, None), (x[:1], None), False, loss, "model") as (losses, _, moved):
        assert losses == pytest.approx(
            [(moved(x[0]) - model(x[0])).square().sum().item() / 2], rel=1e-3
        )


def test_tokens_influences_average_to_those_of_their_texts():
    model = gpt2()
    before = copy.deepcopy(model.state_dict())
    # The precision is met at once, so both calls take the same draws.
    options = {"only": "transformer.ln_f.bias", "localization": 30, "precision": 0.4}
    options |= {"queries": ROWS[:2], "rows": ROWS[:3]}
    by_token = lb.measure_influence(model, ROWS, per_token=True, **options)
    by_row = lb.measure_influence(model, ROWS, **options)
    assert by_token.influence.dims == ("query", "query_position", "row", "position")
    assert by_token.steps == by_row.steps
    means = by_token.influence.mean(["query_position", "position"])
    np.testing.assert_allclose(means, by_row.influence, rtol=1e-3, atol=1e-6)
    assert by_token.token.sel(row=2, position=1) == ROWS[2]["input_ids"][1]
    assert (by_token.influence.isnull() == (by_token.query_token + by_token.token).isnull()).all()
    torch.testing.assert_close(model.state_dict(), before)


def test_each_head_has_a_susceptibility_to_each_token():
    model = gpt2()
    heads = lb.attention_heads(model)
    options = {"localization": 1000, "precision": 0.4, "labels": "model"}
    result = lb.measure_susceptibility(model, ROWS[:8], probes=ROWS[:2], parts=heads, **options)
    assert result.converged
    assert result.susceptibility.dims == ("part", "row", "position")
    assert result.part.to_numpy().tolist() == list(heads)
    assert (result.susceptibility.isnull() == result.token.isnull()).all()
