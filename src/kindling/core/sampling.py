"""A batch is a slice of one tensor; each member draws its own rows from it."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, distributed
from torch.utils.data import DataLoader

from kindling.core.batch import Batch
from kindling.core.distributed import is_distributed
from kindling.core.split import Indices

MAX_WORKERS = 8  # processes per loader that decode images when they stream from disk
POOL_BATCH_COUNT = 50  # batches whose samples are sorted by length together
BLOCK_VALUES = 2**18  # input values that are gathered in one call, if they make several batches


class Inputs(Protocol):
    """A tensor, or something that makes a tensor for the rows asked. One that `streams` reads them from disk."""

    def __getitem__(self, indices: Any, /) -> Tensor: ...
    def __len__(self) -> int: ...


class BatchSampler:
    """The rows of each batch: [batch], or for several members [members, batch].

    Batches are as even as can be, and none exceeds `batch_size`.
    An epoch is `length` rows per member, by default as many as the largest member has; a member with fewer starts
    over. With `seeds`, the order follows from seed and epoch alone, so a resumed run sees the same batches, and the
    processes of a distributed run each take their share of every batch.
    """

    def __init__(
        self,
        indices: Sequence[Indices],
        batch_size: int | None,
        *,
        seeds: Sequence[int] = (),
        length: int | None = None,
    ) -> None:
        self.rows, self.seeds, self.epoch = indices, seeds, 0
        self.sample_lengths: np.ndarray | None = None  # If set, a shuffled batch holds samples of similar length.
        self.length = length or max(map(len, indices))
        self.batch_size = batch_size or self.length

    def __len__(self) -> int:
        return math.ceil(self.length / self.batch_size)

    def set_epoch(self, epoch: int) -> None:  # Lightning calls this
        self.epoch = epoch

    def __iter__(self) -> Iterator[Tensor]:
        indices = self.rows
        if self.seeds:
            indices = [
                np.random.default_rng([s, self.epoch]).permutation(r) for s, r in zip(self.seeds, indices, strict=True)
            ]
        stream = torch.from_numpy(np.stack([np.resize(r, self.length) for r in indices]))
        if len(indices) == 1:
            stream = stream[0]
        batches: Sequence[Tensor] = stream.tensor_split(len(self), dim=-1)
        if self.seeds and self.sample_lengths is not None:
            random = np.random.default_rng([*self.seeds, self.epoch, 1])
            batches = _group_by_length(batches, torch.from_numpy(self.sample_lengths), random)
        for batch in batches:
            yield _shard_batch(batch) if self.seeds and is_distributed() else batch


def _group_by_length(batches: Sequence[Tensor], lengths: Tensor, random: np.random.Generator) -> list[Tensor]:
    """Sort the samples within each pool of batches, and shuffle the new batches. These need little padding."""
    grouped: list[Tensor] = []
    for pool in itertools.batched(batches, POOL_BATCH_COUNT, strict=False):
        indices = torch.cat(pool, dim=-1)
        grouped += indices.gather(-1, lengths[indices].argsort(dim=-1, stable=True)).tensor_split(len(pool), dim=-1)
    return [grouped[index] for index in random.permutation(len(grouped))]


def _shard_batch(batch: Tensor) -> Tensor:
    rank, ranks, size = distributed.get_rank(), distributed.get_world_size(), batch.shape[-1]
    return batch[..., torch.arange(rank, max(size, ranks), ranks) % size]


class Batches(torch.utils.data.Dataset):
    """For each batch of a sampler, those rows of each tensor. To Lightning, this is a DataLoader."""

    batch_sampler = None

    def __init__(self, tensors: Sequence[Inputs], sampler: BatchSampler) -> None:
        self.tensors, self.sampler = tensors, sampler

    def __len__(self) -> int:
        return len(self.sampler)

    def __getitem__(self, indices: Tensor) -> Batch:
        return self._gather([indices])[0]

    def __iter__(self) -> Iterator[Batch]:
        """Small batches are gathered many at a time, which saves calls and copies of indices to the device."""
        for block in itertools.batched(self.sampler, self._batches_per_block, strict=False):
            yield from self._gather(block)

    @cached_property
    def _batches_per_block(self) -> int:
        sample_values = _gather_rows(self.tensors[0], torch.zeros(1, dtype=torch.long)).numel()
        return max(1, BLOCK_VALUES // max(1, sample_values * self.sampler.batch_size * len(self.sampler.rows)))

    def _gather(self, block: Sequence[Tensor]) -> list[Batch]:
        sizes = [indices.shape[-1] for indices in block]
        indices = torch.cat(list(block), dim=-1)
        gathered = [_gather_rows(tensor, indices.flatten()).unflatten(0, indices.shape) for tensor in self.tensors]
        fields = [tensor.split(sizes, dim=indices.ndim - 1) for tensor in gathered]
        return list(itertools.starmap(Batch, zip(*fields, strict=True)))


def _gather_rows(inputs: Inputs, indices: Tensor) -> Tensor:
    if isinstance(inputs, Tensor):
        return inputs.index_select(0, indices.to(inputs.device, non_blocking=True))
    return inputs[indices]


def create_batch_loader(tensors: Sequence[Inputs], sampler: BatchSampler) -> Iterable[Batch]:
    """Slices if all is in memory; otherwise the same batches, prepared ahead by worker processes."""
    slices = Batches(tensors, sampler)
    if not any(getattr(tensor, "streams", False) for tensor in tensors):
        return slices
    workers = min(_count_available_cores(), MAX_WORKERS, len(sampler))
    return DataLoader(
        slices,
        sampler=sampler,
        batch_size=None,
        num_workers=workers,
        persistent_workers=True,
        generator=torch.Generator(),
    )


def _count_available_cores() -> int:
    """The cores that this process may use. Those of a distributed run on one machine share them."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    neighbours = min(distributed.get_world_size(), torch.cuda.device_count() or cores) if is_distributed() else 1
    return max(1, cores // neighbours)


class FirstEpoch:
    """A loader's first epoch, again and again, for Lightning's `overfit_batches`."""

    def __init__(self, loader: Any) -> None:
        self.length, self.batches = len(loader), iter(loader)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[Any]:
        self.batches, again = itertools.tee(self.batches)
        return again
