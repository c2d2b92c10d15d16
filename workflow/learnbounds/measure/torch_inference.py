"""Ways to make a PyTorch module compute what it does in inference, with a true gradient.

A model may merge or cache its weights for inference, which hides them from autograd. Each way here
is a candidate, and `guard.py` takes the first that agrees with a plain call of the model.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from learnbounds.measure.torch_state import sandbox, slots, state_of
from learnbounds.measure.torch_weights import ChosenWeight
from learnbounds.measure.trees import Tree, leaves
from learnbounds.support.errors import InputError

# `nn.Embedding` adds this to a norm before it divides by it.
_NORM_EPSILON = 1e-7
# The type of a function under `functools.cache` or `lru_cache`, which has no public name.
_MEMOIZED = type(cache(print))


class InferenceMode(Enum):
    """The ways to put a module in inference after `unmerge`, in the order of trial."""

    # Only the flag `training` is cleared, so that no `eval()` of the model's own merges anything.
    FLAGS = auto()
    # `eval()` is called before each pass, so that whatever it merges is made of the moved weights.
    EVAL_EACH_PASS = auto()
    # The model's own layers take their training path, and only PyTorch's layers are in inference.
    OWN_LAYERS_TRAIN = auto()


class _Attribute(NamedTuple):
    """An entry of a layer's attributes or of its buffers."""

    holder: dict[str, Any]
    name: str


def unmerge(module: nn.Module) -> None:
    """Bring the weights to the form in which they are trained."""
    with suppress(NotImplementedError):  # An exported model has one mode.
        module.train()
    for layer in module.modules():
        # PEFT merges its adapters on request, whatever the mode.
        if getattr(layer, "merged", False) is True and hasattr(layer, "unmerge"):
            layer.unmerge()


def evaluate(module: nn.Module) -> None:
    with suppress(NotImplementedError):
        module.eval()


def set_mode(module: nn.Module, mode: InferenceMode) -> None:
    for layer in module.modules():
        if mode is InferenceMode.FLAGS:
            layer.training = False
        elif mode is InferenceMode.OWN_LAYERS_TRAIN:
            layer.training = _has_own_forward(layer)
        _give_true_gradient(layer)


def _has_own_forward(layer: nn.Module) -> bool:
    return not isinstance(layer, torch.jit.ScriptModule) and not _is_pytorchs(layer.forward)


def _give_true_gradient(layer: nn.Module) -> None:
    """Turn off the options that make an embedding's gradient sparse, or not that of the loss."""
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
        layer.sparse = False
        layer.scale_grad_by_freq = False
    if isinstance(layer, nn.Embedding):
        layer.padding_idx = None
        if layer.max_norm is not None:
            layer.register_forward_hook(_limit_norm(layer.max_norm), prepend=True)
            layer.max_norm = None


def _is_pytorchs(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("torch.")


def _limit_norm(max_norm: float) -> Callable[..., Tensor]:
    """Return a hook that limits the vectors. PyTorch does so by writing to the weights."""

    def hook(layer: nn.Embedding, inputs: Any, vectors: Tensor) -> Tensor:
        norms = vectors.norm(layer.norm_type, -1, keepdim=True)
        return vectors * torch.where(norms > max_norm, max_norm / (norms + _NORM_EPSILON), 1)

    return hook


def refuse_gradient_masks(weights: dict[str, ChosenWeight]) -> None:
    """Refuse a hook that zeroes gradients, which says that those entries are meant to be fixed."""
    for name, (weight, mask) in weights.items():
        for hook in (weight._backward_hooks or {}).values():
            gradient = torch.ones_like(weight)
            returned = hook(gradient)
            if returned is not None:
                gradient = returned
            if mask is not None:
                gradient = gradient[torch.tensor(mask)]
            if not gradient.all():
                raise InputError(
                    f"model: a hook masks the gradient of {name} at entries that would move; give "
                    f"only={{{name!r}: mask}}, with a mask that is True for those that train"
                )


def bypass_memoization(module: nn.Module, undo: ExitStack) -> None:
    """Have methods under `functools.cache` called afresh, and leave their caches alone."""
    classes = {base for layer in module.modules() for base in type(layer).__mro__}
    for cls in classes:
        for name, member in list(vars(cls).items()):
            if isinstance(member, property) and isinstance(member.fget, _MEMOIZED):
                uncached: Any = property(member.fget.__wrapped__)
            elif isinstance(member, _MEMOIZED):
                uncached = member.__wrapped__
            else:
                continue
            undo.callback(setattr, cls, name, member)
            setattr(cls, name, uncached)


def empty_caches(module: nn.Module, call: Callable[[], Tree]) -> None:
    """Drop what the model has computed earlier, if a `call` then computes the very same again."""
    for attributes in _possible_caches(module):
        for empty in (_clear, _set_to_none, _delete):
            if _comes_back(module, call, attributes, empty):
                for attribute in attributes:
                    empty(attribute)
                break


def _possible_caches(module: nn.Module) -> list[list[_Attribute]]:
    """Return the attributes that hold computed tensors, grouped by name and layer class."""
    groups: dict[tuple[type, str], list[_Attribute]] = defaultdict(list)
    for layer in module.modules():
        if isinstance(layer, torch.jit.ScriptModule):
            continue
        # The buffers of PyTorch's own layers are no caches.
        buffers = {} if _is_pytorchs(type(layer)) else layer._buffers
        for holder in (vars(layer), buffers):
            for name, value in slots(holder):
                if name not in ("_buffers", "_parameters") and _computed_tensors(value):
                    groups[type(layer), name].append(_Attribute(holder, name))
    return list(groups.values())


def _computed_tensors(value: Any) -> list[Tensor]:
    """Return the tensors in an attribute that could have been computed from weights."""
    if isinstance(value, dict):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        parts = [value]
    found: list[Any] = []
    for part in parts:
        found.extend(part if isinstance(part, tuple) else [part])
    # The exact type leaves out parameters.
    tensors = [tensor for tensor in found if type(tensor) is Tensor]
    return [tensor for tensor in tensors if tensor.is_floating_point() or tensor.is_complex()]


def _clear(attribute: _Attribute) -> None:
    attribute.holder[attribute.name].clear()


def _set_to_none(attribute: _Attribute) -> None:
    attribute.holder[attribute.name] = None


def _delete(attribute: _Attribute) -> None:
    del attribute.holder[attribute.name]


def _comes_back(
    module: nn.Module,
    call: Callable[[], Tree],
    attributes: list[_Attribute],
    empty: Callable[[_Attribute], None],
) -> bool:
    """Try, in a sandbox, whether a call fills the emptied attributes with the same values."""

    def cached() -> list[Tensor]:
        return leaves([_computed_tensors(holder[name]) for holder, name in attributes])

    # Any error means that the model cannot do without those values.
    with suppress(Exception), sandbox(state_of(module)):
        before = cached()
        for attribute in attributes:
            empty(attribute)
        evaluate(module)
        call()
        torch.testing.assert_close(cached(), before, check_dtype=False)
        return True
    return False
