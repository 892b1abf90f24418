"""Whether a column holds numbers or classes, and how its classes are spelt."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.data.notes import format_names
from kindling.data.sheet import Sheet, normalize_name

MAX_CLASSES = 1000
FEW_VALUES = 10  # Whole numbers with at most this many distinct values are classes, unless they look like counts.
NO_LABEL = {"", "?", "nan", "null", "#n/a", "n/a"}  # None can be a class.
SAME_IN_ANY_CASE = {"yes", "no", "true", "false", "male", "female"}
CODE = re.compile("(?!(YES|NO|TRUE|FALSE|NA)$)[A-Z]{2,5}")


def infer_problem(sheet: Sheet, name: str) -> str:
    kind = sheet.kind(name)
    if kind in ("empty", "date"):
        raise UserError(f"{sheet.source}: expected numbers or classes in the target {name!r}, but it is {kind}.")
    if kind == "text":
        return "classification"
    values = sheet.numbers(name)
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    few = len(distinct) <= min(FEW_VALUES, len(values) / 5) and (distinct % 1 == 0).all()
    return "classification" if len(distinct) == 2 or (few and not _are_counts(distinct, counts)) else "regression"


def _are_counts(distinct: np.ndarray, counts: np.ndarray) -> bool:
    """Counts start at 0 or 1, and thin out from their commonest value on. Codes and ratings do not."""
    tail = counts[counts.argmax() :]
    falls = len(tail) > 2 and (tail[1:] <= tail[:-1] + 2 * np.sqrt(tail[:-1]) + 1).all()
    return distinct[0] in (0, 1) and falls and tail[-1] < 0.01 * len(counts) * counts.sum()


def read_labels(sheets: list[Sheet], name: str, merge_case: bool | str = "auto") -> pd.Series:
    """Each row's class as text, or ""."""
    return merge_spellings(read_raw_labels(sheets, name), len(sheets[0]), merge_case)


def merge_spellings(labels: pd.Series, training_count: int, merge_case: bool | str) -> pd.Series:
    """Replace variants in case, spacing or a final period by the most frequent of the first `training_count` labels."""
    trained = labels.iloc[:training_count]
    usual: dict[str, str] = dict.fromkeys(list_missing_labels(trained), "")
    for spelling in [*trained.value_counts().index, *labels.unique()]:
        usual.setdefault(normalize_label(spelling), spelling)
    apart = set(find_conflicting_spellings(trained) if merge_case == "auto" else () if merge_case else trained.unique())

    def choose(spelling: str) -> str:
        common = usual[normalize_label(spelling)]
        return spelling if common and spelling in apart else common

    return map_distinct(labels, choose).set_axis(labels.index)


def list_missing_labels(labels: pd.Series) -> set[str]:
    """The normalized spellings that mean no value. NA is R's, unless it occurs among codes such as EU and APAC."""
    return NO_LABEL if any(map(CODE.fullmatch, labels.unique())) else NO_LABEL | {"na"}


def map_distinct(cells: pd.Series, spell: Any) -> pd.Series:
    """Apply `spell` to each cell, calling it once per distinct value."""
    codes, distinct = pd.factorize(cells)
    return pd.Series(np.array([spell(value) for value in distinct], dtype=object)[codes], dtype="str")


def find_conflicting_spellings(cells: pd.Series) -> list[str]:
    """Spellings that differ only in case and are each too common to be a slip, such as the genotypes AA and Aa."""
    counts = cells.value_counts()
    folded = counts.index.str.casefold()
    common = (counts >= 5) & (counts >= 0.1 * counts.groupby(folded).transform("sum")) & ~folded.isin(SAME_IN_ANY_CASE)
    return sorted(counts.index[common][folded[common].duplicated(keep=False)])


def describe_spellings(written: pd.Series, labels: pd.Series) -> list[str]:
    """What `read_labels` made of the written labels, where that is not plain."""
    changed = pd.DataFrame({"written": written, "label": labels})[written != labels].value_counts().items()
    merged, blank, notes = [], [], []
    for (spelling, label), count in changed:
        if label:
            merged.append(f"{spelling!r} as {label!r} ({count:,})")
        else:
            blank.append(f"{spelling!r} ({count:,})")
    if merged:
        notes.append(
            f"Labels read as another spelling: {format_names(merged, 5)}. data.merge_case=false keeps them apart."
        )
    if blank:
        notes.append(f"Labels read as no target: {format_names(blank, 5)}. If one is a class, give it another name.")
    classes = pd.Series(labels.unique())
    if len(alike := classes[classes.map(normalize_label).duplicated(keep=False)]):
        notes.append(
            f"Classes that are spelt alike: {format_names(sorted(alike), 8)}. data.merge_case=true joins them."
        )
    if "NA" in set(classes):
        notes.append("'NA' is read as a class. If it means no target, add data.missing=[NA].")
    return notes


def normalize_label(label: str) -> str:
    return normalize_name(label).removesuffix(".")


def read_raw_labels(sheets: list[Sheet], name: str) -> pd.Series:
    return pd.concat([_labels(sheet, name) for sheet in sheets], ignore_index=True)


def _labels(sheet: Sheet, name: str) -> pd.Series:
    text = sheet.text(name).fillna("")
    if pd.to_numeric(text[text != ""].drop_duplicates(), errors="coerce").isna().any():
        return text if sheet.kind(name) != "number" else text.where(~np.isnan(sheet.numbers(name)), "")
    return text.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)


def list_classes(labels: pd.Series, source: str, name: str) -> list[str]:
    classes = sorted(set(labels) - {""})
    if pd.to_numeric(pd.Series(classes), errors="coerce").notna().all():
        classes.sort(key=float)
    if len(classes) < 2:
        raise UserError(f"{source}: the target {name!r} has only one class, {classes}. There is nothing to learn.")
    if len(classes) > min(MAX_CLASSES, (labels != "").sum() / 2):
        raise UserError(
            f"{source}: the target {name!r} has {len(classes):,} classes, such as {classes[:3]}. The limit is "
            f"{MAX_CLASSES:,}, and two rows per class on average. Is data.target the right column?"
        )
    return classes


def encode_labels(labels: pd.Series, classes: list[str]) -> np.ndarray:
    """The class that is spelt the same, or else alike. -1 for a blank or unknown label."""
    exact = {name: code for code, name in enumerate(classes)}
    alike = {normalize_label(name): code for name, code in exact.items()}
    positions, distinct = pd.factorize(labels)
    return np.array([exact.get(label, alike.get(normalize_label(label), -1)) for label in distinct], int)[positions]


def cast_classes(classes: list[str], given: pd.Series | None) -> pd.Series:
    """The classes as a DataFrame holds them: in the type of its own target column, or as pandas would read them."""
    typed = pd.Series(classes, dtype="str")
    if given is not None and isinstance(given.dtype, pd.CategoricalDtype):
        typed = cast_classes(classes, given.cat.categories.to_series())
        return typed.astype(given.dtype) if typed.isin(given.cat.categories).all() else typed
    if given is not None and given.notna().any() and pd.api.types.infer_dtype(given) == "string":
        return typed
    if set(classes) == {"False", "True"}:
        return typed == "True"
    numbers = pd.to_numeric(typed, errors="coerce")
    is_plain = numbers.notna().all() and not typed.str.match(r"0\d|\+").any()
    return numbers if is_plain else typed
