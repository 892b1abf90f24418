"""What learns in fine-tuning, and at which rate."""

import importlib
from pathlib import Path

import pytest
import timm
import torch
from torch import nn

import kindling
from kindling.networks.heads import find_head_parameters
from kindling.tasks.parameter_groups import compute_depths
from kindling.training.freezing import match_parameters
from kindling.training.lora import add_adapters, merge_adapters
from tests.support.runs import FinishedRun, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def encoder(project):
    torch.manual_seed(1)
    encoder = importlib.import_module("tuned").Encoder()
    torch.save(encoder.state_dict(), "weights.pt")
    return encoder


@pytest.fixture
def arguments(project, encoder):
    return [project, "data=indexed", "model=layer", "model._target_=tuned.Pretrained", "baselines=false"]


def list_changed(run, encoder):
    weights = {name.removeprefix("network."): tensor for name, tensor in run.weights[0].items()}
    return {name for name, tensor in encoder.state_dict().items() if not torch.equal(weights[name], tensor)}


def test_only_matching_parameters_and_their_statistics_change(train, arguments, encoder):
    run = train(*arguments, "trainable=[blocks.1,head]", "updates=6")
    expected = {name for name in encoder.state_dict() if name.startswith(("blocks.1", "classifier"))}
    assert list_changed(run, encoder) == expected
    count = sum(encoder.state_dict()[name].numel() for name in expected)
    assert f"Training {count:,} of {sum(weight.numel() for weight in encoder.parameters()):,} parameters" in run.printed


def test_a_network_that_loads_weights_is_finetuned_in_train_mode(train, arguments, encoder):
    run = train(*arguments, "updates=6")
    assert run.config["transfer"] == "finetune" and run.config["body_rate"] < 1
    assert list_changed(run, encoder) == set(encoder.state_dict())  # BatchNorm's statistics among them


def test_a_network_that_sets_the_seed_is_not_pretrained(train, arguments):
    assert train(*arguments, "model._target_=tuned.Seeded", "updates=1").config["transfer"] == "scratch"


def test_a_low_learning_rate_reaches_the_body_unchanged(train, arguments):
    assert train(*arguments, "optimizer.lr=2e-5", "updates=1").config["body_rate"] == 1


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["trainable=[layer4]"], "blocks.1.linear1"),
        (["trainable=[head]", "transfer=frozen"], "contradicts"),
        (["transfer=lora", "model._target_=tuned.Encoder"], "needs init_from"),
        (["transfer=lora", "lora.target_modules=[query]"], "query"),
        (["layer_decay=2"], "up to 1"),
    ],
)
def test_bad_selections_are_refused(refusal, arguments, overrides, message):
    assert message in refusal("train", *arguments, *overrides)


def test_a_pattern_does_not_match_part_of_a_number():
    parameters = {f"layer.{index}.weight": nn.Parameter(torch.zeros(1)) for index in (1, 11, 21)}
    for pattern in ("layer.1", "1.weight", 1):
        assert match_parameters(parameters, [pattern], set()) == {parameters["layer.1.weight"]}


def test_layer_decay_scales_each_layers_step(train, arguments, encoder):
    """In one step of SGD, a weight's change is proportional to its learning rate."""
    arguments += ["optimizer=sgd", "optimizer.lr=1", "schedule=constant", "body_rate=1", "head_first=0"]
    arguments += ["loader.batch_size=100", "updates=1"]
    plain, decayed = train(*arguments), train(*arguments, "layer_decay=0.5")
    for layer, factor in {"classifier": 1, "blocks.1.linear1": 0.5, "blocks.0.linear1": 0.25, "stem.0": 0.125}.items():
        initial = encoder.get_parameter(f"{layer}.weight").detach()
        steps = [run.weights[0][f"network.{layer}.weight"] - initial for run in (plain, decayed)]
        assert (steps[1].norm() / steps[0].norm()).item() == pytest.approx(factor, rel=1e-2)


def test_a_transformers_layers_are_its_blocks():
    network = timm.create_model("test_vit")
    depths = compute_depths(nn.Sequential(nn.Identity(), network), find_head_parameters(network))
    block_count = len(network.blocks)
    for index, block in enumerate(network.blocks):
        assert {depths[parameter] for parameter in block.parameters()} == {block_count - index}
    assert depths[network.norm.weight] == 1 and depths[network.patch_embed.proj.weight] == block_count + 1


def test_merged_adapters_give_the_same_outputs(encoder):
    names, inputs = list(encoder.state_dict()), 100 * torch.randn(5, 4)
    with torch.no_grad():
        before = encoder.eval()(inputs)
        for parameter in add_adapters(encoder, {"r": 2}):
            parameter.normal_(std=0.2)
        adapted = encoder.eval()(inputs)
        merge_adapters(encoder)
        torch.testing.assert_close(encoder(inputs), adapted, atol=1e-5, rtol=1e-4)
    assert not torch.allclose(adapted, before, atol=0.01) and set(encoder.state_dict()) == set(names)


def test_lora_saves_the_plain_network_and_resumes_exactly(train, command, crash_after, arguments, encoder):
    arguments += ["transfer=lora", "lora.r=2", "trainer.max_epochs=5", "evaluation.validation=0"]
    run = train(*arguments)
    matrices = {name for name, tensor in encoder.state_dict().items() if tensor.ndim == 2}
    assert list_changed(run, encoder) == matrices | {"classifier.bias"}
    network = kindling.load(run.folder, trust=["tuned"]).members[0].network
    for name in matrices - {"classifier.weight"}:
        change = network.get_parameter(name) - encoder.get_parameter(name)
        assert torch.linalg.matrix_rank(change, rtol=1e-3) <= 2

    crash_after(2, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command("train", *arguments, "run_dir=broken")
    command("train", "resume=broken")
    assert have_same_weights(FinishedRun(Path("broken"), "").weights, run.weights)


@pytest.mark.parametrize("overrides", [["transfer=lora"], ["trainable=[body.3,body.1,head]", "layer_decay=0.5"]])
def test_vectorized_members_are_finetuned_as_they_are_alone(train, overrides):
    data = ["data=credit", "baselines=false", "members=2", "refit=false", "updates=5", "model.width=16"]
    data.append(f"init_from={train(*data).checkpoint}")
    together, alone = train(*data, *overrides), train(*data, *overrides, "side_by_side=false", "trace=false")
    torch.testing.assert_close(together.weights, alone.weights, atol=1e-4, rtol=1e-3)
