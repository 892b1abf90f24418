"""The plug-in interface: all that the package knows about a kind of data.

A `Source` reads files and describes its `Samples`. After the split, it fits an `Encoder` on the training samples and
returns `Data`. The encoder is saved in the checkpoint, and encodes new files in the same way. A plug-in implements the
abstract methods. Every other method is an optional hook.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kindling.core.data import Augment, Data, return_unchanged
from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.split import Indices, Samples
from kindling.core.target import Target, Validation

if TYPE_CHECKING:
    from kindling.clustering.items import Items
    from kindling.reporting.canvas import Sections
    from kindling.reporting.result import DataResult
    from kindling.runs.model import Model

Auto = Literal["auto"]
Preset = dict[str, Any]  # values for config keys that are `auto`, by dotted key


class Source(ABC):
    """Files that were read, with nothing fitted yet. A data config's `_target_` names a subclass.

    The constructor gets that config's keys, and `inherited`: the encoder of the `init_from` checkpoint, or None.
    """

    samples: Samples
    notes: list[str]  # printed for the user: what was read, inferred and excluded

    plain_preset: ClassVar[Preset] = {}  # turns off the preprocessing that would change the formula of a plain network
    model_keys: ClassVar[tuple[str, ...]] = ()  # keys of `model` that `configure` reads, and the network does not get

    @abstractmethod
    def encode(self, train: Indices) -> Data:
        """Fit an encoder on the samples `train`, and encode all samples."""

    def encode_for_pretraining(self, train: Indices) -> Data:
        """As `encode`, for a task that predicts nothing. `train` includes the unlabelled samples."""
        return self.encode(train)

    def get_preset(self, sample_count: int, transfer: str) -> Preset:
        """Training settings for this number of training samples."""
        return {
            "members": 1,
            "updates": max(300, 10 * math.ceil(sample_count / 32)),
            "data.batch_size": 32,
            "evaluation.validation": 0.1,
            "optimizer.lr": 1e-3,
            "optimizer.weight_decay": 0.01,
        }

    def get_muon_preset(self, sample_count: int) -> Preset:
        """Overrides `get_preset` when Muon trains the ReLU network. If it is empty, `muon=auto` is false."""
        return {}

    @classmethod
    def get_reading_preset(cls, config: dict[str, Any]) -> Preset:
        """The constructor's arguments that depend on the loss or the model."""
        return {}

    def apply_split_keys(self, *, group: str | None, time: str | None) -> None:
        """Record `evaluation.group` and `evaluation.time` in `samples`, before they are split."""
        if group or time not in (None, "auto"):
            key = "group" if group else "time"
            raise UserError(f"evaluation.{key} names a column of a table, and this data is not a table. Leave it out.")

    def configure(self, data: Data, config: dict[str, Any]) -> None:
        """Complete the encoder with what depends on the resolved config."""

    @classmethod
    def constrain_search(cls, choices: dict[str, list], config: dict[str, Any], sample_count: int) -> dict[str, Any]:
        """Remove the `choices` that do not suit the data, and return the values that all trials must share."""
        return {}

    @classmethod
    def read_cluster_items(cls, config: dict[str, Any], model: Model | None) -> Items:
        raise UserError("cluster takes a table or images. To group the rows of a file, use data=table.")

    @classmethod
    def upgrade_config(cls, config: dict[str, Any]) -> None:
        """Migrate the config of an earlier `config["format"]` in place."""


@dataclass(kw_only=True)
class Encoder(ABC):
    """Fitted preprocessing. Its fields are plain values, so that a checkpoint can hold them."""

    target: Target

    example_input: ClassVar[str] = "FILE.csv"  # what `predict` takes, for hints
    output_names: ClassVar[tuple[str, ...]] = ()  # the files that its hooks add to a run's directory
    caches_features: ClassVar[bool] = False  # A frozen network runs once per sample, and linear heads use its features.
    memory_format: ClassVar[torch.memory_format] = torch.preserve_format  # in which its networks run fastest
    weight_reuse: ClassVar[float] = 1.0  # multiplications per weight and sample

    @abstractmethod
    def read(self, new: Path | pd.DataFrame, format: Format) -> Data:
        """Encode new data to predict on, with its targets if it has them."""

    # The modules around a network.

    @abstractmethod
    def create_scaler(self) -> nn.Module:
        """The layer before a network. Its attribute `features` is the network's input size."""

    def create_shortcut(self) -> nn.Module | None:
        """A linear model of the encoded inputs. It is called with those and the network's outputs, and adds them."""
        return None

    def create_augmentation(self, view: str) -> Augment:
        """`view` is "weak", "strong" or "contrastive"."""
        if view == "contrastive":
            raise UserError("task=self_supervised learns from images and tables. Use data=images or data=table.")
        return return_unchanged

    # After training.

    def calibrate(self, data: Data, validations: list[Validation], *, metric: str, temperature_scaling: bool) -> Target:
        return self.target.calibrate(validations, metric=metric, temperature_scaling=temperature_scaling)

    def postprocess(self, outputs: Tensor, data: Data, indices: Indices, device: torch.device) -> Tensor:
        """Change the members' mean outputs before the target decodes them."""
        return outputs

    def record_samples(self, data: Data, indices: Indices) -> Self:
        """A copy with what it needs, beyond their hashes, to recognize these training samples in new data."""
        return self

    def create_baselines(self, data: Data, metric: str) -> dict[str, Baseline]:
        """The baselines that suit this data and metric, by their names in metrics.json."""
        return {}

    def restore_input_types(self, predictions: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
        """Give the predictions for a DataFrame its index and its types."""
        return predictions

    # Reports.

    @property
    def title(self) -> str:
        return f"Predicting {self.target.name}"

    @property
    def step(self) -> str:
        """The time from one target to the next, such as "day", if there is one."""
        return ""

    @property
    def validation_measure(self) -> str:
        """Says what the validation loss is, if it is not the training loss."""
        return self.target.validation_measure

    def list_linear_baselines(self) -> list[str]:
        """The names of the baselines that are linear in exactly the inputs of `get_named_inputs`."""
        return ["linear"]

    def list_additions(self) -> dict[str, str]:
        """Each preprocessing step that the report names beside a network, with the overrides that turn it off."""
        return {}

    def list_remarks(self) -> list[str]:
        """Sentences on the calibrated model."""
        return []

    def get_input_groups(self) -> dict[str, list[int]]:
        """The encoded columns of each input that the user knows by name."""
        return {}

    def get_named_inputs(self) -> list[Input]:
        """One entry per encoded column, if each has the same meaning in every sample."""
        return []

    def create_result_tables(self, result: DataResult) -> dict[str, pd.DataFrame]:
        """Further CSV files of a scored run, by their names in `output_names`."""
        return {}

    def draw_figures(self, result: DataResult) -> Sections:
        return {}

    def log_to_tensorboard(self, result: DataResult) -> None:
        """Write what TensorBoard shows beside scalars and figures."""

    # Storage.

    def get_state(self) -> dict[str, Any]:
        """The constructor's arguments as plain data, except for `target`."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "target"}

    def describe(self) -> dict[str, Any]:
        """How a program without Kindling encodes the input of an exported model: its `kind`, `type` and `shape`."""
        raise UserError(f"Export cannot describe the inputs of a {type(self).__name__}.")

    @classmethod
    def upgrade_checkpoint(cls, content: dict[str, Any]) -> None:
        """Migrate a model.ckpt of an earlier `content["format"]` in place."""


@dataclass(frozen=True)
class Baseline:
    """A simple method that the network has to beat."""

    title: str
    predict: Callable[[Indices, Indices], np.ndarray]  # from training and test indices to probabilities, or values
    max_rows: int | None = None  # Above this, it is fitted on a random sample, which bounds its time.


@dataclass(frozen=True)
class Input:
    """One encoded column in the user's terms: a number, or a code into `levels`."""

    name: str
    offset: float = 0.0
    scale: float = 1.0
    levels: Sequence[str] = ()
    lag: int | None = None  # the number of steps before the forecast, if it is a past value of the target

    def decode_values(self, encoded: Any) -> Any:
        return self.offset + self.scale * encoded
