"""Images as vectors to cluster."""

import numpy as np
import pandas as pd
from sklearn.preprocessing import normalize

from kindling.clustering.items import Items, create_feature_vectors, get_source_spec, validate_no_model_key
from kindling.clustering.methods import validate_size
from kindling.core.config import Config
from kindling.core.errors import UserError
from kindling.core.instantiate import instantiate
from kindling.networks.building import build_member
from kindling.runs.model import Model


def read_items(config: Config, model: Model | None) -> Items:
    if model:
        validate_no_model_key(config)
    if not (model or config.get("model", {}).get("pretrained")):
        raise UserError("Images are grouped by a network's features. Give checkpoint=..., or a pretrained model.")
    spec = get_source_spec(config)
    if config["data"]["target"]:
        spec |= {"target": config["data"]["target"], "problem": "classification"}
    source = instantiate(spec, "data", inherited=model and model.encoder)
    data = source.encode(np.arange(len(source.samples.labelled)))
    validate_size(config["method"], len(data))  # before any weights are fetched
    if model is None:
        if config["model"].get("quarters") == "auto":
            config["model"]["quarters"] = True
        if config["model"].get("size") == "auto":
            config["model"]["size"] = source.get_preset(len(data), "frozen")["model.size"]
        model = Model(
            encoder=data.encoder,
            network=config["model"],
            members=[build_member(config["model"], data.encoder.create_scaler(), 1)],
        )
    target = data.target.name if data.labelled.any() else None
    shown = {target: pd.Categorical(data.target.decode_labels(data.targets))} if target else {}
    notes = [note for note in source.notes if note.startswith(("Read", "Classes"))]  # The others are about training.
    features = create_feature_vectors(config, model, data)  # Their direction says more than their length.
    return Items(
        data.index, lambda rows: normalize(features(rows)), pd.DataFrame(shown, data.index.index), target, notes
    )
