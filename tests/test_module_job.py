"""A stock LightningModule trains as under a bare Trainer, and gets the rest of a run."""

import sys
from functools import partial
from pathlib import Path

import lightning as L
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import EMAWeightAveraging
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import kindling
from tests.support.runs import LOOPBACK, FinishedRun, read_trials, run_script

MODULE = ["model=classifier", "data=sequences"]
LAST = ["metric=val/epoch", "maximize=true"]  # This key keeps the last epoch.
QUIET = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False, "enable_model_summary": False}


def state(run):
    return torch.load(run.checkpoint, weights_only=True)["state_dict"]


def bare(epochs, seed=0, **arguments):
    import own

    L.seed_everything(seed)
    data, module = own.SequenceData(), own.Classifier(own.Pooled(), partial(torch.optim.Adam, lr=0.02), ratio=0.75)
    trainer = L.Trainer(max_epochs=epochs, **QUIET, **arguments)
    trainer.fit(module, data)
    return module, trainer.test(module, data, verbose=False)[0]


@pytest.mark.parametrize("arguments", [{}, {"accumulate_grad_batches": 2, "gradient_clip_val": 0.1}])
def test_it_ends_with_the_weights_and_scores_of_a_bare_trainer(train, project, arguments):
    overrides = [f"+trainer.{key}={value}" for key, value in arguments.items()]
    run = train(project, *MODULE, *LAST, "trainer.max_epochs=6", "seed=3", *overrides)
    module, scores = bare(6, seed=3, **arguments)
    torch.testing.assert_close(state(run), module.state_dict(), atol=0, rtol=0)
    assert run.metrics["test"] == scores and "test/acc" in run.printed
    assert "val/loss" in (run.folder / "report.html").read_text()
    assert {"val/loss", "test/acc"} <= set(EventAccumulator(str(run.folder)).Reload().Tags()["scalars"])


def test_manual_optimisation_without_a_datamodule_or_validation(train, project):
    import own

    run = train(project, "model=manual", "trainer.max_epochs=3")
    L.seed_everything(0)
    L.Trainer(max_epochs=3, **QUIET).fit(module := own.Manual())
    torch.testing.assert_close(state(run), module.state_dict(), atol=0, rtol=0)
    assert "The last epoch was kept" in run.printed


def test_the_best_epoch_is_that_of_the_logged_key(train, project):
    run = train(project, *MODULE, "trainer.max_epochs=5", "metric=val/epoch", "maximize=false")
    torch.testing.assert_close(state(run), bare(1)[0].state_dict(), atol=0, rtol=0)
    run = train(project, *MODULE, "trainer.max_epochs=8", "model.optimizer.lr=1.5", "logger=csv")
    logged = pd.read_csv(run.folder / "csv" / "version_0" / "metrics.csv").dropna(subset="val/loss")
    best = logged.loc[logged["val/loss"].idxmin()]
    assert run.metrics["best_epoch"] == best["epoch"] + 1 < 8
    assert run.metrics["validation"] == {key: pytest.approx(best[key]) for key in ("val/loss", "val/epoch")}


def test_averaged_weights_are_the_ones_that_are_saved(train, project):
    run = train(project, *MODULE, *LAST, "trainer.max_epochs=3", "callbacks=[ema]")
    averaged = bare(3, callbacks=[EMAWeightAveraging(decay=0.99)])[0].state_dict()
    torch.testing.assert_close(state(run), averaged, atol=0, rtol=0)
    assert not torch.equal(averaged["net.layers.0.weight"], bare(3)[0].state_dict()["net.layers.0.weight"])


@pytest.mark.parametrize("saves", [1, 2, 3])
@pytest.mark.slow
def test_a_resumed_run_equals_an_unbroken_one(train, command, refusal, crash_after, project, saves):
    arguments = [project, *MODULE, *LAST, "trainer.max_epochs=7", "callbacks=[ema]", f"+model.count_steps={saves == 2}"]
    unbroken = train(*arguments)
    crash_after(saves, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command("train", *arguments, "run_dir=broken")
    command("train", "resume=broken")
    torch.testing.assert_close(state(FinishedRun(Path("broken"), "")), state(unbroken), atol=0, rtol=0)


def test_predict_runs_predict_step_and_needs_trust(train, command, refusal, project):
    import own

    run = train(project, *MODULE, "trainer.max_epochs=2")
    assert "trust=own" in run.printed and "trust=own" in refusal("predict", f"checkpoint={run.checkpoint}")
    command("predict", f"checkpoint={run.checkpoint}", "trust=own", "data.path=7", "output=out.csv")
    module = kindling.load(run.folder, trust=["own"]).module
    expected = module.net(own.as_dict(own.Sequences(7, 2)))
    written = pd.read_csv("out.csv")
    assert list(written) == ["label", "logit_0", "logit_1"]
    assert written["logit_1"].tolist() == pytest.approx(expected[:, 1].tolist())
    again = own.Classifier.load_from_checkpoint(run.checkpoint, net=own.Pooled(), optimizer=None)
    assert again.hparams.ratio == 0.75 and torch.equal(again.net.layers[0].weight, module.net.layers[0].weight)


def test_a_trusted_module_cannot_bring_untrusted_code(train, refusal, project):
    run = train(project, *MODULE, "trainer.max_epochs=1")
    content = torch.load(run.checkpoint, weights_only=True)
    for name in ("os.mkdir", "own.logging.FileHandler", "torch.optim.optimizer.torch.save"):
        content["module"]["net"] = {"_target_": name, "_args_": ["ran"]}
        torch.save(content, "other.ckpt")
        assert "Nothing was run" in refusal("predict", "checkpoint=other.ckpt", "trust=own")
    assert not Path("ran").exists()


def test_init_from_goes_on_from_the_weights_and_callbacks_find_the_validation_loss(train, command, project):
    first = train(project, *MODULE, "trainer.max_epochs=2")
    still = ["model.optimizer.lr=0", "trainer.max_epochs=20", "callbacks=[early_stopping]"]
    second = train(project, *MODULE, f"init_from={first.folder}", *still)
    torch.testing.assert_close(state(second), state(first), atol=0, rtol=0)
    assert second.metrics["updates"] == (1 + 3) * 96 / 16 and list(second.metrics["validation"]) == [
        "val/loss",
        "val/epoch",
    ]
    overfit = train(project, *MODULE, "debug=overfit", "trainer.max_epochs=3")
    assert "train/loss" in overfit.metrics["train"]
    assert command("compare", "runs=[.]").count("seconds") == 2


def test_a_plain_dataset_is_split_for_a_module(train, project):
    run = train(project, "model=supervised", "data=points", "trainer.max_epochs=2", "evaluation.test=0.1")
    assert run.metrics["test"] == {"samples": 30} and run.metrics["metric"] == "val_loss"


@pytest.mark.slow
def test_tune_varies_the_named_keys_and_compare_ranks(train, command, refusal, project):
    arguments = [project, *MODULE, "trainer.max_epochs=3"]
    assert "Name keys" in refusal("tune", *arguments)
    space = ["+search.model.optimizer.lr.range=[1e-5,0.1]", "+search.model.optimizer.lr.log=true"]
    search = train(*arguments, *space, "trials=4", name="tune")
    best = min(read_trials(search.folder), key=lambda trial: trial.value)
    assert list(best.params) == ["model.optimizer.lr"]
    assert search.metrics["validation"]["val/loss"] == pytest.approx(best.value)
    printed = command("train", "--multirun", *arguments, "model.optimizer.lr=1e-6,0.05", "run_dir=sweep")
    ranked = [line.split()[-1] for line in printed.splitlines() if line.startswith("sweep")]
    assert ranked == ["model.optimizer.lr=0.05", "model.optimizer.lr=1e-06"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["metric=val/los", "maximize=false"], "It logs train/loss, val/loss"),
        (["metric=val/acc"], "maximize=true"),
        (["optimizer.lr=0.1"], "no effect on a LightningModule"),
        (["evaluation=kfold"], "test_dataloader"),
        (["+model.widht=3"], "no use for model.widht"),
        (["+model.ratoi=3"], "Did you mean model.ratio?"),
        (["model.dropout=0.1"], "take a plus"),
        (["data=credit"], "needs data=NAME"),
        (["model=layer"], "needs a LightningModule"),
    ],
)
def test_mistakes_are_named_and_leave_no_folder(refusal, project, arguments, message):
    chosen = [each for each in MODULE if not any(other.startswith(each.partition("=")[0] + "=") for other in arguments)]
    assert message in refusal("train", project, *chosen, *arguments, "run_dir=run")
    assert not Path("run").exists()


@pytest.mark.slow
def test_a_bug_shows_its_traceback_and_logging_is_heard_under_the_old_package_name(project):
    Path("own.py").write_text(Path("own.py").read_text().replace("import lightning as", "import pytorch_lightning as"))
    done = run_script("train", project, *MODULE, "+model.fail_at=1")
    assert done.returncode == 1 and "the classifier is built" in done.stderr
    assert 'own.py", line' in done.stderr and done.stderr.endswith("ValueError: a bug of my own\n")


@pytest.mark.slow
def test_two_processes_in_a_sweep_score_each_test_sample_once(project):
    import own

    ddp = ["trainer=ddp", "trainer.accelerator=cpu", "trainer.max_epochs=3", "callbacks=[checkpoint]"]
    done = run_script("train", "-m", project, *MODULE, *ddp, "seed=1", "run_dir=sweep", env=LOOPBACK)
    assert done.returncode == 0, done.stderr
    run, batch = FinishedRun(Path("sweep/0"), ""), own.as_dict(own.Sequences(41, 2))
    right = kindling.load(run.folder, trust=["own"]).module.net(batch).argmax(dim=1) == batch["labels"]
    assert run.metrics["test"]["test/acc"] == pytest.approx(right.float().mean().item())
    assert run.metrics["updates"] == 3 * 96 / 32 and done.stdout.count("Saved in") == 1
    assert not Path("logs").exists() and len(list(run.folder.glob("checkpoints/*"))) == 1


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX signals")
@pytest.mark.parametrize(
    "launcher", [["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"], ["hydra/launcher=submitit_local"]]
)
def test_hydras_launchers_give_the_runs_of_a_plain_sweep(train, project, launcher):
    done = run_script("train", "-m", project, *MODULE, "trainer.max_epochs=2", "seed=0,1", *launcher, "run_dir=sweep")
    assert done.returncode == 0, done.stderr
    assert "seed=1" in done.stdout.partition("val/loss  ")[2]
    alone = train(project, *MODULE, "trainer.max_epochs=2", "seed=1")
    torch.testing.assert_close(state(FinishedRun(Path("sweep/1"), "")), state(alone))
