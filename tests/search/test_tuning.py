import os
import shlex
import subprocess

import pandas as pd
import pytest

from kindling import pipeline
from kindling.core.config import get_value
from kindling.data.series.target import ForecastTarget
from kindling.search import tuning
from kindling.targets.classification import ClassificationTarget
from tests.support.runs import ROOT, FinishedRun, get_script_command, have_same_weights, read_trials

pytestmark = pytest.mark.usefixtures("no_report")

SMALL = ["members=2", "baselines=false"]


@pytest.mark.slow
def test_the_defaults_go_first_and_the_winner_can_be_repeated(train):
    default, search = (
        train("data=credit", *SMALL, "updates=12"),
        train("data=credit", *SMALL, "updates=12", "trials=6", name="tune"),
    )
    first, best = (
        read_trials(search.folder)[0],
        min((t for t in read_trials(search.folder) if t.value), key=lambda t: t.value),
    )
    assert len(read_trials(search.folder)) == 6
    for key, value in first.params.items():
        assert get_value(default.config, key) == value and get_value(search.config, key) == best.params[key]
    repeat = [word for word in shlex.split(search.printed.partition("Repeat:")[2]) if "=" in word]
    assert have_same_weights(train(*repeat).weights, search.weights)


@pytest.mark.slow
def test_trials_stay_near_the_best_and_the_winner_is_an_ensemble_that_can_be_repeated(train):
    search = train("data=credit", "baselines=false", "updates=5", "model.width=8", "trials=5", "keep=2", name="tune")
    found = read_trials(search.folder)
    for number in range(1, 5):
        best = min((each for each in found[:number] if each.value), key=lambda each: each.value)
        assert 0 < sum(value != best.params[key] for key, value in found[number].params.items()) <= 3
    assert len(search.weights) == 2 * 6 and len(search.config["ensemble"]) == 2
    repeat = [word for word in shlex.split(search.printed.partition("Repeat:")[2]) if "=" in word]
    assert have_same_weights(train(*repeat).weights, search.weights)


@pytest.mark.slow
def test_every_family_is_judged_on_the_same_rows(train, monkeypatch):
    scored, original = [], ClassificationTarget.score
    monkeypatch.setattr(ClassificationTarget, "score", lambda *given: scored.append(len(given[1])) or original(*given))
    fixed = ["updates=5", "model.width=8", "model.depth=1", "model.embedding=null", "model.bins=8", "model.dropout=0"]
    search = train("data=credit", "baselines=false", *fixed, "trials=4", "keep=1", name="tune")
    assert {trial.params["model.activation"] for trial in read_trials(search.folder)} == {"relu", "sigmoid"}
    assert scored[:4] == [4454 - len(search.predictions)] * 4


@pytest.mark.slow
def test_trials_never_see_the_test_period_and_share_their_targets(train, monkeypatch):
    frame = pd.read_csv(ROOT / "data" / "chicago_clark_lake_daily.csv")[:700].drop(range(400, 430))
    scored, original = [], ForecastTarget.score
    monkeypatch.setattr(
        ForecastTarget,
        "score",
        lambda self, targets, *rest: scored.append(targets.tobytes()) or original(self, targets, *rest),
    )
    found = []
    for factor in (1, 9):
        frame.loc[frame.index[-134:], "riders"] *= factor
        frame.to_csv("s.csv", index=False)
        search = train("data.path=s.csv", "data.horizon=5", "model=linear", "trials=4", *SMALL, name="tune")
        found.append(read_trials(search.folder))
    assert [(t.params, t.value) for t in found[0]] == [(t.params, t.value) for t in found[1]]
    assert len({t.params["data.lags"] for t in found[0]}) > 1 and scored[:4] == [scored[0]] * 4


@pytest.mark.slow
def test_trials_read_the_table_once_and_score_as_if_each_had_read_it(train, monkeypatch):
    reads, read_source = [], pipeline.read_source
    monkeypatch.setattr(pipeline, "read_source", lambda *arguments: reads.append(1) or read_source(*arguments))
    options = ["data=credit", *SMALL, "trials=3", "updates=5", "model.activation=relu", "model.depth=1"]
    cached = train(*options, name="tune")
    assert len(reads) == 2  # The winner is an ordinary run.
    monkeypatch.setattr(tuning, "DataCache", lambda: pipeline.load_data)
    uncached = train(*options, name="tune")
    assert len(reads) == 7
    assert [trial.value for trial in read_trials(cached.folder)] == [
        trial.value for trial in read_trials(uncached.folder)
    ]


def test_a_failed_trial_does_not_end_the_study(train):
    diverging = ["optimizer=sgd", "search.optimizer.lr.range=[1e9,1e12]", "loss=mse", "model=linear"]
    search = train(*diverging, "optimizer.momentum=0.5", "trials=5", *SMALL, name="tune")
    states = [trial.state.name for trial in read_trials(search.folder)]
    assert len(states) == 5 and "FAIL" in states and "diverged" in search.printed and search.metrics["test"]["mae"] > 0


@pytest.mark.slow
def test_poor_trials_are_stopped_early(train):
    search = train(
        "data=credit",
        "model=linear",
        "members=1",
        "search.optimizer.lr.range=[1e-7,0.02]",
        "updates=330",
        "baselines=false",
        "trials=10",
        name="tune",
    )
    assert "PRUNED" in [trial.state.name for trial in read_trials(search.folder)]


@pytest.mark.slow
def test_a_time_budget_ends_the_search(train):
    assert len(read_trials(train("trials=null", "minutes=1e-6", *SMALL, name="tune").folder)) == 1


@pytest.mark.slow
def test_the_tasks_of_a_slurm_job_share_one_search(tmp_path):
    line = get_script_command("tune", "data=credit", *SMALL, "updates=30", "model.width=16", "muon=false", "trials=12")
    job = os.environ | {"SLURM_JOB_ID": "7", "SLURM_NTASKS": "2"}
    tasks = [
        subprocess.Popen(line, cwd=tmp_path, env=job | {"SLURM_PROCID": task}, stdout=subprocess.PIPE, text=True)
        for task in "01"
    ]
    printed = [task.communicate(timeout=500)[0] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0]
    (folder,) = (tmp_path / "logs").iterdir()
    assert sum("Repeat:" in text for text in printed) == 1
    assert len(read_trials(folder)) == 12 == sum(text.count("; model.") for text in printed)
    assert FinishedRun(folder, "").metrics["test"]["accuracy"] > 0.75


def test_a_search_over_folds_is_refused(refusal):
    assert "one test set that no trial sees" in refusal("tune", "data=credit", "evaluation=kfold")
