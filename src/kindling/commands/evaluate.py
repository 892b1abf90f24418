"""evaluate: a checkpoint and new data with targets in, scores out."""

from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Subset

from kindling.commands.prediction_io import instantiate_custom_data, read_input, select_unseen
from kindling.core import files
from kindling.core.config import Config
from kindling.core.device import select_device
from kindling.core.errors import UserError
from kindling.core.item_hashes import scan_dataset
from kindling.core.library_logs import suppress_library_logs
from kindling.core.project import get_trusted_packages
from kindling.core.terminal import print_lines, print_table
from kindling.core.workarounds import accept_pytorch_lightning
from kindling.runs.loading import load
from kindling.runs.model import Model
from kindling.runs.trust import enable_targets
from kindling.targets.metrics import format_score, get_metric_title
lazy from kindling.data.torch_dataset import create_ordered_loader
lazy from kindling.evaluation.custom_metrics import score_batches
lazy from kindling.tasks.losses import create_loss

Scores = dict[str, float]


def main(config: Config) -> None:
    if config["trust"]:
        accept_pytorch_lightning()
    output_path = config["output"] and files.validate_output_path(config["output"], ".json")
    model = load(config["checkpoint"], trust=config["trust"])
    if isinstance(model, Model):
        scores = score_model(model.to(select_device(config["accelerator"])), config)
    else:
        with suppress_library_logs():  # Lightning has only now been imported.
            scores = score_module(model, config)
    print_table(
        ["score", "value"], [[get_metric_title(name), format_score(name, value)] for name, value in scores.items()]
    )
    if output_path:
        with files.claim_output(output_path):
            files.write_json(output_path, scores)
        print_lines(f"Wrote the scores to {output_path}.")


def score_model(model: Model, config: Config) -> Scores:
    data = read_input(model, config)
    print_lines(*data.notes)
    has_target = data.labelled if model.target.per_sample else np.ones(len(data), dtype=bool)
    if not has_target.any():
        raise UserError(f"No sample has a value of {model.target.name}, so there is nothing to score. Use predict.")
    indices = require_unseen(has_target, data.find_seen(model.learned))

    scores: Scores = {}
    if model.config.get("metrics") or not model.target.per_sample:
        specs = {key: model.config[key] for key in ("metrics", "loss")}
        specs = enable_targets(specs, get_trusted_packages(config["trust"]))
        loss = create_loss(specs["loss"], label_smoothing=model.config["label_smoothing"])
        scores |= score_batches([model.members], data, [indices], specs["metrics"], loss)
    if model.target.per_sample:
        predictions = model.predict_samples(data, indices)
        scores |= model.target.score(data.targets[indices], predictions, data.get_context(indices))
    return scores


def score_module(model: Any, config: Config) -> Scores:
    """A LightningDataModule chooses its test samples itself."""
    data = instantiate_custom_data(model.config, config)
    if isinstance(data, DataLoader):
        is_seen = np.isin(scan_dataset(data.dataset).input_hashes, np.asarray(model.content.get("learned", [])))
        indices = require_unseen(np.ones(len(is_seen), dtype=bool), is_seen)
        options = {name: getattr(data, name) for name in ("batch_size", "collate_fn", "num_workers")}
        data = create_ordered_loader(Subset(data.dataset, indices.tolist()), options)
    return model.test(data, accelerator=config["accelerator"])


def require_unseen(has_target: np.ndarray, is_seen: np.ndarray) -> np.ndarray:
    indices, notes = select_unseen(has_target, is_seen)
    if not len(indices):
        raise UserError("The model learned from every sample that has a target, so no score would be honest.")
    print_lines(*notes, f"Scoring {len(indices):,} samples.")
    return indices
