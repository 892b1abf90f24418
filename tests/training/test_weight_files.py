"""`init_from` with files that Kindling did not write."""

import importlib
import os
from pathlib import Path

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch import nn

from kindling.core.errors import UserError
from kindling.training.weight_files import load_matching_weights

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def weights(project):
    return importlib.import_module("tuned").Encoder().state_dict()


@pytest.fixture
def arguments(project):
    return [project, "data=indexed", "model=layer", "model._target_=tuned.Encoder", "baselines=false", "updates=1"]


def add_prefix(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


@pytest.mark.parametrize(
    ("file", "save"),
    [
        ("weights.pt", lambda weights, file: torch.save(add_prefix("module._orig_mod.", weights), file)),
        ("weights.safetensors", save_file),
        ("plain.ckpt", lambda weights, file: torch.save({"epoch": 3, "state_dict": add_prefix("net.", weights)}, file)),
    ],
)
def test_a_file_gives_the_body_and_a_head_of_another_size_is_new(train, arguments, weights, file, save):
    save(weights | {"classifier.weight": torch.ones(5, 8), "classifier.bias": torch.ones(5)}, file)
    run = train(*arguments, f"init_from={file}", "transfer=frozen")
    for name in weights.keys() - {"classifier.weight", "classifier.bias"}:
        assert torch.equal(run.weights[0][f"network.{name}"], weights[name])
    assert f"loaded: {len(weights) - 2} (" in run.printed and "skipped: 2 (" in run.printed
    assert "new: 2 (classifier.weight, classifier.bias)" in run.printed


def test_a_timm_file_fits_a_timm_network(train, project):
    weights = timm.create_model("test_resnet").state_dict()
    save_file(weights, "model.safetensors")
    data = [project, "data=indexed", "data._target_=ordinary.Images", "updates=2", "baselines=false"]
    run = train(*data, "model=timm", "model.name=test_resnet", "init_from=.", "trainable=[layer4,head]")
    for name, is_frozen in {
        "layer3.0.bn1.running_mean": True,
        "conv1.0.weight": True,
        "layer4.0.conv1.weight": False,
    }.items():
        trained = min((key for key in run.weights[0] if key.endswith(name)), key=len)
        assert torch.equal(run.weights[0][trained], weights[name]) == is_frozen


def test_a_head_of_the_same_shape_is_loaded_under_any_name(weights):
    network = importlib.import_module("tuned").Encoder()
    result = load_matching_weights(network, {key.replace("classifier", "fc"): value for key, value in weights.items()})
    torch.testing.assert_close(network.state_dict(), weights, atol=0, rtol=0)
    assert not result.skipped and not result.new


def test_a_file_of_another_network_is_refused(refusal, arguments, weights):
    torch.save(timm.create_model("test_resnet").state_dict() | {"stem.0.weight": weights["stem.0.weight"]}, "other.pt")
    assert "do not fit" in refusal("train", *arguments, "init_from=other.pt")
    with pytest.raises(UserError, match=r"0.weight \[3, 4\].*0.weight \[8, 4\]"):
        wide, narrow = (nn.Sequential(nn.Linear(4, width), nn.Linear(width, 2)) for width in (8, 3))
        load_matching_weights(wide, narrow.state_dict())


class Payload:
    def __reduce__(self):
        return os.mkdir, ("executed",)


def test_nothing_in_a_file_runs(refusal, arguments, weights):
    for content in (Payload(), {"state_dict": weights | {"extra": Payload()}}, nn.Linear(4, 2)):
        torch.save(content, "weights.pt")
        assert "Nothing in it was run" in refusal("train", *arguments, "init_from=weights.pt")
    assert not Path("executed").exists()


@pytest.mark.parametrize("class_name", ["ExtraHead", "BuiltInSetup"])
def test_a_lightning_module_takes_a_file_and_trainable(train, project, class_name):
    save_file({"model.net.weight": torch.ones(1, 4), "model.net.bias": torch.ones(1)}, "weights.safetensors")
    module = [project, "model=ordinary", f"model._target_=ordinary.{class_name}", "data=ordinary"]
    run = train(*module, "init_from=weights.safetensors", "trainable=[bias]", "trainer.max_epochs=1")
    trained = torch.load(run.checkpoint, weights_only=True)["state_dict"]
    assert trained["net.weight"].eq(1).all() and trained["net.bias"] != 1 and "loaded: 2" in run.printed
