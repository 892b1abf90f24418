"""The linear and sigmoid networks are what their names say, and the output shows what they learned."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression, QuantileRegressor

import kindling
from kindling.reporting import descent, units
from kindling.training.validation import ValidationScores
from tests.support.datasets import write_table
from tests.support.reports import find_figure, find_table_rows, find_texts, read_page
from tests.support.runs import have_same_weights, read_events

X = np.random.default_rng(0).uniform(0, 10, 400)
NOISE = np.random.default_rng(1).normal(size=400)
CURVES = {
    "waves": 5 * np.sin(X) + X + 0.3 * NOISE,
    "a step and corners": 5 * (X > 3) + 2 * np.abs(X - 6) - 4 * np.maximum(X - 8, 0) + 0.2 * NOISE,
}


def parse_equation(run):
    """The printed equation's intercept, and its weights by name."""
    (line,) = [line for line in run.printed.splitlines() if line.startswith("  ") and "·" in line]
    first, *terms = re.split(r" (?=[-+] [\d,.e-]+·)", line.partition(" = ")[2])
    weights = {name: float(re.sub("[ ,]", "", weight)) for weight, name in (term.split("·") for term in terms)}
    return float(first.replace(",", "")), weights


def test_a_line_is_printed_and_its_descent_is_logged(train):
    run = train(*write_table(pd.DataFrame({"x": X, "y": 20 + 3 * X + NOISE})), "model=linear", "updates=auto")
    b, weights = parse_equation(run)
    assert b == pytest.approx(20, abs=0.4) and weights == pytest.approx({"x": 3}, abs=0.07)
    assert "y = b + w·x, with nothing added" in run.printed
    assert {"The equation", "The fitted curve", "The path of gradient descent"} <= set(find_texts(read_page(run), "h3"))
    path = read_events(run.folder).Scalars("line/w")
    assert (path[0].step, path[0].value) == (0, 0) and path[-1].value == pytest.approx(3, abs=0.07)


@pytest.fixture
def drawn_lines(monkeypatch):
    """The lines of the last chart of units or of the descent, by label."""
    lines, render_picture = {}, units.render_picture

    def record_and_render(axes, *arguments):
        lines.update({line.get_label(): line.get_xydata() for line in axes.lines})
        return render_picture(axes, *arguments)

    for module in (units, descent):
        monkeypatch.setattr(module, "render_picture", record_and_render)
    return lines


@pytest.mark.parametrize(("loss", "solver"), [("mse", LinearRegression()), ("mae", QuantileRegressor(alpha=0))])
def test_the_path_ends_at_the_equation_beside_the_exact_solution(tmp_path, drawn_lines, loss, solver):
    frame = pd.DataFrame({"x": X, "y": 20 + 3 * X + NOISE})
    options = "model=linear", f"loss={loss}", "updates=200", "optimizer.lr=0.5", f"run_dir={tmp_path / 'run'}"
    result = kindling.train(*options, data=frame, target="y")
    at_1, at_2 = result.model.predict(pd.DataFrame({"x": [1.0, 2.0]}))["predicted"]
    w, b = at_2 - at_1, 2 * at_1 - at_2
    assert drawn_lines["updates"][-1] == pytest.approx([w, b], abs=1e-3)
    assert f"w = {w:#.4g}, b = {b:#.4g}" in find_figure(result, "The path")

    training = frame.iloc[result.members[0][0].train]
    solver.fit(training[["x"]], training["y"])
    assert drawn_lines["exact"][0] == pytest.approx([solver.coef_[0], solver.intercept_], abs=1e-3)
    assert "is the same model as" in read_page(result) and 'class="verdict "' in read_page(result)


@pytest.mark.parametrize("network", ["model=sigmoid model.width=40", "model=sigmoid model.width=3 members=2"])
def test_the_drawn_units_sum_to_the_drawn_total_which_is_the_fitted_curve(train, drawn_lines, network):
    frame = pd.DataFrame({"x": 100 + X, "y": CURVES["waves"] - 5})
    run = train(*write_table(frame), *network.split(), "baselines=false")
    x, total = drawn_lines.pop("sum").T
    assert sum(points[:, 1] for points in drawn_lines.values()) == pytest.approx(total)
    assert total == pytest.approx(kindling.load(run.folder).predict(pd.DataFrame({"x": x}))["predicted"], abs=1e-3)

    markup = find_figure(run, "The sigmoids")
    constant = float(re.search(r"y = (\S+) \+ the sum over \d+ units of c·σ\(b \+ w·x\)", markup)[1])
    _, c, b, w = np.array(find_table_rows(markup), dtype=float).T
    assert constant + expit(b + w * x[:, None]) @ c == pytest.approx(total, abs=0.01 * np.ptp(total))


def test_curves_start_before_training_and_the_early_points_change_no_weight(train, monkeypatch, no_report):
    options = "data=curve", "members=2", "model.width=8", "model.dropout=0.2", "baselines=false"
    options += "trainer.max_epochs=20", "trainer.check_val_every_n_epoch=10"
    run = train(*options)
    updates_per_epoch = run.metrics["updates"] / 20
    epochs = [event.step / updates_per_epoch for event in read_events(run.folder).Scalars("validation/mae")]
    assert epochs == [0, 1, 2, 4, 8, 10, 20]
    assert len(read_events(run.folder).Scalars("train/learning_rate")) == len(epochs) - 1
    monkeypatch.setattr(ValidationScores, "_log_unmonitored_scores", lambda *_: None)
    assert have_same_weights(run.weights, train(*options).weights)


def test_the_equation_gives_the_predictions_in_the_datas_units(train):
    random = np.random.default_rng(2)
    frame = pd.DataFrame({"year": 2000 + 2 * X, "area": random.uniform(1e5, 9e5, 400), "town": ["a", "b"] * 200})
    frame["y"] = 1e6 + 500 * (frame["year"] - 2000) - 0.02 * frame["area"] + 4000 * (frame["town"] == "b") + NOISE
    run = train(*write_table(frame), "model=linear", "members=2", "updates=200", "baselines=false")
    b, weights = parse_equation(run)
    by_hand = b + sum(weights[name] * frame[name] for name in ("year", "area"))
    by_hand += frame["town"].map(lambda town: weights.get(f"[town = {town}]", 0))
    assert np.allclose(
        by_hand, kindling.load(run.checkpoint).predict(frame)["predicted"], atol=0.005 * frame["y"].std()
    )
    assert find_table_rows(find_figure(run, "Weights"))[0][0] == "area"


def test_for_classes_the_equation_gives_the_log_odds(train):
    frame = pd.DataFrame({"x": X, "y": np.where(X + 2 * NOISE > 5, "high", "low")})
    run = train(*write_table(frame), "model=linear", "updates=200", "baselines=false")
    (b, weights), predicted = parse_equation(run), kindling.load(run.checkpoint).predict(frame)
    assert "log(p_low / p_high) = " in run.printed and "The fitted curves" in find_texts(read_page(run), "h3")
    assert np.allclose(b + weights["x"] * X, np.log(predicted["p_low"] / predicted["p_high"]), atol=0.01)


def test_a_series_has_its_weights_by_lag(train):
    values = np.random.default_rng(0).normal(size=2000)
    for step in range(3, 2000):
        values[step] += 0.7 * values[step - 3]
    pd.DataFrame({"y": 100 + values}).to_csv("series.csv", index=False)
    series = "data=series", "data.path=series.csv", "data.time=null", "data.target=y", "data.lags=5"
    run = train(*series, "model=linear", "updates=300", "baselines=false")
    b, weights = parse_equation(run)
    assert weights == pytest.approx({f"y[t-{lag}]": 0.7 * (lag == 3) for lag in range(1, 6)}, abs=0.08)
    by_hand = b + sum(weights[f"y[t-{lag}]"] * (100 + values[-lag]) for lag in range(1, 6))
    assert by_hand == pytest.approx(pd.read_csv(run.folder / "forecast.csv")["predicted"][0], abs=0.05)
    assert "Weights by lag" in find_texts(read_page(run), "h3")


@pytest.mark.slow
@pytest.mark.parametrize("curve", CURVES)
def test_sixteen_plain_sigmoids_add_up_to_a_curve(train, curve):
    frame = pd.DataFrame({"x": X, "y": CURVES[curve]})
    run = train(*write_table(frame), "model=sigmoid", "model.width=16", "updates=auto", "baselines=false")
    assert run.metrics["test"]["r2"] > 0.95 and "16 sigmoids, with nothing added" in run.printed
    assert "The sigmoids that it is made of" in find_texts(read_page(run), "h3")

    # Far outside the data too, it is b + cᵀσ(b + Wx) on an x that is only shifted and scaled.
    (weights,) = run.weights
    model, x = kindling.load(run.checkpoint), np.linspace(-30, 40, 141)
    weights = {name.removeprefix("network."): tensor.double().numpy() for name, tensor in weights.items()}
    scaled = (x[:, None] - model.encoder.get_named_inputs()[0].offset - weights["scaler.center"]) * weights[
        "scaler.gain"
    ]
    hidden = (1 + np.tanh((weights["body.0.bias"] + scaled @ weights["body.0.weight"].T) / 2)) / 2
    by_hand = weights["spread"][0] * (hidden @ weights["head.weight"][0])
    assert np.ptp(model.predict(pd.DataFrame({"x": x}))["predicted"] - by_hand) < 1e-3


def test_the_output_says_what_is_added_to_the_relus_and_how_to_leave_it_out(train):
    data = write_table(pd.DataFrame({"x": X, "y": CURVES["waves"]}), "model.depth=1", "baselines=false")
    printed = train(*data).printed
    assert "embedding" in printed and "the mean of 6" in printed
    plain = train(*data, *re.search("For the layers alone: (.*)", printed)[1].split())
    assert "ReLUs, with nothing added" in plain.printed
    assert "The ReLUs that it is made of" in find_texts(read_page(plain), "h3")
    assert [name for name in plain.weights[0] if name.endswith("weight")] == [
        "network.body.0.weight",
        "network.head.weight",
    ]


@pytest.mark.slow
def test_in_the_ladder_a_layer_of_sigmoids_beats_the_linear_model_on_the_same_lags(train, no_report):
    rungs = [
        train("experiment=ladder", "~runs", f"model={name}", "updates=3000", "baselines=false")
        for name in ("linear", "sigmoid")
    ]
    linear, sigmoid = (run.metrics["test"]["mae"] for run in rungs)
    assert sigmoid < 0.85 * linear
