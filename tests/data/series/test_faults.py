"""Series on which a plausible default gives a wrong forecast: blanks, closures, new items and slow sellers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import kindling
from kindling.core.errors import UserError
from kindling.data.series import Series
from kindling.data.series.events import count_holidays
from kindling.data.series.figures import draw_future

OPTIONS = ["data=series", "data.path=s.csv", "data.time=t", "data.target=y", "data.id=shop", "data.horizon=7"]
QUICK = [*OPTIONS, "baselines=false", "refit=false", "members=1"]
DAYS = pd.date_range("2023-01-02", periods=207)
HISTORY_LENGTH = 200

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def sales(random):
    """Four shops. `truth` includes the last week, which `hide_future` removes from the target."""
    frame = pd.MultiIndex.from_product([list("abcd"), DAYS], names=["shop", "t"]).to_frame(index=False)
    return frame.assign(truth=random.normal(100, 5, len(frame)), event=random.random(len(frame)) < 0.2)


def hide_future(frame):
    return frame.assign(y=frame["truth"].where(frame["t"] < DAYS[HISTORY_LENGTH]))


def read_forecast(run, frame):
    forecast = pd.read_csv(run.folder / "forecast.csv", parse_dates=["time"])
    return forecast.merge(frame, left_on=["shop", "time"], right_on=["shop", "t"])


def encode(frame, **options):
    source = Series(path=frame, time="t", target="y", id="shop", horizon=7, coverage=0.9, **options)
    return source.encode(np.arange(len(source.windows)))


def get_closed_future(frame, **options):
    """[shops, horizon] whether each step of the forecast is closed."""
    future = encode(hide_future(frame), **options).to_predict["forecast.csv"]
    return future.context["closed"][future.requested]


@pytest.mark.parametrize("kind", ["numbers", "one number per shop", "one word per shop"])
def test_a_blank_means_no_discount(train, sales, random, kind):
    discounts = {
        "numbers": pd.Series(random.choice([20, 25, 30], len(sales))),
        "one number per shop": sales["shop"].map({"a": 20, "b": 20, "c": 30, "d": 30}),
        "one word per shop": sales["shop"].map({"a": "leaflet", "b": "leaflet", "c": "radio", "d": "radio"}),
    }
    sales["discount"] = discounts[kind].where(sales["event"])
    sales["truth"] *= 1 + sales["event"]
    hide_future(sales).to_csv("s.csv", index=False)
    run = train(*QUICK, "data.known=[discount]")
    forecast = read_forecast(run, sales)
    scored = run.predictions.assign(t=pd.to_datetime(run.predictions["time"])).merge(sales, on=["shop", "t"])
    means = pd.concat([scored, forecast]).groupby("event")["predicted"].mean()
    assert means[True] / means[False] == pytest.approx(2, abs=0.25)
    assert kindling.load(run.folder).predict("s.csv")["predicted"].tolist() == pytest.approx(forecast["predicted"])


def test_a_blank_keeps_a_price_that_is_listed_only_when_it_changes(train, sales, random):
    sales["price"] = pd.Series(random.uniform(1, 2, len(sales))).where(sales["event"] | (sales["t"] == DAYS[0]))
    sales["truth"] += 200 - 100 * sales["price"].ffill()
    hide_future(sales).to_csv("s.csv", index=False)
    forecast = read_forecast(train(*QUICK, "data.known=[price]"), sales)
    assert (forecast["predicted"] - forecast["truth"]).abs().mean() < 10


def test_a_rare_blank_does_not_prolong_a_promotion(sales):
    sales["promotion"] = sales["event"].astype(float).mask(sales["t"] == DAYS[HISTORY_LENGTH - 1], 1)
    sales.loc[(sales["t"] == DAYS[50]) | (sales["t"] >= DAYS[HISTORY_LENGTH]), "promotion"] = np.nan
    future = encode(hide_future(sales), known=["promotion"]).to_predict["forecast.csv"]
    assert future.windows.other("promotion", future.requested, 1, 7).tolist() == [[1] + [0] * 7] * 4


@pytest.mark.parametrize("cells", [[20, 30], ["leaflet", "radio"]])
def test_a_blank_is_a_value_only_in_a_series_whose_history_has_blanks(train, sales, random, cells):
    sales["offer"] = pd.Series(random.choice(cells, len(sales))).where(sales["shop"] < "c")
    frame = hide_future(sales)
    frame.to_csv("s.csv", index=False)
    model = kindling.load(train(*QUICK, "data.known=[offer]", "updates=1").folder)
    assert len(model.predict(frame)) == 4 * 7
    assert len(model.predict(frame[frame["y"].notna() | (frame["shop"] < "c")])) == 4 * 7
    frame.loc[(frame["shop"] == "b") & (frame["t"] == DAYS[-1]), "offer"] = np.nan
    with pytest.raises(UserError, match="'offer' of b has no value for 2023-07-27"):
        model.predict(frame)


def test_a_step_without_a_row_is_not_a_blank(sales, random):
    sales["discount"] = pd.Series(random.choice([20, 30], len(sales))).where(sales["event"])
    assert not encode(hide_future(sales).dropna(subset="y"), known=["discount"]).to_predict


def test_a_known_column_that_is_constant_in_each_series_stays_an_attribute(sales):
    sales["size"] = sales["shop"].map({"a": 1, "b": 2, "c": 3})
    assert encode(hide_future(sales), known=["size"]).encoder.attributes == ["size"]


@pytest.mark.parametrize("complete_shops", [[], ["b", "d"]])
def test_only_series_with_future_values_are_forecast_and_drawn(train, sales, complete_shops):
    frame = hide_future(sales)
    frame[frame["y"].notna() | frame["shop"].isin(complete_shops)].to_csv("s.csv", index=False)
    overrides = [option for option in QUICK if option != "data.path=s.csv"]
    result = kindling.train(*overrides, "data.known=[event]", "updates=1", "run_dir=run", data="s.csv")
    assert any("'event' of a has no value" in note for note in result.notes)
    assert [shop for lines in result.predicted.values() for shop in lines["shop"].unique()] == complete_shops
    assert sum(not picture.ranking for picture in draw_future(result)) == len(complete_shops)


@pytest.mark.parametrize("known", ["[open]", "[]"])
def test_closed_days_are_zero_with_their_bounds(train, sales, known):
    is_closed = (sales["t"].dt.day_of_week == 6) | (sales["event"] & (known == "[open]"))
    sales["open"] = (~is_closed).astype(int)
    sales["truth"] *= sales["open"]
    hide_future(sales).to_csv("s.csv", index=False)
    run = train(*QUICK, f"data.known={known}")
    predicted = kindling.load(run.folder).predict("s.csv")
    is_open = read_forecast(run, sales)["open"] == 1
    assert (predicted.loc[~is_open, ["predicted", "lower", "upper"]] == 0).all(axis=None)
    assert predicted.loc[is_open, "predicted"].mean() == pytest.approx(100, rel=0.1)
    assert 0.8 < run.predictions.query("actual > 0").eval("lower <= actual <= upper").mean() < 0.98


def test_an_announced_opening_overrides_a_weekly_closure(sales):
    sales["open"] = ((sales["t"].dt.day_of_week != 6) | (sales["t"] >= DAYS[HISTORY_LENGTH])).astype(int)
    sales["truth"] *= sales["open"]
    assert not get_closed_future(sales, known=["open"]).any()


def test_an_event_closes_only_the_series_that_it_always_closed(sales):
    sales["holiday"] = (sales["t"].dt.day % 10 == 5).astype(int)
    sales.loc[(sales["holiday"] == 1) & (sales["shop"] == "a"), "truth"] = 0
    expected = sales.query("t >= @DAYS[200]")["truth"].to_numpy().reshape(4, 7) == 0
    assert expected.sum() == 1 and np.array_equal(get_closed_future(sales, known=["holiday"]), expected)


def test_random_zeros_and_a_late_launch_are_not_closures(sales, random):
    sales["truth"] = random.poisson(0.3, len(sales)) * (sales["shop"] != "a") + 50.0 * (sales["t"] >= DAYS[197])
    assert not encode(hide_future(sales), known=["event"]).context["closed"].any()


def test_a_closure_rests_on_earlier_targets_and_ends_with_a_sale(sales):
    is_sunday = sales["t"].dt.day_of_week == 6
    sales.loc[is_sunday & (sales["t"] < DAYS[150]), "truth"] = 0
    data = encode(hide_future(sales))
    closed_origins = data.context["origin"][data.context["closed"][:, 0], 0]
    assert 21 < closed_origins.min() < 56 and closed_origins.max() == 153  # The first open Sunday is a surprise.


def test_the_interval_of_a_new_item_covers_its_next_values(train, sales, random):
    sales["truth"] = random.normal(100, 20, len(sales))
    new = pd.MultiIndex.from_product([[f"new{number}" for number in range(20)], DAYS[-8:]], names=["shop", "t"])
    sales = pd.concat([sales, new.to_frame(index=False).assign(truth=random.normal(300, 60, len(new)))])
    hide_future(sales).to_csv("s.csv", index=False)
    run = train(*QUICK)
    forecast = read_forecast(run, sales)
    is_new = forecast["shop"].str.startswith("new")
    assert forecast[is_new].eval("lower <= truth <= upper").mean() >= 0.7

    model = kindling.load(run.folder)
    unwidened = replace(model, encoder=replace(model.encoder, relative_band=[])).predict("s.csv")
    assert unwidened["upper"][~is_new].tolist() == pytest.approx(forecast["upper"][~is_new])


def test_slow_sellers_among_busy_ones_add_up_to_their_total(train, sales, random):
    busy = pd.concat([sales.assign(shop=sales["shop"] + copy) for copy in "12"], ignore_index=True)
    busy["truth"] = random.normal(100, 5, len(busy))
    slow = sales.assign(truth=(random.random(len(sales)) < 0.3) * random.integers(2, 7, len(sales)))
    hide_future(pd.concat([busy, slow])).to_csv("s.csv", index=False)
    run = train(*QUICK, "updates=100")
    totals = run.predictions.groupby(run.predictions["shop"].isin(list("abcd")))[["predicted", "actual"]].sum()
    assert totals["predicted"].tolist() == pytest.approx(totals["actual"].tolist(), rel=0.25)
    assert (run.config["data"]["mean"], run.metrics["metric"]) == ("intermittent", "mase")
    assert train(*QUICK, "updates=1", "loss=mae").config["data"]["mean"] is False


def test_busy_series_keep_the_median(sales):
    assert not encode(hide_future(sales)).target.mixed_loss


def test_an_encoder_of_format_2_predicts_without_the_later_rules(train, sales):
    sales["truth"] *= sales["t"].dt.day_of_week != 6
    hide_future(sales).to_csv("s.csv", index=False)
    content = torch.load(train(*QUICK, "updates=1").checkpoint, weights_only=True)
    for key in ("closures", "relative_band", "blank_fills", "dated_weekends", "merge_case"):
        del content["encoder"][key]
    del content["encoder"]["target"]["mixed_loss"]
    torch.save(content | {"format": 2}, "old.ckpt")
    assert (kindling.load("old.ckpt").predict("s.csv").groupby("shop")["upper"].min() > 0).any()


def test_a_holiday_is_on_a_workday_by_the_weekend_of_its_date():
    days = pd.date_range("2021-01-01", "2023-12-31")
    source = Series(
        path=pd.DataFrame({"t": days, "y": np.arange(len(days)) % 9.0}), time="t", target="y", holidays="AE"
    )
    on_workday = pd.Series(source.windows.others["public holiday on a workday"].values[: len(days)], days)
    # Both are Fridays. The weekend of the Emirates moved from Friday to Sunday in 2022.
    assert on_workday[["2021-01-01", "2022-12-02"]].tolist() == [0, 1]
    assert count_holidays("AE", source.line, dated_weekends=False)[1][0] == 1
