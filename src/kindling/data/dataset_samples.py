"""The samples of a user's Dataset, as splitting sees them. A plain network and a LightningModule share this."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import ConcatDataset, IterableDataset, Subset

from kindling.core import seeds
from kindling.core.errors import UserError
from kindling.core.hashing import find_first_occurrences, hash_arrays
from kindling.core.instantiate import Spec, instantiate
from kindling.core.item_hashes import TARGET_KEYS, Scan, is_random, scan_dataset
from kindling.core.settings import Settings
from kindling.core.split import Samples

MAX_CLASS_COUNT = 100_000
# With fewer distinct inputs, each repeated often, the inputs are discrete values and not duplicated samples.
MIN_DISTINCT_INPUTS, MAX_REPEATS = 50, 20
PLAIN_DATA_ADVICE = (
    "Give the arguments that turn its augmentation off as plain_data, such as +plain_data.augment=false or "
    "+plain_data.transform=null. If the randomness is part of the task, add plain_data={}."
)


@dataclass(frozen=True, kw_only=True)
class ScannedDataset:
    """Both Datasets have the same samples in the same order: those of `data`, and then those of `test_data`."""

    name: str
    training_dataset: Any
    evaluation_dataset: Any  # without augmentation, if `plain_data` is given
    class_names: Any
    scan: Scan  # of `evaluation_dataset`
    is_test: np.ndarray | None  # None without `test_data`
    originals: np.ndarray | None
    fingerprint: str | None  # None in a run of format 1 or 2

    def describe_samples(self) -> Samples:
        """Integer targets are class indices, by which a split is stratified."""
        targets = self.scan.targets
        has_classes = all(isinstance(target, int) and abs(target) < MAX_CLASS_COUNT for target in targets)
        return Samples(
            labelled=np.ones(len(targets), dtype=bool),
            classes=np.array(targets, dtype=int) - min(0, min(targets)) if has_classes else None,
            originals=self.originals,
            test=self.is_test,
        )


def instantiate_data(spec: Spec, key: str) -> Any:
    """Data that is generated at random must be the same in every process, on resume, and for every `seed`."""
    with seeds.preserve_state():
        seeds.set_seed(0)
        return instantiate(spec, key)


def get_plain_spec(data: Spec, plain_data: dict[str, Any] | None) -> Spec:
    """`plain_data` replaces arguments of `data`, or all of it if it has a `_target_`."""
    return plain_data if plain_data and "_target_" in plain_data else data | (plain_data or {})


def read_dataset(settings: Settings) -> ScannedDataset:
    data, test_data, plain_data = settings.data, settings.test_data, settings.plain_data
    worker_count = settings.loader.get("num_workers", 0)
    legacy = settings.predates_format_3  # Such a run has to resume on the split that it began with.
    with seeds.preserve_state():
        seeds.set_seed(0)
        dataset = instantiate(data, "data")
        test = instantiate(test_data, "test_data") if test_data else None
    name = type(dataset).__name__
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise UserError(
            f"{name} is no map-style Dataset, so it cannot be split. An IterableDataset needs a LightningDataModule, "
            "which needs a LightningModule as its model."
        )
    if not len(dataset):
        raise UserError(f"{name} has no samples.")
    plain = instantiate_data(get_plain_spec(data, plain_data), "plain_data") if plain_data else dataset
    if len(plain) != len(dataset):
        raise UserError(f"plain_data has {len(plain):,} samples, and data has {len(dataset):,}. Expected the same.")
    evaluation_dataset = plain if test is None else ConcatDataset([plain, test])
    scan = scan_dataset(evaluation_dataset, worker_count=worker_count)
    is_test = np.arange(len(evaluation_dataset)) >= len(dataset)

    item_hashes = scan.item_hashes
    if not legacy and is_random(plain, item_hashes, worker_count=worker_count):
        _validate_random_dataset(name, scan.targets, len(dataset), plain_data)
        item_hashes = np.where(is_test, item_hashes, 0)  # Its own generator may give other items on resume.
    if not legacy and test is not None and is_random(test, item_hashes[is_test], worker_count=worker_count):
        if plain_data != {}:
            raise UserError(
                "test_data returns random items, so the test samples would be augmented. Turn its augmentation off. "
                "If the randomness is part of the task, add plain_data={}."
            )
        item_hashes = np.where(is_test, 0, item_hashes)
    if plain_data:
        _validate_same_order(dataset, scan.targets)
    return ScannedDataset(
        name=name,
        training_dataset=dataset if test is None else ConcatDataset([dataset, test]),
        evaluation_dataset=evaluation_dataset,
        class_names=_get_class_names(dataset),
        scan=scan,
        is_test=None if test is None else is_test,
        originals=_find_originals(scan.input_hashes, legacy=legacy),
        fingerprint=None if legacy else hash_arrays(item_hashes),
    )


def _get_class_names(dataset: Any) -> Any:
    """torchvision's Datasets have `classes`, and Hugging Face's have a ClassLabel among their `features`."""
    if isinstance(features := getattr(dataset, "features", None), dict):
        return next((getattr(features[key], "names", None) for key in TARGET_KEYS if key in features), None)
    return getattr(dataset, "classes", None)


def _validate_random_dataset(name: str, targets: list[Any], size: int, plain_data: dict[str, Any] | None) -> None:
    has_test_data = len(targets) > size
    if plain_data:
        raise UserError(f"{name} returns random items with plain_data too. {PLAIN_DATA_ADVICE}")
    if plain_data is not None:
        return
    if not has_test_data:
        raise UserError(f"{name} returns random items, so its test samples would be augmented. {PLAIN_DATA_ADVICE}")
    if targets[:size] == targets[size:]:
        raise UserError(
            f"test_data has the length and the targets of the random Dataset {name}, so it may hold the training "
            f"samples. If it does, remove test_data. {PLAIN_DATA_ADVICE}"
        )


def _validate_same_order(dataset: Any, plain_targets: list[Any]) -> None:
    """If the orders differ, test samples are trained on. Augmentation such as label noise may change some targets."""
    indices = np.random.default_rng(0).permutation(len(dataset))[:64].tolist()
    expected = [plain_targets[index] for index in indices]
    if all(isinstance(target, int) for target in expected):
        targets = scan_dataset(Subset(dataset, indices)).targets
        mismatch_count = sum(isinstance(a, int) and a != b for a, b in zip(targets, expected, strict=True))
        if mismatch_count > len(indices) / 4:
            raise UserError("plain_data has other targets than data. Expected the same samples in the same order.")


def _find_originals(input_hashes: np.ndarray, *, legacy: bool) -> np.ndarray | None:
    originals = find_first_occurrences(input_hashes)
    distinct_count = len(np.unique(originals))
    is_repetitive = distinct_count <= len(originals) / MAX_REPEATS
    return None if is_repetitive and (legacy or distinct_count < MIN_DISTINCT_INPUTS) else originals
