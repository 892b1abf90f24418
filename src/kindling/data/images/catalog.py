"""The image files of a run with their targets, from a directory per class or from a table."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kindling.core.errors import UserError
from kindling.core.file_format import Format
from kindling.core.overrides import parse_names
from kindling.core.split import Indices
from kindling.core.target import Target
from kindling.data.images import listing
from kindling.data.images.folders import encode_classes, match_classes, read_folders
from kindling.data.images.groups import GROUPS, get_group_names, match_group_rules
from kindling.data.notes import describe_unknown_labels, format_names
from kindling.data.sheet import Sheet
from kindling.data.sheet.target_columns import TargetColumns, read_target_columns
from kindling.targets.classification import ClassificationTarget


class Catalog(ABC):
    """Each array has one entry per image."""

    paths: list[Path]
    index: pd.DataFrame  # names each image in written files
    sides: np.ndarray  # "train", "val" or "test"
    is_scored: np.ndarray  # whether the user chose it as a test image
    names: list[str]  # what the rules of `evaluation.group` are applied to
    target: Target  # It describes `targets`, and nothing in it is fitted.
    targets: np.ndarray
    notes: list[str]
    image_column: str | None = None
    table_format: Format = Format()
    to_predict: Path | None = None  # a test table without targets

    def fit_target(self, train: Indices) -> tuple[Target, list[str]]:
        """The target as fitted on the samples `train`, and notes."""
        return self.target, []

    def list_group_candidates(self) -> dict[str, np.ndarray]:
        """Values of `evaluation.group` that may identify subjects, each with every image's group or ""."""
        return match_group_rules(self.names)

    @abstractmethod
    def read_groups(self, rule: str) -> np.ndarray:
        """Each image's group under `evaluation.group=RULE`, or ""."""


class DirectoryCatalog(Catalog):
    def __init__(self, path: str, test_path: str | None, source_target: Target | None, *, score_val: bool) -> None:
        images = read_folders(Path(path))
        if test_path:
            images = pd.concat([images[images["side"] != "test"], read_folders(Path(test_path)).assign(side="test")])
        self.paths, self.names = images["path"].tolist(), images["name"].tolist()
        self.index = pd.DataFrame({"path": list(map(str, self.paths))})
        self.sides = images["side"].to_numpy()

        # The training directories spell the classes.
        matches = match_classes(images["label"], sorted(set(images["label"][self.sides == "train"])))
        labels = np.array([matches.get(label, label) for label in images["label"]], dtype=object)
        self.target, self.targets = create_class_target(labels.tolist(), source_target)
        self.notes = describe_classes(self.target)

        labelled_sides = set(self.sides[self.targets >= 0])
        self.is_scored = (self.sides == "test") & ("test" in labelled_sides)
        if test_path and "test" not in labelled_sides:
            raise UserError(f"data.test_path: expected a folder per class in {test_path}.")
        if "test" in self.sides and "test" not in labelled_sides:
            self.notes.append("The test folder has no class folders, so it is not scored. If it is a class, rename it.")
        if score_val and labelled_sides == {"train", "val"}:
            self.is_scored = self.sides == "val"
            self.sides = np.where(self.is_scored, "test", self.sides)
            self.notes.append(
                f"The {self.is_scored.sum():,} images of the validation folder are scored, as there are no labelled "
                "test images. Epochs are selected on training images only."
            )
        scored_labels = labels[self.is_scored].tolist()
        self.notes += describe_unknown_labels(scored_labels, set(labels[~self.is_scored]), "The scored folder")

    def read_groups(self, rule: str) -> np.ndarray:
        return get_group_names(self.names, rule)


class TableCatalog(Catalog):
    def __init__(
        self,
        path: Any,
        test_path: str | None,
        source_target: Target | None,
        format: Format,
        *,
        image: str | None,
        target: str | Sequence[str] | None,
        fit_options: dict[str, Any],
        **read_options: Any,
    ) -> None:
        """`read_options` are those of `read_target_columns`, and `fit_options` those of its result's `fit`."""
        sheet = Sheet.read(path, format, expect=[*filter(None, [image]), *parse_names(target)])
        self.image_column = column = sheet.find(image) if image else listing.infer_image_column(sheet)
        target_names = sheet.find_all(target)
        if column in target_names:
            raise UserError(f"data.target names the column of image paths, {column!r}. Name the column to predict.")
        self.sheets, self.paths = [sheet], listing.read_image_paths(sheet, column, path)
        if test_path:
            self._read_test_table(test_path, format, column, target_names)

        cells = listing.read_cells(self.sheets, column)
        self.names, self.index = [cell.replace("\\", "/") for cell in cells], pd.DataFrame({"path": cells.tolist()})
        self.is_scored = np.arange(len(self.paths)) >= len(sheet)
        self.sides = np.where(self.is_scored, "test", "train")
        self.unused_columns = [name for name in sheet.names if name not in (column, *target_names)]

        self.fit_options = fit_options
        self.columns: TargetColumns | None = None
        self.target, self.targets = create_class_target([""] * len(self.paths), None)
        if target_names:
            self.columns = read_target_columns(self.sheets, target_names, source_target=source_target, **read_options)
            known = np.flatnonzero(self.columns.known & ~self.is_scored)
            self.target, self.targets = self.columns.fit(known, transform="none", coverage=None), self.columns.values
        self.notes = self._list_notes()
        self.table_format = sheet.format

    def _read_test_table(self, path: str, format: Format, column: str, target_names: list[str]) -> None:
        if not listing.is_listing(path):
            raise UserError(f"data.test_path: expected a table that lists images, as data.path is, got {path}.")
        sheet = Sheet.read(path, format, hint=self.sheets[0].format, expect=[column])
        paths = listing.read_image_paths(sheet, column, path)
        if any(sheet.has(name) and sheet.kind(name) != "empty" for name in target_names):
            self.sheets.append(sheet)
            self.paths += paths
        else:
            self.to_predict = Path(path)

    def _list_notes(self) -> list[str]:
        notes = [
            *(self.columns.notes if self.columns else ()),
            *(note for sheet in self.sheets for note in sheet.notes),
        ]
        if self.unused_columns:
            notes.append(f"Columns that are neither input nor target: {format_names(self.unused_columns, 12)}.")
        rows = pd.DataFrame(self.targets).assign(path=self.paths)[self.target.find_known(self.targets)]
        if len(conflicts := rows.drop_duplicates()["path"].loc[lambda paths: paths.duplicated()]):
            notes.append(
                f"{conflicts.nunique():,} images, such as {conflicts.iloc[0].name}, have rows with different targets. "
                "For several labels per image, list them in one cell, and set data.label_separator."
            )
        if self.to_predict:
            notes.append("data.test_path has no targets, so it is predicted and not scored.")
        return notes

    def fit_target(self, train: Indices) -> tuple[Target, list[str]]:
        if self.columns is None:
            return self.target, []
        note_count = len(self.columns.notes)
        target = self.columns.fit(train, **self.fit_options)
        notes = self.columns.notes[note_count:]  # For images, data.transform is the augmentation.
        return target, [note.replace("data.transform", "data.target_transform") for note in notes]

    def list_group_candidates(self) -> dict[str, np.ndarray]:
        columns = listing.list_subject_columns(self.sheets, self.unused_columns)
        return {name: listing.read_cells(self.sheets, name) for name in columns} | super().list_group_candidates()

    def read_groups(self, rule: str) -> np.ndarray:
        if rule in GROUPS and not self.sheets[0].has(rule):
            return get_group_names(self.names, rule)
        return listing.read_cells(self.sheets, rule)


def create_class_target(labels: list[str], source_target: Target | None) -> tuple[ClassificationTarget, np.ndarray]:
    """The target and its codes. `labels` has each image's class, or "". Classes of `init_from` keep their order."""
    classes = sorted(set(labels) - {""})
    name, source_classes = "class", getattr(source_target, "classes", [])
    matches = match_classes(classes, source_classes)
    if source_target and classes and len(set(matches.values())) == len(classes):
        name, classes, labels = source_target.name, source_classes, [matches.get(label, "") for label in labels]
    target = ClassificationTarget(name=name, classes=classes if len(classes) > 1 else [])
    return target, encode_classes(labels, target.classes)


def describe_classes(target: ClassificationTarget) -> list[str]:
    return [f"Classes: {format_names(target.classes)}."] if target.classes else []
