"""Finds all that a PyTorch module holds, and gives it a sandbox in which it can write to copies.

A forward pass may write to buffers, caches and even weights. The user's module must be left as it
was, and each pass of the sampler must start from the same state.
"""

import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from learnbounds.measure.torch_memory import copies_of

# An object's attributes count as a dict.
Container: TypeAlias = dict[Any, Any] | list[Any] | set[Any] | deque[Any]

# The search goes this far below a layer. A key-value cache has its tensors in a list of objects.
_DEPTH = 6
_CONTAINERS = (dict, list, set, deque)
_NOT_THE_MODEL = (type, ModuleType, DataLoader, Dataset, torch.optim.Optimizer)


@dataclass
class ModuleState:
    """The containers and tensors that a module holds, by their `id`.

    A `pinned` tensor cannot be replaced by another: it is a weight, or a tuple or function has it.
    """

    containers: dict[int, Container] = field(default_factory=dict)
    tensors: dict[int, Tensor] = field(default_factory=dict)
    pinned: set[int] = field(default_factory=set)


class _Reached(NamedTuple):
    """An object that the search has reached, and how many more levels it may go below that."""

    thing: Any
    depth: int
    pinned: bool = False


def state_of(module: nn.Module) -> ModuleState:
    """Find what the layers hold as attributes, in containers and in helper objects."""
    state = ModuleState()
    seen = set()
    # The search is breadth first, so that each thing is met where it has the most depth left.
    queue = deque([_Reached(module, _DEPTH)])
    while queue:
        thing, depth, pinned = queue.popleft()
        if isinstance(thing, Tensor):
            if _is_dense(thing):
                state.tensors[id(thing)] = thing
                if pinned or isinstance(thing, nn.Parameter):
                    state.pinned.add(id(thing))
        elif id(thing) not in seen and depth > 0:
            seen.add(id(thing))
            if isinstance(thing, _CONTAINERS):
                state.containers[id(thing)] = thing
            queue.extend(_parts(thing, depth))
    return state


def _parts(thing: Any, depth: int) -> list[_Reached]:
    if isinstance(thing, _CONTAINERS):
        return [_Reached(part, depth - 1) for part in _values(thing)]
    if isinstance(thing, nn.Module):
        hidden = [_Reached(part, _DEPTH, pinned=True) for part in _hidden_parts(thing)]
        return [_Reached(vars(thing), _DEPTH), *hidden]
    if _is_helper(thing):
        return [_Reached(vars(thing), depth - 1)]
    return [_Reached(part, depth - 1, pinned=True) for part in _fixed_parts(thing)]


def _is_dense(tensor: Tensor) -> bool:
    special = tensor.is_quantized or tensor.is_nested or tensor.is_meta
    return tensor.layout == torch.strided and not special and not nn.parameter.is_lazy(tensor)


def _is_helper(thing: Any) -> bool:
    """Return whether this is an object of the model's own, and not a file, a logger or the like."""
    has_attributes = type(thing).__dictoffset__ != 0
    if isinstance(thing, _NOT_THE_MODEL) or not has_attributes:
        return False
    package, _, _ = str(type(thing).__module__).partition(".")
    return isinstance(thing, SimpleNamespace) or package not in sys.stdlib_module_names


def _hidden_parts(layer: nn.Module) -> list[Any]:
    """Return what a layer uses but does not have among its attributes."""
    if isinstance(layer, torch.jit.ScriptModule):
        return [*layer.parameters(), *layer.buffers(), *layer.children()]
    return [inspect.getattr_static(layer, "forward", None)]


def _fixed_parts(thing: Any) -> Iterable[Any]:
    """Return what a tuple or a function refers to. Nothing can be assigned in their place."""
    if isinstance(thing, tuple):
        return thing
    if isinstance(thing, partial):
        return [thing.func, *thing.args, *thing.keywords.values()]
    if isinstance(thing, MethodType):
        return [thing.__self__]
    if isinstance(thing, FunctionType):
        used = [thing.__globals__.get(name) for name in thing.__code__.co_names]
        for cell in thing.__closure__ or ():
            with suppress(ValueError):  # It is still empty.
                used.append(cell.cell_contents)
        # Only tensors count, so that a list that a hook reports to keeps its reports.
        return [part for part in [*used, *(thing.__defaults__ or ())] if isinstance(part, Tensor)]
    return ()


def _values(container: Container) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def slots(container: Container) -> list[tuple[Any, Any]]:
    """Return the keys or positions that can be assigned to, with their values."""
    if isinstance(container, dict):
        return list(container.items())
    return [] if isinstance(container, set) else list(enumerate(container))


class SavedContents:
    """What each container of a module holds at one moment, so that it can be put back."""

    def __init__(self, state: ModuleState) -> None:
        self._saved = [
            (container, dict(container) if isinstance(container, dict) else list(container))
            for container in state.containers.values()
        ]

    def changed(self) -> list[Container]:
        return [container for container, saved in self._saved if not _same(container, saved)]

    def restore(self) -> None:
        for container, saved in self._saved:
            if _same(container, saved):
                continue
            container.clear()
            if isinstance(container, dict):
                for key in saved:
                    container[key] = saved[key]
            elif isinstance(container, set):
                container.update(saved)
            else:
                container.extend(saved)


def _same(container: Container, saved: Container) -> bool:
    if isinstance(container, dict) and list(container) != list(saved):
        return False
    return list(map(id, _values(container))) == list(map(id, _values(saved)))


@contextmanager
def sandbox(state: ModuleState, half_to: torch.dtype | None = None) -> Iterator[dict[int, Tensor]]:
    """Give the model copies of its tensors, with half precision raised to `half_to` if given.

    This yields the stand-in for each tensor, by the tensor's `id`. However the block ends, all is
    put back.
    """
    with ExitStack() as undo:
        undo.callback(SavedContents(state).restore)
        stand_ins = {}
        for tensor, copy in copies_of(list(state.tensors.values()), half_to):
            if id(tensor) in state.pinned:
                _swap_data(tensor, copy, undo)
                stand_ins[id(tensor)] = tensor
            else:
                stand_ins[id(tensor)] = copy
        for container in state.containers.values():
            for key, value in slots(container):
                if stand_ins.get(id(value), value) is not value:
                    container[key] = stand_ins[id(value)]  # type: ignore[index]
        yield stand_ins


def _swap_data(tensor: Tensor, copy: Tensor, undo: ExitStack) -> None:
    """Point a tensor that cannot be replaced at the memory of its copy."""
    if not tensor.is_inference():
        # Its own values never change, so a backward pass that the caller has pending stays valid.
        undo.enter_context(torch.autograd._unsafe_preserve_version_counter(tensor))
    if tensor.is_leaf:
        undo.callback(_make_leaf, tensor, tensor.requires_grad)
    undo.callback(setattr, tensor, "data", tensor.data)
    tensor.data = copy.detach()


def _make_leaf(tensor: Tensor, requires_grad: bool) -> None:
    if not tensor.is_leaf:
        tensor.detach_()
    if tensor.requires_grad != requires_grad:
        tensor.requires_grad_(requires_grad)


@contextmanager
def watch_writes(state: ModuleState) -> Iterator[ModuleState]:
    """Open a sandbox, and yield a state that is filled afterwards with what was written to."""
    written = ModuleState(pinned=state.pinned)
    values = {key: tensor.detach() for key, tensor in state.tensors.items()}
    with sandbox(state) as stand_ins:
        contents = SavedContents(state)
        versions = {key: _version(tensor) for key, tensor in stand_ins.items()}
        yield written
        for key, tensor in stand_ins.items():
            if _version(tensor) != versions[key] or not _equal(tensor, values[key]):
                written.tensors[key] = state.tensors[key]
        written.containers = {id(container): container for container in contents.changed()}
    for key, container in state.containers.items():
        if any(id(value) in written.tensors for value in _values(container)):
            written.containers[key] = container


def _version(tensor: Tensor) -> tuple[int, int]:
    """Return a value that changes when the tensor gets other memory, or is written to in place."""
    writes = 0 if tensor.is_inference() else tensor._version
    return tensor.data_ptr(), writes


def _equal(tensor: Tensor, original: Tensor) -> bool:
    """A write through `.data` changes no version, so the values are compared too."""
    return tensor.shape == original.shape and bool(((tensor == original) | original.isnan()).all())
