"""The project as a whole: its plug-ins, its imports and its wheel."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.runs import ROOT, get_forking_python

SOURCE = ROOT / "src" / "kindling"
PLUGIN_RUNS = {
    "series": ["data=ridership"],
    "table": ["data=credit"],
    "images": ["data=fashion", "model=convnet", "model.width=4", "data.labels=100"],
}


def test_no_test_file_imports_another():
    pattern = re.compile(r"(?m)^\s*(from|import) \S*(test_\w+|conftest)\b")
    assert not [file for file in (ROOT / "tests").rglob("*.py") if pattern.search(file.read_text())]


@pytest.mark.slow
@pytest.mark.parametrize("kept_plugin", PLUGIN_RUNS)
def test_a_plugin_and_a_custom_module_train_without_the_other_plugins(tmp_path, project, kept_plugin):
    deleted_plugins = PLUGIN_RUNS.keys() - {kept_plugin}
    shutil.copytree(SOURCE, tmp_path / "src" / "kindling", ignore=lambda *_: deleted_plugins)
    for name in ("configs", "data"):
        shutil.copytree(ROOT / name, tmp_path / "src" / "kindling" / "shipped" / name)
    code = (
        "import kindling; from kindling.commands.cli import run; print(kindling.__file__)\n"
        f"run('train', {[*PLUGIN_RUNS[kept_plugin], 'updates=5', 'baselines=false', 'run_dir=plugin']})\n"
        f"run('train', {[project, 'model=classifier', 'data=sequences', 'trainer.max_epochs=1', 'run_dir=module']})\n"
        "kindling.load('plugin')"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "src")}
    (tmp_path / "runs.py").write_text(code)
    process = subprocess.run([get_forking_python(), "runs.py"], env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(str(tmp_path))
    assert all((tmp_path / name / "report.html").stat().st_size for name in ("plugin", "module"))


def test_hydra_stays_in_the_files_that_read_configs():
    users = {
        file for file in SOURCE.rglob("*.py") if re.search(r"(?m)^(from|import) (hydra|omegaconf)", file.read_text())
    }
    expected = {"config.py", "instantiate.py", "overrides.py", "references.py", "search_path.py"}
    assert {file.name for file in users if file.parent.name != "commands"} == expected


@pytest.mark.slow
def test_the_wheel_trains_in_an_empty_folder(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert all(name.startswith("kindling") and "examples" not in name for name in wheel.namelist())
        wheel.extractall(tmp_path / "site")
    (tmp_path / "empty").mkdir()
    done = subprocess.run(
        [get_forking_python(), "-m", "kindling", "train", "model=relu", "updates=30"],
        cwd=tmp_path / "empty",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert str(tmp_path / "site") in next(tmp_path.glob("empty/logs/*/config.yaml")).read_text()
