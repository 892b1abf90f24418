"""A page may be mailed, so it shows no local directory."""

import shutil
from pathlib import Path

import pytest

from kindling.reporting.redaction import build_redactor
from kindling.runs.names import abbreviate_overrides
from tests.support.runs import ROOT

STORED = ROOT / "tests" / "stored" / "format-2"
CONFIG = {
    "model": {"weights": ["/gone/Jane Doe/weights.pt"]},
    "command": ["--config-dir=/gone/my conf/yaml", r"data.path=C:\Users\Jane Doe\a.csv"],
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Loaded /gone/Jane Doe/weights.pt, frozen", "Loaded …/weights.pt, frozen"),
        ("'--config-dir=/gone/my conf/yaml'", "'--config-dir=…/yaml'"),
        (r"C:\Users\Jane Doe\a.csv and D:\scans\b.png", "…/a.csv and …/b.png"),
        ("~/clients/acme/a.csv", "…/a.csv"),
        (f"[{ROOT}/data/a.csv,{ROOT}/b/]", "[…/a.csv,…/b/]"),
        (f"sqlite:///{ROOT}/mlflow.db", "sqlite:///…/mlflow.db"),
    ],
)
def test_absolute_paths_keep_only_their_last_component(text, expected):
    assert build_redactor(CONFIG)(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "km/h",
        "1/2/2024",
        "/api/users/new",
        "data/tmp/a.csv",
        "timm/resnet18",
        "https://example.org/tmp/a",
        "a </var/> b",
    ],
)
def test_other_text_with_slashes_is_unchanged(text):
    assert build_redactor(CONFIG)(text) == text


@pytest.fixture
def private_directory(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "Jane Doe" / "acme"))


def assert_no_directory(page_path, tmp_path):
    page = page_path.read_text()
    assert not [text for text in (tmp_path.name, tmp_path.parent.name, "Jane Doe", "acme") if text in page]
    return page


def test_a_report_shows_no_directory(train, private_directory, tmp_path):
    paths = [f"data.path={private_directory}/images", f"init_from={private_directory}/images-finished/model.ckpt"]
    run = train(f"--config-dir={private_directory}/search", "data=images", *paths, "baselines=false", "updates=1")
    page = assert_no_directory(run.folder / "report.html", tmp_path)
    assert "weights of …/model.ckpt" in page and "data.path=…/images" in page
    assert "<div>cool/" in page or "<div>warm/" in page


def test_a_comparison_page_shows_no_directory(command, no_report, private_directory, tmp_path):
    data = ["data=table", f"data.path={private_directory}/table.csv", "data.target=y", "baselines=false"]
    shutil.copytree(private_directory / "table-finished", private_directory / "other")
    sources = f"init_from='{private_directory}/table-finished','{private_directory}/other'"
    command("train", "--multirun", *data, sources, "updates=1", f"run_dir={tmp_path / 'sweep'}")
    assert "init_from=…/other" in assert_no_directory(tmp_path / "sweep" / "report.html", tmp_path)


def test_the_name_of_a_run_in_a_sweep_has_no_directory():
    assert abbreviate_overrides(["data.path='/home/jane/a.csv'", "optimizer.lr=0.1"]) == ["path-a.csv", "lr-0.1"]
