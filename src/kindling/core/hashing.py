"""Hashes that identify duplicate samples and changed data."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

MAX_CHANCE = 0.25  # the tolerated false discovery rate among hash matches


def find_significant_matches(matches: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """A mask of the matches that are not coincidences. `chance` is each sample's probability of one.

    Like the Benjamini-Hochberg procedure, it accepts the least probable matches while few are expected by chance.
    """
    order = np.argsort(chance, kind="stable")
    is_last_tie = np.diff(chance[order], append=np.inf) > 0
    expected = chance[order].cumsum()
    unexplained = expected + np.sqrt(expected) <= MAX_CHANCE * matches[order].cumsum()
    limit = chance[order][is_last_tie & unexplained & (chance[order] <= MAX_CHANCE)].max(initial=1e-6)
    return matches & (chance <= limit)


def find_first_occurrences(hashes: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return first[inverse]


def hash_rows(*columns: Any) -> np.ndarray:
    total = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        total = total * np.uint64(1_000_003) + pd.util.hash_array(np.asarray(column), categorize=False)
    return total.view(np.int64)


def hash_arrays(*arrays: np.ndarray) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(np.ascontiguousarray(array).data)
    return total.hexdigest()[:16]
