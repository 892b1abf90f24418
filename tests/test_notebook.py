"""kindling.train, from Python."""

import html
import subprocess
import sys

import pandas as pd
import pytest

import kindling
from tests.support.runs import ROOT, FinishedRun, have_same_weights

UNCHANGED = """
import gc, logging, os, random, signal, sys, warnings
import numpy as np, pandas as pd, torch, kindling

def state():
    return {
        "environment": dict(os.environ), "folder": os.getcwd(), "argv": list(sys.argv), "path": list(sys.path),
        "random": (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "warnings": list(warnings.filters), "gc": (gc.isenabled(), gc.get_freeze_count()),
        "signals": [signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM)],
        "torch": (torch.get_num_threads(), torch.are_deterministic_algorithms_enabled()),
        "denormals": float(torch.tensor(1e-39) * 1),
    }

before = state()
kindling.train("updates=5", "+trainer.deterministic=true", data=pd.read_csv(sys.argv[1]), target="Status")
after = state()
assert before == after, [key for key in before if before[key] != after[key]]
"""


@pytest.mark.parametrize(
    ("file", "columns"),
    [("credit_data.csv", {"target": "Status"}), ("chicago_clark_lake_daily.csv", {"target": "riders", "time": "date"})],
)
@pytest.mark.slow
def test_a_frame_trains_as_its_file_does(train, capsys, file, columns):
    frame = pd.read_csv(ROOT / "data" / file)[:500]
    frame.to_csv("t.csv", index=False)
    before, result = frame.copy(), kindling.train("model=relu", "updates=20", data=frame, **columns)
    assert capsys.readouterr().out == ""
    pd.testing.assert_frame_equal(frame, before)
    kind = "series" if "time" in columns else "table"
    run = train(
        f"data={kind}", "data.path=t.csv", *(f"data.{key}={name}" for key, name in columns.items()), "updates=20"
    )
    assert (
        have_same_weights(FinishedRun(result.folder, "").weights, run.weights)
        and result.metrics["test"] == run.metrics["test"]
    )
    pd.testing.assert_frame_equal(result.model.predict(frame), kindling.load(run.folder).predict(frame))
    assert (result.folder / "report.html").read_text() in html.unescape(result._repr_html_())


def test_a_mistake_is_an_ordinary_exception(command):
    with pytest.raises(kindling.UserError, match="Did you mean model.width"):
        kindling.train("model.widht=3")
    with pytest.raises(kindling.UserError, match="price"):
        kindling.train(data=pd.DataFrame({"a": range(20), "b": range(20)}), target="price")


@pytest.mark.slow
def test_the_process_is_left_as_it_was(tmp_path):
    command = [sys.executable, "-c", UNCHANGED, ROOT / "data" / "credit_data.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
