"""IDs that differ only in spelling, such as `North Road` and `north road`, name one series."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from kindling.data.notes import format_names
from kindling.data.series.columns import LongRows
from kindling.data.series.timestamps import read_timestamps
from kindling.data.sheet import normalize_name

MIN_SEPARATE_SHARE = 0.1  # of an ID's rows. A rarer spelling is a typing error, where times cannot decide.


def merge_id_spellings(rows: LongRows) -> tuple[LongRows, list[str]]:
    """The rows with each variant of an ID assigned to its most frequent spelling, and notes on what was done."""
    if not rows.columns.id or rows.columns.merge_case is False:
        return rows, []
    keys = rows.ids.map(_normalize_id).groupby(list(rows.ids), sort=False).ngroup().to_numpy()
    if keys.max(initial=-1) + 1 == len(keys):
        return rows, []

    counts = np.bincount(rows.series[rows.series >= 0], minlength=len(keys))
    main = pd.Series(counts).groupby(keys).transform("idxmax").to_numpy()  # [series] its most frequent spelling
    is_variant = main != np.arange(len(keys))
    separate = is_variant & _find_separate(rows, main, counts) & (rows.columns.merge_case is not True)
    merged = is_variant & ~separate

    notes = []
    if merged.any():
        notes.append(
            f"IDs read as another spelling: {_list_pairs(rows, merged, main, 'as')}. "
            "data.merge_case=false keeps them apart."
        )
    if separate.any():
        notes.append(
            f"Separate series that are spelt alike: {_list_pairs(rows, separate, main, 'and')}. "
            "data.merge_case=true joins them."
        )
    indices = (np.cumsum(~merged) - 1)[np.where(merged, main, np.arange(len(keys)))]
    series = np.append(indices, -1).astype(np.int32)[rows.series]
    stamps = rows.stamps if rows.columns.time else read_timestamps(rows.sheets, None, series=series)
    return replace(rows, ids=rows.ids[~merged].reset_index(drop=True), series=series, stamps=stamps), notes


def _normalize_id(text: str) -> str:
    """Ignore case, spacing, a final period, and the `.0` that a program appends to integers in a column with blanks."""
    return re.sub(r"^(-?\d+)\.0+$", r"\1", normalize_name(text)).removesuffix(".")


def _find_separate(rows: LongRows, main: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[series] whether it is a series of its own: it has another target than its `main` spelling at the same time."""
    if rows.columns.repeats or not rows.columns.time:  # Rows of one series may then share a time.
        return counts >= MIN_SEPARATE_SHARE * np.bincount(main, weights=counts)[main]
    selected = np.append(np.bincount(main)[main] > 1, False)[rows.series] & ~np.isnan(rows.target)
    series = rows.series[selected]
    cells = pd.DataFrame({"series": series, "time": rows.stamps.codes[selected], "target": rows.target[selected]})
    is_main = series == main[series]
    variants = cells[~is_main].assign(main=main[series[~is_main]])
    pairs = variants.merge(
        cells[is_main], left_on=["main", "time"], right_on=["series", "time"], suffixes=("", "_main")
    )
    return np.isin(np.arange(len(main)), pairs.loc[pairs["target"] != pairs["target_main"], "series"])


def _list_pairs(rows: LongRows, selected: np.ndarray, main: np.ndarray, conjunction: str) -> str:
    def format_id(series: int) -> str:
        return repr(", ".join(filter(None, rows.ids.iloc[series])))

    indices = np.flatnonzero(selected).tolist()
    pairs = [f"{format_id(series)} {conjunction} {format_id(main[series])}" for series in indices]
    return format_names(pairs, 5)
