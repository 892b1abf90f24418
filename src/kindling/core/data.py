"""Encoded samples, and their batches. A plug-in may subclass `Data` to override its hooks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kindling.core.hashing import find_significant_matches, hash_arrays
from kindling.core.member import Member
from kindling.core.sampling import BatchSampler, Inputs, create_batch_loader
from kindling.core.split import Indices, Samples
from kindling.core.target import Context, Predictions, Target

if TYPE_CHECKING:
    from kindling.core.plugin import Encoder

Augment = Callable[[Any], Any]  # returns a random view of a batch of inputs


def return_unchanged(inputs: Any) -> Any:
    return inputs


@dataclass(kw_only=True)
class Data:
    encoder: Encoder
    inputs: Inputs
    targets: np.ndarray  # in the user's units, shaped as the `Target` says
    index: pd.DataFrame  # the columns that name each sample in written files
    hashes: np.ndarray  # [samples, any] int64. A model records those of its training samples.
    identity: np.ndarray  # [samples] int64. A model that has recorded this hash does not score the sample.
    collision_probability: np.ndarray | None = None  # that another sample has the same identity by coincidence
    context: Context = field(default_factory=dict)  # further arrays with one entry per sample, for the `Target`
    samples: Samples = field(default_factory=lambda: Samples(labelled=np.empty(0, dtype=bool)))  # set by a run
    notes: list[str] = field(default_factory=list)  # printed for the user
    requested: Indices | None = None  # the samples to write predictions for; all if None
    to_predict: dict[str, Data] = field(default_factory=dict)  # by file name: what the final model predicts
    has_cached_features: bool = False  # whether `inputs` are a frozen network's features

    def __len__(self) -> int:
        return len(self.targets)

    def __deepcopy__(self, memo: dict) -> Data:
        return self  # Weight averaging copies the whole task, which must not double the data.

    @property
    def target(self) -> Target:
        return self.encoder.target

    @property
    def labelled(self) -> np.ndarray:
        return self.target.find_known(self.targets)

    @property
    def max_fitted_samples(self) -> int:
        """How many training samples `initialize_member` and a scaler need."""
        return 20_000

    def to(self, device: torch.device) -> Data:
        """A copy whose inputs are on the device, if they are in memory."""
        return replace(self, inputs=self.inputs.to(device)) if hasattr(self.inputs, "to") else self

    def get_context(self, indices: Indices | slice) -> Context:
        return {name: values[indices] for name, values in self.context.items()}

    def get_visible_targets(self, indices: Indices | slice) -> np.ndarray:
        """The targets of one period's samples, such as validation, without those that lie in the next period."""
        return self.targets[indices]

    def encode_targets(self, indices: Indices | slice = slice(None)) -> Tensor:
        return self.target.encode(self.get_visible_targets(indices), self.get_context(indices))

    def create_loader(self, sampler: BatchSampler) -> Iterable:
        """The sampler's batches as `Batch` tuples."""
        targets = self.encode_targets().to(getattr(self.inputs, "device", "cpu"))
        return create_batch_loader([self.inputs, *self.target.split_weights(targets)], sampler)

    def create_augmentation(self, view: str) -> Augment:
        return return_unchanged if self.has_cached_features else self.encoder.create_augmentation(view)

    def initialize_member(self, member: Member, indices: Indices) -> None:
        """Fit the parts of a new member that gradients do not train, on its training samples."""
        self.target.initialize_member(member, self.encode_targets(indices))

    def adapt_member(self, member: Member, indices: Indices) -> None:
        """Adjust a member that has inherited its weights to its training samples."""

    def tune_members(self, members: list[Member], indices: Indices) -> None:
        """Adjust trained members on the first one's validation samples, before the target is calibrated."""

    def predict(self, indices: Indices, predict: Callable[[Indices], Predictions]) -> Predictions:
        """`predict` is a model's. Samples in time may also use its errors on earlier samples."""
        return predict(indices)

    def get_index_rows(self, indices: Indices) -> pd.DataFrame:
        return self.index.iloc[indices].reset_index(drop=True)

    def find_seen(self, learned: np.ndarray) -> np.ndarray:
        """A mask of the samples whose identity is among the hashes `learned`."""
        matches = np.isin(self.identity, learned)
        if self.collision_probability is None:
            return matches
        return find_significant_matches(matches, self.collision_probability)

    def count_multiplications(self, weight_count: int, batch_size: int | None) -> float:
        """An estimate for one forward pass. Without a `batch_size`, the batch holds all samples."""
        weight_reuse = 1 if self.has_cached_features else self.encoder.weight_reuse
        return weight_count * weight_reuse * (batch_size or len(self))

    def count_sample_values(self) -> int:
        return self.inputs[np.arange(1)].numel()

    def compute_fingerprint(self, test_indices: list[Indices], *arrays: np.ndarray) -> str:
        """A hash of the data, each split's test indices and further arrays."""
        # The sample hashes stand for inputs that are pixels or are computed on demand.
        is_in_memory = isinstance(self.inputs, Tensor) and self.inputs.is_floating_point()
        inputs = [self.inputs[:].numpy()] if is_in_memory else []
        return hash_arrays(self.hashes, self.targets, *test_indices, *inputs, *arrays)
