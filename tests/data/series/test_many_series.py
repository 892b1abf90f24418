"""Many series in one model, and columns that are known ahead."""

import numpy as np
import pandas as pd
import pytest
import torch
from statsmodels.tsa.holtwinters import ExponentialSmoothing

import kindling
from kindling.core.errors import UserError
from kindling.data.series import Series
from kindling.data.series.baselines import smooth_series
from tests.support.onnx_model import OnnxModel
from tests.support.runs import have_same_weights

FILE = ["data=series", "data.path=s.csv", "data.time=t", "data.target=y", "data.horizon=7"]
DAYS = pd.date_range("2023-01-02", periods=207)
WEEK = np.array([1, 1, 1, 1, 1.2, 1.6, 0.4])

pytestmark = pytest.mark.usefixtures("no_report")


def shops(count=12, seed=0):
    """Shops of very different sizes that opened at different times. `truth` is what they sell without noise."""
    random, parts = np.random.default_rng(seed), []
    for number in range(count):
        days = np.arange(10 * number, len(DAYS))
        promotion = (random.random(len(days)) < 0.1).astype(int)
        truth = 10.0 ** (1 + number % 4) * WEEK[days % 7] * (1 + 0.5 * promotion)
        columns = {"shop": f"{number:03}", "region": "NS"[number % 2], "t": DAYS[days], "promotion": promotion}
        parts.append(pd.DataFrame(columns | {"truth": truth, "y": truth * random.normal(1, 0.03, len(days))}))
    frame = pd.concat(parts, ignore_index=True)
    frame.loc[frame["t"] > DAYS[199], "y"] = np.nan
    return frame


@pytest.mark.slow
def test_one_model_forecasts_every_shop_with_its_promotions(train):
    frame = shops()
    frame.drop(columns="truth").sample(frac=1, random_state=0).to_csv("s.csv", index=False)
    run = train(*FILE, "data.id=shop", "data.known=[promotion]", "data.features=[region]", "updates=auto")
    future = pd.read_csv(run.folder / "forecast.csv", dtype={"shop": str}, parse_dates=["time"])
    assert list(future) == ["shop", "time", "step", "predicted", "lower", "upper"]
    both = future.merge(frame, left_on=["shop", "time"], right_on=["shop", "t"])
    assert len(both) == 12 * 7 and (both["predicted"] / both["truth"] - 1).abs().mean() < 0.05
    assert run.metrics["metric"] == "mase"
    assert run.metrics["test"]["mase"] < run.metrics["baselines"]["smoothing"]["mase"]
    assert 0.8 < run.metrics["coverage"] < 0.97

    scored = run.predictions.assign(
        origin=lambda lines: pd.to_datetime(lines["time"]) - pd.to_timedelta(lines["step"] - 1, "D")
    )
    changes = frame.assign(shop=frame["shop"].astype(int), change=frame.groupby("shop")["y"].diff(7).abs())
    changes["scale"] = changes.groupby("shop")["change"].transform(lambda each: each.expanding().mean().shift())
    scored = scored.merge(changes, left_on=["shop", "origin"], right_on=["shop", "t"])
    assert run.metrics["test"]["mase"] == pytest.approx(scored.eval("abs(predicted - actual) / scale").mean())

    new = shops(seed=1).query("shop == '002'").tail(7 + 30).assign(shop=77, region="W")
    predicted = kindling.load(run.folder).predict(new)
    assert predicted["shop"].tolist() == [77] * 7
    assert predicted["predicted"].tolist() == pytest.approx(new["truth"][-7:].tolist(), rel=0.25)


def test_nothing_is_learned_from_after_a_scored_origin_in_any_series(train):
    frame = shops().dropna().query("not (shop == '003' and t > '2023-07-01')")
    frame.to_csv("s.csv", index=False)
    before = train(*FILE, "data.id=shop", "refit=false")
    frame.loc[frame["t"] >= before.predictions["time"].min(), "y"] *= 3
    frame.to_csv("s.csv", index=False)
    after = train(*FILE, "data.id=shop", "refit=false")
    assert have_same_weights(before.weights, after.weights) and before.metrics["test"] != after.metrics["test"]


def test_a_file_of_many_series_is_told_about_the_id_and_one_value_is_enough(train, refusal):
    lone = pd.DataFrame({"shop": ["new"], "t": DAYS[199], "y": 40.0})
    pd.concat([shops().dropna()[["shop", "t", "y"]], lone]).to_csv("s.csv", index=False)
    assert "add data.id=shop to forecast each" in refusal("train", *FILE)
    future = pd.read_csv(train(*FILE, "data.id=shop").folder / "forecast.csv")
    assert future.query("shop == 'new'")["predicted"].between(10, 80).sum() == 7


def test_a_wide_file_is_the_long_one():
    frame = shops(3).dropna()
    sources = [
        Series(path=frame, time="t", target="y", id="shop"),
        Series(path=frame.pivot(index="t", columns="shop", values="y"), time="t", target="*"),
    ]
    long, wide = (source.encode(np.arange(300)) for source in sources)
    assert torch.equal(long.inputs, wide.inputs) and np.array_equal(long.targets, wide.targets)


def test_windows_that_are_gathered_per_batch_train_the_same_network(train, monkeypatch):
    shops(3).to_csv("s.csv", index=False)
    stored = train(*FILE, "data.id=shop", "refit=false", "baselines=false")
    monkeypatch.setattr("kindling.data.series.data.MAX_STORED", 0)
    assert have_same_weights(stored.weights, train(*FILE, "data.id=shop", "refit=false", "baselines=false").weights)


def test_future_values_are_named_if_they_are_missing_or_ignored(train):
    frame = shops(1)[["t", "y", "promotion"]]
    frame.to_csv("s.csv", index=False)
    assert "data.known=[promotion]" in train(*FILE, "updates=1").printed
    frame[:-2].to_csv("s.csv", index=False)
    run = train(*FILE, "updates=1", "data.known=[promotion]")
    assert "'promotion' has no value for 2023-07-26" in run.printed and not (run.folder / "forecast.csv").exists()
    with pytest.raises(UserError, match="'promotion' has no value for 2023-07-26"):
        kindling.load(run.folder).predict("s.csv")


@pytest.mark.slow
def test_a_public_holiday_and_a_known_category_are_forecast(train):
    from holidays import country_holidays

    random, days = np.random.default_rng(0), pd.date_range("2022-06-01", "2023-11-26")
    event = random.choice(["", "fair", "strike"], len(days), p=[0.9, 0.05, 0.05])
    event[-7:] = ["fair", "strike", *[""] * 5]
    is_holiday = days.isin(pd.to_datetime(list(country_holidays("US", years=[2022, 2023]))))
    truth = 100 - 60 * is_holiday + 40 * (event == "fair") - 30 * (event == "strike")
    sold = np.r_[random.normal(truth, 2)[:-7], [np.nan] * 7]
    pd.DataFrame({"t": days, "y": sold, "event": event}).to_csv("s.csv", index=False)
    run = train(*FILE, "data.known=[event]", "data.holidays=US", "updates=auto")
    assert pd.read_csv(run.folder / "forecast.csv")["predicted"].tolist() == pytest.approx(truth[-7:], abs=8)


@pytest.mark.slow
def test_tune_covers_many_series_with_known_columns(train):
    shops(4).to_csv("s.csv", index=False)
    run = train(*FILE, "data.id=shop", "data.known=[promotion]", "trials=3", "keep=2", "updates=10", name="tune")
    assert run.printed.count("validation MASE") == 3 and len(pd.read_csv(run.folder / "forecast.csv")) == 4 * 7


@pytest.mark.filterwarnings("ignore")
def heating(days=3000):
    """Each degree of cold sells ever more, as the town grows."""
    random = np.random.default_rng(0)
    cold = random.normal(size=days)
    sold = 100 + np.linspace(1, 5, days) * cold + random.normal(0, 0.1, days)
    return pd.DataFrame({"t": pd.date_range("2010-01-01", periods=days), "cold": cold, "y": sold})


@pytest.mark.slow
def test_a_forecast_follows_an_effect_that_grows_after_training(train):
    frame = heating()
    frame.to_csv("s.csv", index=False)
    run = train(*FILE, "data.horizon=1", "data.known=[cold]", "updates=auto", "refit=false", "baselines=false")
    past, tested = frame[:2400], frame[2400:]
    fixed_effect = np.polyval(np.polyfit(past["cold"], past["y"], 1), tested["cold"])
    assert run.metrics["test"]["mae"] < 0.4 * np.abs(fixed_effect - tested["y"]).mean()


def test_the_response_to_a_driver_follows_its_description_and_sees_no_later_target():
    frame = heating()
    source = Series(path=frame, time="t", target="y", known=["cold"], horizon=2)
    data = source.encode(np.arange(2500))
    block = next(block for block in data.encoder.blocks() if block.kind == "response")
    origin = data.context["origin"][2600, 0]
    dx, dy = (frame[name][:origin].diff(7)[-1000:] for name in ("cold", "y"))
    cold = frame["cold"][origin - block.past : origin + 2].to_numpy()
    expected = (cold - cold[:-2].mean()) * (dx @ dy) / (dx @ dx) / data.context["unit"][2600]
    np.testing.assert_allclose(data.inputs[2600, block.start : block.stop], expected, atol=1e-4)


def test_smoothing_all_windows_at_once_is_statsmodels_holt_winters():
    random = np.random.default_rng(0)
    values = random.normal(size=700).cumsum() + 5 * WEEK[np.arange(700) % 7]
    model = ExponentialSmoothing(values, trend="add", damped_trend=True, seasonal="add", seasonal_periods=7)
    fitted = model.fit(smoothing_level=0.5, smoothing_trend=0.2, smoothing_seasonal=0.3, damping_trend=0.9)
    assert smooth_series(values[None], np.array([[0.5, 0.2, 0.3, 0.9]]), 7, 6)[0] == pytest.approx(
        fitted.forecast(6), abs=1e-3
    )


@pytest.mark.slow
def test_an_exported_model_forecasts_from_a_window_that_follows_its_description(train, command):
    frame = shops(4).assign(price=lambda rows: 2.0 + rows.index % 5)
    frame.to_csv("s.csv", index=False)
    run = train(*FILE, "data.id=shop", "data.known=[price]", "data.features=[region]", "members=1", "refit=false")
    command("export", f"checkpoint={run.checkpoint}")
    model = OnnxModel(run.folder / "model.onnx")
    given = model.description["input"]
    blocks, shop = {block["kind"]: block for block in given["blocks"]}, frame.query("shop == '001'")

    lags, prices = shop["y"].dropna().to_numpy()[-given["lags"] :], shop["price"].to_numpy()[-blocks["known"]["size"] :]
    level, unit = lags[-1], given["least_unit"] + np.abs(lags - lags.mean()).mean()
    parts = {
        "target": (lags - level) / unit,
        "known": (prices / prices[:-7].mean() - blocks["known"]["centre"]) / blocks["known"]["spread"],
        "anchor": [np.clip((blocks["anchor"]["anchor"] - level) / unit, -5, 5)],
        "padding": [0],
        "weekday": [DAYS[200].day_of_week],
        "attribute": [blocks["attribute"]["levels"].index("s")],
    }
    [output] = model([np.concatenate([parts[kind] for kind in blocks])])
    expected = pd.read_csv(run.folder / "forecast.csv").query("shop == 1")["predicted"]
    assert level + unit * output[:7] == pytest.approx(expected.to_numpy(), rel=1e-4)
