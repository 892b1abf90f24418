"""predict: a checkpoint and new data in, predictions or embeddings out."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from kindling.commands.prediction_io import convert_to_frame, instantiate_custom_data, predict_and_score, read_input
from kindling.core import files, rules
from kindling.core.config import Config
from kindling.core.device import select_device
from kindling.core.errors import UserError
from kindling.core.library_logs import suppress_library_logs
from kindling.core.terminal import print_lines, print_table
from kindling.core.workarounds import accept_pytorch_lightning
from kindling.runs.loading import load
from kindling.runs.model import Model

MAX_PRINTED_ROWS = 30
MAX_PRINTED_EMBEDDINGS = 4


def main(config: Config) -> None:
    rules.validate_value("embeddings", config["embeddings"], rules.Flag)
    if config["trust"]:
        accept_pytorch_lightning()
    model = load(config["checkpoint"], trust=config["trust"])
    is_tabular = config["embeddings"] or (isinstance(model, Model) and model.target.per_sample)
    suffixes = [".csv"] if is_tabular else [".csv", ".pt"]
    output = config["output"] and files.validate_output_path(config["output"], *suffixes)
    if output and config["input"] and output.exists() and output.samefile(config["input"]):
        raise UserError(f"output={output} would overwrite the input. Choose another name.")
    if isinstance(model, Model):
        _run_model(model.to(select_device(config["accelerator"])), config, output)
    else:
        _run_module(model, config, output)


def _run_model(model: Model, config: Config, output: Path | None) -> None:
    data = read_input(model, config)
    if config["embeddings"]:
        _write_embeddings(model.embed_requested(data), output)
        print_lines(*data.notes)
        return
    frame, notes = predict_and_score(model, data)
    if model.target.per_sample:
        _write_table(frame, "predictions", output)
    else:
        tensor = torch.from_numpy(np.stack(frame["predicted"].tolist()))
        _write_tensors(tensor, convert_to_frame([tensor]), output)
    print_lines(*notes)


def _run_module(model: Any, config: Config, output: Path | None) -> None:
    run = model.embed if config["embeddings"] else model.predict
    with suppress_library_logs():  # Lightning has only now been imported.
        result = run(instantiate_custom_data(model.config, config), accelerator=config["accelerator"])
    if config["embeddings"]:
        _write_embeddings(result, output)
    else:
        _write_tensors(result, convert_to_frame(result), output)


def _write_embeddings(frame: pd.DataFrame, output: Path | None) -> None:
    columns = frame.filter(regex=r"^embedding_\d+$").columns
    _write_table(frame if output else frame.drop(columns=columns[MAX_PRINTED_EMBEDDINGS:]), "embeddings", output)
    print_lines(f"Each has {len(columns):,} values." + ("" if output else " output=embeddings.csv saves all of them."))


def _write_tensors(tensors: Any, frame: pd.DataFrame | None, output: Path | None) -> None:
    """`frame` is None where the predictions do not fit a table."""
    if output and output.suffix.lower() == ".pt":
        with files.claim_output(output), files.replace_atomically(output) as partial:
            torch.save(tensors, partial)
        print_lines(f"Wrote the predictions to {output}. torch.load reads them.")
    elif frame is None:
        raise UserError("The predictions do not fit a table. output=predicted.pt saves them as they are.")
    else:
        _write_table(frame, "predictions", output)


def _write_table(frame: pd.DataFrame, noun: str, output: Path | None) -> None:
    if output:
        with files.claim_output(output):
            files.write_csv(frame, output)
        print_lines(f"Wrote {len(frame):,} {noun} to {output}.")
        return
    cells = frame[:MAX_PRINTED_ROWS].map(lambda cell: f"{cell:.6g}" if isinstance(cell, float) else str(cell))
    print_table(list(frame.columns), cells.to_numpy().tolist())
    if len(frame) > MAX_PRINTED_ROWS:
        print_lines(f"These are the first {MAX_PRINTED_ROWS} of {len(frame):,}. output=predicted.csv saves them all.")
