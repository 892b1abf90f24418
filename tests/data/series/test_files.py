"""The shapes of a file of series: IDs with blanks or several spellings, and times as columns."""

import re

import numpy as np
import pandas as pd
import pytest

import kindling
from kindling.core.errors import UserError
from kindling.data.series import Series

DAYS = pd.date_range("2021-03-15", periods=40)
VALUES = np.random.default_rng(0).integers(20, 90, (3, len(DAYS))).astype(float)
QUICK = ["data=series", "data.path=s.csv", "updates=1", "baselines=false", "refit=false", "members=1"]

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_long(ids=("North Road", "Harbour", "Old Town")):
    return pd.DataFrame({"shop": np.repeat(ids, len(DAYS)), "t": np.tile(DAYS, 3), "y": VALUES.ravel()})


def make_wide(headers=DAYS.strftime("%Y-%m-%d")):  # noqa: B008
    return pd.DataFrame(VALUES, pd.Index(list("abc"), name="item"), headers).reset_index()


def read_long(frame, **options):
    return Series(path=frame, **{"time": "t", "target": "y", "id": "shop", "merge_case": None} | options)


def get_histories(source):
    return np.array([source.line.history(series, source.line.end[series]) for series in range(len(source.line.ids))])


@pytest.mark.parametrize("options", [{}, {"repeats": "sum"}, {"time": None}])
def test_a_stray_spelling_joins_its_series(options):
    frame = make_long()
    frame.loc[[0, 17], "shop"] = ["north  road", "NORTH ROAD."]
    source = read_long(frame, **options)
    assert source.line.ids["shop"].tolist() == ["North Road", "Harbour", "Old Town"]
    assert np.array_equal(get_histories(source), VALUES)
    assert len(read_long(frame, merge_case=False, **options).line.ids) == 5


@pytest.mark.parametrize("options", [{}, {"repeats": "sum"}])
def test_ids_that_differ_in_case_and_run_side_by_side_stay_apart(options):
    source = read_long(make_long(["aB", "Ab", "c"]), **options)
    assert np.array_equal(get_histories(source), VALUES) and "data.merge_case=true" in " ".join(source.notes)
    assert len(read_long(make_long(["aB", "Ab", "c"]), merge_case=True, repeats="sum").line.ids) == 2


def test_part_of_an_id_may_be_blank_but_not_all(train):
    frame = make_long(["North", None, None]).assign(country=np.repeat(["A", "A", "B"], len(DAYS)))
    frame.to_csv("s.csv", index=False)
    run = train(*QUICK, "data.time=t", "data.target=y", "data.id=[shop,country]")
    predicted = kindling.load(run.folder).predict(frame)
    assert predicted[["shop", "country"]].fillna("").to_numpy().tolist() == [["North", "A"], ["", "A"], ["", "B"]]
    frame.loc[50, "country"] = None
    with pytest.raises(UserError, match="row 50 .* no id"):
        read_long(frame, id=["shop", "country"])


@pytest.mark.parametrize(
    ("headers", "step"),
    [
        (DAYS.strftime("%Y-%m-%d"), "day"),
        (DAYS.strftime("%m/%d/%y"), "day"),
        (pd.period_range("2010Q1", periods=40, freq="Q").astype(str), "quarter"),
        (pd.date_range("2019", periods=40, freq="MS").strftime("%b %Y"), "month"),
        (range(1980, 2020), "year"),
        ([f"{year} [YR{year}]" for year in range(1980, 2020)], "year"),
        ([f"W{week}" for week in range(40)], "step"),
        ([f"d_{day}" for day in range(1, 41)], "step"),
    ],
)
def test_times_as_columns_give_the_series_of_the_long_file(headers, step):
    frame = make_wide(headers).assign(Total=VALUES.sum(axis=1), address2="x")
    frame.to_csv("s.csv", index=False)
    for path in ("s.csv", frame, frame.iloc[:, ::-1]):
        source = Series(path=path, time="columns", id="item")
        assert source.line.frequency.step == step and np.array_equal(get_histories(source), VALUES)


def test_a_wide_file_trains_with_the_suggested_key_and_predicts(train, refusal):
    make_wide().to_csv("s.csv", index=False)
    for options in ([], ["data.time=date"], ["data.time=date", "data.target=sold"]):
        assert "data.time=columns" in refusal("train", *QUICK, *options)
    model = kindling.load(train(*QUICK, "data.time=columns").folder)
    predicted = model.predict(make_wide().assign(**{"2021-04-24": 50}))
    assert predicted[["item", "time"]].to_numpy().tolist() == [[item, "2021-04-25"] for item in "abc"]


def test_a_long_file_is_not_called_wide(refusal):
    make_long().assign(x1=1, x2=2).to_csv("s.csv", index=False)
    assert "data.time=columns" not in refusal("train", *QUICK, "data.time=date", "data.target=y")
    with pytest.raises(UserError, match="no column .* is named by a time"):
        Series(path=make_long(), time="columns")


def test_the_id_of_a_wide_file_is_its_leading_columns_or_the_row_number():
    frame = make_wide()
    frame.insert(0, "shop", ["x", "x", "y"])
    frame.insert(1, "note", None)
    frame.insert(3, "unit", "kg")
    assert list(Series(path=frame, time="columns").line.ids) == ["shop", "item"]
    assert Series(path=frame.iloc[:, 4:], time="columns").line.ids["row"].tolist() == ["1", "2", "3"]


def test_two_sets_of_time_columns_need_the_target():
    frame = make_wide([f"sold {week}" for week in range(40)])
    frame = frame.join(pd.DataFrame(VALUES + 1).add_prefix("price_"))
    with pytest.raises(UserError, match="several sets") as error:
        Series(path=frame, time="columns")
    sold, price = re.findall(r"data\.target=(\w+)", str(error.value))
    assert np.array_equal(get_histories(Series(path=frame, time="columns", target=sold)), VALUES)
    assert np.array_equal(get_histories(Series(path=frame, time="columns", target=price)), VALUES + 1)


def test_a_wrong_cell_of_a_wide_file_is_named_by_its_own_column():
    frame = make_wide().astype(object)
    frame.loc[1, "2021-03-20"] = "closed"
    frame.to_csv("s.csv", index=False)
    with pytest.raises(UserError, match="line 3, column '2021-03-20': 'closed'"):
        Series(path="s.csv", time="columns")
    frame.loc[2, "2021-03-21"] = None
    frame.to_csv("s.csv", index=False)
    histories = get_histories(Series(path="s.csv", time="columns", missing=["closed"], absent="zero"))
    assert histories[2, 6] == 0 and np.isnan(histories[1, 5])


def test_a_list_of_targets_can_be_typed(train):
    make_long(["north", "south", "west"]).pivot(index="t", columns="shop", values="y").to_csv("s.csv")
    run = train(*QUICK, "data.time=t", "data.target=[north,south]")
    assert pd.read_csv(run.folder / "forecast.csv")["series"].tolist() == ["north", "south"]


@pytest.mark.parametrize(
    ("start", "years", "layout"), [(1950, 70, "%b-%y"), (1975, 40, "%b-%y"), (1969, 100, "%Y-%m-%d")]
)
def test_two_digit_years_follow_one_another(start, years, layout):
    months = pd.date_range(str(start), periods=12 * years, freq="MS")
    frame = pd.DataFrame({"t": months.strftime(layout), "y": np.arange(len(months)) % 50.0})
    assert Series(path=frame, time="t", target="y").line.clock[:-1].tolist() == months.tolist()
