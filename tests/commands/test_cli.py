"""The command line itself."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from kindling.core.config import flatten_config
from kindling.runs.names import create_unique_path
from tests.support.runs import ROOT, FinishedRun, have_same_weights, run_script

SHORT = ["updates=2", "members=1", "baselines=false"]


@pytest.mark.slow
def test_the_main_job_prints_its_result_and_nothing_else(tmp_path):
    done = run_script("train", "model=relu", "updates=50", cwd=tmp_path, fresh=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(done.stdout.splitlines()) < 25 and "least squares" in done.stdout
    assert "Report:" in done.stdout
    (folder,) = (tmp_path / "logs").iterdir()
    assert [path.name for path in tmp_path.iterdir()] == ["logs"]
    files = {"model.ckpt", "last.ckpt", "metrics.json", "predictions.csv", "config.yaml", "report.html"}
    assert files <= {path.name for path in folder.iterdir()}
    config = FinishedRun(folder, "").config
    assert config["data"]["lags"] == 56 and config["versions"]["torch"]
    # The accelerator stays open, so that a run resumes on another machine. The schedule follows the trainer.
    left = {key for key, value in flatten_config(config).items() if value == "auto"}
    assert left <= {"trainer.accelerator", "schedule.total_steps", "evaluation.time", "trace"}


@pytest.mark.slow
def test_predict_does_not_import_lightning(tmp_path):
    stored = ROOT / "tests" / "stored" / "format-2"
    arguments = [f"checkpoint={stored / 'table-finished'}", f"input={stored / 'table.csv'}", "output=predicted.csv"]
    code = f"import sys, kindling.commands.cli as c; c.run('predict', {arguments})"
    code += "; assert 'lightning' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert len(pd.read_csv(tmp_path / "predicted.csv")) == 120


@pytest.mark.parametrize("name", ["train", "predict", "tune", "compare"])
def test_help_explains_the_keys_without_importing_torch(name):
    code = f"import sys, kindling.commands.cli as c; c.run('{name}', ['--help']); assert 'torch' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert all(
        f"{key}:" in done.stdout
        for key in yaml.safe_load((ROOT / "configs" / f"{name}.yaml").read_text())
        if key != "defaults"
    )


@pytest.mark.parametrize(
    ("file", "target"),
    [
        ("café.csv", "观看人数"),
        ("views (1).csv", "2019"),
        ("Bob's.csv", "a=b, c"),
        ("~/a.csv", "${price}"),
        ("1e3.csv", "true"),
    ],
)
@pytest.mark.slow
def test_paths_and_columns_work_as_typed(train, tmp_path, monkeypatch, file, target):
    monkeypatch.setenv("HOME", str(tmp_path))
    values = np.random.default_rng(0).normal(size=(40, 4))
    pd.DataFrame(values, columns=["x (m²)", "7", "z", target]).to_csv(file, index=False)
    run = train("data=table", f"data.path={file}", f"data.target={target}", "data.features=[x (m²),7]", *SHORT)
    assert "Numbers: x (m²), 7." in run.printed
    np.testing.assert_allclose(run.predictions["actual"], values[run.predictions["row"], 3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.widht=3"], "Did you mean model.width?"),
        (["model=rleu"], "relu"),
        (["seed=-1"], "seed: expected a whole number from 0"),
        (["data.batch_size=0"], "data.batch_size"),
        (["optimizer.lr=fast"], "optimizer.lr"),
        (["loss=cross_entropy"], "does not suit"),
        (["data=table"], "data.path=..."),
        (["data.path=missing.csv"], "missing.csv"),
        (["model=convnet"], "cannot take this data"),
        (["+trainer.nonsense=1"], "nonsense"),
        (["+data.nonsense=1"], "no use for data.nonsense"),
        (["+optimizer.momentum=0.9"], "no use for optimizer.momentum"),
        (["evaluation.folds=5"], "evaluation=kfold has it"),
        (["experiment=ladder", "data.lags=28"], "set data.lags themselves"),
        (["resume=nowhere"], "nothing for this command to resume"),
        (["relu"], "relu"),
    ],
)
@pytest.mark.slow
def test_mistakes_are_named(refusal, arguments, message):
    assert message in refusal("train", *arguments)


@pytest.mark.slow
def test_a_folder_that_holds_a_run_is_refused(train, refusal):
    run = train()
    before = run.checkpoint.read_bytes()
    assert "already holds a run" in refusal("train", f"run_dir={run.folder}")
    assert "seed cannot be set" in refusal("train", f"resume={run.folder}", "seed=1")
    assert run.checkpoint.read_bytes() == before


def test_runs_that_start_together_get_their_own_folders():
    assert len({create_unique_path("run") for _ in range(50)}) == 50


@pytest.mark.slow
def test_multirun_and_compare(command, train, no_report):
    command("train", "--multirun", "model=linear,relu", "seed=0,1", "updates=200", "members=1", "run_dir=logs/sweep")
    runs = [FinishedRun(Path("logs/sweep") / str(number), "") for number in range(4)]
    assert [(run.config["model"]["depth"], run.config["seed"]) for run in runs] == [(0, 0), (0, 1), (2, 0), (2, 1)]
    command("train", "updates=1", "optimizer.lr=1e-6", "evaluation.test=0.1", "run_dir=logs/other")
    lines = [line for line in command("compare").splitlines() if line.startswith("logs")]
    ranked = sorted(runs, key=lambda run: run.metrics["test"]["mae"])
    assert [line.split()[0] for line in lines] == [*(str(run.folder) for run in ranked), os.path.normpath("logs/other")]
    assert "model=relu" in lines[0] and "worse" in lines[3] and "model=linear" in lines[3] and "not paired" in lines[4]


@pytest.mark.slow
def test_the_ladder_shows_what_lags_and_a_non_linearity_buy(command, train, no_report):
    printed = command("train", "experiment=ladder", "updates=400", "run_dir=ladder")
    runs = {folder.name: FinishedRun(folder, "") for folder in Path("ladder").iterdir() if folder.is_dir()}
    error = {name: run.metrics["test"]["mae"] for name, run in runs.items()}
    assert len(runs) == 9 and all(f"{value:,.0f}" in printed for value in error.values())
    assert error["linear-1-lag"] > 2 * error["linear-7-lags"] and error["linear-7-lags"] > error["relu-3-layers"]
    assert runs["linear-7-lags"].weights[0]["network.head.weight"].shape == (1, 7)
    shutil.rmtree("ladder/relu-4-layers")
    assert f"{error['relu-4-layers']:,.0f}" in command("train", "resume=ladder")
    one = runs["sigmoid-1-layer"]
    assert have_same_weights(train(*one.config["command"]).weights, one.weights)
