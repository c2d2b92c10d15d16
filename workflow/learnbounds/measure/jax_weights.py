"""Which leaves of a JAX tree are weights. Flax keeps statistics and caches in the same tree."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from learnbounds.measure.model import chosen
from learnbounds.measure.trees import Tree
from learnbounds.support.errors import InputError

# The collections that Flax's own layers fill. No optimizer trains them.
_FLAX_STATE = {"batch_stats", "cache", "intermediates", "perturbations"}


class Leaves(NamedTuple):
    """Positions among the tree's leaves. Those that move have their names: paths, with dots."""

    inexact: list[int]
    trainable: list[int]
    moving: dict[int, str]


def choose_leaves(weights: Tree, only: str | Sequence[str] | None) -> Leaves:
    paths = jax.tree_util.tree_flatten_with_path(weights)[0]
    names = {
        index: _name(path)
        for index, (path, leaf) in enumerate(paths)
        if hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.inexact)
    }
    state = list(_state_paths(weights, ()))
    patterns = list(only) if isinstance(only, list | tuple | set) else [only]
    trainable, allowed = [], {}
    for index, name in names.items():
        path = paths[index][0]
        inside = [prefix for prefix in state if path[: len(prefix)] == prefix]
        if not inside:
            trainable.append(index)
        if not inside or _asked_for(inside[0], patterns):
            allowed[index] = name
    if not allowed:
        raise InputError("weights: give the model's weights, as a tree of arrays of floats")
    picked = chosen(list(allowed.values()), only)
    moving = {index: name for index, name in allowed.items() if name in picked}
    return Leaves(list(names), trainable, moving)


def _name(path: tuple[Any, ...]) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="."))


def _asked_for(collection: tuple[Any, ...], patterns: list[Any]) -> bool:
    """A collection of the user's own may hold weights, such as adapters. `only` can name it."""
    start = f"{_name(collection)}."
    named = any(f"{pattern}.".startswith(start) for pattern in patterns)
    return named and _name(collection[-1:]) not in _FLAX_STATE


def _state_paths(node: Tree, path: tuple[Any, ...]) -> Iterator[tuple[Any, ...]]:
    """The paths of the branches that are no weights."""
    branches = jax.tree_util.tree_flatten_with_path(node, lambda branch: branch is not node)[0]
    for keys, branch in branches:
        if not keys:
            continue
        if _is_state(node, (*path, *keys), branch):
            yield (*path, *keys)
        else:
            yield from _state_paths(branch, (*path, *keys))


def _is_state(parent: Tree, path: tuple[Any, ...], branch: Tree) -> bool:
    nnx, key = sys.modules.get("flax.nnx"), _name(path[-1:])
    if nnx and isinstance(branch, nnx.Variable):
        return not isinstance(branch, nnx.Param)
    if nnx and type(branch).__name__ == "VariableState":  # Before Flax 0.11.
        return not issubclass(branch.type, nnx.Param)
    if key == "batch_stats":
        return True
    if not isinstance(branch, Mapping) or "params" in [*_name(path).split("."), *branch]:
        return False
    uses_linen = "flax.linen" in sys.modules
    if isinstance(parent, Mapping) and "params" in parent:
        return key in _FLAX_STATE or uses_linen
    # A batch norm's statistics, in a tree such as `(params, statistics)`.
    return uses_linen and set(branch) == {"mean", "var"}
