"""Members with different settings in one model."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kindling
from kindling.training.ensemble import select_greedily
from tests.support.runs import ROOT, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

SMALL = ["data=credit", "baselines=false", "updates=12", "model.width=8", "model.bins=8", "members=2"]
TWO = "ensemble=[{model.depth:1},{model.depth:3,model.activation:sigmoid,updates:40}]"


@pytest.mark.parametrize("refit", ["false", "true"])
def test_each_member_is_what_a_run_with_its_settings_trains(train, refit):
    shared = [
        *SMALL,
        f"refit={refit}",
        "side_by_side=false",
        "patience=null",
        "label_smoothing=0",
        "evaluation.validation=0",
    ]
    both = train(*shared, "ensemble=[{model.depth:1},{model.depth:3,updates:40}]")
    first, second = train(*shared, "model.depth=1"), train(*shared, "model.depth=3", "updates=40")
    assert have_same_weights(both.weights, [first.weights[0], second.weights[1]])


def test_the_saved_ensemble_predicts_what_was_scored_and_trains_further(train):
    run = train(*SMALL, TWO)
    rows = pd.read_csv(ROOT / "data" / "credit_data.csv").iloc[run.predictions["row"]]
    predicted = kindling.load(run.folder).predict(rows)
    np.testing.assert_allclose(predicted.iloc[:, -1], run.predictions.iloc[:, -1], atol=1e-5)
    further = train("data=credit", "baselines=false", "updates=5", f"init_from={run.checkpoint}")
    assert further.config["model"]["depth"] == 1


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("[{data.clip:false}]", "cannot differ in data.clip"),
        ("[{model.dept:1}]", "no key model.dept"),
        ("[{},{},{}]", "Raise members"),
        ("[{},{model.activation:tanh}]", "model.activation: expected relu or sigmoid"),
        ("3", "expected a list"),
    ],
)
def test_a_mistake_is_named(refusal, value, message):
    assert message in refusal("train", *SMALL, f"ensemble={value}", "run_dir=run")
    assert not Path("run").exists()


def test_each_entry_gets_a_member_unless_their_number_is_given(train):
    entries = "ensemble=[{model.depth:1},{model.depth:2},{model.depth:3}]"
    assert len(train("baselines=false", "updates=5", "refit=false", entries).weights) == 3


def test_errors_that_cancel_are_chosen_over_a_smaller_one_that_does_not():
    errors = np.random.default_rng(0).normal(size=100)
    assert select_greedily([errors, 1.01 * errors, -2 * errors], 3, power=2) == [0, 2, 0]
