"""A LightningModule's ONNX graph gives the outputs of its `forward`, at any batch size."""

import json
from pathlib import Path

import lightning
import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

import kindling
from kindling.core.errors import UserError
from kindling.runs.module_export import export_module

pytestmark = pytest.mark.usefixtures("no_report")


class TwoInputs(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2), nn.Dropout(0.5))
        self.example_input_array = {"values": torch.ones(1, 3), "scale": torch.ones(1, 1)}

    def forward(self, values, scale):
        logits = self.layers(values) * scale
        return {"logits": logits, "label": logits.argmax(dim=1)}


class FixedBatch(TwoInputs):
    def forward(self, values, scale):
        return self.layers(values.view(2, 3))


def test_a_checkpoint_exports_with_a_batch_of_its_data(train, command, project):
    run = train(project, "model=ordinary", "data=ordinary", "trainer.max_epochs=1")
    command("export", f"checkpoint={run.folder}", "trust=ordinary")
    (description,) = json.loads((run.folder / "model.onnx.json").read_text())["inputs"]
    inputs = torch.randn(7, *description["shape"][1:])
    (outputs,) = ReferenceEvaluator(str(run.folder / "model.onnx")).run(None, {"input": inputs.numpy()})
    expected = kindling.load(run.folder, trust=["ordinary"]).module(inputs).detach()
    np.testing.assert_allclose(outputs, expected, atol=1e-5)


def test_example_input_array_names_the_inputs(tmp_path):
    module = TwoInputs().eval()
    export_module(module, pytest.fail, tmp_path / "model.onnx")
    inputs = {"values": torch.randn(5, 3), "scale": torch.rand(5, 1)}
    graph = ReferenceEvaluator(str(tmp_path / "model.onnx"))
    outputs = graph.run(["logits", "label"], {name: tensor.numpy() for name, tensor in inputs.items()})
    for output, expected in zip(outputs, module(**inputs).values(), strict=True):
        np.testing.assert_allclose(output, expected.detach(), atol=1e-5)


def test_a_module_that_cannot_be_traced_gets_an_error(train, refusal, project):
    run = train(project, "model=supervised", "data=points", "trainer.max_epochs=1")
    assert "no forward method" in refusal("export", f"checkpoint={run.folder}", "trust=own")
    with pytest.raises(UserError, match="batch size"):
        export_module(FixedBatch().eval(), pytest.fail, Path("model.onnx"))
    module = TwoInputs().eval()
    module.example_input_array = None
    with pytest.raises(UserError, match="example_input_array"):
        export_module(module, lambda: torch.utils.data.DataLoader(torch.ones(4, 3)), Path("model.onnx"))
    assert not Path("model.onnx").exists()
