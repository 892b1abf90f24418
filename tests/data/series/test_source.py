import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import kindling
from kindling.core.errors import UserError
from kindling.data.series import Series
from kindling.data.series.baselines import predict_last_value
from kindling.data.sheet import Format
from tests.support.runs import ROOT, have_same_weights

RIDERSHIP = pd.read_csv(ROOT / "data" / "chicago_clark_lake_daily.csv")
FILE = ["data=series", "data.path=s.csv", "data.time=t", "data.target=y", "refit=false"]

pytestmark = pytest.mark.usefixtures("no_report")


def write(stamps, values=None, name="s.csv", **more):
    values = 100 + np.random.default_rng(0).normal(size=len(stamps)).round(3) if values is None else values
    frame = pd.DataFrame({"t": stamps, "y": values, **more})
    frame.to_csv(name, index=False)
    return frame


def read(**options):
    source = Series(path="s.csv", time="t", target="y", **options)
    return source, source.encode(np.arange(10))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
def test_the_default_run_beats_its_baselines_which_are_right(train):
    run = train("model=relu", "updates=auto", "refit=false")
    riders, predictions = RIDERSHIP["riders"], run.predictions
    assert list(predictions)[:5] == ["time", "step", "split", "actual", "predicted"]
    assert predictions["time"].tolist() == RIDERSHIP["date"][-1140:].tolist()
    assert run.metrics["test"]["mae"] == pytest.approx(
        (predictions["predicted"] - riders[-1140:].to_numpy()).abs().mean()
    )
    assert run.metrics["test"]["mae"] <= 560
    for name, back in (("last_value", 1), ("last_season", 7)):
        assert run.metrics["baselines"][name]["mae"] == pytest.approx(riders.diff(back)[-1140:].abs().mean())
    lags = np.column_stack([*(riders.shift(back) for back in range(1, 57)), np.ones(len(riders))])
    solution = np.linalg.lstsq(lags[56:-1140], riders[56:-1140])[0]
    expected = np.abs(lags[-1140:] @ solution - riders[-1140:]).mean()
    assert run.metrics["baselines"]["least_squares"]["mae"] == pytest.approx(expected, rel=1e-4)
    assert 0.85 < run.metrics["coverage"] < 0.95
    assert "The network is better" in run.printed and "same as yesterday" in run.printed


@pytest.mark.parametrize("horizon", [1, 7])
@pytest.mark.slow
def test_changing_the_test_period_changes_no_weight(train, horizon):
    frame = write(RIDERSHIP["date"][:500], RIDERSHIP["riders"][:500], z=np.arange(500.0) % 11)
    before = train(*FILE, f"data.horizon={horizon}", "data.features=[z]")
    frame.loc[400:, ["y", "z"]] *= 5
    frame.to_csv("s.csv", index=False)
    after = train(*FILE, f"data.horizon={horizon}", "data.features=[z]")
    assert have_same_weights(before.weights, after.weights)
    assert kindling.load(before.checkpoint).target.band == kindling.load(after.checkpoint).target.band
    assert before.metrics["test"]["mae"] != after.metrics["test"]["mae"]


def test_a_forecast_from_the_checkpoint_alone_equals_the_scored_one(train, command, tmp_path):
    frame = write(RIDERSHIP["date"][:400], RIDERSHIP["riders"][:400])
    run = train(*FILE, "data.horizon=3")
    run.checkpoint.rename("alone.ckpt")
    frame[250:350].to_csv("s.csv", index=False)
    command("predict", "checkpoint=alone.ckpt", "input=s.csv", "output=out.csv")
    forecast = pd.read_csv("out.csv")
    assert forecast["time"].tolist() == frame["t"][350:353].tolist()
    scored = forecast.merge(run.predictions, on=["time", "step"])
    for column in ("predicted", "lower", "upper"):
        np.testing.assert_allclose(scored[f"{column}_x"], scored[f"{column}_y"], rtol=1e-4)


@pytest.mark.parametrize(
    ("stamps", "season", "following"),
    [
        (pd.date_range("2021-01-01", periods=400, freq="h"), 24, "2021-01-17T16:00:00"),
        (pd.date_range("2021-01-01", periods=500, freq="15min"), 96, "2021-01-06T05:00:00"),
        (pd.date_range("2021-01-01", periods=120), 7, "2021-05-01"),
        (pd.bdate_range(end="2021-04-30", periods=120), 5, "2021-05-03"),
        (pd.date_range("2021-01-03", periods=120, freq="W"), 52, "2023-04-23"),
        (pd.date_range("2017-01-01", periods=48, freq="MS"), 12, "2021-01-01"),
        (pd.date_range("2017-02-28", periods=48, freq="ME"), 12, "2021-02-28"),
        (pd.date_range("2001-01-01", periods=40, freq="QS"), 4, "2011-01-01"),
        (pd.date_range("1961-01-01", periods=60, freq="YS"), 1, "2021-01-01"),
        (pd.date_range("2021-01-04 09:00", periods=320, freq="bh"), 8, "2021-03-01T09:00:00"),
        (pd.date_range("2021-10-20", periods=500, freq="h", tz="America/Chicago"), 24, "2021-11-09T19:00:00-06:00"),
        (pd.date_range("2021-01-01", periods=120, tz="Europe/Berlin"), 7, "2021-05-01"),
    ],
)
def test_frequency_and_season_come_from_the_stamps(stamps, season, following):
    write(stamps)
    source, data = read()
    assert source.line.frequency.season == season and source.line.count_values() == len(stamps)
    future = data.encoder.read(Path("s.csv"), Format())
    assert future.get_index_rows(future.requested)["time"].tolist() == [following]


def test_order_repeats_and_blank_future_rows_change_nothing():
    frame = write(pd.date_range("2021-01-01", periods=200))
    _, clean = read()
    future = pd.DataFrame({"t": pd.date_range("2021-07-20", periods=9)})
    pd.concat([frame, frame[5:20], future]).sample(frac=1, random_state=0).to_csv("s.csv", index=False)
    _, messy = read()
    assert np.array_equal(clean.inputs, messy.inputs) and np.array_equal(clean.targets, messy.targets)


def test_conflicting_repeats_need_the_option():
    days = pd.date_range("2021-01-01", periods=100)
    write(days.append(days[90:91]), [*range(100), 10])
    with pytest.raises(UserError, match=r"line 92.*line 102.*data\.repeats=sum"):
        read()
    assert [read(repeats=how)[0].line.values[90, 0] for how in ("sum", "mean")] == [100, 50]


def test_the_hour_that_clocks_repeat_is_no_conflict():
    write(pd.date_range("2021-10-20", periods=500, freq="h", tz="Europe/Berlin").tz_localize(None))
    assert read()[0].line.count_values() == 499


def test_gaps_are_filled_from_the_past_and_never_targets():
    days = np.delete(np.arange(400), [100, *range(200, 260)])
    write(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), days)
    _, data = read(lags=14, center=False, calendar=[])
    assert data.targets.ravel().tolist() == [day for day in days if 14 <= day < 200 or day >= 274]
    assert data.inputs[data.targets.ravel() == 102][0].tolist() == [*range(88, 100), 99, 101]


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        ([*pd.date_range("2021-01-01", periods=99).astype(str), "2221-04-10"], r"line 101 \(2221-04-10\)"),
        (["1021-04-10", *pd.date_range("2021-01-01", periods=99).astype(str)], r"line 2 \(1021-04-10\)"),
        (pd.date_range("2021-01-01", periods=8), "at least 20"),
        ([f"01/{month:02}/{year}" for year in range(2010, 2020) for month in range(1, 13)], "data.day_first"),
    ],
)
def test_refusals_name_the_cause(stamps, message):
    write(stamps)
    with pytest.raises(UserError, match=message):
        read()


def test_a_seasonal_gap_is_filled_from_the_season_before_but_yesterday_is_the_last_true_value():
    days = np.delete(np.arange(200), 100)
    write(pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"), days % 7 * 1000 + days)
    _, data = read(lags=7, center=False, calendar=[])
    (after,) = np.flatnonzero(data.targets % 1000 == 101)
    assert data.inputs[after][-1] == 2093 and predict_last_value(data.windows, np.array([after])) == 1099


def test_one_saturday_makes_no_six_day_week():
    write(pd.bdate_range(end="2021-04-30", periods=120).append(pd.DatetimeIndex(["2021-03-06"])))
    source, _ = read()
    assert source.line.frequency.season == 5 and "2021-03-06" in " ".join(source.notes)


def test_blanks_in_a_feature_cost_no_cases(train):
    write(pd.date_range("2021-01-01", periods=200), promo=[np.nan] * 150 + [1, np.nan] * 25)
    run = train(*FILE, "data.features=[promo]")
    assert len(run.predictions) == 40 and run.metrics["baselines"]["least_squares"]["mae"] < 3


def test_a_forecast_needs_enough_history_at_the_right_step(train):
    model = kindling.load(train("updates=2").checkpoint)
    with pytest.raises(UserError, match="last 56 steps"):
        model.predict(RIDERSHIP[:30])
    with pytest.raises(UserError, match="one row per week"):
        model.predict(RIDERSHIP[::7])


def test_a_lagged_feature_is_used_and_its_present_value_is_not(train):
    signal = np.random.default_rng(0).normal(size=601)
    write(pd.date_range("2021-01-01", periods=600), signal[:-1], lead=signal[1:], same=signal[:-1])
    options = [*FILE, "model=linear", "data.lags=2", "updates=300"]
    assert train(*options, "data.features=[lead]").metrics["test"]["mae"] < 0.1
    assert train(*options, "data.features=[same]").metrics["test"]["mae"] > 0.6


def test_own_test_file_is_the_test_period(train, refusal):
    write(RIDERSHIP["date"][:300], RIDERSHIP["riders"][:300])
    later = write(RIDERSHIP["date"][300:330], RIDERSHIP["riders"][300:330], name="later.csv")
    assert train(*FILE, "data.test_path=later.csv").predictions["time"].tolist() == later["t"].tolist()
    assert "must start after" in refusal("train", *FILE, "data.test_path=s.csv")


def test_rolling_origins_never_learn_from_their_future(train):
    frame = write(RIDERSHIP["date"][:400], RIDERSHIP["riders"][:400])
    options = [*FILE, "evaluation=kfold", "evaluation.folds=2", "members=1", "data.horizon=2"]
    before = train(*options)
    assert before.predictions.query("step == 1")["time"].tolist() == frame["t"][200:].tolist()
    frame.loc[200:, "y"] *= 3
    frame.to_csv("s.csv", index=False)
    after = train(*options)
    assert have_same_weights(before.weights[:1], after.weights[:1]) and not have_same_weights(
        before.weights[1:], after.weights[1:]
    )


def test_init_from_keeps_the_windows_and_scores_only_new_days(train):
    write(RIDERSHIP["date"][:400], RIDERSHIP["riders"][:400])
    first = train(*FILE, "data.lags=14", "refit=true")
    write(RIDERSHIP["date"][:440], RIDERSHIP["riders"][:440])
    second = train(*FILE, f"init_from={first.checkpoint}")
    assert second.config["data"]["lags"] == 14
    assert second.predictions["time"].tolist() == RIDERSHIP["date"][400:440].tolist()


def test_predict_scores_all_the_days_that_are_new(train, command):
    write(RIDERSHIP["date"][:300], RIDERSHIP["riders"][:300])
    run = train(*FILE, "refit=true", "baselines=false")
    write(RIDERSHIP["date"][:400], RIDERSHIP["riders"][:400])
    assert re.search(r"\b100 .*MAE", command("predict", f"checkpoint={run.checkpoint}", "input=s.csv"))
