"""A JAX function `model(weights, inputs)` as a `Model`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import psutil

from learnbounds.measure.network import Loss, chosen
from learnbounds.measure.trees import Tree
from learnbounds.samplers.kinetic.kernel import Array
from learnbounds.support.arrays import Floats, Ints
from learnbounds.support.errors import InputError


class JaxNetwork:
    """The floating-point leaves of `weights` can move. Their names are their paths, with dots."""

    def __init__(
        self,
        function: Callable[[Tree, Tree], Tree],
        weights: Tree,
        only: str | Sequence[str] | None,
        seed: int,
    ) -> None:
        paths, self._structure = jax.tree_util.tree_flatten_with_path(weights)
        names = {
            index: jax.tree_util.keystr(path, simple=True, separator=".")
            for index, (path, leaf) in enumerate(paths)
            if hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.floating)
        }
        if not names:
            raise InputError("weights: give the model's weights, as a tree of arrays of floats")
        picked = chosen(list(names.values()), only)
        self._function, self._leaves = function, [leaf for _, leaf in paths]
        self._moving = [index for index, name in names.items() if name in picked]
        self._dtype = jnp.result_type(jnp.float32, *(self._leaves[i] for i in self._moving))
        self.eps, self.itemsize = float(jnp.finfo(self._dtype).eps), self._dtype.itemsize
        # Arguments of what is compiled, which would otherwise hold a copy.
        self._floats = {index: jnp.asarray(self._leaves[index], self._dtype) for index in names}
        self._key = jax.random.key(seed)
        self._outputs = jax.jit(self._call)

    def array(self, values: Floats) -> Array:
        return jnp.asarray(np.asarray(values, self._dtype))

    def numpy(self, array: Array) -> Floats:
        return np.asarray(array, np.float64)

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
        floating = jnp.issubdtype(values.dtype, jnp.floating)
        return values.astype(self._dtype, copy=False) if floating else values

    def take(self, array: Array, rows: Ints | slice) -> Array:
        return jax.device_put(array[rows])

    def outputs(self, inputs: Tree) -> Tree:
        return self._outputs(self._floats, inputs)

    def log_softmax(self, logits: Array) -> Array:
        return jax.nn.log_softmax(logits)

    def cross_entropy(self, logits: Array, classes: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), classes[:, None], 1)[:, 0]

    def saved_bytes(self, inputs: Tree) -> int:
        kept = jax.eval_shape(lambda w: jax.vjp(lambda w: self._call(w, inputs), w), self._floats)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(kept))

    def prepare(self, loss: Loss, batch: Tree, together: int) -> None:
        ends = np.cumsum([self._floats[index].size for index in self._moving])[:-1]

        def gradient(floats: Tree, x: Array, batch: Tree, scale: float, shared: bool) -> Any:
            def rise(offset: Array, batch: Tree) -> Array:
                inputs, targets, before = batch
                moved = {
                    index: floats[index] + part.reshape(floats[index].shape)
                    for index, part in zip(self._moving, jnp.split(offset, ends), strict=True)
                }
                return scale * (loss(self._call(floats | moved, inputs), targets) - before).sum()

            one = jax.value_and_grad(rise)
            if together:
                return jax.vmap(one, (0, None if shared else 0))(x, batch)
            if shared:
                return jax.lax.map(lambda offset: one(offset, batch), x)
            return jax.lax.map(lambda both: one(*both), (x, batch))

        self._gradient = jax.jit(gradient, static_argnums=4)

    def gradient(self, x: Array, batch: Tree, scale: float, shared: bool) -> tuple[Array, Array]:
        energy, gradient = self._gradient(self._floats, x, batch, scale, shared)
        return energy, gradient

    def _call(self, floats: dict[int, Array], inputs: Tree) -> Tree:
        leaves = [floats.get(index, leaf) for index, leaf in enumerate(self._leaves)]
        return self._function(self._structure.unflatten(leaves), inputs)


@partial(jax.jit, static_argnums=(1, 2))
def _normal(key: Array, shape: tuple[int, int], dtype: Any) -> tuple[Array, Array]:
    key, used = jax.random.split(key)
    return key, jax.random.normal(used, shape, dtype)
