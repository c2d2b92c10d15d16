"""A PyTorch Dataset or DataLoader, read into memory. The loss must be one fixed function."""

from collections.abc import Iterator
from typing import Any

import psutil
import torch
from torch.utils.data import DataLoader, IterableDataset, TensorDataset

from learnbounds.measure.trees import Tree, each, leaves
from learnbounds.support.errors import InputError

# The batches, the arrays that they are joined to, and room to work.
_SHARE_OF_MEMORY = 1 / 3


def read_pairs(data: Any) -> tuple[Tree, Tree]:
    """(inputs, targets) of every row, after a second pass has given the same rows."""
    if type(data) is TensorDataset and len(data.tensors) == 2:
        return data.tensors[0], data.tensors[1]
    loader = data if isinstance(data, DataLoader) else DataLoader(data, batch_size=256)
    with torch.random.fork_rng(devices=[]):
        batches = list(_batches(loader))
        if not batches:
            raise InputError("data: it gave no rows; give a Dataset or DataLoader that has some")
        first = [mark for batch in batches for mark in _marks(batch)]
        if sorted(first) != sorted(mark for batch in _batches(loader) for mark in _marks(batch)):
            raise InputError(
                "data: its rows change from pass to pass; turn off augmentation and sampling with "
                "replacement, or draw the rows once and give (inputs, targets)"
            )
    try:
        inputs, targets = each(lambda *parts: torch.cat(parts), *batches)
    except RuntimeError:
        raise InputError("data: its batches differ in shape; pad all rows to one length") from None
    return inputs, targets


def _batches(loader: DataLoader) -> Iterator[Tree]:
    """In the order of the data set and with the last batch, so that shuffling changes nothing."""
    if loader.batch_size and not isinstance(loader.dataset, IterableDataset):
        order = sorted(loader.sampler) if len(loader.dataset) else []
        loader = DataLoader(
            loader.dataset,
            loader.batch_size,
            sampler=order,
            num_workers=loader.num_workers,
            collate_fn=loader.collate_fn,
            worker_init_fn=loader.worker_init_fn,
            multiprocessing_context=loader.multiprocessing_context,
        )
    room = limit = _SHARE_OF_MEMORY * psutil.virtual_memory().available
    for batch in loader:
        pair = isinstance(batch, tuple | list) and len(batch) == 2
        if not pair or not all(torch.is_tensor(part) and part.ndim for part in leaves(batch)):
            raise InputError("data: each batch must be a pair (inputs, targets) of tensors")
        if (room := room - sum(part.nbytes for part in leaves(batch))) < 0:
            raise InputError(
                f"data: it is larger than {limit / 2**30:.1f} GiB, a third of the free memory; "
                "give a Subset of it"
            )
        yield batch


def _marks(batch: Tree) -> Iterator[int]:
    """A hash of each row."""
    parts = [part.detach().cpu().contiguous() for part in leaves(batch)]
    rows = (part.reshape(len(part), -1).view(torch.uint8).numpy() for part in parts)
    return (hash(b"".join(map(bytes, row))) for row in zip(*rows, strict=False))
