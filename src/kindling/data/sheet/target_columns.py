"""The target columns of a training file and its test file: classes, label lists or numbers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.core.hashing import hash_rows
from kindling.core.split import Indices
from kindling.core.target import Target
from kindling.data.notes import describe_unknown_labels, format_names
from kindling.data.sheet import Sheet, label_lists, labels, normalize_name
from kindling.data.sheet.statistics import compute_offset, find_outliers
from kindling.targets.classification import ClassificationTarget
from kindling.targets.multi_label import MultiLabelTarget
from kindling.targets.multi_regression import MultiRegressionTarget
from kindling.targets.quantile import QuantileTarget
from kindling.targets.regression import RegressionTarget

FindExplained = Callable[[np.ndarray], np.ndarray]  # from a mask of outliers to those that an input explains
IsAdditive = Callable[[np.ndarray, Indices], bool]  # whether these targets are a linear function of the inputs


class TargetColumns(ABC):
    """The rows of all sheets, one sheet after the other. `read_target_columns` chooses the subclass."""

    values: np.ndarray  # shaped as the `Target` says
    written: np.ndarray  # the same, but a row that is trained on keeps an outlier, as a new file would
    known: np.ndarray  # whether a row has a target
    problem = "classification"

    def __init__(self, sheets: list[Sheet], names: list[str], source_target: Target | None) -> None:
        self.sheets, self.names, self.source_target = sheets, names, source_target
        self.name = ", ".join(names)
        self.classes: list[str] = []  # empty unless each row has one class
        self.notes: list[str] = []

    @property
    def output_count(self) -> int:
        return len(self.classes) or self.values.shape[1]

    def list_single_targets(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For checks that take one value per row: class codes [rows] or numbers [rows, 1], and where they are known."""
        return [(self.values, self.known)]

    @abstractmethod
    def fit(
        self, train: Indices, *, transform: str, coverage: float | None, is_additive: IsAdditive | None = None
    ) -> Target: ...

    def _validate_no_coverage(self, coverage: float | None) -> None:
        if coverage:
            raise UserError("data.coverage is for a target that is a number. Leave it out.")

    def _list_vocabulary(self, written: pd.Series, merged: pd.Series, source_vocabulary: list[str]) -> list[str]:
        """The classes or labels. The `init_from` model's are kept if they include all. The index is the row."""
        source, is_test = self.sheets[0].source, merged.index >= len(self.sheets[0])
        trained = labels.list_classes(merged[~is_test], source, self.name)
        self.notes += labels.describe_spellings(written, merged)
        self.notes += describe_unknown_labels(merged[is_test].tolist(), set(trained), "data.test_path")
        vocabulary = labels.list_classes(merged, source, self.name)
        codes = labels.encode_labels(pd.Series(vocabulary), source_vocabulary)
        return source_vocabulary if codes.min() >= 0 and len(set(codes)) == len(codes) else vocabulary


class ClassColumn(TargetColumns):
    def __init__(self, sheets: list[Sheet], name: str, source_target: Target | None, merge_case: bool | str) -> None:
        super().__init__(sheets, [name], source_target)
        written, merged = labels.read_raw_labels(sheets, name), labels.read_labels(sheets, name, merge_case)
        self.classes = self._list_vocabulary(written, merged, getattr(source_target, "classes", []))
        self.values = self.written = labels.encode_labels(merged, self.classes)
        self.known = self.values >= 0
        hint = " (data.problem=regression overrides this)" if sheets[0].kind(name) == "number" else ""
        self.notes.insert(0, f"Target {name}: classification into {format_names(self.classes, 12)}{hint}.")

    def fit(
        self, train: Indices, *, transform: str, coverage: float | None, is_additive: IsAdditive | None = None
    ) -> Target:
        self._validate_no_coverage(coverage)
        return ClassificationTarget(name=(self.source_target or self).name, classes=self.classes)


class LabelListColumn(TargetColumns):
    def __init__(
        self, sheets: list[Sheet], name: str, source_target: Target | None, merge_case: bool | str, separator: str
    ) -> None:
        super().__init__(sheets, [name], source_target)
        self.separator = separator
        written, self.known = label_lists.read_label_lists(sheets, name, separator)
        if not written.index.has_duplicates and written.str.contains(r"[|;,]").any():
            example = written[written.str.contains(r"[|;,]")].iloc[0]
            raise UserError(f"No cell of {name!r} holds data.label_separator={separator!r}. One is {example!r}.")
        if len(quoted := written[written.str.match(r"""[\[{(]['"]|\[[^\]]*$""")]):
            raise UserError(f"{name!r} has the label {quoted.iloc[0]!r}. Remove its lists' brackets and quotes.")
        merged = labels.merge_spellings(written, int((written.index < len(sheets[0])).sum()), merge_case)
        self.labels = self._list_vocabulary(written, merged, getattr(source_target, "labels", []))
        self.values = self.written = label_lists.encode_label_lists(merged, self.known, self.labels)

        label_counts = self.values[self.known].sum(axis=1)
        listed = format_names(self.labels, 12)
        self.notes.insert(0, f"Target {name}: {label_counts.mean():.1f} labels per row on average, from {listed}.")
        if blank_count := int((label_counts == 0).sum()):
            self.notes.append(f"Rows to which no label applies: {blank_count:,}. Write ? where the labels are unknown.")

    def list_single_targets(self) -> list[tuple[np.ndarray, np.ndarray]]:
        combinations = pd.factorize(hash_rows(*self.values.T))[0]
        return [(combinations[:, None].astype(float), self.known)]

    def fit(
        self, train: Indices, *, transform: str, coverage: float | None, is_additive: IsAdditive | None = None
    ) -> Target:
        self._validate_no_coverage(coverage)
        return MultiLabelTarget(name=(self.source_target or self).name, labels=self.labels, separator=self.separator)


class NumberColumns(TargetColumns):
    problem = "regression"

    def __init__(
        self,
        sheets: list[Sheet],
        names: list[str],
        source_target: Target | None,
        keep_outliers: bool | str,
        find_explained: FindExplained | None,
    ) -> None:
        super().__init__(sheets, names, source_target)
        if len(names) > 1:
            self.notes.append(f"Targets {format_names(names)}: regression, each on its own scale.")
        else:
            hint = " (data.problem=classification overrides this)" if sheets[0].kind(names[0]) == "number" else ""
            self.notes.append(f"Target {self.name}: regression{hint}.")
        written = np.column_stack([np.concatenate([sheet.numbers(name) for sheet in sheets]) for name in names])
        self.values = written.copy()
        for name, values in zip(names, self.values.T, strict=True):
            values[self._find_typos(name, values, keep_outliers, find_explained)] = np.nan
        self.known = ~np.isnan(self.values).all(axis=1)
        self.written = np.where(self.known[:, None], written, self.values)
        blank_counts = np.isnan(self.values[self.known]).sum(axis=0)
        if blanks := [f"{name} ({count:,})" for name, count in zip(names, blank_counts, strict=True) if count]:
            self.notes.append(f"Blank targets, whose rows count for the other targets: {format_names(blanks)}.")

    def _find_typos(
        self, name: str, values: np.ndarray, keep_outliers: bool | str, find_explained: FindExplained | None
    ) -> np.ndarray:
        reference = self.sheets[0].numbers(name)
        if pd.Series(reference).nunique() < 2:
            raise UserError(f"{self.sheets[0].source}: the target {name!r} never varies. There is nothing to learn.")
        is_typo = find_outliers(values, reference) & (keep_outliers is not True)
        if keep_outliers == "auto" and find_explained and is_typo.any():
            is_typo &= ~find_explained(is_typo)
        locations = [
            f"{sheet.numbers(name)[row]:.10g} ({sheet.where(row)})"
            for sheet, mask in zip(self.sheets, np.split(is_typo, [len(reference)]), strict=False)
            for row in np.flatnonzero(mask).tolist()
        ]
        if locations:
            others = "targets" if len(self.names) == 1 else f"values of {name}"
            self.notes.append(
                f"Neither learned nor scored, as it lies far beyond all other {others}: {format_names(locations, 5)}. "
                "If that is no mistake, add data.keep_outliers=true."
            )
        return is_typo

    def list_single_targets(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(values[:, None], ~np.isnan(values)) for values in self.values.T]

    def fit(
        self, train: Indices, *, transform: str, coverage: float | None, is_additive: IsAdditive | None = None
    ) -> Target:
        source_parts = getattr(self.source_target, "parts", [self.source_target] * len(self.names))
        parts = []
        for name, source_part, (values, known) in zip(
            self.names, source_parts, self.list_single_targets(), strict=True
        ):
            indices = train[known[train]]
            if len(self.names) > 1 and not len(indices):
                raise UserError(f"No training row has a value of the target {name!r}. Leave it out of data.target.")
            part = QuantileTarget(name=name, coverage=coverage) if coverage else RegressionTarget(name=name)
            if isinstance(source_part, RegressionTarget):
                parts.append(_inherit_units(part, source_part, values[indices]))
                continue
            part = replace(part, offset=compute_offset(values[indices, 0]))
            transformed = part.fit_transform(values[indices], transform)
            stays_linear = transform == "auto" and transformed.log and is_additive and is_additive(values, indices)
            parts.append(replace(part, least=0.0) if stays_linear else transformed)
        self.notes += [
            f"{part.name} is learned as its logarithm. data.transform=none learns it as it is."
            for part in parts
            if part.log
        ]
        return parts[0] if len(parts) == 1 else MultiRegressionTarget.from_parts(parts)


def _inherit_units(target: RegressionTarget, source: RegressionTarget, values: np.ndarray) -> RegressionTarget:
    """The head of the `init_from` model is of use only in its own units."""
    target = replace(target, name=source.name, offset=source.offset)
    if values.min() < source.least or values.max() > source.most:
        return target
    return replace(target, least=source.least, most=source.most, log=source.log, shift=source.shift)


def read_target_columns(
    sheets: list[Sheet],
    names: Sequence[str],
    *,
    problem: str = "auto",
    separator: str | None = None,
    merge_case: bool | str = "auto",
    keep_outliers: bool | str = "auto",
    find_explained: FindExplained | None = None,
    source_target: Target | None = None,
) -> TargetColumns:
    """`source_target` is that of the `init_from` model. It counts only if it has the same column names."""
    source_names = source_target.column_names if source_target else []
    if sorted(map(normalize_name, source_names)) == sorted(map(normalize_name, names)):
        names = [sheets[0].find(name) for name in source_names]  # in the order of its outputs
    else:
        source_target = None
    if problem == "auto" and source_target:
        is_numeric = isinstance(source_target, RegressionTarget | MultiRegressionTarget)
        separator = getattr(source_target, "separator", None) if separator is None else separator
        problem = problem if separator else "regression" if is_numeric else "classification"

    columns: TargetColumns
    if separator is not None:
        if not separator or len(names) > 1 or problem == "regression":
            raise UserError("data.label_separator takes at least one character, and one data.target that lists labels.")
        columns = LabelListColumn(sheets, names[0], source_target, merge_case, separator)
    elif _resolve_problem(sheets[0], names, problem) == "classification":
        columns = ClassColumn(sheets, names[0], source_target, merge_case)
    else:
        columns = NumberColumns(sheets, list(names), source_target, keep_outliers, find_explained)
    if unknown_count := int((~columns.known).sum()):
        columns.notes.append(f"Rows that count as unlabelled, having no target: {unknown_count:,}.")
    return columns


def _resolve_problem(sheet: Sheet, names: Sequence[str], problem: str) -> str:
    problems = {name: labels.infer_problem(sheet, name) if problem == "auto" else problem for name in names}
    class_names = [name for name in names if problems[name] == "classification"]
    if len(names) > 1 and class_names:
        are_numbers = all(sheet.kind(name) == "number" for name in class_names)
        raise UserError(
            f"Several targets must all be numbers, but {format_names([*map(repr, class_names)], 5)} would be read as "
            f"classes. {'To predict them as numbers, add data.problem=regression. ' * are_numbers}Train one model "
            "per class column, or list each row's labels in one column and set data.label_separator."
        )
    if problem == "auto" and sheet.kind(names[0]) == "text":
        label_lists.validate_single_label(labels.read_raw_labels([sheet], names[0]), sheet.source, names[0])
    return problems[names[0]]
