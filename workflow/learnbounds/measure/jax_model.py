"""A JAX function `model(weights, inputs)` as a `Model`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from learnbounds.measure.jax_weights import choose_leaves
from learnbounds.measure.model import Loss, Noise
from learnbounds.measure.trees import Tree
from learnbounds.samplers.kinetic.kernel import Array
from learnbounds.support.arrays import Floats, Ints


@contextmanager
def in_full_precision(
    function: Callable[[Tree, Tree], Tree],
    weights: Tree,
    only: str | Sequence[str] | None,
    seed: int,
) -> Iterator["JaxNetwork"]:
    """On an accelerator, JAX would multiply float32 matrices in TF32 or bfloat16."""
    with jax.default_matmul_precision("highest"):
        yield JaxNetwork(function, weights, only, seed)


class JaxNetwork:
    """The function is pure, so there is one way to call it, and nothing to put back."""

    classes_come_last = True

    def __init__(
        self,
        function: Callable[[Tree, Tree], Tree],
        weights: Tree,
        only: str | Sequence[str] | None,
        seed: int,
    ) -> None:
        self._function = function
        self._leaves, self._structure = jax.tree.flatten(weights)
        leaves = choose_leaves(weights, only)
        self._trainable, self._moving = leaves.trainable, list(leaves.moving)
        self.n_trainable = sum(self._leaves[index].size for index in self._trainable)
        self.names = list(leaves.moving.values())
        widest = jnp.result_type(jnp.float32, *(self._leaves[index] for index in self._moving))
        self._dtype = jnp.finfo(widest).dtype
        self.eps, self.itemsize = float(jnp.finfo(self._dtype).eps), self._dtype.itemsize
        # Arguments of what is compiled, which would otherwise hold a copy.
        self._floats = {
            index: jnp.asarray(self._leaves[index], self._precision_for(self._leaves[index]))
            for index in leaves.inexact
        }
        self._key = jax.random.key(seed)
        self._outputs = jax.jit(self._call)

    def array(self, values: Floats) -> Array:
        return jnp.asarray(np.asarray(values, self._dtype))

    def numpy(self, array: Array) -> Floats:
        values = np.asarray(array)
        if np.iscomplexobj(values):
            values = np.stack([values.real, values.imag], -1)
        return np.asarray(values, np.float64)

    def join(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)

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
    @cache
    def compile(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled: Callable[..., Any] = jax.jit(partial(function, JaxNetwork))
        return compiled

    def centre(self) -> Iterator[Floats]:
        return (self.numpy(self._floats[index]) for index in self._moving)

    def free_bytes(self) -> int:
        (device, *_) = self._floats[self._moving[0]].devices()
        if "bytes_limit" in (memory := device.memory_stats() or {}):
            return int(memory["bytes_limit"] - memory["bytes_in_use"])
        return int(psutil.virtual_memory().available)

    def load(self, array: Any) -> Array:
        """Rows stay on the host, where picking them compiles nothing."""
        values = np.asarray(array)
        if jnp.issubdtype(values.dtype, jnp.inexact):
            return values.astype(self._precision_for(values), copy=False)
        return values

    def take(self, array: Array, rows: Ints | slice) -> Array:
        return jax.device_put(array[rows])

    def outputs(self, inputs: Tree, offset: Array | None = None) -> Tree:
        if offset is None:
            return self._outputs(self._floats, inputs)
        # On the host, where adding compiles nothing.
        return self._outputs(self._moved(jax.device_get(self._floats), np.asarray(offset)), inputs)

    def noisy_outputs(self, inputs: Tree, noise: Noise) -> Tree:
        floats = jax.device_get(self._floats)
        for index in self._trainable:
            shape = self.numpy(floats[index]).shape
            floats[index] = _added(floats[index], noise(shape).astype(self._dtype))
        return self._outputs(floats, inputs)

    def own_loss(self, inputs: Tree, labels: Array) -> None:
        return None

    def class_axis(self, inputs: Tree) -> None:
        return None

    def classes_last(self, array: Array) -> Array:
        return array.transpose(0, *range(2, array.ndim), 1)

    def log_softmax(self, logits: Array, axis: int = -1) -> Array:
        return jax.nn.log_softmax(logits, axis)

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), classes[:, None], 1)[:, 0]

    def empty_caches(self, inputs: Tree) -> None:
        pass

    def saved_bytes(self, inputs: Tree) -> int:
        kept = jax.eval_shape(lambda w: jax.vjp(lambda w: self._call(w, inputs), w), self._floats)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(kept))

    def prepare(self, loss: Loss, batch: Tree, together: int) -> None:
        def gradient(floats: Tree, x: Array, batch: Tree, scale: float, shared: bool) -> Any:
            def rise(offset: Array, batch: Tree) -> Array:
                inputs, targets, before = batch
                outputs = self._call(self._moved(floats, offset), inputs)
                return scale * (loss(outputs, targets) - before).sum()

            one = jax.value_and_grad(rise)
            if together:
                return jax.vmap(one, (0, None if shared else 0))(x, batch)
            if shared:
                return jax.lax.map(lambda offset: one(offset, batch), x)
            return jax.lax.map(lambda both: one(*both), (x, batch))

        self._gradient = jax.jit(gradient, static_argnums=4)

    def try_another_way(self) -> bool:
        return False

    def gradient(self, x: Array, batch: Tree, scale: float, shared: bool) -> tuple[Array, Array]:
        energy, gradient = self._gradient(self._floats, x, batch, scale, shared)
        return energy, gradient

    def _precision_for(self, array: Array) -> Any:
        return (
            jnp.promote_types(self._dtype, "complex64") if np.iscomplexobj(array) else self._dtype
        )

    def _moved(self, floats: dict[int, Array], offset: Array) -> dict[int, Array]:
        sizes = [floats[index].size * _reals_in_each(floats[index]) for index in self._moving]
        split = np.split if isinstance(offset, np.ndarray) else jnp.split
        parts = zip(self._moving, split(offset, np.cumsum(sizes)[:-1]), strict=True)
        return floats | {index: _added(floats[index], part) for index, part in parts}

    def _call(self, floats: dict[int, Array], inputs: Tree) -> Tree:
        leaves = [floats.get(index, leaf) for index, leaf in enumerate(self._leaves)]
        return self._function(self._structure.unflatten(leaves), inputs)


def _reals_in_each(weight: Array) -> int:
    return 2 if jnp.iscomplexobj(weight) else 1


def _added(weight: Array, reals: Array) -> Array:
    """A complex number takes two of the `reals`."""
    if jnp.iscomplexobj(weight):
        reals = reals.reshape(-1, 2)
        reals = reals[:, 0] + 1j * reals[:, 1]
    return weight + reals.reshape(weight.shape)


@partial(jax.jit, static_argnums=(1, 2))
def _normal(key: Array, shape: tuple[int, int], dtype: Any) -> tuple[Array, Array]:
    key, used = jax.random.split(key)
    return key, jax.random.normal(used, shape, dtype)
