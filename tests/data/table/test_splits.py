"""Which columns are inputs and which rows are tested: subjects, keys, busy dates, outliers and lists of labels."""

import re

import numpy as np
import pandas as pd
import pytest

import kindling
from kindling.core.errors import UserError
from kindling.data.table import Table
from kindling.evaluation.splits import holdout

pytestmark = pytest.mark.usefixtures("no_report")

FILE = ["data=table", "data.path=t.csv", "data.target=y"]
QUICK = ["members=1", "model.width=32"]


def read_table(frame, time="auto", **options):
    table = Table(path=frame, target="y", **{"rules_version": 3, "keep_outliers": "auto"} | options)
    table.apply_split_keys(group=None, time=time)
    return table


def make_visits(random, subject_count=80, visit_count=5):
    """The measurements identify a subject, and the target is a coin flip per subject."""
    subjects = np.arange(subject_count).repeat(visit_count)
    measurements = random.normal(size=(subject_count, 5))[subjects] + 0.1 * random.normal(size=(len(subjects), 5))
    frame = pd.DataFrame(measurements).add_prefix("m")
    return frame.assign(y=random.choice(["ill", "well"], subject_count)[subjects]), subjects


@pytest.mark.parametrize(
    ("column", "format_cell", "options"),
    [
        ("patient_id", lambda subject, row: 1000 + subject, {}),
        ("patient_id", lambda subject, row: 1000 + subject, {"drop": ["patient_id"]}),
        ("animal", lambda subject, row: 7 * subject, {}),
        ("who", lambda subject, row: f"P{subject}", {}),
        ("name", lambda subject, row: f"rec_S{subject:03}_{row % 5}", {}),
        ("file", lambda subject, row: f"{row}-s{subject}.wav", {}),
    ],
)
def test_subjects_with_a_constant_target_stay_on_one_side(random, column, format_cell, options):
    frame, subjects = make_visits(random)
    frame[column] = [format_cell(subject, row) for row, subject in enumerate(subjects)]
    (split,) = holdout(read_table(frame, **options).samples, test=0.2, repeats=1, seed=0)
    assert len(split.test) == 80
    assert not set(subjects[split.train]) & set(subjects[split.test])


def test_a_coin_flip_per_subject_scores_at_chance_until_the_subject_is_declared_a_category(train, random):
    frame, subjects = make_visits(random, 150)
    frame.assign(patient_id=subjects).to_csv("t.csv", index=False)
    run = train(*FILE, *QUICK, "baselines=false")
    assert run.metrics["test"]["accuracy"] < 0.75 and "patient_id" in run.predictions
    option = re.search(r"data.categories=\[.*?\]", run.printed)[0]
    assert train(*FILE, *QUICK, "baselines=false", option).metrics["test"]["accuracy"] > 0.9


def test_a_subject_that_was_entered_twice_is_one_group(random):
    frame, subjects = make_visits(random)
    doubled = pd.concat([frame.assign(patient_id=subjects), frame.assign(patient_id=subjects + 500)])
    groups = read_table(doubled.reset_index(drop=True)).samples.groups
    assert groups[:400].tolist() == groups[400:].tolist() and len(set(groups)) == 80


def test_a_test_file_with_known_subjects_is_refused_unless_it_is_only_predicted(random):
    frame, subjects = make_visits(random)
    frame["patient_id"] = subjects
    training, test = frame[frame.index % 5 > 0], frame[::5]
    with pytest.raises(UserError, match=r"80 rows of data.test_path.*data.categories=\[patient_id\]"):
        read_table(training, test_path=test)
    assert read_table(training, test_path=test, categories=["patient_id"]).kinds["patient_id"] == "category"
    assert read_table(training, test_path=test.drop(columns="y")).kinds["patient_id"] == "category"


def test_ordinary_columns_are_not_subjects(random):
    shop, age = random.integers(40, size=2000), random.integers(18, 90, 2000)
    frame = pd.DataFrame({"x": random.normal(size=2000), "shop_id": shop, "age": age})
    targets = {
        "sales vary within a shop": 10 * shop + random.normal(size=2000),
        "a rare class": random.random(2000) < 0.02,
        "a function of a measurement": np.where(age > 50, "old", "young"),
    }
    for case, target in targets.items():
        table = read_table(frame.assign(y=target))
        assert table.samples.groups is None and table.kinds["shop_id"] == "category", case
    labels = [f"class{code}" for code in shop]
    files = [f"{label}_{row}.png" for row, label in enumerate(labels)]
    assert read_table(frame[["x"]].assign(file=files, y=labels)).samples.groups is None


@pytest.mark.parametrize(
    ("column", "low", "high", "role"),
    [
        ("sku", 1_000_000, 2_000_000, "an ID"),
        ("order_no", 100, 90_000, "an ID"),
        ("artikel", 10_000_000, 99_000_000, "an ID"),
        ("house_price", 1_000_000, 2_000_000, "number"),
        ("inhabitants", 1_000, 9_000_000, "number"),
        ("floor_number", 0, 30, "number"),
    ],
)
def test_a_unique_integer_key_is_the_id_and_a_quantity_is_an_input(random, column, low, high, role):
    values = random.integers(low, high, 300)
    values[1] = values[0]
    table = read_table(pd.DataFrame({column: values, "x": random.normal(size=300), "y": random.normal(size=300)}))
    assert table.roles[column] == role
    assert table.encode(np.arange(300)).encoder.id == (column if role == "an ID" else None)


def make_dated_rows(random, counts):
    dates = pd.date_range("2021-01-01", periods=len(counts)).repeat(counts)
    return pd.DataFrame({"date": dates, "x": random.normal(size=len(dates)), "y": random.normal(size=len(dates))})


@pytest.mark.parametrize("counts", [[5] * 40 + [200, 5], [5] * 40 + [150], [41] * 8 + [40] * 2])
def test_about_a_fifth_of_dated_rows_is_tested_with_a_verdict(train, random, counts):
    frame = make_dated_rows(random, counts)
    frame.to_csv("t.csv", index=False)
    run = train(*FILE, *QUICK, "updates=2", "refit=false")
    rows = run.predictions["row"]
    assert len(rows) == pytest.approx(len(frame) / 5, rel=0.05)
    assert frame["date"][rows].min() >= frame["date"].drop(rows).max()
    assert run.metrics["difference"]["verdict"] != "too few cases to tell"


def test_dates_of_similar_size_are_not_split(random):
    frame = make_dated_rows(random, random.integers(20, 60, 12))
    (split,) = holdout(read_table(frame).samples, test=0.2, repeats=1, seed=0)
    assert frame["date"][split.test].min() > frame["date"][split.train].max()


def make_claims(random):
    frame = pd.DataFrame({"x": random.normal(size=1500), "y": random.normal(500, 100, 1500)})
    is_fire = frame.index % 125 == 0
    frame.loc[is_fire, "y"] = random.normal(60_000, 5000, is_fire.sum())
    return frame, is_fire


@pytest.mark.parametrize("kind", ["category", "flag", "number", "text"])
def test_large_targets_that_an_input_explains_are_kept_and_a_typo_beside_them_is_not(random, kind):
    frame, is_fire = make_claims(random)
    causes = np.where(is_fire, "fire", random.choice(["dent", "glass"], 1500))
    frame["cause"] = {
        "category": causes,
        "flag": is_fire * 1,
        "number": random.normal(size=1500) + 6 * is_fire,
        "text": [f"claim {row} for {cause} damage" for row, cause in enumerate(causes)],
    }[kind]
    frame.loc[7, "y"] = 99_999
    assert np.flatnonzero(~read_table(frame).samples.labelled).tolist() == [7]


def test_large_targets_that_no_input_explains_are_typos(random):
    frame, is_fire = make_claims(random)
    frame["cause"] = random.choice(["dent", "glass", "fire"], 1500)
    assert (read_table(frame).samples.labelled == ~is_fire).all()


def test_a_rare_large_cost_is_predicted(train, random):
    frame, is_fire = make_claims(random)
    frame.assign(cause=np.where(is_fire, "fire", "dent")).to_csv("t.csv", index=False)
    model = kindling.load(train(*FILE, *QUICK, "baselines=false").checkpoint)
    predicted = model.predict(pd.DataFrame({"x": 0.0, "cause": ["fire", "dent"]}))["predicted"]
    assert predicted.tolist() == pytest.approx([60_000, 500], rel=0.15)


@pytest.mark.parametrize("separator", ["|", ";", ", "])
def test_lists_of_labels_are_refused_with_an_option_that_works(random, separator):
    tags = [separator.join(random.choice(list("abcd"), random.integers(1, 3), replace=False)) for _ in range(200)]
    frame = pd.DataFrame({"x": random.normal(size=200), "y": tags})
    with pytest.raises(UserError, match=r"data\.label_separator.*data\.problem=classification"):
        read_table(frame)
    assert len(read_table(frame, problem="classification").classes) == 16


@pytest.mark.parametrize(
    "classes",
    [
        ["sport|golf", "sport|tennis", "news|world", "news|local", "news"],
        ["A/A", "A/G", "G/A", "G/G"],
        ["A+", "B+", "AB+", "A-"],
        ["good", "very good", "bad", "very bad", "not very good"],
    ],
)
def test_a_separator_inside_a_class_name_is_no_list(random, classes):
    frame = pd.DataFrame({"x": random.normal(size=200), "y": random.choice(classes, 200)})
    assert read_table(frame).classes == sorted(classes)


def test_a_config_of_format_2_keeps_its_rules(random):
    frame, subjects = make_visits(random)
    table = Table(path=frame.assign(patient_id=subjects, sku=random.permutation(400) + 10**6), target="y")
    table.apply_split_keys(group=None, time="auto")
    assert table.samples.groups is None and table.kinds["sku"] == "number"
    assert table.encode(np.arange(400)).encoder.create_shortcut() is None
