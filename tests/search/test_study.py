"""A search resumes although a full disk has cut its journal in mid-line."""

import shutil
from pathlib import Path

import pytest
from optuna.distributions import FloatDistribution
from optuna.storages.journal import JournalFileBackend

from kindling.search.study import Study
from tests.support.runs import ROOT

pytestmark = pytest.mark.usefixtures("no_report")


def run_study(directory, trial_count):
    study = Study(directory, {"x": FloatDistribution(0, 1)}, {"x": 0.5}, seed=0)
    while len(study.list_ended()) < trial_count:
        with study.start_trial(trials=trial_count, minutes=None) as trial:
            study.optuna.tell(trial, trial.params["x"])
    return [trial.value for trial in study.list_ended()]


@pytest.mark.parametrize(
    "suffix", [b"", b"\0\0\0", b'{"op_code":0,"worker_id":"later"}\n'], ids=["cut", "zeros", "appended"]
)
def test_a_study_resumes_after_a_cut_in_any_line(tmp_path, suffix):
    run_study(tmp_path, 2)
    lines = (tmp_path / "study.log").read_bytes().splitlines(keepends=True)
    for index, line in enumerate(lines):
        (tmp_path / "study.log").write_bytes(b"".join(lines[:index]) + line[: len(line) // 2] + suffix)
        values = run_study(tmp_path, 3)
        assert len(values) == 3 and 0.5 in values
        assert run_study(tmp_path, 3) == values


def test_an_intact_journal_is_only_appended_to(tmp_path):
    run_study(tmp_path, 2)
    before = (tmp_path / "study.log").read_bytes()
    run_study(tmp_path, 3)
    assert (tmp_path / "study.log").read_bytes().startswith(before)


def test_the_command_resumes_and_leaves_a_journal_that_optuna_reads(command):
    shutil.copytree(ROOT / "tests" / "stored" / "format-2", ".", dirs_exist_ok=True)
    journal = Path("search/study.log")
    journal.write_bytes(journal.read_bytes()[:-20])
    assert "best of 3" in command("tune", "resume=search", "trials=3")
    assert len(list(JournalFileBackend(str(journal)).read_logs(0))) == journal.read_bytes().count(b"\n")
