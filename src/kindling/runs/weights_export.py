"""A model's weights as a directory with safetensors: in its library's format, or under the network's own keys."""

import copy
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from kindling.core import files
from kindling.core.errors import UserError
from kindling.core.instantiate import get_parameters
from kindling.core.member import Member
from kindling.core.target import Target
from kindling.runs.export import describe_model, describe_output
from kindling.runs.linear_heads import fold_output_scaling
from kindling.runs.model import Model

DESCRIPTION_FILE = "kindling.json"
DECODING_KEYS = ("offset", "factor", "thresholds", "stretch")  # of steps that no linear layer can hold
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": nn.Identity(),
    "softmax": partial(torch.softmax, dim=-1),
    "sigmoid": torch.sigmoid,
}


def export_weights(model: Model, directory: Path) -> list[str]:
    """Returns notes on what the directory needs in order to predict."""
    member = _create_single_member(model)
    description = _describe_weights(model, member)
    save_pretrained = getattr(member.network, "save_pretrained", None)
    if save_pretrained and "description" in get_parameters(save_pretrained):
        if model.predicts:
            _fold_into_head(member, description["output"])
        notes = _write_directory(partial(save_pretrained, description=description), description, directory)
        return [*(notes or ()), *_list_notes(description)]

    if model.predicts:
        description["output"] |= {"center": member.center[0].tolist(), "spread": member.spread[0].tolist()}
    _write_directory(save_pretrained or partial(_save_tensors, member.network.state_dict()), description, directory)
    if member.shortcut is not None or member.scaler.state_dict():
        return ["It holds the network alone, without the layers that scale its inputs. format=onnx holds those too."]
    return _list_notes(description)


def export_state_dict(state_dict: Mapping[str, Any], directory: Path) -> None:
    _write_directory(partial(_save_tensors, state_dict), {"kind": "module"}, directory)


def _create_single_member(model: Model) -> Member:
    """A copy of the one network that gives the model's predictions."""
    if model.backbone and not model.has_linear_heads:
        raise UserError(
            "The heads of this frozen network are not one linear layer, as they clip their inputs. Export with "
            "format=onnx, or train again with transfer=finetune or, for a timm model, with model.quarters=false."
        )
    member, *others = model.get_predicting_members()
    if others:
        raise UserError(
            f"This model averages {len(model.members)} networks, and a directory of weights holds one. member=0 "
            "exports the first, whose predictions differ from the model's. format=onnx exports all of them."
        )
    if model.backbone is None:
        return copy.deepcopy(member).eval()
    network = copy.deepcopy(model.backbone.network)
    network.head = member.network
    return Member(model.backbone.scaler, network, model.target.outputs).eval()


def _describe_weights(model: Model, member: Member) -> dict[str, Any]:
    try:
        description = describe_model(model)
    except UserError:  # The input is no single tensor. Unlike a graph, weights do not need its shape.
        description = {"output": describe_output(model.target)}
    if not model.predicts:
        del description["output"]
    elif activation := _infer_activation(model.target, member):
        description["output"]["activation"] = activation
    return description


def _infer_activation(target: Target, member: Member) -> str | None:
    """The function that maps `center + spread * outputs` to what `target.describe` describes."""
    outputs = torch.linspace(-2, 2, 3 * target.outputs).view(3, -1)
    expected = target.activate(outputs, member)[:, -target.outputs :]  # A single logit gives two probabilities.
    scaled = member.center + member.spread * outputs
    return next((name for name, function in ACTIVATIONS.items() if function(scaled).allclose(expected)), None)


def _fold_into_head(member: Member, output: dict[str, Any]) -> None:
    head = getattr(member.network, "head", None)
    if member.shortcut is not None or "activation" not in output or not isinstance(head, nn.Linear):
        raise UserError("This model's outputs are not those of one linear head. Export with format=onnx.")
    weight, bias = fold_output_scaling(member, head)
    head.load_state_dict({"weight": weight, "bias": bias})


def _list_notes(description: dict[str, Any]) -> list[str]:
    if (output := description.get("output")) is None:
        return ["The model was pretrained without labels, so it gives features and no predictions."]
    steps = [output["activation"]] if output.get("activation") in ("softmax", "sigmoid") else []
    if any(output.get("center", [0])) or set(output.get("spread", [1])) != {1}:
        steps.insert(0, "center + spread * output")
    notes = [f"Apply {', then '.join(steps)} to the network's output."] if steps else []
    has_class_weights = len(set(output.get("weights", ()))) > 1
    parts = output.get("parts", [output])
    if has_class_weights or any(part.get(key) for part in parts for key in DECODING_KEYS):
        notes.append(f"One more step gives Kindling's predictions: see output.rule in {DESCRIPTION_FILE}.")
    return notes


def _save_tensors(state_dict: Mapping[str, Any], directory: Path) -> None:
    """Tied weights are copied, so that every key is in the file."""
    tensors = {key: value for key, value in state_dict.items() if isinstance(value, Tensor)}
    copies = {key: tensor.detach().clone(memory_format=torch.contiguous_format) for key, tensor in tensors.items()}
    save_file(copies, directory / "model.safetensors", metadata={"format": "pt"})


def _write_directory(save: Callable[[Path], Any], description: dict[str, Any], directory: Path) -> Any:
    """Returns the result of `save`, which writes into a temporary directory."""
    with tempfile.TemporaryDirectory() as name:
        result = save(staging_directory := Path(name))
        files.write_json(staging_directory / DESCRIPTION_FILE, description)
        files.copy_outputs(staging_directory, directory)
    return result
