"""Blank cells in known columns. A blank is a value in a series whose history has blanks too."""

import numpy as np

from kindling.data.series.columns import BLANK_LEVEL, Columns
from kindling.data.series.panel import Panel


def get_known_values(line: Panel, columns: Columns, name: str) -> np.ndarray:
    return line.values[:, 1 + len(columns.features) + columns.known.index(name)]  # [positions]


def find_blanks(line: Panel, columns: Columns, name: str) -> np.ndarray:
    """[positions] whether the cell of known column `name` is blank. A step without a row has no cell."""
    values = get_known_values(line, columns, name)
    return line.has_row & (values == BLANK_LEVEL if name in columns.optional else np.isnan(values))


def find_blank_history(line: Panel, columns: Columns, name: str) -> np.ndarray:
    """[series] whether known column `name` is blank in any row that has a target."""
    return np.logical_or.reduceat(find_blanks(line, columns, name) & ~np.isnan(line.target), line.start)


def choose_blank_fills(line: Panel, columns: Columns) -> dict[str, float | None]:
    """For each known column with blanks in its history, the number that replaces them, or None for forward filling.

    A column that is mostly 0 or mostly 1 takes that number, as forward filling would prolong its last event.
    """
    fills: dict[str, float | None] = {}
    for name in columns.known:
        if not find_blank_history(line, columns, name).any():
            continue
        values = get_known_values(line, columns, name)[~np.isnan(line.target)]
        values = values[~np.isnan(values)]
        majority = (value for value in (0.0, 1.0) if np.count_nonzero(values == value) > len(values) / 2)
        fills[name] = None if name in columns.levels else next(majority, None)
    return fills
