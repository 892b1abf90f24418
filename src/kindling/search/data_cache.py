"""Trials that read, split and encode the data in the same way do so once."""

import pandas as pd

from kindling.core.settings import Settings
from kindling.pipeline import LoadedData, load_data
from kindling.runs.model import Model
from kindling.training.ensemble import get_shared_values

MAX_ENTRIES = 2  # A table has one encoding for the ReLU network, and one for the plain networks.
IGNORED_KEYS = ("run_dir", "command", "members", "evaluation.validation")  # `load_data` reads none of them.


class DataCache:
    """A `pipeline.Loader` for the trials of one search."""

    def __init__(self) -> None:
        self.entries: dict[str, LoadedData] = {}  # The most recently used is the last.

    def __call__(self, settings: Settings, source_model: Model | None, frame: pd.DataFrame | None) -> LoadedData:
        key = repr({name: value for name, value in get_shared_values(settings).items() if name not in IGNORED_KEYS})
        loaded = self.entries.pop(key, None)
        if len(self.entries) == MAX_ENTRIES:
            del self.entries[next(iter(self.entries))]
        self.entries[key] = loaded or load_data(settings, source_model, frame)
        return self.entries[key]
