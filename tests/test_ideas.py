"""Each command of the tour in docs/ideas.md runs, and its report has the pictures that the tour shows."""

import runpy

import pytest

from tests.support.reports import find_texts, read_page
from tests.support.runs import ROOT

TOUR = runpy.run_path(str(ROOT / "docs" / "draw_pictures.py"))["parse_tour"]()
SHORT = ["updates=2", "+trainer.limit_train_batches=2", "baselines=false"]


def create_case(arguments, pictures):
    downloads = [pytest.mark.hub] if "dinov2" in " ".join(arguments) else []
    return pytest.param(arguments, pictures, id=next(iter(pictures.values())), marks=downloads)


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "pictures"), [create_case(*idea) for idea in TOUR])
def test_the_command_draws_its_pictures(train, monkeypatch, arguments, pictures):
    monkeypatch.setattr("kindling.reporting.outputs.log_result", lambda *_: None)
    if "--multirun" in arguments or "experiment=ladder" in arguments:  # The page of all runs needs none of their own.
        monkeypatch.setattr("kindling.reporting.outputs.draw_figures", lambda *_: None)
        monkeypatch.setattr("kindling.reporting.outputs.write_report", lambda *_: None)
    if "data=fashion" in arguments:
        arguments = [*arguments, "evaluation.test=0.002", "data.labels=20", "data.batch_size=10"]
    run = train(*arguments, *SHORT)
    assert set(pictures) <= set(find_texts(read_page(run), "h3"))
