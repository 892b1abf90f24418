"""A table's rows as vectors to cluster."""

import numpy as np
import pandas as pd
import torch

from kindling.clustering.items import Items, create_feature_vectors, get_source_spec, validate_no_model_key
from kindling.clustering.points import BATCH, Vectors, sample_indices
from kindling.core.config import Config
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate
from kindling.data.sheet import Sheet
from kindling.data.sheet.labels import infer_problem, read_labels
from kindling.data.table.columns import Column, encode_columns, list_slots
from kindling.data.table.encoder import TableEncoder
from kindling.data.table.fitting import fit_columns
from kindling.networks.scaling import Scaler
from kindling.runs.model import Model

FARTHEST = 6.0  # standard deviations; an outlier beyond would take a cluster for itself
CYCLIC = ("day of year", "hour", "weekday")  # these would group dates that lie years apart


def read_items(config: Config, model: Model | None) -> Items:
    validate_no_model_key(config)
    spec = get_source_spec(config)
    encoder, target = model.encoder if model else None, config["data"]["target"]
    if encoder is not None and not isinstance(encoder, TableEncoder):
        raise UserError("The checkpoint was not trained on a table. For images, add data=images.")
    table = instantiate(spec, "data", target=None, inherited=encoder)
    sheet = table.sheets[0]
    if model and encoder:
        columns, notes = encoder.columns, ["The checkpoint chooses the columns, and turns them into features."]
        target = target or (encoder.target.name if sheet.has(encoder.target.name) else None)
        vectors = create_feature_vectors(config, model, encoder.read_sheet(sheet))
    else:
        target = target and sheet.find(target)
        table.features = [name for name in table.features if name != target]
        columns = fit_columns(table, np.arange(len(sheet)))
        notes = [note for note in table.notes if note.startswith("Left out")]
        vectors = scale_rows(sheet, columns, clip=table.clip)
    shown = {column["name"]: read_original_values(sheet, column["name"], column["kind"]) for column in columns}
    notes.insert(0, f"Read {len(sheet):,} rows from {sheet.source}. Grouping by: {', '.join(shown)}.")
    if target and (infer_problem(sheet, target) if spec["problem"] == "auto" else spec["problem"]) == "regression":
        shown[target] = read_original_values(sheet, target, "number")
    elif target:
        shown[target] = read_labels([sheet], target).replace("", None).astype("category")
    return Items(pd.DataFrame({"row": range(len(sheet))}), vectors, pd.DataFrame(shown), target, notes)


def scale_rows(sheet: Sheet, columns: list[Column], *, clip: bool) -> Vectors:
    """Numbers in standard deviations from their median, then one-hot categories."""
    numbers, categories = list_slots(columns)
    kept = [slot[1] not in CYCLIC for slot in (*numbers, *categories)]
    inputs = torch.from_numpy(encode_columns([sheet], columns)[:, kept])
    levels = [count for _, part, count in categories if part not in CYCLIC]
    scaler = Scaler(sum(kept) - len(levels), levels, clip=False)
    few = inputs[sample_indices(len(inputs), 10 * BATCH, seed=0)]
    scaler.fit(few)
    scaler.gain = torch.tensor(
        [1 / _compute_spread(values.double().numpy()) for values in few.T[: scaler.numbers]]
    ).float()
    bound = FARTHEST if clip else np.inf
    return lambda rows: scaler(inputs[rows]).clamp(-bound, bound).numpy()


def _compute_spread(values: np.ndarray) -> float:
    """The standard deviation with the outer hundredths pulled in. Quartiles could both lie within one cluster."""
    known = np.sort(values[~np.isnan(values)])
    if len(known) < 3:
        return np.inf
    outer = len(known) // 100 + 1
    return known.clip(known[outer], known[-1 - outer]).std() or known.std() or np.inf


def read_original_values(sheet: Sheet, name: str, kind: str) -> pd.Series:
    read = {"number": sheet.numbers, "date": sheet.clock}.get(kind, sheet.text)
    return pd.Series(read(name), dtype="category" if kind in ("category", "text") else None)
