"""The user's modules, callbacks, state and config files act as they do without Kindling."""

import warnings
from functools import partial
from pathlib import Path

import lightning as L
import optuna
import pytest
import torch
from omegaconf import OmegaConf
from optuna.storages.journal import JournalFileBackend, JournalStorage

import kindling
from kindling.core.config import compose_config
from kindling.core.errors import UserError
from kindling.training.best_epoch import find_validation_loss
from tests.support.runs import FinishedRun

pytestmark = pytest.mark.usefixtures("no_report")

QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture
def ordinary(project):
    import ordinary

    return ordinary


@pytest.fixture
def train_module(train, project):
    def call(module, *arguments, data="Data", epochs=4, **options):
        targets = [f"model._target_=ordinary.{module}", f"data._target_=ordinary.{data}"]
        arguments = ["model=ordinary", "data=ordinary", *targets, f"trainer.max_epochs={epochs}", *arguments]
        return train(project, *arguments, **options)

    return call


def load_weights(run):
    return kindling.load(run.folder, trust=["ordinary", "sklearn"]).content["state_dict"]


@pytest.mark.parametrize(
    ("module_name", "data_name"),
    [
        ("Regressor", "ScaledData"),
        ("LossParts", "Data"),
        ("AmbiguousLoss", "Data"),
        ("Averaged", "Data"),
        ("AveragedBatchNorm", "Data"),
        ("MovingAverage", "Data"),
        ("RoundedAtEnd", "Data"),
        ("OwnCheckpoint", "Data"),
        ("SparseCheckpoint", "Data"),
        ("ExtraState", "Data"),
        ("Threshold", "Data"),
        ("BuiltInSetup", "Data"),
    ],
)
def test_weights_scores_and_predictions_equal_a_bare_trainers(train_module, command, ordinary, module_name, data_name):
    run = train_module(module_name, data=data_name)
    command("predict", f"checkpoint={run.folder}", "trust=[ordinary,sklearn]", "output=predicted.pt")

    L.seed_everything(0)
    data, module = getattr(ordinary, data_name)(), getattr(ordinary, module_name)()
    trainer = L.Trainer(max_epochs=4, **QUIET)
    trainer.fit(module, data)
    checkpoint = {"ckpt_path": getattr(module, "best_path", None), "weights_only": False}
    assert run.metrics["test"] == trainer.test(module, data, verbose=False, **checkpoint)[0]
    torch.testing.assert_close(load_weights(run), module.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(torch.load("predicted.pt"), trainer.predict(module, data), atol=0, rtol=0)
    loaded = kindling.load(run.folder, trust=["ordinary", "sklearn"]).module
    torch.testing.assert_close(loaded.state_dict(), module.state_dict(), atol=0, rtol=0)


def test_the_modules_checkpoint_callback_selects_unless_a_metric_is_given(train_module):
    metrics = train_module("OwnCheckpoint").metrics
    assert (metrics["metric"], metrics["maximize"], metrics["best_epoch"]) == ("val_dice", True, 3)
    assert train_module("OwnCheckpoint", "metric=val_loss").metrics["best_epoch"] == 4


def test_the_shipped_callbacks_leave_the_validation_loss_unambiguous(train_module):
    metrics = train_module("LossParts", "callbacks=[checkpoint,early_stopping]").metrics
    assert metrics["metric"] == "val_loss" and list(metrics["validation"]) == ["val_loss", "val_reg_loss"]


def test_a_search_maximizes_the_score_of_the_modules_checkpoint_callback(train_module):
    search = train_module("OwnCheckpoint", "+search.seed.choices=[0]", "trials=1", name="tune")
    assert "Trial 0: val_dice -0.2" in search.printed
    storage = JournalStorage(JournalFileBackend(str(search.folder / "study.log")))
    assert optuna.load_study(study_name="search", storage=storage).best_value == pytest.approx(0.2)  # It minimizes.


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["val_reg_loss", "val_fit_loss", "val_loss"], "val_loss"),
        (["loss/val_kl", "loss/val_total"], "loss/val_total"),
        (["val_loss_step", "val_loss", "val_loss_epoch"], "val_loss"),
        (["train_loss", "valLoss"], "valLoss"),
        (["val/ce_loss", "val/acc"], "val/ce_loss"),
        (["val_kl_loss", "val_fit_loss"], None),
        (["val_loss/dataloader_idx_0", "val_loss/dataloader_idx_1"], None),
        (["value_loss", "interval_loss", "policy_loss"], None),
    ],
)
def test_only_an_unambiguous_validation_loss_selects_the_epoch(keys, expected):
    assert find_validation_loss({key: torch.zeros(()) for key in keys}) == expected


def test_state_that_needs_further_trust_names_an_option_that_works(train_module, command, refusal):
    run = train_module("Regressor", data="ScaledData", epochs=1)
    option = refusal("predict", f"checkpoint={run.folder}", "trust=ordinary").split()[-1].rstrip(".")
    assert "predicted" in command("predict", f"checkpoint={run.folder}", option)


def test_state_that_cannot_be_loaded_stops_the_run_in_its_first_epoch(train_module):
    with pytest.raises(SystemExit, match="collections.deque"):
        train_module("UnloadableState", epochs=10**6)


@pytest.mark.parametrize("module_name", ["BuiltInSetup", "NonStrict", "Compiled"])
def test_init_from_loads_a_plain_lightning_checkpoint(train_module, ordinary, module_name):
    source = ordinary.ObjectArguments(torch.nn.Linear(4, 1), partial(torch.optim.SGD, lr=0.1))
    trainer = L.Trainer(max_epochs=1, enable_checkpointing=False, **QUIET)
    trainer.fit(source, ordinary.Data())
    source.hparams.config = OmegaConf.create({"layers": [{"_target_": "unknown.Layer"}]})
    trainer.save_checkpoint("plain.ckpt")  # It holds these three as pickled objects.
    run = train_module(module_name, "init_from=plain.ckpt", "+model.lr=0", epochs=1)
    assert torch.equal(next(iter(load_weights(run).values())), source.net.weight)
    again = train_module("NonStrict", f"init_from={run.folder}", "+model.lr=0", epochs=1)
    assert torch.equal(load_weights(again)["net.weight"], source.net.weight)


@pytest.mark.parametrize(("module_name", "key"), [("ExtraHead", "extra"), ("NonStrict", "other")])
def test_init_from_refuses_weights_that_do_not_fit(train_module, module_name, key):
    torch.save({f"{key}.weight": torch.ones(1, 4), f"{key}.bias": torch.ones(1)}, "weights.pt")
    with pytest.raises(SystemExit, match="do not fit"):
        train_module(module_name, "init_from=weights.pt")


def test_a_resumed_run_does_not_load_init_from_again(train_module, command, crash_after):
    torch.save({"net.weight": torch.zeros(1, 4), "net.bias": torch.ones(1)}, "weights.pt")
    unbroken = train_module("BuiltInSetup", "init_from=weights.pt")
    crash_after(2, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        train_module("BuiltInSetup", "init_from=weights.pt")
    assert Path("run1/last.ckpt").exists()
    command("train", "resume=run1")
    torch.testing.assert_close(load_weights(FinishedRun(Path("run1"), "")), load_weights(unbroken), atol=0, rtol=0)


def test_load_from_checkpoint_rebuilds_object_arguments(train_module, ordinary):
    net = "+model.net={_target_:torch.nn.Linear,in_features:4,out_features:1}"
    optimizer = "+model.optimizer={_target_:torch.optim.SGD,_partial_:true,lr:0.05}"
    run = train_module("ObjectArguments", net, optimizer, epochs=1)
    module = ordinary.ObjectArguments.load_from_checkpoint(run.checkpoint, weights_only=False)
    torch.testing.assert_close(module.state_dict(), load_weights(run), atol=0, rtol=0)
    assert module.configure_optimizers().defaults["lr"] == 0.05


def test_a_datamodule_whose_data_changed_is_not_resumed(train_module, command, refusal, crash_after, ordinary):
    torch.save(ordinary.make_samples(64, 0), "samples.pt")
    crash_after(2, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        train_module("Regressor", data="FileData")
    torch.save(ordinary.make_samples(64, 1), "samples.pt")
    assert "data has changed" in refusal("train", "resume=run0")
    torch.save(ordinary.make_samples(64, 0), "samples.pt")
    assert "Saved in" in command("train", "resume=run0")


@pytest.mark.parametrize(
    ("module_name", "message"),
    [("Broadcasting", "incorrect results"), ("ReturnsNone", "returned `None`"), ("LeftInEvalMode", "in eval mode")],
)
def test_warnings_about_the_users_mistakes_are_shown(train_module, module_name, message):
    with pytest.warns(UserWarning, match=message):
        train_module(module_name, epochs=1)


def test_correct_runs_emit_no_warning_beside_many_cores_and_an_unused_gpu(train, train_module, monkeypatch):
    monkeypatch.setattr("lightning.fabric.utilities.data._num_cpus_available", lambda: 64)
    monkeypatch.setattr("lightning.pytorch.accelerators.CUDAAccelerator.is_available", lambda: True)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        train_module("Regressor", "trainer.accelerator=cpu", epochs=1)
        train("model=relu", "updates=2", "trainer.accelerator=cpu", "baselines=false")
    assert [str(warning.message) for warning in caught if issubclass(warning.category, UserWarning)] == []


def test_the_users_config_file_wins_over_a_shipped_one(command, project):
    Path("model/linear.yaml").write_text("_target_: ordinary.Regressor")
    Path("train.yaml").write_text("the_config_of: their own script")
    assert compose_config("train", [project, "model=linear"])["model"] == {"_target_": "ordinary.Regressor"}
    assert "ordinary.Regressor" in command("train", project, "model=linear", "--cfg", "job")
    assert compose_config("train", ["model=linear"])["model"]["depth"] == 0


@pytest.mark.parametrize("override", ["+compiled=true", "+paths.root=data", "++sead=1"])
def test_a_top_level_key_that_nothing_reads_is_refused(override):
    with pytest.raises(UserError, match="has no effect"):
        compose_config("train", [override])


@pytest.mark.parametrize("expression", ["${sizes.0}", "${sizes[0]}", "${oc.select:sizes.0,1}", "${..sizes.0}"])
def test_a_top_level_key_that_is_referred_to_is_accepted(expression):
    assert compose_config("train", ["+sizes=[7]", f"model.width='{expression}'"])["model"]["width"] == 7
