"""A trained model: all that `model.ckpt` holds, and all that is needed to predict."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from kindling.core.config import diff_dicts
from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.instantiate import Spec
from kindling.core.member import Member
from kindling.core.plugin import Encoder
from kindling.core.split import Indices, create_empty_indices
from kindling.core.target import Predictions, Target
from kindling.networks.building import LINEAR, build_member, create_feature_scaler, disable_download
from kindling.networks.head_inputs import record_head_inputs
from kindling.networks.inference import predict_in_batches
from kindling.runs.checkpoints import write_checkpoint
from kindling.runs.linear_heads import merge_linear_heads
from kindling.runs.trust import check_trust, find_encoder_class, find_target_class, get_qualified_name


@dataclass(kw_only=True)
class Model:
    """The mean of its members. With a `backbone`, they are linear heads on the features of that frozen network."""

    encoder: Encoder
    network: Spec
    members: list[Member]
    backbone: Member | None = None
    predicts: bool = True  # False after pretraining without labels
    learned: np.ndarray = field(default_factory=create_empty_indices)  # the hashes of its training samples
    config: dict[str, Any] = field(default_factory=dict)

    @property
    def target(self) -> Target:
        return self.encoder.target

    @property
    def has_linear_heads(self) -> bool:
        return self.backbone is not None and not any(member.scaler.clip for member in self.members)

    def predict(self, new: Any, format: Format | None = None) -> pd.DataFrame:
        """Predict on the kind of data that it was trained on: a DataFrame, a file, a directory, images or a Dataset.

        Returns one row per sample, in order, with a column `predicted` and, for classes, one of probabilities per
        class. For a series, the rows are the steps after the last one given.
        """
        frame = self.predict_requested(self.read(new, format))
        return self.encoder.restore_input_types(frame, new) if isinstance(new, pd.DataFrame) else frame

    def embed(self, new: Any, format: Format | None = None) -> pd.DataFrame:
        """The input of the first network's head, for all that `predict` takes.

        Returns one row per sample, in order, with the columns `embedding_0`, `embedding_1`, ...
        """
        frame = self.embed_requested(self.read(new, format))
        is_row_per_row = isinstance(new, pd.DataFrame) and len(frame) == len(new)
        return frame.set_axis(new.index) if is_row_per_row else frame

    def read(self, new: Any, format: Format | None = None) -> Data:
        return self.encoder.read(Path(new).expanduser() if isinstance(new, str | Path) else new, format or Format())

    def predict_requested(self, data: Data) -> pd.DataFrame:
        indices = get_requested_indices(data)
        return self.tabulate(data, indices, self.predict_samples(data, indices))

    def embed_requested(self, data: Data) -> pd.DataFrame:
        indices = get_requested_indices(data)
        index_rows = data.get_index_rows(indices)
        first_rows = index_rows[:: len(index_rows) // len(indices)]  # A forecast has a row per step ahead.
        embeddings = tabulate_embeddings(self.compute_features(data, indices))
        return pd.concat([first_rows.reset_index(drop=True), embeddings], axis=1)

    def predict_samples(self, data: Data, indices: Indices) -> Predictions:
        if not self.predicts:
            raise UserError("This model was pretrained without labels. Fine-tune it first, with init_from.")
        return data.predict(indices, partial(self._run_members, data))

    def get_predicting_members(self) -> list[Member]:
        """Linear heads are averaged before the softmax, so that one head gives the same predictions."""
        return [merge_linear_heads(self.members)] if self.has_linear_heads else self.members

    def _run_members(self, data: Data, indices: Indices) -> Predictions:
        mean = MemberMean(self.get_predicting_members(), self.target)
        if self.backbone is None or data.has_cached_features:
            outputs = predict_in_batches(mean, data.inputs, indices)
        else:
            outputs = predict_in_batches(mean, self.compute_features(data, indices), np.arange(len(indices)))
        outputs = self.encoder.postprocess(outputs, data, indices, self.members[0].center.device)
        return self.target.decode(outputs.double().numpy(), data.get_context(indices))

    def predict_inputs(self, inputs: Tensor, data: Data, indices: Indices) -> Predictions:
        """The members' predictions for these samples, with their encoded inputs replaced by `inputs`."""
        mean = MemberMean(self.get_predicting_members(), self.target)
        outputs = predict_in_batches(mean, inputs, np.arange(len(inputs)))
        return self.target.decode(outputs.double().numpy(), data.get_context(indices))

    def compute_features(self, data: Data, indices: Indices) -> Tensor:
        """The input of the first network's head. A shortcut with an `embed` method adds its own features."""
        if data.has_cached_features:
            return data.inputs[indices]
        member = self.backbone or self.members[0]
        device = member.center.device
        without_shortcut = Member(member.scaler, member.network, 1).to(device).train(member.training)
        features = record_head_inputs(without_shortcut, data.inputs, indices)
        if embed := getattr(member.shortcut, "embed", None):
            return embed(data.inputs[indices].to(device), features.to(device)).cpu()
        return features

    def tabulate(self, data: Data, indices: Indices, predictions: Predictions) -> pd.DataFrame:
        return pd.concat([data.get_index_rows(indices), self.target.tabulate(predictions)], axis=1)

    def has_head_for(self, target: Target) -> bool:
        return self.predicts and self.target.head == target.head

    def replace_target(self, target: Target) -> Model:
        return replace(self, encoder=replace(self.encoder, target=target))

    def select_member(self, index: int) -> Model:
        return replace(self, members=[self.members[index]])

    def to(self, device: str | torch.device) -> Model:
        for member in filter(None, [self.backbone, *self.members]):
            member.to(device)
        return self

    def save(self, path: Path) -> None:
        member = self.backbone or self.members[0]
        target = {"_target_": get_qualified_name(type(self.target)), **asdict(self.target)}
        encoder = {"_target_": get_qualified_name(type(self.encoder)), "target": target, **self.encoder.get_state()}
        content = {
            "encoder": encoder,
            # `stored` holds further arguments with which a downloaded network can be rebuilt offline.
            "network": self.network | member.spec | getattr(member.network, "stored", {}),
            "members": [_get_cpu_weights(member) for member in self.members],
            "ensemble": [diff_dicts(self.members[0].spec, member.spec) for member in self.members],
            "backbone": self.backbone and _get_cpu_weights(self.backbone),
            "predicts": self.predicts,
            "learned": torch.tensor(self.learned),
            "config": self.config,
        }
        write_checkpoint(content, path)

    @classmethod
    def from_checkpoint(cls, content: dict[str, Any], trust: Sequence[str]) -> Model:
        network, encoder_spec = content["network"], content["encoder"]
        check_trust([network, *content["ensemble"]], trust)
        target = find_target_class(encoder_spec["target"], trust)(**_get_arguments(encoder_spec["target"]))
        encoder = find_encoder_class(encoder_spec, trust)(**_get_arguments(encoder_spec) | {"target": target})
        if content["backbone"] is None:
            backbone = None
            members = [
                _restore_member(network | changes, weights, encoder.create_scaler(), encoder.create_shortcut())
                for weights, changes in zip(content["members"], content["ensemble"], strict=True)
            ]
        else:
            backbone = _restore_member(network, content["backbone"], encoder.create_scaler())
            members = [_restore_member(LINEAR, head, create_feature_scaler(backbone)) for head in content["members"]]
        return cls(
            encoder=encoder,
            network=network,
            members=members,
            backbone=backbone,
            predicts=content["predicts"],
            learned=content["learned"].numpy(),
            config=content["config"],
        )


class MemberMean(nn.Module):
    """The members' mean probabilities or values."""

    def __init__(self, members: list[Member], target: Target) -> None:
        super().__init__()
        self.members: Any = nn.ModuleList(members)
        self.target = target

    def forward(self, x: Tensor) -> Tensor:
        return torch.stack([self.target.activate(member(x), member) for member in self.members]).mean(dim=0)


def get_requested_indices(data: Data) -> Indices:
    return np.arange(len(data)) if data.requested is None else data.requested


def tabulate_embeddings(embeddings: Tensor) -> pd.DataFrame:
    return pd.DataFrame(embeddings.numpy()).add_prefix("embedding_")


def _restore_member(
    spec: Spec, weights: dict[str, Tensor], scaler: nn.Module, shortcut: nn.Module | None = None
) -> Member:
    member = build_member(disable_download(spec), scaler, weights["center"].shape[1], shortcut)
    member.load_state_dict(weights)
    return member.eval()


def _get_cpu_weights(member: Member) -> dict[str, Tensor]:
    return {name: tensor.cpu() for name, tensor in member.state_dict().items()}


def _get_arguments(spec: Spec) -> dict[str, Any]:
    return {key: value for key, value in spec.items() if key != "_target_"}
