"""Adapts a JAX function `model(weights, inputs)` to `Model`, whose methods are described there."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from learnbounds.measure.jax_weights import choose_leaves
from learnbounds.measure.model import Loss, LossBatch, Noise
from learnbounds.measure.trees import Tree
from learnbounds.measure.weight_names import Only
from learnbounds.samplers.kinetic.batch_friction import BatchFriction, row_factors
from learnbounds.samplers.kinetic.target import Array
from learnbounds.support.arrays import Floats, Ints


@contextmanager
def in_full_precision(
    function: Callable[[Tree, Tree], Tree], weights: Tree, only: Only, seed: int
) -> Iterator["JaxModel"]:
    """Yield the model. Without this, JAX multiplies in TF32 or bfloat16 on an accelerator."""
    with jax.default_matmul_precision("highest"):
        yield JaxModel(function, weights, only, seed)


class JaxModel:
    """The function is pure, so there is one way to call it, and nothing to put back.

    The weights are handled as the flat list of the tree's leaves, and are known by their index.
    """

    classes_come_last = True
    compiles_each_shape = True
    takes_labels = False

    def __init__(
        self, function: Callable[[Tree, Tree], Tree], weights: Tree, only: Only, seed: int
    ) -> None:
        self._function = function
        self._leaves, self._structure = jax.tree.flatten(weights)
        roles = choose_leaves(weights, only)
        self._trainable = roles.trainable
        self._moving = list(roles.moving)
        # The flat indices of the entries that move, for each leaf of which only some do.
        self._entries = {
            index: np.flatnonzero(mask) for index, mask in roles.masks.items() if mask is not None
        }
        self.n_trainable = sum(self._leaves[index].size for index in self._trainable)
        self.names = list(roles.moving.values())
        widest = jnp.result_type(jnp.float32, *(self._leaves[index] for index in self._moving))
        self._dtype = jnp.finfo(widest).dtype
        self.eps = float(jnp.finfo(self._dtype).eps)
        self.itemsize = self._dtype.itemsize
        # These are passed as arguments to the compiled functions, which would otherwise copy them.
        self._floats = {
            index: jnp.asarray(self._leaves[index], self._dtype_for(self._leaves[index]))
            for index in roles.floats
        }
        self.sizes = [
            _count_reals(self._moving_part(self._floats, index)) for index in self._moving
        ]
        self._device, *_ = self._floats[min(self._moving)].devices()
        self.is_vectorized = False
        self._key = jax.random.key(seed)
        self._outputs = jax.jit(self._call)
        self._losses = jax.jit(self._losses_of_chains, static_argnames="loss")

    @property
    def is_accelerated(self) -> bool:
        return bool(self._device.platform != "cpu")

    def array(self, values: Floats) -> Array:
        return jnp.asarray(np.asarray(values, self._dtype))

    def numpy(self, array: Array) -> Floats:
        values = np.asarray(array)
        if np.iscomplexobj(values):
            values = np.stack([values.real, values.imag], -1)
        return np.asarray(values, np.float64)

    def join(self, arrays: Sequence[Array]) -> Array:
        return jnp.concatenate(arrays)

    def normal(self, shape: tuple[int, int]) -> Array:
        self._key, values = _normal(self._key, shape, self._dtype)
        return values

    @staticmethod
    def add_product(array: Array, left: Array, right: Array) -> Array:
        return array + left * right

    @staticmethod
    def dots(left: Array, right: Array) -> Array:
        return (left * right).sum(-1)

    @staticmethod
    def tanh(array: Array) -> Array:
        return jnp.tanh(array)

    @staticmethod
    @cache
    def compile(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled: Callable[..., Any] = jax.jit(partial(function, JaxModel))
        return compiled

    def centre(self) -> Iterator[Floats]:
        return (self.numpy(self._moving_part(self._floats, index)) for index in self._moving)

    def free_bytes(self) -> int:
        memory = self._device.memory_stats() or {}
        if "bytes_limit" in memory:
            return int(memory["bytes_limit"] - memory["bytes_in_use"])
        return int(psutil.virtual_memory().available)

    def load(self, array: Any) -> Array:
        """The data start on the host, where picking rows needs no compilation."""
        values = np.asarray(array)
        if jnp.issubdtype(values.dtype, jnp.inexact):
            return values.astype(self._dtype_for(values), copy=False)
        return values

    def take(self, array: Array, rows: Ints | slice) -> Array:
        return jax.device_put(array[rows])

    def outputs(self, inputs: Tree, offset: Array | None = None) -> Tree:
        if offset is None:
            return self._outputs(self._floats, inputs)
        # The offset is added on the host, where that needs no compilation.
        moved = self._moved(jax.device_get(self._floats), np.asarray(offset))
        return self._outputs(moved, inputs)

    def noisy_outputs(self, inputs: Tree, noise: Noise) -> Tree:
        floats = jax.device_get(self._floats)
        for index in self._trainable:
            shape = self.numpy(floats[index]).shape
            floats[index] = _added(floats[index], noise(shape).astype(self._dtype))
        return self._outputs(floats, inputs)

    def trained_outputs(self, inputs: Tree) -> Tree:
        return self.outputs(inputs)

    def own_loss(self, inputs: Tree, labels: Array | None, offset: Array | None = None) -> None:
        return None

    def class_axis(self, inputs: Tree) -> None:
        return None

    def classes_last(self, array: Array) -> Array:
        return array.transpose(0, *range(2, array.ndim), 1)

    def log_softmax(self, logits: Array, axis: int = -1) -> Array:
        return jax.nn.log_softmax(logits, axis)

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), classes[:, None], 1)[:, 0]

    def slope(self, function: Callable[[Array], Array], at: Array) -> Array:
        return jax.grad(function)(at)

    def empty_caches(self, inputs: Tree) -> None:
        pass

    def saved_bytes(self, inputs: Tree) -> int:
        def outputs_and_saved(floats: Tree) -> Any:
            return jax.vjp(lambda floats: self._call(floats, inputs), floats)

        saved = jax.eval_shape(outputs_and_saved, self._floats)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(saved))

    def prepare(self, loss: Loss, batch: LossBatch, vectorized_chains: int) -> None:
        def gradient(
            floats: Tree,
            x: Array,
            batch: LossBatch,
            scale: float,
            shared: bool,
            friction: BatchFriction | None,
        ) -> Any:
            def rises_at(offset: Array, batch: LossBatch) -> Array:
                outputs = self._call(self._moved(floats, offset), batch.inputs)
                return loss(outputs, batch.targets) - batch.trained_losses

            def of_one_chain(arguments: tuple[Array, Array, LossBatch | None]) -> Any:
                offset, previous, own_batch = arguments
                rows = batch if own_batch is None else own_batch
                rises, backward = jax.vjp(partial(rises_at, batch=rows), offset)
                row_scales = jnp.full_like(rises, scale)
                if friction is not None:
                    row_scales *= row_factors(self, rises - rises_at(previous, rows), friction.gain)
                (gradient,) = backward(row_scales)
                return scale * rises.sum(), gradient

            previous = None if friction is None else friction.previous
            by_chain = (x, previous, None if shared else batch)
            if vectorized_chains:
                return jax.vmap(of_one_chain)(by_chain)
            return jax.lax.map(of_one_chain, by_chain)

        self.is_vectorized = vectorized_chains > 0
        self._gradient = jax.jit(gradient, static_argnames="shared")

    def try_another_way(self) -> bool:
        return False

    def gradient(
        self, x: Array, batch: LossBatch, scale: float, shared: bool, friction: BatchFriction | None
    ) -> tuple[Array, Array]:
        energy, gradient = self._gradient(self._floats, x, batch, scale, shared, friction)
        return energy, gradient

    def losses(self, x: Array, batch: LossBatch, loss: Loss) -> Array:
        return self._losses(self._floats, x, batch, loss)

    def _losses_of_chains(self, floats: Tree, x: Array, batch: LossBatch, loss: Loss) -> Array:
        def of_one_chain(offset: Array) -> Array:
            outputs = self._call(self._moved(floats, offset), batch.inputs)
            return loss(outputs, batch.targets).reshape(-1)

        if self.is_vectorized:
            return jax.vmap(of_one_chain)(x).T
        return jax.lax.map(of_one_chain, x).T

    def _dtype_for(self, array: Array) -> Any:
        if np.iscomplexobj(array):
            return jnp.promote_types(self._dtype, "complex64")
        return self._dtype

    def _moving_part(self, floats: dict[int, Array], index: int) -> Array:
        if index in self._entries:
            return floats[index].ravel()[self._entries[index]]
        return floats[index]

    def _moved(self, floats: dict[int, Array], offset: Array) -> dict[int, Array]:
        """Add one flat vector to the entries that move."""
        split = np.split if isinstance(offset, np.ndarray) else jnp.split
        offsets = split(offset, np.cumsum(self.sizes)[:-1])
        moved = dict(floats)
        for index, part in zip(self._moving, offsets, strict=True):
            moved[index] = _added(self._moving_part(floats, index), part)
            if index in self._entries:
                flat = jnp.ravel(floats[index]).at[self._entries[index]].set(moved[index])
                moved[index] = flat.reshape(floats[index].shape)
        return moved

    def _call(self, floats: dict[int, Array], inputs: Tree) -> Tree:
        leaves = [floats.get(index, leaf) for index, leaf in enumerate(self._leaves)]
        return self._function(self._structure.unflatten(leaves), inputs)


def _count_reals(weight: Array) -> int:
    return int(2 * weight.size if jnp.iscomplexobj(weight) else weight.size)


def _added(weight: Array, reals: Array) -> Array:
    """Add real numbers to a weight. Each complex entry takes two of them."""
    if jnp.iscomplexobj(weight):
        pairs = reals.reshape(-1, 2)
        reals = pairs[:, 0] + 1j * pairs[:, 1]
    return weight + reals.reshape(weight.shape)


@partial(jax.jit, static_argnums=(1, 2))
def _normal(key: Array, shape: tuple[int, int], dtype: Any) -> tuple[Array, Array]:
    """Return the next key, and standard normal numbers."""
    key, subkey = jax.random.split(key)
    return key, jax.random.normal(subkey, shape, dtype)
