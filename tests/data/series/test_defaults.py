"""With no option, a forecast is possible, adds up, uses all that is known, and has an honest interval."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import kindling
from kindling.core.errors import UserError
from kindling.data.series import Series

FILE = ["data=series", "data.path=s.csv", "data.time=t", "data.target=y"]

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def forecast(train):
    """forecast(values, *options) is a default run on these values. It has the run's `future`."""

    def call(values, *options, step="D"):
        times = pd.date_range("2021-01-04", periods=len(values), freq=step)
        pd.DataFrame({"t": times, "y": values}).to_csv("s.csv", index=False)
        run = train(*FILE, "updates=auto", *options)
        run.future = pd.read_csv(run.folder / "forecast.csv")
        return run

    return call


def advice(message):
    return [word for word in shlex.split(re.sub(r"[.,](?= |$)", "", message)) if re.match(r"data\.\w+=", word)]


@pytest.mark.slow
def test_a_target_that_was_never_negative_gets_no_negative_value_or_bound(forecast, random):
    days = np.arange(500)
    run = forecast(random.gamma(2, 20, 500) * (days % 7 != 6) * (1.1 + np.sin(days / 58)), "data.horizon=7")
    assert min(run.predictions["lower"].min(), run.future["lower"].min()) == 0
    assert (run.predictions.eval("lower <= predicted <= upper")).all()


def test_a_target_that_was_negative_may_be_forecast_so(forecast, random):
    assert (forecast(random.normal(-5, 1, 100), "data.horizon=2").future["upper"] < 0).all()


@pytest.mark.slow
def test_mostly_zero_forecasts_add_up_unless_the_median_is_asked_for(forecast, random):
    values = random.poisson(0.3, 700)
    run = forecast(values, "data.horizon=3")
    assert run.predictions["predicted"].sum() == pytest.approx(run.predictions["actual"].sum(), rel=0.25)
    assert run.metrics["test"]["rmse"] < 1.03 * run.metrics["baselines"]["mean"]["rmse"]
    assert run.metrics["difference"]["verdict"] != "better"
    median = forecast(values, "data.horizon=3", "loss=mae")
    assert median.predictions["predicted"].mean() < 0.05
    assert median.metrics["difference"]["verdict"] != "better"


@pytest.mark.slow
def test_zero_heavy_noise_is_rarely_called_better(forecast):
    noises = (np.random.default_rng(seed).poisson(0.3, 250) for seed in range(20))
    runs = (forecast(noise, "updates=20", "members=1", "refit=false") for noise in noises)
    assert sum(run.metrics["difference"]["verdict"] == "better" for run in runs) <= 2


@pytest.mark.slow
def test_the_saved_model_has_learned_a_recent_habit(forecast, random):
    days = np.arange(907)
    truth = np.where(days % 7 < 5, 100, np.where(days < 660, 50, 140))
    future = forecast((truth + random.normal(0, 2, 907))[:900], "data.horizon=7").future
    assert np.abs(future["predicted"] - truth[900:]).mean() < 2
    assert (future["upper"] - future["lower"]).mean() < 20


@pytest.mark.slow
def test_the_interval_follows_the_latest_errors(forecast, random):
    days = np.arange(1000)
    run = forecast(
        100 + 30 * np.sin(days * 2 * np.pi / 7) + random.normal(0, np.where(days < 800, 1, 8)), "data.horizon=7"
    )
    assert run.metrics["coverage"] >= 0.8
    assert 16 < (run.future["upper"] - run.future["lower"]).mean() < 40  # 90% of that noise spans 26.


@pytest.mark.slow
def test_the_interval_follows_the_case(forecast, random):
    days = np.arange(1400)
    in_season = (days % 365 > 120) & (days % 365 < 240)
    run = forecast(in_season * random.normal(200, 12, 1400), "data.horizon=7", "refit=false")
    widths = run.predictions.eval("upper - lower").groupby(run.predictions["actual"] > 0).median()
    assert run.metrics["coverage"] >= 0.8 and widths[True] > 3 * widths[False]


def test_a_peak_in_both_earlier_years_is_forecast(forecast, random):
    values = random.normal(100, 2, 143)
    values[[42, 94]], values[[46, 98]] = 145, 170
    future = forecast(values, "data.horizon=4", step="W").future
    assert future["predicted"].tolist() == pytest.approx([100, 100, 100, 145], abs=8)


@pytest.mark.slow
def test_a_daily_series_sees_the_year_before_from_two_years_on(forecast, random):
    in_fair = (np.arange(760) % 364 >= 35) & (np.arange(760) % 364 < 60)
    future = forecast(random.normal(100 + 60 * in_fair, 2), "data.horizon=7").future
    assert future["predicted"].tolist() == pytest.approx([100] * 3 + [160] * 4, abs=15)


@pytest.mark.slow
def test_a_year_of_days_does_not_lose_to_last_week(forecast, random):
    days = np.arange(365)
    values = np.exp(random.normal(0, 0.02, 365).cumsum() + random.normal(0, 0.06, 365)) * np.where(
        days % 7 < 5, 3000, 1800
    )
    run = forecast(values, "data.horizon=7")
    assert run.metrics["test"]["mae"] < run.metrics["baselines"]["last_season"]["mae"]
    assert "model=blend" in run.printed


@pytest.mark.slow
def test_a_forecast_passes_over_one_odd_day_and_follows_a_lasting_change(forecast, random):
    days = np.arange(400)
    week = np.where(np.arange(407) % 7 < 5, 0, -30)
    levels = random.uniform(100, 200, 10).repeat(40)
    values = random.normal(levels + week[days] - 60 * (random.random(400) < 0.04), 2)
    model = kindling.load(forecast(values, "data.horizon=7").folder)

    def next_week(low_days):
        history = 150 + week[days] - 60 * (days >= 400 - low_days)
        frame = pd.DataFrame({"t": pd.date_range("2021-01-04", periods=400), "y": history.astype(float)})
        return model.predict(frame)["predicted"].to_numpy() - week[400:]

    assert next_week(low_days=1).mean() > 130
    assert next_week(low_days=5).mean() < 105


@pytest.mark.parametrize(
    ("step", "years", "expected"),
    [
        ("D", 1, ["weekday"]),
        ("D", 3, ["weekday", "last_year"]),
        ("D", 6, ["weekday", "month", "last_year"]),
        ("D", 9, ["weekday", "year"]),
        ("B", 9, ["weekday", "year"]),
        ("6h", 9, ["hour", "weekday", "month", "last_year"]),
    ],
)
def test_only_many_years_of_days_are_given_the_date(step, years, expected, random):
    times = pd.date_range("2010", str(2010 + years), freq=step)
    frame = pd.DataFrame({"t": times, "y": random.normal(size=len(times))})
    assert Series(path=frame, time="t", target="y").encoder.calendar == expected


def test_large_values_keep_their_digits_in_the_linear_model(forecast, random):
    values = 1e9 + 10 * np.sin(np.arange(600) * 2 * np.pi / 7) + random.normal(size=600)
    assert forecast(values, "model=linear", "refit=false").metrics["test"]["mae"] < 1.2


def test_too_few_cases_get_no_interval_and_no_winner(forecast, random):
    run = forecast(100 + 10 * np.sin(np.arange(72) * np.pi / 6) + random.normal(size=72), "data.horizon=12", step="MS")
    assert run.metrics["difference"]["verdict"] == "too few cases to tell" and not run.metrics["intervals"]
    assert "too few cases to tell" in run.printed and "wins" not in run.printed


def test_a_sentinel_is_named_with_options_that_work(forecast, refusal, random):
    values = random.uniform(1, 3, 300).round(2)
    values[[40, 41, 150, 290]] = -200
    with pytest.raises(SystemExit, match="-200 in 4 rows") as stop:
        forecast(values)
    missing, true = advice(stop.value.code)
    assert 1 < forecast(values, missing, "updates=20").future["predicted"].item() < 3
    assert -200 in forecast(values, true, "updates=20").predictions["actual"].values


@pytest.mark.slow
def test_days_without_a_row_may_be_zeros(train, refusal, random):
    sales = pd.DataFrame({"t": pd.date_range("2022", periods=600), "y": random.poisson(1.0, 600)})
    sales[sales["y"] > 0].to_csv("s.csv", index=False)
    zero, missing = advice(refusal("train", *FILE))
    assert train(*FILE, zero).predictions["predicted"].mean() == pytest.approx(1, abs=0.2)
    assert train(*FILE, missing).predictions["actual"].min() == 1


def test_a_file_that_trains_predicts_after_a_closure(train, random):
    times = pd.date_range("2024-01-02", "2024-04-03 23:00", freq="30min")
    times = times[times.indexer_between_time("09:00", "15:30")]
    times = times[(times.day_of_week < 5) & ~times.normalize().isin(pd.to_datetime(["2024-03-29", "2024-04-01"]))]
    pd.DataFrame({"t": times, "y": random.normal(100, 5, len(times))}).to_csv("s.csv", index=False)
    assert kindling.load(train(*FILE, "updates=2").folder).predict("s.csv")["time"].item() == "2024-04-04T09:00:00"


def test_a_stray_in_the_time_column_is_not_sent_to_a_key_that_series_lack():
    times = [*pd.date_range("2021", periods=60).astype(str), "soon"]
    with pytest.raises(UserError, match="soon") as error:
        Series(path=pd.DataFrame({"t": times, "y": np.arange(61.0) % 5}), time="t", target="y")
    assert "data.drop" not in str(error.value)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("data.horizon=100000000", "from 1 to 10,000"),
        ("data.horizon=500", "only 99 steps"),
        ("data.lags=999999", "20,000"),
    ],
)
def test_sizes_past_a_limit_are_refused(refusal, option, message):
    pd.DataFrame({"t": np.arange(99), "y": np.arange(99) % 7}).to_csv("s.csv", index=False)
    assert message in refusal("train", *FILE, option)


def test_the_limit_of_a_window_counts_the_responses_to_known_numbers(refusal, random):
    frame = pd.DataFrame(random.normal(size=(4000, 21))).add_prefix("x").rename(columns={"x20": "y"})
    frame.assign(t=np.arange(4000)).to_csv("s.csv", index=False)
    known = f"data.known=[{','.join(frame.columns[:20])}]"
    assert "20,000" in refusal("train", *FILE, known, "data.horizon=600", "data.lags=28")


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2021-03-01", periods=63),
        pd.date_range("2021-03-01", periods=63, tz="Europe/Berlin"),
        pd.date_range("2021-03-26", periods=63, freq="h", tz="Europe/Berlin"),
        pd.period_range("2015-01", periods=63, freq="M"),
        pd.RangeIndex(63),
    ],
)
@pytest.mark.slow
def test_predicted_times_have_the_type_of_the_given_ones(times, tmp_path, random):
    frame = pd.DataFrame({"t": times[:60], "y": random.normal(size=60)})
    options = ["data.horizon=3", "updates=1", "baselines=false", "refit=false", f"run_dir={tmp_path / 'run'}"]
    model = kindling.train(*options, data=frame, time="t", target="y").model
    for given in frame, frame.set_index("t"):
        assert model.predict(given)["time"].tolist() == times[60:].tolist()
