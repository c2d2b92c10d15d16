"""All that a PyTorch module holds, and a sandbox in which it can write to copies of that."""

import inspect
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from learnbounds.measure.torch_memory import copies_of

# An object's attributes count as a dict.
Container: TypeAlias = dict[Any, Any] | list[Any] | set[Any] | deque[Any]

# How far below a layer the search goes. A key-value cache has its tensors in a list of objects.
_DEPTH = 6
_NOT_THE_MODEL = (type, ModuleType, DataLoader, Dataset, torch.optim.Optimizer)


@dataclass
class State:
    """Containers and tensors, by their `id`.

    A `pinned` tensor cannot be replaced by another: it is a weight, or a tuple or function has it.
    """

    containers: dict[int, Container] = field(default_factory=dict)
    tensors: dict[int, Tensor] = field(default_factory=dict)
    pinned: set[int] = field(default_factory=set)


def state_of(module: nn.Module) -> State:
    """What the layers hold as attributes, in containers and in helper objects."""
    state, seen = State(), set()
    # Breadth first, so that each thing is met where it has the most depth left.
    queue: deque[tuple[Any, int, bool]] = deque([(module, _DEPTH, False)])
    while queue:
        thing, depth, pinned = queue.popleft()
        if isinstance(thing, Tensor):
            if _is_dense(thing):
                state.tensors[id(thing)] = thing
                if pinned or isinstance(thing, nn.Parameter):
                    state.pinned.add(id(thing))
        elif id(thing) not in seen and depth > 0:
            seen.add(id(thing))
            if isinstance(thing, dict | list | set | deque):
                state.containers[id(thing)] = thing
                queue.extend((part, depth - 1, False) for part in _values(thing))
            elif isinstance(thing, nn.Module):
                queue.append((vars(thing), _DEPTH, False))
                queue.extend((part, _DEPTH, True) for part in _out_of_sight(thing))
            elif _is_helper(thing):
                queue.append((vars(thing), depth - 1, False))
            else:
                queue.extend((part, depth - 1, True) for part in _fixed_parts(thing))
    return state


def _is_dense(tensor: Tensor) -> bool:
    special = tensor.is_quantized or tensor.is_nested or tensor.is_meta
    return tensor.layout == torch.strided and not special and not nn.parameter.is_lazy(tensor)


def _is_helper(thing: Any) -> bool:
    """An object of the model's own, and not a file, a logger or the like."""
    if isinstance(thing, _NOT_THE_MODEL) or not type(thing).__dictoffset__:
        return False
    package = str(type(thing).__module__).partition(".")[0]
    return isinstance(thing, SimpleNamespace) or package not in sys.stdlib_module_names


def _out_of_sight(layer: nn.Module) -> list[Any]:
    """What a layer uses, and does not have among its attributes."""
    if isinstance(layer, torch.jit.ScriptModule):
        return [*layer.parameters(), *layer.buffers(), *layer.children()]
    return [inspect.getattr_static(layer, "forward", None)]


def _fixed_parts(thing: Any) -> Iterable[Any]:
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
        # A list that a hook reports to is the caller's own business.
        return [part for part in [*used, *(thing.__defaults__ or ())] if isinstance(part, Tensor)]
    return ()


def _values(container: Container) -> Iterable[Any]:
    return container.values() if isinstance(container, dict) else container


def slots(container: Container) -> list[tuple[Any, Any]]:
    """The keys or positions that can be assigned to, with their values."""
    if isinstance(container, dict):
        return list(container.items())
    return [] if isinstance(container, set) else list(enumerate(container))


class Snapshot:
    """What each container holds now."""

    def __init__(self, state: State) -> None:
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
def sandbox(state: State, least: torch.dtype | None = None) -> Iterator[dict[int, Tensor]]:
    """Inside, the model has copies of its tensors, with half precision raised to `least`.

    Yields what stands in for each tensor, by the tensor's `id`. However it ends, all is put back.
    """
    with ExitStack() as undo:
        undo.callback(Snapshot(state).restore)
        stand_ins = {}
        for tensor, copy in copies_of(list(state.tensors.values()), least):
            if id(tensor) in state.pinned:
                _lend(tensor, copy, undo)
                copy = tensor
            stand_ins[id(tensor)] = copy
        for container in state.containers.values():
            for key, value in slots(container):
                if stand_ins.get(id(value), value) is not value:
                    container[key] = stand_ins[id(value)]  # type: ignore[index]
        yield stand_ins


def _lend(tensor: Tensor, copy: Tensor, undo: ExitStack) -> None:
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
def watch(state: State) -> Iterator[State]:
    """A sandbox that yields the part of `state` that was written to, filled in once it ends."""
    written = State(pinned=state.pinned)
    values = {key: tensor.detach() for key, tensor in state.tensors.items()}
    with sandbox(state) as stand_ins:
        snapshot = Snapshot(state)
        marks = {key: _mark(tensor) for key, tensor in stand_ins.items()}
        yield written
        for key, tensor in stand_ins.items():
            if _mark(tensor) != marks[key] or not _equal(tensor, values[key]):
                written.tensors[key] = state.tensors[key]
        written.containers = {id(container): container for container in snapshot.changed()}
    for key, container in state.containers.items():
        if any(id(value) in written.tensors for value in _values(container)):
            written.containers[key] = container


def _mark(tensor: Tensor) -> tuple[int, int]:
    return tensor.data_ptr(), 0 if tensor.is_inference() else tensor._version


def _equal(one: Tensor, other: Tensor) -> bool:
    return one.shape == other.shape and bool(((one == other) | other.isnan()).all())
