"""What is clustered: one vector per sample, and the columns that describe it. A `Source` reads them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from tqdm import tqdm

from kindling.clustering.points import Vectors
from kindling.core.config import Config, get_override_keys
from kindling.core.data import Data
from kindling.core.device import select_device
from kindling.core.errors import UserError
from kindling.core.instantiate import Spec
from kindling.runs.model import Model

NOT_ARGUMENTS = ("target", "labels", "batch_size")


@dataclass
class Items:
    index: pd.DataFrame  # names each sample in clusters.csv
    vectors: Vectors
    shown: pd.DataFrame  # the columns to profile, in the user's units
    target: str | None  # the one among them to compare the clusters with
    notes: list[str]


def create_feature_vectors(config: Config, model: Model, data: Data) -> Vectors:
    model.to(select_device(config["accelerator"]))

    def vectors(rows: np.ndarray) -> np.ndarray:
        parts = tqdm(np.array_split(rows, len(rows) // 256 + 1), "features", leave=False, disable=None)
        return np.concatenate([model.compute_features(data, part).numpy() for part in parts])

    return vectors


def get_source_spec(config: Config) -> Spec:
    return {key: value for key, value in config["data"].items() if key not in NOT_ARGUMENTS}


def validate_no_model_key(config: Config) -> None:
    if "model" in get_override_keys(config):
        raise UserError("model chooses a pretrained network for images, when there is no checkpoint. Leave it out.")
