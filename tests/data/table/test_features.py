"""Text, rare classes, IDs and intervals."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import kindling

pytestmark = pytest.mark.usefixtures("no_report")

FILE = ["data=table", "data.path=t.csv", "data.target=y"]
SMALL = ["members=2", "model.width=32"]


def messages(rows, words, space, seed=0):
    """The class is whether one of the first two words occurs."""
    random = np.random.default_rng(seed)
    chosen = [random.choice(len(words), 5, replace=False) for _ in range(rows)]
    texts = [space.join(words[index] for index in each) for each in chosen]
    return pd.DataFrame({"message": texts, "y": ["angry" if each.min() < 2 else "calm" for each in chosen]})


ENGLISH = [
    "refund",
    "broken",
    "card",
    "today",
    "please",
    "my",
    "order",
    "the",
    "blue",
    "late",
    "shop",
    "size",
    "a",
    "box",
]
CHINESE = [
    "退款",
    "坏了",
    "卡片",
    "今天",
    "请问",
    "我的",
    "订单",
    "这个",
    "蓝色",
    "迟到",
    "商店",
    "尺寸",
    "一个",
    "盒子",
]


@pytest.mark.parametrize(("words", "space"), [(ENGLISH, " "), (CHINESE, "")])
def test_text_and_a_label_are_enough(train, words, space):
    messages(600, words, space).to_csv("t.csv", index=False)
    run = train(*FILE, *SMALL, "updates=80")
    assert "Text: message." in run.printed
    assert run.metrics["test"]["accuracy"] > 0.95 and run.metrics["baselines"]["linear"]["accuracy"] > 0.95
    new = messages(100, words, space, seed=1)
    assert (kindling.load(run.checkpoint).predict(new[["message"]])["predicted"] == new["y"]).mean() > 0.95


@pytest.mark.hub
@pytest.mark.slow
def test_a_pretrained_text_model_knows_new_words_and_predicts_offline(train, monkeypatch):
    transformers = pytest.importorskip("transformers")
    things = {
        "animal": ["dog", "cat", "horse", "cow", "sheep", "lion"],
        "vehicle": ["car", "bus", "van", "tram", "ship"],
    }
    lines = [(f"I saw a {word} at {hour}", y) for y in things for word in things[y] for hour in range(10)]
    pd.DataFrame(lines, columns=["message", "y"]).to_csv("t.csv", index=False)
    run = train(*FILE, *SMALL, "baselines=false", "data.text_model=sentence-transformers/all-MiniLM-L6-v2")
    for loader in (transformers.AutoModel, transformers.AutoTokenizer, transformers.AutoConfig):
        monkeypatch.setattr(loader, "from_pretrained", None)
    new = pd.DataFrame({"message": [f"I saw a {word} at 3" for word in ("tiger", "truck", "goat", "taxi")]})
    assert kindling.load(run.checkpoint).predict(new)["predicted"].tolist() == ["animal", "vehicle"] * 2


def test_names_are_left_out_until_they_are_asked_for(train, refusal):
    names = [f"{last}, Mr. {first}" for first in ("Al", "Bo", "Cy", "Ed", "Jo") for last in map(str.title, ENGLISH)]
    pd.DataFrame({"Name": names, "y": ["a", "b"] * 35}).to_csv("t.csv", index=False)
    assert "Name (names). data.features chooses by hand, and data.text reads as text" in refusal("train", *FILE)
    for option in ("data.text=[Name]", "data.features=[Name]"):
        assert "Text: Name." in train(*FILE, *SMALL, "baselines=false", "updates=2", option).printed


def test_a_rare_class_is_caught_and_its_probability_stays_calibrated(train):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(5000, 2)), columns=["a", "b"])
    frame["y"] = (random.random(5000) < 1 / (1 + np.exp(4.7 - 1.7 * frame["a"]))).astype(int)
    frame.to_csv("t.csv", index=False)
    run = train(*FILE, "model.width=32", "baselines=false", "updates=100")
    lines = run.predictions
    caught, rare = (lines["actual"] & lines["predicted"]).sum(), lines["actual"].sum()
    assert run.metrics["metric"] == "f1" and f"1: caught {caught} of {rare}" in run.printed and caught > rare / 4
    assert run.metrics["test"]["f1"] == pytest.approx(
        metrics.f1_score(lines["actual"], lines["predicted"], average="macro")
    )
    assert f"the top {rare} include {lines.nlargest(rare, 'p_1')['actual'].sum()}" in run.printed
    again = kindling.load(run.checkpoint).predict(frame)
    assert again["p_1"].mean() == pytest.approx(frame["y"].mean(), rel=0.25)
    assert again["predicted"][lines["row"]].tolist() == lines["predicted"].tolist()


def test_predictions_carry_the_id_and_a_test_file_needs_no_target(train, command):
    x = np.random.default_rng(0).normal(size=300)
    frame = pd.DataFrame({"Id": [f"{n:05}" for n in range(300)], "x": x, "y": 3 * x})
    frame[:250].to_csv("t.csv", index=False)
    frame[250:].drop(columns="y").to_csv("test.csv", index=False)
    run = train(*FILE, *SMALL, "baselines=false", "data.test_path=test.csv", "updates=60")
    command("predict", f"checkpoint={run.checkpoint}", "input=test.csv", "output=out.csv")
    files = (run.folder / "predictions.csv", run.folder / "test_predictions.csv", "out.csv")
    scored, submitted, predicted = (pd.read_csv(file, dtype={"Id": str}) for file in files)
    assert scored["Id"].tolist() == frame["Id"][scored["row"]].tolist()
    assert submitted["Id"].tolist() == frame["Id"][250:].tolist()
    assert metrics.r2_score(frame["y"][250:], submitted["predicted"]) > 0.9
    pd.testing.assert_frame_equal(submitted, predicted)


def test_an_interval_holds_its_share_and_is_wide_where_the_noise_is(train):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=3000), "noisy": random.random(3000) < 0.5})
    frame["y"] = 5 * frame["x"] + random.normal(size=3000) * np.where(frame["noisy"], 4, 1)
    frame.to_csv("t.csv", index=False)
    run = train(*FILE, *SMALL, "baselines=false", "data.coverage=0.8", "updates=150")
    lines = run.predictions.join(frame["noisy"], on="row")
    held = lines["actual"].between(lines["lower"], lines["upper"])
    assert run.metrics["coverage"] == held.mean() == pytest.approx(0.8, abs=0.07)
    widths = (lines["upper"] - lines["lower"]).groupby(lines["noisy"]).mean()
    np.testing.assert_allclose(widths, [2.56, 4 * 2.56], rtol=0.3)


@pytest.mark.slow
def test_export_says_how_to_do_without_text(train, refusal):
    messages(200, ENGLISH, " ").assign(x=np.arange(200) % 7).to_csv("t.csv", index=False)
    options = [*FILE, "members=1", "baselines=false", "updates=2"]
    assert "Train with data.text=[]" in refusal("export", f"checkpoint={train(*options).checkpoint}")
    assert "message (free text)" in train(*options, "data.text=[]").printed


def test_trees_read_a_word_that_the_leading_directions_of_text_lack(train, no_report, random):
    words = random.integers(300, size=(1500, 12))
    texts = [" ".join(f"w{word}x" for word in row) for row in words]
    pd.DataFrame({"text": texts, "y": (words < 15).any(axis=1)}).to_csv("t.csv", index=False)
    baselines = train(*FILE, "members=1", "updates=1").metrics["baselines"]
    for name in ("tree", "boosting"):
        assert baselines[name]["accuracy"] > baselines["majority"]["accuracy"] + 0.15


def test_trees_read_the_words_of_each_target_although_some_values_are_blank(train, random):
    words = random.integers(100, size=(1500, 12))
    frame = pd.DataFrame({"text": [" ".join(f"w{word}x" for word in row) for row in words]})
    frame["low"], frame["high"] = (words < 15).sum(axis=1) + 0.5, 1000.5 + 100 * (words > 84).sum(axis=1)
    frame.loc[::3, "high"] = None
    frame.to_csv("t.csv", index=False)
    baselines = train(*FILE, "data.target=[low,high]", "members=1", "updates=1").metrics["baselines"]
    assert baselines["tree"]["r2"] > 0.7 and baselines["boosting"]["r2"] > 0.7
