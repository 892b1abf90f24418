"""task=self_supervised on a table, and the fine-tuning run after it."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import kindling
from kindling.core.member import Member
from kindling.networks.scaling import Scaler
from kindling.tasks.reconstruction import ReconstructionLoss
from tests.support.runs import have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

PRETRAIN = ("task=self_supervised", "members=1", "updates=5", "trace=false")
FINETUNE = ("members=1", "baselines=false", "updates=5", "trace=false")
TABLE = ("data=table", "data.path=rows.csv", "data.target=y")


@pytest.fixture
def frame(random, tmp_path):
    """`a` and `b` are noisy measurements of one variable."""
    latent = random.normal(size=200)
    columns = {name: latent + random.normal(0, 0.1, 200) for name in ("a", "b", "y")}
    frame = pd.DataFrame(columns).assign(color=random.choice(["red", "green"], 200)).round(4)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


def create_loss(cells, corruption):
    column_count = sum(map(len, cells))
    member = Member(Scaler(column_count, [], clip=False), nn.Linear(column_count, 32), 32)
    return ReconstructionLoss(cells, member, corruption=corruption), member


def test_a_corrupted_cell_comes_whole_from_the_same_column_of_another_row():
    torch.manual_seed(0)
    rows = torch.arange(2000.0)[:, None] + torch.tensor([0, 0.25, 0.5])
    loss, _ = create_loss([[0, 2], [1]], corruption=0.3)
    corrupted, is_replaced = loss.corrupt_cells(rows)
    assert torch.equal(corrupted % 1, rows % 1)
    assert torch.equal(corrupted[:, 0] + 0.5, corrupted[:, 2])
    assert torch.equal(corrupted[:, :2][~is_replaced], rows[:, :2][~is_replaced])
    assert (corrupted != rows).float().mean().item() == pytest.approx(0.3, abs=0.03)


def test_the_loss_of_a_zero_decoder_is_log_2_plus_the_mean_square():
    rows = torch.randn(50, 2)
    loss, member = create_loss([[0], [1]], corruption=0.3)
    for parameter in loss.parameters():
        nn.init.zeros_(parameter)
    assert loss(member, rows).item() == pytest.approx(np.log(2) + rows.square().mean().item())


def test_pretraining_depends_on_no_target_and_no_test_row(train, frame, random):
    pretrained = train(*TABLE, *PRETRAIN)
    finetuned = train(*TABLE, *FINETUNE, "data.labels=30", f"init_from={pretrained.checkpoint}")
    assert finetuned.config["transfer"] == "finetune" and finetuned.config["data"]["linear_start"]
    test_rows = finetuned.predictions["row"]
    assert len(test_rows) == 40

    frame["y"] = random.lognormal(size=len(frame))
    frame.loc[test_rows, ["a", "color"]] = 7.0, "blue"
    frame.to_csv("rows.csv", index=False)
    assert have_same_weights(pretrained.weights, train(*TABLE, *PRETRAIN).weights)


def test_rows_with_a_blank_target_are_pretrained_on_unless_they_repeat_a_test_row(train, frame):
    frame.loc[50:, "y"] = np.nan
    frame.loc[50:, "a"] += 100
    pd.concat([frame, frame[:50].assign(y=np.nan)]).to_csv("rows.csv", index=False)
    pretrained = train(*TABLE, *PRETRAIN)
    assert pretrained.weights[0]["scaler.center"][0] > 90
    assert len(train(*TABLE, *FINETUNE, f"init_from={pretrained.checkpoint}").predictions) == 10


def test_a_file_without_a_target_pretrains_and_its_rows_are_never_scored(train, refusal, frame):
    frame[:100].drop(columns="y").to_csv("unlabelled.csv", index=False)
    unlabelled = ("data=table", "data.path=unlabelled.csv", "data.target=null")
    assert "task=self_supervised" in refusal("train", *unlabelled)
    pretrained = train(*unlabelled, *PRETRAIN)
    assert not kindling.load(pretrained.checkpoint).predicts
    finetuned = train(*TABLE, *FINETUNE, f"init_from={pretrained.checkpoint}")
    assert finetuned.predictions["row"].min() >= 100 and "test samples are not scored" in finetuned.printed


def test_the_members_pretrain_vectorized_and_traced(train, frame, replays):
    assert "2 networks side by side" in train(*TABLE, "task=self_supervised", "members=2", "updates=6").printed
    assert replays


def test_a_series_is_refused(refusal):
    assert "not offered for series" in refusal("train", "data=ridership", "task=self_supervised")
