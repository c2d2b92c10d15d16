"""A head that masks choose from GPT-2's fused weights, against one with tensors of its own."""

import copy
import math

import pytest
import torch
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel

import learnbounds as lb

pytestmark = pytest.mark.torch

WIDTH, HEADS, VOCABULARY = 8, 2, 5
SIZE = WIDTH // HEADS
TOKENS = torch.randint(VOCABULARY, (16, 6), generator=torch.Generator().manual_seed(0))
OWN_HEAD = "transformer.h.0.attn.heads.1"


class Head(nn.Module):
    def __init__(self, fused, index):
        super().__init__()
        weight = fused.c_attn.weight.view(WIDTH, 3, HEADS, SIZE)[:, :, index]
        self.weight = nn.Parameter(weight.clone())
        self.bias = nn.Parameter(fused.c_attn.bias.view(3, HEADS, SIZE)[:, index].clone())
        self.output = nn.Parameter(fused.c_proj.weight.view(HEADS, SIZE, WIDTH)[index].clone())

    def forward(self, states):
        query, key, value = (states @ self.weight[:, i] + self.bias[i] for i in range(3))
        scores = query @ key.mT / math.sqrt(SIZE)
        future = torch.full(scores.shape[-2:], -math.inf).triu(1)
        return (scores + future).softmax(-1) @ value @ self.output


class SumOfHeads(nn.Module):
    def __init__(self, fused):
        super().__init__()
        self.heads = nn.ModuleList(Head(fused, index) for index in range(HEADS))
        self.bias = fused.c_proj.bias

    def forward(self, states, *_, **__):
        return sum(head(states) for head in self.heads) + self.bias, None


@pytest.fixture
def fused():
    torch.manual_seed(0)
    sizes = {"n_embd": WIDTH, "n_head": HEADS, "n_layer": 1, "n_inner": 8, "vocab_size": VOCABULARY}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, use_cache=False))
    for weight in model.parameters():
        nn.init.normal_(weight, std=0.7)
    # The heads differ in scale, so that the wrong one would give another coefficient.
    with torch.no_grad():
        model.transformer.h[0].attn.c_proj.weight[:SIZE] *= 0.1
    return model.eval()


@pytest.fixture
def separate(fused):
    model = copy.deepcopy(fused)
    model.transformer.h[0].attn = SumOfHeads(model.transformer.h[0].attn)
    return model.eval()


def test_the_loss_and_gradient_agree_along_the_moving_weights(fused, separate):
    masks = lb.attention_heads(fused)["l0h1"]
    own = list(separate.get_submodule(OWN_HEAD).parameters())
    with torch.no_grad():
        for (name, mask), weight in zip(masks.items(), own, strict=True):
            step = 0.3 * torch.randn_like(weight)
            weight += step
            fused.get_parameter(name)[mask] += step.flatten()
    losses = [model(TOKENS, labels=TOKENS).loss for model in (fused, separate)]
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for (name, mask), weight in zip(masks.items(), own, strict=True):
        torch.testing.assert_close(fused.get_parameter(name).grad[mask], weight.grad.flatten())


def test_the_coefficients_agree(fused, separate):
    def measure(model, only, seed):
        settings = {"nbeta": 100, "localization": 30, "precision": 0.04, "labels": "model"}
        data = (TOKENS[:, :-1], TOKENS[:, 1:])
        return lb.measure_llc(model, data, "cross_entropy", only=only, seed=seed, **settings)

    own = measure(separate, OWN_HEAD, seed=0)
    masked = measure(fused, lb.attention_heads(fused)["l0h1"], seed=1)
    assert own.converged
    assert masked.converged
    assert abs(own.llc - masked.llc) < 3.5 * math.hypot(own.llc_se, masked.llc_se)
