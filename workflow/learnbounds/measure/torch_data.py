"""A PyTorch Dataset or DataLoader, read into memory. The loss must be one fixed function."""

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

from learnbounds.measure.trees import Tree, each, leaves
from learnbounds.support.errors import InputError

# The batches, the arrays that they are joined to, and room to work.
_SHARE_OF_MEMORY = 1 / 3
_USUAL_SAMPLERS = (SequentialSampler, RandomSampler, SubsetRandomSampler)


def read_pairs(data: Any) -> tuple[Tree, Tree]:
    """(inputs, targets) of every row, after a second pass has given the same rows."""
    if type(data) is TensorDataset and len(data.tensors) == 2:
        return data.tensors[0], data.tensors[1]
    loader = DataLoader(data, batch_size=256) if isinstance(data, Dataset) else data
    with torch.random.fork_rng(devices=[]):
        batches = list(_batches(loader))
        if not batches:
            raise InputError("data: it gave no rows; give a Dataset or DataLoader that has some")
        first = [mark for batch in batches for mark in _marks(batch)]
        if sorted(first) != sorted(mark for batch in _batches(loader) for mark in _marks(batch)):
            raise InputError(
                "data: its rows change from pass to pass; turn off augmentation, drop_last and "
                "sampling with replacement, or draw the rows once and give (inputs, targets)"
            )
    try:
        inputs, targets = each(lambda *parts: torch.cat(parts), *batches)
    except RuntimeError:
        raise InputError("data: its batches differ in shape; pad all rows to one length") from None
    return inputs, targets


def _in_order(loader: Any) -> Any:
    """In the order of the data set and with the last batch, so that shuffling changes nothing.

    It is a copy of the loader, and so keeps all else that its class does to the batches.
    """
    settings = vars(loader) if isinstance(loader, DataLoader) else {}
    if not settings.get("batch_size") or isinstance(loader.dataset, IterableDataset):
        return loader
    usual = type(loader.batch_sampler) is BatchSampler and type(loader.sampler) in _USUAL_SAMPLERS
    if not usual and type(loader).__iter__ is not DataLoader.__iter__:
        return loader  # Its own code may rely on its own samplers.
    ordered = copy.copy(loader)
    if type(loader.sampler) is RandomSampler and _is_a_shuffle(loader.sampler):
        order = list(range(len(loader.sampler)))  # Without using up the caller's generator.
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
    """A loader that never ends is read until, after its length, it starts again."""
    try:
        length = len(loader)  # type: ignore[arg-type]
    except (TypeError, AttributeError):
        length = None
    first: list[int] = []
    for index, batch in enumerate(loader):
        pair = isinstance(batch, tuple | list) and len(batch) == 2
        if not pair or not all(torch.is_tensor(part) and part.ndim for part in leaves(batch)):
            raise InputError("data: each batch must be a pair (inputs, targets) of tensors")
        if index == 0:
            first = list(_marks(batch))
        elif index == length and list(_marks(batch)) == first:
            return
        yield batch


def _batches(loader: Any) -> Iterator[Tree]:
    room = limit = _SHARE_OF_MEMORY * psutil.virtual_memory().available
    for batch in _one_epoch(_in_order(loader)):
        if (room := room - sum(part.nbytes for part in leaves(batch))) < 0:
            raise InputError(
                f"data: it is larger than {limit / 2**30:.1f} GiB, a third of the free memory; "
                "give a Subset of it"
            )
        # A loader may fill the same tensors again.
        yield each(lambda part: part.detach().clone(), batch)


def _marks(batch: Tree) -> Iterator[int]:
    """A hash of each row."""
    parts = [part.detach().cpu().contiguous() for part in leaves(batch)]
    rows = (part.reshape(len(part), -1).view(torch.uint8).numpy() for part in parts)
    return (hash(b"".join(map(bytes, row))) for row in zip(*rows, strict=False))
