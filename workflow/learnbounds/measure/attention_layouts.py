"""Says where each known kind of attention layer keeps the weights of its heads."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

# `nn.Linear` has a row for each output, and a column for each input. GPT-2 has the transpose.
_ROWS = 0
_COLUMNS = 1


@dataclass(frozen=True)
class Slices:
    """How one weight is divided along `axis`.

    It has `blocks` blocks, such as the queries, keys and values of a fused weight. Each block has
    `count` slices of length `size`. Where there are more heads than slices, neighbours share one.
    """

    axis: int
    count: int
    size: int
    blocks: int = 1


@dataclass(frozen=True)
class Layout:
    """The weights of a layer by name: those that its heads divide, and those of no head."""

    heads: int
    divided: dict[str, Slices]
    undivided: tuple[str, ...]
    is_cross_attention: bool = False


def _projection(name: str, count: int, size: int) -> dict[str, Slices]:
    """Divide the outputs of an `nn.Linear`."""
    rows = Slices(_ROWS, count, size)
    return {f"{name}.weight": rows, f"{name}.bias": rows}


def _gpt2(layer: Any) -> Layout:
    heads, size = layer.num_heads, layer.head_dim
    # Cross-attention takes its queries from another input, so only keys and values are fused.
    blocks = 2 if layer.is_cross_attention else 3
    divided = {
        "c_attn.weight": Slices(_COLUMNS, heads, size, blocks),
        "c_attn.bias": Slices(_ROWS, heads, size, blocks),
        "c_proj.weight": Slices(_ROWS, heads, size),
    }
    if layer.is_cross_attention:
        divided["q_attn.weight"] = Slices(_COLUMNS, heads, size)
        divided["q_attn.bias"] = Slices(_ROWS, heads, size)
    return Layout(heads, divided, ("c_proj.bias",), layer.is_cross_attention)


def _gpt_neox(layer: Any) -> Layout:
    heads, size = layer.config.num_attention_heads, layer.head_size
    divided = {
        # A head's query, key and value lie side by side, so they make one slice.
        **_projection("query_key_value", heads, 3 * size),
        "dense.weight": Slices(_COLUMNS, heads, size),
    }
    return Layout(heads, divided, ("dense.bias",))


def _llama(layer: Any) -> Layout:
    heads, size = layer.config.num_attention_heads, layer.head_dim
    groups = layer.config.num_key_value_heads
    divided = {
        **_projection("q_proj", heads, size),
        **_projection("k_proj", groups, size),
        **_projection("v_proj", groups, size),
        "o_proj.weight": Slices(_COLUMNS, heads, size),
    }
    return Layout(heads, divided, ("o_proj.bias",))


def _bert(layer: Any) -> Layout:
    heads, size = layer.self.num_attention_heads, layer.self.attention_head_size
    divided = {
        **_projection("self.query", heads, size),
        "self.key.weight": Slices(_ROWS, heads, size),
        **_projection("self.value", heads, size),
        "output.dense.weight": Slices(_COLUMNS, heads, size),
    }
    # The keys' bias adds the same to all the scores of a query, which the softmax ignores.
    undivided = (
        "self.key.bias",
        "output.dense.bias",
        "output.LayerNorm.weight",
        "output.LayerNorm.bias",
    )
    return Layout(heads, divided, undivided, layer.is_cross_attention)


def _distilbert(layer: Any) -> Layout:
    heads, size = layer.n_heads, layer.attention_head_size
    divided = {
        **_projection("q_lin", heads, size),
        "k_lin.weight": Slices(_ROWS, heads, size),
        **_projection("v_lin", heads, size),
        "out_lin.weight": Slices(_COLUMNS, heads, size),
    }
    return Layout(heads, divided, ("k_lin.bias", "out_lin.bias"))


def _multihead_attention(layer: Any) -> Layout:
    heads, size = layer.num_heads, layer.head_dim
    fused = Slices(_ROWS, heads, size, blocks=3)
    divided = {"in_proj_bias": fused, "out_proj.weight": Slices(_COLUMNS, heads, size)}
    if layer.kdim == layer.vdim == layer.embed_dim:
        divided["in_proj_weight"] = fused
    else:
        for name in ("q_proj_weight", "k_proj_weight", "v_proj_weight"):
            divided[name] = Slices(_ROWS, heads, size)
    # `add_bias_kv` appends a learnt key and value to the sequence.
    divided["bias_k"] = divided["bias_v"] = Slices(-1, heads, size)
    return Layout(heads, divided, ("out_proj.bias",))


def _transformers(model: str, name: str) -> str:
    return f"transformers.models.{model}.modeling_{model}.{name}"


# Classes are known by their full names, so that nothing has to be imported.
LAYOUTS: dict[str, Callable[[Any], Layout]] = {
    "torch.nn.modules.activation.MultiheadAttention": _multihead_attention,
    _transformers("gpt2", "GPT2Attention"): _gpt2,
    _transformers("gpt_neox", "GPTNeoXAttention"): _gpt_neox,
    _transformers("llama", "LlamaAttention"): _llama,
    _transformers("mistral", "MistralAttention"): _llama,
    _transformers("qwen2", "Qwen2Attention"): _llama,
    _transformers("bert", "BertAttention"): _bert,
    _transformers("roberta", "RobertaAttention"): _bert,
    _transformers("distilbert", "DistilBertSelfAttention"): _distilbert,
}

# The parts of those layers through which a head's weights act.
KNOWN_PARTS = {
    "torch.nn.modules.linear.Linear",
    "transformers.pytorch_utils.Conv1D",
    _transformers("bert", "BertSelfAttention"),
    _transformers("bert", "BertCrossAttention"),
    _transformers("bert", "BertSelfOutput"),
    _transformers("roberta", "RobertaSelfAttention"),
    _transformers("roberta", "RobertaCrossAttention"),
    _transformers("roberta", "RobertaSelfOutput"),
}
