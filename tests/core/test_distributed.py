"""Several processes, several machines, and a GPU."""

import os
import signal
import socket
import subprocess
import time

import pandas as pd
import pytest
import torch

import kindling
from kindling.core.sampling import BatchSampler
from tests.support.runs import (
    LOOPBACK,
    ROOT,
    FinishedRun,
    get_forking_python,
    get_script_command,
    have_same_weights,
    run_script,
)

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]

CPU = ["trainer=ddp", "trainer.accelerator=cpu"]
TINY_IMAGES = ["data=fashion", "model=convnet", "model.width=4", "data.labels=40", "evaluation.test=0.9", "updates=6"]
TASKS = {
    "series": ["data.horizon=2", "updates=40"],
    "table": ["data=credit", "evaluation=kfold", "evaluation.folds=2", "updates=8", "members=2", "refit=true"],
    "semi_supervised": [*TINY_IMAGES, "task=semi_supervised"],
    "self_supervised": [*TINY_IMAGES, "task=self_supervised"],
}


def test_ranks_share_each_batch(monkeypatch):
    order = BatchSampler([pd.RangeIndex(101).to_numpy()], 10, seeds=[0])
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 2)
    seen = []
    for rank in (0, 1):
        monkeypatch.setattr(torch.distributed, "get_rank", lambda rank=rank: rank)
        seen.append(torch.cat(list(order)).tolist())
    assert sorted(seen[0] + seen[1]) == list(range(101))


def test_two_nodes_equal_one_process_and_score_each_row_once(train, tmp_path):
    pd.read_csv(ROOT / "data" / "credit_data.csv")[:405].to_csv("t.csv", index=False)
    options = ["data=credit", "data.path=t.csv", "members=2", "evaluation.validation=0", "data.batch_size=54"]
    options += ["optimizer=sgd", "updates=24", "trainer.precision=32-true"]
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [
        get_forking_python(),
        "-m",
        "torch.distributed.run",
        "--nnodes=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    job = get_script_command("train", *options, *CPU, "trainer.devices=1", "trainer.num_nodes=2")[1:]
    nodes = [
        subprocess.Popen([*torchrun, f"--node-rank={rank}", *job], env=LOOPBACK, stdout=subprocess.PIPE, text=True)
        for rank in (0, 1)
    ]
    printed = [node.communicate(timeout=400)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0] and "Saved in" in printed[0] and printed[1] == ""
    (folder,) = (tmp_path / "logs").iterdir()
    spread, single = FinishedRun(folder, ""), train(*options)
    assert len(spread.predictions) == 81 and spread.predictions["row"].equals(single.predictions["row"])
    torch.testing.assert_close(spread.weights, single.weights, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("task", ["table", "semi_supervised", "self_supervised"])
def test_every_task_runs_on_two_processes(tmp_path, task):
    done = run_script("train", *TASKS[task], *CPU, cwd=tmp_path, env=LOOPBACK)
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "logs").iterdir()
    assert done.stdout.count("Saved in") == 1 and kindling.load(folder).predicts == (task != "self_supervised")


COUNTING = """
import os
from kindling.networks.convnet import ConvNet

class Counting(ConvNet):
    def forward(self, x):
        with open(f"seen-{os.environ.get('LOCAL_RANK', 0)}.txt", "a") as file:
            print(len(x), file=file)
        return super().forward(x)
"""


def test_two_processes_share_the_frozen_features_and_learn_what_one_does(tmp_path):
    def run(*options):
        done = run_script("train", *options, "baselines=false", "trust=counting", cwd=tmp_path, env=LOOPBACK)
        assert done.returncode == 0, done.stderr

    (tmp_path / "counting.py").write_text(COUNTING)
    images = ["data=fashion", "data.labels=40", "evaluation.test=0.02", "updates=6", "trainer.precision=32-true"]
    run(*images, "model=convnet", "model._target_=counting.Counting", "model.width=4", "run_dir=first")
    frozen = [*images, "init_from=first", "transfer=frozen", "optimizer=sgd", "evaluation.validation=0"]
    run(*frozen, "trainer.accelerator=cpu", "trainer.devices=auto", "run_dir=one")
    run(*frozen, *CPU, "run_dir=two")
    torch.testing.assert_close(*(FinishedRun(tmp_path / name, "").weights for name in ("one", "two")))
    # 40 training and 200 test images, and two more on which the network is tried before the run begins
    assert sum(map(int, (tmp_path / "seen-1.txt").read_text().split())) == 240 // 2 + 2


def test_two_processes_resume(tmp_path):
    options = [*CPU, "members=2", "model.dropout=0.1", "baselines=false"]
    options += ["data.batch_size=512", "trainer.max_epochs=4", "model.width=16"]
    assert run_script("train", *options, "run_dir=whole", cwd=tmp_path, env=LOOPBACK).returncode == 0
    process = subprocess.Popen(
        get_script_command("train", *options, "run_dir=broken"), cwd=tmp_path, env=LOOPBACK, start_new_session=True
    )
    while process.poll() is None and not (tmp_path / "broken" / "last.ckpt").exists():
        time.sleep(0.01)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert not (tmp_path / "broken" / "model.ckpt").exists()
    assert run_script("train", "resume=broken", cwd=tmp_path, env=LOOPBACK).returncode == 0
    assert have_same_weights(*(FinishedRun(tmp_path / name, "").weights for name in ("whole", "broken")))


@pytest.mark.gpu
@pytest.mark.parametrize("task", TASKS)
def test_every_task_trains_on_a_gpu_and_opens_on_a_cpu(train, task):
    run = train(*TASKS[task], "trainer.accelerator=cuda")
    assert all(tensor.device.type == "cpu" for weights in run.weights for tensor in weights.values())
    assert kindling.load(run.checkpoint).config["trainer"]["accelerator"] == "cuda"


@pytest.mark.gpu
def test_a_gpu_run_resumes_and_predicts_as_a_cpu_does(command, tmp_path):
    process = subprocess.Popen(
        get_script_command("train", "data=credit", "updates=3000", "trainer.accelerator=cuda", "run_dir=run")
    )
    while process.poll() is None and not (tmp_path / "run" / "last.ckpt").exists():
        time.sleep(0.01)
    process.kill()
    process.wait()
    command("train", "resume=run")
    credit = ROOT / "data" / "credit_data.csv"
    for device in ("cuda", "cpu"):
        command(
            "predict", "checkpoint=run/model.ckpt", f"input={credit}", f"output={device}.csv", f"accelerator={device}"
        )
    pd.testing.assert_series_equal(*(pd.read_csv(f"{device}.csv")["p_good"] for device in ("cuda", "cpu")), atol=1e-4)
