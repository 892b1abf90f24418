"""The manual's commands and code work as they are written."""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy.io import wavfile

from tests.support.datasets import create_houses, write_photos
from tests.support.runs import ROOT, get_forking_python

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md"), *(ROOT / "examples").rglob("*.md")]
GUIDES = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs" / "extending.md").read_text()))
GUIDES |= {name: (ROOT / "docs" / name).read_text() for name in ("lightning.md", "datasets.md")}


def find_code_blocks(text, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", text)


def write_tones(directory):
    random = np.random.default_rng(0)
    for name, frequency in {"low": 300, "high": 3000}.items():
        (directory / name).mkdir(parents=True)
        for index in range(15):
            wave = np.sin(2 * np.pi * frequency * np.arange(2000) / 8000) + random.normal(size=2000)
            wavfile.write(directory / name / f"{index}.wav", 8000, (3000 * wave).astype(np.int16))


def test_the_audio_plugin_has_under_100_lines():
    assert "".join(find_code_blocks(GUIDES["Add a kind of data"], "(?:python|yaml)")).count("\n") < 100


@pytest.mark.hub
def test_the_readmes_commands_run(command, no_report):
    pd.read_csv(ROOT / "data" / "chicago_clark_lake_daily.csv", names=["date", "views"], header=0)[:200].to_csv(
        "views.csv"
    )
    create_houses().to_csv("houses.csv", index=False)
    create_houses(seed=1).to_csv("new.csv", index=False)
    write_photos("photos", count=10)
    lines = re.findall(
        r"python scripts/(\w+)\.py(.*)", "".join(find_code_blocks((ROOT / "README.md").read_text(), "sh"))
    )
    assert len(lines) > 8
    for name, arguments in lines:
        run = next(Path("logs").glob("*houses*"), "")
        arguments = shlex.split(arguments.replace("RUN", str(run)), comments=True)
        assert command(
            name, *arguments, *{"train": ["updates=2"], "tune": ["updates=2", "trials=2", "keep=2"]}.get(name, [])
        )


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links and not [(page.name, link) for page, link in links if not (page.parent / link).exists()]


def test_no_top_level_config_key_is_unused():
    source = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    keys = {key for file in (ROOT / "configs").glob("*.yaml") for key in yaml.safe_load(file.read_text())}
    assert not [key for key in keys - {"defaults", "hydra"} if not re.search(rf'"{key}"|(?m:^    {key}: )', source)]


@pytest.mark.slow
@pytest.mark.parametrize("title", GUIDES)
def test_the_guide_works_in_a_clone(tmp_path, title):
    for folder in ("src", "configs", "scripts", "data"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    subprocess.run("git init -q && git add .", shell=True, cwd=tmp_path, check=True)
    pd.read_csv(ROOT / "data" / "credit_data.csv").to_sql("loans", sqlite3.connect(tmp_path / "loans.db"), index=False)
    write_tones(tmp_path / "sounds")
    for block in find_code_blocks(GUIDES[title], "(?:python|yaml)"):
        (tmp_path / re.search(r"(?m)^# (\S+\.(py|yaml))$", block)[1]).write_text(block)
    steps = "".join(find_code_blocks(GUIDES[title], "sh"))
    if not title.endswith(".md"):
        steps = re.sub(r"(?m)(scripts/(train|tune).*)$", r"\1 updates=60 baselines=false", steps)
        steps = steps.replace("scripts/tune.py", "scripts/tune.py keep=2")
    path = os.pathsep.join([str(Path(get_forking_python()).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(tmp_path / "src")}
    done = subprocess.run(["sh", "-ec", steps], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for file in tmp_path.glob("logs/*/config.yaml"):
        named = re.findall(r"_target_: (\S+)", GUIDES[title])
        assert named[0] in file.read_text()
        assert "checkpoint: null" in file.read_text() or file.with_name("model.ckpt").exists()
    assert "Saved in" in done.stdout
    if title == "Add a kind of data":
        predicted = pd.read_csv(tmp_path / "predicted.csv")
        assert predicted["predicted"].tolist() == [Path(path).parent.name for path in predicted["path"]]
