"""Any nn.Module on any map-style Dataset."""

from pathlib import Path

import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score

import kindling
from tests.support.runs import FinishedRun, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

POINTS = ["model=layer", "data=points", "optimizer.lr=0.1"]


def metric(name, target, **arguments):
    return [f"+metrics.{name}.{key}={value}" for key, value in {"_target_": target, **arguments}.items()]


def test_classes_get_folds_intervals_baselines_and_torchmetrics(train, project):
    own = metric("macro", "torchmetrics.F1Score", task="multiclass", num_classes=3, average="macro")
    run = train(project, *POINTS, "evaluation=kfold", "evaluation.folds=3", *own, "updates=80")
    scored, (low, high) = run.predictions, run.metrics["intervals"]["accuracy"]
    assert scored["row"].tolist() == list(range(300)) and 0.85 < low < run.metrics["test"]["accuracy"] <= high
    assert run.metrics["test"]["macro"] == pytest.approx(
        f1_score(scored["actual"], scored["predicted"], average="macro")
    )
    assert set(run.metrics["baselines"]) == {"majority", "linear"}


def test_a_number_is_learned_in_its_own_units(train, project):
    run = train(project, *POINTS, "data.kind=number", "optimizer.lr=0.5", "optimizer.weight_decay=0", "updates=300")
    weights = run.weights[0]
    assert weights["network.weight"][0].tolist() == pytest.approx([3, 0, 0, 0], abs=0.05)
    assert weights["network.bias"].item() == pytest.approx(20, abs=0.05) and run.metrics["test"]["rmse"] < 0.1


def test_a_mask_is_scored_by_the_users_loss_and_metric(train, command, project):
    import own

    test = ["+test_data._target_=own.Points", "+test_data.kind=mask", "+test_data.seed=1", "+test_data.count=20"]
    loss = ["loss=mae", "loss._target_=own.dice_loss"]
    run = train(
        project, *POINTS, "data.kind=mask", *loss, *test, *metric("hits", "torchmetrics.classification.BinaryAccuracy")
    )
    inputs, masks = map(torch.stack, zip(*[own.Points("mask", 20, 1)[row] for row in range(20)], strict=True))
    logits = kindling.load(run.folder).members[0](inputs)
    assert run.metrics["metric"] == "hits" and "20 test samples" in run.printed
    assert run.metrics["test"]["hits"] == pytest.approx(((logits > 0) == masks).float().mean().item())
    assert run.metrics["test"]["loss"] == pytest.approx(own.dice_loss(logits, masks).item(), abs=1e-6)
    command("predict", f"checkpoint={run.checkpoint}", "trust=own", "output=out.pt")
    torch.testing.assert_close(torch.load("out.pt", weights_only=True), logits)


def test_the_dataloaders_options_are_real(train, command, refusal, project):
    run = train(
        project,
        "model=pooled",
        "data=ragged",
        "optimizer.lr=0.1",
        "loader.batch_size=50",
        "+loader.drop_last=true",
        "trainer.max_epochs=9",
    )
    assert run.metrics["updates"] == 9 * 2 and run.metrics["test"]["accuracy"] > 0.85  # 144 samples make two batches.
    assert "trust=own" in refusal("predict", f"checkpoint={run.checkpoint}")
    printed = command(
        "predict", f"checkpoint={run.checkpoint}", "trust=own", "data.seed=5", "data.count=30", "output=out.csv"
    )
    assert len(pd.read_csv("out.csv")) == 30 and "On 30 samples with a target" in printed


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(train, command, crash_after, project, workers):
    arguments = [project, "model=pooled", "data=ragged", "trainer.max_epochs=5", "schedule=onecycle"]
    arguments += ["+data.noise=0.3", "+plain_data.noise=0", f"loader.num_workers={workers}"]
    arguments += ["evaluation.validation=0"]  # The last epoch is kept, which follows the interruption.
    unbroken = train(*arguments)
    crash_after(2, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command("train", *arguments, "run_dir=broken")
    command("train", "resume=broken")
    assert have_same_weights(FinishedRun(Path("broken"), "").weights, unbroken.weights)


def test_a_search_is_judged_by_the_users_metric(train, project):
    own = metric("hits", "torchmetrics.classification.BinaryAccuracy")
    search = train(project, "model=layer", "data=points", "data.kind=mask", *own, "trials=2", name="tune")
    assert "validation hits" in search.printed and search.metrics["metric"] == "hits"
