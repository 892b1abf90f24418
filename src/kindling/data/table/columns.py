"""How numbers, dates, categories and text become a row of floats."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kindling.data.sheet import Sheet, normalize_name
from kindling.data.sheet.labels import find_conflicting_spellings, map_distinct
from kindling.data.sheet.statistics import compute_offset
from kindling.data.table import text
from kindling.data.table.levels import find_level_codes, hash_private_levels

Column = dict[str, Any]  # name, kind ("number", "date", "category" or "text"), and what was learned about it


def read_column(sheets: list[Sheet], name: str, kind: str) -> pd.Series:
    """One column of several files: float64 for numbers, days since 1970 for dates, folded text for categories."""
    if kind == "number":
        return pd.Series(np.concatenate([sheet.numbers(name) for sheet in sheets]))
    if kind == "date":
        days = [(sheet.clock(name) - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1) for sheet in sheets]
        return pd.Series(np.concatenate(days))
    written = pd.concat([sheet.text(name) for sheet in sheets], ignore_index=True).fillna("")
    return written if kind == "text" else map_distinct(written, _level)


def get_column_values(sheets: list[Sheet], column: Column) -> pd.Series:
    """Like `read_column`, but the levels of a fitted category that differ only in case stay as they are written."""
    values = read_column(sheets, column["name"], column["kind"])
    if not column.get("cased"):
        return values
    written = read_column(sheets, column["name"], "text")
    return written.where(find_level_codes(written, column["cased"]) >= 0, values)


def _level(cell: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", normalize_name(cell))  # A program that met a blank writes the code 3 as 3.0.


def fit_column(sheet: Sheet, name: str, kind: str, rows: np.ndarray, most_levels: int) -> Column:
    column: Column = {"name": name, "kind": kind}
    if kind == "category":
        column["cased"] = find_conflicting_spellings(read_column([sheet], name, "text").iloc[rows])
    values = get_column_values([sheet], column).iloc[rows]
    if kind == "text":
        return column | text.fit_ngrams(values) | {"blanks": bool((values == "").any())}
    if kind == "category":
        return column | {"levels": _choose_levels(values.value_counts(), most_levels)}
    limits = [float(values.min()), float(values.max())]
    return column | {"offset": compute_offset(values.to_numpy()), "blanks": bool(values.isna().any()), "range": limits}


def _choose_levels(counts: pd.Series, most_levels: int) -> list[str]:
    repeated = counts[counts > 1] if counts.max() > 1 else counts
    return sorted(repeated.index[:most_levels])


def add_levels(sheet: Sheet, column: Column, rows: np.ndarray, most_levels: int) -> Column:
    """An inherited category, with the levels of these rows that it lacks appended."""
    counts = get_column_values([sheet], column).iloc[rows].value_counts()
    is_new = find_level_codes(counts.index.to_series(), column["levels"]) < 0
    added = _choose_levels(counts[is_new & (counts > 1)], max(0, most_levels - len(column["levels"])))
    return column | {"levels": column["levels"] + added, "added_levels": column.get("added_levels", 0) + len(added)}


def anonymize_column(sheet: Sheet, column: Column, rows: np.ndarray) -> Column:
    """The column with its private levels hashed. Their codes stay the same."""
    if column["kind"] != "category":
        return column
    counts = get_column_values([sheet], column).iloc[rows].value_counts()
    keys = [key for key in ("levels", "cased") if key in column]
    return column | {key: hash_private_levels(column["name"], column[key], counts) for key in keys}


def list_slots(columns: list[Column]) -> tuple[list[tuple[str, str]], list[tuple[str, str, int]]]:
    """The number slots as (column, part), with those of text last, and the category slots as (column, part, levels)."""
    numbers, vectors, categories = [], [], []
    for column in columns:
        name, kind = column["name"], column["kind"]
        if kind == "category":
            categories.append((name, "code", len(column["levels"])))
            continue
        if kind == "text":
            vectors += [(name, "text")] * text.get_vector_size(column)
            continue
        numbers.append((name, "value"))
        if kind == "date":
            numbers += [(name, "day of year"), (name, "hour")]
            categories.append((name, "weekday", 7))
        if column["blanks"]:
            categories.append((name, "blank", 1))
    return numbers + vectors, categories


def encode_columns(sheets: list[Sheet], columns: list[Column]) -> np.ndarray:
    """float32 [rows, slots]. A missing number is NaN; an unseen category is -1."""
    slots: dict[tuple, list[int]] = {}
    for position, slot in enumerate(slot for group in list_slots(columns) for slot in group):
        slots.setdefault(slot[:2], []).append(position)
    encoded = np.empty((sum(map(len, sheets)), sum(map(len, slots.values()))), dtype=np.float32)
    for column in columns:
        for part, cells in _parts(column, get_column_values(sheets, column)).items():
            if positions := slots.get((column["name"], part)):
                encoded[:, positions[0] : positions[-1] + 1] = np.asarray(cells).reshape(len(encoded), -1)
    return encoded


def _parts(column: Column, values: pd.Series) -> dict[str, Any]:
    if column["kind"] == "category":
        return {"code": find_level_codes(values, column["levels"])}
    if column["kind"] == "text":
        return {"text": text.compute_vectors(values, column)} if text.get_vector_size(column) else {}
    parts = {"value": values - column["offset"], "blank": np.where(values.isna(), 0, -1)}
    if column["kind"] == "date":  # 1 January 1970 was a Thursday.
        parts |= {
            "day of year": values % 365.2425,
            "hour": values % 1 * 24,
            "weekday": ((values + 3) // 1 % 7).fillna(-1),
        }
    return parts
