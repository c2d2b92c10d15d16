"""Adapts a PyTorch module to `Model`, whose methods are described there.

The module works on copies of its tensors, and is put back as it was afterwards.
"""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from learnbounds.measure import torch_inference, torch_probes
from learnbounds.measure.model import Loss, LossBatch, Noise
from learnbounds.measure.torch_arrays import TorchArrays
from learnbounds.measure.torch_inference import InferenceMode
from learnbounds.measure.torch_memory import as_real
from learnbounds.measure.torch_settings import exact_settings
from learnbounds.measure.torch_state import SavedContents, sandbox, state_of, watch_writes
from learnbounds.measure.torch_weights import ChosenWeight, MovingWeights
from learnbounds.measure.trees import Tree, leaves, logits_of, map_leaves
from learnbounds.measure.weight_names import Mask, Only, chosen, union
from learnbounds.samplers.kinetic.batch_friction import BatchFriction, row_factors
from learnbounds.support.arrays import Floats
from learnbounds.support.errors import InputError


@contextmanager
def borrowed(module: nn.Module, only: Only, seed: int) -> Iterator["TorchModel"]:
    """Yield the module in inference, on copies of its tensors. However it ends, all is put back."""
    moving = _moving_weights(module, only)
    trainable = [weight for weight in module.parameters() if weight.requires_grad]
    # Half precision cannot resolve a step, so float32 is the least.
    double = any(weight.dtype in (torch.float64, torch.complex128) for weight, _ in moving.values())
    dtype = torch.float64 if double else torch.float32

    with ExitStack() as undo:
        undo.enter_context(exact_settings(module))
        _save_script_state(module, undo)
        undo.enter_context(sandbox(state_of(module), half_to=dtype))
        torch_inference.refuse_gradient_masks(moving)
        _remove_gradient_hooks(module, undo)
        torch_inference.bypass_memoization(module, undo)
        torch_inference.unmerge(module)
        for weight in module.parameters():
            weight.requires_grad_(False)
        # A cache may tell by the weights' versions whether it is still valid.
        torch.autograd.graph.increment_version(trainable)
        yield TorchModel(module, moving, trainable, dtype, seed)


def _moving_weights(module: nn.Module, only: Only) -> dict[str, ChosenWeight]:
    all_names = dict(module.named_parameters(remove_duplicate=False))
    if any(nn.parameter.is_lazy(weight) for weight in all_names.values()):
        raise InputError("model: it has lazy weights that are not made yet; train or load it first")
    shapes = {name: tuple(w.shape) for name, w in all_names.items() if w.requires_grad}
    if not shapes:
        raise InputError("model: no weight can move; call requires_grad_() on those that should")
    # A tied weight can be chosen by any of its names, and moves once.
    masks: dict[int, Mask] = {}
    for name, mask in chosen(shapes, only).items():
        key = id(all_names[name])
        masks[key] = union(masks[key], mask) if key in masks else mask
    moving = {
        name: ChosenWeight(weight, masks[id(weight)])
        for name, weight in module.named_parameters()
        if id(weight) in masks
    }
    if len({weight.device for weight, _ in moving.values()}) > 1:
        raise InputError(
            "model: the weights that move are on several devices; put them on one, or name those "
            "of one device with `only`"
        )
    if any(weight.is_inference() for weight, _ in moving.values()):
        raise InputError("model: its weights have no gradient; build it outside inference_mode()")
    return moving


def _save_script_state(module: nn.Module, undo: ExitStack) -> None:
    """TorchScript keeps the mode and the buffers outside the attributes that a sandbox restores."""
    for layer in module.modules():
        if isinstance(layer, torch.jit.ScriptModule):
            undo.callback(setattr, layer, "training", layer.training)
            for name, buffer in layer.named_buffers(recurse=False):
                undo.callback(setattr, layer, name, buffer)


def _remove_gradient_hooks(module: nn.Module, undo: ExitStack) -> None:
    for weight in module.parameters():
        if hooks := weight._backward_hooks:
            undo.callback(hooks.update, hooks.copy())
            hooks.clear()


class TorchModel(TorchArrays):
    """Every pass starts from the same state, whatever the one before has written.

    There are several ways to take a gradient, and `try_another_way` goes from the fastest to the
    most general: all chains at once through `vmap`, and then one chain at a time in each
    `InferenceMode`.
    """

    classes_come_last = False
    compiles_each_shape = False
    takes_labels = True

    def __init__(
        self,
        module: nn.Module,
        moving: dict[str, ChosenWeight],
        trainable: list[Tensor],
        dtype: torch.dtype,
        seed: int,
    ) -> None:
        self._module = module
        self._trainable = trainable
        self._weights = MovingWeights(moving, list(state_of(module).tensors.values()), dtype)
        super().__init__(dtype, self._weights.centre.device, seed)
        self.n_trainable = sum(weight.numel() for weight in trainable)
        self.names = list(self._weights.shapes)
        self.sizes = [shape.numel() for shape in self._weights.shapes.values()]
        self.is_vectorized = False
        self._mode, *self._untried_modes = InferenceMode
        self._save_state()

    def centre(self) -> Iterator[Floats]:
        return map(self.numpy, self._weights.split(self._weights.centre))

    def outputs(self, inputs: Tree, offset: Tensor | None = None) -> Tree:
        # This is not under `no_grad`, where a transformer would take another path.
        with self._as_in_plain_call(offset):
            return _detached(_call(self._module, _copied(inputs)))

    def noisy_outputs(self, inputs: Tree, noise: Noise) -> Tree:
        with self._as_in_plain_call(noise=noise):
            return _detached(_call(self._module, _copied(inputs)))

    def trained_outputs(self, inputs: Tree) -> Tree:
        self._weights.move(0)
        with self._undoing_writes():
            return _detached(self._forward(self._protected(inputs)))

    def own_loss(
        self, inputs: Tree, labels: Tensor | None, offset: Tensor | None = None
    ) -> float | None:
        with self._as_in_plain_call(offset):
            return torch_probes.own_loss(partial(_call, self._module, _copied(inputs)), labels)

    def class_axis(self, inputs: Tree) -> int | None:
        def logits() -> Tensor:
            with sandbox(state_of(self._module)):
                return logits_of(_call(self._module, _copied(inputs))).detach()

        with self._as_in_plain_call():
            return torch_probes.class_axis(logits)

    def empty_caches(self, inputs: Tree) -> None:
        torch_inference.empty_caches(self._module, lambda: _call(self._module, _copied(inputs)))
        self._save_state()

    def saved_bytes(self, inputs: Tree) -> int:
        sizes = []

        def count(tensor: Tensor) -> Tensor:
            sizes.append(tensor.nbytes)
            return tensor.detach()

        with (
            self._as_in_plain_call(),
            torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor),
        ):
            outputs = _call(self._module, inputs)
        # The loss saves about two more copies of the outputs.
        output_bytes = sum(getattr(part, "nbytes", 0) for part in leaves(outputs))
        return sum(sizes) + 2 * output_bytes

    def prepare(self, loss: Loss, batch: LossBatch, vectorized_chains: int) -> None:
        self._loss = loss
        self._trial_batch = batch
        self._as_trained.restore()
        torch_inference.set_mode(self._module, self._mode)
        self._weights.move(0)
        self._find_writes(batch)
        self.is_vectorized = vectorized_chains > 0 and self._can_vectorize(batch, vectorized_chains)

    def try_another_way(self) -> bool:
        if self.is_vectorized:
            self.is_vectorized = False
            return True
        if not self._untried_modes:
            return False
        self._mode = self._untried_modes.pop(0)
        self.prepare(self._loss, self._trial_batch, vectorized_chains=0)
        return True

    def gradient(
        self,
        x: Tensor,
        batch: LossBatch,
        scale: float,
        shared: bool,
        friction: BatchFriction | None,
    ) -> tuple[Tensor, Tensor]:
        if self.is_vectorized:
            return self._vectorized_gradient(x, batch, scale, shared, friction)
        return self._sequential_gradient(x, batch, scale, shared, friction)

    def losses(self, x: Tensor, batch: LossBatch, loss: Loss) -> Tensor:
        rows = (batch.inputs, batch.targets)
        if self.is_vectorized:
            # With no gradient to follow, a transformer would take another path.
            with self._undoing_writes():
                losses = self._vectorized_losses(
                    x.detach().requires_grad_(), rows, loss, shared=True
                )
            return losses.detach().reshape(len(x), -1).T.to(x.dtype)
        by_chain = []
        for offset in x:
            with self._losses_at(offset, rows, loss) as losses:
                by_chain.append(losses.detach().reshape(-1))
        return torch.stack(by_chain, 1).to(x.dtype)

    def _find_writes(self, batch: LossBatch) -> None:
        """Make a trial pass, to see what it writes to. Only that has to be protected later."""
        rows = (batch.inputs, batch.targets)
        inputs, targets = _copied(rows)
        # If this mode fails, the guard will see that too.
        with watch_writes(state_of(self._module)) as written, suppress(Exception):
            self._loss(self._forward(inputs), targets)
        self._writes_to_rows = any(
            used._version or not used.equal(original)
            for used, original in zip(leaves((inputs, targets)), leaves(rows), strict=True)
        )
        self._written = written if written.containers or written.tensors else None

    def _can_vectorize(self, batch: LossBatch, chains: int) -> bool:
        # Not every layer can be vectorized, and one that warns about it is slow.
        with suppress(Exception), warnings.catch_warnings(action="error"):
            origin = self.array(np.zeros((chains, len(self._weights.centre))))
            with self._undoing_writes():
                energy = self._vectorized_rises(origin.requires_grad_(), batch, shared=True).sum()
                # A weight that the model reaches by another route than its name would not move.
                uses_own_tensors = self._weights.affect(energy)
                energy.backward(inputs=[origin])
            return not uses_own_tensors
        return False

    def _sequential_gradient(
        self,
        x: Tensor,
        batch: LossBatch,
        scale: float,
        shared: bool,
        friction: BatchFriction | None,
    ) -> tuple[Tensor, Tensor]:
        rows = (batch.inputs, batch.targets)
        row_scales = x.new_full(batch.trained_losses.shape[-1:], scale)
        gradient = torch.empty_like(x)
        all_losses = []
        for chain, (offset, chain_gradient) in enumerate(zip(x, gradient, strict=True)):
            chain_rows = rows if shared else map_leaves(itemgetter(chain), rows)
            if friction is not None:
                with self._losses_at(friction.previous[chain], chain_rows, self._loss) as losses:
                    before = losses.detach()
            with self._losses_at(offset, chain_rows, self._loss) as losses:
                all_losses.append(losses.detach())
                if friction is not None:
                    row_scales = scale * row_factors(self, losses.detach() - before, friction.gain)
                if losses.requires_grad:
                    total = losses.to(x.dtype) @ row_scales.to(x.dtype)
                    self._weights.gradient(total, out=chain_gradient)
                else:
                    chain_gradient.zero_()
        energy = (torch.stack(all_losses) - batch.trained_losses).sum(1) * scale
        return energy, gradient

    @contextmanager
    def _losses_at(self, offset: Tensor, rows: Tree, loss: Loss) -> Iterator[Tensor]:
        """Yield each row's loss. What the pass writes is undone after the gradient is taken."""
        self._weights.move(offset)
        inputs, targets = self._protected(rows)
        with self._undoing_writes():
            yield loss(self._forward(inputs), targets)

    def _vectorized_gradient(
        self,
        x: Tensor,
        batch: LossBatch,
        scale: float,
        shared: bool,
        friction: BatchFriction | None,
    ) -> tuple[Tensor, Tensor]:
        if friction is not None:
            # With no gradient to follow, a transformer would take another path.
            previous = friction.previous.detach().requires_grad_()
            with self._undoing_writes():
                before = self._vectorized_rises(previous, batch, shared).detach()
        x = x.detach().requires_grad_()
        with self._undoing_writes():
            rises = self._vectorized_rises(x, batch, shared)
            row_scales = torch.full_like(rises, scale)
            if friction is not None:
                of_one_chain = partial(row_factors, self, gain=friction.gain)
                row_scales *= torch.func.vmap(of_one_chain)(rises.detach() - before)
            (gradient,) = torch.autograd.grad(rises, x, row_scales)
        return rises.detach().sum(1) * scale, gradient

    def _vectorized_rises(self, x: Tensor, batch: LossBatch, shared: bool) -> Tensor:
        """Return the rise in loss of each chain and row."""
        rows = (batch.inputs, batch.targets)
        return self._vectorized_losses(x, rows, self._loss, shared) - batch.trained_losses

    def _vectorized_losses(self, x: Tensor, rows: Tree, loss: Loss, shared: bool) -> Tensor:
        def of_one_chain(weights: dict[str, Tensor], rows: Tree) -> Tensor:
            inputs, targets = rows
            call = partial(torch.func.functional_call, self._module, weights)
            if isinstance(inputs, Mapping):
                return loss(call(args=(), kwargs=inputs), targets)
            return loss(call(_arguments(inputs)), targets)

        weights = self._weights.by_name(self._weights.centre + x)
        batch_axis = None if shared else 0
        return torch.func.vmap(of_one_chain, (0, batch_axis))(weights, self._protected(rows))

    def _forward(self, inputs: Tree) -> Tree:
        if self._mode is InferenceMode.EVAL_EACH_PASS:
            torch_inference.evaluate(self._module)
        return _call(self._module, inputs)

    def _protected(self, rows: Tree) -> Tree:
        """Copy rows that later passes will need too, if a pass writes to them."""
        return _copied(rows) if self._writes_to_rows else rows

    def _undoing_writes(self) -> AbstractContextManager[Any]:
        return nullcontext() if self._written is None else sandbox(self._written)

    def _save_state(self) -> None:
        self._state = state_of(self._module)
        self._as_trained = SavedContents(self._state)

    @contextmanager
    def _as_in_plain_call(
        self, offset: Tensor | None = None, noise: Noise | None = None
    ) -> Iterator[None]:
        """Set the module up as its user would, by changing the weights and calling `eval()`."""
        self._weights.move(0 if offset is None else offset)
        with ExitStack() as undo:
            undo.callback(SavedContents(self._state).restore)
            self._as_trained.restore()
            # These keep the values from before the sandbox, so tied weights get their noise once.
            originals = [as_real(weight.detach()) for weight in self._trainable]
            undo.enter_context(sandbox(self._state))
            if noise is not None:
                for weight, original in zip(self._trainable, originals, strict=True):
                    moved = original + torch.from_numpy(noise(tuple(original.shape))).to(original)
                    as_real(weight.detach()).copy_(moved)
            torch_inference.evaluate(self._module)
            yield


def _call(module: nn.Module, inputs: Tree, **keywords: Tensor) -> Tree:
    if isinstance(inputs, Mapping):
        return module(**{**inputs, **keywords})
    return module(*_arguments(inputs), **keywords)


def _arguments(inputs: Tree) -> tuple[Tree, ...]:
    return tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)


def _copied(tree: Tree) -> Tree:
    """Copy the arguments of a model or a loss, which may write to them."""
    return map_leaves(torch.clone, tree)


def _detached(outputs: Tree) -> Tree:
    def detach(part: Any) -> Any:
        return part.detach().clone() if isinstance(part, Tensor) else part

    parts = map_leaves(detach, outputs)
    # Hugging Face's outputs are dicts whose entries are attributes too.
    return type(outputs)(**parts) if isinstance(outputs, Mapping) else parts
