"""Groups of images that show one subject, and so stay on one side of a split."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from kindling.core.errors import UserError

GROUPS = {"folder": r"(.*)/", "prefix": r"([^/_ -]+)[_ -][^/]*$"}
MIN_GROUPS, MIN_GROUPS_PER_CLASS = 10, 4  # Fewer may be subclasses, and are too few to split by.


def get_group_names(names: Sequence[str], rule: str) -> np.ndarray:
    """What `evaluation.group` finds in each image's name below its class directory; "" where it finds nothing."""
    advice = (
        "Use folder (the folder inside a class's), prefix (the file name up to the first _, - or space), or a regular "
        "expression that finds the group in the file name."
    )
    try:
        pattern = re.compile(GROUPS.get(rule, rule))
    except re.error as error:
        raise UserError(f"evaluation.group={rule}: {error}. {advice}") from error
    groups = _match_groups(names, pattern)
    if len(set(groups) - {""}) < 2:
        raise UserError(f"evaluation.group={rule} finds no two groups in names such as {names[0]!r}. {advice}")
    return groups


def match_group_rules(names: Sequence[str]) -> dict[str, np.ndarray]:
    return {rule: _match_groups(names, re.compile(pattern)) for rule, pattern in GROUPS.items()}


def infer_group_rule(candidates: dict[str, np.ndarray], classes: np.ndarray, test: np.ndarray | None) -> str | None:
    """The first candidate under which the classes consist of many subjects with several images each.

    A candidate does not apply if the user's own `test` mask divides one of its groups.
    """
    for rule, groups in candidates.items():
        if test is not None and set(groups[test]) & set(groups[~test]) - {""}:
            continue
        images = pd.DataFrame({"group": groups, "class": classes})[classes >= 0]
        named = images[images["group"] != ""]
        sizes = named["group"].value_counts()
        if len(sizes) < MIN_GROUPS or sizes[sizes > 1].sum() < len(images) / 2 or sizes.max() > len(images) / 4:
            continue
        if named.groupby("class")["group"].nunique().median() >= MIN_GROUPS_PER_CLASS:
            return rule
    return None


def _match_groups(names: Sequence[str], pattern: re.Pattern[str]) -> np.ndarray:
    matches = map(pattern.search, names)
    return np.array([(match[min(pattern.groups, 1)] or "") if match else "" for match in matches], dtype=object)
