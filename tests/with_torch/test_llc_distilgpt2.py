"""One head of a published language model, which is downloaded by name."""

import time

import pytest
import torch
import transformers as hf
from torch.utils.data import DataLoader

import learnbounds as lb

pytestmark = pytest.mark.torch
NAME = "distilbert/distilgpt2"
SECONDS = 90
TEXTS = [
    "The river froze in January.",
    "She sold the old piano.",
    "Bread needs time to rise.",
    "Nobody came.",
]


def test_one_head_is_measured_under_a_time_budget():
    model = hf.AutoModelForCausalLM.from_pretrained(NAME)
    tokenizer = hf.AutoTokenizer.from_pretrained(NAME, pad_token="<|endoftext|>")
    collator = hf.DataCollatorForLanguageModeling(tokenizer, mlm=False)
    loader = DataLoader([tokenizer(text) for text in TEXTS], 2, collate_fn=collator)
    head = lb.attention_heads(model)["l5h3"]
    before = {name: model.get_parameter(name).detach().clone() for name in head}

    start = time.monotonic()
    result = lb.measure_llc(
        model, loader, only=head, labels="model", nbeta=30, localization=1000, seconds=SECONDS
    )
    # The margin is wide, since this checks only that the budget is what ended the call.
    assert time.monotonic() - start < 2 * SECONDS
    assert result.converged or result.outcome.name.startswith("OUT_OF_TIME")

    with torch.no_grad():
        tokens = [tokenizer(text, return_tensors="pt").input_ids for text in TEXTS]
        logs = torch.cat([model(row).logits[0, :-1].log_softmax(-1) for row in tokens])
    assert result.loss == pytest.approx(-(logs.exp() * logs).sum(1).mean().item(), rel=1e-4)
    assert result.n_predictions == len(logs)
    # Its queries, keys and values with their biases, and its rows of the output.
    assert result.trace.n_weights == 3 * 64 * (768 + 1) + 64 * 768
    assert 0 < result.llc_se < result.llc < result.trace.n_weights / 2
    assert all(model.get_parameter(name).equal(weight) for name, weight in before.items())
