"""What the directories above an image say: its side of the split and its class."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from kindling.data.images.files import find_images
from kindling.data.sheet import normalize_name

SIDES = {"train": "train|training", "val": "val|valid|validation", "test": "test|testing"}
UNLABELLED = ("unlabelled", "unlabeled")
PLAIN_TEST = r"test(ing)?[\W_]*(set|data|images)?"

Parts = tuple[str, ...]


def read_folders(directory: Path) -> pd.DataFrame:
    """Each image's `path`, `side` ("train", "val" or "test"), `label` (or "") and `name` below its class directory."""
    paths = find_images(directory)
    above = [path.relative_to(directory).parts[:-1] for path in paths]
    while all(len(parts) > 1 and parts[0] == above[0][0] for parts in above):  # as an unpacked archive leaves it
        above = [parts[1:] for parts in above]
    # cat/train, cat/test
    if all(len(parts) > 1 and _infer_side(parts[1]) and not _infer_side(parts[0]) for parts in above):
        above = [(parts[1], parts[0], *parts[2:]) for parts in above]
    sides, only_sides = _find_sides(set(above))
    rows = []
    for path, parts in zip(paths, above, strict=True):
        side = sides.get(parts[0]) if parts else None
        below = parts[1:] if side else parts
        if side and len(below) > 1 and below[0] == parts[0]:  # Archives repeat a directory.
            below = below[1:]
        labelled = below and (side or not only_sides) and normalize_name(below[0]) not in UNLABELLED
        name = "/".join([*below[1 if labelled else 0 :], path.name])
        rows.append((path, side or "train", below[0] if labelled else "", name))
    return pd.DataFrame(rows, columns=["path", "side", "label", "name"], dtype=object)


def _find_sides(directories: set[Parts]) -> tuple[dict[str, str], bool]:
    """The top directories that are sides, and whether all classes lie in those. A class may be called "train" too."""
    tops = {parts[0] for parts in directories if parts}
    named = {top: side for top in tops if (side := _infer_side(top))}
    nested = [parts for parts in directories if len(parts) > 1 and parts[0] in named]
    classes = {normalize_name(top) for top in tops - named.keys()}
    repeating = {parts[0] for parts in nested if classes & set(map(normalize_name, parts[1:3]))}
    if not repeating and any(named[parts[0]] == "train" for parts in nested):
        return named, True
    if not classes and (nested or len(set(named.values())) > 1 or len(named) == 1):
        return named, True
    plain = {top for top in named if len(classes) > 1 and re.fullmatch(PLAIN_TEST, normalize_name(top))}
    return {top: named[top] for top in repeating | plain}, False


def _infer_side(directory: str) -> str | None:
    """Which side a directory such as Train, test_set or seg_train is."""
    words = re.findall("[a-z]+", normalize_name(directory))
    return next((side for side, names in SIDES.items() if any(re.fullmatch(names, word) for word in words)), None)


def match_classes(labels: Iterable[str], classes: Sequence[str]) -> dict[str, str]:
    """The labels that name a class, with that class. Case matters only where it tells two classes apart."""
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(normalize_name(name), []).append(name)
    matches = {}
    for label in set(labels):
        candidates = spellings.get(normalize_name(label), [])
        if label in candidates or len(candidates) == 1:
            matches[label] = label if label in candidates else candidates[0]
    return matches


def encode_classes(labels: Iterable[str], classes: Sequence[str]) -> np.ndarray:
    """Each label's index in `classes`, or -1."""
    codes = {name: code for code, name in enumerate(classes)}
    return np.array([codes.get(label, -1) for label in labels])
