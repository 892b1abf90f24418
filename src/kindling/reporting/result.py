"""A finished run, as the terminal, TensorBoard, the report page and `kindling.train` show it."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kindling.core.data import Data
from kindling.core.settings import Settings
from kindling.core.split import Split
from kindling.core.target import Predictions
from kindling.core.terminal import format_command
from kindling.evaluation.scoring import Evaluation
from kindling.reporting.equation import Equation, find_equations
from kindling.runs.fit_result import FitResult
from kindling.runs.model import Model


@dataclass(frozen=True, kw_only=True, repr=False)
class Result:
    """What every run has. A run of the user's LightningModule has no more."""

    folder: Path
    settings: Settings
    notes: list[str]  # what was read, chosen and left out
    model: Any  # as it was saved
    metrics: dict[str, Any]  # as in metrics.json
    fits: list[FitResult]

    @property
    def command(self) -> str:
        """The command line that repeats the run."""
        return format_command("train", *self.settings.command)

    @property
    def requested_updates(self) -> int | None:
        """The value of `updates` on the command line. The settings hold it rounded up to whole epochs."""
        values = [entry.partition("=")[2] for entry in self.settings.command if entry.startswith("updates=")]
        return int(values[-1]) if values and values[-1].isdecimal() else None

    def __repr__(self) -> str:
        return f"Result(folder={str(self.folder)!r}, test={self.metrics['test']})"

    def _repr_html_(self) -> str:
        """A notebook shows the report."""
        page = html.escape((self.folder / "report.html").read_text())
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 800px; border: 0"></iframe>'


@dataclass(frozen=True, kw_only=True, repr=False)
class DataResult(Result):
    """A run whose data Kindling has split and scored."""

    model: Model
    data: Data
    model_data: Data  # what `models` take: `data`, or the features that a frozen backbone gave it
    splits: list[Split]
    members: list[list[Split]]  # for each split, those of its members
    models: list[Model]  # one per split, which never saw that split's test samples
    evaluation: Evaluation | None  # None after pretraining
    predicted: dict[str, pd.DataFrame] = field(default_factory=dict)  # the files of `data.to_predict`, by name
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # those of `Encoder.create_result_tables`

    @cached_property
    def equations(self) -> list[Equation]:
        """Those of the saved model, if it is linear."""
        is_linear = self.evaluation is not None and self.settings.model.get("depth") == 0
        return find_equations(self.model, self.data, self.splits[0].train) if is_linear else []

    def get_test_values(self) -> tuple[np.ndarray, Predictions]:
        """The targets of the test samples, and the network's predictions of them."""
        assert self.evaluation is not None
        return self.data.targets[self.evaluation.rows], self.evaluation.predictions
