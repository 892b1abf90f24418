"""A model as one ONNX graph, and a description of its input and output."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from kindling.core.errors import UserError
from kindling.core.target import Target
from kindling.runs.model import MemberMean, Model
from kindling.runs.onnx_graph import convert_to_onnx, write_graph


def export_model(model: Model, path: Path) -> None:
    if not model.predicts:
        raise UserError("This model was pretrained without labels. Fine-tune it first, with init_from.")
    description = describe_model(model)
    example = torch.zeros(2, *description["input"]["shape"][1:], dtype=getattr(torch, description["input"]["type"]))
    write_graph(convert_to_onnx(WholeModel(model).eval(), {"input": example}, ["output"]), description, path)


class WholeModel(nn.Module):
    """The backbone if there is one, then each member with its scaling, then their mean."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.backbone: nn.Module = nn.Identity()
        if model.backbone is not None:
            self.backbone = copy.deepcopy(model.backbone)
            self.backbone.network.head = nn.Identity()
        self.mean = MemberMean(model.get_predicting_members(), model.target)

    def forward(self, inputs: list[Tensor]) -> Tensor:
        return self.mean(self.backbone(*inputs))


def describe_model(model: Model) -> dict[str, Any]:
    """All that a program without this package needs, to encode an input and to decode the output."""
    inputs = model.encoder.describe()
    return {"kind": inputs.pop("kind"), "input": {"name": "input", **inputs}, "output": describe_output(model.target)}


def describe_output(target: Target) -> dict[str, Any]:
    output = {"name": "output", "type": "float32", "shape": ["batch", target.outputs], "target": target.name}
    return output | target.describe()
