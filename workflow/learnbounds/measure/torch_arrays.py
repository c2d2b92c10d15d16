"""The operations of `Model` that need only PyTorch's tensors, and no module."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from learnbounds.measure.torch_memory import as_real
from learnbounds.support.arrays import Floats, Ints

# From this many weights on, a dot product for each chain beats forming all the products at once.
_LONG_VECTOR = 10_000


class TorchArrays:
    """Tensors of one precision on one device, with a generator of their own."""

    def __init__(self, dtype: torch.dtype, device: torch.device, seed: int) -> None:
        self._dtype = dtype
        self._device = device
        self.eps = torch.finfo(dtype).eps
        self.itemsize = dtype.itemsize
        self._generator = torch.Generator(device).manual_seed(seed)

    @property
    def is_accelerated(self) -> bool:
        return bool(self._device.type != "cpu")

    def array(self, values: Floats) -> Tensor:
        return _sent(torch.as_tensor(values, dtype=self._dtype), self._device)

    def numpy(self, array: Tensor) -> Floats:
        return np.asarray(as_real(array.detach()).cpu().double().numpy())

    def join(self, arrays: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(arrays))

    def normal(self, shape: tuple[int, int]) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=self._dtype, device=self._device)

    def add_product(self, array: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return array.addcmul_(left, right)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        if left.shape[1] < _LONG_VECTOR:
            return (left * right).sum(-1)
        return torch.stack([a @ b for a, b in zip(left, right, strict=True)])

    def tanh(self, array: Tensor) -> Tensor:
        return array.tanh()

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, self)

    def free_bytes(self) -> int:
        if self._device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(self._device)
            return int(free)
        return int(psutil.virtual_memory().available)

    def load(self, array: Any) -> Tensor:
        tensor = array.detach() if isinstance(array, Tensor) else torch.from_numpy(np.array(array))
        if tensor.is_inference():
            # A tensor from `inference_mode()` cannot be saved for a gradient, but its copy can.
            tensor = tensor.clone()
        if tensor.is_complex():
            return tensor.to(self._dtype.to_complex())
        return tensor.to(self._dtype) if tensor.is_floating_point() else tensor

    def take(self, array: Tensor, rows: Ints | slice) -> Tensor:
        if isinstance(rows, slice):
            return _sent(array[rows].clone(), self._device)
        indices = _sent(torch.from_numpy(rows), array.device)
        return _sent(array.index_select(0, indices), self._device)

    def classes_last(self, array: Tensor) -> Tensor:
        return array.movedim(1, -1)

    def log_softmax(self, logits: Tensor, axis: int = -1) -> Tensor:
        return logits.log_softmax(axis)

    def cross_entropy(self, logits: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, classes, reduction="none")

    def slope(self, function: Callable[[Tensor], Tensor], at: Tensor) -> Tensor:
        at = at.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(function(at), at)
        return gradient


def _sent(tensor: Tensor, device: torch.device) -> Tensor:
    """Send a tensor to a device. A copy to a GPU need not wait for it, but one to the CPU must."""
    return tensor.to(device, non_blocking=device.type == "cuda")
