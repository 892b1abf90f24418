"""Files that could be read in two ways, with very different forecasts. Each message names the option that decides."""

import itertools
import shlex

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.series.columns import LongRows, read_ids

NO_SENTINEL = "none"  # as data.missing: every number in the file is a true value


def validate_no_sentinels(rows: LongRows) -> None:
    """Loggers write a fixed number, such as -999, where they have no reading."""
    columns, format = rows.columns, rows.sheets[0].format
    if NO_SENTINEL in format.missing:
        return
    numeric = [name for name in [*columns.features, *columns.known] if name not in columns.levels]
    for name in [None, *numeric]:
        values = rows.target if name is None else rows.inputs(name)
        if (sentinel := _find_sentinel(values)) is None:
            continue
        cells = np.flatnonzero(values == sentinel)
        if name is None:
            name = rows.ids.iloc[rows.series[cells[0]], 0] if columns.wide else columns.values[0]
        missing = ",".join([*format.missing, f"{sentinel:.15g}"])
        location = rows.where(int(cells[0]))
        raise UserError(
            f"{location}: {name!r} is {sentinel:.15g} in {len(cells):,} rows, far from its other values. "
            f"If that stands for a missing value, add {shlex.quote(f'data.missing=[{missing}]')}. "
            f"If it is a true value, add {shlex.quote(f'data.missing=[{NO_SENTINEL}]')}."
        )


def _find_sentinel(values: np.ndarray) -> float | None:
    """The least or the greatest value, if it recurs and stands apart from the others."""
    distinct = np.sort(pd.unique(values))
    distinct = distinct[~np.isnan(distinct)]
    if len(distinct) < 6:
        return None
    for value, others in ((distinct[0], distinct[1:]), (distinct[-1], distinct[:-1])):
        code = abs(value) >= 99 and (
            set(f"{abs(value):.15g}".replace(".", "")) == {"9"} or abs(value) in (32767, 65535)
        )
        far = np.abs(others - value).min() > 3 * (np.quantile(others, 0.9) - np.quantile(others, 0.1))
        lone_negative = value < 0 <= others[0] and (value <= -9 or others[0] >= -10 * value)
        suspect = lone_negative or (far and (code or value < 0))  # Any other high value is taken for a true peak.
        if suspect and np.count_nonzero(values == value) >= (1 if code else 3):
            return float(value)
    return None


def validate_no_omitted_zeros(target: np.ndarray, absent: np.ndarray, source: str, step: str) -> None:
    """A list of sales has no row for a day without any. A logger has none for a day on which it failed."""
    values = target[~np.isnan(target)]
    gaps = np.count_nonzero(absent[1:] & ~absent[:-1])
    if values.min() <= 0 or gaps < 5:
        return
    small_counts = values.min() <= 2 and not (values % 1).any()
    near_zero = values.min() <= 2 * values.std()
    if (small_counts and gaps >= 0.01 * len(values)) or (near_zero and gaps >= 0.1 * len(values)):
        raise UserError(
            f"{source} has no row for {absent.sum():,} steps of one {step}, and no value is zero. If a step without "
            "a row means zero, add data.absent=zero. If its value is unknown, add data.absent=missing."
        )


def suggest_repeats_option(rows: LongRows, repeated: np.ndarray, positions: np.ndarray) -> str:
    """What to do about rows that share a time. They may belong to several series, which other columns tell apart."""
    columns, sheet = rows.columns, rows.sheets[0]
    combine = "data.repeats=sum or data.repeats=mean to combine them."
    if columns.wide:
        return f"Add {combine}"
    taken = {sheet.find(name) for name in columns.expected} - {*columns.features, *columns.known}
    # An id has far fewer values than the file has rows, unlike a measurement or the number of an order.
    sizes = {name: len(sheet.codes(name)[1]) for name in sheet.names[:50] if name not in taken}
    names = sorted((name for name in sizes if 1 < sizes[name] <= len(sheet) / 5), key=sizes.__getitem__)[:12]
    for count in (1, 2, 3):
        for chosen in itertools.combinations(names, count):
            series = read_ids(rows.sheets, chosen)[0][repeated]
            if pd.DataFrame({"series": series, "position": positions}).duplicated().mean() < 0.01:
                names = [*columns.id, *chosen]
                option = shlex.quote(f"data.id={names[0]}" if len(names) == 1 else f"data.id=[{','.join(names)}]")
                return f"They look like separate series: add {option} to forecast each. Or add {combine}"
    return f"Add {combine}"
