"""Inputs are encoded here from the description alone, as a program without Kindling would do it."""

import sys
import unicodedata

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.support.onnx_model import OnnxModel
from tests.support.runs import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]


@pytest.fixture
def export(command):
    """export(run) returns the description, and a function that runs the ONNX file."""

    def call(run):
        assert len(command("export", f"checkpoint={run.checkpoint}").splitlines()) == 1
        file = run.folder / "model.onnx"
        assert str(ROOT).encode() not in file.read_bytes()
        model = OnnxModel(file)
        return model.description, model

    return call


@pytest.fixture
def predict(command):
    def call(run, new):
        command("predict", f"checkpoint={run.checkpoint}", f"input={new}", "output=predicted.csv")
        return pd.read_csv("predicted.csv")

    return call


def encode_cell(slot, text):
    if slot["part"] == "code":
        level = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
        return slot["levels"].index(level) if level in slot["levels"] else -1
    if not text:
        return {"blank": 0, "weekday": -1}.get(slot["part"], np.nan)
    if slot["kind"] == "number":
        return float(text) - slot["offset"] if slot["part"] == "value" else -1
    time = pd.Timestamp(text)
    days = time.timestamp() / 86_400
    parts = {"day of year": days % 365.2425, "hour": time.hour + time.minute / 60, "weekday": time.weekday()}
    return (parts | {"value": days - slot.get("offset", 0), "blank": -1})[slot["part"]]


@pytest.mark.parametrize("target", ["grade", "reading"])
def test_a_table_model_gives_what_predict_gives(train, export, predict, target):
    random = np.random.default_rng(0)
    size = random.normal(size=200)
    table = pd.DataFrame(
        {
            "size": np.where(size > 1.5, np.nan, size),
            "town": random.choice(["Zürich", "New  York", ""], 200),
            "serial": 1e9 + random.normal(size=200),
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 10**6, 200), unit="min"),
            target: np.where(size > 0, "high", "low") if target == "grade" else 5e8 + size,
        }
    )
    table.to_csv("old.csv", index=False)
    table.loc[0, "town"], table.loc[1, "sold"], table.loc[2, "serial"] = "Unseen", pd.NaT, np.nan
    table.to_csv("new.csv", index=False)
    run = train("data=table", "data.path=old.csv", f"data.target={target}", "members=2", "baselines=false")
    (about, network), expected = export(run), predict(run, "new.csv")

    lines = pd.read_csv("new.csv", dtype=str, keep_default_na=False).to_dict("records")
    rows = [[encode_cell(slot, line[slot["column"]]) for slot in about["input"]["slots"]] for line in lines]
    if target == "grade":
        assert network(rows) == pytest.approx(expected[[f"p_{c}" for c in about["output"]["classes"]]].values, abs=1e-4)
    else:
        assert network(rows)[:, 0] + about["output"]["offset"] == pytest.approx(expected.predicted.values, abs=1e-4)
    assert network(rows[:1]) == pytest.approx(network(rows)[:1], abs=1e-5)


def test_a_series_model_gives_what_predict_gives(train, export, predict):
    days = np.arange(400)
    table = pd.DataFrame({"day": pd.date_range("2023-01-01", periods=400), "heat": np.cos(days / 9)})
    table.assign(sales=1000 + 3 * days + 50 * (days % 7) + 20 * np.sin(days)).to_csv("sales.csv", index=False)
    columns = ["data.path=sales.csv", "data.time=day", "data.target=sales", "data.features=[heat]"]
    run = train("data=series", *columns, "data.horizon=3", "data.calendar=[month,year,weekday]", "members=1")
    (about, network), expected = export(run), predict(run, "sales.csv")

    given, first = about["input"], table.day.iloc[-1] + pd.Timedelta(days=1)
    target, *others = pd.read_csv("sales.csv")[given["columns"]].to_numpy()[-given["lags"] :].T
    (heat,) = (block for block in given["blocks"] if block["kind"] == "feature")
    others = [(values - heat["centre"]) / heat["spread"] for values in others]
    level = target[-1]
    unit = given["least_unit"] + np.abs(target - level).mean()
    angles = 2 * np.pi * np.arange(1, 53) * (first.day_of_year - 1) / 366
    calendar = {"year": [*np.sin(angles), *np.cos(angles)], "month": [first.month - 1], "weekday": [first.weekday()]}
    row = np.concatenate([(target - level) / unit, *others, *(calendar[each["name"]] for each in given["calendar"])])
    predicted, below, above = np.split(unit * network([row])[0], 3)
    assert level + predicted == pytest.approx(expected.predicted.values, abs=0.01)
    margin = expected.upper.values - (level + predicted + above * about["output"]["band"])  # for the latest errors
    assert margin == pytest.approx([max(0, margin[0])] * 3, abs=0.01)


def test_image_models_give_what_predict_gives(train, export, predict, tmp_path):
    random = np.random.default_rng(0)
    for index in range(40):
        (folder := tmp_path / "photos" / ("dark", "light")[index % 2]).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 150 + 50 * (index % 2), (20, 30, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / f"{index}.png")
    data = ["data=images", "data.path=photos", "baselines=false"]
    first = train(*data, "model=convnet", "model.width=4")
    for run in (first, train(*data, f"init_from={first.checkpoint}", "transfer=frozen", "members=2")):
        (about, network), expected = export(run), predict(run, "photos")
        size = about["input"]["shape"][2:]
        images = [Image.open(path).resize(size, Image.Resampling.BICUBIC) for path in expected.path]
        outputs = network(np.stack(images).transpose(0, 3, 1, 2))
        assert outputs == pytest.approx(expected[[f"p_{c}" for c in about["output"]["classes"]]].values, abs=1e-4)


def test_mistakes_are_named(train, refusal, monkeypatch):
    checkpoint = train("data=credit", "model=linear", "baselines=false").checkpoint
    assert "Nothing was overwritten" in refusal("export", f"checkpoint={checkpoint}", f"output={checkpoint}")
    assert ".onnx" in refusal("export", f"checkpoint={checkpoint}", "output=model.txt")
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    assert "pip install onnxscript" in refusal("export", f"checkpoint={checkpoint}")
