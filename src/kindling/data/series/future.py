"""What a file says, or fails to say, about the steps that are forecast."""

import shlex

import numpy as np

from kindling.data.series.blanks import find_blank_history, find_blanks
from kindling.data.series.columns import LongRows
from kindling.data.series.panel import Panel
from kindling.data.series.time_headers import TIME_IN_COLUMNS
from kindling.data.series.window_spec import WindowSpec


def find_missing_future(line: Panel, layout: WindowSpec) -> np.ndarray:
    """[series, horizon, known columns] whether a value that the forecast needs is missing."""
    positions = (line.start + line.end - line.first)[:, None] + np.arange(layout.horizon)
    missing = np.isnan(line.values[positions, 1 + len(layout.features) :])
    for column, name in enumerate(layout.known):
        if name not in layout.blank_fills:
            continue
        blanks, has_blank_history = find_blanks(line, layout, name), find_blank_history(line, layout, name)
        has_value = np.logical_or.reduceat(line.has_row & ~blanks, line.start)
        missing[..., column] = np.where(blanks[positions], ~has_blank_history[:, None], missing[..., column])
        missing[~has_value, :, column] = False  # The column does not apply to these series, so they need no rows.
    return missing


def describe_missing_future(line: Panel, layout: WindowSpec, missing: np.ndarray) -> str:
    """A sentence that names the first entry of `missing`, a result of `find_missing_future`."""
    series, ahead, column = np.unravel_index(missing.argmax(), missing.shape)
    time = line.labels(np.array([series]), line.end[[series]] + ahead)[0]
    owner = f" of {line.name(int(series))}" if line.many else ""
    more = f", and {missing.sum() - 1:,} more future values are missing" if missing.sum() > 1 else ""
    return f"{layout.known[column]!r}{owner} has no value for {time}{more}."


def note_ignored_future(rows: LongRows) -> list[str]:
    """Rows after the last target may hold what the user knows of the future, and expects the forecast to use."""
    columns, sheet = rows.columns, rows.sheets[-1]
    if columns.time == TIME_IN_COLUMNS:  # Its other columns do not change over time.
        return []
    codes = rows.stamps.codes
    last = np.full(len(rows.ids) + 1, -1, dtype=codes.dtype)
    observed = ~np.isnan(rows.target)
    np.maximum.at(last, rows.series[observed], codes[observed])
    later = codes > (last.max() if columns.wide else last[rows.series])
    future = later[rows.size - len(sheet) : rows.size]
    if not future.any():
        return []
    used = {sheet.find(name) for name in columns.expected} - set(columns.features)
    ignored = [name for name in sheet.names if name not in used and sheet.find_filled(name)[future].any()]
    if not ignored:
        return []
    option = shlex.quote(f"data.known=[{','.join([*columns.known, *ignored])}]")
    return [
        f"{future.sum():,} rows after the last target hold values of {', '.join(ignored)}, which the forecast "
        f"ignores. To use them, train with {option}."
    ]


def note_new_levels(rows: LongRows) -> list[str]:
    notes = []
    for name in rows.columns.levels:
        filled = rows.sheets[0].codes(name)[0] >= 0
        if count := np.count_nonzero(filled & (rows.inputs(name)[: len(filled)] == -1)):
            notes.append(f"{name}: {count:,} rows have a category that the model does not know.")
    return notes
