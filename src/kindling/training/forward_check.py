"""Try the network before the run begins, so that an error shows before anything is written."""

from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from kindling.core.data import Data
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate
from kindling.core.member import Member, count_weights
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.networks.heads import find_head, find_head_parameters
from kindling.networks.inference import predict_in_batches
from kindling.runs.model import Model
from kindling.training.ensemble import adapt_initial_model, assign_member_configs
from kindling.training.freezing import describe_trainable, select_trainable
from kindling.training.transfer import create_blank_member, create_member

MAX_CHECKED_SAMPLES = 500  # for the initialization of the member that `check_forward_pass` discards


def check_forward_pass(settings: Settings, data: Data, split: Split, initial_model: Model) -> int:
    """Run each entry's network on two samples, and create its task. Returns the max weight count."""
    indices = settings.task_class.get_epoch_indices(split)[:2]
    sampled_split = replace(split, train=split.train[:: len(split.train) // MAX_CHECKED_SAMPLES + 1])
    weight_counts = []
    for entry_settings, _ in assign_member_configs(settings):
        entry_model = adapt_initial_model(entry_settings, settings, initial_model)
        member = entry_model.backbone or create_member(entry_settings, data, sampled_split, entry_model, 0)
        _validate_input_ndim(member.network, data.inputs[indices])
        outputs = predict_in_batches(member, data.inputs, indices)
        if settings.has_custom_data and settings.task_class.predicts:
            _validate_output_count(outputs, data)
        instantiate(settings.task, "task", member, data, split, entry_settings)  # It refuses data that it cannot use.
        weight_counts.append(count_weights(member))
    data.notes.extend(_describe_selection(settings, data, member, initial_model))
    return max(weight_counts)


def _describe_selection(settings: Settings, data: Data, member: Member, initial_model: Model) -> list[str]:
    """Lines on the parameters that learn. Unless `member` is the backbone, this freezes or adapts it."""
    if initial_model.backbone:  # New linear heads learn in place of its own.
        frozen_count = count_weights(member) - count_weights(find_head(member.network))
        return [describe_trainable(create_blank_member(settings, data, initial_model), frozen_count)]
    is_zero_shot = settings.transfer == "frozen" and settings.is_zero_shot
    if is_zero_shot or (settings.transfer == "scratch" and not settings.trainable):
        return []
    select_trainable(member, settings)
    lines = [describe_trainable(member)]
    if not any(parameter.requires_grad for parameter in find_head_parameters(member.network)):
        lines.append("The head is frozen too. If it is new, add head to trainable.")
    return lines


def _validate_input_ndim(network: nn.Module, inputs: Any) -> None:
    expected = getattr(network, "input_ndim", None)
    if expected and getattr(inputs, "ndim", None) != expected:
        raise UserError(
            f"{type(network).__name__} cannot take this data: expected batches of {expected} dimensions. Images take "
            "model=convnet, resnet18 or dinov2, and rows of numbers take linear, sigmoid or relu."
        )


def _validate_output_count(outputs: Tensor, data: Data) -> None:
    """The user's network sets its own output size."""
    if data.target.per_sample and outputs[0].numel() != data.target.outputs:
        raise UserError(
            f"The network has {outputs[0].numel():,} outputs per sample, and the target needs {data.target.outputs:,}. "
            f"For a Hugging Face model, add +model.num_labels={data.target.outputs}."
        )
