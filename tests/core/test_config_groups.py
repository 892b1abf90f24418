"""The groups loss, schedule, callbacks, logger and debug, and Lightning's arguments, on the built-in tasks."""

import numpy as np
import pandas as pd
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.nn import functional

import kindling
from kindling.tasks.supervised import Supervised
from tests.support.config_cache import compose_with_cache, compose_with_hydra
from tests.support.runs import ROOT, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

SMALL = ["data=credit", "members=2", "model.width=16", "baselines=false"]
# Its weights hardly move, so nor should its losses.
STILL = [*SMALL, "optimizer.lr=1e-12", "trainer.max_epochs=2", "label_smoothing=0"]


@pytest.mark.parametrize(
    "overrides",
    [
        ["model.width=8", "model=sigmoid", "seed=1", "data=credit", "seed=2"],
        ["experiment=ladder", "updates=4", "data.features=[a,b]", "callbacks=[ema]", "callbacks.ema.decay=0.5"],
        ["debug=overfit", "trainer.max_epochs=null", "ensemble=[{model.depth:1}]", "optimizer.lr=${seed}"],
    ],
)
def test_the_cached_composition_of_these_tests_equals_hydras(overrides):
    assert str(compose_with_cache("train", overrides)) == str(compose_with_hydra("train", overrides))


def curve(run, tag):
    return [event.value for event in EventAccumulator(str(run.folder)).Reload().Scalars(tag)]


@pytest.mark.parametrize(
    "argument",
    ["+trainer.val_check_interval=0.25", "+trainer.num_sanity_val_steps=2", "+trainer.accumulate_grad_batches=4"],
)
@pytest.mark.slow
def test_lightnings_arguments_leave_the_logged_losses_as_they_are(train, argument):
    plain, changed = train(*STILL), train(*STILL, argument)
    for tag in ("train/loss", "validation/loss"):
        assert curve(changed, tag) == pytest.approx([curve(plain, tag)[0]] * len(curve(changed, tag)), rel=5e-3)
    assert (len(curve(changed, "validation/loss")) >= 8) == ("val_check" in argument)


def test_overfit_sees_one_batch_and_learns_it(train, monkeypatch):
    seen, original = set(), Supervised.training_step
    monkeypatch.setattr(
        Supervised,
        "training_step",
        lambda self, batch, index: seen.add(batch.inputs.cpu().numpy().tobytes()) or original(self, batch, index),
    )
    run = train("data=credit", "debug=overfit", "trainer.max_epochs=150")
    assert len(seen) == 1 and curve(run, "train/loss")[-1] < 0.02


def test_quick_makes_two_updates_and_profile_reports(command, caplog):
    assert "1 network for 2 updates" in command("train", "debug=quick")
    command("train", "data=credit", "debug=profile")
    assert "training_step" in caplog.text


@pytest.mark.slow
def test_a_configured_loss_is_the_one_that_is_minimised(train):
    """Without a useful input, the best prediction is the loss's own centre of the targets."""
    y = np.random.default_rng(0).choice([-1.0, -0.9, 0.0, 0.1, 9.0], 1000)
    pd.DataFrame({"x": np.random.default_rng(1).normal(size=1000), "y": y}).to_csv("t.csv", index=False)
    common = [
        "data=table",
        "data.path=t.csv",
        "data.target=y",
        "model=linear",
        "members=1",
        "updates=300",
        "baselines=false",
    ]
    losses = (["loss=mae"], ["loss=huber"], ["loss=huber", "loss.delta=100"], ["loss=mse"])
    mae, huber, wide, mse = (train(*common, *loss).predictions["predicted"].mean() for loss in losses)
    assert mae == pytest.approx(0, abs=0.15) and mse == pytest.approx(y.mean(), abs=0.3)
    assert mae + 0.2 < huber < mse - 0.2 and wide == pytest.approx(mse, abs=0.05)


def test_class_weights_shift_the_probabilities(train):
    common = [*SMALL, "loss=cross_entropy", "label_smoothing=0", "temperature_scaling=false", "updates=60"]
    plain, weighted = train(*common), train(*common, "+loss.weight=[10,1]")
    assert weighted.predictions["p_bad"].mean() > plain.predictions["p_bad"].mean() + 0.15


class Weighted(Supervised):
    def __init__(self, *args, ratio):
        super().__init__(*args)
        self.register_buffer("weight", torch.tensor([ratio, 1.0]))

    def compute_losses(self, outputs, batch):
        return functional.cross_entropy(outputs, batch.targets, self.weight, reduction="none")


def test_a_task_may_hold_tensors_and_keys_of_its_own(train):
    task = [
        "task._target_=tests.core.test_config_groups.Weighted",
        "~task.augment",
        "~task.mixup",
        "~task.cutmix",
        "+task.ratio=0.75",
        "+trainer.gradient_clip_val=1",
    ]
    run = train(*SMALL, "members=3", *task, "optimizer.lr=0.1", "trainer.max_epochs=8")
    assert run.metrics["test"]["accuracy"] > 0.72


@pytest.mark.parametrize(
    ("name", "options", "make"),
    [
        (
            "onecycle",
            [],
            lambda optimizer, steps: torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=steps),
        ),
        ("step", ["schedule.step_size=2"], lambda optimizer, steps: torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.3)),
    ],
)
def test_a_schedule_is_torchs(train, name, options, make):
    run = train(
        *SMALL, f"schedule={name}", *options, "optimizer.lr=0.01", "data.batch_size=null", "trainer.max_epochs=8"
    )
    optimizer = torch.optim.AdamW([torch.zeros(1)], 0.01)
    scheduler, expected = make(optimizer, 8), []
    for _ in range(8):
        optimizer.step()
        scheduler.step()
        expected += scheduler.get_last_lr()
    assert curve(run, "train/learning_rate") == pytest.approx(expected)


def test_plateau_and_early_stopping_follow_the_validation_loss(train):
    run = train(*STILL, "trainer.max_epochs=30", "callbacks=[early_stopping]")
    assert len(curve(run, "validation/loss")) == 1 + 1 + 3  # before training, the best epoch, and the patience
    run = train(*SMALL, "schedule=plateau", "+schedule.threshold=0.9", "optimizer.lr=0.01", "trainer.max_epochs=5")
    assert curve(run, "train/learning_rate") == pytest.approx([0.01] * 4 + [0.003])


def test_a_refit_does_without_the_callbacks_that_watch_validation(train):
    run = train("baselines=false", "callbacks=[ema,early_stopping,checkpoint]", "schedule=plateau", "updates=60")
    assert run.config["refit"] and len(list(run.folder.glob("**/checkpoints/*.ckpt"))) == 1


def test_the_saved_weights_are_the_averaged_ones_that_were_validated(train):
    common = [*SMALL, "members=1", "trainer.max_epochs=6", "temperature_scaling=false"]
    run = train(*common, "callbacks=[ema,checkpoint]", "callbacks.ema.decay=0.9")
    (file,) = run.folder.glob("checkpoints/*.ckpt")
    lightnings = torch.load(file, weights_only=True)["state_dict"]
    for name, tensor in run.weights[0].items():
        torch.testing.assert_close(tensor, lightnings[f"network.{name}"])
    assert not have_same_weights(run.weights, train(*common).weights)


@pytest.mark.parametrize("decay", [0.9, 0.99])
@pytest.mark.slow
def test_averaging_leaves_the_categories_intact(train, decay):
    still, averaged = train(*STILL), train(*STILL, "callbacks=[ema]", f"callbacks.ema.decay={decay}")
    new = pd.read_csv(ROOT / "data" / "credit_data.csv")
    expected, got = (kindling.load(run.folder).predict(new)["p_bad"] for run in (still, averaged))
    assert got.to_numpy() == pytest.approx(expected.to_numpy(), abs=1e-4)


def test_a_csv_logger_gets_what_tensorboard_gets(train):
    run = train(*SMALL, "logger=csv")
    logged = pd.read_csv(run.folder / "csv" / "version_0" / "metrics.csv")
    assert logged["validation/loss"].dropna().tolist() == pytest.approx(curve(run, "validation/loss"))
    assert logged["test/accuracy"].dropna().tolist() == pytest.approx([run.metrics["test"]["accuracy"]])


@pytest.mark.slow
def test_wandb_logs_offline(train, monkeypatch, tmp_path):
    wandb = pytest.importorskip("wandb")
    for name in ("WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    run = train(*SMALL, "logger=wandb", "logger.wandb.offline=true")
    (file,) = run.folder.glob("wandb/offline-run-*/*.wandb")
    assert wandb.run is None and all(
        key in file.read_bytes() for key in (b"validation/loss", b"test/accuracy", b"model.width")
    )


@pytest.mark.slow
def test_mlflow_logs_to_a_local_store(train, monkeypatch, tmp_path):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    mlflow = pytest.importorskip("mlflow")
    run = train(*SMALL, "logger=mlflow")
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path / 'mlflow.db'}")
    (logged,) = client.search_runs([client.get_experiment_by_name("kindling").experiment_id])
    assert logged.data.metrics["test/accuracy"] == pytest.approx(run.metrics["test"]["accuracy"])
    assert logged.data.params["model.width"] == "16" and logged.info.status == "FINISHED"
