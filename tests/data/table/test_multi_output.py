"""Tables with several numeric targets, or with several labels per row."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import linear_model, metrics

import kindling
from kindling import UserError
from kindling.core.overrides import quote_override
from kindling.data.table import Table

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture
def orders(random):
    """`price` is skewed and 10,000 times as large as `days`, which is blank in a third of the rows."""
    frame = pd.DataFrame(random.normal(size=(400, 3)), columns=["a", "b", "c"])
    frame["price"] = 1e5 * np.exp(frame.a + 0.1 * random.normal(size=400))
    frame["days"] = (20 + 3 * frame.b + 0.3 * random.normal(size=400)).mask(np.arange(400) % 3 == 0)
    return frame


@pytest.fixture
def films(random):
    frame = pd.DataFrame(random.normal(size=(400, 3)), columns=["a", "b", "c"])
    masks = {"drama": frame.a > 0, "sci fi": frame.b > 0.5, "war": frame.c > 1}
    return frame.assign(tags=["|".join(name for name, mask in masks.items() if mask[row]) for row in frame.index])


def save_table(frame, path):
    frame.to_csv(path, index=False)
    return "data=table", f"data.path={path}"


def test_numeric_targets_are_learned_on_their_own_scales(train, command, orders, tmp_path):
    data = save_table(orders, tmp_path / "orders.csv")
    run = train(*data, "data.target=[price,days]", "data.coverage=0.9", "updates=100")
    lines, scores = run.predictions, run.metrics["test"]
    assert "price is learned as its logarithm" in run.printed
    for name in ("price", "days"):
        known = lines.dropna(subset=f"actual_{name}")
        actual = orders[name][known.row].to_numpy()
        assert scores[f"r2/{name}"] == pytest.approx(metrics.r2_score(actual, known[f"predicted_{name}"]), abs=1e-4)
        assert scores[f"r2/{name}"] > 0.9 and len(run.metrics["intervals"][f"mae/{name}"]) == 2
        assert ((known[f"lower_{name}"] <= actual) & (actual <= known[f"upper_{name}"])).mean() > 0.75
    assert run.metrics["baselines"]["linear"]["r2/days"] > 0.97

    # The training rows are recognized without one of the targets too.
    orders.drop(columns="days").to_csv(tmp_path / "partial.csv", index=False)
    printed = command("evaluate", f"checkpoint={run.checkpoint}", f"input={tmp_path / 'partial.csv'}")
    assert f"Scoring {len(lines)} samples" in printed and "days" not in printed

    # With the names in another order, init_from keeps each output with its target.
    resumed = train(*data, "data.target=[days,price]", "data.coverage=0.9", f"init_from={run.checkpoint}", "updates=1")
    assert resumed.metrics["test"]["r2"] > 0.9


def test_the_linear_model_fits_each_target_by_least_squares(orders, tmp_path):
    orders = orders.rename(columns={"price": "price, net"})
    options = "model=linear", "baselines=false", "data.keep_outliers=true", f"run_dir={tmp_path / 'run'}"
    result = kindling.train(*options, data=orders, target=["price, net", "days"])
    predicted, known, inputs = result.model.predict(orders), orders.dropna(), ["a", "b", "c"]
    expected = linear_model.LinearRegression().fit(known[inputs], known.days).predict(orders[inputs])
    assert list(predicted) == ["row", "predicted_price, net", "predicted_days"]
    assert predicted.predicted_days.to_numpy() == pytest.approx(expected, abs=0.25)


def test_labels_are_predicted_above_their_thresholds(train, command, films, tmp_path):
    data = save_table(films, tmp_path / "films.csv")
    run = train(*data, "data.target=tags", "data.label_separator=|", "updates=100")
    lines = run.predictions.fillna("")
    assert lines.actual.tolist() == films.tags[lines.row].tolist() and "" in set(lines.actual)
    actual, predicted = (lines[name].str.get_dummies()[["drama", "sci fi", "war"]] for name in ("actual", "predicted"))
    assert run.metrics["test"]["micro_f1"] == pytest.approx(metrics.f1_score(actual, predicted, average="micro"))
    assert min(run.metrics["test"]["micro_f1"], run.metrics["baselines"]["boosting"]["micro_f1"]) > 0.9
    thresholds = kindling.load(run.checkpoint).target.describe()["thresholds"]
    assert np.array_equal(lines[["p_drama", "p_sci fi", "p_war"]] > thresholds, predicted)

    # The training rows are recognized whatever the order and the case of their labels.
    films["tags"] = films.tags.str.upper().str.split("|").str[::-1].str.join(" | ")
    films.to_csv(tmp_path / "new.csv", index=False)
    command("evaluate", f"checkpoint={run.checkpoint}", f"input={tmp_path}/new.csv", f"output={tmp_path}/scores.json")
    assert json.loads((tmp_path / "scores.json").read_text()) == pytest.approx(run.metrics["test"], abs=1e-5)


def test_a_blank_cell_has_no_labels_and_a_question_mark_is_unknown(films):
    films.loc[:4, "tags"] = [None, "?", "War; drama;", "war;war", "NA"]
    table = Table(path=films.assign(tags=films.tags.str.replace("|", ";")), target="tags", label_separator=";")
    assert not table.answers.known[4]
    assert np.array_equal(table.answers.values[:4], [[0, 0, 0], [np.nan] * 3, [1, 0, 1], [0, 0, 1]], equal_nan=True)


@pytest.mark.parametrize("name", ["price, net", "[price]", "[price,days]", "[a] price, net [EUR]"])
def test_a_name_with_a_comma_or_brackets_is_one_target(orders, name):
    assert Table(path=orders.rename(columns={"price": name}), target=name).target_names == [name]


def test_a_sweep_keeps_lists_and_separators_whole():
    assert quote_override("data.target=[a,b],c", sweep=True) == "data.target='[a,b]',c"
    assert quote_override("data.label_separator=,", sweep=True) == "data.label_separator=','"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "[a,tags]"}, "must all be numbers, but 'tags'"),
        ({"target": "[a,height]"}, "no column 'height'"),
        ({"target": "[a,b]", "label_separator": "|"}, "one data.target that lists labels"),
        ({"target": "tags", "label_separator": ";"}, "No cell of 'tags' holds"),
        ({"target": "[a,b]", "features": ["b", "c"]}, "names the target, 'b'"),
    ],
)
def test_unsuitable_targets_are_refused(films, options, message):
    with pytest.raises(UserError, match=message):
        Table(path=films, **options)
