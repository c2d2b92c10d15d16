"""Brings the argument `data` of `measure_llc` into one form: trees of inputs and targets."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from learnbounds.measure.dict_batches import numeric_columns
from learnbounds.measure.lazy_rows import LazyRows, derived, memory_limit
from learnbounds.measure.model import ONE_GRAPH_ADVICE, Model
from learnbounds.measure.trees import Tree, leaves, map_leaves
from learnbounds.samplers.kinetic.deadline import Deadline
from learnbounds.support.errors import InputError

# NumPy's kinds of dtype for objects, bytes and text.
_NOT_NUMBERS = ("O", "S", "U")


@dataclass(frozen=True)
class NetworkData:
    """The inputs and the targets of all the rows. Absent targets are None, or () once loaded.

    Attributes
    ----------
    is_dict
        Whether they were given as one dict, whose `labels` are the targets.
    ragged_keys
        The keys whose batches differed in length, so that some rows were extended with padding.
    is_shuffled
        Whether a second reading gave the rows in another order.
    """

    inputs: Tree
    targets: Tree
    is_dict: bool = False
    ragged_keys: tuple[str, ...] = ()
    is_shuffled: bool = False


def read_data(data: Any, model: Any, files: ExitStack, deadline: Deadline) -> NetworkData:
    """Read `data` for the user's `model`. Temporary files last until `files` is closed."""
    if isinstance(data, Mapping) and hasattr(data, "column_names"):
        raise InputError(f"data: it has the splits {list(data)}; give one of them")
    ragged_keys: tuple[str, ...] = ()
    is_shuffled = False
    if "torch" in sys.modules:
        if _has_lists_of_tokens(data):
            data = _rows_of(data)
        if _comes_in_pieces(data):
            from learnbounds.measure.torch_data import read

            data, ragged_keys, is_shuffled = read(data, _pad_token_of(model), files, deadline)
    if isinstance(data, Mapping):
        inputs = {key: _list_as_array(value) for key, value in numeric_columns(data).items()}
        return NetworkData(inputs, inputs.pop("labels", None), True, ragged_keys, is_shuffled)
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise InputError(
            "data: give (inputs, targets), a dict of tensors, or a PyTorch Dataset or DataLoader "
            "of either"
        )
    inputs, targets = data
    return NetworkData(_list_as_array(inputs), _list_as_array(targets), is_shuffled=is_shuffled)


def _has_lists_of_tokens(data: Any) -> bool:
    """A tokenizer gives these unless it is asked for tensors, and they may differ in length."""
    return isinstance(data, Mapping) and isinstance(data.get("input_ids"), list)


def _rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    _check_lengths([len(column) for column in columns.values()])
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _comes_in_pieces(data: Any) -> bool:
    """Return whether this is a Dataset, a loader, a stream, or a list of dicts."""
    if isinstance(data, sys.modules["torch"].utils.data.Dataset) or hasattr(data, "column_names"):
        return True
    if isinstance(data, list) and data and all(isinstance(part, Mapping) for part in data):
        # Two dicts may also be the inputs and the targets.
        return len(data) != 2 or "labels" in data[0] or "input_ids" in data[1]
    if isinstance(data, Sequence | Mapping) or hasattr(data, "shape"):
        return False
    # A wrapper around a DataLoader need be no more than iterable.
    return isinstance(data, Iterable)


def _pad_token_of(model: Any) -> int:
    """A causal model that classifies finds the end of a text by the pad token of its config."""
    layers = model.modules() if hasattr(model, "modules") else []
    for layer in layers:
        token = getattr(getattr(layer, "config", None), "pad_token_id", None)
        if isinstance(token, int):
            return token
    return 0


def _list_as_array(tree: Tree) -> Tree:
    """A list of numbers is meant as an array, and not as a tree."""
    if isinstance(tree, list) and all(np.isscalar(leaf) for leaf in leaves(tree)):
        return np.array(tree)
    return tree


def load_data(model: Model, data: NetworkData, needs_targets: bool) -> NetworkData:
    """Check the arrays, and convert them for the model."""
    if data.targets is None and (data.is_dict or not needs_targets):
        data = replace(data, targets=())
    _check_arrays(leaves((data.inputs, data.targets)))

    def load(array: Any) -> Any:
        if isinstance(array, np.ndarray) and array.nbytes > memory_limit():
            # It may be mapped from a file, and converting it whole would copy it into memory.
            array = LazyRows(len(array), array.__getitem__)
        return derived(model.load, array)

    return replace(
        data, inputs=map_leaves(load, data.inputs), targets=map_leaves(load, data.targets)
    )


def _check_arrays(arrays: Sequence[Any]) -> None:
    for array in arrays:
        kind = getattr(getattr(array, "dtype", None), "kind", None)
        if not getattr(array, "shape", ()) or kind in _NOT_NUMBERS:
            raise InputError(
                f"data: it holds a {type(array).__name__} that is no array of numbers; give "
                f"inputs and targets with one row for each sample. {ONE_GRAPH_ADVICE}"
            )
    _check_lengths([array.shape[0] for array in arrays])


def _check_lengths(lengths: list[int]) -> None:
    if len(set(lengths)) != 1:
        raise InputError(
            f"data: its arrays have {lengths} rows; give each the same number. {ONE_GRAPH_ADVICE}"
        )
    if min(lengths) == 0:
        raise InputError("data: it has no rows; give some")
