"""Which images are the same sample: copies of a file, the same photo saved again, or frames of one clip.

Near-copies are close to each other and clearly farther from all other images. Closeness alone would chain together
images that are merely alike, such as all trousers in a catalogue.
"""

from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import torch
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from torch.nn import functional

from kindling.core.hashing import find_first_occurrences
from kindling.core.sampling import Inputs
from kindling.core.split import Indices

REACHES = np.r_[0.005, 0.01, 0.015, np.linspace(0.02, 0.6, 30)]  # Unrelated images lie about 1.4 apart.
CLEARANCES = np.minimum(3 * REACHES, 1.5 * REACHES + 0.1)  # No other image may be this close to a set of near-copies.
TURNED_GAP = 0.4  # Among similar images, one is often the mirror image of another by chance.
UNIFORM_REACH = 0.3  # A class that holds together this closely may be a single clip.
LARGE_SHARE, MIN_PURITY = 0.05, 0.9  # A set with this share of all images must be this pure in class.
BLOCK, ROUNDS = 1500, 6  # A larger set is cut into blocks of similar images, in several ways, so time stays in line.


def downscale_images(images: Inputs, rows: Indices, side: int) -> torch.Tensor:
    """These images as uint8 [rows, 3, side, side], a few at a time."""
    small = torch.empty(len(rows), 3, side, side, dtype=torch.uint8)
    for start in range(0, len(rows), 64):
        part = images[torch.tensor(rows[start : start + 64])]
        small[start : start + 64] = functional.adaptive_avg_pool2d(part.float(), side).round()
    return small


def find_originals(
    points: np.ndarray,
    hashes: np.ndarray,
    classes: np.ndarray,
    *,
    to_distances: Callable = np.asarray,
    format_2: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """For each image, the first one that is the same sample; and whether it is almost the same as most of a class.

    `points` is [images, 2, values] in file order: each image as it is, and in its canonical orientation.
    `to_distances` converts their Euclidean distances to the scale of REACHES. Images without a class have -1 in
    `classes`. `format_2` selects the rules by which runs of that format were split, so that they can resume.
    """
    originals = find_first_occurrences(hashes)
    distinct = np.unique(originals)
    if len(distinct) < 2:
        return originals, np.zeros(len(hashes), dtype=bool)
    groups, uniform = _group_points(points[distinct, 0], classes[distinct], to_distances, format_2=format_2)
    if not format_2:
        turned, _ = _group_points(points[distinct, 1], classes[distinct], to_distances, min_gap=TURNED_GAP)
        groups = merge_groups(groups, turned)
    position = distinct.searchsorted(originals)
    return distinct[groups][position], uniform[position]


def _group_points(
    points: np.ndarray, classes: np.ndarray, to_distances: Callable, *, min_gap: float = 0, format_2: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Cut the single-linkage tree at each reach, and keep the largest groups that qualify as near-copies."""
    pairs, distances = _find_links(points)
    distances = to_distances(distances)
    groups, uniform = np.arange(len(points)), np.zeros(len(points), dtype=bool)
    for reach, clearance in zip(REACHES, CLEARANCES.clip(min=min_gap), strict=True):
        near = _find_components(len(points), pairs[distances <= reach])
        wider = _find_components(len(points), pairs[distances <= clearance])
        isolated = np.bincount(near)[near] == np.bincount(wider)[wider]
        whole_class = _is_whole_class(near, classes)
        accepted = isolated & ~whole_class
        if not format_2:
            accepted &= ~_is_large_and_mixed(near, classes)
            accepted &= _get_median_steps(near, accepted, points, to_distances) <= reach
        groups = np.where(accepted, near, groups)
        uniform |= whole_class & isolated & (reach <= UNIFORM_REACH)
    return groups, uniform


def merge_groups(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Join two groupings, in each of which an item has the index of its group's first item."""
    indices = np.arange(len(first))
    return _find_components(len(first), np.r_[np.c_[indices, first], np.c_[indices, second]])


def _find_components(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` items, the first one that a chain of pairs [links, 2] joins it to."""
    graph = sparse.coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(count, count))
    return find_first_occurrences(connected_components(graph, directed=False)[1])


def _get_median_steps(groups: np.ndarray, mask: np.ndarray, points: np.ndarray, to_distances: Callable) -> np.ndarray:
    """For each image in `mask`, the median distance between consecutive files of its group.

    It is small for copies and for the frames of a clip, and large for a chain of similar objects at random positions.
    """
    indices = np.flatnonzero(mask)
    indices = indices[np.argsort(groups[indices], kind="stable")]
    same_group = groups[indices[:-1]] == groups[indices[1:]]
    current, following = indices[:-1][same_group], indices[1:][same_group]
    steps = to_distances(np.linalg.norm(points[current] - points[following], axis=1))
    return pd.Series(steps).groupby(groups[current]).median().reindex(groups, fill_value=0).to_numpy()


def _is_large_and_mixed(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether an image's group is large and spans classes. Its images then share a background, and no label."""
    labelled = classes >= 0
    counts = sparse.csr_array(
        (labelled.astype(int), (groups, classes.clip(min=0))), shape=(len(groups), max(classes.max(), 0) + 1)
    )
    sizes = counts.sum(axis=1)
    minority = sizes - counts.max(axis=1).toarray()
    return ((sizes > LARGE_SHARE * labelled.sum()) & (minority > np.maximum((1 - MIN_PURITY) * sizes, 1)))[groups]


def _is_whole_class(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Whether an image's group holds most of a class. That is how the class looks, as under a fixed camera."""
    codes = classes + 1
    _, cell, shared = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True, return_counts=True)
    return np.isin(groups, groups[shared[cell] > np.maximum(np.bincount(codes)[codes] / 2, 3)])


def _find_links(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs and distances, about one per point, that join the points at each reach as all close pairs would."""
    random = np.random.default_rng(0)
    pairs, distances = [], []
    for _ in range(ROUNDS if len(points) > BLOCK else 1):
        for rows in _iterate_blocks(points, np.arange(len(points)), random):
            block = torch.from_numpy(points[rows])
            merges = linkage(squareform(torch.cdist(block, block).numpy(), checks=False), "single")
            children = merges[:, :2].astype(int)
            member = rows.tolist()  # one of each cluster; a merge makes a new cluster
            for child in children[:, 0].tolist():
                member.append(member[child])
            pairs.append(np.array(member)[children])
            distances.append(merges[:, 2])
    return np.concatenate(pairs), np.concatenate(distances)


def _iterate_blocks(points: np.ndarray, rows: Indices, random: np.random.Generator) -> Iterator[Indices]:
    """The leaves of a random projection tree."""
    if len(rows) <= BLOCK:
        yield rows
        return
    first, second = points[random.choice(rows, 2, replace=False)]
    for half in np.array_split(rows[np.argsort(points[rows] @ (first - second))], 2):
        yield from _iterate_blocks(points, half, random)
