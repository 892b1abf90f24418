"""A decision tree as a rule base, with one rule per leaf."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import yaml
from sklearn.tree import DecisionTreeClassifier

from examples.expert_system.engine import Tests
from kindling import UserError
from kindling.data.sheet import Sheet, normalize_name
from kindling.data.table.columns import Column, read_column


@dataclass(frozen=True)
class Feature:
    """An input of the tree: whether a category has one `level`, or else a number's rank among the training `values`.

    With ranks, each threshold is a value from the data, and scikit-learn's rounding to float32 moves no row across.
    """

    name: str
    level: str | None = None
    values: np.ndarray | None = None

    def encode(self, cells: pd.Series) -> np.ndarray:
        if self.values is None:
            return (cells == self.level).to_numpy(float)
        return np.where(cells.isna(), np.nan, self.values.searchsorted(cells))

    def narrow(self, tests: Tests, threshold: float, *, left: bool, takes_missing: bool) -> Tests:
        """What the tests so far become for the rows that go one way at a split on this feature."""
        if self.values is None:
            takes_missing = left
            tests = tests | {"is_not": [*tests.get("is_not", []), self.level]} if left else {"is": self.level}
        elif math.isinf(threshold):  # The split only tells blank cells from the rest.
            tests = tests | {"known": True} if left else {"known": False}
        else:
            tests = tests | {"at_most" if left else "above": float(self.values[int(threshold)])}
        return tests | {"or_missing": takes_missing and tests.get("or_missing", True)}


def tabulate(sheets: list[Sheet], columns: list[Column], train: np.ndarray) -> tuple[list[Feature], np.ndarray]:
    features, encoded = [], []
    for column in columns:
        name, cells = column["name"], read_column(sheets, column["name"], column["kind"])
        levels = {}
        if column["kind"] == "category":  # The encoder stores rare levels as hashes, so they are read from the cells.
            counts = cells.iloc[train].value_counts()
            levels = dict.fromkeys(map(normalize_name, sorted(counts.index[counts > 1])))  # Rules ignore case.
        own = [Feature(name, level) for level in levels if level]
        if column["kind"] == "number":
            own = [Feature(name, values=np.unique(cells.iloc[train].dropna()))]
        features += own
        encoded += [feature.encode(cells) for feature in own]
    if not features:
        raise UserError("Rules test numbers and categories, and this table has neither beside its target.")
    return features, np.column_stack(encoded)


def leaves(tree: Any, features: list[Feature], node: int, path: dict[str, Tests]) -> Iterator[tuple[int, dict]]:
    """Each leaf below `node`, with the conditions that lead to it."""
    if tree.children_left[node] < 0:
        default = ("or_missing", False)
        yield node, {name: dict(test for test in tests.items() if test != default) for name, tests in path.items()}
        return
    feature = features[tree.feature[node]]
    for left, child in ((True, tree.children_left[node]), (False, tree.children_right[node])):
        takes_missing = bool(tree.missing_go_to_left[node]) == left
        tests = feature.narrow(path.get(feature.name, {}), tree.threshold[node], left=left, takes_missing=takes_missing)
        yield from leaves(tree, features, child, path | {feature.name: tests})


def draft(tree: DecisionTreeClassifier, features: list[Feature], goal: str, classes: np.ndarray) -> str:
    """The tree as the text of a rule base."""

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:  # Each rule must stand alone, to be edited.
            return True

    def dump(content: Any) -> str:
        return yaml.dump(
            content, Dumper=Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
        )

    text = yaml.safe_dump({"goal": goal}, allow_unicode=True) + "rules:\n"
    for number, (leaf, conditions) in enumerate(leaves(tree.tree_, features, 0, {}), start=1):
        shares, rows = tree.tree_.value[leaf, 0], tree.tree_.n_node_samples[leaf]
        rule = {"name": f"rule {number}", "if": conditions, "then": {goal: classes[tree.classes_[shares.argmax()]]}}
        text += f"\n# right for {shares.max():.0%} of {rows:,} training rows\n{dump([rule])}"
    return text
