import os
import shutil
import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import kindling
from kindling.core.sampling import BatchSampler, create_batch_loader
from kindling.core.workarounds import fork_workers
from kindling.data.images import ImageFolder
from kindling.networks.pooling import GridPool
from kindling.tasks import self_supervised
from tests.support.datasets import COLORS, write_photos
from tests.support.runs import have_same_weights

SMALL = ["model=convnet", "model.width=8", "baselines=false"]
FOLDER = ["data=images", "data.path=photos", *SMALL]


def test_from_a_folder_to_predictions(train, command):
    write_photos("photos")
    Path("photos/LICENSE.txt").write_text("not an image")
    run = train(*FOLDER)
    assert run.metrics["test"]["accuracy"] == 1 and list(run.predictions)[:4] == [
        "path",
        "split",
        "actual",
        "predicted",
    ]
    Path("new").mkdir()
    for name, colour in (("a.png", "red"), ("b.png", "green")):
        Image.new("RGB", (50, 31), COLORS[colour]).save(f"new/{name}")
    command("predict", f"checkpoint={run.checkpoint}", "input=new", "output=out.csv")
    assert pd.read_csv("out.csv")[["path", "predicted"]].values.tolist() == [
        ["new/a.png", "red"],
        ["new/b.png", "green"],
    ]


def test_streaming_from_disk_trains_the_same_network(train):
    write_photos("photos")
    options = [*FOLDER, "trainer.max_epochs=3", "evaluation.validation=0.2", "data.batch_size=8"]
    streamed = train(*options, "data.memory_gb=1e-9")
    assert "stream" in streamed.printed and have_same_weights(streamed.weights, train(*options).weights)


def test_given_sides_are_kept_and_copies_of_test_images_are_not_learned(train):
    for seed, side in enumerate(("Train", "val", "test")):
        write_photos(f"photos/{side}", count=6, seed=seed)
    shutil.copy("photos/test/red/0.jpg", "photos/Train/red/copy.jpg")
    run = train(*FOLDER)
    assert [Path(path).parts[-3] for path in run.predictions["path"]] == ["test"] * 12
    model = kindling.load(run.checkpoint)
    assert len(model.learned) == 24 and not np.isin(model.read("photos/test").identity, model.learned).any()
    assert "validation/loss" in torch.load(run.folder / "last.ckpt")["finished"][0]["fitted"]["curves"]


def test_without_test_images_the_validation_directory_is_scored(train, no_report):
    for seed, side in enumerate(("train", "val")):
        write_photos(f"photos/{side}", count=6, seed=seed)
    run = train(*FOLDER, "evaluation.validation=0.2", "updates=2")
    assert [Path(path).parts[-3] for path in run.predictions["path"]] == ["val"] * 12
    model = kindling.load(run.checkpoint)
    assert "validation folder are scored" in run.printed
    assert not np.isin(model.read("photos/val").identity, model.learned).any()
    assert len(train(*FOLDER, "evaluation=kfold", "evaluation.folds=2", "updates=1").predictions) == 24
    assert ImageFolder(path="photos", format_2=True).samples.test is None


@pytest.mark.parametrize(
    ("folders", "classes", "tested"),
    [
        (["training_set", "test_set"], ["green", "red"], 4),
        (["a/seg_train/seg_train", "a/seg_test/seg_test"], ["green", "red"], 4),
        (["."], ["green", "train"], 0),
    ],
)
def test_folders_are_told_apart(tmp_path, folders, classes, tested):
    for seed, folder in enumerate(folders):
        write_photos(tmp_path / folder, count=2, seed=seed)
        (tmp_path / folder / "red").rename(tmp_path / folder / classes[1])
    source = ImageFolder(path=str(tmp_path))
    assert source.encoder.target.classes == classes and np.sum(source.samples.test if tested else 0) == tested


def test_copies_fall_on_one_side(train):
    write_photos("photos")
    for path in list(Path("photos").rglob("*.*")):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    lines = train(*FOLDER, "evaluation=kfold", "evaluation.folds=2", "updates=2").predictions
    assert len(lines) == 80 and (lines.groupby(lines["path"].str.replace(" copy", ""))["split"].nunique() == 1).all()


def test_a_label_budget_covers_validation(train):
    run = train("data=fashion", *SMALL, "data.labels=50", "evaluation.validation=0.2", "updates=2")
    assert len(kindling.load(run.checkpoint).learned) == 50


def test_images_seen_in_pretraining_are_never_scored(train, refusal):
    write_photos("photos")
    Path("flat").mkdir()
    for path in Path("photos").rglob("*.PNG"):
        shutil.copy(path, f"flat/{path.parent.name}{path.name}")
    assert "task=self_supervised" in refusal("train", "data=images", "data.path=flat", *SMALL)
    pretrained = train("data=images", "data.path=flat", *SMALL, "task=self_supervised", "updates=3")
    assert "Fine-tune it first" in refusal("predict", f"checkpoint={pretrained.checkpoint}", "input=flat")
    run = train("data=images", "data.path=photos", f"init_from={pretrained.checkpoint}", "evaluation.test=0.5")
    assert run.config["model"]["width"] == 8 and "with a new head" in run.printed
    assert len(run.predictions) and run.predictions["path"].str.endswith(".jpg").all()


@pytest.mark.slow
def test_a_frozen_backbone_stays_bit_identical(train, no_report):
    write_photos("photos")
    write_photos("other", seed=1)
    first = train(*FOLDER)
    frozen = train(
        "data=images",
        "data.path=other",
        f"init_from={first.checkpoint}",
        "transfer=frozen",
        "updates=100",
        "trainer.precision=32-true",
    )
    backbone, body = kindling.load(frozen.checkpoint).backbone.state_dict(), first.weights[0]
    assert any("running_mean" in name for name in backbone)
    assert all(torch.equal(backbone[name], body[name]) for name in body if ".body." in name)
    again = kindling.load(frozen.checkpoint).predict(Path("other").absolute()).merge(frozen.predictions, on="path")
    np.testing.assert_allclose(again["p_red_x"], again["p_red_y"], atol=1e-4)
    assert frozen.metrics["test"]["accuracy"] == 1
    shutil.copytree("photos", "other", dirs_exist_ok=True, copy_function=lambda a, b: shutil.copy(a, f"{b}.png"))
    more = train("data=images", "data.path=other", f"init_from={frozen.checkpoint}", "refit=true")
    assert "head included; transfer=frozen" in more.printed and more.metrics["test"]["accuracy"] == 1


@pytest.mark.slow
def test_pretraining_lowers_the_contrastive_loss(train, no_report):
    write_photos("photos")
    options = [*FOLDER, "task=self_supervised", "updates=40"]
    losses = [
        loss
        for _, loss in torch.load(train(*options).folder / "last.ckpt")["finished"][0]["fitted"]["curves"]["train/loss"]
    ]
    one_epoch = train("data=fashion", *SMALL, "model.width=2", "task=self_supervised", "updates=1")
    assert one_epoch.metrics["updates"] == 63  # all 8,000
    assert np.mean(losses[-5:]) < np.mean(losses[:5])


def test_default_pretraining_on_a_cpu_keeps_to_a_budget_of_operations(train, monkeypatch):
    write_photos("photos")
    # The four convolutions and the head of the default network, on 16 pixels
    multiplications = 9 * (8**2 * 3 * 32 + 4**2 * 32 * 64 + 4**2 * 64 * 64 + 2**2 * 64 * 128) + 2048 * 256
    monkeypatch.setattr(self_supervised, "CPU_OPERATIONS", 4.5 * 2 * 32 * 3 * 2 * multiplications)
    options = ["data=images", "data.path=photos", "data.size=16", "task=self_supervised", "trainer.accelerator=cpu"]
    run = train(*options, "updates=auto")
    assert run.metrics["updates"] == 5 and "kept short" in run.printed
    assert train(*options, "updates=7").metrics["updates"] == 7


def contrastive_gradient(pairs):
    weights = torch.eye(4, requires_grad=True)
    gathered = self_supervised.gather_with_gradients(pairs @ weights)
    loss = self_supervised.compute_contrastive_loss(gathered[:, 0], gathered[:, 1], 0.5)
    return loss.detach(), torch.autograd.grad(loss, weights)[0]


def one_process_of_two(rank, pairs, folder):
    torch.distributed.init_process_group("gloo", init_method=(folder / "store").as_uri(), rank=rank, world_size=2)
    torch.save(contrastive_gradient(pairs[rank::2]), folder / f"{rank}.pt")
    torch.distributed.destroy_process_group()


@pytest.mark.slow
def test_distributed_pretraining_sees_the_negatives_of_all_processes(tmp_path):
    pairs = torch.randn(7, 2, 4, generator=torch.Generator().manual_seed(0))
    torch.multiprocessing.start_processes(one_process_of_two, (pairs, tmp_path), nprocs=2, start_method="fork")
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in range(2))
    torch.testing.assert_close([(a + b) / 2 for a, b in zip(first, second, strict=True)], contrastive_gradient(pairs))


@pytest.mark.parametrize("cells", [2, 4])
def test_pooling_equals_adaptive_pooling_at_every_size(cells):
    for side in range(1, 17):
        maps = torch.randn(2, 3, side, 8, generator=torch.Generator().manual_seed(side))
        torch.testing.assert_close(GridPool(cells)(maps), torch.nn.functional.adaptive_avg_pool2d(maps, cells))


class ProcessIds:
    streams = True

    def __getitem__(self, rows):
        return torch.full((len(rows),), os.getpid())


@pytest.mark.parametrize("cores", [1, 3])
def test_streaming_workers_follow_the_cores_and_outlive_an_epoch(monkeypatch, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    loader = create_batch_loader([ProcessIds(), torch.zeros(6)], BatchSampler([np.arange(6)], 1))
    with fork_workers():
        first, second = ({batch[0].item() for batch in loader} for _ in range(2))
    assert first == second and len(first) == cores


@pytest.mark.slow
def test_a_users_transform_makes_the_training_views(train, refusal, no_report):
    write_photos("photos")
    Path("mine/data").mkdir(parents=True)
    recipe = """# @package _global_
defaults: [images, _self_]
data:
  path: photos
  transform:
    _target_: torchvision.transforms.v2.Compose
    transforms:
      - {_target_: torchvision.transforms.v2.RandomResizedCrop, size: 24}
      - {_target_: torchvision.transforms.v2.functional.permute_channels, _partial_: true, permutation: [1, 0, 2]}
      - {_target_: torchvision.transforms.ToTensor}
"""
    Path("mine/data/swapped.yaml").write_text(recipe)
    options = ["--config-dir=mine", "data=swapped"]
    # These views swap red and green, so a network that learned from them alone gets each image wrong.
    assert train(*options, *SMALL, "evaluation.validation=0", "updates=60").metrics["test"]["accuracy"] == 0
    assert "transfer=finetune" in refusal("train", *options)
    normalize = "      - {_target_: torchvision.transforms.Normalize, mean: [0.5], std: [0.2]}"
    Path("mine/data/swapped.yaml").write_text(recipe + normalize)
    assert "Leave out Normalize" in refusal("train", *options, *SMALL)


def test_weights_that_do_not_fit_are_an_error(refusal):
    torch.save({"other.weight": torch.ones(3)}, "weights.pt")
    assert "do not fit" in refusal("train", "data=fashion", "model=resnet18", "model.pretrained=weights.pt")
    assert "no model" in refusal("train", "data=fashion", "model=timm", "model.name=resnet19")


@pytest.mark.hub
def test_hub_weights_beat_scratch_and_predict_offline(train, no_report, monkeypatch):
    options = [
        "data=fashion",
        "model=resnet18",
        "data.labels=100",
        "evaluation.test=0.05",
        "baselines=false",
        "model.size=64",
        "data.batch_size=16",
        "updates=30",
    ]
    tuned, scratch = train(*options), train(*options, "transfer=scratch")
    assert tuned.metrics["test"]["accuracy"] > scratch.metrics["test"]["accuracy"]
    write_photos("photos", count=1)
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it used the network"))
    monkeypatch.setattr("timm.models._builder.load_pretrained", lambda *_, **__: pytest.fail("it looked for weights"))
    np.testing.assert_allclose(kindling.load(tuned.checkpoint).predict("photos").filter(like="p_").sum(axis=1), [1, 1])
