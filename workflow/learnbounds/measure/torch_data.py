"""Reads a PyTorch Dataset or DataLoader into memory.

The loss must be one fixed function, so the rows are read twice to see that they stay the same.
"""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import psutil
import torch
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    Dataset,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    TensorDataset,
)

from learnbounds.measure.trees import Tree, leaves, map_leaves
from learnbounds.support.errors import InputError

# The data may take this share of the free memory. The batches are joined into a second copy, and
# the sampler needs room too.
_SHARE_OF_MEMORY = 1 / 3
# A Dataset is read this many rows at a time. That has no effect on the result.
_READING_BATCH_SIZE = 256
_USUAL_SAMPLERS = (SequentialSampler, RandomSampler, SubsetRandomSampler)


def read_pair(data: Any) -> tuple[Tree, Tree]:
    """Return the inputs and the targets of all the rows."""
    if type(data) is TensorDataset and len(data.tensors) == 2:
        inputs, targets = data.tensors
        return inputs, targets
    loader = DataLoader(data, _READING_BATCH_SIZE) if isinstance(data, Dataset) else data
    with torch.random.fork_rng(devices=[]):
        batches = list(_batches(loader))
        if not batches:
            raise InputError("data: it gave no rows; give a Dataset or DataLoader that has some")
        if _sorted_hashes(batches) != _sorted_hashes(_batches(loader)):
            raise InputError(
                "data: its rows change from pass to pass; turn off augmentation, drop_last and "
                "sampling with replacement, or draw the rows once and give (inputs, targets)"
            )
    try:
        inputs, targets = map_leaves(lambda *parts: torch.cat(parts), *batches)
    except RuntimeError:
        raise InputError("data: its batches differ in shape; pad all rows to one length") from None
    return inputs, targets


def _in_order(loader: Any) -> Any:
    """Return a loader that keeps the order of the data set and its last batch, if that is possible.

    Then shuffling changes nothing. It is a copy of the loader, and so it keeps all else that the
    loader's class does to the batches.
    """
    if not isinstance(loader, DataLoader) or not vars(loader).get("batch_size"):
        return loader
    if isinstance(loader.dataset, IterableDataset):
        return loader
    has_usual_samplers = (
        type(loader.batch_sampler) is BatchSampler and type(loader.sampler) in _USUAL_SAMPLERS
    )
    if not has_usual_samplers and type(loader).__iter__ is not DataLoader.__iter__:
        return loader  # Its own code may rely on its own samplers.
    ordered = copy.copy(loader)
    if type(loader.sampler) is RandomSampler and _is_a_shuffle(loader.sampler):
        # Iterating over the sampler would use up numbers of the caller's generator.
        order = list(range(len(loader.sampler)))
    else:
        order = sorted(loader.sampler) if len(loader.dataset) else []
    # A DataLoader does not let these be assigned.
    vars(ordered).update(
        sampler=order,
        batch_sampler=BatchSampler(order, loader.batch_size, drop_last=False),
        drop_last=False,
        generator=None,
        persistent_workers=False,
    )
    return ordered


def _is_a_shuffle(sampler: RandomSampler) -> bool:
    return not sampler.replacement and len(sampler) == len(sampler.data_source)


def _one_epoch(loader: Iterable[Any]) -> Iterator[Any]:
    """Yield the batches. An endless loader is read until, after its length, it starts again."""
    try:
        length = len(loader)  # type: ignore[arg-type]
    except (TypeError, AttributeError):
        length = None
    first_hashes: list[int] = []
    for index, batch in enumerate(loader):
        if not _is_pair_of_tensors(batch):
            raise InputError("data: each batch must be a pair (inputs, targets) of tensors")
        if index == 0:
            first_hashes = _row_hashes(batch)
        elif index == length and _row_hashes(batch) == first_hashes:
            return
        yield batch


def _is_pair_of_tensors(batch: Any) -> bool:
    if not isinstance(batch, tuple | list) or len(batch) != 2:
        return False
    return all(torch.is_tensor(part) and part.ndim > 0 for part in leaves(batch))


def _batches(loader: Any) -> Iterator[Tree]:
    limit = _SHARE_OF_MEMORY * psutil.virtual_memory().available
    used = 0
    for batch in _one_epoch(_in_order(loader)):
        used += sum(part.nbytes for part in leaves(batch))
        if used > limit:
            raise InputError(
                f"data: it is larger than {limit / 2**30:.1f} GiB, a third of the free memory; "
                "give a Subset of it"
            )
        # The batch is copied, since a loader may fill the same tensors again.
        yield map_leaves(lambda part: part.detach().clone(), batch)


def _sorted_hashes(batches: Iterable[Tree]) -> list[int]:
    return sorted(row_hash for batch in batches for row_hash in _row_hashes(batch))


def _row_hashes(batch: Tree) -> list[int]:
    tensors = [part.detach().cpu().contiguous() for part in leaves(batch)]
    as_bytes = [tensor.reshape(len(tensor), -1).view(torch.uint8).numpy() for tensor in tensors]
    return [hash(b"".join(map(bytes, row))) for row in zip(*as_bytes, strict=False)]
