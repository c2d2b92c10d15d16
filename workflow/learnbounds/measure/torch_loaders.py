"""Takes the shuffling out of a PyTorch DataLoader, so that it gives each row once, in order."""

import copy
from typing import Any

from torch.utils.data import (
    BatchSampler,
    DataLoader,
    IterableDataset,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
)

_USUAL_SAMPLERS = (SequentialSampler, RandomSampler, SubsetRandomSampler)


def in_order(loader: Any) -> Any:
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
