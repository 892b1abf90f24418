"""The linear start of a table's networks: its fit, its words, and the levels that fine-tuning adds."""

import re

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.linear_model import Ridge

import kindling
from kindling.data.table import ridge

pytestmark = pytest.mark.usefixtures("no_report")

FILE = ["data=table", "data.path=t.csv", "data.target=y"]
QUICK = ["members=2", "baselines=false"]


@pytest.mark.parametrize("max_direct_columns", [0, 100])
def test_both_solvers_match_scikit_learns_ridge(random, monkeypatch, max_direct_columns):
    monkeypatch.setattr(ridge, "MAX_DIRECT_COLUMNS", max_direct_columns)
    monkeypatch.setattr(ridge, "PENALTIES", (30,))
    x = random.normal(size=(200, 20))
    y = 1 + x @ random.normal(size=(20, 2)) + random.normal(size=(200, 2))
    fit = ridge.fit_ridge(sparse.csr_array(np.c_[x, np.ones(200)]), y, np.arange(200) % 5)
    expected = Ridge(30).fit(x, y)
    np.testing.assert_allclose(fit.weights, np.r_[expected.coef_.T, expected.intercept_[None]], atol=0.03)


@pytest.mark.parametrize("skewed", [False, True])
def test_the_network_is_not_behind_a_line_and_the_summands_are_named(train, random, skewed):
    guests = random.lognormal(6, 1.2 if skewed else 0.3, 400).round()
    frame = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=400), "temp": random.normal(size=400)})
    frame = frame.assign(guests=guests, members=np.arange(400) + random.integers(100, size=400))
    frame.assign(y=frame["guests"] + frame["members"]).to_csv("t.csv", index=False)
    run = train(*FILE, "members=2")
    assert run.metrics["test"]["rmse"] <= run.metrics["baselines"]["linear"]["rmse"]
    assert "sum or product of guests, members." in run.printed
    predicted = kindling.load(run.checkpoint).predict(frame[:1].assign(guests=900, members=800))["predicted"]
    assert predicted.item() == pytest.approx(1700, abs=2)


def test_a_product_is_named_and_a_noisy_sum_is_not(train, random):
    frame = pd.DataFrame(random.uniform(1, 9, (300, 3)), columns=["price", "units", "other"])
    frame.assign(y=frame["price"] * frame["units"]).to_csv("t.csv", index=False)
    option = re.search(r"data.drop=\[.*?\]", train(*FILE, *QUICK, "updates=2").printed)[0]
    assert option == "data.drop=[price,units]"
    frame.assign(y=frame["price"] + frame["units"] + 0.1 * random.normal(size=300)).to_csv("t.csv", index=False)
    assert "Warning" not in train(*FILE, *QUICK, "updates=2").printed


def test_each_member_has_its_own_fit_and_the_plain_models_have_none(train, random):
    frame = pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "y"])
    frame.assign(y=frame["a"] + frame["y"]).to_csv("t.csv", index=False)
    run = train(*FILE, *QUICK, "updates=2", "model.width=8")
    first, second = (weights["shortcut.weight"] for weights in run.weights)
    assert not torch.equal(first, second)
    model = kindling.load(run.checkpoint)
    assert model.compute_features(model.read(frame), np.arange(5)).shape == (5, 8 + 1)
    for option in ("model=linear", "model=sigmoid", "data.linear_start=false"):
        assert "shortcut.weight" not in train(*FILE, "baselines=false", "updates=2", option).weights[0]


def make_messages(random, keywords, row_count=500):
    """Each message has one of the keywords among ten other words. Even keywords are positive."""
    fillers = ["".join(random.choice(list("abcdefghiklmnop"), 7)) for _ in range(300)]
    chosen = random.integers(len(keywords), size=row_count)
    texts = [" ".join(random.permutation([keywords[index], *random.choice(fillers, 10)])) for index in chosen]
    return pd.DataFrame({"message": texts, "y": chosen % 2})


@pytest.mark.parametrize("keywords", [[f"q{letter}" for letter in "abcdefghijklmnop"], list("👍👎😀😡😍😭")])
def test_a_decisive_word_reaches_the_network_and_the_linear_baseline(train, random, keywords):
    make_messages(random, keywords).to_csv("t.csv", index=False)
    scores = train(*FILE, "members=2").metrics
    assert scores["test"]["accuracy"] > 0.9 and scores["baselines"]["linear"]["accuracy"] > 0.85


def test_a_decisive_word_sets_a_numeric_target(train, random):
    frame = make_messages(random, [f"q{letter}" for letter in "abcdefgh"])
    frame.assign(y=100 * frame["y"] + random.normal(0, 5, len(frame))).to_csv("t.csv", index=False)
    assert train(*FILE, *QUICK).metrics["test"]["rmse"] < 15


def test_words_without_signal_are_not_fitted(train, random):
    frame = make_messages(random, ["qa", "qb"])
    frame.assign(y=random.permutation(frame["y"])).to_csv("t.csv", index=False)
    assert not any(weights["shortcut.effects"].any() for weights in train(*FILE, *QUICK, "updates=2").weights)


def make_sales(random, towns, row_count=400):
    indices, area = random.integers(len(towns), size=row_count), random.uniform(50, 150, row_count)
    price = 60 * (indices % 6) + area + random.normal(0, 5, row_count)
    return pd.DataFrame({"town": np.array(towns)[indices], "area": area, "y": price})


@pytest.mark.parametrize("option", ["data.linear_start=auto", "data.linear_start=false", "data.one_hot=3"])
def test_fine_tuning_learns_new_levels_again_and_again(train, random, option):
    old = make_sales(random, list("ABCDEF"))
    old.to_csv("t.csv", index=False)
    run = train(*FILE, *QUICK, option, "updates=80")
    for towns in ("GHIJKL", "MNOPQR"):
        make_sales(random, list(towns)).to_csv("t.csv", index=False)
        run = train(*FILE, "members=2", f"init_from={run.checkpoint}")
        assert run.metrics["test"]["rmse"] < 15 and run.metrics["baselines"]["linear"]["rmse"] < 15
    predicted = kindling.load(run.checkpoint).predict(old)["predicted"]
    assert predicted.corr(old["y"]) > 0.95


def test_rows_whose_level_was_unknown_are_still_recognized_after_it_is_added(train, random):
    first = make_sales(random, list("ABCDEF"))
    first.loc[:19, "town"] = [f"village{number}" for number in range(20)]
    first.to_csv("t.csv", index=False)
    source = train(*FILE, *QUICK, "updates=2")
    make_sales(random, first["town"][:20]).to_csv("t.csv", index=False)
    model = kindling.load(train(*FILE, *QUICK, "updates=2", f"init_from={source.checkpoint}").checkpoint)
    assert np.flatnonzero(~model.read(first).find_seen(model.learned)).tolist() == source.predictions["row"].tolist()


def test_fine_tuning_learns_new_words(train, random):
    make_messages(random, ["qa", "qb"]).to_csv("t.csv", index=False)
    source = train(*FILE, *QUICK)
    make_messages(random, ["zx", "zy"]).to_csv("t.csv", index=False)
    assert train(*FILE, *QUICK, f"init_from={source.checkpoint}").metrics["test"]["accuracy"] > 0.9
