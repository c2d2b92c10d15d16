"""PyTorch tensors that overlap in memory, as a weight and its transpose do, and copies of them."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

_HALF = (torch.float16, torch.bfloat16)


def as_real(tensor: Tensor) -> Tensor:
    """A view in which a complex number is a last axis of two real ones."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def like(real: Tensor, tensor: Tensor) -> Tensor:
    """Undoes `as_real`."""
    return torch.view_as_complex(real) if tensor.is_complex() else real


def overlapping(tensors: Sequence[Tensor]) -> list[list[Tensor]]:
    """The tensors in groups that share a stretch of memory. Most are alone in theirs."""
    groups: list[list[Tensor]] = []
    kind, end = None, 0
    for tensor in sorted(tensors, key=lambda tensor: (_kind(tensor), tensor.data_ptr())):
        start = tensor.data_ptr()
        if not start or not tensor.numel():
            groups.insert(0, [tensor])
            continue
        if _kind(tensor) != kind or start >= end:
            groups.append([])
            kind, end = _kind(tensor), start
        groups[-1].append(tensor)
        end = max(end, start + _span(tensor) * tensor.element_size())
    return groups


def _kind(tensor: Tensor) -> tuple[str, str]:
    return str(tensor.device), str(as_real(tensor.detach()).dtype)


def _span(tensor: Tensor) -> int:
    """How many elements of memory lie from its first to its last."""
    strides = zip(tensor.shape, tensor.stride(), strict=True)
    return 1 + sum((size - 1) * stride for size, stride in strides)


class SharedMemory:
    """A new stretch of `memory`, in which `views` lie as the given tensors lie in theirs.

    `places` has, for each tensor, the index in `memory` of each of its real numbers.
    """

    def __init__(self, tensors: Sequence[Tensor], dtype: torch.dtype) -> None:
        reals = [as_real(tensor.detach()) for tensor in tensors]
        first = min(tensor.data_ptr() for tensor in tensors)
        offsets = [(tensor.data_ptr() - first) // reals[0].element_size() for tensor in tensors]
        size = max(offset + _span(real) for offset, real in zip(offsets, reals, strict=True))
        self.memory = reals[0].new_zeros(size, dtype=dtype)
        self.views: list[Tensor] = []
        self.places: list[Tensor] = []
        indices = torch.arange(size, device=self.memory.device)
        for tensor, real, offset in zip(tensors, reals, offsets, strict=True):
            layout = (real.shape, real.stride(), offset)
            self.places.append(indices.as_strided(*layout).flatten())
            self.memory[self.places[-1]] = real.flatten().to(dtype)
            self.views.append(like(self.memory.as_strided(*layout), tensor).data)


def copies_of(
    tensors: Sequence[Tensor], least: torch.dtype | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """Each tensor and its copy. Copies overlap as the tensors do."""
    for group in overlapping(tensors):
        first = group[0]
        raised = least if first.dtype in _HALF else None
        if len(group) == 1:
            # One that was computed from the weights keeps that history, so that a check sees it.
            source = first.detach() if first.is_leaf else first
            yield first, source.to(raised or first.dtype, copy=True)
        else:
            shared = SharedMemory(group, raised or as_real(first.detach()).dtype)
            yield from zip(group, shared.views, strict=True)
