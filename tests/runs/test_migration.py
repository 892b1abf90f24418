"""Checkpoints, runs and studies that earlier releases wrote, in a project directory that has moved since.

Commit 1a903d1 wrote tests/stored/format-1, and commit bd0d6ee wrote format-2. Never regenerate them.
"""

import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from optuna import load_study
from optuna.storages.journal import JournalFileBackend, JournalStorage

import kindling
from kindling.runs.resume import read_config
from tests.support.runs import ROOT, FinishedRun

pytestmark = pytest.mark.usefixtures("no_report")

STORED = {1: ROOT / "tests" / "stored" / "format-1" / "runs", 2: ROOT / "tests" / "stored" / "format-2"}
USER_DATASET = ["trust=stored_modules", "data.count=10"]


@pytest.fixture(autouse=True)
def stored_project(version, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(STORED[2])
    shutil.copytree(STORED[version], tmp_path, dirs_exist_ok=True)


def read_trials(directory):
    storage = JournalStorage(JournalFileBackend(f"{directory}/study.log"))
    return [(trial.params, trial.value) for trial in load_study(study_name="search", storage=storage).trials]


def read_state_dicts(run):
    content = torch.load(run.checkpoint, weights_only=True)
    return content["members"] if "members" in content else [content["state_dict"]]


@pytest.mark.parametrize("version", [2])
@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("series", ["input=series.csv"]),
        ("panel", ["input=panel.csv"]),
        ("chronos", ["input=series.csv"]),
        ("blend", ["input=series.csv"]),
        ("table", ["input=table.csv"]),
        ("text", ["input=text.csv"]),
        ("images", ["input=images"]),
        ("module", USER_DATASET),
        ("network", USER_DATASET),
    ],
)
def test_a_stored_checkpoint_predicts_the_stored_values(command, kind, arguments):
    command("predict", f"checkpoint={kind}-finished", *arguments, "output=predicted.csv")
    expected = pd.read_csv(f"{kind}-finished/expected.csv")
    pd.testing.assert_frame_equal(pd.read_csv("predicted.csv"), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("version", "kind"), [(1, "table"), (1, "series"), (2, "table"), (2, "series"), (2, "images"), (2, "module")]
)
def test_an_interrupted_run_ends_where_that_release_ended(command, kind):
    printed = command("train", f"resume={kind}-interrupted")
    resumed, finished = (FinishedRun(Path(f"{kind}-{state}"), "") for state in ("interrupted", "finished"))
    assert "starts again" not in printed
    for actual, expected in zip(read_state_dicts(resumed), read_state_dicts(finished), strict=True):
        expected = {name.replace(".trust", ".residual_scale"): tensor for name, tensor in expected.items()}
        torch.testing.assert_close(
            {name: actual[name] for name in expected}, expected, check_dtype=False, atol=1e-4, rtol=1e-3
        )
    if kind != "module":
        metric = finished.metrics["metric"]
        assert resumed.metrics["test"][metric] == pytest.approx(finished.metrics["test"][metric], rel=1e-3)


@pytest.mark.parametrize(("version", "kind"), [(1, "table"), (1, "series"), (2, "table")])
def test_a_finished_run_stays_as_it_is_and_can_be_trained_on(command, train, kind):
    before = {file: file.read_bytes() for file in Path(f"{kind}-finished").iterdir()}
    assert "nothing was changed" in command("train", f"resume={kind}-finished")
    assert all(file.read_bytes() == content for file, content in before.items())
    data = [f"data={kind}", f"data.path={kind}.csv", "data.target=y", *["data.time=date"] * (kind == "series")]
    assert "head included" in train(*data, f"init_from={kind}-finished/model.ckpt").printed


@pytest.mark.parametrize("version", [1])
def test_a_stored_table_model_gives_its_stored_predictions():
    stored = pd.read_csv("table-finished/predictions.csv")
    predicted = kindling.load("table-finished").predict("table.csv").iloc[stored["row"]]
    assert predicted["p_yes"].to_numpy() == pytest.approx(stored["p_yes"].to_numpy(), abs=1e-5)


@pytest.mark.parametrize("version", [1])
def test_old_and_new_runs_are_compared_in_one_table(command):
    command("train", "data=table", "data.path=table.csv", "data.target=y", "updates=20", "run_dir=new")
    printed = command("compare", "runs=[table-finished,series-finished,new]")
    assert printed.count("95% interval") == 2 and "not paired" not in printed
    assert f"{FinishedRun(Path('table-finished'), '').metrics['test']['accuracy']:.1%}" in printed


@pytest.mark.parametrize(("version", "metric"), [(1, "accuracy"), (2, "rmse")])
def test_a_study_goes_on_with_its_trials(command, metric):
    before = read_trials("search")
    command("tune", "resume=search", "trials=4")
    after = read_trials("search")
    assert len(before) == 2 and len(after) == 4 and after[:2] == before
    assert FinishedRun(Path("search"), "").metrics["test"][metric] > 0


@pytest.mark.parametrize("version", [2])
def test_an_image_run_of_format_2_keeps_the_rules_that_split_it():
    assert read_config(Path("images-interrupted/config.yaml"))["data"]["format_2"] is True
