"""Which columns of a file do what, and their values as one long list of rows, whether the file is long or wide."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.data.series.time_headers import (
    DEFAULT_TARGET,
    TIME_IN_COLUMNS,
    infer_id_columns,
    read_wide_sheet,
    suggest_time_in_columns,
    unpivot_times,
)
from kindling.data.series.timestamps import Timestamps, list_time_columns, locate, read_timestamps
from kindling.data.sheet import Sheet, normalize_name

EVERY_COLUMN = "*"  # as data.target: each numeric column is a series
WIDE_ID = "series"  # the column that names a wide file's series in written files
MAX_LEVELS = 20  # of a category that changes over time. Rarer levels count as none of these.
MAX_ATTRIBUTE_LEVELS = 200
BLANK_LEVEL = -2  # the code of a blank cell in an optional category


@dataclass(kw_only=True)
class Columns:
    """Plain data, so that a checkpoint can hold it."""

    time: str | list[str] | None
    values: list[str]  # the target's column, or a wide file's columns
    id: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)  # Their past values are inputs.
    known: list[str] = field(default_factory=list)  # Their past and future values are inputs.
    attributes: list[str] = field(default_factory=list)  # They have one value per series.
    levels: dict[str, list[str]] = field(default_factory=dict)  # of those columns that are categories
    optional: list[str] = field(default_factory=list)  # categories in which a blank means "none", not "unknown"
    repeats: str | None = None
    absent: str | None = "missing"
    merge_case: bool | None = False  # whether IDs that differ only in spelling are one series; None infers it

    @property
    def wide(self) -> bool:
        return len(self.values) > 1 or self.values == [EVERY_COLUMN]

    @property
    def expected(self) -> list[str]:
        """The names that a file must have."""
        names = [*list_time_columns(self.time), *self.values, *self.labels]
        return [name for name in dict.fromkeys(names) if name != EVERY_COLUMN]

    @property
    def labels(self) -> list[str]:
        """The columns that the user named, beside the time and the target."""
        return [*self.id, *self.features, *self.known, *self.attributes]

    def channels(self, names: Sequence[str]) -> list[str]:
        """A number is one channel, and a category has a channel of 0 or 1 for each level."""
        channels = []
        for name in names:
            channels += [f"{name}={level}" for level in self.levels[name]] if name in self.levels else [name]
        return channels


@dataclass(frozen=True)
class LongRows:
    """The rows of the sheets, one sheet after the other. In a wide file they come once for each series."""

    sheets: Sequence[Sheet]
    columns: Columns
    ids: pd.DataFrame  # one row for each series. It has no columns if the file holds a single series.
    series: np.ndarray  # [rows] positions in `ids`, and -1 where every part of the id is blank
    stamps: Timestamps
    target: np.ndarray  # [rows]

    @property
    def size(self) -> int:
        """The number of rows in the sheets themselves."""
        return sum(map(len, self.sheets))

    def where(self, row: int) -> str:
        return locate(self.sheets, self.columns.time, int(row) % self.size)

    def inputs(self, name: str) -> np.ndarray:
        """[rows] a column's numbers, or its positions among its levels, where -1 is none of them. NaN is unknown."""
        if name not in self.columns.levels:
            values = _read_numbers(self.sheets, name)
        else:
            codes, texts = _read_codes(self.sheets, name)
            levels = pd.Index(self.columns.levels[name])
            blank = BLANK_LEVEL if name in self.columns.optional else np.nan
            values = np.append(levels.get_indexer(texts.map(normalize_name)), blank).astype(np.float32)[codes]
        return values if len(values) == len(self.target) else np.resize(values, len(self.target))


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return list_time_columns(names)


def parse_targets(target: str | Sequence[str] | None) -> list[str]:
    """The names in `data.target`. The command line passes that key as typed, so a list `[a,b]` arrives as text."""
    if isinstance(target, str) and re.fullmatch(r"\[.+,.+\]", target):
        return [name.strip().strip("'") for name in next(csv.reader([target[1:-1]], skipinitialspace=True))]
    return as_list(target)


def open_sheet(path: Any, format: Format, columns: Columns, *, hint: Format | None = None) -> Sheet:
    """With `data.time=columns`, the result is unpivoted, and `columns.id` is inferred if it is empty."""
    if columns.time != TIME_IN_COLUMNS:
        return Sheet.read(path, format, hint=hint, expect=columns.expected)
    sheet = read_wide_sheet(path, format, columns.labels, hint)
    columns.id = columns.id or infer_id_columns(sheet, columns.labels)
    return unpivot_times(sheet, columns.values[0], columns.labels)


def open_sheets(path: Any, test_path: str | None, format: Format, columns: Columns) -> list[Sheet]:
    """The training file, and the test file if there is one. `columns` takes the file's own spelling of each name."""
    if as_list(columns.time) == [TIME_IN_COLUMNS]:
        if columns.wide:
            raise UserError("With data.time=columns, each row is a series and data.target is one name. Leave it out.")
        columns.time, columns.values = TIME_IN_COLUMNS, columns.values or [DEFAULT_TARGET]
    try:
        sheet = _open_and_match_names(path, format, columns)
    except UserError as error:
        if columns.time == TIME_IN_COLUMNS or not (advice := suggest_time_in_columns(path, format)):
            raise
        raise UserError(f"{str(error).removesuffix('.')}.{advice}") from error
    times = as_list(columns.time)
    columns.features = [name for name in columns.features if name not in columns.values]
    for key in ("known", "id"):
        if clash := set(getattr(columns, key)) & {*columns.values, *times}:
            raise UserError(f"data.{key} names {min(clash)!r}, which is the target or the time. Leave it out.")
    if columns.wide and columns.id:
        raise UserError("Give one data.target with data.id, or a column for each series without data.id.")
    if not test_path:
        return [sheet]
    read_timestamps([sheet], columns.time)  # This settles how dates are written, which the test file may leave open.
    return [sheet, open_sheet(test_path, format, columns, hint=sheet.format)]


def _open_and_match_names(path: Any, format: Format, columns: Columns) -> Sheet:
    unset = {"data.time": "" in as_list(columns.time), "data.target": not columns.values}
    if missing := [f"{key}=..." for key, is_unset in unset.items() if is_unset]:
        raise UserError(f"Give {' and '.join(missing)}. --help explains the keys.")
    sheet = open_sheet(path, format, columns)
    for key in ("id", "values", "features", "known"):
        names = (name if name == EVERY_COLUMN else sheet.find(name) for name in getattr(columns, key))
        setattr(columns, key, list(dict.fromkeys(names)))
    times = [sheet.find(name) for name in as_list(columns.time)]
    columns.time = times[0] if len(times) == 1 else times or None
    return sheet


def read_rows(sheets: Sequence[Sheet], columns: Columns, *, step: str | None = None) -> LongRows:
    """`step` is the step that a trained model expects, in words."""
    if not columns.wide:
        series, ids = read_ids(sheets, columns.id)
        stamps = read_timestamps(sheets, columns.time, series=series, step=step)
        return LongRows(sheets, columns, ids, series, stamps, _read_numbers(sheets, columns.values[0]))

    names = columns.values
    if names == [EVERY_COLUMN]:
        taken = {sheets[0].find(name) for name in columns.expected}
        others = [name for name in sheets[0].names if name not in taken and not name.startswith("Unnamed: ")]
        names = [name for name in others if sheets[0].kind(name) == "number"]
    if not names:
        raise UserError(f"{sheets[0].source} has no column of numbers to forecast.")
    stamps = read_timestamps(sheets, columns.time, step=step)
    size = len(stamps.codes)
    series = np.repeat(np.arange(len(names), dtype=np.int32), size)
    target = np.concatenate([_read_numbers(sheets, name) for name in names])
    stamps = stamps.take(np.tile(np.arange(size), len(names)))
    return LongRows(sheets, columns, pd.DataFrame({WIDE_ID: names}), series, stamps, target)


def read_ids(sheets: Sequence[Sheet], names: Sequence[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Each row's series, and each series' texts in the id columns. A blank is a value, unless all parts are blank."""
    parts = {name: _read_codes(sheets, name) for name in names}
    named = np.logical_or.reduce([codes >= 0 for codes, _ in parts.values()])
    series = np.zeros(sum(map(len, sheets)), dtype=np.int32)
    ids = pd.DataFrame(index=range(1))
    for name, (codes, texts) in parts.items():
        texts = texts.insert(0, "")  # for the code -1
        found, pairs = pd.factorize(series[named].astype(np.int64) * len(texts) + codes[named] + 1)
        series = np.full(len(series), -1, dtype=np.int32)
        series[named] = found
        earlier, own = np.divmod(pairs, len(texts))
        ids = ids.iloc[earlier].reset_index(drop=True)
        ids[name] = texts[own]
    return series, ids


def sort_inputs(sheets: Sequence[Sheet], columns: Columns) -> None:
    """Find the categories among the inputs, and move inputs that never change within a series to the attributes."""
    series, ids = read_ids(sheets, columns.id)
    has_target = np.full(len(series), True) if columns.wide else ~np.isnan(_read_numbers(sheets, columns.values[0]))
    for name in dict.fromkeys([*columns.features, *columns.known]):
        codes, texts = _read_codes(sheets, name)
        given = (series >= 0) & (codes >= 0)
        one_of_each = np.full(len(ids), -1)
        one_of_each[series[given]] = codes[given]
        is_flag = name in columns.known and len(texts) == 1  # such as a 1 on the days of a promotion, and else blank
        is_attribute = len(ids) > 1 and len(texts) > 1 and (one_of_each[series[given]] == codes[given]).all()
        if is_attribute and name in columns.known:  # A value that alternates with blanks changes over time.
            is_attribute = (one_of_each[series[has_target & (series >= 0) & ~given]] < 0).all()
        if is_attribute:
            columns.attributes.append(name)
        if sheets[0].kind(name) == "text" or is_flag:
            columns.levels[name] = _find_mode(codes, texts, MAX_ATTRIBUTE_LEVELS if is_attribute else MAX_LEVELS)
            if not is_attribute and (codes[has_target] < 0).any():
                columns.optional.append(name)
    columns.features = [name for name in columns.features if name not in [*columns.attributes, *columns.known]]
    columns.known = [name for name in columns.known if name not in columns.attributes]

    # Where a series is a product in a store, it may learn from the other series of that product and that store.
    for name in columns.id:
        if 1 < ids[name].nunique() <= len(ids) / 2:
            columns.attributes.append(name)
            columns.levels[name] = _find_mode(*_read_codes(sheets, name), MAX_ATTRIBUTE_LEVELS)


def _find_mode(codes: np.ndarray, texts: pd.Index, most: int) -> list[str]:
    counts = pd.Series(np.bincount(codes + 1, minlength=len(texts) + 1)[1:], index=texts.map(normalize_name))
    return sorted(counts.groupby(level=0).sum().nlargest(most).index)


def _read_numbers(sheets: Sequence[Sheet], name: str) -> np.ndarray:
    parts = [sheet.numbers(name) for sheet in sheets]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)  # One array needs no copy.


def _read_codes(sheets: Sequence[Sheet], name: str) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among the column's distinct texts, or -1 if it is blank, and those texts."""
    parts = [sheet.codes(name) for sheet in sheets]
    texts = pd.Index(np.concatenate([own for _, own in parts])).unique()
    codes = [np.append(texts.get_indexer(own), -1).astype(np.int32)[codes] for codes, own in parts]
    return np.concatenate(codes), texts
