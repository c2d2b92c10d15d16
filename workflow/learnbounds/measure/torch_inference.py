"""Ways to make a PyTorch module compute what it does in inference, with a true gradient.

A model may merge or cache its weights for inference, which hides them from autograd. Each way here
is a candidate, and `guard.py` takes the first that agrees with a plain call of the model.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from enum import Enum, auto
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from learnbounds.measure.torch_state import Container, sandbox, slots, state_of
from learnbounds.measure.trees import Tree, leaves
from learnbounds.support.errors import InputError

# What `nn.Embedding` adds to a norm before it divides by it.
_NORM_GUARD = 1e-7
_MEMOIZED = type(cache(print))


class Mode(Enum):
    """How a module, as `unmerge` left it, is put in inference."""

    FLAGS = auto()  # Only `training` is set, so no `eval()` of the model's own merges anything.
    EVAL_EACH_PASS = auto()
    OWN_LAYERS_TRAIN = auto()  # The model's own layers take their training path, and PyTorch's not.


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


def set_mode(module: nn.Module, mode: Mode) -> None:
    for layer in module.modules():
        own = not isinstance(layer, torch.jit.ScriptModule) and not _is_pytorchs(layer.forward)
        if mode is not Mode.EVAL_EACH_PASS:
            layer.training = own and mode is Mode.OWN_LAYERS_TRAIN
        if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
            # With these, the gradient is not that of the loss, or is not dense.
            layer.sparse = layer.scale_grad_by_freq = False
        if isinstance(layer, nn.Embedding):
            layer.padding_idx = None
            if layer.max_norm is not None:
                layer.register_forward_hook(_limit_norm(layer.max_norm), prepend=True)
                layer.max_norm = None


def _is_pytorchs(code: Any) -> bool:
    return str(getattr(code, "__module__", "")).startswith("torch.")


def _limit_norm(most: float) -> Callable[..., Tensor]:
    """`max_norm` as a function of the weights. PyTorch writes to them, outside the gradient."""

    def hook(layer: nn.Embedding, inputs: Any, vectors: Tensor) -> Tensor:
        norms = vectors.norm(layer.norm_type, -1, keepdim=True)
        return vectors * torch.where(norms > most, most / (norms + _NORM_GUARD), 1)

    return hook


def refuse_gradient_masks(weights: dict[str, Tensor]) -> None:
    """A hook that zeroes gradients says that those weights are fixed. Others change no loss."""
    for name, weight in weights.items():
        for hook in (weight._backward_hooks or {}).values():
            gradient = torch.ones_like(weight)
            returned = hook(gradient)
            if not (gradient if returned is None else returned).all():
                raise InputError(
                    f"model: a hook masks the gradient of {name}, but all its entries would move; "
                    "make those that train a weight of their own, and name it with `only`"
                )


def bypass_memoization(module: nn.Module, undo: ExitStack) -> None:
    """Methods under `functools.cache` are called afresh, and their caches are left alone."""
    for kind in {base for layer in module.modules() for base in type(layer).__mro__}:
        for name, method in list(vars(kind).items()):
            cached = method.fget if isinstance(method, property) else method
            if isinstance(cached, _MEMOIZED):
                fresh = property(cached.__wrapped__) if cached is not method else cached.__wrapped__
                undo.callback(setattr, kind, name, method)
                setattr(kind, name, fresh)


def empty_caches(module: nn.Module, call: Callable[[], Tree]) -> None:
    """Drop what the model has computed earlier, if it then computes the very same again."""
    candidates: dict[Any, list[tuple[Container, Any]]] = defaultdict(list)
    for layer in module.modules():
        if isinstance(layer, torch.jit.ScriptModule):
            continue
        # PyTorch's own buffers are no caches.
        buffers = {} if _is_pytorchs(type(layer)) else layer._buffers
        for holder in (vars(layer), buffers):
            for name, value in slots(holder):
                if name not in ("_buffers", "_parameters") and _computed(value):
                    candidates[type(layer), name].append((holder, name))
    for places in candidates.values():
        for empty in (_clear, _set_to_none, _delete):
            if _comes_back(module, call, places, empty):
                for holder, name in places:
                    empty(holder, name)
                break


def _computed(value: Any) -> list[Tensor]:
    """The tensors of an attribute that could have been computed from weights."""
    parts = value.values() if isinstance(value, dict) else value
    parts = parts if isinstance(value, dict | list | tuple) else [value]
    return [
        tensor
        for part in parts
        for tensor in (part if isinstance(part, tuple) else [part])
        if type(tensor) is Tensor and (tensor.is_floating_point() or tensor.is_complex())
    ]


def _clear(holder: Any, name: str) -> None:
    holder[name].clear()


def _set_to_none(holder: Any, name: str) -> None:
    holder[name] = None


def _delete(holder: Any, name: str) -> None:
    del holder[name]


def _comes_back(
    module: nn.Module,
    call: Callable[[], Tree],
    places: list[tuple[Container, Any]],
    empty: Callable[[Any, str], None],
) -> bool:
    def cached() -> list[Tensor]:
        return leaves([_computed(dict(holder)[name]) for holder, name in places])

    # Any error means that the model cannot do without it.
    with suppress(Exception), sandbox(state_of(module)):
        before = cached()
        for holder, name in places:
            empty(holder, name)
        evaluate(module)
        call()
        torch.testing.assert_close(cached(), before, check_dtype=False)
        return True
    return False
