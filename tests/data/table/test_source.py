from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from sklearn.ensemble import HistGradientBoostingRegressor

import kindling
from tests.support.datasets import create_houses
from tests.support.runs import ROOT, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

FILE = ["data=table", "data.path=t.csv", "evaluation.time=null"]
QUICK = ["members=2", "model.width=16", "baselines=false"]


@pytest.fixture
def frame(command):
    (frame := create_houses()).to_csv("t.csv", index=False)
    return frame


@pytest.mark.slow
def test_regression_says_what_it_read_and_learns(train, frame):
    run = train(*FILE, "data.target=price", "updates=200")
    for line in ("300 rows", "regression", "Numbers: area.", "Categories: town, garden, size.", "Dates: sold."):
        assert line in run.printed
    assert "id (an ID), country (constant)" in run.printed and "Text: remark." in run.printed
    rows, predicted = run.predictions["row"], run.predictions["predicted"]
    assert run.predictions["actual"].tolist() == frame["price"][rows].tolist()
    assert run.metrics["test"]["r2"] == pytest.approx(metrics.r2_score(frame["price"][rows], predicted))
    assert run.metrics["test"]["r2"] > 0.95
    mean = frame["price"].drop(rows).mean()
    assert run.metrics["baselines"]["mean"]["mae"] == pytest.approx((frame["price"][rows] - mean).abs().mean())
    assert list(run.metrics["baselines"]) == ["mean", "linear", "tree", "boosting"]


def test_boosting_is_scikit_learns_on_the_same_rows(train):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).astype("float32"), columns=list("aby"))
    frame.to_parquet("t.parquet")
    run = train("data=table", "data.path=t.parquet", "data.target=y")
    test = frame.loc[run.predictions["row"]]
    rest = frame.drop(test.index)
    predicted = HistGradientBoostingRegressor().fit(rest[["a", "b"]], rest["y"]).predict(test[["a", "b"]])
    assert run.metrics["baselines"]["boosting"]["mae"] == pytest.approx(np.abs(predicted - test["y"]).mean())


@pytest.mark.slow
def test_classification_on_the_shipped_sample(train):
    run = train("data=credit", "updates=150")
    lines, scores = run.predictions, run.metrics["test"]
    assert list(lines) == ["row", "split", "actual", "predicted", "p_bad", "p_good"]
    assert (lines["actual"] == "good").mean() == pytest.approx(3200 / 4454, abs=0.003)
    assert scores["accuracy"] == (lines["actual"] == lines["predicted"]).mean() > 0.78
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(lines["actual"], lines["p_good"]))
    assert scores["log_loss"] == pytest.approx(metrics.log_loss(lines["actual"], lines[["p_bad", "p_good"]]))
    again = kindling.load(run.checkpoint).predict(pd.read_csv(ROOT / "data" / "credit_data.csv"))
    np.testing.assert_allclose(again["p_good"][lines["row"]], lines["p_good"], atol=1e-5)


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([0, 1], [], ["0", "1"]),
        ([1.0, 2.0, 10.0, None], [], ["1", "2", "10"]),
        ([1, 2, 3], ["data.problem=regression"], []),
        (range(30), [], []),
        (range(12), ["data.problem=classification"], [str(n) for n in range(12)]),
        (["Yes", "Yes", "yes ", "yes.", "No", "?"], [], ["No", "Yes"]),
        (["yes", "no", "NA"], [], ["no", "yes"]),
        (["EU", "APAC", "NA"], [], ["APAC", "EU", "NA"]),
        ([True, False], [], ["False", "True"]),
    ],
)
@pytest.mark.slow
def test_the_problem_is_told_from_the_target(train, frame, values, options, expected):
    frame.assign(y=(list(values) * 300)[:300]).to_csv("t.csv", index=False)
    run = train(*FILE, "data.target=y", "updates=2", "members=1", "baselines=false", *options)
    assert kindling.load(run.checkpoint).encoder.classes == expected


@pytest.mark.slow
def test_predict_takes_files_as_they_come(train, command, refusal, frame):
    run = train(*FILE, "data.target=size", "data.drop=[price]", "updates=150")

    def predict(new):
        new.to_csv("new.csv", index=False)
        command("predict", f"checkpoint={run.checkpoint}", "input=new.csv", "output=out.csv")
        return pd.read_csv("out.csv")

    clean = predict(frame)
    assert (clean["predicted"].str.lstrip("'") == frame["size"]).mean() > 0.85
    assert "'=mid" in set(clean["predicted"])  # not a formula
    changed = frame.drop(columns="size").assign(extra=1, town=frame["town"].str.upper())
    pd.testing.assert_frame_equal(predict(changed.iloc[:, ::-1].rename(columns=str.title)), clean)
    odd = predict(frame[:2].assign(town=["Leeds", None], area=None, sold=None))
    np.testing.assert_allclose(odd.filter(like="p_").sum(axis=1), [1, 1])
    frame.drop(columns="town").to_csv("new.csv", index=False)
    assert "no column 'town'" in refusal("predict", f"checkpoint={run.checkpoint}", "input=new.csv")
    assert "Nothing was overwritten" in refusal(
        "predict", f"checkpoint={run.checkpoint}", "input=new.csv", "output=./new.csv"
    )
    assert "Nothing was overwritten" in refusal(
        "predict", f"checkpoint={run.checkpoint}", "input=new.csv", "output=t.csv"
    )


def test_predict_scores_only_rows_that_the_model_has_not_seen(train, command, frame):
    run = train(*FILE, "data.target=price")
    printed = command("predict", f"checkpoint={run.checkpoint}", "input=t.csv", "output=out.csv")
    frame.assign(price="TBD").to_csv("new.csv", index=False)
    assert "Wrote 300" in command("predict", f"checkpoint={run.checkpoint}", "input=new.csv", "output=out.csv")
    assert "240 samples with a target are not scored" in printed
    shown = printed.partition("On 60 samples with a target: MAE ")[2].split()[0].rstrip(",;")
    assert float(shown.replace(",", "")) == pytest.approx(run.metrics["test"]["mae"], rel=0.005)


def test_files_as_people_save_them_give_the_same_model(train, frame):
    clean = train(*FILE, "data.target=price", *QUICK)
    text = frame.rename(columns=lambda name: f" {name.upper()}").to_csv(
        index=False, sep=";", decimal=",", date_format="%d.%m.%Y"
    )
    Path("views (1).CSV").write_text(f"Sales report\n\n{text}\n\n", encoding="utf-8-sig")
    with pd.ExcelWriter("t.xlsx", engine="openpyxl") as writer:
        frame.to_excel(writer, index=False)
        for cell in (cell for row in writer.book.active for cell in row if cell.data_type == "f"):
            cell.data_type = "s"  # openpyxl takes any text that begins with = for a formula.
    frame.iloc[:, ::-1].to_parquet("t.parquet")
    for name in ("views (1).CSV", "t.xlsx", "t.parquet"):
        assert have_same_weights(
            train("data=table", f"data.path={name}", *FILE[2:], "data.target=price", *QUICK).weights, clean.weights
        ), name


@pytest.mark.parametrize("protocol", [["evaluation=holdout"], ["evaluation=kfold", "evaluation.folds=3"]])
@pytest.mark.slow
def test_changing_a_splits_test_rows_changes_nothing_in_its_networks(train, frame, protocol):
    options = [*FILE, "data.target=price", "members=2", "baselines=false", *protocol]
    before = train(*options)
    rows = before.predictions.query("split == 0")["row"]
    frame.loc[rows, ["area", "price"]] = frame.loc[rows, ["area", "price"]] * 7 + 1
    frame.to_csv("t.csv", index=False)
    after = train(*options)
    assert have_same_weights(before.weights[:2], after.weights[:2])
    assert len(before.weights) == 2 or not have_same_weights(before.weights[2:], after.weights[2:])


@pytest.mark.slow
def test_copies_and_groups_stay_on_one_side(train, frame):
    pd.concat([frame, frame]).to_csv("t.csv", index=False)
    rows = set(train(*FILE, "data.target=price", *QUICK).predictions["row"])
    assert rows == {(row + 300) % 600 for row in rows}
    frame.assign(agent=np.arange(300) % 30).to_csv("t.csv", index=False)
    lines = train(
        *FILE, "data.target=price", "evaluation=kfold", "evaluation.group=Agent", "members=1", "baselines=false"
    ).predictions
    assert lines["row"].tolist() == list(range(300))
    assert (lines.groupby(lines["row"] % 30)["split"].nunique() == 1).all()


def test_a_test_file_that_repeats_training_rows_or_respells_classes_is_refused(refusal, frame):
    options = ["train", *FILE, "data.target=size", "data.test_path=test.csv"]
    frame[-50:].to_csv("test.csv", index=False)
    assert "50 rows of data.test_path are in data.path too" in refusal(*options)
    create_houses(seed=1).assign(size=lambda new: new["size"] + "r").to_csv("test.csv", index=False)
    assert "'larger'" in refusal(*options)


def test_large_offsets_lose_no_precision(train):
    x = np.random.default_rng(0).normal(size=300)
    pd.DataFrame({"x": 1e9 + x, "y": 5e9 + 2 * x}).to_csv("t.csv", index=False)
    assert train(*FILE, "data.target=y", "model=linear", "updates=300").metrics["test"]["mae"] < 0.02


@pytest.mark.slow
def test_refit_keeps_the_score_and_learns_from_all_rows(train, refusal, frame):
    options = [*FILE, "data.target=price", *QUICK]
    plain, refitted = train(*options), train(*options, "refit=true")
    assert plain.metrics["test"] == refitted.metrics["test"] and not have_same_weights(plain.weights, refitted.weights)
    assert "every test sample" in refusal("train", *FILE, "data.target=price", f"init_from={refitted.checkpoint}")


@pytest.mark.slow
def test_init_from_keeps_preprocessing_and_can_freeze_all_but_a_new_head(train, refusal, frame):
    first = train(*FILE, "data.target=price", "data.drop=[size]", "model=sigmoid")
    create_houses(seed=1).to_csv("new.csv", index=False)
    new = ["data=table", "data.path=new.csv", *FILE[2:], f"init_from={first.checkpoint}"]
    frozen, tuned = train(*new, "data.target=size", "transfer=frozen"), train(*new, "data.target=price")
    assert "with a new head" in frozen.printed and "head included" in tuned.printed
    assert tuned.config["model"]["activation"] == "sigmoid" and len(frozen.weights[0]["network.head.bias"]) == 3
    learned = dict(kindling.load(first.checkpoint).members[0].named_parameters())
    for name, tensor in first.weights[0].items():
        if name.startswith(("scaler.", "network.body.")):
            assert torch.equal(frozen.weights[0][name], tensor)
            assert torch.equal(tuned.weights[0][name], tensor) == (name not in learned)
    assert "'town' cannot be" in refusal("train", *new, "data.target=price", "data.drop=[town]")
    assert "model.width" in refusal("train", *new, "data.target=price", "model.width=7")


@pytest.mark.slow
def test_rows_without_a_target_help_semi_supervised_training(train, refusal, frame):
    options = [*FILE, "data.target=size", "data.drop=[price]", "task=semi_supervised", "task.confidence=0.6", *QUICK]
    assert "no unlabelled" in refusal("train", *options)
    frame.loc[100:, "size"] = None
    frame.to_csv("t.csv", index=False)
    run = train(*options)
    assert run.predictions["row"].max() < 100
    assert not have_same_weights(run.weights, train(*options, "task.weight=0").weights)


@pytest.mark.parametrize(
    ("change", "target", "message"),
    [
        (lambda f: f, "prize", "Did you mean 'price'"),
        (lambda f: f[:0], "price", "no rows"),
        (lambda f: f[:5], "price", "at least 10 rows"),
        (lambda f: f, "country", "only one class"),
        (lambda f: f, "remark", "300 classes"),
        (lambda f: f.assign(area=f["area"].mask(f.index == 4, np.inf)), "price", "line 6, column 'area'"),
        (lambda f: f.assign(area=f["area"].astype(object).mask(f.index == 4, "12O")), "price", "'12O'"),
        (lambda f: f[["id", "country", "price"]], "price", "no column to predict from"),
    ],
)
def test_bad_tables_are_refused_before_a_folder_is_made(refusal, frame, change, target, message):
    change(frame).to_csv("t.csv", index=False)
    assert message in refusal("train", *FILE, f"data.target={target}")
    assert not Path("logs").exists()
