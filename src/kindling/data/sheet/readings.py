"""What numbers and dates have in common: two ways to read a column, missing cells, and stray ones."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

MISSING = r"|n\.?/?a\.?|-?nan|nat|null|none|nil|missing|<na>|\\n|\?|[-–—.]+|#n/a|#(?:div/0|value|ref|num|null)!|#name\?"
NEARLY_ALL = 0.9  # with this share of numbers or dates in a column, its other cells are mistakes
FEW = 10  # so many distinct values, or fewer, may be codes


@dataclass(frozen=True)
class Readings:
    """A column read under each of two conventions, such as decimal point and decimal comma."""

    first: np.ndarray  # NaN or NaT where a cell cannot be read this way
    second: np.ndarray

    @property
    def readable(self) -> np.ndarray:
        return pd.notna(self.first) | pd.notna(self.second)

    @property
    def ambiguous(self) -> np.ndarray:
        return pd.notna(self.first) & pd.notna(self.second) & (self.first != self.second)

    @property
    def favours_second(self) -> bool | None:
        """Which convention reads more cells; None if no cell tells them apart."""
        first, second = pd.notna(self.first), pd.notna(self.second)
        return bool(second.sum() > first.sum()) if (first != second).any() else None


def normalize_cell(cells: pd.Series) -> pd.Series:
    """Lower case, with full-width digits, typographic signs and special spaces made plain."""
    cells = cells.astype(pd.ArrowDtype(pa.string())).fillna("")
    if not cells.str.fullmatch(r"[ -~]*").all():
        cells = cells.str.normalize("NFKC").str.replace("[−–]", "-", regex=True).str.replace("’", "'")
    return cells.str.lower()


def is_missing(cells: pd.Series) -> np.ndarray:
    """Which cells stand for 'no value' among numbers or dates."""
    return cells.fillna("").str.lower().str.fullmatch(f"(?:{MISSING})").to_numpy(bool)


def are_nearly_all(distinct: pd.Series, codes: np.ndarray, readings: Readings) -> bool:
    """Whether a column is meant to hold the values that were read from its distinct texts, rather than text."""
    counts = np.bincount(codes[codes >= 0], minlength=len(distinct))
    present, good = ~is_missing(distinct), readings.readable
    strays, values = present & ~good, distinct[good]
    if len(values) <= FEW and (values.str.fullmatch(r"\d+[A-Za-z]+").all() or values.str.match("[<>]").any()):
        return False  # codes such as 4G, 3rd or <18, rather than amounts
    if strays.sum() == 1 and len(values) > (2 if counts[strays].sum() == 1 else FEW):
        return True
    if len(values) > 1:  # an amount in another unit is a mistake among numbers, and no sign of text
        good = good | (strays & distinct.str.fullmatch(r"[-\d.,$€£¥% ]*[$€£¥%][-\d., ]*").to_numpy())
    return bool(counts[good].sum() >= NEARLY_ALL * counts[present].sum())
