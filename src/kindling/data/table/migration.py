"""Migrations of the table configs and checkpoints of earlier formats."""

from typing import Any

from kindling.core.config import Config, set_missing_values
from kindling.data.table.text import hash_terms

# Keys that format 1 lacked, with the values that give its behavior.
FORMAT_1_VALUES: dict[str, Any] = {
    "data.id": None,
    "data.text": [],
    "data.transform": "none",
    "data.merge_case": True,
    "data.keep_outliers": True,
}


def upgrade_config(config: Config) -> None:
    if config["format"] == 1:
        set_missing_values(config, FORMAT_1_VALUES)


def upgrade_checkpoint(content: dict[str, Any]) -> None:
    encoder = content["encoder"]
    if content["format"] == 1:
        offset = encoder.pop("target_offset")
        if "classes" not in encoder["target"]:
            encoder["target"]["offset"] = offset
    for column in encoder["columns"]:
        if "ngrams" in column:  # Formats 1 and 2 stored the n-grams themselves.
            column["ngram_hashes"] = hash_terms(column.pop("ngrams"))
