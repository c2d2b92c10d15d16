"""`attention_heads`, against what the models compute when the masked entries change."""

import copy
from dataclasses import dataclass
from functools import partial

import pytest
import torch
import transformers
from torch import nn
from torch.nn.utils import parametrizations, prune

import learnbounds as lb

pytestmark = pytest.mark.torch

WIDTH, HEADS, LAYERS, VOCABULARY = 24, 4, 2, 11
_generator = torch.Generator().manual_seed(0)
TOKENS = torch.randint(2, VOCABULARY, (3, 5), generator=_generator)
STATES, MEMORY = torch.randn(2, 3, 5, WIDTH, dtype=torch.float64, generator=_generator)


def hugging_face(name, **options):
    kind = getattr(transformers, name)
    sizes = {"hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
    tokens = {"vocab_size": VOCABULARY, "bos_token_id": 0, "eos_token_id": 0}
    return kind(kind.config_class(**sizes, **tokens, intermediate_size=16, **options))


def randomized(model):
    """No bias is 0 and no weight is small, so each entry shows in the outputs."""
    torch.manual_seed(0)
    for weight in model.double().eval().parameters():
        nn.init.normal_(weight, std=0.4)
    return model


class Wrapper(nn.Module):
    def __init__(self, inner, **others):
        super().__init__()
        self.inner = inner
        for name, module in others.items():
            self.add_module(name, module)

    def forward(self, tokens):
        return self.inner(tokens)


@dataclass
class Case:
    """`output` is the path of a layer's output projection, whose input is all heads' outputs."""

    build: object
    output: str
    group: int = 1
    letter: str = "l"
    reads_memory: bool = False

    def head_outputs(self, model, layer):
        seen = []
        projection = model.get_submodule(self.output.format(layer))
        with projection.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs)):
            self.run(model)
        return seen[0].unflatten(-1, (HEADS, -1))

    def run(self, model):
        options = {"encoder_hidden_states": MEMORY} if self.reads_memory else {}
        return model(TOKENS, **options)[0]


def case(name, output, *, group=1, letter="l", **options):
    if group > 1:
        options["num_key_value_heads"] = HEADS // group
    reads_memory = options.get("add_cross_attention", False)
    return Case(partial(hugging_face, name, **options), output, group, letter, reads_memory)


LLAMA_OUTPUT = "model.layers.{}.self_attn.o_proj"
BERT_OUTPUT = "encoder.layer.{}.attention.output.dense"
BERT_CROSS_OUTPUT = "encoder.layer.{}.crossattention.output.dense"
DECODER = {"add_cross_attention": True, "is_decoder": True}
CASES = {
    "gpt2": case("GPT2LMHeadModel", "transformer.h.{}.attn.c_proj"),
    "gpt2 decoder": case("GPT2Model", "h.{}.attn.c_proj", **DECODER),
    "gpt2 cross": case("GPT2Model", "h.{}.crossattention.c_proj", letter="x", **DECODER),
    "neox": case("GPTNeoXForCausalLM", "gpt_neox.layers.{}.attention.dense"),
    "neox, no bias": case("GPTNeoXModel", "layers.{}.attention.dense", attention_bias=False),
    "llama": case("LlamaForCausalLM", LLAMA_OUTPUT),
    "llama, groups": case("LlamaForCausalLM", LLAMA_OUTPUT, group=2),
    "llama, one group": case("LlamaForCausalLM", LLAMA_OUTPUT, group=4, attention_bias=True),
    "llama, wide heads": case("LlamaForCausalLM", LLAMA_OUTPUT, group=2, head_dim=12),
    "mistral": case("MistralForCausalLM", LLAMA_OUTPUT, group=2),
    "qwen2": case("Qwen2ForCausalLM", LLAMA_OUTPUT, group=2),
    "bert": case("BertForMaskedLM", f"bert.{BERT_OUTPUT}"),
    "bert, wrapped": Case(
        lambda: Wrapper(hugging_face("BertForSequenceClassification")), f"inner.bert.{BERT_OUTPUT}"
    ),
    "bert cross": case("BertModel", BERT_CROSS_OUTPUT, letter="x", **DECODER),
    "roberta": case("RobertaForTokenClassification", f"roberta.{BERT_OUTPUT}"),
    "roberta cross": case("RobertaModel", BERT_CROSS_OUTPUT, letter="x", **DECODER),
    "distilbert": case("DistilBertModel", "transformer.layer.{}.attention.out_lin", hidden_dim=16),
}
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def changed(model, masks, change):
    model = copy.deepcopy(model)
    with torch.no_grad():
        for name, mask in masks.items():
            weight = model.get_parameter(name)
            weight[mask] = change(weight[mask])
    return model


def shaken(values):
    return values + torch.randn_like(values)


def heads_that_differ(before, after):
    differences = (before - after).abs().movedim(-2, 0).flatten(1).amax(1)
    return {head for head, difference in enumerate(differences) if difference > 1e-9}


@each_case
def test_a_head_has_the_entries_that_its_output_depends_on(case):
    model = randomized(case.build())
    heads = lb.attention_heads(model)
    for layer in range(LAYERS):
        outputs = case.head_outputs(model, layer)
        path = case.output.format(layer).rpartition(".")[0].removesuffix(".output")
        weights = dict(model.get_submodule(path).named_parameters(path))
        for head in range(HEADS):
            masks = heads[f"{case.letter}{layer}h{head}"]
            gradients = torch.autograd.grad(
                outputs[..., head, :].square().sum(),
                list(weights.values()),
                retain_graph=True,
                materialize_grads=True,
            )
            # The output projection comes after the heads, and has a test of its own.
            del masks[case.output.format(layer) + ".weight"]
            assert set(masks) <= set(weights)
            for name, gradient in zip(weights, gradients, strict=True):
                matters = gradient.abs() > 1e-11
                mask = masks.get(name, torch.zeros_like(matters))
                if name.endswith(("c_attn.bias", "query_key_value.bias")):
                    # The fused bias includes the keys', which may have no effect.
                    assert not (matters & ~mask).any()
                    assert (mask == masks[name.replace("bias", "weight")].any(fan_in(name))).all()
                else:
                    assert (mask == matters).all(), name


def fan_in(name):
    return 0 if "c_attn" in name else 1


@each_case
def test_moving_a_head_changes_only_the_outputs_of_its_group(case):
    model = randomized(case.build())
    before = case.head_outputs(model, 1)
    for head in range(HEADS):
        masks = lb.attention_heads(model)[f"{case.letter}1h{head}"]
        after = case.head_outputs(changed(model, masks, shaken), 1)
        group = {other for other in range(HEADS) if other // case.group == head // case.group}
        assert heads_that_differ(before, after) == group


@each_case
def test_zeroing_a_heads_output_weights_removes_it(case):
    model = randomized(case.build())
    name = case.output.format(0) + ".weight"
    mask = lb.attention_heads(model)[f"{case.letter}0h2"][name]
    zeroed = case.run(changed(model, {name: mask}, torch.zeros_like))
    assert not torch.allclose(zeroed, case.run(model))

    def without_head(_, inputs):
        outputs = inputs[0].unflatten(-1, (HEADS, -1))
        return outputs.index_fill(-2, torch.tensor(2), 0).flatten(-2)

    model.get_submodule(case.output.format(0)).register_forward_pre_hook(without_head)
    torch.testing.assert_close(zeroed, case.run(model))


def owners(model):
    counts = {}
    for masks in lb.attention_heads(model).values():
        for name, mask in masks.items():
            assert (mask.dtype, mask.shape) == (torch.bool, model.get_parameter(name).shape)
            counts[name] = counts.get(name, 0) + mask.int()
    return counts


@each_case
def test_each_entry_belongs_to_one_head_or_one_group(case):
    for name, count in owners(case.build()).items():
        is_shared = "k_proj" in name or "v_proj" in name
        assert (count == (case.group if is_shared else 1)).all()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bias": False},
        {"add_bias_kv": True},
        {"kdim": 7, "vdim": 9},
        {"kdim": WIDTH, "vdim": 9},
    ],
    ids=str,
)
def test_a_head_of_multihead_attention(options):
    model = randomized(nn.MultiheadAttention(WIDTH, HEADS, batch_first=True, **options))
    inputs = STATES, MEMORY[..., : model.kdim], MEMORY[..., : model.vdim]
    counts = owners(model)
    assert set(dict(model.named_parameters())) - set(counts) <= {"out_proj.bias"}
    assert all((count == 1).all() for count in counts.values())

    def head_outputs(layer):
        # PyTorch does not call `out_proj`, so no hook sees its input. An identity passes that on.
        identity = {"out_proj.weight": torch.eye(WIDTH, dtype=torch.float64)}
        outputs, _ = torch.func.functional_call(layer, identity, inputs)
        if layer.out_proj.bias is not None:
            outputs = outputs - layer.out_proj.bias
        return outputs.unflatten(-1, (HEADS, -1))

    before = head_outputs(model)
    for head, masks in enumerate(lb.attention_heads(model).values()):
        output_mask = {"out_proj.weight": masks.pop("out_proj.weight")}
        for name, mask in masks.items():
            after = head_outputs(changed(model, {name: mask}, shaken))
            assert heads_that_differ(before, after) == {head}
        others = before.index_fill(-2, torch.tensor(head), 0).flatten(-2)
        zeroed, _ = changed(model, output_mask, torch.zeros_like)(*inputs)
        torch.testing.assert_close(zeroed, model.out_proj(others))


def test_layers_count_in_order_and_cross_attention_apart():
    model = nn.Transformer(WIDTH, 2, 2, 2, dim_feedforward=8, batch_first=True)
    heads = lb.attention_heads(model)
    layers = {
        "l0": "encoder.layers.0.self_attn",
        "l1": "encoder.layers.1.self_attn",
        "l2": "decoder.layers.0.self_attn",
        "x0": "decoder.layers.0.multihead_attn",
        "l3": "decoder.layers.1.self_attn",
        "x1": "decoder.layers.1.multihead_attn",
    }
    assert list(heads) == [f"{layer}h{head}" for layer in layers for head in range(2)]
    for layer, path in layers.items():
        names = ("in_proj_weight", "in_proj_bias", "out_proj.weight")
        assert set(heads[f"{layer}h1"]) == {f"{path}.{name}" for name in names}


def test_the_masks_of_twelve_gpt2_layers_take_under_a_megabyte():
    model = transformers.GPT2Model(transformers.GPT2Config(n_layer=1, vocab_size=2, n_inner=1))
    masks = [mask for head in lb.attention_heads(model).values() for mask in head.values()]
    assert 12 * sum(mask.untyped_storage().nbytes() for mask in masks) < 1e6


def test_harmless_subclasses_and_neighbours_are_accepted():
    class Narrow(nn.MultiheadAttention):
        def __init__(self):
            super().__init__(8, 2)

    class AttentionBlock(Wrapper):
        pass

    model = AttentionBlock(Narrow(), attn_norm=nn.LayerNorm(8), after_attention=nn.Linear(8, 8))
    assert list(lb.attention_heads(model)) == ["l0h0", "l0h1"]


class Reordered(nn.MultiheadAttention):
    def forward(self, query, key, value):
        return super().forward(query.flip(-1), key, value)


class Transposed(nn.Linear):
    def forward(self, inputs):
        return inputs @ self.weight


class LowRankAdapter(nn.Module):
    def __init__(self, base_layer):
        super().__init__()
        self.base_layer = base_layer
        self.down, self.up = nn.Linear(WIDTH, 1), nn.Linear(1, WIDTH)

    def forward(self, inputs):
        return self.base_layer(inputs) + self.up(self.down(inputs))


def llama_with(part, replace):
    model = hugging_face("LlamaModel")
    layer = model.layers[1].self_attn
    setattr(layer, part, replace(layer))
    return model


def beside_bert(**others):
    return Wrapper(hugging_face("BertModel"), **others)


REFUSED = {
    "give a torch.nn.Module, not a str": lambda: "gpt2",
    "no attention layer": lambda: nn.Linear(2, 2),
    r"layers.0.self_attn \(Qwen3Attention\) is attention of an unknown": lambda: hugging_face(
        "Qwen3Model", num_key_value_heads=2
    ),
    r"second \(Reordered\) is attention of an unknown": lambda: beside_bert(second=Reordered(8, 2)),
    "mixer.qkv .* unknown kind": lambda: beside_bert(mixer=nn.ModuleDict({"qkv": nn.Linear(2, 6)})),
    "Reordered is attention of an unknown kind": lambda: Reordered(8, 2),
    r"1.self_attn \(LlamaAttention\) is attention of an unknown": lambda: llama_with(
        "forward", lambda layer: partial(layer.forward)
    ),
    "unknown weights q_proj.base_layer.weight.*merge": lambda: llama_with(
        "q_proj", lambda layer: LowRankAdapter(layer.q_proj)
    ),
    "unknown weights parametrizations.in_proj_weight": lambda: parametrizations.weight_norm(
        nn.MultiheadAttention(8, 2), "in_proj_weight"
    ),
    "unknown weights v_proj.weight_orig": lambda: llama_with(
        "v_proj", lambda layer: prune.l1_unstructured(layer.v_proj, "weight", 0.5)
    ),
    r"o_proj \(Transposed\) has replaced": lambda: llama_with(
        "o_proj", lambda _: Transposed(WIDTH, WIDTH)
    ),
    "k_proj.weight is tied": lambda: llama_with("k_proj", lambda layer: layer.q_proj),
    r"shape \(12, 24\), which does not fit": lambda: llama_with(
        "k_proj", lambda _: nn.Linear(WIDTH, 12)
    ),
    "has no `num_attention_heads`": lambda: llama_with("config", lambda _: None),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_known_is_refused(message):
    with pytest.raises(lb.InputError, match=message):
        lb.attention_heads(REFUSED[message]())
