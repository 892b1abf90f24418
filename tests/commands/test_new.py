"""`kindling new` writes a project whose own copies of the network and the task run as Kindling's do."""

import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import PathDistribution
from pathlib import Path

import pytest

from kindling.commands.new import get_requirement
from tests.support.runs import ROOT, FinishedRun, get_forking_python, have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

SHORT_RUN = ["data=credit", "members=2", "model.width=16", "baselines=false", "trainer.accelerator=cpu"]
EDITS = {
    "network": (
        "networks/mlp.py",
        "            if dropout:\n",
        "            self.body.append(nn.LayerNorm(width))\n            if dropout:\n",
    ),
    "loss": (
        "tasks/supervised.py",
        "return self.data.target.compute_losses(self.criterion, outputs, batch, self.network)",
        "return outputs.logsumexp(dim=1) - outputs.gather(1, batch.targets[:, None])[:, 0] + outputs[:, 0] ** 2",
    ),
    "step": (
        "tasks/supervised.py",
        "        return self.compute_losses(outputs, batch).mean()",
        "        self.log('size', outputs.abs().mean())\n        return self.compute_losses(outputs, batch).max()",
    ),
}


@pytest.fixture
def enter_new_project(command, monkeypatch, tmp_path):
    def enter(package):
        command("new", package)
        monkeypatch.chdir(tmp_path / package)
        monkeypatch.syspath_prepend(tmp_path / package / "src")
        return tmp_path / package

    return enter


def test_the_copies_train_to_the_same_weights_and_load_without_trust(train, command, enter_new_project):
    expected = train(*SHORT_RUN)
    directory = enter_new_project("unedited")
    run = train(*SHORT_RUN)
    assert run.config["model"]["_target_"] == "unedited.networks.mlp.MLP"
    assert run.config["task"]["_target_"] == "unedited.tasks.supervised.Supervised"
    assert have_same_weights(run.weights, expected.weights)
    assert "p_good" in command("predict", f"checkpoint={run.checkpoint}", f"input={ROOT / 'data/credit_data.csv'}")
    assert "spirals" in command("train", "--help")
    assert sum(len(file.read_text().splitlines()) for file in (directory / "src").rglob("*.py")) <= 500


@pytest.mark.parametrize("part", EDITS)
def test_an_edit_takes_effect_and_keeps_the_defaults_and_the_tracing(train, enter_new_project, replays, part):
    unedited = train(*SHORT_RUN)
    name, old, new = EDITS[part]
    file = enter_new_project(f"edited_{part}") / "src" / f"edited_{part}" / name
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    replays.clear()
    run = train(*SHORT_RUN)
    assert replays and "2 networks side by side" in run.printed
    assert run.config["muon"] and run.config["optimizer"] == unedited.config["optimizer"]
    assert run.metrics["test"]["log_loss"] != unedited.metrics["test"]["log_loss"]


@pytest.mark.slow
def test_the_projects_own_checks_pass(enter_new_project, tmp_path):
    directory = enter_new_project("checked")
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(directory / "src"), *sys.path])}
    for arguments in (["-m", "pytest"], ["-m", "ruff", "check", "."], ["-m", "ruff", "format", "--check", "."]):
        done = subprocess.run([get_forking_python(), *arguments], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    # A script finds its project from any working directory.
    arguments = [directory / "scripts" / "train.py", *SHORT_RUN, "updates=2", "run_dir=run"]
    subprocess.run([get_forking_python(), *arguments], cwd=tmp_path, env=environment, check=True, capture_output=True)
    assert FinishedRun(tmp_path / "run", "").config["model"]["_target_"] == "checked.networks.mlp.MLP"
    (requirement,) = tomllib.loads((directory / "pyproject.toml").read_text())["project"]["dependencies"]
    assert requirement.startswith("kindling @ ")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ({"url": "file:///code/kindling", "dir_info": {"editable": True}}, "file:///code/kindling"),
        (
            {"url": "https://example.com/kindling.git", "vcs_info": {"vcs": "git", "commit_id": "abc123"}},
            "git+https://example.com/kindling.git@abc123",
        ),
    ],
)
def test_the_dependency_is_the_source_of_this_installation(monkeypatch, tmp_path, source, expected):
    (tmp_path / "direct_url.json").write_text(json.dumps(source))
    monkeypatch.setattr("importlib.metadata.distribution", lambda name: PathDistribution(tmp_path))
    assert get_requirement() == f"kindling @ {expected}"


@pytest.mark.parametrize(
    ("name", "message"),
    [("used", "is not empty"), ("3d", "cannot name"), ("class", "cannot name"), ("torch", "would shadow")],
)
def test_an_unusable_name_is_refused(refusal, name, message):
    Path("used").mkdir()
    Path("used/README.md").write_text("mine")
    assert message in refusal("new", name)
    assert [path.name for path in Path().rglob("*")] == ["used", "README.md"]
