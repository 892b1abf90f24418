"""Find repeated subjects, such as patients, whose rows share one target. A random split would test memorization."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components

from kindling.core.errors import UserError
from kindling.data.sheet import Sheet
from kindling.data.table import roles
from kindling.data.table.columns import read_column
from kindling.data.table.order import DATE_NAME

SUBJECT_NAME = re.compile(r"(?i)(^|[ _.-])(patient|subject|participant|person|speaker|user|customer|client|name)$")
TOKEN = re.compile(r"[^\W\d_]+|\d+")
MAX_TOKENS = 8  # of an ID, among which a subject's part is searched
MIN_NAMED_SUBJECTS = 10
MIN_UNNAMED_SUBJECTS = 20
MAX_UNNAMED_ROWS = 50  # per level, on average. Larger levels under another name are an ordinary category.
MIN_SUBJECTS_PER_CLASS = 3  # With fewer, the levels are a spelling of the classes.
MIN_EXPECTED_CHANGES = 20
MAX_CHANGE_RATIO = 0.1  # target changes within subjects, over those expected by chance


@dataclass(frozen=True)
class Subjects:
    column: str
    names: pd.Series  # of each row's subject; "" if it has none
    is_part: bool  # whether the names are only a part of the column's cells
    is_named: bool  # whether the column is named like an ID or holds IDs


def find_subjects(sheets: list[Sheet], columns: list[str], targets: np.ndarray, known: np.ndarray) -> Subjects | None:
    """The subjects in one of `columns`, judged on the first sheet. `targets` are class codes or numbers [rows, 1]."""
    rows = np.flatnonzero(known[: len(sheets[0])])
    class_count = len(np.unique(targets[rows])) if targets.ndim == 1 else 0
    codes = pd.factorize(targets[rows].ravel())[0]
    found = []
    for candidate in _list_candidates(sheets, columns, targets[rows].ravel(), rows):
        names = candidate.names.iloc[rows]
        is_present = (names != "").to_numpy()
        subjects = pd.factorize(names[is_present])[0]
        count = subjects.max(initial=-1) + 1
        least = MIN_NAMED_SUBJECTS if candidate.is_named else max(MIN_UNNAMED_SUBJECTS, len(rows) / MAX_UNNAMED_ROWS)
        if count >= max(least, MIN_SUBJECTS_PER_CLASS * class_count) and _is_constant(subjects, codes[is_present]):
            found.append((not candidate.is_named, count, candidate))
    return min(found, key=lambda entry: entry[:2])[2] if found else None


def assign_groups(names: pd.Series) -> np.ndarray:
    """A group number for each row. A row with a blank name is a group of its own."""
    return np.where(names == "", len(names) + np.arange(len(names)), pd.factorize(names)[0])


def merge_copies(groups: np.ndarray, originals: np.ndarray) -> np.ndarray:
    """Groups that share a copied row become one, as when a subject was entered again under a new ID."""
    size = groups.max() + 1
    links = sparse.coo_array((np.ones(len(groups)), (groups, groups[originals])), (size, size))
    return connected_components(links, directed=False)[1][groups]


def has_known_subjects(new: Sheet, found: Subjects) -> bool:
    """Whether most rows of a file to predict belong to subjects of the training file."""
    if found.is_part or not new.has(found.column):
        return False
    return bool(read_column([new], found.column, "category").isin(found.names).mean() > 0.5)


def _is_constant(subjects: np.ndarray, targets: np.ndarray) -> bool:
    """Whether subjects repeat, and the target changes far less often within one than between random rows."""
    order = np.argsort(subjects, kind="stable")
    is_repeat = np.diff(subjects[order]) == 0
    expected = is_repeat.sum() * (1 - np.sum((np.bincount(targets) / len(targets)) ** 2))
    changes = np.count_nonzero(np.diff(targets[order])[is_repeat])
    return is_repeat.mean() >= 0.1 and expected >= MIN_EXPECTED_CHANGES and changes <= MAX_CHANGE_RATIO * expected


def _list_candidates(
    sheets: list[Sheet], columns: list[str], targets: np.ndarray, rows: np.ndarray
) -> Iterator[Subjects]:
    for column in columns:
        with suppress(UserError):  # A dropped column may be unreadable.
            kind = sheets[0].kind(column)
            is_named = any(pattern.search(column) for pattern in (roles.KEY_NAME, roles.CODE_NAME, SUBJECT_NAME))
            if kind == "number" and not DATE_NAME.search(column):
                values = sheets[0].numbers(column)[rows]
                if np.nansum(values % 1) == 0 and (is_named or _is_arbitrary(values, targets)):
                    yield Subjects(column, read_column(sheets, column, "category"), False, is_named)
            elif kind == "text" and (role := roles.find_role(sheets[0], column)) != "text":
                cells = read_column(sheets, column, "category")
                yield Subjects(column, cells, False, is_named or role != "category")
                if role == roles.ID:
                    yield from (Subjects(column, part, True, True) for part in _list_parts(cells))


def _is_arbitrary(values: np.ndarray, targets: np.ndarray) -> bool:
    """Whether neighbouring integers have unrelated targets, as codes do. A measurement's neighbours are alike."""
    ranks = pd.Series(targets).groupby(values).first().rank().to_numpy()
    return len(ranks) >= MIN_UNNAMED_SUBJECTS and np.mean(np.diff(ranks) ** 2) > ranks.var()


def _list_parts(cells: pd.Series) -> Iterator[pd.Series]:
    """Each token of IDs such as rec_S012_3, and each run of tokens from the start."""
    tokens = pd.DataFrame([TOKEN.findall(cell)[:MAX_TOKENS] for cell in cells], dtype="str").fillna("")
    prefix = pd.Series("", index=tokens.index, dtype="str")
    for _, token in tokens.items():
        prefix = (prefix + " " + token).str.strip()
        yield from (prefix, token)
