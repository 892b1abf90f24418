"""A run records the user's code and the installed packages."""

import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.support.runs import have_same_weights

pytestmark = pytest.mark.usefixtures("no_report")

SHORT_RUN = ["data=credit", "updates=2", "members=1", "baselines=false"]


def run_git(*arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout


def write_files(contents):
    for name, text in contents.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def list_files(directory):
    return {path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()}


def test_the_commit_the_diff_and_the_untracked_files_restore_the_code(train, tmp_path):
    run_git("init")
    write_files({"a.py": "a = 1\n", "deleted.py": "", "rows.csv": "x\n1\n", ".gitignore": "ignored.py\n"})
    run_git("add", ".")
    run_git("commit", "-m", "Begin")
    sources = {"a.py": "a = 'é'\n", "new directory/b.py": "b = 2\n", "conf/c.yaml": "c: 3\n"}
    write_files(sources | {"rows.csv": "x\nprivate\n", "ignored.py": "", "new.csv": "", "large.py": "#" * 300_000})
    Path("deleted.py").unlink()
    train(*SHORT_RUN)  # Its config.yaml and its copies are untracked files too.
    provenance = train(*SHORT_RUN).folder / "provenance"

    assert list_files(provenance / "untracked") == {"new directory/b.py", "conf/c.yaml"}
    assert "private" not in (provenance / "changes.diff").read_text()
    assert f"torch=={torch.__version__.partition('+')[0]}" in (provenance / "packages.txt").read_text()
    run_git("clone", ".", "restored")
    run_git("-C", "restored", "checkout", (provenance / "commit.txt").read_text().strip())
    run_git("-C", "restored", "apply", str(provenance / "changes.diff"))
    shutil.copytree(provenance / "untracked", "restored", dirs_exist_ok=True)
    assert {name: Path("restored", name).read_text() for name in sources} == sources
    assert not Path("restored/deleted.py").exists()


def test_without_git_the_imported_modules_are_copied(train, monkeypatch, tmp_path):
    network = "from kindling.networks.mlp import MLP\n\nclass Network(MLP): ...\n"
    write_files({"recorded_network.py": network, "unused.py": ""})
    monkeypatch.syspath_prepend(tmp_path)
    provenance = train(*SHORT_RUN, "model._target_=recorded_network.Network").folder / "provenance"
    assert list_files(provenance) == {"packages.txt", "untracked/recorded_network.py"}


def test_a_run_is_repeated_from_its_config(train, command, tmp_path):
    first = train("data=credit", "members=2", "model.width=8", "seed=3", "baselines=false")
    command("train", "--config-path", first.folder.name, "--config-name", "config")
    (checkpoint,) = tmp_path.glob("logs/*/model.ckpt")
    assert have_same_weights(torch.load(checkpoint)["members"], first.weights)
