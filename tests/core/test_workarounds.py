"""What Python's defaults would break: forkserver workers, deferred annotations, and messages at exit."""

import multiprocessing
import subprocess
import sys
from pathlib import Path

import pytest

import kindling

pytestmark = pytest.mark.usefixtures("no_report")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="other systems start workers by spawn")

USER_CODE = """
from pathlib import Path
from typing import TYPE_CHECKING

import torch

if TYPE_CHECKING:
    from decimal import Decimal
    from torch import Tensor


class Points(torch.utils.data.Dataset):
    def __init__(self, scale: Decimal = 2) -> None:
        self.inputs = torch.randn(64, 3, generator=torch.Generator().manual_seed(0))
        self.get_target = lambda x: scale * x[0]

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        if worker := torch.utils.data.get_worker_info():
            Path(f"worker-{worker.id}").touch()
        return self.inputs[index], self.get_target(self.inputs[index])


class Network(torch.nn.Linear):
    def __init__(self, inputs: int, outputs: int, gain: Decimal = 1) -> None:
        super().__init__(inputs, outputs)
        self.gain = gain

    def forward(self, x: Tensor) -> Tensor:
        return self.gain * super().forward(x)


class Loss(torch.nn.Module):
    def __init__(self, power: Decimal = 2) -> None:
        super().__init__()
        self.power = power

    def forward(self, predicted: Tensor, actual: Tensor) -> Tensor:
        return (predicted.flatten() - actual.flatten()).abs().pow(self.power).mean()
"""
WITH_WORKERS = ["data=points", "model=network", "loader.num_workers=2", "loader.batch_size=8", "updates=4"]


@pytest.fixture
def config_flag(tmp_path, monkeypatch):
    """Writes the user's module and its YAML files into the working directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("annotated.py").write_text(USER_CODE)
    for group, class_name in {"data": "Points", "model": "Network", "loss": "Loss"}.items():
        Path(group).mkdir()
        Path(group, f"{class_name.lower()}.yaml").write_text(f"_target_: annotated.{class_name}")
    yield f"--config-dir={tmp_path}"
    sys.modules.pop("annotated", None)


@pytest.fixture(params=[None, "forkserver"])
def start_method(request):
    """The start method is unset in a new process, and `forkserver` once a library has read it."""
    previous_method = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield request.param
    multiprocessing.set_start_method(previous_method, force=True)


def list_workers():
    return sorted(path.name for path in Path().glob("worker-*"))


@linux_only
def test_workers_load_a_dataset_that_holds_a_lambda(train, config_flag, start_method):
    assert train(config_flag, *WITH_WORKERS).checkpoint.exists()
    assert list_workers() == ["worker-0", "worker-1"]


@linux_only
def test_the_python_api_runs_workers_and_restores_the_start_method(config_flag, start_method):
    kindling.train(config_flag, *WITH_WORKERS)
    assert list_workers() == ["worker-0", "worker-1"]
    assert multiprocessing.get_start_method(allow_none=True) == start_method


def test_classes_may_be_annotated_with_type_checking_imports(train, refusal, config_flag):
    arguments = [config_flag, "data=points", "model=network", "loss=loss", "+data.scale=3", "+loss.power=2"]
    run = train(*arguments, "+model.gain=2", "optimizer.lr=0.1", "updates=100")
    assert run.metrics["test"]["r2"] > 0.9
    assert kindling.load(run.checkpoint, trust=["annotated"]).members[0].network.gain == 2
    assert "gain" in refusal("train", *arguments, "+model.gian=2")


USER_PROGRAM = """
import atexit, ctypes, sys
from kindling.commands.process import load_command

load_command("train")
print("scipy.stats" in sys.modules)

from scipy import signal

print(signal.find_peaks([0, 2, 0, 3, 0])[0].tolist(), signal.medfilt([1, 9, 1, 1, 1]).tolist())
atexit.register(print, "exit handler", file=sys.stderr)
unclosed_file = open("output.txt", "w")
unclosed_file.write("buffered")
if sys.platform == "linux":
    ctypes.CDLL(None).printf(b"buffered in C")
sys.exit(3)
"""


@pytest.mark.slow
def test_deferred_libraries_work_and_no_output_is_lost_at_exit(tmp_path):
    process = subprocess.run([sys.executable, "-c", USER_PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert process.stdout == "False\n[1, 3] [1, 1, 1, 1, 1]\n" + "buffered in C" * (sys.platform == "linux")
    assert (process.returncode, process.stderr) == (3, "exit handler\n")
    assert (tmp_path / "output.txt").read_text() == "buffered"
