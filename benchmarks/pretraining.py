"""What pretraining without labels gains over training from scratch, on the same few labels and test samples."""

from functools import reduce
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
import pandas as pd
from accuracy import table_cases
from measure import Bench, header, row, silence

TABLE_LABEL_COUNTS = (100, 500)
IMAGE_LABEL_COUNT = 100
IMAGE_BASELINE = ("model=convnet", "task.augment=strong", "updates=1000")  # as in experiment=self_supervised


def compare_on_tables(bench: Bench) -> None:
    """Each repeat draws other labels. The test file is fixed, so one pretraining run serves all repeats."""
    header("Table", "Labels", "Scratch error", "Pretrained error", "Ratio")
    ratios: dict[int, list[float]] = {label_count: [] for label_count in TABLE_LABEL_COUNTS}
    for name, (directory, target, metric) in table_cases(bench).items():
        data = ["data=table", f"data.path={directory / 'train.csv'}", f"data.test_path={directory / 'test.csv'}"]
        data += [f"data.target={target}", f"data.problem={'regression' if metric == 'rmse' else 'classification'}"]
        checkpoint = train_model(bench, *data, "task=self_supervised") / "model.ckpt"
        for label_count in TABLE_LABEL_COUNTS:
            errors = []
            for seed in range(bench.repeats):
                options = [*data, f"data.labels={label_count}", f"seed={seed}", f"evaluation.seed={seed}"]
                runs = [train_model(bench, *options), train_model(bench, *options, f"init_from={checkpoint}")]
                errors.append(compute_paired_errors(runs, metric))
            scratch, pretrained = map(geometric_mean, zip(*errors, strict=True))
            ratios[label_count].append(pretrained / scratch)
            row(name, label_count, f"{scratch:.5g}", f"{pretrained:.5g}", f"{pretrained / scratch:.3f}")
    for label_count, values in ratios.items():
        row("geometric mean", label_count, "", "", f"{geometric_mean(values):.3f}")
    row("geometric mean", "all", "", "", f"{geometric_mean(map(geometric_mean, ratios.values())):.3f}")


def compare_on_images(bench: Bench) -> None:
    """On Fashion-MNIST, and on `--photos`. Each repeat initializes the supervised runs with another seed."""
    cases = {"fashion": ["data=fashion"]}
    if bench.photos:
        cases[bench.photos.name] = ["data=images", f"data.path={bench.photos.resolve()}"]
    header("Images", "Labels", "Scratch accuracy", "Pretrained accuracy", "Gain in points")
    for name, data in cases.items():
        checkpoint = train_model(bench, *data, "task=self_supervised") / "model.ckpt"
        errors = []
        for seed in range(bench.repeats):
            options = [*data, f"data.labels={IMAGE_LABEL_COUNT}", f"seed={seed}"]
            scratch_run = train_model(bench, *options, *IMAGE_BASELINE)
            pretrained_run = train_model(bench, *options, f"init_from={checkpoint}")
            errors.append(compute_paired_errors([scratch_run, pretrained_run], "error_rate"))
        scratch, pretrained = (1 - mean(values) for values in zip(*errors, strict=True))
        row(name, IMAGE_LABEL_COUNT, f"{scratch:.1%}", f"{pretrained:.1%}", f"{100 * (pretrained - scratch):.1f}")


def train_model(bench: Bench, *overrides: str) -> Path:
    with silence():
        return bench.train(*overrides, *["updates=20"] * bench.quick)[1]


def compute_paired_errors(run_directories: list[Path], metric: str) -> list[float]:
    """Each run's RMSE or error rate on the samples that all scored. Fine-tuning skips copies of pretraining samples."""
    tables = [pd.read_csv(directory / "predictions.csv", index_col=0) for directory in run_directories]
    common_index = reduce(pd.Index.intersection, (table.index for table in tables))
    tables = [table.loc[common_index] for table in tables]
    if metric == "rmse":
        return [float(np.sqrt(np.mean((table["predicted"] - table["actual"]) ** 2))) for table in tables]
    return [float(np.mean(table["predicted"] != table["actual"])) for table in tables]
