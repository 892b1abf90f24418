"""Read the parts of report.html, and write data for the reports of several targets and labels."""

import html
import re

import numpy as np
import pandas as pd


def read_page(run):
    return (run.folder / "report.html").read_text()


def find_texts(markup, tag):
    return [html.unescape(text) for text in re.findall(rf"<{tag}\b[^>]*>([^<]*)</{tag}>", markup)]


def find_figure(run, name):
    """The markup of the figure whose name starts like this."""
    (markup,) = [part for part in read_page(run).split("<figure")[1:] if find_texts(part, "h3")[0].startswith(name)]
    return markup.partition("</figure>")[0]


def find_table_rows(markup):
    return [cells for row in markup.split("<tr>") if (cells := find_texts(row, "td"))]


def write_targets(names):
    """Numeric targets whose scales differ by factors of 1,000."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(300, 2)), columns=["a", "b"])
    for index, name in enumerate(names):
        frame[name] = 1000 ** (index % 3) * (frame["a"] + index * frame["b"] + random.normal(size=300))
    frame.to_csv("targets.csv", index=False)
    return "data=table", "data.path=targets.csv", f"data.target=[{','.join(names)}]"


def write_labels(names):
    """Each label applies where its own input is high, with noise."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, len(names)))).add_prefix("x")
    has_label = frame.to_numpy() + 0.5 * random.normal(size=frame.shape) > 0.3
    frame.assign(tags=["|".join(np.compress(row, names)) for row in has_label]).to_csv("labels.csv", index=False)
    return "data=table", "data.path=labels.csv", "data.target=tags", "data.label_separator=|"
