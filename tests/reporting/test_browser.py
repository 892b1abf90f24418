"""Every kind of report in a real browser, at the widths of a desktop and a phone."""

import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support.datasets import write_photos, write_shops, write_table
from tests.support.reports import write_labels, write_targets

SMALL = ("members=1", "model.width=16")
BROWSER = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome", "chrome"])), None)
pytestmark = [pytest.mark.slow, pytest.mark.skipif(BROWSER is None, reason="needs Chromium or Chrome on PATH")]

# For each visible piece of text, it returns its layout faults.
FIND_FAULTS = """() => {
  const faults = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (const details of document.querySelectorAll("details")) details.open = true;
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, text = node.data.trim(), range = new Range();
    range.selectNode(node);
    const box = range.getBoundingClientRect(), svg = parent.closest("svg");
    if (!text || !box.width) continue;
    const scale = svg ? Math.hypot(parent.getScreenCTM().a, parent.getScreenCTM().b) : 1;
    if (scale * parseFloat(getComputedStyle(parent).fontSize) < 9) faults.push(`too small: ${text}`);
    const frame = (svg || document.documentElement).getBoundingClientRect();
    if (box.left < frame.left - 2 || box.right > frame.right + 2 || (svg && box.bottom > frame.bottom + 2))
      faults.push(`cut off: ${text}`);
    if (parent.closest("td") && /^[-+]?[\\d,.%]+$/.test(text) && range.getClientRects().length > 1)
      faults.push(`a broken number: ${text}`);
  }
  return faults;
}"""
LONG = "Среднесуточное количество посетителей торгового центра"
LONG_NAME = "Department_of_customer_complaints_about_late_deliveries, topic"
HOSTILE = ["<script>document.title='run'</script>", "<img src=x onerror=document.title='run'>", "{{ 7 * 7 }}"]
LABELS = ["</svg><i>", r"$\frac$ & $", "观看人数" * 12, "🦉", "عدد المشاهدين في اليوم الواحد"]


def create_numbers(columns):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(400, len(columns))), columns=columns)


def write_regression():
    x = create_numbers(["x"])["x"]
    return write_table(pd.DataFrame({"x": x, "y": 4e9 + 1e9 * x + 1e9 * np.sin(9 * x)}), "model=linear")


def write_classes():
    frame = create_numbers(["a", "b"])
    return write_table(frame.assign(y=pd.qcut(frame["a"], 20, labels=[f"{LONG_NAME} {n}" for n in range(20)])), *SMALL)


def write_names():
    create_numbers([*HOSTILE, LONG, "每日平均访问人数" * 8]).assign(**{"</title><i>类别": LABELS * 80}).to_csv(
        "n.csv", index=False
    )
    return "data=table", "data.path=n.csv", "data.target=</title><i>类别", "model=linear"


def write_long_series():
    hours = pd.date_range("2024-01-01", periods=500, freq="h")
    pd.DataFrame({"time": hours, LONG: 1e7 + 1e6 * np.sin(hours.hour / 4)}).to_csv("hours.csv", index=False)
    return (
        "data=series",
        "data.path=hours.csv",
        "data.time=time",
        f"data.target={LONG}",
        "data.horizon=24",
        "model=linear",
    )


def write_unlabelled_photos():
    write_photos("photos", count=10)
    return "data=images", "data.path=photos", "model=convnet", "task=self_supervised", "updates=2"


KINDS = {  # how to make each, and a figure that it must have
    "forecast": (write_long_series, "The next 24 hours"),
    "many series": (lambda: (*write_shops(), *SMALL), "Check on the past: the worst series"),
    "k-fold": (lambda: ("data=credit", "evaluation=kfold", "evaluation.folds=3", *SMALL), "Validation loss"),
    "regression": (write_regression, "The path of gradient descent"),
    "pretraining": (write_unlabelled_photos, "Probe of the features"),
    "20 classes": (write_classes, "Confusion matrix"),
    "labels": (lambda: (*write_labels([f"{LONG_NAME} {n}" for n in range(12)]), *SMALL), "Each label, the worst first"),
    "targets": (lambda: (*write_targets([LONG, "days", "a_" * 30, "weight"]), *SMALL), "Each target"),
    "names": (write_names, "The equation"),
    "sweep": (lambda: ("--multirun", *write_regression(), "optimizer.lr=0.001,0.1"), "Training and test RMSE"),
    "module": (lambda: ("--config-dir=.", "model=classifier", "data=sequences", "trainer.max_epochs=3"), "val/loss"),
}


@pytest.fixture(scope="module")
def browser():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.mark.parametrize("kind", KINDS)
def test_all_text_can_be_read_on_a_desktop_and_on_a_phone(kind, browser, train, project, recwarn):
    arguments, expected = KINDS[kind]
    run = train(*arguments())
    assert not [warning for warning in recwarn if "Glyph" in str(warning.message)]
    with browser.new_page() as page:
        page.goto((run.folder / "report.html").as_uri())
        assert expected in page.locator("h3").all_inner_texts()
        for width in (1280, 390):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(FIND_FAULTS) == []
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        if kind == "names":
            assert page.title() == page.inner_text("h1") == "Predicting </title><i>类别"
            assert set(HOSTILE) <= set(page.locator("td").all_text_contents())
            assert set(LABELS[:2]) <= set(page.locator("svg text").all_text_contents())
            assert not page.locator("script, img, i").count()


def test_a_planner_finds_one_series_and_reads_its_forecast(browser, train):
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=40)
    frame = pd.DataFrame({"shop": np.repeat([f"shop-{n:03}" for n in range(150)], 40), "date": np.tile(days, 150)})
    frame.assign(sold=random.poisson(np.repeat(random.uniform(200, 900, 150), 40))).to_csv("shops.csv", index=False)
    columns = "data.id=shop", "data.time=date", "data.target=sold", "data.horizon=3"
    run = train("data=series", "data.path=shops.csv", *columns, *SMALL, "baselines=false", "refit=false")
    name = pd.read_csv(run.folder / "series_metrics.csv")["shop"][100]
    for width in (1280, 390):
        with browser.new_page(viewport={"width": width, "height": 800}) as page:
            page.goto((run.folder / "report.html").as_uri())
            assert page.evaluate("name => window.find(name)", name)  # the browser's own search
            entry = page.locator("details", has_text=name)
            assert not entry.locator("pre").is_visible()
            entry.locator("summary").click()
            assert entry.locator("svg").is_visible()
            assert entry.locator("pre").inner_text().splitlines() == [
                f"{row.time}: {row.predicted:.1f} ({row.lower:,.1f} to {row.upper:,.1f})"
                for row in pd.read_csv(run.folder / "forecast.csv").query("shop == @name").itertuples()
            ]
