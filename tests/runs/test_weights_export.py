"""`format=safetensors` writes weights that predict the same without Kindling."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from scipy.special import softmax

import kindling
from kindling.core.errors import UserError
from kindling.networks.timm import Timm
from tests.support.datasets import write_photos
from tests.support.runs import ROOT, get_forking_python

pytestmark = pytest.mark.usefixtures("no_report")

TIMM = ["data=images", "model=timm", "model.size=32", "baselines=false", "updates=3"]


@pytest.fixture
def export(command):
    def call(run, output, *arguments):
        return command("export", f"checkpoint={run.folder}", "format=safetensors", f"output={output}", *arguments)

    return call


def write_weights(name):
    """The overrides of a timm model with random weights in a file, which count as pretrained."""
    torch.manual_seed(0)
    network = Timm(3, 1, name=name, size=None, pretrained=False, quarters=False)
    torch.save(network.body[1].state_dict(), f"{name}.pt")
    return f"model.name={name}", f"model.pretrained={name}.pt"


@pytest.mark.slow
def test_timm_alone_gives_the_predictions_of_predict(train, export, refusal):
    write_photos("photos")
    files = sorted(Path("photos").rglob("*.*"))
    for file in files:  # They are larger than model.size, and large enough for a JPEG decoder to reduce them.
        Image.open(file).resize((100, 80)).save(file)
    pd.DataFrame({"file": files, "weight": 500 + 7.5 * np.arange(len(files))}).to_csv("labels.csv", index=False)
    resnet, transformer = write_weights("test_resnet"), write_weights("test_vit")
    runs = {
        "finetuned": train(
            *TIMM, *resnet, "data.path=photos", "evaluation.validation=0.2", "+model.drop_path_rate=0.1"
        ),
        "frozen": train(*TIMM, *transformer, "data.path=photos", "transfer=frozen", "model.quarters=false"),
        "number": train(*TIMM, *resnet, "data.path=labels.csv", "data.target=weight", "transfer=frozen"),
    }
    for name, run in runs.items():
        export(run, name)
    script = [get_forking_python(), ROOT / "tests" / "support" / "load_with_timm.py", "photos", *runs]
    *classifiers, regressor = json.loads(subprocess.check_output(script, timeout=300))
    *probabilities, numbers = (kindling.load(run.folder).predict("photos") for run in runs.values())

    assert runs["finetuned"].weights[0]["spread"][0, 0] != 1 and len(runs["frozen"].weights) == 5
    for result, expected in zip(classifiers, probabilities, strict=True):
        columns = [f"p_{label}" for label in result["labels"]]
        np.testing.assert_allclose(softmax(result["outputs"], axis=1), expected[columns], atol=1e-4)
    np.testing.assert_allclose(np.ravel(regressor["outputs"]), numbers["predicted"], rtol=1e-4)

    quarters = train(*TIMM, *transformer, "data.path=photos", "transfer=frozen")
    assert "model.quarters=false" in refusal("export", f"checkpoint={quarters.folder}", "format=safetensors")
    assert not (quarters.folder / "safetensors").exists()


def test_another_network_is_saved_under_its_own_keys(train, export, refusal, project):
    run = train(project, "model=layer", "data=points", "members=2", "updates=2", "baselines=false")
    arguments = ["export", f"checkpoint={run.folder}", "format=safetensors", "output=weights"]
    assert "member=0" in refusal(*arguments)
    export(run, "weights", "member=1")
    layer = torch.nn.Linear(4, 3)
    layer.load_state_dict(load_file("weights/model.safetensors"))
    assert torch.equal(layer.weight, run.weights[1]["network.weight"])

    export(run, "weights", "member=0")
    Path("weights/kindling.json").write_text("edited")
    before = Path("weights/model.safetensors").read_bytes()
    assert "Nothing was overwritten" in refusal(*arguments, "member=1")
    assert Path("weights/model.safetensors").read_bytes() == before


def test_a_lightning_module_is_saved_under_its_own_keys(train, export, project):
    run = train(project, "model=supervised", "data=points", "trainer.max_epochs=1")
    export(run, "weights", "trust=own")
    expected = kindling.load(run.folder, trust=["own"]).module.state_dict()
    torch.testing.assert_close(load_file("weights/model.safetensors"), dict(expected))


def test_a_stored_config_without_quarters_builds_the_network_of_format_2():
    network = Timm(3, 2, name="test_vit", size=32, pretrained=False).eval()
    transformer, images = network.body[1].transformer, torch.rand(1, 3, 8, 8)
    enlarged = torch.nn.functional.interpolate(images, (32, 32), mode="bicubic")
    torch.testing.assert_close(network.body[0](images), (enlarged - network.body[0].mean) / network.body[0].std)
    assert network.head.in_features == 5 * transformer.embed_dim and not network.needs_linear_head


def test_arguments_reach_timm():
    network = Timm(3, 2, name="test_resnet", size=32, pretrained=False, quarters=False, drop_path_rate=0.3)
    assert network.body[1].layer4[-1].drop_path.drop_prob == pytest.approx(0.3)


@pytest.mark.parametrize(
    "options",
    [
        {"checkpoint_path": "weights"},
        {"pretrained_cfg_overlay": {"file": "weights.pt"}},
        {"cache_dir": "cache"},
        {"pruned": True},
        {"act_layer": "../relu"},
        {"drop_pth_rate": 0.1},
    ],
    ids=str,
)
def test_arguments_that_name_files_or_are_unknown_are_refused(options):
    with pytest.raises(UserError, match=f"model.{min(options)}"):
        Timm(3, 2, name="test_resnet", size=32, pretrained=False, quarters=False, **options)
