"""`evaluate` scores a checkpoint on samples that it has not learned from."""

import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, mean_absolute_error

import kindling
from tests.support.runs import ROOT

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def evaluate(command):
    def call(run, *arguments):
        command("evaluate", f"checkpoint={run.checkpoint}", "output=scores.json", *arguments)
        return json.loads(Path("scores.json").read_text())

    return call


def test_a_tables_score_is_scikit_learns_on_the_new_rows_alone(train, evaluate, refusal):
    frame = pd.read_csv(ROOT / "data" / "credit_data.csv").drop_duplicates()[:600]
    old, new = frame[:400], frame[400:]
    for name, rows in {"old": old, "all": frame, "unlabelled": new.drop(columns="Status")}.items():
        rows.to_csv(f"{name}.csv", index=False)
    run = train("data=credit", "data.path=old.csv", "members=1", "refit=true", "baselines=false")
    expected = accuracy_score(new["Status"], kindling.load(run.folder).predict(new)["predicted"])
    assert evaluate(run, "input=all.csv")["accuracy"] == pytest.approx(expected)
    assert "learned from every sample" in refusal("evaluate", f"checkpoint={run.checkpoint}", "input=old.csv")
    assert "nothing to score" in refusal("evaluate", f"checkpoint={run.checkpoint}", "input=unlabelled.csv")


def test_a_series_is_scored_on_the_steps_after_its_training_data(train, evaluate):
    frame = pd.read_csv(ROOT / "data" / "chicago_clark_lake_daily.csv")[:305]
    frame[:300].to_csv("old.csv", index=False)
    frame.to_csv("all.csv", index=False)
    run = train("data.path=old.csv", "members=1", "baselines=false")
    model = kindling.load(run.folder)
    forecasts = [model.predict(frame[:end])["predicted"].item() for end in range(300, 305)]
    expected = mean_absolute_error(frame["riders"][300:], forecasts)
    assert evaluate(run, "input=all.csv")["mae"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        ["model=classifier", "data=sequences", "trainer.max_epochs=1"],
        ["model=supervised", "data=points", "trainer.max_epochs=1"],
        ["model=layer", "data=points", "data.kind=mask", "+metrics._target_=torchmetrics.R2Score"],
    ],
    ids=" ".join,
)
def test_the_users_code_gets_its_test_scores_again(train, evaluate, project, options):
    run = train(project, *options)
    assert evaluate(run, "trust=own") == pytest.approx(run.metrics["test"], rel=1e-4)
