"""The targets in a file that a trained model predicts on. They are optional there."""

import numpy as np

from kindling.core.errors import UserError
from kindling.core.target import Target
from kindling.data.sheet import Sheet, label_lists, labels
from kindling.targets.classification import ClassificationTarget
from kindling.targets.multi_label import MultiLabelTarget


def read_new_targets(sheet: Sheet, target: Target) -> tuple[np.ndarray, list[str]]:
    """The values, shaped as `target` says, and notes. A column that is absent or unreadable is unknown in all rows."""
    if isinstance(target, ClassificationTarget):
        values = np.full(len(sheet), -1)
    else:
        names = target.labels if isinstance(target, MultiLabelTarget) else target.column_names
        values = np.full((len(sheet), len(names)), np.nan)
    notes = []
    for index, name in enumerate(target.column_names):
        if not sheet.has(name):
            continue
        try:
            if isinstance(target, ClassificationTarget):
                return _read_classes(sheet, target)
            if isinstance(target, MultiLabelTarget):
                return _read_label_lists(sheet, target)
            values[:, index] = sheet.numbers(name)
        except UserError:  # The cells may be placeholders, and predicting does not need them.
            subject = "Nothing is" if len(target.column_names) == 1 else f"{name} is not"
            notes.append(f"{subject} scored, as not all of the column {name!r} can be read.")
    return values, notes


def _read_classes(sheet: Sheet, target: ClassificationTarget) -> tuple[np.ndarray, list[str]]:
    codes = labels.encode_labels(labels.read_raw_labels([sheet], target.name), target.classes)
    unknown = labels.read_labels([sheet], target.name)[codes < 0]
    if len(unknown := unknown[unknown != ""]):
        return codes, [f"{len(unknown):,} rows are not scored: the model has no class {unknown.iloc[0]!r}."]
    return codes, []


def _read_label_lists(sheet: Sheet, target: MultiLabelTarget) -> tuple[np.ndarray, list[str]]:
    written, is_known = label_lists.read_label_lists([sheet], target.name, target.separator)
    values = label_lists.encode_label_lists(written, is_known, target.labels)
    is_listed = labels.merge_spellings(written, len(written), "auto") != ""
    unknown = written[is_listed & (labels.encode_labels(written, target.labels) < 0)]
    if not len(unknown):
        return values, []
    values[unknown.index] = np.nan
    return values, [f"{unknown.index.nunique():,} rows are not scored: the model has no label {unknown.iloc[0]!r}."]
