"""Images that a CSV file lists, with classes, numbers or label lists."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.metrics import f1_score, mean_absolute_error

import kindling

CHANNELS = ("red", "green", "blue")
RUN = [
    "data=images",
    "data.path=set/labels.csv",
    "data.size=2",
    "data.near_copies=false",
    "model=linear",
    "members=1",
    "updates=150",
]


@pytest.fixture(autouse=True)
def table(tmp_path, random):
    """Each column follows from the image's color."""
    (tmp_path / "set" / "images").mkdir(parents=True)
    colors = random.choice([60, 180], (90, 3)) + random.integers(-20, 20, (90, 3))
    for index, color in enumerate(colors):
        pixels = color + random.integers(-35, 35, (8, 8, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "set" / "images" / f"{index}.png")
    frame = pd.DataFrame(
        {
            "file": [f"images/{index}.png" for index in range(90)],
            "weight": 1000 + 5 * colors[:, 0],
            "height": colors[:, 1] / 100,
            "shade": np.where(colors[:, 0] > 120, "light", "dark"),
            "tags": ["|".join(np.compress(color > 120, CHANNELS)) for color in colors],
            "plant": np.arange(90) // 5,
        }
    )
    frame[:70].to_csv(tmp_path / "set" / "labels.csv", index=False)
    frame[70:].to_csv(tmp_path / "set" / "new.csv", index=False)
    return frame


def test_a_number_is_learned_in_its_units_and_evaluated_on_new_rows(train, command, table):
    run = train(*RUN, "data.image=file", "data.target=weight", "refit=true")
    assert run.metrics["test"]["rmse"] < run.metrics["baselines"]["mean"]["rmse"] / 3
    assert run.config["data"]["flip"] is False

    table.to_csv("set/all.csv", index=False)
    command("evaluate", f"checkpoint={run.folder}", "input=set/all.csv", "output=scores.json")
    predicted = kindling.load(run.folder).predict("set/new.csv")
    assert predicted["path"].tolist() == table["file"][70:].tolist()
    expected = mean_absolute_error(table["weight"][70:], predicted["predicted"])
    assert json.loads(Path("scores.json").read_text())["mae"] == pytest.approx(expected, rel=1e-4)


def test_label_lists_are_scored_on_the_test_file(train, table, no_report):
    run = train(*RUN, "data.target=tags", "data.label_separator=|", "data.test_path=set/new.csv")
    actual, predicted = (
        cells.fillna("").str.get_dummies() for cells in (table["tags"][70:], run.predictions["predicted"])
    )
    assert run.metrics["test"]["micro_f1"] == pytest.approx(f1_score(actual, predicted, average="micro"))
    assert run.metrics["test"]["micro_f1"] > 0.9


def test_several_numbers_and_a_group_column(train, table, no_report):
    run = train(*RUN, "data.target=[weight,height]", "evaluation.group=plant")
    scored = run.predictions.merge(table, left_on="path", right_on="file")
    assert (scored["plant"].value_counts() == 5).all()
    for name in ("weight", "height"):
        assert mean_absolute_error(scored[name], scored[f"predicted_{name}"]) < table[name].std() / 3


def test_a_subject_column_is_inferred_and_a_test_file_without_targets_is_predicted(train, table, no_report):
    table[:70].rename(columns={"plant": "patient_id"}).to_csv("set/labels.csv", index=False)
    table[70:][["file"]].to_csv("set/new.csv", index=False)
    run = train(*RUN, "data.target=shade", "data.test_path=set/new.csv", "baselines=false")
    assert "evaluation.group=patient_id" in run.printed
    assert pd.read_csv(run.folder / "test_predictions.csv")["predicted"].tolist() == table["shade"][70:].tolist()


def test_mistakes_are_named(refusal, table):
    assert "data.target=COLUMN" in refusal("train", *RUN)
    assert "no column 'plants'" in refusal("train", *RUN, "data.target=shade", "evaluation.group=plants")
    assert "CSV file" in refusal("train", *RUN, "data.path=set/images", "data.target=shade")
    Path("set/images/3.png").unlink()
    message = refusal("train", *RUN, "data.target=shade")
    assert "images/3.png" in message and "line 5" in message
