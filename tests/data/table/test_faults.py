"""Tables on which a careless default gives impossible values, a false score or a silent misread."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import kindling
from kindling.data.table import Table
from kindling.networks.scaling import Scaler

pytestmark = pytest.mark.usefixtures("no_report")

FILE = ["data=table", "data.path=t.csv", "data.target=y"]
QUICK = ["baselines=false", "members=2", "model.width=32"]


def numbers(random, rows, columns=3):
    return pd.DataFrame(random.normal(size=(rows, columns)).round(3)).add_prefix("x")


def save(frame, name="t.csv", index=False):
    frame.to_csv(name, index=index)
    return frame


def read(frame, time="auto", **options):
    """The source, without training."""
    table = Table(path=frame, target="y", **options)
    table.apply_split_keys(group=None, time=time)
    return table


def advice(text, key):
    """The option that a message gives, as the shell would pass it on."""
    return shlex.split(re.search(rf"'{key}=.*?\]'|{key}=(\[.*?\]|\w+)", text)[0])[0]


def test_skewed_prices_are_positive_close_and_add_up(train, random):
    frame = numbers(random, 1000)
    save(frame.assign(y=np.exp(8 + 1.5 * frame["x0"] + 0.3 * random.normal(size=1000))))
    lines = train(*FILE, *QUICK, "updates=150").predictions
    assert (lines["predicted"] > 0).all()
    assert (lines["predicted"] / lines["actual"] - 1).abs().median() < 0.3
    assert lines["predicted"].sum() == pytest.approx(lines["actual"].sum(), rel=0.2)


def test_counts_are_numbers_that_add_up_and_are_never_negative(train, random):
    frame = numbers(random, 1500)
    save(frame.assign(y=random.poisson(np.exp(-1 + 0.5 * frame["x0"]))))
    run = train(*FILE, *QUICK, "updates=100")
    assert run.predictions["predicted"].sum() == pytest.approx(run.predictions["actual"].sum(), rel=0.2)
    assert kindling.load(run.checkpoint).predict(frame * 5)["predicted"].min() >= 0


@pytest.mark.parametrize(
    ("shares", "first", "problem"),
    [
        ([900, 90, 10], 0, "regression"),
        ([130, 270, 270, 180, 90, 40, 15, 5], 0, "regression"),
        ([600, 250, 100, 40, 10], 1, "regression"),
        ([500, 300, 200], 0, "classification"),
        ([50, 100, 200, 350, 300], 1, "classification"),
        ([990, 10], 0, "classification"),
    ],
)
def test_counts_are_told_from_codes_and_ratings(random, shares, first, problem):
    frame = numbers(random, 1000).assign(y=first + np.repeat(range(len(shares)), shares))
    assert read(frame).answers.problem == problem


def test_a_typo_in_the_target_is_named_and_does_no_harm(train, random):
    frame = numbers(random, 600)
    frame["y"] = 100 + 20 * frame["x0"] + random.normal(size=600)
    frame.loc[7, "y"] = 999999
    save(frame)
    run = train(*FILE, *QUICK, "updates=150")
    assert run.metrics["test"]["rmse"] < 3 and re.search(r"999999 \(.*t.csv, line 9\)", run.printed)
    assert "999999" not in train(*FILE, *QUICK, advice(run.printed, "data.keep_outliers")).printed


@pytest.mark.parametrize("zeros", [0, 0.95])
def test_a_long_tail_holds_no_typos(random, zeros):
    amounts = random.lognormal(5, 2, 5000) * (random.random(5000) >= zeros)
    assert read(numbers(random, 5000).assign(y=amounts)).samples.labelled.all()


@pytest.mark.slow
def test_every_level_of_a_large_category_is_learned_and_the_baselines_see_it_too(train, random):
    shop, effects = random.integers(600, size=6000), random.normal(0, 10, 600)
    frame = numbers(random, 6000, 1).assign(shop_id=shop)
    save(frame.assign(y=effects[shop] + frame["x0"] + random.normal(size=6000)))
    run = train(*FILE, "members=2", "model.width=32", "updates=300")
    assert run.metrics["test"]["rmse"] < 2 and run.metrics["baselines"]["linear"]["rmse"] < 2


def test_rare_flags_in_a_large_table_stay_on():
    x = torch.zeros(300_000, 40)
    for column in range(40):
        x[column * 7000 : column * 7000 + 15, column] = 1
    scaler = Scaler(20, [2] * 20, clip=True)
    scaler.fit(x)
    assert (scaler(torch.ones(1, 40)) != scaler(torch.zeros(1, 40))).all()


def test_a_run_fits_its_scaling_on_all_training_rows(train, random, monkeypatch):
    monkeypatch.setattr("kindling.core.data.Data.max_fitted_samples", 20)
    save(numbers(random, 600, 1).assign(y=random.normal(size=600), flag=(np.arange(600) % 100 == 0) * 1))
    assert all(weights["scaler.gain"].all() for weights in train(*FILE, *QUICK, "updates=2").weights)


def test_an_index_column_does_not_hide_copies(train, random):
    noise = numbers(random, 200, 20).assign(y=random.choice(["a", "b"], 200))
    doubled = pd.concat([noise, noise]).sample(frac=1, random_state=0).reset_index(drop=True)
    save(doubled, index=True)
    assert train(*FILE, *QUICK, "updates=150").metrics["test"]["accuracy"] < 0.7
    save(doubled[:300], index=True), save(doubled[300:], "test.csv", index=True)
    run = train(*FILE, *QUICK, "updates=150", "data.test_path=test.csv")
    assert run.metrics["test"]["accuracy"] < 0.7 and len(run.predictions) == 100


@pytest.mark.parametrize("columns", [8, 15])
@pytest.mark.slow
def test_rows_that_repeat_by_chance_are_not_copies(train, command, random, columns):
    def answers():
        frame = pd.DataFrame(random.choice(["yes", "no"], (2000, columns))).add_prefix("q")
        return frame.assign(y=np.where((frame["q0"] == "yes") ^ (random.random(2000) < 0.1), "sick", "well"))

    frame, _ = save(answers()), save(answers(), "new.csv")
    assert (read(frame).samples.originals == np.arange(2000)).all()
    checkpoint = train(*FILE, *QUICK, "refit=true").checkpoint
    printed = command("predict", f"checkpoint={checkpoint}", "input=new.csv")
    scored, accuracy = re.search(r"On (.*) samples with a target: accuracy (.*?)%", printed).groups()
    assert scored == "2,000" and float(accuracy) == pytest.approx(90, abs=3)
    assert "2,000 samples with a target are not scored" in command("predict", f"checkpoint={checkpoint}", "input=t.csv")
    tuned = train("data=table", "data.path=new.csv", "data.target=y", "baselines=false", f"init_from={checkpoint}")
    assert len(tuned.predictions) == 400


def test_columns_that_go_together_repeat_by_chance_too(random):
    agree = (random.random((2000, 1)) < 0.5) ^ (random.random((2000, 24)) < 0.08)
    frame = pd.DataFrame(agree).add_prefix("q").assign(y=agree[:, 0])
    assert frame.duplicated().sum() > 500
    assert (read(frame).samples.originals != np.arange(2000)).sum() < 20


@pytest.mark.parametrize("columns", [3, 30])
def test_a_common_row_is_tested_as_often_as_it_occurs(train, random, columns):
    frame = numbers(random, 1000, columns).assign(y=random.integers(2, size=1000))
    frame[:400] = 0
    save(frame)
    rows = train(*FILE, *QUICK, "updates=2").predictions["row"]
    assert len(rows) == 200 and (rows < 400).mean() == pytest.approx(0.4, abs=0.08)


def test_dated_rows_are_tested_on_the_latest_and_then_learned(train, random):
    frame = numbers(random, 500).assign(
        day=pd.date_range("2020-01-01", periods=500), y=random.normal(size=500).cumsum()
    )
    frame = save(frame.sample(frac=1, random_state=0).reset_index(drop=True))
    run = train(*FILE, *QUICK)
    assert set(run.predictions["row"]) == set(frame["day"].nlargest(100).index) and run.config["refit"]
    at_random = train(*FILE, *QUICK, advice(run.printed, "evaluation.time"))
    assert frame["day"][at_random.predictions["row"]].min() < pd.Timestamp("2020-03-01")


@pytest.mark.parametrize(("name", "years"), [("date_of_birth", 5), ("DOB", 60), ("fecha", 60)])
def test_a_date_of_birth_is_no_time_of_an_event(random, name, years):
    born = pd.Timestamp("1940-01-01") + pd.to_timedelta(random.integers(365 * years, size=300), "D")
    frame = numbers(random, 300).assign(**{name: born}, y=random.normal(size=300))
    assert read(frame).samples.steps is None
    assert read(frame, time=name).samples.steps[:, 0].argmax() == born.argmax()


def test_serial_numbers_count_as_dates_under_such_a_name(random):
    serials = 45000 + random.permutation(300)
    frame = numbers(random, 300).assign(y=random.normal(size=300))
    assert read(frame.assign(order_date=serials)).samples.steps[:, 0].tolist() == (serials - 45000).tolist()
    assert read(frame.assign(income=serials)).samples.steps is None


def test_baselines_are_fitted_for_the_metric(train, random):
    frame = save(numbers(random, 1500).assign(y=random.lognormal(0, 1.5, 1500)))
    run = train(*FILE, "loss=mae", "members=1")
    rows, scores = run.predictions["row"], run.metrics["baselines"]
    constant = (frame["y"][rows] - frame["y"].drop(rows).median()).abs().mean()
    assert scores["median"]["mae"] == pytest.approx(constant)
    assert scores["linear"]["mae"] < 1.02 * constant and scores["boosting"]["mae"] < 1.12 * constant
    assert run.metrics["difference"]["verdict"] != "better"


@pytest.mark.parametrize("classes", [True, False])
def test_a_column_that_gives_the_answer_is_named(train, random, classes):
    frame = numbers(random, 400).assign(leak=random.integers(2, size=400) if classes else random.normal(size=400))
    save(frame.assign(y=frame["leak"].map({0: "stayed", 1: "left"}) if classes else np.exp(frame["leak"])))
    printed = train(*FILE, *QUICK, "updates=2", "data.drop=[x0]").printed
    assert re.findall(r"(\w+) alone gives the target", printed) == ["leak"]
    printed = train(*FILE, *QUICK, "updates=2", advice(printed, "data.drop")).printed
    assert "alone gives" not in printed and "Numbers: x1, x2." in printed


def test_common_spellings_stay_apart_and_stray_ones_merge(random):
    frame = numbers(random, 200, 0).assign(y=["AA", "Aa", "BB", "Bb"] * 50, gene=["Cc", "CC"] * 100)
    table = read(frame)
    assert table.classes == ["AA", "Aa", "BB", "Bb"] and np.bincount(table.answers.values).tolist() == [50] * 4
    assert table.encode(np.arange(200)).inputs[:2, 0].tolist() == [1, 0]
    assert "data.merge_case=true" in " ".join(table.notes) and len(read(frame, merge_case=True).classes) == 2
    frame["y"] = ["paid"] + ["Paid"] * 99 + ["Late"] * 100
    assert read(frame).classes == ["Late", "Paid"] and "'paid' as 'Paid' (1)" in " ".join(read(frame).notes)
    assert read(frame, merge_case=False).classes == ["Late", "Paid", "paid"]


def test_na_is_a_class_among_codes_and_is_named_either_way(random):
    regions = numbers(random, 200).assign(y=["Asia", "None", "EU", "NA"] * 50)
    assert read(regions).classes == ["Asia", "EU", "NA", "None"] and "data.missing=[NA]" in " ".join(
        read(regions).notes
    )
    assert read(regions, missing=["NA"]).classes == ["Asia", "EU", "None"]
    answers = read(regions.assign(y=["yes", "no", "no", "NA"] * 50))
    assert answers.classes == ["no", "yes"] and "no target: 'NA' (50)" in " ".join(answers.notes)


def test_predictions_on_a_frame_keep_its_index_and_types(train, random):
    frame = numbers(random, 300).assign(customer_id=np.arange(300) + 5000)
    for target in (frame["x0"] > 0, 7 * (frame["x0"] > 0), pd.Categorical(np.where(frame["x0"] > 0, "up", "down"))):
        save(frame := frame.assign(y=target))
        new = frame.sort_values("x1")
        predicted = kindling.load(train(*FILE, *QUICK).checkpoint).predict(new)
        assert predicted["predicted"].dtype == new["y"].dtype and (predicted["predicted"] == new["y"]).mean() > 0.9
        pd.testing.assert_series_equal(predicted["customer_id"], new["customer_id"])


def test_predict_keeps_an_empty_row_and_counts_unfamiliar_cells(train, command, random):
    save(numbers(random, 200, 2).assign(town=["Bath", "York"] * 100, y=random.normal(size=200)))
    checkpoint = train(*FILE, *QUICK, "updates=2").checkpoint
    Path("new.csv").write_text("x0,x1,town\n0.1,,Bath\n,,\n500,,Leeds\n0.2,,Hull\n")
    printed = command("predict", f"checkpoint={checkpoint}", "input=new.csv", "output=out.csv")
    assert pd.read_csv("out.csv")["row"].tolist() == [0, 1, 2, 3]
    assert "x0, of 4 cells: 1 blank; 1 far outside the range in training, the first in new.csv, line 4." in printed
    assert "x1, of 4 cells: 4 blank." in printed
    assert "town, of 4 cells: 1 blank; 2 in a category that the model does not know, such as 'leeds'." in printed


def test_the_advice_on_a_stray_cell_works(train, refusal, random):
    frame = numbers(random, 200).assign(y=random.normal(size=200)).rename(columns={"x0": "floor area"}).astype(object)
    frame.loc[3, "floor area"] = "ask us"
    save(frame)
    message = refusal("train", *FILE)
    assert "Numbers: floor area, x1, x2." in train(*FILE, *QUICK, advice(message, "data.missing")).printed
    assert "Numbers: x1, x2." in train(*FILE, *QUICK, advice(message, "data.drop")).printed


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "common", "rare"), [(2400, 30, 50), (6000, 2, 1)])
def test_boosting_is_a_fair_baseline_among_very_many_or_very_rare_classes(train, random, rows, common, rare):
    classes = random.permutation(np.r_[np.arange(rows) % common, np.arange(4 * rare) % rare + common])
    frame = numbers(random, len(classes), 6) * 0.4 + random.normal(size=(80, 6))[classes]
    frame.assign(y=[f"c{code}" for code in classes]).to_csv("t.csv", index=False)
    scores = train(*FILE, "members=1").metrics["baselines"]
    assert scores["boosting"]["accuracy"] > scores["tree"]["accuracy"] - 0.01
    assert scores["boosting"]["log_loss"] < scores["majority"]["log_loss"]
