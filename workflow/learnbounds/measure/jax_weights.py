"""Tells which leaves of a JAX tree are weights.

Flax keeps *state*, such as batch norm's statistics and caches, in the same tree as the weights.
State never moves, unless it is a collection of the user's own that `only` names.
"""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp

from learnbounds.measure.trees import Tree
from learnbounds.measure.weight_names import Mask, Only, chosen, is_within, patterns_of
from learnbounds.support.errors import InputError

# The keys that lead from the root of a tree to a branch or a leaf.
KeyPath: TypeAlias = tuple[Any, ...]

# The collections that Flax's own layers fill. No optimizer trains them.
_FLAX_STATE = {"batch_stats", "cache", "intermediates", "perturbations"}


class LeafRoles(NamedTuple):
    """Indices among the tree's leaves. `moving` maps each index to the leaf's dotted name."""

    floats: list[int]
    trainable: list[int]
    moving: dict[int, str]
    masks: dict[int, Mask]


def choose_leaves(weights: Tree, only: Only) -> LeafRoles:
    paths_and_leaves, _ = jax.tree_util.tree_flatten_with_path(weights)
    float_paths = {
        index: path
        for index, (path, leaf) in enumerate(paths_and_leaves)
        if hasattr(leaf, "dtype") and jnp.issubdtype(leaf.dtype, jnp.inexact)
    }
    state_paths = list(_state_paths(weights, ()))
    trainable = []
    movable = {}
    for index, path in float_paths.items():
        collection = next((state for state in state_paths if path[: len(state)] == state), None)
        if collection is None:
            trainable.append(index)
        if collection is None or _is_asked_for(collection, only):
            movable[index] = _name(path)
    if not movable:
        raise InputError("weights: give the model's weights, as a tree of arrays of floats")
    leaves = jax.tree.leaves(weights)
    by_name = chosen({name: leaves[index].shape for index, name in movable.items()}, only)
    moving = {index: name for index, name in movable.items() if name in by_name}
    masks = {index: by_name[name] for index, name in moving.items()}
    return LeafRoles(list(float_paths), trainable, moving, masks)


def _name(path: KeyPath) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="."))


def _is_asked_for(collection: KeyPath, only: Only) -> bool:
    """A collection of the user's own may hold weights, such as adapters, so `only` can name it."""
    is_named = any(is_within(str(pattern), _name(collection)) for pattern in patterns_of(only))
    return is_named and _name(collection[-1:]) not in _FLAX_STATE


def _state_paths(node: Tree, path: KeyPath) -> Iterator[KeyPath]:
    """Yield the paths of the branches below `node` that hold state."""
    children, _ = jax.tree_util.tree_flatten_with_path(node, is_leaf=lambda part: part is not node)
    for keys, child in children:
        if not keys:
            continue  # The node is a leaf itself.
        child_path = (*path, *keys)
        if _is_state(node, child_path, child):
            yield child_path
        else:
            yield from _state_paths(child, child_path)


def _is_state(parent: Tree, path: KeyPath, branch: Tree) -> bool:
    nnx = sys.modules.get("flax.nnx")
    if nnx and isinstance(branch, nnx.Variable):
        return not isinstance(branch, nnx.Param)
    if nnx and type(branch).__name__ == "VariableState":  # Flax has these before version 0.11.
        return not issubclass(branch.type, nnx.Param)
    key = _name(path[-1:])
    if key == "batch_stats":
        return True
    if not isinstance(branch, Mapping):
        return False
    if "params" in _name(path).split(".") or "params" in branch:
        return False
    uses_linen = "flax.linen" in sys.modules
    if isinstance(parent, Mapping) and "params" in parent:
        # In Linen's variables, every collection beside `params` is state.
        return key in _FLAX_STATE or uses_linen
    # These are a batch norm's statistics, in a tree such as `(params, statistics)`.
    return uses_linen and set(branch) == {"mean", "var"}
