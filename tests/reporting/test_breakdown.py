"""The report of several targets, of several labels, and of images with either."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.support.reports import find_figure, find_table_rows, find_texts, read_page, write_labels, write_targets

SMALL = ("members=1", "model.width=16")


def test_each_target_has_its_scores_and_its_scatter_plot(train):
    run = train(*write_targets(["Price ($)", "days"]), *SMALL, "logger=csv")
    for name, r2, mae, *_ in find_table_rows(find_figure(run, "Each target")):
        actual, predicted = (run.predictions[f"{kind}_{name}"] for kind in ("actual", "predicted"))
        assert float(r2) == pytest.approx(metrics.r2_score(actual, predicted), abs=1e-3)
        assert float(mae.replace(",", "")) == pytest.approx(metrics.mean_absolute_error(actual, predicted), rel=0.01)
    assert {"Predicted against actual: Price ($)", "Predicted against actual: days"} < set(
        find_texts(read_page(run), "h3")
    )
    assert "as a mean over 2 targets" in run.printed
    assert "test/mae/Price ___" in pd.read_csv(run.folder / "csv" / "version_0" / "metrics.csv")


def test_each_label_has_its_precision_and_recall(train):
    run = train(*write_labels(["red", "round", "ripe"]), *SMALL, "baselines=false", "updates=100")
    actual, predicted = (run.predictions[name].fillna("").str.get_dummies("|") for name in ("actual", "predicted"))
    rows = find_table_rows(find_figure(run, "Each label"))
    for name, count, precision, recall, _ in rows:
        assert int(count) == actual[name].sum()
        assert precision == f"{metrics.precision_score(actual[name], predicted[name]):.0%}"
        assert recall == f"{metrics.recall_score(actual[name], predicted[name]):.0%}"
    assert len(rows) == 3 and np.all(np.diff([float(row[-1]) for row in rows]) >= 0)
