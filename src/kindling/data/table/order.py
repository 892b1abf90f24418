"""Whether a table's rows happen in time. If they do, a model will meet later rows, and is tested on the latest."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.sheet import Sheet
from kindling.data.table.columns import read_column

BIRTH = re.compile(r"(?i)birth|born|\bd\W?o\W?b\b|_dob|dob_|bday|geburt|naissance|nacimiento|nascita|出生|生日|生年")
DATE_NAME = re.compile(r"(?i:(^|[ _.-])(date|datetime|timestamp)$)|[a-z]Date$|日期$")  # It may hold serial numbers.
LONGEST_SPAN = 20 * 365  # Unsorted dates that spread over more days say how old something is, not when it happened.
MIN_DATES = 10
BUSY_SHARE = 0.05  # A busy step has more than this share of the rows,
BUSY_FACTOR = 5  # and this many times the rows of the median step.


def find_time_column(sheets: list[Sheet]) -> str | None:
    """The column of dates by which the file is sorted, or else the latest. A test file has to come after it."""
    sheet, ranks = sheets[0], {}
    for name in sheet.names:
        days, *tested = _days(sheets, name)
        if any(not each.median() >= days.max() for each in tested):
            continue
        if BIRTH.search(name) or len(days) < 0.95 * len(sheet) or days.nunique() < MIN_DATES:
            continue
        steps = np.sign(np.diff(days))
        in_order = abs(steps.sum()) >= 0.8 * np.abs(steps).sum()
        if in_order or days.quantile(0.99) - days.quantile(0.01) < LONGEST_SPAN:
            ranks[name] = (in_order, days.median())
    return max(ranks, key=ranks.__getitem__, default=None)


def _days(sheets: list[Sheet], name: str) -> list[pd.Series]:
    """The dates in each file. There are none in a column that the user had to drop because it cannot be read."""
    with suppress(UserError):
        kind = sheets[0].kind(name)
        if kind == "date" or (kind == "number" and DATE_NAME.search(name)):
            return [read_column([sheet], name, kind).dropna() for sheet in sheets]
    return [pd.Series([], dtype=float)]


def split_busy_steps(steps: np.ndarray) -> np.ndarray:
    """Give each row of a busy step a step of its own, in random order, so that a test period may begin inside it."""
    counts = np.bincount(steps)
    is_busy = counts > max(BUSY_SHARE * len(steps), BUSY_FACTOR * np.median(counts))
    tie_breakers = np.random.default_rng(0).permutation(len(steps)) * (is_busy[steps] & (steps > 0))
    return np.unique(steps * len(steps) + tie_breakers, return_inverse=True)[1]


def read_time_steps(sheets: list[Sheet], name: str) -> np.ndarray:
    """Each row's rank among the distinct times. A row without one counts as the earliest, and so is never tested."""
    kind = sheets[0].kind(name)
    if kind not in ("date", "number"):
        raise UserError(
            f"evaluation.time: expected dates or numbers in {name!r}. evaluation.time=null splits at random."
        )
    return np.unique(read_column(sheets, name, kind).fillna(-np.inf), return_inverse=True)[1]
