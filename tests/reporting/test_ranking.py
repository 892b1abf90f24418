"""series_metrics.csv, and the list of all series in the report."""

import re

import numpy as np
import pandas as pd
import pytest

from kindling.data.series import ranking
from tests.support.datasets import write_shops
from tests.support.reports import find_figure, find_texts, read_page

SMALL = ("members=1", "model.width=16", "refit=false", "baselines=false")


def test_each_series_has_its_scores_and_the_worst_comes_first(train):
    arguments = write_shops()
    frame = pd.read_csv("shops.csv")
    frame.loc[(frame["shop"] == "shop 5") & (frame["date"] < "2024-02-01"), "sold"] += 5000  # an old level shift
    frame = frame[(frame["shop"] != "shop 0") | (frame["date"] < "2024-03-15")]  # It ends before the test period.
    frame.loc[frame["shop"] == "shop 3", "sold"] = 100 + 20 * (np.arange(150) % 7 == 5) + np.arange(150) / 10
    frame.to_csv("shops.csv", index=False)
    run = train(*arguments, *SMALL)

    table = pd.read_csv(run.folder / "series_metrics.csv", index_col="shop")
    errors = (run.predictions["predicted"] - run.predictions["actual"]).groupby(run.predictions["shop"])
    expected = errors.agg(mae=lambda error: error.abs().mean(), bias="mean", test_values="size")
    pd.testing.assert_frame_equal(table.loc[expected.index, expected.columns], expected, atol=1e-3)
    scored = table.dropna()
    assert np.average(scored["mase"], weights=scored["test_values"]) == pytest.approx(run.metrics["test"]["mase"])
    assert scored["mase"].is_monotonic_decreasing and list(table.index[[0, -1]]) == ["shop 8", "shop 0"]

    assert scored["mase"].idxmin() == "shop 5"
    assert "shop 5:" not in find_figure(run, "Check on the past: the best series")
    markup = find_figure(run, "Every series")
    assert find_texts(markup, "span")[3::3] == list(table.index)
    assert f"{(table['mase'] > 1).sum()} of 11 scored series have a MASE above 1" in markup
    links = re.findall(r'<a href="([^"]+)"', read_page(run))
    assert {"forecast.csv", "series_metrics.csv"} < set(links) and all((run.folder / link).is_file() for link in links)


def test_the_page_is_bounded_and_says_what_it_leaves_out(train, monkeypatch):
    monkeypatch.setattr(ranking, "MAX_SERIES", 4)
    monkeypatch.setattr(ranking, "MAX_LISTED_STEPS", 12)
    run = train(*write_shops(), *SMALL)
    markup, table = find_figure(run, "4 of 12 series"), pd.read_csv(run.folder / "series_metrics.csv")
    assert find_texts(markup, "span")[3::3] == list(table["shop"][:4]) and len(table) == 12
    assert [len(text.splitlines()) for text in find_texts(markup, "pre")] == [3] * 4
    assert "series_metrics.csv has all 12" in markup and "The first 3 steps are listed" in markup
