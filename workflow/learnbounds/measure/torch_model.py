"""A PyTorch module as a `Model`. It works on copies of its tensors, and is put back afterwards."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import psutil
import torch
from torch import Tensor, nn

from learnbounds.measure import torch_inference, torch_probes
from learnbounds.measure.model import Loss, Noise, chosen
from learnbounds.measure.torch_inference import Mode
from learnbounds.measure.torch_memory import as_real
from learnbounds.measure.torch_settings import exact_settings
from learnbounds.measure.torch_state import Snapshot, State, sandbox, state_of, watch
from learnbounds.measure.torch_weights import MovingWeights
from learnbounds.measure.trees import Tree, each, leaves, logits_of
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
    weights = {name: w for name, w in module.named_parameters() if id(w) in moving}
    trainable = [weight for weight in module.parameters() if weight.requires_grad]
    if len({weight.device for weight in weights.values()}) > 1:
        raise InputError("model: the weights that move must be on one device")
    if any(weight.is_inference() for weight in weights.values()):
        raise InputError("model: its weights have no gradient; build it outside inference_mode()")
    # Half precision cannot resolve a step.
    double = any(weight.dtype in (torch.float64, torch.complex128) for weight in weights.values())
    dtype = torch.float64 if double else torch.float32

    with ExitStack() as undo:
        undo.enter_context(exact_settings(module))
        for layer in module.modules():
            # TorchScript keeps these outside the layer's attributes.
            if isinstance(layer, torch.jit.ScriptModule):
                for name, value in [("training", layer.training), *layer.named_buffers("", False)]:
                    undo.callback(setattr, layer, name, value)
        undo.enter_context(sandbox(state_of(module), dtype))
        torch_inference.refuse_gradient_masks(weights)
        for weight in module.parameters():
            if hooks := weight._backward_hooks:
                undo.callback(hooks.update, hooks.copy())
                hooks.clear()
        torch_inference.bypass_memoization(module, undo)
        torch_inference.unmerge(module)
        for weight in module.parameters():
            weight.requires_grad_(False)
        # A cache may go by the weights' versions.
        torch.autograd.graph.increment_version(trainable)
        yield TorchModel(module, weights, trainable, dtype, seed)


class TorchModel:
    """Every pass starts from the same state, whatever the one before has written."""

    classes_come_last = False

    def __init__(
        self,
        module: nn.Module,
        weights: dict[str, Tensor],
        trainable: list[Tensor],
        dtype: torch.dtype,
        seed: int,
    ) -> None:
        self._module, self._trainable = module, trainable
        self._weights = MovingWeights(weights, list(state_of(module).tensors.values()), dtype)
        self.n_trainable = sum(weight.numel() for weight in trainable)
        self.names = list(self._weights.shapes)
        self._dtype, self._device = dtype, self._weights.centre.device
        self.eps, self.itemsize = torch.finfo(dtype).eps, dtype.itemsize
        self._generator = torch.Generator(self._device).manual_seed(seed)
        self._modes = list(Mode)
        self._note_state()

    def array(self, values: Floats) -> Tensor:
        return torch.as_tensor(values, dtype=self._dtype, device=self._device)

    def numpy(self, array: Tensor) -> Floats:
        return np.asarray(as_real(array.detach()).cpu().double().numpy())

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
        return map(self.numpy, self._weights.split(self._weights.centre))

    def free_bytes(self) -> int:
        if self._device.type == "cuda":
            return int(torch.cuda.mem_get_info(self._device)[0])
        return int(psutil.virtual_memory().available)

    def load(self, array: Any) -> Tensor:
        tensor = array.detach() if isinstance(array, Tensor) else torch.from_numpy(np.array(array))
        tensor = tensor.clone() if tensor.is_inference() else tensor
        if tensor.is_complex():
            return tensor.to(self._dtype.to_complex())
        return tensor.to(self._dtype) if tensor.is_floating_point() else tensor

    def take(self, array: Tensor, rows: Ints | slice) -> Tensor:
        if isinstance(rows, slice):
            return array[rows].to(self._device, copy=True)
        taken = array.index_select(0, torch.from_numpy(rows.ravel()).to(array.device))
        return taken.view(*rows.shape, *array.shape[1:]).to(self._device)

    def outputs(self, inputs: Tree, offset: Tensor | None = None) -> Tree:
        # Not under no_grad, where a transformer takes another path.
        with self._plain(offset):
            return _detached(_call(self._module, _copied(inputs)))

    def noisy_outputs(self, inputs: Tree, noise: Noise) -> Tree:
        with self._plain(noise=noise):
            return _detached(_call(self._module, _copied(inputs)))

    def own_loss(self, inputs: Tree, labels: Tensor) -> float | None:
        with self._plain():
            return torch_probes.own_loss(partial(_call, self._module, _copied(inputs)), labels)

    def class_axis(self, inputs: Tree) -> int | None:
        def logits() -> Tensor:
            with sandbox(state_of(self._module)):
                return logits_of(_call(self._module, _copied(inputs))).detach()

        with self._plain():
            return torch_probes.class_axis(logits)

    def classes_last(self, array: Tensor) -> Tensor:
        return array.movedim(1, -1)

    def log_softmax(self, logits: Tensor, axis: int = -1) -> Tensor:
        return logits.log_softmax(axis)

    def cross_entropy(self, logits: Tensor, classes: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, classes, reduction="none")

    def empty_caches(self, inputs: Tree) -> None:
        torch_inference.empty_caches(self._module, lambda: _call(self._module, _copied(inputs)))
        self._note_state()

    def saved_bytes(self, inputs: Tree) -> int:
        sizes = []

        def count(tensor: Tensor) -> Tensor:
            sizes.append(tensor.nbytes)
            return tensor.detach()

        with self._plain(), torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
            outputs = _call(self._module, inputs)
        each(lambda part: sizes.append(2 * getattr(part, "nbytes", 0)), outputs)
        return sum(sizes)

    def prepare(self, loss: Loss, batch: Tree, together: int) -> None:
        self._loss, self._batch, self._together = loss, batch, False
        self._as_trained.restore()
        torch_inference.set_mode(self._module, self._modes[0])
        self._weights.move(0)
        inputs, targets = arguments = _copied(batch[:2])
        # If this mode fails, the guard will see that too.
        with watch(state_of(self._module)) as written, suppress(Exception):
            loss(self._pass(inputs), targets)
        pairs = zip(leaves(arguments), leaves(batch[:2]), strict=True)
        self._writes_to_rows = any(used._version or not used.equal(row) for used, row in pairs)
        self._written = written if written.containers or written.tensors else None
        if together:
            # Not every layer can be batched, and one that warns is slow.
            with suppress(Exception), warnings.catch_warnings(action="error"):
                origin = self.array(np.zeros((together, len(self._weights.centre))))
                with self._undoing_writes():
                    energy = self._rises(origin.requires_grad_(), batch, shared=True).sum()
                    bypassed = self._weights.reach(energy)
                    energy.backward(inputs=[origin])
                self._together = not bypassed

    def try_another_way(self) -> bool:
        if self._together:
            self._together = False
            return True
        if len(self._modes) == 1:
            return False
        self._modes.pop(0)
        self.prepare(self._loss, self._batch, together=0)
        return True

    def gradient(self, x: Tensor, batch: Tree, scale: float, shared: bool) -> tuple[Tensor, Tensor]:
        if self._together:
            return self._at_once(x, batch, scale, shared)
        gradient, all_losses = torch.empty_like(x), []
        scales = x.new_full(batch[2].shape[-1:], scale)
        for chain, (offset, row) in enumerate(zip(x, gradient, strict=True)):
            self._weights.move(offset)
            inputs, targets = self._own(batch[:2]) if shared else each(itemgetter(chain), batch[:2])
            with self._undoing_writes():
                losses = self._loss(self._pass(inputs), targets)
                all_losses.append(losses.detach())
                if losses.requires_grad:
                    self._weights.gradient(losses.to(x.dtype) @ scales, out=row)
                else:
                    row.zero_()
        return (torch.stack(all_losses) - batch[2]).sum(1) * scale, gradient

    def _at_once(self, x: Tensor, batch: Tree, scale: float, shared: bool) -> tuple[Tensor, Tensor]:
        x = x.detach().requires_grad_()
        with self._undoing_writes():
            energy = self._rises(x, batch, shared) * scale
            return energy.detach(), torch.autograd.grad(energy.sum(), x)[0]

    def _rises(self, x: Tensor, batch: Tree, shared: bool) -> Tensor:
        def rise(weights: dict[str, Tensor], batch: Tree) -> Tensor:
            inputs, targets, before = batch
            call = partial(torch.func.functional_call, self._module, weights)
            outputs = call((), inputs) if isinstance(inputs, Mapping) else call(inputs)
            return (self._loss(outputs, targets) - before).sum()

        weights = self._weights.by_name(self._weights.centre + x)
        if shared:
            return torch.func.vmap(rise, (0, None))(weights, self._own(batch))
        return torch.func.vmap(rise)(weights, batch)

    def _pass(self, inputs: Tree) -> Tree:
        if self._modes[0] is Mode.EVAL_EACH_PASS:
            torch_inference.evaluate(self._module)
        return _call(self._module, inputs)

    def _own(self, rows: Tree) -> Tree:
        """Rows that later passes will need too."""
        return _copied(rows) if self._writes_to_rows else rows

    def _undoing_writes(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._written is None else sandbox(self._written)

    def _note_state(self) -> None:
        self._state: State = state_of(self._module)
        self._as_trained = Snapshot(self._state)

    @contextmanager
    def _plain(self, offset: Tensor | None = None, noise: Noise | None = None) -> Iterator[None]:
        """The module as its user would have it, who had changed the weights and called `eval()`."""
        self._weights.move(0 if offset is None else offset)
        with ExitStack() as undo:
            undo.callback(Snapshot(self._state).restore)
            self._as_trained.restore()
            centres = [as_real(weight.detach()) for weight in self._trainable]
            undo.enter_context(sandbox(self._state))
            if noise:
                for weight, centre in zip(self._trainable, centres, strict=True):
                    moved = centre + torch.from_numpy(noise(tuple(centre.shape))).to(centre)
                    as_real(weight.detach()).copy_(moved)
            torch_inference.evaluate(self._module)
            yield


def _call(module: nn.Module, inputs: Tree, **keywords: Tensor) -> Tree:
    if isinstance(inputs, Mapping):
        return module(**{**inputs, **keywords})
    return module(*inputs, **keywords) if isinstance(inputs, tuple) else module(inputs, **keywords)


def _copied(tree: Tree) -> Tree:
    """A model or a loss may write to its arguments."""
    return each(torch.clone, tree)


def _detached(outputs: Tree) -> Tree:
    parts = each(lambda part: part.detach().clone() if isinstance(part, Tensor) else part, outputs)
    # Hugging Face's outputs are dicts whose entries are attributes too.
    return type(outputs)(**parts) if isinstance(outputs, Mapping) else parts
