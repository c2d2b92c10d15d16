"""Brings the argument `data` of `measure_llc` into one form: trees of inputs and targets."""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from learnbounds.measure.model import Model
from learnbounds.measure.trees import Tree, leaves, map_leaves
from learnbounds.support.errors import InputError

# NumPy's kinds of dtype for objects, bytes and text.
_NOT_NUMBERS = ("O", "S", "U")


def as_pair(data: Any) -> Any:
    """Read a PyTorch Dataset or loader into (inputs, targets), and leave anything else as it is."""
    torch_data = sys.modules.get("torch.utils.data")
    if torch_data and (isinstance(data, torch_data.Dataset) or _may_be_a_loader(data)):
        from learnbounds.measure.torch_data import read_pair

        return read_pair(data)
    return data


def _may_be_a_loader(data: Any) -> bool:
    """A wrapper around a DataLoader need be no more than iterable."""
    if isinstance(data, Sequence | Mapping | Iterator) or hasattr(data, "shape"):
        return False
    return isinstance(data, Iterable)


def load_pair(model: Model, pair: Any, needs_targets: bool) -> tuple[Tree, Tree]:
    """Check (inputs, targets) and convert them for the model. Absent targets become ()."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(
            "data: give (inputs, targets), or a PyTorch Dataset or DataLoader of pairs"
        )
    inputs, targets = pair
    if targets is None and not needs_targets:
        targets = ()
    inputs = _list_as_array(inputs)
    targets = _list_as_array(targets)
    _check_arrays(leaves((inputs, targets)))
    return map_leaves(model.load, inputs), map_leaves(model.load, targets)


def _list_as_array(tree: Tree) -> Tree:
    """A list of numbers is meant as an array, and not as a tree."""
    if isinstance(tree, list) and all(np.isscalar(leaf) for leaf in leaves(tree)):
        return np.array(tree)
    return tree


def _check_arrays(arrays: Sequence[Any]) -> None:
    for array in arrays:
        kind = getattr(getattr(array, "dtype", None), "kind", None)
        if not getattr(array, "shape", ()) or kind in _NOT_NUMBERS:
            raise InputError(
                f"data: it holds a {type(array).__name__} that is no array of numbers; give "
                "inputs and targets with one row for each sample"
            )
    lengths = [array.shape[0] for array in arrays]
    if len(set(lengths)) != 1:
        raise InputError(f"data: its arrays have {lengths} rows; give each the same number")
    if min(lengths) < 2:
        raise InputError(f"data: it has {min(lengths)} rows; give at least 2")
