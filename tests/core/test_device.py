"""Other machines than this one: a GPU, a card that does not work, Windows and SLURM, each through a stand-in."""

import os
import subprocess
import warnings
from pathlib import Path

import pandas as pd
import pytest
import torch
import yaml

from kindling.core import device, files
from kindling.core.errors import UserError
from tests.support.datasets import write_photos
from tests.support.runs import ROOT, FinishedRun, get_forking_python, have_same_weights, run_script

pytestmark = pytest.mark.usefixtures("no_report")

CREDIT = ROOT / "data" / "credit_data.csv"
SHORT = "updates=4 members=2 baselines=false trainer.precision=32-true"
IMAGES = f"data=images data.path=photos {SHORT} members=1"
COMMANDS = [
    f"train {SHORT} data.horizon=2 data.path=series.csv run_dir=series",
    "predict checkpoint=series input=series.csv",
    f"train {SHORT} data=credit data.path=t.csv evaluation=kfold evaluation.folds=2 refit=true run_dir=table",
    "predict checkpoint=table input=t.csv output=table.csv",
    "cluster data=credit data.path=t.csv checkpoint=table clusters=2",
    f"train {SHORT} data=credit data.path=t.csv data.target=Price callbacks=[ema] +trainer.gradient_clip_val=1",
    f"train {SHORT} data=credit data.path=t.csv model=sigmoid +loss.weight=[2,1] loss=cross_entropy",
    f"train {SHORT} data=line model=linear",
    f"train {SHORT} data=curve model=sigmoid",
    f"tune {SHORT} data=credit data.path=t.csv trials=2",
    f"train {IMAGES} model=convnet model.width=4 data.size=48 task=self_supervised run_dir=pretrained",
    f"train {IMAGES} init_from=pretrained transfer=frozen run_dir=frozen",
    "predict checkpoint=frozen input=photos",
    f"train {IMAGES} model=convnet model.width=4 data.size=100 task=semi_supervised data.labels=6",
    "train --config-dir=. model=classifier data=sequences trainer.max_epochs=1 run_dir=module",
    "predict checkpoint=module trust=own",
    f"train --config-dir=. {SHORT} model=layer data=points data.kind=mask +metrics._target_=torchmetrics.R2Score",
    f"train --config-dir={ROOT / 'examples/neuron'} {SHORT} model=neuron data=credit data.path=t.csv",
]


@pytest.mark.slow
def test_every_command_runs_on_a_pretend_gpu(command, project):
    write_photos("photos", count=12)
    pd.read_csv(CREDIT)[:200].to_csv("t.csv", index=False)
    pd.read_csv(ROOT / "data" / "chicago_clark_lake_daily.csv")[:200].to_csv("series.csv", index=False)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT / "src"), str(ROOT)])}
    line = [get_forking_python(), ROOT / "tests/support/pretend_gpu.py", *COMMANDS]
    done = subprocess.run(line, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    command("predict", "checkpoint=table", "input=t.csv", "output=cpu.csv")
    pd.testing.assert_frame_equal(pd.read_csv("table.csv"), pd.read_csv("cpu.csv"), atol=1e-5)


def test_a_card_that_torch_cannot_use_is_named_with_torchs_advice(monkeypatch):
    def fail(index):
        warnings.warn("Install a build for sm_61.", stacklevel=1)
        raise RuntimeError("no kernel image is available\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "set_device", fail)
    with pytest.raises(UserError, match="no kernel image is available Install a build for sm_61.*accelerator=cpu"):
        device.open_device({"accelerator": "auto", "devices": 1})
    assert device.open_device({"accelerator": "cpu", "devices": 1}) == []


@pytest.mark.parametrize(
    ("devices", "rank", "card"), [(1, 3, 0), ([2], 0, 2), (4, 3, 3), ([1, 3], 1, 3), ("auto", 2, 2)]
)
def test_each_process_takes_its_own_card(monkeypatch, devices, rank, card):
    def stop(index):
        raise LookupError(index)

    monkeypatch.setenv("LOCAL_RANK", str(rank))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", stop)
    with pytest.raises(LookupError, match=str(card)):
        device.open_device({"accelerator": "auto", "devices": devices})


@pytest.mark.slow
def test_a_run_says_which_device_ran_and_which_stood_idle(train, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(device, "_has_nvidia_gpu", lambda: True)
    run = train("baselines=false")
    assert "stands idle" in run.printed and "CPU" in run.printed and run.metrics["device"] == "CPU"
    assert "stands idle" not in train("baselines=false", "trainer.accelerator=cpu").printed


@pytest.mark.slow
def test_data_that_has_no_room_on_the_device_trains_the_same(train, monkeypatch):
    whole = train("data=credit", "baselines=false")
    monkeypatch.setattr("kindling.tasks.task.has_free_memory", lambda *_: False)
    assert have_same_weights(train("data=credit", "baselines=false").weights, whole.weights)


def test_a_resume_drops_bf16_where_the_device_lacks_it(command, refusal, crash_after, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    monkeypatch.setattr(device, "BF16_WORK", 0)
    crash_after(1, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command(
            "train", "data=credit", "model.width=8", "trainer.max_epochs=3", "trainer.accelerator=cpu", "run_dir=run"
        )
    assert yaml.safe_load(Path("run/config.yaml").read_text())["trainer"]["precision"] == "bf16-mixed"
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    command("train", "resume=run")
    assert torch.load("run/model.ckpt", weights_only=True)["config"]["trainer"]["precision"] == "32-true"


def test_loss_scaling_leaves_the_clipping_of_gradients_as_it_is(train):
    common = ["data=credit", "optimizer=sgd", "optimizer.lr=0.5", "+trainer.gradient_clip_val=0.1", "baselines=false"]
    plugin = "{_target_:lightning.pytorch.plugins.MixedPrecision,precision:16-mixed,device:cpu,scaler:{_target_:torch.amp.GradScaler,device:cpu,init_scale:1024.0}}"  # noqa: E501
    common += ["members=1", "model.width=8", "trainer.accelerator=cpu"]
    plain = train(*common, "trainer.precision=32-true")
    scaled = train(*common, "trainer.precision=null", f"+trainer.plugins={plugin}")
    torch.testing.assert_close(scaled.weights, plain.weights, atol=0.02, rtol=0)


@pytest.mark.parametrize("slurm", [False, True])
@pytest.mark.slow
def test_one_command_serves_the_first_start_and_the_next(train, command, refusal, crash_after, monkeypatch, slurm):
    arguments = ["data=credit", "members=1", "trainer.max_epochs=5", "baselines=false"]
    unbroken = train(*arguments)
    if slurm:
        monkeypatch.setenv("SLURM_JOB_ID", "123")
    else:
        arguments += ["resume=auto", "run_dir=logs/run"]
    crash_after(2, OSError("stop"))
    with pytest.raises((SystemExit, OSError)):
        command("train", *arguments)
    monkeypatch.setenv("SLURM_RESTART_COUNT", str(int(slurm)))
    command("train", *arguments)
    (folder,) = Path("logs").iterdir()
    assert have_same_weights(FinishedRun(folder, "").weights, unbroken.weights)
    assert "nothing was changed" in command("train", *arguments)
    assert "another command" in refusal("train", "resume=auto", f"run_dir={folder}")


def test_a_file_that_a_scanner_holds_for_a_moment_is_still_replaced(tmp_path, monkeypatch):
    original, held = Path.replace, iter([True, True, False])

    def replace(path, target):
        if next(held):
            raise PermissionError
        return original(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    files.write_text(tmp_path / "a.txt", "new")
    assert (tmp_path / "a.txt").read_text() == "new"


@pytest.mark.slow
def test_redirected_output_keeps_every_letter_in_a_locale_without_utf8(tmp_path):
    pd.read_csv(CREDIT)[:200].rename(columns={"Price": "价格"}).to_csv(tmp_path / "t.csv", index=False)
    arguments = ["data=table", "data.path=t.csv", "data.target=价格", "updates=2"]
    done = run_script("train", *arguments, cwd=tmp_path, env=os.environ | {"LC_ALL": "C"}, fresh=True)
    assert done.returncode == 0 and "价格" in done.stdout and "R²" in done.stdout
