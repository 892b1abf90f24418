"""Cells that list several labels, such as `comedy|drama`."""

import shlex

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.sheet import Sheet
from kindling.data.sheet.labels import encode_labels, list_missing_labels, map_distinct, normalize_label

LABEL_SEPARATORS = "|;,/+ "


def read_label_lists(sheets: list[Sheet], name: str, separator: str) -> tuple[pd.Series, np.ndarray]:
    """Each label as written, indexed by its row, and a mask of the rows whose labels are known.

    A blank cell has no labels. The labels are unknown in a cell such as `?`, and in a file whose column is all blank.
    """
    columns = [sheet.text(name).fillna("" if sheet.find_filled(name).any() else "?") for sheet in sheets]
    cells = pd.concat(columns, ignore_index=True)
    labels = cells.str.split(separator, regex=False).explode().astype("str").str.strip()
    is_known = ~cells.str.casefold().isin(list_missing_labels(labels) - {""})
    labels = labels[is_known[labels.index].to_numpy() & (map_distinct(labels, normalize_label) != "").to_numpy()]
    return labels.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True), is_known.to_numpy()


def encode_label_lists(labels: pd.Series, is_known: np.ndarray, vocabulary: list[str]) -> np.ndarray:
    """The result of `read_label_lists` as 0 or 1, [rows, labels]. A label outside `vocabulary` is ignored."""
    values = np.zeros((len(is_known), len(vocabulary)), dtype=np.float32)
    codes = encode_labels(labels, vocabulary)
    values[labels.index[codes >= 0], codes[codes >= 0]] = 1
    values[~is_known] = np.nan
    return values


def validate_single_label(labels: pd.Series, source: str, name: str) -> None:
    """Refuse cells that list several labels. Unlike the parts of a path or a pair, these move between positions."""
    distinct = pd.Series(labels[labels != ""].unique())
    for separator in LABEL_SEPARATORS:
        lists = distinct.str.split(separator, regex=False)
        parts = lists.explode().str.strip()
        positions = parts.groupby(level=0).cumcount().groupby(parts.to_numpy()).nunique()
        # The other separators also occur in phrases and pairs, so they need more evidence.
        has_many_combinations = lists.str.len().nunique() > 1 and len(distinct) >= 2 * len(positions)
        is_list = has_many_combinations or (separator in "|;" and len(distinct) > len(positions))
        if is_list and (positions > 1).mean() >= 0.5:
            option = shlex.quote(f"data.label_separator={separator}")
            raise UserError(
                f"{source}: the target {name!r} lists several labels per row, as in "
                f"{distinct[lists.str.len().idxmax()]!r}. Add {option} to predict each label, or "
                f"data.problem=classification to treat each of the {len(distinct):,} combinations as one class."
            )
