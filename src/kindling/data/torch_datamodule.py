"""The data of a user's LightningModule: their LightningDataModule, or a plain Dataset that the run splits."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from lightning import LightningDataModule
from torch.utils.data import DataLoader, Subset, random_split

from kindling.core.errors import UserError
from kindling.core.hashing import hash_arrays
from kindling.core.instantiate import instantiate, instantiate_values, locate
from kindling.core.settings import Settings
from kindling.core.split import Split, create_empty_indices
from kindling.data.dataset_samples import read_dataset
from kindling.data.torch_dataset import VALIDATION_SHARE, create_ordered_loader
from kindling.evaluation.splits import create_member_splits
from kindling.runs.checkpoints import get_weights_path, read_weights


@dataclass(frozen=True, kw_only=True)
class DatasetSplit:
    train: Any
    validation: Any
    test: Any
    fingerprint: str = ""
    # input hashes of the training and validation samples
    learned: np.ndarray = field(default_factory=create_empty_indices)
    notes: list[str] = field(default_factory=list)


class SplitDataModule(LightningDataModule):
    def __init__(self, split: DatasetSplit, loader: dict[str, Any]) -> None:
        super().__init__()
        self.split, self.options = split, instantiate_values(loader, "loader")

    def train_dataloader(self) -> DataLoader:
        return DataLoader(self.split.train, **self.options)

    def val_dataloader(self) -> Any:
        return create_ordered_loader(self.split.validation, self.options) if len(self.split.validation) else []

    def test_dataloader(self) -> Any:
        return create_ordered_loader(self.split.test, self.options) if len(self.split.test) else []


def is_plain_dataset(settings: Settings) -> bool:
    """A function as `data._target_` has to be called to tell what it returns."""
    if not settings.data:
        return False
    if isinstance(target := locate(settings.data["_target_"]), type):
        return not issubclass(target, LightningDataModule)
    return not isinstance(instantiate(settings.data, "data"), LightningDataModule)


def split_dataset(settings: Settings) -> DatasetSplit | None:
    """The split that a plain network gets from the same settings; or None if `data` is no plain Dataset."""
    if settings.predates_format_3 or not is_plain_dataset(settings):
        return None
    dataset = read_dataset(settings)
    samples, hashes = dataset.describe_samples(), dataset.scan.input_hashes
    if settings.evaluation.get("test") == 0 and not settings.test_data:
        split = Split(np.arange(len(hashes)), create_empty_indices())
    else:
        split, *others = instantiate(settings.evaluation, "evaluation", samples)
        if others:
            raise UserError("A LightningModule trains on one split. For several, train a plain nn.Module.")

    learned = _read_learned_hashes(settings)
    samples.is_memorized = np.isin(hashes, learned)
    test = split.test[~samples.is_memorized[split.test]]
    excluded_count = len(split.test) - len(test)
    notes = [f"{excluded_count:,} test samples are not scored, as the init_from model learned from them."]
    one_member = replace(settings.fill({"evaluation.validation": VALIDATION_SHARE}), members=1)
    (member,) = create_member_splits(samples, split, one_member, number=0)
    return DatasetSplit(
        train=Subset(dataset.training_dataset, member.train.tolist()),
        validation=Subset(dataset.evaluation_dataset, member.validation.tolist()),
        test=Subset(dataset.evaluation_dataset, test.tolist()),
        fingerprint=f"{dataset.fingerprint}-{hash_arrays(member.validation, test)}",
        learned=np.union1d(learned, hashes[split.train]),
        notes=notes if excluded_count else [],
    )


def _read_learned_hashes(settings: Settings) -> np.ndarray:
    learned = read_weights(get_weights_path(settings.init_from)).get("learned") if settings.init_from else None
    return learned.numpy() if isinstance(learned, torch.Tensor) else create_empty_indices()


def build_datamodule(settings: Settings, split: DatasetSplit | None) -> LightningDataModule | None:
    if split:
        return SplitDataModule(split, settings.loader)
    if not settings.data:
        return None
    data = instantiate(settings.data, "data")
    if isinstance(data, LightningDataModule):
        return data
    return SplitDataModule(_split_as_format_2(data, settings), settings.loader)


def _split_as_format_2(dataset: Any, settings: Settings) -> DatasetSplit:
    """A run of format 2 resumes on the split that it began with."""
    test_share = 0 if settings.test_data else settings.evaluation["test"]
    validation_share = (0.1 if settings.validation == "auto" else settings.validation) * (1 - test_share)
    shares = [1 - test_share - validation_share, validation_share, test_share]
    train, validation, test = random_split(dataset, shares, torch.Generator().manual_seed(settings.split_seed))
    if settings.test_data:
        test = instantiate(settings.test_data, "test_data")
    return DatasetSplit(train=train, validation=validation, test=test)
