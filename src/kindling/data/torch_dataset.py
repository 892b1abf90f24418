"""Any map-style Dataset of (input, target) pairs or of dicts with `labels`, as a source. Inputs are not scaled."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, Subset, default_collate

from kindling.core.batch import Batch
from kindling.core.data import Data
from kindling.core.distributed import is_distributed
from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.hashing import hash_arrays
from kindling.core.instantiate import instantiate_values, locate
from kindling.core.item_hashes import scan_dataset, split_item
from kindling.core.plugin import Baseline, Encoder, Preset, Source
from kindling.core.sampling import BatchSampler
from kindling.core.settings import Settings
from kindling.core.split import Indices
from kindling.core.target import Target
from kindling.data import baselines
from kindling.data.collation import collate_items
from kindling.data.dataset_samples import MAX_CLASS_COUNT, ScannedDataset, read_dataset
from kindling.networks.scaling import Unscaled
from kindling.targets.classification import REGRESSION_LOSSES, ClassificationTarget
from kindling.targets.regression import RegressionTarget
from kindling.targets.tensor import TensorTarget

EPOCHS = 10
VALIDATION_SHARE = 0.1
IMAGE_SIDE_RANGE = (96, 224)  # of `model.size=auto`, the side to which a pretrained network resizes images
MAX_BASELINE_VALUES = 1024  # An input up to this size also gets a linear baseline.
RESERVED_OPTIONS = ("sampler", "batch_sampler", "generator")  # The split and the seed decide these.


def create_ordered_loader(dataset: Any, options: dict[str, Any]) -> DataLoader:
    """With the user's options, but each sample once and in order."""
    options = options | {"shuffle": False, "drop_last": False}
    return DataLoader(dataset, **options)


class DatasetInputs:
    def __init__(self, dataset: Any, options: dict[str, Any], training_dataset: Any = None) -> None:
        """`training_dataset` has the samples of `dataset` with augmentation."""
        self.dataset, self.options = dataset, options
        self.training_dataset = dataset if training_dataset is None else training_dataset
        collate = options.get("collate_fn")
        self.collate: Any = collate_items if collate in (None, default_collate) else collate

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, indices: Any) -> Any:
        return split_item(self.collate([self.dataset[index] for index in indices.tolist()]))[0]


class EpochSampler(DistributedSampler):
    """The order and the workers' seeds follow from the seed and the epoch alone, so that a resume repeats them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.generator = torch.Generator()

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self.generator.manual_seed(int(np.random.SeedSequence([self.seed, epoch, self.rank]).generate_state(1)[0]))


@dataclass(kw_only=True)
class DatasetData(Data):
    inputs: DatasetInputs
    content_fingerprint: str | None = None

    def create_loader(self, sampler: BatchSampler) -> Iterable:
        """A real DataLoader with the user's options. It serves one member, as a Dataset's batches are not stacked."""
        dataset = self.inputs.training_dataset if sampler.seeds else self.inputs.dataset
        options, subset = dict(self.inputs.options), Subset(dataset, sampler.rows[0].tolist())
        options["collate_fn"] = partial(_collate_batch, self.inputs.collate)
        options["batch_size"] = options.get("batch_size") or len(subset)
        shuffle = options.pop("shuffle", True)
        if sampler.seeds:
            rank, world_size = (distributed.get_rank(), distributed.get_world_size()) if is_distributed() else (0, 1)
            options["batch_size"] = math.ceil(options["batch_size"] / world_size)
            order = EpochSampler(subset, world_size, rank, shuffle, seed=sampler.seeds[0])
        else:  # Validation and test samples each count once.
            order, options["drop_last"] = EpochSampler(subset, 1, 0, shuffle=False), False
        order.set_epoch(sampler.epoch)
        return DataLoader(subset, sampler=order, generator=order.generator, **options)

    def count_sample_values(self) -> int:
        assert isinstance(self.encoder, DatasetEncoder)
        return math.prod(self.encoder.shape)

    def compute_fingerprint(self, test_indices: list[Indices], *arrays: np.ndarray) -> str:
        if self.content_fingerprint is None:
            return super().compute_fingerprint(test_indices, *arrays)
        return f"{self.content_fingerprint}-{hash_arrays(*test_indices, *arrays)}"


def _collate_batch(collate: Any, items: list) -> Batch:
    inputs, targets = split_item(collate(items))
    return Batch(inputs, targets)


@dataclass(kw_only=True)
class DatasetEncoder(Encoder):
    shape: list[int]  # of the first input; empty if it is no tensor

    example_input: ClassVar[str] = ""

    def create_scaler(self) -> nn.Module:
        return Unscaled(self.shape)

    def read(self, new: Any, format: Format) -> Data:
        """`new` is a Dataset, or a DataLoader around one. Its items need no target."""
        if isinstance(new, Path | pd.DataFrame):
            raise UserError("This model was trained on a Dataset, so it predicts on a Dataset, and not on a file.")
        if isinstance(new, DataLoader):
            inputs = DatasetInputs(new.dataset, {"collate_fn": new.collate_fn, "batch_size": new.batch_size})
        else:
            inputs = DatasetInputs(new, {})
        scan = scan_dataset(inputs.dataset)
        return self.create_data(inputs, scan.input_hashes, _convert_targets(scan.targets, self.target))

    def create_data(self, inputs: DatasetInputs, hashes: np.ndarray, targets: np.ndarray) -> DatasetData:
        index = pd.DataFrame({"row": np.arange(len(hashes))})
        return DatasetData(
            encoder=self, inputs=inputs, targets=targets, index=index, identity=hashes, hashes=hashes[:, None]
        )

    def create_baselines(self, data: Data, metric: str) -> dict[str, Baseline]:
        by_name, size = baselines.create_constant_baselines(data, metric), math.prod(self.shape)
        if self.shape and size <= MAX_BASELINE_VALUES:
            learners = baselines.create_learned_baselines(
                data, lambda indices: data.inputs[indices].flatten(1).float().numpy(), [], size
            )
            by_name["linear"] = learners["linear"]
        return by_name

    def describe(self) -> dict[str, Any]:
        if not self.shape:
            return super().describe()
        return {
            "kind": "dataset",
            "type": "float32",
            "shape": ["batch", *self.shape],
            "rule": "As the Dataset gives it.",
        }


def read_torch_dataset(settings: Settings, inherited: Encoder | None) -> TorchDataset:
    return TorchDataset(
        read_dataset(settings),
        options=instantiate_values(settings.loader, "loader"),
        loss=locate(settings.loss["_target_"]) if isinstance(settings.loss, dict) else None,
        inherited=inherited,
    )


class TorchDataset(Source):
    def __init__(
        self, dataset: ScannedDataset, *, options: dict[str, Any], loss: Any, inherited: Encoder | None = None
    ) -> None:
        """`options` are the DataLoader's, and `loss` is the class of the configured loss, if there is one."""
        if reserved := [key for key in RESERVED_OPTIONS if key in options]:
            raise UserError(f"loader.{reserved[0]} cannot be set, as the split decides it. Use a LightningDataModule.")
        name, targets = dataset.name, dataset.scan.targets
        self.inputs = DatasetInputs(dataset.evaluation_dataset, options, dataset.training_dataset)
        self.hashes, self.content_fingerprint = dataset.scan.input_hashes, dataset.fingerprint
        if any(target is None for target in targets):
            raise UserError(
                f"Expected {name} to hold pairs of (input, target), or dicts with `labels`. "
                "For other items, use a LightningModule."
            )
        if loss is None:
            _validate_sequence_labels(self.inputs.dataset[0])
        target = _infer_target(targets, loss, dataset.class_names)
        if inherited and inherited.target.head == target.head:
            target = inherited.target
        self.targets = _convert_targets(targets, target)
        self.encoder = DatasetEncoder(target=target, shape=_get_input_shape(self.inputs))

        self.samples = replace(
            dataset.describe_samples(),
            labelled=target.find_known(self.targets) | isinstance(target, TensorTarget),
            classes=self.targets if isinstance(target, ClassificationTarget) else None,
        )
        kinds = {
            ClassificationTarget: f"one of {target.outputs + (target.outputs == 1)} classes",
            RegressionTarget: "a number",
        }
        self.notes = [f"{name} has {len(self.hashes):,} samples. Each target is {kinds.get(type(target), 'a tensor')}."]

    def encode(self, train: Indices) -> Data:
        data = self.encoder.create_data(self.inputs, self.hashes, self.targets)
        return replace(data, content_fingerprint=self.content_fingerprint)

    def get_preset(self, sample_count: int, transfer: str) -> Preset:
        batch_size = self.inputs.options.get("batch_size") or sample_count
        shape = self.encoder.shape
        image_size = {"model.size": int(np.clip(max(shape[1:]), *IMAGE_SIDE_RANGE))} if len(shape) == 3 else {}
        return image_size | {
            "members": 1,
            "updates": max(EPOCHS * math.ceil(0.9 * sample_count / batch_size), 300),
            "evaluation.validation": VALIDATION_SHARE,
            "optimizer.lr": 1e-3,
            "optimizer.weight_decay": 0.01,
            "trainer.precision": "32-true",
        }


def _validate_sequence_labels(item: Any) -> None:
    inputs, labels = split_item(item)
    if isinstance(item, Mapping) and "input_ids" in inputs and np.shape(labels) == np.shape(inputs["input_ids"]):
        raise UserError("Expected one label per text, and `labels` has one per token. Use a LightningModule for that.")


def _infer_target(targets: list[Any], loss: Any, names: Any) -> Target:
    """Whole numbers are classes and floats are numbers, unless the loss says otherwise."""
    if shapes := [target for target in targets if isinstance(target, torch.Size)]:
        return TensorTarget(name="target", channels=shapes[0][0])
    values = np.array(targets)
    if loss is nn.BCEWithLogitsLoss and np.isin(values, (0, 1)).all():
        return ClassificationTarget(name="target", classes=["0", "1"], single_logit=True)
    if loss in (nn.BCEWithLogitsLoss, nn.BCELoss, nn.PoissonNLLLoss):  # The outputs are not in the target's units.
        return TensorTarget(name="target", channels=1)
    if values.dtype.kind == "f" or loss in REGRESSION_LOSSES:
        return RegressionTarget(name="target", standardise=False)
    if values.max() >= MAX_CLASS_COUNT:
        raise UserError(f"Targets are whole numbers up to {values.max():,}, too many for classes. Add loss=mse.")
    class_count = max(int(values.max()) + 1, 2)
    has_names = isinstance(names, list | tuple) and len(set(names)) == len(names) >= class_count
    return ClassificationTarget(name="target", classes=list(map(str, names if has_names else range(class_count))))


def _convert_targets(targets: list[Any], target: Target) -> np.ndarray:
    if isinstance(target, ClassificationTarget):
        codes = np.array([-1 if value is None else int(value) for value in targets])
        return np.where(codes < len(target.classes), codes, -1).clip(-1)
    if isinstance(target, RegressionTarget):
        return np.array([np.nan if value is None else value for value in targets], dtype=float)[:, None]
    return np.empty((len(targets), 0))  # They are read again with each batch.


def _get_input_shape(inputs: DatasetInputs) -> list[int]:
    """Empty for inputs that are no plain tensors of floats, or that the user's own function collates."""
    first = inputs[np.arange(1)]
    is_plain = isinstance(first, Tensor) and first.is_floating_point() and inputs.collate is collate_items
    return list(first.shape[1:]) if is_plain else []
