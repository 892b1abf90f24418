"""No command replaces a file that Kindling did not write, and no run is lost or misplaced."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.support.runs import ROOT, FinishedRun, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

TABLE = ["data=table", "data.target=Status", "members=1", "baselines=false"]


def credit(path, rows=300):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.read_csv(ROOT / "data" / "credit_data.csv")[:rows].to_csv(path, index=False)
    return Path(path).read_bytes()


@pytest.mark.parametrize(
    ("name", "file"),
    [("cluster", "profile.csv"), ("train", "predictions.csv"), ("tune", "predictions.csv"), ("train", "metrics.json")],
)
def test_a_run_does_not_replace_a_file_in_its_folder(refusal, name, file):
    credit("t.csv")
    before = credit(f"w/{file}")
    path = f"w/{file}" if file.endswith(".csv") else "t.csv"
    assert file in refusal(name, *TABLE[:2], f"data.path={path}", "run_dir=w")
    assert Path("w", file).read_bytes() == before and not list(Path("w").glob("*.yaml"))


def test_predict_replaces_only_its_own_unchanged_output(train, command, refusal):
    before = credit("mine.csv")
    credit("t.csv")
    predict = ["predict", f"checkpoint={train(*TABLE, 'data.path=t.csv').checkpoint}", "input=t.csv"]
    assert "Nothing was overwritten" in refusal(*predict, "output=mine.csv") and Path("mine.csv").read_bytes() == before
    for _ in range(2):
        assert "Wrote 300" in command(*predict, "output=out.csv")
    Path("out.csv").write_text(Path("out.csv").read_text() + "my remark\n")
    assert "Nothing was overwritten" in refusal(*predict, "output=out.csv")


def test_a_finished_run_without_its_last_state_is_not_trained_again(train, refusal):
    credit("t.csv")
    run = train(*TABLE, "data.path=t.csv")
    before = run.checkpoint.read_bytes()
    (run.folder / "last.ckpt").unlink()
    credit("t.csv", rows=200)
    assert "nothing to resume" in refusal("train", f"resume={run.folder}") and run.checkpoint.read_bytes() == before


def test_a_run_resumes_after_its_project_has_moved(train, command, refusal, crash_after, monkeypatch, tmp_path):
    credit("first/data/t.csv")
    monkeypatch.chdir("first")
    arguments = [*TABLE, "data.path=data/t.csv", "trainer.max_epochs=6"]
    unbroken = train(*arguments)
    crash_after(3, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command("train", *arguments, "run_dir=logs/run")
    monkeypatch.chdir(tmp_path)
    shutil.move("first", "second")
    shutil.copytree("second", "changed")
    credit("changed/data/t.csv", rows=299)
    assert "data has changed" in refusal("train", "resume=changed/logs/run")
    command("train", "resume=changed/logs/run", "data.path=second/data/t.csv")
    command("train", "resume=second/logs/run")
    for folder in ("second", "changed"):
        assert have_same_weights(FinishedRun(Path(folder, "logs/run"), "").weights, unbroken.weights)


@pytest.mark.parametrize(
    "variables", [{"RANK": "1"}, {"SLURM_PROCID": "1", "SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job"}]
)
@pytest.mark.slow
def test_a_rank_variable_does_not_silence_a_plain_run(train, monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    run = train("data=credit", "baselines=false")
    assert run.checkpoint.exists() and "Saved in" in run.printed


def test_a_refused_trainer_key_leaves_nothing(refusal):
    assert "nonsense" in refusal("train", "+trainer.nonsense=1", "run_dir=run")
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_compare_keeps_problems_apart_and_passes_over_damage(train, command):
    def tables(*runs):
        printed = command("compare", f"runs=[{','.join(str(run.folder) for run in runs)}]")
        return printed.count("95% interval"), printed

    credit("t.csv")
    first, second = (train(*TABLE, "data.path=t.csv", f"seed={seed}") for seed in (0, 1))
    credit("t.csv", rows=280)
    assert tables(first, second)[0] == 1 and tables(first, train(*TABLE, "data.path=t.csv"))[0] == 2
    short, long, far = (
        train("baselines=false", option) for option in ("data.lags=7", "data.lags=14", "data.horizon=2")
    )
    assert tables(short, long)[0] == 1 and tables(short, far)[0] == 2
    for run, file in ((first, "metrics.json"), (short, "resamples.npz"), (far, "config.yaml")):
        (run.folder / file).write_text("{ broken")
    count, printed = tables(first, second, short, long, far)
    assert count == 2 and printed.count("Passed over") == 3


@pytest.mark.slow
def test_a_sweep_goes_on_after_a_run_that_fails(command, capsys):
    with pytest.raises(SystemExit, match="diverged"):
        command("train", "-m", "optimizer=sgd", "optimizer.lr=1e6,0.01", "loss=mse", "updates=30", "run_dir=sweep")
    assert Path("sweep/1/model.ckpt").exists() and "95% interval" in capsys.readouterr().out.partition("Next:")[2]
