"""Brings what a loader yields into one form: a pair or a dict of NumPy arrays, along the rows."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import default_collate

from learnbounds.measure.dict_batches import numeric_columns
from learnbounds.measure.trees import Tree, leaves, map_leaves
from learnbounds.support.errors import InputError


def as_batches(rows: Sequence[Any]) -> list[Any]:
    """Make batches of a Dataset's rows. Dicts may differ in length, and then start a new batch."""
    if not isinstance(rows[0], Mapping):
        return [default_collate(list(rows))]
    tensors = [
        {key: _as_tensor(key, value) for key, value in numeric_columns(row).items()} for row in rows
    ]
    return [default_collate(list(alike)) for _, alike in groupby(tensors, _shapes)]


def _shapes(row: Mapping[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {key: tensor.shape for key, tensor in row.items()}


def _as_tensor(key: str, value: Any) -> torch.Tensor:
    try:
        return torch.as_tensor(value)
    except (TypeError, ValueError, RuntimeError):
        raise InputError(f"data: {key!r} holds no array of numbers; remove it") from None


def as_arrays(batch: Any) -> Tree:
    """Check a batch, and return it in NumPy. It may share its memory with the original."""
    if isinstance(batch, Mapping):
        batch = numeric_columns(batch)
        for key, value in batch.items():
            if not _has_rows(value):
                raise InputError(
                    f"data: {key!r} in a batch is no tensor with a row for each sample; remove it, "
                    "or have the loader's collate_fn make one"
                )
        if not batch:
            raise InputError("data: it holds only text; give what the tokenizer makes of it")
    elif isinstance(batch, tuple | list) and len(batch) == 2 and all(map(_has_rows, leaves(batch))):
        batch = tuple(batch)
    else:
        raise InputError("data: each batch must be a pair (inputs, targets) or a dict, of tensors")
    lengths = [len(part) for part in leaves(batch)]
    if len(set(lengths)) > 1:
        raise InputError(f"data: a batch's tensors have {lengths} rows; give each the same number")
    return map_leaves(_to_numpy, batch)


def _has_rows(part: Any) -> bool:
    return isinstance(part, torch.Tensor | np.ndarray) and part.ndim > 0


def _to_numpy(part: torch.Tensor | NDArray[Any]) -> NDArray[Any]:
    if isinstance(part, np.ndarray):
        return part
    if part.dtype == torch.bfloat16:
        part = part.float()  # NumPy has no such type.
    return np.asarray(part.numpy(force=True))
