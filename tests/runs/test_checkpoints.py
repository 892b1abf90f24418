"""A checkpoint is data: it rebuilds its own network, and nothing in it is run."""

import os
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch

import kindling
from kindling.core.errors import UserError
from tests.support.runs import ROOT

pytestmark = pytest.mark.usefixtures("no_report")

STORED = ROOT / "tests" / "stored"


@pytest.mark.parametrize(
    ("kind", "new"),
    [("table", "input.csv"), ("series", "input.csv"), ("images", "input"), ("frozen", "../images/input")],
)
def test_format_1_still_predicts_what_it_did(kind, new):
    folder = STORED / "format-1" / kind
    predicted = kindling.load(folder / "model.ckpt").predict(folder / new).drop(columns="path", errors="ignore")
    pd.testing.assert_frame_equal(
        predicted, pd.read_csv(folder / "expected.csv"), check_dtype=False, rtol=1e-4, atol=1e-5
    )


class Payload:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def changed(section, **values):
    content = torch.load(STORED / "format-1" / "table" / "model.ckpt", weights_only=True)
    return content | ({section: content[section] | values} if section else values)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: {"state_dict": {"weight": torch.ones(1)}}, "no Kindling checkpoint"),
        (lambda: changed(None, config=Payload()), "Nothing in it was run"),
        (lambda: changed(None, format=99), "Upgrade"),
        (lambda: changed("network", _target_="os.mkdir", path="ran"), "outside kindling.networks"),
        (lambda: changed("network", _target_="this.s"), "outside kindling.networks"),
        (lambda: changed("network", _target_="kindling.networks.inference.predict_in_batches"), "no Module class"),
        (lambda: changed("network", _target_="kindling.networks.timm.Path"), "no Module class"),
        (lambda: changed("encoder", _target_="subprocess.Popen"), "outside kindling.data"),
        (lambda: changed("network", width=3), "does not fit"),
    ],
)
def test_foreign_checkpoints_are_refused_with_nothing_run(refusal, content, message):
    torch.save(content(), "model.ckpt")
    assert message in refusal("predict", "checkpoint=model.ckpt", "input=any.csv")
    assert not Path("ran").exists() and "this" not in sys.modules


def test_a_truncated_checkpoint_is_refused(tmp_path):
    whole = (STORED / "format-1" / "table" / "model.ckpt").read_bytes()
    for size in (0, 10, len(whole) // 2, len(whole) - 30):
        (tmp_path / "cut.ckpt").write_bytes(whole[:size])
        with pytest.raises(UserError, match="damaged"):
            kindling.load(tmp_path / "cut.ckpt")


def test_the_network_is_rebuilt_from_the_checkpoint_and_not_from_todays_config(train, refusal):
    run = train("model=sigmoid", "model.depth=3")
    assert {type(layer).__name__ for layer in kindling.load(run.checkpoint).members[0].network.body} == {
        "Linear",
        "Sigmoid",
    }
    assert "activation" in refusal("train", "model=relu", f"init_from={run.checkpoint}")
    assert "wrong kind" in refusal("predict", f"checkpoint={run.folder / 'last.ckpt'}", "input=any.csv")
