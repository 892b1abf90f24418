"""When two rows are the same sample: their inputs and target are equal, and chance does not explain that.

Eight yes-or-no columns repeat all the time in any honest table. Twenty measurements repeat only if a row was copied.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from kindling.core.hashing import MAX_CHANCE, find_first_occurrences, find_significant_matches, hash_rows
from kindling.data.sheet import Sheet
from kindling.data.table.columns import read_column

MAX_COMMON_ROWS = 5

Cells = dict[str, np.ndarray]  # for each input, a hash of each cell
Repeats = dict[str, Any]  # how often the cells and the rows of a table repeat


def hash_cells(sheets: list[Sheet], kinds: dict[str, str]) -> Cells:
    return {name: hash_rows(read_column(sheets, name, kinds[name])) for name in sorted(kinds)}


def fit_repeats(cells: Cells, targets: np.ndarray) -> Repeats:
    """A class is not counted, because equal inputs tend to have the same one."""
    counts = pd.Series(hash_rows(*cells.values())).value_counts()
    # A few very frequent rows, such as all zeros, are a state that many are in. Many of them are oversampling.
    common = counts.index[counts >= max(10, len(targets) / 100)].tolist()
    repeats: Repeats = {
        "rows": len(targets),
        "inputs": {name: _shares(hashes) for name, hashes in cells.items()},
        "target": _shares(hash_rows(*targets.T)) if targets.ndim > 1 else None,
        "common": common if len(common) <= MAX_COMMON_ROWS else [],
    }
    # Columns that go together repeat more often than their shares say, as if the table had more rows.
    if len(counts) < len(targets) and (natural := _natural_repeats(cells)):
        repeats["rows"] *= max(1.0, natural / max(float(_expected(cells, repeats).sum()), 1e-200))
    return repeats


def _natural_repeats(cells: Cells) -> float:
    """How many pairs of equal rows to expect, judging by the pairs that differ in just one cell. Copies add none."""
    salted = [hash_rows(hashes + column) for column, hashes in enumerate(cells.values())]
    rows = np.sum(salted, axis=0)
    equal, most = _pairs(rows), 0.0
    for hashes in salted:
        alike = _pairs(hashes) / len(hashes) ** 2
        if alike < 0.7:
            most = max(most, (_pairs(rows - hashes) - equal) * alike / (1 - alike))
    return most


def _pairs(hashes: np.ndarray) -> float:
    """Ordered pairs of equal values."""
    counts = np.unique(hashes, return_counts=True)[1]
    return float((counts * (counts - 1)).sum())


def _shares(hashes: np.ndarray) -> list:
    """The commonest value, its share, and the usual share of any other value."""
    values, counts = np.unique(hashes, return_counts=True)
    others = np.delete(counts, counts.argmax())
    usual = (others**2).sum() / max(int(others.sum()), 1)
    return [int(values[counts.argmax()]), float(counts.max() / len(hashes)), float(usual / len(hashes))]


def estimate_collision_probability(
    cells: Cells, repeats: Repeats | None, targets: np.ndarray | None = None
) -> np.ndarray:
    """For each row, the probability that the table of `repeats` has an equal one by chance."""
    rows = hash_rows(*cells.values())
    if repeats is None:
        return np.zeros(len(rows))
    expected = _expected(cells, repeats)
    if targets is not None and repeats["target"]:
        expected *= _share(hash_rows(*targets.T), *repeats["target"])
    expected[np.isin(rows, repeats["common"])] = np.inf
    return 1 - np.exp(-expected)


def _expected(cells: Cells, repeats: Repeats) -> np.ndarray:
    """For each row, how many would have the same inputs if the columns were independent."""
    return math.prod(
        (_share(cells[name], *shares) for name, shares in repeats["inputs"].items()), start=repeats["rows"]
    )


def _share(hashes: np.ndarray, commonest: int, its_share: float, usual_share: float) -> np.ndarray:
    return np.where(hashes == commonest, its_share, usual_share)


def find_originals(cells: Cells, targets: np.ndarray) -> np.ndarray:
    """For each row, the first row of which it is a copy, or else itself."""
    first = find_first_occurrences(hash_rows(*cells.values(), *np.atleast_2d(targets.T)))
    repeated = np.bincount(first)[first] > 1
    chance = estimate_collision_probability(cells, fit_repeats(cells, targets), targets)
    copied = find_significant_matches(repeated, chance)
    if copied.mean() > 1 / 3:  # The table was joined to itself, so its likelier rows were copied too.
        copied = repeated & (chance < 1)
    return np.where(copied, first, np.arange(len(first)))


def salt_ambiguous_hashes(hashes: np.ndarray, chance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hashes and chances in which a row that could well repeat by chance is known by its place in this very file."""
    placed = hash_rows(hashes, np.full(len(hashes), hashes.sum()), np.arange(len(hashes)))
    likely = chance > MAX_CHANCE
    return np.where(likely, placed, hashes), np.where(likely, 0, chance)
