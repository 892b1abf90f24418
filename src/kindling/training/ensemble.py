"""`ensemble`: members with different settings in one model, and how a search chooses those settings."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kindling.core.config import diff_dicts, flatten_config
from kindling.core.errors import UserError
from kindling.core.settings import Settings
from kindling.runs.model import Model
from kindling.training.defaults import resolve_reading_defaults

# Members share the data, its encoding, the loss and the calibration. Beside `model` and `optimizer`, these may differ.
ENTRY_KEYS = ("updates", "muon", "patience", "data.batch_size", "trainer.max_epochs", "trainer.check_val_every_n_epoch")


def can_differ(key: str, settings: Settings) -> bool:
    section, _, name = key.partition(".")
    if section == "model":
        return name.partition(".")[0] not in settings.source_class.model_keys
    return section == "optimizer" or key in ENTRY_KEYS


def get_shared_values(settings: Settings) -> dict[str, Any]:
    """The values that all entries must agree in. Those of a plain network differ, as it has its own preprocessing."""
    values = flatten_config(resolve_reading_defaults(settings).config)
    return {key: value for key, value in values.items() if not can_differ(key, settings)}


def resolve_ensemble(requested: Settings, resolved: Settings, resolve: Callable[[Settings], Settings]) -> Settings:
    """For the keys that can differ, each entry gets the `auto` values that a run with its settings would get."""
    common = flatten_config(resolved.config)
    for key in (key for entry in requested.ensemble for key in entry):
        if key not in common:
            raise UserError(f"ensemble: this run has no key {key}.")
        if not can_differ(key, resolved):
            allowed = ", ".join(["the model", "the optimizer", *ENTRY_KEYS])
            raise UserError(f"ensemble: members cannot differ in {key}, only in {allowed}.")
        if key.startswith("model.") and (requested.init_from or resolved.transfer == "frozen"):
            raise UserError(f"ensemble: members cannot differ in {key}, as they start from one trained network.")
    if not requested.ensemble:
        return resolved
    if resolved.members < len(requested.ensemble) and requested.members != "auto":
        raise UserError(f"ensemble has {len(requested.ensemble)} entries. Raise members to at least that.")
    entries = []
    for entry in requested.ensemble:
        entry_settings = resolve(resolve_reading_defaults(requested.replace(entry)))
        changes = diff_dicts(common, flatten_config(entry_settings.config))
        entries.append({key: value for key, value in changes.items() if can_differ(key, resolved)})
    return resolved.replace({"ensemble": entries, "members": max(resolved.members, len(entries))})


def adapt_initial_model(entry_settings: Settings, settings: Settings, initial_model: Model) -> Model:
    """The run's initial model, with the network of one entry."""
    return replace(initial_model, network=initial_model.network | diff_dicts(settings.model, entry_settings.model))


def get_entries(settings: Settings) -> list[dict[str, Any]]:
    """A run without an ensemble has one entry, which changes nothing."""
    return settings.ensemble or [{}]


def assign_member_configs(settings: Settings) -> list[tuple[Settings, np.ndarray]]:
    """Each entry's settings, and the indices of the members that get them."""
    if not settings.ensemble:
        return [(settings, np.arange(settings.members))]
    index_lists = np.array_split(range(settings.members), len(settings.ensemble))
    return [
        (settings.replace(entry | {"members": len(indices)}), indices)
        for entry, indices in zip(settings.ensemble, index_lists, strict=True)
    ]


def select_greedily(residuals: Sequence[np.ndarray], count: int, *, power: int) -> list[int]:
    """Greedy ensemble selection (Caruana et al., 2004), starting from the first candidate.

    Each step adds the candidate that most lowers the error of the average, even if it has been selected before.
    """
    selected, total = [0], residuals[0]
    while len(selected) < count:
        errors = [np.mean(np.abs(total + candidate) ** power) for candidate in residuals]
        selected.append(int(np.argmin(errors)))
        total = total + residuals[selected[-1]]
    return selected
