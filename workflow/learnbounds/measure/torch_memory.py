"""Finds and copies PyTorch tensors that overlap in memory, as a weight and its transpose do."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_HALF_PRECISION = (torch.float16, torch.bfloat16)


def as_real(tensor: Tensor) -> Tensor:
    """Return a view in which a complex number is a last axis of two real ones."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def complex_like(real: Tensor, tensor: Tensor) -> Tensor:
    """Undo `as_real`, if `tensor` is complex."""
    return torch.view_as_complex(real) if tensor.is_complex() else real


def overlapping(tensors: Sequence[Tensor]) -> list[list[Tensor]]:
    """Group the tensors that share a stretch of memory. Most are alone in their group."""
    groups: list[list[Tensor]] = []
    group_kind = None
    group_end = 0
    for tensor in sorted(tensors, key=lambda tensor: (_kind(tensor), tensor.data_ptr())):
        start = tensor.data_ptr()
        if not start or not tensor.numel():
            # It has no memory. It goes in front, so that the last group stays the open one.
            groups.insert(0, [tensor])
            continue
        if _kind(tensor) != group_kind or start >= group_end:
            groups.append([])
            group_kind = _kind(tensor)
            group_end = start
        groups[-1].append(tensor)
        group_end = max(group_end, start + _span(tensor) * tensor.element_size())
    return groups


def _kind(tensor: Tensor) -> tuple[str, str]:
    """Only tensors of the same device and real dtype are treated as views of each other."""
    return str(tensor.device), str(as_real(tensor.detach()).dtype)


def _span(tensor: Tensor) -> int:
    """Return how many elements of memory lie from the tensor's first to its last."""
    strides = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in strides)


class SharedMemory:
    """A new stretch of `memory`, in which `views` lie as the given tensors lie in theirs.

    `places` has, for each tensor, the index in `memory` of each of its real numbers.
    """

    def __init__(self, tensors: Sequence[Tensor], dtype: torch.dtype) -> None:
        reals = [as_real(tensor.detach()) for tensor in tensors]
        start = min(tensor.data_ptr() for tensor in tensors)
        offsets = [
            (tensor.data_ptr() - start) // real.element_size()
            for tensor, real in zip(tensors, reals, strict=True)
        ]
        size = max(offset + _span(real) for offset, real in zip(offsets, reals, strict=True))
        device, *_ = (real.device for real in reals)
        self.memory = torch.zeros(size, dtype=dtype, device=device)
        self.views: list[Tensor] = []
        self.places: list[Tensor] = []
        indices = torch.arange(size, device=device)
        for tensor, real, offset in zip(tensors, reals, offsets, strict=True):
            places = indices.as_strided(real.shape, real.stride(), offset).flatten()
            self.memory[places] = real.flatten().to(dtype)
            view = self.memory.as_strided(real.shape, real.stride(), offset)
            self.places.append(places)
            self.views.append(complex_like(view, tensor).data)


def copies_of(
    tensors: Sequence[Tensor], half_to: torch.dtype | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield each tensor with its copy. The copies overlap as the tensors do.

    If `half_to` is given, tensors in half precision are copied to that dtype.
    """
    for group in overlapping(tensors):
        first, *others = group
        widened = half_to if first.dtype in _HALF_PRECISION else None
        if others:
            shared = SharedMemory(group, widened or as_real(first.detach()).dtype)
            yield from zip(group, shared.views, strict=True)
        else:
            # One that was computed from the weights keeps that history, so that a check sees it.
            source = first.detach() if first.is_leaf else first
            yield first, source.to(widened or first.dtype, copy=True)
