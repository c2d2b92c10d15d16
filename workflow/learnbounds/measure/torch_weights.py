"""The weights of a PyTorch module that move, as one real vector."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from learnbounds.measure.torch_memory import SharedMemory, as_real, like, overlapping
from learnbounds.support.errors import InputError


class _Alone:
    """A weight that shares its memory with nothing. It becomes a view of the position."""

    def __init__(self, name: str, weight: Tensor) -> None:
        self.name, self.tensors = name, [weight]
        self.shape = as_real(weight.detach()).shape

    def values(self) -> Tensor:
        return as_real(self.tensors[0].detach()).flatten()

    def view(self, part: Tensor) -> Tensor:
        """Of this weight's part of one position, or of one for each chain."""
        return like(part.view(part.shape[:-1] + self.shape), self.tensors[0])

    def gather(self, gradients: Iterator[Tensor]) -> Tensor:
        return as_real(next(gradients)).reshape(-1)


class _Tied:
    """Tensors that overlap in memory. A number moves once, and every view of it follows."""

    def __init__(
        self, name: str, tensors: list[Tensor], names: dict[int, str], dtype: torch.dtype
    ) -> None:
        self.name, self.tensors = name, tensors
        self._shared = shared = SharedMemory(tensors, dtype)
        moving = []
        for tensor, view, places in zip(tensors, shared.views, shared.places, strict=True):
            tensor.data = view
            if id(tensor) in names:
                moving.append(places)
        self._moving = torch.cat(moving).unique()
        first = as_real(next(tensor for tensor in tensors if id(tensor) in names).detach())
        self.shape = first.shape if first.numel() == len(self._moving) else self._moving.shape

    def values(self) -> Tensor:
        return self._shared.memory[self._moving]

    def scatter(self, part: Tensor) -> None:
        self._shared.memory[self._moving] = part

    def gather(self, gradients: Iterator[Tensor]) -> Tensor:
        total = torch.zeros_like(self._shared.memory)
        for tensor, places in zip(self.tensors, self._shared.places, strict=True):
            gradient = next(gradients)
            # The gradient of a view with a history has already reached the tensor that it views.
            if tensor.is_leaf:
                total.index_add_(0, places, as_real(gradient).reshape(-1))
        return total[self._moving]


class MovingWeights:
    """`held` are all the tensors that the module holds, among which may be views of the weights."""

    def __init__(
        self, named: dict[str, Tensor], held: Sequence[Tensor], dtype: torch.dtype
    ) -> None:
        names = {id(weight): name for name, weight in named.items()}
        group_of = {id(tensor): group for group in overlapping(held) for tensor in group}
        parts: dict[int, _Alone | _Tied] = {}
        # Complex weights come first, since each must start at an even place.
        for name, weight in sorted(named.items(), key=lambda item: not item[1].is_complex()):
            if (group := group_of.get(id(weight))) is None:
                raise InputError(f"model: {name} is no dense tensor; leave it out with `only`")
            if len(group) == 1:
                parts[id(group)] = _Alone(name, weight)
            elif id(group) not in parts:
                parts[id(group)] = _Tied(name, group, names, dtype)
        self._parts = list(parts.values())
        self.shapes = {part.name: part.shape for part in self._parts}
        self._sizes = [part.shape.numel() for part in self._parts]
        self.centre = torch.cat([part.values().to(dtype) for part in self._parts])
        self._position = self.centre.clone()
        self._tied: list[tuple[_Tied, Tensor]] = []
        for part, values in zip(self._parts, self._position.split(self._sizes), strict=True):
            if isinstance(part, _Tied):
                self._tied.append((part, values))
            else:
                part.tensors[0].data = part.view(values)
        self._tensors = [tensor for part in self._parts for tensor in part.tensors]
        for tensor in self._tensors:
            if tensor.is_leaf:
                tensor.requires_grad_()

    def split(self, vector: Tensor) -> Iterator[Tensor]:
        for shape, values in zip(self.shapes.values(), vector.split(self._sizes), strict=True):
            yield values.view(shape)

    def move(self, offset: Tensor | float) -> None:
        """Put the module at w* + offset."""
        torch.add(self.centre, offset, out=self._position)
        for part, values in self._tied:
            part.scatter(values)

    def gradient(self, energy: Tensor, out: Tensor) -> None:
        gradients = iter(torch.autograd.grad(energy, self._tensors, materialize_grads=True))
        torch.cat([part.gather(gradients) for part in self._parts], out=out)

    def reach(self, energy: Tensor) -> bool:
        """Whether `energy` was computed from the module's own tensors, and not `by_name` alone."""
        found = torch.autograd.grad(energy, self._tensors, retain_graph=True, allow_unused=True)
        return any(gradient is not None for gradient in found)

    def by_name(self, positions: Tensor) -> dict[str, Tensor]:
        """Each weight with a first axis of chains, for `functional_call`."""
        weights = {}
        for part, values in zip(self._parts, positions.split(self._sizes, 1), strict=True):
            if isinstance(part, _Tied):
                raise NotImplementedError("views of a weight cannot follow several chains at once")
            weights[part.name] = part.view(values)
        return weights
