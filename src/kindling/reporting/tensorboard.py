"""What TensorBoard shows beside the curves."""

import io
import itertools
import re
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from lightning.fabric.utilities import move_data_to_device
from PIL import Image
from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard import SummaryWriter
from torch.utils.tensorboard.summary import hparams

from kindling.core.settings import Settings
from kindling.core.terminal import print_lines
from kindling.core.workarounds import add_summary, defer_interrupt
from kindling.reporting.canvas import Sections
from kindling.reporting.description import get_effective_settings
from kindling.reporting.redaction import build_redactor
from kindling.reporting.result import DataResult, Result
from kindling.runs.names import get_data_name, get_network_name, list_training_overrides

MAX_MODULES = 100  # tracing a larger network takes seconds


def get_hyperparameters(settings: Settings) -> dict[str, Any]:
    """The dotted keys that distinguish runs, with short and plain values."""
    values: dict[str, Any] = {}
    for key, value in get_effective_settings(settings).items():
        if key == "baselines":
            continue
        if key.endswith("._target_"):
            key, value = key.removesuffix("._target_"), value.rpartition(".")[2]
        elif key.endswith("path"):
            value = Path(str(value)).name
        values[key] = value if type(value) in (int, float) else str(value)
    return values | {"model": get_network_name(settings.config)}


@defer_interrupt()
def log_settings(directory: Path, settings: Settings, scores: dict[str, float] | None = None) -> None:
    """Add a run that has ended to the HParams tab, with its main score by its tag.

    The tab opens on five settings, and the scalars lie beyond the edge of a laptop's screen. It takes those that differ
    between runs, by name with capitals first. So the score is a setting too, and the overrides are one column.
    TensorBoard reads only a run's first record, which is why none is written before the score is known.
    """
    values = get_hyperparameters(settings)
    if "data" in values:
        values["data.class"] = values.pop("data")
    # A column shows about 14 characters, so `data.horizon=7` becomes `horizon=7`.
    overrides = " ".join(re.sub(r"^\+*(\w+\.)*", "", entry) for entry in list_training_overrides(settings.config))
    leading: dict[str, Any] = {
        "Data": get_data_name(settings.config),
        "Model": values.pop("model"),
        "Overrides": build_redactor(settings.config)(overrides) or "none",
    }
    leading |= {f"Score: {tag}": score for tag, score in (scores or {}).items()}
    # TensorBoard would apply one run's declaration of columns to all runs. Without any, it lists those of every run.
    _declaration, start, _end = hparams(leading | values, {})
    with SummaryWriter(str(directory)) as writer:
        add_summary(writer, start)


@defer_interrupt()
def log_scores(directory: Path, scores: dict[str, float], step: int) -> None:
    """A trial's final scores, by tag. The copies under `Score/` sort first in every tab."""
    with SummaryWriter(str(directory)) as writer:
        for tag, value in scores.items():
            writer.add_scalar(tag, value, step)
            writer.add_scalar(f"Score/{tag}", value, step)


def log_result(result: Result, sections: Sections) -> None:
    """Scores, figures, the graph and the projector. Written again, they replace what was there."""
    metrics, step = result.metrics, result.metrics["updates"]
    with defer_interrupt(), SummaryWriter(str(result.folder)) as writer:
        for tag, value in get_main_scores(result).items():
            writer.add_scalar(f"Score/{tag}", value, step)
        for name, scores in metrics["baselines"].items():
            if metrics["metric"] in scores:
                writer.add_scalar(f"versus/{name}/{metrics['metric']}", scores[metrics["metric"]], step)
        for picture in itertools.chain(*sections.values()):
            for number, png in enumerate(picture.pngs, start=1):
                _add_image(writer, f"visuals/{picture.name}" + (f" ({number})" if number > 1 else ""), png, step)
        if isinstance(result, DataResult):  # A LightningModule has logged its own scores.
            for name, value in metrics["test"].items():
                if name != "mse":
                    writer.add_scalar(f"test/{name}", value, step)
            _add_validation_means(writer, result)
            _add_graph(writer, result)
    if isinstance(result, DataResult):
        result.data.encoder.log_to_tensorboard(result)


def get_main_scores(result: Result) -> dict[str, float]:
    """The score that the run is judged by, by its tag. There is none after pretraining."""
    metric, scores = result.metrics.get("metric"), result.metrics.get("validation", {}) | result.metrics["test"]
    if scores.get(metric) is None:
        return {}
    return {f"test/{metric}" if isinstance(result, DataResult) else str(metric): scores[metric]}


def _add_validation_means(writer: SummaryWriter, result: DataResult) -> None:
    """The curves of several validated fits lie in subdirectories, so the run's own row would have no such score."""
    curve_sets = [fit_result.curves for fit_result in result.fits if "validation/loss" in fit_result.curves]
    for tag in curve_sets[0] if len(curve_sets) > 1 else ():
        if tag.startswith("validation/") and tag != "validation/loss":  # The fits may scale their losses differently.
            last_values = [curves[tag][-1][1] for curves in curve_sets if tag in curves]
            writer.add_scalar(tag, np.mean(last_values), result.metrics["updates"])


def _add_image(writer: SummaryWriter, tag: str, png: bytes, step: int) -> None:
    width, height = Image.open(io.BytesIO(png)).size
    image = Summary.Image(width=width, height=height, colorspace=4, encoded_image_string=png)
    add_summary(writer, Summary(value=[Summary.Value(tag=tag, image=image)]), step)


def _add_graph(writer: SummaryWriter, result: DataResult) -> None:
    member = result.models[0].members[0]
    if len(list(member.modules())) > MAX_MODULES:
        return
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            inputs = move_data_to_device(result.model_data.inputs[np.arange(2)], member.center.device)
            writer.add_graph(member.eval(), (inputs,))
    except Exception as error:  # The tracer raises many types, and the trained model does not depend on it.
        cause = str(error).strip().partition("\n")[0][:200]
        print_lines(f"TensorBoard shows no graph, as torch.jit.trace raised {type(error).__name__}: {cause}")
