"""A PyTorch module as a `Model`. Its tensors are set aside for the call, and never written to."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from learnbounds.measure.network import Loss, chosen
from learnbounds.measure.trees import Tree, each
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError


@contextmanager
def borrowed(
    module: nn.Module, only: str | Sequence[str] | None, seed: int
) -> Iterator["TorchModel"]:
    """The module as in inference, on weights of ours. However the call ends, all is put back."""
    named = list(module.named_parameters(remove_duplicate=False))
    if any(nn.parameter.is_lazy(weight) for _, weight in named):
        raise InputError("model: it has lazy weights that are not made yet; train or load it first")
    names = [name for name, weight in named if weight.requires_grad]
    if not names:
        raise InputError("model: no weight can move; call requires_grad_() on those that should")
    picked = chosen(names, only)
    # A tied weight answers to each of its names, and moves once.
    moving = {id(weight) for name, weight in named if name in picked}
    moving_weights = {name: w for name, w in module.named_parameters() if id(w) in moving}
    kinds = {(weight.device, weight.is_complex()) for weight in moving_weights.values()}
    if len(kinds) > 1 or kinds.pop()[1]:
        raise InputError("model: the weights that move must be real, and on one device")
    double = any(weight.dtype == torch.float64 for weight in moving_weights.values())
    dtype = torch.float64 if double else torch.float32

    with ExitStack() as undo:
        undo.enter_context(torch.inference_mode(False))
        undo.enter_context(torch.enable_grad())
        for layer in module.modules():
            undo.callback(_restore, layer, layer.training, dict(vars(layer)))
            layer.training = False
            if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
                # With these, the gradient is not that of the loss, or is not dense.
                layer.sparse = layer.scale_grad_by_freq = False
                if isinstance(layer, nn.Embedding):
                    layer.padding_idx = None
            if isinstance(layer, nn.RNNBase):
                # cuDNN has no gradient for a recurrent layer in inference.
                undo.callback(
                    setattr, torch.backends.cudnn, "enabled", torch.backends.cudnn.enabled
                )
                torch.backends.cudnn.enabled = False
            for name, buffer in layer.named_buffers(recurse=False, remove_duplicate=False):
                undo.callback(setattr, layer, name, buffer)
                setattr(layer, name, _at_least(buffer, dtype).clone())
        for weight in module.parameters():
            undo.callback(weight.requires_grad_, weight.requires_grad)
            undo.callback(setattr, weight, "data", weight.data)
            weight.requires_grad_(id(weight) in moving)
            weight.data = _at_least(weight.data, dtype)
        yield TorchModel(module, moving_weights, dtype, seed)


def _restore(layer: nn.Module, training: bool, attributes: dict[str, Any]) -> None:
    vars(layer).clear()
    vars(layer).update(attributes)
    layer.training = training


def _at_least(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """Half precision cannot resolve a step."""
    return tensor.to(dtype) if tensor.dtype in (torch.float16, torch.bfloat16) else tensor


class TorchModel:
    """The moving weights are views of one vector, so a chain's position is set by one addition."""

    def __init__(
        self, module: nn.Module, weights: dict[str, Tensor], dtype: torch.dtype, seed: int
    ) -> None:
        self._module, self._named, self._weights = module, weights, list(weights.values())
        self._dtype, self._device = dtype, self._weights[0].device
        self.eps, self.itemsize = torch.finfo(dtype).eps, dtype.itemsize
        self._generator = torch.Generator(self._device).manual_seed(seed)
        self._sizes = [weight.numel() for weight in self._weights]
        self._centre = torch.cat([weight.detach().to(dtype).flatten() for weight in self._weights])
        self._position = self._centre.clone()
        for weight, part in zip(self._weights, self._position.split(self._sizes), strict=True):
            weight.data = part.view(weight.shape)

    def array(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=self._dtype, device=self._device)

    def numpy(self, array: Tensor) -> Floats:
        return np.asarray(array.detach().cpu().numpy(), np.float64)

    def join(self, arrays: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(arrays))

    def normal(self, shape: tuple[int, int]) -> Tensor:
        return torch.randn(shape, generator=self._generator, dtype=self._dtype, device=self._device)

    def add_product(self, array: Tensor, left: Tensor, right: Tensor) -> Tensor:
        return array.addcmul_(left, right)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        if left.shape[1] < 10_000:
            return (left * right).sum(-1)
        return torch.stack([a @ b for a, b in zip(left, right, strict=True)])

    def compile(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return partial(function, self)

    def centre(self) -> Iterator[Floats]:
        for weight, part in zip(self._weights, self._centre.split(self._sizes), strict=True):
            yield self.numpy(part).reshape(weight.shape)

    def free_bytes(self) -> int:
        if self._device.type == "cuda":
            return int(torch.cuda.mem_get_info(self._device)[0])
        return int(psutil.virtual_memory().available)

    def load(self, array: Any) -> Tensor:
        tensor = array.detach() if isinstance(array, Tensor) else torch.from_numpy(np.array(array))
        tensor = tensor.clone() if tensor.is_inference() else tensor
        return tensor.to(self._dtype) if tensor.is_floating_point() else tensor

    def take(self, array: Tensor, rows: Ints | slice) -> Tensor:
        if isinstance(rows, slice):
            return array[rows].to(self._device)
        taken = array.index_select(0, torch.from_numpy(rows.ravel()).to(array.device))
        return taken.view(*rows.shape, *array.shape[1:]).to(self._device)

    def outputs(self, inputs: Tree) -> Tree:
        # Not under no_grad, where a transformer takes another path.
        return _detached(_call(self._module, inputs))

    def log_softmax(self, logits: Tensor) -> Tensor:
        return logits.log_softmax(-1)

    def cross_entropy(self, logits: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, classes, reduction="none")

    def saved_bytes(self, inputs: Tree) -> int:
        sizes = []

        def count(tensor: Tensor) -> Tensor:
            sizes.append(tensor.nbytes)
            return tensor.detach()

        with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            outputs = _call(self._module, inputs)
        each(lambda part: sizes.append(2 * getattr(part, "nbytes", 0)), outputs)
        return sum(sizes)

    def prepare(self, loss: Loss, batch: Tree, together: int) -> None:
        self._loss, self._together = loss, False
        if together:
            # Not every layer can be batched, and one that warns is slow.
            with suppress(Exception), warnings.catch_warnings(action="error"):
                self._at_once(self.array(np.zeros((together, len(self._centre)))), batch, 1, True)
                self._together = True

    def gradient(self, x: Tensor, batch: Tree, scale: float, shared: bool) -> tuple[Tensor, Tensor]:
        if self._together:
            return self._at_once(x, batch, scale, shared)
        gradient, all_losses = torch.empty_like(x), []
        scales = x.new_full(batch[2].shape[-1:], scale)
        for chain, (offset, row) in enumerate(zip(x, gradient, strict=True)):
            torch.add(self._centre, offset, out=self._position)
            inputs, targets = batch[:2] if shared else each(itemgetter(chain), batch[:2])
            losses = self._loss(_call(self._module, inputs), targets)
            all_losses.append(losses.detach())
            if not losses.requires_grad:
                raise InputError("loss: no gradient leads from it to the weights that move")
            energy = losses.to(x.dtype) @ scales
            parts = torch.autograd.grad(energy, self._weights, materialize_grads=True)
            torch.cat([part.reshape(-1) for part in parts], out=row)
        return (torch.stack(all_losses) - batch[2]).sum(1) * scale, gradient

    def _at_once(self, x: Tensor, batch: Tree, scale: float, shared: bool) -> tuple[Tensor, Tensor]:
        def rise(weights: dict[str, Tensor], batch: Tree) -> Tensor:
            inputs, targets, before = batch
            call = partial(torch.func.functional_call, self._module, weights)
            outputs = call((), inputs) if isinstance(inputs, Mapping) else call(inputs)
            return (self._loss(outputs, targets) - before).sum()

        position = (self._centre + x).requires_grad_()
        parts = zip(self._named.items(), position.split(self._sizes, 1), strict=True)
        weights = {name: part.view(len(x), *weight.shape) for (name, weight), part in parts}
        energy = torch.func.vmap(rise, (0, None if shared else 0))(weights, batch) * scale
        return energy.detach(), torch.autograd.grad(energy.sum(), position)[0]


def _call(module: nn.Module, inputs: Tree) -> Tree:
    if isinstance(inputs, Mapping):
        return module(**inputs)
    return module(*inputs) if isinstance(inputs, tuple) else module(inputs)


def _detached(outputs: Tree) -> Tree:
    parts = each(lambda part: part.detach() if isinstance(part, Tensor) else part, outputs)
    # Hugging Face's outputs are dicts whose entries are attributes too.
    return type(outputs)(**parts) if isinstance(outputs, Mapping) else parts
