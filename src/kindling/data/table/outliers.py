"""Which outliers of a numeric target an input explains. The others count as typos."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
lazy from scipy import stats

from kindling.core.errors import UserError
from kindling.data.sheet import Sheet
from kindling.data.sheet.statistics import find_outliers
from kindling.data.table import roles, text
from kindling.data.table.columns import read_column

SIGNIFICANCE = 0.01  # over all groups of rows that are tested
BIN_COUNTS = (4, 16, 64, 256)  # of a numeric input's quantile bins


def find_explained(sheets: list[Sheet], inputs: list[str], is_outlier: np.ndarray) -> np.ndarray:
    """Which outliers have an extreme input too, or share a level, word or range more often than chance allows."""
    is_explained = np.zeros(len(is_outlier), dtype=bool)
    least_p_values, test_count = np.ones(len(is_outlier)), 0
    for name in inputs:
        with suppress(UserError):  # An unreadable column raises again if it is used.
            role = roles.find_role(sheets[0], name)
            if role not in roles.INPUTS:
                continue
            cells = read_column(sheets, name, role)
            if role == "number":
                is_explained |= find_outliers(cells.to_numpy(), cells.to_numpy())
            for groups in _list_groups(cells, role):
                rows, codes = groups.index.to_numpy(), pd.factorize(groups, use_na_sentinel=False)[0]
                sizes, is_hit = np.bincount(codes), is_outlier[rows]
                hits = np.bincount(codes[is_hit], minlength=len(sizes))
                tested = codes[is_hit]
                p_values = stats.hypergeom.sf(hits[tested] - 1, len(is_outlier), is_outlier.sum(), sizes[tested])
                np.minimum.at(least_p_values, rows[is_hit], np.where(hits[tested] > 1, p_values, 1))
                test_count += int((sizes > 1).sum())
    return is_outlier & (is_explained | (least_p_values * max(test_count, 1) < SIGNIFICANCE))


def _list_groups(cells: pd.Series, role: str) -> Iterator[pd.Series]:
    """Groupings of rows. The index is the row, which may be in several groups."""
    if role == "category":
        yield cells
    elif role == "text":
        yield cells.map(lambda cell: list(set(text.split_words(cell)))).explode()
    else:
        quantiles = cells.rank(pct=True)
        yield from (np.ceil(quantiles * bin_count) for bin_count in BIN_COUNTS)
