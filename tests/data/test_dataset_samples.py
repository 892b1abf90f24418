"""A Dataset is split and fingerprinted in one way, and its network's arguments arrive unchanged."""

from pathlib import Path

import pytest
import timm
import torch
import yaml
from torch.utils.data import random_split

import kindling
from kindling.core.item_hashes import scan_dataset

pytestmark = pytest.mark.usefixtures("no_report")

MODULE = ["model=ordinary", "model._target_=ordinary.Recorder", "data=indexed"]
NETWORK = ["model=ordinary", "model._target_=ordinary.Network", "data=indexed", "baselines=false"]


@pytest.fixture
def ordinary(project):
    import ordinary

    ordinary.BATCHES.clear()
    ordinary.Network.arguments.clear()
    return ordinary


def get_sample_ids(batches):
    return set(torch.cat(batches)[:, 0].int().tolist())


@pytest.mark.parametrize("repeats", [2, 25])
def test_a_module_and_a_network_get_the_same_split_with_duplicates_on_one_side(train, project, ordinary, repeats):
    arguments = [project, f"+data.repeats={repeats}", "loader.batch_size=500", "trainer.max_epochs=1"]
    train(*arguments, *MODULE)
    training, validation, test = (get_sample_ids(ordinary.BATCHES[stage]) for stage in ("train", "validate", "test"))
    assert len(training) + len(validation) + len(test) == len(training | validation | test) == 100
    ordinary.BATCHES.clear()
    run = train(*arguments, *NETWORK)
    assert set(run.predictions["row"] % 100) == test and get_sample_ids(ordinary.BATCHES["train"]) == training


def test_a_few_discrete_inputs_are_not_duplicates(train, project):
    run = train(project, *NETWORK, "+data.sample_count=4", "+data.repeats=50", "updates=1")
    assert set(run.predictions["row"] % 4) == {0, 1, 2, 3}


def test_items_are_hashed_by_content():
    class Graph:
        def __init__(self, value):
            self.nodes = torch.tensor([value])

    first, duplicate, other = scan_dataset([Graph(1), Graph(1), Graph(2)]).input_hashes
    assert first == duplicate != other


@pytest.mark.parametrize("model", [MODULE, NETWORK])
def test_a_resume_is_refused_after_a_sample_was_added(command, refusal, crash_after, project, model):
    Path("count.txt").write_text("100")
    crash_after(2, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command("train", project, *model, "+data.sample_count=count.txt", "trainer.max_epochs=4", "run_dir=run")
    Path("count.txt").write_text("101")
    assert "data has changed" in refusal("train", "resume=run")
    Path("count.txt").write_text("100")
    assert "Saved in" in command("train", "resume=run")


def test_a_module_run_of_format_2_resumes_on_its_random_split(train, command, project, ordinary):
    config = train(project, *MODULE, "trainer.max_epochs=1").config
    Path("old").mkdir()
    del config["plain_data"]
    Path("old/config.yaml").write_text(yaml.safe_dump(config | {"format": 2}))
    ordinary.BATCHES.clear()
    command("train", "resume=old")
    shares = [1 - 0.2 - 0.1 * 0.8, 0.1 * 0.8, 0.2]
    training, _, test = random_split(range(100), shares, torch.Generator().manual_seed(0))
    assert get_sample_ids(ordinary.BATCHES["train"]) == set(training)
    assert get_sample_ids(ordinary.BATCHES["test"]) == set(test)


def test_a_module_is_not_scored_on_samples_that_init_from_learned(train, project, ordinary):
    first = train(project, *MODULE, "trainer.max_epochs=1")
    learned = get_sample_ids(ordinary.BATCHES["train"])
    ordinary.BATCHES.clear()
    train(project, *MODULE, "trainer.max_epochs=1", f"init_from={first.folder}", "+data.sample_count=150")
    assert not get_sample_ids(ordinary.BATCHES["test"]) & learned


def test_a_module_trains_without_validation_and_test_samples(train, project, ordinary):
    run = train(project, *MODULE, "trainer.max_epochs=1", "evaluation.test=0", "evaluation.validation=0")
    assert len(get_sample_ids(ordinary.BATCHES["train"])) == 100 and run.metrics["test"] == {}


@pytest.mark.parametrize("model", [MODULE, NETWORK])
def test_a_random_dataset_is_augmented_only_in_training(train, refusal, project, ordinary, model):
    arguments = [project, *model, "+data.noise=0.5", "trainer.max_epochs=1"]
    assert "plain_data" in refusal("train", *arguments)
    train(*arguments, "+plain_data.noise=0")
    assert torch.cat(ordinary.BATCHES.pop("train"))[:, 1].all()
    assert ordinary.BATCHES and not any(torch.cat(batches)[:, 1].any() for batches in ordinary.BATCHES.values())


def test_predict_reads_the_plain_dataset_and_scores_only_new_samples(train, command, project):
    run = train(project, *NETWORK, "+data.noise=0.5", "+plain_data.noise=0", "updates=1")
    assert "On 20 samples" in command("predict", f"checkpoint={run.folder}", "trust=ordinary", "output=out.csv")


def test_randomness_can_be_accepted_but_not_hidden_by_test_data(train, refusal, project):
    arguments = [project, *NETWORK, "+data.noise=0.5", "updates=1"]
    assert "20 test samples" in train(*arguments, "plain_data={}").printed
    assert "may hold the training samples" in refusal("train", *arguments, "+test_data._target_=ordinary.Indexed")
    assert "Expected the same" in refusal("train", *arguments, "+plain_data={noise:0,sample_count:99}")


@pytest.mark.parametrize("transfer", ["finetune", "frozen"])
def test_the_users_network_gets_its_pretrained_argument(train, project, ordinary, transfer):
    torch.save(pretrained := ordinary.Network().state_dict(), "weights.pt")
    ordinary.Network.arguments.clear()
    arguments = ["+model.pretrained=weights.pt", f"transfer={transfer}", "+data.transform=auto", "updates=3"]
    run = train(project, *NETWORK, *arguments)
    kindling.load(run.folder, trust=["ordinary"])
    assert {call["pretrained"] for call in ordinary.Network.arguments} == {"weights.pt"}
    assert (run.config["transfer"], run.config["data"]["transform"]) == (transfer, "auto")
    changed = {key[0] for key, value in pretrained.items() if not torch.equal(run.weights[0][f"network.{key}"], value)}
    assert changed == ({"3"} if transfer == "frozen" else {"0", "1", "3"})


def test_scratch_does_not_rewrite_the_users_pretrained_argument(refusal, project):
    assert "contradicts" in refusal("train", project, *NETWORK, "+model.pretrained=weights.pt", "transfer=scratch")


@pytest.mark.parametrize("transfer", ["finetune", "frozen"])
def test_a_timm_network_keeps_its_pretrained_weights_on_a_dataset(train, project, transfer):
    pretrained = timm.create_model("test_resnet").state_dict()
    torch.save(pretrained, "weights.pt")
    model = ["model=timm", "model.name=test_resnet", "model.pretrained=weights.pt", f"transfer={transfer}"]
    run = train(project, *model, "data=indexed", "data._target_=ordinary.Images", "updates=2", "baselines=false")
    trained = run.weights[0]["network.body.1.conv1.0.weight"]
    torch.testing.assert_close(trained, pretrained["conv1.0.weight"], atol=0.005, rtol=0)
    assert torch.equal(trained, pretrained["conv1.0.weight"]) == (transfer == "frozen")
