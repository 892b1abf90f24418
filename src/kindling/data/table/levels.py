"""The stored levels of a category. A level that may identify a person is stored as its hash."""

import hashlib
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

HASH_PREFIX = "sha256:"
PERSONAL_COLUMN = re.compile(
    r"(?i)^name$|(first|last|full|given|family|sur|user|customer|client|patient|person|employee)[ _.-]?name"
    r"|(^|[ _.-])(user|customer|client|patient|person|employee|subject|participant)([ _.-]?id)?$"
    r"|e-?mail|phone|address|passport|iban|ssn$"
)
# An e-mail address, a phone or account number, or a sentence.
PERSONAL_LEVEL = re.compile(r"\S@\S|\d{7}|(\d[ ()-]{0,2}){9}|(\S+\s+){5}")
MAX_PLAIN_LEVELS = 20  # In a column with more levels, those below MIN_COMMON_COUNT are hashed.
MIN_COMMON_COUNT = 20
MIN_PHRASE_COUNT = 5  # In any column, a level of several words is hashed below this count.


def hash_level(level: str) -> str:
    return HASH_PREFIX + hashlib.sha256(level.encode()).hexdigest()[:16]


def hash_private_levels(name: str, levels: Sequence[str], counts: pd.Series) -> list[str]:
    """`levels` in the same order, hashed where they are personal or rare. `counts` has the row count of each."""
    is_personal_column = bool(PERSONAL_COLUMN.search(name))
    row_counts = counts.to_dict()

    def is_private(level: str) -> bool:
        if not level or level.startswith(HASH_PREFIX):
            return False
        if is_personal_column or PERSONAL_LEVEL.search(level):
            return True
        row_count = row_counts.get(level, 0)
        if len(counts) > MAX_PLAIN_LEVELS:
            return row_count < MIN_COMMON_COUNT
        return row_count < MIN_PHRASE_COUNT and " " in level

    return [hash_level(level) if is_private(level) else level for level in levels]


def find_level_codes(values: pd.Series, levels: Sequence[str]) -> np.ndarray:
    """The index in `levels` of each value or of its hash, or -1."""
    indices, distinct = pd.factorize(values)
    stored = pd.Index(levels, dtype="str")
    codes = stored.get_indexer(distinct)
    if stored.str.startswith(HASH_PREFIX).any():
        unmatched = codes < 0
        codes[unmatched] = stored.get_indexer(pd.Index(map(hash_level, distinct[unmatched]), dtype="str"))
    return codes[indices]
