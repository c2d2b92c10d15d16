"""Holds the moving weights of a PyTorch module as one real vector, which the module follows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import torch
from torch import Tensor

from learnbounds.measure.torch_memory import SharedMemory, as_real, complex_like, overlapping
from learnbounds.measure.weight_names import Mask
from learnbounds.support.errors import InputError

# Chains that share a pass each need a whole copy of a masked weight, so it may be only this large.
_MAX_COPIED_ENTRIES = 2**22


class ChosenWeight(NamedTuple):
    """A weight that moves, and which of its entries do."""

    weight: Tensor
    mask: Mask

    def moving_entries(self) -> Tensor:
        """Return the flat index of each real number that moves."""
        reals = as_real(self.weight.detach())
        if self.mask is None:
            return torch.arange(reals.numel(), device=reals.device)
        mask = torch.tensor(self.mask, device=reals.device)
        if self.weight.is_complex():
            mask = mask[..., None].expand(reals.shape)
        return mask.flatten().nonzero().flatten()


class _SeparateWeight:
    """A weight that shares its memory with nothing. It becomes a view of the position."""

    def __init__(self, name: str, weight: Tensor) -> None:
        self.name = name
        self.weight = weight
        self.tensors = [weight]
        self.shape = as_real(weight.detach()).shape

    def values(self) -> Tensor:
        return as_real(self.weight.detach()).flatten()

    def view(self, part: Tensor) -> Tensor:
        """Shape this weight's part of the position like the weight, after any axis of chains."""
        return complex_like(part.view(part.shape[:-1] + self.shape), self.weight)

    def gather(self, gradients: Iterator[Tensor]) -> Tensor:
        """Take the next of `gradients`, and return it as this weight's part of the gradient."""
        return as_real(next(gradients)).reshape(-1)


class _MaskedWeight:
    """A weight of which only some entries move. Only those are part of the position."""

    def __init__(self, name: str, chosen: ChosenWeight, dtype: torch.dtype) -> None:
        self.name = name
        self.weight = chosen.weight
        self.tensors = [chosen.weight]
        self._moving = chosen.moving_entries()
        self.shape = self._moving.shape
        self._reals = as_real(self.weight.detach()).to(dtype).contiguous()
        self.weight.data = complex_like(self._reals, self.weight)

    def values(self) -> Tensor:
        return self._reals.take(self._moving)

    def scatter(self, part: Tensor) -> None:
        self._reals.put_(self._moving, part)

    def view(self, parts: Tensor) -> Tensor:
        """Return the whole weight for each chain, given the chains' parts of the position."""
        if self._reals.numel() > _MAX_COPIED_ENTRIES:
            raise NotImplementedError("the weight is too large to copy for each chain")
        copies = self._reals.view(1, -1).expand(len(parts), -1).index_copy(1, self._moving, parts)
        return complex_like(copies.view(-1, *self._reals.shape), self.weight)

    def gather(self, gradients: Iterator[Tensor]) -> Tensor:
        return as_real(next(gradients)).take(self._moving)


class _TiedWeights:
    """Tensors that overlap in memory. Each number moves once, and every view of it follows.

    The numbers that move are those of the tensors whose `id` is in `chosen`.
    """

    def __init__(
        self, name: str, tensors: list[Tensor], chosen: dict[int, ChosenWeight], dtype: torch.dtype
    ) -> None:
        self.name = name
        self.tensors = tensors
        self._shared = shared = SharedMemory(tensors, dtype)
        moving_places = []
        for tensor, view, places in zip(tensors, shared.views, shared.places, strict=True):
            tensor.data = view
            if id(tensor) in chosen:
                moving_places.append(places[chosen[id(tensor)].moving_entries()])
        self._moving = torch.cat(moving_places).unique()
        # The numbers keep the shape of the first moving tensor, if that covers them all.
        first = as_real(next(tensor for tensor in tensors if id(tensor) in chosen).detach())
        self.shape = first.shape if first.numel() == len(self._moving) else self._moving.shape

    def values(self) -> Tensor:
        return self._shared.memory[self._moving]

    def scatter(self, part: Tensor) -> None:
        self._shared.memory[self._moving] = part

    def gather(self, gradients: Iterator[Tensor]) -> Tensor:
        """Take one of `gradients` for each tensor, and add them up for each number that moves."""
        total = torch.zeros_like(self._shared.memory)
        for tensor, places in zip(self.tensors, self._shared.places, strict=True):
            gradient = next(gradients)
            # The gradient of a view with a history has already reached the tensor that it views.
            if tensor.is_leaf:
                total.index_add_(0, places, as_real(gradient).reshape(-1))
        return total[self._moving]


_Part: TypeAlias = _SeparateWeight | _MaskedWeight | _TiedWeights


def _parts_of(
    named: dict[str, ChosenWeight], held: Sequence[Tensor], dtype: torch.dtype
) -> list[_Part]:
    """Divide the moving weights into parts that share no memory with each other."""
    by_id = {id(chosen.weight): chosen for chosen in named.values()}
    group_of = {id(tensor): group for group in overlapping(held) for tensor in group}
    parts: dict[int, _Part] = {}
    # Complex weights come first, since each must start at an even place of the vector.
    for name in sorted(named, key=lambda name: not named[name].weight.is_complex()):
        chosen = named[name]
        group = group_of.get(id(chosen.weight))
        if group is None:
            raise InputError(f"model: {name} is no dense tensor; leave it out with `only`")
        if id(group) in parts:
            continue
        if len(group) > 1:
            parts[id(group)] = _TiedWeights(name, group, by_id, dtype)
        elif chosen.mask is not None:
            parts[id(group)] = _MaskedWeight(name, chosen, dtype)
        else:
            parts[id(group)] = _SeparateWeight(name, chosen.weight)
    return list(parts.values())


class MovingWeights:
    """The `named` weights as one vector, whose value at w* is `centre`.

    `held` are all the tensors that the module holds, among which may be views of those weights.
    """

    def __init__(
        self, named: dict[str, ChosenWeight], held: Sequence[Tensor], dtype: torch.dtype
    ) -> None:
        self._parts = _parts_of(named, held, dtype)
        self.shapes = {part.name: part.shape for part in self._parts}
        self._sizes = [part.shape.numel() for part in self._parts]
        self.centre = torch.cat([part.values().to(dtype) for part in self._parts])
        self._position = self.centre.clone()
        self._scattered: list[tuple[_MaskedWeight | _TiedWeights, Tensor]] = []
        for part, values in zip(self._parts, self._position.split(self._sizes), strict=True):
            if isinstance(part, _SeparateWeight):
                part.weight.data = part.view(values)
            else:
                self._scattered.append((part, values))
        self._tensors = [tensor for part in self._parts for tensor in part.tensors]
        for tensor in self._tensors:
            if tensor.is_leaf:
                tensor.requires_grad_()

    def split(self, vector: Tensor) -> Iterator[Tensor]:
        """Yield the vector's part for each weight, in that weight's shape."""
        for shape, values in zip(self.shapes.values(), vector.split(self._sizes), strict=True):
            yield values.view(shape)

    def move(self, offset: Tensor | float) -> None:
        """Put the module at w* + offset."""
        torch.add(self.centre, offset, out=self._position)
        for part, values in self._scattered:
            part.scatter(values)

    def gradient(self, energy: Tensor, out: Tensor) -> None:
        """Write the gradient of `energy` with respect to the vector into `out`."""
        gradients = iter(torch.autograd.grad(energy, self._tensors, materialize_grads=True))
        torch.cat([part.gather(gradients) for part in self._parts], out=out)

    def affect(self, energy: Tensor) -> bool:
        """Return whether `energy` depends on the module's own tensors, not only on `by_name`."""
        found = torch.autograd.grad(energy, self._tensors, retain_graph=True, allow_unused=True)
        return any(gradient is not None for gradient in found)

    def by_name(self, positions: Tensor) -> dict[str, Tensor]:
        """Return each weight with a first axis of chains, for `functional_call`."""
        weights = {}
        for part, values in zip(self._parts, positions.split(self._sizes, 1), strict=True):
            if isinstance(part, _TiedWeights):
                raise NotImplementedError("views of a weight cannot follow several chains at once")
            weights[part.name] = part.view(values)
        return weights
