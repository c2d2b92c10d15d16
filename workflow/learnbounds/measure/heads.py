"""`attention_heads`: the entries of a transformer's weights that belong to each head."""

import re
import sys
from collections import Counter
from typing import Any

from learnbounds.measure.attention_layouts import KNOWN_PARTS, LAYOUTS, Layout, Slices
from learnbounds.measure.weight_names import is_within, listed
from learnbounds.support.errors import InputError

_KNOWN = (
    "GPT-2, GPT-NeoX, Llama, Mistral, Qwen2, BERT, RoBERTa, DistilBERT and nn.MultiheadAttention"
)
_OWN_MASKS = "give `only` your own {name: boolean mask}"

# Attention of an unknown kind can be told only by its name, or by that of its queries' projection.
_ATTENTION_NAME = re.compile("attention|attn", re.IGNORECASE)
_QUERY_NAME = re.compile(r"(to_|w_?)?(q|qkv|query)(_proj)?|c_attn", re.IGNORECASE)


def attention_heads(model: Any) -> dict[str, dict[str, Any]]:
    """Return the weights of each attention head, as masks for `measure_llc(only=...)`.

    A head is its slice of the query, key and value projections and of their biases, and the slice
    of the output projection that reads it. The output's bias and the layer norms belong to no head.
    Nor does the keys' bias in BERT and its relatives, where it has no effect. A head of
    `nn.MultiheadAttention(add_bias_kv=True)` also has its slice of that key and value.

    **With grouped queries,** a head includes the keys and values that it shares with the rest of
    its group. So the masks of a group overlap, and moving one head also changes what the others in
    its group compute. To hold the shared weights still, drop `k_proj` and `v_proj` from its masks.

    These are the entries that devinterp 2.0.1 chooses under the same name, in the models that both
    know, with two exceptions. It leaves out the biases of a Llama with `attention_bias=True`. And
    where grouped queries have a `head_dim` other than the width over the number of heads, it
    chooses other rows of the keys and values than those that the head reads.

    Parameters
    ----------
    model
        A `torch.nn.Module` whose attention layers are `nn.MultiheadAttention`, as in PyTorch's own
        transformers, or those of Hugging Face's GPT-2, GPT-NeoX (Pythia), Llama, Mistral, Qwen2,
        BERT, RoBERTa or DistilBERT. They may lie anywhere inside a module of your own.

    Returns
    -------
    dict
        `{"l0h0": {name: mask}, …}`, where `"l2h5"` is head 5 of layer 2. Layers count from 0 in the
        order of `model.modules()`. A decoder's cross-attention is counted apart, as `"x2h5"`.

        The names are those of `model.named_parameters()`. A mask is a boolean tensor of its
        weight's shape. It repeats one row or column without copying it, so `clone()` it before you
        write to it.

    Notes
    -----
    A model is refused if any of its attention layers is of another kind, has a `forward` of its
    own, or has weights that were tied, quantized, parametrized or given an adapter. Layers of
    another kind are found by names such as `attn`, `Attention` and `qkv`. One with no such name is
    neither refused nor counted.
    """
    if "torch" not in sys.modules or not isinstance(model, sys.modules["torch"].nn.Module):
        raise InputError(f"model: give a torch.nn.Module, not a {type(model).__name__}")
    weights = dict(model.named_parameters())
    heads = {}
    layers_so_far: Counter[str] = Counter()
    for path, layer in _attention_layers(model).items():
        layout = _checked_layout(path, layer)
        divided = _divided_weights(path, layer, layout, weights)
        letter = "x" if layout.is_cross_attention or _reads_memory(model, path) else "l"
        for head in range(layout.heads):
            heads[f"{letter}{layers_so_far[letter]}h{head}"] = {
                name: _mask(weights[name], slices, head * slices.count // layout.heads)
                for name, slices in divided.items()
            }
        layers_so_far[letter] += 1
    return heads


def _attention_layers(model: Any) -> dict[str, Any]:
    """Return the known layers by their paths, and refuse a model that has others or none."""
    modules = dict(model.named_modules())
    known = {path: module for path, module in modules.items() if _forward_owner(module) in LAYOUTS}
    for path, module in modules.items():
        overlaps_known = any(_holds(path, other) or _holds(other, path) for other in known)
        if not overlaps_known and _looks_like_attention(path, module):
            raise InputError(
                f"model: {_described(path, module)} is attention of an unknown kind; only {_KNOWN} "
                f"are known, so {_OWN_MASKS}"
            )
    if not known:
        raise InputError(f"model: it has no attention layer of {_KNOWN}; {_OWN_MASKS}")
    return known


def _forward_owner(module: Any) -> str:
    """Return the full name of the class whose `forward` the module runs.

    So a subclass counts as its parent unless it computes something else.
    """
    if "forward" in vars(module):
        return "a function that was assigned to the module"
    owner = next(base for base in type(module).__mro__ if "forward" in vars(base))
    return f"{owner.__module__}.{owner.__name__}"


def _holds(outer: str, inner: str) -> bool:
    """Return whether the module at one path is or contains the other. The model's path is empty."""
    return not outer or is_within(inner, outer)


def _looks_like_attention(path: str, module: Any) -> bool:
    # A norm may be called `post_attention_layernorm`, but it has no matrix.
    if not any(weight.ndim > 1 for weight in module.parameters()):
        return False
    attribute = path.rpartition(".")[-1]
    if _QUERY_NAME.fullmatch(attribute):
        return True
    if _forward_owner(module).startswith("torch.nn."):
        return False
    names = [attribute, *(base.__name__ for base in type(module).__mro__)]
    return any(_ATTENTION_NAME.search(name) for name in names)


def _checked_layout(path: str, layer: Any) -> Layout:
    """Return the layer's layout, unless it has gained weights or its parts were replaced."""
    try:
        layout = LAYOUTS[_forward_owner(layer)](layer)
    except AttributeError as error:
        raise InputError(
            f"model: {_described(path, layer)} has no `{error.name}`; undo any change to that "
            f"layer and use transformers 5, or {_OWN_MASKS}"
        ) from None
    own = dict(layer.named_parameters(remove_duplicate=False))
    if extra := [name for name in own if name not in (*layout.divided, *layout.undivided)]:
        raise InputError(
            f"model: {_described(path, layer)} has the unknown weights {listed(extra)}; merge any "
            "adapter (PEFT's `merge_and_unload()`) and remove any parametrization or pruning, or "
            f"{_OWN_MASKS}"
        )
    for name, part in layer.named_modules():
        holds_heads = any(is_within(weight, name) for weight in layout.divided)
        if holds_heads and _forward_owner(part) not in KNOWN_PARTS:
            raise InputError(
                f"model: {_described(_joined(path, name), part)} has replaced a part of an "
                f"attention layer; load the model with no quantization or wrapper, or {_OWN_MASKS}"
            )
    return layout


def _divided_weights(
    path: str, layer: Any, layout: Layout, weights: dict[str, Any]
) -> dict[str, Slices]:
    """Return the slices of each weight that the layer has, by its name among `weights`."""
    own = dict(layer.named_parameters(remove_duplicate=False))
    divided = {}
    for short_name, slices in layout.divided.items():
        if "bias" in short_name and short_name not in own:
            continue
        name = _joined(path, short_name)
        # A tied weight is listed only under the first of its names.
        if name not in weights:
            raise InputError(
                f"model: {name} is tied to another weight, or is no parameter; give it a "
                f"parameter of its own, or {_OWN_MASKS}"
            )
        shape = tuple(weights[name].shape)
        if shape[slices.axis] != slices.blocks * slices.count * slices.size:
            raise InputError(
                f"model: {name} has the shape {shape}, which does not fit its layer's "
                f"{layout.heads} heads; {_OWN_MASKS}"
            )
        divided[name] = slices
    return divided


def _reads_memory(model: Any, path: str) -> bool:
    """Return whether this is the cross-attention of a PyTorch decoder, which cannot tell itself."""
    from torch import nn

    parent_path, _, attribute = path.rpartition(".")
    parent = model.get_submodule(parent_path)
    return isinstance(parent, nn.TransformerDecoderLayer) and attribute == "multihead_attn"


def _mask(weight: Any, slices: Slices, index: int) -> Any:
    """Mark slice `index` of each block. Only one line along the divided axis is stored."""
    import torch

    line = weight.new_zeros((slices.blocks, slices.count, slices.size), dtype=torch.bool)
    line[:, index] = True
    shape = [1] * weight.ndim
    shape[slices.axis] = -1
    return line.view(shape).expand(weight.shape)


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _described(path: str, module: Any) -> str:
    kind = type(module).__name__
    return f"{path} ({kind})" if path else kind
