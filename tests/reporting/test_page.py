"""What report.html says."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from kindling.data.series import figures
from kindling.data.series.step_words import format_step_count
from kindling.reporting.canvas import truncate_text
from kindling.targets.metrics import format_score
from tests.support.datasets import write_photos, write_shops, write_table
from tests.support.reports import find_figure, find_table_rows, find_texts, read_page

SMALL = ("members=1", "model.width=16")


def find_verdict(run):
    return html.unescape(re.search(r'class="verdict[^>]*>(.*)</p>', read_page(run))[1])


def find_settings(run):
    return dict(find_table_rows(read_page(run).partition("Settings and versions")[2]))


@pytest.mark.slow
def test_a_forecast_opens_with_the_future_and_is_judged_in_the_datas_words(train):
    run = train(*SMALL, "data.horizon=7", "updates=150")
    markup, future = read_page(run), pd.read_csv(run.folder / "forecast.csv", parse_dates=["time"])
    assert find_texts(markup, "h3")[:5] == [
        "The next 7 days",
        "The data",
        "Check on the past: 1 day ahead",
        "Check on the past: 7 days ahead",
        "Error by days ahead",
    ]
    assert markup.index("The next 7 days") < markup.index('class="verdict')
    assert find_table_rows(find_figure(run, "The next")) == [
        [f"{line.time:%a %Y-%m-%d}", *(f"{value:,.0f}" for value in (line.predicted, line.lower, line.upper))]
        for line in future.itertuples()
    ]

    mae, best = run.metrics["test"]["mae"], min(each["mae"] for each in run.metrics["baselines"].values())
    assert f"off by {mae:,.0f} riders a day, about {mae / run.predictions['actual'].mean():.0%};" in find_verdict(run)
    assert f"is off by {best:,.0f}." in find_verdict(
        run
    ) and f"by {format_score('mae', abs(mae - best))} (95%" in find_verdict(run)
    assert find_verdict(run) in run.printed and find_texts(markup, "b").count("MAE") == 1

    spans = re.findall(r"riders, (\d+) to (\d+) days back", find_figure(run, "Which inputs"))
    assert len(spans) == 8 and {int(last) - int(first) for first, last in spans} == {6}
    assert "data.horizon=7" in find_texts(markup, "pre")[0]
    assert not re.search(r"<script|<link|src=|href=\"(?!#|data:|\w+\.\w+\")|url\((?!#)", markup)
    note = f"updates=150 became {run.metrics['updates']}, as it is rounded up to"
    assert note in markup and note in run.printed


def test_the_check_on_the_past_holds_only_scored_values(train, monkeypatch):
    drawn, chart = [], figures._plot_forecast
    monkeypatch.setattr(
        figures, "_plot_forecast", lambda *given, **more: drawn.append(given[1]) or chart(*given, **more)
    )
    days = pd.date_range("2024-01-01", periods=200)
    pd.DataFrame({"date": days, "y": np.arange(200) % 7}).drop(190).to_csv("days.csv", index=False)
    run = train("data=series", "data.path=days.csv", "data.time=date", "data.target=y", "data.horizon=7", *SMALL)
    for step, values in zip((1, 7), drawn[1:], strict=True):
        scored = run.predictions[run.predictions["step"] == step]
        values = values.dropna(subset="predicted")
        assert list(values["time"].dt.strftime("%Y-%m-%d")) == list(scored["time"])
        assert np.allclose(values["predicted"], scored["predicted"], atol=1e-4)


@pytest.mark.slow
def test_many_series_show_the_best_a_typical_and_the_worst(train):
    run = train(*write_shops(), *SMALL, "updates=100")
    assert "Check on the past: the best series" in find_texts(read_page(run), "h3")
    assert "shop 8:" in find_figure(run, "Check on the past: the worst series")
    assert "Check on the past: a typical series" in find_texts(read_page(run), "h3")
    future = pd.read_csv(run.folder / "forecast.csv").query("shop == 'shop 8'")
    listed = [float(row[1]) for row in find_table_rows(find_figure(run, "The next 7 days: shop 8"))]
    assert listed == pytest.approx(list(future["predicted"]), abs=0.06)
    assert format_score("mase", run.metrics["test"]["mase"]) in find_verdict(run)


def test_classes_are_judged_in_words_and_one_by_one(train):
    run = train("data=credit", *SMALL, "updates=100", "baselines=false")
    right = run.predictions["predicted"] == run.predictions["actual"]
    bad = right[run.predictions["actual"] == "bad"]
    assert find_verdict(run) == f"The network is right {right.mean():.1%} of the time."
    assert any(line.startswith(f"bad: caught {bad.sum()} of {len(bad)}") for line in find_texts(read_page(run), "li"))
    assert "kept" in find_texts(find_figure(run, "Validation loss"), "text")
    assert "label_smoothing" in find_settings(run) and not {"loader.shuffle", "body_rate", "transfer"} & set(
        find_settings(run)
    )


def test_the_inputs_that_matter_are_found_among_many(train):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(1000, 80))).add_prefix("x").assign(shop=random.choice(["a", "b"], 1000))
    frame["y"] = 3 * frame["x57"] + 2 * (frame["shop"] == "a")
    run = train(*write_table(frame), "model=linear", "updates=300", "baselines=false")
    matter = find_figure(run, "Which inputs")
    assert [row[0] for row in find_table_rows(matter)[:2]] == ["x57", "shop"] and "Of 81 inputs" in matter
    assert not {"model.width", "model.activation", "label_smoothing"} & set(find_settings(run))


@pytest.mark.slow
def test_wrong_images_carry_their_names_and_their_share(train):
    write_photos("photos", count=20)
    first, second, *_ = sorted(Path("photos").iterdir())
    for file in sorted(first.iterdir())[:8]:
        file.rename(second / f"misfiled-{file.name}")
    run = train("data=images", "data.path=photos", "model=linear", "evaluation.test=0.5", "baselines=false")
    wrong = run.predictions.query("actual != predicted")["path"].str.replace(r".*photos.", "", regex=True)
    mistakes = find_figure(run, "Worst mistakes")
    assert 0 < len(wrong) <= 16 and set(wrong) <= set(find_texts(mistakes, "div"))
    assert f"all the mistakes: {len(wrong)}." in mistakes
    assert mistakes.count("<div>label: ") == mistakes.count("<div>predicted: ") == len(wrong)


@pytest.mark.slow
def test_the_worst_images_for_a_number_have_the_largest_errors(train):
    write_photos("photos")
    files = sorted(Path("photos").glob("*/*"))
    weights = np.random.default_rng(0).uniform(10, 90, len(files))
    pd.DataFrame({"file": files, "weight": weights}).to_csv("weights.csv", index=False)
    columns = "data.path=weights.csv", "data.image=file", "data.target=weight"
    run = train("data=images", *columns, "model=linear", "baselines=false", "updates=2")
    worst = run.predictions.loc[(run.predictions["actual"] - run.predictions["predicted"]).abs().idxmax()]
    actual, predicted, name = re.findall(r"<div>(\S[^<]*)</div>", find_figure(run, "Worst mistakes"))[:3]
    assert actual == f"actual: {worst.actual:.2f}" and predicted.startswith("predicted: ") and worst.path.endswith(name)


def test_a_confusion_matrix_of_many_classes_shows_the_confused_ones(train):
    codes = np.repeat(np.arange(40), 15)
    frame = pd.DataFrame({"x": [f"level {code}" for code in np.where(codes == 30, 12, codes)]})
    frame = frame.assign(noise=np.random.default_rng(0).normal(size=600), y=[f"class {code}" for code in codes])
    run = train(*write_table(frame), "model=linear", "updates=100", "baselines=false")
    labels = set(find_texts(find_figure(run, "Confusion"), "text"))
    assert {"class 30", "class 12", "(all others)"} <= labels and len(labels) < 20


@pytest.mark.slow
def test_an_experiment_gets_a_page_with_each_runs_training_and_test_error(train, tmp_path):
    (tmp_path / "mine" / "experiment").mkdir(parents=True)
    (tmp_path / "mine" / "experiment" / "pair.yaml").write_text(
        "# @package _global_\nruns: {flat: [model=linear], bent: [model=sigmoid]}"
    )
    x = np.linspace(0, 6, 200)
    run = train(
        "--config-dir=mine", "experiment=pair", *write_table(pd.DataFrame({"x": x, "y": np.sin(x)})), "baselines=false"
    )
    assert str(run.folder / "report.html") in run.printed and find_verdict(run).endswith("from bent.")
    assert {"flat", "bent", "training", "test"} <= set(find_texts(find_figure(run, "Training and test RMSE"), "text"))
    for name, row in zip(find_texts(read_page(run), "a"), find_table_rows(read_page(run)), strict=True):
        metrics = pd.read_json(run.folder / name / "metrics.json", typ="series")
        assert row[:2] == [
            format_score("rmse", metrics["train"]["rmse"]),
            format_score("rmse", metrics["test"]["rmse"]),
        ]


@pytest.mark.slow
def test_a_sweep_names_its_runs_and_gets_a_page_that_replaces_no_other_file(command):
    x = np.linspace(0, 6, 100)
    data = write_table(pd.DataFrame({"x": x, "z": x % 1, "y": np.sin(x)}), "updates=5", "baselines=false")
    command("train", "--multirun", "model=linear,sigmoid", *data)
    (sweep,) = Path("logs").iterdir()
    links = re.findall(r'href="([^"#]+)"', (sweep / "report.html").read_text())
    assert sorted(links) == ["linear_0/report.html", "sigmoid_1/report.html"]
    assert all((sweep / link).exists() for link in links)

    Path("mine").mkdir()
    Path("mine/report.html").write_text("my own")
    assert "would replace" in command("train", "--multirun", "model=linear", *data, "run_dir=mine")
    assert Path("mine/report.html").read_text() == "my own"


def test_printed_commands_keep_a_directory_with_spaces_in_one_argument(command, no_report):
    printed = command("train", "data=credit", *SMALL, "updates=1", "baselines=false", "run_dir=my runs/it's 1")
    watch, predict = (shlex.split(line.partition(":")[2]) for line in printed.splitlines()[-2:])
    assert watch == ["tensorboard", "--logdir", "my runs/it's 1"]
    assert "checkpoint=my runs/it's 1/model.ckpt" in predict


def test_steps_are_called_what_they_are():
    texts = [
        format_step_count(*each) for each in [(1, "day"), (7, "business day"), (1, "20 minutes"), (3, "20 minutes")]
    ]
    assert texts == ["1 day", "7 business days", "20 minutes", "3 steps of 20 minutes"]


def test_shortened_names_stay_distinct():
    assert len({truncate_text(f"一个很长很长的类别名称\n{number}", 16) for number in range(100)}) == 100
