"""Embeddings are what a network's last layer gets, with one row per sample."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import kindling
from kindling.core.member import Member
from kindling.networks.head_inputs import record_head_inputs
from tests.support.datasets import write_photos

pytestmark = pytest.mark.usefixtures("no_report")


class PerToken(nn.Module):
    """Its last layer is not registered last, and gets one row per token."""

    def __init__(self):
        super().__init__()
        self.last, self.first = nn.Linear(5, 1), nn.Linear(3, 5)

    def forward(self, tokens):
        return self.last(self.first(tokens).flatten(0, 1)).view(len(tokens), -1)


def test_a_model_pretrained_without_labels_gives_its_features(train, command):
    write_photos("photos", count=6)
    run = train(
        "data=images", "data.path=photos", "model=convnet", "model.width=4", "task=self_supervised", "updates=1"
    )
    command("predict", f"checkpoint={run.folder}", "input=photos", "embeddings=true", "output=embeddings.csv")
    written, model = pd.read_csv("embeddings.csv"), kindling.load(run.folder)
    expected = model.members[0].network.body(model.read("photos").inputs[np.arange(12)] / 255).detach()
    assert list(written) == ["path", *(f"embedding_{index}" for index in range(expected.shape[1]))]
    np.testing.assert_allclose(written.drop(columns="path"), expected, atol=1e-5)


def test_a_network_without_a_head_is_embedded_before_its_last_layer():
    tokens, network = torch.randn(4, 6, 3), PerToken()
    embeddings = record_head_inputs(Member(nn.Identity(), network, 6), tokens, np.arange(4))
    torch.testing.assert_close(embeddings, network.first(tokens).mean(dim=1))

    images, network = torch.randn(4, 3, 6, 6), nn.Sequential(nn.Conv2d(3, 5, 1), nn.Conv2d(5, 2, 1))
    embeddings = record_head_inputs(Member(nn.Identity(), network, 2), images, np.arange(4))
    torch.testing.assert_close(embeddings, network[0](images).mean(dim=(2, 3)))


def test_a_lightning_module_is_embedded_during_predict_step(train, project):
    run = train(project, "model=ordinary", "data=ordinary", "trainer.max_epochs=1")
    model = kindling.load(run.folder, trust=["ordinary"])
    *_, last_layer = (module for module in model.module.modules() if isinstance(module, nn.Linear))
    first_layer = next(module for module in model.module.modules() if isinstance(module, nn.Linear))
    loader = DataLoader(TensorDataset(torch.randn(7, first_layer.in_features)), batch_size=4)
    outputs = last_layer(torch.tensor(model.embed(loader).to_numpy()))
    torch.testing.assert_close(outputs.flatten(), torch.cat(model.predict(loader)).flatten())


def test_a_forecast_has_one_row_for_all_its_steps(train):
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=120), "sales": np.arange(120) % 7 + 10.0})
    frame.to_csv("sales.csv", index=False)
    data = ["data=series", "data.path=sales.csv", "data.time=day", "data.target=sales", "data.horizon=3"]
    embeddings = kindling.load(train(*data, "members=1", "updates=2", "baselines=false").folder).embed(frame)
    assert len(embeddings) == 1 and np.isfinite(embeddings.filter(like="embedding_")).all(axis=None)
