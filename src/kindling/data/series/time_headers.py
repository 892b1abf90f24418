"""`data.time=columns`: files with a row for each series and a column for each time."""

import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from itertools import takewhile
from typing import Any

import pandas as pd

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.data.notes import format_names
from kindling.data.sheet import Sheet, normalize_name
from kindling.data.sheet.layout import is_value

TIME_IN_COLUMNS = "columns"  # as data.time, and the name of the time column after unpivoting
DEFAULT_TARGET = "value"
ROW_ID = "row"  # the ID column of a file that has only columns of times
LABELLED_TIME = r"(?P<prefix>\D*)(?P<time>\d(?:.*\d)?)(?P<suffix>\D*)"  # W12, d_1913, sales 2021-02
MIN_ADVISED_TIMES = 5  # An error suggests data.time=columns for a file with at least this many such columns.


def read_wide_sheet(path: Any, format: Format, expect: Collection[str], hint: Format | None = None) -> Sheet:
    """The file as it is. Its header consists of times, so it may look like data."""
    return Sheet.read(path, replace(format, header=format.header is not False), hint=hint, expect=list(expect))


def unpivot_times(sheet: Sheet, target: str, reserved: Collection[str]) -> Sheet:
    """One row per series and time, with the columns `TIME_IN_COLUMNS` and `target`. `reserved` names are no times."""
    if sheet.has(TIME_IN_COLUMNS):
        return sheet
    reserved = [sheet.find(name) for name in reserved if name != ROW_ID]  # An error lists the file's own columns.
    groups = _group_time_headers(sheet, reserved)
    times = groups.get(normalize_name(target)) or _choose_group(sheet, groups)
    if sheet.has(target):
        raise UserError(
            f"{sheet.source} has a column {sheet.find(target)!r}. With data.time=columns, data.target is a new name "
            "for the values below the times. Leave it out, or choose another name."
        )
    other_times = {name for group in groups.values() if len(group) >= len(times) / 2 for name in group}
    labels = [name for name in sheet.names if name not in times and name not in other_times]
    return sheet.unpivot(times, labels, key_name=TIME_IN_COLUMNS, value_name=target, row_name=ROW_ID)


def infer_id_columns(sheet: Sheet, reserved: Collection[str]) -> list[str]:
    """The leading columns that tell the rows apart. Without any, the row number does."""
    groups = _group_time_headers(sheet, reserved).values()
    times = max(groups, key=len, default={})
    leading = takewhile(lambda name: name not in times, sheet.names)
    names: list[str] = []
    for name in leading:
        if sheet.find_filled(name).any() and normalize_name(name) not in map(normalize_name, reserved):
            names.append(name)
            if not pd.DataFrame({name: sheet.codes(name)[0] for name in names}).duplicated().any():
                break
    return names or [ROW_ID]


def suggest_time_in_columns(path: Any, format: Format) -> str:
    """A sentence to append to an error if most columns of the file are named like times, or an empty string."""
    try:
        sheet = read_wide_sheet(path, format, ())
    except UserError:
        return ""
    groups = [list(group) for group in _group_time_headers(sheet, ()).values()]
    names = max([[], *groups], key=len)
    if len(names) < max(MIN_ADVISED_TIMES, len(sheet.names) / 3):
        return ""
    return f" If the columns {names[0]!r} to {names[-1]!r} are times, and each row is a series, use data.time=columns."


def _group_time_headers(sheet: Sheet, reserved: Collection[str]) -> dict[str, dict[str, str]]:
    """The columns that name a time, each with that time, grouped by the normalized text around it."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    reserved = {normalize_name(name) for name in reserved}
    for name in sheet.names:
        if normalize_name(name) in reserved or name.startswith("Unnamed: "):
            continue
        header = re.sub(r"(?<=\d) ?\[.*\]$", "", name)  # The World Bank's DataBank writes 1965 [YR1965].
        if is_value(header):
            groups[DEFAULT_TARGET][name] = header
        elif (match := re.fullmatch(LABELLED_TIME, header)) and is_value(match["time"]):
            label = normalize_name(match["prefix"] + match["suffix"]).strip(" _-.")
            groups[label or DEFAULT_TARGET][name] = match["time"]
    return dict(groups)


def _choose_group(sheet: Sheet, groups: dict[str, dict[str, str]]) -> dict[str, str]:
    """The largest group, unless another is at least half as large."""
    if not groups:
        raise UserError(
            f"data.time=columns, but no column of {sheet.source} is named by a time such as 2021-02-26, 1990 or W12. "
            f"Its columns are: {format_names(sheet.names, 20)}. If one of them holds the times, name it in data.time."
        )
    largest = max(groups.values(), key=len)
    rivals = [label for label, group in groups.items() if len(group) >= len(largest) / 2]
    if len(rivals) > 1:
        choices = " or ".join(shlex.quote(f"data.target={label}") for label in rivals)
        examples = " and ".join(repr(next(iter(groups[label]))) for label in rivals)
        raise UserError(f"{sheet.source} has several sets of time columns, from {examples}. Choose with {choices}.")
    return largest
