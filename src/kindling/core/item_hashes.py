"""Hashes of a torch Dataset's items, which identify duplicates, random augmentation and changed data."""

import hashlib
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Subset

from kindling.core import seeds

CHUNK_SIZE = 64  # items per call of the DataLoader, which costs more than a small item
RANDOMNESS_SAMPLE_COUNT = 256  # items that are read twice
INTEGERS_BY_SIZE = {1: torch.uint8, 2: torch.int16}
TARGET_KEYS = ("labels", "label")  # of a Hugging Face-style dict


@dataclass(frozen=True)
class Scan:
    input_hashes: np.ndarray  # [samples] int64
    item_hashes: np.ndarray  # [samples] int64, of the input and the target
    targets: list[Any]  # a scalar, the shape of a larger tensor, or None if the item is no (input, target) pair


class _Summaries(Dataset):
    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset

    def __getitem__(self, indices: range) -> list[tuple[int, int, Any]]:
        return [_summarize_item(self.dataset[index]) for index in indices]


def scan_dataset(dataset: Any, *, worker_count: int = 0, seed: int = 0) -> Scan:
    """Read every item once, with seeded global generators."""
    chunks = [range(len(dataset))[start : start + CHUNK_SIZE] for start in range(0, len(dataset), CHUNK_SIZE)]
    loader = DataLoader(_Summaries(dataset), sampler=chunks, batch_size=None, collate_fn=list, num_workers=worker_count)
    with seeds.preserve_state():
        seeds.set_seed(seed)
        summaries = list(itertools.chain.from_iterable(loader))
    hashes = np.array([summary[:2] for summary in summaries], dtype=np.int64).reshape(-1, 2)
    return Scan(hashes[:, 0].copy(), hashes[:, 1].copy(), [summary[2] for summary in summaries])


def is_random(dataset: Any, item_hashes: np.ndarray, *, worker_count: int = 0) -> bool:
    """Whether a second read of the Dataset gives other items than the scan that produced `item_hashes`."""
    indices = np.random.default_rng(0).permutation(len(dataset))[:RANDOMNESS_SAMPLE_COUNT]
    second_scan = scan_dataset(Subset(dataset, indices.tolist()), worker_count=worker_count, seed=1)
    return not np.array_equal(second_scan.item_hashes, item_hashes[indices])


def split_item(item: Any) -> list[Any]:
    """The input of an item or a batch, and then its target or other parts, if it has any."""
    if isinstance(item, Mapping) and (target_keys := [key for key in TARGET_KEYS if key in item]):
        return [{key: value for key, value in item.items() if key not in TARGET_KEYS}, item[target_keys[0]]]
    return list(item) if isinstance(item, list | tuple) else [item]


def _summarize_item(item: Any) -> tuple[int, int, Any]:
    inputs, *rest = split_item(item)
    hasher = hashlib.sha256()
    update_hash(inputs, hasher)
    input_hash = int.from_bytes(hasher.digest()[:8], signed=True)
    update_hash(rest, hasher)
    item_hash = int.from_bytes(hasher.digest()[:8], signed=True)
    return input_hash, item_hash, _summarize_target(rest[0]) if len(rest) == 1 else None


def _summarize_target(value: Any) -> Any:
    try:
        target = torch.as_tensor(value)
    except TypeError, ValueError, RuntimeError:  # such as a string, a dict or a ragged list
        return None
    return target.item() if target.numel() == 1 else target.shape


def update_hash(value: Any, hasher: Any) -> None:
    """Add the content of `value` to `hasher`, and never a memory address."""
    if isinstance(value, Tensor):
        dtype = INTEGERS_BY_SIZE.get(value.itemsize, value.dtype)  # NumPy lacks some of torch's floats.
        hasher.update(value.to_dense().view(dtype).numpy(force=True).tobytes())
    elif isinstance(value, np.ndarray) and value.dtype.hasobject:
        update_hash(value.tolist(), hasher)
    elif hasattr(value, "tobytes"):
        hasher.update(value.tobytes())
    elif isinstance(value, list | tuple):
        for child in value:
            update_hash(child, hasher)
    elif isinstance(value, set | frozenset):
        update_hash(sorted(value, key=repr), hasher)
    elif hasattr(value, "items"):
        update_hash([child for _, child in value.items()], hasher)
    elif attributes := _get_public_attributes(value):
        update_hash(attributes, hasher)
    else:
        hasher.update(repr(value).partition(" at 0x")[0].encode() if callable(value) else repr(value).encode())


def _get_public_attributes(value: Any) -> dict[str, Any]:
    if callable(value) or not hasattr(value, "__dict__"):
        return {}
    if hasattr(value, "to_dict"):
        return value.to_dict()
    return {name: child for name, child in vars(value).items() if not name.startswith("_")}
