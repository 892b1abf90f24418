"""A series' stamps go on as their writer's calendar would. pandas' own offsets give the expected answers."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest

from kindling.core.errors import UserError
from kindling.data.series.calendar import Calendar
from kindling.data.series.columns import Columns, read_rows
from kindling.data.series.frequency import Frequency
from kindling.data.series.panel_reading import read_panel
from kindling.data.series.timestamps import read_timestamps
from kindling.data.sheet import Sheet

AHEAD = 14


def timeline(times, time="t", *, ahead=AHEAD, known=None, season=None):
    frame = pd.DataFrame(times if isinstance(times, dict) else {"t": times})
    sheet = Sheet.from_frame(frame.assign(y=np.sqrt(np.arange(len(frame)) + 2)))
    rows = read_rows([sheet], Columns(time=time, values=["y"]), step=known and known.step)
    return read_panel(rows, ahead=ahead, known=known, season=season)


def assert_continues(line, expected):
    """The timeline was read from all but the last AHEAD of the expected times."""
    assert list(line.clock) == list(expected.tz_localize(None))
    assert list(line.step_of_row) == list(range(len(expected) - AHEAD))


def sessions(start, days, first, last, step, tz=None):
    times = pd.date_range(start, periods=days * 24 * 60, freq="min", tz=tz).floor(step, ambiguous="infer").unique()
    times = times[times.indexer_between_time(first, last)]
    return times[times.day_of_week < 5]


@pytest.mark.parametrize(
    ("frequency", "season"),
    [
        *[("SMS", 24), ("SME", 24), ("SMS-16", 24), ("BME", 12), ("BMS", 12), ("BQE", 4), ("BQS", 4), ("BYE", 1)],
        *[("WOM-3FRI", 12), ("LWOM-THU", 12), ("ME", 12), ("QS-FEB", 4), ("YE", 1), ("2W", 26), ("4W", 13)],
        *[("15D", 24), ("30D", 12), ("B", 5), ("D", 7), ("bh", 8), ("7min", 205), ("119s", 726)],
    ],
)
def test_calendars_that_pandas_knows(frequency, season):
    times = pd.date_range("2015-01-10", periods=99, freq=frequency)
    line = timeline(times[:-AHEAD])
    assert_continues(line, times)
    assert line.frequency.season == season
    assert Calendar.from_dict(asdict(line.calendar)) == line.calendar
    recent = timeline(times[-AHEAD - 25 : -AHEAD], known=Frequency(**asdict(line.frequency)))
    assert list(recent.stamps[-AHEAD:]) == list(line.stamps[-AHEAD:])


def test_days_of_the_month_that_move_off_weekends_or_come_in_threes():
    paydays = pd.DatetimeIndex([pd.offsets.BDay().rollback(day) for day in pd.date_range("2019", "2023", freq="SME")])
    assert_continues(timeline(paydays[:-AHEAD]), paydays)
    firsts = pd.DatetimeIndex([pd.offsets.BDay().rollback(day) for day in pd.date_range("2019", "2023", freq="MS")])
    assert_continues(timeline(firsts[:-AHEAD]), firsts)
    days = pd.date_range("2019-01-05", "2021")
    thirds = days[days.day.isin([1, 11, 21])]
    assert_continues(timeline(thirds[:-AHEAD]), thirds)


@pytest.mark.parametrize(
    ("step", "earliest", "latest"),
    [("20min", -10, 10), ("min", 0, 5), ("h", -200, 200), ("10s", -1, 1), ("D", -90, 90)],
)
def test_jitter_moves_neither_the_step_nor_the_stamps(step, earliest, latest):
    times = pd.date_range("2024-03-01", periods=400, freq=step)
    noise = pd.to_timedelta(np.random.default_rng(0).uniform(earliest, latest, len(times)), "s")
    assert_continues(timeline((times + noise)[:-AHEAD]), times)


@pytest.mark.parametrize("days", [5, 9, 18, 40])
@pytest.mark.parametrize("tz", [None, "America/New_York"])
def test_nights_and_weekends_are_no_steps_however_short_the_history(days, tz):
    times = sessions("2024-03-04", days + 4, "09:30", "15:55", "5min", tz)
    count = (times.tz_localize(None) < pd.Timestamp("2024-03-04") + pd.Timedelta(days=days)).sum()
    line = timeline(times[:count])
    assert_continues(line, times[: count + AHEAD])
    assert list(line.calendar.times(line.grid)) == list(times[: count + AHEAD]) and line.frequency.season == 78


def test_a_hole_in_a_short_series_is_no_closure():
    times = pd.date_range("2024-03-04", periods=240, freq="h")
    line = timeline(times.delete(range(30, 70)))
    assert not line.frequency.open and line.end[0] == 240 and not line.closed.any()


def test_holidays_are_marked_but_outages_are_not():
    times = sessions("2024-01-01", 95, "09:00", "15:30", "30min")
    easter = times.normalize().isin(pd.to_datetime(["2024-03-29", "2024-04-01"]))
    outage = (times.month == 2) | (times == "2024-03-05 10:00")
    assert list(timeline(times[~easter & ~outage]).closed[:-AHEAD]) == list(easter)


def test_steps_of_six_hours_may_follow_the_wall_clock():
    times = pd.date_range("2021-03-01", periods=200, freq="6h").tz_localize("Europe/Berlin")
    line = timeline([time.isoformat() for time in times[:-AHEAD]])
    assert list(line.stamps) == [time.isoformat() for time in times]


@pytest.mark.parametrize(
    ("frequency", "spell"),
    [
        ("W-MON", lambda times: times.strftime("%G%V").astype(int)),
        ("W-MON", lambda times: times.strftime("%G-W%V")),
        ("W-MON", lambda times: times.to_period("W").astype(str)),
        ("MS", lambda times: times.strftime("%Y%m").astype(int)),
        ("MS", lambda times: (times.year + (times.month - 1) / 12).round(3)),
        ("MS", lambda times: times.year + times.month / 100),
        ("YS", lambda times: times.year),
        ("D", lambda times: times.strftime("%Y%m%d")),
        ("h", lambda times: times.strftime("%Y%m%d%H")),
        ("D", lambda times: (times - pd.Timestamp("1899-12-30")).days),
        ("h", lambda times: ((times - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)).round(6)),
        ("h", lambda times: times.as_unit("s").astype("int64")),
        ("D", lambda times: times.as_unit("ms").astype("int64")),
        ("min", lambda times: times.as_unit("ns").astype("int64")),
        ("h", lambda times: times.strftime("%Y-%m-%d %H:%M CEST")),
        ("h", lambda times: times.strftime("%Y-%m-%d %H:%M:%S Asia/Tokyo")),
    ],
)
def test_spellings_of_the_time_column(frequency, spell):
    times = pd.date_range("2019-06-01", periods=120, freq=frequency)
    assert_continues(timeline(spell(times[:-AHEAD])), times)


def test_zone_names_tell_the_repeated_hour_apart():
    times = pd.date_range("2023-10-27", periods=120, freq="h", tz="Europe/Berlin")
    line = timeline(times[:-AHEAD].strftime("%Y-%m-%d %H:%M %Z"))
    assert_continues(line, times)
    assert list(line.calendar.times(line.grid)) == list(times)


@pytest.mark.parametrize("as_index", [False, True])
def test_periods_in_parquet_are_dates(tmp_path, as_index):
    frame = pd.DataFrame({"t": pd.period_range("2020-01", periods=30, freq="M"), "y": 1.0})
    (frame.set_index("t") if as_index else frame).to_parquet(tmp_path / "a.parquet")
    line = read_panel(
        read_rows([Sheet.read(tmp_path / "a.parquet")], Columns(time="t", values=["y"])), ahead=1, known=None
    )
    assert [line.stamps[0], line.stamps[-1]] == ["2020-01-01", "2022-07-01"]


@pytest.mark.parametrize(
    ("frequency", "columns"),
    [
        ("h", {"Date": "%Y-%m-%d", "Time": "%H:%M:%S"}),
        ("30min", {"Time": "%I:%M %p", "Date": "%d %b %Y"}),
        ("h", {"Date": "%Y%m%d", "Time": "%H.%M.%S"}),
        ("30min", {"date": "%Y-%m-%d", "hhmm": "%H%M"}),
        ("h", {"date": "%Y-%m-%d", "hr": "%H"}),
        ("MS", {"year": "%Y", "month": "%m"}),
        ("MS", {"mes": "%B", "año": "%Y"}),
        ("W-MON", {"year": "%G", "wk": "%V"}),
        ("D", {"day": "%d", "month": "%b", "year": "%Y"}),
        ("D", {"year": "%Y", "doy": "%j"}),
        ("h", {"a": "%Y", "b": "%m", "c": "%d", "d": "%H"}),
    ],
)
def test_a_time_in_several_columns(frequency, columns):
    times = pd.date_range("2019-12-28", periods=130, freq=frequency)
    cells = {name: times[:-AHEAD].strftime(layout) for name, layout in columns.items()}
    assert_continues(timeline(cells, list(columns)), times)


def test_years_and_quarters():
    times = pd.date_range("2001", periods=50, freq="QS")
    past = times[:-AHEAD]
    for quarters in past.quarter, "Q" + past.quarter.astype(str):
        assert_continues(timeline({"year": past.year, "period": quarters}, ["year", "period"]), times)


def test_whole_numbers_and_row_order():
    line = timeline(np.delete(np.arange(1, 301), 50), ahead=2, season=12)
    assert list(line.stamps[-2:]) == ["301", "302"]
    assert line.frequency.season == 12 and np.isnan(line.values[50, 0])
    assert timeline(np.arange(0, 500, 5), ahead=1).stamps[-1] == "500"
    assert timeline(np.arange(1450, 2250), ahead=1).stamps[-1] == "2250"
    unordered = timeline([5, 3, 9, 1], None, ahead=1)
    assert list(unordered.stamps) == list("12345") and list(unordered.step_of_row) == [0, 1, 2, 3]


def test_a_trained_model_settles_what_recent_numbers_mean():
    assert timeline(np.arange(1990, 2020), ahead=1, known=Frequency(count=1)).stamps[-1] == "2020"
    assert timeline(np.arange(202401, 202411), ahead=1, known=Frequency(seconds=604_800)).stamps[-1] == "2024-03-11"
    with pytest.raises(UserError, match="whole numbers for times; the model expects dates"):
        timeline(np.arange(30), known=Frequency(months=1, seconds=0, open=()))


@pytest.mark.parametrize(
    ("times", "time", "message"),
    [
        ([*pd.date_range("2019", periods=40, freq="MS").strftime("%Y%m"), "202213"], "t", r"row 40 \(202213\)"),
        ([*range(1, 99), 9999], "t", r"row 98 \(9999\) lies 9,901 steps"),
        ({"year": [2021] * 3, "month": [1, 2, 14]}, ["year", "month"], "row 2, column 'month': '14'"),
        ({"year": 2021, "month": 2, "day": [27, 28, 29]}, ["year", "month", "day"], "row 2, column 'day': '29'"),
        ({"a": [1, 2, 3], "b": [1, 2, 3]}, ["a", "b"], "must hold dates"),
    ],
)
def test_wrong_times_are_named(times, time, message):
    with pytest.raises(UserError, match=message):
        timeline(times, time)


def test_fractional_times_are_sent_to_row_order():
    seconds = np.arange(40) / 8
    with pytest.raises(UserError, match="data.time=null"):
        timeline(seconds)
    assert timeline(seconds, None).count_values() == 40


@pytest.mark.slow
def test_limits():
    with pytest.raises(UserError, match="limit is 2,000,000 steps"):
        timeline(pd.date_range("2021", periods=2_000_001, freq="min"))


def test_many_series_share_a_calendar_whose_step_is_that_within_a_series():
    starts = ["2021-01-04", "2021-03-02", "2021-02-03"]  # a Monday, a Tuesday and a Wednesday
    times = np.concatenate([pd.date_range(start, periods=30, freq="7D") for start in starts])
    series = np.repeat([0, 1, 2], 30)
    sheet = Sheet.from_frame(pd.DataFrame({"t": times}))
    stamps = read_timestamps([sheet], "t")
    calendar = Calendar.fit(stamps, series=series)
    assert calendar.frequency.step == "week"
    assert list(calendar.steps(stamps)) == [*range(30), *range(8, 38), *range(4, 34)]
    assert list(read_timestamps([sheet], None, series=series).codes) == [*range(30)] * 3
